"""Numbers, names and lists as the report writes them."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def points(value: float, sentences: int, apart_from: Iterable[float] = ()) -> str:
    """A percentage or a difference of two, with no decimal that so few sentences cannot bear."""
    return rounded(value, 0 if sentences <= 100 else 1, (0, 100, *apart_from))


def rounded(value: float, decimals: int, apart_from: Sequence[float] = (0,)) -> str:
    """A value that is near one of `apart_from` gets the decimals that tell them apart: 99.96% is not 100%."""
    near = [mark for mark in apart_from if abs(value - mark) > 0.001]
    while decimals < 3 and any(round(value, decimals) == round(mark, decimals) for mark in near):
        decimals += 1
    text = f"{value:.{decimals}f}"
    return "" if math.isnan(value) else text.removeprefix("-") if float(text) == 0 else text


def plural(noun: str) -> str:
    """In a phrase, a bar marks the noun's end: "word| in sight"."""
    return noun.replace("|", "s") if "|" in noun else noun + ("es" if noun.endswith("ch") else "s")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun.replace('|', '') if count == 1 else plural(noun)}"


def part_of(count: int, total: int, noun: str) -> str:
    """As in "all 4 words", "none of 4 words" or "3 of 4 words"."""
    if total == 1:
        return f"the one {noun.replace('|', '')}" if count else f"0 of {counted(1, noun)}"
    if count == total == 2:
        return f"both {plural(noun)}"
    return f"{'all' if count == total else f'{count:,} of' if count else 'none of'} {counted(total, noun)}"


def quoted(name: str) -> str:
    return f"'{name}'"


def distinct(values: Iterable[Item]) -> list[Item]:
    return list(dict.fromkeys(values))


def listed(items: Iterable[str], at_most: int | None = None, last: str = "and") -> str:
    shown = list(items)
    if at_most and len(shown) > at_most + 1:
        shown[at_most:] = [f"{len(shown) - at_most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def layers(numbers: Iterable[int]) -> str:
    found = sorted(set(numbers))
    if len(found) > 2 and found[-1] - found[0] == len(found) - 1:
        return f"layers {found[0]} to {found[-1]}"
    return f"layer{'s' * (len(found) > 1)} {listed(map(str, found))}"


def one_line(text: str) -> str:
    """A terminal would obey the control characters in a user's label."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)
