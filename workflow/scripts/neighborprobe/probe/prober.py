"""Bring the run files of one store and classifier up to date."""

import json
import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from neighborprobe.errors import InputError
from neighborprobe.formats import runs, store
from neighborprobe.formats.files import derive_seed, file_digest, fingerprint, loaded_versions
from neighborprobe.formats.sentences import Sentences, read_sentences
from neighborprobe.formats.weights import has_weights, write_weights

if TYPE_CHECKING:
    from neighborprobe.probe.adaptive import TrainingRecipe
    from neighborprobe.probe.training import Probes

logger = logging.getLogger(__name__)

# Runs are saved a chunk at a time, so that a kill loses little. A GPU trains a chunk as one product.
RUNS_PER_CHUNK = {"cpu": 10, "cuda": 50}
# From some runs to their probes at one position, and their answers, of shape (runs, test sentences).
Fitter = Callable[[Collection[Any]], tuple["Probes", np.ndarray]]


@dataclass(frozen=True)
class Prober:
    """`training` comes from `Config.probe_settings`, and `code` is a digest of the code that trains.

    The probes' weights are saved at the `kept_positions`.
    """

    classifier: str
    training: dict[str, Any]
    seed: int
    device: str
    code: str
    only_position: str | None = None
    kept_positions: tuple[str, ...] = ()
    threads: int | None = None

    def update_runs(self, table: str | Path, vectors: Path, numbers: list[int], folder: Path) -> list[Path]:
        """Make sure of `{folder}/run-{n}.json` for each of `numbers`, and return those paths."""
        source = store.read_attributes(vectors)
        if source["sentences_sha256"] != file_digest(table):
            raise InputError(f"{vectors} was not made from {table}. Delete it and run the workflow again.")
        cell = self.cell(Path(table).stem, source)
        wanted = {}
        for number in numbers:
            seed = derive_seed(self.seed, cell, number)
            digest = fingerprint(source["fingerprint"], seed, self.training, self.code)
            wanted[folder / f"run-{number}.json"] = cell | {
                "run": number,
                "seed": seed,
                "fingerprint": digest,
            }
        stale = {path: run for path, run in wanted.items() if not runs.is_current(path, str(run["fingerprint"]))}
        if self.kept_positions:
            finished = {path: runs.read_run(path) for path in wanted if path not in stale}
            stale |= {path: wanted[path] for path in self._recover_weights(read_sentences(table), vectors, finished)}
        if stale:
            self._train(read_sentences(table), vectors, source, stale)
        logger.info(f"{folder}: trained {len(stale)} runs, kept {len(wanted) - len(stale)}")
        return list(wanted)

    def update_layer(self, table: str | Path, numbers: list[int], folder: str | Path, vectors: Path) -> list[Path]:
        """As `update_runs`, under the folder of a task and encoder."""
        return self.update_runs(table, vectors, numbers, Path(folder, vectors.parent.name, self.classifier))

    def cell(self, task: str, source: dict[str, Any]) -> dict[str, Any]:
        return {"task": task, "encoder": source["encoder"], "layer": source["layer"], "classifier": self.classifier}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """`training`, with the device and precision that this machine gives."""
        # Imported here because torch takes seconds to load, and many jobs find nothing to do.
        from neighborprobe.encoders.hardware import choose_device, choose_precision

        device = choose_device(self.device)
        return self.training | {
            "device": device.type,
            "precision": choose_precision(self.training["precision"], device),
        }

    def fit(
        self,
        vectors: np.ndarray,
        labels: np.ndarray,
        classes: int,
        seeds: list[int],
        recipe: "TrainingRecipe | None" = None,
    ) -> "Probes":
        from neighborprobe.probe.training import train_probes

        return train_probes(vectors, labels, classes=classes, seeds=seeds, recipe=recipe, **self.settings)

    def _train(self, sentences: Sentences, vectors: Path, source: dict[str, Any], stale: dict[Path, Any]) -> None:
        names, labels = np.unique(sentences.column("label"), return_inverse=True)
        tested = labels[sentences.column("split") != "train"]
        common = {
            "format_version": runs.FORMAT_VERSION if sentences.present.all() else runs.GAPPED_VERSION,
            "settings": self.settings,
            "embeddings": runs.embeddings_of(source),
            "versions": json.loads(source.get("versions", "{}")) | loaded_versions(),
            "labels": names.tolist(),
        }
        positions = [self.only_position] if self.only_position else sentences.positions
        title = f"{source['encoder']} layer {source['layer']} {vectors.stem}"
        chunks = list(self._chunks(list(stale)))
        fitter = partial(self.fitter, sentences, vectors)
        # With one chunk, no position's vectors need to stay in memory.
        fitter_at = cache(fitter) if len(chunks) > 1 else fitter
        with tqdm(total=len(stale) * len(positions), desc=title, unit="probe") as bar:
            for paths in chunks:
                chunk = {
                    path: stale[path] | common | {"accuracy": {}, "steps": {}, "whitening": {}, "predictions": {}}
                    for path in paths
                }
                for position in positions:
                    probes, answers = fitter_at(position)(chunk.values())
                    for run, guesses, steps in zip(chunk.values(), answers, probes.steps, strict=True):
                        run["accuracy"][position] = runs.score(guesses, tested)
                        run["steps"][position] = steps
                        run["whitening"][position] = probes.recipe.whitening if probes.recipe else 0.0
                        run["predictions"][position] = runs.pack_predictions(guesses)
                    if position in self.kept_positions:
                        for (path, run), weights in zip(chunk.items(), probes.weights(), strict=True):
                            write_weights(path, run, position, weights)
                    bar.update(len(chunk))
                for path, run in chunk.items():
                    runs.write_run(path, run)

    def _recover_weights(self, sentences: Sentences, vectors: Path, finished: dict[Path, Any]) -> list[Path]:
        """Repeat from their seeds the probes whose weights were not kept. Returns the runs that came out otherwise."""
        differing = set()
        for position in self.kept_positions:
            fitter = cache(partial(self.fitter, sentences, vectors, position))
            for paths in self._chunks([path for path, run in finished.items() if not has_weights(path, run, position)]):
                chunk = {path: finished[path] for path in paths}
                probes, answers = fitter()(chunk.values())
                for (path, run), guesses, weights in zip(chunk.items(), answers, probes.weights(), strict=True):
                    if np.array_equal(guesses, runs.predicted_numbers(run, position)):
                        write_weights(path, run, position, weights)
                    else:
                        differing.add(path)
                logger.info(f"{paths[0].parent}: repeated {len(paths)} probes at '{position}' for their weights")
        if differing:
            logger.warning(
                f"{min(differing).parent}: {len(differing)} runs do not repeat on this machine or device, and transfer "
                "needs their weights. They are trained again, so their accuracies may change a little."
            )
        return sorted(differing)

    def _chunks(self, paths: list[Path]) -> Iterator[list[Path]]:
        if paths:
            takes_minutes = (self.settings["device"], self.training["schedule"]) == ("cpu", "authors")
            size = 1 if takes_minutes else RUNS_PER_CHUNK[self.settings["device"]]
            yield from (paths[start : start + size] for start in range(0, len(paths), size))

    def fitter(self, sentences: Sentences, vectors: Path, position: str) -> Fitter:
        from neighborprobe.probe.training import Trainer, on_threads

        in_train = sentences.column("split") == "train"
        present = sentences.present[:, sentences.positions.index(position)]
        train, test = present & in_train, present & ~in_train
        if not (train.any() and test.any()):
            split = "test" if train.any() else "training"
            raise InputError(
                f"{sentences.source}: no {split} sentence has a word at '{position}'. Remove the position."
            )
        names, labels = np.unique(sentences.column("label"), return_inverse=True)
        inputs = store.read_vectors(vectors, position)
        with on_threads(self.threads):
            trainer = Trainer(inputs[train], labels[train], classes=len(names), **self.settings)
        tested = inputs[test]

        def fit(own_runs: Collection[Any]) -> tuple["Probes", np.ndarray]:
            answers = np.full((len(own_runs), len(labels)), runs.NO_ANSWER)
            with on_threads(self.threads):
                probes = trainer.train([derive_seed(run["seed"], position) for run in own_runs])
                answers[:, test] = probes.predict(tested)
            return probes, answers[:, ~in_train]

        return fit
