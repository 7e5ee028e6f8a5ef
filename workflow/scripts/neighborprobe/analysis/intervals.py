"""Intervals over words for one value in each test row, such as a model's right answers or an intervention's effects."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neighborprobe.analysis.bootstrap import Floats, UnitBootstrap, limits
from neighborprobe.analysis.units import Task, UndefinedError
from neighborprobe.stimuli.families import Codes, codes, join_partners

Mask = NDArray[np.bool_]


class Interval(NamedTuple):
    """If there is none, the limits are NaN and `note` says why."""

    low: float
    high: float
    note: str | None = None


@dataclass(frozen=True)
class WordIntervals:
    """Make one for a task and use it for all its cells: the resamples of each set of rows are kept."""

    task: Task
    seed: int
    _kept: dict[tuple[bool, bytes], tuple[Codes, UnitBootstrap]] = field(default_factory=dict, repr=False)

    def accuracy(self, correct: NDArray[Any], rows: Mask | None = None) -> Interval:
        """In percent. `correct` and `rows`, which marks those that count, have an entry for each test row.

        Where the table names pairs, their rows stay together.
        """
        correct = np.asarray(correct, dtype=float)
        rows = np.ones(len(correct), dtype=bool) if rows is None else np.asarray(rows, dtype=bool)
        try:
            members, bootstrap = self._resamples(rows, whole_pairs="pair" in self.task.sentences.columns)
        except UndefinedError as reason:
            return Interval(np.nan, np.nan, str(reason))
        margins = limits(bootstrap.with_unseen(bootstrap.means(correct[members]), 0, 1)) - correct[members].mean()
        low, high = np.clip(100 * _around_mean(correct[rows], margins, members), 0, 100).round(9)
        return Interval(float(low), float(high), self._caveat)

    def mean(self, values: Floats) -> Interval:
        """Of a value for each test row, NaN where it has none. The rows of a pair stay together."""
        values = np.asarray(values, dtype=float)
        try:
            low, high = self.mean_limits(values, ~np.isnan(values))
        except UndefinedError as reason:
            return Interval(np.nan, np.nan, str(reason))
        return Interval(float(low), float(high), self._caveat)

    def mean_limits(self, values: Floats, rows: Mask) -> Floats:
        """From (..., test rows) to (2, ...), for many cells that have values in the same `rows`."""
        members, bootstrap = self._resamples(rows, whole_pairs=True)
        if not np.isfinite(values[..., rows]).all():
            raise UndefinedError("a value is not finite")
        return _around_mean(values[..., rows], bootstrap.margins(values[..., members]), members)

    @property
    def _caveat(self) -> str | None:
        return None if self.task.has_targets else "over pairs of sentences, since the task names no target word"

    def _resamples(self, rows: Mask, whole_pairs: bool) -> tuple[Codes, UnitBootstrap]:
        """The test rows that the bootstrap takes, and the bootstrap."""
        key, task = (whole_pairs, rows.tobytes()), self.task
        if key not in self._kept:
            if len(rows) != task.in_test.sum():
                raise ValueError(f"There are {task.in_test.sum()} test rows, but {len(rows)} values.")
            if not rows.any():
                raise UndefinedError("no test sentence has a value")
            members, own = np.flatnonzero(rows), np.flatnonzero(task.in_test)[rows]
            units = codes((task.units if task.has_targets else task.pairs)[own])
            if whole_pairs:
                taken, units = with_whole_pairs(units, codes(task.matched_sets[own]), task.labels[own])
                members = members[taken]
            self._kept[key] = members, UnitBootstrap(units, self.seed)
        if len(self._kept[key][1].sizes) == 1:
            raise UndefinedError("the test sentences have only one set of related target words")
        return self._kept[key]


def _around_mean(values: Floats, margins: Floats, members: Codes) -> Floats:
    """Where a row counts for both words of its pair, each word moves twice its share of the mean."""
    return np.asarray(values.mean(-1) + margins * len(members) / values.shape[-1])


def with_whole_pairs(units: Codes, pairs: Codes, labels: Codes) -> tuple[Codes, Codes]:
    """Rows and their units. If pairs chain most words together, a row counts once for each word of its pair."""
    if (families := join_partners(units, pairs, labels)) is not None:
        return np.arange(len(units)), families
    table = pd.DataFrame({"pair": pairs, "unit": units})
    table = table[["pair"]].reset_index().merge(table.drop_duplicates())
    if table.unit.value_counts().max() == len(units):
        raise UndefinedError("one target word is in every pair")
    return table["index"].to_numpy(), table.unit.to_numpy()
