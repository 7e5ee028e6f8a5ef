"""Turn a sentence table into questions for a language model, in token ids.

A score says what is measured of the model's answer. It turns a row into questions, and their values into one number.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from neighborprobe.encoders.alignment import Answer
from neighborprobe.encoders.base import fill_missing_words
from neighborprobe.encoders.prompts import blank_of
from neighborprobe.encoders.transformer import TransformerEncoder
from neighborprobe.interventions.notes import note_rows, note_unscored
from neighborprobe.interventions.spans import Ids, Question, SpanScoring, Term
from neighborprobe.reasons import Reason
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.effects import Flags
from neighborprobe.storage.sentences import Sentences

# Indices of rows of a sentence table.
RowIndices = NDArray[np.int64]
# Stands for the place of a word that is empty, and for the source of a row without a pair.
NONE = -1
# The answers of the control of DAS. CausalGym's control has the first two.
ARBITRARY_WORDS = ["dog", "give", "blue", "under", "seven", "music", "river", "often"]


class Answers(NamedTuple):
    """A row's two answers. The end of a word is scored only for one whose `ends_a_word` is true."""

    expected: Answer
    foil: Answer


class Blank(NamedTuple):
    """What a model is shown of a row, the place at which it answers, and how it scores a span."""

    prompt: Ids
    place: int
    scoring: SpanScoring


def first_piece(pieces: Ids) -> Answer:
    """Return an answer that is scored by the logit of its first piece alone."""
    return Answer(pieces[:1], (0,), ends_a_word=False)


def ask_log_probability(blank: Blank, answer: Answer) -> list[Question]:
    """Ask for log p(answer), which is the sum of these questions' values."""
    prompt, place, scoring = blank
    if scoring.mask is not None:
        ids = prompt[:place] + answer.pieces + prompt[place + 1 :]
        return scoring.ask(ids, range(place, place + len(answer.pieces)), answer.words)
    ids = prompt + answer.pieces
    (question,) = scoring.ask(ids, range(len(prompt), len(ids)), answer.words)
    if not answer.ends_a_word:
        return [question]
    # Without this term, "bark" would stand for "barks" and "barking" too, and could never lose to them.
    return [Question(ids, (*question.terms, Term(len(ids) - 1, scoring.word_end, None)))]


def ask_log_odds(blank: Blank, answers: Answers) -> list[Question]:
    """Ask for log p(expected) - log p(foil), which is the sum of these questions' values."""
    own, *more_own = ask_log_probability(blank, answers.expected)
    rival, *more_rivals = (question.negated() for question in ask_log_probability(blank, answers.foil))
    if blank.scoring.mask is not None and own.ids != rival.ids:
        return [own, *more_own, rival, *more_rivals]
    # The first pieces are predicted from the same tokens. They make one term, which needs only their two logits.
    first = own.terms[0]._replace(against=rival.terms[0].against)
    questions = [Question(own.ids, (first, *own.terms[1:])), *more_own, Question(rival.ids, rival.terms[1:])]
    return [question for question in questions + more_rivals if question.terms]


def add_up(values: Tensor) -> Tensor:
    return values.sum(dim=1)


class Score(NamedTuple):
    """What is measured of a model's answer. A score of `SCORES` is positive if the model prefers the expected word."""

    # A function from a row's blank and answers to the parts of its score. A part is the sum of a list of questions.
    ask: Callable[[Blank, Answers], list[list[Question]]]
    # A function from the parts' values (rows, parts) to the scores (rows,).
    combine: Callable[[Tensor], Tensor] = add_up


LOG_ODDS = Score(lambda blank, answers: [ask_log_odds(blank, answers)])
# This is what DAS is trained to raise.
FOIL_LOG_PROBABILITY = Score(lambda blank, answers: [ask_log_probability(blank, answers.foil)])
SCORES = {
    "log_odds": LOG_ODDS,
}


class Questions(NamedTuple):
    """The questions of each row of a table, for one score. A row that has none is not scored."""

    by_row: list[list[Question]]
    # The same questions, about the row's own answers, in the sentence of its source. Without a source there are none.
    in_source: list[list[Question]]
    # The part of the score to which each question belongs.
    parts: list[list[int]]
    combine: Callable[[Tensor], Tensor]


