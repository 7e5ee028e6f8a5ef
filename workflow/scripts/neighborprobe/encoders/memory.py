"""Whether a model's weights fit in memory, and what to change if they do not.

Swap does not count as memory, because each pass reads all weights.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import torch

from neighborprobe.encoders.devices import has_bfloat16, is_on_one_machine
from neighborprobe.errors import InputError

PROCESS = Path("/proc/self")
# By the type of file system: version 1 of cgroups, and version 2.
LIMIT_FILES = {"cgroup": "memory.limit_in_bytes", "cgroup2": "memory.max"}
# Why a model is loaded in float32, whatever its definition's `precision`.
ALWAYS_FLOAT32 = "which behavior and interventions always use"
FOR_ONE_TABLE = "the whole model is loaded for its input embeddings"


class ModelTooLargeError(InputError):
    """The weights alone cannot fit. A model that is not refused may still run out of memory on a batch."""


class Placement(NamedTuple):
    """Where a model goes, and in what form."""

    device: torch.device
    precision: str
    is_split: bool  # by a `device_map`, over the GPUs and then the main memory
    is_staged: bool  # a whole copy is first made in the main memory
    why_float32: str | None  # None if the encoder's `precision` decides

    @property
    def capacity(self) -> float:
        """The most bytes of weights that can be loaded."""
        return min(self._device_capacity, main_memory().size) if self.is_staged else self._device_capacity

    @property
    def _device_capacity(self) -> float:
        if self.device.type == "cpu":
            return main_memory().size
        return sum(_gpu_sizes()) + main_memory().size if self.is_split else _gpu_size(self.device)

    def too_large(self, model: str, needed: int) -> ModelTooLargeError:
        """Return the error for a model whose weights take `needed` bytes, with the remedies that would help."""
        if self.device.type == "cpu" or needed <= self._device_capacity:
            limit, remedies = self._main_memory_advice()
        else:
            limit, remedies = self._gpu_advice(needed)
        may_halve = self.precision == "float32" and not self.why_float32 and has_bfloat16(self.device)
        if may_halve and needed / 2 <= self.capacity:
            remedies.insert(0, "set `precision: bfloat16`")
        reason = f" ({self.why_float32})" if self.why_float32 else ""
        advice = ", or ".join([*remedies, "use a smaller model"])
        return ModelTooLargeError(
            f"{model} will not fit in memory: its weights take {_gigabytes(needed)} in {self.precision}{reason}, "
            f"and {limit}. {advice[0].upper()}{advice[1:]}."
        )

    def _main_memory_advice(self) -> tuple[str, list[str]]:
        size, is_allowance = main_memory()
        if is_allowance:
            limit, remedy = f"this job is allowed {_gigabytes(size)}", "ask for more memory (on a cluster, `mem_mb`)"
        else:
            limit, remedy = f"this machine has {_gigabytes(size)}", "use a machine with more"
        if self.device.type != "cpu":
            limit += " of main memory, through which they pass to the GPU"
        return limit, [remedy]

    def _gpu_advice(self, needed: int) -> tuple[str, list[str]]:
        capacity = self._device_capacity
        if self.is_split:
            return f"the GPUs and the main memory together have {_gigabytes(capacity)}", ["use more GPUs"]
        sizes, remedies = _gpu_sizes(), []
        if needed <= sum(sizes):
            remedies.append(f"set `device_map: auto` in the encoder's definition to split it over {len(sizes)} GPUs")
        elif "SLURM_JOB_ID" in os.environ and not is_on_one_machine():
            # The job sees only the GPUs that it asked for.
            remedies.append(f"ask for {math.ceil(needed / capacity)} GPUs or more and set `device_map: auto`")
        if needed <= main_memory().size:
            remedies.append("set `device: cpu`")
        return f"the GPU has {_gigabytes(capacity)}", remedies


def _gpu_size(device: torch.device | int) -> int:
    return torch.cuda.get_device_properties(device).total_memory


def _gpu_sizes() -> list[int]:
    return [_gpu_size(index) for index in range(torch.cuda.device_count())]


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


class Memory(NamedTuple):
    size: float  # in bytes; infinite if it is unknown
    is_allowance: bool  # of a cluster's job or a container, on a machine that has more


def main_memory() -> Memory:
    """Return the most main memory that this process can have."""
    machine = allowed = float("inf")
    with suppress(AttributeError, ValueError, OSError):
        if (pages := os.sysconf("SC_PHYS_PAGES")) > 0:
            machine = pages * os.sysconf("SC_PAGE_SIZE")
    with suppress(ValueError, OSError):
        allowed = min(_cgroup_limits(), default=allowed)
    return Memory(min(machine, allowed), allowed < machine)


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits of the process's cgroup and of those above it, since Slurm limits a group further up."""
    groups = {}
    for line in (PROCESS / "cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in (PROCESS / "mountinfo").read_text().splitlines():
        mount, _, system = line.partition(" - ")
        # A container sees only its own part of the tree, which starts at `root`.
        (root, folder), kind = mount.split()[3:5], system.partition(" ")[0]
        if kind in groups and groups[kind].is_relative_to(root) and ".." not in groups[kind].parts:
            own = groups[kind].relative_to(root)
            for group in (own, *own.parents):
                # A group may lack the file, or say "max".
                with suppress(ValueError, OSError):
                    yield int(Path(folder, group, LIMIT_FILES[kind]).read_text())
