"""The rows of a task's candidates that an encoder cannot read, each with its cause."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from neighborprobe.formats.files import check_format, read_json, write_json

FORMAT_VERSION = 1


def write_unreadable(path: str | Path, causes: Mapping[int, str]) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, "rows": [list(each) for each in causes.items()]})


def read_unreadable(paths: Iterable[str]) -> dict[int, str]:
    """Of all encoders together. The first to refuse a row gives the cause."""
    causes: dict[int, str] = {}
    for path in paths:
        record = read_json(path)
        check_format(path, record["format_version"], FORMAT_VERSION)
        causes = dict(record["rows"]) | causes
    return causes
