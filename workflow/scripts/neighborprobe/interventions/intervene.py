"""Measure one language model on one task, and keep the files of its behavior, controls and effects up to date."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from neighborprobe.config.interventions import METHODS, Interventions, with_controls
from neighborprobe.encoders.embed import INCIDENTAL
from neighborprobe.encoders.hooked_model import RESIDUAL
from neighborprobe.errors import InputError
from neighborprobe.interventions.controls import check_swaps
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.interventions.methods import Intervention, LayerVectors, TrainingData
from neighborprobe.interventions.patching import Chunk, DiskList, Scorer
from neighborprobe.interventions.questions import NONE, SCORES, TokenizedTask
from neighborprobe.interventions.whole_texts import score_pairs, score_regions, unscored_behavior
from neighborprobe.reasons import Reason
from neighborprobe.registry import load
from neighborprobe.storage.effects import Behavior, Control, Controls, Effects, Flags, Values, write_record
from neighborprobe.storage.files import file_digest, fingerprint, loaded_versions
from neighborprobe.storage.manifest import Manifest
from neighborprobe.storage.sentences import Sentences, read_sentences

logger = logging.getLogger(__name__)

# The keys of a definition on which neither behavior nor effects depend.
UNUSED_KEYS = (*INCIDENTAL, "precision", "pooling")


class Experiment:
    """Measures one language model on one task: its behavior, the controls, and the effects of interventions.

    It writes no file. Whatever cannot be measured is NaN in the records that it gives, and their notes say why.
    A method is fitted once for each of the table's folds, and each row gets what was fitted without its own fold.
    """

    def __init__(self, model: LanguageModel, sentences: Sentences, settings: Interventions, seed: int) -> None:
        missing = sorted({"label", "expected", "foil", "pair"} - set(sentences.columns))
        if missing and sentences.scored not in ("sentences", "regions"):
            raise InputError(
                f"{sentences.source} has no column `{missing[0]}`. Give the task expected words and foils."
            )
        self.model, self.sentences, self.settings, self.seed = model, sentences, settings, seed
        self.test_rows = np.flatnonzero(sentences.tested)

    @cached_property
    def task(self) -> TokenizedTask:
        return self.model.tokenize(self.sentences)

    def check(self) -> list[str]:
        """Return the notes that are known before any long work, and raise `InputError` for bad input."""
        if self.model.why_no_behavior:
            return [self.model.why_no_behavior]
        if self.sentences.scored != "answers":
            return []
        methods = self.settings.methods
        if methods and self.model.why_no_effects:
            return [*self.task.notes, self.model.why_no_effects]
        self._require_training(methods)
        gaps = [note for method in methods for note in self._notes_on_rows(method)]
        return list(dict.fromkeys(self.task.notes + gaps))

    def behavior(self) -> Behavior:
        """Return the scores of every row: of its answers, of its two whole sentences, or of its regions."""
        sentences = self.sentences
        if reason := self.model.why_no_behavior:
            return unscored_behavior(sentences, [reason] * len(sentences), [reason])
        if sentences.scored == "sentences":
            return score_pairs(self.model, sentences)
        if sentences.scored == "regions":
            return score_regions(self.model, sentences)
        log_odds = np.full(len(sentences), np.nan, dtype=np.float32)
        scorer = Scorer(self.task, self.model.runner(), self.task.log_odds)
        is_scored = np.array([answers is not None for answers in self.task.answers])
        with tqdm(total=int(is_scored.sum()), desc=f"{self.model.name} behavior", unit="sentence", delay=1) as progress:
            for marked in (~sentences.tested, sentences.tested):
                for chunk in scorer.read_rows(marked & is_scored):
                    log_odds[chunk.rows] = scorer.clean_scores(chunk)
                    progress.update(int(is_scored[chunk.rows].sum()))
        return Behavior(log_odds, self.task.notes, unscored=self.task.unscored)

    def controls(self) -> Controls:
        """Return the controls that are the same whichever methods and layers are chosen."""
        if self.model.why_no_effects:
            return Controls([], [self.model.why_no_effects])
        controls = check_swaps(self.model, self.task)
        return Controls(controls, [each.note for each in controls if each.note])

    def effects(self, methods: Iterable[str], layers: Iterable[int]) -> Iterator[Effects]:
        """Yield the effects of each method, and of any control that it brings, at each layer."""
        methods = with_controls(methods)
        return self.effects_at([(method, layer) for layer in layers for method in methods])

    def effects_at(self, wanted: list[tuple[str, int]]) -> Iterator[Effects]:
        """Yield the effects of each (method, layer). None depends on which others are asked for."""
        if reason := self.model.why_no_effects:
            for method, layer in wanted:
                before, effect = self._unmeasured(len(self.test_rows))
                yield Effects(method, layer, self.sentences.positions, before, effect, notes=[reason])
            return
        self._require_training(method for method, _ in wanted)
        for _, layer in wanted:
            self.model.hooked_model.locate(self.settings.site, layer)  # refuses a site that the layer lacks
        trained_layers = [layer for method, layer in wanted if METHODS[method].needs == "training"]
        vectors = LayerVectors(self._scorer, self._all_chunks(), trained_layers)
        folds = [TrainingData(vectors, fold, self.settings, self.seed) for fold in range(self.sentences.fold_count)]
        for method, layer in wanted:
            fit = load(METHODS[method])
            yield self._measure(method, layer, [fit(data, layer) for data in folds])

    @cached_property
    def _scorer(self) -> Scorer:
        questions = self.task.ask(SCORES[self.settings.score], self.task.answers)
        return Scorer(self.task, self.model.runner(self.settings.site), questions)

    @cached_property
    def _test_chunks(self) -> DiskList[Chunk]:
        """The clean passes of the tested rows, which serve every method and layer."""
        return DiskList(self._scorer.read_rows(self.sentences.tested))

    def _all_chunks(self) -> Iterator[Chunk]:
        """Yield the clean passes of all rows. With folds, all are tested, so fitting needs no pass of its own."""
        yield from self._scorer.read_rows(~self.sentences.tested)
        yield from self._test_chunks

    def _measure(self, method: str, layer: int, by_fold: list[Intervention]) -> Effects:
        """Apply each fold's intervention to that fold's rows, in one pass over each chunk."""
        scorer, rows, folds = self._scorer, self.test_rows, self.sentences.folds
        if answers := by_fold[0].answers:
            scorer = replace(scorer, questions=self.task.ask(SCORES[self.settings.score], answers))
        before, effect = self._unmeasured(len(self.sentences))
        for chunk in self._test_chunks:
            change = partial(_change_by_fold, by_fold, folds[chunk.rows])
            before[chunk.rows] = scorer.clean_scores(chunk)
            effect[chunk.rows] = scorer.effects(chunk, layer, change, before[chunk.rows])
        before, effect = before[rows], effect[rows]
        notes = self.task.notes + self._notes_on_rows(method) + self._notes_on_fitting(method, layer, before, effect)
        fitted = {name: np.stack([each.fitted[name].cpu().numpy() for each in by_fold]) for name in by_fold[0].fitted}
        return Effects(
            method,
            layer,
            self.sentences.positions,
            before,
            effect,
            fitted,
            _worst_of_folds(by_fold),
            notes,
            folds=folds[rows],
            can_matter=self._can_matter(scorer, method, layer, by_fold),
            unaligned=scorer.is_unaligned[rows] & METHODS[method].swaps,
            same_as=self.task.same_as,
        )

    def _can_matter(self, scorer: Scorer, method: str, layer: int, by_fold: list[Intervention]) -> Flags:
        """Tell for each tested row and position whether an effect is possible. No measured effect has a say in it."""
        rows, count = self.test_rows, len(self.sentences.positions)
        changes_nothing = np.array([np.broadcast_to(each.changes_nothing, count) for each in by_fold])
        is_unchanged = changes_nothing[self.sentences.folds[rows]]
        if METHODS[method].swaps:
            is_unchanged |= self.task.equals_source(rows, layer)
        return np.asarray(scorer.reaches_answer(rows, layer) & ~is_unchanged)

    def _unmeasured(self, rows: int) -> tuple[Values, Values]:
        """Return arrays of NaN for the scores (rows,) and the effects (rows, positions)."""
        effect = np.full((rows, len(self.sentences.positions)), np.nan, dtype=np.float32)
        return np.full(rows, np.nan, dtype=np.float32), effect

    def _require_training(self, methods: Iterable[str]) -> None:
        source, folds = self.sentences.source, range(self.sentences.fold_count)
        for method in methods:
            needs = METHODS[method].needs
            if needs != "nothing" and not 0 < self.task.rank < self.model.encoder.width:
                raise InputError(
                    f"{source}: `{method}` needs two labels or more, and fewer than a vector has dimensions."
                )
            if needs == "training" and not all(self.sentences.training_rows(fold).any() for fold in folds):
                raise InputError(f"{source}: `{method}` is fitted to training rows. Add some, with `split` train.")

    def _notes_on_rows(self, method: str) -> list[str]:
        """Return notes on the rows that a method cannot be applied or fitted to."""
        task, rows = self.task, self.test_rows
        notes = []
        if METHODS[method].swaps:
            notes += task.note_rows(Reason.NO_PAIR, rows[task.sources[rows] == NONE])
        for j, position in enumerate(self.sentences.positions):
            notes += task.note_rows(Reason.EMPTY_POSITION, rows[task.places[rows, j] == NONE], position=position)
            notes += task.note_rows(
                Reason.UNALIGNED, np.flatnonzero(self._scorer.is_unaligned[:, j]), position=position
            )
        return notes

    def _notes_on_fitting(self, method: str, layer: int, before: Values, effect: Values) -> list[str]:
        """Return notes on the positions at which a test row's effect is missing for want of a direction or eraser."""
        task, rows = self.task, self.test_rows
        has_vectors = self._scorer.can_swap(rows) if METHODS[method].swaps else task.places[rows] != NONE
        is_missing = has_vectors & ~np.isnan(before)[:, None] & np.isnan(effect)
        return [
            Reason.NO_CONTRAST.note(method=method, position=position, layer=layer)
            for j, position in enumerate(self.sentences.positions)
            if is_missing[:, j].any()
        ]


