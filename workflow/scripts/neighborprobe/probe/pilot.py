"""Choose between recipes on a held-out part of the training data.

The choice is the same for all runs of a cell, whatever their seeds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from neighborprobe.probe.adaptive import TrainingRecipe, recipes_for, train_adaptive
from neighborprobe.probe.examples import Examples
from neighborprobe.probe.perceptrons import Networks
from neighborprobe.probe.whitening import Axes, Whitening, find_axes

HELD_OUT = 0.2
FEWEST_HELD_OUT = 40
# At this share of the held-out sentences, the fast recipe leaves too little to gain.
GOOD_ENOUGH = 0.98
# The slow recipe must win by this many standard errors.
MARGIN = 2


class Plan(NamedTuple):
    recipe: TrainingRecipe
    whitening: Whitening
    examples: Examples  # whitened


def plan_training(examples: Examples, hidden: Sequence[int], chosen: TrainingRecipe | None = None) -> Plan:
    if chosen:
        return _plan(examples, find_axes(examples, chosen.between_labels), chosen)
    order = torch.randperm(len(examples), generator=torch.Generator().manual_seed(0)).to(examples.vectors.device)
    size = int(HELD_OUT * len(examples))
    return run_pilot(examples, hidden, order[size:], order[:size])


def run_pilot(examples: Examples, hidden: Sequence[int], kept: Tensor, held_out: Tensor) -> Plan:
    """`kept` and `held_out` are rows of `examples`."""
    recipe, fallback = recipes_for(hidden, examples.counts.shape[1])
    axes = find_axes(examples, recipe.between_labels)
    fast = _plan(examples, axes, recipe)
    if fallback is None or len(held_out) < FEWEST_HELD_OUT:
        return fast
    hits, possible = _hits(fast, hidden, kept, held_out), examples.counts[held_out].amax(1)
    # Gains on n rows are at most the root of n standard errors.
    if hits.sum() >= GOOD_ENOUGH * possible.sum() or (hits < possible).sum() <= MARGIN**2:
        return fast
    slow = _plan(examples, axes, fallback)
    gains = _hits(slow, hidden, kept, held_out) - hits
    return slow if gains.sum() > MARGIN * gains.norm() else fast


def _plan(examples: Examples, axes: Axes, recipe: TrainingRecipe) -> Plan:
    whitening = axes.whitening(recipe.whitening)
    return Plan(recipe, whitening, Examples(whitening(examples.vectors), examples.counts))


def _hits(plan: Plan, hidden: Sequence[int], kept: Tensor, held_out: Tensor) -> Tensor:
    """For each held-out row: how many of its sentences a probe trained on the kept rows gets right."""
    vectors, counts = plan.examples.vectors, plan.examples.counts
    generators = [torch.Generator(vectors.device).manual_seed(0)]
    networks = Networks([vectors.shape[1], *hidden, counts.shape[1]], generators, relu_on_logits=False)
    train_adaptive(networks, Examples(vectors[kept], counts[kept]), generators, torch.float32, plan.recipe)
    guesses = networks.logits(vectors[held_out])[0].argmax(-1)
    return counts[held_out, guesses]
