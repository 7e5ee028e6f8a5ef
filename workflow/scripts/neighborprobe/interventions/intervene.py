"""Measure one language model on one task, and keep the files of its behavior, controls and effects up to date."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from neighborprobe.config.interventions import METHODS, EffectKey, Interventions, with_controls
from neighborprobe.encoders.hooked_model import RESIDUAL
from neighborprobe.errors import InputError
from neighborprobe.interventions.controls import check_swaps, compare, read_checked_pair
from neighborprobe.interventions.fast_path import FastRunner
from neighborprobe.interventions.groups import Group, Words
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.interventions.methods import Intervention, LayerVectors, TrainingData
from neighborprobe.interventions.model_on_task import ModelOnTask
from neighborprobe.interventions.patching import Change, Chunk, DiskList, Scorer, in_any
from neighborprobe.interventions.questions import NONE, SCORES, Questions, TokenizedTask
from neighborprobe.interventions.whole_texts import score_pairs, score_regions, unscored_behavior
from neighborprobe.reasons import Reason
from neighborprobe.registry import load
from neighborprobe.storage.effects import Behavior, Control, Controls, Effects, Flags, write_record
from neighborprobe.storage.manifest import Manifest
from neighborprobe.storage.sentences import Sentences, read_sentences


@dataclass
class _CleanPasses:
    """A task's clean passes at one site, which serve every method, layer and group."""

    scorer: Scorer
    # This one takes no short cut.
    plain: Scorer

    @cached_property
    def tested(self) -> DiskList[Chunk]:
        return DiskList(self.scorer.read_rows(self.scorer.task.sentences.tested))

    def of_all_rows(self) -> Iterator[Chunk]:
        """Yield the passes of all rows. With folds, all are tested, so fitting needs no pass of its own."""
        yield from self.scorer.read_rows(~self.scorer.task.sentences.tested)
        yield from self.tested

    @cached_property
    def checked_pair(self) -> Chunk:
        return read_checked_pair(self.plain)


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
        self._passes: _CleanPasses | None = None

    @cached_property
    def words(self) -> Words:
        return Words(self.sentences)

    @cached_property
    def task(self) -> TokenizedTask:
        return self.model.tokenize(self.words.table)

    def check(self) -> list[str]:
        """Return the notes that are known before any long work, and raise `InputError` for bad input."""
        if self.settings.methods:
            self.settings.check_groups([self.sentences.positions])
        if self.model.why_no_behavior:
            return [self.model.why_no_behavior]
        if self.sentences.scored != "answers":
            return []
        methods = self.settings.methods
        if methods and self.model.why_no_effects:
            return [*self.task.notes, self.model.why_no_effects]
        self._require_training(methods)
        groups = [group for name in [None, *self.settings.together] for group in self._groups(name)]
        gaps = [note for method in methods for note in self._notes_on_rows(method, groups)]
        no_sites = [note for site in self.settings.sites if methods and (note := self.model.why_no_effects_at(site))]
        return list(dict.fromkeys(self.task.notes + gaps + no_sites))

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
        """Yield the effects of each method and its control, in each layer, at the settings' sites and groups."""
        return self.effects_at(self.settings.effect_keys(methods, list(layers)))

    def effects_at(self, wanted: list[EffectKey]) -> Iterator[Effects]:
        """Yield the effects that some keys name. None depends on which others are asked for."""
        self.settings.check_groups([self.sentences.positions])
        for site, keys in itertools.groupby(wanted, key=lambda key: key.site):
            if reason := self.model.why_no_effects_at(site):
                yield from (replace(self._unmeasured(key), notes=[reason]) for key in keys)
            else:
                yield from self._effects_at_site(site, list(keys))

    def _effects_at_site(self, site: str, keys: list[EffectKey]) -> Iterator[Effects]:
        self._require_training(key.method for key in keys)
        for key in keys:
            self.model.hooked_model.locate(site, key.layer)  # refuses a layer that the model lacks
        # The passes take much room on disk, so only those of one site are kept.
        if self._passes is None or self._passes.scorer.runner.site != site:
            runners = self.model.runner(site), self.model.plain_runner(site)
            self._passes = _CleanPasses(*(Scorer(self.task, runner, self._questions) for runner in runners))
        passes = self._passes
        trained_layers = [key.layer for key in keys if METHODS[key.method].needs == "training"]
        vectors = LayerVectors(passes.scorer, passes.of_all_rows(), trained_layers)
        folds = [TrainingData(vectors, fold, self.settings, self.seed) for fold in range(self.sentences.fold_count)]
        # A group changes each of its words as that word is changed alone, so one fit serves all.
        for (method, layer), own in itertools.groupby(keys, key=lambda key: (key.method, key.layer)):
            fit = load(METHODS[method])
            by_fold = [fit(data, layer) for data in folds]
            yield from (self._measure(key, passes, by_fold) for key in own)

    @cached_property
    def _questions(self) -> Questions:
        return self.task.ask(SCORES[self.settings.score], self.task.answers)

    @cached_property
    def _scorer(self) -> Scorer:
        """A scorer for what is the same at every site, such as which words can be swapped."""
        return Scorer(self.task, self.model.plain_runner(), self._questions)

    def _groups(self, name: str | None) -> list[Group]:
        """Return the columns of a record: the one group of `together` that has this name, or else each position."""
        if name is None:
            return list(self.words.groups.values())
        return [self.words.together(name, self.settings.together[name])]

    def _unmeasured(self, key: EffectKey) -> Effects:
        """Return a record with NaN for every score and effect."""
        positions = self.sentences.positions if key.group is None else [key.group]
        before = np.full(len(self.test_rows), np.nan, dtype=np.float32)
        effect = np.full((len(self.test_rows), len(positions)), np.nan, dtype=np.float32)
        together = [] if key.group is None else self.settings.together[key.group]
        return Effects(key.method, key.layer, positions, before, effect, site=key.site, together=together)

    def _measure(self, key: EffectKey, passes: _CleanPasses, by_fold: list[Intervention]) -> Effects:
        """Apply each fold's intervention to that fold's rows, in one pass over each chunk."""
        rows, folds, groups = self.test_rows, self.sentences.folds, self._groups(key.group)
        together, swaps = [group.words for group in groups], METHODS[key.method].swaps
        scorer, plain = passes.scorer, passes.plain
        if answers := by_fold[0].answers:
            questions = self.task.ask(SCORES[self.settings.score], answers)
            scorer, plain = replace(scorer, questions=questions), replace(plain, questions=questions)

        def change(chunk: Chunk) -> Change:
            return partial(_change_by_fold, by_fold, folds[chunk.rows])

        before = np.full(len(self.sentences), np.nan, dtype=np.float32)
        effect = np.full((len(self.sentences), len(groups)), np.nan, dtype=np.float32)
        for chunk in passes.tested:
            before[chunk.rows] = scorer.clean_scores(chunk)
            effect[chunk.rows] = scorer.effects(chunk, key.layer, change(chunk), before[chunk.rows], together)
        can_change = self._can_change(groups, swaps)
        effect[~can_change] = np.nan

        record = self._unmeasured(key)
        controls = _worst_of_folds(by_fold) if key.group is None else []
        # The task's own controls check the fast path for single words of the residual stream.
        if isinstance(scorer.runner, FastRunner) and (key.site != RESIDUAL or max(map(len, together)) > 1):
            pair = passes.checked_pair
            expected = plain.effects(pair, key.layer, change(pair), plain.clean_scores(pair), together)
            expected[np.isnan(effect[pair.rows])] = np.nan
            controls += compare("fast_path", key.layer, record.positions, expected, effect[pair.rows])

        is_unfitted = (can_change & ~np.isnan(before)[:, None] & np.isnan(effect)).any(axis=0)
        notes = self.task.notes + self._notes_on_rows(key.method, groups)
        for position in itertools.compress(record.positions, is_unfitted):
            notes.append(Reason.NO_CONTRAST.note(method=key.method, position=position, layer=key.layer))
        fitted = {name: np.stack([each.fitted[name].cpu().numpy() for each in by_fold]) for name in by_fold[0].fitted}
        return replace(
            record,
            before=before[rows],
            effect=effect[rows],
            fitted_by_fold=fitted if key.group is None else {},
            controls=[each._replace(control=_name_at(each.control, key.site)) for each in controls],
            notes=notes,
            folds=folds[rows],
            can_matter=self._can_matter(scorer, key, groups, by_fold),
            unaligned=in_any(scorer.is_unaligned[rows], together) & swaps,
            same_as=self.task.same_tokens({group.name: group.words for group in groups}),
            words=self.words.table.positions if key.group is None else [],
        )

    def _can_change(self, groups: list[Group], swaps: bool) -> Flags:
        """Tell for each row and group whether it has all its positions and, for a swap, a source for every word."""
        has_word = self.task.places != NONE
        is_whole = ~in_any(~has_word, [group.positions for group in groups])
        if not swaps:
            return is_whole
        can_swap = self._scorer.can_swap(np.arange(len(self.sentences)))
        lacks_source = in_any(has_word & ~can_swap, [group.words for group in groups])
        return is_whole & ~lacks_source & ~self._has_unequal_spans(groups)

    def _has_unequal_spans(self, groups: list[Group]) -> Flags:
        """Tell for each row and group whether one of its spans has another number of words in the row's source."""
        has_word, sources = self.task.places != NONE, self.task.sources
        differs = (has_word != has_word[sources]) & (sources != NONE)[:, None]
        return in_any(differs, [group.earlier for group in groups])

    def _can_matter(self, scorer: Scorer, key: EffectKey, groups: list[Group], by_fold: list[Intervention]) -> Flags:
        """Tell for each tested row and group whether an effect is possible. No measured effect has a say in it."""
        rows, count = self.test_rows, len(self.words.table.positions)
        changes_nothing = np.array([np.broadcast_to(each.changes_nothing, count) for each in by_fold])
        is_unchanged = changes_nothing[self.sentences.folds[rows]]
        if METHODS[key.method].swaps:
            is_unchanged |= self.task.equals_source(rows, key.layer)
        # A span that is shorter than others lacks their earlier words.
        is_unchanged |= (self.task.places[rows] == NONE) & (np.arange(count) >= len(self.sentences.positions))
        return in_any(scorer.reaches_answer(rows, key.layer) & ~is_unchanged, [group.words for group in groups])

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

    def _notes_on_rows(self, method: str, groups: list[Group]) -> list[str]:
        """Return notes on the rows that a method cannot be applied or fitted to."""
        task, rows, swaps = self.task, self.test_rows, METHODS[method].swaps
        notes = task.note_rows(Reason.NO_PAIR, rows[task.sources[rows] == NONE]) if swaps else []
        is_empty = in_any(task.places[rows] == NONE, [group.positions for group in groups])
        is_unequal = self._has_unequal_spans(groups)[rows] & swaps
        is_unaligned = in_any(self._scorer.is_unaligned, [group.words for group in groups])
        for j, group in enumerate(groups):
            notes += task.note_rows(Reason.EMPTY_POSITION, rows[is_empty[:, j]], position=group.name)
            notes += task.note_rows(Reason.UNEQUAL_SPANS, rows[is_unequal[:, j]], position=group.name)
            notes += task.note_rows(Reason.UNALIGNED, np.flatnonzero(is_unaligned[:, j]), position=group.name)
        return notes


