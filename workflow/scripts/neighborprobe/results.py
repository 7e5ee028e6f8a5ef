"""From run files to the summary table."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from neighborprobe.files import derive_seed
from neighborprobe.receipts import receipt_files
from neighborprobe.runs import read_run
from neighborprobe.stats import bootstrap_interval

CELL = ["task", "encoder", "layer", "classifier", "position"]


def load_runs(receipts: Iterable[str | Path]) -> list[dict[str, Any]]:
    return [read_run(path) for receipt in receipts for path in receipt_files(receipt)]


def summarize(runs: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """A row for each cell, in the order of first appearance. Every run counts."""
    cells = defaultdict(list)
    for run in runs:
        for position, accuracy in run["accuracy"].items():
            cells[(*(run[key] for key in CELL[:-1]), position)].append(accuracy)
    rows = [
        (*cell, len(scores), sum(scores) / len(scores), *bootstrap_interval(scores, derive_seed(cell)))
        for cell, scores in cells.items()
    ]
    return pd.DataFrame(rows, columns=[*CELL, "runs", "accuracy", "ci_low", "ci_high"])


def read_results(path: str | Path) -> pd.DataFrame:
    """Read a table of the workflow. Names such as "NA" or "1" stay text."""
    names = {column: str for column in CELL if column != "layer"}
    return pd.read_csv(path, sep="\t", dtype=names, keep_default_na=False, na_values=[""])
