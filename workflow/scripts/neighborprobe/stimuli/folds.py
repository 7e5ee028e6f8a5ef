"""Folds for cross-validation: how families of rows are dealt to them, whatever the source of the sentences."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from neighborprobe.config.tasks import MOST_FOLDS
from neighborprobe.storage.files import derive_seed
from neighborprobe.storage.sentences import Sentences

logger = logging.getLogger(__name__)

# With more than this share of the rows in one fold, most rows would be tested by probes that were trained on few.
LARGEST_FOLD = 0.75
# A cell of a user's own column of folds.
FOLD_NUMBER = re.compile(r"(?:fold[ _-]?)?(\d{1,9})(?:\.0)?", re.IGNORECASE)


def deal_folds(
    families: Sequence[str], kinds: Iterable[Iterable[Hashable]], sizes: Sequence[int], seed: int
) -> list[int]:
    """Return a fold for each row. No family is divided, and the order of the rows does not matter.

    Args:
        families: The name of each row's family.
        kinds: For each row, what it has that every fold should have its share of, such as its label.
        sizes: The proportions in which the folds share the rows.
        seed: Decides the order of families of one size.
    """
    members: defaultdict[str, Counter[Hashable]] = defaultdict(Counter)
    totals: Counter[Hashable] = Counter()
    for family, own in zip(families, map(list, kinds), strict=True):
        members[family].update(own)
        totals.update(own)
    loads: list[Counter[Hashable]] = [Counter() for _ in sizes]
    filled = [0] * len(sizes)

    def cost(fold: int, counts: Counter[Hashable]) -> tuple[int, float, float]:
        """Prefer a fold that lacks these kinds, then one that is furthest from its share of them, then a small one."""
        load = loads[fold]
        crowding = math.fsum((load[kind] + count / 2) * count / totals[kind] for kind, count in counts.items())
        return sum(kind in load for kind in counts), crowding / sizes[fold], filled[fold] / sizes[fold]

    def priority(family: str) -> tuple[float, int]:
        """Families with much of some kind come first, so that the small ones can even out what they leave."""
        return -max(count / totals[kind] for kind, count in members[family].items()), derive_seed(seed, "fold", family)

    fold_of = {}
    for family in sorted(members, key=priority):
        counts = members[family]
        _, fold = min((cost(fold, counts), fold) for fold in range(len(sizes)))
        fold_of[family] = fold
        loads[fold].update(counts)
        filled[fold] += counts.total()
    return [fold_of[family] for family in families]


def ever_fewer(count: int) -> Iterator[int]:
    """Yield the numbers of folds to try, from `count` down to 2. Large numbers fall in larger steps."""
    while count >= 2:
        yield count
        count -= max(count // 10, 1)


def possible_folds(sentences: Sentences, families: Sequence[str], count: int, seed: int) -> Iterator[list[int]]:
    """Yield each row's fold for `count` equal folds, and then for fewer. Each fold has every label and position."""
    labels, optional = sentences.columns["label"], ~sentences.present.all(axis=0)
    kinds = [
        [label, *np.flatnonzero(present & optional).tolist()]
        for label, present in zip(labels, sentences.present, strict=True)
    ]
    holders = Counter(kind for _, kind in {(f, kind) for f, own in zip(families, kinds, strict=True) for kind in own})
    for fewer in ever_fewer(min([count, *holders.values()])):
        folds = deal_folds(families, kinds, [1] * fewer, seed)
        found = {(fold, kind) for fold, own in zip(folds, kinds, strict=True) for kind in own}
        if len(found) == fewer * len(holders) and max(Counter(folds).values()) <= LARGEST_FOLD * len(folds):
            yield folds


def numbered_folds(cells: Sequence[str]) -> list[int] | None:
    """Return the folds, from 0, that a user's column gives as 1, 2, 3 or as Fold1, Fold2; None if it gives none."""
    found = [FOLD_NUMBER.fullmatch(cell) for cell in cells]
    numbers = [int(each[1]) for each in found if each]
    distinct = sorted(set(numbers))
    if len(numbers) < len(cells) or not 2 <= len(distinct) <= MOST_FOLDS:
        return None
    return [distinct.index(number) for number in numbers]


def has_the_same_conditions(splits: Iterable[str | None], conditions: Iterable[str | None]) -> bool:
    """Say whether both sides of a split have the same conditions. If not, folds would mix what the user set apart."""
    found = set(zip(splits, conditions, strict=True))
    return len(found) == len({split for split, _ in found}) * len({condition for _, condition in found})


def with_folds(sentences: Sentences, folds: Sequence[int], partner_folds: Sequence[Iterable[int]] = ()) -> Sentences:
    """Return the table with each row's fold, and with the other folds whose probes must not be trained on the row."""
    columns = {name: cells for name, cells in sentences.columns.items() if name != "partner_folds"}
    columns |= {"split": ["train" if fold else "test" for fold in folds], "fold": list(map(str, folds))}
    if partner_folds:
        others = [sorted(set(partners) - {fold}) for fold, partners in zip(folds, partner_folds, strict=True)]
        if any(others):
            columns["partner_folds"] = [" ".join(map(str, each)) for each in others]
    return replace(sentences, columns=columns)


def incomplete_folds(sentences: Sentences) -> list[int]:
    """Return the folds whose own rows, or whose training rows, lack a label or a position."""
    labels, incomplete = sentences.column("label"), []
    for fold in range(sentences.fold_count):
        sides = sentences.folds == fold, sentences.training_rows(fold)
        if not all(set(labels[rows]) == set(labels) and sentences.present[rows].any(axis=0).all() for rows in sides):
            incomplete.append(fold)
    return incomplete


def with_complete_folds(sentences: Sentences) -> Sentences:
    """Return a table that has lost some rows with fewer folds: one that lacks a label or a position joins another."""
    while sentences.fold_count > 2 and (incomplete := incomplete_folds(sentences)):
        sizes = np.bincount(sentences.folds)
        gone = min(incomplete, key=sizes.__getitem__)
        others = [fold for fold in range(len(sizes)) if fold != gone]
        numbers = {fold: number for number, fold in enumerate(others)}
        numbers[gone] = numbers[min(others, key=sizes.__getitem__)]
        partners = [
            [numbers[fold] for fold in map(int, cell.split()) if fold in numbers]
            for cell in sentences.columns.get("partner_folds", [])
        ]
        sentences = with_folds(sentences, [numbers[fold] for fold in sentences.folds.tolist()], partners)
    return sentences


def warn_of_fewer_folds(source: str, count: int, wanted: int, units: str) -> None:
    """Say why a dataset or treebank has fewer folds than it should. `units` names what the folds do not share."""
    if count < wanted:
        found = f"{count} folds in place of {wanted}" if count > 1 else f"a single split in place of {wanted} folds"
        logger.warning(
            f"{source}: it has {found}, since each fold needs its share of the rows, with every label and position, "
            f"and folds share no {units}. For more, add sentences with other words."
        )
