"""Bring the run files of one store and classifier up to date."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from neighborprobe import runs, store
from neighborprobe.errors import InputError
from neighborprobe.files import derive_seed, file_digest, fingerprint
from neighborprobe.sentences import Sentences, read_sentences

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

    def update_runs(self, table: str | Path, vectors: Path, numbers: list[int], folder: Path) -> list[Path]:
        """Make sure of `{folder}/run-{n}.json` for each of `numbers`, and return those paths."""
        source = store.read_attributes(vectors)
        if source["sentences_sha256"] != file_digest(table):
            raise InputError(f"{vectors} was not made from {table}. Delete it and run the workflow again.")
        cell = {
            "task": Path(table).stem,
            "encoder": source["encoder"],
            "layer": source["layer"],
            "classifier": self.classifier,
        }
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

    def _train(self, sentences: Sentences, vectors: Path, source: dict[str, Any], stale: dict[Path, Any]) -> None:
        # Imported here because torch takes seconds to load, and many jobs find nothing to do.
        from neighborprobe.hardware import choose_device, choose_precision
        from neighborprobe.probe import train_probes

        device = choose_device(self.device)
        training: dict[str, Any] = self.training | {
            "device": device.type,
            "precision": choose_precision(self.training["precision"], device),
        }
        in_train = sentences.column("split") == "train"
        names, labels = np.unique(sentences.column("label"), return_inverse=True)
        described = {key: source[key] for key in ("model", "revision", "pooling", "precision", "context")}
        paths, size = list(stale), RUNS_PER_CHUNK[device.type]
        title = f"{source['encoder']} layer {source['layer']} {vectors.stem}"
        with tqdm(total=len(paths) * len(sentences.positions), desc=title, unit="probe") as bar:
            for start in range(0, len(paths), size):
                chunk = paths[start : start + size]
                found: dict[Path, dict[str, Any]] = {
                    path: {"accuracy": {}, "steps": {}, "predictions": {}} for path in chunk
                }
                for position in sentences.positions:
                    inputs = store.read_vectors(vectors, position)
                    seeds = [derive_seed(stale[path]["seed"], position) for path in chunk]
                    probes = train_probes(
                        inputs[in_train], labels[in_train], classes=len(names), seeds=seeds, **training
                    )
                    for path, guesses, steps in zip(
                        chunk, probes.predict(inputs[~in_train]), probes.steps, strict=True
                    ):
                        found[path]["accuracy"][position] = (
                            100 * int((guesses == labels[~in_train]).sum()) / len(guesses)
                        )
                        found[path]["steps"][position] = steps
                        found[path]["predictions"][position] = runs.pack_predictions(guesses)
                    bar.update(len(chunk))
                for path in chunk:
                    common = {"settings": training, "embeddings": described, "labels": names.tolist()}
                    runs.write_run(path, stale[path] | common | found[path])
