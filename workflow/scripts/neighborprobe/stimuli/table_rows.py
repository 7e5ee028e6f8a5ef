"""The rows of one file of a dataset, from a table."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from neighborprobe.errors import InputError
from neighborprobe.formats.blanks import blank_fault, even_blanks
from neighborprobe.formats.layout import Layout, Reading, neighbours
from neighborprobe.formats.letter_case import dotless_words, fold_case
from neighborprobe.formats.sentences import MISSING, Span, span_cell, word_index, words_of
from neighborprobe.stimuli.columns import (
    NamedWord,
    carried_names,
    check_each_index,
    columns_like,
    holds_split,
    holds_word_groups,
    is_like_the_target,
    names_the_target,
    report_unused,
)
from neighborprobe.stimuli.dataset_tables import check_suffix, read_dataset_table
from neighborprobe.stimuli.families import context_of
from neighborprobe.stimuli.files import expects_words, index_columns
from neighborprobe.stimuli.progress import progress
from neighborprobe.stimuli.rows import Row
from neighborprobe.stimuli.spans import Marked, check_spans
from neighborprobe.stimuli.spelling import clean_text, plain
from neighborprobe.stimuli.word_places import NO_VALUE, Locator

logger = logging.getLogger(__name__)

SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL|ERROR)!)")

Cells = dict[str, str]


class _Record(NamedTuple):
    line: int
    cells: Cells
    words: list[str]
    indices: dict[str, int]
    spans: dict[str, Span]


class TableReader:
    def __init__(self, path: str, layout: Layout, index_from: int, reading: Reading) -> None:
        self.path, self.layout, self.index_from, self.target = path, layout, index_from, layout.target
        check_suffix(path, reading)
        indices = index_columns(layout.positions)
        self.expects = expects_words(path, reading, indices)
        self.required = ["sentence", *(["expected", "foil"] if self.expects else ["label"])]
        self.table, self.indexing = read_dataset_table(path, reading, self.required, indices)
        self.locator = Locator(layout, index_from, self.table, self.indexing)
        self.used: dict[str, str] = {}  # once it is read: the file's name for each column that counts
        self._dotless_words = dotless_words(self.table.to_numpy().flat)
        if self.expects:
            self._check_layout()

    def _lower(self, text: str) -> str:
        return fold_case(text, self._dotless_words)

    def _check_layout(self) -> None:
        for name in sorted({"expected", "foil", "pair"} & set(self.layout.positions)):
            raise InputError(f"{self.path} has expected words, so no position can be called {name!r}. Rename it.")
        if self.layout.optional or self.layout.reach:
            raise InputError(
                f"{self.path} has expected words, so each row needs every position. Remove `optional` and `reach`."
            )

    def read(self, needs_split: bool = False) -> list[Row]:
        """`needs_split` says that the file has both the training and the test rows."""
        offered = [name for name in self.table if name not in self.locator.span_columns.values()]
        known = ["label", "target_lemma", "target_group", "split", "condition"]
        if "pair" not in self.layout.positions:
            known.append("pair")
        used = self.used = {name: name for name in self.required + [name for name in offered if name in known]}
        if needs_split and "split" not in used:
            self._find_split([name for name in offered if name not in used])
        records = self._records()
        self.locator.warn_of_doubts()
        self._check_spans(records)
        checked = [name for name in ("word", "target_lemma", "lemma") if name in offered and self._subject]
        if "lemma" in checked and ("target_lemma" in used or not self.target):
            checked.remove("lemma")
        about_target = [name for name in checked if self._names_the_target(name, records)]
        if "lemma" in about_target:
            used["target_lemma"] = "lemma"
        if "target_lemma" not in used:
            self._find_lemmas([name for name in offered if name not in [*used, *checked]], records)
        # The word as written is the better witness.
        if about_target:
            check_each_index(self.path, about_target[0], self._named(about_target[0], records), str(self._subject))
        carried = carried_names([name for name in offered if name not in used], self.layout.names)
        rows = [self._row(record, used, carried) for record in progress(records, self.path, len(records))]
        for name in ("group", "groups", f"{self.target}_group"):
            if name in offered and name not in used.values() and rows[0].target_group is None:
                rows = self._with_groups(rows, name)
                checked.append(name)
        unused = [name for name in offered if name not in [*used.values(), *checked]]
        # Pairs serve only splits and swaps, which need positions.
        report_unused(self.path, unused, [*used, *about_target, *["pair"] * (not self.layout.positions)])
        return rows

    def _find_split(self, columns: list[str]) -> None:
        found = [name for name in columns if not name.startswith("own_") and holds_split(self.table[name])]
        if len(found) > 1:
            raise InputError(
                f"{self.path}: the columns {found[0]!r} and {found[1]!r} both say train or test. "
                f"Choose one, as in `split: {found[0]}`."
            )
        if found:
            self.used["split"] = found[0]

    def _find_lemmas(self, columns: list[str], records: list[_Record]) -> None:
        """Take a column such as `noun_lemma` if it is about the target, and `lemma` if there is no target."""
        for name in columns_like("lemma", columns):
            if self.target is None:
                is_meant = name == "lemma"
            else:
                is_meant = is_like_the_target(self._named(name, records), self.target)
            if is_meant:
                self.used["target_lemma"] = name
                return

    @property
    def _subject(self) -> str | None:
        """The position that a column of words would be about."""
        return self.target or (next(iter(self.layout.positions)) if len(self.layout.positions) == 1 else None)

    def _records(self) -> list[_Record]:
        own, indexing = (
            [dict(zip(names, cells, strict=True)) for names in [list(table)] for cells in table.to_numpy().tolist()]
            for table in (self.table, self.indexing)
        )
        rows = zip(self.table.index, own, indexing, strict=True)
        return [self._record(*row) for row in progress(rows, self.path, len(own))]

    def _record(self, line: int, cells: Cells, indexing: Cells) -> _Record:
        place = f"{self.path}, row {line}"
        for column in (*self.required, "label"):
            if cells.get(column) == "":
                raise InputError(
                    f"{place}: the {column}{' word' * (column == 'expected')} is empty. Fill it in or delete the row."
                )
            if SPREADSHEET_ERROR.fullmatch(cells.get(column, "")):
                raise InputError(f"{place}: the {column} is {cells[column]}, a formula's error. Correct it.")
        sentence = self._clean(cells["sentence"]) if self.expects else cells["sentence"]
        if self.expects and (fault := blank_fault(sentence)):
            raise InputError(f"{place}: {fault}.")
        places = self.locator.locate(place, cells["sentence"], cells | indexing, self._clean)
        return _Record(line, cells | {"sentence": str(sentence)}, words_of(self._lower(sentence)), *places)

    def _clean(self, text: str) -> str:
        return even_blanks(clean_text(text)) if self.expects else clean_text(text)

    def _check_spans(self, records: list[_Record]) -> None:
        for name, column in self.locator.span_columns.items():
            marked = [
                Marked(line, cells["sentence"], spans[name], cells.get("word", "") if name == self._subject else "")
                for line, cells, _, _, spans in records
                if name in spans
            ]
            check_spans(self.path, column, marked)

    def _names_the_target(self, column: str, records: list[_Record]) -> bool:
        return names_the_target(self.path, column, self._named(column, records), str(self._subject), self.index_from)

    def _named(self, column: str, records: list[_Record]) -> list[NamedWord]:
        subject, rows = str(self._subject), []
        for record in (record for record in records if record.cells[column] not in NO_VALUE):
            words = record.words
            if subject in record.spans:
                words = [*words]
                words[record.indices[subject]] = self._word(record, subject)
            rows.append(NamedWord(record.line, words, record.indices, self._lower(record.cells[column])))
        return rows

    def _row(self, record: _Record, used: Mapping[str, str], carried: Mapping[str, str]) -> Row:
        """`used` gives the file's name for each column that counts, and `carried` our name for each other."""
        place, (_, given, words, indices, spans) = f"{self.path}, row {record.line}", record
        cells = {name: given[column] for name, column in used.items()}
        self.locator.check_within(place, indices, cells["sentence"])
        target_word = "" if self.target is None else self._word(record, self.target)
        for column in ("target_lemma", "target_group", "pair"):
            if cells.get(column) == "NA" and target_word != "na":
                raise InputError(f"{place}: the {column} 'NA' may mean no value. Name it, or leave the cell empty.")
        lemma = self._lower(cells.get("target_lemma", "")) or target_word
        phrase = range(0) if self.target is None else _target_words(record, self.target, lemma)
        around = [(phrase[0] if step < 0 else phrase[-1]) + step for step in neighbours(self.layout.reach).values()]
        revealing = [indices[name] for name in self.layout.reveals_label if name in indices]
        return Row(
            place=place,
            sentence=cells["sentence"],
            label=cells.get("label") or cells["expected"],
            indices=[indices.get(name, MISSING) for name in self.layout.positions]
            + [index if 0 <= index < len(words) else MISSING for index in around],
            target_lemma=lemma,
            context=context_of(cells["sentence"], {*phrase, *revealing}),
            is_phrase=len(phrase) > 1,
            split=plain(cells["split"]) if "split" in cells else None,
            condition=cells.get("condition"),
            target_group=plain(cells["target_group"]) if "target_group" in cells and lemma else None,
            expected=cells.get("expected"),
            foil=cells.get("foil"),
            pair=cells.get("pair"),
            further={f"{name}_span": span_cell(spans.get(name)) for name in self.locator.span_columns}
            | {ours: given[column] for column, ours in carried.items()},
        )

    def _with_groups(self, rows: list[Row], column: str) -> list[Row]:
        # R writes NA for a word without a group.
        cells = ["" if cell == "NA" else cell for cell in self.table[column]]
        if holds_word_groups(cells, [row.target_lemma for row in rows], [row.label for row in rows]):
            return [replace(row, target_group=plain(cell)) for row, cell in zip(rows, cells, strict=True)]
        logger.warning(
            f"{self.path}: the column {column!r} is not used, since it does not look like groups of near-duplicate "
            "target words. If it holds those, call it 'target_group'."
        )
        return rows

    def _word(self, record: _Record, position: str) -> str:
        if span := record.spans.get(position):
            return self._lower(record.cells["sentence"][slice(*span)])
        return record.words[record.indices[position]]


def _target_words(record: _Record, target: str, lemma: str) -> range:
    """Those of its span, or its word and before it those that its lemma has too: "police officers"."""
    index, leading = record.indices[target], words_of(lemma)[:-1]
    if span := record.spans.get(target):
        return range(word_index(record.cells["sentence"], (span[0], span[0] + 1)), index + 1)
    start = index - len(leading)
    return range(start if start >= 0 and record.words[start:index] == leading else index, index + 1)
