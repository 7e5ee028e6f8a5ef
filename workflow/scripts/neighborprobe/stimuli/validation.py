"""A dataset's rows, and the checks that they pass in any format: of labels, groups, expected words and pairs."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from neighborprobe.config.fields import MAX_LABELS
from neighborprobe.errors import InputError
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.sentences import Sentences
from neighborprobe.storage.spelling import fold_case, label_key

logger = logging.getLogger(__name__)

SPLITS = ("train", "test")


@dataclass(frozen=True)
class Row:
    """One row of a dataset. A field that is None has no column in the row's file."""

    place: str  # file and row, for messages
    sentence: str
    label: str
    indices: list[int]
    target_lemma: str
    context: str  # the sentence without the words that may give the label away
    is_phrase: bool  # whether the indices alone cannot tell the context
    split: str | None = None
    condition: str | None = None
    target_group: str | None = None
    expected: str | None = None
    foil: str | None = None
    pair: str | None = None
    further: dict[str, str] = field(default_factory=dict)  # spans, and the user's own columns


def checked_rows(rows: list[Row], source: str, is_probed: bool) -> list[Row]:
    """Make the checks that need no split, and return the rows with one group for each lemma.

    `source` names the file for messages. The labels count only if the task `is_probed`.
    """
    _check_expected_words(rows)
    if is_probed:
        if (count := len({row.label for row in rows})) > MAX_LABELS:
            raise InputError(
                f"{source}: the dataset has {count:,} different labels, more than the limit of {MAX_LABELS:,}. "
                "Check that the right column is the label, or keep the most frequent ones."
            )
        # A slip in a label would otherwise be reported as a label with too few words.
        check_spelling(_first_places(rows, "label"), "label")
    for column in ("condition", "target_group"):
        check_spelling(_first_places(rows, column), column)
    return _settle_groups(rows)


def checked_sentences(rows: list[Row], positions: list[str], source: str, is_probed: bool) -> Sentences:
    """Make the checks that need the split, and return the sentence table."""
    rows = _checked_pairs(rows)
    if is_probed:
        _check_labels(rows, source)
    return to_sentences(rows, positions)


def to_sentences(rows: Sequence[Row], positions: Sequence[str]) -> Sentences:
    names = ("split", "label", "target_lemma", "condition", "target_group", "expected", "foil", "pair")
    columns = {
        name: [getattr(row, name) or "" for row in rows]
        for name in names
        if any(getattr(row, name) is not None for row in rows)
    }
    if any(row.is_phrase for row in rows):
        columns["shared_context"] = [row.context for row in rows]
    further = dict.fromkeys(name for row in rows for name in row.further)
    columns |= {name: [row.further.get(name, "") for row in rows] for name in further}
    indices = np.array([row.indices for row in rows], dtype=np.int64)
    return Sentences([row.sentence for row in rows], list(positions), indices, columns)


def check_splits(rows: Sequence[Row]) -> None:
    for row in rows:
        if row.split not in SPLITS:
            raise InputError(f"{row.place}: the split is {row.split!r}. Write train or test.")


def check_positions_occur(sentences: Sentences, files: str) -> None:
    """Refuse a position that no training row or no test row has, since a probe needs both."""
    for split in SPLITS:
        occurs = sentences.present[sentences.column("split") == split].any(axis=0)
        if not occurs.all():
            position = sentences.positions[occurs.argmin()]
            raise InputError(f"{files}: no {split} row has the position '{position}'. Remove it, or add sentences.")


# Labels and groups


def _first_places(rows: list[Row], column: str) -> dict[str, str]:
    places: dict[str, str] = {}
    for row in rows:
        places.setdefault(getattr(row, column) or "", row.place)
    return places


