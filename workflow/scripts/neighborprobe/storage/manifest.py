"""The manifest says of each file in a results folder whether it is ours, whole and current.

A file is listed before it appears, so a kill leaves none unlisted. Each job appends to a journal of its own, because
the nodes of a cluster cannot safely share one, and each run merges the journals when it starts and when it ends.

Snakemake deletes a job's outputs before it reruns the job, which would throw away finished stores and runs. So a long
job declares only a receipt, which names its files, and has `Manifest.refresh` redo those that are out of date.
"""

import json
import logging
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from neighborprobe.errors import InputError
from neighborprobe.storage.files import check_format, file_digest, read_json, watch_writes, write_json

logger = logging.getLogger(__name__)

MANIFEST_FORMAT = 1
RECEIPT_FORMAT = 1
FOLDER = "receipts/manifest"
OUTDATED = "outdated"


class Entry(NamedTuple):
    """What is known of one file, which goes by its path under the results folder."""

    file: str
    # None until the file is finished. Such a file may have been changed since, so it is moved and never deleted.
    sha256: str | None = None
    # A digest of all that a store, a run or a file of effects was made from.
    fingerprint: str | None = None
    # The finished job that has this file as an output: its stage, its wildcards and its own fingerprint.
    made_by: dict[str, Any] | None = None
    # True for a half-written file, or a folder for a download, that is of no use once its run has ended.
    is_scratch: bool = False


class Manifest:
    """The list of the files that the workflow wrote under `outdir`, with the means to replace or delete them safely.

    It writes nothing until it is asked to list, move or delete a file.
    """

    def __init__(self, outdir: Path, warn: Callable[[str], None] = logger.warning) -> None:
        self.outdir, self._warn = outdir, warn
        # The fingerprints of the files that `refresh` is having made.
        self._fingerprints: dict[Path, str] = {}
        self._journal = self._new_journal()
        self._journals_read: list[Path] = []

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """The latest entry of each file."""
        entries = {}
        for journal in sorted((self.outdir / FOLDER).glob("*.jsonl")):
            found = {entry.file: entry for entry in _read_journal(journal)}
            if found:
                self._journals_read.append(journal)
                entries.update(found)
        return entries

    def name(self, path: Path) -> str:
        return path.relative_to(self.outdir).as_posix()

    def add(self, *entries: Entry) -> None:
        self._journal.parent.mkdir(parents=True, exist_ok=True)
        with open(self._journal, "ab") as journal:
            journal.write(_lines(entries))
        self.entries.update({entry.file: entry for entry in entries})

    def refresh(self, wanted: Mapping[Path, str], make: Callable[[list[Path]], None]) -> list[Path]:
        """Bring some files up to date, and return their paths.

        `wanted` has the fingerprint of each file. If any are missing, changed or made from something else, `make`
        is called once with those, and must write them.
        """
        stale = [path for path, fingerprint in wanted.items() if not self._is_current(path, fingerprint)]
        if stale:
            self._fingerprints.update(wanted)
            with self.recording():
                make(stale)
        logger.info(f"Made {len(stale)} files, and kept {len(wanted) - len(stale)}.")
        return list(wanted)

    def _is_current(self, path: Path, fingerprint: str) -> bool:
        entry = self.entries.get(self.name(path))
        return entry is not None and entry.fingerprint == fingerprint and self.is_unchanged(path)

    def recording(self) -> AbstractContextManager[None]:
        """List each file that this process writes within the block."""
        return watch_writes(self._writing)

    def merge_journals(self) -> None:
        """Replace the journals that were read by one, without the files that have gone."""
        self.entries = {name: entry for name, entry in self.entries.items() if os.path.lexists(self.outdir / name)}
        superseded = [*self._journals_read, self._journal]
        self._journal, self._journals_read = self._new_journal(), []
        if self.entries:
            self.add(*self.entries.values())
        for journal in superseded:
            journal.unlink(missing_ok=True)

    def is_unchanged(self, path: Path) -> bool:
        """Whether a file is listed, and is as it was written."""
        entry = self.entries.get(self.name(path))
        if entry is None or entry.sha256 is None:
            return False
        try:
            return file_digest(path) == entry.sha256
        except OSError:
            return False

    def foreign_files(self, path: Path) -> list[Path]:
        """Return the user's files that would be lost, or would be in the way, if this file or folder were written."""
        if not os.path.lexists(path):
            nearest = next(parent for parent in path.parents if os.path.lexists(parent))
            return [] if nearest.is_dir() else [nearest]
        entry = self.entries.get(self.name(path))
        if entry and entry.is_scratch:
            return []
        if _is_folder(path):
            return [file for child in sorted(path.iterdir()) for file in self.foreign_files(child)]
        return [] if entry else [path]

    def refuse_foreign_files(self, paths: Iterable[Path]) -> None:
        """Raise an error if a file of the user's stands where one of these is to be written."""
        foreign = sorted({file for path in paths for file in self.foreign_files(path)})
        if not foreign:
            return
        message = (
            f"{foreign[0]} was not written by neighborprobe, and stands where this run would write. "
            "Move it away, or set another `outdir`."
        )
        if len(foreign) > 1:
            more = f" and {len(foreign) - 6} more" if len(foreign) > 6 else ""
            message += f"\nThe same holds for {', '.join(map(str, foreign[1:6]))}{more}."
        raise InputError(message)

    def make_way(self, path: Path) -> None:
        """Make sure that nothing is lost if this file or folder is now replaced."""
        self.refuse_foreign_files([path])
        if not os.path.lexists(path):
            return
        entry = self.entries.get(self.name(path))
        if entry and entry.is_scratch:
            return
        if _is_folder(path):
            for child in sorted(path.iterdir()):
                self.make_way(child)
        elif not self.is_unchanged(path):
            self.set_aside(path)

    @contextmanager
    def _writing(self, partial: Path, path: Path) -> Iterator[None]:
        """List a file that the block writes as `partial`, and that then takes the place of `path`."""
        # With `outdir: .`, Snakemake's own folder is inside ours.
        if not path.is_relative_to(self.outdir) or self.name(path).startswith(".snakemake/"):
            yield
            return
        self.refuse_foreign_files([path])
        self.add(Entry(self.name(partial), is_scratch=True))
        yield
        self.make_way(path)
        self.add(Entry(self.name(path), file_digest(partial), self._fingerprints.get(path)))

    def new_scratch_folder(self, parent: Path) -> Path:
        """Make a folder for a library to fill, which is ours whatever the library puts there."""
        folder = parent / f".{uuid.uuid4().hex[:8]}.scratch"
        self.add(Entry(self.name(folder), is_scratch=True))
        folder.mkdir(parents=True)
        return folder

    def set_aside(self, path: Path) -> None:
        """Move a listed file to outdated/. One that was changed becomes the user's, and is never replaced there."""
        entry = self.entries[self.name(path)]
        first_choice = self.outdir / OUTDATED / entry.file
        later_choices = (first_choice.with_name(f"{path.stem}.{number}{path.suffix}") for number in count(2))
        place = first_choice
        while os.path.lexists(place) and not self.is_unchanged(place):
            place = next(later_choices)
        self.refuse_foreign_files([place])
        if self.is_unchanged(path):
            self.add(Entry(self.name(place), entry.sha256))
        elif entry.sha256:
            self._warn(f"{path} differs from what was written, so it is made again. Your version is now {place}.")
        place.parent.mkdir(parents=True, exist_ok=True)
        place.unlink(missing_ok=True)
        # The two may be on different file systems. A link is moved as a link.
        shutil.move(path, place)

    def delete(self, path: Path) -> None:
        """Delete a listed file, unless it was changed. Of a link, only the link goes."""
        if not os.path.lexists(path):
            return
        if not self.entries[self.name(path)].is_scratch and not self.is_unchanged(path):
            self.set_aside(path)
        elif _is_folder(path):
            shutil.rmtree(path)
        else:
            path.unlink()

    def _new_journal(self) -> Path:
        # The names sort by time, so that a later entry replaces an earlier one.
        return self.outdir / FOLDER / f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}.jsonl"


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _lines(entries: Iterable[Entry]) -> bytes:
    # A line that a full disk cut short must not spoil the next.
    lines = ["\n" + json.dumps({"manifest_version": MANIFEST_FORMAT, **entry._asdict()}) for entry in entries]
    return "".join(lines).encode()


