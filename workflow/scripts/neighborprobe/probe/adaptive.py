"""The fast schedule: minibatch Adam on whitened inputs, for as long as the training loss asks."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from neighborprobe.probe.examples import Examples, shuffled_epochs
from neighborprobe.probe.network import Networks, Optimizer, cross_entropy, require_finite

BATCH = 128
BETAS = (0.8, 0.99)
HIDDEN_RATE = 0.1
OUTPUT_RATE = 0.1
INIT = 1.0
OUT_INIT = 0.0
WARM_UP = 3
FITTED = 0.05
ANNEAL = 0.5
EPOCHS = 4
THIN = 1.0


class Pace:
    """One run's learning rate: warm up, hold until the training data are fitted, then fall to zero."""

    def __init__(self, limit: int) -> None:
        self.steps = 0
        self._end = limit
        self._anneal_from = round(limit / (1 + ANNEAL))
        self._excess = 0.0

    def advance(self, excess: float) -> float:
        """The factor on the rate for a batch whose loss lies `excess` above its floor; zero once done."""
        if self.steps >= self._end:
            return 0.0
        self.steps += 1
        self._excess += (excess - self._excess) / min(self.steps, 3)
        if WARM_UP < self.steps < self._anneal_from and self._excess < FITTED:
            self._anneal_from, self._end = self.steps, math.ceil(self.steps * (1 + ANNEAL))
        falling = (self._end - self.steps + 1) / (self._end - self._anneal_from + 1)
        return min(self.steps / WARM_UP, 1.0, falling)

    @property
    def is_done(self) -> bool:
        return self.steps >= self._end


def train_adaptive(
    networks: Networks, examples: Examples, generators: Sequence[torch.Generator], dtype: torch.dtype
) -> list[int]:
    """Train on whitened examples. Returns each run's number of steps."""
    for layer in networks.layers[:-1]:
        layer *= INIT
    networks.layers[-1] *= OUT_INIT
    networks.layers[-1][:, -1] = 1.0
    optimizer = Optimizer(networks, _rates(networks), BETAS)
    paces = [Pace(_step_limit(examples)) for _ in generators]
    floors = examples.floors()
    for rows in _batches(len(examples), generators):
        activations = networks.forward(examples.vectors[rows], dtype)
        losses, errors = cross_entropy(activations[-1], examples.counts[rows])
        excesses = (losses - floors[rows].mean(1)).cpu()
        require_finite(excesses)
        if len(examples) > BATCH and THIN:
            activations, errors = _thin(activations, errors)
        optimizer.backward(activations, errors)
        optimizer.step([pace.advance(excess) for pace, excess in zip(paces, excesses.tolist(), strict=True)])
        if all(pace.is_done for pace in paces):
            break
    return [pace.steps for pace in paces]


def _rates(networks: Networks) -> list[float]:
    *hidden, last = (layer.shape[1] ** -0.5 for layer in networks.layers)
    return [HIDDEN_RATE * scale for scale in hidden] + [OUTPUT_RATE * last]


def _step_limit(examples: Examples) -> int:
    classes = examples.counts.shape[1]
    return round(EPOCHS * math.sqrt(math.log2(classes)) * max(len(examples), 4000) / BATCH)


def _batches(rows: int, generators: Sequence[torch.Generator]) -> Iterator[Tensor]:
    for order in shuffled_epochs(rows, generators):
        yield from order.tensor_split(math.ceil(rows / BATCH), dim=1)


def _thin(activations: list[Tensor], errors: Tensor) -> tuple[list[Tensor], Tensor]:
    """Keep rows of below-average error only in proportion to it, reweighted to leave the gradient unbiased."""
    sizes = errors.abs().sum(-1)
    chances = (sizes / (THIN * sizes.mean(1, keepdim=True))).clamp_(max=1)
    # A batch is in random order, so a row's place in it serves as its random number.
    rows = sizes.shape[1]
    is_kept = chances > (torch.arange(rows, device=sizes.device) + 0.5) / rows
    errors = errors * torch.where(is_kept, 1 / chances, 0).unsqueeze(-1)
    if len(errors) > 1:
        return activations, errors
    kept = is_kept[0].nonzero()[:, 0]
    return [values[0].index_select(0, kept)[None] for values in activations], errors[:, kept]
