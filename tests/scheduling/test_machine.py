"""How a run fits the machine, and each use of Snakemake's internals."""

import os
import re
import shutil
import subprocess

import pytest

from neighborprobe.errors import InputError
from neighborprobe.formats.places import ROOT
from neighborprobe.scheduling import requirements
from neighborprobe.scheduling.gpus import gpu_jobs
from neighborprobe.scheduling.jobs import available_cores
from neighborprobe.scheduling.machine import GPU_COUNT, choose_cuda, count_gpus
from neighborprobe.scheduling.platforms import check_platform

# Beside the workflow's own rules, one that notes what Snakemake allows while it runs.
OBSERVER = """
include: {snakefile!r}

rule observe:
    output: "observed"
    threads: 0
    params:
        state=lambda wildcards, output: workflow.scheduler and (
            int(workflow.scheduler.resources["_cores"]), workflow.scheduler.resources.get("gpu"),
            workflow.scheduler.job_rate_limiter, str(workflow.deployment_settings.conda_prefix),
        )
    shell: "echo {{params.state:q}} > {{output}}"
"""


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
    assert choose_cuda("auto") and gpu_jobs({}, cuda=True) == jobs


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


def test_a_snakemake_that_cannot_run_the_workflow_is_refused_by_name(monkeypatch):
    requirements.check_snakemake("9.0.1")
    for version in ("8.30.0", "10.0.0"):
        with pytest.raises(InputError, match=f"needs Snakemake 9, and this is {version}"):
            requirements.check_snakemake(version)
    monkeypatch.setattr(requirements, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install 'pydantic"):
        requirements.check_snakemake("9.16.0")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("snakemake"), reason="needs Snakemake and conda: run ./test")
@pytest.mark.parametrize(
    ("arguments", "cores", "gpus"),
    [(["-j", "1"], 1, 1), (["--cores", "999", "--resources", "gpu=3"], available_cores(), 3)],
)
def test_the_limits_of_one_machine(tmp_path, arguments, cores, gpus):
    (tmp_path / "Snakefile").write_text(OBSERVER.format(snakefile=str(ROOT / "Snakefile")))
    variables = {key: value for key, value in os.environ.items() if key != "SNAKEMAKE_CONDA_PREFIX"}
    command = ["snakemake", "observed", "--workflow-profile", ROOT / "profiles/default", *arguments]
    subprocess.run(command, cwd=tmp_path, env=variables | {"NEIGHBORPROBE_CACHE": str(tmp_path)}, check=True)
    assert (tmp_path / "observed").read_text().split() == [str(cores), str(gpus), "None", f"{tmp_path}/envs"]


def test_the_docs_give_a_reason_for_each_use_of_snakemakes_internals():
    used = {name for rules in ROOT.glob("rules/*.smk") for name in re.findall(r"\bworkflow\.(\w+)", rules.read_text())}
    explained = set(re.findall(r"`workflow\.(\w+)", (ROOT / "docs/development.md").read_text()))
    assert used - {"current_basedir"} == explained


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("snakemake"), reason="needs Snakemake and conda: run ./test")
def test_as_a_module_it_leaves_the_parent_alone_and_still_has_the_last_word(tmp_path):
    (tmp_path / "mine.csv").write_text("sentence,label\nOne word.,\n")
    settings = {"tasks": ["mine"], "datasets": {"mine": {"file": "mine.csv", "positions": {"word": 1}}}}
    (tmp_path / "Snakefile").write_text(
        f"module probing:\n    snakefile: {str(ROOT / 'Snakefile')!r}\n    config: {settings}\n"
        "use rule * from probing as probe_*\n"
        "print('prefix', workflow.deployment_settings.conda_prefix)\n"
        "onerror:\n    print('the parent has its say')\n"
    )

    def run(*arguments, variables=os.environ):
        command = ["snakemake", "results/sentences/mine.tsv", "-c1", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    without_prefix = {key: value for key, value in os.environ.items() if key != "SNAKEMAKE_CONDA_PREFIX"}
    assert "prefix None" in run("-n", variables=without_prefix).stdout
    failed = run("--use-conda")
    assert "the parent has its say" in failed.stdout and "the label is empty" in failed.stderr.split("=" * 79)[-2]
