"""A reader for each format of a dataset's file, and what a dry run can learn of a file without pandas.

A reader is registered in `registry.INPUT_FORMATS`. It takes the path, the `Dataset` and the file's names for the
required columns, of which the first is the sentence. It returns a DataFrame whose index holds the row numbers.
"""

import csv
import datetime
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neighborprobe.config.datasets import Dataset
from neighborprobe.errors import InputError
from neighborprobe.registry import INPUT_FORMATS, load
from neighborprobe.stimuli.delimited import (
    HEADER_WITHIN_LINES,
    MAX_MEGABYTES,
    CellsByRow,
    MissingColumnError,
    check_may_lack_header,
    find_header,
    frame_of_rows,
    missing_columns,
    parse_table,
    read_lines,
    trimmed,
)
from neighborprobe.storage.spelling import clean_reversibly, column_name, fold_case

if TYPE_CHECKING:
    import pandas as pd

# The remedy for each suffix that no reader takes.
OTHER_FORMATS = {
    ".json": "Set `format: jsonl` if it has one object a line, or else `format: causalgym` or `format: syntaxgym`.",
    ".conllu": "Give it under `treebanks`.",
    **dict.fromkeys((".xls", ".ods", ".numbers"), "Save it as .xlsx or CSV."),
    **dict.fromkeys((".gz", ".zip"), "Unpack it or, if it is CoNLL-U, give it under `treebanks`."),
    **dict.fromkeys((".parquet", ".arrow"), "Save it as JSON lines or CSV."),
}
# A dry run can look into files of these formats. For any other, the config must name the expected words' column.
PLAIN_TEXT_FORMATS = ("table", "jsonl")
MAX_COLUMNS = 1_000
MAX_WORKBOOK_CELLS = 3_000_000


def read_dataset_file(path: str, dataset: Dataset, required: list[str]) -> "pd.DataFrame":
    """Read a file of any format into a table of text, which has the `required` columns and at least one row."""
    listed = list(map(column_name, dataset.columns or ()))
    for name in required:
        if listed and name not in listed:
            raise InputError(f"{path}: its `columns` do not include {name!r}. Add or rename one.")
    kind = dataset.format_of(path)
    try:
        frame = load(INPUT_FORMATS[kind])(path, dataset, required)
        if kind not in PLAIN_TEXT_FORMATS and not dataset.columns:
            _refuse_unnamed_expected_words(path, dataset, map(str, frame.columns))
        table = text_table(path, frame, required)
    except MissingColumnError as error:
        raise InputError(
            f"{error} Or give the file's own names, as in {_naming_example(dataset, required)}; without a header, "
            "list its `columns`."
        ) from None
    if table.empty:
        raise InputError(f"{path} has a header but no sentences.")
    return table


def _naming_example(dataset: Dataset, required: list[str]) -> str:
    if required != dataset.required_pair_columns:
        return "`sentence: text`"
    return "`good: grammatical` and `bad: ungrammatical`"


def text_table(source: str | Path, frame: "pd.DataFrame", required: Sequence[str]) -> "pd.DataFrame":
    """Check what a reader gave, and return it with cleaned text in every cell and plain names for its columns.

    The frame's index holds the row numbers for messages, and `source` names the file. A missing value becomes "".
    """
    import pandas as pd

    header = [column_name(str(name)) for name in frame.columns]
    # Columns without a name are row names or spacers, and nothing can refer to them.
    named = {name: i for i, name in enumerate(header) if name}
    if len(named) > MAX_COLUMNS:
        raise InputError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns. Remove some.")
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise InputError(f"{source}: the header has {count} columns named {name!r}. Keep or rename one.")
    if not set(required) <= named.keys():
        raise missing_columns(str(source), required, header)
    columns = {name: _text_cells(frame.iloc[:, i]) for name, i in named.items()}
    for row, number in enumerate(frame.index):
        if all(fold_case(cells[row]) == name for name, cells in columns.items()):
            raise InputError(f"{source}, row {number}: the header is repeated here. Delete this row.")
    table = pd.DataFrame(columns, index=frame.index, dtype=object)
    table.attrs["has_header"] = frame.attrs.get("has_header", True)
    return table


