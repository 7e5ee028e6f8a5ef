import os
import platform
import subprocess
import sys

import pytest
import yaml

from neighborprobe.errors import InputError
from neighborprobe.formats.places import ROOT
from neighborprobe.scheduling.bootstrap import ensure_tools
from neighborprobe.scheduling.platforms import check_platform, environment_path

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
