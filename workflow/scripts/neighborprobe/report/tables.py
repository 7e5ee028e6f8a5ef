"""Result tables as the page shows them: rounded, with each interval in one cell, and every column explained."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import yaml

from neighborprobe.analysis.chance import majority_share
from neighborprobe.analysis.results import Results
from neighborprobe.report.wording import distinct, points, rounded

# What the report says of each table and column.
GLOSSARY = yaml.safe_load(Path(__file__).with_name("glossary.yaml").read_text(encoding="utf-8"))
# The columns that get a menu above the tables.
FILTERS = ("task", "encoder", "layer", "position", "classifier", "condition", "method", "site", "read")
# The first of a table's columns that is among these is set in bold.
MAIN_COLUMNS = ("gain", "accuracy", "difference", "effect", "selectivity", "compression")
# A table with a probe's accuracy and its intervals starts with the names of the cell, and then these.
LEADING = ("gain", "gain_ci", "has_gain", "accuracy", "word_ci", "above_chance", "baseline_accuracy", "chance")
TRAILING = ("sentences", "runs", "note")
# Where all rows agree in one of these, it is said once above the table.
SHAREABLE = ("classifier", "site", "runs", "sentences", "first_sentences", "second_sentences")
# In characters. A longer word may be broken anywhere.
LONGEST_WORD, TEXT_WIDTH = 24, 18
# How many characters fit across each medium. A wider table is set there as a card for each row.
MEDIUM_WIDTHS = {"phone": 42, "page": 132, "screen": 180}


class Column(NamedTuple):
    """A column on the page. glossary.yaml gives its heading, kind and meaning."""

    key: str
    heading: str
    kind: str
    meaning: str
    sources: tuple[str, ...]  # the table's column that it shows, or the two ends of an interval


class ShownRow(NamedTuple):
    """A row on the page."""

    cells: Sequence[str]
    options: dict[str, str]  # for each menu, the numbers of the options that show the row
    has_failed: bool


class ShownTable(NamedTuple):
    """What the macro `table` of parts.html lays out."""

    name: str
    in_file: list[str]  # the columns of its file, if it has one
    title: str
    about: str
    columns: list[Column]
    lines: list[ShownRow]
    shared: list[tuple[Column, str]]  # what all rows have in common, and so needs no column
    fits: str  # the narrowest medium that holds it, or "nothing"

    @property
    def main_column(self) -> str | None:
        return next((column.key for column in self.columns if column.key in MAIN_COLUMNS), None)


def has_failed(table: pd.DataFrame) -> pd.Series:
    """Mark the rows that fail a check. Any table may be given."""
    verdicts = table.reindex(columns=["severity", "at_chance", "passed"])
    return verdicts.severity.eq("serious") | verdicts.at_chance.eq(False) | verdicts.passed.eq(False)


def failed_rows(results: Results, name: str) -> pd.DataFrame:
    """Return the rows of a check's table that failed. There are none if the study does not have that check."""
    table = results.tables.get(name, pd.DataFrame(columns=["task", "encoder"]))
    return table[has_failed(table)]


