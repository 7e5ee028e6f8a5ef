"""Write patches into a model's vectors, and score a task's rows with and without them.

A `Runner` writes the patch and answers questions in token ids. A `Scorer` turns rows and positions into such
questions, a chunk at a time, so that memory does not grow with the task.
"""

import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from neighborprobe.encoders.batching import BatchLimits, batches_by_length
from neighborprobe.encoders.hooked_model import RESIDUAL, HookedModel
from neighborprobe.interventions.questions import NONE, Questions, RowIndices, TokenizedTask
from neighborprobe.interventions.spans import Ids, Question, Term, WordEnd
from neighborprobe.storage.effects import Flags, Values

# Each token of a batch gets logits for the whole vocabulary.
TOKENS_PER_BATCH = {"cpu": 512, "cuda": 2048}
TOKENS_PER_CHUNK = 2048
# A function from the vectors of rows and of their sources, each (rows, positions, width), to the rows' new vectors.
Change = Callable[[Tensor, Tensor], Tensor]
# Indices into the first two axes of an array of shape (rows, positions, ...), as `np.nonzero` gives them.
Cells = tuple[RowIndices, ...]
# A sequence, and a place in it.
Token = tuple[Ids, int]
# For each column of the effects, the positions that are changed at once. None stands for each position alone.
Together = Sequence[Sequence[int]] | None
Item = TypeVar("Item")


class Patch(NamedTuple):
    """New vectors for some tokens, in one layer of a runner's site.

    Entry `i` puts `vectors[i]` at the place `places[i]` of the question whose index is `owners[i]`. A question may have
    any number of entries, each at a place of its own. `vectors` is (entries, width).
    """

    layer: int
    owners: list[int]
    places: list[int]
    vectors: Tensor

    def select(self, entries: list[int]) -> "Patch":
        """Return the patch that has only these entries."""
        owners, places = [self.owners[i] for i in entries], [self.places[i] for i in entries]
        return Patch(self.layer, owners, places, self.vectors[entries])


@dataclass
class CleanPass:
    """The vectors of some sequences at a runner's site, without any patch.

    Token `t` of the sequence `ids` has the vector `states[layer][numbers[ids][layer][t]]`.
    """

    states: dict[int, Tensor]
    numbers: dict[Ids, dict[int, list[int]]]

    def vectors(self, layer: int, tokens: Sequence[Token]) -> Tensor:
        """Return the vectors (tokens, width) of some tokens."""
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
        owners = [i for i, question in enumerate(questions) for _ in question.terms]
        return sum_by_owner(self._whole_passes(questions, patch), owners, len(questions))

    def hidden_states(self, clean: CleanPass, tokens: list[Token], layer: int, patch: Patch | None = None) -> Tensor:
        """Return what a probe reads of some tokens, (tokens, width), differentiable in the patch.

        That is the residual stream in `layer`, after the final norm if the layer is the last. Each token is a question
        of its own, to which the patch's `owners` refer. The model needs no output head.
        """
        vectors = self._residual_stream(clean, tokens, layer, patch if patch and patch.layer <= layer else None)
        return self.model.final_norm(vectors).to(self.device) if layer == self.model.depth else vectors

    def _residual_stream(self, clean: CleanPass, tokens: list[Token], layer: int, patch: Patch | None) -> Tensor:
        order, found = [], []
        for batch in self._plain_batches([ids for ids, _ in tokens]):
            with self._patching(patch, batch), self.model.reading(RESIDUAL, [layer], stop=True) as states:
                self.model.run(torch.tensor([tokens[i][0] for i in batch]))
            vectors = states[layer]
            if patch and (self.site, patch.layer) == (RESIDUAL, layer):
                # The reading may have ended the pass just before the patch.
                vectors = _apply(patch, batch, vectors)
            found.append(vectors[range(len(batch)), [tokens[i][1] for i in batch]].to(self.device))
            order += batch
        return torch.cat(found)[np.argsort(order).tolist()]

    def score(self, questions: list[Question]) -> Tensor:
        """Return the value of each term of each question, in their order. Nothing is kept for later patches."""
        return self._whole_passes(questions, None)

    def _whole_passes(self, questions: list[Question], patch: Patch | None) -> Tensor:
        starts = np.cumsum([0, *(len(question.terms) for question in questions)]).tolist()
        order, values = [], []
        for batch in self._plain_batches([question.ids for question in questions]):
            with self._patching(patch, batch):
                logits = self.model.run(torch.tensor([questions[i].ids for i in batch])).logits
            members = [member for member, i in enumerate(batch) for _ in questions[i].terms]
            terms = [term for i in batch for term in questions[i].terms]
            values.append(term_values(logits[members, [term.place for term in terms]], terms, range(len(terms))))
            order += [number for i in batch for number in range(starts[i], starts[i + 1])]
        return sum_by_owner(torch.cat(values).to(self.device), order, len(order))

    def _patching(self, patch: Patch | None, batch: list[int]) -> AbstractContextManager[None]:
        return self.model.patching(self.site, patch.layer, partial(_apply, patch, batch)) if patch else nullcontext()

    def _plain_batches(self, sequences: list[Ids]) -> Iterator[list[int]]:
        return batches_by_length(sequences, BatchLimits(self.batch_size, TOKENS_PER_BATCH[self.device.type]))


