"""From labelled vectors to trained probes, one for each seed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neighborprobe.formats.weights import Weights
from neighborprobe.probe.adaptive import TrainingRecipe, recipes_for, train_adaptive
from neighborprobe.probe.examples import ROUNDING, Examples, distinct_rows, every_row, seem_distinct
from neighborprobe.probe.fixed import train_full_batch, train_minibatch
from neighborprobe.probe.logistic import Logistic, has_many_rows
from neighborprobe.probe.perceptrons import Networks
from neighborprobe.probe.pilot import plan_training, run_pilot
from neighborprobe.probe.whitening import Whitening

SCHEDULES: dict[str, Callable[..., list[int]]] = {
    "adaptive": train_adaptive,
    "minibatch": train_minibatch,
    "authors": train_full_batch,
}
PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}


@dataclass(frozen=True)
class Probes:
    """Trained runs, in the order of their seeds."""

    groups: list[Networks]
    whitening: Whitening | None
    width: int
    steps: list[int]
    recipe: TrainingRecipe | None = None

    def log_probabilities(self, vectors: np.ndarray) -> np.ndarray:
        """(runs, n, classes) for vectors of shape (n, width)."""
        inputs = _as_tensor(vectors, self.groups[0].layers[0].device)
        if inputs.shape[1] != self.width:
            raise ValueError(f"The probes were trained on width {self.width}, not {inputs.shape[1]}.")
        if self.whitening:
            inputs = self.whitening(inputs)
        logits = [group.logits(inputs) for group in self.groups]
        return torch.cat(logits).log_softmax(-1).cpu().numpy()

    def predict(self, vectors: np.ndarray) -> np.ndarray:
        """The likeliest class, (runs, n)."""
        return self.log_probabilities(vectors).argmax(-1)

    def weights(self) -> Iterator[Weights]:
        """Each run's, with the whitening multiplied into the first layer."""
        for group in self.groups:
            for first, *later in zip(*group.layers, strict=True):
                centre = torch.zeros(self.width)
                if self.whitening:
                    product = self.whitening.matrix.double() @ first[:-1].double()
                    centre, first = self.whitening.mean, torch.cat([product.float(), first[-1:]])
                layers = [layer.cpu().numpy() for layer in (first, *later)]
                yield Weights(centre.cpu().numpy(), layers, group.relu_on_logits)


def train_probes(
    vectors: np.ndarray,
    labels: np.ndarray,
    *,
    classes: int,
    hidden: Sequence[int],
    seeds: Sequence[int],
    schedule: str = "adaptive",
    relu_on_logits: bool = False,
    device: str | torch.device = "cpu",
    precision: str = "float32",
    group_size: int | None = None,
    recipe: TrainingRecipe | None = None,
) -> Probes:
    """Train one independent run for each seed on vectors (n, width) with labels (n,) in range(classes).

    `group_size` runs train as one batched product: by default all of them on a GPU, and one on a CPU,
    where a single run's weights stay in the cache. The `recipe` of earlier probes on the same data spares the pilot.
    """
    options: dict[str, Any] = {
        "schedule": schedule,
        "relu_on_logits": relu_on_logits,
        "device": device,
        "precision": precision,
    }
    return Trainer(vectors, labels, classes=classes, hidden=hidden, recipe=recipe, **options).train(seeds, group_size)


