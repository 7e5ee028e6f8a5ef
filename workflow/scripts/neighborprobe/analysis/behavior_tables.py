"""The tables of a model's own answers, and the one rule for whether it does a task."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neighborprobe.analysis.comparisons import tabulate_comparisons
from neighborprobe.analysis.intervals import Estimate, behavior_sample, estimate
from neighborprobe.analysis.suites import list_verdicts, task_of_predictions
from neighborprobe.analysis.task import Mask, Task
from neighborprobe.config.comparisons import Levels
from neighborprobe.reasons import Reason
from neighborprobe.storage.effects import Behavior, Values
from neighborprobe.storage.files import derive_seed
from neighborprobe.storage.sentences import Sentences

logger = logging.getLogger(__name__)

# By task and encoder.
Behaviors = Mapping[tuple[str, str], Behavior]

BEHAVIOR_COLUMNS = [
    *("sentences", "accuracy", "ci_low", "ci_high", "log_odds", "unscored", "does_task"),
    *("pairs", "pair_accuracy", "pair_ci_low", "pair_ci_high", "label_accuracies", "note", "chance"),
]
COLUMN_TYPES = {"does_task": "boolean", "pairs": "Int64"}
# Where the model chooses between two words, or two sentences.
CHANCE = 50
# What a model does when it is right, by `Sentences.scored`. A count follows.
FINDINGS = {
    "sentences": "prefers the good sentence in {:.0f}% of {:,} pairs",
    "regions": "is surprised as predicted in {:.0f}% of {:,} cases",
    "answers": "prefers the expected word in {:.0f}% of {:,} test sentences",
}
# More labels than this are listed only in behavior_labels.tsv.
MOST_LISTED_LABELS = 10


class BehaviorCell(NamedTuple):
    task: str
    encoder: str


class Trials(NamedTuple):
    """What a model gets right or wrong: a task's tested rows or, in a suite, each prediction for each item.

    Attributes:
        task: Has a tested row for each of them.
        log_odds: For each, positive if the model is right, and NaN if it is unscored. A suite has only the sign.
    """

    task: Task
    log_odds: Values

    def within(self, rows: Mask) -> "Trials":
        return Trials(self.task, np.where(rows, self.log_odds, np.nan))


def trials_of(task: Task, record: Behavior) -> Trials:
    if task.sentences.scored != "regions":
        return Trials(task, record.log_odds[task.tested])
    correct = list_verdicts(task.sentences, record).correct.to_numpy(dtype=np.float32, na_value=np.nan)
    return Trials(task_of_predictions(task), 2 * correct - 1)


def _chance(task: Task, rows: Mask) -> float:
    """Return the accuracy that guessing gives on some trials."""
    if task.sentences.scored != "regions":
        return CHANCE
    return float(task.sentences.column("chance")[rows].astype(float).mean())


class Accuracy(NamedTuple):
    """How often a model is right, in percent, and on how many sentences."""

    sentences: int
    estimate: Estimate


class Judgement(NamedTuple):
    """What a model's answers to some sentences show.

    Attributes:
        overall: How often it prefers the expected word.
        by_label: The same for each label that has a scored sentence.
        in_pairs: How often the two sentences of a pair move the odds the right way.
        does_task: Whether it is shown to do the task, or None if there is no interval to tell by.
        doubts: The note that says why not. The list is empty if it is shown.
    """

    overall: Accuracy
    by_label: dict[str, Accuracy]
    in_pairs: Accuracy
    does_task: bool | None
    doubts: list[str]


def judge_behavior(name: str, task: Task, log_odds: Values) -> Judgement:
    """Tell whether a model does a task, from the `log_odds`, or NaN, of each tested sentence.

    Where most sentences are in pairs, the interval of the pairs' accuracy must lie above chance. A liking for one
    answer cancels within a pair, as it does in a swap. Otherwise, the intervals of the accuracy and of its mean over
    labels must. In both cases a model that always gives the same answer fails, since that mean must be above chance.
    Whole sentences and suites have one label and no such pairs, so the interval of the accuracy alone decides.
    """
    overall, in_pairs = _accuracy(name, task, log_odds), _accuracy(name, task, _moves_in_pairs(task, log_odds))
    by_label = _accuracy_by_label(name, task, log_odds)
    is_paired = 2 * in_pairs.sentences > overall.sentences
    found = (in_pairs if is_paired else overall).estimate
    if np.isnan(found.low):
        return Judgement(overall, by_label, in_pairs, None, [Reason.TASK_WITHOUT_INTERVAL.note()])
    balanced = _mean_over_labels([each.estimate for each in by_label.values()])
    chance = _chance(task, ~np.isnan(log_odds))
    if found.low > chance and (balanced.value if is_paired else balanced.low) > chance:
        return Judgement(overall, by_label, in_pairs, True, [])

    if is_paired:
        finding = f"moves the odds the right way in {found.value:.0f}% of {in_pairs.sentences // 2:,} pairs"
    else:
        finding = FINDINGS[task.sentences.scored or "answers"].format(found.value, overall.sentences)
    if found.low > chance and balanced.value <= chance:
        doubt = Reason.ONE_ANSWER.note(finding=finding, balanced=balanced.value)
    elif found.high < (chance + 100) / 2:
        doubt = Reason.NEAR_CHANCE.note(finding=finding)
    else:
        doubt = Reason.TOO_FEW_TO_TELL.note(finding=finding)
    return Judgement(overall, by_label, in_pairs, False, [doubt])


def _accuracy(name: str, task: Task, log_odds: Values) -> Accuracy:
    sample = behavior_sample(task, log_odds, derive_seed(name))
    return Accuracy(int(sample.rows.sum()), estimate(sample))


def _accuracy_by_label(name: str, task: Task, log_odds: Values) -> dict[str, Accuracy]:
    return {
        label: _accuracy(name, task, np.where(task.test_labels == label, log_odds, np.nan))
        for label in np.unique(task.test_labels[~np.isnan(log_odds)]).tolist()
    }


def _moves_in_pairs(task: Task, log_odds: Values) -> Values:
    """Return by how much more each tested sentence favours its expected word than its partner does.

    Two sentences are partners if each one's foil is the other's expected word. One without a partner gets NaN.
    """
    moves = np.full(len(task.sentences), np.nan, dtype=np.float32)
    if {"pair", "expected", "foil"} <= task.sentences.columns.keys():
        by_row, sources = moves.copy(), task.sentences.source_rows()
        by_row[task.tested] = log_odds
        for row, source in enumerate(sources):
            if source is not None and sources[source] == row:
                moves[row] = by_row[row] + by_row[source]
    return moves[task.tested]


def _mean_over_labels(estimates: list[Estimate]) -> Estimate:
    """Average the labels' accuracies, whose margins add in squares. A label without an interval may have any."""
    values = np.array([each.value for each in estimates])
    below = values - np.nan_to_num([each.low for each in estimates], nan=0)
    above = np.nan_to_num([each.high for each in estimates], nan=100) - values
    mean, count = float(values.mean()), len(values)
    return Estimate(mean, mean - float(np.linalg.norm(below)) / count, mean + float(np.linalg.norm(above)) / count)


