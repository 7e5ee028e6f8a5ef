"""What this machine offers: its platform, cores and GPUs, and the environments that suit them.

The launcher uses this module, so it imports only the standard library.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from neighborprobe.errors import InputError
from neighborprobe.storage.files import ROOT

CONDA_PLATFORMS = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "arm64"): "osx-arm64",
}
# The compute capability for which the PyTorch of envs/elmo-cuda.yaml has its oldest kernels.
OLDEST_ELMO_GPU = 7.0
# The environments' PyTorch is built for CUDA 12, which came with the drivers of release 525.
OLDEST_CUDA, OLDEST_DRIVER = 12, 525
# This variable tells conda which CUDA to solve for, whatever this machine's driver runs.
ASSUMED_CUDA = "CONDA_OVERRIDE_CUDA"
# A cluster's node reads the rules again, and must choose the environments that the login node built.
GPU_COUNT = "NEIGHBORPROBE_GPUS"


def conda_platform() -> str:
    """Return conda's name for this machine, or refuse a machine for which the environments have no packages."""
    system, processor = platform.system(), platform.machine()
    if system == "Windows":
        raise InputError("The workflow cannot run on Windows. Run it in WSL 2, or on Linux.")
    if (system, processor) == ("Darwin", "x86_64"):
        raise InputError("The workflow cannot run on an Intel Mac. On Apple silicon, start it with a Python for arm64.")
    if (system, processor) not in CONDA_PLATFORMS:
        raise InputError(
            f"The workflow cannot run on {system} {processor}. It needs Linux on x86-64 or ARM64, or Apple silicon."
        )
    if system == "Linux" and platform.libc_ver()[0] != "glibc":
        raise InputError("The workflow cannot run on a Linux without glibc, such as Alpine. Use another distribution.")
    return CONDA_PLATFORMS[system, processor]


def supports_cuda() -> bool:
    return conda_platform() == "linux-64"


def environment_path(name: str, cuda: bool = False) -> Path:
    """Return the file of envs/ that serves as `name` on this machine. Not every environment has variants."""
    general = ROOT / f"envs/{name}.yaml"
    if conda_platform() != "linux-64":
        variant = general.with_name(f"{name}-arm.yaml")
    elif cuda:
        variant = general.with_name(f"{name}-cuda.yaml")
    else:
        variant = general
    return variant if variant.exists() else general


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def count_gpus() -> int:
    """Return how many GPUs a job can choose among.

    Slices of a GPU (MIG) count as one, because CUDA shows a process only the first slice.
    """
    # Each GPU has a line, and its slices are indented below it.
    gpus = re.findall(r"^GPU.*(?:\n[ \t]+MIG.*)*", _nvidia_smi("-L"), re.MULTILINE)
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        gpus = _visible_gpus(gpus, os.environ["CUDA_VISIBLE_DEVICES"].split(","))
    return 1 if any("MIG" in gpu for gpu in gpus) else len(gpus)


def choose_cuda(device: str) -> bool:
    """Return whether jobs run in the CUDA environments, given the config's `device`."""
    if device == "cpu" or not supports_cuda():
        return False
    if device == "auto":
        if GPU_COUNT not in os.environ:
            os.environ[GPU_COUNT] = str(_count_usable_gpus())
        return os.environ[GPU_COUNT] != "0"
    if not count_gpus():
        _assume_driver()
    return True


def check_platform(device: str, kinds: Mapping[str, str], uses_own_gpu: bool = False) -> None:
    """Refuse a run that would fail on this machine.

    Args:
        device: The config's `device`.
        kinds: The kind of each selected encoder, by its name.
        uses_own_gpu: False on a cluster, where this machine's GPU says nothing of the jobs'.
    """
    if device == "cuda":
        _check_cuda(uses_own_gpu)
    if "elmo" in kinds.values():
        _check_elmo(kinds, uses_own_gpu)


