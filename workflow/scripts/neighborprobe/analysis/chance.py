"""What guessing gives, and whether a probe does better. Accuracies are in percent."""

from functools import lru_cache
from itertools import chain, combinations

import numpy as np
from numpy.typing import NDArray
from scipy import special

from neighborprobe.analysis.intervals import Floats
from neighborprobe.analysis.task import Task, UndefinedError
from neighborprobe.reasons import Reason
from neighborprobe.stimuli.families import Codes, codes

LEVEL = 0.05
# Of a control cell that is truly at chance. A run of the paper has about 130 control cells.
FALSE_ALARM_RATE = 0.001
PERMUTATIONS = 50_000
LABELS_AT_ONCE = 1_000_000
# Two labels are dealt in every possible way up to this number of ways, which covers 20 units.
MOST_ENUMERATED = 200_000
# Scores that differ by less are ties.
ROUNDING = 1e-9


def majority_share(test_labels: NDArray[np.str_]) -> float:
    """Return chance, wherever that word is used: the best accuracy that is possible without seeing the sentences."""
    if not len(test_labels):
        return np.nan
    return 100 * float(np.unique(test_labels, return_counts=True)[1].max()) / len(test_labels)


def chance_range(test_labels: NDArray[np.str_], classes: int) -> tuple[float, float]:
    """Return the accuracies that guessing can give: from the rarest label's share to chance, with sampling error."""
    total = len(test_labels)
    shares = np.unique(test_labels, return_counts=True)[1] / total
    rarest = shares.min() if len(shares) == classes else 0
    # The quantiles of two binomial distributions.
    counts = np.arange(total + 1)
    low = np.argmax(special.bdtr(counts, total, rarest) >= FALSE_ALARM_RATE / 2)
    high = np.argmax(special.bdtrc(counts, total, shares.max()) <= FALSE_ALARM_RATE / 2)
    return 100 * float(low) / total, 100 * float(high) / total


def p_above_chance(accuracy: float, test_labels: NDArray[np.str_]) -> float:
    """Return how often a guesser at chance does as well, if the sentences are independent."""
    total = len(test_labels)
    right = int(np.ceil(accuracy * total / 100 - 1e-6))
    return float(special.bdtrc(right - 1, total, majority_share(test_labels) / 100))


def holm(p_values: Floats) -> Floats:
    """Adjust p-values so that the chance of any false alarm stays below the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


class WordPermutations:
    """A test of probes' answers. If they owe nothing to a word's label, they score as well with the labels shuffled.

    Near-duplicates with one label count as one word. In an identity task the word is the label, so labels are
    shuffled among the distinct sentences.
    """

    def __init__(self, task: Task, seed: int) -> None:
        self.task, self.seed = task, seed
        labels = task.labels[task.in_test]
        self._words = codes(task.units[task.in_test], labels)
        self._labels = labels[np.unique(self._words, return_index=True)[1]]

    @property
    def smallest_p(self) -> float:
        return float(np.exp(-_log_orders(self._labels)))

    @property
    def limit(self) -> str:
        """The note that says how small a p these words allow."""
        return Reason.TOO_FEW_WORDS.note(words=len(self._labels), orders=1 / self.smallest_p)

    def p_value(self, predictions: Codes) -> float:
        """Return the one-sided p for label numbers of shape (runs, test sentences)."""
        if not self.task.has_targets:
            raise UndefinedError(Reason.NO_TARGET.note())
        if self.smallest_p > LEVEL + 1e-9:
            raise UndefinedError(self.limit)
        classes = len(self.task.label_names)
        votes = np.bincount((self._words * classes + predictions).ravel(), minlength=len(self._labels) * classes)
        # Every word weighs the same, or always naming the label of the commoner words would pass for knowledge.
        shares = votes.reshape(-1, classes) / (len(predictions) * np.bincount(self._words)[:, None])
        return permutation_p(shares, self._labels, PERMUTATIONS, self.seed)


def _log_orders(labels: Codes) -> float:
    """Return the logarithm of the number of distinct ways to deal the labels."""
    return float(special.gammaln(len(labels) + 1) - special.gammaln(np.bincount(labels) + 1).sum())


def permutation_p(scores: Floats, labels: Codes, shuffles: int, seed: int) -> float:
    """Return how often shuffled labels score as well as the real ones.

    `scores` has the shape (units, classes), and gives what a unit scores under each label. The result is exact where
    that is cheap. Otherwise it comes from `shuffles`, or is an upper bound if that is below all that they can give.
    """
    present, labels = np.unique(labels, return_inverse=True)
    scores, units = scores[:, present], np.arange(len(labels))
    observed = scores[units, labels].sum() - ROUNDING
    if len(present) == 2 and _log_orders(labels) < np.log(MOST_ENUMERATED):
        rarer = np.bincount(labels).argmin()
        gains = (scores[:, rarer] - scores[:, 1 - rarer])[_subsets(len(labels), int((labels == rarer).sum()))]
        return float((scores[:, 1 - rarer].sum() + gains.sum(axis=0) >= observed).mean())
    if (bound := tail_bound(scores, labels)) < 1 / (shuffles + 1):
        return bound
    rng, as_good = np.random.default_rng(seed), 0
    at_once = max(1, LABELS_AT_ONCE // len(labels))
    for done in range(0, shuffles, at_once):
        shuffled = rng.permuted(np.tile(labels, (min(at_once, shuffles - done), 1)), axis=1)
        as_good += int((scores[units, shuffled].sum(axis=1) >= observed).sum())
    return (as_good + 1) / (shuffles + 1)


@lru_cache(maxsize=4)
def _subsets(units: int, size: int) -> NDArray[np.intp]:
    """Return every choice of `size` among the units, in the shape (size, subsets)."""
    return np.fromiter(chain.from_iterable(combinations(range(units), size)), np.intp).reshape(-1, size).T.copy()


def tail_bound(scores: Floats, labels: Codes) -> float:
    """Return Chernoff's bound on `permutation_p`. Every label must occur.

    The sum over all orders is part of a sum over all labellings, which factors by unit. Any slope and offsets give a
    true bound, so the search for the lowest need not converge.
    """
    # It is slow to import, and most jobs that import this module test nothing.
    from scipy.optimize import minimize

    own, counts = scores[np.arange(len(labels)), labels], np.bincount(labels)

    def exponent(parameters: Floats) -> tuple[float, Floats]:
        slope, offsets = parameters[0], parameters[1:]
        logits = slope * scores + offsets
        weights = special.softmax(logits, axis=1)
        value = special.logsumexp(logits, axis=1).sum() - slope * own.sum() - offsets @ counts
        return value, np.r_[(weights * scores).sum() - own.sum(), weights.sum(axis=0) - counts]

    ranges = [(0, None)] + [(None, None)] * len(counts)
    lowest = minimize(exponent, np.r_[1, np.log(counts)], jac=True, bounds=ranges, method="L-BFGS-B").fun
    return float(np.exp(np.clip(lowest - _log_orders(labels), -700, 0)))
