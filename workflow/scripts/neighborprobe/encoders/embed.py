"""Bring an encoder's stores up to date. The encoder is loaded once, and only if it is needed."""

import json
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tqdm import tqdm

from neighborprobe.encoders.base import Encoder, fill_missing_words, look_ahead, open_encoder, select_layers, width_of
from neighborprobe.storage.embeddings import create_store
from neighborprobe.storage.files import file_digest, fingerprint, loaded_versions
from neighborprobe.storage.manifest import Manifest
from neighborprobe.storage.sentences import Sentences, read_sentences

# The keys of a definition that stay out of the fingerprint; any other counts. The weights enter by their revision.
INCIDENTAL = (
    *("title", "layers", "batch_size", "device_map"),
    *("model", "revision", "options", "options_sha256", "weights", "weights_sha256", "path", "sha256"),
)


@dataclass(frozen=True)
class Embedder:
    """Writes the stores of one entry of `encoder_definitions`."""

    name: str
    definition: dict[str, Any]
    weights: dict[str, Any]  # the `paths`, `model` and `revision` that `fetch_weights` found
    device: str
    code: str  # a digest of the code that embeds

    @cached_property
    def encoder(self) -> Encoder:
        return open_encoder(self.definition | self.weights["paths"], self.device)

    @property
    def settings(self) -> dict[str, Any]:
        """The part of the definition that decides the vectors."""
        unused = (*INCIDENTAL, "pseudo_likelihood")
        return {key: value for key, value in self.definition.items() if key not in unused}

    def update_stores(self, manifest: Manifest, tables: list[Path], folder: Path) -> list[Path]:
        """Make sure of `{folder}/layer-{L}/{task}.h5` for each table `{task}.tsv`, and return those paths."""
        layers = self.definition["layers"]
        if isinstance(layers, str):
            layers = select_layers(self.encoder, layers, self.name)
        digests = {table: file_digest(table) for table in tables}
        stores = {
            folder / f"layer-{layer}/{table.stem}.h5": (table, layer) for table in tables for layer in sorted(layers)
        }

        def embed(stale: list[Path]) -> None:
            paths_by_table: dict[Path, dict[int, Path]] = {}
            for path in stale:
                table, layer = stores[path]
                paths_by_table.setdefault(table, {})[layer] = path
            sentences = {table: read_sentences(table) for table in paths_by_table}
            filled = list(map(fill_missing_words, sentences.values()))
            look_ahead(self.encoder, filled)
            # All tables are checked before the long work: the first one as its embedding starts.
            for later in filled[1:]:
                self.encoder.check(later)
            for table, paths in paths_by_table.items():
                self._write(table.stem, sentences[table], digests[table], paths)

        wanted = {path: self._fingerprint(digests[table], layer) for path, (table, layer) in stores.items()}
        return manifest.refresh(wanted, embed)

    def _fingerprint(self, sentences_digest: str, layer: int) -> str:
        return fingerprint(self.settings, self.weights["revision"], self.code, sentences_digest, layer)

    def _write(self, task: str, sentences: Sentences, digest: str, paths: dict[int, Path]) -> None:
        """Write one table's stores, whose `paths` are by layer, in one pass over its sentences."""
        layers = select_layers(self.encoder, list(paths), self.name)
        with ExitStack() as stack, tqdm(total=len(sentences), desc=f"{self.name} {task}", unit="sentence") as bar:
            writers = {}
            for layer, path in paths.items():
                attributes = self._attributes(digest, layer)
                shape = len(sentences), width_of(self.encoder, layer)
                store = create_store(path, sentences.positions, shape, attributes, sentences.present)
                writers[layer] = stack.enter_context(store)
            for batch in self.encoder.embed(fill_missing_words(sentences), layers):
                for layer, write in writers.items():
                    write(batch.rows, batch.vectors[layer])
                bar.update(len(batch.rows))

    def _attributes(self, sentences_digest: str, layer: int) -> dict[str, Any]:
        """Return what a store records of how it was made."""
        model = self.weights["model"]
        if self.definition.get("random_seed") is not None:
            model += " with random weights"
        return {
            "encoder": self.name,
            "model": model,
            "revision": self.weights["revision"],
            "pooling": self.definition.get("pooling", "word"),
            "precision": self.encoder.precision,
            "context": self.encoder.context,
            "settings": json.dumps(self.settings),
            "versions": json.dumps(loaded_versions()),
            "sentences_sha256": sentences_digest,
            "layer": layer,
            "fingerprint": self._fingerprint(sentences_digest, layer),
        }
