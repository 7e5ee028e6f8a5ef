"""All that a report is written from: the runs, the result tables, and what the config asked for."""

import copy
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from neighborprobe.analysis.controls import blind_positions
from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.stats import majority_share
from neighborprobe.encoders.base import Context
from neighborprobe.formats.cells import read_rows
from neighborprobe.formats.sentences import BLANK

# A row of a result table, as its file has it.
Row = dict[str, str]
# The tables whose rows each give a result of one encoder. A failed check is about the task, whoever fails it.
RESULTS = ("summary", "conditions", "transfer", "behavior", "behavior_conditions", "use")


@dataclass(frozen=True)
class Design:
    """What the run files do not record. `scheduling.reporting` takes it from the config."""

    features: dict[str, str] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # by task; follows "the sentences were"
    encoder_names: dict[str, str] = field(default_factory=dict)
    classifier: str | None = None  # the one that the findings and the errors are about
    analysis: dict[str, Any] = field(default_factory=dict)
    measures: dict[str, dict[str, Any]] = field(default_factory=dict)
    gain_tasks: list[str] = field(default_factory=list)
    interventions: dict[str, Any] = field(default_factory=dict)
    replication: dict[str, Any] = field(default_factory=dict)
    language_models: dict[str, str] = field(default_factory=dict)  # the model and revision of each
    behavior_lists: dict[str, dict[str, str]] = field(default_factory=dict)  # a file by task and encoder
    series: list[dict[str, Any]] = field(default_factory=list)  # the fields of a `ShownSeries`


def read_table(path: str) -> list[Row]:
    header, *rows = read_rows(path)
    return [dict(zip(header, row, strict=True)) for row in rows]


def number(row: Row, column: str) -> float:
    return float(row.get(column) or math.nan)


def having(rows: Iterable[Row], column: str) -> list[Row]:
    return [row for row in rows if row.get(column)]


def grouped(rows: Iterable[Row], *columns: str) -> dict[tuple[str, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row.get(column, "") for column in columns)].append(row)
    return dict(groups)


def deepest(rows: list[Row]) -> list[Row]:
    layer = max((row["layer"] for row in rows), key=int)
    return [row for row in rows if row["layer"] == layer]


class Study:
    def __init__(self, evidence: Evidence, tables: Mapping[str, str], design: Design | None = None) -> None:
        """`tables` has the files of summary, controls, audit and any further tables."""
        self.evidence, self.tasks, self.design = evidence, evidence.tasks, design or Design()
        self.tables = {name: read_table(path) for name, path in tables.items()}
        # The other tasks serve behavior alone.
        self.probed = {name: task for name, task in self.tasks.items() if task.sentences.positions}
        self.classifier = self.design.classifier or next((run["classifier"] for run in evidence.runs), "")
        self._tests: dict[tuple[str, str], tuple[int, float]] = {}
        self._blind: dict[tuple[str, str], list[str]] = {}
        self._answering: dict[tuple[str, str], set[str]] = {}

    @property
    def encoders(self) -> set[str]:
        return {row["encoder"] for table in RESULTS for row in self.rows(table)}

    def without(self, encoders: Collection[str]) -> "Study":
        """The same study and checks, less the results of these encoders."""
        study = copy.copy(self)
        study.tables = {
            name: [row for row in rows if name not in RESULTS or row["encoder"] not in encoders]
            for name, rows in self.tables.items()
        }
        return study

    def rows(self, table: str, **wanted: str) -> list[Row]:
        """Empty if the study has no such table."""
        return [row for row in self.tables.get(table, []) if all(row.get(key) == wanted[key] for key in wanted)]

    def main_rows(self, table: str) -> list[Row]:
        return self.rows(table, classifier=self.classifier)

    def title(self, encoder: str) -> str:
        return self.design.encoder_names.get(encoder, encoder)

    def feature(self, task: str) -> str | None:
        """None if the task's name stands in for it."""
        feature = self.design.features.get(task, task)
        return None if feature == task else feature

    def target(self, task: str) -> str | None:
        return next(iter(self.tasks[task].telling), None)

    @cached_property
    def contexts(self) -> dict[str, Context]:
        return {run["encoder"]: run["embeddings"]["context"] for run in self.evidence.runs}

    @cached_property
    def without_intervals(self) -> dict[str, str]:
        """The probed tasks, or positions of them, that allow no interval over words, each with the reason."""
        return Evidence([], self.probed).tasks_without_intervals()

    def blind(self, task: str, encoder: str) -> list[str]:
        """The positions from which the encoder cannot see the target."""
        if (key := (task, self.contexts[encoder])) not in self._blind:
            own = self.tasks[task]
            self._blind[key] = blind_positions(own.sentences, self.contexts[encoder], own.telling)
        return self._blind[key]

    def answering(self, task: str, encoder: str) -> set[str]:
        """The positions at which the answer is read: the blank, and for a left-to-right model the word before it."""
        if (key := (task, self.contexts[encoder])) not in self._answering:
            own, found = self.tasks[task], set()
            for row in own.in_test.nonzero()[0].tolist():
                text = own.sentences.texts[row]
                seen = text.partition(BLANK)[0]
                for position, (start, end) in zip(
                    own.sentences.positions, own.sentences.probed_spans(row), strict=True
                ):
                    if start <= len(seen) < end or (key[1] == "left" and start < end == len(seen.rstrip())):
                        found.add(position)
            self._answering[key] = found
        return self._answering[key]

    def size(self, row: Row) -> int:
        """The number of test sentences behind a row."""
        counts = [int(number(row, key)) for key in ("sentences", "first_sentences", "second_sentences") if row.get(key)]
        return min(counts) if counts else self._test(row)[0]

    def chance(self, row: Row) -> float:
        return number(row, "chance") if row.get("chance") else self._test(row)[1]

    def _test(self, row: Row) -> tuple[int, float]:
        name, position = row.get("task", ""), row.get("position", "")
        if name not in self.tasks:
            return 0, math.nan
        if (name, position) not in self._tests:
            task = self.tasks[name]
            labels = (task.at(position) if position in task.sentences.positions else task).test_labels
            self._tests[name, position] = len(labels), majority_share(labels) if len(labels) else math.nan
        return self._tests[name, position]