def with_sizes(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    """Give each row its `chance` and its number of test `sentences`, which most tables leave to the task."""
    names = table.reindex(columns=["task", "position"]).astype(object).fillna("")
    places = list(zip(names.task, names.position, strict=True))
    sizes = {place: _size_and_chance(results, *place) for place in set(places)}
    of_tasks = pd.DataFrame([sizes[place] for place in places], table.index, ["sentences", "chance"], dtype=float)
    given = table.reindex(columns=["chance", "sentences", "first_sentences", "second_sentences"]).astype(float)
    sentences = given.drop(columns="chance").min(axis=1).fillna(of_tasks.sentences)
    return table.assign(chance=given.chance.fillna(of_tasks.chance), sentences=sentences.astype(int))


def _size_and_chance(results: Results, name: str, position: str) -> tuple[int, float]:
    if name not in results.config.tasks:
        return 0, math.nan
    task = results.probed_task(name)
    labels = task.test_labels
    if position in task.sentences.positions:
        labels = labels[task.has(position)[task.tested]]
    return len(labels), majority_share(labels)


def as_in_file(column: str, value: Any) -> str:
    """Write a value as its table's file has it."""
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    # pandas reads whole numbers as floats if their column has an empty cell.
    if column == "layer":
        return f"{value:.0f}"
    return f"{value:.3g}" if column.split("_")[0] == "p" else f"{value:.3f}"


class TableFormatter:
    """Formats a study's tables for the page.

    Attributes:
        tables: The rows of each table that the page shows.
        filters: The options of each menu that offers a choice.
    """

    def __init__(self, results: Results) -> None:
        self.results = results
        tasks = results.tasks(results.config.tasks)
        self._conditions = {name for task in tasks.values() for name in task.conditions.tolist()}
        self.tables = dict(results.tables)
        # The one condition of a task would only repeat the task's own rows.
        for name in self.tables.keys() & {"conditions", "behavior_conditions"}:
            counts = self.tables[name].groupby("task").condition.nunique(dropna=False)
            self.tables[name] = self.tables[name][self.tables[name].task.isin(counts.index[counts > 1])]
        rows = [self._menu_values(row) for table in self.tables.values() for row in table.to_dict("records")]
        self.filters: dict[str, list[str]] = {}
        for key in FILTERS:
            options = distinct(value for row in rows for value in row.get(key, []))
            if len(options) > 1:
                self.filters[key] = sorted(options, key=int) if key == "layer" else options

    def _known_columns(self, name: str) -> dict[str, list[str]]:
        """Return the heading, kind and meaning of each column that the glossary has for a table."""
        settings = self.results.config.interventions
        known = GLOSSARY["keys"] | GLOSSARY["columns"] | GLOSSARY["tables"].get(name, {}).get("columns", {})
        if name == "interventions" and not settings.is_in_log_odds:
            # The file's column keeps its name, whatever the score.
            known["log_odds"] = [settings.score_name, "number", "The mean {score} without any intervention."]
        return {
            key: [heading, kind, meaning.replace("{score}", settings.score_name)]
            for key, (heading, kind, meaning) in known.items()
        }

    def format(self, name: str, table: pd.DataFrame) -> ShownTable:
        """Format some rows of the table `name`, which is a result table or else only an entry of the glossary."""
        entry, is_file = GLOSSARY["tables"].get(name, {}), name in self.results.tables
        sized = with_sizes(self.results, table)
        shown = sized if name == "summary" else table
        known = self._known_columns(name)
        rows = shown.to_dict("records")

        cells, shared = {}, []
        for column in _in_order(_columns(shown, known), shown):
            texts = [_cell(column, row, size) for row, size in zip(rows, sized.sentences, strict=True)]
            if "title" in entry and column.key in SHAREABLE and shown[column.key].nunique(dropna=False) == 1:
                shared.append((column, texts[0]))
            else:
                cells[column] = texts

        options = [self._options(row) if is_file else {} for row in rows]
        lines = list(map(ShownRow, zip(*cells.values(), strict=True), options, has_failed(table)))
        width = sum(_width(column, texts) for column, texts in cells.items())
        fits = next((medium for medium, most in MEDIUM_WIDTHS.items() if width <= most), "nothing")
        title, in_file = entry.get("title", name.replace("_", " ").capitalize()), list(table) if is_file else []
        return ShownTable(name, in_file, title, entry.get("about", ""), list(cells), lines, shared, fits)

    def _options(self, row: dict[str, Any]) -> dict[str, str]:
        """Return, for each menu, the numbers of the options that show a row."""
        return {
            key: " ".join(str(self.filters[key].index(value)) for value in values)
            for key, values in self._menu_values(row).items()
            if key in self.filters
        }

    def _menu_values(self, row: dict[str, Any]) -> dict[str, list[str]]:
        """Return, for each menu, the value that a row belongs to, or both sides of what it compares."""
        compared, values = str(row.get("factor")).split(", "), {}
        for key in FILTERS:
            if text := as_in_file(key, row.get(key)):
                values[key] = self._sides(key, text) if key in compared else [text]
        return values

    def _sides(self, key: str, cell: str) -> list[str]:
        """Split a comparison's "first - second". A condition's own name may have such a dash too."""
        for dash in re.finditer(" - ", cell):
            sides = [cell[: dash.start()], cell[dash.end() :]]
            if key != "condition" or self._conditions.issuperset(sides):
                return sides
        return [cell]


def _columns(table: pd.DataFrame, known: dict[str, list[str]]) -> list[Column]:
    """Return the columns that hold anything. The two ends of an interval become one."""
    columns = []
    for key in table.dropna(axis="columns", how="all"):
        stem, _, end = key.rpartition("_")
        if key in known or stem not in known or end not in ("low", "high"):
            heading, kind, meaning = known.get(key, [key.replace("_", " "), "name", ""])
            columns.append(Column(key, heading, kind, meaning, (key,)))
        elif end == "low":
            heading, kind, meaning = known[stem]
            columns.append(Column(stem, heading, kind, meaning, (key, f"{stem}_high")))
    return columns


def _in_order(columns: list[Column], table: pd.DataFrame) -> list[Column]:
    """Put the names of the cell first, then the main result, and counts and notes last."""
    leading: Sequence[str] = ()
    if "factor" in table:
        leading = ["difference"]
        if table.task.notna().all():
            # The names of the cells say the same.
            columns = [column for column in columns if column.key not in ("factor", "first", "second")]
    elif {"accuracy", "ci_low", "runs", "classifier"} <= set(table):
        leading = LEADING

    def rank(column: Column) -> tuple[int, int]:
        if column.key in leading:
            return 1, leading.index(column.key)
        if column.key in TRAILING:
            return 3, TRAILING.index(column.key)
        if leading and column.kind == "name":
            return 0, 0
        return 2, 0

    return sorted(columns, key=rank)


def _cell(column: Column, row: dict[str, Any], sentences: int) -> str:
    """Write a column's value in a row, or its interval. The row's number of `sentences` decides the rounding."""

    def written(key: str) -> str:
        if column.kind == "flag":
            return "yes" if row[key] else "no"
        if column.key == "verdict":
            return str(row[key]).replace("_", " ")
        if column.kind == "count":
            return f"{row[key]:,.0f}"
        if column.kind == "number":
            return rounded(row[key], 2)
        if column.kind == "percent":
            # A reader must see on which side of chance the interval begins.
            return points(row[key], sentences, [row.get("chance", math.nan)] if key == "word_ci_low" else [])
        return as_in_file(key, row[key])

    return " to ".join(written(key) for key in column.sources if pd.notna(row.get(key)))


def _width(column: Column, cells: list[str]) -> int:
    """Return a column's least width in characters, with padding."""
    if column.kind == "text":
        return TEXT_WIDTH + 2
    unbroken = cells if len(column.sources) > 1 else " ".join(set(cells)).split()
    return min(max(map(len, [*column.heading.split(), *unbroken])), LONGEST_WORD) + 2
