"""Which rows of a dataset are in which fold, or on which side of a split. Treebanks have treebank_splits.py."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from neighborprobe.config.tasks import Folding, Layout
from neighborprobe.errors import InputError
from neighborprobe.stimuli.families import codes, join_linked, join_partners, name_families, words_of_forms
from neighborprobe.stimuli.folds import (
    incomplete_folds,
    numbered_folds,
    possible_folds,
    warn_of_fewer_folds,
    with_folds,
)
from neighborprobe.stimuli.validation import SPLITS, Row, check_splits, to_sentences
from neighborprobe.storage.files import derive_seed
from neighborprobe.storage.sentences import Sentences, apart_from_folds
from neighborprobe.storage.spelling import fold_case

logger = logging.getLogger(__name__)

TEST_SHARE = 0.2
SPLIT_BY_HAND = "add a column 'split' that says train or test"


def hold_out(groups: list[str], labels: list[str], seed: int, share: float = TEST_SHARE) -> set[str]:
    """Choose whole groups that make up about this share of each label, whatever the order of the rows.

    scikit-learn's StratifiedGroupKFold can leave a label with few words out of one side.
    """
    members: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for group, label in zip(groups, labels, strict=True):
        members[group][label] += 1
    total = Counter(labels)
    tested: Counter[str] = Counter()

    def cost(label: str, count: int) -> float:
        """The distance from the wanted share. No test rows is worse than any, and no training rows worst."""
        if count == total[label]:
            return float("inf")
        return abs(count / total[label] - share) if count else 1.0

    held_out = set()
    shuffled = sorted(members, key=lambda group: derive_seed(seed, "split", group))
    # A very frequent word would fill the test set alone, so such words come last.
    for group in sorted(shuffled, key=lambda g: any(n > 1.5 * share * total[x] for x, n in members[g].items())):
        counts = sorted(members[group].items())
        if sum(cost(label, tested[label] + n) - cost(label, tested[label]) for label, n in counts) < 0:
            held_out.add(group)
            tested.update(members[group])
    return held_out


def with_forms_grouped(rows: list[Row], layout: Layout) -> list[Row]:
    """Give the forms of one target word one `target_group`, which the split, the intervals and the audit go by."""
    lemmas, labels = [row.target_lemma for row in rows], [row.label for row in rows]
    if layout.target is None or _is_one_to_one(lemmas, labels):
        return rows
    sentences, target = to_sentences(rows, layout.positions), layout.positions.index(layout.target)
    words = words_of_forms(lemmas, [fold_case(sentences.probed_words(row)[target]) for row in range(len(rows))])
    if words == lemmas:
        return rows
    if _is_one_to_one(words, labels):
        # The label says which word it is, so this is an identity task, whose words have several forms.
        return [replace(row, target_lemma=word) for row, word in zip(rows, words, strict=True)]
    groups = [row.target_group or row.target_lemma for row in rows]
    groups = name_families(join_linked(groups, words), groups, min)
    return [replace(row, target_group=group) for row, group in zip(rows, groups, strict=True)]


def _is_one_to_one(words: Sequence[str], labels: Sequence[str]) -> bool:
    return len(set(zip(words, labels, strict=True))) == len(set(words)) == len(set(labels))


def assign_split(rows: list[Row], split: str) -> list[Row]:
    """Put all the rows of a file on one side, unless its own column says otherwise."""
    # A file that says "dev" throughout may serve as either, but rows set apart from the rest may not.
    is_mixed = len({row.split for row in rows if row.split}) > 1
    for row in rows:
        if row.split and row.split != split and (is_mixed or row.split in SPLITS):
            raise InputError(
                f"{row.place}: the split is {row.split!r}, but the file is given as `{split}`. "
                "Give it as `file` to follow that column, or remove the column."
            )
    return [replace(row, split=split) for row in rows]


def split_single_file(path: str, rows: list[Row], target: str | None, seed: int) -> list[Row]:
    """Follow a file's own split or, if it has none, split it by target word."""
    if rows[0].split is None:
        if target is None:
            raise InputError(f"{path} cannot be split by target word. Set `target`, or {SPLIT_BY_HAND}.")
        return _split_by_target(path, rows, seed)
    check_splits(rows)
    for split in SPLITS:
        if not any(row.split == split for row in rows):
            raise InputError(f"{path}: no row has the split {split!r}. Mark some, or remove that column.")
    return rows


class _Families(NamedTuple):
    """The sets of a file's rows that no split or fold divides."""

    names: list[str]  # of each row's family
    unit: str  # what a family is made of, for messages
    shared: str  # all that ties rows together, for messages
    partners: list[int]  # the rows of a matched pair have one number
    is_chained: bool  # whether pairs link most words, so that families have to cut them


def _families(rows: list[Row]) -> _Families:
    """Put each target word together with its near-duplicates, its partners in pairs and its sentences."""
    labels = [row.label for row in rows]
    groups, unit = [row.target_group or row.target_lemma for row in rows], "target word"
    texts, pairs = [fold_case(row.sentence) for row in rows], [row.pair or "" for row in rows]
    partners = join_linked([row.context for row in rows], pairs)
    is_chained = False
    # Where each label is one word, train and test have to share the words.
    if len({(row.label, row.target_lemma) for row in rows}) == len(set(labels)):
        groups, unit = [row.context for row in rows], "context"
    elif (families := join_partners(codes(groups), partners, codes(labels))) is not None:
        groups = name_families(families, groups, max)
    else:
        is_chained = True
    apart = len(set(groups))
    # Only a row with an expected word needs its partner. Other pairs that chain the words lose their training row.
    if is_chained and rows[0].expected is None:
        pairs = [""] * len(rows)
    groups = name_families(join_linked(groups, texts, pairs), groups, max)
    shared = unit if len(set(groups)) == apart else f"{unit}, sentence or pair"
    return _Families(groups, unit, shared, partners.tolist(), is_chained)