def list_behavior(sentences: Sentences, behavior: Behavior) -> pd.DataFrame:
    """Return a row for each sentence, pair, or item and prediction. Where `log_odds` is empty, `note` says why."""
    if sentences.scored == "regions":
        return list_verdicts(sentences, behavior)
    columns: dict[str, Any] = sentences.columns | {"log_odds": behavior.log_odds, "note": behavior.unscored or None}
    if sentences.scored == "sentences":
        sides = behavior.log_probabilities
        good, bad = (np.nan, np.nan) if sides is None else sides.T
        columns |= {"sentence_good": sentences.texts, "log_probability_good": good, "log_probability_bad": bad}
        names = ["sentence_good", "sentence_bad", "log_odds", "log_probability_good", "log_probability_bad"]
        names += ["condition", "origin", "note"]
    else:
        columns["sentence"] = sentences.texts
        names = ["split", "sentence", "expected", "foil", "log_odds", "label", "condition", "fold", "note"]
    return pd.DataFrame({name: columns[name] for name in names if name in columns})


def tabulate_behavior(tasks: Mapping[str, Task], records: Behaviors) -> pd.DataFrame:
    """Tabulate how often each model is right in each task, and warn of what casts doubt on that."""
    rows = []
    for (name, encoder), record in records.items():
        trials = trials_of(tasks[name], record)
        judgement = judge_behavior(name, *trials)
        for note in [*record.notes, *(judgement.doubts if judgement.overall.sentences else [])]:
            logger.warning(f"{name}, {encoder}: {note}")
        row = _behavior_row(judgement, trials, np.ones(len(trials.log_odds), dtype=bool), record.notes)
        rows.append({"task": name, "encoder": encoder} | row)
    return pd.DataFrame(rows, columns=["task", "encoder", *BEHAVIOR_COLUMNS]).astype(COLUMN_TYPES)


