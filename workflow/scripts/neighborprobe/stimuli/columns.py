"""From a dataset's table of text to its rows: what each column means, by its name and by what it holds."""

import difflib
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from neighborprobe.config.datasets import Dataset, essential_columns
from neighborprobe.config.tasks import EXPECTED_WORD_COLUMNS, neighbours
from neighborprobe.errors import InputError
from neighborprobe.stimuli.families import context_of
from neighborprobe.stimuli.folds import FOLD_NUMBER
from neighborprobe.stimuli.positions import NO_VALUE, LocatedRow, Locator, NamedWord, WordColumn, check_spans
from neighborprobe.stimuli.tallies import progress
from neighborprobe.stimuli.validation import Row
from neighborprobe.storage.blanks import blank_fault, normalize_blanks
from neighborprobe.storage.sentences import MISSING, apart_from_folds, filler_column, span_cell, word_index, words_of
from neighborprobe.storage.spelling import before_cleaning, clean_text, dotless_words, fold_case, name_key, underscored

logger = logging.getLogger(__name__)

SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL|ERROR)!)")
# As pandas, JSON and R write one.
LIST_OF_WORDS = re.compile(r"""(c?\(|[\[{])\s*(["']).*\2,?\s*[\])}]""")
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


class TableReader:
    """Turns one table of text, from `readers.text_table`, into rows. `path` names it in messages."""

    def __init__(self, path: str, table: pd.DataFrame, dataset: Dataset, has_expected_words: bool) -> None:
        self.path, self.dataset, self.has_expected_words = path, dataset, has_expected_words
        self.target, self.essential = dataset.target, essential_columns(has_expected_words)
        # A column of words is about the target, or else about the only position.
        self.named_position = self.target or (next(iter(dataset.positions)) if len(dataset.positions) == 1 else None)
        self.indexing = table[dataset.index_columns]
        self.table = _with_our_names(table, dataset.own_names, dataset.index_columns)
        self.locator = Locator(dataset, self.table, self.indexing)
        self._dotless_words = dotless_words(self.table.to_numpy().flat)
        if not table.attrs["has_header"]:
            labels = self.table["label" if "label" in self.table else "expected"]
            _refuse_unknown_header(f"{path}, row {table.index[0]}", list(self.table["sentence"]), list(labels))
        if has_expected_words:
            self._check_layout()

    def _check_layout(self) -> None:
        if taken := [name for name in EXPECTED_WORD_COLUMNS if name in self.dataset.positions]:
            raise InputError(f"{self.path} has expected words, so no position can be called {taken[0]!r}. Rename it.")
        if self.dataset.optional or self.dataset.reach:
            raise InputError(
                f"{self.path} has expected words, so each row needs every position. Remove `optional` and `reach`."
            )

    def read(self) -> list[Row]:
        """Find the probed words, decide what each column means, and warn of any that may have been meant to count."""
        offered = [name for name in self.table if name not in self.locator.span_columns.values()]
        used = self._known_columns(offered)
        records = self._records()
        checked = self._columns_of_words(offered)
        witnesses = [self._word_column(name, records) for name in checked]
        witnesses = [column for column in witnesses if column.names_the_target(self.dataset.index_from)]
        about_target = [column.name for column in witnesses]
        if "lemma" in about_target:
            used["target_lemma"] = "lemma"
        elif "target_lemma" not in used:
            used |= self._find_lemmas([name for name in offered if name not in [*used, *checked]], records)
        # The word as written is the better witness, and comes first.
        if witnesses:
            witnesses[0].check_each_index()
        carried = _carried_names([name for name in offered if name not in used], self.dataset.layout.positions)
        rows = [self._row(record, used, carried) for record in progress(records, self.path, len(records))]
        for name in ("group", "groups", f"{self.target}_group"):
            if name in offered and name not in used.values() and rows[0].target_group is None:
                rows = self._with_groups(rows, name)
                checked.append(name)
        if "fold" in offered and used.get("split") != "fold" and any(map(FOLD_NUMBER.fullmatch, self.table["fold"])):
            # Whether these folds are followed is decided with the split.
            self._check_fold_numbers()
            checked.append("fold")
        unused = [name for name in offered if name not in [*used.values(), *checked]]
        not_to_suggest = [*used, *about_target]
        if not self.dataset.positions:
            # Pairs serve only splits and swaps, which need positions.
            not_to_suggest.append("pair")
        _report_unused(self.path, unused, not_to_suggest)
        return rows

    def _check_fold_numbers(self) -> None:
        odd = [(line, cell) for line, cell in self.table["fold"].items() if not FOLD_NUMBER.fullmatch(cell)]
        if odd:
            line, cell = odd[0]
            logger.warning(
                f"{self.path}, row {line}: the column 'fold' is not used, since {cell!r} is not the number of a fold. "
                "To have it followed, give every row a number."
            )

    def _known_columns(self, offered: list[str]) -> dict[str, str]:
        """Return the table's name for each column that counts by its name, and for the split."""
        known = ["label", "target_lemma", "target_group", "split", "condition"]
        if "pair" not in self.dataset.positions:
            known.append("pair")
        used = {name: name for name in self.essential + [name for name in offered if name in known]}
        if self.dataset.file and self.dataset.positions and "split" not in used:
            others = self.table[[name for name in offered if name not in used]]
            if column := _find_split_column(self.path, others):
                used["split"] = column
        return used

    def _columns_of_words(self, offered: list[str]) -> list[str]:
        """Return the columns that, by their names, say which word is the target."""
        if not self.named_position:
            return []
        lemmas = "lemma" if self.target and "target_lemma" not in offered else "target_lemma"
        return [name for name in ("word", lemmas) if name in offered]

    def _find_lemmas(self, columns: list[str], records: list[LocatedRow]) -> dict[str, str]:
        """Take a column such as `noun_lemma` if it is about the target, and `lemma` if there is no target."""
        if self.target is None:
            return {"target_lemma": "lemma"} if "lemma" in columns else {}
        for name in columns:
            is_named_so = difflib.get_close_matches("lemma", underscored(name).split("_"), 1, 0.85)
            if is_named_so and not name.startswith("own_") and self._word_column(name, records).is_like_the_target():
                return {"target_lemma": name}
        return {}

    def _records(self) -> list[LocatedRow]:
        """Find the probed words of every row, and check the spans."""
        names, index_names = list(self.table), list(self.indexing)
        rows = zip(self.table.index, self.table.to_numpy().tolist(), self.indexing.to_numpy().tolist(), strict=True)
        records = [
            self._record(line, dict(zip(names, cells, strict=True)), dict(zip(index_names, indices, strict=True)))
            for line, cells, indices in progress(rows, self.path, len(self.table))
        ]
        self.locator.warn_of_doubts()
        for position, column in self.locator.span_columns.items():
            check_spans(self.path, column, position, records, is_named=position == self.named_position)
        return records

    def _record(self, line: int, cells: dict[str, str], indexing: dict[str, str]) -> LocatedRow:
        place = f"{self.path}, row {line}"
        for column in (*self.essential, "label"):
            if cells.get(column) == "":
                what = "expected word" if column == "expected" else column
                raise InputError(f"{place}: the {what} is empty. Fill it in or delete the row.")
            if SPREADSHEET_ERROR.fullmatch(cells.get(column, "")):
                raise InputError(f"{place}: the {column} is {cells[column]}, a formula's error. Correct it.")
            if column in ("expected", "foil") and LIST_OF_WORDS.fullmatch(cells[column]):
                raise InputError(
                    f"{place}: the {column} cell is the list {cells[column]}. "
                    "Give one answer, and a row of its own to any other."
                )
        sentence = self._clean(cells["sentence"])
        if self.has_expected_words and (fault := blank_fault(sentence)):
            raise InputError(f"{place}: {fault}.")
        places = self.locator.locate(place, cells | indexing, before_cleaning(cells["sentence"]), self._clean)
        return LocatedRow(line, cells | {"sentence": sentence}, words_of(self._lower(sentence)), *places)

    def _clean(self, text: str) -> str:
        return normalize_blanks(clean_text(text)) if self.has_expected_words else clean_text(text)

    def _lower(self, text: str) -> str:
        return fold_case(text, self._dotless_words)

    def _word_column(self, column: str, records: list[LocatedRow]) -> WordColumn:
        """Gather the rows that name a word in this column. A span's characters stand in for the word that has them."""
        position, rows = str(self.named_position), []
        for record in records:
            if record.cells[column] in NO_VALUE:
                continue
            words = list(record.words)
            if position in record.spans:
                words[record.indices[position]] = self._word(record, position)
            named = self._lower(record.cells[column])
            rows.append(NamedWord(record.line, words, record.indices[position], record.indices.values(), named))
        return WordColumn(self.path, column, position, rows)

    def _row(self, record: LocatedRow, used: Mapping[str, str], carried: Mapping[str, str]) -> Row:
        """Make a row. `used` gives the table's name for each column that counts, `carried` ours for each other."""
        place, (_, given, words, indices, spans) = f"{self.path}, row {record.line}", record
        cells = {name: given[column] for name, column in used.items()}
        self.locator.check_within(place, indices, cells["sentence"])
        target_word = "" if self.target is None else self._word(record, self.target)
        for column in ("target_lemma", "target_group", "pair"):
            if cells.get(column) == "NA" and target_word != "na":
                raise InputError(f"{place}: the {column} 'NA' may mean no value. Name it, or leave the cell empty.")
        lemma = self._lower(cells.get("target_lemma", "")) or target_word
        phrase = range(0) if self.target is None else _target_words(record, self.target, lemma)
        around = [(phrase[0] if step < 0 else phrase[-1]) + step for step in neighbours(self.dataset.reach).values()]
        revealing = [indices[name] for name in self.dataset.reveals_label if name in indices]
        return Row(
            place=place,
            sentence=cells["sentence"],
            label=cells.get("label") or cells["expected"],
            indices=[indices.get(name, MISSING) for name in self.dataset.positions]
            + [index if 0 <= index < len(words) else MISSING for index in around],
            target_lemma=lemma,
            context=context_of(cells["sentence"], {*phrase, *revealing}),
            is_phrase=len(phrase) > 1,
            split=name_key(cells["split"]) if "split" in cells else None,
            condition=cells.get("condition"),
            target_group=name_key(cells["target_group"]) if "target_group" in cells and lemma else None,
            expected=cells.get("expected"),
            foil=cells.get("foil"),
            pair=cells.get("pair"),
            further={f"{name}_span": span_cell(spans.get(name)) for name in self.locator.span_columns}
            | {ours: given[column] for column, ours in carried.items()},
        )

    def _with_groups(self, rows: list[Row], column: str) -> list[Row]:
        """Take a column such as `group` for groups of near-duplicate targets, if its cells look like those."""
        # R writes NA for a word without a group.
        cells = ["" if cell == "NA" else cell for cell in self.table[column]]
        if _holds_word_groups(cells, [row.target_lemma for row in rows], [row.label for row in rows]):
            return [replace(row, target_group=name_key(cell)) for row, cell in zip(rows, cells, strict=True)]
        logger.warning(
            f"{self.path}: the column {column!r} is not used, since it does not look like groups of near-duplicate "
            "target words. If it holds those, call it 'target_group'."
        )
        return rows

    def _word(self, record: LocatedRow, position: str) -> str:
        if span := record.spans.get(position):
            return self._lower(record.cells["sentence"][slice(*span)])
        return record.words[record.indices[position]]


