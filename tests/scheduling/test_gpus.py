"""Jobs spread over one machine's GPUs, of which there are none here: nvidia-smi and torch.cuda are fakes."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import torch

from neighborprobe.encoders.hardware import choose_device
from neighborprobe.encoders.seats import SEATS
from neighborprobe.formats.places import ROOT
from study import Study

JOB = "import sys; from neighborprobe.encoders.seats import take_seat; print(take_seat(sys.argv[1], 2)); input()"
# After the workflow's own rules, jobs that note their GPU and how many others are running.
CROWD = """
include: {snakefile!r}

rule crowd:
    input: expand("job{{n}}", n=range(6))

rule one:
    output: "job{{n}}"
    resources: gpu=1
    threads: 0
    shell:
        "test -d ${seats}; mkdir -p running; touch running/{{wildcards.n}}; sleep 0.$((2 + {{wildcards.n}}));"
        "ls running | wc -l > {{output}}; rm running/{{wildcards.n}}"
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def start_jobs(count):
        command, pipes = [sys.executable, "-uc", JOB, tmp_path], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        jobs = [subprocess.Popen(command, cwd=ROOT / "workflow/scripts", **pipes) for _ in range(count)]
        started.extend(jobs)
        return [(int(job.stdout.readline()), job) for job in jobs]

    yield start_jobs
    for job in started:
        job.kill()
        job.communicate()


def test_jobs_share_gpus_evenly_and_a_killed_one_frees_its_own(start):
    jobs = start(2)
    assert sorted(gpu for gpu, _ in jobs) == [0, 1]
    jobs += start(4)
    assert sorted(gpu for gpu, _ in jobs) == [0, 0, 0, 1, 1, 1]
    for job in [job for gpu, job in jobs if gpu == 1][:2]:
        job.kill()
        job.wait()
    assert [gpu for gpu, _ in start(2)] == [1, 1]


def test_a_job_keeps_to_its_gpu_and_on_a_cluster_picks_none(start, tmp_path, monkeypatch):
    chosen = []
    fakes = {"is_available": True, "device_count": 2, "get_device_capability": (9, 0), "get_arch_list": []}
    for name, value in fakes.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    monkeypatch.delenv(SEATS, raising=False)
    assert choose_device("auto") == torch.device("cuda") and not chosen
    start(1)
    monkeypatch.setenv(SEATS, str(tmp_path))
    assert choose_device("auto") == choose_device("cuda") == torch.device("cuda", 1) and chosen == [1, 1]


@pytest.fixture
def three_gpus(tmp_path, monkeypatch):
    if not shutil.which("snakemake"):
        pytest.skip("needs Snakemake and conda: run ./test")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nfor n in 0 1 2; do echo GPU $n: A; done\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.slow
def test_no_more_jobs_run_at_once_than_there_are_gpus(three_gpus, tmp_path):
    (tmp_path / "Snakefile").write_text(CROWD.format(snakefile=str(ROOT / "Snakefile"), seats=SEATS))
    command = ["snakemake", "crowd", "--workflow-profile", ROOT / "profiles/default"]
    variables = os.environ | {"NEIGHBORPROBE_CACHE": str(tmp_path)}
    log = subprocess.run(command, cwd=tmp_path, env=variables, check=True, capture_output=True, text=True).stderr
    assert re.findall(r"Execute (\d+) jobs", log)[0] == "3"
    assert max(int(path.read_text()) for path in tmp_path.glob("job?")) <= 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "gpus"), [([], 3), (["--resources", "gpu=6"], 6), (["--workflow-profile", "slurm"], 1)]
)
def test_a_split_model_takes_all_of_one_machines_gpus(three_gpus, tmp_path, arguments, gpus):
    settings = {"encoders": ["bert", "gpt"], "encoder_definitions": {"bert": {"device_map": "auto"}}}
    study = Study(tmp_path, device="cuda", tasks=["use_attractor"], interventions={"methods": ["whole"]}, **settings)
    asked = {
        (job.split(":")[0], re.search(r"encoder=(\w+)", job)[1], int(found[1]))
        for job in study.run("-n", *arguments).split("\nrule ")[1:]
        if (found := re.search(r"\bgpu=(\d+)", job.split("\n\n")[0]))
    }
    rules = "check_encoder", "embed_sentences", "score_behavior", "intervene"
    expected = {(rule, *own) for rule in rules for own in [("bert", gpus), ("gpt", 1)]}
    assert asked == expected | {("train_probes", name, 1) for name in settings["encoders"]}
