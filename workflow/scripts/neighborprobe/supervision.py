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
from neighborprobe.files import fingerprint
from neighborprobe.jobs import logged_messages
from neighborprobe.receipts import withdraw_broken_receipts


def count_gpus() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    return sum(line.startswith("GPU") for line in listing.splitlines())


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.owner_file = path / "receipts/owner"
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

    def reopen(self) -> None:
        """Make Snakemake notice lost files, and recheck results that were made from another folder."""
        if self.owner_file.exists():
            self.lock()
            withdraw_broken_receipts(self.path / "receipts")
            if self.owner_file.read_text().strip() != self.owner:
                self.owner_file.write_text(self.owner + "\n")

    def lock(self) -> None:
        """Unlike Snakemake's own lock, this one ends with the process, so a kill needs no --unlock."""
        if self._lock is None:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = open(self.path / ".lock", "w")  # noqa: SIM115
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another run is using {self.path}. Wait for it, or set another `outdir`.") from None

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
