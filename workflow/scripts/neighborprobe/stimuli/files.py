"""Find users' files. A dry run imports this, so it needs no pandas."""

from collections.abc import Mapping
from pathlib import Path

from neighborprobe.config import Config
from neighborprobe.errors import InputError
from neighborprobe.stimuli.tables import clean_text, find_header, peek, read_lines


def lexicon_file(folder: str | Path, table: str) -> Path:
    found = [path for suffix in ("tsv", "csv", "txt") if (path := Path(folder, f"{table}.{suffix}")).is_file()]
    if not found:
        raise InputError(f"The lexicon {folder} has no {table}.tsv or {table}.csv. Add it, or set `lexicon`.")
    if len(found) > 1:
        raise InputError(f"The lexicon has both {found[0]} and {found[1]}. Keep one.")
    return found[0]


def has_expected_words(config: Config, task: str) -> bool:
    """Whether the task's sentence table will have the columns expected, foil and pair."""
    if task not in config.datasets:
        return bool(config.task_definitions[task].predicts)
    dataset = config.datasets[task]
    if dataset.format == "causalgym":
        return True
    try:
        lines = read_lines(Path(dataset.files[0]).expanduser())
    except InputError:
        # The file is yet to be fetched, or its import will say what is wrong with it.
        return False
    return expects_words(lines, index_columns(dataset.positions))


def index_columns(positions: Mapping[str, int | str]) -> list[str]:
    return list(dict.fromkeys(clean_text(source).lower() for source in positions.values() if isinstance(source, str)))


def expects_words(lines: list[str], indices: list[str]) -> bool:
    """Whether a dataset's header has a column of expected words. One that holds a position's index is none."""
    if "expected" in indices or not (found := find_header(lines, ["sentence", *indices])):
        return False
    return "expected" in peek(lines[found[0] - 1], found[1])
