"""What each use of Snakemake's internals gives users. There is no GPU here: nvidia-smi and torch.cuda are fakes."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import torch

from neighborprobe.encoders.devices import GPU_LOCKS, choose_device
from neighborprobe.scheduling.machine import available_cores
from neighborprobe.storage.files import ROOT
from quick_conda import path_with_quick_conda
from study import Study

JOB = "import sys; from neighborprobe.encoders.devices import claim_gpu; print(claim_gpu(sys.argv[1], 2)); input()"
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
        "test -d ${locks}; mkdir -p running; touch running/{{wildcards.n}}; sleep 0.$((2 + {{wildcards.n}}));"
        "ls running | wc -l > {{output}}; rm running/{{wildcards.n}}"
"""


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
    monkeypatch.delenv(GPU_LOCKS, raising=False)
    assert choose_device("auto") == torch.device("cuda") and not chosen
    start(1)
    monkeypatch.setenv(GPU_LOCKS, str(tmp_path))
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
    (tmp_path / "Snakefile").write_text(CROWD.format(snakefile=str(ROOT / "Snakefile"), locks=GPU_LOCKS))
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


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("snakemake"), reason="needs Snakemake and conda: run ./test")
def test_as_a_module_it_leaves_the_parent_alone_and_still_has_the_last_word(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_with_quick_conda())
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


# Stands in for conda, which it asks for everything but the slow part.
SLOW_CONDA = """\
#!/bin/sh
[ "$1 $2" = "env create" ] || exec {conda} "$@"
for prefix; do :; done
mkdir "$prefix" && echo "$prefix" >> {folder}/builds
while [ ! -e {folder}/go ] && [ -d {folder} ]; do sleep 0.1; done
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("snakemake"), reason="needs Snakemake and conda: run ./test")
def test_two_snakemakes_build_an_environment_once_and_a_dry_run_does_not_wait(tmp_path):
    conda = shutil.which("conda", path=path_with_quick_conda())
    (tmp_path / "conda").write_text(SLOW_CONDA.format(conda=conda, folder=tmp_path))
    (tmp_path / "conda").chmod(0o755)
    (tmp_path / "env.yaml").write_text("dependencies: []")
    (tmp_path / "Snakefile").write_text(
        "from neighborprobe.scheduling.snakemake_internals import take_turns_building\ntake_turns_building()\n"
        "rule job:\n    output: 'done'\n    conda: 'env.yaml'\n    shell: 'touch done'\n"
    )
    variables = os.environ | {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "workflow/scripts"),
    }

    def start(folder, flag, awaited):
        command = ["snakemake", "-c1", "--use-conda", "--conda-prefix", tmp_path / "envs", "-d", folder, flag]
        run = subprocess.Popen(
            command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert any(any(words in line for words in awaited) for line in run.stdout)
        return run

    try:
        runs = [
            start(folder, "--conda-create-envs-only", ["Building env.yaml", "Waiting for another run"])
            for folder in ("first", "second")
        ]
        dry = start("dry", "--dry-run", ["Building DAG"])
        assert "This was a dry-run" in dry.communicate(timeout=300)[0]
    finally:
        (tmp_path / "go").touch()
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert len((tmp_path / "builds").read_text().splitlines()) == 1


@pytest.mark.slow
def test_a_run_in_another_directory_has_its_last_word_there(tmp_path):
    (tmp_path / "there").mkdir()
    (tmp_path / "there/mine.csv").write_text("sentence,label\nOne word.,\n")
    study = Study(tmp_path, tasks=["mine"], datasets={"mine": {"file": "mine.csv", "positions": {"word": 1}}})
    output = study.run("results/sentences/mine.tsv", "--directory", "there", succeeds=False)
    assert "the label is empty" in output.split("=" * 79)[-2] and "Traceback" not in output.split("=" * 79)[-1]