def _text_cells(column: "pd.Series") -> list[str]:
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return [
        "" if is_missing else clean_reversibly(cell if isinstance(cell, str) else str(cell))
        for cell, is_missing in cells
    ]


def lexicon_file(folder: str | Path, table: str) -> Path:
    """Find the file of a word list, whose name may differ in case as it may on Windows and macOS."""
    names = {column_name(f"{table}.{suffix}") for suffix in ("tsv", "csv", "txt")}
    found = sorted(path for path in Path(folder).glob("*") if column_name(path.name) in names and path.is_file())
    found = [path for path in found if path.stem == table] or found
    if not found:
        raise InputError(f"The lexicon {folder} has no {table}.tsv or {table}.csv. Add it, or set `lexicon`.")
    if len(found) > 1:
        raise InputError(f"The lexicon has both {found[0]} and {found[1]}. Keep one.")
    return found[0]


def check_suffix(path: str, dataset: Dataset) -> None:
    """Refuse a file that would be read as a table only because no reader takes its suffix."""
    remedy = OTHER_FORMATS.get(Path(path).suffix.lower())
    if remedy and not dataset.format and dataset.format_of(path) == "table":
        raise InputError(f"{path} is not a table, by its suffix. {remedy} If it is a table, set `format: table`.")


def has_expected_column(path: str, dataset: Dataset) -> bool:
    """Return whether a file has a column of expected words. One that is chosen for something else is none."""
    if dataset.expected or dataset.foil:
        return True
    names, indices = dataset.own_names, dataset.index_columns
    header = _header(path, dataset, [names.get("sentence", "sentence"), *indices])
    return "expected" in header and "expected" not in [*indices, *names.values()]


def has_whole_sentences(path: str, dataset: Dataset) -> bool:
    """Return whether a file holds minimal pairs of whole sentences. Expected words come first, unless `good` is set."""
    if dataset.good or dataset.bad:
        return True
    if dataset.word_keys or dataset.format == "causalgym" or has_expected_column(path, dataset):
        return False
    if dataset.format_of(path) not in PLAIN_TEXT_FORMATS and not dataset.columns:
        # Without positions or expected words, a workbook can be nothing else.
        return True
    return any(name in _header(path, dataset, [name]) for name in dataset.pair_columns)


def _header(path: str, dataset: Dataset, required: list[str]) -> list[str]:
    """Return the plain names of a file's columns as far as a dry run can see them. A table's has those `required`."""
    kind = dataset.format_of(path)
    if dataset.columns:
        return list(map(column_name, dataset.columns))
    if kind == "jsonl":
        return list(_json_row(path, *_filled_lines(path, dataset.encoding)[0]))
    if kind == "table" and (found := find_header(read_lines(path, dataset.encoding), required)):
        return found[2]
    return []


def may_have_span_column(path: str, dataset: Dataset) -> bool:
    """Return false only if it is certain that no column of a file holds spans."""
    if dataset.index_columns or dataset.format_of(path) not in PLAIN_TEXT_FORMATS:
        return True
    lines = dataset.columns or read_lines(path, dataset.encoding)
    return any(re.search(r"span\b", line, re.IGNORECASE) for line in lines)


def _refuse_unnamed_expected_words(path: str, dataset: Dataset, header: Iterable[str]) -> None:
    if not (dataset.expected or dataset.foil) and {"expected", "foil"} <= set(map(column_name, header)):
        raise InputError(f"{path} has expected words. For a file of this format, say so with `expected: expected`.")


# Delimited text


def read_delimited(path: str, dataset: Dataset, required: list[str]) -> "pd.DataFrame":
    """Read a table with tabs, commas or semicolons between its cells."""
    return parse_table(path, read_lines(path, dataset.encoding), required, dataset.columns, dataset.quoted)


# JSON lines


