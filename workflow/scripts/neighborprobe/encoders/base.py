"""What every kind of encoder offers.

The ELMo environment imports this package, so it must run on Python 3.10 without pydantic.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from neighborprobe.formats.sentences import Sentences

# Which other words can reach a word's vector.
Context = Literal["none", "left", "both"]


class Batch(NamedTuple):
    """Vectors of some rows of a sentence table. Each layer's array is (rows, positions, width)."""

    rows: NDArray[np.int64]
    vectors: dict[int, NDArray[np.float32]]


class Encoder(Protocol):
    layers: list[int]  # every layer that it has
    precision: str  # the one that it computes in

    @property
    def context(self) -> Context: ...

    @property
    def width(self) -> int:
        """An encoder whose layers differ in this has a method `width_of(layer)` too."""

    def count_pieces(self, words: list[str]) -> list[int]:
        """How many tokens each word takes inside a sentence; 0 for a word that it cannot read."""

    def merged_words(self, words: list[str]) -> list[list[str]]:
        """Words that it cannot tell apart, letter case aside, such as Mutter and Mütter."""

    def check(self, sentences: Sentences) -> None:
        """Raise `InputError` for any sentence that cannot be embedded, without embedding them all."""

    def embed(self, sentences: Sentences, layers: list[int]) -> Iterator[Batch]:
        """Yield every row exactly once, in any order, in batches of bounded size."""


def width_of(encoder: Encoder, layer: int) -> int:
    """How many numbers a layer's vectors have. A network is observed for this, and refused if it is unfit."""
    return encoder.width_of(layer) if hasattr(encoder, "width_of") else encoder.width


def look_ahead(encoder: Encoder, tables: Iterable[Sentences], words: Iterable[str] = ()) -> None:
    """Name all that will be asked for, so that an encoder that searches a large file does so once."""
    if hasattr(encoder, "look_ahead"):
        encoder.look_ahead(tables, words)
