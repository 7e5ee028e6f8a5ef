"""The mean of a value over test sentences, with its 95% interval over the units that vary independently.

The interval is a Bayesian bootstrap with one more unit, which the test set missed. Resampling alone knows only the
units at hand, so ten that are all right would prove an accuracy of 100%. Here the unseen unit, at either end of the
scale, gets its random weight like the others. For equal units that are wholly right or wholly wrong, this gives the
mid-p binomial interval.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special

from neighborprobe.analysis.task import Mask, Task, UndefinedError
from neighborprobe.reasons import Reason
from neighborprobe.stimuli.families import Codes, codes, join_partners
from neighborprobe.storage.files import derive_seed

Floats = NDArray[np.float64]

TAIL = 0.025
RESAMPLES = 4000
# For units that come by the hundred, as contexts do. Their intervals are narrow, and so is the resampling error.
CONTEXT_RESAMPLES, MANY_UNITS = 1000, 500
RUN_RESAMPLES = 10_000


@dataclass(frozen=True, eq=False)
class Sample:
    """A value for each of some test sentences. Make one with `probe_sample`, `behavior_sample` or `effect_sample`.

    Attributes:
        rows: Which of the task's test sentences have a value.
        values: The values, of shape (runs, those sentences). A model's own scores are one run.
        seed: Draws the units. All samples of a task have the same, so that their differences are paired.
        is_percent: Whether the values lie between 0 and 100. Otherwise their scale has no known ends.
        whole_pairs: Whether the sentences of a matched pair are resampled together.
        probes: Names the probes that gave the values, and draws their runs.
        predictions: Those probes' answers as label numbers, in the shape of `values`.
    """

    task: Task
    rows: Mask
    values: Floats
    seed: int
    is_percent: bool
    whole_pairs: bool
    probes: Hashable = None
    predictions: Codes | None = None

    @property
    def mean(self) -> float:
        return float(self.values.mean()) if self.values.size else np.nan

    def within(self, rows: Mask) -> "Sample":
        """Keep the values of only those test sentences that are marked."""
        kept = rows[self.rows]
        predictions = None if self.predictions is None else self.predictions.compress(kept, axis=1)
        return replace(self, rows=self.rows & rows, values=self.values.compress(kept, axis=1), predictions=predictions)

    @cached_property
    def why_no_interval(self) -> str | None:
        """Why probes can have no interval on these sentences, if they cannot."""
        return None if self.predictions is None else why_no_interval(self.task, self.rows)

    @cached_property
    def is_fixed(self) -> bool:
        """Whether the mean is the same for any choice of words, as in a control cell.

        It is if each run gives one answer to a whole matched set. What one word then gains, its partner loses.
        """
        if self.predictions is None or self.why_no_interval:
            return False
        task, predictions = self.task, self.predictions
        tested, classes = np.flatnonzero(task.in_test)[self.rows], len(task.label_names)
        _, first_of_set, sets = np.unique(task.pairs[tested], return_index=True, return_inverse=True)
        _, cells, counts = np.unique(sets * classes + task.labels[tested], return_inverse=True, return_counts=True)
        has_labels_equally = counts[cells] * classes == np.bincount(sets)[sets]
        # A test set whose size is no multiple of the number of labels ends in an incomplete set.
        is_matched = has_labels_equally.any() and (~has_labels_equally).sum() < classes
        return bool(is_matched and (predictions == predictions[:, first_of_set[sets]]).all())


class Estimate(NamedTuple):
    """A mean and its interval. If there is no interval, the limits are NaN and `note` says why."""

    value: float
    low: float
    high: float
    note: str | None = None


def probe_sample(task: Task, rows: Mask, predictions: Codes, seed: int, probes: Hashable) -> Sample:
    """Score probes' answers in percent. `predictions` are label numbers, of shape (runs, the marked sentences)."""
    values = 100.0 * (predictions == task.labels[task.in_test][rows])
    return Sample(task, rows, values, seed, is_percent=True, whole_pairs=False, probes=probes, predictions=predictions)


def behavior_sample(task: Task, log_odds: NDArray[np.floating], seed: int) -> Sample:
    """Score a model's own answers in percent. `log_odds` has a value, or NaN, for every test sentence."""
    rows, names_pairs = ~np.isnan(log_odds), "pair" in task.sentences.columns
    values = np.where(log_odds[None, rows] > 0, 100.0, 0.0)
    return Sample(task, rows, values, seed, is_percent=True, whole_pairs=names_pairs)


