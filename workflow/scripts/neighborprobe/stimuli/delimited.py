"""Tables with tabs, commas or semicolons between their cells, as Excel, R, pandas and Google Sheets save them.

A file gives the table that its author meant, or an error that names the row. No row is lost on the way. A workbook's
sheet is laid out in the same way, so its reader shares the code for titles and headers.
A dry run imports this to look at headers, so pandas is imported only where a table is built.
"""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Final

from neighborprobe.errors import InputError
from neighborprobe.storage.decoding import text_lines
from neighborprobe.storage.spelling import clean_reversibly, column_name

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

MAX_MEGABYTES = 50
MAX_LINES = 2**20  # as many as a sheet in Excel has
DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon"}
HEADER_WITHIN_LINES = 100
# Only a file with just these columns may lack a header without saying so.
HEADERLESS_COLUMNS = ["sentence", "label"]
CellsByRow = dict[int, list[str]]  # the cells of each row that is not blank, by its number from 1


class MissingColumnError(InputError):
    """No header has all the required columns."""


def parse_table(
    path: str | Path,
    lines: list[str],
    required: Sequence[str],
    columns: Sequence[str] | None = None,
    quoted: bool | None = None,
) -> "pd.DataFrame":
    """Split a file's lines into a frame, whose index holds the line numbers.

    The header is the first line that names every `required` column. A file without one has the given `columns`, or
    else just the `HEADERLESS_COLUMNS`.
    `quoted` says whether quotes enclose cells. By default the file must show it.
    """
    required = [column_name(name) for name in columns or required]
    if found := find_header(lines, required):
        header_line, delimiter, cells = found
        if len(cells) == 1:
            delimiter = _delimiter_after_row_names(path, lines, header_line) or delimiter
        title = {number: _peek(line, delimiter) for number, line in enumerate(lines[: header_line - 1], 1)}
        rows = title | _split_rows(path, lines, delimiter, header_line, quoted)
        return frame_of_rows(path, rows, header_line, required, DELIMITERS[delimiter])
    if not columns:
        check_may_lack_header(path, [(number, cells) for number, _, cells in _first_rows(lines)], required)
    delimiter = _delimiter_without_header(path, lines, required)
    return frame_of_rows(path, _split_rows(path, lines, delimiter, None, quoted), None, required, DELIMITERS[delimiter])


def read_lines(path: str | Path, encoding: str, key: str = "encoding") -> list[str]:
    """Return the lines of a text file. `key` is the config's key that gives the `encoding`, for messages."""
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


def _peek(line: str, delimiter: str) -> list[str]:
    """Return the plain cells of one line, read leniently, since it may not belong to the table."""
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
    return [column_name(cell) for cell in cells]


def _first_rows(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each way to read each line that could be the header: its number, the delimiter and its plain cells."""
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES], 1):
        if line.strip():
            yield from ((number, delimiter, _peek(line, delimiter)) for delimiter in DELIMITERS)


def find_header(lines: list[str], required: list[str]) -> tuple[int, str, list[str]] | None:
    """Return the number, the delimiter and the plain cells of the first line that names every required column."""
    return next((row for row in _first_rows(lines) if set(required) <= set(row[2])), None)


def _delimiter_after_row_names(path: str | Path, lines: list[str], header_line: int) -> str | None:
    """Find the delimiter below a header of one cell, where R's write.table may have numbered the rows."""
    rows = [line for line in lines[header_line:] if line.strip()]
    if len(rows) > 1 and all(re.match(rf'"?{number}"? ', row) for number, row in enumerate(rows, 1)):
        raise InputError(
            f"{path}, row {header_line + 1}: each row starts with its number and a space. "
            "Remove the numbers (in R: row.names = FALSE)."
        )
    return next((d for d in DELIMITERS if rows and all(re.match(rf'"?\d+"?{d}\D', row) for row in rows)), None)


def _delimiter_without_header(path: str | Path, lines: list[str], required: list[str]) -> str:
    """Return the delimiter that gives most rows exactly the required number of cells."""
    sample = [line for line in lines if line.strip()][:1000]
    fits = {d: sum(len(trimmed(_peek(line, d))) == len(required) for line in sample) for d in DELIMITERS}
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
) -> CellsByRow:
    """Return the rows from the header on that are not blank."""
    first, has_tabs = header_line or 1, delimiter == "\t"
    if quoted is None:
        if not has_tabs:
            _refuse_loose_quotes(path, lines, first, delimiter)
        quoted = not has_tabs or _quotes_enclose_cells(path, lines, first, header_line is not None)
    source = ((_doubled_quotes(line) if quoted and has_tabs else line) + "\n" for line in lines[first - 1 :])
    quoting: Final = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(source, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    remedy = 'Close it, or write a cell that has quotes in it like this: "She said ""no"" twice."'
    rows: CellsByRow = {}
    number = first
    try:
        for cells in reader:
            # A quote that is closed only in a later row takes in a whole row's worth of delimiters.
            if any("\n" in cell and cell.count(delimiter) >= len(cells) - 1 for cell in cells):
                raise InputError(
                    f"{path}, row {number}: a quote opens here and runs on to row "
                    f"{first + reader.line_num - 1}, which would merge those rows. {remedy}"
                )
            cells = [cell and clean_reversibly(cell) for cell in cells]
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


# Titles and headers


def frame_of_rows(
    path: str | Path, rows: CellsByRow, header_line: int | None, required: list[str], separator: str = "comma"
) -> "pd.DataFrame":
    """Return the rows below the header as a frame whose index holds their numbers. Those above it are a title.

    Without a `header_line`, the rows have just the `required` columns, and the frame's `attrs["has_header"]` is false.
    `separator` names what stands between two cells, for messages.
    """
    import pandas as pd

    header = required
    if header_line is not None:
        header = list(map(column_name, rows[header_line]))
        title = {number: cells for number, cells in rows.items() if number < header_line}
        rows = {number: cells for number, cells in rows.items() if number > header_line}
        _check_title(path, title, header_line, header, rows, required)
        if _has_bare_row_names(path, header, rows, required):
            header = ["", *header]
    header = trimmed(header)
    _check_widths(path, header, rows, separator)
    grid = [cells[: len(header)] for cells in rows.values()]
    frame = pd.DataFrame(grid, index=pd.Index(list(rows), dtype="int64"), columns=header, dtype=object)
    frame.attrs["has_header"] = header_line is not None
    return frame


def trimmed(cells: list[str]) -> list[str]:
    """Return the cells up to the last that is not empty."""
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]


