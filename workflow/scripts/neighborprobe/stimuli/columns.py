"""What a dataset's columns mean, and whether they agree on which word is the target."""

import difflib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from neighborprobe.errors import InputError
from neighborprobe.formats.sentences import words_of
from neighborprobe.stimuli.spelling import plain

logger = logging.getLogger(__name__)

# Each column that means something, and other words that users have for it.
KNOWN = {
    "sentence": (),
    "label": (),
    "target_lemma": ("lemma",),
    "word": ("target", "form", "token"),
    "target_group": ("group",),
    "split": ("set", "fold", "partition", "subset"),
    "condition": ("cond",),
    "expected": ("answer", "correct"),
    "foil": ("wrong", "incorrect"),
    "pair": (),
}
SIMILAR_WORDS = 0.6
# These bound the work on a large file.
SAMPLED_ROWS, NEAREST_WORDS = 500, 30


class NamedWord(NamedTuple):
    """A row's words, the index of each position among them, and the word that one of its cells names."""

    line: int
    words: list[str]
    indices: dict[str, int]
    named: str


def standard_names(names: Collection[str]) -> dict[str, str]:
    """Known columns under other spellings: "target lemma", or R's "target.lemma"."""
    spellings = {underscored(name): name for name in names}
    return {spellings[known]: known for known in KNOWN if known in spellings and known not in names}


def underscored(name: str) -> str:
    return re.sub("[ .-]", "_", name)


def own_name(name: str, taken: Collection[str]) -> str:
    return own_name(f"own_{name}", taken) if name in taken else name


def carried_names(columns: Sequence[str], positions: Sequence[str]) -> dict[str, str]:
    """Each column's name in the sentence table, where some names mean something to later stages."""
    taken = {*KNOWN.keys() - {"word"}, "shared_context", "verbatim", *positions, *(f"{p}_span" for p in positions)}
    return {name: own_name(name, {*taken, *columns}) if name in taken else name for name in columns}


def columns_like(word: str, names: Iterable[str]) -> list[str]:
    """The columns whose name is or holds about this word, as `noun_lemma` and `lemmas` do. `own_` opts out."""
    return [
        name
        for name in names
        if not name.startswith("own_") and difflib.get_close_matches(word, underscored(name).split("_"), 1, 0.85)
    ]


def holds_split(cells: Iterable[str]) -> bool:
    """Whether a column says train or test, whatever its name."""
    return {"train", "test"} <= set(map(plain, cells)) <= {"train", "test", "dev", "val", "valid", "validation", ""}


def report_unused(path: str, unused: Iterable[str], used: Collection[str]) -> None:
    """Name each column that looks like a known one, but whose cells do not show that it is."""
    meanings = {other: known for known, others in KNOWN.items() if known not in used for other in (known, *others)}
    for name in (name for name in unused if not name.startswith("own_")):
        parts = [name, *re.findall(r"[^\W\d_]+", name)[::-1]]
        similar = [meanings[near] for part in parts for near in difflib.get_close_matches(part, meanings, 1, 0.75)]
        if name == "foil":
            logger.warning(f"{path}: the column {name!r} is not used, since there is no column 'expected'.")
        elif name.endswith("_span"):
            logger.warning(f"{path}: the column {name!r} is not used, since it has no start:end of a position.")
        elif similar and name != similar[0]:
            logger.warning(f"{path}: the column {name!r} is not used. If it is meant, set `{similar[0]}: {name}`.")
        else:
            logger.info(f"{path}: the column {name!r} is only carried into the sentence table.")


