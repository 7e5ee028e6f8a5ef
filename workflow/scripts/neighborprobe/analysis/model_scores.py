"""A model's behavior and the effects of interventions, as cells that can be compared."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from neighborprobe.analysis.comparisons import Scores
from neighborprobe.analysis.contrasts import Sample
from neighborprobe.analysis.intervals import Mask, WordIntervals
from neighborprobe.analysis.units import Task
from neighborprobe.formats.effects import Behavior, Effects
from neighborprobe.formats.files import derive_seed

# In log-odds. Tables show no less, and two passes of one model may differ by more.
EFFECT_RESOLUTION = 0.001


class BehaviorCell(NamedTuple):
    task: str
    encoder: str


class EffectCell(NamedTuple):
    task: str
    encoder: str
    layer: int
    position: str
    method: str


class _ModelScores(Scores):
    """`cells` have a value for each test sentence, which is NaN where there is none."""

    def __init__(self, tasks: Mapping[str, Task]) -> None:
        self.tasks = tasks
        self._intervals = {name: WordIntervals(task, derive_seed(name)) for name, task in tasks.items()}

    def scored(self, cell: BehaviorCell | EffectCell) -> Mask:
        return np.asarray(~np.isnan(self.cells[cell]))


class BehaviorScores(_ModelScores):
    """Whether the model prefers the expected word, in percent. `records` are by task and encoder."""

    keys = BehaviorCell._fields

    def __init__(self, tasks: Mapping[str, Task], records: Mapping[tuple[str, str], Behavior]) -> None:
        super().__init__(tasks)
        self.cells = {BehaviorCell(*key): record.log_odds[tasks[key[0]].in_test] for key, record in records.items()}

    def sample(self, cell: BehaviorCell, rows: Mask) -> Sample:
        task, correct = self.tasks[cell.task], self.cells[cell] > 0
        interval = self._intervals[cell.task].accuracy(correct, rows)
        return Sample(
            task, rows, 100.0 * correct[None, rows], interval, 100 / rows.sum(), "pair" in task.sentences.columns
        )


class EffectScores(_ModelScores):
    """In log-odds. `records` are by task and encoder."""

    keys = EffectCell._fields

    def __init__(self, tasks: Mapping[str, Task], records: Mapping[tuple[str, str], Iterable[Effects]]) -> None:
        super().__init__(tasks)
        self.cells = {
            EffectCell(*key, record.layer, position, record.method): effect
            for key, own in records.items()
            for record in own
            for position, effect in zip(record.positions, record.effect.T, strict=True)
        }

    def sample(self, cell: EffectCell, rows: Mask) -> Sample:
        effect = self.cells[cell].astype(float)
        interval = self._intervals[cell.task].mean(np.where(rows, effect, np.nan))
        return Sample(self.tasks[cell.task], rows, effect[None, rows], interval, EFFECT_RESOLUTION, whole_pairs=True)