def _apply(patch: Patch, batch: list[int], vectors: Tensor) -> Tensor:
    """Write a patch into the vectors (sentences, tokens, width) of the questions whose indices are in `batch`."""
    members = {owner: member for member, owner in enumerate(batch)}
    own = patch.select([i for i, owner in enumerate(patch.owners) if owner in members])
    vectors = vectors.clone()
    vectors[[members[owner] for owner in own.owners], own.places] = own.vectors.to(vectors.device)
    return vectors


def term_values(logits: Tensor, terms: Sequence[Term], rows: Sequence[int]) -> Tensor:
    """Return the value of each term. `rows` says which of the `logits` (vectors, vocabulary) each is read from."""
    logs = logits.log_softmax(dim=-1)
    tokens = [token for term in terms for token in (term.token, term.against)]
    vectors = [row for row in rows for _ in range(2)]
    is_token = torch.tensor([isinstance(token, int) for token in tokens], device=logs.device)
    values = logs[vectors, [token if isinstance(token, int) else 0 for token in tokens]].where(is_token, 0)
    if ends := {i: token for i, token in enumerate(tokens) if isinstance(token, WordEnd)}:
        columns = next(iter(ends.values())).tokens.to(logs.device)
        # A tokenizer may have tokens that the model lacks.
        columns = columns[columns < logs.shape[1]]
        sums = logs[[vectors[i] for i in ends]].index_select(1, columns).logsumexp(dim=1)
        values = values + sum_by_owner(sums, list(ends), len(tokens))
    return values[::2] - values[1::2]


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

    A row may have several questions, as it does in a masked model for an answer of several pieces. A vector is then
    changed in each of them, and a swap takes its new value from the same question in the source's sentence.

    The chunks that it reads cover the questions of the log-odds too, so they also serve the scorers that DAS needs.
    """

    task: TokenizedTask
    runner: Runner
    questions: Questions

    @cached_property
    def is_unaligned(self) -> Flags:
        """Mark the vectors (rows, positions) that are neither swapped nor fitted to.

        With position embeddings, a vector from another place would bring that place along, in every layer. That alone
        changes the answer, and it tells the labels apart too.
        """
        return self.task.is_shifted & self.runner.model.embeds_places

    def can_swap(self, rows: RowIndices) -> Flags:
        """Tell for each row and position whether the source has a vector that can stand in for the row's."""
        return self.task.can_swap(rows) & ~self.is_unaligned[rows]

    def reaches_answer(self, rows: RowIndices, layer: int) -> Flags:
        """Tell for each row and position whether the model has a path from that vector to the row's score."""
        reaches = np.zeros(self.task.places[rows].shape, dtype=bool)
        for i, row in enumerate(rows):
            for question in self.questions.by_row[row]:
                read_at = [term.place for term in question.terms]
                places = np.array([self.task.place_in(question, row, j) for j in range(reaches.shape[1])])
                if layer == self.runner.model.depth:
                    reaches[i] |= np.isin(places, read_at)
                elif self.task.encoder.context == "left":
                    reaches[i] |= places <= max(read_at)
                else:
                    reaches[i] = True
        return reaches

    def read_rows(self, marked: Flags) -> Iterator[Chunk]:
        """Yield the marked rows of the table with their pairs, in chunks."""
        task = self.task
        pairs = [pair for pair in task.pairs if marked[pair].any()]
        # Neighbours in this order need little padding and share their first words.
        pairs.sort(key=lambda pair: max((len(task.prompts[row]), task.prompts[row]) for row in pair))
        return self.read_pairs(pairs, task.encoder.batch_size)

    def read_pairs(self, pairs: Iterable[list[int]], most_rows: int = TOKENS_PER_CHUNK) -> Iterator[Chunk]:
        """Yield the rows of some pairs in their order, in chunks that split no pair."""
        rows: list[int] = []
        longest = 0
        for pair in pairs:
            length = max(map(self._token_count, pair))
            limit = min(most_rows, TOKENS_PER_CHUNK // max(length, longest))
            if rows and len(rows) + len(pair) > limit:
                yield self.read(rows)
                rows, longest = [], 0
            rows, longest = rows + pair, max(length, longest)
        if rows:
            yield self.read(rows)

    def _token_count(self, row: int) -> int:
        return max(len(self.task.prompts[row]), sum(len(each.ids) for each in self.task.log_odds.by_row[row]))

    def read(self, rows: list[int]) -> Chunk:
        sequences = [self.task.prompts[row] for row in rows]
        for questions in (self.task.log_odds, self.questions):
            sequences += [question.ids for row in rows for question in questions.by_row[row] + questions.in_source[row]]
        return Chunk(np.array(rows), self.runner.read(list(dict.fromkeys(sequences))))

    def vectors(self, chunk: Chunk, rows: RowIndices, layer: int) -> Tensor:
        """Return the clean vectors (rows, positions, width) of the rows' prompts, with NaN for an empty word."""
        states = chunk.clean.states[layer]
        vectors = states.new_full((*self.task.places[rows].shape, states.shape[1]), torch.nan)
        cells = np.nonzero(self.task.places[rows] != NONE)
        tokens = [(self.task.prompts[rows[i]], self.task.places[rows[i], j]) for i, j in zip(*cells, strict=True)]
        vectors[cells] = chunk.clean.vectors(layer, tokens)
        return vectors

    def question_vectors(self, chunk: Chunk, rows: RowIndices, layer: int) -> tuple[Tensor, Tensor]:
        """Return the clean vectors in the rows' questions, and those that a swap gives them.

        Both are (questions, rows, positions, width). They are NaN where a row lacks the question, the word or the swap.
        """
        task, states = self.task, chunk.clean.states[layer]
        count = max([1, *(len(self.questions.by_row[row]) for row in rows)])

        def gather(asked: list[list[Question]], owners: RowIndices, is_wanted: Flags) -> Tensor:
            vectors = states.new_full((count, *is_wanted.shape, states.shape[1]), torch.nan)
            cells, tokens = [], []
            for i, j in np.argwhere(is_wanted).tolist():
                for number, question in enumerate(asked[rows[i]]):
                    cells.append((number, i, j))
                    tokens.append((question.ids, task.place_in(question, owners[i], j)))
            if cells:
                vectors[tuple(np.array(cells).T)] = chunk.clean.vectors(layer, tokens)
            return vectors

        own = gather(self.questions.by_row, rows, task.places[rows] != NONE)
        return own, gather(self.questions.in_source, task.sources[rows], self.can_swap(rows))

    def scores(self, chunk: Chunk, rows: RowIndices, patch: Patch | None = None) -> Tensor:
        """Return the score of each of `rows`, which all have questions. `patch` counts those in their order."""
        if len(rows) == 0:
            return torch.zeros(0, device=self.runner.device)
        asked = [question for row in rows for question in self.questions.by_row[row]]
        count = max(max(self.questions.parts[row]) for row in rows) + 1
        cells = [i * count + part for i, row in enumerate(rows) for part in self.questions.parts[row]]
        parts = sum_by_owner(self.runner.answer(chunk.clean, asked, patch), cells, len(rows) * count)
        return self.questions.combine(parts.view(len(rows), count))

    def clean_scores(self, chunk: Chunk) -> Values:
        """Return the score of each of the chunk's rows without a patch, or NaN if it has no questions."""
        is_scored = np.array([bool(self.questions.by_row[row]) for row in chunk.rows])
        scores = np.full(len(is_scored), np.nan, dtype=np.float32)
        scores[is_scored] = self.scores(chunk, chunk.rows[is_scored]).cpu().numpy()
        return scores

    def patched_scores(
        self, chunk: Chunk, rows: RowIndices, layer: int, new: Tensor, cells: Cells, together: Together = None
    ) -> Tensor:
        """Return a score for each of `cells`, with its words' vectors of `new` patched into the row's questions.

        `new` is (questions, rows, positions, width).
        """
        owners, places, taken, count = [], [], [], 0
        for i, column in zip(*cells, strict=True):
            row = rows[i]
            words = [j for j in (together[column] if together else [column]) if self.task.places[row, j] != NONE]
            for number, question in enumerate(self.questions.by_row[row]):
                # Of two positions that share a token, the first changes it.
                for place, j in {self.task.place_in(question, row, j): j for j in reversed(words)}.items():
                    owners.append(count)
                    places.append(place)
                    taken.append((number, i, j))
                count += 1
        vectors = new[tuple(np.array(taken, dtype=np.int64).reshape(-1, 3).T)]
        return self.scores(chunk, rows[cells[0]], Patch(layer, owners, places, vectors))

    def cells_that_matter(self, rows: RowIndices, layer: int, old: Tensor, new: Tensor) -> Cells:
        """Return the cells (rows, positions) in which replacing `old` by `new` can change the row's score."""
        differs = ((new - old).abs() > 0).any(dim=-1).cpu().numpy()  # NaN differs from nothing
        matters = np.zeros(differs.shape[1:], dtype=bool)
        for number, i, j in np.argwhere(differs).tolist():
            question = self.questions.by_row[rows[i]][number]
            matters[i, j] |= self.runner.can_affect(layer, self.task.place_in(question, rows[i], j), question)
        return np.nonzero(matters)

    def effects(self, chunk: Chunk, layer: int, change: Change, before: Values, together: Together = None) -> Values:
        """Return what each row's clean score, `before`, loses when the vectors of one column are changed.

        The result is (rows, columns). A column changes those of its words that the row has. The effect is NaN where
        there are none, or where the change of one or `before` is NaN. It is exactly 0 where nothing can have changed.
        """
        old, swapped = self.question_vectors(chunk, chunk.rows, layer)
        new = torch.stack([change(own, other) for own, other in zip(old, swapped, strict=True)])
        is_there = old.isfinite().all(dim=-1)
        is_undefined = (is_there & ~new.isfinite().all(dim=-1)).any(dim=0).cpu().numpy()
        has_word = is_there[0].cpu().numpy()
        matters = np.zeros_like(has_word)
        matters[self.cells_that_matter(chunk.rows, layer, old, new)] = True
        is_defined = in_any(has_word, together) & ~in_any(is_undefined, together) & ~np.isnan(before)[:, None]
        effects = np.where(is_defined, 0, np.nan).astype(np.float32)
        cells = np.nonzero(in_any(matters, together) & is_defined)
        after = self.patched_scores(chunk, chunk.rows, layer, new, cells, together)
        effects[cells] = before[cells[0]] - after.cpu().numpy()
        return effects


def in_any(flags: Flags, together: Together) -> Flags:
    """Turn flags (rows, positions) into flags (rows, columns), which are set where one of a column's positions is."""
    return np.stack([flags[:, list(each)].any(axis=1) for each in together], axis=1) if together else flags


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
