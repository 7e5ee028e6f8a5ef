"""A list that keeps only its first item in memory, so that memory does not grow with the number of sentences."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import IO, Generic, TypeVar

Item = TypeVar("Item")


class Shelf(Generic[Item]):
    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._first: list[Item] = []
        self._offsets: list[int] = []
        # The file has no name, so not even a killed job leaves it behind.
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for item in items:
            self.add(item)

    def add(self, item: Item) -> None:
        if self._first:
            self._offsets.append(self._file.seek(0, 2))
            pickle.dump(item, self._file)
        else:
            self._first.append(item)

    def __iter__(self) -> Iterator[Item]:
        yield from self._first
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)
