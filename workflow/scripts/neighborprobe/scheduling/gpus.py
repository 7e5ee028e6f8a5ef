"""How many jobs the GPUs of one machine take. Each job picks its own in `encoders.seats`."""

import atexit
import os
import shutil
import tempfile
from typing import Any

from neighborprobe.encoders.seats import SEATS
from neighborprobe.scheduling.machine import count_gpus


def gpu_jobs(resources: Any, cuda: bool) -> int:
    """One for each GPU, unless Snakemake's global `resources` have a number from `--resources`."""
    if "gpu" in resources:
        # Early releases of Snakemake 9 hold the bare number.
        return getattr(resources["gpu"], "value", resources["gpu"])
    return max(1, count_gpus()) if cuda else 1


def offer_seats() -> None:
    """Have the jobs that this process starts spread over the GPUs."""
    os.environ[SEATS] = tempfile.mkdtemp(prefix="neighborprobe-seats-")
    atexit.register(shutil.rmtree, os.environ[SEATS], ignore_errors=True)
