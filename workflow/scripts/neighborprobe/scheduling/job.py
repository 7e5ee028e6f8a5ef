"""What every job of the workflow does around its work: a log, the manifest, and errors without a traceback."""

import atexit
import errno
import gc
import logging
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO, cast

from neighborprobe.errors import InputError
from neighborprobe.storage.files import file_digest, fingerprint
from neighborprobe.storage.manifest import Entry, Manifest, receipt_file

logger = logging.getLogger("neighborprobe")
# This variable holds the process number of the Snakemake that started the job.
SUPERVISOR = "NEIGHBORPROBE_SUPERVISOR"
# This variable is set if that Snakemake shows a status line.
STATUS_LINE = "NEIGHBORPROBE_STATUS_LINE"
DISK_IS_FULL = "The disk is full. Free some space and run the same command: finished files are kept."


class Job(NamedTuple):
    """What a script knows of its job, beside its inputs and outputs."""

    outdir: Path
    settings: dict[str, Any]  # from the script's entry in `scheduling.stages`
    code: str  # a digest of the job's code and packages
    manifest: Manifest


@contextmanager
def running(parameters: dict[str, Any], log: str) -> Iterator[Job]:
    """Log everything to the file, show warnings and errors on the terminal too, and list each file that is written.

    `parameters` is the rule's param `job`.
    """
    manifest = Manifest(Path(parameters["outdir"]))
    _end_with_supervisor()
    # Python's last collection of garbage would take 0.2 s after matplotlib, and 0.4 s after torch.
    atexit.register(gc.freeze)
    with _logged(log), _bars_for_status_line(log):
        with manifest.recording():
            yield Job(manifest.outdir, parameters["settings"], parameters["code"], manifest)
        for output in parameters["outputs"]:
            entry = manifest.entries.get(manifest.name(receipt_file(output)))
            # Snakemake itself makes the outputs that are only touched.
            if entry and entry.sha256:
                manifest.add(entry._replace(made_by=parameters["made_by"]))
        manifest.add(Entry(manifest.name(Path(log)), file_digest(log)))


@contextmanager
def _logged(log: str) -> Iterator[None]:
    """Send the library's messages to the file `log`, and end the process with a logged error if the block fails."""
    # On a full disk, each line that cannot be logged would print a traceback.
    logging.raiseExceptions = False
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.WARNING)
    handlers = logging.FileHandler(log, "w", encoding="utf-8"), terminal
    for handler in handlers:
        handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
        logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError):
            logger.error(error)
        elif is_disk_full(error):
            logger.error(DISK_IS_FULL)
        else:
            logger.exception(f"{type(error).__name__}: {error}")
        sys.exit(1)
    finally:
        logger.propagate = True
        for handler in handlers:
            logger.removeHandler(handler)
            with suppress(OSError):
                handler.close()


def bar_file(log: str | Path) -> Path:
    """Return the file through which the job with this log shows its progress bar, even from a cluster's node."""
    return Path(".snakemake/neighborprobe-jobs", f"{fingerprint(str(log))}.progress")


class _BarToFile:
    """A stand-in for stderr. A line that is drawn over the last one, as a progress bar is, goes to a file instead."""

    def __init__(self, stream: TextIO, path: Path) -> None:
        self._stream, self._path = stream, path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if not text.startswith("\r"):
            return self._stream.write(text)
        if text.strip():
            # The job's own files will tell of a full disk.
            with suppress(OSError):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.write_text(text.strip(), encoding="utf-8")
        return len(text)


@contextmanager
def _bars_for_status_line(log: str) -> Iterator[None]:
    if STATUS_LINE not in os.environ:
        yield
        return
    try:
        with redirect_stderr(cast(TextIO, _BarToFile(sys.stderr, bar_file(log)))):
            yield
    finally:
        bar_file(log).unlink(missing_ok=True)


def _end_with_supervisor() -> None:
    """End this job if Snakemake is killed, or it would write over the files of the next run."""

    def watch(process: int) -> None:
        with suppress(ProcessLookupError):
            while True:
                os.kill(process, 0)
                time.sleep(0.2)
        os._exit(1)

    if supervisor := os.environ.get(SUPERVISOR):
        threading.Thread(target=watch, args=[int(supervisor)], daemon=True).start()


def is_disk_full(error: BaseException | None) -> bool:
    # HDF5 raises a second error, without a number, when it then closes the file.
    return error is not None and (
        getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or is_disk_full(error.__context__)
    )


def logged_messages(logs: Iterable[Path], level: str) -> list[str]:
    """Return the distinct messages of one level, such as "WARNING", in the jobs' logs."""
    messages = []
    for log in logs:
        for entry in ("\n" + log.read_text(encoding="utf-8", errors="replace")).split(f"\n{level}: ")[1:]:
            for end in ("\nINFO: ", "\nWARNING: ", "\nERROR: ", "\nTraceback"):
                entry = entry.partition(end)[0]
            messages.append(entry.strip())
    return list(dict.fromkeys(messages))
