"""What is asked of a language model, in token ids. Plain hooks and the fast path both answer it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

Ids = tuple[int, ...]


class Read(NamedTuple):
    """log p(`token`) - log p(`against`) at a place. None leaves that term out."""

    place: int
    token: int | None
    against: int | None


class Question(NamedTuple):
    """A sequence of tokens. Its score is the sum of its reads."""

    ids: Ids
    reads: tuple[Read, ...]


class Patch(NamedTuple):
    """For each question, a place and the vector that it gets at `layer`. `vectors` is (questions, width)."""

    layer: int
    places: list[int]
    vectors: Tensor


@dataclass
class CleanPass:
    """The vectors of some sequences without any patch.

    Token `t` of a sequence has the vector `states[layer][numbers[ids][layer][t]]`.
    """

    states: list[Tensor]
    numbers: dict[Ids, list[list[int]]]

    def vectors(self, layer: int, tokens: Sequence[tuple[Ids, int]]) -> Tensor:
        return self.states[layer][[self.numbers[ids][layer][place] for ids, place in tokens]]


class Runner(Protocol):
    def read(self, sequences: list[Ids]) -> CleanPass:
        """The clean pass over distinct sequences."""

    def score(self, clean: CleanPass, questions: list[Question], patch: Patch | None = None) -> Tensor:
        """Each question's score, differentiable in the patch. `clean` covers the questions' sequences."""

    def reaches(self, layer: int, place: int, question: Question) -> bool:
        """False only if no patch there can change the score."""


def log_ratios(logits: Tensor, reads: Sequence[Read], vocabulary: list[int] | None = None) -> Tensor:
    """The value of each read, from logits (reads, tokens).

    If they cover only the tokens in `vocabulary`, each read needs both terms, so that the normalizer cancels.
    """
    column = {token: i for i, token in enumerate(vocabulary or ())}
    tokens = [(read.token, read.against) for read in reads]
    columns = [[0 if token is None else column.get(token, token) for token in both] for both in tokens]
    present = torch.tensor([[token is not None for token in both] for both in tokens], device=logits.device)
    terms = logits.log_softmax(dim=-1).gather(1, torch.tensor(columns, device=logits.device)).where(present, 0)
    return terms[:, 0] - terms[:, 1]


def sum_into(count: int, owners: Sequence[int], values: Tensor) -> Tensor:
    """`count` sums, each of the values that it owns."""
    index = torch.as_tensor(owners, dtype=torch.int64, device=values.device)
    # Unlike index_add, this adds in a fixed order on a GPU.
    return values.new_zeros(count).index_put((index,), values, accumulate=True)
