"""From run files to the summary table."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from neighborprobe.analysis.stats import bootstrap_interval
from neighborprobe.formats.files import derive_seed


class Cell(NamedTuple):
    task: str
    encoder: str
    layer: int
    classifier: str
    position: str


CELL = list(Cell._fields)


def group_by_cell(runs: Iterable[dict[str, Any]]) -> dict[Cell, list[dict[str, Any]]]:
    cells = defaultdict(list)
    for run in runs:
        for position in run["accuracy"]:
            cells[Cell(run["task"], run["encoder"], run["layer"], run["classifier"], position)].append(run)
    return dict(cells)


def summarize(runs: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """A row for each cell, in the order of first appearance. Every run counts."""
    cells = {cell: [run["accuracy"][cell.position] for run in own] for cell, own in group_by_cell(runs).items()}
    rows = [
        (*cell, len(scores), sum(scores) / len(scores), *bootstrap_interval(scores, derive_seed(cell)))
        for cell, scores in cells.items()
    ]
    return pd.DataFrame(rows, columns=[*CELL, "runs", "accuracy", "ci_low", "ci_high"])
