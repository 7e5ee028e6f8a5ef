"""Find the rows and words that an encoder cannot read. Runs on Python 3.10."""

import logging
from collections.abc import Iterator

from neighborprobe.encoders.base import Encoder, look_ahead
from neighborprobe.encoders.blanks import predicts
from neighborprobe.encoders.missing import filled
from neighborprobe.errors import InputError
from neighborprobe.formats.sentences import Sentences
from neighborprobe.formats.unreadable import Unreadable

ROWS_AT_ONCE = 256


def screen(name: str, encoder: Encoder, sentences: Sentences, skip_unreadable: bool) -> Unreadable:
    """Find the words that a token joins to a neighbour and, with `skip_unreadable`, the rows that are refused."""
    joined: dict[tuple[int, str], str] = {}
    # A row with an expected word cannot lack a position.
    if hasattr(encoder, "aligner") and not predicts(sentences):
        joined = dict.fromkeys(encoder.aligner.joined_words(sentences), name)
    rows = unreadable_rows(name, encoder, filled(sentences.without_words(joined))) if skip_unreadable else {}
    return Unreadable(rows, joined)


def unreadable_rows(name: str, encoder: Encoder, sentences: Sentences) -> dict[int, str]:
    """The cause for each row that `check` refuses. A fault of the encoder, or of every row, still stops the run."""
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
    some = sentences.take(rows)
    try:
        encoder.check(some)
    except InputError as error:
        if not str(error).startswith(f"{some.source}, row "):
            raise
        if len(rows) == 1:
            yield rows[0], str(error).removeprefix(some.place(0)).lstrip(": ")
            return
    else:
        return
    for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
        yield from _refused(encoder, sentences, half)
