"""Training data as rows with label counts, so that a repeated vector is computed once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

# An encoder's output for one input varies by less than this share with the batch that it was in.
ROUNDING = 3e-5
# This many columns tell most rows apart.
HEAD = 16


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

    def mean_of_labels(self) -> Tensor:
        """A centre for which each label counts alike, however rare."""
        totals = self.counts.sum(0)
        return self.counts[:, totals > 0].div(totals[totals > 0]).mean(1) @ self.vectors

    def are_uninformative(self) -> bool:
        """Whether all rows have the same mix of labels, so that no probe can beat the prior."""
        shares = self.counts / self.counts.sum(1, keepdim=True)
        return torch.allclose(shares, shares[:1], rtol=1e-6, atol=0)


def every_row(vectors: Tensor, labels: Tensor, classes: int) -> Examples:
    return Examples(vectors, torch.nn.functional.one_hot(labels, classes).float())


def distinct_rows(vectors: Tensor, labels: Tensor, classes: int, tolerance: float = 0.0) -> Examples:
    """Merge the rows that agree in every column within a relative `tolerance`."""
    # Sorting by one random projection puts equal rows side by side; whole rows then decide.
    direction = torch.randn(vectors.shape[1], generator=torch.Generator().manual_seed(0))
    direction = direction.to(vectors.device, torch.float64)
    # One buffer, since new memory for each block would cost more than the products.
    buffer = direction.new_empty(128, len(direction))
    keys = torch.cat([buffer[: len(block)].copy_(block).mv(direction) for block in vectors.split(len(buffer))])
    order = keys.argsort(stable=True)
    differ, heads = _comparison(vectors, tolerance), vectors[:, :HEAD][order]
    is_new = torch.ones_like(order, dtype=torch.bool)
    for places in (~differ(heads[:-1], heads[1:])).nonzero()[:, 0].split(256):
        is_new[places + 1] = differ(vectors.index_select(0, order[places]), vectors.index_select(0, order[places + 1]))
    rows = int(is_new.sum())
    cells = (is_new.cumsum(0) - 1) * classes + labels[order]
    counts = torch.bincount(cells, minlength=rows * classes).view(rows, classes)
    return Examples(vectors.index_select(0, order[is_new]), counts.float() * (rows / len(vectors)))


def seem_distinct(vectors: Tensor) -> bool:
    """A quick look, which may overlook a few repeats."""
    heads = vectors[:, :HEAD].contiguous()
    heads = heads[heads.sum(1).argsort()]
    return bool(_comparison(vectors, ROUNDING)(heads[:-1], heads[1:]).all())


def _comparison(vectors: Tensor, tolerance: float) -> Callable[[Tensor, Tensor], Tensor]:
    """From two blocks of rows to whether each pair differs."""
    slack = tolerance * float(vectors[0].abs().median())
    return lambda first, second: (second - first).abs_().sub_(second.abs(), alpha=tolerance).amax(1) > slack


def shuffled_epochs(rows: int, generators: Sequence[torch.Generator]) -> Iterator[Tensor]:
    """Endless orders of the rows, (runs, rows), each run's drawn from its own generator."""
    while True:
        yield torch.stack([torch.randperm(rows, generator=g, device=g.device) for g in generators])
