"""What a figure needs to know of a task."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from neighborprobe.analysis.conditions import condition_tasks
from neighborprobe.analysis.stats import majority_share
from neighborprobe.analysis.units import Task
from neighborprobe.figures.bars import TaskDisplay, draw_bars
from neighborprobe.figures.fonts import legible
from neighborprobe.figures.subject import Subject
from neighborprobe.formats.sentences import read_sentences


def describe_task(table: str | Path, feature: str, target: str | None) -> TaskDisplay:
    """The first sentence of those with the most positions gives the example words."""
    task = Task(read_sentences(table), [])
    return _describe(Path(table).stem, feature, task, target, example=int(task.sentences.present.sum(axis=1).argmax()))


def draw_features(subject: Subject) -> Figure:
    tasks = [describe_task(task.table, task.feature, task.target) for task in subject.tasks]
    return draw_bars(subject.summary(), tasks, title=subject.title, encoder_names=subject.encoder_names)


def draw_by_condition(subject: Subject) -> Figure:
    (shown,) = subject.tasks
    task = Task(read_sentences(shown.table), [])
    return draw_conditions(subject.table("conditions"), task, shown.target, subject.title, subject.encoder_names)


def draw_conditions(
    rows: pd.DataFrame, task: Task, target: str | None, title: str, encoder_names: dict[str, str]
) -> Figure:
    """The paper's figure for one task's rows of conditions.tsv, with conditions in place of features."""
    conditions = [
        _describe(name, name or "none", part, target, int((part.in_test * part.sentences.present.sum(axis=1)).argmax()))
        for name, part in condition_tasks(task).items()
    ]
    return draw_bars(rows.assign(task=rows.condition.fillna("")), conditions, title=title, encoder_names=encoder_names)


def _describe(name: str, feature: str, task: Task, target: str | None, example: int) -> TaskDisplay:
    """Chance is the share of the commonest test label."""
    positions = task.sentences.positions
    probed = zip(positions, task.sentences.probed_words(example), strict=True)
    words = {position: legible(word, instead=f"[{position}]") for position, word in probed}
    tested = {} if task.sentences.present.all() else {position: task.at(position).test_labels for position in positions}
    sizes = {position: (len(labels), majority_share(labels)) for position, labels in tested.items()}
    return TaskDisplay(name, feature, words, target, majority_share(task.test_labels), sizes)
