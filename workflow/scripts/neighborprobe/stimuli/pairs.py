"""Checks of a dataset's expected words, and of the pairs whose rows are each other's source."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from neighborprobe.errors import InputError
from neighborprobe.formats.blanks import BLANK
from neighborprobe.stimuli.rows import Row

logger = logging.getLogger(__name__)


def check_expected_words(rows: Sequence[Row]) -> None:
    for row in rows:
        if (row.expected is None) != (rows[0].expected is None):
            has, lacks = (row, rows[0]) if row.expected else (rows[0], row)
            raise InputError(
                f"{lacks.place}: there is no column 'expected', as there is for {has.place}. Give it to both files."
            )
        if row.expected and row.expected == row.foil:
            raise InputError(
                f"{row.place}: the foil is the expected word, {row.foil!r}. Give another word as the foil."
            )
    lacking = [row for row in rows if row.expected and BLANK not in row.sentence]
    if 0 < len(lacking) < len(rows):
        logger.warning(
            f"{lacking[0].place}: the sentence has no blank ({BLANK}), like {len(lacking):,} of {len(rows):,} rows. "
            "There the expected word is taken to come next. Add the blank if it stands elsewhere."
        )


def checked_pairs(rows: Sequence[Row]) -> list[Row]:
    """The rows with a `pair` if they have expected words. No value of it is on both sides of the split."""
    if rows[0].expected is None:
        return list(rows)
    members: defaultdict[tuple[str | None, str], list[Row]] = defaultdict(list)
    for row in rows:
        if row.pair:
            members[row.split, row.pair].append(row)
    sides = Counter(name for _, name in members)
    for (split, name), pair in members.items():
        if len(pair) == 1:
            where = f" in the {split} split" if sides[name] > 1 else ""
            raise InputError(f"{pair[0].place}: the pair {name!r} has no other row{where}. Add one, or empty the cell.")
        _check_pair(name, pair)
    # Each side may number its pairs from one.
    is_reused = max(sides.values(), default=0) > 1
    return [replace(row, pair=f"{row.split} {row.pair}" if row.pair and is_reused else row.pair or "") for row in rows]


def _check_pair(name: str, pair: list[Row]) -> None:
    first: dict[str, Row] = {}
    for row in pair:
        if (other := first.setdefault(row.label, row)) is not row:
            raise InputError(
                f"{row.place}: the pair {name!r} has the label {row.label!r} twice (also {other.place}). "
                "A pair needs different labels, one row for each. Correct the label or the pair."
            )
    expecting = Counter(row.expected for row in pair)
    for row in pair:
        if (count := expecting[row.foil]) != 1:
            raise InputError(
                f"{row.place}: {count} rows of the pair {name!r} expect this row's foil, {row.foil!r}. "
                "Exactly one must, since it is this row's source. Correct the foil or the pair."
            )
