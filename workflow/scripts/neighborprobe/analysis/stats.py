"""Statistics, as pure and seeded functions. Accuracies are in percent."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

RESAMPLES = 10_000
# Of a control cell that is truly at chance. A run of the paper has about 130 control cells.
FALSE_ALARM_RATE = 0.001


def bootstrap_interval(accuracies: Sequence[float], seed: int) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the mean. One run gives an interval of no width."""
    if len(set(accuracies)) == 1 or np.isnan(accuracies[0]):
        return accuracies[0], accuracies[0]
    rng = np.random.default_rng(seed)
    result = stats.bootstrap((accuracies,), np.mean, n_resamples=RESAMPLES, batch=1000, method="percentile", rng=rng)
    return float(result.confidence_interval.low), float(result.confidence_interval.high)


def majority_share(test_labels: NDArray[np.str_]) -> float:
    """Chance, wherever the word is used: the best accuracy that one can reach without looking at the sentences."""
    if not len(test_labels):
        return np.nan
    return 100 * float(np.unique(test_labels, return_counts=True)[1].max()) / len(test_labels)


def p_above_chance(accuracy: float, test_labels: NDArray[np.str_]) -> float:
    """How often a guesser at chance does as well, if the sentences are independent."""
    total = len(test_labels)
    return float(stats.binom.sf(np.ceil(accuracy * total / 100 - 1e-6) - 1, total, majority_share(test_labels) / 100))


def chance_range(test_labels: NDArray[np.str_], classes: int) -> tuple[float, float]:
    """The accuracies that guessing can give: from the rarest label's share up to chance, and sampling error."""
    total = len(test_labels)
    shares = np.unique(test_labels, return_counts=True)[1] / total
    rarest = shares.min() if len(shares) == classes else 0
    low = stats.binom.ppf(FALSE_ALARM_RATE / 2, total, rarest)
    high = stats.binom.isf(FALSE_ALARM_RATE / 2, total, shares.max())
    return 100 * float(low) / total, 100 * float(high) / total
