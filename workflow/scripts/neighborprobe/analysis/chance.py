"""What guessing gives, and whether a probe does better. Accuracies are in percent."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from neighborprobe.analysis.intervals import LEVEL, Estimate, Floats, Sample, p_value
from neighborprobe.stimuli.families import Codes

# Of a control cell that is truly at chance. A run of the paper has about 130 control cells.
FALSE_ALARM_RATE = 0.001


def majority_share(test_labels: NDArray[np.str_]) -> float:
    """Return chance, wherever that word is used: the best accuracy that is possible without seeing the sentences."""
    if not len(test_labels):
        return np.nan
    return 100 * float(np.unique(test_labels, return_counts=True)[1].max()) / len(test_labels)


def p_above_chance(sample: Sample, accuracy: Estimate) -> float:
    """Return the p of a cell's accuracy against chance on its own sentences, or NaN if it has no interval.

    It is two-sided, like the interval, and 1 for an accuracy that does not exceed chance.
    """
    if np.isnan(accuracy.low):
        return np.nan
    chance = majority_share(sample.task.test_labels[sample.rows])
    # A control cell can exceed chance only by the incomplete matched sets of its folds.
    return 1.0 if sample.is_fixed or accuracy.value <= chance else p_value(accuracy, chance)


def is_above_chance(sample: Sample, accuracy: Estimate) -> bool | None:
    """Give the verdict on a cell: whether its whole interval over words lies above chance. None if it has none."""
    p = p_above_chance(sample, accuracy)
    return None if np.isnan(p) else p < LEVEL


def chance_range(test_labels: NDArray[np.str_], classes: int, folds: Codes | None = None) -> tuple[float, float]:
    """Return the accuracies that guessing can give: from the rarest label's share to chance, with sampling error.

    Each fold has probes of its own, which may all guess their fold's rarest label, or its commonest. Several folds
    double the variance, as in `Sample.variance_factors`, and so count as half as many trials.
    """
    total, rarest, commonest = len(test_labels), 0, 0
    folds = np.zeros(total, dtype=np.int64) if folds is None else folds
    for fold in np.unique(folds):
        sizes = np.unique(test_labels[folds == fold], return_counts=True)[1]
        rarest += int(sizes.min()) if len(sizes) == classes else 0
        commonest += int(sizes.max())
    trials = total // 2 if len(np.unique(folds)) > 1 else total
    # The quantiles of two binomial distributions.
    counts = np.arange(trials + 1)
    low = np.argmax(special.bdtr(counts, trials, rarest / total) >= FALSE_ALARM_RATE / 2)
    high = np.argmax(special.bdtrc(counts, trials, commonest / total) <= FALSE_ALARM_RATE / 2)
    return 100 * float(low) / trials, 100 * float(high) / trials


def holm(p_values: Floats) -> Floats:
    """Adjust p-values so that the chance of any false alarm stays below the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
