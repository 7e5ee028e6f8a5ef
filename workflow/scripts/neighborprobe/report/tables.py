"""Result tables as the page shows them: rounded, with each interval in one cell, and every column explained."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from neighborprobe.report.checks import has_failed
from neighborprobe.report.comparison_findings import COMPARED
from neighborprobe.report.study import Row, Study, number
from neighborprobe.report.wording import distinct, points, rounded

FILTERS = ("task", "encoder", "layer", "position", "classifier", "condition", "method")
RESULTS = ("gain", "accuracy", "difference", "effect", "selectivity", "compression", "error")
# A table with a probe's accuracy and its intervals starts with the names of the cell, and then these.
LEADING = ("gain", "gain_ci", "accuracy", "word_ci", "baseline_accuracy", "chance")
TRAILING = ("sentences", "runs", "most_missed", "note")
# Where all rows agree in one of these, it is said once above the table.
SHAREABLE = ("classifier", "runs", "sentences", "first_sentences", "second_sentences")
# In characters. A longer word may be broken anywhere.
LONGEST_WORD, TEXT_WIDTH = 24, 18
# How many characters each has room for. A wider table is set there as a card for each row.
ROOM = {"phone": 42, "page": 132, "screen": 180}


class Column(NamedTuple):
    key: str
    heading: str
    kind: str
    meaning: str
    is_interval: bool
    is_in_file: bool

    @property
    def source(self) -> str:
        """What the file calls it."""
        return f"{self.key}_low, {self.key}_high" if self.is_interval else self.key


class Line(NamedTuple):
    cells: list[str]
    options: dict[str, str]  # for each filter, the numbers of the options that show the row
    has_failed: bool


class Table(NamedTuple):
    name: str
    title: str
    about: str
    columns: list[Column]
    lines: list[Line]
    shared: list[tuple[Column, str]]  # what all rows have in common, and so needs no column
    fits: str  # the narrowest key of ROOM that holds it, or "nothing"

    @property
    def result(self) -> str | None:
        """The column to look at first."""
        return next((column.key for column in self.columns if column.key in RESULTS), None)


@cache
def glossary() -> dict[str, Any]:
    return dict(yaml.safe_load(Path(__file__).with_name("glossary.yaml").read_text(encoding="utf-8")))


class Tables:
    def __init__(self, study: Study) -> None:
        self.study = study
        self._conditions = {name for task in study.tasks.values() for name in task.conditions.tolist()}
        found = {
            key: distinct(
                value for name, rows in study.tables.items() for row in rows for value in self._values(name, row, key)
            )
            for key in FILTERS
        }
        found["layer"].sort(key=int)
        self.filters = {key: values for key, values in found.items() if len(values) > 1}
        self._numbers = {key: {value: str(n) for n, value in enumerate(values)} for key, values in self.filters.items()}

    def results(self) -> list[Table]:
        return [self.show(name, rows) for name, rows in self.study.tables.items() if rows]

    def show(self, name: str, rows: Sequence[Row]) -> Table:
        entry, study = glossary()["tables"].get(name, {}), self.study
        in_file = rows[0].keys() if name in study.tables else set()
        if name == "summary":
            rows = [row | {"chance": str(study.chance(row)), "sentences": str(study.size(row))} for row in rows]
        columns = _columns(rows, glossary()["keys"] | glossary()["columns"] | entry.get("columns", {}), in_file)
        constant = [
            column
            for column in columns
            if column.key in SHAREABLE and "title" in entry
            if all(row[column.key] == rows[0][column.key] for row in rows)
        ]
        columns = [column for column in columns if column not in constant]
        shared = [(column, self._cells(rows[0], [column])[0]) for column in constant]
        lines = [Line(self._cells(row, columns), self._options(name, row), has_failed(row)) for row in rows]
        width = sum(_width(column, [line.cells[i] for line in lines]) for i, column in enumerate(columns))
        fits = next((place for place, room in ROOM.items() if width <= room), "nothing")
        title = entry.get("title", name.replace("_", " ").capitalize())
        return Table(name, title, entry.get("about", ""), columns, lines, shared, fits)

    def _values(self, table: str, row: Row, key: str) -> list[str]:
        """A comparison's cell names both sides, as "first - second". A condition's own name may look like that."""
        if not (cell := row.get(key)):
            return []
        if table in COMPARED and key in row["factor"].split(", "):
            sides = ([cell[: dash.start()], cell[dash.end() :]] for dash in re.finditer(" - ", cell))
            return next((both for both in sides if key != "condition" or self._conditions.issuperset(both)), [cell])
        return [cell]

    def _options(self, name: str, row: Row) -> dict[str, str]:
        found = {key: self._values(name, row, key) for key in self.filters if name in self.study.tables}
        return {key: " ".join(map(self._numbers[key].__getitem__, values)) for key, values in found.items() if values}

    def _cells(self, row: Row, columns: list[Column]) -> list[str]:
        sentences = self.study.size(row)

        def shown(column: Column, key: str) -> str:
            if not (cell := row.get(key, "")) or column.kind in ("name", "text", "p"):
                return cell
            if column.kind == "flag":
                return "yes" if cell == "True" else "no"
            if column.kind == "count":
                return f"{number(row, key):,.0f}"
            if column.kind == "number":
                return rounded(number(row, key), 2)
            return points(number(row, key), sentences, [number(row, "chance")] * (key == "word_ci_low"))

        return [
            " to ".join(filter(None, (shown(column, f"{column.key}_{end}") for end in ("low", "high"))))
            if column.is_interval
            else shown(column, column.key)
            for column in columns
        ]


def _columns(rows: Sequence[Row], known: dict[str, list[str]], in_file: Collection[str]) -> list[Column]:
    """Those that hold anything."""
    columns = []
    for key in rows[0]:
        stem, _, end = key.rpartition("_")
        is_interval = end in ("low", "high") and key not in known and stem in known
        if any(row[key] for row in rows) and not (is_interval and end == "high"):
            name = stem if is_interval else key
            heading, kind, meaning = known.get(name, [name.replace("_", " "), "name", ""])
            columns.append(Column(name, heading, kind, meaning, is_interval, key in in_file))
    leading: Sequence[str] = LEADING if {"accuracy", "ci_low", "runs", "classifier"} <= rows[0].keys() else ()
    if "factor" in rows[0]:
        leading = ["difference"]
        if all(row["task"] for row in rows):
            # The names of the cells say the same.
            columns = [column for column in columns if column.key not in ("factor", "first", "second")]

    def rank(column: Column) -> tuple[int, int]:
        if column.key in leading:
            return 1, leading.index(column.key)
        if column.key in TRAILING:
            return 3, TRAILING.index(column.key)
        return 0 if leading and column.kind == "name" else 2, 0

    return sorted(columns, key=rank)


def _width(column: Column, cells: list[str]) -> int:
    """At its narrowest, with padding."""
    if column.kind == "text":
        return TEXT_WIDTH + 2
    words = [*column.heading.split(), *(cells if column.is_interval else " ".join(set(cells)).split())]
    return min(max(map(len, words)), LONGEST_WORD) + 2
