"""Which processor does a job's work, and in what precision.

The rules import this, so torch is imported only where it is used.
"""

import os
import re
import tempfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from neighborprobe.errors import InputError

if TYPE_CHECKING:
    import torch

# This variable names a folder with a lock for each job that is on a GPU. A run on a cluster does not set it.
GPU_LOCKS = "NEIGHBORPROBE_GPU_LOCKS"
CPU_INFO = Path("/proc/cpuinfo")


def is_on_one_machine() -> bool:
    """Return whether all jobs of this run share this machine."""
    return GPU_LOCKS in os.environ


def choose_device(wanted: str) -> "torch.device":
    """Resolve `auto`, `cpu` or `cuda`. In this thread, plain "cuda" then means the GPU that the job was given."""
    import torch

    if wanted == "cuda" and not torch.cuda.is_available():
        raise InputError("The config says `device: cuda`, but PyTorch finds no GPU. Use `device: auto`.")
    if wanted == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    device = torch.device("cuda")
    if folder := os.environ.get(GPU_LOCKS):
        gpu = claim_gpu(folder, torch.cuda.device_count())
        # It is too late for CUDA_VISIBLE_DEVICES, which an import may have had CUDA read.
        torch.cuda.set_device(gpu)
        device = torch.device("cuda", gpu)
    _require_code_for_gpu()
    return device


@cache
def claim_gpu(folder: str, gpus: int) -> int:
    """Return the GPU with the fewest jobs, and count this process on it.

    Each job holds a lock on a file in `folder`, which the system releases however the job ends.
    """
    import fcntl

    os.makedirs(folder, exist_ok=True)  # A long run may outlast a temporary folder.
    jobs = [0] * gpus
    with open(Path(folder, "turn"), "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        for lock in Path(folder).glob("*.lock"):
            with open(lock, "w") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    lock.unlink()
                except BlockingIOError:
                    jobs[int(lock.name.partition("-")[0])] += 1
        gpu = jobs.index(min(jobs))
        descriptor, _ = tempfile.mkstemp(".lock", f"{gpu}-", folder)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return gpu


def _require_code_for_gpu() -> None:
    """PyTorch calls a GPU available even if it has no code for it, and fails at the first operation."""
    import torch

    gpu = torch.cuda.get_device_capability()
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # Machine code (sm) serves the later GPUs of its own generation, and portable code (compute) all later ones.
    if builds and not any(
        (int(major), int(minor)) <= gpu and (form == "compute" or int(major) == gpu[0]) for form, major, minor in builds
    ):
        raise InputError(
            f"PyTorch {torch.__version__} has no code for the GPU {torch.cuda.get_device_name()} "
            f"(compute capability {gpu[0]}.{gpu[1]}). Use another GPU, or `device: cpu`."
        )


def choose_precision(wanted: str, device: "torch.device") -> str:
    """Resolve `auto`, `float32` or `bfloat16`."""
    if wanted == "float32":
        return "float32"
    if has_bfloat16(device):
        return "bfloat16"
    if wanted == "bfloat16":
        raise InputError(f"This {device.type} has no bfloat16 arithmetic. Use `precision: auto` or float32.")
    return "float32"


def has_bfloat16(device: "torch.device") -> bool:
    """Return whether the hardware computes in bfloat16. Emulating it is over a hundred times slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # No Mac has these instructions, nor this file.
    return CPU_INFO.exists() and "avx512_bf16" in CPU_INFO.read_text().split()
