"""What a probe trains on: distinct vectors with label counts, in coordinates that speed training.

A repeated vector is computed once. Whitening is affine and invertible on the span of the training data, so it loses
nothing and becomes a part of the probe's first layer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

# An encoder's output for one input varies by less than this share with the batch that it was in.
ROUNDING = 3e-5
# This many columns tell most rows apart.
FIRST_COLUMNS = 16
# Directions with less than this share of the mean variance are scaled as if they had this much.
VARIANCE_FLOOR = 0.05
# No column may spread more than this many times as far as the median column.
MAX_SPREAD = 10


@dataclass(frozen=True)
class Examples:
    """Training data, in which a row may stand for several sentences."""

    vectors: Tensor  # (rows, width)
    counts: Tensor  # (rows, classes): how often each row carries each label, scaled so that rows average 1

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors and counts of each run's own batch. `rows` has shape (runs, batch)."""
        return self.vectors.index_select(0, rows.flatten()).unflatten(0, rows.shape), self.counts[rows]

    def floors(self) -> Tensor:
        """Return each row's lowest possible weighted loss, which is above zero if it carries several labels."""
        return -torch.xlogy(self.counts, self.counts / self.counts.sum(1, keepdim=True)).sum(1)

    def prior(self) -> Tensor:
        """Return the share of each class."""
        return self.counts.mean(0)

    def mean_of_labels(self) -> Tensor:
        """Return a centre for which each label counts alike, however rare."""
        totals = self.counts.sum(0)
        return self.counts[:, totals > 0].div(totals[totals > 0]).mean(1) @ self.vectors

    def are_uninformative(self) -> bool:
        """Return whether all rows have the same mix of labels, so that no probe can beat the prior."""
        shares = self.counts / self.counts.sum(1, keepdim=True)
        return torch.allclose(shares, shares[:1], rtol=1e-6, atol=0)


def every_row(vectors: Tensor, labels: Tensor, classes: int) -> Examples:
    """Give each sentence a row of its own."""
    return Examples(vectors, torch.nn.functional.one_hot(labels, classes).float())


def distinct_rows(vectors: Tensor, labels: Tensor, classes: int, tolerance: float) -> Examples:
    """Merge the rows that agree in every column within a relative `tolerance`."""
    # Sorting by one random projection puts equal rows side by side; whole rows then decide.
    direction = torch.randn(vectors.shape[1], generator=torch.Generator().manual_seed(0))
    direction = direction.to(vectors.device, torch.float64)
    # One buffer, since new memory for each block would cost more than the products.
    buffer = direction.new_empty(128, len(direction))
    keys = torch.cat([buffer[: len(block)].copy_(block).mv(direction) for block in vectors.split(len(buffer))])
    order = keys.argsort(stable=True)
    differ, starts = _comparison(vectors, tolerance), vectors[:, :FIRST_COLUMNS][order]
    is_new = torch.ones_like(order, dtype=torch.bool)
    for places in (~differ(starts[:-1], starts[1:])).nonzero()[:, 0].split(256):
        is_new[places + 1] = differ(vectors.index_select(0, order[places]), vectors.index_select(0, order[places + 1]))
    rows = int(is_new.sum())
    cells = (is_new.cumsum(0) - 1) * classes + labels[order]
    counts = torch.bincount(cells, minlength=rows * classes).view(rows, classes)
    return Examples(vectors.index_select(0, order[is_new]), counts.float() * (rows / len(vectors)))


def seem_distinct(vectors: Tensor) -> bool:
    """Return whether no row repeats, by a quick look that may overlook a few repeats."""
    starts = vectors[:, :FIRST_COLUMNS].contiguous()
    starts = starts[starts.sum(1).argsort()]
    return bool(_comparison(vectors, ROUNDING)(starts[:-1], starts[1:]).all())


def _comparison(vectors: Tensor, tolerance: float) -> Callable[[Tensor, Tensor], Tensor]:
    """Return a function that says, of two blocks of rows, whether each pair differs."""
    slack = tolerance * float(vectors[0].abs().median())
    return lambda first, second: (second - first).abs_().sub_(second.abs(), alpha=tolerance).amax(1) > slack


def shuffled_epochs(rows: int, generators: Sequence[torch.Generator]) -> Iterator[Tensor]:
    """Yield endless orders of the rows, (runs, rows), each run's drawn from its own generator."""
    while True:
        yield torch.stack([torch.randperm(rows, generator=g, device=g.device) for g in generators])


@dataclass(frozen=True)
class Whitening:
    """An affine map from vectors to the inputs of a probe."""

    mean: Tensor  # (width,)
    matrix: Tensor  # (width, rank)

    def __call__(self, vectors: Tensor) -> Tensor:
        return torch.cat([(block - self.mean) @ self.matrix for block in vectors.split(1024)])


@dataclass(frozen=True)
class Axes:
    """The principal axes of some examples, which whitenings of any strength share."""

    mean: Tensor  # (width,)
    variances: Tensor  # (rank,)
    directions: Tensor  # (width, rank), with huge columns damped
    rotation: Tensor  # (rank, rank)

    def whitening(self, strength: float) -> Whitening:
        """Centre, even out the principal variances by `strength` (0 to 1), and scale their mean to 1."""
        scales = (self.variances + VARIANCE_FLOOR * self.variances.mean()) ** (-strength / 2)
        scales /= (self.variances * scales**2).mean().sqrt()
        return Whitening(self.mean, (self.directions * scales) @ self.rotation)


def find_axes(examples: Examples, between_labels: bool = False) -> Axes:
    """Find the principal axes around the mean of the sentences or, `between_labels`, that of the labels' means."""
    weights = examples.counts.sum(1, keepdim=True) / len(examples)
    mean = examples.mean_of_labels() if between_labels else (examples.vectors * weights).sum(0)
    centred = (examples.vectors - mean).mul_(weights.sqrt())
    damping = column_damping(centred.square().sum(0).sqrt(), mean)
    variances, axes = _principal_axes(centred.mul_(damping))
    return Axes(mean, variances.clamp(min=0), damping[:, None] * axes, _rotation(axes))


def column_damping(spreads: Tensor, mean: Tensor) -> Tensor:
    """Return a factor for each column that tames the few huge activations of some models' middle layers."""
    varying = spreads[spreads > ROUNDING * mean.abs()]
    if not len(varying):
        return torch.ones_like(spreads)
    return (MAX_SPREAD * varying.median() / spreads).clamp(max=1)


def _principal_axes(centred: Tensor) -> tuple[Tensor, Tensor]:
    """Return variances (rank,) and axes (width, rank), leaving out only what too few rows cannot span."""
    rows, width = centred.shape
    if rows > width:
        return torch.linalg.eigh(centred.T @ centred)
    _, deviations, axes = torch.linalg.svd(centred, full_matrices=False)
    return deviations[: rows - 1] ** 2, axes[: rows - 1].T


def _rotation(axes: Tensor) -> Tensor:
    """Return a turn away from the principal axes, along which Adam's own scaling would whiten a second time."""
    width, rank = axes.shape
    if rank == width:
        return axes.T
    return _random_rotation(rank, axes.device)


# The positions and folds of a store mostly have the same few ranks.
@lru_cache(maxsize=8)
def _random_rotation(rank: int, device: torch.device) -> Tensor:
    noise = torch.randn(rank, rank, generator=torch.Generator().manual_seed(0))
    return torch.linalg.qr(noise.to(device)).Q
