"""Measure one language model on one task, and keep the files of its behavior, controls and effects up to date."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from neighborprobe.config.interventions import METHODS, Interventions, with_controls
from neighborprobe.encoders.embed import INCIDENTAL
from neighborprobe.encoders.hooked_model import RESIDUAL
from neighborprobe.errors import InputError
from neighborprobe.interventions.controls import check_swaps
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.interventions.methods import Intervention, TrainingData
from neighborprobe.interventions.patching import Chunk, DiskList, Scorer
from neighborprobe.interventions.questions import NONE, SCORES, TokenizedTask, training_mask
from neighborprobe.reasons import Reason
from neighborprobe.registry import load
from neighborprobe.storage.effects import Behavior, Controls, Effects, Values, write_record
from neighborprobe.storage.files import file_digest, fingerprint, loaded_versions
from neighborprobe.storage.manifest import Manifest
from neighborprobe.storage.sentences import Sentences, read_sentences

logger = logging.getLogger(__name__)

# The keys of a definition on which neither behavior nor effects depend.
UNUSED_KEYS = (*INCIDENTAL, "precision", "pooling")
# A model with less accuracy than this is not shown to do its task.
NEAR_CHANCE = 0.6


class Experiment:
    """Measures one language model on one task: its behavior, the controls, and the effects of interventions.

    It writes no file. Whatever cannot be measured is NaN in the records that it gives, and their notes say why.
    """

    def __init__(self, model: LanguageModel, sentences: Sentences, settings: Interventions, seed: int) -> None:
        missing = sorted({"label", "expected", "foil", "pair"} - set(sentences.columns))
        if missing:
            raise InputError(
                f"{sentences.source} has no column `{missing[0]}`. Give the task expected words and foils."
            )
        self.model, self.sentences, self.settings, self.seed = model, sentences, settings, seed
        self.test_rows = np.flatnonzero(~training_mask(sentences))

    @cached_property
    def task(self) -> TokenizedTask:
        return TokenizedTask(self.sentences, self.model.encoder)

    def check(self) -> list[str]:
        """Return the notes that are known before any long work, and raise `InputError` for bad input."""
        if self.model.why_no_behavior:
            return [self.model.why_no_behavior]
        methods = self.settings.methods
        if methods and self.model.why_no_effects:
            return [*self.task.notes, self.model.why_no_effects]
        self._require_training(methods)
        gaps = [note for method in methods for note in self._notes_on_rows(method)]
        return list(dict.fromkeys(self.task.notes + gaps))

    def behavior(self) -> Behavior:
        """Return the log-odds of every row."""
        log_odds = np.full(len(self.sentences), np.nan, dtype=np.float32)
        if self.model.why_no_behavior:
            return Behavior(log_odds, [self.model.why_no_behavior])
        scorer = Scorer(self.task, self.model.runner(), self.task.log_odds)
        for train in (True, False):
            for chunk in scorer.read_split(train):
                log_odds[chunk.rows] = scorer.clean_scores(chunk)
        rows = self.test_rows
        return Behavior(log_odds, self.task.notes + near_chance(log_odds[rows], self.task.labels[rows]))

    def controls(self) -> Controls:
        """Return the controls that are the same whichever methods and layers are chosen."""
        if self.model.why_no_effects:
            return Controls([], [self.model.why_no_effects])
        controls = check_swaps(self.model, self.task)
        if any(each.control == "whole_preference" for each in controls):
            return Controls(controls)
        return Controls(controls, [Reason.NO_MINIMAL_PAIR.note()])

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
        data = TrainingData(self._scorer, self.settings, self.seed, trained_layers)
        for method, layer in wanted:
            fit = load(METHODS[method])
            yield self._measure(method, layer, fit(data, layer))

    @cached_property
    def _scorer(self) -> Scorer:
        questions = self.task.ask(SCORES[self.settings.score], self.task.answers)
        return Scorer(self.task, self.model.runner(self.settings.site), questions)

    @cached_property
    def _test_chunks(self) -> DiskList[Chunk]:
        """The clean passes of the test rows, which serve every method and layer."""
        return DiskList(self._scorer.read_split(train=False))

    def _measure(self, method: str, layer: int, intervention: Intervention) -> Effects:
        scorer = self._scorer
        if intervention.answers:
            scorer = replace(scorer, questions=self.task.ask(SCORES[self.settings.score], intervention.answers))
        before, effect = self._unmeasured(len(self.sentences))
        for chunk in self._test_chunks:
            before[chunk.rows] = scorer.clean_scores(chunk)
            effect[chunk.rows] = scorer.effects(chunk, layer, intervention.change, before[chunk.rows])
        before, effect = before[self.test_rows], effect[self.test_rows]
        notes = self.task.notes + self._notes_on_rows(method) + self._notes_on_fitting(method, layer, before, effect)
        if not intervention.answers:
            notes += near_chance(before, self.task.labels[self.test_rows])
        fitted = {name: values.cpu().numpy() for name, values in intervention.fitted.items()}
        return Effects(method, layer, self.sentences.positions, before, effect, fitted, intervention.controls, notes)

    def _unmeasured(self, rows: int) -> tuple[Values, Values]:
        """Return arrays of NaN for the scores (rows,) and the effects (rows, positions)."""
        effect = np.full((rows, len(self.sentences.positions)), np.nan, dtype=np.float32)
        return np.full(rows, np.nan, dtype=np.float32), effect

    def _require_training(self, methods: Iterable[str]) -> None:
        source = self.sentences.source
        for method in methods:
            needs = METHODS[method].needs
            if needs != "nothing" and not 0 < self.task.rank < self.model.encoder.width:
                raise InputError(
                    f"{source}: `{method}` needs two labels or more, and fewer than a vector has dimensions."
                )
            if needs == "training" and not self.task.is_train.any():
                raise InputError(f"{source}: `{method}` is fitted to training rows. Add some, with `split` train.")

    def _notes_on_rows(self, method: str) -> list[str]:
        """Return notes on the test rows that a method cannot be applied to."""
        task, rows = self.task, self.test_rows
        notes = []
        if METHODS[method].swaps:
            notes += task.note_rows(Reason.NO_PAIR, rows[task.sources[rows] == NONE])
        for position, places in zip(self.sentences.positions, task.places[rows].T, strict=True):
            notes += task.note_rows(Reason.EMPTY_POSITION, rows[places == NONE], position=position)
        return notes

    def _notes_on_fitting(self, method: str, layer: int, before: Values, effect: Values) -> list[str]:
        """Return notes on the positions at which a test row's effect is missing for want of a direction or eraser."""
        task, rows = self.task, self.test_rows
        has_vectors = task.can_swap(rows) if METHODS[method].swaps else task.places[rows] != NONE
        is_missing = has_vectors & ~np.isnan(before)[:, None] & np.isnan(effect)
        return [
            Reason.NO_CONTRAST.note(method=method, position=position, layer=layer)
            for j, position in enumerate(self.sentences.positions)
            if is_missing[:, j].any()
        ]


