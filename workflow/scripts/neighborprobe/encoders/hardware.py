"""Which processor does the work, and in what precision."""

import os
import re

import torch

from neighborprobe.encoders.seats import SEATS, take_seat
from neighborprobe.errors import InputError


def choose_device(wish: str) -> torch.device:
    """Resolve `auto`, `cpu` or `cuda`. In this thread, plain "cuda" then means the GPU that the job was given."""
    if wish == "cuda" and not torch.cuda.is_available():
        raise InputError("The config says `device: cuda`, but PyTorch finds no GPU. Use `device: auto`.")
    if wish == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    gpu = None
    if seats := os.environ.get(SEATS):
        # It is too late for CUDA_VISIBLE_DEVICES, which an import may have had CUDA read.
        torch.cuda.set_device(gpu := take_seat(seats, torch.cuda.device_count()))
    _check_kernels()
    return torch.device("cuda" if gpu is None else f"cuda:{gpu}")


def _check_kernels() -> None:
    """PyTorch calls a GPU available even if it has no code for it, and fails at the first operation."""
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


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if private_check := getattr(torch.cpu, "_is_avx512_bf16_supported", None):
        return private_check()
    # Later releases have a public list in its place. Without either, float32 is the safe choice.
    capabilities: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16"))


def choose_precision(wish: str, device: torch.device) -> str:
    """Resolve `auto`, `float32` or `bfloat16`."""
    # Emulated bfloat16 is over a hundred times slower than float32.
    if wish == "bfloat16" and not has_bfloat16(device):
        raise InputError(f"This {device.type} has no bfloat16 arithmetic. Use `precision: auto` or float32.")
    return "bfloat16" if wish != "float32" and has_bfloat16(device) else "float32"
