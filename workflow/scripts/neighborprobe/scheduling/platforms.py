"""Which environments this machine takes, and what cannot work on it. Imports only the standard library."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from neighborprobe.errors import InputError
from neighborprobe.formats.places import ROOT

CONDA_PLATFORMS = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "arm64"): "osx-arm64",
}
# The compute capability for which the PyTorch of envs/elmo-cuda.yaml has its oldest kernels.
OLDEST_ELMO_GPU = 7.0
# The environments' PyTorch is built for CUDA 12, which came with the drivers of release 525.
OLDEST_CUDA, OLDEST_DRIVER = 12, 525
# Tells conda which CUDA to solve for, whatever this machine's driver runs.
ASSUMED_CUDA = "CONDA_OVERRIDE_CUDA"


def conda_platform() -> str:
    """Conda's name for this machine. Refuses one for which the environments have no packages."""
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
    """The file of envs/ that serves as `name` on this machine."""
    variant = "-arm" if conda_platform() != "linux-64" else "-cuda" if cuda else ""
    twin = ROOT / f"envs/{name}{variant}.yaml"
    return twin if twin.exists() else ROOT / f"envs/{name}.yaml"


def nvidia_smi(*arguments: str) -> str:
    """What the driver's tool prints, or nothing on a machine without it."""
    if not shutil.which("nvidia-smi"):
        return ""
    return subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True).stdout


def why_driver_is_too_old() -> str | None:
    """A sentence for the user, or None if the driver will do or there is none."""
    status = nvidia_smi()
    needed = f"PyTorch needs CUDA {OLDEST_CUDA} (driver {OLDEST_DRIVER} or newer)"
    # This comes first, because NVIDIA's compatibility package lets an old driver run a newer CUDA.
    if cuda := re.search(r"CUDA Version: *((\d+)[\d.]*)", status):
        return f"The NVIDIA driver runs CUDA {cuda[1]} at most, and {needed}." if int(cuda[2]) < OLDEST_CUDA else None
    driver = re.search(r"Driver Version: *((\d+)[\d.]*)", status)
    if driver and int(driver[2]) < OLDEST_DRIVER:
        return f"The NVIDIA driver is {driver[1]}, and {needed}."
    return None


def assume_driver() -> None:
    """Let conda install the CUDA builds on a cluster's login node, whose own driver is missing or old."""
    os.environ.setdefault(ASSUMED_CUDA, "12.9")


def check_platform(device: str, kinds: Mapping[str, str], uses_own_gpu: bool = False) -> None:
    """Refuse a run that would fail here. `kinds` holds the kind of each selected encoder.

    `uses_own_gpu` is false on a cluster, where this machine's GPU says nothing of the jobs'.
    """
    if not supports_cuda() and device == "cuda":
        raise InputError(f"`device: cuda` needs Linux on x86-64, and this is {conda_platform()}. Use `device: cpu`.")
    if device == "cuda" and ASSUMED_CUDA not in os.environ and (cause := why_driver_is_too_old()):
        if uses_own_gpu:
            raise InputError(
                f"The config says `device: cuda`. {cause} Update the driver, or use `device: cpu`.\n"
                f"If the jobs will run on another machine, set {ASSUMED_CUDA}=12.9."
            )
        assume_driver()
    elmos = [name for name, kind in kinds.items() if kind == "elmo"]
    if not elmos:
        return
    others = ",".join(name for name in kinds if name not in elmos)
    without = f"\nTo run without {' and '.join(elmos)}, add: --config 'encoders=[{others}]'" if others else ""
    if conda_platform() == "osx-arm64":
        raise InputError(f"ELMo cannot run on a Mac, for which allennlp's tokenizers 0.12.1 has no build.{without}")
    gpus = _gpu_capabilities() if uses_own_gpu else {}
    if gpus and max(map(float, gpus.values())) < OLDEST_ELMO_GPU:
        found = ", ".join(f"{name} has {capability}" for name, capability in gpus.items())
        raise InputError(
            f"ELMo needs a GPU of compute capability {OLDEST_ELMO_GPU} or more, and {found}. "
            f"Use `device: cpu`.{without}"
        )


def _gpu_capabilities() -> dict[str, str]:
    """Empty if the driver is too old to say. PyTorch is asked again when a job opens the GPU."""
    listing = nvidia_smi("--query-gpu=name,compute_cap", "--format=csv,noheader")
    rows = (line.rpartition(", ") for line in listing.splitlines())
    return {name: capability for name, _, capability in rows if capability.replace(".", "").isdigit()}
