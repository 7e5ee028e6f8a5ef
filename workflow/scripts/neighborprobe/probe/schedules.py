"""How long a probe trains, on which batches and at which rate.

A schedule trains `networks` in place, and returns each run's number of steps. `authors` and `minibatch` are Adam at a
fixed rate on the raw vectors. `adaptive` is minibatch Adam on partly whitened inputs, for as long as the loss asks.

For a linear probe of two labels on many rows, `adaptive` takes a cheaper form where the data suit it: the
`LogisticSchedule` fits one vector of slopes, and whitens the gradient instead of the inputs.

The adaptive constants were tuned on validation parts of the authors' training files, and those of the gentle recipe on
labels that relate two words. With such a label, BERT's subject in the attractor example gets 74% from the fast recipe,
92% with the pilot's choice, and 92% from the authors' schedule. The logistic constants were tuned on other tasks and
seeds than those of the benchmarks.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from typing import NamedTuple

import torch
from torch import Tensor

from neighborprobe.probe.inputs import Axes, Examples, Whitening, column_damping, find_axes, shuffled_epochs
from neighborprobe.probe.network import Networks, Optimizer, cross_entropy, require_finite

# The fixed schedules

FIXED_RATE = 1e-3
FULL_BATCH_STEPS = 1000
MINIBATCH_ROWS = 200
MINIBATCH_EPOCHS = 10
# After this many steps without a gradient, Adam's momentum moves a weight by less than its rounding.
COASTING_STEPS = 150


def train_full_batch(networks: Networks, examples: Examples, dtype: torch.dtype) -> list[int]:
    """Follow the authors' schedule, in which every step sees all rows."""
    batch = examples.vectors.to(dtype).expand(networks.runs, -1, -1), examples.counts
    silent_steps = 0
    for logits in _fixed_steps(networks, repeat(batch, FULL_BATCH_STEPS), dtype):
        # Once a ReLU has silenced every logit on every row, the remaining steps change nothing.
        silent_steps = silent_steps + 1 if networks.relu_on_logits and not logits.any() else 0
        if silent_steps == COASTING_STEPS:
            break
    return [FULL_BATCH_STEPS] * networks.runs


def train_minibatch(networks: Networks, examples: Examples, dtype: torch.dtype) -> list[int]:
    """Train for ten shuffled epochs."""
    epochs = islice(shuffled_epochs(len(examples), networks.generators), MINIBATCH_EPOCHS)
    batches = (rows for order in epochs for rows in order.split(MINIBATCH_ROWS, dim=1))
    steps = sum(1 for _ in _fixed_steps(networks, map(examples.take, batches), dtype))
    return [steps] * networks.runs


def _fixed_steps(networks: Networks, batches: Iterable[tuple[Tensor, Tensor]], dtype: torch.dtype) -> Iterator[Tensor]:
    """Take a step on each batch, and yield its logits."""
    optimizer = Optimizer(networks, [FIXED_RATE] * len(networks.layers), betas=(0.9, 0.999))
    for vectors, counts in batches:
        activations = networks.forward(vectors, dtype)
        losses, errors = cross_entropy(activations[-1], counts)
        require_finite(losses)
        optimizer.backward(activations, errors)
        optimizer.step([1.0] * networks.runs)
        yield activations[-1]


# The adaptive schedule

BATCH = 128
# Short memories, because a whole run is a few dozen steps.
BETAS = (0.7, 0.9)
WARM_UP = 3
# The running loss averages over about this many batches.
LOSS_WINDOW = 3
# The rate falls to zero over this share of the steps taken before the fall began.
ANNEAL = 0.7
# Smaller training sets may take as many steps as one of this size.
FULL_SIZE = 4000
# A network is wide if each hidden layer has at least this many units.
WIDE_LAYER = 128


@dataclass(frozen=True)
class TrainingRecipe:
    """The settings of the adaptive schedule."""

    whitening: float  # 0 keeps the variances along the principal axes, 1 makes them equal
    initial_scale: float  # multiplies the hidden layers' default initial weights
    hidden_rate: float  # both rates are divided by the square root of the layer's inputs
    output_rate: float
    fitted: float  # the loss above its floor, in nats, at which the rate begins to fall
    max_epochs: int
    thins: bool  # the backward pass leaves out most rows that are already fitted
    between_labels: bool = False  # inputs are centred on the mean of the labels' means


