"""What the machine has to offer."""

import os
import re
import sys

from neighborprobe.scheduling.jobs import available_cores
from neighborprobe.scheduling.platforms import assume_driver, nvidia_smi, supports_cuda, why_driver_is_too_old

# A cluster's node reads the rules again, and must choose the environments that the login node built.
GPU_COUNT = "NEIGHBORPROBE_GPUS"


def count_gpus() -> int:
    """How many GPUs a job can choose among.

    Slices of a GPU (MIG) count as one, because CUDA shows a process only the first slice.
    """
    # Each GPU has a line, and its slices are indented below it.
    gpus = re.findall(r"^GPU.*(?:\n[ \t]+MIG.*)*", nvidia_smi("-L"), re.MULTILINE)
    if (wanted := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        gpus = _visible(gpus, wanted.split(","))
    return 1 if any("MIG" in gpu for gpu in gpus) else len(gpus)


def _visible(gpus: list[str], entries: list[str]) -> list[str]:
    """CUDA reads the entries of CUDA_VISIBLE_DEVICES up to the first that names no GPU."""
    visible = []
    for entry in map(str.strip, entries):
        if entry.isdecimal() and int(entry) < len(gpus):
            visible.append(gpus[int(entry)])
        elif entry.startswith(("GPU-", "MIG-")) and gpus:
            visible.append(next((gpu for gpu in gpus if entry in gpu), entry))
        else:
            break
    return visible


def choose_cuda(device: str) -> bool:
    """Whether jobs run in the CUDA environments."""
    if device == "cpu" or not supports_cuda():
        return False
    if device == "auto":
        if GPU_COUNT not in os.environ:
            os.environ[GPU_COUNT] = str(_count_usable_gpus())
        return os.environ[GPU_COUNT] != "0"
    if not count_gpus():
        assume_driver()
    return True


def _count_usable_gpus() -> int:
    gpus = count_gpus()
    if gpus and (cause := why_driver_is_too_old()):
        print(f"{cause} This run uses the CPU.", file=sys.stderr)
        return 0
    return gpus


def usable_cores(*limits: int | None) -> int:
    """No more than this machine has, whatever --cores says."""
    return min(filter(None, [available_cores(), *limits]))