def _change_by_fold(by_fold: list[Intervention], folds: NDArray[np.int64], base: Tensor, source: Tensor) -> Tensor:
    """Change the vectors of some rows, which are in these `folds`, each by its own fold's intervention."""
    changed = torch.full_like(base, torch.nan)
    for fold, intervention in enumerate(by_fold):
        if own := np.flatnonzero(folds == fold).tolist():
            changed[own] = intervention.change(base[own], source[own])
    return changed


def _worst_of_folds(by_fold: list[Intervention]) -> list[Control]:
    """Return each of a method's controls once: from a fold in which it failed or, failing that, in which it ran."""
    order = {False: 0, True: 1, None: 2}
    worst: dict[tuple[str, str], Control] = {}
    for control in (control for each in by_fold for control in each.controls):
        key = control.control, control.position
        worst[key] = min(worst.get(key, control), control, key=lambda each: order[each.passed])
    return list(worst.values())


@dataclass(frozen=True)
class Intervener:
    """Keeps the files of one encoder's behavior and effects on one task up to date, by running an `Experiment`.

    The model's weights are loaded once, and only if a file must be made.
    """

    name: str
    definition: dict[str, Any]
    weights: dict[str, Any]  # the record of the encoder's download
    device: str
    code: str  # a digest of the code that does the work
    table: Path  # the task's sentence table
    settings: Interventions = field(default_factory=Interventions)
    seed: int = 0

    @cached_property
    def table_digest(self) -> str:
        return file_digest(self.table)

    @cached_property
    def model(self) -> LanguageModel:
        return LanguageModel(self.definition | self.weights["paths"], self.device, self.name)

    @cached_property
    def experiment(self) -> Experiment:
        experiment = Experiment(self.model, read_sentences(self.table), self.settings, self.seed)
        # What will be missing is said before the work, and again with the tables.
        for note in experiment.check():
            logger.warning(f"{self.table.stem}, {self.name}: {note}")
        return experiment

    def update_behavior(self, manifest: Manifest, folder: Path) -> list[Path]:
        """Make sure of `{folder}/behavior.npz`, and return that path."""
        return self._update_one(manifest, folder, "behavior", Experiment.behavior)

    def update_effects(self, manifest: Manifest, folder: Path) -> list[Path]:
        """Make sure of `{folder}/controls.npz` and each `{folder}/{method}/layer-{L}.npz`, and return those paths."""
        controls = self._update_one(manifest, folder, "controls", Experiment.controls)
        layers = self.model.layers_at(self.settings.site)
        cells, digests = {}, {}
        for method in with_controls(self.settings.methods):
            digest = self._fingerprint(method, self.settings.settings_of(method), self.seed)
            for layer in layers:
                path = folder / method / f"layer-{layer}.npz"
                cells[path], digests[path] = (method, layer), fingerprint(digest, layer)

        def intervene(stale: list[Path]) -> None:
            records = self.experiment.effects_at([cells[path] for path in stale])
            progress = tqdm(records, f"{self.name} {self.table.stem}", len(stale), unit="layer")
            for path, effects in zip(stale, progress, strict=True):
                self._write(path, effects, digests[path])

        return controls + manifest.refresh(digests, intervene)

    def _update_one(
        self, manifest: Manifest, folder: Path, name: str, measure: Callable[[Experiment], Behavior | Controls]
    ) -> list[Path]:
        path, digest = folder / f"{name}.npz", self._fingerprint(name)
        return manifest.refresh({path: digest}, lambda _: self._write(path, measure(self.experiment), digest))

    def _fingerprint(self, *parts: Any) -> str:
        definition = {key: value for key, value in self.definition.items() if key not in UNUSED_KEYS}
        return fingerprint(definition, self.weights["revision"], self.code, self.table_digest, parts)

    def _write(self, path: Path, record: Behavior | Effects | Controls, digest: str) -> None:
        has_head = not self.model.why_no_behavior
        site = self.settings.site if isinstance(record, Effects) else RESIDUAL
        about = {
            "encoder": self.name,
            "model": self.weights["model"],
            "revision": self.weights["revision"],
            "head": self.model.head if has_head else None,
            "fast_path": has_head and self.model.runner(site) is self.model.fast_runner,
            "versions": loaded_versions(),
            "sentences_sha256": self.table_digest,
        }
        write_record(path, replace(record, about=about), digest)
