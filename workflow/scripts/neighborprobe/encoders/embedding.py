"""Bring the stores of some tasks up to date, loading the encoder once, and only if needed."""

import json
import logging
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from tqdm import tqdm

from neighborprobe.encoders.base import Encoder, look_ahead, width_of
from neighborprobe.encoders.missing import filled
from neighborprobe.encoders.opening import open_encoder, select_layers
from neighborprobe.formats import store
from neighborprobe.formats.files import file_digest, fingerprint, loaded_versions
from neighborprobe.formats.sentences import Sentences, read_sentences

logger = logging.getLogger(__name__)

# The keys of a definition that stay out of the fingerprint; any other counts. The weights enter by their revision.
INCIDENTAL = (
    *("title", "layers", "batch_size", "device_map"),
    *("model", "revision", "options", "options_sha256", "weights", "weights_sha256", "path", "sha256"),
)


class Embedder:
    """`weights` is the record from `fetch_weights`, and `code` a digest of the code that embeds."""

    def __init__(self, name: str, definition: dict[str, Any], weights: dict[str, Any], device: str, code: str) -> None:
        self.name, self.definition, self.weights, self.device, self.code = (
            name,
            definition,
            weights,
            device,
            code,
        )
        self.settings = {key: value for key, value in definition.items() if key not in INCIDENTAL}

    @cached_property
    def encoder(self) -> Encoder:
        return open_encoder(self.definition | self.weights["paths"], self.device)

    def update_stores(self, tables: list[str], folder: str | Path) -> list[Path]:
        """Make sure of `{folder}/layer-{L}/{task}.h5` for each `{task}.tsv`, and return those paths."""
        wish = self.definition["layers"]
        layers = select_layers(self.encoder, wish, self.name) if isinstance(wish, str) else sorted(wish)
        paths: list[Path] = []
        work = []
        for table in map(Path, tables):
            stores = {layer: Path(folder, f"layer-{layer}", f"{table.stem}.h5") for layer in layers}
            paths += stores.values()
            digest = file_digest(table)
            stale = {n: path for n, path in stores.items() if not store.is_current(path, self._fingerprint(digest, n))}
            if stale:
                work.append((read_sentences(table), digest, stale, table.stem))
            logger.info(f"{table.stem}: embedding {len(stale)} layers, keeping {len(stores) - len(stale)}")
        if work:
            look_ahead(self.encoder, [filled(sentences) for sentences, *_ in work])
        # The first table is checked as its embedding starts.
        for sentences, *_ in work[1:]:
            self.encoder.check(filled(sentences))
        for each in work:
            self._write(*each)
        return paths

    def _fingerprint(self, sentences_digest: str, layer: int) -> str:
        return fingerprint(self.settings, self.weights["revision"], self.code, sentences_digest, layer)

    def _write(self, sentences: Sentences, digest: str, stores: dict[int, Path], task: str) -> None:
        layers = select_layers(self.encoder, list(stores), self.name)
        attributes = {
            "encoder": self.name,
            "model": self.weights["model"] + " with random weights" * (self.settings.get("random_seed") is not None),
            "revision": self.weights["revision"],
            "pooling": self.definition.get("pooling", "word"),
            "precision": self.encoder.precision,
            "context": self.encoder.context,
            "settings": json.dumps(self.settings),
            "versions": json.dumps(loaded_versions()),
            "sentences_sha256": digest,
        }
        with (
            ExitStack() as stack,
            tqdm(total=len(sentences), desc=f"{self.name} {task}", unit="sentence") as bar,
        ):
            writers = {}
            for layer, path in stores.items():
                own = attributes | {"layer": layer, "fingerprint": self._fingerprint(digest, layer)}
                shape = len(sentences), width_of(self.encoder, layer)
                created = store.create_store(path, sentences.positions, shape, own, sentences.present)
                writers[layer] = stack.enter_context(created)
            for batch in self.encoder.embed(filled(sentences), layers):
                for layer, write in writers.items():
                    write(batch.rows, batch.vectors[layer])
                bar.update(len(batch.rows))