def _target_words(record: LocatedRow, target: str, lemma: str) -> range:
    """Return the words of the target's span, or its word and those before it that its lemma has: "police officers"."""
    index, leading = record.indices[target], words_of(lemma)[:-1]
    if span := record.spans.get(target):
        return range(word_index(record.cells["sentence"], (span[0], span[0] + 1)), index + 1)
    start = index - len(leading)
    return range(start if start >= 0 and record.words[start:index] == leading else index, index + 1)


def _with_our_names(table: pd.DataFrame, own_names: Mapping[str, str], index_columns: Sequence[str]) -> pd.DataFrame:
    """Return a table's columns other than `index_columns`, under the names that we know.

    `own_names` gives the file's name for each column that the config names. Such a column keeps only a meaning that its
    own name gives it, and one that holds an index means nothing else by its name.
    """
    columns = {ours: table[theirs] for ours, theirs in own_names.items()}
    left = [name for name in table if name not in index_columns and (name not in own_names.values() or name in KNOWN)]
    spellings = {underscored(name): name for name in left}
    standard = {spellings[known]: known for known in KNOWN if known in spellings and known not in left}
    for name in left:
        ours = standard.get(name, name)
        if own_names.get(ours) != name:
            columns[_free_name(ours, [*columns, *left]) if ours in columns else ours] = table[name]
    return pd.DataFrame(columns, dtype=object)


