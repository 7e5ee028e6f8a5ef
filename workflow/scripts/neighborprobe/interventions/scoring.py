"""Log-odds and effects of a table's rows, a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neighborprobe.interventions.items import NONE, Items, Questions
from neighborprobe.interventions.passes import CleanPass, Patch, Runner, sum_into

TOKENS_PER_CHUNK = 2048
Rows = NDArray[np.int64]
# From the vectors of rows and of their sources, each (rows, positions, width), to those that replace the first.
Change = Callable[[Tensor, Tensor], Tensor]


class Chunk(NamedTuple):
    """Whole pairs, and their clean pass."""

    rows: Rows
    clean: CleanPass


class Scorer:
    def __init__(self, items: Items, runner: Runner) -> None:
        self.items, self.runner = items, runner

    def chunks(self, pairs: Iterable[list[int]], most_rows: int = TOKENS_PER_CHUNK) -> Iterator[Chunk]:
        rows: list[int] = []
        longest = 0
        for pair in pairs:
            length = max(len(self.items.prompts[row]) for row in pair)
            limit = min(most_rows, TOKENS_PER_CHUNK // max(length, longest))
            if rows and len(rows) + len(pair) > limit:
                yield self.read(rows)
                rows, longest = [], 0
            rows, longest = rows + pair, max(length, longest)
        if rows:
            yield self.read(rows)

    def read(self, rows: list[int]) -> Chunk:
        items = self.items
        asked = (question.ids for row in rows for question in items.log_odds[row])
        return Chunk(np.array(rows), self.runner.read(list(dict.fromkeys([*(items.prompts[i] for i in rows), *asked]))))

    def vectors(self, chunk: Chunk, rows: Rows, layer: int) -> Tensor:
        """(rows, positions, width), and NaN for a row or a place that is NONE."""
        present = (rows != NONE)[:, None] & (self.items.places[rows] != NONE)
        states = chunk.clean.states[layer]
        vectors = states.new_full((*present.shape, states.shape[1]), torch.nan)
        cells = np.nonzero(present)
        tokens = [(self.items.prompts[rows[i]], self.items.places[rows[i], j]) for i, j in zip(*cells, strict=True)]
        vectors[cells] = chunk.clean.vectors(layer, tokens)
        return vectors

    def score(self, chunk: Chunk, rows: Sequence[int] | Rows, asked: Questions, patch: Patch | None = None) -> Tensor:
        """The value of each of `rows`, all of which have questions. `patch` has a place and a vector for each."""
        owners = [i for i, row in enumerate(rows) for _ in asked[row]]
        if not owners:
            return torch.zeros(0, device=self.items.encoder.device)
        patch = patch and Patch(patch.layer, [patch.places[i] for i in owners], patch.vectors[owners])
        scores = self.runner.score(chunk.clean, [question for row in rows for question in asked[row]], patch)
        return sum_into(len(rows), owners, scores)

    def before(self, chunk: Chunk, asked: Questions) -> NDArray[np.float32]:
        """The value of each of the chunk's rows without a patch, or NaN."""
        scored = np.array([bool(asked[row]) for row in chunk.rows])
        values = np.full(len(scored), np.nan, dtype=np.float32)
        values[scored] = self.score(chunk, chunk.rows[scored], asked).cpu().numpy()
        return values

    def moved(self, rows: Rows, layer: int, asked: Questions, old: Tensor, new: Tensor) -> tuple[Rows, Rows]:
        """The indices of the rows and positions where replacing `old` by `new` can change the row's value."""
        differs = ((new - old).abs() > 0).any(dim=-1).cpu().numpy()  # NaN differs from nothing
        for i, j in zip(*np.nonzero(differs), strict=True):
            place = self.items.places[rows[i], j]
            differs[i, j] = any(self.runner.reaches(layer, place, question) for question in asked[rows[i]])
        first, second = np.nonzero(differs)
        return first, second

    def after(
        self, chunk: Chunk, rows: Rows, layer: int, asked: Questions, new: Tensor, cells: tuple[Rows, Rows]
    ) -> Tensor:
        """The value for each of `cells` of `new` (rows, positions, width), with that vector alone patched in."""
        patched = rows[cells[0]]
        patch = Patch(layer, self.items.places[patched, cells[1]].tolist(), new[cells])
        return self.score(chunk, patched, asked, patch)

    def effects(
        self, chunk: Chunk, layer: int, asked: Questions, change: Change, before: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """(rows, positions): NaN where `change` or `before` is, and exactly 0 where nothing can have changed."""
        old = self.vectors(chunk, chunk.rows, layer)
        new = change(old, self.vectors(chunk, self.items.sources[chunk.rows], layer))
        defined = (new.isfinite() & old.isfinite()).all(dim=-1)
        effects = np.where(defined.cpu().numpy() & ~np.isnan(before)[:, None], 0, np.nan).astype(np.float32)
        cells = self.moved(chunk.rows, layer, asked, old, new)
        effects[cells] = before[cells[0]] - self.after(chunk, chunk.rows, layer, asked, new, cells).cpu().numpy()
        return effects
