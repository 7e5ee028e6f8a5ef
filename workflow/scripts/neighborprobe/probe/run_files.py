"""Bring the run files of some stores and one classifier up to date, one store to a core.

Run n is tested on fold n modulo the number of folds, and sees nothing but that fold's training rows.

torch takes seconds to import and many jobs find nothing to do, so it is imported only when a probe is trained.
"""

import json
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from neighborprobe.encoders.devices import choose_device, choose_precision
from neighborprobe.errors import InputError
from neighborprobe.storage.embeddings import read_attributes, read_vectors
from neighborprobe.storage.files import derive_seed, file_digest, fingerprint, loaded_versions
from neighborprobe.storage.manifest import Manifest
from neighborprobe.storage.runs import (
    FOLDED_RUN_FORMAT,
    GAPPED_RUN_FORMAT,
    NO_ANSWER,
    RUN_FORMAT,
    Weights,
    embeddings_of,
    fold_of,
    has_probe,
    has_weights,
    pack_predictions,
    predicted_numbers,
    read_run,
    score,
    weights_file,
    write_run,
    write_weights,
)
from neighborprobe.storage.sentences import Sentences, read_sentences

if TYPE_CHECKING:
    from neighborprobe.probe.schedules import TrainingRecipe
    from neighborprobe.probe.training import Probes, ProbeSettings

logger = logging.getLogger(__name__)

# A fold's runs are saved a chunk at a time, so that a kill loses little. A GPU trains a chunk as one product.
RUNS_PER_CHUNK = {"cpu": 10, "cuda": 50}

Run = dict[str, Any]
StoreFunction = Callable[[Path], list[Path]]  # from a store to its runs and weights