class Trainer:
    """The work that all runs on the same data share: merging rows, the pilot and the whitening."""

    def __init__(
        self,
        vectors: np.ndarray,
        labels: np.ndarray,
        *,
        classes: int,
        hidden: Sequence[int],
        schedule: str,
        relu_on_logits: bool,
        device: str | torch.device,
        precision: str,
        recipe: TrainingRecipe | None = None,
    ) -> None:
        _check_arguments(vectors, labels, classes, schedule, precision)
        inputs, targets = _as_tensor(vectors, device), torch.tensor(labels, dtype=torch.int64, device=device)
        is_plain = (schedule, precision, recipe) == ("adaptive", "float32", None) and not relu_on_logits
        is_logistic = is_plain and classes == 2 and not hidden
        # Merging would cost a third of such a probe's time, and is of use only where rows repeat.
        is_dense = is_logistic and has_many_rows(inputs) and seem_distinct(inputs)
        self.examples = (
            every_row(inputs, targets, classes) if is_dense else _collect(inputs, targets, classes, schedule)
        )
        self.width = inputs.shape[1]
        self.relu_on_logits, self.dtype, self.recipe = relu_on_logits, PRECISIONS[precision], recipe
        self.whitening: Whitening | None = None
        self.schedule = SCHEDULES[schedule]
        self.is_prior_best = schedule == "adaptive" and self.examples.are_uninformative()
        if schedule == "adaptive" and not self.is_prior_best:
            with _denormals_flushed():
                if is_logistic and has_many_rows(self.examples.vectors) and (logistic := Logistic(self.examples)).suits:
                    self.schedule = logistic.train
                else:
                    self.recipe, self.whitening, self.examples = plan_training(self.examples, hidden, recipe)
                    self.schedule = partial(self.schedule, recipe=self.recipe)
        self.widths = [self.examples.vectors.shape[1], *hidden, classes]

    def train(self, seeds: Sequence[int], group_size: int | None = None) -> Probes:
        if not len(seeds):
            raise ValueError("Training needs at least one seed and one vector.")
        if self.is_prior_best:
            return _prior_only(self.examples, len(seeds))
        device = self.examples.vectors.device
        size = group_size or (len(seeds) if device.type == "cuda" else 1)
        groups, steps = [], []
        with _denormals_flushed():
            for start in range(0, len(seeds), size):
                generators = [torch.Generator(device).manual_seed(int(s)) for s in seeds[start : start + size]]
                groups.append(Networks(self.widths, generators, self.relu_on_logits))
                steps += self.schedule(groups[-1], self.examples, generators, self.dtype)
        return Probes(groups, self.whitening, self.width, steps, self.recipe)


@contextmanager
def on_threads(count: int | None) -> Iterator[None]:
    """Sums are rounded otherwise on another number of threads. None leaves the number as it is."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def choose_recipe(
    vectors: np.ndarray, labels: np.ndarray, held_out: np.ndarray, *, classes: int, hidden: Sequence[int], device: str
) -> TrainingRecipe:
    """The pilot's choice, for a caller that knows which rows belong together. `held_out` marks some rows."""
    usual, fallback = recipes_for(hidden, classes)
    if fallback is None or held_out.all() or not held_out.any():
        return usual
    kept, tested = (
        _collect(_as_tensor(vectors[rows], device), torch.tensor(labels[rows], device=device), classes, "adaptive")
        for rows in (~held_out, held_out)
    )
    if kept.are_uninformative():
        return usual
    examples = Examples(torch.cat([kept.vectors, tested.vectors]), torch.cat([kept.counts, tested.counts]))
    rows = torch.arange(len(examples), device=device)
    with _denormals_flushed():
        return run_pilot(examples, hidden, rows[: len(kept)], rows[len(kept) :]).recipe


def _collect(vectors: Tensor, labels: Tensor, classes: int, schedule: str) -> Examples:
    if schedule == "minibatch":
        return every_row(vectors, labels, classes)
    return distinct_rows(vectors, labels, classes, ROUNDING if schedule == "adaptive" else 0.0)


def _prior_only(examples: Examples, runs: int) -> Probes:
    """The exact optimum when the vectors say nothing of the labels: no weights, and the prior as bias."""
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


def _check_arguments(vectors: np.ndarray, labels: np.ndarray, classes: int, schedule: str, precision: str) -> None:
    if schedule not in SCHEDULES:
        raise ValueError(f"Unknown schedule {schedule!r}. Choose from {', '.join(SCHEDULES)}.")
    if precision not in PRECISIONS:
        raise ValueError(f"Unknown precision {precision!r}. Choose from {', '.join(PRECISIONS)}.")
    if not len(vectors):
        raise ValueError("Training needs at least one seed and one vector.")
    if labels.shape != (len(vectors),):
        raise ValueError(f"There are {len(vectors)} vectors, but the labels have shape {labels.shape}.")
    if labels.min() < 0 or labels.max() >= classes:
        raise ValueError(f"Labels must lie between 0 and {classes - 1}.")


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Adam's averages for idle units decay into denormal numbers, on which some processors crawl."""
    was_flushing = float(torch.tensor(1e-30) * 1e-10) == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
