"""What a registered figure is given to draw."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from neighborprobe.analysis.gain import Baselines
from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import Task, as_task
from neighborprobe.config.figures import FigureSettings
from neighborprobe.figures.look import PLAIN, Look, in_order
from neighborprobe.formats.results import read_results
from neighborprobe.formats.runs import load_runs
from neighborprobe.formats.sentences import read_sentences


class ShownTask(NamedTuple):
    name: str
    table: str  # the path of its sentences
    feature: str
    target: str | None
    telling: list[str]  # the positions whose word may give the label away
    real_text: bool | None = False  # None if its sentences are to show that
    offsets: dict[str, int] | None = None  # of the positions within its reach, from the target


class ShownSeries(NamedTuple):
    name: str
    title: str
    axis: str
    members: dict[str, str]  # each encoder's name within the series


@dataclass(frozen=True)
class Subject:
    title: str  # empty if there is to be none
    tasks: list[ShownTask]
    classifier: str
    encoder_names: dict[str, str]  # in the order in which to draw them
    receipts: list[str]  # of the runs of these tasks and encoders
    tables: dict[str, str]  # the paths of the result tables that the figure asked for
    look: Look = PLAIN
    series: tuple[ShownSeries, ...] = ()
    baselines: Baselines = field(default_factory=dict)
    undecided: tuple[str, ...] = ()  # the tasks that have a baseline only in case they are not matched

    @classmethod
    def from_plan(cls, planned: dict[str, Any]) -> "Subject":
        """`planned` comes from `Drawings.subject`."""
        settings, names = FigureSettings.model_validate(planned["settings"]), planned["encoder_names"]
        look = Look(
            width=settings.inches,
            interval=planned["usual_interval"] if settings.interval == "auto" else settings.interval,
            curves=settings.layers == "curves",
            palette=planned["palette"],
            position_names=settings.position_names,
            condition_names=settings.condition_names,
            condition_order=settings.condition_order,
        )
        return cls(
            planned["title"] if settings.titles else "",
            [ShownTask(**task) for task in planned["tasks"]],
            planned["classifier"],
            {name: settings.encoder_names.get(name, names[name]) for name in in_order(names, settings.encoder_order)},
            planned["receipts"],
            planned["tables"],
            look,
            tuple(ShownSeries(**each) for each in planned.get("series", ())),
            planned.get("baselines", {}),
            tuple(planned.get("undecided", ())),
        )

    @cached_property
    def loaded_tasks(self) -> dict[str, Task]:
        return {task.name: as_task(read_sentences(task.table), task.telling, task.real_text) for task in self.tasks}

    @property
    def has_needless_baselines(self) -> bool:
        """Whether the tasks have all turned out to be matched, so that the result tables have no gain for them."""
        return bool(self.undecided) and not any(task.real_text for task in self.loaded_tasks.values())

    def summary(self) -> pd.DataFrame:
        """The same rows as in summary.tsv, which would have to wait for all other tasks."""
        return Evidence(load_runs(self.receipts), self.loaded_tasks).summary(self.look.interval == "words")

    def table(self, name: str) -> pd.DataFrame:
        """The rows of a result table that are about these tasks and this classifier."""
        rows = read_results(self.tables[name])
        rows = rows[rows.task.isin([task.name for task in self.tasks])]
        return rows[rows.classifier == self.classifier] if "classifier" in rows else rows
