"""Find the tokens that send and receive messages, in a sentence and in its paired sentence (its source)."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neighborprobe.encoders.base import fill_missing_words
from neighborprobe.encoders.prompts import predicts
from neighborprobe.encoders.transformer import TransformerEncoder
from neighborprobe.interventions.questions import NONE, RowIndices, TokenizedTask
from neighborprobe.interventions.spans import Ids, Question, Term
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.effects import Flags
from neighborprobe.storage.sentences import Sentences

# Some messages, each a row of layer, head, sender and receiver. Senders and receivers are indices of positions. The
# sender after the last position is the rest of the sentence, and `WHOLE_HEAD` stands for all senders.
Swaps = NDArray[np.int64]
WHOLE_HEAD = -1


class Layout(NamedTuple):
    """A sequence of tokens, with the sender of each token, and the place of each position's last piece or NONE."""

    ids: Ids
    senders: tuple[int, ...]
    receivers: tuple[int, ...]


class Case(NamedTuple):
    """One question about a row, in its own sentence and in its source's. A row's log-odds are the sum of its cases'.

    `score` is the index under which the case's effects are added up.
    """

    score: int
    own: Layout
    source: Layout
    terms: tuple[Term, ...]
    source_terms: tuple[Term, ...]

    @property
    def question(self) -> Question:
        return Question(self.own.ids, self.terms)

    def is_defined(self, swaps: Swaps) -> Flags:
        """Tell for each swap whether both sentences have its two words."""
        has_word = (np.array([self.own.receivers, self.source.receivers]) != NONE).all(axis=0)
        return np.asarray(np.append(has_word, True)[swaps[:, 2]] & has_word[swaps[:, 3]])

    def can_matter(self, swaps: Swaps, top: int, left_to_right: bool) -> Flags:
        """Tell for each swap whether it changes anything that has a path to what is read, which is in layer `top`."""
        layers, _, senders, receivers = swaps.T
        read_at = [term.place for term in self.terms]
        places = np.array(self.own.receivers)
        heard, is_changed = [], []
        for place, other in zip(self.own.receivers, self.source.receivers, strict=True):
            if left_to_right:
                own, source = slice(place + 1), slice(other + 1)
            else:
                own = source = slice(None)
            is_changed.append(self.own.ids[own] != self.source.ids[source] or place != other)
            heard.append({*self.own.senders[own], *self.source.senders[source], WHOLE_HEAD})
        all_senders = [*range(len(places) + 1), WHOLE_HEAD]
        is_heard = np.array([[sender in seen for seen in heard] for sender in all_senders])
        leads_on = (places <= max(read_at)) | (not left_to_right)
        reaches = np.where(layers == top, np.isin(places, read_at)[receivers], leads_on[receivers])
        return self.is_defined(swaps) & np.array(is_changed)[receivers] & is_heard[senders, receivers] & reaches


class TaskLayout:
    """Where the words of a table are among a model's tokens.

    Attributes:
        positions: The words that send and receive: the table's positions and its blank, each token once.
        same_as: For a position that ends in another's token in every row, that other one.
        blank: The name of the position on the blank, or "" if there is none.
        places: For each position, whether in `positions` or in `same_as`, its last piece's place in each row, or NONE.
    """

    def __init__(self, sentences: Sentences, encoder: TransformerEncoder) -> None:
        # With this pooling, the aligner gives all of a word's pieces.
        aligner = copy.copy(encoder.aligner)
        aligner.pooling = "mean"
        tokenized = aligner.tokenize(fill_missing_words(sentences.with_whole_fillers()), encoder.context)
        self.sentences, self.prompts = sentences, [each.ids for each in tokenized]
        words = [sentences.probed_words(row) for row in range(len(sentences))]
        self._pieces = {
            name: [each.places[j] if words[each.row][j].strip() else [] for each in tokenized]
            for j, name in enumerate(sentences.positions)
        }
        blanks = [name for name, word in zip(sentences.positions, words[0], strict=True) if word == BLANK]
        if predicts(sentences) and tokenized[0].answer is not None and not blanks:
            blanks = ["answer" if "blank" in sentences.positions else "blank"]
            self._pieces[blanks[0]] = [[] if each.answer is None else [each.answer] for each in tokenized]
        self.blank = blanks[0] if blanks else ""
        self.places = {
            name: np.array([own[-1] if own else NONE for own in pieces]) for name, pieces in self._pieces.items()
        }
        # A left-to-right model reads the blank at the word before it, and that word keeps its name and its tokens.
        self._precedence = sorted(self._pieces, key=lambda name: name in blanks)
        first_with_places: dict[bytes, str] = {}
        firsts = {name: first_with_places.setdefault(self.places[name].tobytes(), name) for name in self._precedence}
        self.positions = [name for name in self._pieces if firsts[name] == name]
        self.same_as = {name: first for name, first in firsts.items() if first != name}

    def is_shifted(self, sources: RowIndices) -> Flags:
        """Tell for each row whether one of its words is at another place in its source."""
        places = np.column_stack(list(self.places.values()))
        in_both = (places != NONE) & (places[sources] != NONE)
        return np.asarray((sources != NONE) & (in_both & (places != places[sources])).any(axis=1))

    def answer_cases(self, task: TokenizedTask, rows: RowIndices) -> Iterator[Case]:
        """Yield the questions of the rows' answers. Answers of several pieces have several."""
        for row in rows.tolist():
            for own, other in zip(task.log_odds.by_row[row], task.log_odds.in_source[row], strict=True):
                layouts = self._in_question(task, row, own), self._in_question(task, task.sources[row], other)
                yield Case(row, *layouts, own.terms, other.terms)

    def probe_case(self, row: int, source: int, position: str, label: int, rival: int) -> Case:
        """Return the case that reads a probe's output `label` against its output `rival` at a position."""
        own, other = ((Term(int(self.places[position][each]), label, rival),) for each in (row, source))
        layouts = (self._layout(self.prompts[each], self._pieces_of(each)) for each in (row, source))
        return Case(row, next(layouts), next(layouts), own, other)

    def _pieces_of(self, row: int) -> dict[str, list[int]]:
        return {name: self._pieces[name][row] for name in self.positions}

    def _in_question(self, task: TokenizedTask, row: int, question: Question) -> Layout:
        """In a masked model, an answer of several pieces moves later words, and the blank is the mask that is read."""
        blank, growth = task.blanks[row], len(question.ids) - len(task.prompts[row])

        def moved(place: int) -> int:
            if task.scoring.mask is None or place < blank:
                return place
            return question.terms[0].place if place == blank else place + growth

        return self._layout(question.ids, {name: list(map(moved, own)) for name, own in self._pieces_of(row).items()})

    def _layout(self, ids: Ids, pieces: dict[str, list[int]]) -> Layout:
        senders = np.full(len(ids), len(self.positions))
        for name in reversed(self._precedence):
            if name in pieces:
                senders[pieces[name]] = self.positions.index(name)
        return Layout(ids, tuple(senders.tolist()), tuple(own[-1] if own else NONE for own in pieces.values()))
