"""Decide which files are out of date, and look after the results folder before, during and after a run.

A file is out of date if its checksum, or its job's fingerprint (stages.py), differs from the manifest's. Snakemake is
then told to make it again.
"""

import fcntl
import os
import re
import sys
import uuid
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple

from neighborprobe.config import release
from neighborprobe.errors import InputError
from neighborprobe.scheduling.older_results import older_entries
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.stages import code_of_kept_files, is_current, job_spec
from neighborprobe.storage.files import file_digest, read_json
from neighborprobe.storage.manifest import FOLDER, OUTDATED, Entry, Manifest, is_intact, receipt_file

# What is in these folders took long to make. It stays when the config changes, until a job needs it made anew.
KEPT_FOLDERS = ("receipts/", "temporary/", "release/", "embeddings/", "probes/")


class PlannedJob(NamedTuple):
    """One of Snakemake's jobs, and what it declares."""

    stage: str
    wildcards: dict[str, str]
    # The outputs, log and benchmark that Snakemake deletes or overwrites when it runs the job.
    files: list[Path]
    folders: list[Path]
    # The outputs that Snakemake leaves to the job.
    updated_files: list[Path]


class ResultsFolder:
    """The folder `outdir` during one run: which of its files are out of date, and which must not be touched.

    Nothing is written before the first job starts, so a dry run leaves the folder as it is.
    """

    def __init__(self, plan: Plan, config_files: Iterable[str | Path] = ()) -> None:
        self.plan, self.path = plan, plan.out
        self.warnings: list[str] = []
        self._inputs = _input_files(plan, config_files)
        self._lock: IO[str] | None = None
        # The files that Snakemake may have written in this run.
        self._begun: set[Path] = set()
        self._manifest = self._read_manifest()
        # Snakemake would make such an input from itself. The other outputs are looked at once the jobs are known.
        self._refuse_inputs([*plan.sentence_tables(plan.config.tasks), *plan.tables.values(), *plan.drawings.files])

    @property
    def has_begun(self) -> bool:
        return self._lock is not None

    @property
    def written_logs(self) -> list[Path]:
        """The logs of the jobs that this run has started."""
        return [path for path in sorted(self._begun) if path.is_relative_to(self.path / "logs") and path.is_file()]

    @property
    def has_unfinished_job(self) -> bool:
        return not all(path.exists() for path in self._begun)

    def is_up_to_date(self, path: Path) -> bool:
        """Whether a job's output is as it was written, and was made as the config now asks."""
        entry = self._manifest.entries.get(self._manifest.name(path))
        if entry is None or entry.made_by is None:
            return False
        if not is_current(self.plan, entry.made_by) or not self._manifest.is_unchanged(path):
            return False
        return not entry.file.startswith("receipts/") or is_intact(path)

    def stale_files(self) -> list[Path]:
        """Return the files and folders whose jobs must run again if they are needed, whatever Snakemake thinks.

        Snakemake's own records are in the working folder, so they know nothing of results that were edited, put back
        from a backup, or made from somewhere else.
        """
        files = [self.path / name for name in self._manifest.entries if not name.startswith("temporary/")]
        folders = [*self.path.glob("temporary/weights/*"), *self.path.glob("temporary/embeddings/*/*")]
        return [path for path in files + folders if not self.is_up_to_date(receipt_file(path))]

    def check_config_is_the_same(self) -> None:
        """Raise an error on a cluster's node, which reads the config anew, if that has changed since the run began."""
        saved = self._manifest.entries.get("config.json")
        if saved and saved.made_by and not is_current(self.plan, saved.made_by):
            raise InputError("The config, an input or the code has changed since this run began. Start the run again.")

    def warn_of_other_code(self) -> None:
        """Say why stores, runs or effects will be made again although the config is the same."""
        try:
            saved = dict(read_json(self.path / "config.json")["code"])
        except (OSError, ValueError, KeyError, TypeError):
            return
        changed = [name for name, digest in code_of_kept_files(self.plan).items() if saved.get(name, digest) != digest]
        if changed:
            self._warn(
                f"The results in {self.path} were made by other code or packages for: {', '.join(changed)}. "
                "What those stages made is redone once, so that no table mixes two versions."
            )

    def check_outputs(self, jobs: list[PlannedJob]) -> None:
        """Raise an error if one of these jobs would write over a file of the user's."""
        outputs: list[Path] = []
        for job in jobs:
            outputs += job.files + job.folders + job.updated_files
            outputs += job_spec(self.plan, job.stage, **job.wildcards).kept_files()
        self._refuse_inputs(outputs)
        self._refuse_two_writers(jobs)
        # Of these two folders, it only counts that a new file can be put there.
        outputs += [self.path / folder / uuid.uuid4().hex for folder in (FOLDER, OUTDATED)]
        self._manifest.refuse_foreign_files(outputs)

    def make_way(self, jobs: list[PlannedJob]) -> None:
        """Save what the user has changed of the files that Snakemake is about to replace, and list them as ours."""
        if jobs and not self.has_begun:
            self._begin()
        # Earlier jobs have added to the manifest, but not the outputs of these.
        manifest = self._manifest
        for job in jobs:
            for file in job.files:
                manifest.make_way(file)
                manifest.add(Entry(manifest.name(file)))
                self._begun.add(file)
            for folder in job.folders:
                manifest.make_way(folder)
                manifest.add(Entry(manifest.name(folder / ".snakemake_timestamp"), is_scratch=True))

    def finish(self) -> None:
        """List the content of the logs, benchmarks and empty files, which no job can do while they may still change."""
        manifest = self._manifest = self._read_manifest()
        for path in self._begun:
            entry = manifest.entries.get(manifest.name(path))
            if entry and entry.sha256 is None and path.is_file():
                manifest.entries[entry.file] = Entry(entry.file, file_digest(path))
        # On a full disk, the journals stay as they are.
        with suppress(OSError):
            manifest.merge_journals()

    def _begin(self) -> None:
        """Lock the folder, set aside what the config would no longer give, and delete what a failed run left."""
        lock, manifest = self._take_lock(), self._read_manifest()
        if manifest.entries != self._manifest.entries:
            raise InputError(f"Another run has changed {self.path} while this one was planned. Run it again.")
        self._lock, self._manifest = lock, manifest
        # An earlier result that the user has taken as an input is the user's from now on.
        for name in list(manifest.entries):
            if name.startswith(f"{OUTDATED}/") and (self.path / name).resolve() in self._inputs:
                del manifest.entries[name]
        manifest.merge_journals()
        for entry in list(manifest.entries.values()):
            path = self.path / entry.file
            if entry.is_scratch or entry.file.startswith("temporary/"):
                if not any(map(path.is_relative_to, self.plan.temporary_folders)):
                    manifest.delete(path)
                    self._remove_if_empty(path.parent)
            elif entry.made_by and not entry.file.startswith(KEPT_FOLDERS):
                stays = self.is_up_to_date(path) or path.resolve() in self._inputs
                if not stays:
                    manifest.set_aside(path)

    def _take_lock(self) -> IO[str]:
        """Keep other runs out. Unlike Snakemake's lock, this one ends with the process, so a kill needs no --unlock."""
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

    def _read_manifest(self) -> Manifest:
        manifest = Manifest(self.path, self._warn)
        if not manifest.entries:
            manifest.entries.update(self._older_entries)
        return manifest

    @cached_property
    def _older_entries(self) -> dict[str, Entry]:
        return older_entries(self.path)

    def _refuse_inputs(self, outputs: Iterable[Path]) -> None:
        for output in filter(os.path.exists, outputs):
            if output.resolve() in self._inputs:
                raise InputError(
                    f"{output} is an input of this study, and the run would write one of its outputs there. "
                    "Move the input, or set another `outdir`."
                )

    def _refuse_two_writers(self, jobs: list[PlannedJob]) -> None:
        """Raise an error if a store or run is named as a target, and the job of another target would make it too."""

        def at_any_layer(path: Path) -> str:
            return re.sub(r"/layer-\d+/", "/", str(path))

        named = {at_any_layer(path): path for job in jobs for path in job.updated_files}
        for job in jobs:
            if named and not job.updated_files:
                for path in map(at_any_layer, job_spec(self.plan, job.stage, **job.wildcards).kept_files()):
                    if path in named:
                        raise InputError(f"Two of the targets would make {named[path]} at once. Ask for one at a time.")

    def _remove_if_empty(self, folder: Path) -> None:
        with suppress(OSError):
            while folder != self.path:
                folder.rmdir()
                folder = folder.parent

    def _warn(self, message: str) -> None:
        self.warnings.append(message)
        print(f"WARNING: {message}", file=sys.stderr)


def _input_files(plan: Plan, config_files: Iterable[str | Path]) -> set[Path]:
    """Return the user's files that a run reads, with links resolved."""
    config = plan.config
    paths = set(map(Path, config_files)).union(*plan.task_files.values(), *plan.local_weights.values())
    if config.release:
        paths.update(Path(path).expanduser() for path in config.replication.own_summaries)
    return {path.resolve() for path in paths.difference(release.fetched_files(config.release, config.outdir))}