# Stronger whitening fits sooner, but does worse on target words unseen in training.
WIDE = TrainingRecipe(0.65, math.sqrt(6), hidden_rate=0.08, output_rate=0.02, fitted=0.06, max_epochs=4, thins=True)
# Whitening and large initial weights let a probe memorise a label that relates two words before it finds the relation.
GENTLE = replace(WIDE, whitening=0.0, initial_scale=1.0, fitted=0.015, max_epochs=8)
# A narrow network has few random features to start from, and its steps cost little. Its biases move too slowly to
# bring the boundary from the plain mean out to a rare label.
NARROW = TrainingRecipe(
    0.25, 1.0, hidden_rate=0.05, output_rate=0.2, fitted=0.03, max_epochs=15, thins=False, between_labels=True
)


def recipes_for(hidden: Sequence[int], classes: int) -> tuple[TrainingRecipe, TrainingRecipe | None]:
    """Return the usual recipe, and a slower one to try where that does badly."""
    if min(hidden, default=0) >= WIDE_LAYER:
        return _for_classes(WIDE, classes), _for_classes(GENTLE, classes)
    return _for_classes(NARROW, classes), None


def _for_classes(recipe: TrainingRecipe, classes: int) -> TrainingRecipe:
    if classes <= 2:
        return recipe
    # At full strength, whitening finds a word's identity 6 to 9 points more often than the paper's schedule.
    return replace(recipe, whitening=min(recipe.whitening, 0.3), max_epochs=2 * recipe.max_epochs)


class AdaptiveRate:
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
        """Return the factor on the rate for a batch whose loss lies `excess` above its floor, or zero once done."""
        if self.is_done:
            return 0.0
        self.steps += 1
        self._excess += (excess - self._excess) / min(self.steps, LOSS_WINDOW)
        if WARM_UP < self.steps < self._anneal_from and self._excess < self._fitted:
            self._anneal_from, self._end = self.steps, math.ceil(self.steps * (1 + ANNEAL))
        falling = (self._end - self.steps + 1) / (self._end - self._anneal_from + 1)
        return min(self.steps / WARM_UP, 1.0, falling)


def train_adaptive(networks: Networks, examples: Examples, dtype: torch.dtype, recipe: TrainingRecipe) -> list[int]:
    """Train on whitened examples until every run has fitted them, or has reached the recipe's limit."""
    for layer in networks.layers[:-1]:
        layer *= recipe.initial_scale
    networks.reset_output(examples.prior())
    *hidden, last = (layer.shape[1] ** -0.5 for layer in networks.layers)
    layer_rates = [recipe.hidden_rate * scale for scale in hidden] + [recipe.output_rate * last]
    optimizer = Optimizer(networks, layer_rates, BETAS)
    fitted, limit = _fitted_loss(examples, recipe), _step_limit(examples, recipe.max_epochs, BATCH)
    run_rates = [AdaptiveRate(fitted, limit) for _ in range(networks.runs)]
    floors = examples.floors()
    for rows in _batches(len(examples), networks.generators):
        vectors, counts = examples.take(rows)
        activations = networks.forward(vectors, dtype)
        losses, errors = cross_entropy(activations[-1], counts)
        excesses = (losses - floors[rows].mean(1)).cpu()
        require_finite(excesses)
        if recipe.thins and len(examples) > BATCH:
            activations, errors = _thin(activations, errors)
        optimizer.backward(activations, errors)
        optimizer.step([rate.advance(excess) for rate, excess in zip(run_rates, excesses.tolist(), strict=True)])
        if all(rate.is_done for rate in run_rates):
            break
    return [rate.steps for rate in run_rates]


def _fitted_loss(examples: Examples, recipe: TrainingRecipe) -> float:
    """Return the loss that counts as fitted. It is lower for unbalanced labels, where guessing has a low loss."""
    bits = float(torch.special.entr(examples.prior()).sum()) / math.log(2)
    return recipe.fitted * min(bits, 1.0)


def _step_limit(examples: Examples, epochs: int, batch: int) -> int:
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


# The pilot chooses between two recipes on held-out training data, alike for all runs whatever their seeds.

HELD_OUT = 0.2
FEWEST_HELD_OUT = 40
# At this share of the held-out sentences, the fast recipe leaves too little to gain.
GOOD_ENOUGH = 0.98
# The slow recipe must win by this many standard errors.
MARGIN = 2


class WhitenedExamples(NamedTuple):
    """Examples that are ready for the adaptive schedule."""

    recipe: TrainingRecipe
    whitening: Whitening
    examples: Examples  # whitened


def narrowed(hidden: Sequence[int]) -> Sequence[int]:
    """Return the hidden layers for a cheaper pilot.

    One layer of WIDE_LAYER units ranks the recipes as one of 1,024 does, in a quarter of the time. Several do not.
    """
    return [min(hidden[0], WIDE_LAYER)] if len(hidden) == 1 else hidden


