"""The rows of one file of a dataset, from a table."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from neighborprobe.errors import InputError
from neighborprobe.formats.blanks import blank_fault, even_blanks
from neighborprobe.formats.layout import Layout
from neighborprobe.formats.sentences import words_of
from neighborprobe.stimuli.columns import NamedWord, holds_word_groups, names_the_target, report_unused, standard_names
from neighborprobe.stimuli.families import context_of
from neighborprobe.stimuli.files import expects_words, index_columns
from neighborprobe.stimuli.progress import progress
from neighborprobe.stimuli.rows import Row
from neighborprobe.stimuli.spelling import plain
from neighborprobe.stimuli.tables import column_name, read_lines, read_table

logger = logging.getLogger(__name__)

SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL|ERROR)!)")

Cells = dict[str, str]


class _Record(NamedTuple):
    line: int
    cells: Cells
    words: list[str]
    indices: dict[str, int]  # from 0, and not yet known to lie within the sentence


class TableReader:
    def __init__(self, path: str, layout: Layout, index_from: int) -> None:
        self.path, self.index_from = path, index_from
        self.target, self.revealing = layout.target, layout.reveals_label
        self.positions = {name: column_name(i) if isinstance(i, str) else i for name, i in layout.positions.items()}
        self.index_columns = index_columns(self.positions)

    def read(self, columns: Sequence[str] | None, quoted: bool | None) -> list[Row]:
        expects = expects_words(read_lines(self.path), self.index_columns, columns)
        required = ["sentence", *(["expected", "foil"] if expects else ["label"])]
        table = self._read_table(required, columns, quoted)
        # A column that holds an index means nothing else, whatever its name.
        offered = [name for name in table if name not in self.index_columns]
        known = ["label", "target_lemma", "target_group", "split", "condition", *["pair"] * expects]
        used = {name: name for name in required + [name for name in offered if name in known]}
        records = [
            self._locate(line, dict(zip(table.columns, cells, strict=True)), expects)
            for line, cells in progress(zip(table.index, table.to_numpy().tolist(), strict=True), self.path, len(table))
        ]
        checked = [name for name in ("word", "target_lemma", "lemma") if name in offered and self._subject]
        if "lemma" in checked and ("target_lemma" in used or not self.target):
            checked.remove("lemma")
        about_target = [name for name in checked if self._names_the_target(name, records)]
        if "lemma" in about_target:
            used["target_lemma"] = "lemma"
        rows = [self._row(record, used) for record in progress(records, self.path, len(records))]
        if "group" in offered and "target_group" not in used:
            rows = self._with_groups(rows, list(table["group"]))
            checked.append("group")
        unused = [name for name in offered if name not in [*used, *checked]]
        report_unused(self.path, unused, [*used, *about_target])
        return rows

    @property
    def _subject(self) -> str | None:
        """The position that a column of words would be about."""
        return self.target or (next(iter(self.positions)) if len(self.positions) == 1 else None)

    def _read_table(self, required: list[str], columns: Sequence[str] | None, quoted: bool | None) -> pd.DataFrame:
        expects, needed = "expected" in required, required + self.index_columns
        for name in needed if columns else ():
            if name not in map(column_name, columns or ()):
                raise InputError(f"{self.path}: its `columns` do not include {name!r}. Add or rename one.")
        for name in sorted({"expected", "foil", "pair"} & set(self.positions)) if expects else ():
            raise InputError(f"{self.path} has expected words, so no position can be called {name!r}. Rename it.")
        table = read_table(
            self.path, needed, headerless=needed == ["sentence", "label"], columns=columns, quoted=quoted
        )
        if table.empty:
            raise InputError(f"{self.path} has a header but no sentences.")
        if not table.attrs["has_header"]:
            labels = table["label" if "label" in table else "expected"]
            _check_first_row(f"{self.path}, row {table.index[0]}", list(table["sentence"]), list(labels))
        return table.rename(columns=standard_names([name for name in table if name not in self.index_columns]))

    def _locate(self, line: int, cells: Cells, expects: bool) -> _Record:
        place = f"{self.path}, row {line}"
        for column in ("sentence", "expected", "foil", "label") if expects else ("sentence", "label"):
            if cells.get(column) == "":
                raise InputError(
                    f"{place}: the {column}{' word' * (column == 'expected')} is empty. Fill it in or delete the row."
                )
            if SPREADSHEET_ERROR.fullmatch(cells.get(column, "")):
                raise InputError(f"{place}: the {column} is {cells[column]}, a formula's error. Correct it.")
        if expects:
            cells["sentence"] = even_blanks(cells["sentence"])
            if fault := blank_fault(cells["sentence"]):
                raise InputError(f"{place}: {fault}.")
        indices = {
            name: (source if isinstance(source, int) else self._parse_index(place, source, cells)) - self.index_from
            for name, source in self.positions.items()
        }
        return _Record(line, cells, words_of(cells["sentence"].lower()), indices)

    def _parse_index(self, place: str, column: str, cells: Cells) -> int:
        # Spreadsheets write 3 as 3.0, 3.00 or 3,00. With three zeros it might be three thousand.
        if match := re.fullmatch(r"(\d{1,9})([.,]00?)?", cells[column]):
            return int(match[1])
        # numpy.savetxt writes 12 as 1.200e+01, but 1E+01 may have been rounded.
        match = re.fullmatch(r"(\d)(?:\.(\d+))?[eE]\+?0?(\d)", cells[column])
        if match and len(match[2] or "") >= int(match[3]) and float(match[0]).is_integer():
            return int(float(match[0]))
        raise InputError(
            f"{place}: column {column!r} has {cells[column][:40]!r}. "
            f"Give the word's index, a whole number counted from {self.index_from}."
        )

    def _names_the_target(self, column: str, records: list[_Record]) -> bool:
        filled = [record for record in records if record.cells[column] not in ("", "NA")]
        rows = [NamedWord(line, words, indices, cells[column].lower()) for line, cells, words, indices in filled]
        return names_the_target(self.path, column, rows, str(self._subject), self.index_from)

    def _row(self, record: _Record, used: Mapping[str, str]) -> Row:
        """`used` gives the file's name for each column that counts."""
        place, (_, given, words, indices) = f"{self.path}, row {record.line}", record
        cells = {name: given[column] for name, column in used.items()}
        for name, index in indices.items():
            if not 0 <= index < len(words):
                raise InputError(f"{place}: {self._outside(name, index, len(words), cells['sentence'])}")
        target_word = "" if self.target is None else words[indices[self.target]]
        for column in ("target_lemma", "target_group", "pair"):
            if cells.get(column) == "NA" and target_word != "na":
                raise InputError(f"{place}: the {column} 'NA' may mean no value. Name it, or leave the cell empty.")
        lemma = cells.get("target_lemma", "").lower() or target_word
        phrase = range(0) if self.target is None else _target_span(words, indices[self.target], lemma)
        return Row(
            place=place,
            sentence=cells["sentence"],
            label=cells.get("label") or cells["expected"],
            indices=list(indices.values()),
            target_lemma=lemma,
            context=context_of(cells["sentence"], {*phrase, *(indices[name] for name in self.revealing)}),
            is_phrase=len(phrase) > 1,
            split=plain(cells["split"]) if "split" in cells else None,
            condition=cells.get("condition"),
            target_group=plain(cells["target_group"]) if "target_group" in cells and lemma else None,
            expected=cells.get("expected"),
            foil=cells.get("foil"),
            pair=cells.get("pair"),
        )

    def _outside(self, name: str, index: int, count: int, sentence: str) -> str:
        if index < 0:
            return f"position {name!r} is word 0, but `index_from` is 1. Correct one of them."
        hint = ", or set `index_from: 1` if the indices count from 1" if index == count and not self.index_from else ""
        first = self.index_from
        return (
            f"position {name!r} is word {index + first}, past the end of {sentence[:80]!r}. Words count from "
            f"{first}, so its last is {count - 1 + first}. Correct the position or the sentence{hint}."
        )

    def _with_groups(self, rows: list[Row], cells: list[str]) -> list[Row]:
        if holds_word_groups(cells, [row.target_lemma for row in rows], [row.label for row in rows]):
            return [replace(row, target_group=plain(cell)) for row, cell in zip(rows, cells, strict=True)]
        logger.warning(
            f"{self.path}: the column 'group' is not used, since it does not look like groups of near-duplicate "
            "target words. If it holds those, call it 'target_group'."
        )
        return rows


def _check_first_row(place: str, sentences: list[str], labels: list[str]) -> None:
    """Keep a header in other words ("text,class") from becoming a sentence with a label of its own."""
    lengths = [len(sentence.split()) for sentence in sentences]
    if lengths[0] < min(lengths[1:], default=0) and labels[0] and labels[0] not in labels[1:]:
        raise InputError(
            f"{place}: {sentences[0]!r} and {labels[0]!r} look like a header. "
            "Make the first row a header that names the columns 'sentence' and 'label'."
        )


def _target_span(words: list[str], index: int, lemma: str) -> range:
    """The target's word, and before it those that its lemma has too: "police officers" for "police officer"."""
    leading = words_of(lemma)[:-1]
    start = index - len(leading)
    return range(start if start >= 0 and words[start:index] == leading else index, index + 1)
