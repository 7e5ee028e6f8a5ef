"""What the Snakemake process tells the user: a status line while jobs run, and the last words of a run.

The logger plugin, in workflow/scripts/snakemake_logger_plugin_neighborprobe, feeds the status line with Snakemake's
events. This module loads before Snakemake is known to have pydantic, so it imports only the standard library.
"""

import os
import shutil
import signal
import sys
import textwrap
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from neighborprobe.errors import InputError
from neighborprobe.scheduling.job import DISK_IS_FULL, is_disk_full, logged_messages
from neighborprobe.storage.files import read_json

if TYPE_CHECKING:
    from neighborprobe.scheduling.results_folder import ResultsFolder

# A disk with less space than this is what made a run fail, even if no job could write that in its log.
FEWEST_FREE_BYTES = 1 << 20
# The width of a notebook, or of a terminal that does not say how wide it is.
DEFAULT_WIDTH = 100


class StatusLine:
    """A line that is redrawn in place, below the lines that stay. It can stand in for `sys.stderr`.

    It uses no escape codes, so a notebook shows it too, and a kill leaves the terminal as it was.
    """

    # The status line of this process, if it has one.
    active: ClassVar["StatusLine | None"] = None

    def __init__(self, descriptor: int, log: Path) -> None:
        self.log = log
        # How the run ended, such as "Failed after 1:05", unless it succeeded.
        self.failure: str | None = None
        self._stream = open(descriptor, "w", errors="replace")  # noqa: SIM115
        self._lock = threading.RLock()
        self._shown = ""
        self._is_mid_line = False
        self._messages: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def show(self, status: str) -> None:
        """Draw `status` over the last one. An empty one clears the line."""
        # A line that wraps could not be redrawn.
        status = status[: self._width - 1]
        with self._lock:
            if status != self._shown and not self._is_mid_line and not self._is_in_background():
                padded = status.ljust(min(len(self._shown), self._width - 1))
                self._send(f"\r{padded}" if status else f"\r{padded}\r")
                self._shown = status

    def write(self, text: str) -> int:
        """Write text that stays."""
        if text:
            with self._lock:
                self.show("")
                self._send(text)
                self._is_mid_line = not text.endswith("\n")
        return len(text)

    def say(self, text: str = "", indent: str = "") -> None:
        """Write lines that stay. A terminal gets them folded between words, with `indent` after each fold."""
        if self._stream.isatty():
            folding = textwrap.TextWrapper(
                self._width - 1, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )
            text = "\n".join(map(folding.fill, text.split("\n")))
        self.write(f"{text}\n")

    def say_once(self, level: str, messages: Iterable[str]) -> None:
        """Say those of the warnings or errors that are new. Several jobs may fail for one cause."""
        for message in messages:
            if message not in self._messages:
                self._messages.add(message)
                self.say(f"{level}: {message}")

    @property
    def _width(self) -> int:
        with suppress(OSError):
            return os.get_terminal_size(self._stream.fileno()).columns or DEFAULT_WIDTH
        return DEFAULT_WIDTH

    def _is_in_background(self) -> bool:
        with suppress(OSError):
            return os.tcgetpgrp(self._stream.fileno()) != os.getpgrp()
        return False

    def _send(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            # A run may outlive its terminal. But a notebook that has gone would leave no one to stop it.
            if isinstance(error, BrokenPipeError) and os.getsid(0) == os.getpid():
                os.killpg(os.getpid(), signal.SIGINT)


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the process with the message of a user's mistake alone. Snakemake would wrap it in a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"ERROR: {DISK_IS_FULL if is_disk_full(error) else error}", file=sys.stderr, flush=True)
        os._exit(1)


def print_outcome(folder: "ResultsFolder") -> None:
    """Say how the run went, as the process ends. If the disk is full, that is the last line."""
    line = StatusLine.active
    errors = logged_messages(folder.written_logs, "ERROR")
    if line and line.failure:
        line.say_once("WARNING", _warnings(folder, []))
        line.say(f"{line.failure}. The same command goes on from the finished files.\nLog: {line.log}")
    elif line:
        _show_results(line, folder)
    elif errors:
        _repeat("ERROR", errors)
    elif folder.has_begun:
        _repeat("WARNING", _warnings(folder, folder.plan.logs_of_checks))
    if DISK_IS_FULL in errors or (folder.has_unfinished_job and _free_bytes(folder) < FEWEST_FREE_BYTES):
        print(f"ERROR: {DISK_IS_FULL}", file=sys.stderr)


def _show_results(line: StatusLine, folder: "ResultsFolder") -> None:
    report, findings = folder.path / "report.html", folder.path / "findings.json"
    # A run for one file may end beside a report that was made for another config.
    has_report = folder.is_up_to_date(report) and folder.is_up_to_date(findings)
    found = read_json(findings) if has_report else {}
    if found.get("findings"):
        line.say("\nFindings")
        for finding in found["findings"]:
            line.say(f"- {finding}", indent="  ")
        line.say(found["note"])
    if warnings := _warnings(folder, folder.plan.logs_of_checks):
        line.say()
        line.say_once("WARNING", warnings)
    line.say(f"\nLog: {line.log}")
    line.say(f"Report: {report}" if has_report else f"Results: {folder.path}")


def _warnings(folder: "ResultsFolder", earlier_logs: list[Path]) -> list[str]:
    """Return the warnings of this run, and those in `earlier_logs`."""
    logs = [log for log in earlier_logs if log.exists()] + folder.written_logs
    return folder.warnings + logged_messages(logs, "WARNING")


def _repeat(level: str, messages: list[str]) -> None:
    """Print messages between two lines, because Snakemake's own text has scrolled them out of sight."""
    if messages:
        rule = "=" * 79
        print(rule, *(f"{level}: {message}" for message in messages), rule, sep="\n", file=sys.stderr)


def _free_bytes(folder: "ResultsFolder") -> int:
    return min(shutil.disk_usage(path).free for path in (folder.path, "."))
