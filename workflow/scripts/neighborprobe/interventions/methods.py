"""The methods of intervention, which `config.interventions.METHODS` lists.

A method is a function from one fold's `TrainingData` and a layer to an `Intervention`, which is then applied to that
fold's rows alone. Only the methods that need scikit-learn or concept-erasure import them.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import get_linear_schedule_with_warmup

from neighborprobe.config.interventions import Interventions
from neighborprobe.interventions.patching import Change, Chunk, DiskList, Scorer
from neighborprobe.interventions.questions import FOIL_LOG_PROBABILITY, NONE, Answers, RowIndices
from neighborprobe.reasons import Reason
from neighborprobe.storage.effects import Control, Flags
from neighborprobe.storage.files import derive_seed

# A difference this small beside the vectors themselves is float32's rounding.
ROUNDING = 1e-6
# That of single vectors, which no mean evens out. On some processors it depends on a sentence's place in its batch.
ROUNDING_OF_ONE = 3e-5
# The share of the steps of DAS over which its learning rate rises.
WARM_UP = 0.1


@dataclass(frozen=True)
class Intervention:
    """A method that was fitted at one layer, for one fold. Where it is not defined, `change` gives NaN."""

    change: Change
    # What is saved with the effects, with positions on the first axis.
    fitted: dict[str, Tensor] = field(default_factory=dict)
    controls: list[Control] = field(default_factory=list)
    # The answers that are scored for each row, if they are not the task's own.
    answers: list[Answers | None] | None = None
    # For each position, whether `change` leaves every vector as it is.
    changes_nothing: Flags | bool = False


class LabelledVectors(NamedTuple):
    """The training vectors (rows, width) of one layer and position, in float64, with their labels from 0."""

    vectors: Tensor
    labels: Tensor
    # One less than the task's number of labels.
    rank: int

    @property
    def has_contrast(self) -> bool:
        return len(self.labels.unique()) > 1


class LayerVectors:
    """The clean vectors of all rows in some layers. They are kept from one pass, when a method first asks for any."""

    def __init__(self, scorer: Scorer, chunks: Iterable[Chunk], layers: Iterable[int]) -> None:
        self.scorer, self.chunks, self.layers = scorer, chunks, set(layers)

    @cached_property
    def by_layer(self) -> dict[int, DiskList[tuple[RowIndices, Tensor]]]:
        """For each layer, each chunk's rows and their vectors (rows, positions, width)."""
        kept: dict[int, DiskList[tuple[RowIndices, Tensor]]] = {layer: DiskList() for layer in self.layers}
        for chunk in self.chunks:
            for layer in self.layers:
                kept[layer].append((chunk.rows, self.scorer.vectors(chunk, chunk.rows, layer).cpu()))
        return kept


class TrainingData:
    """What the methods are fitted to for one fold: the rows that the sentence table allows it to train on."""

    def __init__(self, vectors: LayerVectors, fold: int, settings: Interventions, seed: int) -> None:
        self.scorer, self.task, self.settings, self.seed = vectors.scorer, vectors.scorer.task, settings, seed
        self._vectors, self._is_training = vectors, self.task.sentences.training_rows(fold)

    def by_position(self, layer: int) -> Iterator[LabelledVectors]:
        """Yield each position's training vectors, without the rows in which that position is empty or unaligned."""
        rows_by_chunk, vectors = zip(*self._vectors.by_layer[layer], strict=True)
        rows = np.concatenate(rows_by_chunk)
        labels = torch.from_numpy(self.task.labels[rows])
        is_usable = self._is_training[:, None] & (self.task.places != NONE) & ~self.scorer.is_unaligned
        for j, is_kept in enumerate(torch.from_numpy(is_usable[rows].T)):
            own = torch.cat([each[:, j] for each in vectors])[is_kept]
            yield LabelledVectors(own.double(), labels[is_kept], self.task.rank)

    def seeds(self, method: str, layer: int) -> list[int]:
        """Return a seed for each position, which owes nothing to the other methods or layers."""
        return [derive_seed(self.seed, method, layer, position) for position in self.task.sentences.positions]

    def stack(self, by_position: Iterable[Tensor]) -> Tensor:
        """Stack a tensor for each position, in float32 and on the model's device."""
        return torch.stack(list(by_position)).float().to(self.task.encoder.device)

    @cached_property
    def das_chunks(self) -> DiskList[Chunk]:
        """Training pairs in a random order, no more than the steps of DAS can use."""
        task, pairs = self.task, []
        wanted = self.settings.das_steps * self.settings.das_batch_size
        for i in np.random.default_rng(derive_seed(self.seed, "das")).permutation(len(task.pairs)):
            pair = task.pairs[i]
            usable = len(task.swappable_rows(pair))
            if wanted > 0 and self._is_training[pair].all() and usable:
                wanted -= usable
                pairs.append(pair)
        # The chunks shape the training batches, so the encoder's `batch_size` has no say in them.
        return DiskList(self.scorer.read_pairs(pairs))


