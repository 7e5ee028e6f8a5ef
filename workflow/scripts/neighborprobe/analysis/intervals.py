"""The mean of a value over test sentences, with its 95% interval over the units that vary independently.

The interval is a Bayesian bootstrap with one more unit, which the test set missed. Resampling alone knows only the
units at hand, so ten that are all right would prove an accuracy of 100%. Here the unseen unit, at either end of the
scale, gets its random weight like the others. For equal units that are wholly right or wholly wrong, this gives the
mid-p binomial interval.

With cross-validation each word is also trained on, which makes the mean vary more: see `Sample.variance_factors`.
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
from neighborprobe.storage.runs import NO_ANSWER

Floats = NDArray[np.float64]

LEVEL = 0.05
TAIL = LEVEL / 2
RESAMPLES = 4000
# For units that come by the hundred, as contexts do. Their intervals are narrow, and so is the resampling error.
CONTEXT_RESAMPLES, MANY_UNITS = 1000, 500
RUN_RESAMPLES = 10_000
# Accuracies that differ by less are equal.
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Sample:
    """A value for each of some test sentences. Make one with `probe_sample`, `behavior_sample` or `effect_sample`.

    Attributes:
        rows: Which of the task's test sentences have a value.
        values: The values, of shape (runs, those sentences), with NaN where a run was not tested on a sentence.
            A model's own scores are one run.
        seed: Draws the units. All samples of a task have the same, so that their differences are paired.
        is_percent: Whether the values lie between 0 and 100. Otherwise their scale has no known ends.
        whole_pairs: Whether the sentences of a matched pair are resampled together.
        probes: Names the probes that gave the values, and draws their runs.
        predictions: Those probes' answers as label numbers, in the shape of `values`.
        is_fitted: Whether each sentence's value comes from something that was fitted on the other folds.
    """

    task: Task
    rows: Mask
    values: Floats
    seed: int
    is_percent: bool
    whole_pairs: bool
    probes: Hashable = None
    predictions: Codes | None = None
    is_fitted: bool = False

    @cached_property
    def answered(self) -> Mask:
        """Mark the `values` that exist."""
        return ~np.isnan(self.values)

    @cached_property
    def shares(self) -> Floats:
        """Each value's share in its sentence's mean, in the shape of `values`."""
        return np.asarray(self.answered / self.answered.sum(axis=0))

    @cached_property
    def parts(self) -> Floats:
        """What each value adds to its sentence's mean, in the shape of `values`."""
        return np.asarray(np.where(self.answered, self.values, 0) * self.shares)

    @cached_property
    def sentence_means(self) -> Floats:
        """Each sentence's mean over the runs that were tested on it."""
        return np.asarray(self.values.sum(axis=0, where=self.answered) / self.answered.sum(axis=0))

    @cached_property
    def mean(self) -> float:
        """The mean in which every sentence counts alike, however many runs its fold has."""
        return float(self.sentence_means.mean()) if self.values.size else np.nan

    @cached_property
    def run_groups(self) -> Codes:
        """A group number for each run. Runs that were tested on the same sentences, as in one fold, share it."""
        numbers: dict[bytes, int] = {}
        return np.array([numbers.setdefault(run.tobytes(), len(numbers)) for run in self.answered])

    @cached_property
    def variance_factors(self) -> Floats:
        """The factors by which cross-validation raises the variance: one for the lower limit, and one for the upper.

        Two words in different folds each train the other's probe. If they are alike by accident, they help or harm
        each other, so the accident counts twice, and the variance is up to twice as large. A fold that is only trained
        on adds nothing. Towards the ceiling such accidents decide fewer answers, and the unseen unit lowers the lower
        limit anyway. So above an accuracy p of one half, that limit's factor falls as 1 + 4p(1 - p).
        """
        if not self.is_fitted or self.task.fold_count == 1:
            return np.ones(2)
        tested_share = (len(np.unique(self.task.test_folds[self.rows])) - 1) / (self.task.fold_count - 1)
        accuracy = max(self.mean / 100, 0.5) if self.is_percent else 0.5
        return np.asarray(1 + tested_share * np.array([4 * accuracy * (1 - accuracy), 1]))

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
        task, predictions, folds = self.task, self.predictions, self.task.test_folds[self.rows]
        tested, classes = np.flatnonzero(task.tested)[self.rows], len(task.label_names)
        sets = task.pairs[tested] * task.fold_count + folds
        _, first_of_set, sets = np.unique(sets, return_index=True, return_inverse=True)
        _, cells, counts = np.unique(sets * classes + task.labels[tested], return_inverse=True, return_counts=True)
        has_labels_equally = counts[cells] * classes == np.bincount(sets)[sets]
        # A fold whose size is no multiple of the number of labels ends in an incomplete set.
        is_matched = has_labels_equally.any() and (np.bincount(folds[~has_labels_equally]) < classes).all()
        return bool(is_matched and (predictions == predictions[:, first_of_set[sets]]).all())


