"""A bootstrap over target words and runs, and a test that permutes labels among target words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neighborprobe.analysis.bootstrap import Floats, UnitBootstrap, correlation, limits
from neighborprobe.analysis.permutations import log_orders, permutation_p
from neighborprobe.analysis.units import Task, UndefinedError
from neighborprobe.stimuli.families import Codes, codes

PERMUTATIONS = 50_000
LEVEL = 0.05


@dataclass(frozen=True)
class WordBootstrap:
    """One set of resamples of a task's test words serves all its cells, so differences are paired.

    `correct` has shape (..., runs, test sentences), and accuracies are in percent.
    """

    task: Task
    seed: int

    @cached_property
    def _bootstrap(self) -> UnitBootstrap:
        return UnitBootstrap(codes(self.task.units[self.task.in_test]), self.seed)

    @cached_property
    def obstacle(self) -> str | None:
        """Why the task allows no such bootstrap, if it does not."""
        task = self.task
        if not task.in_test.any():
            return "no test sentence has the word"
        try:
            words = pd.Series(task.lemmas[task.in_test]).groupby(task.labels[task.in_test]).transform("nunique")
        except UndefinedError as reason:
            return str(reason)
        is_alone = len(self._bootstrap.sizes) == 1
        if task.is_identity:
            return "the test set has only one context" if is_alone else None
        # A rare label with a single word does not cost the interval.
        if (words == 1).mean() >= 0.5:
            return "a label has only one target word in the test set"
        return "the test words are all near-duplicates of each other" if is_alone else None

    @cached_property
    def _matched(self) -> tuple[Codes, Codes]:
        """For each test sentence: the first of its matched set, and whether the set has every label equally often."""
        pairs, labels = codes(self.task.pairs[self.task.in_test]), self.task.labels[self.task.in_test]
        counts = pd.Series(labels).groupby([pairs, labels]).transform("size").to_numpy()
        is_even = counts * len(self.task.label_names) == np.bincount(pairs)[pairs]
        return np.unique(pairs, return_index=True)[1][pairs], is_even

    def is_at_chance_by_design(self, predictions: Codes) -> bool:
        """Whether each run gives one answer to a whole matched set, as in a control cell. No word can change that.

        A test set whose size is no multiple of the number of labels ends in an incomplete set.
        """
        first, is_even = self._matched
        is_matched = is_even.any() and (~is_even).sum() < len(self.task.label_names)
        return bool(is_matched and (predictions == predictions[:, first]).all())

    def _seen(self, correct: NDArray[np.bool_], seed: int) -> Floats:
        means, runs = self._bootstrap.means(correct), correct.shape[-2]
        drawn = np.random.default_rng(seed).multinomial(runs, np.full(runs, 1 / runs), means.shape[-1])
        return np.clip(np.einsum("...kr,rk->...r", means, 100 * drawn / runs), 0, 100)

    def draws(self, correct: NDArray[np.bool_], seed: int) -> Floats:
        """Accuracies of resampled runs on resampled words."""
        return self._bootstrap.with_unseen(self._seen(correct, seed), 0, 100)

    def interval(self, draws: Floats) -> tuple[float, float]:
        low, high = limits(draws).round(9)
        return low, high

    def difference(self, first: NDArray[np.bool_], second: NDArray[np.bool_], seed: int) -> tuple[float, float]:
        """Newcombe's paired interval, from each side's own interval and how the two vary together.

        Differences of draws would have no width where both sides are at the ceiling.
        """
        seen = [self._seen(correct, seed + side) for side, correct in enumerate((first, second))]
        accuracies = [100 * correct.mean(axis=(-2, -1)) for correct in (first, second)]
        (fall, rise), (other_fall, other_rise) = (
            np.abs(limits(self._bootstrap.with_unseen(draws, 0, 100)) - accuracy)
            for draws, accuracy in zip(seen, accuracies, strict=True)
        )
        shared = np.minimum(correlation(*seen), 1)
        down, up = (
            np.sqrt((a - b) ** 2 + 2 * (1 - shared) * a * b) for a, b in ((fall, other_rise), (rise, other_fall))
        )
        return accuracies[0] - accuracies[1] - down, accuracies[0] - accuracies[1] + up


@dataclass(frozen=True)
class WordPermutations:
    """If a probe's answers owe nothing to a word's label, they score as well with the words' labels shuffled.

    Near-duplicates with one label count as one word. In an identity task the word is the label, so labels are
    shuffled among the distinct sentences.
    """

    task: Task
    seed: int

    @cached_property
    def _words(self) -> Codes:
        return codes(self.task.units[self.task.in_test], self.task.labels[self.task.in_test])

    @cached_property
    def _labels(self) -> Codes:
        return self.task.labels[self.task.in_test][np.unique(self._words, return_index=True)[1]]

    @property
    def smallest_p(self) -> float:
        return float(np.exp(-log_orders(self._labels)))

    @property
    def limit(self) -> str:
        return f"with {len(self._labels)} test words, no p can be under 1/{1 / self.smallest_p:.0f}"

    def p_value(self, predictions: Codes) -> float:
        """One-sided, for label numbers of shape (runs, test sentences)."""
        if self.smallest_p > LEVEL + 1e-9:
            raise UndefinedError(self.limit)
        classes = len(self.task.label_names)
        votes = np.bincount((self._words * classes + predictions).ravel(), minlength=len(self._labels) * classes)
        # Every word weighs the same, or always naming the label of the commoner words would pass for knowledge.
        shares = votes.reshape(-1, classes) / (len(predictions) * np.bincount(self._words)[:, None])
        return permutation_p(shares, self._labels, PERMUTATIONS, self.seed)


def holm(p_values: Floats) -> Floats:
    """Adjusted so that the chance of any false alarm stays below the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
