"""Schedules of a fixed length: Adam at 1e-3 on the raw vectors."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, repeat

import torch
from torch import Tensor

from neighborprobe.probe.examples import Examples, shuffled_epochs
from neighborprobe.probe.perceptrons import Networks, Optimizer, cross_entropy, require_finite

RATE = 1e-3
FULL_BATCH_STEPS = 1000
BATCH = 200
EPOCHS = 10
# After this many steps without a gradient, Adam's momentum moves a weight by less than its rounding.
COASTING_STEPS = 150


def train_full_batch(
    networks: Networks, examples: Examples, generators: Sequence[torch.Generator], dtype: torch.dtype
) -> list[int]:
    """The authors' schedule. Returns each run's number of steps."""
    batch = examples.vectors.to(dtype).expand(len(generators), -1, -1), examples.counts
    silent_steps = 0
    for logits in _steps(networks, repeat(batch, FULL_BATCH_STEPS), dtype):
        # Once a ReLU has silenced every logit on every row, the remaining steps change nothing.
        silent_steps = silent_steps + 1 if networks.relu_on_logits and not logits.any() else 0
        if silent_steps == COASTING_STEPS:
            break
    return [FULL_BATCH_STEPS] * len(generators)


def train_minibatch(
    networks: Networks, examples: Examples, generators: Sequence[torch.Generator], dtype: torch.dtype
) -> list[int]:
    """Ten shuffled epochs. Returns each run's number of steps."""
    epochs = islice(shuffled_epochs(len(examples), generators), EPOCHS)
    batches = (rows for order in epochs for rows in order.split(BATCH, dim=1))
    return [sum(1 for _ in _steps(networks, map(examples.take, batches), dtype))] * len(generators)


def _steps(networks: Networks, batches: Iterable[tuple[Tensor, Tensor]], dtype: torch.dtype) -> Iterator[Tensor]:
    """Take a step on each batch, and yield its logits."""
    runs = len(networks.layers[0])
    optimizer = Optimizer(networks, [RATE] * len(networks.layers), betas=(0.9, 0.999))
    for vectors, counts in batches:
        activations = networks.forward(vectors, dtype)
        losses, errors = cross_entropy(activations[-1], counts)
        require_finite(losses)
        optimizer.backward(activations, errors)
        optimizer.step([1.0] * runs)
        yield activations[-1]
