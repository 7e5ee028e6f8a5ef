"""A Bayesian bootstrap of a mean over few units, with room for one unit that the sample missed.

Resampling alone knows only the units at hand, so ten that are all right would prove an accuracy of 100%. Here one
more unit, at either end of the scale, gets its random weight like the others. For equal units that are wholly right
or wholly wrong, this gives the mid-p binomial interval. Leading axes of values are kept, as for simulations.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats

from neighborprobe.stimuli.families import Codes

Floats = NDArray[np.float64]
TAIL = 0.025
RESAMPLES = 4000
# For units that come by the hundred, as contexts do. Their intervals are narrow, and so is the resampling error.
CONTEXT_RESAMPLES, MANY_UNITS = 1000, 500


@dataclass(frozen=True)
class UnitBootstrap:
    """`units` numbers each row's unit from zero. Every row weighs the same in the mean."""

    units: Codes
    seed: int

    @cached_property
    def sizes(self) -> Codes:
        return np.bincount(self.units)

    @cached_property
    def count(self) -> float:
        """Kish's effective number of units, which is lower where a few have most of the rows."""
        return float(self.sizes.sum() ** 2 / (self.sizes**2).sum())

    @cached_property
    def _members(self) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(self.units)), (np.arange(len(self.units)), self.units)))

    @cached_property
    def _weights(self) -> Floats:
        """The weight of each of a unit's rows: (units, resamples)."""
        shape = len(self.sizes), CONTEXT_RESAMPLES if len(self.sizes) > MANY_UNITS else RESAMPLES
        weights = np.random.default_rng(self.seed).exponential(size=shape)
        return weights / (self.sizes @ weights)

    @cached_property
    def _unseen_weights(self) -> Floats:
        """Evenly spaced quantiles, once for each end of the scale, so that the ceiling has no resampling error."""
        half = self._weights.shape[1] // 2
        return np.repeat(stats.beta.ppf((np.arange(half) + 0.5) / half, 1, self.count), 2)

    def totals(self, values: NDArray[Any]) -> Floats:
        """From (..., rows) to (..., units)."""
        return np.reshape(values.reshape(-1, len(self.units)) @ self._members, (*values.shape[:-1], -1))

    def means(self, values: NDArray[Any]) -> Floats:
        """From (..., rows) to (..., resamples), over the units at hand."""
        return np.tensordot(self.totals(values), self._weights, 1)

    def with_unseen(self, means: Floats, lowest: Any, highest: Any) -> Floats:
        ends = np.where(np.arange(means.shape[-1]) % 2, highest, lowest)
        return np.asarray(means + self._unseen_weights * (ends - means))

    def margins(self, values: Floats) -> Floats:
        """The limits less the mean, for values with no known ends. The extreme units stand in for those.

        They add little to the spread, so the margins are widened as Student's are beside the normal ones.
        """
        own = self.totals(values) / self.sizes
        draws = self.with_unseen(self.means(values), own.min(-1, keepdims=True), own.max(-1, keepdims=True))
        return np.asarray(self._widening * (limits(draws) - values.mean(-1)))

    @cached_property
    def _widening(self) -> float:
        count = max(self.count, 2)
        # The root is the ratio of a mean's standard error to its spread under these weights.
        return float(stats.t.ppf(TAIL, count - 1) / stats.norm.ppf(TAIL) * np.sqrt((count + 1) / (count - 1)))


def limits(draws: Floats) -> Floats:
    """From (..., resamples) to (2, ...)."""
    return np.quantile(draws, [TAIL, 1 - TAIL], axis=-1)


def correlation(first: Floats, second: Floats) -> Floats:
    """Along the last axis, and zero where a side does not vary."""
    first, second = (each - each.mean(-1, keepdims=True) for each in (first, second))
    spread = np.sqrt((first**2).mean(-1) * (second**2).mean(-1))
    return np.asarray((first * second).mean(-1) / np.where(spread > 1e-9, spread, np.inf))