class Estimate(NamedTuple):
    """A mean and its interval. If there is no interval, the limits are NaN and `note` says why."""

    value: float
    low: float
    high: float
    note: str | None = None


def probe_sample(task: Task, rows: Mask, predictions: Codes, seed: int, probes: Hashable) -> Sample:
    """Score probes' answers in percent.

    `predictions` are label numbers or NO_ANSWER, of shape (runs, the marked sentences). Some run answers each of those.
    """
    values = np.where(predictions == NO_ANSWER, np.nan, 100.0 * (predictions == task.labels[task.tested][rows]))
    return Sample(
        task,
        rows,
        values,
        seed,
        is_percent=True,
        whole_pairs=False,
        probes=probes,
        predictions=predictions,
        is_fitted=True,
    )


def behavior_sample(task: Task, log_odds: NDArray[np.floating], seed: int) -> Sample:
    """Score a model's own answers in percent. `log_odds` has a value, or NaN, for every test sentence."""
    rows, names_pairs = ~np.isnan(log_odds), "pair" in task.sentences.columns
    values = np.where(log_odds[None, rows] > 0, 100.0, 0.0)
    return Sample(task, rows, values, seed, is_percent=True, whole_pairs=names_pairs)


def effect_sample(task: Task, effects: NDArray[np.floating], seed: int, is_fitted: bool = False) -> Sample:
    """Take an intervention's effects, of which `effects` has one, or NaN, for every test sentence.

    `is_fitted` says that the intervention's direction or eraser was fitted on the sentences of the other folds.
    """
    rows = ~np.isnan(effects)
    values = effects[None, rows].astype(float)
    return Sample(task, rows, values, seed, is_percent=False, whole_pairs=True, is_fitted=is_fitted)


def estimate(sample: Sample) -> Estimate:
    """Return a sample's mean, with the interval from resampling its units and its runs."""
    try:
        bootstrap = _bootstrap_of(sample)
    except UndefinedError as reason:
        return Estimate(sample.mean, np.nan, np.nan, str(reason))
    if sample.is_fixed:
        # The runs of a fold differ only in an incomplete set.
        by_run = pd.Series(sample.parts.mean(axis=1)).groupby(sample.run_groups).agg(["min", "max", "size"])
        low, high = (round(float(by_run[end] @ by_run["size"]), 9) for end in ("min", "max"))
        return Estimate(sample.mean, low, high)
    return bootstrap.estimate(sample, bootstrap.draw_means(sample, derive_seed(sample.probes)))


def p_value(accuracy: Estimate, supposed: float) -> float:
    """Return the two-sided p that an accuracy is the `supposed` one. It is under LEVEL just outside the interval.

    Resamples cannot give a p as small as a correction for hundreds of cells asks. So this is the binomial
    likelihood-ratio test, for the number of trials that gives the interval's own limit.
    """
    if abs(accuracy.value - supposed) < ROUNDING:
        return 1.0
    limit = accuracy.low if supposed < accuracy.value else accuracy.high
    found, others = accuracy.value / 100, np.array([supposed, limit]) / 100
    to_supposed, to_limit = special.rel_entr(found, others) + special.rel_entr(1 - found, 1 - others)
    return float(2 * special.ndtr(special.ndtri(TAIL) * np.sqrt(max(to_supposed, 0) / max(to_limit, ROUNDING))))


def interval_over_runs(
    accuracies: Sequence[float], seed: int, weights: Sequence[float] | None = None
) -> tuple[float, float]:
    """Return the paper's interval: a percentile bootstrap of the runs alone. One run gives it no width.

    `weights` say how much each run counts in the accuracy, if they do not count alike.
    """
    if not len(accuracies):
        return np.nan, np.nan
    if len(set(accuracies)) == 1 or np.isnan(accuracies[0]):
        return accuracies[0], accuracies[0]
    values = np.array(accuracies)
    own_weights = np.ones(len(values)) if weights is None else np.array(weights)
    drawn = np.random.default_rng(seed).integers(len(values), size=(RUN_RESAMPLES, len(values)))
    means = (values * own_weights)[drawn].sum(axis=1) / own_weights[drawn].sum(axis=1)
    low, high = np.quantile(means, [TAIL, 1 - TAIL])
    return float(low), float(high)


