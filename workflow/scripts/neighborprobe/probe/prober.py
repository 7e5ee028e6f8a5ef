"""Bring the run files of one store and classifier up to date."""

import json
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from neighborprobe.errors import InputError
from neighborprobe.formats import runs, store
from neighborprobe.formats.files import derive_seed, file_digest, fingerprint, loaded_versions
from neighborprobe.formats.sentences import Sentences, read_sentences

if TYPE_CHECKING:
    from neighborprobe.probe.adaptive import TrainingRecipe
    from neighborprobe.probe.training import Probes

logger = logging.getLogger(__name__)

# Runs are saved a chunk at a time, so that a kill loses little. A GPU trains a chunk as one product.
RUNS_PER_CHUNK = {"cpu": 10, "cuda": 50}


@dataclass(frozen=True)
class Prober:
    """`training` comes from `Config.probe_settings`, and `code` is a digest of the code that trains."""

    classifier: str
    training: dict[str, Any]
    seed: int
    device: str
    code: str
    only_position: str | None = None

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
        if stale:
            self._train(read_sentences(table), vectors, source, stale)
        logger.info(f"{folder}: trained {len(stale)} runs, kept {len(wanted) - len(stale)}")
        return list(wanted)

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
        in_train = sentences.column("split") == "train"
        names, labels = np.unique(sentences.column("label"), return_inverse=True)
        embeddings = {key: source[key] for key in ("model", "revision", "pooling", "precision", "context")}
        common = {
            "settings": self.settings,
            "embeddings": embeddings | {"settings": json.loads(source["settings"])},
            "versions": json.loads(source.get("versions", "{}")) | loaded_versions(),
            "labels": names.tolist(),
        }
        positions = [self.only_position] if self.only_position else sentences.positions
        takes_minutes = (self.settings["device"], self.training["schedule"]) == ("cpu", "authors")
        paths, size = list(stale), 1 if takes_minutes else RUNS_PER_CHUNK[self.settings["device"]]
        title = f"{source['encoder']} layer {source['layer']} {vectors.stem}"
        recipes: dict[str, TrainingRecipe | None] = {}
        with tqdm(total=len(paths) * len(positions), desc=title, unit="probe") as bar:
            for start in range(0, len(paths), size):
                chunk = {
                    path: stale[path] | common | {"accuracy": {}, "steps": {}, "whitening": {}, "predictions": {}}
                    for path in paths[start : start + size]
                }
                for position in positions:
                    inputs = store.read_vectors(vectors, position)
                    seeds = [derive_seed(run["seed"], position) for run in chunk.values()]
                    probes = self.fit(inputs[in_train], labels[in_train], len(names), seeds, recipes.get(position))
                    recipes[position] = probes.recipe
                    predictions = probes.predict(inputs[~in_train])
                    for run, guesses, steps in zip(chunk.values(), predictions, probes.steps, strict=True):
                        run["accuracy"][position] = 100 * int((guesses == labels[~in_train]).sum()) / len(guesses)
                        run["steps"][position] = steps
                        run["whitening"][position] = probes.recipe.whitening if probes.recipe else 0.0
                        run["predictions"][position] = runs.pack_predictions(guesses)
                    bar.update(len(chunk))
                for path, run in chunk.items():
                    runs.write_run(path, run)
