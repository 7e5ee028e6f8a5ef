"""From labelled vectors to trained probes, one for each seed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from neighborprobe.probe.inputs import ROUNDING, Examples, Whitening, distinct_rows, every_row, seem_distinct
from neighborprobe.probe.network import Networks
from neighborprobe.probe.schedules import (
    LogisticSchedule,
    TrainingRecipe,
    has_many_rows,
    narrowed,
    prepare_examples,
    recipes_for,
    run_pilot,
    train_adaptive,
    train_full_batch,
    train_minibatch,
)
from neighborprobe.storage.runs import Weights

SCHEDULES = ("adaptive", "minibatch", "authors")
Schedule = Callable[[Networks], list[int]]


@dataclass(frozen=True)
class ProbeSettings:
    """A classifier and how it is trained, as the config's `training` section describes it."""

    hidden: Sequence[int]  # the widths of the hidden layers; none for a linear probe
    schedule: str = "adaptive"
    relu_on_logits: bool = False
    precision: str = "float32"  # or bfloat16
    device: str = "cpu"


@dataclass(frozen=True)
class Probes:
    """Trained runs, in the order of their seeds."""

    groups: list[Networks]  # each holds the runs that trained as one batched product
    whitening: Whitening | None
    width: int
    steps: list[int]
    recipe: TrainingRecipe | None = None

    def log_probabilities(self, vectors: np.ndarray) -> np.ndarray:
        """Return an array of shape (runs, n, classes) for vectors of shape (n, width)."""
        inputs = _as_tensor(vectors, self.groups[0].layers[0].device)
        if inputs.shape[1] != self.width:
            raise ValueError(f"The probes were trained on width {self.width}, not {inputs.shape[1]}.")
        if self.whitening:
            inputs = self.whitening(inputs)
        logits = [group.logits(inputs) for group in self.groups]
        return torch.cat(logits).log_softmax(-1).cpu().numpy()

    def predict(self, vectors: np.ndarray) -> np.ndarray:
        """Return each run's likeliest class for each vector, with shape (runs, n)."""
        return self.log_probabilities(vectors).argmax(-1)

    def weights(self) -> Iterator[Weights]:
        """Yield each run's weights, with the whitening multiplied into the first layer."""
        for group in self.groups:
            for first, *later in zip(*group.layers, strict=True):
                centre = torch.zeros(self.width)
                if self.whitening:
                    product = self.whitening.matrix.double() @ first[:-1].double()
                    centre, first = self.whitening.mean, torch.cat([product.float(), first[-1:]])
                layers = [layer.cpu().numpy() for layer in (first, *later)]
                yield Weights(centre.cpu().numpy(), layers, group.relu_on_logits)


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Treat denormal numbers as zero. Adam's averages for idle units decay into them, and some processors crawl."""
    was_flushing = float(torch.tensor(1e-30) * 1e-10) == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


