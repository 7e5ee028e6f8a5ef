"""A dataset's spans, which count the characters of a sentence as its file has it."""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from neighborprobe.errors import InputError
from neighborprobe.formats.letter_case import same_word
from neighborprobe.formats.sentences import Span

logger = logging.getLogger(__name__)

CONVENTION = "Write start:end, where characters count from 0 and the end is the first that is left out."


class Marked(NamedTuple):
    """A span in a row, and the word that the row says it holds, if any."""

    line: int
    sentence: str
    span: Span
    word: str


def looks_like_spans(cells: Iterable[str]) -> bool:
    return any(re.match(r"\d+ ?: ?\d|\[\d", cell) for cell in cells)


def parse_span(place: str, column: str, cell: str, written: str, clean: Callable[[str], str]) -> Span:
    """The span in `clean(written)`, in which spaces and accents may take fewer characters."""
    if not (match := re.fullmatch(r"(\d{1,9}) ?: ?(\d{1,9})|\[(\d{1,9}), ?(\d{1,9})\]", cell)):
        is_time = re.search(r"\d:\d\d:\d\d", cell)
        remedy = "A spreadsheet took it for a time. Format the column as text." if is_time else CONVENTION
        lacking = " If the row has no such word, list the position under `optional`." * (not cell)
        raise InputError(f"{place}: column {column!r} has {cell[:40]!r}. {remedy}{lacking}")
    start, end = (int(number) for number in match.groups() if number)
    part = written[start:end]
    if not start < end <= len(written) or part != part.strip() or not clean(part):
        found = f"is {part[:40]!r}" if start < end <= len(written) else f"is not within its {len(written)} characters"
        raise InputError(f"{place}: the {column} {cell} of {written[:80]!r} {found}. {CONVENTION}")
    is_composed = unicodedata.is_normalized("NFC", written[: end + 1])
    end = len(clean(written[:end]))
    start = end - len(clean(part))
    text = clean(written)
    is_cut = _is_inside_a_word(text, start) or _is_inside_a_word(text, end)
    if text[start:end] != clean(part) or (is_cut and not is_composed):
        raise InputError(
            f"{place}: the {column} {cell} holds {clean(part)[:40]!r}, a part of a word. This sentence's accents are "
            "characters of their own (NFD). Count them too, or save the text with composed accents (NFC)."
        )
    return start, end


def check_spans(path: str, column: str, rows: Sequence[Marked]) -> None:
    """Spans that count in another way still lie within the sentence, but they miss their word or cut it."""
    for line, sentence, span, word in rows:
        if word and not same_word(sentence[slice(*span)], word):
            raise InputError(
                f"{path}, row {line}: the {column} holds {sentence[slice(*span)][:40]!r}, but the word is "
                f"{word[:40]!r}. {CONVENTION}"
            )
    if cutting := [row for row in rows if not row.word and any(_is_inside_a_word(row.sentence, at) for at in row.span)]:
        line, sentence, span, _ = cutting[0]
        message = (
            f"{path}, row {line}: the {column} holds {sentence[slice(*span)][:40]!r}, a part of a word, as in "
            f"{len(cutting):,} of {len(rows):,} rows. {CONVENTION}"
        )
        if len(cutting) > len(rows) / 2:
            raise InputError(f"{message} If the target's parts are meant, give them in a column 'word'.")
        logger.warning(message)


def _is_inside_a_word(text: str, at: int) -> bool:
    """Scripts without letter case, such as Chinese, may have no spaces between words."""
    return 0 < at < len(text) and all(letter.lower() != letter.upper() for letter in text[at - 1 : at + 1])
