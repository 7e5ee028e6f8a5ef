"""A logger plugin for Snakemake that shows one status line in place of the job-by-job text.

The launcher selects it with `--logger neighborprobe`. What a run says at its end is in `scheduling.progress`.
"""

import logging
import os
import re
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from neighborprobe.scheduling.job import STATUS_LINE, bar_file, logged_messages
from neighborprobe.scheduling.progress import StatusLine

SECONDS_BETWEEN_DRAWS = 0.5
# A user who sets one of these has chosen what Snakemake shall print.
OUTPUT_SETTINGS = ("dryrun", "quiet", "verbose", "debug_dag", "printshellcmds", "show_failed_logs")
# With these variables, a job's progress bar is one short line of words, which the status line shows as it is.
JOB_VARIABLES = {
    STATUS_LINE: "1",
    "TQDM_BAR_FORMAT": "{desc} {n_fmt}/{total_fmt}, {remaining} left",
    "TQDM_MININTERVAL": str(SECONDS_BETWEEN_DRAWS),
    "TQDM_POSITION": "0",
    "TQDM_LEAVE": "",
}
# The last line of the traceback of a job that failed before it could log, as in an import.
PYTHON_ERROR = re.compile(r"^(?!\S*CalledProcessError)[\w.]*Error: .+", re.M)
STOPS: dict[int, str] = {signal.SIGINT: "Interrupted", signal.SIGTERM: "Stopped"}


class RunningJob(NamedTuple):
    rule: str
    wildcards: list[str]
    log: Path | None
    started: float
    # The size of Snakemake's log when the job started.
    log_offset: int

    @property
    def title(self) -> str:
        return " ".join([self.rule, *self.wildcards])

    def bar(self) -> str:
        """Return the text of the job's progress bar, if it has drawn one."""
        with suppress(OSError):
            return bar_file(self.log).read_text(encoding="utf-8", errors="replace") if self.log else ""
        return ""


