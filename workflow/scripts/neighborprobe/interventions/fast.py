"""The fast path: work out which vectors a patch really changes, and compute those alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neighborprobe.interventions.blocks import Call, Part, find_parts
from neighborprobe.interventions.numbering import (
    UNUSED,
    Numbers,
    Register,
    Slots,
    contents,
    known_start,
    padded,
    through_blocks,
)
from neighborprobe.interventions.passes import CleanPass, Ids, Patch, Question, Read, sum_into
from neighborprobe.interventions.sparse import KnownPass, SparsePass
from neighborprobe.interventions.stepping import Stepper

# A batch ends at the second size, or from the first on where the next sequence is wider.
TOKENS_PER_BATCH = {"cpu": (128, 1024), "cuda": (4096, 16384)}


@dataclass
class _Batch:
    """Sequences to run from some layer up, with their tokens' numbers in each layer, and the places to be read."""

    registers: list[Register]
    width: int = 0  # the most tokens, counted from a sequence's end, that the model is shown
    sequences: list[Ids] = field(default_factory=list)
    numbers: list[list[list[int]]] = field(default_factory=list)
    wanted: set[int] = field(default_factory=set)
    reads: list[tuple[int, Read, int]] = field(default_factory=list)  # with its question, and its vector's number


class FastRunner:
    """With `keeps_keys`, a left-to-right model is not even shown the tokens before a patch, but given their keys."""

    def __init__(self, model: Any, blocks: list[Call], batch_size: int, left_to_right: bool, keeps_keys: bool) -> None:
        self.stepper, self.batch_size = Stepper(model, blocks), batch_size
        self.left_to_right, self.keeps_keys = left_to_right, keeps_keys
        self.depth, self.device = len(blocks), model.device

    @cached_property
    def parts(self) -> list[Part]:
        return find_parts(self.stepper.blocks)

    def reaches(self, layer: int, place: int, question: Question) -> bool:
        return layer < self.depth or any(read.place == place for read in question.reads)

    def read(self, sequences: list[Ids]) -> CleanPass:
        embedded = self.stepper.embed(sequences)
        clean = KnownPass([], {}, [{} for _ in range(self.depth)])
        register: Register = {}
        for ids, vectors in zip(sequences, embedded, strict=True):
            inputs = [register.setdefault(key, len(register)) for key in contents(vectors[: len(ids)])]
            clean.numbers[ids] = through_blocks(inputs, clean.registers, self.left_to_right)
        work = SparsePass(self.stepper, self.parts, clean, _grids(list(clean.numbers.values())))
        clean.states = work.run(sequences, work.slots[0].take(embedded.flatten(0, 1)), self.keeps_keys)
        return clean

    def score(self, clean: CleanPass, questions: list[Question], patch: Patch | None = None) -> Tensor:
        assert isinstance(clean, KnownPass)
        layer = patch.layer if patch else self.depth
        inputs = [list(clean.numbers[each.ids][layer]) for each in questions]
        patched = self._place(clean, patch, inputs) if patch else clean.states[layer][:0]
        owners: list[int] = []
        values = []
        for batch in self._batches(clean, questions, layer, inputs):
            members, reads, numbers = zip(*batch.reads, strict=True)
            final = Slots.plan(np.array(numbers), len(clean.states[-1]), self.device)
            states = final.fill(clean.states[-1], self._finish(clean, batch, layer, patched))
            values.append(self.stepper.answer(states, reads))
            owners += members
        return sum_into(len(questions), owners, torch.cat(values))

    def _place(self, clean: KnownPass, patch: Patch, inputs: list[list[int]]) -> Tensor:
        """Write the patch's numbers into `inputs`, and return those of its vectors that the clean pass lacks."""
        known, is_trained = clean.states[patch.layer], patch.vectors.requires_grad
        register = {} if is_trained else {key: number for number, key in enumerate(contents(known))}
        new: list[int] = []
        for i, key in enumerate(contents(patch.vectors)):
            # A vector that is being trained needs its own gradient, whatever its value.
            if is_trained or key not in register:
                register[key] = len(known) + len(new)
                new.append(i)
            inputs[i][patch.places[i]] = register[key]
        return patch.vectors[new]

    def _batches(
        self, clean: KnownPass, questions: list[Question], layer: int, inputs: list[list[int]]
    ) -> Iterator[_Batch]:
        """A sequence joins a batch only if it leads to a last-layer vector that is not otherwise there."""
        known, (enough, most) = len(clean.states[-1]), TOKENS_PER_BATCH[self.device.type]
        registers, batch = clean.registers[layer:], None
        skips = self.keeps_keys and registers
        widths = [len(each) - (known_start(each, registers[0]) if skips else 0) for each in inputs]
        # In this order shapes are alike, and sequences that share work are neighbours.
        for width, _, _, i in sorted(zip(widths, map(len, inputs), inputs, range(len(inputs)), strict=True)):
            if batch and (
                len(batch.sequences) * width >= (most if width == batch.width else enough)
                or len(batch.sequences) >= self.batch_size
            ):
                yield batch
                batch = None
            batch = batch or _Batch([dict(register) for register in registers])
            numbers = through_blocks(inputs[i], batch.registers, self.left_to_right)
            reads = [(i, read, numbers[-1][read.place]) for read in questions[i].reads]
            batch.reads += reads
            if missing := {number for _, _, number in reads if number >= known} - batch.wanted:
                batch.wanted |= missing
                batch.width = width
                batch.sequences.append(questions[i].ids)
                batch.numbers.append(numbers)
        if batch:
            yield batch

    def _finish(self, clean: KnownPass, batch: _Batch, layer: int, patched: Tensor) -> Tensor:
        """The last-layer vectors that the batch wants, in the order of their numbers."""
        if not batch.sequences:
            return patched[:0]
        start = max(map(len, batch.sequences)) - batch.width
        grids = _grids(batch.numbers, left=start > 0)
        last = grids[-1][:, start:]
        last[~np.isin(last, list(batch.wanted))] = UNUSED
        work = SparsePass(self.stepper, self.parts, clean, grids, start)
        inputs = patched[torch.from_numpy(work.slots[layer].numbers - len(clean.states[layer]))]
        return work.run(batch.sequences, inputs, self.keeps_keys)[-1]


def _grids(numbers: list[list[list[int]]], left: bool = False) -> list[Numbers]:
    """From each sequence's numbers by layer to each layer's numbers (sequences, tokens)."""
    return [padded(rows, left) for rows in zip(*numbers, strict=True)]
