"""Number vectors by what they are computed from, so that none is computed twice.

A block's output for a token is fixed by the inputs that the token can see. Equal inputs therefore get equal numbers,
and that one rule finds shared prefixes, repeated rows, and swaps that turn a sentence into its pair.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# From what a vector is computed from to its number, which counts from 0 in each layer.
Register = dict[Hashable, int]
UNUSED = -1


def through_block(inputs: list[int], register: Register, left_to_right: bool) -> list[int]:
    """The numbers of a block's outputs for one sequence, given those of its inputs."""
    if left_to_right:
        last = UNUSED
        return [last := register.setdefault((last, number), len(register)) for number in inputs]
    first = register.setdefault(tuple(inputs), len(register))
    return [first] + [register.setdefault((None, first, place), len(register)) for place in range(1, len(inputs))]


def contents(vectors: Tensor) -> list[bytes]:
    return [vector.tobytes() for vector in vectors.detach().cpu().numpy()]


class Slots(NamedTuple):
    """Where the vectors of a batch come from, with its tokens in one row.

    Only those at `first` are computed. They fill the slots `fresh`, each from the one that `copies` names,
    and any other slot takes the known vector that `known` names.
    """

    numbers: NDArray[np.int64]
    first: Tensor
    fresh: Tensor
    copies: Tensor
    known: Tensor

    @classmethod
    def plan(cls, numbers: NDArray[np.int64], known: int, device: torch.device) -> "Slots":
        """`numbers` has each slot's number, of which those below `known` need no work."""
        numbers = numbers.ravel()
        fresh = np.flatnonzero(numbers >= known)
        distinct, first, copies = np.unique(numbers[fresh], return_index=True, return_inverse=True)
        indices = fresh[first], fresh, copies, np.where(numbers < known, numbers.clip(0), 0)
        return cls(distinct, *(torch.from_numpy(each).to(device) for each in indices))

    def fill(self, known: Tensor | None, computed: Tensor) -> Tensor:
        """All slots' vectors (slots, width). An unused slot gets any finite one."""
        if known is None or len(self.fresh) == len(self.known):
            return computed.index_select(0, torch.zeros_like(self.known).index_copy_(0, self.fresh, self.copies))
        if len(self.copies) > len(self.first):
            return known.index_select(0, self.known).index_copy_(0, self.fresh, computed.index_select(0, self.copies))
        return known.index_select(0, self.known).index_copy_(0, self.first, computed)