class LogHandler(LogHandlerBase):
    """Snakemake calls `emit` with each record, in a thread of its own, and `close` after the last one."""

    writes_to_file = has_filter = has_formatter = needs_rulegraph = False

    def __post_init__(self) -> None:
        self._line: StatusLine | None = None
        self._began = time.monotonic()
        self._done = self._total = 0
        self._running: dict[int, RunningJob] = {}
        self._errors: list[str] = []
        self._has_failed_job = False
        self._stop: str | None = None
        self._closed_event = threading.Event()
        self._drawer = threading.Thread(target=self._keep_drawing, daemon=True)
        # No event marks an interrupt. Python writes each signal's number here, and Snakemake handles it as ever.
        self._signals, wakeup = os.pipe()
        self._signals_lock = threading.Lock()
        os.set_blocking(self._signals, False)
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)

    @property
    def writes_to_stream(self) -> bool:
        """If this is false, Snakemake prints its own text, and the plugin does nothing."""
        return not any(getattr(self.common_settings, name) for name in OUTPUT_SETTINGS)

    def emit(self, record: logging.LogRecord) -> None:
        if not self.writes_to_stream:
            return
        event = getattr(record, "event", None)
        if self._line:
            self._follow(self._line, event, record)
        elif event == LogEvent.WORKFLOW_STARTED:
            self._take_over(logging.getLogger(record.name))
        # A mode that runs no jobs, such as --dag, stays here. Only Snakemake's remarks on its set-up are left out.
        elif record.levelno > logging.INFO or record.funcName != "execute_workflow":
            print(self.format(record), file=sys.stderr)

    def close(self) -> None:
        """Clear the status line, and leave word of a failure for `progress.print_outcome`."""
        line = self._line
        if line and not self._closed_event.is_set():
            self._closed_event.set()
            self._drawer.join()
            line.show("")
            if stop := self._stopped():
                line.failure = f"{stop} after {self._clock()}"
                # An interrupt before the jobs start has a traceback, which belongs in the log.
                sys.stderr = sys.__stderr__
            elif self._errors:
                line.failure = f"Failed after {self._clock()}"
                if not self._has_failed_job:
                    line.say_once("ERROR", [_shortened(self._errors[0])])
            elif not self._total:
                line.say("Nothing to be done: all is up to date.")
        super().close()

    def _take_over(self, logger: logging.Logger) -> None:
        """Send all that the jobs print to Snakemake's log. What this process itself prints still shows."""
        files = [handler.baseFilename for handler in logger.handlers if isinstance(handler, logging.FileHandler)]
        if not files:
            return
        self._line = StatusLine.active = StatusLine(os.dup(2), Path(os.path.relpath(files[0])))
        sys.stderr = self._line
        with open(files[0], "ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        os.environ.update(JOB_VARIABLES)
        self._drawer.start()

    def _follow(self, line: StatusLine, event: LogEvent | None, record: Any) -> None:
        if event == LogEvent.RUN_INFO:
            self._total = record.stats["total"]
        elif event == LogEvent.JOB_INFO:
            log = Path(record.log[0]) if record.log else None
            if log:
                bar_file(log).unlink(missing_ok=True)  # which a killed job has left
            wildcards = list(record.wildcards.values())
            job = RunningJob(record.rule_name, wildcards, log, record.created, line.log.stat().st_size)
            self._running[record.jobid] = job
        elif event == LogEvent.JOB_FINISHED:
            self._running.pop(record.job_id, None)
        elif event == LogEvent.PROGRESS:
            self._done, self._total = record.done, record.total
            if self._done == self._total:  # so --retries has mended whatever failed
                self._errors, self._has_failed_job = [], False
        elif event == LogEvent.JOB_ERROR:
            failed = self._running.pop(record.jobid, None)
            if failed and not self._stopped():
                # The cause is given at once, since other jobs may go on for long.
                self._has_failed_job = True
                line.say_once("ERROR", _causes_of_failure(failed, line.log, record.rule_msg))
        elif event == LogEvent.ERROR:
            self._errors.append(record.getMessage())

    def _keep_drawing(self) -> None:
        while self._line and not self._closed_event.wait(SECONDS_BETWEEN_DRAWS):
            self._line.show(self._status())

    def _status(self) -> str:
        """Return a line such as "12/29 steps, 1:05, embed_sentences: bert subject_number 1800/4000, 00:40 left"."""
        running = list(self._running.values())
        if stop := self._stopped():
            return f"{stop}. Waiting for the running steps to end, {self._clock()}"
        if not self._total:
            return f"Preparing, {self._clock()}"
        status = f"{self._done}/{self._total} steps, {self._clock()}"
        if self._has_failed_job:
            status = f"A step has failed. {status}"
        # The oldest job that has a progress bar is shown, or else the oldest.
        for job in running:
            if bar := job.bar():
                return f"{status}, {job.rule}: {bar}"
        return f"{status}, {running[0].title}" if running else status

    def _stopped(self) -> str | None:
        """Return the word for the signal that is ending the run, if one has come."""
        with self._signals_lock, suppress(BlockingIOError):
            for number in os.read(self._signals, 256):
                self._stop = STOPS.get(number, self._stop)
        return self._stop

    def _clock(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        hours, minutes = divmod(minutes, 60)
        return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def _causes_of_failure(job: RunningJob, snakemake_log: Path, executor_message: str | None) -> list[str]:
    """Return the errors in the job's own log, or else what Python or a cluster has said of it."""
    # A log from before the job started is an earlier run's.
    logs = [job.log] if job.log and job.log.is_file() and job.log.stat().st_mtime >= job.started else []
    if causes := logged_messages(logs, "ERROR"):
        return causes
    if executor_message:
        return [f"The step {job.title} failed: {executor_message.strip()}"]
    printed = snakemake_log.read_bytes()[job.log_offset :].decode(errors="replace")
    if errors := PYTHON_ERROR.findall(printed):
        return [f"The step {job.title} failed: {errors[-1]}"]
    return [f"The step {job.title} ended without a message. If memory ran out, try fewer --cores, or more memory."]


def _shortened(error: str) -> str:
    """Keep both ends of a long error: Snakemake names the trouble first, and what it quotes ends with the cause."""
    lines = [line for line in error.splitlines() if line.strip()]
    if len(lines) > 6:
        lines = [*lines[:2], "...", *lines[-3:]]
    return "\n".join(lines)
