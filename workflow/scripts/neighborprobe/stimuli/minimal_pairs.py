"""From tables with a good and a bad sentence in each row, such as BLiMP's files, to a sentence table."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from neighborprobe.config.datasets import Dataset
from neighborprobe.errors import InputError
from neighborprobe.stimuli.columns import SPREADSHEET_ERROR
from neighborprobe.stimuli.readers import check_suffix, read_dataset_file
from neighborprobe.stimuli.validation import check_spelling
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.sentences import Sentences

logger = logging.getLogger(__name__)

# What R and pandas write where a sentence is missing.
MISSING_SENTENCE = ("", "NA", "NaN", "nan", "<NA>")


class Pair(NamedTuple):
    source: str  # the file's path, for messages
    row: int
    good: str
    bad: str
    condition: str

    @property
    def place(self) -> str:
        return f"{self.source}, row {self.row}"


def load_pairs(dataset: Dataset) -> Sentences:
    """Read the pairs of all a dataset's files. Of each file, only the two sentences and the condition are kept."""
    pairs: list[Pair] = []
    for path in dataset.files:
        check_suffix(path, dataset)
        table = read_dataset_file(path, dataset, dataset.required_pair_columns)
        pairs += pairs_of(path, table, dataset, default_condition=Path(path).stem)
    return pair_table(pairs)


def pairs_of(source: str, table: pd.DataFrame, dataset: Dataset, default_condition: str) -> list[Pair]:
    """Check and return the pairs in a table of text, from `readers.text_table`."""
    good, bad = dataset.pair_columns
    column = dataset.own_names.get("condition") or _condition_column(table.columns)
    conditions = table[column] if column else [default_condition] * len(table)
    rows = zip(table.index, table[good], table[bad], conditions, strict=True)
    pairs = [Pair(source, row, *map(str, cells)) for row, *cells in rows]
    for pair in pairs:
        _check_sentence(pair, "good", pair.good)
        _check_sentence(pair, "bad", pair.bad)
        if not pair.condition:
            raise InputError(f"{pair.place}: the condition ({column!r}) is empty. Fill it in or delete the row.")
    return pairs


def _condition_column(columns: Iterable[str]) -> str | None:
    """Return the column `condition`, or else BLiMP's for the paradigm. In other files, `UID` may number the rows."""
    names = set(columns)
    if "condition" in names:
        return "condition"
    return "uid" if {"uid", "pairid"} <= names else None


def _check_sentence(pair: Pair, side: str, text: str) -> None:
    if text in MISSING_SENTENCE:
        raise InputError(f"{pair.place}: the {side} sentence is {text or 'empty'}. Fill it in or delete the row.")
    if SPREADSHEET_ERROR.fullmatch(text):
        raise InputError(f"{pair.place}: the {side} sentence is {text}, a formula's error. Correct it.")
    if BLANK in text:
        raise InputError(
            f"{pair.place}: the {side} sentence has a blank ({BLANK}), but is scored whole. Write the word out, or "
            "give the columns sentence, expected and foil."
        )


def pair_table(pairs: list[Pair]) -> Sentences:
    """Return the sentence table. A pair of equal sentences stays in it, so that results can count it as unscored."""
    first: dict[str, Pair] = {}
    for pair in pairs:
        first.setdefault(pair.condition, pair)
    check_spelling({condition: pair.place for condition, pair in first.items()}, "condition")
    if equal := [pair for pair in pairs if pair.good == pair.bad]:
        logger.warning(
            f"{equal[0].place}: the two sentences are the same, as in {len(equal):,} of {len(pairs):,} pairs. "
            "Such a pair gets no score."
        )
    names = {source: Path(source).name for source in {pair.source for pair in pairs}}
    columns = {
        "split": ["test"] * len(pairs),
        "label": ["good"] * len(pairs),
        "target_lemma": [""] * len(pairs),
        "condition": [pair.condition for pair in pairs],
        "sentence_bad": [pair.bad for pair in pairs],
        "origin": [f"{names[pair.source]}, row {pair.row}" for pair in pairs],
    }
    return Sentences([pair.good for pair in pairs], [], np.empty((len(pairs), 0), dtype=np.int64), columns)
