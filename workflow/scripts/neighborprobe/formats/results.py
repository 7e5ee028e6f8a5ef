"""Result tables: tab-separated, with a header."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from neighborprobe.formats.cells import guarded, unguarded
from neighborprobe.formats.files import whole_file

NAME_COLUMNS: tuple[str, ...] = (
    *("task", "encoder", "classifier", "position", "label", "target_lemma", "target_group", "condition"),
    *("sentence", "shared_context"),
)
# Text only in a table that has the key's columns. In another, such a name may be a position's.
FURTHER_NAME_COLUMNS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("expected", "foil"): ("expected", "foil", "pair"),
    ("file", "row"): ("form",),
    ("trained_on", "task"): ("trained_on",),
}


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    # Three decimals suit percentages, but would turn a small p-value into zero.
    table = table.assign(**{p: table[p].map("{:.3g}".format, "ignore") for p in table if p.split("_")[0] == "p"})
    with whole_file(path) as partial:
        _with_texts(table, guarded).to_csv(
            partial, sep="\t", index=False, float_format="{:z.3f}".format, lineterminator="\n"
        )


def read_results(path: str | Path) -> pd.DataFrame:
    """Read a table of the workflow. Names such as "NA" or "1" stay text."""
    header = set(pd.read_csv(path, sep="\t", nrows=0))
    names = sum((more for needed, more in FURTHER_NAME_COLUMNS.items() if header.issuperset(needed)), NAME_COLUMNS)
    table = pd.read_csv(path, sep="\t", dtype=dict.fromkeys(names, str), keep_default_na=False, na_values=[""])
    return _with_texts(table, unguarded)


def _with_texts(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """Change every text of a table, and of its header. Columns keep their types."""

    def changed(cell: object) -> object:
        return change(cell) if isinstance(cell, str) else cell

    table = table.rename(columns=changed)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        if any(changed(cell) is not cell for cell in table[name]):
            table[name] = table[name].map(changed)
    return table
