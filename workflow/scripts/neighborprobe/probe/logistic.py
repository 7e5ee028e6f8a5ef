"""The fast schedule for a linear probe of two labels on many rows, where whitening would cost more than training.

The rows stay as they are, and the gradient is whitened instead, with the covariance of a sample.
"""

import math
from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor

from neighborprobe.probe.adaptive import NARROW, Pace, fitted_loss, step_limit
from neighborprobe.probe.examples import Examples, shuffled_epochs
from neighborprobe.probe.perceptrons import Networks
from neighborprobe.probe.whitening import column_damping

BATCH = 256
SAMPLE = 256
# Only directions with more than this many times the mean variance are evened out. Less does worse on new words.
RIDGE = 6
RATE = 0.9
BETAS = (0.5, 0.9)
MAX_EPOCHS = 6
# Beyond these limits whitened rows train better: the share of the rarer label, the longest row over the median one,
# and the share of the variance that lies outside the span of a few dozen rows.
RAREST, LONGEST, FLATTEST = 0.25, 10, 0.1


def has_many_rows(vectors: Tensor) -> bool:
    return len(vectors) > max(vectors.shape[1], 2 * BATCH)


class Logistic:
    """The batches and their sample, which all runs share. A run has its own order of the batches."""

    def __init__(self, examples: Examples) -> None:
        order = torch.randperm(len(examples), generator=torch.Generator().manual_seed(0)).to(examples.counts.device)
        vectors, counts = examples.vectors.index_select(0, order), examples.counts[order]
        weights = counts.sum(1)
        self.mean = examples.mean_of_labels()
        sample = vectors.sub_(self.mean)[:SAMPLE]
        # A column that few rows use may be constant in the sample, so all rows give the spreads.
        spreads = torch.stack([block.square().sum(0) for block in vectors.split(64)]).sum(0).div(len(vectors)).sqrt()
        damping = column_damping(spreads, self.mean)
        self.scales = damping / (damping * spreads).square().mean().sqrt()
        vectors.mul_(self.scales)
        lengths, gram = vectors.norm(dim=1), sample @ sample.T
        self.suits = bool(
            examples.prior().min() >= RAREST
            and lengths.max() <= LONGEST * lengths.median()
            and _share_outside_span(gram, min(vectors.shape[1], SAMPLE) // 4) >= FLATTEST
        )
        self.strong_axes = _strong_axes(sample, gram)
        columns = vectors, weights, counts[:, 1].clone(), examples.floors()[order]
        parts = zip(*(column.tensor_split(math.ceil(len(order) / BATCH)) for column in columns), strict=True)
        self.batches = [(*rows, float(floors.mean())) for *rows, floors in parts]
        self.fitted, self.limit = fitted_loss(examples, NARROW), step_limit(examples, MAX_EPOCHS, BATCH)
        self.prior_logit = float(examples.prior()[1].logit(1e-7))

    def train(
        self, networks: Networks, _: Examples, generators: Sequence[torch.Generator], __: torch.dtype
    ) -> list[int]:
        """A schedule. Returns each run's number of steps."""
        steps = []
        for layer, generator in zip(networks.layers[0], generators, strict=True):
            slopes, bias, taken = self._descend(generator)
            slopes = slopes * self.scales
            layer[:-1, 1], layer[-1, 1] = slopes / 2, (bias - slopes @ self.mean) / 2
            layer[:, 0] = -layer[:, 1]
            steps.append(taken)
        return steps

    @torch.inference_mode()
    def _descend(self, generator: torch.Generator) -> tuple[Tensor, float, int]:
        """Adam with one scale for all weights, for the logit of the second label."""
        slopes, momentum = torch.zeros_like(self.mean), torch.zeros_like(self.mean)
        bias, bias_momentum, square = self.prior_logit, 0.0, 0.0
        pace, axes, (beta1, beta2) = Pace(self.fitted, self.limit), self.strong_axes, BETAS
        epochs = shuffled_epochs(len(self.batches), [generator])
        for number in chain.from_iterable(order[0].tolist() for order in epochs):
            vectors, weights, positives, floor = self.batches[number]
            logits = vectors.mv(slopes).add_(bias)
            loss = float(torch.nn.functional.softplus(logits).dot(weights)) - float(logits.dot(positives))
            errors = logits.sigmoid_().mul_(weights).sub_(positives)
            gradient, bias_gradient = vectors.T.mv(errors), float(errors.sum())
            direction = gradient.addmv(axes.T, axes.mv(gradient), alpha=-1)
            momentum.lerp_(direction, 1 - beta1)
            bias_momentum += (1 - beta1) * (bias_gradient - bias_momentum)
            square += (1 - beta2) * (max(float(direction.dot(gradient)), 0) + bias_gradient**2 - square)
            rate = RATE * pace.advance(loss / len(vectors) - floor) / (1 - beta1**pace.steps)
            rate /= math.sqrt(square / (1 - beta2**pace.steps)) + 1e-8
            slopes.sub_(momentum, alpha=rate)
            bias -= rate * bias_momentum
            if pace.is_done:
                break
        return slopes, bias, pace.steps


def _share_outside_span(gram: Tensor, count: int) -> float:
    """Of the next rows' variance, from the products of all rows. `count` rows make the span."""
    known = gram[:count, :count] + 1e-4 * gram.diagonal().mean() * torch.eye(count, device=gram.device)
    crossed = gram[:count, count:]
    return 1 - float((crossed * torch.linalg.solve_ex(known, crossed).result).sum() / gram.diagonal()[count:].sum())


def _strong_axes(sample: Tensor, gram: Tensor) -> Tensor:
    """A matrix A with I - AᵀA = RIDGE * (covariance + RIDGE * I)⁻¹, by Woodbury's identity."""
    ridge = RIDGE * len(sample) * torch.eye(len(sample), device=gram.device)
    root = torch.linalg.cholesky_ex(gram + ridge, upper=True).L
    return torch.linalg.solve_triangular(root, sample.T, upper=True, left=False).T
