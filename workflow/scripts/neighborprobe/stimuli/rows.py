"""A dataset's rows on their way to the sentence table, whatever the format of its files."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from neighborprobe.errors import InputError
from neighborprobe.formats.sentences import Sentences


@dataclass(frozen=True)
class Row:
    """A field that is None has no column in the row's file."""

    place: str  # file and row, for messages
    sentence: str
    label: str
    indices: list[int]
    target_lemma: str
    context: str  # the sentence without the words that may give the label away
    is_phrase: bool  # whether the indices alone cannot tell the context
    split: str | None = None
    condition: str | None = None
    target_group: str | None = None
    expected: str | None = None
    foil: str | None = None
    pair: str | None = None
    further: dict[str, str] = field(default_factory=dict)  # spans, and the user's own columns


def to_sentences(rows: Sequence[Row], positions: Sequence[str]) -> Sentences:
    names = ("split", "label", "target_lemma", "condition", "target_group", "expected", "foil", "pair")
    columns = {
        name: [getattr(row, name) or "" for row in rows]
        for name in names
        if any(getattr(row, name) is not None for row in rows)
    }
    if any(row.is_phrase for row in rows):
        columns["shared_context"] = [row.context for row in rows]
    further = dict.fromkeys(name for row in rows for name in row.further)
    columns |= {name: [row.further.get(name, "") for row in rows] for name in further}
    indices = np.array([row.indices for row in rows], dtype=np.int64)
    return Sentences([row.sentence for row in rows], list(positions), indices, columns)


def check_positions_occur(sentences: Sentences, files: str) -> None:
    """A probe needs rows to train on and rows to test."""
    for split in ("train", "test"):
        occurs = sentences.present[sentences.column("split") == split].any(axis=0)
        for position in np.array(sentences.positions)[~occurs]:
            raise InputError(f"{files}: no {split} row has the position '{position}'. Remove it, or add sentences.")