def check_spelling(places: Mapping[str, str], column: str) -> None:
    """Refuse two spellings of one value, which would be two classes to a probe, or two groups to the split.

    `places` says where each value of the column first stands.
    """
    spellings: dict[str, str] = {}
    for value, place in places.items():
        other = spellings.setdefault(label_key(fold_case(value, places)), value)
        if other != value:
            raise InputError(
                f"{place}: the {column} {value!r} differs only in case or form from {other!r} "
                f"({places[other]}). Spell them alike, or rename one if they are two {column}s."
            )


def _check_labels(rows: list[Row], training_file: str) -> None:
    trained = {row.label for row in rows if row.split == "train"}
    if len(trained) == 1:
        raise InputError(
            f"{training_file}: every training sentence has the label {min(trained)!r}. "
            "Add sentences with another label, so that a probe has something to tell apart."
        )
    for row in rows:
        if row.label not in trained:
            hint = " Without a column 'label', the expected word is the label." if row.label == row.expected else ""
            raise InputError(
                f"{row.place}: the test label {row.label!r} is not among the training labels "
                f"({', '.join(sorted(trained)[:10])}{', ...' if len(trained) > 10 else ''}). "
                f"Correct it, or add training sentences that have it.{hint}"
            )


def _settle_groups(rows: list[Row]) -> list[Row]:
    """Give a lemma its group in every row. One without a group is a group of its own."""
    if all(row.target_group is None for row in rows):
        return rows
    first: dict[str, Row] = {}
    for row in rows:
        if row.target_group and (other := first.setdefault(row.target_lemma, row)).target_group != row.target_group:
            raise InputError(
                f"{row.place}: the target {row.target_lemma!r} is in the group {row.target_group!r}, but also in "
                f"{other.target_group!r} ({other.place}). Give each target word one group."
            )
    return [
        replace(row, target_group=first.get(row.target_lemma, row).target_group or row.target_lemma) for row in rows
    ]


# Expected words and pairs


def _check_expected_words(rows: Sequence[Row]) -> None:
    for row in rows:
        if (row.expected is None) != (rows[0].expected is None):
            has, lacks = (row, rows[0]) if row.expected else (rows[0], row)
            raise InputError(
                f"{lacks.place}: there is no column 'expected', as there is for {has.place}. Give it to both files."
            )
    if equal := [row for row in rows if row.expected and row.expected == row.foil]:
        logger.warning(
            f"{equal[0].place}: the foil is the expected word, {equal[0].foil!r}, as in {len(equal):,} of "
            f"{len(rows):,} rows. Such a row gets no score, and its pair no swap."
        )
    lacking = [row for row in rows if row.expected and BLANK not in row.sentence]
    if 0 < len(lacking) < len(rows):
        logger.warning(
            f"{lacking[0].place}: the sentence has no blank ({BLANK}), like {len(lacking):,} of {len(rows):,} rows. "
            "There the expected word is taken to come next. Add the blank if it stands elsewhere."
        )


def _checked_pairs(rows: Sequence[Row]) -> list[Row]:
    """Give each row with an expected word a `pair`, no value of which is on both sides of the split."""
    if rows[0].expected is None:
        return list(rows)
    # A row whose foil is its expected word has no source, and can be none.
    void = {(row.split, row.pair) for row in rows if row.pair and row.expected == row.foil}
    rows = [replace(row, pair="") if (row.split, row.pair) in void else row for row in rows]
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
    return [replace(row, pair=row.pair or "") for row in with_distinct_pairs(rows)]


def with_distinct_pairs(rows: Sequence[Row]) -> list[Row]:
    """Put the side before each pair's name, if both sides have whole pairs of one name, as when each counts from 1."""
    sizes = Counter((row.split, row.pair) for row in rows if row.pair)
    if not any(size > 1 and sizes["test", name] > 1 for (split, name), size in sizes.items() if split == "train"):
        return list(rows)
    return [replace(row, pair=f"{row.split} {row.pair}") if row.pair else row for row in rows]


def _check_pair(name: str, pair: list[Row]) -> None:
    """Refuse a pair unless each of its rows has a label of its own and exactly one source."""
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
