"""The entries of `encoder_definitions`."""

from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import Field

from neighborprobe.config.fields import Count, Index, Precision, Section, Selection

Layers = Selection[Index] | Literal["all", "last"]
Checksum = Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")]


class _Encoder(Section):
    title: str | None = None


class _Network(_Encoder):
    random_seed: Index | None = None  # if set, the weights are drawn at random


class _HubEncoder(_Network):
    model: str
    revision: str | None = None
    pooling: Literal["last", "first", "mean"] = "last"
    trust_remote_code: bool = False


class Transformer(_HubEncoder):
    kind: Literal["transformers"]
    layers: Layers = "last"
    special_tokens: bool = True
    alignment: Literal["offsets", "token_position"] = "offsets"
    precision: Precision = "float32"
    batch_size: Count | None = None


class InputEmbeddings(_HubEncoder):
    kind: Literal["input_embeddings"]
    layers: Layers = [0]


class Elmo(_Network):
    kind: Literal["elmo"]
    options: str
    options_sha256: Checksum | None = None
    weights: str
    weights_sha256: Checksum | None = None
    layers: Layers = "last"
    batch_size: Count | None = None


class WordVectors(_Encoder):
    kind: Literal["word_vectors"]
    path: str
    sha256: Checksum | None = None
    member: str | None = None
    lowercase: bool | None = None
    layers: Layers = [0]


EncoderDefinition = Annotated[Transformer | InputEmbeddings | Elmo | WordVectors, Field(discriminator="kind")]

# Each key that names weights, and the key that pins them.
PINS = {"model": "revision", "options": "options_sha256", "weights": "weights_sha256", "path": "sha256"}


def inherited_settings(name: str, default: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """What still holds of a default definition once the user has changed part of it."""
    if own.get("kind", default["kind"]) != default["kind"]:
        return {}
    kept = dict(default)
    for source, pin in PINS.items():
        file = PurePosixPath(str(own.get(source))).name
        # A file of the same name is a local copy, and must match the checksum.
        is_copy = source != "model" and file == PurePosixPath(default.get(source, "")).name
        if source in own and own[source] != default.get(source) and not is_copy:
            kept.pop(pin, None)
            kept.pop("member", None)
            if source == "model":
                kept.pop("layers", None)
            # Other weights must not pass under the real model's name.
            kept["title"] = f"{name} ({file})"
    if own.get("member", default.get("member")) != default.get("member"):
        kept["title"] = f"{name} ({own['member']})"
    if own.get("random_seed") is not None and "title" in kept:
        kept["title"] += ", random weights"
    return kept
