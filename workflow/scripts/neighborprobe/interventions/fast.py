"""The fast path: the model's own blocks, whose token-wise parts compute only vectors that are not known yet."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neighborprobe.interventions.blocks import Call, find_parts, input_of, output_of, with_input, with_output, wrapped
from neighborprobe.interventions.numbering import UNUSED, Register, Slots, contents, through_block
from neighborprobe.interventions.passes import CleanPass, Ids, Patch, Question, Read, log_ratios, sum_into

TOKENS_PER_BATCH = {"cpu": 2048, "cuda": 16384}
# Each of these holds logits for the whole vocabulary.
READS_PER_BATCH = 256
# Given a block's index, its input and a function that runs it, this gives its output.
Step = Callable[[int, Tensor, Callable[[Tensor], Tensor]], Tensor]


class _Done(Exception):
    pass


@dataclass
class _KnownPass(CleanPass):
    """A clean pass with each layer's register, and by (block, part) the shared parts' outputs for that layer."""

    registers: list[Register]
    shared: dict[tuple[int, int], Tensor]


@dataclass
class _Batch:
    """Sequences to run from some layer up, with their tokens' numbers in each layer, and the places to be read."""

    registers: list[Register]
    sequences: list[Ids] = field(default_factory=list)
    numbers: list[list[list[int]]] = field(default_factory=list)
    wanted: set[int] = field(default_factory=set)
    reads: list[tuple[int, Read, int]] = field(default_factory=list)  # with its question, and its vector's number