def _split_by_target(path: str, rows: list[Row], seed: int) -> list[Row]:
    """Hold out whole families of rows."""
    groups, unit, shared, partners, is_chained = _families(rows)
    held_out = hold_out(groups, [row.label for row in rows], seed)
    rows = [replace(r, split="test" if g in held_out else "train") for r, g in zip(rows, groups, strict=True)]
    if is_chained:
        rows = _without_partners_of_test_rows(path, rows, partners)
    tested = {row.label for row in rows if row.split == "test"}
    for row in rows:
        if row.label not in tested:
            raise InputError(
                f"{row.place}: the label {row.label!r} has too few {unit}s to be in both train and test, "
                f"which share no {shared}. Add sentences with other {unit}s, or {SPLIT_BY_HAND}."
            )
    share = sum(row.split == "test" for row in rows) / len(rows)
    if shared != unit and not TEST_SHARE / 2 <= share <= TEST_SHARE * 2:
        logger.warning(
            f"{path}: {share:.0%} of the rows are for testing, since train and test share no {shared}, and those "
            f"tie many rows together. For another split, {SPLIT_BY_HAND}."
        )
    return rows


def _partner_folds(rows: list[Row], partners: list[int], folds: list[int]) -> list[set[int]]:
    """Return for each row the folds of its matched pair. From the row, their probes would learn the other label.

    Rows of a matched pair have one number in `partners`. A frame that has a label twice is no pair.
    """
    counts = Counter((number, row.label) for number, row in zip(partners, rows, strict=True))
    frames = {number for (number, _), count in counts.items() if count > 1}
    of_number: defaultdict[int, set[int]] = defaultdict(set)
    of_pair: defaultdict[str | None, set[int]] = defaultdict(set)
    for row, number, fold in zip(rows, partners, folds, strict=True):
        if number not in frames:
            of_number[number].add(fold)
        if row.pair:
            of_pair[row.pair].add(fold)
    return [of_number[number] | of_pair[row.pair] for row, number in zip(rows, partners, strict=True)]


def _without_partners_of_test_rows(path: str, rows: list[Row], partners: list[int]) -> list[Row]:
    """Leave out the training rows whose matched pair has a test row."""
    tested_in = _partner_folds(rows, partners, [0 if row.split == "test" else 1 for row in rows])
    kept = [row for row, folds in zip(rows, tested_in, strict=True) if row.split == "test" or 0 not in folds]
    if len(kept) < len(rows):
        logger.warning(
            f"{path}: {len(rows) - len(kept):,} of {len(rows):,} rows are left out of training, since the other row "
            "of their matched pair has a test word."
        )
    return kept


# Folds


def deal_rows(path: str, rows: list[Row], sentences: Sentences, count: int, seed: int) -> Sentences | None:
    """Return the table of these rows with `count` folds, or as many as it can have; None if it cannot have two."""
    families = _families(rows)
    for folds in possible_folds(sentences, families.names, count, seed):
        partner_folds = _partner_folds(rows, families.partners, folds) if families.is_chained else []
        if not incomplete_folds(folded := with_folds(sentences, folds, partner_folds)):
            warn_of_fewer_folds(path, folded.fold_count, count, families.shared)
            _warn_of_cut_pairs(path, folded)
            return folded
    warn_of_fewer_folds(path, 1, count, families.shared)
    return None


def follow_own_folds(path: str, rows: list[Row], sentences: Sentences, folding: Folding) -> Sentences | None:
    """Return the table with the folds of the file's own column `fold`; None if it has none that can be followed."""
    folds = numbered_folds(sentences.columns.get(apart_from_folds("fold"), []))
    if folds is None or (folding.replaces_split and max(folds) + 1 != folding.folds):
        return None
    partners = join_linked([row.context for row in rows], [row.pair or "" for row in rows]).tolist()
    folded = with_folds(sentences, folds, _partner_folds(rows, partners, folds))
    if fault := _fault_of_own_folds(rows, folded):
        logger.warning(f"{path}: the column 'fold' is not followed, since {fault}. The rows are dealt anew.")
        return None
    logger.info(f"{path}: its {folded.fold_count} folds are those of the column 'fold'.")
    _warn_of_cut_pairs(path, folded)
    return folded


def _fault_of_own_folds(rows: list[Row], folded: Sentences) -> str | None:
    """Say what keeps a user's folds from being a fair test, if anything does."""
    lemmas = [row.target_lemma for row in rows]
    together = {
        "target word": [] if _is_one_to_one(lemmas, [row.label for row in rows]) else lemmas,
        "sentence": [fold_case(row.sentence) for row in rows],
        "pair": [row.pair or "" for row in rows if row.expected],
    }
    for name, values in together.items():
        first: dict[str, int] = {}
        for value, fold in zip(values, folded.folds.tolist(), strict=False):
            if value and first.setdefault(value, fold) != fold:
                return f"the {name} {value!r} is in two of its folds"
    return "one of its folds lacks a label or a position" if incomplete_folds(folded) else None


def _warn_of_cut_pairs(path: str, folded: Sentences) -> None:
    if count := sum(map(bool, folded.columns.get("partner_folds", []))):
        logger.warning(
            f"{path}: {count:,} of {len(folded):,} rows are left out of the training for another fold, since the other "
            "row of their matched pair is tested there."
        )
