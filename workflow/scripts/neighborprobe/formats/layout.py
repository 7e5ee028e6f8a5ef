"""Where a dataset's probed words are. The config imports this, so it needs no numpy."""

from typing import NamedTuple


class Layout(NamedTuple):
    positions: dict[str, int | str]  # an index of a word or region, or the column that holds one
    target: str | None
    reveals_label: list[str]