class FastRunner:
    def __init__(self, model: Any, blocks: list[Call], batch_size: int, left_to_right: bool) -> None:
        self.model, self.blocks, self.batch_size, self.left_to_right = model, blocks, batch_size, left_to_right
        self.depth, self.device = len(blocks), model.device
        self.parts = find_parts(blocks)

    def reaches(self, layer: int, place: int, question: Question) -> bool:
        return layer < self.depth or any(read.place == place for read in question.reads)

    def read(self, sequences: list[Ids]) -> CleanPass:
        embedded = self._embed(sequences)
        registers: list[Register] = [{} for _ in range(self.depth + 1)]
        numbers = {}
        for ids, vectors in zip(sequences, embedded, strict=True):
            first = [registers[0].setdefault(key, len(registers[0])) for key in contents(vectors[: len(ids)])]
            numbers[ids] = self._number(first, registers[1:])
        slots = [Slots.plan(grid, 0, self.device) for grid in _grids(list(numbers.values()))]
        clean = _KnownPass([], numbers, [{}, *registers[1:]], {})
        inputs = embedded.flatten(0, 1)[slots[0].first]
        clean.states = list(self._run(clean, sequences, 0, slots, inputs))
        return clean

    def score(self, clean: CleanPass, questions: list[Question], patch: Patch | None = None) -> Tensor:
        assert isinstance(clean, _KnownPass)
        layer = patch.layer if patch else self.depth
        inputs = [list(clean.numbers[each.ids][layer]) for each in questions]
        patched = self._place(clean, patch, inputs) if patch else clean.states[layer][:0]
        owners, values = [], []
        for batch in self._batches(clean, questions, layer, inputs):
            members, reads, numbers = zip(*batch.reads, strict=True)
            final = Slots.plan(np.array(numbers), len(clean.states[-1]), self.device)
            values.append(self._answer(final.fill(clean.states[-1], self._finish(clean, batch, layer, patched)), reads))
            owners += members
        return sum_into(len(questions), owners, torch.cat(values))

    def _place(self, clean: _KnownPass, patch: Patch, inputs: list[list[int]]) -> Tensor:
        """Write the patch's numbers into `inputs`, and return those of its vectors that the clean pass lacks."""
        known = clean.states[patch.layer]
        # A vector that is being trained must pass through the blocks, whatever its value.
        register = {} if patch.vectors.requires_grad else {key: n for n, key in enumerate(contents(known))}
        new: list[int] = []
        for i, key in enumerate(contents(patch.vectors)):
            if patch.vectors.requires_grad or key not in register:
                register[key] = len(known) + len(new)
                new.append(i)
            inputs[i][patch.places[i]] = register[key]
        return patch.vectors[new]

    def _number(self, inputs: list[int], registers: list[Register]) -> list[list[int]]:
        step = partial(through_block, left_to_right=self.left_to_right)
        return list(itertools.accumulate(registers, step, initial=inputs))

    def _batches(
        self, clean: _KnownPass, questions: list[Question], layer: int, inputs: list[list[int]]
    ) -> Iterator[_Batch]:
        """A sequence joins a batch only if it leads to a last-layer vector that is not otherwise there."""
        known, limit = len(clean.states[-1]), TOKENS_PER_BATCH[self.device.type]
        batch = None
        # In this order lengths are alike, and sequences that share work are neighbours.
        for i in sorted(range(len(questions)), key=lambda i: (len(inputs[i]), inputs[i])):
            batch = batch or _Batch([dict(register) for register in clean.registers[layer + 1 :]])
            numbers = self._number(inputs[i], batch.registers)
            reads = [(i, read, numbers[-1][read.place]) for read in questions[i].reads]
            batch.reads += reads
            if missing := {number for _, _, number in reads if number >= known} - batch.wanted:
                batch.wanted |= missing
                batch.sequences.append(questions[i].ids)
                batch.numbers.append(numbers)
            if len(batch.sequences) >= min(self.batch_size, max(1, limit // len(inputs[i]))):
                yield batch
                batch = None
        if batch:
            yield batch

    def _finish(self, clean: _KnownPass, batch: _Batch, layer: int, patched: Tensor) -> Tensor:
        """The last-layer vectors that the batch wants, in the order of their numbers."""
        if not batch.sequences:
            return patched[:0]
        grids = _grids(batch.numbers)
        grids[-1][~np.isin(grids[-1], list(batch.wanted))] = UNUSED
        known = [len(states) for states in clean.states[layer:]]
        slots = [Slots.plan(grid, count, self.device) for grid, count in zip(grids, known, strict=True)]
        inputs = patched[torch.from_numpy(slots[0].numbers - known[0])]
        return self._run(clean, batch.sequences, layer, slots, inputs)[-1]

    def _run(
        self, clean: _KnownPass, sequences: list[Ids], layer: int, slots: list[Slots], inputs: Tensor
    ) -> list[Tensor]:
        """The new vectors of each layer from `layer` up, given the first. A pass without states is being filled."""
        computed = [inputs]
        shape = len(sequences), max(map(len, sequences))

        def run_part(number: int, forward: Callable[..., Any], tokens: Any, *rest: Any, **options: Any) -> Any:
            if tokens.shape[:-1] != shape:
                return forward(tokens, *rest, **options)
            shared, key = self.parts[number].shared, (layer + len(computed) - 1, number)
            needed = slots[len(computed) - shared]
            known = clean.shared.get(key) if clean.states else None
            if known is not None and not len(needed.first):
                return needed.fill(known, known[:0]).unflatten(0, shape)
            output = forward(tokens.flatten(0, 1).index_select(0, needed.first)[None])[0]
            if shared and not clean.states:
                clean.shared[key] = output
            return needed.fill(known, output).unflatten(0, shape)

        def step(index: int, hidden: Tensor, run_block: Callable[[Tensor], Tensor]) -> Tensor:
            if index >= layer:
                known = clean.states[index] if clean.states else None
                output = run_block(slots[index - layer].fill(known, computed[-1]).unflatten(0, shape))
                computed.append(output.flatten(0, 1).index_select(0, slots[index - layer + 1].first))
            if index == self.depth - 1:
                raise _Done
            return hidden

        if layer < self.depth:
            with wrapped({part.module: partial(run_part, n) for n, part in enumerate(self.parts)}), suppress(_Done):
                self._call(sequences, step)
        return computed

    def _embed(self, sequences: list[Ids]) -> Tensor:
        found = []

        def step(index: int, hidden: Tensor, run_block: Any) -> Tensor:
            found.append(hidden)
            raise _Done

        with suppress(_Done):
            self._call(sequences, step)
        return found[0]

    def _answer(self, states: Tensor, reads: tuple[Read, ...]) -> Tensor:
        """Each read's value from its last-layer vector. A ratio of two tokens needs only their rows of the head."""
        is_ratio = [None not in read for read in reads]
        ratios = [i for i, ratio in enumerate(is_ratio) if ratio]
        others = [i for i, ratio in enumerate(is_ratio) if not ratio]
        groups = [ratios, *(others[i : i + READS_PER_BATCH] for i in range(0, len(others), READS_PER_BATCH))]
        values = []
        for group in filter(None, groups):
            some = [reads[i] for i in group]
            tokens: Any = sorted({token for read in some for token in read[1:]}) if group is ratios else None  # type: ignore[type-var]
            values.append(log_ratios(self._head(states[group], tokens), some, tokens))
        return sum_into(len(reads), ratios + others, torch.cat(values))

    def _head(self, states: Tensor, tokens: list[int] | None) -> Tensor:
        """Whatever the model does after its last block, to each vector as a sequence of its own."""
        matrix = self.model.get_output_embeddings()

        def some_rows(_: Any, hidden: Tensor) -> Tensor:
            bias = None if matrix.bias is None else matrix.bias[tokens]
            return torch.nn.functional.linear(hidden, matrix.weight[tokens], bias)

        with wrapped({matrix: some_rows} if tokens and isinstance(matrix, torch.nn.Linear) else {}):
            logits = self._call([(0,)] * len(states), lambda *_: states[:, None]).logits[:, 0]
        return logits[:, tokens] if tokens and logits.shape[1] != len(tokens) else logits

    def _call(self, sequences: list[Ids], step: Step) -> Any:
        """Call the model, padded on the right, with `step` in place of each block."""
        indices = itertools.count()

        def replace_block(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            def run_block(hidden: Tensor) -> Tensor:
                own_args, own_kwargs = with_input(args, kwargs, hidden)
                return output_of(forward(*own_args, **own_kwargs))

            index = next(indices)
            return with_output(self.blocks[index].output, step(index, input_of(args, kwargs), run_block))

        ids = torch.from_numpy(_padded(sequences)).to(self.device)
        with wrapped({block.module: replace_block for block in self.blocks}):
            return self.model(input_ids=ids.clamp(min=0), attention_mask=(ids != UNUSED).long())


def _padded(rows: Any) -> NDArray[np.int64]:
    length = max(map(len, rows))
    return np.array([[*row, *[UNUSED] * (length - len(row))] for row in rows], dtype=np.int64)


def _grids(numbers: list[list[list[int]]]) -> list[NDArray[np.int64]]:
    """From each sequence's numbers by layer to each layer's numbers (sequences, tokens)."""
    return [_padded(rows) for rows in zip(*numbers, strict=True)]
