"""Check an encoder against the sentences and the disk before anything is embedded."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from neighborprobe.encoders.base import Encoder, look_ahead, width_of
from neighborprobe.encoders.blanks import written_words
from neighborprobe.encoders.missing import filled
from neighborprobe.errors import InputError
from neighborprobe.formats.cells import read_rows, write_rows
from neighborprobe.formats.sentences import Sentences

logger = logging.getLogger(__name__)


def check_vocabulary(
    name: str,
    encoder: Encoder,
    forms: str | Path,
    datasets: list[Sentences],
    record: str,
    generated: Sequence[Sentences] = (),
) -> None:
    """Write the number of `pieces` of each of the lexicon's `forms` and each word of the datasets to `record`.

    Stops at any sentence of the `datasets`, or of those `generated` from the lexicon, that cannot be embedded.
    """
    header, *rows = read_rows(forms)
    listed = len(rows)
    for sentences in datasets:
        lines = {word: row + 2 for row in reversed(range(len(sentences))) for word in written_words(sentences, row)}
        rows += [[sentences.source, str(line), word] for word, line in sorted(lines.items())]
    tables = list(map(filled, (*datasets, *generated)))
    look_ahead(encoder, tables, (form for _, _, form in rows))
    counts = encoder.count_pieces([form for _, _, form in rows])
    of_lexicon = list(zip(rows, counts, strict=True))[:listed]
    if unknown := [row for row, count in of_lexicon if count == 0]:
        table, line, form = unknown[0]
        more = f", nor for {len(unknown) - 1} more, such as '{unknown[-1][2]}'" if len(unknown) > 1 else ""
        raise InputError(
            f"{table}, row {line}: {name} has no vector for '{form}'{more}. "
            f"Correct the word or empty its cell, or take {name} out of `encoders`."
        )
    for sentences in tables:
        encoder.check(sentences)
    if split := [form for (_, _, form), count in of_lexicon if count > 1]:
        logger.warning(
            f"{name} splits {len(split)} of the lexicon's {listed} forms, such as '{split[0]}'. "
            f"Their pieces are pooled; {record} lists them."
        )
    warn_of_merged_words(name, encoder, (form for _, _, form in rows))
    write_rows(record, [*header, "pieces"], ([*row, count] for row, count in zip(rows, counts, strict=True)))


def warn_of_merged_words(name: str, encoder: Encoder, words: Iterable[str]) -> None:
    if merged := encoder.merged_words(sorted(set(words))):
        examples = "; ".join(" = ".join(same) for same in merged[:3])
        logger.warning(f"{name} reads different words as one ({examples}).")


def store_bytes(encoder: Encoder, layers: list[int], probed_words: int) -> int:
    return 4 * sum(width_of(encoder, layer) for layer in layers) * probed_words
