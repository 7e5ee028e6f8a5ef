"""Users' tables (lexicons and datasets), as Excel, R and Google Sheets save them.

A file gives the table that its author meant, or an error that names the row. No row is lost on the way.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Final

from neighborprobe.errors import InputError
from neighborprobe.formats.letter_case import fold_case
from neighborprobe.formats.text import text_lines
from neighborprobe.stimuli.quotes import doubled_quotes, quotes_enclose_cells, refuse_loose_quotes
from neighborprobe.stimuli.spelling import clean_text as clean_text
from neighborprobe.stimuli.spelling import cleaned, plain

if TYPE_CHECKING:
    import pandas as pd

MAX_MEGABYTES = 50
MAX_LINES = 2**20  # as many as a sheet in Excel has
MAX_COLUMNS = 1_000
HEADER_WITHIN_LINES = 100

DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon"}

Rows = dict[int, list[str]]  # cells by 1-based line number


class MissingColumnError(InputError):
    """No header has all the required columns."""


def read_table(
    path: str | Path,
    required: Sequence[str],
    *,
    headerless: bool = False,
    columns: Sequence[str] | None = None,
    quoted: bool | None = None,
    lines: list[str] | None = None,
) -> "pd.DataFrame":
    """Read a table of strings, with lower-case column names and the file's line numbers as its index.

    The header is the first line that names every `required` column. With `headerless`, a file may instead
    have no header and exactly those columns, in that order; or else the given `columns`.
    `attrs["has_header"]` tells which it was. `quoted` says whether quotes enclose cells, where the file does not.
    `lines` stand in for those of a file that is not UTF-8 text.
    """
    required = [column_name(name) for name in columns or required]
    lines = lines or read_lines(path)
    if found := find_header(lines, required):
        header_line, delimiter = found
        if len(peek(lines[header_line - 1], delimiter)) == 1:
            delimiter = _delimiter_after_row_names(path, lines, header_line) or delimiter
        rows = _split_rows(path, lines, delimiter, header_line, quoted)
        header = [plain(name) for name in rows.pop(header_line)]
        _check_title(path, lines[: header_line - 1], delimiter, header, rows, required)
        if _has_bare_row_names(path, header, rows, required):
            header = ["", *header]
    else:
        if not columns:
            _check_may_lack_header(path, lines, required, headerless)
        delimiter = _delimiter_without_header(path, lines, required)
        header, rows = required, _split_rows(path, lines, delimiter, None, quoted)
    table = tabulate(path, header, rows, delimiter)
    table.attrs["has_header"] = found is not None
    return table


def column_name(name: str) -> str:
    return plain(clean_text(name))


def read_lines(path: str | Path, encoding: str = "utf-8", key: str = "encoding") -> list[str]:
    """The lines of a text file. `key` is the config's key that gives the `encoding`, for messages."""
    try:
        if Path(path).stat().st_size > MAX_MEGABYTES * 10**6:
            raise InputError(f"{path} is larger than the limit of {MAX_MEGABYTES} MB. Use fewer rows.")
        with open(path, "rb") as file:
            text = "".join(text_lines(file, path, encoding, key))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path} has more than the limit of {MAX_LINES:,} lines. Use fewer rows.")
    if not text.strip():
        raise InputError(f"{path} is empty.")
    # A first line "sep=;" is a hint for Excel, not a row.
    return re.sub(r"\Asep=[,;\t]+(?=\n)", "", text).split("\n")


def peek(line: str, delimiter: str) -> list[str]:
    """The cells of one line, read leniently, for lines that may not belong to the table."""
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
    return [column_name(cell) for cell in cells]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]


def find_header(lines: list[str], required: list[str]) -> tuple[int, str] | None:
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES], 1):
        for delimiter in DELIMITERS:
            if set(required) <= set(peek(line, delimiter)):
                return number, delimiter
    return None


def _delimiter_after_row_names(path: str | Path, lines: list[str], header_line: int) -> str | None:
    """A header of one cell shows no delimiter, yet R's write.table may have put a number before each row."""
    rows = [line for line in lines[header_line:] if line.strip()]
    if len(rows) > 1 and all(re.match(rf'"?{number}"? ', row) for number, row in enumerate(rows, 1)):
        raise InputError(
            f"{path}, row {header_line + 1}: each row starts with its number and a space. "
            "Remove the numbers (in R: row.names = FALSE)."
        )
    return next((d for d in DELIMITERS if rows and all(re.match(rf'"?\d+"?{d}\D', row) for row in rows)), None)


def _check_may_lack_header(path: str | Path, lines: list[str], required: list[str], headerless: bool) -> None:
    """Explain why no header was found, unless the file may have none and shows no trace of one."""
    numbered = [(number, line) for number, line in enumerate(lines[:HEADER_WITHIN_LINES], 1) if line.strip()]
    # Below the first row of a file without a header, "sentence" or "label" is just a word.
    candidates = [(n, peek(line, d)) for n, line in numbered[: 1 if headerless else None] for d in DELIMITERS]
    number, cells = max(candidates, key=lambda row: len(set(required) & set(row[1])), default=(0, []))
    missing = [name for name in required if name not in cells]
    if len(missing) < len(required):
        raise MissingColumnError(
            f"{path}, row {number}: the header has no column {', '.join(map(repr, missing))}. "
            f"It has {', '.join(map(repr, filter(None, cells[:20])))}. Add or rename a column."
        )
    if not headerless:
        raise MissingColumnError(
            f"{path}: none of the first {HEADER_WITHIN_LINES} rows is a header with the columns "
            f"{', '.join(required)}. Add one, and separate the columns by commas, tabs or semicolons."
        )