class Trainer:
    """Trains probes on `vectors` of shape (n, width), whose `labels` lie in range(classes).

    What all runs share is done once: merging equal rows, the pilot and the whitening. A given `recipe` spares the
    pilot.

    With cross-validation that work is done for every fold, so a trainer that `is_one_of_folds` saves time in two ways:
    its pilot is narrower, and its probes multiply without oneDNN. Both would move the numbers of a single split.
    """

    def __init__(
        self,
        vectors: np.ndarray,
        labels: np.ndarray,
        classes: int,
        settings: ProbeSettings,
        recipe: TrainingRecipe | None = None,
        is_one_of_folds: bool = False,
    ) -> None:
        _check_arguments(vectors, labels, classes, settings.schedule)
        inputs = _as_tensor(vectors, settings.device)
        targets = torch.tensor(labels, dtype=torch.int64, device=settings.device)
        self.settings, self.classes, self.width, self.recipe = settings, classes, inputs.shape[1], recipe
        self.is_one_of_folds = is_one_of_folds
        self.whitening: Whitening | None = None
        self.dtype = getattr(torch, settings.precision)
        # It is None where the vectors say nothing of the labels, so that there is nothing to train.
        self.schedule: Schedule | None
        if settings.schedule == "minibatch":
            self.examples = every_row(inputs, targets, classes)
            self.schedule = partial(train_minibatch, examples=self.examples, dtype=self.dtype)
        elif settings.schedule == "authors":
            self.examples = distinct_rows(inputs, targets, classes, tolerance=0.0)
            self.schedule = partial(train_full_batch, examples=self.examples, dtype=self.dtype)
        else:
            # Merging would cost a third of a logistic probe's time, and is of use only where rows repeat.
            if self._may_be_logistic(inputs) and seem_distinct(inputs):
                self.examples = every_row(inputs, targets, classes)
            else:
                self.examples = distinct_rows(inputs, targets, classes, ROUNDING)
            self.schedule = None if self.examples.are_uninformative() else self._prepare_adaptive()

    def _may_be_logistic(self, vectors: Tensor) -> bool:
        """Return whether this is a plain linear probe of two labels on many rows, which has a faster schedule."""
        settings = self.settings
        is_plain = not settings.hidden and settings.precision == "float32" and not settings.relu_on_logits
        return is_plain and self.recipe is None and self.classes == 2 and has_many_rows(vectors)

    @_denormals_flushed()
    def _prepare_adaptive(self) -> Schedule:
        if self._may_be_logistic(self.examples.vectors) and (logistic := LogisticSchedule(self.examples)).suits:
            return logistic.train
        hidden = narrowed(self.settings.hidden) if self.is_one_of_folds else self.settings.hidden
        self.recipe, self.whitening, self.examples = prepare_examples(self.examples, hidden, self.recipe)
        return partial(train_adaptive, examples=self.examples, dtype=self.dtype, recipe=self.recipe)

    def train(self, seeds: Sequence[int], group_size: int | None = None) -> Probes:
        """Train one independent run for each seed.

        `group_size` runs train as one batched product: by default all of them on a GPU, and one on a CPU, where a
        single run's weights stay in the cache.
        """
        if not len(seeds):
            raise ValueError("Training needs at least one seed.")
        if self.schedule is None:
            return _prior_only(self.examples, len(seeds))
        device = self.examples.vectors.device
        size = group_size or (len(seeds) if device.type == "cuda" else 1)
        widths = [self.examples.vectors.shape[1], *self.settings.hidden, self.classes]
        groups, steps = [], []
        with _denormals_flushed():
            for start in range(0, len(seeds), size):
                generators = [torch.Generator(device).manual_seed(int(seed)) for seed in seeds[start : start + size]]
                networks = Networks(widths, generators, self.settings.relu_on_logits, not self.is_one_of_folds)
                steps += self.schedule(networks)
                groups.append(networks)
        return Probes(groups, self.whitening, self.width, steps, self.recipe)


def choose_recipe(
    vectors: np.ndarray, labels: np.ndarray, held_out: np.ndarray, classes: int, settings: ProbeSettings
) -> TrainingRecipe:
    """Run the pilot for a caller that knows which rows belong together, and marks some of them as `held_out`."""
    usual, fallback = recipes_for(settings.hidden, classes)
    if fallback is None or held_out.all() or not held_out.any():
        return usual

    def merged(rows: np.ndarray) -> Examples:
        targets = torch.tensor(labels[rows], device=settings.device)
        return distinct_rows(_as_tensor(vectors[rows], settings.device), targets, classes, ROUNDING)

    kept, tested = merged(~held_out), merged(held_out)
    if kept.are_uninformative():
        return usual
    examples = Examples(torch.cat([kept.vectors, tested.vectors]), torch.cat([kept.counts, tested.counts]))
    rows = torch.arange(len(examples), device=settings.device)
    with _denormals_flushed():
        return run_pilot(examples, settings.hidden, rows[: len(kept)], rows[len(kept) :]).recipe


def _prior_only(examples: Examples, runs: int) -> Probes:
    """Return the exact optimum when the vectors say nothing of the labels: no weights, and the prior as bias."""
    width, prior = examples.vectors.shape[1], examples.prior()
    networks = Networks([width, len(prior)], [torch.Generator(prior.device)], relu_on_logits=False)
    networks.reset_output(prior)
    return Probes([networks] * runs, None, width, [0] * runs)


def _as_tensor(vectors: np.ndarray, device: str | torch.device) -> Tensor:
    if vectors.ndim != 2:
        raise ValueError(f"Vectors must have shape (n, width), not {vectors.shape}.")
    if not np.isfinite(vectors).all():
        raise ValueError("The vectors hold values that are not finite.")
    return torch.from_numpy(np.require(vectors, np.float32, ["C", "W"])).to(device)


def _check_arguments(vectors: np.ndarray, labels: np.ndarray, classes: int, schedule: str) -> None:
    if schedule not in SCHEDULES:
        raise ValueError(f"Unknown schedule {schedule!r}. Choose from {', '.join(SCHEDULES)}.")
    if not len(vectors):
        raise ValueError("Training needs at least one vector.")
    if labels.shape != (len(vectors),):
        raise ValueError(f"There are {len(vectors)} vectors, but the labels have shape {labels.shape}.")
    if labels.min() < 0 or labels.max() >= classes:
        raise ValueError(f"Labels must lie between 0 and {classes - 1}.")


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    """Fix the number of threads, on which the rounding of sums depends."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
