"""One job's work, shared among its cores."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import TypeVar

from neighborprobe.errors import InputError

Part = TypeVar("Part")
Result = TypeVar("Result")


def share_out(work: Callable[[Part], Result], parts: Sequence[Part], cores: int) -> list[Result]:
    """Call this before torch has computed anything: its threads do not survive a fork."""
    if (count := min(cores, len(parts))) < 2:
        return list(map(work, parts))
    try:
        # A spawned process would run the job's script again.
        with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _end_with_job) as pool:
            return list(pool.map(work, parts))
    except BrokenExecutor:
        raise InputError(
            f"One of a job's {count} processes was killed, perhaps for lack of memory. "
            "Run again with fewer `--cores`: finished files are kept."
        ) from None


def _end_with_job() -> None:
    """A process that outlived its job would wait for work forever, and hold the job's streams open."""
    # The pool would take an interrupt for the failure of one part, and start the next.
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_after, args=[multiprocessing.parent_process()], daemon=True).start()


def _end_after(process: multiprocessing.process.BaseProcess) -> None:
    process.join()
    os._exit(1)
