"""The workflow's tables are tab-separated, with a header, and no spreadsheet takes one of their cells for a formula."""

import csv
import re
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from neighborprobe.storage.files import whole_file

if TYPE_CHECKING:
    import pandas as pd

# Apostrophes before a formula count too, so that the one that we add can always be told from the user's.
_FORMULA = re.compile(r"'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_HARMLESS = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]")


def escape_formula(text: str) -> str:
    """Text that starts like a formula gets an apostrophe before it. A number or a lone sign does not."""
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and escape_formula(cell[1:]) == cell else cell


def write_rows(path: str | Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a tab-separated table, whole or not at all."""
    with whole_file(path) as partial, open(partial, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerows([escape_formula(str(cell)) for cell in row] for row in chain([header], rows))


def read_rows(path: str | Path) -> list[list[str]]:
    """The header and the rows of any table of the workflow, with each text as it was given."""
    with open(path, encoding="utf-8", newline="") as file:
        return [list(map(unescape_formula, row)) for row in csv.reader(file, delimiter="\t")]


NAME_COLUMNS: tuple[str, ...] = (
    *("task", "encoder", "classifier", "position", "label", "target_lemma", "target_group", "condition"),
    *("sentence", "shared_context"),
)
# Text only in a table that has the key's columns. In another, such a name may be a position's.
FURTHER_NAME_COLUMNS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("expected", "foil"): ("expected", "foil", "pair"),
    ("sentence_bad", "origin"): ("sentence_good", "sentence_bad"),
    ("suite", "item"): ("suite", "item"),
    ("suite", "region_name"): ("suite", "region_name", "text"),
    ("file", "row"): ("form",),
    ("trained_on", "task"): ("trained_on",),
    ("factor", "first", "second"): ("first", "second"),
    ("encoder", "weights"): ("weights",),
    ("verdict", "same_as"): ("same_as",),
    ("verdict", "together"): ("together",),
    ("task", "encoder", "read"): ("read", "from", "to"),
    ("section", "claim"): ("section",),
}


def write_table(table: "pd.DataFrame", path: str | Path) -> None:
    # Three decimals suit percentages, but would turn a small p-value into zero.
    table = table.assign(**{p: table[p].map("{:.3g}".format, "ignore") for p in table if p.split("_")[0] == "p"})
    with whole_file(path) as partial:
        _with_texts(table, escape_formula).to_csv(
            partial, sep="\t", index=False, float_format="{:z.3f}".format, lineterminator="\n"
        )


def read_results(path: str | Path) -> "pd.DataFrame":
    """Read a table of the workflow. Names such as "NA" or "1" stay text."""
    # A dry run and ELMo's environment import this module, and have no pandas.
    import pandas as pd

    header = set(pd.read_csv(path, sep="\t", nrows=0))
    names = sum((more for needed, more in FURTHER_NAME_COLUMNS.items() if header.issuperset(needed)), NAME_COLUMNS)
    table = pd.read_csv(path, sep="\t", dtype=dict.fromkeys(names, str), keep_default_na=False, na_values=[""])
    return _with_texts(table, unescape_formula)


def _with_texts(table: "pd.DataFrame", change: Callable[[str], str]) -> "pd.DataFrame":
    """Change every text of a table, and of its header. Columns keep their types."""

    def changed(cell: object) -> object:
        return change(cell) if isinstance(cell, str) else cell

    table = table.rename(columns=changed)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        if any(changed(cell) is not cell for cell in table[name]):
            table[name] = table[name].map(changed)
    return table
