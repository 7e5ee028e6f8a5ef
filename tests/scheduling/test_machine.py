"""What the workflow makes of a machine. Its platform is pretended, and nvidia-smi is a fake."""

import os
import platform
import subprocess
import sys

import pytest
import yaml

from neighborprobe.errors import InputError
from neighborprobe.scheduling.install import ensure_tools
from neighborprobe.scheduling.machine import GPU_COUNT, check_platform, choose_cuda, count_gpus, environment_path
from neighborprobe.storage.files import ROOT

TWO_GPUS = "GPU 0: A (UUID: GPU-a)\nGPU 1: B (UUID: GPU-b)"
SLICES = "\n  MIG 1g.10gb     Device  0: (UUID: MIG-c)\n  MIG 1g.10gb     Device  1: (UUID: MIG-d)"


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Installs a fake nvidia-smi, and an environment that the test may change."""

    def install(listing=TWO_GPUS, versions="Driver Version: 570.86.15    CUDA Version: 12.8"):
        script = f"case $1 in -L) echo '{listing}';; '') echo '| NVIDIA-SMI    {versions}     |';; esac"
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setattr(os, "environ", {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    monkeypatch.setattr(
        subprocess, "run", lambda *given, run=subprocess.run, **more: run(*given, env=os.environ, **more)
    )
    return install


@pytest.fixture
def two_gpus(driver):
    driver()


@pytest.mark.parametrize(
    ("visible", "count"),
    [(None, 2), ("", 0), ("-1", 0), ("NoDevFiles", 0), ("1", 1), ("0,5,1", 1), ("GPU-b", 1), ("2", 0)],
)
def test_only_visible_gpus_count(two_gpus, visible, count):
    os.environ.update({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    assert count_gpus() == count and choose_cuda("auto") == (count > 0) and not choose_cuda("cpu")


@pytest.mark.parametrize(
    ("visible", "jobs"),
    [("MIG-c,MIG-d", 1), ("MIG-GPU-x/1/0, MIG-GPU-x/2/0", 1), ("0,MIG-c", 1), ("0,2", 1), (None, 1), ("0,GPU-b", 2)],
)
def test_slices_of_a_gpu_take_one_job_at_a_time(driver, visible, jobs):
    driver(f"{TWO_GPUS}\nGPU 2: C (UUID: GPU-x){SLICES}")
    os.environ.update({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    assert choose_cuda("auto") and count_gpus() == jobs


@pytest.mark.parametrize(
    ("versions", "cause"),
    [
        ("Driver Version: 470.57.02    CUDA Version: 11.4", "runs CUDA 11.4 at most"),
        ("Driver Version: 396.26", "is 396.26"),
    ],
)
def test_beside_an_old_driver_auto_takes_the_cpu_and_cuda_is_refused(driver, capsys, versions, cause):
    driver(versions=versions)
    # Every job reads the rules again, and the line comes once.
    assert not choose_cuda("auto") and not choose_cuda("auto")
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and line.endswith("This run uses the CPU.")
    assert choose_cuda("cuda")
    with pytest.raises(InputError, match=f"{cause}.*`device: cpu`"):
        check_platform("cuda", {}, uses_own_gpu=True)
    # A login node's driver says nothing of the cluster's.
    check_platform("cuda", {}, uses_own_gpu=False)
    assert os.environ["CONDA_OVERRIDE_CUDA"] == "12.9"
    check_platform("cuda", {}, uses_own_gpu=True)


@pytest.mark.parametrize("versions", ["Driver Version: 470.57.02    CUDA Version: 12.0", "Driver Version: 525.60.13"])
def test_a_driver_that_runs_cuda_12_is_used_without_a_word(driver, capsys, versions):
    driver(versions=versions)
    assert choose_cuda("auto") and not capsys.readouterr().err
    check_platform("cuda", {}, uses_own_gpu=True)


def test_a_node_follows_the_login_nodes_choice(two_gpus):
    os.environ[GPU_COUNT] = "0"
    assert not choose_cuda("auto")


PAPER = {"bert": "transformers", "elmo": "elmo", "glove": "word_vectors"}


@pytest.fixture
def be_on(monkeypatch):
    def pretend(system, processor, libc="glibc"):
        monkeypatch.setattr(platform, "system", lambda: system)
        monkeypatch.setattr(platform, "machine", lambda: processor)
        monkeypatch.setattr(platform, "libc_ver", lambda: (libc, ""))

    return pretend


@pytest.mark.parametrize(
    ("machine", "name"),
    [
        (("Windows", "AMD64"), "Windows"),
        (("Darwin", "x86_64"), "Intel Mac"),
        (("Linux", "ppc64le"), "Linux ppc64le"),
        (("Linux", "x86_64", ""), "without glibc"),
    ],
)
def test_a_machine_without_packages_is_refused_before_any_download(be_on, tmp_path, monkeypatch, machine, name):
    monkeypatch.setenv("NEIGHBORPROBE_TOOLS", str(tmp_path / "tools"))
    be_on(*machine)
    with pytest.raises(InputError, match=name):
        ensure_tools(tmp_path / "tools")
    assert not list(tmp_path.iterdir())


def test_the_command_loads_without_what_windows_lacks():
    code = "import sys; sys.modules['fcntl'] = None; import neighborprobe.cli"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "workflow/scripts", check=True)


@pytest.mark.parametrize(
    ("machine", "cuda", "file"),
    [
        (("Linux", "x86_64"), False, "torch.yaml"),
        (("Linux", "x86_64"), True, "torch-cuda.yaml"),
        (("Linux", "aarch64"), True, "torch-arm.yaml"),
        (("Darwin", "arm64"), False, "torch-arm.yaml"),
    ],
)
def test_each_machine_takes_its_own_build_of_torch(be_on, machine, cuda, file):
    be_on(*machine)
    assert environment_path("torch", cuda) == ROOT / "envs" / file
    assert environment_path("tables", cuda) == ROOT / "envs/tables.yaml"


def test_arm_has_no_cuda_and_a_mac_no_elmo(be_on):
    be_on("Linux", "aarch64")
    check_platform("auto", PAPER)
    with pytest.raises(InputError, match="`device: cuda` needs Linux on x86-64"):
        check_platform("cuda", PAPER)
    be_on("Darwin", "arm64")
    check_platform("auto", {"bert": "transformers"})
    with pytest.raises(InputError, match=r"(?s)ELMo cannot run on a Mac.*'encoders=\[bert,glove\]'"):
        check_platform("auto", PAPER)


def test_a_gpu_too_old_for_elmo_is_refused_by_name(be_on, tmp_path, monkeypatch):
    def check(listing, kinds=PAPER, uses_own_gpu=True):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        check_platform("auto", kinds, uses_own_gpu)

    be_on("Linux", "x86_64")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(InputError, match=r"Tesla P100 has 6\.0"):
        check("Tesla P100, 6.0")
    check("Tesla P100, 6.0", kinds={"bert": "transformers"})
    check("Tesla P100, 6.0", uses_own_gpu=False)
    check("Tesla P100, 6.0\nNVIDIA B200, 10.0")
    check('Field "compute_cap" is not a valid field to query.')


def pins(name):
    listed = yaml.safe_load((ROOT / f"envs/{name}.yaml").read_text())["dependencies"]
    return {pin for entry in listed for pin in ([entry] if isinstance(entry, str) else entry["pip"])}


def test_the_environments_agree():
    assert pins("torch") <= pins("interventions")
    assert pins("tables") | pins("interventions") <= pins("test")
    for name in ("torch", "elmo", "interventions"):
        assert all("torch" in pin or "accelerate" in pin for pin in pins(name) ^ pins(f"{name}-cuda"))
    for path in (ROOT / "envs").glob("*.yaml"):
        assert all("=" in pin for pin in pins(path.stem))
        if any("cpu_mkl" in pin for pin in pins(path.stem)):
            assert pins(f"{path.stem}-arm") == {pin.replace("cpu_mkl", "cpu_generic") for pin in pins(path.stem)}
