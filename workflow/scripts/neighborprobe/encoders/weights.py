"""Fetch an encoder's weights, and say exactly which they are."""

from pathlib import Path
from typing import Any

from neighborprobe.config.encoders import PINS
from neighborprobe.encoders.downloads import fetch_file, fetch_model
from neighborprobe.encoders.model_files import folder_files
from neighborprobe.errors import InputError
from neighborprobe.formats.files import file_digest
from neighborprobe.formats.places import cache_folder

Weights = tuple[list[Path], dict[str, Any]]


def fetch_weights(name: str, definition: dict[str, Any], others: list[str], cache: Path | None = None) -> Weights:
    """The local files, and a record of their `paths`, their `model` name and their `revision`.

    `others` are the encoders with which the user could go on if this fails. `cache` stands in for the hub's.
    """
    try:
        return _fetch(definition, cache)
    except InputError as error:
        raise _refusal({name: error}, others) from error


def fetch_all_weights(definitions: dict[str, dict[str, Any]]) -> dict[str, Weights]:
    """As `fetch_weights`, for each encoder. All are tried, so that one message names all that cannot be had."""
    fetched, failures = {}, {}
    for name, definition in definitions.items():
        try:
            fetched[name] = _fetch(definition)
        except InputError as error:
            failures[name] = error
    if failures:
        raise _refusal(failures, list(fetched))
    return fetched


def _refusal(failures: dict[str, InputError], others: list[str]) -> InputError:
    lines = [f"{name}: {error}" for name, error in failures.items()]
    if others:
        lines.append(f"To run without {' and '.join(failures)}, add: --config 'encoders=[{','.join(others)}]'")
    return InputError("\n".join(lines))


def _fetch(definition: dict[str, Any], cache: Path | None = None) -> Weights:
    paths, revisions, files = {}, [], []
    sources = {key: definition[key] for key in PINS if key in definition}
    for key, source in sources.items():
        pin = definition.get(PINS[key])
        if key == "model":
            paths[key], revision = fetch_model(source, pin, cache)
            files += [paths[key] / name for name in folder_files(paths[key])]
        else:
            paths[key] = fetch_file(source, pin, cache_folder() / "downloads")
            revision = pin.lower() if pin else file_digest(paths[key])
            files.append(paths[key])
        revisions.append(revision)
    record = {
        "paths": {key: str(path) for key, path in paths.items()},
        "model": [definition["kind"], *sources.values()][-1],
        "revision": "+".join(revisions),
    }
    return sorted(files), record
