"""Training data as rows with label counts, so that a repeated vector is computed once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

# An encoder's output for one input varies by less than this share with the batch that it was in.
ROUNDING = 3e-5


@dataclass(frozen=True)
class Examples:
    vectors: Tensor  # (rows, width)
    counts: Tensor  # (rows, classes): how often each row carries each label, scaled so that rows average 1

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The vectors and counts of each run's own batch of rows, (runs, batch)."""
        return self.vectors.index_select(0, rows.flatten()).unflatten(0, rows.shape), self.counts[rows]

    def floors(self) -> Tensor:
        """Each row's lowest possible weighted loss, which is above zero if it carries several labels."""
        return -torch.xlogy(self.counts, self.counts / self.counts.sum(1, keepdim=True)).sum(1)

    def prior(self) -> Tensor:
        return self.counts.mean(0)

    def are_uninformative(self) -> bool:
        """Whether all rows have the same mix of labels, so that no probe can beat the prior."""
        shares = self.counts / self.counts.sum(1, keepdim=True)
        return torch.allclose(shares, shares[:1], rtol=1e-6, atol=0)


def every_row(vectors: Tensor, labels: Tensor, classes: int) -> Examples:
    return Examples(vectors, torch.nn.functional.one_hot(labels, classes).float())


def distinct_rows(vectors: Tensor, labels: Tensor, classes: int, tolerance: float = 0.0) -> Examples:
    """Merge the rows that agree in every column within a relative `tolerance`."""
    # Sorting by one random projection puts equal rows side by side; whole rows then decide.
    direction = torch.randn(vectors.shape[1], generator=torch.Generator().manual_seed(0)).to(vectors.device)
    keys = torch.cat([block.double() @ direction.double() for block in vectors.split(256)])
    order = keys.argsort(stable=True)
    slack = tolerance * float(vectors[0].abs().median())
    is_new = torch.ones_like(order, dtype=torch.bool)
    for start in range(0, len(order) - 1, 256):
        block = vectors.index_select(0, order[start : start + 257])
        excess = (block[1:] - block[:-1]).abs_().sub_(block[1:].abs(), alpha=tolerance)
        is_new[start + 1 : start + 257] = excess.amax(1) > slack
    rows = int(is_new.sum())
    cells = (is_new.cumsum(0) - 1) * classes + labels[order]
    counts = torch.bincount(cells, minlength=rows * classes).view(rows, classes)
    return Examples(vectors.index_select(0, order[is_new]), counts.float() * (rows / len(vectors)))


def shuffled_epochs(rows: int, generators: Sequence[torch.Generator]) -> Iterator[Tensor]:
    """Endless orders of the rows, (runs, rows), each run's drawn from its own generator."""
    while True:
        yield torch.stack([torch.randperm(rows, generator=g, device=g.device) for g in generators])