def _name_at(control: str, site: str) -> str:
    return control if site == RESIDUAL else f"{control}_{site}"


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
class Intervener(ModelOnTask):
    """Keeps the files of one encoder's behavior and effects on one task up to date, by running an `Experiment`."""

    settings: Interventions = field(default_factory=Interventions)
    seed: int = 0

    @cached_property
    def experiment(self) -> Experiment:
        experiment = Experiment(self.model, read_sentences(self.table), self.settings, self.seed)
        self.warn(experiment.check())
        return experiment

    def update_behavior(self, manifest: Manifest, folder: Path) -> list[Path]:
        """Make sure of `{folder}/behavior.npz`, and return that path."""
        return self._update_one(manifest, folder, "behavior", Experiment.behavior)

    def update_effects(self, manifest: Manifest, folder: Path) -> list[Path]:
        """Make sure of `{folder}/controls.npz` and of each record's file under `folder`, and return those paths."""
        settings, cells, digests = self.settings, {}, {}
        keys = settings.effect_keys(settings.methods, self.model.intervened_layers)
        # The tables follow the files' order.
        methods = with_controls(settings.methods)
        for key in sorted(keys, key=lambda key: (settings.sites.index(key.site), methods.index(key.method))):
            members = None if key.group is None else settings.together[key.group]
            cells[folder / key.path] = key
            digests[folder / key.path] = self.fingerprint(key, members, settings.settings_of(key.method), self.seed)
        controls = self._update_one(manifest, folder, "controls", Experiment.controls)

        def intervene(stale: list[Path]) -> None:
            records = self.experiment.effects_at([cells[path] for path in stale])
            progress = tqdm(records, f"{self.name} {self.table.stem}", len(stale), unit="layer")
            for path, effects in zip(stale, progress, strict=True):
                self._write(path, effects, digests[path])

        return controls + manifest.refresh(digests, intervene)

    def _update_one(
        self, manifest: Manifest, folder: Path, name: str, measure: Callable[[Experiment], Behavior | Controls]
    ) -> list[Path]:
        path, digest = folder / f"{name}.npz", self.fingerprint(name)
        return manifest.refresh({path: digest}, lambda _: self._write(path, measure(self.experiment), digest))

    def _write(self, path: Path, record: Behavior | Effects | Controls, digest: str) -> None:
        has_head = not self.model.why_no_behavior
        site = record.site if isinstance(record, Effects) else RESIDUAL
        about = self.about() | {
            "head": self.model.head if has_head else None,
            "fast_path": has_head and isinstance(self.model.runner(site), FastRunner),
        }
        write_record(path, replace(record, about=about), digest)