def prepare_examples(
    examples: Examples, hidden: Sequence[int], chosen: TrainingRecipe | None = None
) -> WhitenedExamples:
    """Whiten the examples for the `chosen` recipe, or for the one that does best on a random fifth of them."""
    if chosen:
        return _whiten(examples, find_axes(examples, chosen.between_labels), chosen)
    order = torch.randperm(len(examples), generator=torch.Generator().manual_seed(0)).to(examples.vectors.device)
    size = int(HELD_OUT * len(examples))
    return run_pilot(examples, hidden, order[size:], order[:size])


def run_pilot(examples: Examples, hidden: Sequence[int], kept: Tensor, held_out: Tensor) -> WhitenedExamples:
    """Train on the `kept` rows, and take the slow recipe only if it clearly wins on the `held_out` ones."""
    recipe, fallback = recipes_for(hidden, examples.counts.shape[1])
    axes = find_axes(examples, recipe.between_labels)
    fast = _whiten(examples, axes, recipe)
    if fallback is None or len(held_out) < FEWEST_HELD_OUT:
        return fast
    hits, possible = _hits(fast, hidden, kept, held_out), examples.counts[held_out].amax(1)
    # Gains on n rows are at most the root of n standard errors.
    if hits.sum() >= GOOD_ENOUGH * possible.sum() or (hits < possible).sum() <= MARGIN**2:
        return fast
    slow = _whiten(examples, axes, fallback)
    gains = _hits(slow, hidden, kept, held_out) - hits
    return slow if gains.sum() > MARGIN * gains.norm() else fast


def _whiten(examples: Examples, axes: Axes, recipe: TrainingRecipe) -> WhitenedExamples:
    whitening = axes.whitening(recipe.whitening)
    return WhitenedExamples(recipe, whitening, Examples(whitening(examples.vectors), examples.counts))


def _hits(prepared: WhitenedExamples, hidden: Sequence[int], kept: Tensor, held_out: Tensor) -> Tensor:
    """Count, for each held-out row, how many of its sentences a probe trained on the kept rows gets right."""
    vectors, counts = prepared.examples.vectors, prepared.examples.counts
    generators = [torch.Generator(vectors.device).manual_seed(0)]
    networks = Networks([vectors.shape[1], *hidden, counts.shape[1]], generators, relu_on_logits=False)
    train_adaptive(networks, Examples(vectors[kept], counts[kept]), torch.float32, prepared.recipe)
    guesses = networks.logits(vectors[held_out])[0].argmax(-1)
    return counts[held_out, guesses]


# The adaptive schedule for a linear probe of two labels on many rows, where whitening would cost more than training.
# The rows stay as they are, and the gradient is whitened instead, with the covariance of a sample.

LOGISTIC_BATCH = 256
SAMPLE_ROWS = 256
# Only directions with more than this many times the mean variance are evened out. Less does worse on new words.
RIDGE = 6
LOGISTIC_RATE = 0.9
LOGISTIC_BETAS = (0.5, 0.9)
LOGISTIC_EPOCHS = 6
# Beyond any of these three limits, whitened rows train better.
# The share of the rows that have the rarer label.
MIN_LABEL_SHARE = 0.25
# The length of the longest row over that of the median one.
MAX_LENGTH_RATIO = 10
# The share of the variance that lies outside the span of a few dozen rows.
MIN_SHARE_OUTSIDE_SPAN = 0.1


def has_many_rows(vectors: Tensor) -> bool:
    return len(vectors) > max(vectors.shape[1], 2 * LOGISTIC_BATCH)


class LogisticBatch(NamedTuple):
    """The rows of one step."""

    vectors: Tensor
    weights: Tensor  # how much each row counts
    positives: Tensor  # the part of its weight that has the second label
    floor: float  # the lowest mean loss that these rows allow