def behavior_by_condition(tasks: Mapping[str, Task], records: Behaviors) -> pd.DataFrame:
    """Tabulate the same for each condition, paradigm or prediction.

    The records' notes are repeated only where they explain an empty row.
    """
    rows = []
    for (name, encoder), record in records.items():
        whole = trials_of(tasks[name], record)
        for condition, asked in whole.task.tested_conditions.items():
            trials = whole.within(asked)
            notes = record.notes if np.isnan(trials.log_odds).all() else []
            row = _behavior_row(judge_behavior(name, *trials), trials, asked, notes)
            rows.append({"task": name, "encoder": encoder, "condition": condition} | row)
    return pd.DataFrame(rows, columns=["task", "encoder", "condition", *BEHAVIOR_COLUMNS]).astype(COLUMN_TYPES)


def behavior_by_label(tasks: Mapping[str, Task], records: Behaviors) -> pd.DataFrame:
    """Tabulate the accuracy for each label that has a scored sentence. Whole sentences and suites have no labels."""
    rows = []
    for (name, encoder), record in records.items():
        if _has_labels(task := tasks[name]):
            for label, (sentences, found) in _accuracy_by_label(name, *trials_of(task, record)).items():
                unscored = int((task.test_labels == label).sum()) - sentences
                rows.append((name, encoder, label, sentences, found.value, found.low, found.high, unscored))
    columns = ["task", "encoder", "label", "sentences", "accuracy", "ci_low", "ci_high", "unscored"]
    return pd.DataFrame(rows, columns=columns)


def _has_labels(task: Task) -> bool:
    return task.sentences.scored not in ("sentences", "regions")


def _behavior_row(judgement: Judgement, trials: Trials, asked: Mask, notes: list[str]) -> dict[str, Any]:
    """Describe the trials whose `log_odds` are not NaN, among those that the model was `asked`."""
    (scored, accuracy), (paired, in_pairs) = judgement.overall, judgement.in_pairs
    task, is_scored = trials.task, ~np.isnan(trials.log_odds)
    row: dict[str, Any] = {"sentences": scored, "unscored": int(asked.sum()) - scored}
    row["chance"] = float(_chance(task, is_scored if scored else asked))
    if _has_labels(task):
        row["pairs"] = paired // 2
    if not scored:
        return row | {"note": " ".join(notes)}
    if _has_labels(task) and len(judgement.by_label) <= MOST_LISTED_LABELS:
        labels = (f"{label} {each.estimate.value:.1f}" for label, each in judgement.by_label.items())
        row["label_accuracies"] = "; ".join(labels)
    if task.sentences.scored != "regions":
        row["log_odds"] = trials.log_odds[is_scored].astype(float).mean()
    return row | {
        "accuracy": accuracy.value,
        "ci_low": accuracy.low,
        "ci_high": accuracy.high,
        "does_task": judgement.does_task,
        "pair_accuracy": in_pairs.value,
        "pair_ci_low": in_pairs.low,
        "pair_ci_high": in_pairs.high,
        "note": " ".join([*notes, *notes_on_interval(accuracy), *judgement.doubts]),
    }


def notes_on_interval(found: Estimate) -> list[str]:
    return [f"Interval: {found.note}."] if found.note else []


def compare_behavior(comparisons: Iterable[Levels], tasks: Mapping[str, Task], records: Behaviors) -> pd.DataFrame:
    samples = {
        BehaviorCell(name, encoder): behavior_sample(*trials_of(tasks[name], record), derive_seed(name))
        for (name, encoder), record in records.items()
    }
    of_trials = {cell.task: sample.task for cell, sample in samples.items()}
    return tabulate_comparisons(comparisons, of_trials, samples, samples.__getitem__, counts_unscored=True)
