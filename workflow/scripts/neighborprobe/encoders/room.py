"""Refuse a model whose weights alone are larger than the memory, and say what to change."""

import math
import os
from typing import NamedTuple

import torch

from neighborprobe.encoders.hardware import has_bfloat16
from neighborprobe.encoders.memory import main_memory
from neighborprobe.encoders.seats import is_on_one_machine
from neighborprobe.errors import InputError


class NoRoomError(InputError):
    """The model cannot fit. One that is not refused may still run out of memory on a batch."""


class Placement(NamedTuple):
    """Where a model goes, and in what form."""

    device: torch.device
    precision: str
    is_split: bool  # by a `device_map`, over the GPUs and then the main memory
    is_staged: bool  # a whole copy is first made in the main memory
    why_float32: str | None  # None if the encoder's `precision` decides

    @property
    def room(self) -> float:
        """The most bytes of weights that can be loaded."""
        return min(self._on_device, main_memory().size if self.is_staged else math.inf)

    def refusal(self, model: str, needed: int) -> NoRoomError:
        is_main = self.device.type == "cpu" or needed <= self._on_device
        limit, remedies = self._in_main_memory() if is_main else self._on_gpus(needed)
        if not self.why_float32 and self.precision == "float32" and needed / 2 <= self.room:
            remedies = ["set `precision: bfloat16`"] * has_bfloat16(self.device) + remedies
        reason = f" ({self.why_float32})" if self.why_float32 else ""
        advice = ", or ".join([*remedies, "use a smaller model"])
        return NoRoomError(
            f"{model} will not fit in memory: its weights take {_gigabytes(needed)} in {self.precision}{reason}, "
            f"and {limit}. {advice[0].upper()}{advice[1:]}."
        )

    @property
    def _on_device(self) -> float:
        if self.device.type == "cpu":
            return main_memory().size
        return sum(_gpu_sizes()) + main_memory().size if self.is_split else _gpu_size(self.device)

    def _in_main_memory(self) -> tuple[str, list[str]]:
        size, is_allowance = main_memory()
        limit = f"{'this job is allowed' if is_allowance else 'this machine has'} {_gigabytes(size)}"
        remedies = ["ask for more memory (on a cluster, `mem_mb`)" if is_allowance else "use a machine with more"]
        if self.device.type == "cpu":
            return limit, remedies
        return f"{limit} of main memory, through which they pass to the GPU", remedies

    def _on_gpus(self, needed: int) -> tuple[str, list[str]]:
        if self.is_split:
            return f"the GPUs and the main memory together have {_gigabytes(self._on_device)}", ["use more GPUs"]
        sizes, remedies = _gpu_sizes(), []
        if needed <= sum(sizes):
            remedies.append(f"set `device_map: auto` in the encoder's definition to split it over {len(sizes)} GPUs")
        elif "SLURM_JOB_ID" in os.environ and not is_on_one_machine():
            # The job sees only the GPUs that it asked for.
            remedies.append(f"ask for {math.ceil(needed / self._on_device)} GPUs or more and set `device_map: auto`")
        if needed <= main_memory().size:
            remedies.append("set `device: cpu`")
        return f"the GPU has {_gigabytes(self._on_device)}", remedies


def _gpu_size(device: torch.device | int) -> int:
    return torch.cuda.get_device_properties(device).total_memory


def _gpu_sizes() -> list[int]:
    return [_gpu_size(index) for index in range(torch.cuda.device_count())]


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
