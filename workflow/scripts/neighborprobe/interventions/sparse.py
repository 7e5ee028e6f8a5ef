"""One batch through a model's own blocks, whose token-wise parts compute only what a clean pass does not hold."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from neighborprobe.interventions.blocks import Part, wrapped
from neighborprobe.interventions.numbering import UNUSED, Numbers, Register, Slots
from neighborprobe.interventions.passes import CleanPass, Ids
from neighborprobe.interventions.stepping import Done, Stepper


@dataclass
class KnownPass(CleanPass):
    """A clean pass, with all that a patched pass can use again.

    `local` holds by (block, part) a local part's output for each of the block's inputs, and `keys` holds by block the
    attention's keys and values for each of its outputs.
    """

    registers: list[Register]
    local: dict[tuple[int, int], Tensor] = field(default_factory=dict)
    keys: dict[int, list[Tensor]] = field(default_factory=dict)


class SparsePass:
    """`grids` has the numbers (sequences, tokens) of each layer from some layer up.

    With a `start`, they are padded on the left, and the columns before it are known.
    If `clean` has no states yet, this is the pass that fills it.
    """

    def __init__(
        self, stepper: Stepper, parts: list[Part], clean: KnownPass, grids: list[Numbers], start: int = 0
    ) -> None:
        self.stepper, self.parts, self.clean, self.start = stepper, parts, clean, start
        self.depth, self.device = len(stepper.blocks), stepper.model.device
        self.lowest = self.block = self.depth + 1 - len(grids)
        self.grids = dict(enumerate(grids, self.lowest))
        self.shape = grids[0][:, start:].shape
        self.slots = {layer: self._plan(layer, grid[:, start:]) for layer, grid in self.grids.items()}
        self.computed: list[Tensor] = []

    def run(self, sequences: list[Ids], inputs: Tensor, keeps_keys: bool) -> list[Tensor]:
        """The new vectors of each layer, given those of the lowest."""
        self.computed = [inputs]
        if self.lowest < self.depth:
            options = {_cache_argument(self.stepper.model): _KnownKeys(self), "use_cache": True} if keeps_keys else {}
            with wrapped({part.module: partial(self._run_part, n) for n, part in enumerate(self.parts)}):
                self.stepper.call(sequences, self._step, self.start, **options)
        return self.computed

    def join_keys(self, new: list[Tensor]) -> list[Tensor]:
        """Put the known keys and values before those of the batch's tokens, each (sequences, heads, tokens, size)."""
        if not self.clean.states:
            outputs = self.slots[self.block + 1]
            self.clean.keys[self.block] = [outputs.take(each.transpose(1, 2).flatten(0, 1)).clone() for each in new]
        if not self.start:
            return new
        numbers = torch.from_numpy(self.grids[self.block + 1][:, : self.start].clip(0).flatten()).to(self.device)
        known = (each.index_select(0, numbers).unflatten(0, (-1, self.start)) for each in self.clean.keys[self.block])
        return [torch.cat([before.transpose(1, 2), own], dim=2) for before, own in zip(known, new, strict=True)]

    def _plan(self, layer: int, numbers: Numbers) -> Slots:
        return Slots.plan(numbers, len(self.clean.states[layer]) if self.clean.states else 0, self.device)

    def _step(self, block: int, hidden: Tensor, run_block: Callable[[Tensor], Tensor]) -> Tensor:
        if block >= self.lowest:
            self.block, outputs = block, self.slots[block + 1]
            # A part that no other token reads is needed only where the block's output is.
            inputs = self.grids[block][:, self.start :].flatten()
            needed = np.full_like(inputs, UNUSED)
            first = outputs.first.cpu().numpy()
            needed[first] = inputs[first]
            self.needed_inputs = self._plan(block, needed)
            known = self.clean.states[block] if self.clean.states else None
            # The copy is for blocks that work in place.
            tokens = self.slots[block].fill(known, self.computed[-1]).clone()
            self.computed.append(outputs.take(run_block(tokens.unflatten(0, self.shape)).flatten(0, 1)))
        if block == self.depth - 1:
            raise Done
        return hidden

    def _run_part(self, number: int, forward: Callable[..., Any], tokens: Any, *rest: Any, **options: Any) -> Any:
        if tokens.shape[:-1] != self.shape:
            return forward(tokens, *rest, **options)
        part, key = self.parts[number], (self.block, number)
        slots = self.slots[self.block + 1]
        if part.local:
            slots = self.slots[self.block] if part.shared else self.needed_inputs
        known = self.clean.local.get(key) if self.clean.states else None
        if known is not None and not len(slots.first):
            output = known[:0]
        else:
            output = forward(slots.take(tokens.flatten(0, 1))[None])[0]
        if part.local and not self.clean.states:
            self.clean.local[key] = output.clone()
        return slots.fill(known, output).unflatten(0, self.shape)


def _cache_argument(model: Any) -> str:
    """The name under which the model takes its cache, which differs between releases of transformers."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


class _KnownKeys(DynamicCache):
    """What the model takes for the cache of a text that it is continuing."""

    def __init__(self, owner: SparsePass) -> None:
        super().__init__()
        self.owner = owner

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> Any:
        return self.owner.join_keys([key_states, value_states])

    def get_seq_length(self, *_: Any, **__: Any) -> int:
        return self.owner.start

    def get_mask_sizes(self, *_: Any, **__: Any) -> tuple[int, int]:
        return self.owner.start + self.owner.shape[1], 0
