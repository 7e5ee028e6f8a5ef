"""The sentence table, which every stage after `stimuli` reads, and the list of what encoders cannot read of one."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neighborprobe.errors import InputError
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.files import check_format, read_json, write_json
from neighborprobe.storage.tables import read_rows, write_rows

Span = tuple[int, int]
# The index of a position that a sentence lacks.
MISSING = -1


def word_spans(text: str) -> list[Span]:
    """Return the character spans of the space-separated words, without the punctuation next to them."""
    spans = []
    for match in re.finditer(r"\S+", text):
        kept = [i for i in range(*match.span()) if not unicodedata.category(text[i]).startswith("P")]
        spans.append((kept[0], kept[-1] + 1) if kept else match.span())
    return spans


def words_of(text: str) -> list[str]:
    return [text[start:end] for start, end in word_spans(text)]


def word_index(text: str, span: Span | None) -> int:
    """Return the index of the space-separated word that holds a span's last character."""
    return len(text[: span[1]].split()) - 1 if span else MISSING


def span_cell(span: Span | None) -> str:
    return f"{span[0]}:{span[1]}" if span else ""


@dataclass(frozen=True)
class Sentences:
    """Sentences and the words to probe in them.

    `indices` has shape (sentences, positions) and counts space-separated words from zero.
    `columns` holds every other column of the table: split, label, target_lemma and any extras.
    A column `{position}_span` gives a probed word's characters as start:end, and overrides its index.
    A position that a row lacks has the index `MISSING`, the span (0, 0), the word "" and empty cells in the file.
    """

    texts: list[str]
    positions: list[str]
    indices: NDArray[np.int64]
    columns: dict[str, list[str]]
    source: str = "the sentences"

    def __len__(self) -> int:
        return len(self.texts)

    def column(self, name: str) -> NDArray[np.str_]:
        return np.array(self.columns[name], dtype=str)

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        """Which positions each row has, in the shape of `indices`."""
        return np.asarray(self.indices != MISSING)

    def take(self, rows: Sequence[int]) -> "Sentences":
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return replace(self, texts=[self.texts[row] for row in rows], indices=self.indices[list(rows)], columns=columns)

    def without_words(self, words: Iterable[tuple[int, str]]) -> "Sentences":
        """Return the same table, in which each of these rows lacks the position that is named with it."""
        indices, columns = self.indices.copy(), {name: list(cells) for name, cells in self.columns.items()}
        for row, position in words:
            indices[row, self.positions.index(position)] = MISSING
            if f"{position}_span" in columns:
                columns[f"{position}_span"][row] = ""
        return replace(self, indices=indices, columns=columns)

    def probed_spans(self, row: int) -> list[Span]:
        """Return the characters of a row's word at each position."""
        text = self.texts[row]
        spans = word_spans(text)
        if "expected" in self.columns and (start := text.find(BLANK)) >= 0:
            # Underscores are punctuation, so the blank's word would keep its neighbours: "___.".
            spans[len(text[: start + 1].split()) - 1] = start, start + len(BLANK)
        return [
            (0, 0) if i == MISSING else self._given_span(row, name) or spans[i]
            for name, i in zip(self.positions, self.indices[row], strict=True)
        ]

    def _given_span(self, row: int, position: str) -> Span | None:
        if (column := self.columns.get(f"{position}_span")) is None or not column[row]:
            return None
        start, end = column[row].split(":")
        return int(start), int(end)

    def probed_words(self, row: int) -> list[str]:
        return [self.texts[row][start:end] for start, end in self.probed_spans(row)]

    def source_rows(self) -> list[int | None]:
        """Return for each row the one of its pair whose expected word is this row's foil; None if it has no pair."""
        pairs, expected, foils = (self.columns[name] for name in ("pair", "expected", "foil"))
        rows = {key: row for row, key in enumerate(zip(pairs, expected, strict=True))}
        return [rows[pair, foil] if pair else None for pair, foil in zip(pairs, foils, strict=True)]

    def place(self, row: int) -> str:
        """Say where a sentence stands, for messages."""
        text = self.texts[row]
        return f'{self.source}, row {row + 2} ("{text if len(text) <= 80 else text[:77] + "..."}")'


LEADING_COLUMNS = ("split", "label", "sentence", "target_lemma")
# The positions end at the first of these. `shared_context` is there only if a revealing slot holds several words.
TRAILING_COLUMNS = ("condition", "shared_context", "target_group")


def write_sentences(sentences: Sentences, path: str | Path) -> None:
    """Write a `sentences/{task}.tsv` file."""
    table = sentences.columns | {"sentence": sentences.texts}
    further = [name for name in table if name not in LEADING_COLUMNS + TRAILING_COLUMNS]
    if further:
        table.setdefault("target_group", table["target_lemma"])
    if shared := set(further) & set(sentences.positions):
        name = min(shared)
        raise InputError(f"{sentences.source}: '{name}' names both a position and a column. Rename the position.")
    for name, indices in zip(sentences.positions, sentences.indices.T.tolist(), strict=True):
        table[name] = ["" if index == MISSING else str(index) for index in indices]
    header = [*LEADING_COLUMNS, *sentences.positions, *(name for name in TRAILING_COLUMNS if name in table), *further]
    write_rows(path, header, zip(*(table[name] for name in header), strict=True))


def read_sentences(path: str | Path) -> Sentences:
    """Read a `sentences/{task}.tsv` file."""
    header, *rows = read_rows(path)
    table = {name: [row[i] for row in rows] for i, name in enumerate(header)}
    positions = list(takewhile(lambda name: name not in TRAILING_COLUMNS, header[len(LEADING_COLUMNS) :]))
    cells = [[int(cell or MISSING) for cell in table.pop(name)] for name in positions]
    indices = np.array(cells, dtype=np.int64).reshape(len(positions), len(rows)).T
    return Sentences(table.pop("sentence"), positions, indices, table, str(path))


UNREADABLE_FORMAT = 2


class Unreadable(NamedTuple):
    """The rows and words of a task's candidates that encoders cannot read."""

    rows: dict[int, str]  # the cause for each row
    joined: dict[tuple[int, str], str]  # for a word's row and position, the encoder that joins it to its neighbour


def write_unreadable(path: str | Path, found: Unreadable) -> None:
    rows = [[row, cause] for row, cause in found.rows.items()]
    joined = [[row, position, encoder] for (row, position), encoder in found.joined.items()]
    write_json(path, {"format_version": UNREADABLE_FORMAT, "rows": rows, "joined": joined})


def read_unreadable(paths: Iterable[str]) -> Unreadable:
    """Read the lists of several encoders as one. The first to refuse a row or a word gives the cause."""
    found = Unreadable({}, {})
    for path in paths:
        record = read_json(path)
        check_format(path, record["format_version"], UNREADABLE_FORMAT)
        for row, cause in record["rows"]:
            found.rows.setdefault(row, cause)
        # Version 1 listed only whole rows.
        for row, position, encoder in record.get("joined", []):
            found.joined.setdefault((row, position), encoder)
    return found
