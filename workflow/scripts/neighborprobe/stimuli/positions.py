"""Where a dataset's row has its probed words, and whether its other cells agree.

A word is given by a fixed index, or by an index or a span in one of the row's cells. A span counts the characters of
the sentence as its file has it.
"""

import difflib
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from neighborprobe.config.datasets import Dataset
from neighborprobe.errors import InputError
from neighborprobe.storage.sentences import Span, word_index, words_of
from neighborprobe.storage.spelling import clean_text, column_name, name_key, same_word, underscored

logger = logging.getLogger(__name__)

SPAN_CONVENTION = "Write start:end, where characters count from 0 and the end is the first that is left out."
SIMILAR_WORDS = 0.6
# These bound the work on a large file.
SAMPLED_ROWS, NEAREST_WORDS = 500, 30
NO_VALUE = ("", "NA")


class LocatedRow(NamedTuple):
    """A row whose probed words have been found, before it is known what its other columns mean."""

    line: int
    cells: dict[str, str]
    words: list[str]  # in lower case
    indices: dict[str, int]  # of the positions that it has: from 0, and not yet known to lie within the sentence
    spans: dict[str, Span]


class Locator:
    """Finds each row's probed words. `indexing` has the columns that `positions` names, and `table` the others."""

    def __init__(self, dataset: Dataset, table: pd.DataFrame, indexing: pd.DataFrame) -> None:
        self.optional, self.index_from = dataset.optional, dataset.index_from
        self.sources = {name: column_name(i) if isinstance(i, str) else i for name, i in dataset.positions.items()}
        self.span_columns: dict[str, str] = {}
        self._doubts: list[str] = []
        spelt = {underscored(column): column for column in table}
        for name, source in list(self.sources.items()):
            beside = spelt.get(underscored(column_name(f"{name}_span")))
            if isinstance(source, str) and _looks_like_spans(indexing[source]):
                self.span_columns[name] = str(self.sources.pop(name))
            elif beside and _looks_like_spans(table[beside]):
                self.span_columns[name] = beside

    def locate(
        self, place: str, cells: Mapping[str, str], written: str, clean: Callable[[str], str]
    ) -> tuple[dict[str, int], dict[str, Span]]:
        """Return a row's indices and spans. `written` is the sentence as in the file; `clean` gives that to probe."""
        indices, spans, text = {}, {}, clean(written)
        count = len(text.split())
        for name, source in self.sources.items():
            if isinstance(source, int):
                index = count + source if source < 0 else source - self.index_from
                if source < -count and name not in self.optional:
                    raise InputError(f"{place}: position {name!r} is word {source}, but {text[:80]!r} has {count}.")
                if name not in self.optional or 0 <= index < count:
                    indices[name] = index
            elif name not in self.optional or cells[source] not in NO_VALUE:
                indices[name] = self._parse_index(place, source, cells[source]) - self.index_from
        if written != clean_text(written):
            self._doubts += _counted_otherwise(place, written, indices, self.sources, clean)[:1]
        for name, column in self.span_columns.items():
            if name in self.optional and cells[column] in NO_VALUE:
                continue
            span = spans[name] = _parse_span(place, column, cells[column], written, clean)
            first, last = word_index(text, (span[0], span[0] + 1)), word_index(text, span)
            if not first <= indices.get(name, last) <= last:
                raise InputError(
                    f"{place}: position {name!r} is word {indices[name] + self.index_from}, but its {column} "
                    f"holds {text[slice(*span)][:40]!r}, word {last + self.index_from}. Correct one, or `index_from`."
                )
            indices[name] = last
        return indices, spans

    def warn_of_doubts(self) -> None:
        if self._doubts:
            logger.warning(f"{self._doubts[0]} Check the index in {len(self._doubts):,} such rows.")

    def _parse_index(self, place: str, column: str, cell: str) -> int:
        # Spreadsheets write 3 as 3.0, 3.00 or 3,00. With three zeros it might be three thousand.
        if match := re.fullmatch(r"(\d{1,9})([.,]00?)?", cell):
            return int(match[1])
        # numpy.savetxt writes 12 as 1.200e+01, but 1E+01 may have been rounded.
        match = re.fullmatch(r"(\d)(?:\.(\d+))?[eE]\+?0?(\d)", cell)
        if match and len(match[2] or "") >= int(match[3]) and float(match[0]).is_integer():
            return int(float(match[0]))
        remedy = f"Give the word's index, a whole number counted from {self.index_from}."
        if cell in (*NO_VALUE, "-1"):
            remedy += " If the row has no such word, leave the cell empty and list the position under `optional`."
        raise InputError(f"{place}: column {column!r} has {cell[:40]!r}. {remedy}")

    def check_within(self, place: str, indices: Mapping[str, int], sentence: str) -> None:
        """Refuse an index outside the sentence. Call it last, since a named word can explain the mistake better."""
        count, first = len(sentence.split()), self.index_from
        for name, index in indices.items():
            if index < 0:
                raise InputError(f"{place}: position {name!r} is word 0, but `index_from` is 1. Correct one of them.")
            if index >= count:
                hint = ", or set `index_from: 1` if the indices count from 1" if index == count and not first else ""
                raise InputError(
                    f"{place}: position {name!r} is word {index + first}, past the end of {sentence[:80]!r}. Words "
                    f"count from {first}, so its last is {count - 1 + first}. Correct the position or the "
                    f"sentence{hint}."
                )


