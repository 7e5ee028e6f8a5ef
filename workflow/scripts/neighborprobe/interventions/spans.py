"""Ask a language model for the log-probability of a span of tokens. Answers, sentences and regions are all spans."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

Ids = tuple[int, ...]
# Marks that may follow a word, and that some tokenizers spell in bytes: quotes, dashes, an ellipsis and a danda.
MARKS_AFTER_WORDS = "\u2019\u201d\u00bb\u2013\u2014\u2026\u0964"


class WordEnd:
    """Stands for all tokens that would end the word before them: those that start with no letter or digit."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    @cached_property
    def tokens(self) -> Tensor:
        backend = self._tokenizer.backend_tokenizer
        # Each token is spelled after a word, since tokenizers mark a space in many ways, and drop it at the start.
        word = self._encode("a")
        start = len(backend.decode(word, skip_special_tokens=False))
        texts = backend.decode_batch([[*word, token] for token in range(len(self._tokenizer))], False)
        ends = {token for token, text in enumerate(texts) if not continues_word(text[start:])}
        for mark in MARKS_AFTER_WORDS:
            if (ids := self._encode(f"a{mark}"))[: len(word)] == word:
                ends.update(ids[len(word) :][:1])
        return torch.tensor(sorted(ends))

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer(text, add_special_tokens=False)["input_ids"]


def continues_word(text: str) -> bool:
    """Tell whether a text starts with a letter, a digit, a combining mark, or some bytes of a character."""
    return bool(text) and (unicodedata.category(text[0])[0] in "LNM" or text[0] == "\ufffd")


class Term(NamedTuple):
    """The value log p(`token`) - log p(`against`) at one place of a sequence. None leaves that part out."""

    place: int
    token: int | WordEnd | None
    against: int | WordEnd | None


class Question(NamedTuple):
    """A sequence of tokens, whose value is the sum of its terms."""

    ids: Ids
    terms: tuple[Term, ...]

    def negated(self) -> "Question":
        return Question(self.ids, tuple(Term(place, against, token) for place, token, against in self.terms))


class SpanScoring(NamedTuple):
    """How one model scores a span."""

    # The mask token, or None for a left-to-right model.
    mask: int | None
    # Whether the later pieces of a token's word are masked with it: `word_l2r` of Kauf and Ivanova (2023).
    masks_later_pieces: bool
    word_end: WordEnd

    def ask(self, ids: Ids, span: range, words: Sequence[int | None]) -> list[Question]:
        """Ask for the log-probability of each token of `ids` in `span`, with a term for each, in their order.

        `words` numbers the word of each token of the span. A left-to-right model's span must not start at 0.
        """
        if self.mask is None:
            return [Question(ids[: span.stop - 1], tuple(Term(place - 1, ids[place], None) for place in span))]
        questions = []
        for i, place in enumerate(span):
            count = 1
            while self.masks_later_pieces and i + count < len(span) and words[i + count] == words[i]:
                count += 1
            hidden = ids[:place] + (self.mask,) * count + ids[place + count :]
            questions.append(Question(hidden, (Term(place, ids[place], None),)))
        return questions
