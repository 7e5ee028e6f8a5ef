"""Accuracy within each condition of a task's test sentences, from the runs' saved predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import Task
from neighborprobe.formats.runs import pack_predictions, predicted_numbers


def condition_tasks(task: Task) -> dict[str, Task]:
    """For each tested condition: the task with the other conditions' test sentences left unused."""
    sentences = task.sentences
    conditions = np.array(sentences.columns.get("condition", ["all"] * len(sentences)))
    tasks = {}
    for name in dict.fromkeys(conditions[task.in_test].tolist()):
        splits = np.where(task.in_test & (conditions != name), "unused", sentences.column("split")).tolist()
        tasks[name] = replace(task, sentences=replace(sentences, columns=sentences.columns | {"split": splits}))
    return tasks


def accuracy_by_condition(evidence: Evidence, word_intervals: bool) -> pd.DataFrame:
    """The summary's columns for each condition, with its number of test `sentences`."""
    tables = []
    for name, task in evidence.tasks.items():
        for condition, part in condition_tasks(task).items():
            kept, labels = part.in_test[task.in_test], part.labels[part.in_test]
            runs = []
            for run in (run for run in evidence.runs if run["task"] == name):
                guesses = {position: predicted_numbers(run, position)[kept] for position in run["accuracy"]}
                accuracy = {position: 100 * float((own == labels).mean()) for position, own in guesses.items()}
                predictions = {position: pack_predictions(own) for position, own in guesses.items()}
                runs.append(run | {"accuracy": accuracy, "predictions": predictions})
            table = Evidence(runs, {name: part}).summary(word_intervals)
            table.insert(1, "condition", condition)
            table.insert(2, "sentences", len(labels))
            tables.append(table)
    return pd.concat(tables, ignore_index=True)
