"""One sentence table before one model: its behavior, its controls, and the effects of each method."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neighborprobe.errors import InputError
from neighborprobe.formats.effects import MEANS_LITTLE, Behavior, Control, Controls, Effects, Values
from neighborprobe.formats.files import derive_seed
from neighborprobe.formats.sentences import Sentences
from neighborprobe.interventions import das, methods
from neighborprobe.interventions.controls import check_swaps
from neighborprobe.interventions.items import NONE, Items, Questions, in_training
from neighborprobe.interventions.scoring import Change, Chunk, Scorer
from neighborprobe.interventions.shelf import Shelf

if TYPE_CHECKING:
    from neighborprobe.interventions.examiner import Examiner

SWAPS = ("whole", "mean", "probe", "das", "das_control", "random")
ERASURES = ("erase", "erase_random")
FITTED_TO_VECTORS = {"mean", "probe", *ERASURES}
NEAR_CHANCE = 0.6


class Fit(NamedTuple):
    """A method at one layer, ready for use."""

    change: Change
    fitted: dict[str, Tensor]
    controls: list[Control] = []


def with_controls(chosen: Iterable[str]) -> list[str]:
    """The methods that are reported when these are chosen."""
    return list(dict.fromkeys(each for name in chosen for each in ([name, "das_control"] if name == "das" else [name])))


class Task:
    def __init__(self, examiner: "Examiner", sentences: Sentences, settings: dict[str, Any], seed: int) -> None:
        self.examiner, self.sentences, self.settings, self.seed = examiner, sentences, settings, seed
        self._test_rows = np.flatnonzero(~in_training(sentences))
        self._training_vectors: dict[int, Shelf[tuple[np.ndarray, Tensor]]] = {}

    @cached_property
    def items(self) -> Items:
        return Items(self.sentences, self.examiner.encoder)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.items, self.examiner.runner)

    @property
    def notes(self) -> list[str]:
        """What can be said before any long work. Bad input raises `InputError`."""
        if reason := self.examiner.why_no_behavior:
            return [reason]
        chosen = self.settings["methods"]
        if chosen and (reason := self.examiner.why_no_effects):
            return [*self.items.notes, reason]
        self._require_training(chosen)
        return list(dict.fromkeys([*self.items.notes, *(note for method in chosen for note in self._gaps(method))]))

    def behavior(self) -> Behavior:
        log_odds = np.full(len(self.sentences), np.nan, dtype=np.float32)
        if reason := self.examiner.why_no_behavior:
            return Behavior(log_odds, [reason])
        # What the interventions will need of these passes is kept.
        chosen = [] if self.examiner.why_no_effects else self.settings["methods"]
        layers = self.examiner.selected_layers if FITTED_TO_VECTORS.intersection(chosen) else []
        for chunks in (self._read_training(layers), self._test_chunks if chosen else self._read(train=False)):
            for chunk in chunks:
                log_odds[chunk.rows] = self.scorer.before(chunk, self.items.log_odds)
        return Behavior(log_odds, self.items.notes + self._near_chance(log_odds))

    def controls(self) -> Controls:
        if reason := self.examiner.why_no_effects:
            return Controls([], [reason])
        controls = check_swaps(Scorer(self.items, self.examiner.plain), self.scorer, self.examiner.layers[-1])
        if any(each.control == "whole_preference" for each in controls):
            return Controls(controls)
        return Controls(
            controls, ["No pair differs in just a probed word's last token, so `whole_preference` is not checked."]
        )

    def effects(self, chosen: Iterable[str], layers: Iterable[int]) -> Iterator[Effects]:
        """Each method at each layer. `das` brings `das_control`."""
        return self.effects_at([(method, layer) for layer in layers for method in with_controls(chosen)])

    def effects_at(self, wanted: list[tuple[str, int]]) -> Iterator[Effects]:
        """The effects of each (method, layer). None depends on which others are asked for."""
        for method, layer in wanted:
            if method not in SWAPS + ERASURES or layer not in self.examiner.layers:
                raise InputError(
                    f"There is no method '{method}' at layer {layer}. The methods are {', '.join(SWAPS + ERASURES)}, "
                    f"and the layers are 0 to {self.examiner.layers[-1]}."
                )
        if not self.examiner.why_no_effects:
            self._require_training([method for method, _ in wanted])
            needed = {layer for method, layer in wanted if method in FITTED_TO_VECTORS}
            if missing := needed - set(self._training_vectors):
                for _ in self._read_training(missing):
                    pass
        for method, layer in wanted:
            yield self._measure(method, layer)

    def _measure(self, method: str, layer: int) -> Effects:
        positions, rows = self.sentences.positions, self._test_rows
        before = np.full(len(self.sentences), np.nan, dtype=np.float32)
        effect = np.full((len(self.sentences), len(positions)), np.nan, dtype=np.float32)
        if reason := self.examiner.why_no_effects:
            return Effects(method, layer, positions, before[rows], effect[rows], notes=[reason])
        asked = self._arbitrary[0] if method == "das_control" else self.items.log_odds
        fit = self._fit(method, layer)
        for chunk in self._test_chunks:
            before[chunk.rows] = self.scorer.before(chunk, asked)
            effect[chunk.rows] = self.scorer.effects(chunk, layer, asked, fit.change, before[chunk.rows])
        notes = self.items.notes + self._gaps(method) + self._unfitted(method, layer, before, effect)
        notes += [] if method == "das_control" else self._near_chance(before)
        fitted = {name: values.cpu().numpy() for name, values in fit.fitted.items()}
        return Effects(method, layer, positions, before[rows], effect[rows], fitted, fit.controls, notes)

    def _near_chance(self, log_odds: Values) -> list[str]:
        return near_chance(log_odds[self._test_rows], self.items.labels[self._test_rows])

    def _fit(self, method: str, layer: int) -> Fit:
        if method == "whole":
            return Fit(lambda _, source: source, {})
        if method in ERASURES:
            return self._fit_erasers(method, layer)
        if method in ("das", "das_control"):
            foils = self.items.foil_log_probability if method == "das" else self._arbitrary[1]
            seed = derive_seed(self.seed, "das", layer)
            each = list(das.train_directions(self.scorer, self._das_chunks, layer, foils, self.settings, seed))
        elif method == "random":
            width, rank = self.examiner.encoder.width, self.items.rank
            each = [methods.random_directions(width, rank, seed) for seed in self._seeds(method, layer)]
        elif method == "mean":
            each = [methods.mean_directions(cell) for cell in self._training(layer)]
        else:
            each = [methods.probe_directions(cell, self.settings["probe_c"]) for cell in self._training(layer)]
        directions = self._stack(each)
        return Fit(partial(methods.swap_along, directions), {"directions": directions})

    def _fit_erasers(self, method: str, layer: int) -> Fit:
        each, controls = [], []
        cells = zip(self.sentences.positions, self._training(layer), self._seeds(method, layer), strict=True)
        for position, cell, seed in cells:
            fitted = methods.leace(cell) if method == "erase" else methods.random_eraser(cell, seed)
            each.append(methods.Eraser(*(part.float() for part in fitted)))
            if method == "erase" and cell.has_contrast:
                chance, found = methods.accuracy_after(each[-1], cell)
                controls.append(Control("erased", layer, position, chance, found, found <= chance + 1))
        eraser = methods.Eraser(*map(self._stack, zip(*each, strict=True)))
        return Fit(lambda base, _: eraser(base), eraser._asdict(), controls)

    def _stack(self, each: Iterable[Tensor]) -> Tensor:
        return torch.stack(list(each)).float().to(self.examiner.encoder.device)

    def _seeds(self, method: str, layer: int) -> list[int]:
        return [derive_seed(self.seed, method, layer, position) for position in self.sentences.positions]

    def _read(self, train: bool) -> Iterator[Chunk]:
        prompts = self.items.prompts
        pairs = [pair for pair in self.items.pairs if self.items.is_train[pair[0]] == train]
        # Neighbours in this order need little padding and share their first words.
        pairs.sort(key=lambda pair: max((len(prompts[i]), prompts[i]) for i in pair))
        return self.scorer.chunks(pairs, self.examiner.encoder.batch_size)

    def _read_training(self, layers: Iterable[int]) -> Iterator[Chunk]:
        """The training chunks. Once all have passed, their positions' vectors in `layers` are at hand."""
        shelves: dict[int, Shelf[tuple[np.ndarray, Tensor]]] = {layer: Shelf() for layer in layers}
        for chunk in self._read(train=True):
            for layer, shelf in shelves.items():
                shelf.add((chunk.rows, self.scorer.vectors(chunk, chunk.rows, layer).cpu()))
            yield chunk
        self._training_vectors |= shelves

    def _training(self, layer: int) -> Iterator[methods.Training]:
        """Each position's training vectors, without the rows in which it is empty."""
        rows, vectors = zip(*self._training_vectors[layer], strict=True)
        labels = torch.from_numpy(self.items.labels[np.concatenate(rows)])
        for j, present in enumerate(torch.from_numpy(self.items.places[np.concatenate(rows)].T != NONE)):
            cell = torch.cat([each[:, j] for each in vectors])[present]
            yield methods.Training(cell.double(), labels[present], self.items.rank)

    @cached_property
    def _test_chunks(self) -> Shelf[Chunk]:
        return Shelf(self._read(train=False))

    @cached_property
    def _das_chunks(self) -> Shelf[Chunk]:
        """They shape the training batches, so the encoder's `batch_size` has no say in them."""
        return Shelf(self.scorer.chunks(das.sample_pairs(self.items, self.settings, derive_seed(self.seed, "das"))))

    @cached_property
    def _arbitrary(self) -> tuple[Questions, Questions]:
        return self.items.with_arbitrary_answers()

    def _require_training(self, chosen: list[str]) -> None:
        items, source = self.items, self.sentences.source
        for method in chosen:
            if method != "whole" and not 0 < items.rank < self.examiner.encoder.width:
                raise InputError(
                    f"{source}: `{method}` needs two labels or more, and fewer than a vector has dimensions."
                )
            if method not in ("whole", "random") and not items.is_train.any():
                raise InputError(f"{source}: `{method}` is fitted to training rows. Add some, with `split` train.")

    def _gaps(self, method: str) -> list[str]:
        """Notes on the test rows that a method cannot be applied to."""
        items, rows = self.items, self._test_rows
        notes = []
        if method in SWAPS:
            notes += items.note_rows(
                rows[items.sources[rows] == NONE], "are test rows without a pair, so no swap is defined for them"
            )
        for position, places in zip(self.sentences.positions, items.places[rows].T, strict=True):
            fact = (
                f"are test rows whose '{position}' is empty, so it can be neither changed nor swapped with their pairs"
            )
            notes += items.note_rows(rows[places == NONE], fact)
        return notes

    def _unfitted(self, method: str, layer: int, before: Values, effect: Values) -> list[str]:
        """Notes on the cells whose effect is missing for want of a direction or an eraser."""
        items, rows = self.items, self._test_rows
        possible = (items.places[rows] != NONE) & ~np.isnan(before[rows])[:, None]
        if method in SWAPS:
            possible &= (items.sources[rows] != NONE)[:, None] & (items.places[items.sources[rows]] != NONE)
        return [
            f"`{method}` is not defined at '{position}' in layer {layer}: training shows no contrast there."
            for position, lacking in zip(self.sentences.positions, (possible & np.isnan(effect[rows])).T, strict=True)
            if lacking.any()
        ]


def near_chance(log_odds: Values, labels: np.ndarray) -> list[str]:
    # benchmarks/standalone.py imports this module without SciPy.
    from scipy.stats import binomtest

    scored = ~np.isnan(log_odds)
    if not scored.any():
        return []
    right, labels = log_odds[scored] > 0, labels[scored]
    test = binomtest(int(right.sum()), len(right), alternative="greater")
    # With unequal labels, always giving the commonest answer would score well.
    balanced = np.mean([right[labels == label].mean() for label in np.unique(labels)])
    if min(test.statistic, balanced) >= NEAR_CHANCE and test.pvalue < 0.05:
        return []
    by_label = f" ({balanced:.0%} as a mean over labels)" if abs(balanced - test.statistic) >= 0.01 else ""
    return [
        f"The model prefers the expected word in {test.statistic:.0%} of {len(right)} test sentences{by_label}, "
        f"which is near or below chance, {MEANS_LITTLE}"
    ]
