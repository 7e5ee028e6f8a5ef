"""What every job of the workflow does around its work: a log, the manifest, and errors without a traceback."""

import errno
import logging
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from neighborprobe.errors import InputError
from neighborprobe.formats.files import file_digest, watch_writes
from neighborprobe.formats.manifest import Entry, Manifest
from neighborprobe.scheduling.bars import recorded_bars
from neighborprobe.scheduling.usage import record_usage

logger = logging.getLogger("neighborprobe")
# Holds the process number of the Snakemake that started the job.
SUPERVISOR = "NEIGHBORPROBE_SUPERVISOR"
DISK_IS_FULL = "The disk is full. Free some space and run the same command: finished files are kept."


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def job(log: str, outputs: Iterable[str], seal: dict[str, Any]) -> Iterator[Manifest]:
    """Log everything to the file, show warnings and errors on the terminal too, and list each file that is written.

    `seal` comes from `Provenance.seal`.
    """
    manifest = Manifest(Path(seal["outdir"]), logger.warning)
    made_by = {key: seal[key] for key in ("script", "wildcards", "settings")}
    manifest.made_by = {Path(output): made_by for output in outputs}
    with _logged(log):
        watch_writes(manifest.writing)
        try:
            yield manifest
        finally:
            watch_writes(None)
        record_usage(log)
        manifest.add(Entry(manifest.name(Path(log)), file_digest(log)))


@contextmanager
def _logged(log: str) -> Iterator[None]:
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
    end_with_supervisor()
    try:
        with recorded_bars(log):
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


def end_with_supervisor() -> None:
    """A job that outlived a killed Snakemake would write over the files of the next run."""
    if supervisor := os.environ.get(SUPERVISOR):
        threading.Thread(target=_end_with, args=[int(supervisor)], daemon=True).start()


def _end_with(process: int) -> None:
    with suppress(ProcessLookupError):
        while True:
            os.kill(process, 0)
            time.sleep(0.2)
    os._exit(1)


def is_disk_full(error: BaseException | None) -> bool:
    # HDF5 raises a second error, without a number, when it then closes the file.
    return error is not None and (
        getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or is_disk_full(error.__context__)
    )


def logged_messages(logs: Iterable[Path], level: str) -> list[str]:
    """The distinct messages of one level in the jobs' logs."""
    messages = []
    for log in logs:
        for entry in ("\n" + log.read_text(encoding="utf-8", errors="replace")).split(f"\n{level}: ")[1:]:
            for end in ("\nINFO: ", "\nWARNING: ", "\nERROR: ", "\nTraceback"):
                entry = entry.partition(end)[0]
            messages.append(entry.strip())
    return list(dict.fromkeys(messages))
