"""The seconds that a piece of work takes."""

import time
from collections.abc import Callable
from typing import Any


def timed(work: Callable[[], Any], device: str) -> tuple[float, Any]:
    """The seconds and the result. On a CPU they are processor time."""
    clock = time.process_time if device == "cpu" else time.perf_counter
    start = clock()
    result = work()
    return clock() - start, result
