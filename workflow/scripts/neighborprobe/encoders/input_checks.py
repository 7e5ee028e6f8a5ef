"""Check that an encoder can read a study's words and sentences, before anything is embedded."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from neighborprobe.encoders.base import Encoder, fill_missing_words, look_ahead, open_encoder
from neighborprobe.encoders.prompts import positions_after_blank, predicts, written_words
from neighborprobe.errors import InputError
from neighborprobe.storage.sentences import Sentences, Unreadable
from neighborprobe.storage.tables import read_rows, write_rows

logger = logging.getLogger(__name__)

ROWS_AT_ONCE = 256


def open_for_checks(settings: dict[str, Any], device: str) -> Encoder:
    """Open an encoder with what this machine has, since a login node may lack the GPU and its precision."""
    precision = "float32" if settings.get("precision") == "float32" else "auto"
    return open_encoder(settings | {"precision": precision}, "cpu" if device == "cpu" else "auto")


def check_vocabulary(name: str, encoder: Encoder, forms: str | Path, datasets: list[Sentences], record: str) -> None:
    """Stop at any word of the lexicon, and any sentence of the `datasets`, that the encoder cannot read.

    `forms` is the table of the lexicon's words, with the file and row of each. It is copied to `record`, with the
    datasets' words added, and with each word's number of `pieces`.
    """
    header, *lexicon = read_rows(forms)
    rows = list(lexicon)
    for sentences in datasets:
        first_rows = {word: row for row in reversed(range(len(sentences))) for word in written_words(sentences, row)}
        rows += [[sentences.source, str(row + 2), word] for word, row in sorted(first_rows.items())]
    words, tables = [word for _, _, word in rows], list(map(fill_missing_words, datasets))
    look_ahead(encoder, tables, words)
    counts = encoder.count_pieces(words)
    lexicon_counts = list(zip(lexicon, counts, strict=False))
    if unknown := [row for row, count in lexicon_counts if count == 0]:
        table, line, form = unknown[0]
        more = f", nor for {len(unknown) - 1} more, such as '{unknown[-1][2]}'" if len(unknown) > 1 else ""
        raise InputError(
            f"{table}, row {line}: {name} has no vector for '{form}'{more}. "
            f"Correct the word or empty its cell, or take {name} out of `encoders`."
        )
    for sentences in tables:
        encoder.check(sentences)
    if split := [form for (_, _, form), count in lexicon_counts if count > 1]:
        logger.warning(
            f"{name} splits {len(split)} of the lexicon's {len(lexicon)} forms, such as '{split[0]}'. "
            f"Their pieces are pooled; {record} lists them."
        )
    warn_of_merged_words(name, encoder, words)
    write_rows(record, [*header, "pieces"], ([*row, count] for row, count in zip(rows, counts, strict=True)))


def warn_of_merged_words(name: str, encoder: Encoder, words: Iterable[str]) -> None:
    if merged := encoder.merged_words(sorted(set(words))):
        examples = "; ".join(" = ".join(same) for same in merged[:3])
        logger.warning(f"{name} reads different words as one ({examples}).")


def screen_rows(name: str, encoder: Encoder, sentences: Sentences, skip_unreadable: bool) -> Unreadable:
    """Find the words that have no vector and, with `skip_unreadable`, the rows that are refused.

    A word has none if a token joins it to a neighbour, or if it follows the blank and the model reads left to right.
    """
    joined = list(encoder.aligner.joined_words(sentences)) if hasattr(encoder, "aligner") else []
    later = []
    if predicts(sentences) and sentences.positions and encoder.context == "left":
        later = [(row, each) for row in range(len(sentences)) for each in positions_after_blank(sentences, row)]
    missing, rows = dict.fromkeys(joined + later, name), {}
    if skip_unreadable:
        rows = unreadable_rows(name, encoder, fill_missing_words(sentences.without_words(missing)))
    return Unreadable(rows, missing, frozenset(later))


def unreadable_rows(name: str, encoder: Encoder, sentences: Sentences) -> dict[int, str]:
    """Return the cause for each row that is refused. A fault of the encoder, or of every row, still stops the run."""
    look_ahead(encoder, [sentences])
    rows = range(len(sentences))
    parts = [rows[start : start + ROWS_AT_ONCE] for start in rows[::ROWS_AT_ONCE]]
    # The rows that remain are checked again, and then the warnings name their true places.
    logging.disable(logging.WARNING)
    try:
        causes = {row: f"{name}: {cause}" for part in parts for row, cause in _refused(encoder, sentences, part)}
    finally:
        logging.disable(logging.NOTSET)
    if len(causes) == len(sentences):
        raise InputError(f"{sentences.place(0)}: {causes[0]} It can read no other row either.")
    return causes


def _refused(encoder: Encoder, sentences: Sentences, rows: range) -> Iterator[tuple[int, str]]:
    """Yield each refused row with its cause, by halving any range that fails the encoder's check."""
    some = sentences.take(rows)
    try:
        encoder.check(some)
    except InputError as error:
        if not str(error).startswith(tuple(map(some.place, range(len(some))))):
            raise
        if len(rows) == 1:
            yield rows[0], str(error).removeprefix(some.place(0)).lstrip(": ")
        else:
            yield from _refused(encoder, sentences, rows[: len(rows) // 2])
            yield from _refused(encoder, sentences, rows[len(rows) // 2 :])