def why_no_interval(task: Task, rows: Mask | None = None) -> str | None:
    """Say why probes get no interval over words on these test sentences, by default all. None if they do get one."""
    tested = np.flatnonzero(task.tested)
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
        self.seed, self.resamples = seed, resamples
        # Evenly spaced quantiles, once for each end of the scale, so that the ceiling has no resampling error.
        quantiles = (np.arange(resamples // 2) + 0.5) / (resamples // 2)
        self.unseen_weights = np.repeat(special.betaincinv(1, self.count, quantiles), 2)

    @cached_property
    def weights(self) -> Floats:
        """The weight of each unit's sentences in each resample: (units, resamples)."""
        weights = np.random.default_rng(self.seed).exponential(size=(len(self.sizes), self.resamples))
        return np.asarray(weights / (self.sizes @ weights))

    def _draw_pooled_means(self, sample: Sample) -> Floats:
        """Draw the means of one run without a weight for each unit, since a benchmark has tens of thousands of pairs.

        Units with the same size and total count only by the sum of their weights, and a sum of exponentials is a gamma.
        """
        totals = (sample.parts @ self.membership)[0]
        (sizes, totals), counts = np.unique([self.sizes, totals], axis=1, return_counts=True)
        weights = np.random.default_rng(self.seed).gamma(counts[:, None], size=(len(counts), self.resamples))
        return np.asarray(totals @ weights / (sizes @ weights))

    def draw_means(self, sample: Sample, run_seed: int) -> Floats:
        """Return the sample's mean in each resample of the units at hand, and of each fold's runs."""
        if sample.is_percent and sample.predictions is None and not sample.task.has_targets:
            return self._draw_pooled_means(sample)
        parts = (sample.parts @ self.membership) @ self.weights
        rng, means = np.random.default_rng(run_seed), np.zeros(parts.shape[1])
        for group in np.unique(sample.run_groups):
            own = parts[sample.run_groups == group]
            drawn = rng.multinomial(len(own), np.full(len(own), 1 / len(own)), len(means))
            means += (own * drawn.T).sum(axis=0)
        return means

    def estimate(self, sample: Sample, means: Floats) -> Estimate:
        """Add the unseen unit to the `means` that were drawn, and take their quantiles."""
        if sample.is_percent:
            lowest, highest, widening = 0.0, 100.0, 1.0
        else:
            # The extreme units stand in for the ends of the scale.
            by_unit = sample.sentence_means @ self.membership / self.sizes
            lowest, highest, widening = by_unit.min(), by_unit.max(), self._student_widening()
        ends = np.where(np.arange(len(means)) % 2, highest, lowest)
        draws = means + self.unseen_weights * (ends - means)
        margins = np.quantile(draws, [TAIL, 1 - TAIL]) - sample.sentence_means[self.members].mean()
        margins *= widening * np.sqrt(sample.variance_factors)
        # Where a sentence counts for both words of its pair, each word moves twice its share of the mean.
        limits = sample.mean + margins * len(self.members) / sample.values.shape[1]
        low, high = np.clip(limits, 0, 100).round(9) if sample.is_percent else limits
        # Whole sentences and suites have no words that one would expect as the units.
        is_as_expected = sample.task.has_targets or sample.task.sentences.scored in ("sentences", "regions")
        note = None if is_as_expected else Reason.OVER_PAIRS.note()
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
    if np.isinf(sample.values).any():
        raise UndefinedError(Reason.NOT_FINITE.note())
    return bootstrap


# A table has many cells with the same sentences.
@lru_cache(maxsize=64)
def _resample_units(task: Task, rows: bytes, whole_pairs: bool, seed: int) -> _Bootstrap:
    tested = np.flatnonzero(task.tested)[np.frombuffer(rows, dtype=bool)]
    members, units = np.arange(len(tested)), codes(task.units[tested])
    if whole_pairs:
        members, units = with_whole_pairs(units, codes(task.matched_sets[tested]), task.labels[tested])
    return _Bootstrap(members, units, seed)
