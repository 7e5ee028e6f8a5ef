"""The kinds of test that stand for the paper's claims. Each says in words, as its `test`, what it checks.

A test names two figures, and holds if the first exceeds the second. Its thresholds stand for the paper's words.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neighborprobe.config.release import POSITIONS

# In points: what counts as a difference, as the same, and as chance (released test sets are not quite balanced).
GAP = 3
SIMILAR = 5
CHANCE_BAND = 10

ALL = " ".join(POSITIONS)

# A function from the fields of `Accuracies` to their values.
Read = Callable[..., np.ndarray]


class Accuracies(NamedTuple):
    """Some cells of a summary table: those of the tasks `{prefix}_{feature}`, at some positions."""

    prefix: str
    features: str  # with spaces between them
    at: str  # the positions, likewise
    other: str = ""  # an encoder in place of the claim's own, or a classifier in place of mlp1024


class Claim(NamedTuple):
    """What a section of the paper says of some encoders. It holds if the first of its `figures` is the larger."""

    section: int
    claim: str
    test: str
    encoders: tuple[str, ...]
    figures: Callable[[Read], tuple[float, float]]
    sides: Callable[[Read], tuple[float, ...]] | None = None  # the accuracies that it contrasts, if it does


def at_least(section: int, claim: str, encoders: tuple[str, ...], bound: float, cells: Accuracies) -> Claim:
    test = f"the lowest of {_name(cells)} is above {bound}"
    return Claim(section, claim, test, encoders, lambda read: (read(*cells).min(), bound))


def exceeds(section: int, claim: str, encoders: tuple[str, ...], high: Accuracies, low: Accuracies) -> Claim:
    def sides(read: Read) -> tuple[float, float]:
        return read(*high).mean(), read(*low).mean()

    test = f"the mean of {_name(high)} less that of {_name(low)} is above {GAP}"
    return Claim(section, claim, test, encoders, lambda read: (np.subtract(*sides(read)), GAP), sides)


def below(section: int, claim: str, encoders: tuple[str, ...], bound: float, cells: Accuracies) -> Claim:
    test = f"{bound} is above the mean of {_name(cells)}"
    return Claim(section, claim, test, encoders, lambda read: (bound, read(*cells).mean()))


def uniform(section: int, claim: str, encoders: tuple[str, ...], cells: Accuracies) -> Claim:
    test = f"{SIMILAR} is above the mean absolute distance of {_name(cells)} from their mean"
    return Claim(section, claim, test, encoders, lambda read: (SIMILAR, np.abs(_centred(read(*cells))).mean()))


def same_shape(section: int, claim: str, encoders: tuple[str, ...], one: Accuracies, two: Accuracies) -> Claim:
    def distance(read: Read) -> float:
        return float(np.abs(_centred(read(*one) - read(*two))).mean())

    test = f"{SIMILAR} is above the mean absolute difference of {_name(one)} and {_name(two)}, each less its mean"
    return Claim(section, claim, test, encoders, lambda read: (SIMILAR, distance(read)))


def _centred(accuracies: np.ndarray) -> np.ndarray:
    return accuracies - accuracies.mean()


def ranks(section: int, claim: str, encoders: tuple[str, ...], high: Accuracies, low: Accuracies) -> Claim:
    def means(read: Read, cells: Accuracies) -> list[float]:
        return [read(*cells._replace(features=feature)).mean() for feature in cells.features.split()]

    def sides(read: Read) -> tuple[float, float]:
        return min(means(read, high)), max(means(read, low))

    test = f"each feature's mean in {_name(high)} is above each one's in {_name(low)}"
    return Claim(section, claim, test, encoders, sides, sides)


def alike(section: int, claim: str, encoders: tuple[str, ...], one: Accuracies, two: Accuracies) -> Claim:
    test = f"{SIMILAR} is above the mean absolute difference of {_name(one)} and {_name(two)}"
    return Claim(section, claim, test, encoders, lambda read: (SIMILAR, np.abs(read(*one) - read(*two)).mean()))


def at_chance(section: int, claim: str, encoders: tuple[str, ...], chance: float, cells: Accuracies) -> Claim:
    test = f"{CHANCE_BAND} is above the largest distance of {_name(cells)} from {chance:.0f}"
    return Claim(section, claim, test, encoders, lambda read: (CHANCE_BAND, np.abs(read(*cells) - chance).max()))


def _name(cells: Accuracies) -> str:
    where = "all positions" if cells.at == ALL else cells.at.replace(" ", ", ")
    name = f"{cells.prefix} ({cells.features.replace(' ', ', ')}) at {where}"
    return f"{name} with {cells.other}" if cells.other else name
