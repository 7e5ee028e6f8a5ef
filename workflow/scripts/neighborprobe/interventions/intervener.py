"""Bring the files of behavior and effects up to date, loading the model once, and only if needed."""

import logging
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tqdm import tqdm

from neighborprobe.encoders.embedding import INCIDENTAL
from neighborprobe.formats.effects import Behavior, Controls, Effects, is_current, write_record
from neighborprobe.formats.files import file_digest, fingerprint, loaded_versions
from neighborprobe.formats.sentences import read_sentences
from neighborprobe.interventions.examiner import Examiner
from neighborprobe.interventions.task import Task, with_controls

logger = logging.getLogger(__name__)


class Intervener:
    """As `Embedder`. `settings` is the config's `interventions` section."""

    def __init__(
        self,
        name: str,
        definition: dict[str, Any],
        weights: dict[str, Any],
        device: str,
        code: str,
        seed: int,
        settings: dict[str, Any],
    ) -> None:
        self.name, self.definition, self.weights, self.device = name, definition, weights, device
        self.code, self.seed, self.settings = code, seed, settings
        self._latest: tuple[str, Task] | None = None

    @cached_property
    def examiner(self) -> Examiner:
        return Examiner(self.definition | self.weights["paths"], self.device, self.name)

    def update_behavior(self, table: str | Path, path: str | Path) -> Path:
        if not is_current(path, digest := self._fingerprint(table, "behavior")):
            self._write(path, self._task(table).behavior(), table, digest)
        return Path(path)

    def update_controls(self, table: str | Path, path: str | Path) -> Path:
        if not is_current(path, digest := self._fingerprint(table, "controls")):
            self._write(path, self._task(table).controls(), table, digest)
        return Path(path)

    def update_effects(self, table: str | Path, folder: str | Path, methods: list[str] | None = None) -> list[Path]:
        """Make sure of `{folder}/{method}/layer-{L}.npz` at the definition's layers, and return those paths."""
        wish = self.definition["layers"]
        layers = self.examiner.selected_layers if isinstance(wish, str) else sorted(wish)
        files: dict[tuple[str, int], tuple[Path, str]] = {}
        for method in with_controls(self.settings["methods"] if methods is None else methods):
            # A method's settings start with its name.
            own = {key: value for key, value in self.settings.items() if key.split("_")[0] == method.split("_")[0]}
            digest = self._fingerprint(table, method, own, self.seed)
            files |= {(method, n): (Path(folder, method, f"layer-{n}.npz"), fingerprint(digest, n)) for n in layers}
        if stale := [key for key, file in files.items() if not is_current(*file)]:
            title = f"{self.name} {Path(table).stem}"
            for effects in tqdm(self._task(table).effects_at(stale), title, len(stale), unit="layer"):
                path, digest = files[effects.method, effects.layer]
                self._write(path, effects, table, digest)
        logger.info(f"{folder}: computed {len(stale)} files of effects, kept {len(files) - len(stale)}")
        return [path for path, _ in files.values()]

    def _task(self, table: str | Path) -> Task:
        """The latest task is kept, and with it its clean passes."""
        digest = fingerprint(str(table), file_digest(table))
        if not self._latest or self._latest[0] != digest:
            self._latest = digest, self.examiner.task(read_sentences(table), self.settings, self.seed)
            # What will be missing is said before the work, and again with the tables.
            for note in self._latest[1].notes:
                logger.warning(f"{Path(table).stem}, {self.name}: {note}")
        return self._latest[1]

    def _fingerprint(self, table: str | Path, *parts: Any) -> str:
        unused = (*INCIDENTAL, "precision", "pooling")
        definition = {key: value for key, value in self.definition.items() if key not in unused}
        return fingerprint(definition, self.weights["revision"], self.code, file_digest(table), parts)

    def _write(self, path: str | Path, record: Behavior | Effects | Controls, table: str | Path, digest: str) -> None:
        examiner = self.examiner
        answers = not examiner.why_no_behavior
        about = {
            "encoder": self.name,
            "model": self.weights["model"],
            "revision": self.weights["revision"],
            "head": examiner.head if answers else None,
            "fast_path": answers and examiner.runner is not examiner.plain,
            "versions": loaded_versions(),
            "sentences_sha256": file_digest(table),
        }
        write_record(path, replace(record, about=about), digest)