class TokenizedTask:
    """A sentence table as one model reads it. These attributes have an entry for each row:

    prompts: the tokens that the model is shown.
    blanks: the place in the prompt at which it answers.
    places: (rows, positions), the place of each probed word's last piece, or NONE if the word is empty.
    labels: the label, as a number from 0.
    sources: the row of its pair from which a swap takes a vector, or NONE.
    answers: the two answers, or None if they cannot be scored.
    unscored: why they cannot, or "". `notes` count such rows.
    """

    def __init__(self, sentences: Sentences, encoder: TransformerEncoder, scoring: SpanScoring) -> None:
        self.sentences, self.encoder, self.scoring = sentences, encoder, scoring
        tokenized = encoder.tokenize(fill_missing_words(sentences))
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
        self.sources = np.array([NONE if source is None else source for source in sentences.source_rows()])
        answers = [self._as_scored(*each.answers) for each in tokenized]
        self.unscored = self._why_unscored(answers)
        self.answers = [None if cause else own for own, cause in zip(answers, self.unscored, strict=True)]
        self.notes = note_unscored(sentences, self.unscored)

    @cached_property
    def pairs(self) -> list[list[int]]:
        """The rows of each pair. A row without a pair stands alone."""
        pairs = defaultdict(list)
        for row, pair in enumerate(self.sentences.columns["pair"]):
            pairs[pair or row].append(row)
        return list(pairs.values())

    @cached_property
    def is_shifted(self) -> Flags:
        """Tell for each row and position whether the word is at another place in another row of its pair.

        That happens from the word on that has more pieces in one sentence than in the other.
        """
        is_shifted = np.zeros(self.places.shape, dtype=bool)
        for pair in self.pairs:
            places = self.places[pair]
            is_present = places != NONE
            is_shifted[pair] = is_present & (is_present & (places != places.max(axis=0))).any(axis=0)
        return is_shifted

    @cached_property
    def same_as(self) -> dict[str, str]:
        """For a position that has another's token in every row, that other position.

        A left-to-right model reads the blank at the word before it, which is then the other position.
        """
        return self.same_tokens({name: [j] for j, name in enumerate(self.sentences.positions)})

    def same_tokens(self, groups: Mapping[str, list[int]]) -> dict[str, str]:
        """Do as `same_as` does, for some named lists of positions."""
        words = self.sentences.probed_words(0)
        first_with_places: dict[bytes, str] = {}
        same_as = {}
        for name in sorted(groups, key=lambda name: words[groups[name][0]] == BLANK):
            places = self.places[:, groups[name]]
            first = first_with_places.setdefault(places.tobytes(), name)
            if first != name and (places != NONE).any():
                same_as[name] = first
        return same_as

    def equals_source(self, rows: RowIndices, layer: int) -> Flags:
        """Tell for each row and position whether its vector and the source's are computed from the same tokens."""
        is_equal = np.zeros(self.places[rows].shape, dtype=bool)
        sees_one_token = layer == 0 and self.encoder.observation.has_plain_embeddings
        for i, j in zip(*np.nonzero(self.can_swap(rows)), strict=True):
            row, source = rows[i], self.sources[rows[i]]
            own, other = self.prompts[row], self.prompts[source]
            place, other_place = self.places[row, j], self.places[source, j]
            if sees_one_token:
                is_equal[i, j] = own[place] == other[other_place]
            elif self.encoder.context == "left":
                is_equal[i, j] = own[: place + 1] == other[: other_place + 1]
            else:
                is_equal[i, j] = own == other and place == other_place
        return is_equal

    @cached_property
    def log_odds(self) -> Questions:
        return self.ask(LOG_ODDS, self.answers)

    def ask(self, score: Score, answers: Sequence[Answers | None]) -> Questions:
        """Return the questions for a score, given each row's answers."""

        def ask_at(row: int, own: Answers | None) -> list[list[Question]]:
            if own is None or row == NONE:
                return []
            return score.ask(Blank(self.prompts[row], self.blanks[row], self.scoring), own)

        questions = Questions([], [], [], score.combine)
        for row, (source, own) in enumerate(zip(self.sources.tolist(), answers, strict=True)):
            parts = ask_at(row, own)
            questions.by_row.append([question for part in parts for question in part])
            questions.in_source.append([question for part in ask_at(source, own) for question in part])
            questions.parts.append([number for number, part in enumerate(parts) for _ in part])
        return questions

    def place_in(self, question: Question, row: int, j: int) -> int:
        """Return the place of a row's word at position `j` in one of its questions.

        In a masked model, an answer of several pieces moves the later words. The blank is the mask that is read.
        """
        place, blank = int(self.places[row, j]), self.blanks[row]
        if self.scoring.mask is None or place < blank:
            return place
        return question.terms[0].place if place == blank else place + len(question.ids) - len(self.prompts[row])

    @cached_property
    def arbitrary_answers(self) -> list[Answers | None]:
        """Each row's answers if every label were answered by an unrelated word. A row without a pair has none."""
        tokenizer = self.encoder.tokenizer
        taken = {each.pieces[0] for both in self.answers if both for each in both} | set(tokenizer.all_special_ids)
        listed = [pieces[0] for pieces in self.encoder.aligner.piece_ids(ARBITRARY_WORDS) if len(pieces) == 1]
        tokens = [token for token in dict.fromkeys([*listed, *range(len(tokenizer))]) if token not in taken]
        words = [first_piece((token,)) for token in tokens[: self.rank + 1]]
        return [
            None if source == NONE else Answers(words[label], words[self.labels[source]])
            for label, source in zip(self.labels, self.sources, strict=True)
        ]

    def can_swap(self, rows: RowIndices) -> Flags:
        """Tell for each row and position whether both the row and its source have a word there."""
        sources = self.sources[rows]
        return (sources != NONE)[:, None] & (self.places[rows] != NONE) & (self.places[sources] != NONE)

    def swappable_rows(self, rows: Sequence[int] | RowIndices) -> RowIndices:
        """Return those of the rows that have a source and can be scored."""
        return np.array([row for row in rows if self.sources[row] != NONE and self.answers[row]], dtype=np.int64)

    def note_rows(self, reason: Reason, rows: Sequence[int] | RowIndices, **details: str) -> list[str]:
        """Return a note that counts the rows and names the first, or no note if there are no rows."""
        return note_rows(self.sentences, reason.note(**details), rows)

    def _as_scored(self, expected: Answer, foil: Answer) -> Answers:
        """Answers of one piece each are scored by their two logits, and so are CausalGym's by their first pieces."""
        if "verbatim" in self.sentences.columns or len(expected.pieces) == len(foil.pieces) == 1:
            return Answers(first_piece(expected.pieces), first_piece(foil.pieces))
        ends_a_word = self.scoring.mask is None and expected.ends_a_word and foil.ends_a_word
        return Answers(expected._replace(ends_a_word=ends_a_word), foil._replace(ends_a_word=ends_a_word))

    def _why_unscored(self, answers: list[Answers]) -> list[str]:
        """Return for each row why it cannot be scored, or "" if it can."""
        sentences, is_masked = self.sentences, self.scoring.mask is not None
        # For each prompt and expected word, what follows the blank in the rows that have both.
        endings = defaultdict(set)
        for prompt, (expected, _), text in zip(self.prompts, answers, sentences.texts, strict=True):
            endings[prompt, expected.pieces].add(text.partition(BLANK)[2])
        causes = []
        for row, (expected, foil) in enumerate(answers):
            prompt, source = self.prompts[row], self.sources[row]
            # A swap also asks for this row's answers in its source's sentence.
            length = max(len(prompt), 0 if source == NONE else len(self.prompts[source]))
            length += max(len(expected.pieces), len(foil.pieces)) - (0 if expected.ends_a_word else 1)
            reason = None
            if is_masked and "verbatim" not in sentences.columns and not blank_of(sentences, row):
                reason = Reason.ONLY_A_PREFIX
            elif any(not each.pieces or self.encoder.aligner.finder.unknown in each.pieces for each in answers[row]):
                reason = Reason.UNKNOWN_ANSWER
            elif expected.pieces == foil.pieces:
                reason = Reason.SAME_ANSWERS
            elif length > self.encoder.max_tokens:
                reason = Reason.TOO_LONG
            elif not is_masked and endings[prompt, foil.pieces] - {sentences.texts[row].partition(BLANK)[2]}:
                reason = Reason.CUE_AFTER_BLANK
            causes.append(reason.note() if reason else "")
        return causes
