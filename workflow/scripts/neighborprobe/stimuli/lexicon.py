"""The word lists: one table for each kind of word, with a row for each lemma."""

import difflib
import logging
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from neighborprobe.config import SentenceRecipe, Slot
from neighborprobe.config.fields import unknown_name_message
from neighborprobe.errors import InputError
from neighborprobe.stimuli.delimited import parse_table, read_lines
from neighborprobe.stimuli.readers import lexicon_file, text_table
from neighborprobe.storage.spelling import column_name, label_key, name_key

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class WordTable:
    """One word list. `rows` holds text cells, indexed by their line in the file."""

    path: Path
    rows: pd.DataFrame

    def column(self, name: str) -> pd.Series:
        if column_name(name) not in self.rows:
            raise InputError(
                f"{self.path}: a task asks for the {unknown_name_message('column', name, self.rows.columns)}"
            )
        return self.rows[column_name(name)]

    def feature(self, name: str) -> pd.Series:
        """Return a column of features, in which letter case, width and invisible characters do not count."""
        return self.column(name).map(name_key).astype(object)

    def values(self, name: str) -> pd.Series:
        """Return a column whose cells list several features, with a set in each."""
        return self.feature(name).str.replace(",", " ").str.split().map(frozenset)

    @property
    def groups(self) -> pd.Series:
        """A name for each row that near-duplicates share."""
        lemmas = self.feature("lemma")
        return self.feature("group").where(lambda group: group != "", lemmas) if "group" in self.rows else lemmas

    def select(self, where: Mapping[str, list[str]], forms: Iterable[str]) -> "WordTable":
        """Return the rows that meet `where` and have all the `forms`."""
        kept = pd.Series(True, index=self.rows.index)
        for name, allowed in where.items():
            kept &= self.feature(name).isin([name_key(value) for value in allowed])
        for form in forms:
            kept &= self.column(form) != ""
        return self.keep(kept)

    def keep(self, mask: pd.Series) -> "WordTable":
        return WordTable(self.path, self.rows[mask])

    def refuse(self, faulty: pd.Series, problem: str, column: str) -> None:
        """Report the first row that `faulty` marks."""
        if faulty.any():
            line = faulty.idxmax()
            raise InputError(f"{self.path}, row {line}: {column} '{self.column(column)[line]}' {problem}")


Lexicon = dict[str, WordTable]


def form_columns(recipe: SentenceRecipe, name: str, slot: Slot) -> list[str]:
    """Return the columns from which a slot takes its words: one for each label, or one for all."""
    if isinstance(slot.form, dict):
        return [slot.form[label] for label in recipe.labels]
    return recipe.labels if name == recipe.target and recipe.by == "form" else [slot.form]


def load_lexicon(folder: str | Path, recipes: Iterable[SentenceRecipe]) -> Lexicon:
    """Read the tables that `recipes` use, and check every row against that use."""
    lexicon: Lexicon = {}
    for recipe in recipes:
        for template in recipe.templates.values():
            slots = template.drawn_slots
            for table in (str(slot.table) for slot in slots.values()):
                if table not in lexicon:
                    lexicon[table] = _read_words(lexicon_file(folder, table), recipe.lexicon_encoding)
            tables = {name: lexicon[str(slot.table)] for name, slot in slots.items()}
            for name, slot in slots.items():
                _check_where(tables[name], slot)
                allowed = tables[name].select(slot.where, [])
                _check_forms(allowed, form_columns(recipe, name, slot), is_target=name == recipe.target)
                _check_matches(tables, name, slot)
            if recipe.by == "column":
                _check_labels(tables[recipe.target], recipe, slots[recipe.target])
    return lexicon


def lexicon_forms(lexicon: Lexicon, recipes: Iterable[SentenceRecipe]) -> pd.DataFrame:
    """Return every word that `recipes` may draw, with its `file` and `row`."""
    forms = set()
    for recipe in recipes:
        slots = [slot for template in recipe.templates.values() for slot in template.drawn_slots.items()]
        for name, slot in slots:
            for column in form_columns(recipe, name, slot):
                table = lexicon[str(slot.table)].select(slot.where, [column])
                forms |= {(table.path.name, line, form) for line, form in table.column(column).items()}
    return pd.DataFrame(sorted(forms), columns=["file", "row", "form"])


def _read_words(path: Path, encoding: str) -> WordTable:
    lines = read_lines(path, encoding, "lexicon_encoding")
    rows = text_table(path, parse_table(path, lines, ["lemma"], quoted=True), ["lemma"])
    if "groups" in rows and "group" not in rows:
        rows["group"] = rows["groups"]
    table = WordTable(path, rows)
    if table.rows.empty:
        raise InputError(f"{path} has a header but no words.")
    table.refuse(table.column("lemma") == "", "is empty. Name the word, or delete the row.", "lemma")
    table.refuse(table.column("lemma").duplicated(), "has a row already. Merge the two.", "lemma")
    if "group" in table.rows:
        _refuse_missing_mark(table, "group")
        groups = table.feature("group")
        respelt = groups.map(label_key).duplicated() & ~groups.duplicated()
        table.refuse(respelt, "is spelt otherwise in an earlier row. Spell them alike, or rename one.", "group")
    else:
        for name in difflib.get_close_matches("group", table.rows.columns, cutoff=0.75):
            logger.warning(
                f"{path}: the column {name!r} does not group near-duplicates. If it should, call it 'group'."
            )
    return table


