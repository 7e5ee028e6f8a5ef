"""The figures of a task's accuracies, whole and by condition, and what they need to know of the task."""

import difflib
import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from neighborprobe.analysis.conditions import condition_tasks
from neighborprobe.analysis.gain import baseline_encoders
from neighborprobe.analysis.resampling import WordBootstrap
from neighborprobe.analysis.stats import majority_share
from neighborprobe.analysis.units import Task
from neighborprobe.figures.bars import draw_bars
from neighborprobe.figures.curves import draw_curves
from neighborprobe.figures.fonts import legible
from neighborprobe.figures.look import PLAIN, Look, TaskDisplay, in_order
from neighborprobe.figures.sheet import Sheet
from neighborprobe.figures.subject import Subject
from neighborprobe.formats.sentences import read_sentences

logger = logging.getLogger(__name__)


def describe_task(table: str | Path, feature: str, target: str | None) -> TaskDisplay:
    return _describe(Path(table).stem, feature, Task(read_sentences(table), []), target)


def describe_shown(subject: Subject) -> list[TaskDisplay]:
    return [_describe(task.name, task.feature, subject.loaded_tasks[task.name], task.target) for task in subject.tasks]


def draw_features(subject: Subject) -> Sheet:
    summary, names = subject.summary(), subject.encoder_names
    if subject.has_needless_baselines:
        players = baseline_encoders(subject.baselines)
        names = {encoder: name for encoder, name in names.items() if encoder not in players}
        summary = summary[summary.encoder.isin(names)]
    return draw_accuracies(summary, describe_shown(subject), subject.title, names, subject.look)


def draw_accuracies(
    summary: pd.DataFrame, tasks: list[TaskDisplay], title: str, encoder_names: dict[str, str], look: Look
) -> Sheet:
    """Curves if an encoder has several layers, and otherwise bars."""
    draw = draw_curves if look.curves and summary.groupby("encoder").layer.nunique().max() > 1 else draw_bars
    return draw(summary, tasks, title=title, encoder_names=encoder_names, look=look)


def draw_by_condition(subject: Subject) -> Sheet:
    (shown,) = subject.tasks
    rows, task = subject.table("conditions"), subject.loaded_tasks[shown.name]
    return draw_conditions(rows, task, shown.target, subject.title, subject.encoder_names, subject.look, shown.feature)


def draw_conditions(
    rows: pd.DataFrame,
    task: Task,
    target: str | None,
    title: str,
    encoder_names: dict[str, str],
    look: Look = PLAIN,
    feature: str = "label",
) -> Sheet:
    """One task's rows of conditions.tsv, with conditions in place of features."""
    whole, parts = _describe(rows.task.iloc[0], feature, task, target), condition_tasks(task)
    _warn_of_misspelling([*look.condition_order, *look.condition_names], parts, whole.name)
    conditions = [
        replace(
            _describe(name, look.condition_names.get(name, name or "none"), parts[name], target, tested=True),
            condition_of=whole,
        )
        for name in in_order(parts, look.condition_order)
    ]
    return draw_accuracies(rows.assign(task=rows.condition.fillna("")), conditions, title, encoder_names, look)


def _warn_of_misspelling(named: list[str], conditions: Collection[str], task: str) -> None:
    """A name that is like none of this task's conditions may be another task's."""
    left_out = {condition.lower(): condition for condition in conditions if condition not in named}
    for name in dict.fromkeys(name for name in named if name not in conditions):
        for near in difflib.get_close_matches(name.lower(), left_out, n=1, cutoff=0.8):
            logger.warning(f"figure_settings: {task} has no condition '{name}'. Did you mean '{left_out[near]}'?")


def _describe(name: str, feature: str, task: Task, target: str | None, tested: bool = False) -> TaskDisplay:
    """Chance is the share of the commonest test label.

    The first sentence of those with the most positions gives the example words, or the first such `tested` one.
    In real text there are none, since one sentence's words are not typical of their positions.
    """
    positions, present = task.sentences.positions, task.sentences.present
    example = int((present.sum(axis=1) * (task.in_test if tested else 1)).argmax())
    probed = zip(positions, task.sentences.probed_words(example), strict=True)
    words = {position: "" if task.real_text else legible(word, instead=f"[{position}]") for position, word in probed}
    labels = {} if present.all() else {position: task.at(position).test_labels for position in positions}
    return TaskDisplay(
        name,
        feature,
        words,
        target,
        majority_share(task.test_labels),
        sizes={position: (len(own), majority_share(own)) for position, own in labels.items()},
        sentences=len(task.test_labels),
        obstacle=WordBootstrap(task, seed=0).obstacle,
        is_identity=task.has_targets and task.is_identity,
    )
