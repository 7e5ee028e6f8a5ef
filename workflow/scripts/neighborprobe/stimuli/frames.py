"""Sentences with expected words from a notebook's DataFrame, checked as a dataset's file is."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import pandas as pd

from neighborprobe.errors import InputError
from neighborprobe.formats.layout import Layout, Reading
from neighborprobe.formats.sentences import Sentences
from neighborprobe.stimuli.forms import with_forms_grouped
from neighborprobe.stimuli.labels import check_label_count, check_labels, check_spelling
from neighborprobe.stimuli.pairs import check_expected_words, checked_pairs
from neighborprobe.stimuli.rows import to_sentences
from neighborprobe.stimuli.table_rows import TableReader

SOURCE = "The table (whose header is row 1)"


def read_frame(frame: pd.DataFrame, positions: Mapping[str, int | str], target: str | None) -> Sentences:
    """Without a column `split`, every row is a test row."""
    for column in ("sentence", "expected", "foil"):
        if column not in frame:
            raise InputError(f"The table has no column '{column}'. It needs sentence, expected and foil.")
    if not isinstance(positions, Mapping):
        raise InputError(f"`positions` is {positions!r}. Name each word, as in {{'subject': 1, 'verb': 2}}.")
    for name, place in positions.items():
        if isinstance(place, bool) or not isinstance(place, Integral | str):
            raise InputError(
                f"The position {name!r} is {place!r}, but a position is one word: give its index, or the name of a "
                "column of indices. Give several words a name each, as in {'first': 0, 'second': 1}."
            )
    if target is not None and target not in positions:
        raise InputError(f"The target '{target}' is not among the positions: {', '.join(positions)}.")
    layout = Layout(dict(positions), target, [])
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "table.csv"))
        frame.to_csv(path, index=False)
        try:
            rows = TableReader(path, layout, 0, Reading(quoted=True)).read()
            rows = [replace(row, split=row.split or "test") for row in rows]
            for row in rows:
                if row.split not in ("train", "test"):
                    raise InputError(f"{row.place}: the split is {row.split!r}. Write train or test.")
            check_expected_words(rows)
            # Labels count only where something is fitted on them.
            if positions and any(row.split == "train" for row in rows):
                check_label_count(rows, path)
                check_spelling(rows, "label")
                check_labels(rows, path)
            check_spelling(rows, "condition")
            rows = with_forms_grouped(rows, layout)
            return replace(to_sentences(checked_pairs(rows), list(positions)), source=SOURCE)
        except InputError as error:
            raise InputError(str(error).replace(path, SOURCE)) from None