# Swaps


def swap_whole(data: TrainingData, layer: int) -> Intervention:
    """Replace a vector by that of the row's source, as in activation patching."""
    return Intervention(lambda _, source: source)


def swap_means(data: TrainingData, layer: int) -> Intervention:
    """Swap along the differences between the labels' means."""
    return subspace_swap(data.stack(map(mean_directions, data.by_position(layer))))


def swap_probe(data: TrainingData, layer: int) -> Intervention:
    """Swap along the weights of a logistic regression."""
    return subspace_swap(data.stack(probe_directions(each, data.settings.probe_c) for each in data.by_position(layer)))


def swap_random(data: TrainingData, layer: int) -> Intervention:
    """Swap along random directions, as a control for the fitted ones."""
    width, rank = data.task.encoder.width, data.task.rank
    return subspace_swap(data.stack(random_directions(width, rank, seed) for seed in data.seeds("random", layer)))


def swap_das(data: TrainingData, layer: int) -> Intervention:
    """Swap along directions that are trained to make the model say the foil.

    This is distributed alignment search, or DAS (Geiger et al. 2024).
    """
    return subspace_swap(data.stack(das_directions(data, layer, data.task.answers)))


def swap_das_control(data: TrainingData, layer: int) -> Intervention:
    """Train and score DAS on arbitrary answers, to show what it achieves without a feature that the model uses."""
    answers = data.task.arbitrary_answers
    return subspace_swap(data.stack(das_directions(data, layer, answers)), answers)


def subspace_swap(directions: Tensor, answers: list[Answers | None] | None = None) -> Intervention:
    return Intervention(partial(swap_along, directions), {"directions": directions}, answers=answers)


def swap_along(directions: Tensor, base: Tensor, source: Tensor) -> Tensor:
    """Give `base` (rows, positions, width) the source's coordinates along `directions` (positions, width, rank).

    These are orthonormal. Where they are all zero, the result is NaN unless there is nothing to swap.
    """
    shift = torch.einsum("npr,pdr->npd", torch.einsum("npd,pdr->npr", source - base, directions), directions)
    is_defined = directions.flatten(1).any(dim=1) | ~_differ(base, source)
    return (base + shift).where(is_defined[..., None], torch.nan)


def _differ(base: Tensor, source: Tensor) -> Tensor:
    """Tell for each pair of vectors whether they differ by more than rounding. NaN differs from nothing."""
    return (source - base).norm(dim=-1) > ROUNDING_OF_ONE * base.norm(dim=-1)


def mean_directions(training: LabelledVectors) -> Tensor:
    """Return the span (width, rank) of the differences between the labels' means. Columns that it lacks are zero."""
    vectors, labels, rank = training
    if not training.has_contrast:
        return vectors.new_zeros(vectors.shape[1], rank)
    means = torch.stack([vectors[labels == label].mean(dim=0) for label in labels.unique()])
    return _span(means[1:] - means[0], rank, ROUNDING * float(vectors.norm(dim=1).mean()))