def _free_name(name: str, taken: Collection[str]) -> str:
    """Put `own_` before a name until it is not taken."""
    return _free_name(f"own_{name}", taken) if name in taken else name


def _carried_names(columns: Sequence[str], positions: Sequence[str]) -> dict[str, str]:
    """Return each column's name in the sentence table, where some names mean something to later stages."""
    of_positions = [name for each in positions for name in (each, f"{each}_span", filler_column(each))]
    taken = {*KNOWN.keys() - {"word"}, "shared_context", "verbatim", *of_positions}
    free = {name: _free_name(name, {*taken, *columns}) if name in taken else name for name in columns}
    return {name: apart_from_folds(ours) for name, ours in free.items()}


def _find_split_column(path: str, table: pd.DataFrame) -> str | None:
    """Return the column that says train or test, whatever its name, if there is one."""
    sides = {"train", "test", "dev", "val", "valid", "validation", ""}
    found = [
        name
        for name in table
        if not name.startswith("own_") and {"train", "test"} <= set(map(name_key, table[name])) <= sides
    ]
    if len(found) > 1:
        raise InputError(
            f"{path}: the columns {found[0]!r} and {found[1]!r} both say train or test. "
            f"Choose one, as in `split: {found[0]}`."
        )
    return found[0] if found else None


def _holds_word_groups(cells: Sequence[str], lemmas: Sequence[str], labels: Sequence[str]) -> bool:
    """Tell groups of words from an experiment's groups, which cut across words or follow the labels."""
    of_lemma, of_label = defaultdict(set), defaultdict(set)
    for group, lemma, label in zip(map(name_key, cells), lemmas, labels, strict=True):
        of_lemma[lemma].update([group] if group else [])
        of_label[label].add(group or lemma)
    is_by_word = "" not in of_lemma and max(map(len, of_lemma.values())) <= 1
    return is_by_word and min(map(len, of_label.values())) > 1


def _report_unused(path: str, unused: Iterable[str], used: Collection[str]) -> None:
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


def _refuse_unknown_header(place: str, sentences: list[str], labels: list[str]) -> None:
    """Keep a header in other words ("text,class") from becoming a sentence with a label of its own."""
    lengths = [len(sentence.split()) for sentence in sentences]
    if lengths[0] < min(lengths[1:], default=0) and labels[0] and labels[0] not in labels[1:]:
        raise InputError(
            f"{place}: {sentences[0]!r} and {labels[0]!r} look like a header. "
            "Say which columns are meant, as in `sentence: text` and `label: class`."
        )
