"""Number vectors by what they are computed from, so that none is computed twice.

A block's output for a token is fixed by the inputs that the token can see. Equal inputs therefore get equal numbers,
and that one rule finds shared prefixes, repeated rows, and swaps that turn a sentence into its pair.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# From what a vector is computed from to its number, which counts from 0 in each layer.
Register = dict[Hashable, int]
Numbers = NDArray[np.int64]
UNUSED = -1


def through_blocks(inputs: list[int], registers: list[Register], left_to_right: bool) -> list[list[int]]:
    """One sequence's numbers in a layer and, with a register for each, in the layers above it."""
    layers = [inputs]
    for register in registers:
        if left_to_right:
            last = UNUSED
            layers.append([last := register.setdefault((last, number), len(register)) for number in layers[-1]])
        else:
            first = register.setdefault(tuple(layers[-1]), len(register))
            later = (register.setdefault((None, first, place), len(register)) for place in range(1, len(inputs)))
            layers.append([first, *later])
    return layers


def known_start(inputs: list[int], register: Register) -> int:
    """For how many first tokens a left-to-right block's outputs are in its register."""
    last = UNUSED
    for place, number in enumerate(inputs):
        if (last := register.get((last, number), UNUSED)) == UNUSED:
            return place
    return len(inputs)


def contents(vectors: Tensor) -> list[bytes]:
    return [vector.tobytes() for vector in vectors.detach().cpu().numpy()]


def padded(rows: Sequence[Sequence[int]], left: bool = False) -> Numbers:
    grid = np.full((len(rows), max(map(len, rows))), UNUSED, dtype=np.int64)
    for target, row in zip(grid, rows, strict=True):
        target[slice(-len(row), None) if left else slice(len(row))] = row
    return grid


class Slots(NamedTuple):
    """Where the vectors of a batch come from, with its tokens in one row.

    Only those at `first` are computed, and `numbers` are theirs. They fill the slots `fresh`, each from the one that
    `copies` names. Any other slot takes the known vector that `known` names.
    """

    numbers: Numbers
    first: Tensor
    fresh: Tensor
    copies: Tensor
    known: Tensor
    all_first: bool

    @classmethod
    def plan(cls, numbers: Numbers, known: int, device: torch.device) -> "Slots":
        """`numbers` has each slot's number, of which those below `known` need no work."""
        numbers = numbers.ravel()
        fresh = np.flatnonzero(numbers >= known)
        distinct, index, inverse = np.unique(numbers[fresh], return_index=True, return_inverse=True)
        indices = fresh[index], fresh, inverse, np.where(numbers < known, numbers.clip(0), 0)
        first, *others = (torch.from_numpy(each).to(device) for each in indices)
        return cls(distinct, first, others[0], others[1], others[2], np.array_equal(distinct, numbers))

    def take(self, vectors: Tensor) -> Tensor:
        """From all slots' vectors (slots, ...), those that count as computed."""
        return vectors if self.all_first else vectors.index_select(0, self.first)

    def fill(self, known: Tensor | None, computed: Tensor) -> Tensor:
        """All slots' vectors (slots, width). An unused slot gets any finite one."""
        if self.all_first:
            return computed
        if known is None:
            return computed.index_select(0, torch.zeros_like(self.known).index_copy_(0, self.fresh, self.copies))
        if len(self.fresh) > len(self.first):
            return known.index_select(0, self.known).index_copy_(0, self.fresh, computed.index_select(0, self.copies))
        return known.index_select(0, self.known).index_copy_(0, self.first, computed)