def check_may_lack_header(path: str | Path, first_rows: list[tuple[int, list[str]]], required: list[str]) -> None:
    """Explain why no header was found, unless the file may have none and shows no trace of one.

    `first_rows` has the number and the plain cells of each row that could have been the header, in each way to read it.
    """
    may_lack_it = required == HEADERLESS_COLUMNS
    if may_lack_it:
        # Below the first row of a file without a header, "sentence" or "label" is just a word.
        first_rows = [row for row in first_rows if row[0] == first_rows[0][0]]
    number, cells = max(first_rows, key=lambda row: len(set(required) & set(row[1])), default=(0, []))
    if set(required) & set(cells):
        raise missing_columns(f"{path}, row {number}", required, cells)
    if not may_lack_it:
        raise MissingColumnError(
            f"{path}: none of the first {HEADER_WITHIN_LINES} rows is a header with the columns "
            f"{', '.join(required)}. Add one, and separate the columns by commas, tabs or semicolons."
        )


def missing_columns(place: str, required: Sequence[str], header: list[str]) -> MissingColumnError:
    missing = [name for name in required if name not in header]
    return MissingColumnError(
        f"{place}: the header has no column {', '.join(map(repr, missing))}. "
        f"It has {', '.join(map(repr, filter(None, header[:20])))}. Add or rename a column."
    )


def _check_title(
    path: str | Path, title: CellsByRow, header_line: int, header: list[str], rows: CellsByRow, required: list[str]
) -> None:
    """Refuse data above the header, as sorting a sheet together with its header leaves it."""
    needed = [header.index(name) for name in required]
    for number, cells in title.items():
        is_as_wide = len(cells) >= len(trimmed(header)) and all(cells[i] for i in needed)
        # A spreadsheet pads its title with empty cells. A lone cell may be data only if the table has such rows.
        if is_as_wide and (_filled(cells) > 1 or 1 in map(_filled, rows.values())):
            raise InputError(
                f"{path}, row {number}: this looks like data, but the header is below it, in row "
                f"{header_line}. Move the header to the top, or delete this row if it is a title."
            )


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _has_bare_row_names(path: str | Path, header: list[str], rows: CellsByRow, required: list[str]) -> bool:
    """Detect R's write.table, which numbers the rows and gives that column no cell in the header."""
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


def _check_widths(path: str | Path, header: list[str], rows: CellsByRow, separator: str) -> None:
    """Refuse a row with too many cells or too few. A short row is not padded, since any cell may be the missing one."""
    for number, cells in rows.items():
        if len(cells) < len(header):
            count = len(cells)
            remedy = f"Give it every cell, empty ones too, with a {separator} between them, or delete it."
        elif any(cells[len(header) :]):
            count = len(trimmed(cells))
            remedy = f"Name every column in the header, and quote a cell with a {separator} in it."
        else:
            continue
        names = ", ".join([name for name in header if name][:20])
        raise InputError(f"{path}, row {number}: expected {len(header)} cells ({names}) but found {count}. {remedy}")


