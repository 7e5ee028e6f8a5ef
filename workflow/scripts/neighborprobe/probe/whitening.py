"""A change of input coordinates that speeds training and loses nothing.

It is affine and invertible on the span of the training data, so it is a part of the probe's first layer.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from neighborprobe.probe.examples import Examples

# Directions with less than this share of the mean variance are scaled as if they had this much.
RIDGE = 0.05
STRENGTH = 0.5


@dataclass(frozen=True)
class Whitening:
    mean: Tensor  # (width,)
    matrix: Tensor  # (width, rank)

    def __call__(self, vectors: Tensor) -> Tensor:
        return torch.cat([(block - self.mean) @ self.matrix for block in vectors.split(1024)])


def fit_whitening(examples: Examples) -> Whitening:
    """Centre, turn to the principal axes and even out their variances part of the way."""
    weights = examples.counts.sum(1, keepdim=True) / len(examples)
    mean = (examples.vectors * weights).sum(0)
    variances, axes = _principal_axes((examples.vectors - mean).mul_(weights.sqrt()))
    variances = variances.clamp(min=0)
    scales = (variances + RIDGE * variances.mean()) ** (-STRENGTH / 2)
    scales /= (variances * scales**2).mean().sqrt()
    return Whitening(mean, (axes * scales).float())


def _principal_axes(centred: Tensor) -> tuple[Tensor, Tensor]:
    """Variances (rank,) and axes (width, rank), leaving out only what too few rows cannot span."""
    rows, width = centred.shape
    if rows > width:
        return torch.linalg.eigh(centred.T @ centred)
    _, deviations, axes = torch.linalg.svd(centred, full_matrices=False)
    return deviations[: rows - 1] ** 2, axes[: rows - 1].T