def effect_sample(task: Task, effects: NDArray[np.floating], seed: int) -> Sample:
    """Take an intervention's effects, of which `effects` has one, or NaN, for every test sentence."""
    rows = ~np.isnan(effects)
    return Sample(task, rows, effects[None, rows].astype(float), seed, is_percent=False, whole_pairs=True)


def estimate(sample: Sample) -> Estimate:
    """Return a sample's mean, with the interval from resampling its units and its runs."""
    try:
        bootstrap = _bootstrap_of(sample)
    except UndefinedError as reason:
        return Estimate(sample.mean, np.nan, np.nan, str(reason))
    if sample.is_fixed:
        by_run = sample.values.mean(axis=1)
        return Estimate(sample.mean, float(by_run.min()), float(by_run.max()))
    return bootstrap.estimate(sample, bootstrap.draw_means(sample, derive_seed(sample.probes)))


def paired_estimates(first: Sample, second: Sample) -> tuple[Estimate, Estimate, float]:
    """Estimate two sets of probes on the same sentences, and return how their means are correlated too."""
    if first.why_no_interval or first.is_fixed or second.is_fixed:
        # Nothing is known of how they vary together, and this gives their difference the widest interval.
        return estimate(first), estimate(second), -1.0
    bootstrap, seed = _bootstrap_of(first), derive_seed(first.probes, second.probes)
    first_means, second_means = bootstrap.draw_means(first, seed), bootstrap.draw_means(second, seed + 1)
    varies = first_means.std() * second_means.std() > 1e-9
    correlation = float(np.corrcoef(first_means, second_means)[0, 1]) if varies else 0.0
    return bootstrap.estimate(first, first_means), bootstrap.estimate(second, second_means), correlation


def interval_over_runs(accuracies: Sequence[float], seed: int) -> tuple[float, float]:
    """Return the paper's interval: a percentile bootstrap of the runs alone. One run gives it no width."""
    if len(set(accuracies)) == 1 or np.isnan(accuracies[0]):
        return accuracies[0], accuracies[0]
    # It takes a second to import, and most jobs need nothing else of it.
    from scipy.stats import bootstrap

    rng = np.random.default_rng(seed)
    result = bootstrap((accuracies,), np.mean, n_resamples=RUN_RESAMPLES, batch=1000, method="percentile", rng=rng)
    return float(result.confidence_interval.low), float(result.confidence_interval.high)


def why_no_interval(task: Task, rows: Mask | None = None) -> str | None:
    """Say why probes get no interval over words on these test sentences, by default all. None if they do get one."""
    tested = np.flatnonzero(task.in_test)
    if rows is not None:
        tested = tested[rows]
    if not len(tested):
        return Reason.NO_SENTENCE_HAS_WORD.note()
    if not task.has_targets:
        return Reason.NO_TARGET.note()
    has_one_unit = len(np.unique(task.units[tested])) == 1
    if task.is_identity:
        return Reason.ONE_CONTEXT.note() if has_one_unit else None
    labels = task.labels[tested]
    words_of_label = np.bincount(labels[np.unique(task.words[tested], return_index=True)[1]])
    # A rare label with a single word does not cost the interval.
    if (words_of_label[labels] == 1).mean() >= 0.5:
        return Reason.ONE_WORD_FOR_LABEL.note()
    return Reason.ALL_NEAR_DUPLICATES.note() if has_one_unit else None


def with_whole_pairs(units: Codes, pairs: Codes, labels: Codes) -> tuple[Codes, Codes]:
    """Join the units that share a matched pair, and return the indices of the sentences and the unit of each.

    If that would chain most words together, a sentence is listed once for each word of its pair instead.
    """
    if (families := join_partners(units, pairs, labels)) is not None:
        return np.arange(len(units)), families
    table = pd.DataFrame({"pair": pairs, "unit": units})
    table = table[["pair"]].reset_index().merge(table.drop_duplicates())
    if table.unit.value_counts().max() == len(units):
        raise UndefinedError(Reason.WORD_IN_EVERY_PAIR.note())
    return table["index"].to_numpy(), table.unit.to_numpy()


