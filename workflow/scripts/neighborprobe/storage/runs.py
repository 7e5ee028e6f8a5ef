"""A run file is the JSON record of one probe at every position. Its weights are saved only if something needs them."""

import base64
import json
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neighborprobe.errors import InputError
from neighborprobe.storage.files import check_format, fingerprint, read_json, whole_file, why_unreadable, write_json
from neighborprobe.storage.manifest import receipt_files

RUN_FORMAT = 1
# Of a run that has NO_ANSWER for the test sentences that lack a position.
GAPPED_RUN_FORMAT = 2
# Of a run on a table with folds. It names its `fold`, the number of `folds` and the table's `sentences_sha256`.
FOLDED_RUN_FORMAT = 3
NO_ANSWER = -1
WEIGHTS_FORMAT = 1


def embeddings_of(source: dict[str, Any]) -> dict[str, Any]:
    """Return what a run records of the attributes of its store."""
    embeddings = {key: source[key] for key in ("model", "revision", "pooling", "precision", "context")}
    return embeddings | {"settings": json.loads(source["settings"])}


def write_run(path: str | Path, run: dict[str, Any]) -> None:
    content = {"format_version": RUN_FORMAT, **run}
    content.pop("checksum", None)
    if "accuracy" in run:
        # A fold may lack a position, and JSON has no NaN.
        content["accuracy"] = {name: None if np.isnan(own) else own for name, own in run["accuracy"].items()}
    write_json(path, content | {"checksum": _checksum(content)})


def _checksum(content: dict[str, Any]) -> str:
    return fingerprint(json.dumps(content))


def read_run(path: str | Path) -> dict[str, Any]:
    damaged = InputError(f"{path} is missing or damaged. Delete it and run the workflow again.")
    try:
        run = dict(read_json(path))
    except (OSError, ValueError, TypeError) as error:
        raise why_unreadable(path, error, damaged) from error
    check_format(path, run.get("format_version"), FOLDED_RUN_FORMAT)
    # The run files of version 0.1.0 have no checksum.
    if "checksum" in run and run["checksum"] != _checksum({key: run[key] for key in run if key != "checksum"}):
        raise damaged
    if "accuracy" in run:
        run["accuracy"] = {name: np.nan if own is None else own for name, own in run["accuracy"].items()}
    return run


def fold_of(run: dict[str, Any]) -> int:
    """Return the fold on which a run was tested. The test rows of a single split are fold 0."""
    return int(run.get("fold", 0))


def has_probe(run: dict[str, Any], position: str) -> bool:
    """Whether a run trained a probe at a position. It did not if none of its training sentences has that word."""
    return run["steps"][position] is not None


def pack_predictions(predictions: NDArray[np.int64]) -> str:
    """Compress a run's answers at one position into text, which `predicted_numbers` reads."""
    return base64.b64encode(zlib.compress(predictions.astype("<i4").tobytes(), 9)).decode()


def predicted_numbers(run: dict[str, Any], position: str) -> NDArray[np.int64]:
    """Return for each row of the run's fold, in the table's order, an index into the run's `labels`, or NO_ANSWER."""
    return np.frombuffer(zlib.decompress(base64.b64decode(run["predictions"][position])), dtype="<i4").astype(np.int64)


def score(answers: NDArray[np.int64], labels: NDArray[np.int64]) -> float:
    """Return the accuracy in percent, over the sentences that have an answer."""
    answered = int((answers != NO_ANSWER).sum())
    return 100 * int((answers == labels).sum()) / answered if answered else np.nan


def with_answers(
    run: dict[str, Any], answers: dict[str, NDArray[np.int64]], labels: NDArray[np.int64]
) -> dict[str, Any]:
    """Return the run as it would be with these `answers`, by position, for test sentences with these `labels`."""
    return run | {
        "accuracy": {position: score(own, labels) for position, own in answers.items()},
        "predictions": {position: pack_predictions(own) for position, own in answers.items()},
    }


def run_files(receipts: Iterable[str | Path]) -> list[Path]:
    """Return the run files that the receipts list, without the probes' weights."""
    return [path for receipt in receipts for path in receipt_files(receipt) if path.suffix == ".json"]


def load_runs(receipts: Iterable[str | Path]) -> list[dict[str, Any]]:
    return list(map(read_run, run_files(receipts)))


class Weights(NamedTuple):
    """One trained probe, as arrays that need no torch."""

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
    """Identify the probe behind some weights. A run may come out differently on two devices, so its answers count."""
    return fingerprint(run["fingerprint"], run["predictions"][position])


def write_weights(run_file: Path, run: dict[str, Any], position: str, weights: Weights) -> None:
    facts: dict[str, Any] = {"format_version": WEIGHTS_FORMAT, "origin": _origin(run, position)}
    with whole_file(weights_file(run_file, position)) as partial, open(partial, "wb") as file:
        np.savez(file, *weights.layers, centre=weights.centre, relu_on_logits=weights.relu_on_logits, **facts)


def read_weights(run_file: Path, run: dict[str, Any], position: str) -> Weights:
    path = weights_file(run_file, position)
    # The archive's own checksums show damage.
    with suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile), open(path, "rb") as file:
        saved = np.load(file)
        check_format(path, saved["format_version"], WEIGHTS_FORMAT)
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