def _counted_otherwise(
    place: str, written: str, indices: Mapping[str, int], sources: Mapping[str, int | str], clean: Callable[[str], str]
) -> list[str]:
    """Describe each index that means another word if only plain spaces part words, as the user may think."""
    ours, theirs = clean(written).split(), list(map(clean, re.findall(r"[^ \t\r\n]+", written)))
    doubts = []
    for name, index in indices.items():
        is_from_end = isinstance(source := sources[name], int) and source < 0
        at = index - len(ours) if is_from_end else index
        if 0 <= index < len(ours) and -len(theirs) <= at < len(theirs) and theirs[at] != ours[at]:
            doubts.append(
                f"{place}: position {name!r} is {ours[at][:40]!r}, but would be {theirs[at][:40]!r} if only plain "
                "spaces counted. The sentence has a non-breaking space or an invisible character."
            )
    return doubts


# Spans


def _looks_like_spans(cells: Iterable[str]) -> bool:
    return any(re.match(r"\d+ ?: ?\d|\[\d", cell) for cell in cells)


def _parse_span(place: str, column: str, cell: str, written: str, clean: Callable[[str], str]) -> Span:
    """Return the span in `clean(written)`, in which spaces and accents may take fewer characters."""
    if not (match := re.fullmatch(r"(\d{1,9}) ?: ?(\d{1,9})|\[(\d{1,9}), ?(\d{1,9})\]", cell)):
        is_time = re.search(r"\d:\d\d:\d\d", cell)
        remedy = "A spreadsheet took it for a time. Format the column as text." if is_time else SPAN_CONVENTION
        if not cell:
            remedy += " If the row has no such word, list the position under `optional`."
        raise InputError(f"{place}: column {column!r} has {cell[:40]!r}. {remedy}")
    start, end = (int(number) for number in match.groups() if number)
    part = written[start:end]
    if not start < end <= len(written) or part != part.strip() or not clean(part):
        found = f"is {part[:40]!r}" if start < end <= len(written) else f"is not within its {len(written)} characters"
        raise InputError(f"{place}: the {column} {cell} of {written[:80]!r} {found}. {SPAN_CONVENTION}")
    is_composed = unicodedata.is_normalized("NFC", written[: end + 1])
    end = len(clean(written[:end]))
    start = end - len(clean(part))
    text = clean(written)
    is_cut = _is_inside_a_word(text, start) or _is_inside_a_word(text, end)
    if text[start:end] != clean(part) or (is_cut and not is_composed):
        raise InputError(
            f"{place}: the {column} {cell} holds {clean(part)[:40]!r}, a part of a word. This sentence's accents are "
            "characters of their own (NFD). Count them too, or save the text with composed accents (NFC)."
        )
    return start, end


def check_spans(path: str, column: str, position: str, records: Sequence[LocatedRow], is_named: bool) -> None:
    """Refuse spans that count in another way. They still lie within the sentence, but miss their word or cut it.

    A position `is_named` if the column `word` is about it.
    """
    records, cutting = [record for record in records if position in record.spans], []
    for line, cells, _, _, spans in records:
        sentence, word = cells["sentence"], cells.get("word") if is_named else None
        held = sentence[slice(*spans[position])]
        finding = f"{path}, row {line}: the {column} holds {held[:40]!r}"
        if word and not same_word(held, word):
            raise InputError(f"{finding}, but the word is {word[:40]!r}. {SPAN_CONVENTION}")
        if not word and any(_is_inside_a_word(sentence, at) for at in spans[position]):
            cutting.append(finding)
    if cutting:
        message = f"{cutting[0]}, a part of a word, as in {len(cutting):,} of {len(records):,} rows. {SPAN_CONVENTION}"
        if len(cutting) > len(records) / 2:
            raise InputError(f"{message} If the target's parts are meant, give them in a column 'word'.")
        logger.warning(message)


