"""Accuracy under each protocol, beside the published one."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.stats import bootstrap_interval
from neighborprobe.analysis.summary import Cell, group_by_cell
from neighborprobe.analysis.units import Task
from neighborprobe.config.release import POSITIONS, TASKS
from neighborprobe.formats.files import derive_seed
from neighborprobe.formats.runs import load_runs

KEY = ["task", "encoder", "position"]
# The authors' code drops runs that score this or less.
FILTER_THRESHOLD = 60
WORD_LIMITS = ["word_ci_low", "word_ci_high"]
Tasks = Mapping[str, Task] | None


def is_filtered(task: str, position: str, context: str) -> bool:
    """The authors spare identity tasks, GloVe, and GPT on object tasks and before the target."""
    if task not in TASKS or task.startswith("identity") or context == "none":
        return False
    target = TASKS[task][2]
    return context == "both" or (target != "object" and POSITIONS.index(position) >= POSITIONS.index(target))


def _kept(runs: list[dict[str, Any]], position: str, run_filter: str) -> list[dict[str, Any]]:
    if run_filter == "authors" and is_filtered(runs[0]["task"], position, runs[0]["embeddings"]["context"]):
        return [run for run in runs if run["accuracy"][position] > FILTER_THRESHOLD]
    return runs


def score(runs: list[dict[str, Any]], position: str, run_filter: str) -> dict[str, Any]:
    """If the filter drops every run, the accuracy is missing."""
    scores, kept = ([run["accuracy"][position] for run in own] for own in (runs, _kept(runs, position, run_filter)))
    low, high = bootstrap_interval(kept, derive_seed(runs[0]["task"], position)) if kept else (np.nan, np.nan)
    return {
        "accuracy": np.mean(kept) if kept else np.nan,
        "ci_low": low,
        "ci_high": high,
        "runs": len(scores),
        "dropped": len(scores) - len(kept),
        "unfiltered": np.mean(scores),
    }


def _word_interval(runs: list[dict[str, Any]], cell: Cell, task: Task) -> dict[str, float]:
    own = [run | {"accuracy": {cell.position: run["accuracy"][cell.position]}} for run in runs]
    return dict(Evidence(own, {cell.task: task}).summary().loc[0, WORD_LIMITS]) if runs else {}


def score_receipts(plan: Iterable[dict[str, Any]], step: str, tasks: Tasks = None) -> pd.DataFrame:
    """Each entry gives a `receipt`, an `encoder`, a `run_filter`, a value for `step` and perhaps a `position`."""
    rows = []
    for entry in plan:
        cells = group_by_cell(load_runs([entry["receipt"]]))
        deepest = max(cell.layer for cell in cells)
        for cell, runs in cells.items():
            if cell.layer == deepest and entry.get("position", cell.position) == cell.position:
                names = {"task": cell.task, "encoder": entry["encoder"], "position": cell.position, step: entry[step]}
                rows.append(names | score(runs, cell.position, entry["run_filter"]))
                if tasks:
                    rows[-1] |= _word_interval(_kept(runs, cell.position, entry["run_filter"]), cell, tasks[cell.task])
    columns = [*KEY, step, "accuracy", "ci_low", "ci_high", "runs", "dropped", "unfiltered"]
    return pd.DataFrame(rows, columns=columns + WORD_LIMITS * bool(tasks))


def compare_protocols(plan: Iterable[dict[str, Any]], published: pd.DataFrame, tasks: Tasks = None) -> pd.DataFrame:
    """`published` has the rows of one classifier. With `tasks`, the runs that count get an interval over words too."""
    table = score_receipts(plan, "protocol", tasks)
    table = table.merge(published[[*KEY, "accuracy"]].rename(columns={"accuracy": "published"}), how="left", on=KEY)
    last = ["unfiltered", *WORD_LIMITS * bool(tasks)]
    return table[[*table.columns.drop(last), *last]]


def moving_most(comparison: pd.DataFrame, count: int) -> list[list[str]]:
    """The (task, encoder, position) of the cells in which the protocols differ most."""
    scores = comparison.assign(score=comparison.accuracy.fillna(comparison.unfiltered))
    gaps = scores.groupby(KEY, sort=False).score.agg(["min", "max", "size"]).query("size == 2")
    return [list(cell) for cell in (gaps["max"] - gaps["min"]).nlargest(count).index]


def ablate(plan: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """A cell's `change`s add up to the gap between its protocols."""
    table = score_receipts(plan, "setting")
    return table.assign(change=table.groupby(KEY).accuracy.diff())