def _read_journal(journal: Path) -> Iterator[Entry]:
    """Yield a journal's entries. Any other line is skipped, so a file of the user's in this folder gives none."""
    try:
        lines = journal.read_bytes().splitlines()
    except (FileNotFoundError, IsADirectoryError):
        return
    for line in lines:
        with suppress(ValueError, TypeError, KeyError):
            record = dict(json.loads(line))
            check_format(journal, record.pop("manifest_version"), MANIFEST_FORMAT)
            entry = Entry(**record)
            if not Path(entry.file).is_absolute() and ".." not in Path(entry.file).parts:
                yield entry


def stamp(file: Path) -> list[int] | None:
    """Return a file's size and time of writing, which are quicker to compare than its content."""
    try:
        status = file.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def receipt_file(path: str | Path) -> Path:
    """Return the receipt for a job's output: the output itself, or the receipt.json inside a temporary folder."""
    return Path(path, "receipt.json") if Path(path).is_dir() else Path(path)


def read_receipt(path: str | Path) -> Any:
    return read_json(receipt_file(path))


def write_receipt(path: str | Path, files: Iterable[Path], **details: Any) -> None:
    path = receipt_file(path)
    # Relative names survive a move of the results folder.
    folder = Path(path).parent.resolve()
    stamps = {os.path.relpath(file.parent.resolve() / file.name, folder): stamp(file) for file in files}
    write_json(path, {"format_version": RECEIPT_FORMAT, "files": stamps, **details})


def receipt_files(path: str | Path) -> list[Path]:
    """Return the files that a receipt names. Each has a checksum of its own, which is tested when it is read."""
    return list(_stamps(path))


def is_intact(path: Path) -> bool:
    """Whether all the files that a receipt names have the size and time with which its job left them."""
    return all(stamp(file) == known for file, known in _stamps(path).items())


def _stamps(path: str | Path) -> dict[Path, list[int]]:
    folder = receipt_file(path).parent.resolve()
    return {Path(os.path.normpath(folder / name)): known for name, known in read_receipt(path)["files"].items()}
