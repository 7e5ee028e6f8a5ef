"""What the Snakemake process itself looks after: the results folder, and the closing words."""

import fcntl
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from neighborprobe.errors import InputError
from neighborprobe.formats.files import file_digest, fingerprint, read_json, watch_writes, whole_file, write_json
from neighborprobe.formats.manifest import FOLDER, OUTDATED, Entry, Manifest
from neighborprobe.formats.receipts import is_intact
from neighborprobe.scheduling.jobs import DISK_IS_FULL, logged_messages
from neighborprobe.scheduling.older_results import older_entries

# Names the folder in which Snakemake keeps its records. Without those, it cannot see a changed setting.
TOKEN = Path(".snakemake/neighborprobe-id")
# A disk with less room than this is what made a run fail, even if no job could write that in its log.
FEWEST_FREE_BYTES = 1 << 20

IsCurrent = Callable[[dict[str, Any]], bool]


def job_name(script: str, wildcards: dict[str, str]) -> str:
    return " ".join([script, *(f"{name}={value}" for name, value in sorted(wildcards.items()))])


class ResultsFolder:
    """Nothing is written before `begin_run`, so a dry run leaves the folder as it is."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.owner_file = path / "receipts/owner"
        self.config_file = path / "config.json"
        self.warnings: list[str] = []
        self._repairs_file = path / "receipts/repairs"
        self._repairs: dict[str, int] = {}
        with suppress(OSError, ValueError, TypeError):
            self._repairs = dict(read_json(self._repairs_file))
        self._opened = time.time()
        self._lock: IO[str] | None = None
        # The files that Snakemake may have written in this run.
        self._begun: set[str] = set()
        self._manifest = Manifest(path, self._warn)

    @property
    def has_begun(self) -> bool:
        return self._lock is not None

    @property
    def owner(self) -> str:
        return fingerprint(TOKEN.read_text() if TOKEN.exists() else None, str(self.path))

    @cached_property
    def is_claimed(self) -> bool:
        """Whether Snakemake's records in this working folder describe these results."""
        try:
            here, there = (path.read_text() for path in self._run_marks)
            return here == there and self.owner_file.read_text().split()[:1] == [self.owner]
        except (OSError, ValueError):
            return False

    @property
    def _run_marks(self) -> tuple[Path, Path]:
        return TOKEN.with_name(f"neighborprobe-run-{self.owner}"), self.path / "receipts/last-run"

    def _mark_run(self) -> None:
        """The marks differ once the results, or Snakemake's records, are put back from a backup."""
        mark = uuid.uuid4().hex
        for path in self._run_marks:
            with whole_file(path) as partial:
                partial.write_text(mark)

    def claim(self) -> None:
        if not TOKEN.exists():
            with whole_file(TOKEN) as partial:
                partial.write_text(uuid.uuid4().hex)
        # Every stage depends on this file. Snakemake compares its content, so that must be new.
        with whole_file(self.owner_file) as partial:
            partial.write_text(f"{self.owner} {uuid.uuid4().hex}\n")
        self._mark_run()

    @cached_property
    def newer_input(self) -> list[str]:
        """A file newer than any result. Only that makes Snakemake rerun a job of which it has no record."""
        if not self.path.exists():
            return []
        self._scratch = tempfile.NamedTemporaryFile(prefix="neighborprobe-")  # noqa: SIM115
        return [self._scratch.name]

    def repair_mark(self, job: str) -> int:
        """A param for the job of that name. It changes, and so reruns the job, when one of its files is damaged."""
        return self._repairs.get(job, 0)

    @cached_property
    def _older_entries(self) -> dict[str, Entry]:
        return older_entries(self.path)

    def _read_manifest(self) -> Manifest:
        """Read the manifest anew, since another process may have added to it."""
        self._manifest = Manifest(self.path, self._warn)
        if not self._manifest.entries:
            self._manifest.entries.update(self._older_entries)
        return self._manifest

    def reopen(self) -> None:
        """Find the files that are not as their jobs left them."""
        manifest = self._read_manifest()
        for entry in manifest.entries.values():
            if entry.made_by is None or entry.sha256 is None:
                continue
            file = self.path / entry.file
            is_receipt = entry.file.startswith("receipts/")
            if not manifest.is_unchanged(file) or (is_receipt and not is_intact(file)):
                job = job_name(entry.made_by["script"], entry.made_by["wildcards"])
                self._repairs[job] = self.repair_mark(job) + 1

    def refuse_foreign_files(self, outputs: Iterable[Path]) -> None:
        """Raise an error if a file of the user's stands where one of these, or one of our records, would go."""
        # Of the two folders, it only counts that a new file can be put there.
        new_files = [self.path / folder / uuid.uuid4().hex for folder in (FOLDER, OUTDATED)]
        self._read_manifest().refuse_foreign_files([*outputs, self._repairs_file, self._run_marks[1], *new_files])

    def explain_redoing(self, code: dict[str, str]) -> None:
        """`code` has the present digest of each stage that this run uses."""
        try:
            saved = dict(read_json(self.config_file)["code"])
        except (OSError, ValueError, KeyError, TypeError):
            return
        if changed := [stage for stage, digest in code.items() if saved.get(stage, digest) != digest]:
            self._warn(
                f"The results in {self.path} were made by other code or packages for: {', '.join(changed)}. "
                "What those stages made is redone once, so that no table mixes two versions."
            )

    def begin_run(self, is_current: IsCurrent, inputs: Collection[Path], temporary_folders: Collection[Path]) -> None:
        """Lock the folder, set aside what the config would no longer give, and delete what a failed run left.

        `inputs` stay where they are, and so do the `temporary_folders` that this study may use.
        """
        # Unlike Snakemake's own lock, this one ends with the process, so a kill needs no --unlock.
        self._lock = self._take_lock()
        manifest = self._read_manifest()
        manifest.merge_journals()
        watch_writes(manifest.writing)
        if self.is_claimed:
            self._mark_run()
        if self._repairs:
            write_json(self._repairs_file, self._repairs)
        for entry in list(manifest.entries.values()):
            file = self.path / entry.file
            if entry.is_scratch or entry.file.startswith("temporary/"):
                if not any(map(file.is_relative_to, temporary_folders)):
                    manifest.delete(file)
                    self._remove_if_empty(file.parent)
            elif entry.made_by and entry.made_by["settings"]:
                is_sound = is_current(entry.made_by) and manifest.is_unchanged(file)
                if not is_sound and file.resolve() not in inputs:
                    manifest.set_aside(file)

    def make_way(self, files: Iterable[Path], folders: Iterable[Path]) -> None:
        """Save what the user has changed of the files and folders that Snakemake is about to replace, and list them."""
        manifest = self._manifest
        for file in files:
            manifest.make_way(file)
            manifest.add(Entry(manifest.name(file)))
            self._begun.add(manifest.name(file))
        for folder in folders:
            manifest.make_way(folder)
            manifest.add(Entry(manifest.name(folder / ".snakemake_timestamp"), is_scratch=True))

    def finish_manifest(self) -> None:
        """List the content of the logs, benchmarks and empty files, which no job can do while they may still change."""
        manifest = self._read_manifest()
        for name in self._begun:
            if (self.path / name).is_file() and name in manifest.entries and manifest.entries[name].sha256 is None:
                manifest.entries[name] = Entry(name, file_digest(self.path / name))
        manifest.merge_journals()
        watch_writes(manifest.writing)

    def current_report(self, is_current: IsCurrent) -> Path | None:
        """A run for one file may have found nothing to do, beside a report that was made for another config."""
        report = self.path / "report.html"
        entry = self._manifest.entries.get(report.name)
        if entry and entry.made_by and is_current(entry.made_by) and self._manifest.is_unchanged(report):
            return report
        return None

    def end_run(self, logs: list[Path]) -> None:
        """Repeat the errors of this run or, if it had none, the warnings in its logs and in `logs`."""
        if errors := self.logged_errors():
            _announce("ERROR", errors)
        else:
            _announce("WARNING", self.logged_warnings(logs))
        if self.has_filled_disk():
            print(f"ERROR: {DISK_IS_FULL}", file=sys.stderr)

    def has_filled_disk(self) -> bool:
        """Whether a job has said so, or could not even say it."""
        if DISK_IS_FULL in self.logged_errors():
            return True
        has_failed_job = any(not (self.path / name).exists() for name in self._begun)
        return has_failed_job and min(shutil.disk_usage(each).free for each in (self.path, ".")) < FEWEST_FREE_BYTES

    def _remove_if_empty(self, folder: Path) -> None:
        with suppress(OSError):
            while folder != self.path:
                folder.rmdir()
                folder = folder.parent

    def _take_lock(self) -> IO[str]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = open(self.path / ".lock", "a")  # noqa: SIM115
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise InputError(f"Another run is using {self.path}. Wait for it, or set another `outdir`.") from None
        except OSError as error:
            raise InputError(f"Cannot write to or lock {self.path}: {error.strerror}. Set another `outdir`.") from None
        return lock

    def _warn(self, message: str) -> None:
        self.warnings.append(message)
        print(f"WARNING: {message}", file=sys.stderr)

    def written_logs(self) -> list[Path]:
        logs = (self.path / name for name in sorted(self._begun) if name.startswith("logs/"))
        return [log for log in logs if log.is_file()]

    def logged_errors(self) -> list[str]:
        """The errors of this run's jobs. Snakemake's own report of a failed job scrolls them out of sight."""
        return logged_messages(self.written_logs(), "ERROR")

    def logged_warnings(self, logs: list[Path]) -> list[str]:
        """The warnings of this run, and those in `logs`."""
        return self.warnings + logged_messages(filter(Path.exists, [*logs, *self.written_logs()]), "WARNING")


def _announce(level: str, messages: list[str]) -> None:
    if messages:
        rule = "=" * 79
        print(rule, *(f"{level}: {message}" for message in messages), rule, sep="\n", file=sys.stderr)
