"""Turn a sentence table into questions for a language model, in token ids.

A score says what is measured of the model's answer. It turns a row into questions, and their values into one number.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from neighborprobe.encoders.prompts import blank_of
from neighborprobe.encoders.transformer import TransformerEncoder
from neighborprobe.reasons import Reason
from neighborprobe.storage.sentences import Sentences

Ids = tuple[int, ...]
# Indices of rows of a sentence table.
RowIndices = NDArray[np.int64]
# Stands for the place of a word that is empty, and for the source of a row without a pair.
NONE = -1
# The answers of the control of DAS. CausalGym's control has the first two.
ARBITRARY_WORDS = ["dog", "give", "blue", "under", "seven", "music", "river", "often"]


class Term(NamedTuple):
    """The value log p(`token`) - log p(`against`) at one place of a sequence. None leaves that part out."""

    place: int
    token: int | None
    against: int | None


class Question(NamedTuple):
    """A sequence of tokens, whose value is the sum of its terms."""

    ids: Ids
    terms: tuple[Term, ...]


class Answers(NamedTuple):
    """The pieces of a row's two answers."""

    expected: Ids
    foil: Ids


def ask_log_probability(prompt: Ids, blank: int, word: Ids) -> Question:
    """Ask for log p(word) at the place `blank`. Each piece after the first is predicted from those before it."""
    return Question(prompt + word[:-1], tuple(Term(blank + i, piece, None) for i, piece in enumerate(word)))


def ask_log_odds(prompt: Ids, blank: int, answers: Answers) -> list[Question]:
    """Ask for log p(expected) - log p(foil). The first pieces make one term, which needs only their two logits."""
    expected, foil = answers
    ids, terms = ask_log_probability(prompt, blank, expected)
    questions = [Question(ids, (Term(blank, expected[0], foil[0]), *terms[1:]))]
    if len(foil) > 1:
        later_pieces = tuple(Term(blank + i, None, foil[i]) for i in range(1, len(foil)))
        questions.append(Question(prompt + foil[:-1], later_pieces))
    return questions


def add_up(values: Tensor) -> Tensor:
    return values.sum(dim=1)


class Score(NamedTuple):
    """What is measured of a model's answer. A score of `SCORES` is positive if the model prefers the expected word."""

    # A function from a row's prompt, the place of its blank and its answers, to its questions.
    ask: Callable[[Ids, int, Answers], list[Question]]
    # A function from the values (rows, questions) to the scores (rows,). A row with fewer questions ends in zeros.
    combine: Callable[[Tensor], Tensor] = add_up


LOG_ODDS = Score(ask_log_odds)
# This is what DAS is trained to raise.
FOIL_LOG_PROBABILITY = Score(lambda prompt, blank, answers: [ask_log_probability(prompt, blank, answers.foil)])
SCORES = {
    "log_odds": LOG_ODDS,
}


class Questions(NamedTuple):
    """The questions of each row of a table, for one score. A row that has none is not scored."""

    by_row: list[list[Question]]
    combine: Callable[[Tensor], Tensor]