class LogisticSchedule:
    """Trains logistic regressions on one set of examples. It should be used only if `suits` is true.

    All runs share the batches and the sample that whitens the gradient. A run has its own order of the batches.
    """

    def __init__(self, examples: Examples) -> None:
        order = torch.randperm(len(examples), generator=torch.Generator().manual_seed(0)).to(examples.counts.device)
        vectors, counts = examples.vectors.index_select(0, order), examples.counts[order]

        # `vectors` is a copy, which is centred and scaled in place.
        self.mean = examples.mean_of_labels()
        vectors.sub_(self.mean)
        self.scales = _column_scales(vectors, self.mean)
        vectors.mul_(self.scales)

        sample = vectors[:SAMPLE_ROWS]
        gram = sample @ sample.T
        self.suits = _suits_logistic_schedule(vectors, gram, examples.prior())
        self.strong_axes = _strong_axes(sample, gram)

        self.batches = _logistic_batches(vectors, counts, examples.floors()[order])
        self.fitted = _fitted_loss(examples, NARROW)
        self.limit = _step_limit(examples, LOGISTIC_EPOCHS, LOGISTIC_BATCH)
        self.prior_logit = float(examples.prior()[1].logit(1e-7))

    def train(self, networks: Networks) -> list[int]:
        """Set the networks' one layer, and return each run's number of steps."""
        steps = []
        for layer, generator in zip(networks.layers[0], networks.generators, strict=True):
            slopes, bias, taken = self._descend(generator)
            slopes = slopes * self.scales
            layer[:-1, 1], layer[-1, 1] = slopes / 2, (bias - slopes @ self.mean) / 2
            layer[:, 0] = -layer[:, 1]
            steps.append(taken)
        return steps

    @torch.inference_mode()
    def _descend(self, generator: torch.Generator) -> tuple[Tensor, float, int]:
        """Return the slopes and bias of the second label's logit, and the steps that Adam took to find them.

        Adam has one scale for all weights here, since a scale for each would undo the whitening.
        """
        slopes, momentum = torch.zeros_like(self.mean), torch.zeros_like(self.mean)
        bias, bias_momentum, square = self.prior_logit, 0.0, 0.0
        schedule, axes, (beta1, beta2) = AdaptiveRate(self.fitted, self.limit), self.strong_axes, LOGISTIC_BETAS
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
            rate = LOGISTIC_RATE * schedule.advance(loss / len(vectors) - floor) / (1 - beta1**schedule.steps)
            rate /= math.sqrt(square / (1 - beta2**schedule.steps)) + 1e-8
            slopes.sub_(momentum, alpha=rate)
            bias -= rate * bias_momentum
            if schedule.is_done:
                break
        return slopes, bias, schedule.steps


def _column_scales(centred: Tensor, mean: Tensor) -> Tensor:
    """Return a factor for each column, after which the columns have a mean variance of 1."""
    # A column that few rows use may be constant in the sample, so all rows give the spreads.
    squares = torch.stack([block.square().sum(0) for block in centred.split(64)]).sum(0)
    spreads = squares.div(len(centred)).sqrt()
    damping = column_damping(spreads, mean)
    return damping / (damping * spreads).square().mean().sqrt()


def _suits_logistic_schedule(vectors: Tensor, gram: Tensor, prior: Tensor) -> bool:
    """Tell whether the scaled rows are within the three limits. `gram` has the products of the sample's rows."""
    lengths = vectors.norm(dim=1)
    return bool(
        prior.min() >= MIN_LABEL_SHARE
        and lengths.max() <= MAX_LENGTH_RATIO * lengths.median()
        and _share_outside_span(gram, min(vectors.shape[1], SAMPLE_ROWS) // 4) >= MIN_SHARE_OUTSIDE_SPAN
    )


def _logistic_batches(vectors: Tensor, counts: Tensor, floors: Tensor) -> list[LogisticBatch]:
    """Cut the rows, in their order, into batches of nearly one size."""
    count = math.ceil(len(vectors) / LOGISTIC_BATCH)
    columns = vectors, counts.sum(1), counts[:, 1].clone(), floors
    parts = zip(*(column.tensor_split(count) for column in columns), strict=True)
    return [LogisticBatch(rows, weights, positives, float(own.mean())) for rows, weights, positives, own in parts]


def _share_outside_span(gram: Tensor, count: int) -> float:
    """Return the share of the other rows' variance that the first `count` do not span. `gram` has all products."""
    known = gram[:count, :count] + 1e-4 * gram.diagonal().mean() * torch.eye(count, device=gram.device)
    crossed = gram[:count, count:]
    return 1 - float((crossed * torch.linalg.solve_ex(known, crossed).result).sum() / gram.diagonal()[count:].sum())


def _strong_axes(sample: Tensor, gram: Tensor) -> Tensor:
    """Return a matrix A with I - AᵀA = RIDGE * (covariance + RIDGE * I)⁻¹, by Woodbury's identity."""
    ridge = RIDGE * len(sample) * torch.eye(len(sample), device=gram.device)
    root = torch.linalg.cholesky_ex(gram + ridge, upper=True).L
    return torch.linalg.solve_triangular(root, sample.T, upper=True, left=False).T