def _check_cuda(uses_own_gpu: bool) -> None:
    if not supports_cuda():
        raise InputError(f"`device: cuda` needs Linux on x86-64, and this is {conda_platform()}. Use `device: cpu`.")
    if ASSUMED_CUDA not in os.environ and (cause := _why_driver_is_too_old()):
        if uses_own_gpu:
            raise InputError(
                f"The config says `device: cuda`. {cause} Update the driver, or use `device: cpu`.\n"
                f"If the jobs will run on another machine, set {ASSUMED_CUDA}=12.9."
            )
        _assume_driver()


def _check_elmo(kinds: Mapping[str, str], uses_own_gpu: bool) -> None:
    elmos = " and ".join(name for name, kind in kinds.items() if kind == "elmo")
    others = ",".join(name for name, kind in kinds.items() if kind != "elmo")
    remedy = f"\nTo run without {elmos}, add: --config 'encoders=[{others}]'" if others else ""
    if conda_platform() == "osx-arm64":
        raise InputError(f"ELMo cannot run on a Mac, for which allennlp's tokenizers 0.12.1 has no build.{remedy}")
    gpus = _gpu_capabilities() if uses_own_gpu else {}
    if gpus and max(map(float, gpus.values())) < OLDEST_ELMO_GPU:
        found = ", ".join(f"{name} has {capability}" for name, capability in gpus.items())
        raise InputError(
            f"ELMo needs a GPU of compute capability {OLDEST_ELMO_GPU} or more, and {found}. Use `device: cpu`.{remedy}"
        )


def _nvidia_smi(*arguments: str) -> str:
    """Return what the driver's tool prints, or nothing on a machine without it."""
    if not shutil.which("nvidia-smi"):
        return ""
    return subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True).stdout


def _visible_gpus(gpus: list[str], entries: list[str]) -> list[str]:
    """Read the entries of CUDA_VISIBLE_DEVICES as CUDA does, up to the first that names no GPU."""
    visible = []
    for entry in map(str.strip, entries):
        if entry.isdecimal() and int(entry) < len(gpus):
            visible.append(gpus[int(entry)])
        elif entry.startswith(("GPU-", "MIG-")) and gpus:
            visible.append(next((gpu for gpu in gpus if entry in gpu), entry))
        else:
            break
    return visible


def _count_usable_gpus() -> int:
    gpus = count_gpus()
    if gpus and (cause := _why_driver_is_too_old()):
        print(f"{cause} This run uses the CPU.", file=sys.stderr)
        return 0
    return gpus


def _gpu_capabilities() -> dict[str, str]:
    """Return each GPU's compute capability, or nothing if the driver is too old to say."""
    listing = _nvidia_smi("--query-gpu=name,compute_cap", "--format=csv,noheader")
    rows = (line.rpartition(", ") for line in listing.splitlines())
    return {name: capability for name, _, capability in rows if capability.replace(".", "").isdigit()}


def _why_driver_is_too_old() -> str | None:
    """Return a sentence for the user, or None if the driver will do or there is none."""
    status = _nvidia_smi()
    needed = f"PyTorch needs CUDA {OLDEST_CUDA} (driver {OLDEST_DRIVER} or newer)"
    # This comes first, because NVIDIA's compatibility package lets an old driver run a newer CUDA.
    if cuda := re.search(r"CUDA Version: *((\d+)[\d.]*)", status):
        return f"The NVIDIA driver runs CUDA {cuda[1]} at most, and {needed}." if int(cuda[2]) < OLDEST_CUDA else None
    driver = re.search(r"Driver Version: *((\d+)[\d.]*)", status)
    if driver and int(driver[2]) < OLDEST_DRIVER:
        return f"The NVIDIA driver is {driver[1]}, and {needed}."
    return None


def _assume_driver() -> None:
    """Let conda install the CUDA builds on a cluster's login node, whose own driver is missing or old."""
    os.environ.setdefault(ASSUMED_CUDA, "12.9")