# Quotes. Spreadsheets, pandas and R enclose cells in them. Treebank exports write a sentence's own as they are.


_SET_QUOTED = "Set `quoted: false` if the quotes belong to the text, or `quoted: true` if they only enclose cells."
_ENCLOSED = re.compile(r'"(?:[^"]|"")*"')
_ENCLOSED_CELL = re.compile(rf"(?<![^\t\n]) *{_ENCLOSED.pattern} *(?![^\t\n])")
_BACKSLASHED_CELL = re.compile(r'(?<![^\t])"(?:\\"|[^"\t])*(?<!\\)"(?![^\t])')
_NEVER_QUOTED = re.compile(r"[-+\d.,e]*|NA|TRUE|FALSE")


def _doubled_quotes(line: str) -> str:
    """Double each quote in a cell before which R's write.table has put a backslash."""
    return _BACKSLASHED_CELL.sub(lambda cell: cell[0].replace('\\"', '""'), line) if '\\"' in line else line


def _quotes_enclose_cells(path: str | Path, lines: list[str], first: int, has_header: bool) -> bool:
    """Judge the tab-separated table that starts in line `first` by what a program could have written."""
    numbered = {number: _doubled_quotes(line) for number, line in enumerate(lines[first - 1 :], first) if line.strip()}
    cells = [(n, cell.strip()) for n, line in numbered.items() if '"' in line for cell in line.split("\t")]
    opening = [(number, cell) for number, cell in cells if cell.startswith('"')]
    if not opening or (has_header and opening[0][0] == first) or _encloses_separators(list(numbered.values())):
        return True
    enclosed = [(number, cell[1:-1]) for number, cell in opening if _ENCLOSED.fullmatch(cell)]
    texts = [cell.strip() for line in numbered.values() for cell in line.split("\t")]
    texts = [cell for cell in texts if not _NEVER_QUOTED.fullmatch(cell)]
    if len(numbered) < len(enclosed) == len(texts):
        return True
    # A program that encloses cells leaves no quote bare, and has no reason to put a space inside each of a pair.
    bare = [number for number, cell in cells if '"' in cell and not _ENCLOSED.fullmatch(cell)]
    spaced = [number for number, text in enclosed if text[:1] == text[-1:] == " " and '""' not in text]
    looks_enclosed = len(enclosed) > len(texts) / 2 or any('""' in text for _, text in enclosed)
    if (bare or spaced) and not looks_enclosed:
        # A cell that opens with a quote and does not close leaves no doubt.
        level = logging.INFO if len(enclosed) < len(opening) else logging.WARNING
        logger.log(level, f"{path}, row {opening[0][0]}: quotes are read as part of the text. {_SET_QUOTED}")
        return False
    if not (bare or spaced) and (looks_enclosed or _encloses_marks([text for _, text in enclosed], texts)):
        return True
    number = min(bare or spaced or [opening[0][0]])
    raise InputError(f"{path}, row {number}: this file's quotes can be read in two ways. {_SET_QUOTED}")


def _refuse_loose_quotes(path: str | Path, lines: list[str], first: int, delimiter: str) -> None:
    """Refuse quotes that stand apart like words. Between commas or semicolons, any others enclose cells."""
    numbered = [(number, line) for number, line in enumerate(lines[first - 1 :], first) if line.strip()]
    loose = re.compile(rf'(^|{delimiter}) *" [^"{delimiter}]* "({delimiter}|$)')
    if not all(line.startswith('"') for _, line in numbered):
        for number, line in numbered:
            if '" ' in line and loose.search(line):
                raise InputError(f"{path}, row {number}: this file's quotes can be read in two ways. {_SET_QUOTED}")


def _encloses_separators(lines: list[str]) -> bool:
    """Return whether the rows are equally wide only once quotes hide some tabs or line breaks."""

    def is_even(rows: list[str]) -> bool:
        return len({row.count("\t") for row in rows}) == 1

    return not is_even(lines) and is_even(_ENCLOSED_CELL.sub("", "\n".join(lines)).split("\n"))


def _encloses_marks(enclosed: list[str], texts: list[str]) -> bool:
    """Return whether just those cells are enclosed that are empty or, as in Excel, have a comma or semicolon."""
    marks = {mark for mark in ",;" if not any(mark in text and not text.startswith('"') for text in texts)}
    return all(not text or (marks & set(text) and not text.startswith(" ")) for text in enclosed)
