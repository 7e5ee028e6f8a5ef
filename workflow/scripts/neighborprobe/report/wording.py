"""How the report writes numbers, names, lists and values with their intervals."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from typing import TypeVar

Item = TypeVar("Item")
# The tables have three decimals, so values that are closer than this count as equal.
ROUNDING = 0.001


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
    return f"{noun}es" if noun.endswith("ch") else f"{noun}s"


def counted(count: int, noun: str) -> str:
    """Write "1 word" or "1,200 words"."""
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def part_of(count: int, total: int, noun: str) -> str:
    """Write "all 4 words", "none of 4 words", "3 of 4 words" or the like."""
    if total == 1:
        return f"the one {noun}" if count else f"0 of {counted(1, noun)}"
    if count == total:
        return f"both {plural(noun)}" if total == 2 else f"all {counted(total, noun)}"
    if count == 0:
        return f"none of {counted(total, noun)}"
    return f"{count:,} of {counted(total, noun)}"


def quoted(text: str) -> str:
    return f"\N{LEFT DOUBLE QUOTATION MARK}{text}\N{RIGHT DOUBLE QUOTATION MARK}"


def capitalized(text: str) -> str:
    """Raise a text's first letter, and leave the others as they are."""
    return text[:1].upper() + text[1:]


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


def layers_among(found: Collection[int], measured: Sequence[int]) -> str:
    """Say which of the measured layers some are: "in every layer", "up to layer 5", "in layers 1 and 3 to 6".

    It is empty if only one layer was measured.
    """
    if len(measured) == 1:
        return ""
    stretches = [list(own) for is_found, own in groupby(measured, found.__contains__) if is_found]
    first, last = stretches[0][0], stretches[-1][-1]
    if len(found) == len(measured):
        return "in every layer"
    if len(stretches) == 1 and len(found) > 2 and first == measured[0]:
        return f"up to layer {last}"
    if len(stretches) == 1 and len(found) > 2 and last == measured[-1]:
        return f"from layer {first} on"
    if len(stretches) > 3:
        return f"in {len(found)} of {len(measured)} layers"
    parts = [part for own in stretches for part in ([f"{own[0]} to {own[-1]}"] if len(own) > 2 else map(str, own))]
    return f"in {'layers' if len(found) > 1 else 'layer'} {listed(parts)}"


def span(values: Collection[float], unit: str = "%") -> str:
    """Write the range of some percentages or points in whole numbers, as "90 to 100%". 99.7 does not become 100."""
    low, high = (rounded(end(values), 0, (0, 100)) for end in (min, max))
    return f"{low}{unit}" if low == high else f"{low} to {high}{unit}"


def with_interval(value: float, low: float, high: float, unit: str = "%", decimals: int = 0) -> str:
    """Write a value with its interval, as "94% (74 to 99.7)"."""
    text, *limits = (rounded(each, decimals, (0, 100)) for each in (value, low, high))
    return f"{text}{unit} ({'no interval' if math.isnan(low) else ' to '.join(limits)})"
