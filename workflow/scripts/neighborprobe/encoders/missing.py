"""Encoders are never asked for a word that a sentence lacks. Runs on Python 3.10."""

from dataclasses import replace

import numpy as np

from neighborprobe.formats.sentences import Sentences


def filled(sentences: Sentences) -> Sentences:
    """The table for an encoder: a missing position repeats its row's first word, and the store discards that vector."""
    present = sentences.present
    if present.all():
        return sentences
    taken = np.where(present, np.arange(present.shape[1]), present.argmax(axis=1)[:, None])
    columns = dict(sentences.columns)
    for i, position in enumerate(sentences.positions):
        if (name := f"{position}_span") in columns:
            columns[name] = list(columns[name])
            for row in np.flatnonzero(~present[:, i]).tolist():
                columns[name][row] = "{}:{}".format(*sentences.probed_spans(row)[taken[row, i]])
    return replace(sentences, indices=np.take_along_axis(sentences.indices, taken, axis=1), columns=columns)
