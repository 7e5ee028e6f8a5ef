"""How the report writes numbers, names, lists and values with their intervals."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")
# The tables have three decimals, so values that are closer than this count as equal.
ROUNDING = 0.001


class Finding(NamedTuple):
    """One or more sentences about a task."""

    task: str
    text: str


def points(value: float, sentences: int, apart_from: Iterable[float] = ()) -> str:
    """Write a percentage or a difference of two, with one decimal only if it rests on more than 100 sentences."""
    return rounded(value, 0 if sentences <= 100 else 1, (0, 100, *apart_from))


def rounded(value: float, decimals: int, apart_from: Sequence[float] = (0,)) -> str:
    """Write a number, with more decimals if it would look like one of `apart_from`: 99.96% is not 100%."""
    if math.isnan(value):
        return ""
    others = [mark for mark in apart_from if abs(value - mark) > ROUNDING]
    # Texts are compared, since `round` takes a numpy float such as 0.005 to another neighbor than formatting does.
    while decimals < 3 and any(f"{value:z.{decimals}f}" == f"{mark:z.{decimals}f}" for mark in others):
        decimals += 1
    return f"{value:z.{decimals}f}"


def plural(noun: str) -> str:
    """Return a noun's plural. In a phrase, a bar marks the noun's end: "word| in sight"."""
    if "|" in noun:
        return noun.replace("|", "s")
    return f"{noun}es" if noun.endswith("ch") else f"{noun}s"


def counted(count: int, noun: str) -> str:
    """Write "1 word" or "1,200 words"."""
    return f"{count:,} {noun.replace('|', '') if count == 1 else plural(noun)}"


def part_of(count: int, total: int, noun: str) -> str:
    """Write "all 4 words", "none of 4 words", "3 of 4 words" or the like."""
    if total == 1:
        return f"the one {noun.replace('|', '')}" if count else f"0 of {counted(1, noun)}"
    if count == total:
        return f"both {plural(noun)}" if total == 2 else f"all {counted(total, noun)}"
    if count == 0:
        return f"none of {counted(total, noun)}"
    return f"{count:,} of {counted(total, noun)}"


def quoted(name: str) -> str:
    return f"'{name}'"


def distinct(values: Iterable[Item]) -> list[Item]:
    """Return each value once, in the order in which they first occur."""
    return list(dict.fromkeys(values))


def listed(items: Iterable[str], at_most: int | None = None, last: str = "and") -> str:
    """Write "a, b and c". A long list ends in "and 5 more" after `at_most` items."""
    shown = list(items)
    if at_most and len(shown) > at_most + 1:
        shown[at_most:] = [f"{len(shown) - at_most:,} more"]
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}"


def layers(numbers: Iterable[int]) -> str:
    """Write "layer 3", "layers 0 and 12" or "layers 0 to 12"."""
    found = sorted(set(numbers))
    if len(found) > 2 and found[-1] - found[0] == len(found) - 1:
        return f"layers {found[0]} to {found[-1]}"
    return f"{'layers' if len(found) > 1 else 'layer'} {listed(map(str, found))}"


def one_line(text: str) -> str:
    """Replace control characters with spaces, since a terminal would obey those in a user's label."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


def effect_with_interval(value: float, low: float, high: float, score_name: str) -> str:
    """Write an effect, or a difference of two, with its interval."""
    interval = "no interval" if math.isnan(low) else f"{rounded(low, 2)} to {rounded(high, 2)}"
    return f"{rounded(value, 2)} {score_name} ({interval})"


@dataclass(frozen=True)
class ReportedValue:
    """An accuracy or a difference of two, which prints as "94% (74 to 99.7)" or "+50 points (31 to 66)"."""

    value: float
    low: float  # of the interval over words; NaN if there is none
    high: float
    sentences: int  # how many it rests on, which decides the rounding
    chance: float | None  # None for a difference, which is judged against zero
    place: str = ""  # such as "'verb' in layer 9"
    fails_chance_test: bool = False

    @property
    def floor(self) -> float:
        """What the value must exceed."""
        return 0 if self.chance is None else self.chance

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    @property
    def is_above(self) -> bool:
        return self.low > self.floor + ROUNDING and not self.fails_chance_test

    @property
    def is_below(self) -> bool:
        return self.high < self.floor - ROUNDING

    @property
    def chance_text(self) -> str:
        return f"{points(self.floor, self.sentences)}%"

    def __str__(self) -> str:
        value, low, high = (points(each, self.sentences, [self.floor]) for each in (self.value, self.low, self.high))
        interval = f"{low} to {high}" if self.has_interval else "no interval"
        if self.chance is not None:
            return f"{value}% ({interval})"
        sign = "+" if self.value > 0 else ""
        return f"{sign}{value} points ({interval})"


def highest(values: Sequence[ReportedValue]) -> ReportedValue:
    return max(values, key=lambda each: each.value)


def spread(values: Sequence[ReportedValue], with_chance: bool = False, at: str = "at") -> str:
    """Write the lowest and the highest value with their places. Of equal ones, take that with the weakest evidence."""

    def with_place(each: ReportedValue) -> str:
        text = f"{each} {at} {each.place}"
        return f"{text} (chance: {each.chance_text})" if with_chance else text

    lowest, top = min(values, key=lambda each: (each.value, each.low)), highest(values)
    if len(values) == 1:
        return f"with {with_place(top)}"
    if lowest.value == top.value:
        return f"such as {with_place(lowest)}"
    return f"from {with_place(lowest)} to {with_place(top)}"