@dataclass(frozen=True)
class Prober:
    """Trains the probes of one classifier with a study's settings, and keeps their run files up to date."""

    classifier: str
    training: dict[str, Any]  # from `Config.probe_settings`
    seed: int
    device: str
    code: str  # a digest of the code that trains
    only_position: str | None = None
    kept_positions: Sequence[str] = ()  # where the probes' weights are saved

    @cached_property
    def settings(self) -> "ProbeSettings":
        """`training`, with the device and precision that this machine gives."""
        from neighborprobe.probe.training import ProbeSettings

        device = choose_device(self.device)
        precision = choose_precision(self.training["precision"], device)
        return replace(ProbeSettings(**self.training), device=device.type, precision=precision)

    def cell(self, task: str, source: dict[str, Any]) -> dict[str, Any]:
        """Return the keys that name the probes of one store, whose attributes are `source`."""
        return {"task": task, "encoder": source["encoder"], "layer": source["layer"], "classifier": self.classifier}

    def fit(
        self,
        vectors: np.ndarray,
        labels: np.ndarray,
        classes: int,
        seeds: list[int],
        recipe: "TrainingRecipe | None" = None,
    ) -> "Probes":
        """Train one probe for each seed on any vectors, and write nothing."""
        from neighborprobe.probe.training import Trainer

        return Trainer(vectors, labels, classes, self.settings, recipe).train(seeds)

    def choose_recipe(
        self, vectors: np.ndarray, labels: np.ndarray, held_out: np.ndarray, classes: int
    ) -> "TrainingRecipe | None":
        """Return the recipe that does best on the rows marked `held_out`, or None if the schedule has no recipes."""
        from neighborprobe.probe.training import choose_recipe

        if self.settings.schedule != "adaptive":
            return None
        return choose_recipe(vectors, labels, held_out, classes, self.settings)

    def repeat(self, sentences: Sentences, store: Path, run: Run, position: str) -> tuple[Weights, np.ndarray]:
        """Train a finished run's probe again from its seed. Return its weights and its answers for its fold."""
        probes, (answers,) = PositionTrainer(self, sentences, store, fold_of(run), position).train([run])
        return next(probes.weights()), answers

    def update_runs(
        self, manifest: Manifest, table: str | Path, store: Path, numbers: list[int], folder: Path
    ) -> list[Path]:
        """Make sure of `{folder}/run-{n}.json` for each of `numbers`, and of their weights. Return the run files."""
        source = read_attributes(store)
        if source["sentences_sha256"] != file_digest(table):
            raise InputError(f"{store} was not made from {table}. Delete it and run the workflow again.")
        cell = self.cell(Path(table).stem, source)
        runs = {}
        for number in numbers:
            seed = derive_seed(self.seed, cell, number)
            digest = fingerprint(source["fingerprint"], seed, self.training, self.code)
            runs[folder / f"run-{number}.json"] = cell | {"run": number, "seed": seed, "fingerprint": digest}

        def train(stale: list[Path]) -> None:
            self._write_runs(read_sentences(table), store, source, {path: runs[path] for path in stale})

        wanted = {path: str(run["fingerprint"]) for path, run in runs.items()}
        manifest.refresh(wanted, train)
        if self.kept_positions and (differing := self._add_weights(read_sentences(table), store, list(runs))):
            for path in differing:
                manifest.delete(path)
            manifest.refresh(wanted, train)
        return list(runs)

    def _write_runs(self, sentences: Sentences, store: Path, source: dict[str, Any], runs: dict[Path, Run]) -> None:
        common = {
            "format_version": RUN_FORMAT if sentences.present.all() else GAPPED_RUN_FORMAT,
            # The keys keep the order that they have in the config.
            "settings": self.training | asdict(self.settings),
            "embeddings": embeddings_of(source),
            "versions": json.loads(source.get("versions", "{}")) | loaded_versions(),
            "labels": np.unique(sentences.column("label")).tolist(),
        }
        if (folds := sentences.fold_count) > 1:
            common["format_version"] = FOLDED_RUN_FORMAT
            table = {"folds": folds, "sentences_sha256": source["sentences_sha256"]}
            runs = {path: run | {"fold": run["run"] % folds} | table for path, run in runs.items()}
        positions = [self.only_position] if self.only_position else sentences.positions
        title = f"{source['encoder']} layer {source['layer']} {store.stem}"
        with tqdm(total=len(runs) * len(positions), desc=title, unit="probe") as bar:
            for fold, chunks in self._chunks_by_fold(runs):
                trainer_at: Callable[[str], PositionTrainer] = partial(PositionTrainer, self, sentences, store, fold)
                # With one chunk, no position's vectors need to stay in memory.
                if len(chunks) > 1:
                    trainer_at = cache(trainer_at)
                for paths in chunks:
                    chunk: dict[Path, Run] = {
                        path: runs[path] | common | {"accuracy": {}, "steps": {}, "whitening": {}, "predictions": {}}
                        for path in paths
                    }
                    for position in positions:
                        self._add_position(chunk, trainer_at(position))
                        bar.update(len(chunk))
                    for path, run in chunk.items():
                        write_run(path, run)

    def _add_position(self, runs: dict[Path, Run], trainer: "PositionTrainer") -> None:
        """Train the runs' probes at one position, enter the results in the runs, and save any weights that are kept."""
        position = trainer.position
        if not trainer.can_train:
            for run in runs.values():
                run["accuracy"][position], run["steps"][position], run["whitening"][position] = np.nan, None, None
                run["predictions"][position] = pack_predictions(np.full(len(trainer.test_labels), NO_ANSWER))
            return
        probes, answers = trainer.train(runs.values())
        for run, own, steps in zip(runs.values(), answers, probes.steps, strict=True):
            run["accuracy"][position] = score(own, trainer.test_labels)
            run["steps"][position] = steps
            run["whitening"][position] = probes.recipe.whitening if probes.recipe else 0.0
            run["predictions"][position] = pack_predictions(own)
        if position in self.kept_positions:
            for (path, run), weights in zip(runs.items(), probes.weights(), strict=True):
                write_weights(path, run, position, weights)

    def _add_weights(self, sentences: Sentences, store: Path, run_files: list[Path]) -> list[Path]:
        """Repeat from their seeds the probes whose weights were not kept, and return the runs that came out otherwise.

        The manifest cannot say which weights are current: they must match a run's answers, not just its fingerprint.
        """
        runs, differing = {path: read_run(path) for path in run_files}, set()
        for position in self.kept_positions:
            lacking = {
                path: run
                for path, run in runs.items()
                if has_probe(run, position) and not has_weights(path, run, position)
            }
            for fold, chunks in self._chunks_by_fold(lacking):
                trainer = PositionTrainer(self, sentences, store, fold, position)
                for paths in chunks:
                    probes, answers = trainer.train([runs[path] for path in paths])
                    for path, own, weights in zip(paths, answers, probes.weights(), strict=True):
                        if np.array_equal(own, predicted_numbers(runs[path], position)):
                            write_weights(path, runs[path], position, weights)
                        else:
                            differing.add(path)
                    logger.info(f"{paths[0].parent}: repeated {len(paths)} probes at '{position}' for their weights")
        if differing:
            logger.warning(
                f"{min(differing).parent}: {len(differing)} runs do not repeat on this machine or device, and transfer "
                "needs their weights. They are trained again, so their accuracies may change a little."
            )
        return sorted(differing)

    def _chunks_by_fold(self, runs: Mapping[Path, Run]) -> Iterator[tuple[int, list[list[Path]]]]:
        """Yield each fold that some of these runs have, with those runs' paths in chunks."""
        for fold in sorted(set(map(fold_of, runs.values()))):
            paths = [path for path, run in runs.items() if fold_of(run) == fold]
            takes_minutes = self.settings.device == "cpu" and self.settings.schedule == "authors"
            size = 1 if takes_minutes else RUNS_PER_CHUNK[self.settings.device]
            yield fold, [paths[start : start + size] for start in range(0, len(paths), size)]


