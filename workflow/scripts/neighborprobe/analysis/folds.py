"""How much a cell's accuracy depends on the fold. The table comes from the ordinary runs, and trains nothing."""

from typing import Any

import pandas as pd

from neighborprobe.analysis.results import CELL, Cell, ProbeResults
from neighborprobe.reasons import Reason
from neighborprobe.storage.runs import fold_of


def tabulate_folds(probes: ProbeResults) -> pd.DataFrame:
    """Return each cell's accuracy over all folds, beside that of its worst fold and its best."""
    rows = [cell._asdict() | {"runs": len(runs)} | _accuracies(probes, cell) for cell, runs in probes.cells.items()]
    return pd.DataFrame(rows, columns=[*CELL, "runs", "accuracy", "worst_fold", "best_fold", "note"])


def _accuracies(probes: ProbeResults, cell: Cell) -> dict[str, Any]:
    task, runs = probes.tasks[cell.task], probes.cells[cell]
    if task.sentences.fold_count == 1:
        return {"note": f"not defined: {Reason.SINGLE_SPLIT.note()}"}
    # A fold without the cell's word has NaN, which pandas passes over.
    by_fold = pd.Series([run["accuracy"][cell.position] for run in runs]).groupby(list(map(fold_of, runs))).mean()
    present = task.has(cell.position)
    note = None if present.all() else Reason.SOME_SENTENCES.note(present=int(present.sum()), total=len(present))
    return {"accuracy": probes.accuracy(cell), "worst_fold": by_fold.min(), "best_fold": by_fold.max(), "note": note}
