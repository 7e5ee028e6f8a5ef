"""How a dataset's file is read, and where its probed words are. The config imports this, so it needs no numpy."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".xlsx": "xlsx", ".xlsm": "xlsx"}


class Layout(NamedTuple):
    positions: dict[str, int | str]  # an index of a word or region, or the column that holds one
    target: str | None
    reveals_label: list[str]
    optional: Sequence[str] = ()
    reach: int | None = None

    @property
    def names(self) -> list[str]:
        return [*self.positions, *neighbours(self.reach)]


class Reading(NamedTuple):
    format: str | None = None
    columns: Sequence[str] | None = None
    quoted: bool | None = None
    sheet: str | None = None
    names: Mapping[str, str] = MappingProxyType({})  # the file's own names for the columns that mean something
    encoding: str = "utf-8"

    def format_of(self, path: str | Path) -> str:
        return self.format or SUFFIXES.get(Path(path).suffix.lower(), "table")


def neighbours(reach: int | None) -> dict[str, int]:
    """The positions that `reach` adds, with their offsets from the target."""
    steps = range(1, (reach or 0) + 1)
    return {f"before{n}": -n for n in reversed(steps)} | {f"after{n}": n for n in steps}
