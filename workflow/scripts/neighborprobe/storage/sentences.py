"""The sentence table, which every stage after `stimuli` reads, and the list of what encoders cannot read of one."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neighborprobe.errors import InputError
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.files import check_format, read_json, write_json
from neighborprobe.storage.tables import read_rows, write_rows

Span = tuple[int, int]
# The index of a position that a sentence lacks.
MISSING = -1
# The fold of a row that serves only for training.
UNTESTED = -1
# What a language model is asked of a table: an answer at a blank, two whole sentences, or the regions of a suite.
Scored = Literal["answers", "sentences", "regions"]
# How a suite makes one number of the surprisals of a region's tokens. Only the sum is defined for an empty region.
METRICS: dict[str, Callable[..., Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "median": np.median,
    "range": np.ptp,
    "max": np.max,
    "min": np.min,
}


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


def filler_column(position: str) -> str:
    return f"{position}_filler_characters"


def _parse_span(cell: str) -> Span:
    start, end = cell.split(":")
    return int(start), int(end)


class Suite(NamedTuple):
    """A SyntaxGym suite without its sentences. Each of its rows holds all of this, so any part of a table is whole."""

    name: str
    regions: dict[int, str]  # the name of each region by its number, from left to right
    predictions: list[str]  # formulas, for `stimuli.formulas`
    metric: str  # a key of `METRICS`

    def cells(self) -> dict[str, str]:
        """Return the columns from which `Sentences.suite` reads it back."""
        return {
            "suite": self.name,
            "regions": json.dumps(self.regions, ensure_ascii=False),
            "predictions": json.dumps(self.predictions, ensure_ascii=False),
            "metric": self.metric,
        }


@dataclass(frozen=True)
class Sentences:
    """Sentences and the words to probe in them.

    `indices` has shape (sentences, positions) and counts space-separated words from zero.
    `columns` holds every other column of the table: split, label, target_lemma and any extras.
    A column `{position}_span` gives a probed word's characters as start:end, and overrides its index.
    A column `{position}_filler_characters` gives those of a template's filler of several words, whose last is probed.
    A position that a row lacks has the index `MISSING`, the span (0, 0), the word "" and empty cells in the file.

    With cross-validation, the column `fold` says in which fold each row is tested, and `split` is test in fold 0.
    The column `partner_folds`, if there is one, lists the other folds whose probes must not train on a row.
    A table without `fold` has a single fold: its test rows. A user's column of either name is `own_fold` and so on.

    `scored` says what a language model is asked. Each kind has its columns:
    - answers: `expected`, `foil` and `pair`.
    - sentences: `sentence_bad`, while `texts` are the good ones.
    - regions: `item` and `region_spans`, and those of `Suite.cells`. A row is one item in one condition.
    The last two have no positions and only test rows. They always have `condition`, and `origin`: the user's file and
    the place in it.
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

    @property
    def scored(self) -> Scored | None:
        """What a language model is asked of this table; None if it serves probes alone."""
        if "expected" in self.columns:
            return "answers"
        # With positions, a column of any other name is the user's.
        if self.positions:
            return None
        if "sentence_bad" in self.columns:
            return "sentences"
        return "regions" if "region_spans" in self.columns else None

    def suite(self, row: int) -> Suite:
        """Return the suite to which a row belongs. A table may hold several."""
        name, metric = self.columns["suite"][row], self.columns["metric"][row]
        regions = {int(number): title for number, title in json.loads(self.columns["regions"][row]).items()}
        return Suite(name, regions, json.loads(self.columns["predictions"][row]), metric)

    def region_spans(self, row: int) -> list[Span]:
        """Return the characters of each region of a row's suite, without the space before it. Some may have none."""
        return list(map(_parse_span, self.columns["region_spans"][row].split()))

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        """Which positions each row has, in the shape of `indices`."""
        return np.asarray(self.indices != MISSING)

    @cached_property
    def folds(self) -> NDArray[np.int64]:
        """The fold in which each row is tested, or `UNTESTED`."""
        if "fold" in self.columns:
            return np.array(self.columns["fold"], dtype=np.int64)
        return np.where(self.column("split") == "test", 0, UNTESTED)

    @property
    def fold_count(self) -> int:
        return int(self.folds.max(initial=0)) + 1

    @property
    def tested(self) -> NDArray[np.bool_]:
        """Mark the rows that some fold tests. With cross-validation, those are all."""
        return np.asarray(self.folds != UNTESTED)

    def training_rows(self, fold: int) -> NDArray[np.bool_]:
        """Mark the rows on which something may be fitted if it is to be tested on this fold."""
        if "fold" not in self.columns:
            return np.asarray(self.column("split") == "train")
        rows = np.asarray(self.folds != fold)
        if "partner_folds" in self.columns:
            rows &= [str(fold) not in cell.split() for cell in self.columns["partner_folds"]]
        return rows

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

    def with_whole_fillers(self) -> "Sentences":
        """Return the same table, in which a filler of several words is a span. Interventions and routes take it so."""
        as_span = {filler_column(position): f"{position}_span" for position in self.positions}
        return replace(self, columns={as_span.get(name, name): cells for name, cells in self.columns.items()})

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
        return _parse_span(column[row])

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
        has_origin = self.scored in ("sentences", "regions") and "origin" in self.columns
        where = self.columns["origin"][row] if has_origin else f"{self.source}, row {row + 2}"
        return f'{where} ("{text if len(text) <= 80 else text[:77] + "..."}")'


