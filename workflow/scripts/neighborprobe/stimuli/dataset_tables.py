"""One file of a dataset, whatever its format, as a table whose columns have the names that we know."""

from pathlib import Path

import pandas as pd

from neighborprobe.errors import InputError
from neighborprobe.formats.layout import Reading
from neighborprobe.stimuli.columns import KNOWN, own_name, standard_names
from neighborprobe.stimuli.json_lines import read_json_lines
from neighborprobe.stimuli.tables import MissingColumnError, column_name, find_header, read_lines, read_table
from neighborprobe.stimuli.workbooks import sheet_lines

OTHER_FORMATS = {
    ".json": "Set `format: jsonl` if it has one object a line, or `format: causalgym` if it is that benchmark's.",
    ".conllu": "Give it under `treebanks`.",
    **dict.fromkeys((".xls", ".ods", ".numbers"), "Save it as .xlsx or CSV."),
    **dict.fromkeys((".gz", ".zip"), "Unpack it or, if it is CoNLL-U, give it under `treebanks`."),
    **dict.fromkeys((".parquet", ".arrow"), "Save it as JSON lines or CSV."),
}


def check_suffix(path: str, reading: Reading) -> None:
    if not reading.format and (remedy := OTHER_FORMATS.get(Path(path).suffix.lower())):
        raise InputError(f"{path} is not a table, by its suffix. {remedy} If it is a table, set `format: table`.")


def read_dataset_table(
    path: str, reading: Reading, required: list[str], index_columns: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The columns other than `index_columns`, and those. One that holds an index means nothing else by its name."""
    names = {ours: column_name(theirs) for ours, theirs in reading.names.items()}
    needed = list(dict.fromkeys([*(names.get(name, name) for name in required), *names.values(), *index_columns]))
    table = _read(path, reading, needed)
    if table.empty:
        raise InputError(f"{path} has a header but no sentences.")
    # A column that was chosen under another name keeps only a meaning that its own name gives it.
    left = [name for name in table if name not in index_columns and (name not in names.values() or name in KNOWN)]
    standard = standard_names(left)
    columns = {ours: table[theirs] for ours, theirs in names.items()}
    for name in left:
        if names.get(known := standard.get(name, name)) != name:
            columns[own_name(known, [*columns, *left]) if known in columns else known] = table[name]
    named = pd.DataFrame(columns, dtype=object)
    if not table.attrs["has_header"]:
        labels = named["label" if "label" in named else "expected"]
        _check_first_row(f"{path}, row {table.index[0]}", list(named["sentence"]), list(labels))
    return named, table[index_columns]


def _read(path: str, reading: Reading, needed: list[str]) -> pd.DataFrame:
    """The first of `needed` is the sentence."""
    if (kind := reading.format_of(path)) == "jsonl":
        return read_json_lines(path, needed, needed[0], reading.encoding)
    given = list(map(column_name, reading.columns or ()))
    for name in needed if given else ():
        if name not in given:
            raise InputError(f"{path}: its `columns` do not include {name!r}. Add or rename one.")
    quoted: bool | None
    if kind == "xlsx":
        lines, quoted = sheet_lines(path, given or needed, reading.sheet), True
        if not reading.names.keys() & {"expected", "foil"} and find_header(lines, ["expected", "foil"]):
            raise InputError(f"{path} has expected words. For a workbook, say so with `expected: expected`.")
    else:
        lines, quoted = read_lines(path, reading.encoding), reading.quoted
    headerless = needed == ["sentence", "label"]
    try:
        return read_table(path, needed, headerless=headerless, columns=reading.columns, quoted=quoted, lines=lines)
    except MissingColumnError as error:
        raise InputError(
            f"{error} Or give the file's own names, as in `sentence: text`; without a header, list its `columns`."
        ) from None


def _check_first_row(place: str, sentences: list[str], labels: list[str]) -> None:
    """Keep a header in other words ("text,class") from becoming a sentence with a label of its own."""
    lengths = [len(sentence.split()) for sentence in sentences]
    if lengths[0] < min(lengths[1:], default=0) and labels[0] and labels[0] not in labels[1:]:
        raise InputError(
            f"{place}: {sentences[0]!r} and {labels[0]!r} look like a header. "
            "Say which columns are meant, as in `sentence: text` and `label: class`."
        )
