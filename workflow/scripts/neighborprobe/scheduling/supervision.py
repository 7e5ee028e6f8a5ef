"""What the Snakemake process itself looks after: the machine, the results folder and the closing words."""

import fcntl
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import IO

from neighborprobe.errors import InputError
from neighborprobe.formats.files import fingerprint, read_json, write_json
from neighborprobe.formats.receipts import is_intact
from neighborprobe.scheduling.jobs import logged_messages


def count_gpus() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    return sum(line.startswith("GPU") for line in listing.splitlines())


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.owner_file = path / "receipts/owner"
        self._repairs_file = path / "receipts/repairs"
        self._repairs: dict[str, int] = read_json(self._repairs_file) if self._repairs_file.exists() else {}
        self._opened = time.time()
        self._lock: IO[str] | None = None

    @property
    def owner(self) -> str:
        """Stands for the records in `.snakemake`, without which Snakemake cannot see a changed setting."""
        token = Path(".snakemake/neighborprobe-id")
        if not token.exists():
            token.parent.mkdir(exist_ok=True)
            token.write_text(uuid.uuid4().hex)
        return fingerprint(token.read_text(), str(self.path))

    def repair_mark(self, receipt: str | Path) -> int:
        """A param for the receipt's job. It changes, and so reruns the job, when a listed file is damaged."""
        return self._repairs.get(str(receipt), 0)

    def reopen(self) -> None:
        """Make Snakemake notice damaged files, and recheck results that were made from another folder."""
        if not self.owner_file.exists() or not (lock := self._try_lock()):
            return
        with lock:
            damaged = [receipt for receipt in self.path.glob("receipts/**/*.json") if not is_intact(receipt)]
            if damaged:
                self._repairs |= {str(receipt): receipt.stat().st_mtime_ns for receipt in damaged}
                write_json(self._repairs_file, self._repairs)
            if self.owner_file.read_text().split()[:1] != [self.owner]:
                # Every stage depends on this file. Snakemake compares its content, so that must be new.
                self.owner_file.write_text(f"{self.owner} {uuid.uuid4().hex}\n")

    def begin_run(self) -> None:
        """Unlike Snakemake's own lock, this one ends with the process, so a kill needs no --unlock."""
        self._lock = self._try_lock()
        if self._lock is None:
            raise InputError(f"Another run is using {self.path}. Wait for it, or set another `outdir`.")
        for part in ("sentences", "embeddings", "probes"):
            for left_by_a_kill in self.path.glob(f"{part}/**/.*.partial"):
                left_by_a_kill.unlink(missing_ok=True)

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

    def repeat_errors(self) -> None:
        """Snakemake's own report of a failed job scrolls the cause out of sight."""
        logs = (log for log in self.path.glob("logs/**/*.log") if log.stat().st_mtime >= self._opened)
        _announce("ERROR", logged_messages(sorted(logs), "ERROR"))

    def repeat_warnings(self, logs: list[Path]) -> None:
        _announce("WARNING", logged_messages(filter(Path.exists, logs), "WARNING"))


def _announce(level: str, messages: list[str]) -> None:
    if messages:
        rule = "=" * 79
        print(rule, *(f"{level}: {message}" for message in messages), rule, sep="\n", file=sys.stderr)
