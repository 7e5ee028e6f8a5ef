"""Receipts stand in for the many files of one job.

Snakemake deletes a job's outputs before it reruns the job, which would throw away finished stores and
runs. So such a job declares only a receipt that lists its files, and redoes just those files whose
fingerprint has changed. Files that are not kept lie with their receipt in a temporary folder, which stands for it.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from neighborprobe.errors import InputError
from neighborprobe.formats.files import file_digest, read_json, write_json

FORMAT_VERSION = 1
# Every run, and every dry run, reads the weights that are no larger than this.
MOST_DIGESTED_BYTES = 1 << 24


def stamp(file: Path) -> list[int] | None:
    """Size and time of writing, which change with any write."""
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return [status.st_size, status.st_mtime_ns]


def content_mark(file: Path) -> str | list[int]:
    """A value that changes with a file's content, even if its size and its time of writing are put back."""
    status = file.stat()
    if status.st_size <= MOST_DIGESTED_BYTES:
        return file_digest(file)
    # No program can set the time of the last change of status.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _receipt(path: str | Path) -> Path:
    return Path(path, "receipt.json") if Path(path).is_dir() else Path(path)


def read_receipt(path: str | Path) -> Any:
    return read_json(_receipt(path))


def write_receipt(path: str | Path, files: Iterable[Path], **details: Any) -> None:
    path = _receipt(path)
    # Relative names survive a move of the results folder.
    folder = Path(path).parent.resolve()
    stamps = {os.path.relpath(file.parent.resolve() / file.name, folder): stamp(file) for file in files}
    write_json(path, {"format_version": FORMAT_VERSION, "files": stamps, **details})


def receipt_files(path: str | Path) -> list[Path]:
    """The listed files, all as the job left them."""
    folder, remedy = _receipt(path).parent.resolve(), f"Delete {path}, and run" if Path(path).is_dir() else "Run"
    files = {Path(os.path.normpath(folder / name)): known for name, known in read_receipt(path)["files"].items()}
    for file, known in files.items():
        if stamp(file) != known:
            raise InputError(f"{file} has changed or gone since it was made. {remedy} the same command again.")
    return list(files)


def is_intact(path: Path) -> bool:
    try:
        receipt_files(path)
    except (InputError, ValueError):
        return False
    return True
