"""Estimates with their intervals over words, and what may be said of several."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from neighborprobe.report.study import Row, Study, number
from neighborprobe.report.wording import counted, distinct, listed, part_of, points, quoted, rounded


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    baseline: float  # what it must exceed: chance for an accuracy, and 0 for a difference
    sentences: int
    unit: str
    place: str = ""
    is_vetoed: bool = False  # by a stricter test

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    @property
    def is_above(self) -> bool:
        # The tables are rounded.
        return self.low > self.baseline + 0.001 and not self.is_vetoed

    @property
    def is_below(self) -> bool:
        return self.high < self.baseline - 0.001

    def __str__(self) -> str:
        value, low, high = (points(each, self.sentences, [self.baseline]) for each in self[:3])
        sign = "+" * (self.unit != "%" and self.value > 0)
        return f"{sign}{value}{self.unit} ({f'{low} to {high}' if self.has_interval else 'no interval'})"

    @property
    def placed(self) -> str:
        return f"{self} at {self.place}"

    @property
    def chance(self) -> str:
        return f"{points(self.baseline, self.sentences)}%"


def accuracy(study: Study, row: Row, place: str = "") -> Estimate:
    value, low, high = (number(row, column) for column in ("accuracy", "word_ci_low", "word_ci_high"))
    return Estimate(value, low, high, study.chance(row), study.size(row), "%", place or quoted(row["position"]))


def difference(study: Study, row: Row, column: str, place: str = "", interval: str = "") -> Estimate:
    interval = interval or f"{column}_ci"
    value, low, high = (number(row, each) for each in (column, f"{interval}_low", f"{interval}_high"))
    return Estimate(value, low, high, 0, study.size(row), " points", place or quoted(row.get("position", "")))


def log_odds(row: Row, column: str, interval: str) -> str:
    value, low, high = (rounded(number(row, each), 2) for each in (column, f"{interval}_low", f"{interval}_high"))
    return f"{value} log-odds ({f'{low} to {high}' if low else 'no interval'})"


def highest(estimates: Sequence[Estimate]) -> Estimate:
    return max(estimates, key=lambda each: each.value)


def spread(estimates: Sequence[Estimate], with_chance: bool = False, at: str = "at") -> str:
    """The lowest and the highest. Of equal ones, that with the weakest evidence."""

    def shown(each: Estimate) -> str:
        return f"{each} {at} {each.place}" + f" (chance: {each.chance})" * with_chance

    lowest, top = min(estimates, key=lambda each: (each.value, each.low)), highest(estimates)
    if len(estimates) == 1:
        return f"with {shown(top)}"
    return f"such as {shown(lowest)}" if lowest.value == top.value else f"from {shown(lowest)} to {shown(top)}"


def verdict(estimates: Sequence[Estimate], subject: str, noun: str, *, names_the_rest: bool = True) -> str:
    """Where `subject` exceeds its baseline. A wide interval is never taken to show that nothing is there."""
    is_accuracy, chances = estimates[0].unit == "%", distinct(each.chance for each in estimates)
    with_chance = is_accuracy and len(chances) > 1
    floor = "zero" if not is_accuracy else "chance" if with_chance else f"chance ({chances[0]})"
    judged, above = [each for each in estimates if each.has_interval], [each for each in estimates if each.is_above]
    if not judged:
        return (
            f"{subject} was measured at {counted(len(estimates), noun)}, {spread(estimates, with_chance)}. "
            f"Without an interval over words it is not judged against {floor}."
        )
    if above:
        text = f"{subject} is above {floor} at {part_of(len(above), len(judged), noun)}, {spread(above, with_chance)}."
        rest = [each.place for each in judged if not each.is_above]
        text += f" That is not shown at {listed(rest, at_most=3, last='or')}." * bool(rest and names_the_rest)
    else:
        where = part_of(1, 1, noun) if len(judged) == 1 else f"any of the {counted(len(judged), noun)}"
        best = spread([highest(judged)], with_chance) + " the highest" * (len(judged) > 1)
        text = f"{subject} is not shown to be above {floor} at {where}, {best}."
    if not is_accuracy and (below := [each.place for each in judged if each.is_below]):
        text += f" It is below zero at {listed(below, at_most=3)}."
    if unjudged := [each.place for each in estimates if not each.has_interval]:
        text += f" There is no interval over words at {listed(unjudged, at_most=3)}."
    return text
