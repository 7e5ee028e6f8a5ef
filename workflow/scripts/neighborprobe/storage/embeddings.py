"""A store is an HDF5 file with one float32 dataset for each position, of shape (sentences, width)."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from neighborprobe.errors import InputError
from neighborprobe.storage.files import check_format, whole_file, why_unreadable

STORE_FORMAT = 1
# Of a store that has NaN where a sentence lacks a position, so that an older release refuses it.
GAPPED_STORE_FORMAT = 2
# HDF5 leaves the start of the file to us. It holds a checksum of the rest, which is tested before HDF5 sees the file:
# on some damage, HDF5 never returns.
HEADER_BYTES = 512
HDF5_SIGNATURE = b"\x89HDF"
Write = Callable[[NDArray[np.int64], NDArray[np.float32]], None]


@contextmanager
def create_store(
    path: str | Path,
    positions: list[str],
    shape: tuple[int, int],
    attributes: Mapping[str, Any],
    present: NDArray[np.bool_] | None = None,
) -> Iterator[Write]:
    """Yield a function that takes row numbers and their vectors, of shape (rows, positions, width).

    `present` has shape (sentences, positions), and is false where a sentence lacks the word.
    """
    written = np.zeros(shape[0], dtype=bool)
    missing = None if present is None or present.all() else ~present
    with _new_file(path) as file:
        file.attrs.update({"format_version": STORE_FORMAT if missing is None else GAPPED_STORE_FORMAT, **attributes})
        datasets = [file.create_dataset(position, shape, dtype="float32") for position in positions]

        def write(rows: NDArray[np.int64], vectors: NDArray[np.float32]) -> None:
            if not np.isfinite(vectors).all():
                raise InputError(f"The encoder gave infinite or missing values for {path}. Try `precision: float32`.")
            if missing is not None:
                vectors = np.where(missing[rows, :, None], np.float32("nan"), vectors)
            order = np.argsort(rows)
            for i, dataset in enumerate(datasets):
                dataset[rows[order]] = vectors[order, i]
            written[rows] = True

        yield write
        if not written.all():
            raise RuntimeError(f"{(~written).sum()} rows of {path} got no vector")


@contextmanager
def _new_file(path: str | Path) -> Iterator[h5py.File]:
    # Given a name, HDF5 would lock the file, which fails on NFS, and put off writes until h5py ignores their errors.
    with whole_file(path) as partial, open(partial, "w+b") as stream:
        with h5py.File(stream, "w", track_order=True, userblock_size=HEADER_BYTES) as file:
            yield file
        header = _header(stream)
        stream.seek(0)
        stream.write(header)


def _header(stream: BinaryIO) -> bytes:
    stream.seek(HEADER_BYTES)
    checksum = 0
    while block := stream.read(1 << 20):
        checksum = zlib.crc32(block, checksum)
    return f"neighborprobe store, crc32 {checksum:08x}\n".encode().ljust(HEADER_BYTES, b"\0")


@cache
def _is_whole(path: Path, *state: int) -> bool:
    """Test the checksum. `state` changes with the file, so a process tests each version of it once."""
    with open(path, "rb") as stream:
        start = stream.read(HEADER_BYTES)
        # The stores of version 0.1.0 have no checksum.
        return start.startswith(HDF5_SIGNATURE) or start == _header(stream)


@contextmanager
def _open(path: str | Path) -> Iterator[h5py.File]:
    damaged = InputError(
        f"{path} is missing, damaged, or open for writing. Close it wherever it is open. "
        "If that does not help, move it away and run the workflow again."
    )
    with ExitStack() as stack:
        try:
            status = Path(path).stat()
            if not _is_whole(Path(path), status.st_ino, status.st_size, status.st_ctime_ns):
                raise damaged
            # Given a name, HDF5 would refuse a file that this process has open with other settings for locks.
            file = stack.enter_context(h5py.File(stack.enter_context(open(path, "rb")), "r"))
        except OSError as error:
            raise why_unreadable(path, error, damaged) from error
        check_format(path, file.attrs.get("format_version"), GAPPED_STORE_FORMAT)
        yield file


def read_attributes(path: str | Path) -> dict[str, Any]:
    with _open(path) as file:
        return {key: value.item() if isinstance(value, np.generic) else value for key, value in file.attrs.items()}


def read_positions(path: str | Path) -> list[str]:
    with _open(path) as file:
        return list(file)


def read_vectors(path: str | Path, position: str) -> NDArray[np.float32]:
    """Return an array of shape (sentences, width), with NaN where a sentence lacks the position."""
    with _open(path) as file:
        if position not in file:
            raise InputError(f"{path} has no position '{position}'. It has {', '.join(file)}.")
        return np.asarray(file[position])


@contextmanager
def without_file_locks() -> Iterator[None]:
    """Have other libraries open HDF5 files without locks, which fail on network drives."""
    # HDF5 reads HDF5_USE_FILE_LOCKING when it is loaded, so it is too late to set that.
    locking_file = h5py.File
    h5py.File = partial(locking_file, locking=False)
    try:
        yield
    finally:
        h5py.File = locking_file