def _delimiter_without_header(path: str | Path, lines: list[str], required: list[str]) -> str:
    sample = [line for line in lines if line.strip()][:1000]
    fits = {d: sum(len(_trimmed(peek(line, d))) == len(required) for line in sample) for d in DELIMITERS}
    # A quote that belongs to the text would hide the tabs after it.
    fits["\t"] = max(fits["\t"], sum(line.rstrip().count("\t") == len(required) - 1 for line in sample))
    best = [delimiter for delimiter in DELIMITERS if fits[delimiter] == max(fits.values())]
    if not fits[best[0]]:
        raise MissingColumnError(
            f"{path}: found neither a header with the columns {', '.join(required)}, nor rows of just those "
            f"{len(required)} cells. Add a header, and separate the columns by commas, tabs or semicolons."
        )
    # Sentences have commas and semicolons of their own, but no tabs.
    if len(best) > 1 and best[0] != "\t":
        raise InputError(
            f"{path}: either commas or semicolons could separate the columns. "
            f"Add a header with the columns {', '.join(required)}."
        )
    return best[0]


def _split_rows(
    path: str | Path, lines: list[str], delimiter: str, header_line: int | None, quoted: bool | None
) -> Rows:
    """The rows from the header on that are not blank."""
    first, has_tabs = header_line or 1, delimiter == "\t"
    if quoted is None:
        if not has_tabs:
            refuse_loose_quotes(path, lines, first, delimiter)
        quoted = not has_tabs or quotes_enclose_cells(path, lines, first, header_line is not None)
    source = ((doubled_quotes(line) if quoted and has_tabs else line) + "\n" for line in lines[first - 1 :])
    quoting: Final = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(source, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    remedy = 'Close it, or write a cell that has quotes in it like this: "She said ""no"" twice."'
    rows: Rows = {}
    number = first
    try:
        for cells in reader:
            # A quote that is closed only in a later row takes in a whole row's worth of delimiters.
            if any("\n" in cell and cell.count(delimiter) >= len(cells) - 1 for cell in cells):
                raise InputError(
                    f"{path}, row {number}: a quote opens here and runs on to row "
                    f"{first + reader.line_num - 1}, which would merge those rows. {remedy}"
                )
            cells = [cell and cleaned(cell) for cell in cells]
            if any(cells):
                rows[number] = cells
            number = first + reader.line_num
    except csv.Error:
        if len(lines[number - 1]) > csv.field_size_limit():
            raise InputError(
                f"{path}, row {number}: a cell is longer than the limit of "
                f"{csv.field_size_limit():,} characters. Shorten it."
            ) from None
        raise InputError(
            f"{path}, row {number}: a cell opens with a quote but does not end with one. {remedy}"
        ) from None
    return rows


def _check_title(
    path: str | Path, title: list[str], delimiter: str, header: list[str], rows: Rows, required: list[str]
) -> None:
    """Refuse data above the header, as sorting a sheet together with its header leaves it."""
    needed = [header.index(name) for name in required]
    for number, line in enumerate(title, 1):
        cells = peek(line, delimiter)
        is_as_wide = len(cells) >= len(_trimmed(header)) and all(cells[i] for i in needed)
        # A spreadsheet pads its title with empty cells. A lone cell may be data only if the table has such rows.
        if is_as_wide and (_filled(cells) > 1 or 1 in map(_filled, rows.values())):
            raise InputError(
                f"{path}, row {number}: this looks like data, but the header is below it, in row "
                f"{len(title) + 1}. Move the header to the top, or delete this row if it is a title."
            )


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _has_bare_row_names(path: str | Path, header: list[str], rows: Rows, required: list[str]) -> bool:
    """R's write.table numbers the rows and gives that column no cell in the header."""
    if not rows or not all(len(cells) == len(header) + 1 and cells[0].isdecimal() for cells in rows.values()):
        return False
    if len({cells[0] for cells in rows.values()}) < len(rows) or not header[0]:
        return False
    if header[0] not in required and not any(cells[-1] for cells in rows.values()):
        raise InputError(
            f"{path}, row {min(rows)}: the rows have one cell more than the header, so the first may be "
            f"a row name or the column {header[0]!r}. Give the header a cell for every column."
        )
    return True


def tabulate(path: str | Path, header: list[str], rows: Rows, delimiter: str) -> "pd.DataFrame":
    # Not at the top, since a dry run looks at headers and need not have pandas.
    import pandas as pd

    header = _trimmed(header)
    named = {name: i for i, name in enumerate(header) if name}
    if len(named) > MAX_COLUMNS:
        raise InputError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns. Remove some.")
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise InputError(f"{path}: the header has {count} columns named {name!r}. Keep or rename one.")
    for number, cells in rows.items():
        # A short row is not padded: the missing cell may be any of them.
        if len(cells) < len(header) or any(cells[len(header) :]):
            count = len(cells) if len(cells) < len(header) else len(_trimmed(cells))
            separator = DELIMITERS[delimiter]
            remedy = (
                f"Give it every cell, empty ones too, with a {separator} between them, or delete it."
                if count < len(header)
                else f"Name every column in the header, and quote a cell with a {separator} in it."
            )
            raise InputError(
                f"{path}, row {number}: expected {len(header)} cells ({', '.join(list(named)[:20])}) "
                f"but found {count}. {remedy}"
            )
        if all(fold_case(cells[i]) == name for name, i in named.items()):
            raise InputError(f"{path}, row {number}: the header is repeated here. Delete this row.")
    # Columns without a name are row names or spacers, and nothing can refer to them.
    columns = {name: [cells[i] for cells in rows.values()] for name, i in named.items()}
    return pd.DataFrame(columns, index=pd.Index(list(rows), dtype="int64", name="line"), dtype=object)
