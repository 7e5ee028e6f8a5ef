"""Result tables: tab-separated, with a header."""

from pathlib import Path

import pandas as pd

from neighborprobe.formats.files import whole_file

NAME_COLUMNS = (
    *("task", "encoder", "classifier", "position", "label", "target_lemma", "target_group", "condition"),
    *("sentence", "shared_context", "expected", "foil", "pair"),
)


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    # Three decimals suit percentages, but would turn a small p-value into zero.
    table = table.assign(**{p: table[p].map("{:.3g}".format, "ignore") for p in table if p.split("_")[0] == "p"})
    with whole_file(path) as partial:
        table.to_csv(partial, sep="\t", index=False, float_format="%.3f", lineterminator="\n")


def read_results(path: str | Path) -> pd.DataFrame:
    """Read a table of the workflow. Names such as "NA" or "1" stay text."""
    return pd.read_csv(path, sep="\t", dtype=dict.fromkeys(NAME_COLUMNS, str), keep_default_na=False, na_values=[""])