def _is_inside_a_word(text: str, at: int) -> bool:
    """Return whether `at` is between two cased letters. Scripts such as Chinese may have no spaces."""
    return 0 < at < len(text) and all(letter.lower() != letter.upper() for letter in text[at - 1 : at + 1])


# Indices, checked against a column that names the word


class NamedWord(NamedTuple):
    """A row, and the word that one of its cells names."""

    line: int
    words: list[str]
    target: int  # the index of the position that the cell should be about
    indices: Collection[int]  # of all positions
    named: str

    @property
    def probed(self) -> str:
        """The word at the target, or "" if that is outside the sentence."""
        return self.words[self.target] if 0 <= self.target < len(self.words) else ""

    def is_elsewhere(self) -> bool:
        """Return whether the named word is in the sentence, but not at the target."""
        parts = words_of(self.named)
        return set(parts).isdisjoint(words_of(self.probed)) and parts[-1] in self.words

    def shift(self) -> int | None:
        """Return the offset from the target to the nearest word most like the named one, or None if none is like it."""
        # Any word of a phrase may be probed, but only its last is looked for elsewhere.
        parts = words_of(self.named)
        nearest = sorted(enumerate(self.words, -self.target), key=lambda each: abs(each[0]))[:NEAREST_WORDS]
        scores = {at: max(_similarity(word, part) for part in (parts[-1:] if at else parts)) for at, word in nearest}
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] >= SIMILAR_WORDS else None


class WordColumn:
    """A column of the file `path` that may name each row's word at a `position`, as written or by its lemma."""

    def __init__(self, path: str, name: str, position: str, rows: Sequence[NamedWord]) -> None:
        self.path, self.name, self.position, self.rows = path, name, position, rows
        self.sample = [(row, row.shift()) for row in rows[:: len(rows) // SAMPLED_ROWS + 1]]

    def is_like_the_target(self) -> bool:
        """Return whether the named word is most like the target in most rows."""
        return sum(shift == 0 for _, shift in self.sample) > len(self.sample) / 2

    def names_the_target(self, index_from: int) -> bool:
        """Refuse indices that miss the named word in most rows. Return false if it is that of another position."""
        missed = [(row, shift) for row, shift in self.sample if shift]
        if len(missed) > len(self.sample) / 2:
            likeliest = Counter(shift for _, shift in missed).most_common(1)[0][0]
            base = index_from - likeliest
            is_other_position = all(row.target + shift in row.indices for row, shift in missed)
            if self.name != "target_lemma" and base not in (0, 1) and is_other_position:
                logger.warning(
                    f"{self.path}: the column {self.name!r} is not used, since it names another word than the target."
                )
                return False
            row = next(row for row, shift in missed if shift == likeliest)
            remedy = f"Set `index_from: {base}`" if base in (0, 1) else "Correct the indices, which count words"
            raise InputError(
                f"{self._mismatch(row)} Most rows are off; the likeliest shift is {likeliest:+}. "
                f"{remedy}, or rename the column if it is not about the target."
            )
        unlike = [row for row, shift in self.sample if shift is None]
        if len(unlike) > len(self.sample) / 2:
            logger.warning(f"{self._mismatch(unlike[0])} Most rows are like this, so check the indices.")
        return True

    def check_each_index(self) -> None:
        """Refuse a row whose index misses the named word, although the sentence has that word."""
        wrong, remedy = [row for row in self.rows if row.is_elsewhere()], ""
        if self.name != "word":
            # "was" is a form of "be" in "He was to be", if other rows show that.
            forms = {(row.probed, row.named) for row in self.rows if not row.is_elsewhere()}
            wrong = [row for row in wrong if (row.probed, row.named) not in forms]
            wrong = [row for row in wrong if _similarity(row.probed, row.named) < SIMILAR_WORDS]
            remedy = " If it is right, give the targets as written in a column 'word'."
        if wrong:
            raise InputError(f"{self._mismatch(wrong[0])} Correct the index of {len(wrong):,} such rows.{remedy}")

    def _mismatch(self, row: NamedWord) -> str:
        found = repr(row.probed) if row.probed else "outside the sentence"
        return (
            f"{self.path}, row {row.line}: the position {self.position!r} is {found}, "
            f"but the {self.name} is {row.named[:40]!r}."
        )


def _similarity(first: str, second: str) -> float:
    return difflib.SequenceMatcher(None, name_key(first)[:40], name_key(second)[:40]).ratio()
