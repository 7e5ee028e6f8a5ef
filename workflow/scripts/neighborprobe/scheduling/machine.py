"""What the machine has to offer."""

import os
import shutil
import subprocess
from itertools import takewhile

from neighborprobe.scheduling.jobs import available_cores
from neighborprobe.scheduling.platforms import supports_cuda

# A cluster's node reads the rules again, and must choose the environments that the login node built.
GPU_COUNT = "NEIGHBORPROBE_GPUS"


def count_gpus() -> int:
    """Those that CUDA would use: it reads CUDA_VISIBLE_DEVICES up to the first entry that names no GPU."""
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    present = sum(line.startswith("GPU") for line in listing.splitlines())
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return present

    def exists(entry: str) -> bool:
        return int(entry) < present if entry.isdecimal() else entry.startswith(("GPU-", "MIG-")) and present > 0

    return len(list(takewhile(exists, map(str.strip, visible.split(",")))))


def choose_cuda(device: str) -> bool:
    """Whether jobs run in the CUDA environments."""
    if device == "cpu" or not supports_cuda():
        return False
    gpus = count_gpus()
    if device == "auto":
        return os.environ.setdefault(GPU_COUNT, str(gpus)) != "0"
    if not gpus:
        # On a cluster's login node, conda would find no driver and refuse the CUDA builds.
        os.environ.setdefault("CONDA_OVERRIDE_CUDA", "12.9")
    return True


def usable_cores(*limits: int | None) -> int:
    """No more than this machine has, whatever --cores says."""
    return min(filter(None, [available_cores(), *limits]))