class _JsonObject(dict[str, Any]):
    """An object that remembers all its `pairs`, since a dict keeps only the last of two equal keys."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _without_decimal_zero(number: float) -> float:
    """Return 3 for 3.0, which is how pandas writes it in a column that has gaps."""
    return int(number) if number.is_integer() else number


def read_json_lines(path: str, dataset: Dataset, required: list[str]) -> "pd.DataFrame":
    """Read one object a line. A key that a line lacks is an empty cell, and the sentence may be a list of words."""
    import pandas as pd

    lines = _filled_lines(path, dataset.encoding)
    sentences = dataset.pair_columns if required == dataset.required_pair_columns else required[:1]
    answers = [name for key in ("expected", "foil") if (name := dataset.own_names.get(key, key)) in required]
    records = {number: _json_row(path, number, line, sentences, answers) for number, line in lines}
    header = list(dict.fromkeys(key for record in records.values() for key in record if key))
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has more than the limit of {MAX_COLUMNS:,} keys. Remove some.")
    if missing := [name for name in required if name not in header]:
        raise InputError(
            f"{path}: no row has the key {', '.join(map(repr, missing))}. The keys are "
            f"{', '.join(map(repr, header[:20]))}. Say which is meant, as in {_naming_example(dataset, required)}."
        )
    return pd.DataFrame(list(records.values()), index=list(records), columns=header, dtype=object)


def _filled_lines(path: str, encoding: str) -> list[tuple[int, str]]:
    return [(number, line) for number, line in enumerate(read_lines(path, encoding), 1) if line.strip()]


# Every line repeats the keys.
_plain_key = lru_cache(maxsize=MAX_COLUMNS)(column_name)


def _json_row(
    path: str, number: int, line: str, sentences: Sequence[str] = (), answers: Sequence[str] = ()
) -> dict[str, str]:
    """Parse one line into text cells by their plain keys. Some keys hold `sentences`, and some `answers`."""
    place, remedy = f"{path}, row {number}", "Write each row as one JSON object, on a line of its own."
    try:
        parsed = json.loads(
            line,
            object_pairs_hook=_JsonObject,
            parse_float=lambda text: _without_decimal_zero(float(text)),
            parse_constant=lambda name: None if name == "NaN" else name,
        )
        if not isinstance(parsed, _JsonObject):
            raise InputError(f"{place}: this is not an object in braces. {remedy}")
        record: dict[str, str] = {}
        for key, value in parsed.pairs:
            if (name := _plain_key(key)) in record:
                raise InputError(f"{place}: the key {name!r} occurs twice, letter case aside. Keep or rename one.")
            if name in answers and isinstance(value, list | dict):
                raise InputError(f"{place}: {name!r} is not text. Give one answer, and a row of its own to any other.")
            record[name] = _json_sentence(place, value) if name in sentences else _json_text(value)
            if len(record[name]) > csv.field_size_limit():
                raise InputError(f"{place}: {name!r} is over the limit of {csv.field_size_limit():,} characters.")
            (name + record[name]).encode()
        return record
    except UnicodeEncodeError:
        raise InputError(f"{place}: an escape such as \\ud83d is only half of a character. Remove it.") from None
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else "too large"
        raise InputError(f"{place}: this is not valid JSON ({cause}). {remedy}") from None


def _json_sentence(place: str, value: Any) -> str:
    if not isinstance(value, list | dict):
        return _json_text(value)
    if isinstance(value, dict) or not all(
        isinstance(word, str) and len(clean_reversibly(word).split()) == 1 for word in value
    ):
        raise InputError(f"{place}: the sentence is neither text nor a list of words without spaces. Give it as text.")
    return " ".join(value)


def _json_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


# Workbooks


def read_workbook(path: str, dataset: Dataset, required: list[str]) -> "pd.DataFrame":
    """Read one sheet of an .xlsx workbook. Like a delimited table, it may have a title, or lack a header."""
    names = list(map(column_name, dataset.columns or required))
    rows = _choose_sheet(path, dataset.sheet, names)
    first_rows = _first_rows(rows)
    for _, cells in first_rows:
        _refuse_unnamed_expected_words(path, dataset, cells)
    header_line = _header_line(rows, names)
    if header_line is None:
        if not dataset.columns:
            check_may_lack_header(path, first_rows, names)
        if not any(len(trimmed(cells)) == len(names) for cells in rows.values()):
            raise MissingColumnError(
                f"{path}: found neither a header with the columns {', '.join(names)}, nor rows of just those "
                f"{len(names)} cells. Add a header."
            )
    return frame_of_rows(path, rows, header_line, names)


def _first_rows(rows: CellsByRow) -> list[tuple[int, list[str]]]:
    """Return the number and the plain cells of each row that could be the header."""
    return [(number, list(map(column_name, cells))) for number, cells in rows.items() if number <= HEADER_WITHIN_LINES]


def _header_line(rows: CellsByRow, names: list[str]) -> int | None:
    return next((number for number, cells in _first_rows(rows) if set(names) <= set(cells)), None)


def _choose_sheet(path: str, sheet: str | None, names: list[str]) -> CellsByRow:
    """Return the rows of the named sheet; by default of the only one with cells, or the only one with the header."""
    values, formulas = _open_workbook(path, data_only=True), _open_workbook(path, data_only=False)
    if sheet is None:
        offered = [each for each in values.worksheets if each.sheet_state == "visible"]
    else:
        offered = [each for each in values.worksheets if column_name(each.title) == column_name(sheet)]
        if not offered:
            raise InputError(f"{path} has no sheet {sheet!r}. Set `sheet` to one of: {', '.join(values.sheetnames)}.")
    filled = {each.title: rows for each in offered if (rows := _sheet_rows(path, each, formulas[each.title]))}
    if not filled:
        raise InputError(f"{path} is empty.")
    fitting = [title for title, rows in filled.items() if _header_line(rows, names)] or list(filled)
    if len(fitting) > 1:
        raise InputError(f"{path} has several sheets. Set `sheet` to one of: {', '.join(fitting)}.")
    return filled[fitting[0]]


def _open_workbook(path: str, data_only: bool) -> Any:
    import openpyxl

    try:
        # Given a path, openpyxl would judge by the suffix, which `format` overrides.
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > 2 * MAX_MEGABYTES * 10**6:
                raise InputError(f"{path} unpacks to more than {2 * MAX_MEGABYTES} MB. Save it as CSV.")
            return openpyxl.load_workbook(file, data_only=data_only)
    except InputError:
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged file
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
        raise InputError(
            f"{path} is not an .xlsx workbook, or has a password ({error}). Save it as one, or set `format`."
        ) from None


def _sheet_rows(path: str, sheet: Any, formulas: Any) -> CellsByRow:
    """Return the rows of a sheet that have any text. `formulas` is the same sheet, opened without results."""
    # A formatted empty cell may stretch a sheet to its last row or column, and openpyxl's public methods would create
    # every cell up to there. `_cells` has only those that the file holds.
    texts = {place: text for place, cell in sheet._cells.items() if (text := _cell_text(path, cell, formulas)).strip()}
    height, width = max((row for row, _ in texts), default=0), max((column for _, column in texts), default=0)
    # A cell that is merged down a column holds for each of its rows.
    for merged in sheet.merged_cells.ranges:
        if value := texts.get((merged.min_row, merged.min_col)):
            texts |= {(row, merged.min_col): value for row in range(merged.min_row, min(merged.max_row, height) + 1)}
    filled_rows = {row for row, _ in texts}
    if len(filled_rows) * width > MAX_WORKBOOK_CELLS:
        raise InputError(f"{path}: the sheet {sheet.title!r} has over {MAX_WORKBOOK_CELLS:,} cells. Save it as CSV.")
    columns = range(1, width + 1)
    rows = {row: [clean_reversibly(texts.get((row, column), "")) for column in columns] for row in sorted(filled_rows)}
    return {number: cells for number, cells in rows.items() if any(cells)}


def _cell_text(path: str, cell: Any, formulas: Any) -> str:
    value = cell.value
    if value is None:
        if cell.data_type == "n" and formulas.cell(cell.row, cell.column).data_type == "f":
            raise InputError(
                f"{path}, row {cell.row}: the formula in {cell.coordinate} has no saved result. "
                "Open the workbook and save it, or make the cell text."
            )
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return str(_without_decimal_zero(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    # One space for each character, so that spans still hold.
    return re.sub(r"[\t\r\n]|_x000[9AD]_", " ", str(value))