class PositionTrainer:
    """Trains probes on one position of a store, and tests them on one fold.

    Sentences that lack the position are left out. It uses one thread, so that no number depends on the job's cores.

    Attributes:
        can_train: Whether any of the fold's training sentences has the position.
        test_labels: The label number of each row of the fold.
    """

    def __init__(self, prober: Prober, sentences: Sentences, store: Path, fold: int, position: str) -> None:
        from neighborprobe.probe.training import Trainer, on_threads

        in_fold = sentences.folds == fold
        present = sentences.present[:, sentences.positions.index(position)]
        train, test = present & sentences.training_rows(fold), present & in_fold
        # Among several folds, one may well lack a rare position.
        if sentences.fold_count == 1 and not (train.any() and test.any()):
            split = "test" if train.any() else "training"
            raise InputError(
                f"{sentences.source}: no {split} sentence has a word at '{position}'. Remove the position."
            )
        names, labels = np.unique(sentences.column("label"), return_inverse=True)
        vectors = read_vectors(store, position)
        self.position, self.can_train, self.test_labels = position, bool(train.any()), labels[in_fold]
        self._test_vectors, self._has_answer = vectors[test], present[in_fold]
        if self.can_train:
            with on_threads(1):
                self._trainer = Trainer(
                    vectors[train], labels[train], len(names), prober.settings, is_one_of_folds=sentences.fold_count > 1
                )

    def train(self, runs: Collection[Run]) -> tuple["Probes", np.ndarray]:
        """Return the runs' probes, and their answers of shape (runs, the fold's rows)."""
        from neighborprobe.probe.training import on_threads

        answers = np.full((len(runs), len(self._has_answer)), NO_ANSWER)
        with on_threads(1):
            probes = self._trainer.train([derive_seed(run["seed"], self.position) for run in runs])
            if self._has_answer.any():
                answers[:, self._has_answer] = probes.predict(self._test_vectors)
        return probes, answers


def probe_stores(
    manifest: Manifest,
    probers: Mapping[str, Prober],
    tables: Mapping[str, Path],
    stores: Sequence[Path],
    encoder: str,
    numbers: list[int],
    cores: int,
) -> dict[str, list[Path]]:
    """Bring the runs of an encoder's stores up to date, one store to a core. Return each task's runs and weights.

    `probers` and the sentence `tables` are by task. The stores of other tasks are passed over.
    """
    stores = [store for store in stores if store.stem in tables]

    def probe(store: Path) -> list[Path]:
        task, layer, prober = store.stem, store.parent.name, probers[store.stem]
        folder = manifest.outdir / "probes" / task / encoder / layer / prober.classifier
        runs = prober.update_runs(manifest, tables[task], store, numbers, folder)
        weights = (weights_file(run, position) for run in runs for position in prober.kept_positions)
        # A run has no weights at a position where it has no probe.
        return [*runs, *filter(Path.is_file, weights)]

    files: dict[str, list[Path]] = {task: [] for task in tables}
    for store, own in zip(stores, _map_in_processes(probe, stores, cores), strict=True):
        files[store.stem] += own
    return files


# What a worker does with each store. It inherits this when it is forked, so the function is never pickled.
_work: StoreFunction


def _map_in_processes(work: StoreFunction, stores: list[Path], cores: int) -> list[list[Path]]:
    """Return `work(store)` for each store. Call this before torch has computed: its threads survive no fork."""
    count = min(cores, len(stores))
    if count < 2:
        return list(map(work, stores))
    try:
        # A spawned process would run the job's script again.
        with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start_worker, (work,)) as pool:
            return list(pool.map(_do_work, stores))
    except BrokenExecutor:
        raise InputError(
            f"One of a job's {count} processes was killed, perhaps for lack of memory. "
            "Run again with fewer `--cores`: finished files are kept."
        ) from None


def _start_worker(work: StoreFunction) -> None:
    global _work
    _work = work
    # The pool would take an interrupt for the failure of one store, and start the next.
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A worker that outlived its job would wait for work forever, and hold the job's streams open.
    threading.Thread(target=_end_after, args=[multiprocessing.parent_process()], daemon=True).start()


def _do_work(store: Path) -> list[Path]:
    return _work(store)


def _end_after(process: multiprocessing.process.BaseProcess) -> None:
    process.join()
    os._exit(1)
