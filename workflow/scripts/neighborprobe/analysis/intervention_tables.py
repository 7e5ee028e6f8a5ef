"""The tables of a model's own behavior, of the effects of interventions, and of what the model uses."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neighborprobe.analysis.chance import majority_share
from neighborprobe.analysis.comparisons import tabulate_comparisons
from neighborprobe.analysis.intervals import Estimate, behavior_sample, effect_sample, estimate
from neighborprobe.analysis.task import Task
from neighborprobe.config.comparisons import Levels
from neighborprobe.config.interventions import METHODS, Interventions, deciding_methods
from neighborprobe.reasons import Reason
from neighborprobe.storage.effects import Behavior, Control, Controls, Effects, Values
from neighborprobe.storage.files import derive_seed
from neighborprobe.storage.sentences import Sentences

logger = logging.getLogger(__name__)

# By task and encoder.
Behaviors = Mapping[tuple[str, str], Behavior]

BEHAVIOR_COLUMNS = ["sentences", "accuracy", "ci_low", "ci_high", "log_odds", "unscored", "note"]
EFFECT_COLUMNS = [
    *("sentences", "effect", "ci_low", "ci_high", "flipped"),
    *("log_odds", "accuracy_before", "accuracy_after", "note"),
]
ERASURES = tuple(name for name, method in METHODS.items() if not method.swaps)
# Of a full effect. With enough sentences any trace is significant, so an effect must also have this size.
SMALLEST_SHARE = 0.1


class BehaviorCell(NamedTuple):
    task: str
    encoder: str


class EffectCell(NamedTuple):
    task: str
    encoder: str
    layer: int
    position: str
    method: str


# Behavior


def list_behavior(sentences: Sentences, behavior: Behavior) -> pd.DataFrame:
    """Return a row for each sentence. `log_odds` is empty where the model cannot be asked."""
    columns = sentences.columns | {"sentence": sentences.texts, "log_odds": behavior.log_odds}
    names = ["split", "sentence", "expected", "foil", "log_odds", "label", "condition"]
    return pd.DataFrame({name: columns[name] for name in names if name in columns})


def tabulate_behavior(tasks: Mapping[str, Task], records: Behaviors) -> pd.DataFrame:
    """Tabulate how often each model prefers the expected word in each task, and warn of the records' notes."""
    rows = []
    for (name, encoder), record in records.items():
        for note in record.notes:
            logger.warning(f"{name}, {encoder}: {note}")
        log_odds = record.log_odds[tasks[name].in_test]
        row = _behavior_row(name, tasks[name], log_odds, len(log_odds), record.notes)
        rows.append({"task": name, "encoder": encoder} | row)
    return pd.DataFrame(rows, columns=["task", "encoder", *BEHAVIOR_COLUMNS])


def behavior_by_condition(tasks: Mapping[str, Task], records: Behaviors) -> pd.DataFrame:
    """Tabulate the same for each condition. The records' notes are repeated only where they explain an empty row."""
    rows = []
    for (name, encoder), record in records.items():
        for condition, in_condition in tasks[name].tested_conditions.items():
            log_odds = np.where(in_condition, record.log_odds[tasks[name].in_test], np.nan)
            notes = record.notes if np.isnan(log_odds).all() else []
            row = _behavior_row(name, tasks[name], log_odds, int(in_condition.sum()), notes)
            rows.append({"task": name, "encoder": encoder, "condition": condition} | row)
    return pd.DataFrame(rows, columns=["task", "encoder", "condition", *BEHAVIOR_COLUMNS])


def _behavior_row(name: str, task: Task, log_odds: Values, asked: int, notes: list[str]) -> dict[str, Any]:
    """Score the test sentences whose `log_odds` are not NaN. The model was `asked` so many."""
    sample = behavior_sample(task, log_odds, derive_seed(name))
    scored = log_odds[sample.rows].astype(float)
    row = {"sentences": len(scored), "unscored": asked - len(scored)}
    if not len(scored):
        return row | {"note": " ".join(notes)}
    accuracy = estimate(sample)
    return row | {
        "accuracy": 100 * (scored > 0).mean(),
        "ci_low": accuracy.low,
        "ci_high": accuracy.high,
        "log_odds": scored.mean(),
        "note": " ".join([*notes, *_notes_on_interval(accuracy)]),
    }


def _notes_on_interval(found: Estimate) -> list[str]:
    return [f"Interval: {found.note}."] if found.note else []


def compare_behavior(comparisons: Iterable[Levels], tasks: Mapping[str, Task], records: Behaviors) -> pd.DataFrame:
    samples = {}
    for (name, encoder), record in records.items():
        log_odds = record.log_odds[tasks[name].in_test]
        samples[BehaviorCell(name, encoder)] = behavior_sample(tasks[name], log_odds, derive_seed(name))
    return tabulate_comparisons(comparisons, tasks, samples, samples.__getitem__)


# Effects


def list_effects(sentences: Sentences, records: Iterable[Effects]) -> pd.DataFrame:
    """Return a row for each test sentence, layer, position and method. `row` counts the sentence table's from 0."""
    rows = np.flatnonzero(sentences.column("split") == "test")
    test = pd.DataFrame({"row": rows, "sentence": np.array(sentences.texts)[rows]})
    parts = [
        test.assign(layer=record.layer, position=position, method=record.method, log_odds=record.before, effect=effect)
        for record in records
        for position, effect in zip(record.positions, record.effect.T, strict=True)
    ]
    return pd.concat(parts, ignore_index=True)


