"""What a registered figure is given to draw."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from neighborprobe.analysis.summary import summarize
from neighborprobe.formats.results import read_results
from neighborprobe.formats.runs import load_runs


class ShownTask(NamedTuple):
    name: str
    table: str  # the path of its sentences
    feature: str
    target: str | None
    telling: list[str]  # the positions whose word may give the label away
    real_text: bool = False
    offsets: dict[str, int] | None = None  # of the positions within its reach, from the target


@dataclass(frozen=True)
class Subject:
    title: str
    tasks: list[ShownTask]
    classifier: str
    encoder_names: dict[str, str]
    receipts: list[str]  # of the runs of these tasks and encoders
    tables: dict[str, str]  # the paths of the result tables that the figure asked for

    @classmethod
    def from_plan(cls, planned: dict[str, Any]) -> "Subject":
        fields: dict[str, Any] = planned | {"tasks": [ShownTask(**task) for task in planned["tasks"]]}
        return cls(**fields)

    def summary(self) -> pd.DataFrame:
        return summarize(load_runs(self.receipts))

    def table(self, name: str) -> pd.DataFrame:
        """The rows of a result table that are about these tasks and this classifier."""
        rows = read_results(self.tables[name])
        rows = rows[rows.task.isin([task.name for task in self.tasks])]
        return rows[rows.classifier == self.classifier] if "classifier" in rows else rows
