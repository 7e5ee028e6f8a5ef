"""What the Snakemake process itself looks after: the results folder, and the closing words."""

import fcntl
import os
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from neighborprobe.errors import InputError
from neighborprobe.formats.files import fingerprint, read_json, whole_file, write_json
from neighborprobe.formats.receipts import is_intact
from neighborprobe.scheduling.jobs import logged_messages
from neighborprobe.scheduling.seals import Seal, read_seals

# Names the folder in which Snakemake keeps its records. Without those, it cannot see a changed setting.
TOKEN = Path(".snakemake/neighborprobe-id")
OUTDATED = "outdated"
# The tables and figures of version 0.1.0, which sealed nothing.
UNSEALED = [
    *(f"{name}.tsv" for name in ("summary", "comparisons", "chance", "conditions", "baselines", "folds")),
    *(f"{name}.tsv" for name in ("selectivity", "description_length", "comparison", "ablation", "claims")),
    *(f"{name}.{suffix}" for name in ("fig[1-5]", "comparison", "figures/**/*") for suffix in ("pdf", "png")),
    *("checks/**/*.tsv", "report.html", "config.json"),
]


class ResultsFolder:
    """Nothing is written before `begin_run`, so a dry run leaves the folder as it is."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.owner_file = path / "receipts/owner"
        self.config_file = path / "config.json"
        self.warnings: list[str] = []
        self._repairs_file = path / "receipts/repairs"
        self._repairs: dict[str, int] = {}
        with suppress(FileNotFoundError, ValueError):
            self._repairs = read_json(self._repairs_file)
        self._opened = time.time()
        self._lock: IO[str] | None = None
        self._is_unsealed = False

    @property
    def owner(self) -> str:
        return fingerprint(TOKEN.read_text() if TOKEN.exists() else None, str(self.path))

    @cached_property
    def is_claimed(self) -> bool:
        """Whether Snakemake's records in this working folder describe these results."""
        try:
            here, there = (path.read_text() for path in self._run_marks)
            return here == there and self.owner_file.read_text().split()[:1] == [self.owner]
        except FileNotFoundError:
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

    def repair_mark(self, receipt: str | Path) -> int:
        """A param for the job of that name. It changes, and so reruns the job, when one of its files is damaged."""
        return self._repairs.get(str(receipt), 0)

    def reopen(self) -> None:
        """Find the files that are not as their jobs left them."""
        seals = list(read_seals(self.path))
        for seal in seals:
            if not seal.script:
                self.is_claimed = False
            is_receipt = seal.file.is_relative_to(self.path / "receipts")
            if not seal.is_unbroken or (is_receipt and not is_intact(seal.file)):
                self._repairs[seal.job] = self.repair_mark(seal.job) + 1
                # The jobs behind stores and runs look at those themselves, and say what they find.
                if seal.settings and seal.file.exists():
                    self._warn(
                        f"{seal.file} differs from what was written, so it is made again. "
                        f"The changed file goes to {self.path / OUTDATED}."
                    )
        self._is_unsealed = self.config_file.exists() and not seals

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

    def begin_run(self, is_current: Callable[[Seal], bool] = lambda seal: True) -> None:
        """Unlike Snakemake's own lock, this one ends with the process, so a kill needs no --unlock."""
        self._lock = self._try_lock()
        if self._lock is None:
            raise InputError(f"Another run is using {self.path}. Wait for it, or set another `outdir`.")
        if self.is_claimed:
            self._mark_run()
        if self._repairs:
            write_json(self._repairs_file, self._repairs)
        for part in ("sentences", "embeddings", "probes", "measures", "effects"):
            for left_by_a_kill in self.path.glob(f"{part}/**/.*.partial"):
                left_by_a_kill.unlink(missing_ok=True)
        seals = list(read_seals(self.path))
        for seal in seals:
            if seal.settings and not (is_current(seal) and seal.is_unbroken):
                self._set_aside(seal.file)
                seal.path.unlink()
        if self._is_unsealed:
            for file in {file for name in UNSEALED for file in self.path.glob(name)} - {seal.file for seal in seals}:
                self._set_aside(file)

    def drop_leftovers(self, wanted: Collection[Path]) -> None:
        """A run that failed leaves its temporary files, and Snakemake deletes only those that a later one uses."""
        for part in ("weights", "embeddings"):
            for folder in self.path.glob(f"temporary/{part}/*"):
                if folder not in wanted:
                    shutil.rmtree(folder, ignore_errors=True)

    def end_run(self, is_current: Callable[[Seal], bool], logs: list[Path]) -> None:
        """Repeat the errors of this run or, if it had none, the warnings in its logs and in `logs`."""
        if not (written := self._written_logs()):
            return
        if self._lock is None:
            # Snakemake calls no handlers of a module.
            with suppress(InputError):
                self.begin_run(is_current)
        if logged_messages(written, "ERROR"):
            self.repeat_errors()
        else:
            self.repeat_warnings([*logs, *written])

    def _set_aside(self, file: Path) -> None:
        if file.exists():
            aside = self.path / OUTDATED / file.relative_to(self.path)
            aside.parent.mkdir(parents=True, exist_ok=True)
            os.replace(file, aside)

    def _try_lock(self) -> IO[str] | None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = open(self.path / ".lock", "w")  # noqa: SIM115
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            return None
        except OSError as error:
            raise InputError(f"Cannot write to or lock {self.path}: {error.strerror}. Set another `outdir`.") from None
        return lock

    def _warn(self, message: str) -> None:
        self.warnings.append(message)
        print(f"WARNING: {message}", file=sys.stderr)

    def _written_logs(self) -> list[Path]:
        return sorted(log for log in self.path.glob("logs/**/*.log") if log.stat().st_mtime >= self._opened)

    def repeat_errors(self) -> None:
        """Snakemake's own report of a failed job scrolls the cause out of sight."""
        _announce("ERROR", logged_messages(self._written_logs(), "ERROR"))

    def logged_warnings(self, logs: list[Path]) -> list[str]:
        """The warnings of this run, and those in `logs`."""
        return self.warnings + logged_messages(filter(Path.exists, [*logs, *self._written_logs()]), "WARNING")

    def repeat_warnings(self, logs: list[Path]) -> None:
        _announce("WARNING", self.warnings + logged_messages(filter(Path.exists, logs), "WARNING"))


def _announce(level: str, messages: list[str]) -> None:
    if messages:
        rule = "=" * 79
        print(rule, *(f"{level}: {message}" for message in messages), rule, sep="\n", file=sys.stderr)
