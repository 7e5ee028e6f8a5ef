"""Arithmetic on accuracies that carries their 95% intervals along.

A summary gives each cell's interval, but not how cells vary together. So each step errs on the wide side: the cells of
a mean count as moving together, and the two sides of a difference as independent, although shared words tend to move
them alike. Where a cell has no interval, the limits are NaN and stay so.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Bounded:
    """One value or several, in percent or in points, with the limits of each."""

    value: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]

    @property
    def has_interval(self) -> bool:
        return not np.isnan(self.low).any()

    def mean(self) -> "Bounded":
        return Bounded(self.value.mean(keepdims=True), self.low.mean(keepdims=True), self.high.mean(keepdims=True))

    def __sub__(self, other: "Bounded") -> "Bounded":
        """Subtract, with Newcombe's limits for independent sides."""
        value = self.value - other.value
        below = np.hypot(self.value - self.low, other.high - other.value)
        above = np.hypot(self.high - self.value, other.value - other.low)
        return Bounded(value, value - below, value + above)

    def __abs__(self) -> "Bounded":
        nearest_to_zero = np.maximum(np.maximum(self.low, -self.high), 0)
        return Bounded(np.abs(self.value), nearest_to_zero, np.maximum(-self.low, self.high))

    def __str__(self) -> str:
        """Write a single value, with its interval unless it has none or is exact."""
        value, low, high = self.value.item(), self.low.item(), self.high.item()
        return f"{value:z.1f} ({low:z.1f} to {high:z.1f})" if high > low else f"{value:z.1f}"


def exactly(value: float) -> Bounded:
    """Return a constant, such as a threshold."""
    return Bounded(*np.full((3, 1), float(value)))


def lowest(*parts: Bounded) -> Bounded:
    """Return the lowest of all these values, which lies between the lowest of their lower and of their upper limits."""
    return Bounded(*_stacked(parts).min(axis=1, keepdims=True))


def highest(*parts: Bounded) -> Bounded:
    return Bounded(*_stacked(parts).max(axis=1, keepdims=True))


def _stacked(parts: tuple[Bounded, ...]) -> NDArray[np.float64]:
    """Return the values, lower limits and upper limits, in the shape (3, values)."""
    return np.hstack([[part.value, part.low, part.high] for part in parts])
