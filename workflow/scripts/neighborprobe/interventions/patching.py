"""Write patches into a model's vectors, and score a task's rows with and without them.

A `Runner` writes the patch and answers questions in token ids. A `Scorer` turns rows and positions into such
questions, a chunk at a time, so that memory does not grow with the task.
"""

import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import IO, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from neighborprobe.encoders.batching import BatchLimits, batches_by_length
from neighborprobe.encoders.hooked_model import HookedModel
from neighborprobe.interventions.questions import NONE, Ids, Question, Questions, RowIndices, Term, TokenizedTask
from neighborprobe.storage.effects import Values

# Each token of a batch gets logits for the whole vocabulary.
TOKENS_PER_BATCH = {"cpu": 512, "cuda": 2048}
TOKENS_PER_CHUNK = 2048
# A function from the vectors of rows and of their sources, each (rows, positions, width), to the rows' new vectors.
Change = Callable[[Tensor, Tensor], Tensor]
# Indices into the first two axes of an array of shape (rows, positions, ...), as `np.nonzero` gives them.
Cells = tuple[RowIndices, ...]
Item = TypeVar("Item")


class Patch(NamedTuple):
    """For each question, a place and the vector that it gets in `layer`. `vectors` is (questions, width)."""

    layer: int
    places: list[int]
    vectors: Tensor


@dataclass
class CleanPass:
    """The vectors of some sequences without any patch.

    Token `t` of the sequence `ids` has the vector `states[layer][numbers[ids][layer][t]]`.
    """

    states: dict[int, Tensor]
    numbers: dict[Ids, dict[int, list[int]]]

    def vectors(self, layer: int, tokens: Sequence[tuple[Ids, int]]) -> Tensor:
        """Return the vectors (tokens, width) of some tokens, each given as a sequence and a place in it."""
        return self.states[layer][[self.numbers[ids][layer][place] for ids, place in tokens]]


@dataclass
class Runner:
    """Reads and patches one site of a language model with whole passes, which is right for any model and site.

    Its results are on `device`, wherever the blocks of a split model are.
    """

    model: HookedModel
    site: str
    batch_size: int
    device: torch.device

    def can_affect(self, layer: int, place: int, question: Question) -> bool:
        """Return False only if no patch there can change the question's value."""
        return True

    def read(self, sequences: list[Ids]) -> CleanPass:
        """Return the clean pass over distinct sequences."""
        # A model that cannot be patched still answers questions, and needs no vectors for that.
        if not self.model.can_be_patched:
            return CleanPass({}, {})
        layers = self.model.layers_of(self.site)
        batches, numbers, count = defaultdict(list), {}, 0
        for batch in self._plain_batches(sequences):
            with self.model.reading(self.site, layers, stop=True) as states:
                self.model.run(torch.tensor([sequences[i] for i in batch]))
            for layer in layers:
                batches[layer].append(states[layer].flatten(0, 1).to(self.device))
            for i in batch:
                own = list(range(count, count + len(sequences[i])))
                numbers[sequences[i]] = dict.fromkeys(layers, own)
                count += len(own)
        return CleanPass({layer: torch.cat(batches[layer]) for layer in layers}, numbers)

    def answer(self, clean: CleanPass, questions: list[Question], patch: Patch | None = None) -> Tensor:
        """Return each question's value, differentiable in the patch. `clean` covers the questions' sequences."""
        owners, values = [], []
        for batch in self._plain_batches([question.ids for question in questions]):
            with self.model.patching(self.site, patch.layer, partial(_apply, patch, batch)) if patch else nullcontext():
                logits = self.model.run(torch.tensor([questions[i].ids for i in batch])).logits
            members = [member for member, i in enumerate(batch) for _ in questions[i].terms]
            terms = [term for i in batch for term in questions[i].terms]
            values.append(term_values(logits[members, [term.place for term in terms]], terms))
            owners += [batch[member] for member in members]
        return sum_by_owner(torch.cat(values).to(self.device), owners, len(questions))

    def _plain_batches(self, sequences: list[Ids]) -> Iterator[list[int]]:
        return batches_by_length(sequences, BatchLimits(self.batch_size, TOKENS_PER_BATCH[self.device.type]))


