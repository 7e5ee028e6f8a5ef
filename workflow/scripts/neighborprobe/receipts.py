"""Receipts stand in for the many files of one job.

Snakemake deletes a job's outputs before it reruns the job, which would throw away finished stores and
runs. So such a job declares only a receipt that lists its files, and redoes just those files whose
fingerprint has changed.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from neighborprobe.files import fingerprint, read_json, write_json

FORMAT_VERSION = 1


def write_receipt(path: str | Path, files: Iterable[Path], **details: Any) -> None:
    # Relative names survive a move of the results folder.
    found = {os.path.relpath(file, Path(path).parent): file.stat() for file in files}
    sizes = {name: status.st_size for name, status in found.items()}
    # Snakemake compares small inputs by content, so a receipt must change whenever its files do.
    written = fingerprint([status.st_mtime_ns for status in found.values()])
    write_json(path, {"format_version": FORMAT_VERSION, "files": sizes, "written": written, **details})


def receipt_files(path: str | Path) -> list[Path]:
    return [_locate(path, name) for name in read_json(path)["files"]]


def withdraw_broken_receipts(folder: Path) -> None:
    """Delete each receipt whose files have gone or changed in size, so that its job runs again."""
    for path in folder.rglob("*.json"):
        try:
            intact = all(
                os.stat(_locate(path, name)).st_size == size for name, size in read_json(path)["files"].items()
            )
        except (OSError, ValueError):
            intact = False
        if not intact:
            path.unlink(missing_ok=True)


def _locate(receipt: str | Path, name: str) -> Path:
    return Path(os.path.normpath(os.path.join(os.path.dirname(receipt), name)))
