"""From run files to the summary table."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from neighborprobe.files import derive_seed
from neighborprobe.receipts import receipt_files
from neighborprobe.runs import read_run
from neighborprobe.stats import bootstrap_interval


class Cell(NamedTuple):
    task: str
    encoder: str
    layer: int
    classifier: str
    position: str


CELL = list(Cell._fields)


def load_runs(receipts: Iterable[str | Path]) -> list[dict[str, Any]]:
    return [read_run(path) for receipt in receipts for path in receipt_files(receipt)]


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


def read_results(path: str | Path) -> pd.DataFrame:
    """Read a table of the workflow. Names such as "NA" or "1" stay text."""
    names = {column: str for column in [*CELL, "label", "target_lemma", "condition"] if column != "layer"}
    return pd.read_csv(path, sep="\t", dtype=names, keep_default_na=False, na_values=[""])