def _apply(patch: Patch, batch: list[int], vectors: Tensor) -> Tensor:
    """Write a patch into the vectors (sentences, tokens, width) of the questions whose indices are in `batch`."""
    vectors = vectors.clone()
    vectors[range(len(batch)), [patch.places[i] for i in batch]] = patch.vectors[batch].to(vectors.device)
    return vectors


def term_values(logits: Tensor, terms: Sequence[Term]) -> Tensor:
    """Return the value of each term, from logits of shape (terms, vocabulary)."""
    tokens = [(term.token, term.against) for term in terms]
    columns = [[token or 0 for token in both] for both in tokens]
    is_present = torch.tensor([[token is not None for token in both] for both in tokens], device=logits.device)
    parts = logits.log_softmax(dim=-1).gather(1, torch.tensor(columns, device=logits.device)).where(is_present, 0)
    return parts[:, 0] - parts[:, 1]


def sum_by_owner(values: Tensor, owners: Sequence[int], count: int) -> Tensor:
    """Return `count` sums. Each value is added to the one whose index is its entry of `owners`."""
    index = torch.as_tensor(owners, dtype=torch.int64, device=values.device)
    # Unlike index_add, this adds in a fixed order on a GPU.
    return values.new_zeros(count).index_put((index,), values, accumulate=True)


class Chunk(NamedTuple):
    """The rows of some whole pairs, and their clean pass."""

    rows: RowIndices
    clean: CleanPass