def near_chance(log_odds: Values, labels: NDArray[np.integer]) -> list[str]:
    """Return a note if these test rows do not show that the model can do the task."""
    from scipy.stats import binomtest

    is_scored = ~np.isnan(log_odds)
    if not is_scored.any():
        return []
    is_right, labels = log_odds[is_scored] > 0, labels[is_scored]
    test = binomtest(int(is_right.sum()), len(is_right), alternative="greater")
    # With unequal labels, always giving the commonest answer would score well.
    balanced = np.mean([is_right[labels == label].mean() for label in np.unique(labels)])
    if min(test.statistic, balanced) >= NEAR_CHANCE and test.pvalue < 0.05:
        return []
    by_label = f" ({balanced:.0%} as a mean over labels)" if abs(balanced - test.statistic) >= 0.01 else ""
    return [Reason.NEAR_CHANCE.note(share=test.statistic, sentences=len(is_right), by_label=by_label)]


@dataclass(frozen=True)
class Intervener:
    """Keeps the files of one encoder's behavior and effects on one task up to date, by running an `Experiment`.

    The model is loaded once, and only if a file must be made.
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
        # Listed layers are known without opening the model.
        chosen = self.definition["layers"]
        layers = self.model.selected_layers if isinstance(chosen, str) else sorted(chosen)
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
