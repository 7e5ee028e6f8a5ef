"""The difference of two means over test sentences, whose target words may be the same, partly the same or others."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats

from neighborprobe.analysis.bootstrap import Floats
from neighborprobe.analysis.intervals import Interval, Mask, with_whole_pairs
from neighborprobe.analysis.units import Task, UndefinedError
from neighborprobe.stimuli.families import Codes, codes, join_linked


@dataclass(frozen=True)
class Sample:
    """One side. `rows` marks its test sentences, and `values` has shape (runs, those sentences)."""

    task: Task
    rows: Mask
    values: Floats
    interval: Interval  # of its own mean
    resolution: float  # no standard error is taken to be smaller, so values that never vary still give a finite t
    whole_pairs: bool = False  # whether the rows of a matched pair are one unit
    probes: Hashable = None  # two sides that name the same ones have the same runs

    @property
    def mean(self) -> float:
        return float(self.values.mean()) if self.values.size else np.nan


class Contrast(NamedTuple):
    """First minus second. `words` counts the independent units of both sides together."""

    difference: float
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan
    words: int | None = None
    shared_words: int | None = None
    note: str | None = None


class Pairing:
    """The units of two sides, numbered together. It serves all cells that have the same tasks and rows."""

    def __init__(self, first: Sample, second: Sample) -> None:
        units, pairs, labels = _joint_units(first, second)
        rows, size = np.arange(len(units)), int(first.rows.sum())
        if first.whole_pairs or second.whole_pairs:
            rows, units = with_whole_pairs(units, pairs, labels)
        members = sparse.csr_array((np.ones(len(rows)), (units, rows)))
        # Each (units, the side's rows), and each unit's share of those rows.
        self._members = members[:, :size], members[:, size:]
        self._weights = np.array([each.mean(axis=1) for each in self._members])
        if (self._weights > 1 - 1e-9).any():
            raise UndefinedError("the test sentences of one side have only one set of related target words")
        in_first, in_second = self._weights > 0
        self._strata = in_first & in_second, in_first & ~in_second, in_second & ~in_first

    def contrast(self, first: Sample, second: Sample) -> Contrast:
        """A t test with cluster-robust errors (CR2), and Newcombe's interval from the two sides' own."""
        difference, sides = first.mean - second.mean, (first, second)
        shares = [self._shares(side, sample.values) for side, sample in enumerate(sides)]
        means = [sample.values.mean(axis=1) for sample in sides]
        of_runs = own_runs = list(map(_between_runs, means, shares))
        if first.probes is not None and first.probes == second.probes:
            of_runs = [_between_runs(means[0] - means[1], shares[0] - shares[1])]
        ours, theirs = (each.mean(axis=0) for each in shares)
        of_words = [(np.sum((ours - theirs)[rows] ** 2), self._freedom(rows)) for rows in self._strata if rows.any()]
        parts, freedoms = np.array(of_words + of_runs).T
        variance = parts.sum()
        # Satterthwaite's degrees of freedom.
        freedom = variance**2 / (parts**2 / freedoms).sum() if variance > 1e-18 else freedoms[: len(of_words)].min()
        error = max(np.sqrt(variance), first.resolution, second.resolution)
        own = np.array([ours @ ours + own_runs[0][0], theirs @ theirs + own_runs[1][0]])
        correlation = (own.sum() - variance) / (2 * np.sqrt(own.prod())) if own.min() > 1e-18 else 0.0
        return Contrast(
            difference,
            *newcombe(first, second, float(np.clip(correlation, -1, 1))),
            p=float(2 * stats.t.sf(abs(difference) / error, freedom)),
            words=self._weights.shape[1],
            shared_words=int(self._strata[0].sum()),
            note=first.interval.note or second.interval.note,
        )

    def _shares(self, side: int, values: Floats) -> Floats:
        """How far each unit moves each run's mean: (runs, units). The root undoes its pull on that mean."""
        totals = (self._members[side] @ (values - values.mean(axis=1, keepdims=True)).T).T
        return np.asarray(totals / values.shape[1] / np.sqrt(1 - self._weights[side]))

    def _freedom(self, units: Mask) -> float:
        """Kish's effective number of these units, less their part in the mean that was estimated."""
        weights = self._weights[:, units]
        both = weights.sum(axis=0)
        return max(float(both.sum() ** 2 / (both @ both) - min(weights.sum(axis=1).max(), 1)), 1.0)


class Contrasts:
    """Keeps the pairings, since a table has many rows with the same sentences."""

    def __init__(self) -> None:
        self._pairings: dict[Hashable, Pairing] = {}
        self._tasks: dict[int, Task] = {}  # so that no other object takes one's id

    def __call__(self, first: Sample, second: Sample) -> Contrast:
        self._tasks |= {id(sample.task): sample.task for sample in (first, second)}
        key = tuple((id(sample.task), sample.rows.tobytes(), sample.whole_pairs) for sample in (first, second))
        try:
            for sample in (first, second):
                if np.isnan(sample.interval.low):
                    raise UndefinedError(sample.interval.note)
            if key not in self._pairings:
                self._pairings[key] = Pairing(first, second)
        except UndefinedError as reason:
            return Contrast(first.mean - second.mean, *newcombe(first, second, 0), note=str(reason))
        return self._pairings[key].contrast(first, second)


def newcombe(first: Sample, second: Sample, correlation: float) -> tuple[float, float]:
    (fall, rise), (other_fall, other_rise) = (np.abs(np.subtract(s.interval[:2], s.mean)) for s in (first, second))
    down, up = (
        np.sqrt((a - b) ** 2 + 2 * (1 - correlation) * a * b) for a, b in ((fall, other_rise), (rise, other_fall))
    )
    return first.mean - second.mean - down, first.mean - second.mean + up


def _between_runs(means: Floats, shares: Floats) -> tuple[float, float]:
    """The variance that the runs add to a mean, and its degrees of freedom.

    Runs also differ word by word. That part is already in the variance over words, and is taken out here.
    """
    if (runs := len(means)) == 1:
        return 0.0, 1.0
    return max(float(means.var(ddof=1) - shares.var(axis=0, ddof=1).sum()), 0.0) / runs, runs - 1.0


def _joint_units(first: Sample, second: Sample) -> tuple[Codes, Codes, Codes]:
    """The unit, pair and label of each row of both sides. Two tasks share a unit by a lemma or a sentence."""
    units, pairs, labels, lemmas, texts = [], [], [], [], []
    for sample in (first, second):
        task, side = sample.task, int(sample.task is not first.task)
        rows = np.flatnonzero(task.in_test)[sample.rows]
        units += [f"{side} {unit}" for unit in (task.units if task.has_targets else task.pairs)[rows]]
        pairs += [f"{side} {pair}" for pair in task.matched_sets[rows]]
        labels += task.labels[rows].tolist()
        by_word = task.has_targets and not task.is_identity
        lemmas += [task.sentences.columns["target_lemma"][row].casefold() * by_word for row in rows]
        texts += [task.sentences.texts[row] for row in rows]
    links = [] if first.task is second.task else [lemmas, texts]
    return join_linked(units, *links), codes(pairs), np.array(labels)
