"""How often a model prefers the expected word."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from neighborprobe.analysis.intervals import Mask, WordIntervals
from neighborprobe.analysis.units import Task
from neighborprobe.formats.effects import Behavior
from neighborprobe.formats.files import derive_seed
from neighborprobe.formats.sentences import Sentences

logger = logging.getLogger(__name__)

COLUMNS = ["task", "encoder", "sentences", "accuracy", "ci_low", "ci_high", "log_odds", "unscored", "note"]
NO_HEAD = "The encoder predicts no word: its kind has no output head."


def list_behavior(sentences: Sentences, behavior: Behavior) -> pd.DataFrame:
    """A row for each sentence. `log_odds` is empty where the model cannot be asked."""
    columns = sentences.columns | {"sentence": sentences.texts, "log_odds": behavior.log_odds}
    names = ["split", "sentence", "expected", "foil", "log_odds", "label", "condition"]
    return pd.DataFrame({name: columns[name] for name in names if name in columns})


def tabulate_behavior(
    tasks: Mapping[str, Task], records: Mapping[tuple[str, str], Behavior | None]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each task and encoder, and one for each of their conditions. None stands for a kind without a head."""
    intervals = {name: WordIntervals(task, derive_seed(name)) for name, task in tasks.items()}
    whole, by_condition = [], []
    for (name, encoder), record in records.items():
        task, cell = tasks[name], {"task": name, "encoder": encoder}
        record = record or Behavior(np.full(len(task.sentences), np.nan, dtype=np.float32), [NO_HEAD])
        for note in record.notes:
            logger.warning(f"{name}, {encoder}: {note}")
        conditions = task.conditions[task.in_test]
        whole.append(cell | _score(record, intervals[name], np.ones(len(conditions), dtype=bool), record.notes))
        by_condition += [
            cell | {"condition": each} | _score(record, intervals[name], conditions == each, [])
            for each in dict.fromkeys(conditions.tolist())
        ]
    with_condition = [*COLUMNS[:2], "condition", *COLUMNS[2:]]
    return pd.DataFrame(whole, columns=COLUMNS), pd.DataFrame(by_condition, columns=with_condition)


def _score(record: Behavior, intervals: WordIntervals, rows: Mask, notes: list[str]) -> dict[str, Any]:
    log_odds = record.log_odds[intervals.task.in_test].astype(float)
    scored = rows & ~np.isnan(log_odds)
    counts = {"sentences": int(scored.sum()), "unscored": int((rows & ~scored).sum())}
    if not scored.any():
        return counts | {"note": " ".join(record.notes)}
    low, high, reason = intervals.accuracy(log_odds > 0, scored)
    return counts | {
        "accuracy": 100 * (log_odds[scored] > 0).mean(),
        "ci_low": low,
        "ci_high": high,
        "log_odds": log_odds[scored].mean(),
        "note": " ".join([*notes, *([f"Interval: {reason}."] if reason else [])]),
    }