def names_the_target(path: str, column: str, rows: Sequence[NamedWord], target: str, index_from: int) -> bool:
    """Refuse indices that miss the word in `column` in most rows. False if that column is about another position."""
    sample = rows[:: len(rows) // SAMPLED_ROWS + 1]
    found = [(row, _likest(row, row.indices[target])) for row in sample]
    missed = [(row, index) for row, index in found if index not in (None, row.indices[target])]
    if len(missed) > len(sample) / 2:
        shifts = Counter(index - row.indices[target] for row, index in missed if index is not None)
        shift = shifts.most_common(1)[0][0]
        is_base = index_from - shift in (0, 1)
        if column != "target_lemma" and not is_base and all(index in row.indices.values() for row, index in missed):
            logger.warning(f"{path}: the column {column!r} is not used, since it names another word than the target.")
            return False
        row = next(row for row, index in missed if index == row.indices[target] + shift)
        remedy = f"Set `index_from: {index_from - shift}`" if is_base else "Correct the indices, which count words"
        raise InputError(
            f"{_mismatch(path, column, row, target)} Most rows are off; the likeliest shift is {shift:+}. "
            f"{remedy}, or rename the column if it is not about the target."
        )
    if sum(index is None for _, index in found) > len(sample) / 2:
        row = next(row for row, index in found if index is None)
        logger.warning(f"{_mismatch(path, column, row, target)} Most rows are like this, so check the indices.")
    return True


def is_like_the_target(rows: Sequence[NamedWord], target: str) -> bool:
    """Whether the named word is most like the target in most rows."""
    sample = rows[:: len(rows) // SAMPLED_ROWS + 1]
    return sum(_likest(row, row.indices[target]) == row.indices[target] for row in sample) > len(sample) / 2


def check_each_index(path: str, column: str, rows: Sequence[NamedWord], target: str) -> None:
    """Refuse a row whose index misses the word in `column`, although the sentence has that word."""
    wrong = [row for row in rows if _is_elsewhere(row, target)]
    remedy = ""
    if column != "word":
        # "was" is a form of "be" in "He was to be", if other rows show that.
        forms = {(_probed(row, target), row.named) for row in rows if not _is_elsewhere(row, target)}
        wrong = [row for row in wrong if (_probed(row, target), row.named) not in forms]
        wrong = [row for row in wrong if _similarity(_probed(row, target), row.named) < SIMILAR_WORDS]
        remedy = " If it is right, give the targets as written in a column 'word'."
    if wrong:
        raise InputError(
            f"{_mismatch(path, column, wrong[0], target)} Correct the index of {len(wrong):,} such rows.{remedy}"
        )


def _mismatch(path: str, column: str, row: NamedWord, target: str) -> str:
    index = row.indices[target]
    found = repr(row.words[index]) if 0 <= index < len(row.words) else "outside the sentence"
    return f"{path}, row {row.line}: the position {target!r} is {found}, but the {column} is {row.named[:40]!r}."


def _probed(row: NamedWord, target: str) -> str:
    index = row.indices[target]
    return row.words[index] if 0 <= index < len(row.words) else ""


def _is_elsewhere(row: NamedWord, target: str) -> bool:
    parts = words_of(row.named)
    return set(parts).isdisjoint(words_of(_probed(row, target))) and parts[-1] in row.words


def _likest(row: NamedWord, index: int) -> int | None:
    """The word that is most like the named one, and of several the nearest to `index`. None if none is like it."""
    # Any word of a phrase may be probed, but only its last is looked for elsewhere.
    parts = words_of(row.named)
    scores = {
        i: max(_similarity(word, part) for part in (parts if i == index else parts[-1:]))
        for i, word in sorted(enumerate(row.words), key=lambda each: abs(each[0] - index))[:NEAREST_WORDS]
    }
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] >= SIMILAR_WORDS else None


def _similarity(first: str, second: str) -> float:
    return difflib.SequenceMatcher(None, plain(first)[:40], plain(second)[:40]).ratio()


def holds_word_groups(cells: Sequence[str], lemmas: Sequence[str], labels: Sequence[str]) -> bool:
    """A column called `group` may as well hold an experiment's groups, which cut across words or follow the labels."""
    of_lemma, of_label = defaultdict(set), defaultdict(set)
    for group, lemma, label in zip(map(plain, cells), lemmas, labels, strict=True):
        of_lemma[lemma].update([group] if group else [])
        of_label[label].add(group or lemma)
    is_by_word = "" not in of_lemma and max(map(len, of_lemma.values())) <= 1
    return is_by_word and min(map(len, of_label.values())) > 1
