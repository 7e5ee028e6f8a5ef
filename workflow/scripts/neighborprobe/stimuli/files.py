"""Find users' files. A dry run imports this, so it needs no pandas."""

import re
from collections.abc import Mapping
from pathlib import Path

from neighborprobe.config import Config
from neighborprobe.errors import InputError
from neighborprobe.formats.layout import Reading
from neighborprobe.stimuli.json_lines import first_keys
from neighborprobe.stimuli.tables import column_name, find_header, peek, read_lines


def lexicon_file(folder: str | Path, table: str) -> Path:
    """A table's file, whose name may differ in case as it may on Windows and macOS."""
    names = {column_name(f"{table}.{suffix}") for suffix in ("tsv", "csv", "txt")}
    found = sorted(path for path in Path(folder).glob("*") if column_name(path.name) in names and path.is_file())
    found = [path for path in found if path.stem == table] or found
    if not found:
        raise InputError(f"The lexicon {folder} has no {table}.tsv or {table}.csv. Add it, or set `lexicon`.")
    if len(found) > 1:
        raise InputError(f"The lexicon has both {found[0]} and {found[1]}. Keep one.")
    return found[0]


def has_expected_words(config: Config, task: str) -> bool:
    """Whether the task's sentence table will have the columns expected, foil and pair."""
    if task in config.treebanks:
        return False
    if task not in config.datasets:
        return bool(config.task_definitions[task].predicts)
    dataset = config.datasets[task]
    if dataset.format == "causalgym":
        return True
    try:
        return expects_words(Path(dataset.files[0]).expanduser(), dataset.reading, index_columns(dataset.positions))
    except InputError:
        # The file is yet to be fetched, or its import will say what is wrong with it.
        return not dataset.positions


def may_have_spans(config: Config, task: str) -> bool:
    """Whether a task may probe words by their characters. Only then can a word touch its neighbour."""
    if task not in config.datasets:
        return task in config.treebanks
    dataset = config.datasets[task]
    if not dataset.positions or has_expected_words(config, task):
        return False
    path = Path(dataset.files[0]).expanduser()
    # A dry run cannot look into a workbook.
    if index_columns(dataset.positions) or dataset.reading.format_of(path) == "xlsx":
        return True
    try:
        lines = dataset.columns or read_lines(path, dataset.encoding)
    except InputError:
        return False
    return any(re.search(r"span\b", line, re.IGNORECASE) for line in lines)


def index_columns(positions: Mapping[str, int | str]) -> list[str]:
    return list(dict.fromkeys(column_name(source) for source in positions.values() if isinstance(source, str)))


def expects_words(path: str | Path, reading: Reading, indices: list[str]) -> bool:
    """Whether a dataset's file has a column of expected words. One that is chosen for something else is none."""
    names = {ours: column_name(theirs) for ours, theirs in reading.names.items()}
    if names.keys() & {"expected", "foil"}:
        return True
    columns, kind = reading.columns, reading.format_of(path)
    # A dry run has no library for workbooks, so for those the config must say it.
    if not columns and kind == "jsonl":
        columns = first_keys(path, reading.encoding)
    elif not columns and kind == "table":
        lines = read_lines(path, reading.encoding)
        if found := find_header(lines, [names.get("sentence", "sentence"), *indices]):
            columns = peek(lines[found[0] - 1], found[1])
    return "expected" in map(column_name, columns or ()) and "expected" not in [*indices, *names.values()]
