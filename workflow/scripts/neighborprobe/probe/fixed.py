"""Schedules of a fixed length: Adam at 1e-3 on the raw vectors."""

from collections.abc import Iterable, Sequence
from itertools import islice, repeat

import torch
from torch import Tensor

from neighborprobe.probe.examples import Examples, shuffled_epochs
from neighborprobe.probe.network import Networks, Optimizer, cross_entropy, require_finite

RATE = 1e-3
FULL_BATCH_STEPS = 1000
BATCH = 200
EPOCHS = 10


def train_full_batch(
    networks: Networks, examples: Examples, generators: Sequence[torch.Generator], dtype: torch.dtype
) -> list[int]:
    """The authors' schedule. Returns each run's number of steps."""
    batch = examples.vectors.to(dtype).expand(len(generators), -1, -1), examples.counts
    return _train(networks, repeat(batch, FULL_BATCH_STEPS), dtype)


def train_minibatch(
    networks: Networks, examples: Examples, generators: Sequence[torch.Generator], dtype: torch.dtype
) -> list[int]:
    """Ten shuffled epochs. Returns each run's number of steps."""
    epochs = islice(shuffled_epochs(len(examples), generators), EPOCHS)
    batches = (rows for order in epochs for rows in order.split(BATCH, dim=1))
    return _train(networks, map(examples.take, batches), dtype)


def _train(networks: Networks, batches: Iterable[tuple[Tensor, Tensor]], dtype: torch.dtype) -> list[int]:
    runs = len(networks.layers[0])
    optimizer = Optimizer(networks, [RATE] * len(networks.layers), betas=(0.9, 0.999))
    steps = 0
    for vectors, counts in batches:
        activations = networks.forward(vectors, dtype)
        losses, errors = cross_entropy(activations[-1], counts)
        require_finite(losses)
        optimizer.backward(activations, errors)
        optimizer.step([1.0] * runs)
        steps += 1
    return [steps] * runs