@dataclass
class Scorer:
    """Scores the rows of a task by their `questions`.

    The chunks that it reads cover the questions of the log-odds too, so they also serve the scorers that DAS needs.
    """

    task: TokenizedTask
    runner: Runner
    questions: Questions

    def read_split(self, train: bool) -> Iterator[Chunk]:
        """Yield the training rows or the test rows, in chunks."""
        task = self.task
        pairs = [pair for pair in task.pairs if task.is_train[pair[0]] == train]
        # Neighbours in this order need little padding and share their first words.
        pairs.sort(key=lambda pair: max((len(task.prompts[row]), task.prompts[row]) for row in pair))
        return self.read_pairs(pairs, task.encoder.batch_size)

    def read_pairs(self, pairs: Iterable[list[int]], most_rows: int = TOKENS_PER_CHUNK) -> Iterator[Chunk]:
        """Yield the rows of some pairs in their order, in chunks that split no pair."""
        rows: list[int] = []
        longest = 0
        for pair in pairs:
            length = max(len(self.task.prompts[row]) for row in pair)
            limit = min(most_rows, TOKENS_PER_CHUNK // max(length, longest))
            if rows and len(rows) + len(pair) > limit:
                yield self.read(rows)
                rows, longest = [], 0
            rows, longest = rows + pair, max(length, longest)
        if rows:
            yield self.read(rows)

    def read(self, rows: list[int]) -> Chunk:
        sequences = [self.task.prompts[row] for row in rows]
        for questions in (self.task.log_odds, self.questions):
            sequences += [question.ids for row in rows for question in questions.by_row[row]]
        return Chunk(np.array(rows), self.runner.read(list(dict.fromkeys(sequences))))

    def vectors(self, chunk: Chunk, rows: RowIndices, layer: int) -> Tensor:
        """Return the clean vectors (rows, positions, width), with NaN for a row or a place that is NONE."""
        is_present = (rows != NONE)[:, None] & (self.task.places[rows] != NONE)
        states = chunk.clean.states[layer]
        vectors = states.new_full((*is_present.shape, states.shape[1]), torch.nan)
        cells = np.nonzero(is_present)
        tokens = [(self.task.prompts[rows[i]], self.task.places[rows[i], j]) for i, j in zip(*cells, strict=True)]
        vectors[cells] = chunk.clean.vectors(layer, tokens)
        return vectors

    def scores(self, chunk: Chunk, rows: RowIndices, patch: Patch | None = None) -> Tensor:
        """Return the score of each of `rows`, which all have questions. `patch` has a place and a vector for each."""
        if len(rows) == 0:
            return torch.zeros(0, device=self.runner.device)
        asked = [self.questions.by_row[row] for row in rows]
        owners = [i for i, own in enumerate(asked) for _ in own]
        columns = [column for own in asked for column in range(len(own))]
        if patch:
            patch = Patch(patch.layer, [patch.places[i] for i in owners], patch.vectors[owners])
        values = self.runner.answer(chunk.clean, [question for own in asked for question in own], patch)
        table = values.new_zeros(len(rows), max(columns) + 1)
        table[owners, columns] = values
        return self.questions.combine(table)

    def clean_scores(self, chunk: Chunk) -> Values:
        """Return the score of each of the chunk's rows without a patch, or NaN if it has no questions."""
        is_scored = np.array([bool(self.questions.by_row[row]) for row in chunk.rows])
        scores = np.full(len(is_scored), np.nan, dtype=np.float32)
        scores[is_scored] = self.scores(chunk, chunk.rows[is_scored]).cpu().numpy()
        return scores

    def patched_scores(self, chunk: Chunk, rows: RowIndices, layer: int, new: Tensor, cells: Cells) -> Tensor:
        """Return a score for each of `cells` of `new` (rows, positions, width), with that one vector patched in."""
        patched_rows = rows[cells[0]]
        patch = Patch(layer, self.task.places[patched_rows, cells[1]].tolist(), new[cells])
        return self.scores(chunk, patched_rows, patch)

    def cells_that_matter(self, rows: RowIndices, layer: int, old: Tensor, new: Tensor) -> Cells:
        """Return the cells in which replacing `old` by `new` can change the row's score."""
        matters = ((new - old).abs() > 0).any(dim=-1).cpu().numpy()  # NaN differs from nothing
        for i, j in zip(*np.nonzero(matters), strict=True):
            place, asked = self.task.places[rows[i], j], self.questions.by_row[rows[i]]
            matters[i, j] = any(self.runner.can_affect(layer, place, question) for question in asked)
        return np.nonzero(matters)

    def effects(self, chunk: Chunk, layer: int, change: Change, before: Values) -> Values:
        """Return what each row's clean score, `before`, loses when the vector at one position is changed.

        The result is (rows, positions). It is NaN where the change or `before` is, and exactly 0 where nothing can
        have changed.
        """
        old = self.vectors(chunk, chunk.rows, layer)
        new = change(old, self.vectors(chunk, self.task.sources[chunk.rows], layer))
        is_defined = (new.isfinite() & old.isfinite()).all(dim=-1).cpu().numpy() & ~np.isnan(before)[:, None]
        effects = np.where(is_defined, 0, np.nan).astype(np.float32)
        cells = self.cells_that_matter(chunk.rows, layer, old, new)
        after = self.patched_scores(chunk, chunk.rows, layer, new, cells)
        effects[cells] = before[cells[0]] - after.cpu().numpy()
        return effects


class DiskList(Generic[Item]):
    """A list that keeps its first item in memory, and the others in a temporary file."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._in_memory: list[Item] = []
        self._offsets: list[int] = []
        # The file has no name, so not even a killed job leaves it behind.
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for item in items:
            self.append(item)

    def append(self, item: Item) -> None:
        if self._in_memory:
            self._offsets.append(self._file.seek(0, 2))
            pickle.dump(item, self._file)
        else:
            self._in_memory.append(item)

    def __bool__(self) -> bool:
        return bool(self._in_memory)

    def __iter__(self) -> Iterator[Item]:
        yield from self._in_memory
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)