class TokenizedTask:
    """A sentence table as one model reads it. These attributes have an entry for each row:

    prompts: the tokens that the model is shown.
    blanks: the place in the prompt at which it answers.
    places: (rows, positions), the place of each probed word's last piece, or NONE if the word is empty.
    labels: the label, as a number from 0.
    sources: the row of its pair from which a swap takes a vector, or NONE.
    answers: the pieces of the two answers, or None if they cannot be scored. `notes` then say why.
    """

    def __init__(self, sentences: Sentences, encoder: TransformerEncoder) -> None:
        self.sentences, self.encoder = sentences, encoder
        tokenized = encoder.tokenize(sentences)
        self.prompts = [each.ids for each in tokenized]
        self.blanks = [cast(int, each.answer) for each in tokenized]
        self.places = np.full((len(sentences), len(sentences.positions)), NONE, dtype=np.int64)
        for row, each in enumerate(tokenized):
            for j, word in enumerate(sentences.probed_words(row)):
                if word.strip():
                    self.places[row, j] = each.places[j][-1]
        names, self.labels = np.unique(sentences.column("label"), return_inverse=True)
        # The number of directions that it takes to tell the labels apart.
        self.rank = len(names) - 1
        self.is_train = training_mask(sentences)
        self.sources = np.array([NONE if source is None else source for source in sentences.source_rows()])
        self.answers, self.notes = self._find_answers()

    @cached_property
    def pairs(self) -> list[list[int]]:
        """The rows of each pair. A row without a pair stands alone."""
        pairs = defaultdict(list)
        for row, pair in enumerate(self.sentences.columns["pair"]):
            pairs[pair or row].append(row)
        return list(pairs.values())

    @cached_property
    def log_odds(self) -> Questions:
        return self.ask(LOG_ODDS, self.answers)

    def ask(self, score: Score, answers: Sequence[Answers | None]) -> Questions:
        """Return the questions for a score, given each row's answers."""
        rows = zip(self.prompts, self.blanks, answers, strict=True)
        return Questions([score.ask(prompt, blank, own) if own else [] for prompt, blank, own in rows], score.combine)

    @cached_property
    def arbitrary_answers(self) -> list[Answers | None]:
        """Each row's answers if every label were answered by an unrelated word. A row without a pair has none."""
        tokenizer = self.encoder.tokenizer
        taken = {pieces[0] for both in self.answers if both for pieces in both} | set(tokenizer.all_special_ids)
        listed = [pieces[0] for pieces in self.encoder.aligner.piece_ids(ARBITRARY_WORDS) if len(pieces) == 1]
        words = [(token,) for token in dict.fromkeys([*listed, *range(len(tokenizer))]) if token not in taken]
        return [
            None if source == NONE else Answers(words[label], words[self.labels[source]])
            for label, source in zip(self.labels, self.sources, strict=True)
        ]

    def can_swap(self, rows: RowIndices) -> NDArray[np.bool_]:
        """Tell for each row and position whether both the row and its source have a word there."""
        sources = self.sources[rows]
        return (sources != NONE)[:, None] & (self.places[rows] != NONE) & (self.places[sources] != NONE)

    def swappable_rows(self, rows: Sequence[int] | RowIndices) -> RowIndices:
        """Return those of the rows that have a source and can be scored."""
        return np.array([row for row in rows if self.sources[row] != NONE and self.answers[row]], dtype=np.int64)

    def note_rows(self, reason: Reason, rows: Sequence[int] | RowIndices, **details: str) -> list[str]:
        """Return a note that counts the rows and names the first, or no note if there are no rows."""
        if len(rows) == 0:
            return []
        fact, first = reason.note(**details), self.sentences.place(rows[0])
        return [Reason.SOME_ROWS.note(count=len(rows), total=len(self.prompts), fact=fact, first=first)]

    def _find_answers(self) -> tuple[list[Answers | None], list[str]]:
        found: list[Answers | None] = []
        unscored, nested = defaultdict(list), []
        for row, answers in enumerate(map(Answers, self._pieces("expected"), self._pieces("foil"))):
            if reason := self._why_unscored(row, answers):
                unscored[reason].append(row)
                found.append(None)
                continue
            found.append(answers)
            shorter, longer = sorted(answers, key=len)
            if longer[: len(shorter)] == shorter:
                nested.append(row)
        notes = [note for reason, rows in unscored.items() for note in self.note_rows(reason, rows)]
        return found, notes + self.note_rows(Reason.NESTED_ANSWERS, nested)

    def _why_unscored(self, row: int, answers: Answers) -> Reason | None:
        """Return the reason why a row cannot be scored, or None if it can."""
        longest = max(map(len, answers))
        if not answers.expected or not answers.foil:
            return Reason.UNKNOWN_ANSWER
        if answers.expected == answers.foil:
            return Reason.SAME_ANSWERS
        if longest > 1 and self.encoder.context != "left":
            return Reason.SEVERAL_PIECES
        if len(self.prompts[row]) + longest - 1 > self.encoder.max_tokens:
            return Reason.TOO_LONG
        return None

    def _pieces(self, column: str) -> Iterator[Ids]:
        """Yield the tokens that each row's answer adds to those before the blank.

        An answer has none if it changes the earlier tokens, or if the tokenizer does not know it.
        """
        verbatim = "verbatim" in self.sentences.columns
        words = self.sentences.columns[column]
        leads = [self._text_before(row, word, verbatim) for row, word in enumerate(words)]
        aligner = self.encoder.aligner
        starts = aligner.encode([lead.rstrip() for lead in leads], verbatim)
        wholes = aligner.encode([lead + word for lead, word in zip(leads, words, strict=True)], verbatim)
        for start, whole in zip(starts, wholes, strict=True):
            before = [start.ids[i] for i in start.own]
            tokens = [whole.ids[i] for i in whole.own]
            pieces = tuple(tokens[len(before) :])
            if tokens[: len(before)] != before or aligner.finder.unknown in pieces:
                yield ()
            elif verbatim:
                # CausalGym scores a label by its first token.
                yield pieces[:1]
            else:
                yield pieces

    def _text_before(self, row: int, answer: str, verbatim: bool) -> str:
        """Return the text that an answer follows. Without a blank, that is the whole sentence."""
        text = self.sentences.texts[row]
        if blank := blank_of(self.sentences, row):
            return text[: blank[0]]
        if verbatim:
            return text
        is_word = any(character.isalnum() for character in answer)
        return text.rstrip() + (" " if is_word else "")


def training_mask(sentences: Sentences) -> NDArray[np.bool_]:
    """Tell for each row whether it is for training. A table without splits is all test."""
    if "split" not in sentences.columns:
        return np.zeros(len(sentences), dtype=bool)
    return sentences.column("split") == "train"
