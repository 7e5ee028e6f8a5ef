"""The weights of one run's probe at one position, which are kept only where something needs them."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neighborprobe.errors import InputError
from neighborprobe.formats.files import check_format, fingerprint, whole_file

FORMAT_VERSION = 1


class Weights(NamedTuple):
    centre: NDArray[np.float32]  # (width,), taken from each vector first
    layers: list[NDArray[np.float32]]  # each (inputs + 1, outputs), with the bias as its last row
    relu_on_logits: bool

    def logits(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        values = vectors - self.centre
        for layer in self.layers:
            values = values @ layer[:-1] + layer[-1]
            if layer is not self.layers[-1] or self.relu_on_logits:
                values = np.maximum(values, 0)
        return np.asarray(values)

    def predict(self, vectors: NDArray[np.float32]) -> NDArray[np.int64]:
        return np.asarray(self.logits(vectors).argmax(axis=-1))


def weights_file(run_file: Path, position: str) -> Path:
    return run_file.parent / "weights" / position / f"{run_file.stem}.npz"


def _origin(run: dict[str, Any], position: str) -> str:
    """One run may come out differently on two devices, so its answers count too."""
    return fingerprint(run["fingerprint"], run["predictions"][position])


def write_weights(run_file: Path, run: dict[str, Any], position: str, weights: Weights) -> None:
    facts: dict[str, Any] = {"format_version": FORMAT_VERSION, "origin": _origin(run, position)}
    with whole_file(weights_file(run_file, position)) as partial, open(partial, "wb") as file:
        np.savez(file, *weights.layers, centre=weights.centre, relu_on_logits=weights.relu_on_logits, **facts)


def read_weights(run_file: Path, run: dict[str, Any], position: str) -> Weights:
    path = weights_file(run_file, position)
    # The archive's own checksums show damage.
    with suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile), open(path, "rb") as file:
        saved = np.load(file)
        check_format(path, saved["format_version"], FORMAT_VERSION)
        if saved["origin"] == _origin(run, position):
            layers = [saved[name] for name in saved if name.startswith("arr_")]
            return Weights(saved["centre"], layers, bool(saved["relu_on_logits"]))
    raise InputError(f"{path} is missing, damaged or of another run. Delete it and run the workflow again.")


def has_weights(run_file: Path, run: dict[str, Any], position: str) -> bool:
    try:
        read_weights(run_file, run, position)
    except InputError:
        return False
    return True