def probe_directions(training: LabelledVectors, c: float) -> Tensor:
    """Return the span (width, rank) of a logistic regression's weights. Where the means are equal, those are zero."""
    from sklearn.linear_model import LogisticRegression

    vectors, labels, rank = training
    means = mean_directions(training)
    if not means.any():
        return means
    probe = LogisticRegression(C=c, tol=1e-7, max_iter=2000).fit((vectors - vectors.mean(dim=0)).numpy(), labels)
    weights = torch.from_numpy(probe.coef_)
    if len(weights) > 1:
        weights = weights[1:] - weights[0]
    return _span(weights, rank, ROUNDING * float(weights.norm()))


def random_directions(width: int, rank: int, seed: int) -> Tensor:
    return torch.linalg.qr(torch.from_numpy(np.random.default_rng(seed).standard_normal((width, rank)))).Q


def _span(rows: Tensor, rank: int, noise: float) -> Tensor:
    """Return an orthonormal basis (width, rank) of some vectors, with zeros for directions no larger than `noise`."""
    _, sizes, basis = torch.linalg.svd(rows, full_matrices=False)
    return torch.nn.functional.pad(basis.T * (sizes > noise), (0, rank - len(basis)))


def das_directions(data: TrainingData, layer: int, answers: list[Answers | None]) -> Tensor:
    """Train directions (positions, width, rank) along which a swap raises the log-probability of the foil.

    Each position learns alone. One at which no row differs from its source gets zeros.
    """
    task, steps, seed = data.task, data.settings.das_steps, derive_seed(data.seed, "das", layer)
    scorer = Scorer(task, data.scorer.runner, task.ask(FOIL_LOG_PROBABILITY, answers))
    subspace = nn.Module()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        start = torch.randn(len(task.sentences.positions), task.encoder.width, task.rank)
        subspace.directions = nn.Parameter(torch.linalg.qr(start).Q)
        nn.utils.parametrizations.orthogonal(subspace, "directions")
    subspace.to(task.encoder.device)
    optimizer = torch.optim.Adam(subspace.parameters(), lr=data.settings.das_learning_rate)
    schedule = get_linear_schedule_with_warmup(optimizer, int(WARM_UP * steps), steps)
    has_contrast = torch.zeros(len(start), dtype=torch.bool)
    for chunk, rows in itertools.islice(_das_batches(data, seed), steps):
        base, source = scorer.question_vectors(chunk, rows, layer)
        has_contrast |= _differ(base, source).flatten(0, 1).any(dim=0).cpu()
        cells = scorer.cells_that_matter(rows, layer, base, source)
        optimizer.zero_grad()
        if len(cells[0]):
            with torch.enable_grad():
                known = (each.nan_to_num().flatten(0, 1) for each in (base, source))
                swapped = swap_along(subspace.directions, *known).view_as(base)
                loss = -scorer.patched_scores(chunk, rows, layer, swapped, cells).sum() / len(rows)
                loss.backward()
        optimizer.step()
        schedule.step()
    return subspace.directions.detach().cpu() * has_contrast[:, None, None]


def _das_batches(data: TrainingData, seed: int) -> Iterator[tuple[Chunk, RowIndices]]:
    """Yield batches of training rows without end, each with the chunk that holds them."""
    generator, size = np.random.default_rng(seed), data.settings.das_batch_size
    while data.das_chunks:
        for chunk in data.das_chunks:
            rows = generator.permutation(data.task.swappable_rows(chunk.rows))
            for start in range(0, len(rows), size):
                yield chunk, rows[start : start + size]


# Erasures


