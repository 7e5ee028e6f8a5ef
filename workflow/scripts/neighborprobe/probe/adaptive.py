"""The fast schedule: minibatch Adam on partly whitened inputs, for as long as the training loss asks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from neighborprobe.probe.examples import Examples, shuffled_epochs
from neighborprobe.probe.perceptrons import Networks, Optimizer, cross_entropy, require_finite

BATCH = 128
# Short memories, because a whole run is a few dozen steps.
BETAS = (0.7, 0.9)
WARM_UP = 3
# The running loss averages over about this many batches.
MEMORY = 3
# The rate falls to zero over this share of the steps taken before the fall began.
ANNEAL = 0.7
# Smaller training sets may take as many steps as one of this size.
FULL_SIZE = 4000


@dataclass(frozen=True)
class TrainingRecipe:
    whitening: float  # 0 keeps the variances along the principal axes, 1 makes them equal
    gain: float  # on the hidden layers' default initial weights
    hidden_rate: float  # both rates are divided by the square root of the layer's inputs
    output_rate: float
    fitted: float  # the loss above its floor, in nats, at which the rate begins to fall
    max_epochs: int
    thins: bool
    between_labels: bool = False  # inputs are centred on the mean of the labels' means


# Stronger whitening fits sooner, but does worse on target words unseen in training.
WIDE = TrainingRecipe(0.65, math.sqrt(6), hidden_rate=0.08, output_rate=0.02, fitted=0.06, max_epochs=4, thins=True)
# Whitening and large initial weights let a probe memorise a label that relates two words before it finds the relation.
GENTLE = replace(WIDE, whitening=0.0, gain=1.0, fitted=0.015, max_epochs=8)
# A narrow network has few random features to start from, and its steps cost little. Its biases move too slowly to
# bring the boundary from the plain mean out to a rare label.
NARROW = TrainingRecipe(
    0.25, 1.0, hidden_rate=0.05, output_rate=0.2, fitted=0.03, max_epochs=15, thins=False, between_labels=True
)


def recipes_for(hidden: Sequence[int], classes: int) -> tuple[TrainingRecipe, TrainingRecipe | None]:
    """The usual recipe, and a slower one to try where that does badly."""
    if min(hidden, default=0) >= 128:
        return _for_classes(WIDE, classes), _for_classes(GENTLE, classes)
    return _for_classes(NARROW, classes), None


def _for_classes(recipe: TrainingRecipe, classes: int) -> TrainingRecipe:
    if classes <= 2:
        return recipe
    # At full strength, whitening finds a word's identity 6 to 9 points more often than the paper's schedule.
    return replace(recipe, whitening=min(recipe.whitening, 0.3), max_epochs=2 * recipe.max_epochs)


class Pace:
    """One run's learning rate: warm up, hold until the training data are fitted, then fall to zero."""

    def __init__(self, fitted: float, limit: int) -> None:
        self.steps = 0
        self._fitted = fitted
        self._end = limit
        self._anneal_from = int(limit / (1 + ANNEAL))
        self._excess = 0.0

    @property
    def is_done(self) -> bool:
        return self.steps >= self._end

    def advance(self, excess: float) -> float:
        """The factor on the rate for a batch whose loss lies `excess` above its floor; zero once done."""
        if self.is_done:
            return 0.0
        self.steps += 1
        self._excess += (excess - self._excess) / min(self.steps, MEMORY)
        if WARM_UP < self.steps < self._anneal_from and self._excess < self._fitted:
            self._anneal_from, self._end = self.steps, math.ceil(self.steps * (1 + ANNEAL))
        falling = (self._end - self.steps + 1) / (self._end - self._anneal_from + 1)
        return min(self.steps / WARM_UP, 1.0, falling)


def train_adaptive(
    networks: Networks,
    examples: Examples,
    generators: Sequence[torch.Generator],
    dtype: torch.dtype,
    recipe: TrainingRecipe,
) -> list[int]:
    """Train on whitened examples. Returns each run's number of steps."""
    for layer in networks.layers[:-1]:
        layer *= recipe.gain
    networks.reset_output(examples.prior())
    optimizer = Optimizer(networks, _rates(networks, recipe), BETAS)
    fitted, limit = fitted_loss(examples, recipe), step_limit(examples, recipe.max_epochs, BATCH)
    paces = [Pace(fitted, limit) for _ in generators]
    floors = examples.floors()
    for rows in _batches(len(examples), generators):
        vectors, counts = examples.take(rows)
        activations = networks.forward(vectors, dtype)
        losses, errors = cross_entropy(activations[-1], counts)
        excesses = (losses - floors[rows].mean(1)).cpu()
        require_finite(excesses)
        if recipe.thins and len(examples) > BATCH:
            activations, errors = _thin(activations, errors)
        optimizer.backward(activations, errors)
        optimizer.step([pace.advance(excess) for pace, excess in zip(paces, excesses.tolist(), strict=True)])
        if all(pace.is_done for pace in paces):
            break
    return [pace.steps for pace in paces]


def _rates(networks: Networks, recipe: TrainingRecipe) -> list[float]:
    *hidden, last = (layer.shape[1] ** -0.5 for layer in networks.layers)
    return [recipe.hidden_rate * scale for scale in hidden] + [recipe.output_rate * last]


def fitted_loss(examples: Examples, recipe: TrainingRecipe) -> float:
    """Lower for unbalanced labels, where guessing the commonest already has a low loss."""
    bits = float(torch.special.entr(examples.prior()).sum()) / math.log(2)
    return recipe.fitted * min(bits, 1.0)


def step_limit(examples: Examples, epochs: int, batch: int) -> int:
    return epochs * math.ceil(max(len(examples), FULL_SIZE) / batch)


def _batches(rows: int, generators: Sequence[torch.Generator]) -> Iterator[Tensor]:
    for order in shuffled_epochs(rows, generators):
        yield from order.tensor_split(math.ceil(rows / BATCH), dim=1)


def _thin(activations: list[Tensor], errors: Tensor) -> tuple[list[Tensor], Tensor]:
    """Keep a row of below-average error with a chance in proportion to it, and weight it up to match.

    The gradient stays the same on average, and the backward pass is spared most rows.
    """
    sizes = errors.abs().sum(-1)
    chances = (sizes / sizes.mean(1, keepdim=True)).clamp_(max=1)
    # A batch is in random order, so a row's place in it serves as its random number.
    rows = sizes.shape[1]
    is_kept = chances > (torch.arange(rows, device=sizes.device) + 0.5) / rows
    errors = errors * torch.where(is_kept, 1 / chances, 0).unsqueeze(-1)
    if len(errors) > 1:
        # Runs keep different rows, so a batched product carries the others along as zeros.
        return activations, errors
    kept = is_kept[0].nonzero()[:, 0]
    return [values[0].index_select(0, kept)[None] for values in activations], errors[:, kept]
