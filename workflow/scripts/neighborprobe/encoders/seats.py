"""How the jobs of one machine spread over its GPUs. Imports only the standard library, and runs on Python 3.10."""

import os
import tempfile
from functools import cache
from pathlib import Path

# Names a folder with a file for each job that is on a GPU. Only a run whose jobs are all on one machine sets it.
SEATS = "NEIGHBORPROBE_SEATS"


def is_on_one_machine() -> bool:
    return SEATS in os.environ


@cache
def take_seat(folder: str, gpus: int) -> int:
    """The GPU with the fewest jobs. It counts this process until that ends, however it ends: the seat is a lock."""
    import fcntl

    os.makedirs(folder, exist_ok=True)  # A long run may outlast a temporary folder.
    jobs = [0] * gpus
    with open(Path(folder, "turn"), "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        for seat in Path(folder).glob("*.seat"):
            with open(seat, "w") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    seat.unlink()
                except BlockingIOError:
                    jobs[int(seat.name.partition("-")[0])] += 1
        gpu = jobs.index(min(jobs))
        fcntl.flock(tempfile.mkstemp(".seat", f"{gpu}-", folder)[0], fcntl.LOCK_EX)
    return gpu
