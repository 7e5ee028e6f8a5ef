"""From each sentence's effect to the table of interventions, and the controls that go with it."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from neighborprobe.analysis.intervals import WordIntervals
from neighborprobe.analysis.units import Task
from neighborprobe.formats.effects import MEANS_LITTLE, Control, Controls, Effects
from neighborprobe.formats.files import derive_seed
from neighborprobe.formats.sentences import Sentences

logger = logging.getLogger(__name__)

COLUMNS = [
    *("task", "encoder", "layer", "position", "method", "sentences", "effect", "ci_low", "ci_high", "flipped"),
    *("log_odds", "accuracy_before", "accuracy_after", "note"),
]


def tabulate_effects(name: str, task: Task, encoder: str, records: Iterable[Effects]) -> pd.DataFrame:
    """A row for each layer, position and method. `log_odds` is the mean before the intervention."""
    intervals = WordIntervals(task, derive_seed(name))
    rows: list[dict[str, Any]] = []
    notes = set()
    for record in records:
        rows += _cells(record, intervals)
        for note in record.notes:
            if note not in notes and not _is_about_one_cell(note):
                logger.warning(f"{name}, {encoder}: {note}")
            notes.add(note)
    return pd.DataFrame(rows, columns=COLUMNS).assign(task=name, encoder=encoder)


def _is_about_one_cell(note: str) -> bool:
    return " is not defined at " in note


def _cells(record: Effects, intervals: WordIntervals) -> Iterator[dict[str, Any]]:
    doubts = [note for note in record.notes if note.endswith(MEANS_LITTLE)]
    for position, effect, flipped in zip(record.positions, record.effect.T, record.flipped.T, strict=True):
        defined = ~np.isnan(effect)
        cell = {"layer": record.layer, "position": position, "method": record.method, "sentences": int(defined.sum())}
        if not defined.any():
            own = [note for note in record.notes if f"'{position}'" in note]
            yield cell | {"note": " ".join(own or [note for note in record.notes if not _is_about_one_cell(note)])}
            continue
        low, high, reason = intervals.mean(effect)
        before, change = record.before[defined].astype(float), effect[defined].astype(float)
        yield cell | {
            "effect": change.mean(),
            "ci_low": low,
            "ci_high": high,
            "flipped": 100 * flipped[defined].mean(),
            "log_odds": before.mean(),
            "accuracy_before": 100 * (before > 0).mean(),
            "accuracy_after": 100 * (before > change).mean(),
            "note": " ".join([*doubts, *([f"Interval: {reason}."] if reason else [])]) or None,
        }


def list_effects(sentences: Sentences, records: Iterable[Effects]) -> pd.DataFrame:
    """A row for each test sentence, layer, position and method. `row` counts the sentence table's rows from 0."""
    rows = np.flatnonzero(sentences.column("split") == "test")
    test = pd.DataFrame({"row": rows, "sentence": np.array(sentences.texts)[rows]})
    parts = [
        test.assign(layer=record.layer, position=position, method=record.method, log_odds=record.before, effect=effect)
        for record in records
        for position, effect in zip(record.positions, record.effect.T, strict=True)
    ]
    return pd.concat(parts, ignore_index=True)


def tabulate_controls(name: str, encoder: str, records: Iterable[Controls | Effects]) -> pd.DataFrame:
    """The checks that must hold by construction. A failure is a warning."""
    table = pd.DataFrame([each for record in records for each in record.controls], columns=list(Control._fields))
    for control, failed in table[~table.passed.astype(bool)].groupby("control"):
        first = next(failed.itertuples())
        logger.warning(
            f"CONTROL FAILED for {name}, {encoder}: `{control}` fails in {len(failed)} cells. At '{first.position}' in "
            f"layer {first.layer} it expects {first.expected:.2f} and finds {first.found:.2f}. "
            "Do not trust these effects."
        )
    return table.assign(task=name, encoder=encoder)[["task", "encoder", *Control._fields]]
