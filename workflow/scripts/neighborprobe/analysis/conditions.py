"""Accuracy within each condition of a task's test sentences, from the runs' saved predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neighborprobe.analysis.gain import Baselines, summary_with_gains
from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import Task


def _conditions(task: Task) -> dict[str, NDArray[np.bool_]]:
    """The rows of each tested condition."""
    return {name: task.conditions == name for name in dict.fromkeys(task.conditions[task.in_test].tolist())}


def condition_tasks(task: Task) -> dict[str, Task]:
    """For each tested condition: the task with the other conditions' test sentences left unused."""
    sentences, tasks = task.sentences, {}
    for name, rows in _conditions(task).items():
        splits = np.where(task.in_test & ~rows, "unused", sentences.column("split")).tolist()
        tasks[name] = replace(task, sentences=replace(sentences, columns=sentences.columns | {"split": splits}))
    return tasks


def accuracy_by_condition(evidence: Evidence, word_intervals: bool, baselines: Baselines | None = None) -> pd.DataFrame:
    """The summary's columns for each condition, with its number of test `sentences`."""
    tables = []
    for name, task in evidence.tasks.items():
        for condition, rows in _conditions(task).items():
            part = evidence.within(name, rows[task.in_test])
            table = summary_with_gains(part, baselines or {}, word_intervals)
            counts = table.pop("sentences") if "sentences" in table else int(rows[task.in_test].sum())
            table.insert(1, "condition", condition)
            table.insert(2, "sentences", counts)
            tables.append(table)
    return pd.concat(tables, ignore_index=True)