class _Bootstrap:
    """Random weights for some units. The sample's sentence `members[i]` belongs to the unit `units[i]`."""

    def __init__(self, members: Codes, units: Codes, seed: int) -> None:
        self.members, self.sizes = members, np.bincount(units)
        self.membership = sparse.csr_array((np.ones(len(units)), (members, units)))
        # Kish's effective number of units, which is lower where a few have most of the sentences.
        self.count = float(self.sizes.sum() ** 2 / (self.sizes**2).sum())
        resamples = CONTEXT_RESAMPLES if len(self.sizes) > MANY_UNITS else RESAMPLES
        weights = np.random.default_rng(seed).exponential(size=(len(self.sizes), resamples))
        self.weights = weights / (self.sizes @ weights)
        # Evenly spaced quantiles, once for each end of the scale, so that the ceiling has no resampling error.
        quantiles = (np.arange(resamples // 2) + 0.5) / (resamples // 2)
        self.unseen_weights = np.repeat(special.betaincinv(1, self.count, quantiles), 2)

    def draw_means(self, sample: Sample, run_seed: int) -> Floats:
        """Return the sample's mean in each resample of its runs and of the units at hand."""
        means = (sample.values @ self.membership) @ self.weights
        runs, resamples = means.shape
        drawn = np.random.default_rng(run_seed).multinomial(runs, np.full(runs, 1 / runs), resamples)
        return np.asarray((means * drawn.T).sum(axis=0) / runs)

    def estimate(self, sample: Sample, means: Floats) -> Estimate:
        """Add the unseen unit to the `means` that were drawn, and take their quantiles."""
        if sample.is_percent:
            lowest, highest, widening = 0.0, 100.0, 1.0
        else:
            # The extreme units stand in for the ends of the scale.
            by_unit = sample.values.mean(axis=0) @ self.membership / self.sizes
            lowest, highest, widening = by_unit.min(), by_unit.max(), self._student_widening()
        ends = np.where(np.arange(len(means)) % 2, highest, lowest)
        draws = means + self.unseen_weights * (ends - means)
        margins = widening * (np.quantile(draws, [TAIL, 1 - TAIL]) - sample.values[:, self.members].mean())
        # Where a sentence counts for both words of its pair, each word moves twice its share of the mean.
        limits = sample.mean + margins * len(self.members) / sample.values.shape[1]
        low, high = np.clip(limits, 0, 100).round(9) if sample.is_percent else limits
        note = None if sample.task.has_targets else Reason.OVER_PAIRS.note()
        return Estimate(sample.mean, float(low), float(high), note)

    def _student_widening(self) -> float:
        """The extreme units add little to the spread, so margins are widened as Student's are beside normal ones."""
        count = max(self.count, 2)
        # The root is the ratio of a mean's standard error to its spread under these weights.
        return float(special.stdtrit(count - 1, TAIL) / special.ndtri(TAIL) * np.sqrt((count + 1) / (count - 1)))


def _bootstrap_of(sample: Sample) -> _Bootstrap:
    """Return the bootstrap of a sample's units, or raise `UndefinedError` if the sample allows none."""
    if sample.why_no_interval:
        raise UndefinedError(sample.why_no_interval)
    if not sample.rows.any():
        raise UndefinedError(Reason.NO_SENTENCE_HAS_VALUE.note())
    bootstrap = _resample_units(sample.task, sample.rows.tobytes(), sample.whole_pairs, sample.seed)
    if len(bootstrap.sizes) == 1:
        raise UndefinedError(Reason.ONE_UNIT.note())
    if not np.isfinite(sample.values).all():
        raise UndefinedError(Reason.NOT_FINITE.note())
    return bootstrap


# A table has many cells with the same sentences.
@lru_cache(maxsize=64)
def _resample_units(task: Task, rows: bytes, whole_pairs: bool, seed: int) -> _Bootstrap:
    tested = np.flatnonzero(task.in_test)[np.frombuffer(rows, dtype=bool)]
    members, units = np.arange(len(tested)), codes(task.units[tested])
    if whole_pairs:
        members, units = with_whole_pairs(units, codes(task.matched_sets[tested]), task.labels[tested])
    return _Bootstrap(members, units, seed)
