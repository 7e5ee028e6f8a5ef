"""Run files: one JSON file for each trained probe, covering every position."""

import base64
import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neighborprobe.errors import InputError
from neighborprobe.formats.files import check_format, fingerprint, read_json, why_unreadable, write_json
from neighborprobe.formats.receipts import receipt_files

FORMAT_VERSION = 1
# Of a run that has NO_ANSWER for the test sentences that lack a position.
GAPPED_VERSION, NO_ANSWER = 2, -1


def embeddings_of(source: dict[str, Any]) -> dict[str, Any]:
    """What a run records of the attributes of its store."""
    embeddings = {key: source[key] for key in ("model", "revision", "pooling", "precision", "context")}
    return embeddings | {"settings": json.loads(source["settings"])}


def write_run(path: str | Path, run: dict[str, Any]) -> None:
    content = {"format_version": FORMAT_VERSION, **run}
    content.pop("checksum", None)
    write_json(path, content | {"checksum": _checksum(content)})


def _checksum(content: dict[str, Any]) -> str:
    return fingerprint(json.dumps(content))


def read_run(path: str | Path) -> dict[str, Any]:
    damaged = InputError(f"{path} is missing or damaged. Delete it and run the workflow again.")
    try:
        run = dict(read_json(path))
    except (OSError, ValueError, TypeError) as error:
        raise why_unreadable(path, error, damaged) from error
    check_format(path, run.get("format_version"), GAPPED_VERSION)
    # The run files of version 0.1.0 have no checksum.
    if "checksum" in run and run["checksum"] != _checksum({key: run[key] for key in run if key != "checksum"}):
        raise damaged
    return run


def is_current(path: str | Path, fingerprint: str) -> bool:
    try:
        run = read_run(path)
    except InputError:
        return False
    return run.get("fingerprint") == fingerprint and "checksum" in run


def pack_predictions(predictions: NDArray[np.int64]) -> str:
    return base64.b64encode(zlib.compress(predictions.astype("<i4").tobytes(), 9)).decode()


def predicted_numbers(run: dict[str, Any], position: str) -> NDArray[np.int64]:
    """For each test sentence, in the sentence table's order, an index into the run's `labels`, or NO_ANSWER."""
    return np.frombuffer(zlib.decompress(base64.b64decode(run["predictions"][position])), dtype="<i4").astype(np.int64)


def score(answers: NDArray[np.int64], labels: NDArray[np.int64]) -> float:
    """The accuracy in percent, over the sentences that have an answer."""
    answered = int((answers != NO_ANSWER).sum())
    return 100 * int((answers == labels).sum()) / answered if answered else np.nan


def with_answers(
    run: dict[str, Any], answers: dict[str, NDArray[np.int64]], labels: NDArray[np.int64]
) -> dict[str, Any]:
    """The run as it does on other test sentences. `answers` are by position."""
    return run | {
        "accuracy": {position: score(own, labels) for position, own in answers.items()},
        "predictions": {position: pack_predictions(own) for position, own in answers.items()},
    }


def run_files(receipts: Iterable[str | Path]) -> list[Path]:
    """A receipt may list probes' weights too."""
    return [path for receipt in receipts for path in receipt_files(receipt) if path.suffix == ".json"]


def load_runs(receipts: Iterable[str | Path]) -> list[dict[str, Any]]:
    return list(map(read_run, run_files(receipts)))
