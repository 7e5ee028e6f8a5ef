"""What encoders cannot read of a task's candidates: whole rows, and words that share a token with a neighbour."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from neighborprobe.formats.files import check_format, read_json, write_json

FORMAT_VERSION = 2


class Unreadable(NamedTuple):
    rows: dict[int, str]  # the cause for each row
    joined: dict[tuple[int, str], str]  # for a word's row and position, the encoder that joins it to its neighbour


def write_unreadable(path: str | Path, found: Unreadable) -> None:
    rows = [[row, cause] for row, cause in found.rows.items()]
    joined = [[row, position, encoder] for (row, position), encoder in found.joined.items()]
    write_json(path, {"format_version": FORMAT_VERSION, "rows": rows, "joined": joined})


def read_unreadable(paths: Iterable[str]) -> Unreadable:
    """Of all encoders together. The first to refuse a row or a word gives the cause."""
    found = Unreadable({}, {})
    for path in paths:
        record = read_json(path)
        check_format(path, record["format_version"], FORMAT_VERSION)
        for row, cause in record["rows"]:
            found.rows.setdefault(row, cause)
        # Version 1 listed only whole rows.
        for row, position, encoder in record.get("joined", []):
            found.joined.setdefault((row, position), encoder)
    return found
