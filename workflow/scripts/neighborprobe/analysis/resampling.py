"""A bootstrap over target words and runs, and a test that permutes labels among target words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special, stats

from neighborprobe.analysis.units import Task, UndefinedError
from neighborprobe.stimuli.families import Codes, codes

RESAMPLES = 4000
# Contexts come by the thousand, and their intervals need no far tails.
CONTEXT_RESAMPLES = 1000
PERMUTATIONS, LABELS_AT_ONCE = 50_000, 1_000_000
LEVEL = 0.05
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class WordBootstrap:
    """One set of resamples of a task's test words serves all its cells, so differences are paired.

    Lemmas are resampled within their label, which keeps the balance that the design fixed.
    """

    task: Task
    seed: int

    @cached_property
    def _units(self) -> Codes:
        task = self.task
        return codes((task.contexts if task.is_identity else task.lemmas)[task.in_test])

    @cached_property
    def _strata(self) -> Codes:
        if self.task.is_identity:
            return np.zeros(self._units.max() + 1, dtype=np.int64)
        labels = pd.Series(self.task.labels[self.task.in_test]).groupby(self._units).agg(frozenset)
        strata = labels.factorize()[0]
        sizes = np.bincount(strata)
        # A lemma with a set of labels all its own, such as "sheep" or "rice", would otherwise never vary.
        return codes(np.where(sizes[strata] == 1, sizes.argmax(), strata))

    @cached_property
    def obstacle(self) -> str | None:
        """Why the task allows no such bootstrap, if it does not."""
        try:
            fewest = pd.Series(self._units).groupby(self.task.labels[self.task.in_test]).nunique().min()
        except UndefinedError as reason:
            return str(reason)
        if self.task.is_identity:
            return "the test set has only one context" if self._units.max() == 0 else None
        return "a label has only one target word in the test set" if fewest < 2 else None

    @cached_property
    def _weights(self) -> Floats:
        """How often each unit is drawn: (resamples, units)."""
        sizes = np.bincount(self._strata)
        rng = np.random.default_rng(self.seed)
        weights = np.zeros((CONTEXT_RESAMPLES if self.task.is_identity else RESAMPLES, len(self._strata)))
        for stratum, size in enumerate(sizes):
            weights[:, self._strata == stratum] = rng.multinomial(size, np.full(size, 1 / size), len(weights))
        return weights

    def draws(self, correct: NDArray[np.bool_], seed: int) -> Floats:
        """Resampled accuracies in percent. `correct` has shape (runs, test sentences)."""
        runs, rows = correct.shape
        hits = correct @ sparse.csr_array((np.ones(rows), (np.arange(rows), self._units)))
        run_weights = np.random.default_rng(seed).multinomial(runs, np.full(runs, 1 / runs), len(self._weights)) / runs
        return 100 * ((self._weights @ hits.T) * run_weights).sum(axis=1) / (self._weights @ np.bincount(self._units))

    def interval(self, draws: Floats) -> tuple[float, float]:
        """The expanded percentile interval: with few words, the plain one is too narrow, as z is beside t."""
        units = len(self._strata)
        freedom = units - self._strata.max() - 1
        tail = stats.norm.cdf(np.sqrt(units / freedom) * stats.t.ppf(0.025, freedom))
        low, high = np.quantile(draws, [tail, 1 - tail])
        return float(low), float(high)


@dataclass(frozen=True)
class WordPermutations:
    """If a probe's answers owe nothing to a word's label, they score as well with the words' labels shuffled.

    In an identity task the word is the label, so labels are shuffled among the distinct sentences.
    """

    task: Task
    seed: int

    @cached_property
    def _words(self) -> Codes:
        task = self.task
        return codes((codes(task.contexts, task.labels) if task.is_identity else task.words)[task.in_test])

    def p_value(self, predictions: Codes) -> float:
        """One-sided, for label numbers of shape (runs, test sentences)."""
        labels = self.task.labels[self.task.in_test][np.unique(self._words, return_index=True)[1]]
        words, classes = np.arange(len(labels)), len(self.task.label_names)
        orders = np.exp(min(special.gammaln(len(labels) + 1) - special.gammaln(np.bincount(labels) + 1).sum(), 20))
        if round(orders) * LEVEL < 1:
            raise UndefinedError(f"with {len(labels)} test words, no p can be under 1/{orders:.0f}")
        votes = np.bincount((self._words * classes + predictions).ravel(), minlength=len(words) * classes)
        # Every word weighs the same, or always naming the label of the commoner words would pass for knowledge.
        shares = votes.reshape(-1, classes) / np.bincount(self._words)[:, None]
        observed = shares[words, labels].sum() - 1e-9
        rng, as_good = np.random.default_rng(self.seed), 0
        at_once = max(1, LABELS_AT_ONCE // len(labels))
        for done in range(0, PERMUTATIONS, at_once):
            shuffled = rng.permuted(np.tile(labels, (min(at_once, PERMUTATIONS - done), 1)), axis=1)
            as_good += int((shares[words, shuffled].sum(axis=1) >= observed).sum())
        return (as_good + 1) / (PERMUTATIONS + 1)


def holm(p_values: Floats) -> Floats:
    """Adjusted so that the chance of any false alarm stays below the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
