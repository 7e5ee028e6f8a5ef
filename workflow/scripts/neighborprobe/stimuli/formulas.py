"""The formulas in which a SyntaxGym suite states its predictions (Gauthier et al. 2020), and their verdicts.

`(6;%match%) < (6;%mismatch%)` says that region 6 is less surprising in the condition `match` than in `mismatch`.

    formula    = comparison, {"&", comparison} | comparison, {"|", comparison}
    comparison = sum, [("<" | ">" | "="), sum]
    sum        = term, {("+" | "-"), term}
    term       = region | number | ("+" | "-"), term | "(", formula, ")" | "[", formula, "]"
"""

import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import NamedTuple

from neighborprobe.storage.sentences import Sentences, Suite

_REGION = re.compile(r"\(\s*(\d+|\*)\s*;\s*%([^%]+)%\s*\)")
_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_TOKEN = re.compile(rf"{_REGION.pattern}|{_NUMBER.pattern}|\S")
_CLOSING = {"(": ")", "[": "]"}
# In bits.
EQUAL_WITHIN = 1e-3
MAX_TOKENS = 2_000
MAX_DEPTH = 50

ARITHMETIC = {"+": operator.add, "-": operator.sub}
COMPARISONS = {"<": operator.lt, ">": operator.gt, "=": lambda left, right: abs(left - right) <= EQUAL_WITHIN}
CONNECTIVES = {"&": operator.and_, "|": operator.or_}


class Region(NamedTuple):
    """A formula's reference to a region of one condition. The number None stands for `*`: all regions together."""

    number: int | None
    condition: str


class _Part(NamedTuple):
    """A parsed part of a formula, which is a number unless it `is_claim`."""

    value: Callable[[Mapping[Region, float]], float]
    is_claim: bool = False


class Formula:
    """A parsed prediction. A text that is none raises a `ValueError`, which says what is wrong."""

    def __init__(self, text: str) -> None:
        self.regions: list[Region] = []
        self._tokens = list(_TOKEN.finditer(text))
        self._at = self._depth = 0
        if len(self._tokens) > MAX_TOKENS:
            raise ValueError(f"it has more than {MAX_TOKENS:,} parts. Make several predictions of it")
        self._whole = self._formula()
        if self._next:
            raise self._expected("the end, or one of + - & |")
        if not self._whole.is_claim:
            raise ValueError("it compares nothing. Use <, > or =")
        if not self.regions:
            raise ValueError("it names no region. Write one as in (2;%condition%)")

    def holds(self, surprisal: Mapping[tuple[int, str], float]) -> bool | None:
        """Judge an item by the surprisal of each region's number and condition; None if one that counts has none."""
        values = {}
        for region in self.regions:
            found = [
                bits
                for (number, condition), bits in surprisal.items()
                if condition == region.condition and region.number in (None, number)
            ]
            if not found or any(map(math.isnan, found)):
                return None
            values[region] = sum(found)
        return bool(self._whole.value(values))

    @property
    def _next(self) -> str:
        return self._tokens[self._at][0] if self._at < len(self._tokens) else ""

    def _take(self) -> str:
        token = self._next
        self._at += 1
        return token

    def _expected(self, what: str) -> ValueError:
        if not self._next:
            return ValueError(f"it ends too early. Expected {what}")
        return ValueError(f"found {self._next!r} at character {self._tokens[self._at].start() + 1}. Expected {what}")

    def _formula(self) -> _Part:
        parts, signs = [self._comparison()], set()
        while self._next in CONNECTIVES:
            signs.add(self._take())
            parts.append(self._comparison())
        if not signs:
            return parts[0]
        if len(signs) > 1:
            raise ValueError("it mixes & and |. Show with brackets which comes first")
        sign = signs.pop()
        if not all(part.is_claim for part in parts):
            raise ValueError(f"{sign} has a number on one side. Put a comparison on each")
        return _Part(lambda values: reduce(CONNECTIVES[sign], (part.value(values) for part in parts)), is_claim=True)

    def _comparison(self) -> _Part:
        left = self._sum()
        if self._next not in COMPARISONS:
            return left
        sign, right = self._take(), self._sum()
        _check_numbers(sign, [left, right])
        return _Part(lambda values: COMPARISONS[sign](left.value(values), right.value(values)), is_claim=True)

    def _sum(self) -> _Part:
        first, rest = self._term(), []
        while self._next in ARITHMETIC:
            sign, term = self._take(), self._term()
            _check_numbers(sign, [first, term])
            rest.append((ARITHMETIC[sign], term))

        def total(values: Mapping[Region, float]) -> float:
            result = first.value(values)
            for operation, term in rest:
                result = operation(result, term.value(values))
            return result

        return _Part(total) if rest else first

    def _term(self) -> _Part:
        if found := _REGION.fullmatch(self._next):
            self._take()
            region = Region(None if found[1] == "*" else int(found[1]), found[2].strip())
            self.regions.append(region)
            return _Part(lambda values: values[region])
        if _NUMBER.fullmatch(self._next):
            number = float(self._take())
            return _Part(lambda values: number)
        if self._next not in (*ARITHMETIC, *_CLOSING):
            raise self._expected("a number, a bracket, or a region as in (2;%condition%)")
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep. Remove some brackets")
        part = self._signed() if self._next in ARITHMETIC else self._bracketed()
        self._depth -= 1
        return part

    def _signed(self) -> _Part:
        sign, term = self._take(), self._term()
        _check_numbers(sign, [term])
        return _Part(lambda values: ARITHMETIC[sign](0, term.value(values)))

    def _bracketed(self) -> _Part:
        closing, inner = _CLOSING[self._take()], self._formula()
        if self._next != closing:
            raise self._expected(f"{closing!r}. A region is written as in (2;%condition%)")
        self._take()
        return inner


def _check_numbers(sign: str, parts: Iterable[_Part]) -> None:
    if any(part.is_claim for part in parts):
        raise ValueError(f"{sign} has a comparison on one side, but needs numbers. Join comparisons with & or |")


class Verdict(NamedTuple):
    """Whether one prediction holds for one item."""

    suite: str
    item: str
    prediction: int  # its place in the suite, from 1
    correct: bool | None  # None if a region that it needs has no surprisal


def verdicts(sentences: Sentences, surprisal: Iterable[Iterable[float]]) -> Iterator[Verdict]:
    """Judge each item of a table of suites by each prediction of its suite.

    `surprisal` has a row for each sentence, with the regions of that sentence's suite in their order. Any further
    columns, which a suite with more regions needs, are passed over.
    """
    suites: dict[str, Suite] = {}
    items: defaultdict[tuple[str, str], dict[tuple[int, str], float]] = defaultdict(dict)
    for row, by_region in zip(range(len(sentences)), surprisal, strict=True):
        suite = sentences.suite(row)
        suites[suite.name] = suite
        for number, bits in zip(suite.regions, by_region, strict=False):
            items[suite.name, sentences.columns["item"][row]][number, sentences.columns["condition"][row]] = float(bits)
    formulas = {name: list(map(Formula, suite.predictions)) for name, suite in suites.items()}
    for (name, item), of_item in items.items():
        for prediction, formula in enumerate(formulas[name], 1):
            yield Verdict(name, item, prediction, formula.holds(of_item))
