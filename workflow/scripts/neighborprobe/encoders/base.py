"""What every kind of encoder offers, and how an entry of `encoder_definitions` becomes an encoder.

ELMo's environment imports this package, so it must run on Python 3.10 without pydantic or pandas.
"""

import gc
import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from neighborprobe.errors import InputError
from neighborprobe.registry import ENCODER_KINDS, load
from neighborprobe.storage.sentences import Sentences

# Which other words can reach a word's vector.
Context = Literal["none", "left", "both"]


class Batch(NamedTuple):
    """The vectors of some rows of a sentence table. Each layer's array has shape (rows, positions, width)."""

    rows: NDArray[np.int64]
    vectors: dict[int, NDArray[np.float32]]


class Encoder(Protocol):
    """Anything that gives vectors for the probed words of a sentence table.

    It may also have the methods `width_of` and `look_ahead`, which the functions of those names describe.
    """

    layers: list[int]  # every layer that it has
    precision: str  # the one that it computes in

    @property
    def context(self) -> Context: ...

    @property
    def width(self) -> int: ...

    def count_pieces(self, words: list[str]) -> list[int]:
        """Return how many tokens each word takes inside a sentence, and 0 for a word that it cannot read."""

    def merged_words(self, words: list[str]) -> list[list[str]]:
        """Return the groups of words that it cannot tell apart, letter case aside, such as Mutter and Mütter."""

    def check(self, sentences: Sentences) -> None:
        """Raise `InputError` for any sentence that cannot be embedded, without embedding them all."""

    def embed(self, sentences: Sentences, layers: list[int]) -> Iterator[Batch]:
        """Yield every row exactly once, in any order, in batches of bounded size. `layers` are among its own."""


def open_encoder(settings: dict[str, Any], device: str = "auto") -> Encoder:
    """Open an entry of `encoder_definitions` whose weights are local paths.

    The class of its kind is given those settings that it has parameters for.
    """
    with _without_garbage_collection():
        encoder_class = load(ENCODER_KINDS[settings["kind"]])
        parameters = inspect.signature(encoder_class).parameters
        arguments = {key: value for key, value in (settings | {"device": device}).items() if key in parameters}
        return encoder_class(**arguments)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the collector, whose searches take a fifth of the time of importing torch and transformers."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def select_layers(encoder: Encoder, wanted: list[int] | str, name: str) -> list[int]:
    """Turn a definition's `layers`, which may be "all" or "last", into layers that the encoder has."""
    if wanted == "all":
        return encoder.layers
    if isinstance(wanted, str):
        return encoder.layers[-1:]
    if absent := set(wanted) - set(encoder.layers):
        raise InputError(
            f"Config: encoder_definitions.{name}.layers: there is no layer {min(absent)}; "
            f"the layers are 0 to {encoder.layers[-1]}."
        )
    return sorted(wanted)


def width_of(encoder: Encoder, layer: int) -> int:
    """Return the width of one layer's vectors, which in some models differs from layer to layer."""
    return encoder.width_of(layer) if hasattr(encoder, "width_of") else encoder.width


def look_ahead(encoder: Encoder, tables: Iterable[Sentences], words: Iterable[str] = ()) -> None:
    """Name all that will be asked for, so that an encoder that searches a large file does so once."""
    if hasattr(encoder, "look_ahead"):
        encoder.look_ahead(tables, words)


def fill_missing_words(sentences: Sentences) -> Sentences:
    """Return a table in which every sentence has a word at every position, as encoders require.

    A position that a sentence lacks repeats its first probed word, and the store discards that vector.
    """
    present = sentences.present
    if present.all():
        return sentences
    taken = np.where(present, np.arange(present.shape[1]), present.argmax(axis=1)[:, None])
    columns = dict(sentences.columns)
    for i, position in enumerate(sentences.positions):
        if (name := f"{position}_span") in columns:
            columns[name] = list(columns[name])
            for row in np.flatnonzero(~present[:, i]).tolist():
                columns[name][row] = "{}:{}".format(*sentences.probed_spans(row)[taken[row, i]])
    return replace(sentences, indices=np.take_along_axis(sentences.indices, taken, axis=1), columns=columns)


def is_transformers_model(encoder: Any) -> bool:
    """Tell whether an encoder is a model of transformers, without importing that library."""
    return hasattr(encoder, "load_model")


def head_of(encoder: Encoder) -> str:
    """Return the kind of output head that suits what a transformer sees."""
    return "causal" if encoder.context == "left" else "masked"
