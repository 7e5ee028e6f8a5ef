"""Directions and erasers: how each is fitted to one cell's training vectors, and how it changes a vector.

Only the methods that need scikit-learn or concept-erasure import them.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

# A difference this small beside the vectors themselves is float32's rounding.
ROUNDING = 1e-6
# That of single vectors, which no mean evens out. On some processors it depends on a sentence's place in its batch.
ROUNDING_OF_ONE = 3e-5


class Training(NamedTuple):
    """One cell's training vectors (rows, width) in float64, their labels from 0, and the task's rank."""

    vectors: Tensor
    labels: Tensor
    rank: int

    @property
    def has_contrast(self) -> bool:
        return len(self.labels.unique()) > 1


class Eraser(NamedTuple):
    """h - left @ right @ (h - mean), with `left` (width, rank) and `right` (rank, width). Positions may come first."""

    left: Tensor
    right: Tensor
    mean: Tensor

    def __call__(self, vectors: Tensor) -> Tensor:
        removed = torch.einsum("n...d,...rd->n...r", vectors - self.mean, self.right)
        return vectors - torch.einsum("n...r,...dr->n...d", removed, self.left)


def differ(base: Tensor, source: Tensor) -> Tensor:
    """For each pair of vectors, by more than rounding. NaN differs from nothing."""
    return (source - base).norm(dim=-1) > ROUNDING_OF_ONE * base.norm(dim=-1)


def swap_along(directions: Tensor, base: Tensor, source: Tensor) -> Tensor:
    """Give `base` (rows, positions, width) the source's coordinates along `directions` (positions, width, rank).

    These are orthonormal. Where they are all zero, the result is NaN unless there is nothing to swap.
    """
    shift = torch.einsum("npr,pdr->npd", torch.einsum("npd,pdr->npr", source - base, directions), directions)
    defined = directions.flatten(1).any(dim=1) | ~differ(base, source)
    return (base + shift).where(defined[..., None], torch.nan)


def mean_directions(training: Training) -> Tensor:
    """The span of the differences between the labels' means, (width, rank). Columns that it lacks are zero."""
    vectors, labels, rank = training
    if not training.has_contrast:
        return vectors.new_zeros(vectors.shape[1], rank)
    means = torch.stack([vectors[labels == label].mean(dim=0) for label in labels.unique()])
    return _span(means[1:] - means[0], rank, ROUNDING * float(vectors.norm(dim=1).mean()))


def probe_directions(training: Training, c: float) -> Tensor:
    """The span of a logistic regression's weights. Where the means are equal, those are zero."""
    from sklearn.linear_model import LogisticRegression

    vectors, labels, rank = training
    if not (means := mean_directions(training)).any():
        return means
    probe = LogisticRegression(C=c, tol=1e-7, max_iter=2000).fit((vectors - vectors.mean(dim=0)).numpy(), labels)
    weights = torch.from_numpy(probe.coef_)
    weights = weights if len(weights) == 1 else weights[1:] - weights[0]
    return _span(weights, rank, ROUNDING * float(weights.norm()))


def random_directions(width: int, rank: int, seed: int) -> Tensor:
    return torch.linalg.qr(torch.from_numpy(np.random.default_rng(seed).standard_normal((width, rank)))).Q


def leace(training: Training) -> Eraser:
    from concept_erasure import LeaceEraser

    vectors, labels, rank = training
    if not (means := mean_directions(training)).any():
        return _projection(training, means)
    one_hot = torch.nn.functional.one_hot(labels, rank + 1)
    # The default tolerance would spare a weak trace of the label, and only rounding can raise the covariance's trace.
    eraser = LeaceEraser.fit(vectors, one_hot, svd_tol=1e-9, constrain_cov_trace=False)
    return Eraser(eraser.proj_left[:, :rank] * means.any(dim=0), eraser.proj_right[:rank], eraser.bias)


def random_eraser(training: Training, seed: int) -> Eraser:
    """Removes as many dimensions as LEACE does in this cell."""
    kept = mean_directions(training).any(dim=0)
    return _projection(training, random_directions(training.vectors.shape[1], training.rank, seed) * kept)


def accuracy_after(eraser: Eraser, training: Training) -> tuple[float, float]:
    """Chance, and the balanced accuracy of a linear probe on the erased vectors that it was fitted to, in percent."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import balanced_accuracy_score

    vectors, labels, _ = training
    erased = eraser(vectors.float()).double()
    scaled = (erased - erased.mean(dim=0)) / (float((vectors - vectors.mean(dim=0)).std()) or 1)
    probe = LogisticRegression(class_weight="balanced", max_iter=1000).fit(scaled.numpy(), labels)
    return 100 / len(probe.classes_), 100 * float(balanced_accuracy_score(labels, probe.predict(scaled.numpy())))


def _projection(training: Training, directions: Tensor) -> Eraser:
    """Without two labels to tell apart no eraser is defined, and its mean is NaN."""
    mean = training.vectors.mean(dim=0)
    return Eraser(directions, directions.T, mean if training.has_contrast else mean * torch.nan)


def _span(rows: Tensor, rank: int, noise: float) -> Tensor:
    _, sizes, basis = torch.linalg.svd(rows, full_matrices=False)
    return torch.nn.functional.pad(basis.T * (sizes > noise), (0, rank - len(basis)))
