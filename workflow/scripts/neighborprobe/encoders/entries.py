"""Under which entries a probed word may stand in a file of word vectors, the best first."""

import re
import unicodedata

from neighborprobe.encoders.blanks import blank_of
from neighborprobe.formats.blanks import BLANK
from neighborprobe.formats.sentences import Sentences, Span

# Marks that stand between words, and are part of none. Brackets and quotes are found by their Unicode category.
SEPARATORS = ',;:"\N{HORIZONTAL ELLIPSIS}\N{EM DASH}\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}'
STOPS = ".!?\N{IDEOGRAPHIC FULL STOP}"
DOTTED = re.compile(r"([^\W\d]{1,2}\.)+[^\W\d]{1,2}")  # u.s, Ph.D
APOSTROPHE = "\N{RIGHT SINGLE QUOTATION MARK}"


def probed_entries(sentences: Sentences, row: int) -> list[tuple[str, ...]]:
    """For each position: the word with the marks that belong to it, as in 's or u.s., and then without them."""
    text = sentences.texts[row]
    if blank_of(sentences, row):
        text = text.replace(BLANK, " " * len(BLANK))
    entries: list[tuple[str, ...]] = []
    for position, (start, end) in zip(sentences.positions, sentences.probed_spans(row), strict=True):
        word = text[start:end].strip()
        if f"{position}_span" not in sentences.columns:
            entries.append((_with_marks(text, (start, end)), word))
        else:
            # A span's last word stands for it, as a word's last piece does. An empty one takes the word before it.
            entries.append((word, *(word or text[:start]).split()[-1:]))
    return entries


def _with_marks(text: str, span: Span) -> str:
    start, end = span
    while start and _may_belong(text[start - 1]):
        start -= 1
    while end < len(text) and _may_belong(text[end]):
        end += 1
    word, marks = text[slice(*span)], text[span[1] : end]
    if (stop := next((i for i, mark in enumerate(marks) if mark in STOPS), None)) is not None:
        following = re.search(r"\w", text[end:])
        # Files hold entries such as "here.", which would tell a context-free encoder where the sentence ends.
        ends_sentence = not following or (following[0].isupper() and not word[0].isupper())
        if ends_sentence:
            is_abbreviation = marks[stop] == "." and DOTTED.fullmatch(word) is not None
            end = span[1] + stop + is_abbreviation
    return text[start:end]


def _may_belong(mark: str) -> bool:
    category = unicodedata.category(mark)
    return mark == APOSTROPHE or (category in ("Po", "Pd", "Pc") and mark not in SEPARATORS)
