"""Accuracy under each protocol, beside the published one."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neighborprobe.analysis.intervals import interval_over_runs
from neighborprobe.analysis.results import ProbeResults, Results, Run
from neighborprobe.analysis.task import Task
from neighborprobe.config.release import POSITIONS, TASKS
from neighborprobe.replication.protocols import ComparedRuns, ablation_plan, comparison_plan, published_tables
from neighborprobe.storage.files import derive_seed
from neighborprobe.storage.runs import load_runs

KEY = ["task", "encoder", "position"]
OVER_WORDS = ["word_ci_low", "word_ci_high", "above_chance"]
# The authors' code drops runs that score this or less.
FILTER_THRESHOLD = 60
# Our names for what the authors' tables call otherwise.
PUBLISHED_WORDS = dict(zip(("the_1", "lawyers", "questioned", "the_2", "judge"), POSITIONS, strict=True))
PUBLISHED_CLASSIFIERS = {"1024": "mlp1024", "20_20_20": "mlp20x3", "1024_1024_1024": "mlp1024x3"}


def comparison_table(results: Results) -> pd.DataFrame:
    """Tabulate each cell's accuracy under both protocols, and the published one."""
    config = results.config
    tasks = results.tasks(config.tasks) if config.analysis.word_intervals else None
    table = score_runs(comparison_plan(results.design), "protocol", tasks)
    published = read_published(published_tables(config))
    published = published[published.classifier == config.main_classifier]
    beside = table[KEY].merge(published, how="left", on=KEY)
    table.insert(list(table.columns).index("unfiltered"), "published", beside.accuracy)
    return table


def ablation_table(results: Results, most_changed_cells: str | Path) -> pd.DataFrame:
    """Tabulate each step of the ablation for some cells. A cell's `change`s add up to the gap between its protocols."""
    table = score_runs(ablation_plan(results.design, most_changed_cells), "setting")
    return table.assign(change=table.groupby(KEY).accuracy.diff())


def most_changed_cells(comparison: pd.DataFrame, count: int) -> list[list[str]]:
    """Return the (task, encoder, position) of the cells in which the protocols differ most."""
    scores = comparison.assign(score=comparison.accuracy.fillna(comparison.unfiltered))
    gaps = scores.groupby(KEY, sort=False).score.agg(["min", "max", "size"]).query("size == 2")
    return [list(cell) for cell in (gaps["max"] - gaps["min"]).nlargest(count).index]


def read_published(tables: Iterable[str | Path]) -> pd.DataFrame:
    """Read the authors' result tables, under our names."""
    parts = []
    for path in map(Path, tables):
        table = pd.read_csv(path, dtype={"Classifier": str})
        prefix = "distance_" if path.stem == "distance_tasks" else ""
        columns = {
            "task": prefix + table.Target + "_" + table.Task if "Target" in table else "identity_" + table.Task,
            "encoder": table.Encoder.str.lower(),
            "classifier": table.Classifier.map(PUBLISHED_CLASSIFIERS),
            "position": table["Probed Word"].map(PUBLISHED_WORDS),
            "accuracy": table.Accuracy,
        }
        parts.append(pd.DataFrame(columns))
    if not parts:
        return pd.DataFrame(columns=["task", "encoder", "classifier", "position", "accuracy"])
    return pd.concat(parts, ignore_index=True)


def score_runs(plan: Iterable[ComparedRuns], step_column: str, tasks: Mapping[str, Task] | None = None) -> pd.DataFrame:
    """Return a row for each cell of the plan, at its deepest layer. With `tasks`, it has the summary's verdict too.

    If the filter drops every run of a cell, it has only its `unfiltered` accuracy.
    """
    rows = []
    for compared in plan:
        cells = ProbeResults(load_runs([compared.receipt]), {}).cells
        deepest = max(cell.layer for cell in cells)
        for cell, runs in cells.items():
            if cell.layer != deepest or compared.position not in (None, cell.position):
                continue
            row: dict[str, Any] = {"task": cell.task, "encoder": compared.encoder, "position": cell.position}
            kept = _kept_runs(runs, cell.position, compared.run_filter)
            scores, kept_scores = ([run["accuracy"][cell.position] for run in own] for own in (runs, kept))
            row |= {step_column: compared.step, "runs": len(runs), "dropped": len(runs) - len(kept)}
            row["unfiltered"] = np.mean(scores)
            if kept:
                low, high = interval_over_runs(kept_scores, derive_seed(cell.task, cell.position))
                row |= {"accuracy": np.mean(kept_scores), "ci_low": low, "ci_high": high}
            if kept and tasks:
                task = {cell.task: tasks[cell.task]}
                of_cell = [run | {"accuracy": {cell.position: run["accuracy"][cell.position]}} for run in kept]
                row |= ProbeResults(of_cell, task).summary().loc[0, ["accuracy", *OVER_WORDS]].to_dict()
                row["unfiltered"] = ProbeResults(runs, task).accuracy(cell)
            rows.append(row)
    columns = [*KEY, step_column, "accuracy", "ci_low", "ci_high", "runs", "dropped", "unfiltered"]
    if tasks:
        columns += OVER_WORDS
    return pd.DataFrame(rows, columns=columns)


def _kept_runs(runs: list[Run], position: str, run_filter: str) -> list[Run]:
    if run_filter == "authors" and is_filtered(runs[0]["task"], position, runs[0]["embeddings"]["context"]):
        return [run for run in runs if run["accuracy"][position] > FILTER_THRESHOLD]
    return runs


def is_filtered(task: str, position: str, context: str) -> bool:
    """Whether the authors drop a cell's weak runs.

    They spare identity tasks, GloVe, and GPT on object tasks and before the target.
    """
    if task not in TASKS or task.startswith("identity") or context == "none":
        return False
    target = TASKS[task][2]
    return context == "both" or (target != "object" and POSITIONS.index(position) >= POSITIONS.index(target))