class Eraser(NamedTuple):
    """The map h - left @ right @ (h - mean), with `left` (width, rank) and `right` (rank, width).

    All three may have positions as a further first axis.
    """

    left: Tensor
    right: Tensor
    mean: Tensor

    def __call__(self, vectors: Tensor) -> Tensor:
        removed = torch.einsum("n...d,...rd->n...r", vectors - self.mean, self.right)
        return vectors - torch.einsum("n...r,...dr->n...d", removed, self.left)


def erase(data: TrainingData, layer: int) -> Intervention:
    """Remove the label with LEACE, and check at each position that a linear probe can no longer read it."""
    erasers, controls = [], []
    for position, training in zip(data.task.sentences.positions, data.by_position(layer), strict=True):
        erasers.append(leace(training))
        if training.has_contrast:
            chance, found = accuracy_after(erasers[-1], training)
            controls.append(Control("erased", layer, position, chance, found, bool(found <= chance + 1)))
        else:
            controls.append(Control("erased", layer, position, note=Reason.NOTHING_TO_ERASE.note(control="erased")))
    return _erasure(data, erasers, controls)


def erase_random(data: TrainingData, layer: int) -> Intervention:
    """Remove random directions, as a control for `erase`."""
    erasers = map(random_eraser, data.by_position(layer), data.seeds("erase_random", layer))
    return _erasure(data, erasers, [])


def _erasure(data: TrainingData, by_position: Iterable[Eraser], controls: list[Control]) -> Intervention:
    eraser = Eraser(*(data.stack(parts) for parts in zip(*by_position, strict=True)))
    # Where every label has the same vectors, as before the first word that differs, there is nothing to remove.
    is_empty = ~eraser.left.flatten(1).any(dim=1).cpu().numpy()
    return Intervention(lambda base, _: eraser(base), eraser._asdict(), controls, changes_nothing=is_empty)


def leace(training: LabelledVectors) -> Eraser:
    """Fit LEACE (Belrose et al. 2023): the least change to the vectors after which no linear probe reads the label."""
    from concept_erasure import LeaceEraser

    vectors, labels, rank = training
    means = mean_directions(training)
    if not means.any():
        return _projection(training, means)
    one_hot = torch.nn.functional.one_hot(labels, rank + 1)
    # The default tolerance would spare a weak trace of the label, and only rounding can raise the covariance's trace.
    eraser = LeaceEraser.fit(vectors, one_hot, svd_tol=1e-9, constrain_cov_trace=False)
    return Eraser(eraser.proj_left[:, :rank] * means.any(dim=0), eraser.proj_right[:rank], eraser.bias)


def random_eraser(training: LabelledVectors, seed: int) -> Eraser:
    """Return an eraser of as many random dimensions as LEACE removes from these vectors."""
    directions = random_directions(training.vectors.shape[1], training.rank, seed)
    return _projection(training, directions * mean_directions(training).any(dim=0))


def _projection(training: LabelledVectors, directions: Tensor) -> Eraser:
    """Return the eraser of some directions. Without two labels to tell apart none is defined, and its mean is NaN."""
    mean = training.vectors.mean(dim=0)
    return Eraser(directions, directions.T, mean if training.has_contrast else torch.full_like(mean, torch.nan))


def accuracy_after(eraser: Eraser, training: LabelledVectors) -> tuple[float, float]:
    """Return chance, and the balanced accuracy of a linear probe on the erased vectors that it saw, in percent."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import balanced_accuracy_score

    vectors, labels, _ = training
    # An intervention erases in float32, so the check does too.
    erased = Eraser(*(part.float() for part in eraser))(vectors.float()).double()
    scaled = (erased - erased.mean(dim=0)) / (float((vectors - vectors.mean(dim=0)).std()) or 1)
    probe = LogisticRegression(class_weight="balanced", max_iter=1000).fit(scaled.numpy(), labels)
    return 100 / len(probe.classes_), 100 * float(balanced_accuracy_score(labels, probe.predict(scaled.numpy())))
