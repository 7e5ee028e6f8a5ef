"""Fetch an encoder's weights, and say exactly which they are."""

from pathlib import Path
from typing import Any

from neighborprobe.config.encoders import PINS
from neighborprobe.encoders.downloads import fetch_file, fetch_model
from neighborprobe.errors import InputError
from neighborprobe.formats.files import file_digest
from neighborprobe.formats.places import cache_folder


def fetch_weights(name: str, definition: dict[str, Any], others: list[str]) -> tuple[list[Path], dict[str, Any]]:
    """The local files, and a record of their `paths`, their `model` name and their `revision`.

    `others` are the encoders with which the user could go on if this fails.
    """
    paths, revisions = {}, []
    sources = {key: definition[key] for key in PINS if key in definition}
    try:
        for key, source in sources.items():
            pin = definition.get(PINS[key])
            if key == "model":
                paths[key], revision = fetch_model(source, pin)
            else:
                paths[key] = fetch_file(source, pin, cache_folder() / "downloads")
                revision = pin.lower() if pin else file_digest(paths[key])
            revisions.append(revision)
    except InputError as error:
        remedy = f"\nTo run without {name}, add: --config 'encoders=[{','.join(others)}]'" if others else ""
        raise InputError(f"{name}: {error}{remedy}") from error
    files = [file for path in paths.values() for file in (path.iterdir() if path.is_dir() else [path])]
    record = {
        "paths": {key: str(path) for key, path in paths.items()},
        "model": [definition["kind"], *sources.values()][-1],
        "revision": "+".join(revisions),
    }
    return sorted(file for file in files if file.is_file()), record
