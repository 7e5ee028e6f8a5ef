"""HDF5's file locks fail on network drives, and other libraries open their files with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import h5py


@contextmanager
def without_file_locks() -> Iterator[None]:
    # HDF5 reads HDF5_USE_FILE_LOCKING when it is loaded, so it is too late to set that.
    locking_file = h5py.File
    h5py.File = partial(locking_file, locking=False)
    try:
        yield
    finally:
        h5py.File = locking_file
