"""The kinds of test that stand for the paper's claims. Each says in words, as its `test`, what it checks.

A test names two figures, and holds if the first exceeds the second. Its thresholds stand for the paper's words.
"""

from collections.abc import Callable
from typing import NamedTuple

from neighborprobe.config.release import POSITIONS
from neighborprobe.replication.bounds import Bounded, exactly, highest, lowest

# In points: what counts as a difference, as the same, and as chance (released test sets are not quite balanced).
GAP = 3
SIMILAR = 5
CHANCE_BAND = 10

ALL = " ".join(POSITIONS)

# A function from the fields of `Accuracies` to their values.
Read = Callable[..., Bounded]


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
    figures: Callable[[Read], tuple[Bounded, Bounded]]
    sides: Callable[[Read], tuple[Bounded, ...]] | None = None  # the accuracies that it contrasts, if it does
    at_chance: Accuracies | None = None  # the cells of which none may be above chance


def at_least(section: int, claim: str, encoders: tuple[str, ...], bound: float, cells: Accuracies) -> Claim:
    test = f"the lowest of {_name(cells)} is above {bound}"
    return Claim(section, claim, test, encoders, lambda read: (lowest(read(*cells)), exactly(bound)))


def exceeds(section: int, claim: str, encoders: tuple[str, ...], high: Accuracies, low: Accuracies) -> Claim:
    def sides(read: Read) -> tuple[Bounded, Bounded]:
        return read(*high).mean(), read(*low).mean()

    def figures(read: Read) -> tuple[Bounded, Bounded]:
        first, second = sides(read)
        return first - second, exactly(GAP)

    test = f"the mean of {_name(high)} less that of {_name(low)} is above {GAP}"
    return Claim(section, claim, test, encoders, figures, sides)


def below(section: int, claim: str, encoders: tuple[str, ...], bound: float, cells: Accuracies) -> Claim:
    test = f"{bound} is above the mean of {_name(cells)}"
    return Claim(section, claim, test, encoders, lambda read: (exactly(bound), read(*cells).mean()))


def uniform(section: int, claim: str, encoders: tuple[str, ...], cells: Accuracies) -> Claim:
    test = f"{SIMILAR} is above the mean absolute distance of {_name(cells)} from their mean"
    return Claim(section, claim, test, encoders, lambda read: (exactly(SIMILAR), _spread(read(*cells))))


def same_shape(section: int, claim: str, encoders: tuple[str, ...], one: Accuracies, two: Accuracies) -> Claim:
    test = f"{SIMILAR} is above the mean absolute difference of {_name(one)} and {_name(two)}, each less its mean"
    return Claim(section, claim, test, encoders, lambda read: (exactly(SIMILAR), _spread(read(*one) - read(*two))))


def _spread(accuracies: Bounded) -> Bounded:
    return abs(accuracies - accuracies.mean()).mean()


def ranks(section: int, claim: str, encoders: tuple[str, ...], high: Accuracies, low: Accuracies) -> Claim:
    def means(read: Read, cells: Accuracies) -> list[Bounded]:
        return [read(*cells._replace(features=feature)).mean() for feature in cells.features.split()]

    def sides(read: Read) -> tuple[Bounded, Bounded]:
        return lowest(*means(read, high)), highest(*means(read, low))

    test = f"each feature's mean in {_name(high)} is above each one's in {_name(low)}"
    return Claim(section, claim, test, encoders, sides, sides)


def alike(section: int, claim: str, encoders: tuple[str, ...], one: Accuracies, two: Accuracies) -> Claim:
    test = f"{SIMILAR} is above the mean absolute difference of {_name(one)} and {_name(two)}"
    return Claim(section, claim, test, encoders, lambda read: (exactly(SIMILAR), abs(read(*one) - read(*two)).mean()))


def at_chance(section: int, claim: str, encoders: tuple[str, ...], chance: float, cells: Accuracies) -> Claim:
    def figures(read: Read) -> tuple[Bounded, Bounded]:
        return exactly(CHANCE_BAND), highest(abs(read(*cells) - exactly(chance)))

    test = f"{CHANCE_BAND} is above the largest distance of {_name(cells)} from {chance:.0f}, and none is above chance"
    return Claim(section, claim, test, encoders, figures, at_chance=cells)


def _name(cells: Accuracies) -> str:
    where = "all positions" if cells.at == ALL else cells.at.replace(" ", ", ")
    name = f"{cells.prefix} ({cells.features.replace(' ', ', ')}) at {where}"
    return f"{name} with {cells.other}" if cells.other else name