def tabulate_effects(name: str, task: Task, encoder: str, records: Iterable[Effects]) -> pd.DataFrame:
    """Return a row for each layer, position and method. `log_odds` is the mean before the intervention."""
    rows, warned = [], set()
    for record in records:
        for position in record.positions:
            cell = EffectCell(name, encoder, record.layer, position, record.method)
            rows.append(cell._asdict() | _effect_row(task, cell, record))
        for note in record.notes:
            if note not in warned and not Reason.NO_CONTRAST.is_in(note):
                logger.warning(f"{name}, {encoder}: {note}")
                warned.add(note)
    return pd.DataFrame(rows, columns=[*EffectCell._fields, *EFFECT_COLUMNS])


def _effect_row(task: Task, cell: EffectCell, record: Effects) -> dict[str, Any]:
    column = record.positions.index(cell.position)
    sample = effect_sample(task, record.effect[:, column], derive_seed(cell.task))
    defined = sample.rows
    if not defined.any():
        return {"sentences": 0, "note": " ".join(_why_no_effect(record.notes, cell.position))}
    before, effect = record.before[defined].astype(float), estimate(sample)
    doubts = [note for note in record.notes if Reason.NEAR_CHANCE.is_in(note)]
    return {
        "sentences": int(defined.sum()),
        "effect": effect.value,
        "ci_low": effect.low,
        "ci_high": effect.high,
        "flipped": 100 * record.flipped[defined, column].mean(),
        "log_odds": before.mean(),
        "accuracy_before": 100 * (before > 0).mean(),
        "accuracy_after": 100 * (before > sample.values[0]).mean(),
        "note": " ".join([*doubts, *_notes_on_interval(effect)]) or None,
    }


def _why_no_effect(notes: list[str], position: str) -> list[str]:
    """Return the notes about this position or, if there are none, those that are not about one other cell."""
    own = []
    for note in notes:
        details = Reason.NO_CONTRAST.details(note) or Reason.EMPTY_POSITION.details(note)
        if details and details["position"] == position:
            own.append(note)
    return own or [note for note in notes if not Reason.NO_CONTRAST.is_in(note)]


def compare_effects(
    comparisons: Iterable[Levels], tasks: Mapping[str, Task], records: Mapping[tuple[str, str], Iterable[Effects]]
) -> pd.DataFrame:
    """Compare cells of the effects, whose `records` are by task and encoder."""
    effects = {
        EffectCell(name, encoder, record.layer, position, record.method): effect
        for (name, encoder), own in records.items()
        for record in own
        for position, effect in zip(record.positions, record.effect.T, strict=True)
    }
    return tabulate_comparisons(
        comparisons, tasks, effects, lambda cell: effect_sample(tasks[cell.task], effects[cell], derive_seed(cell.task))
    )


def tabulate_controls(name: str, encoder: str, records: Iterable[Controls | Effects]) -> pd.DataFrame:
    """Tabulate the checks that must hold by construction, and warn of each that fails."""
    table = pd.DataFrame([each for record in records for each in record.controls], columns=list(Control._fields))
    for control, failed in table[~table.passed.astype(bool)].groupby("control"):
        first = next(failed.itertuples())
        logger.warning(
            f"CONTROL FAILED for {name}, {encoder}: `{control}` fails in {len(failed)} cells. At '{first.position}' in "
            f"layer {first.layer} it expects {first.expected:.2f} and finds {first.found:.2f}. "
            "Do not trust these effects."
        )
    return table.assign(task=name, encoder=encoder)[["task", "encoder", *Control._fields]]


# Use


def judge_use(
    summary: pd.DataFrame,
    effects: pd.DataFrame,
    controls: pd.DataFrame,
    tasks: Mapping[str, Task],
    settings: Interventions,
) -> pd.DataFrame:
    """Set what a probe can read beside what the model uses.

    A cell is readable if its accuracy's interval lies above chance. It is used if the interval of the deciding method's
    effect lies above zero, and that effect is at least SMALLEST_SHARE of a full one.

    `summary` must have intervals over words. A verdict that cannot be given is empty, and `note` says why.
    """
    place = ["task", "encoder", "layer", "position"]
    method = next(iter(deciding_methods(effects.method)), None)
    deciding = effects[effects.method == method]
    # A full swap reverses the model's preference, and a full erasure removes it.
    full = deciding.log_odds * (1 if method in ERASURES else 2)
    deciding = deciding.assign(share=deciding.effect / full.where(full > 0))
    table = summary[[*place, "classifier", "accuracy", "word_ci_low"]].merge(
        deciding[[*place, "method", "effect", "ci_low", "share", "note"]], on=place, how="left"
    )
    if method is None:
        table["note"] = Reason.NO_DECIDING_METHOD.note(methods=", ".join(deciding_methods(METHODS)))
    if not settings.is_in_log_odds:
        table = table.assign(share=np.nan, note=Reason.NOT_LOG_ODDS.note(score=settings.score_name))

    failed = controls[~controls.passed.astype(bool)]
    has_failed = table.set_index(["task", "encoder"]).index.isin(list(zip(failed.task, failed.encoder, strict=True)))
    is_doubtful = has_failed | table.note.map(Reason.NEAR_CHANCE.is_in).astype(bool)
    chance = table.task.map({name: majority_share(task.test_labels) for name, task in tasks.items()})
    is_used = (table.ci_low > 0) & (table.share >= SMALLEST_SHARE)
    table = table.assign(
        readable=(table.word_ci_low > chance).astype("boolean").mask(table.word_ci_low.isna()),
        used=is_used.astype("boolean").mask(table.ci_low.isna() | table.share.isna() | is_doubtful),
        share=100 * table.share,
        note=table.note.astype("string").mask(has_failed, Reason.CONTROL_FAILED.note()),
    )
    return table[[*place, "classifier", "accuracy", "readable", "method", "effect", "share", "used", "note"]]
