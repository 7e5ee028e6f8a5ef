"""A change of input coordinates that speeds training and loses nothing.

It is affine and invertible on the span of the training data, so it is a part of the probe's first layer.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from neighborprobe.probe.examples import ROUNDING, Examples

# Directions with less than this share of the mean variance are scaled as if they had this much.
RIDGE = 0.05
# No column may spread more than this many times as far as the median column.
MAX_SPREAD = 10


@dataclass(frozen=True)
class Whitening:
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
        scales = (self.variances + RIDGE * self.variances.mean()) ** (-strength / 2)
        scales /= (self.variances * scales**2).mean().sqrt()
        return Whitening(self.mean, (self.directions * scales) @ self.rotation)


def find_axes(examples: Examples, between_labels: bool = False) -> Axes:
    weights = examples.counts.sum(1, keepdim=True) / len(examples)
    mean = examples.mean_of_labels() if between_labels else (examples.vectors * weights).sum(0)
    centred = (examples.vectors - mean).mul_(weights.sqrt())
    damping = column_damping(centred.square().sum(0).sqrt(), mean)
    variances, axes = _principal_axes(centred.mul_(damping))
    return Axes(mean, variances.clamp(min=0), damping[:, None] * axes, _rotation(axes))


def fit_whitening(examples: Examples, strength: float) -> Whitening:
    return find_axes(examples).whitening(strength)


def column_damping(spreads: Tensor, mean: Tensor) -> Tensor:
    """A factor for each column that tames the few huge activations of some models' middle layers."""
    varying = spreads[spreads > ROUNDING * mean.abs()]
    if not len(varying):
        return torch.ones_like(spreads)
    return (MAX_SPREAD * varying.median() / spreads).clamp(max=1)


def _principal_axes(centred: Tensor) -> tuple[Tensor, Tensor]:
    """Variances (rank,) and axes (width, rank), leaving out only what too few rows cannot span."""
    rows, width = centred.shape
    if rows > width:
        return torch.linalg.eigh(centred.T @ centred)
    _, deviations, axes = torch.linalg.svd(centred, full_matrices=False)
    return deviations[: rows - 1] ** 2, axes[: rows - 1].T


def _rotation(axes: Tensor) -> Tensor:
    """A turn away from the principal axes, along which Adam's own scaling would whiten a second time."""
    width, rank = axes.shape
    if rank == width:
        return axes.T
    noise = torch.randn(rank, rank, generator=torch.Generator().manual_seed(0))
    return torch.linalg.qr(noise.to(axes.device)).Q
