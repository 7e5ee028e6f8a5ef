"""Distributed alignment search: directions trained so that swapping along them makes the model say the foil."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import get_linear_schedule_with_warmup

from neighborprobe.interventions.items import NONE, Items, Questions
from neighborprobe.interventions.methods import differ, swap_along
from neighborprobe.interventions.scoring import Chunk, Rows, Scorer
from neighborprobe.interventions.shelf import Shelf

WARM_UP = 0.1


def sample_pairs(items: Items, settings: dict[str, Any], seed: int) -> Iterator[list[int]]:
    """Training pairs in a random order, no more than the steps can use."""
    wanted = settings["das_steps"] * settings["das_batch_size"]
    for i in np.random.default_rng(seed).permutation(len(items.pairs)):
        pair = items.pairs[i]
        if wanted > 0 and items.is_train[pair[0]] and (usable := len(_usable(items, np.array(pair)))):
            wanted -= usable
            yield pair


def train_directions(
    scorer: Scorer, chunks: Shelf[Chunk], layer: int, foils: Questions, settings: dict[str, Any], seed: int
) -> Tensor:
    """(positions, width, rank). Each position learns alone; one where no row differs from its source gets zeros."""
    items, steps = scorer.items, settings["das_steps"]
    subspace = nn.Module()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        start = torch.randn(len(items.sentences.positions), items.encoder.width, items.rank)
        subspace.directions = nn.Parameter(torch.linalg.qr(start).Q)
        nn.utils.parametrizations.orthogonal(subspace, "directions")
    subspace.to(items.encoder.device)
    optimizer = torch.optim.Adam(subspace.parameters(), lr=settings["das_learning_rate"])
    schedule = get_linear_schedule_with_warmup(optimizer, int(WARM_UP * steps), steps)
    contrasted = torch.zeros(len(start), dtype=torch.bool)
    for chunk, rows in itertools.islice(_batches(items, chunks, settings["das_batch_size"], seed), steps):
        base, source = (scorer.vectors(chunk, each, layer) for each in (rows, items.sources[rows]))
        contrasted |= differ(base, source).any(dim=0).cpu()
        cells = scorer.moved(rows, layer, foils, base, source)
        optimizer.zero_grad()
        if len(cells[0]):
            with torch.enable_grad():
                swapped = swap_along(subspace.directions, base.nan_to_num(), source.nan_to_num())
                (-scorer.after(chunk, rows, layer, foils, swapped, cells).sum() / len(rows)).backward()
        optimizer.step()
        schedule.step()
    return subspace.directions.detach().cpu() * contrasted[:, None, None]


def _usable(items: Items, rows: Rows) -> Rows:
    return rows[[items.sources[row] != NONE and bool(items.answers[row]) for row in rows]]


def _batches(items: Items, chunks: Shelf[Chunk], size: int, seed: int) -> Iterator[tuple[Chunk, Rows]]:
    generator = np.random.default_rng(seed)
    while any(chunks):
        for chunk in chunks:
            rows = generator.permutation(_usable(items, chunk.rows))
            yield from ((chunk, rows[start : start + size]) for start in range(0, len(rows), size))
