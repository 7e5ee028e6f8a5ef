"""Which processor does the work, and in what precision."""

import torch

from neighborprobe.errors import InputError


def choose_device(wish: str) -> torch.device:
    """Resolve `auto`, `cpu` or `cuda`."""
    if wish == "cuda" and not torch.cuda.is_available():
        raise InputError("The config says `device: cuda`, but PyTorch finds no GPU. Use `device: auto`.")
    return torch.device("cuda" if wish != "cpu" and torch.cuda.is_available() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def choose_precision(wish: str, device: torch.device) -> str:
    """Resolve `auto`, `float32` or `bfloat16`."""
    # Emulated bfloat16 is over a hundred times slower than float32.
    if wish == "bfloat16" and not has_bfloat16(device):
        raise InputError(f"This {device.type} has no bfloat16 arithmetic. Use `precision: auto` or float32.")
    return "bfloat16" if wish != "float32" and has_bfloat16(device) else "float32"
