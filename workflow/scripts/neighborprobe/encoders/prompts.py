"""Turn a sentence with a blank into the text that an encoder is shown. This module runs on Python 3.10."""

import logging
import unicodedata
from dataclasses import replace
from typing import NamedTuple

from neighborprobe.errors import InputError
from neighborprobe.storage.blanks import BLANK, blank_fault, is_unspaced
from neighborprobe.storage.sentences import Sentences, Span, words_of

logger = logging.getLogger(__name__)


class Prompt(NamedTuple):
    """A text as an encoder reads it, and each position's characters in it. None stands for the blank."""

    text: str
    spans: list[Span | None]


class Written(NamedTuple):
    """A sentence with an answer written into it. `before` keeps any space between the last word and the answer."""

    before: str
    answer: str
    after: str

    @property
    def text(self) -> str:
        return self.before + self.answer + self.after

    @property
    def ends_a_word(self) -> bool:
        """Whether the text shows that a word ends with the answer. Text without spaces does not."""
        if self.after[:1].isalnum():
            return False
        is_set_off = self.before[-1:].isspace() or self.after[:1].isspace()
        return is_set_off or not any(map(is_unspaced, self.before[-1:] + self.answer[-1:] + self.after[:1]))


def whole_texts(sentences: Sentences, row: int) -> list[str]:
    """Return the texts of a row that has no blank: the sentence of a suite, or a good sentence and a bad one."""
    if sentences.scored == "sentences":
        return [sentences.texts[row], sentences.columns["sentence_bad"][row]]
    return [sentences.texts[row]]


def predicts(sentences: Sentences) -> bool:
    """Tell whether a table has expected words, which a language model is to predict."""
    return sentences.scored == "answers"


def blank_of(sentences: Sentences, row: int) -> Span | None:
    """Return the characters of a row's blank. A table that predicts nothing has none, whatever its texts hold."""
    text = sentences.texts[row]
    if not predicts(sentences) or BLANK not in text:
        return None
    if fault := blank_fault(text):
        raise InputError(f"{sentences.place(row)}: {fault}.")
    start = text.index(BLANK)
    return start, start + len(BLANK)


def written_words(sentences: Sentences, row: int) -> list[str]:
    """Return a row's words, without its blank."""
    words = words_of(sentences.texts[row])
    return [word for word in words if BLANK not in word] if blank_of(sentences, row) else words


def unchanged_prompt(sentences: Sentences, row: int) -> Prompt:
    """Return a row's text unchanged, with no span for a position that is on the blank."""
    text, spans = sentences.texts[row], sentences.probed_spans(row)
    if not (blank := blank_of(sentences, row)):
        return Prompt(text, list(spans))
    found: list[Span | None] = []
    for position, (start, end) in zip(sentences.positions, spans, strict=True):
        is_blank = start < blank[1] and blank[0] < end
        if is_blank and any(map(str.isalnum, text[start:end])):
            raise InputError(
                f"{sentences.place(row)}: the position '{position}' holds both the blank and a word. Give it one."
            )
        found.append(None if is_blank else (start, end))
    return Prompt(text, found)


def write_answer(sentences: Sentences, row: int, answer: str) -> Written:
    """Write an answer at a row's blank, or as the next word if it has none. Punctuation joins the word before it."""
    text = sentences.texts[row]
    blank = blank_of(sentences, row)
    before, after = (text[: blank[0]], text[blank[1] :]) if blank else (text, "")
    if "verbatim" in sentences.columns:
        return Written(before, answer, after)
    if answer and unicodedata.category(answer[0]).startswith("P"):
        return Written(before.rstrip(), answer, after)
    if not blank and not any(map(is_unspaced, before[-1:] + answer[:1])):
        return Written(before.rstrip() + " ", answer, after)
    return Written(before, answer, after)


def around_answer(sentences: Sentences, row: int, written: Written) -> Prompt:
    """Return a row's text with an answer in it, and where its positions then are."""
    text, spans = unchanged_prompt(sentences, row)
    blank, limit = blank_of(sentences, row), len(written.before.rstrip())
    shift = len(written.text) - len(text)

    def moved(span: Span) -> Span:
        if blank and span[0] >= blank[1]:
            return span[0] + shift, span[1] + shift
        return min(span[0], limit), min(span[1], limit)

    return Prompt(written.text, [span and moved(span) for span in spans])


def positions_after_blank(sentences: Sentences, row: int) -> list[str]:
    """Return the positions of a row that a left-to-right model has not read when it answers."""
    if not (blank := blank_of(sentences, row)):
        return []
    spans = zip(sentences.positions, sentences.probed_spans(row), strict=True)
    return [position for position, (start, _) in spans if start >= blank[1]]


def refuse_positions_after_blank(sentences: Sentences, row: int, reader: str) -> None:
    if later := positions_after_blank(sentences, row):
        raise InputError(
            f"{sentences.place(row)}: the position '{later[0]}' comes after the blank, and {reader} reads only "
            "the words before it. Remove the position, or use a masked model."
        )


def up_to_blank(sentences: Sentences, row: int, reader: str) -> Prompt:
    """Return the words before the blank. `reader` names the encoder in messages."""
    text, spans = unchanged_prompt(sentences, row)
    if not (blank := blank_of(sentences, row)):
        return Prompt(text, spans)
    refuse_positions_after_blank(sentences, row, reader)
    text = text[: blank[0]].rstrip()
    return Prompt(text, [span and (min(span[0], len(text)), min(span[1], len(text))) for span in spans])


def words_for_blanks(sentences: Sentences, reader: str | None = None, needs_word: bool = True) -> Sentences:
    """Return the table for an encoder that predicts no word: a position on the blank takes the word before it.

    A left-to-right model does the same. If a `reader` is named, a warning says so. Where no word comes before the
    blank, the position is missing, which is an error for a reader that `needs_word`.
    """
    if not predicts(sentences):
        return sentences
    indices = sentences.indices.copy()
    columns = {name: list(values) for name, values in sentences.columns.items()}
    has_moved = False
    for row, text in enumerate(sentences.texts):
        for i, span in enumerate(unchanged_prompt(sentences, row).spans):
            if span is not None:
                continue
            position = sentences.positions[i]
            words_before = text.partition(BLANK)[0].rpartition(" ")[0].split()
            indices[row, i] = len(words_before) - 1
            if reader and needs_word and not words_before:
                raise InputError(
                    f"{sentences.place(row)}: the position '{position}' is the blank, and {reader} has no vector for "
                    "it, nor a word before it. Remove the position, or take that encoder out of `encoders`."
                )
            if f"{position}_span" in columns:
                columns[f"{position}_span"][row] = ""
            has_moved = True
    if reader and has_moved:
        logger.warning(f"{sentences.source}: {reader} has no vector for the blank, and gives the word before it.")
    return replace(sentences, indices=indices, columns=columns) if has_moved else sentences


def cut_at_blanks(sentences: Sentences, reader: str) -> Sentences:
    """End each text before its blank, for an encoder that sees both ways but has no mask token."""
    if not predicts(sentences):
        return sentences
    sentences = words_for_blanks(sentences, reader)
    return replace(sentences, texts=[up_to_blank(sentences, row, reader).text for row in range(len(sentences))])
