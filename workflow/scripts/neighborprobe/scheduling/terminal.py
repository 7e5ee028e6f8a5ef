"""A status line in place of Snakemake's job-by-job text.

This lives in the Snakemake process and follows the events that Snakemake logs for its logger plugins. So signals and
the exit status need no forwarding, and a mode that runs no jobs, such as --dag, never gets as far as to change.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from neighborprobe.scheduling.bars import STATUS_LINE, bars_file, read_bars
from neighborprobe.scheduling.closing import causes_of_failure, read_findings, shortened
from neighborprobe.scheduling.jobs import DISK_IS_FULL
from neighborprobe.scheduling.progress import Job, Progress, clock, stage_of
from neighborprobe.scheduling.screen import Screen
from neighborprobe.scheduling.supervision import IsCurrent, ResultsFolder

# A user who sets one of these has chosen what Snakemake shall print.
CHOICES = ("dryrun", "quiet", "verbose", "debug_dag", "printshellcmds", "show_failed_logs", "log_handler_settings")
# Snakemake has no event for these, only messages that begin so.
BUILDING, BUILT = "Creating conda environment ", "Environment for "
STOPS = {"Terminating processes on user request": "Interrupted", "Will exit after finishing currently": "Stopped"}
ROUTINE = "Assuming unrestricted shared filesystem usage"
SECONDS_BETWEEN_DRAWS = 0.5


def wants_status_line(output_settings: Any) -> bool:
    return bool(os.environ.pop(STATUS_LINE, "")) and not any(getattr(output_settings, name) for name in CHOICES)


class Terminal:
    """It is a filter of Snakemake's logger, because a filter sees an event before any handler prints it."""

    def __init__(self, logger: logging.Logger, results: ResultsFolder) -> None:
        self.log: Path | None = None  # set once the status line has taken over
        self._logger, self._results = logger, results
        self._progress = Progress({})
        self._activity = "Planning"
        self._began = time.monotonic()
        # For each job that runs, the time at its start and the size of the log.
        self._marks: dict[int, tuple[float, int]] = {}
        self._errors: list[str] = []
        self._said: set[str] = set()
        self._stop: str | None = None
        self._has_failed_job = False
        self._lock, self._ended = threading.RLock(), threading.Event()

    @property
    def _now(self) -> float:
        return time.monotonic() - self._began

    def filter(self, record: logging.LogRecord) -> bool:
        event, message = str(getattr(record, "event", "")), str(record.msg)
        with self._lock:
            if event == "workflow_started" and not self.log:
                self._take_over()
            elif self.log:
                self._follow(event, message, vars(record))
        return not message.startswith(ROUTINE)

    def _take_over(self) -> None:
        """Send to Snakemake's log all that it and its jobs would print. What this process itself prints still shows."""
        files = [handler for handler in self._logger.handlers if isinstance(handler, logging.FileHandler)]
        if not files:
            return
        self.log = Path(files[0].baseFilename)
        for handler in set(self._logger.handlers) - set(files):
            self._logger.removeHandler(handler)
        self._screen = Screen(os.dup(2))
        with open(self.log, "ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        sys.stderr, sys.excepthook = self._screen, self._on_exception
        os.environ[STATUS_LINE] = "1"
        threading.Thread(target=self._keep_drawing, daemon=True).start()

    def _follow(self, event: str, message: str, fields: dict[str, Any]) -> None:
        if event == "run_info":
            self._progress = Progress({rule: count for rule, count in fields["stats"].items() if rule != "total"})
            self._activity = ""
        elif event == "job_info":
            self._start(fields)
        elif event == "job_finished":
            stage = self._progress.finish(fields["job_id"], self._now)
            if stage and not (self._has_failed_job or self._stop):
                steps = self._progress.steps_done(stage)
                self._screen.say(f"{clock(self._now):>7}  {stage}: {steps} step{'s' * (steps != 1)} done")
        elif event == "progress":
            self._progress.total = fields["total"]  # a checkpoint adds jobs
            if fields["done"] == fields["total"]:  # so --retries has mended whatever failed
                self._errors, self._has_failed_job = [], False
        elif event == "job_error":
            self._fail(fields["jobid"])
        elif event == "error":
            self._errors.append(message)
        elif message.startswith(BUILDING):
            self._activity = f"Building {Path(message.removeprefix(BUILDING).rstrip('.')).name} (first time only)"
        elif message.startswith(BUILT):
            self._activity = "Planning"
        else:
            self._stop = next((word for start, word in STOPS.items() if message.startswith(start)), self._stop)

    def _start(self, fields: dict[str, Any]) -> None:
        assert self.log
        rule, wildcards = fields["rule_name"], dict(fields["wildcards"])
        job = Job(rule, wildcards, next(map(str, fields["log"]), None))
        if stage_of(rule) == "Embedding":
            job.parts = sum(Path(path).parent.name == "sentences" for path in fields["input"])
        elif stage_of(rule) in ("Probing", "Measures") and "layer" not in wildcards:
            passing = (path for path in map(Path, fields["input"]) if path.is_dir())
            stores = next(passing, self._results.path / "embeddings" / wildcards["encoder"])
            job.parts = len(list(stores.glob(f"*/{wildcards['task']}.h5")))
        if job.log:
            bars_file(job.log).unlink(missing_ok=True)  # left by a kill
        self._marks[fields["jobid"]] = time.time(), self.log.stat().st_size
        self._progress.start(fields["jobid"], job, self._now)

    def _fail(self, number: int) -> None:
        """Give the cause at once: other jobs may go on for long."""
        job = self._progress.drop(number, self._now)
        if job and self.log and not self._stop:
            self._has_failed_job = True
            since, offset = self._marks[number]
            output = self.log.read_bytes()[offset:].decode(errors="replace")
            self._say_once("WARNING", self._results.logged_warnings([]))
            self._say_once("ERROR", causes_of_failure(job, since, output))

    def _on_exception(self, kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        """Snakemake catches Ctrl-C only once jobs run."""
        if kind is KeyboardInterrupt:
            self._stop = "Interrupted"
        else:
            self._errors.append(f"{kind.__name__}: {error}")
            sys.__excepthook__(kind, error, traceback)

    def _keep_drawing(self) -> None:
        while not self._ended.wait(SECONDS_BETWEEN_DRAWS):
            with self._lock:
                if not self._ended.is_set():
                    self._screen.show(self._status())

    def _status(self) -> str:
        running = self._progress.running.values()
        if self._stop:
            return (
                f"{self._stop}. Waiting for {len(running)} step{'s' * (len(running) != 1)} to end, {clock(self._now)}"
            )
        if self._activity:
            return f"{self._activity}, {clock(self._now)}"
        for job in running:
            job.bars |= read_bars(job.log) if job.log else {}
        return "A step has failed. " * self._has_failed_job + self._progress.line(self._now)

    def _say_once(self, level: str, messages: Iterable[str]) -> None:
        for message in messages:
            if message not in self._said:
                self._said.add(message)
                self._screen.say(f"{level}: {message}")

    def close(self, is_current: IsCurrent, logs_of_checks: list[Path]) -> None:
        """The last words. The warnings in `logs_of_checks` hold for the results, even if an earlier run wrote them."""
        assert self.log
        with self._lock:
            self._ended.set()
        say, log = self._screen.say, self.log
        with suppress(ValueError):
            log = log.relative_to(Path.cwd())
        if self._stop or self._errors:
            self._say_once("WARNING", self._results.logged_warnings([]))
            if not (self._stop or self._has_failed_job):
                self._say_once("ERROR", [shortened(self._errors[0])])
            say(f"{self._stop or 'Failed'} after {clock(self._now)}. The same command goes on from the finished files.")
            say(f"Log: {log}")
            if self._results.has_filled_disk():
                say(f"ERROR: {DISK_IS_FULL}")
            return
        if not self._progress.total:
            say("Nothing to be done: all is up to date.")
        report = self._results.current_report(is_current)
        findings, note = read_findings(report) if report else ([], "")
        if findings:
            say("\nFindings")
            for finding in findings:
                say(finding, lead="- ")
            say(note)
        if warnings := self._results.logged_warnings(logs_of_checks):
            say()
            self._said.clear()
            self._say_once("WARNING", warnings)
        say(f"\nLog: {log}")
        say(f"Report: {report}" if report else f"Results: {self._results.path}")
