"""One job's work, shared among its cores."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

from neighborprobe.scheduling.jobs import end_with_supervisor

Part = TypeVar("Part")
Result = TypeVar("Result")


def share_out(work: Callable[[Part], Result], parts: Sequence[Part], cores: int) -> list[Result]:
    """Call this before torch has computed anything: its threads do not survive a fork."""
    if min(cores, len(parts)) < 2:
        return list(map(work, parts))
    # A spawned process would run the job's script again.
    with ProcessPoolExecutor(min(cores, len(parts)), multiprocessing.get_context("fork"), end_with_supervisor) as pool:
        return list(pool.map(work, parts))
