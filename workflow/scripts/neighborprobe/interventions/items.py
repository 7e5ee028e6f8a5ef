"""A sentence table as a language model is asked it: prompts, answers, places and pairs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from neighborprobe.encoders.blanks import blank_of
from neighborprobe.encoders.transformer import TransformerEncoder
from neighborprobe.formats.sentences import Sentences
from neighborprobe.interventions.passes import Ids, Question, Read

NONE = -1
# For each row, the questions whose scores add up to its value. A row without any is not scored.
Questions = list[tuple[Question, ...]]
# CausalGym's control has the first two.
ARBITRARY_WORDS = ["dog", "give", "blue", "under", "seven", "music", "river", "often"]


class Items:
    """`places` (rows, positions) holds each word's last piece, and `sources` each row's source. Either may be NONE."""

    def __init__(self, sentences: Sentences, encoder: TransformerEncoder) -> None:
        self.sentences, self.encoder = sentences, encoder
        self.notes: list[str] = []
        tokenized = encoder.tokenize(sentences)
        self.prompts = [each.ids for each in tokenized]
        self.blanks = [place or 0 for place in encoder.aligner.answer_places(sentences, tokenized, encoder.context)]
        self.places = np.array(
            [
                [bag[-1] if word.strip() else NONE for bag, word in zip(each.places, words, strict=True)]
                for each, words in zip(tokenized, map(sentences.probed_words, range(len(sentences))), strict=True)
            ],
            dtype=np.int64,
        ).reshape(len(sentences), len(sentences.positions))
        self.names, self.labels = np.unique(sentences.column("label"), return_inverse=True)
        self.is_train = in_training(sentences)
        self.pairs = self._find_pairs()
        self.sources = np.array([NONE if source is None else source for source in sentences.source_rows()])
        self.answers = self._find_answers()
        self.log_odds: Questions = [self._ask(row, *each) if each else () for row, each in enumerate(self.answers)]

    @property
    def rank(self) -> int:
        return len(self.names) - 1

    @cached_property
    def foil_log_probability(self) -> Questions:
        return [self._ask(row, each[1], ()) if each else () for row, each in enumerate(self.answers)]

    def with_arbitrary_answers(self) -> tuple[Questions, Questions]:
        """`log_odds` and `foil_log_probability` if each label were answered by an unrelated word."""
        tokenizer = self.encoder.tokenizer
        taken = {pieces[0] for both in self.answers if both for pieces in both} | set(tokenizer.all_special_ids)
        listed = [pieces[0] for pieces in self.encoder.aligner.piece_ids(ARBITRARY_WORDS) if len(pieces) == 1]
        tokens = [(token,) for token in dict.fromkeys([*listed, *range(len(tokenizer))]) if token not in taken]
        log_odds: Questions = [()] * len(self.prompts)
        of_foil = list(log_odds)
        for row in np.flatnonzero(self.sources != NONE).tolist():
            expected, foil = tokens[self.labels[row]], tokens[self.labels[self.sources[row]]]
            log_odds[row], of_foil[row] = self._ask(row, expected, foil), self._ask(row, foil, ())
        return log_odds, of_foil

    def ask_source(self, row: int) -> tuple[Question, ...]:
        """The log-odds of a row's own two answers in its source's sentence."""
        answers = self.answers[row]
        return self._ask(self.sources[row], *answers) if answers else ()

    def note_rows(self, rows: Iterable[int], fact: str) -> list[str]:
        """A note that counts the rows and names the first, if there are any."""
        rows = list(rows)
        if not rows:
            return []
        return [f"{len(rows)} of {len(self.prompts)} rows {fact}. The first is {self.sentences.place(rows[0])}."]

    def _ask(self, row: int, word: Ids, rival: Ids) -> tuple[Question, ...]:
        """log p(word) - log p(rival). Each piece after the first is predicted from those before it."""
        prompt, blank = self.prompts[row], self.blanks[row]
        reads = [Read(blank, word[0], rival[0] if rival else None)]
        reads += [Read(blank + i, word[i], None) for i in range(1, len(word))]
        questions = [Question(prompt + word[:-1], tuple(reads))]
        if later := tuple(Read(blank + i, None, rival[i]) for i in range(1, len(rival))):
            questions.append(Question(prompt + rival[:-1], later))
        return tuple(questions)

    def _find_pairs(self) -> list[list[int]]:
        """The rows of each pair. A row without one stands alone."""
        pairs = defaultdict(list)
        for row, pair in enumerate(self.sentences.columns["pair"]):
            pairs[pair or row].append(row)
        return list(pairs.values())

    def _find_answers(self) -> list[tuple[Ids, Ids] | None]:
        """The pieces of each row's expected word and foil, or None and a note."""
        answers: list[tuple[Ids, Ids] | None] = []
        unscored = defaultdict(list)
        for row, both in enumerate(zip(self._pieces("expected"), self._pieces("foil"), strict=True)):
            if obstacle := self._obstacle(row, *both):
                unscored[obstacle].append(row)
            answers.append(None if obstacle else both)
        for obstacle, rows in unscored.items():
            self.notes += self.note_rows(rows, f"have no log-odds, since {obstacle}")
        nested = (row for row, both in enumerate(answers) if both and all(a == b for a, b in zip(*both, strict=False)))
        fact = "have an answer whose pieces begin the other's, so the shorter one always has the higher probability"
        self.notes += self.note_rows(nested, fact)
        return answers

    def _obstacle(self, row: int, expected: Ids, foil: Ids) -> str | None:
        longest = max(len(expected), len(foil))
        if not expected or not foil:
            return "the tokenizer has no tokens of its own for an answer"
        if expected == foil:
            return "the tokenizer reads the expected word and the foil as one"
        if longest > 1 and self.encoder.context != "left":
            return "an answer has several pieces, and one mask stands for one piece"
        if len(self.prompts[row]) + longest - 1 > self.encoder.max_tokens:
            return "with an answer's pieces the sentence is longer than the model reads"
        return None

    def _pieces(self, column: str) -> Iterator[Ids]:
        """The tokens that each answer adds to those before the blank; none if it changes those, or is unknown."""
        verbatim = "verbatim" in self.sentences.columns
        words = self.sentences.columns[column]
        leads = [self._lead(row, word, verbatim) for row, word in enumerate(words)]
        aligner = self.encoder.aligner
        starts = aligner.encode([lead.rstrip() for lead in leads], verbatim)
        wholes = aligner.encode([lead + word for lead, word in zip(leads, words, strict=True)], verbatim)
        for start, whole in zip(starts, wholes, strict=True):
            before, tokens = ([each.ids[i] for i in each.own] for each in (start, whole))
            pieces = tuple(tokens[len(before) :])
            readable = tokens[: len(before)] == before and aligner.unknown not in pieces
            # CausalGym scores a label by its first token.
            yield pieces[: 1 if verbatim else None] if readable else ()

    def _lead(self, row: int, word: str, verbatim: bool) -> str:
        text = self.sentences.texts[row]
        if blank := blank_of(self.sentences, row):
            return text[: blank[0]]
        return text if verbatim else text.rstrip() + " " * any(map(str.isalnum, word))


def in_training(sentences: Sentences) -> np.ndarray:
    """A table without splits is all test."""
    if "split" not in sentences.columns:
        return np.zeros(len(sentences), dtype=bool)
    return sentences.column("split") == "train"