def _refuse_missing_mark(table: WordTable, column: str) -> None:
    """Refuse the NA that R writes for an empty cell, which would make a class of the words that have none."""
    problem = "may mean no value. Leave the cell empty, or write 'na' if it is one."
    table.refuse(table.column(column) == "NA", problem, column)


def _check_where(table: WordTable, slot: Slot) -> None:
    """Refuse a misspelt value, in the config or in the table, which would leave words out in silence."""
    for column, allowed in slot.where.items():
        if "NA" not in allowed:
            _refuse_missing_mark(table, column)
        present, wanted = set(table.feature(column)), set(map(name_key, allowed))
        known = sorted(present - {""})
        others = set(known) - wanted
        matches_no_row = present.isdisjoint(wanted)
        for value in allowed:
            # A user's lexicon need not have every value that a built-in task allows.
            if value and name_key(value) not in known and (matches_no_row or _resembles(name_key(value), others)):
                raise InputError(
                    f"{table.path}, column {column}: `where` asks for an {unknown_name_message('value', value, known)}"
                )
        features = table.feature(column)
        respelt = features.isin(others) & features.map(label_key).isin(set(map(label_key, wanted)))
        table.refuse(
            respelt, f"differs only in form from what `where` asks for ({', '.join(allowed)}). Correct it.", column
        )
        for line, value in features[features.isin(others) & ~features.duplicated(keep=False)].items():
            if near := difflib.get_close_matches(value, wanted, n=1, cutoff=0.8):
                logger.warning(
                    f"{table.path}, row {line}: this word is left out where the {column} must be {near[0]!r}, "
                    f"since it alone has {value!r}. Correct that if it is a slip."
                )


def _check_forms(table: WordTable, columns: list[str], is_target: bool) -> None:
    """Refuse a missing-value mark in place of a word, and a target word whose lemma or label is unclear."""
    for i, column in enumerate(columns):
        words = table.column(column)
        # R writes NA for an empty cell, but in a column of words it may be a word.
        table.refuse(
            (words == "NA") & (table.column("lemma") != "NA"), "may mean no value. Leave the cell empty.", column
        )
        if is_target:
            # The same word under two lemmas could stand on both sides of the split.
            table.refuse(words.duplicated() & (words != ""), "is also in an earlier row. Keep one.", column)
            for other in columns[:i]:
                same = (words == table.column(other)) & (words != "")
                table.refuse(same, f"equals the {other} form, so its label is unclear. Empty one cell.", column)


def _check_matches(tables: Lexicon, name: str, slot: Slot) -> None:
    """Refuse a misspelt class on either side of a `match`, which would take a word out of every sentence."""
    for column, other in slot.match.items():
        if other != "label":
            other_slot, _, other_column = other.partition(".")
            asking, offering = tables[name], tables[other_slot]
            _refuse_missing_mark(asking, column)
            _refuse_missing_mark(offering, other_column)
            asked, offered = (frozenset().union(*v) for v in (asking.values(column), offering.values(other_column)))
            # A class that no word asks for is a fault only if it looks like one that some do.
            misspelt = {value for value in offered - asked if _resembles(value, asked)}
            _refuse_values(asking, column, asked - offered, offered)
            _refuse_values(offering, other_column, misspelt, asked)


def _refuse_values(table: WordTable, column: str, wrong: Set[str], known: Set[str]) -> None:
    for line, values in table.values(column).items():
        if found := values & wrong:
            cause = unknown_name_message("value", min(found), sorted(known))
            raise InputError(f"{table.path}, row {line}, column {column}: {cause}")


def _check_labels(table: WordTable, recipe: SentenceRecipe, slot: Slot) -> None:
    """Refuse a target word whose label is none of the task's."""
    labels = [name_key(label) for label in recipe.labels]
    values = table.feature(recipe.column)
    wrong = ~values.isin([*labels, ""])
    remedy = "Correct it, leave the cell empty, or exclude it with `where`."
    if name_key(recipe.column) in map(name_key, slot.where):
        # A `where` on the label's column leaves other classes out on purpose, but not a stray spelling.
        wrong &= ~values.duplicated(keep=False) & values.map(lambda value: _resembles(value, labels))
        remedy = "It looks like one of them, so correct it, or leave the cell empty."
    table.refuse(wrong, f"is not one of {', '.join(labels)}. {remedy}", recipe.column)


def _resembles(value: str, known: Iterable[str]) -> bool:
    return bool(difflib.get_close_matches(value, known, cutoff=0.8))
