"""Encoders turn sentences into one vector for each probed word."""

from typing import Any

from neighborprobe.encoders.base import Encoder
from neighborprobe.errors import InputError

__all__ = ["Encoder", "open_encoder", "select_layers"]


def open_encoder(settings: dict[str, Any], device: str = "auto") -> Encoder:
    """Open an entry of `encoder_definitions` whose weights are local paths."""

    def pick(*keys: str) -> dict[str, Any]:
        return {key: settings[key] for key in keys if key in settings}

    # Each kind is imported on demand, because no environment has the libraries of all.
    if settings["kind"] == "elmo":
        from neighborprobe.encoders.elmo import ElmoEncoder

        return ElmoEncoder(**pick("options", "weights", "batch_size", "random_seed"), device=device)
    if settings["kind"] == "word_vectors":
        from neighborprobe.encoders.word_vectors import WordVectorEncoder

        return WordVectorEncoder(**pick("path", "member", "lowercase"))
    from neighborprobe.encoders.transformer import InputEmbeddingEncoder, TransformerEncoder

    shared = pick("model", "pooling", "trust_remote_code", "random_seed")
    if settings["kind"] == "input_embeddings":
        return InputEmbeddingEncoder(**shared)
    return TransformerEncoder(**shared, **pick("special_tokens", "alignment", "precision", "batch_size"), device=device)


def select_layers(encoder: Encoder, wish: list[int] | str, name: str) -> list[int]:
    """Resolve a definition's `layers`."""
    if isinstance(wish, str):
        return encoder.layers if wish == "all" else encoder.layers[-1:]
    for layer in set(wish) - set(encoder.layers):
        raise InputError(
            f"Config: encoder_definitions.{name}.layers: there is no layer {layer}; "
            f"the layers are 0 to {encoder.layers[-1]}."
        )
    return sorted(wish)