LEADING_COLUMNS = ("split", "label", "sentence", "target_lemma")
# These stand right after `split`. Anywhere else in a file, such a name is the user's, of a position or a column.
FOLD_COLUMNS = ("fold", "partner_folds")
# The positions end at the first of these. `shared_context` is there only if a revealing slot holds several words.
TRAILING_COLUMNS = ("condition", "shared_context", "target_group")


def apart_from_folds(name: str) -> str:
    """Return the key in `Sentences.columns` for a user's column: `fold` becomes `own_fold`, and that `own_own_fold`."""
    return f"own_{name}" if _is_named_like_folds(name) else name


def _is_named_like_folds(name: str) -> bool:
    return re.sub(r"^(own_)+", "", name) in FOLD_COLUMNS


def write_sentences(sentences: Sentences, path: str | Path) -> None:
    """Write a `sentences/{task}.tsv` file."""
    table = sentences.columns | {"sentence": sentences.texts}
    folds = [(name, table.pop(name)) for name in FOLD_COLUMNS if name in table]
    if not folds:
        # Then the user's columns can have their own names back.
        table = {name.removeprefix("own_") if _is_named_like_folds(name) else name: table[name] for name in table}
    further = [name for name in table if name not in LEADING_COLUMNS + TRAILING_COLUMNS]
    if further:
        table.setdefault("target_group", table["target_lemma"])
    if shared := set(further) & set(sentences.positions):
        name = min(shared)
        raise InputError(f"{sentences.source}: '{name}' names both a position and a column. Rename the position.")
    for name, indices in zip(sentences.positions, sentences.indices.T.tolist(), strict=True):
        table[name] = ["" if index == MISSING else str(index) for index in indices]
    names = [*LEADING_COLUMNS, *sentences.positions, *(name for name in TRAILING_COLUMNS if name in table), *further]
    split, *rest = ((name, table[name]) for name in names)
    header, columns = zip(split, *folds, *rest, strict=True)
    write_rows(path, header, zip(*columns, strict=True))


def read_sentences(path: str | Path) -> Sentences:
    """Read a `sentences/{task}.tsv` file."""
    header, *rows = read_rows(path)
    split, *rest = ((name, [row[i] for row in rows]) for i, name in enumerate(header))
    folds = dict(takewhile(lambda column: column[0] in FOLD_COLUMNS, rest))
    table = dict([split, *rest[len(folds) :]])
    positions = list(takewhile(lambda name: name not in TRAILING_COLUMNS, list(table)[len(LEADING_COLUMNS) :]))
    cells = [[int(cell or MISSING) for cell in table.pop(name)] for name in positions]
    indices = np.array(cells, dtype=np.int64).reshape(len(positions), len(rows)).T
    if not folds:
        table = {apart_from_folds(name): column for name, column in table.items()}
    return Sentences(table.pop("sentence"), positions, indices, table | folds, str(path))


UNREADABLE_FORMAT = 3


class Unreadable(NamedTuple):
    """The rows and words of a task's candidates that encoders cannot read."""

    rows: dict[int, str]  # the cause for each row
    missing: dict[tuple[int, str], str]  # for a word's row and position, the encoder that has no vector for it
    # The missing words that follow the blank. A token joins each of the others to its neighbour.
    after_blank: frozenset[tuple[int, str]] = frozenset()


def write_unreadable(path: str | Path, found: Unreadable) -> None:
    rows = [[row, cause] for row, cause in found.rows.items()]
    missing = [[row, position, encoder] for (row, position), encoder in found.missing.items()]
    record = {"rows": rows, "joined": missing, "after_blank": sorted(found.after_blank)}
    write_json(path, {"format_version": UNREADABLE_FORMAT, **record})


def read_unreadable(paths: Iterable[str]) -> Unreadable:
    """Read the lists of several encoders as one. The first to refuse a row or a word gives the cause."""
    rows: dict[int, str] = {}
    missing: dict[tuple[int, str], str] = {}
    after_blank = set()
    for path in paths:
        record = read_json(path)
        check_format(path, record["format_version"], UNREADABLE_FORMAT)
        for row, cause in record["rows"]:
            rows.setdefault(row, cause)
        # Version 1 listed only whole rows, and version 2 no words after a blank.
        after_blank |= {(row, position) for row, position in record.get("after_blank", [])} - missing.keys()
        for row, position, encoder in record.get("joined", []):
            missing.setdefault((row, position), encoder)
    return Unreadable(rows, missing, frozenset(after_blank))
