"""From an entry of `encoder_definitions` to an encoder and its layers."""

import inspect
from typing import Any

from neighborprobe.encoders.base import Encoder
from neighborprobe.errors import InputError
from neighborprobe.extensions import ENCODER_KINDS, load


def open_encoder(settings: dict[str, Any], device: str = "auto") -> Encoder:
    """Open an entry of `encoder_definitions` whose weights are local paths."""
    encoder = load(ENCODER_KINDS[settings["kind"]])
    taken = inspect.signature(encoder).parameters
    return encoder(**{key: value for key, value in (settings | {"device": device}).items() if key in taken})


def open_for_checks(settings: dict[str, Any], device: str) -> Encoder:
    """`prepare` may be run on a login node, which lacks the GPU and perhaps its precision."""
    precision = "float32" if settings.get("precision") == "float32" else "auto"
    return open_encoder(settings | {"precision": precision}, "cpu" if device == "cpu" else "auto")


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
