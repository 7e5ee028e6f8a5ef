"""How often shuffled labels score as well as the real ones.

`scores` has shape (units, classes), and gives what a unit scores under each label.
"""

from functools import lru_cache
from itertools import chain, combinations

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from neighborprobe.analysis.bootstrap import Floats
from neighborprobe.stimuli.families import Codes

LABELS_AT_ONCE = 1_000_000
# Two labels are dealt in every possible way up to this number of ways, which covers 20 units.
MOST_ENUMERATED = 200_000
# Scores that differ by less are ties.
ROUNDING = 1e-9


def log_orders(labels: Codes) -> float:
    """Of the number of distinct ways to deal the labels."""
    return float(special.gammaln(len(labels) + 1) - special.gammaln(np.bincount(labels) + 1).sum())


def permutation_p(scores: Floats, labels: Codes, shuffles: int, seed: int) -> float:
    """Exact where that is cheap. Otherwise from `shuffles`, or an upper bound if that is below all they can give."""
    present, labels = np.unique(labels, return_inverse=True)
    scores, units = scores[:, present], np.arange(len(labels))
    observed = scores[units, labels].sum() - ROUNDING
    if len(present) == 2 and log_orders(labels) < np.log(MOST_ENUMERATED):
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
    """(size, subsets)."""
    return np.fromiter(chain.from_iterable(combinations(range(units), size)), np.intp).reshape(-1, size).T.copy()


def tail_bound(scores: Floats, labels: Codes) -> float:
    """Chernoff's bound on p. Every label must occur.

    The sum over all orders is part of a sum over all labellings, which factors by unit. Any slope and offsets give a
    true bound, so the search for the lowest need not converge.
    """
    own, counts = scores[np.arange(len(labels)), labels], np.bincount(labels)

    def exponent(parameters: Floats) -> tuple[float, Floats]:
        slope, offsets = parameters[0], parameters[1:]
        logits = slope * scores + offsets
        weights = special.softmax(logits, axis=1)
        value = special.logsumexp(logits, axis=1).sum() - slope * own.sum() - offsets @ counts
        return value, np.r_[(weights * scores).sum() - own.sum(), weights.sum(axis=0) - counts]

    ranges = [(0, None)] + [(None, None)] * len(counts)
    lowest = optimize.minimize(exponent, np.r_[1, np.log(counts)], jac=True, bounds=ranges, method="L-BFGS-B").fun
    return float(np.exp(np.clip(lowest - log_orders(labels), -700, 0)))
