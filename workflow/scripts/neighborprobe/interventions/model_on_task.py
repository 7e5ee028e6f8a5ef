"""What the jobs for behavior, effects and routes share: loading the model, and noting what made each file."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from neighborprobe.encoders.embed import INCIDENTAL
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.storage.files import file_digest, fingerprint, loaded_versions

logger = logging.getLogger(__name__)

# The keys of a definition on which neither behavior nor effects depend.
UNUSED_KEYS = (*INCIDENTAL, "precision", "pooling")


@dataclass(frozen=True)
class ModelOnTask:
    """One encoder and one task. The model's weights are loaded once, and only if a file must be made."""

    name: str
    definition: dict[str, Any]
    weights: dict[str, Any]  # the record of the encoder's download
    device: str
    code: str  # a digest of the code that does the work
    table: Path  # the task's sentence table

    @cached_property
    def table_digest(self) -> str:
        return file_digest(self.table)

    @cached_property
    def model(self) -> LanguageModel:
        return LanguageModel(self.definition | self.weights["paths"], self.device, self.name)

    def warn(self, notes: Iterable[str]) -> None:
        """Say before the work what will be missing. The tables say it again."""
        for note in notes:
            logger.warning(f"{self.table.stem}, {self.name}: {note}")

    def fingerprint(self, *parts: Any) -> str:
        """Return the digest of a file that depends on the model, the code, the sentences and `parts`."""
        definition = {key: value for key, value in self.definition.items() if key not in UNUSED_KEYS}
        return fingerprint(definition, self.weights["revision"], self.code, self.table_digest, parts)

    def about(self) -> dict[str, Any]:
        """Return what each file says of its origin."""
        return {
            "encoder": self.name,
            "model": self.weights["model"],
            "revision": self.weights["revision"],
            "versions": loaded_versions(),
            "sentences_sha256": self.table_digest,
        }
