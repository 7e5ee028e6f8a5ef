"""Jobs that start from a process which has their libraries, and a job that shares its layers among cores."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import pytest

from neighborprobe.config import load_config
from neighborprobe.scheduling import warm_start
from neighborprobe.scheduling.jobs import SUPERVISOR
from neighborprobe.scheduling.plan import Plan
from study import Study, copy_checkout
from tiny_models import save_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="warm starts are for Linux")

SCRIPT = """\
from neighborprobe.errors import InputError
import os, sys, time
from pathlib import Path
print(os.getppid(), os.environ["OMP_NUM_THREADS"], hasattr(InputError, "left_by_a_job"), flush=True)
InputError.left_by_a_job = True
Path("worker").write_text(str(os.getpid()))
{ending}
"""
SHARED = """\
from neighborprobe.scheduling.sharing import share_out
def work(part):
    {}
share_out(work, range(4), 2)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    scripts = copy_checkout(tmp_path / "checkout") / "workflow/scripts"
    monkeypatch.setattr(os, "environ", os.environ.copy() | {SUPERVISOR: str(os.getpid())})
    warm_start.offer(uses_gpu=False)

    def start(ending="", threads="1"):
        (scripts / "trial.py").write_text(SCRIPT.format(ending=ending))
        variables = os.environ | {"OMP_NUM_THREADS": threads, "PYTHONPATH": ""}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, scripts / "trial.py"], cwd=tmp_path, env=variables, **pipes)

    yield start
    warm_start.withdraw()


def wait_for_the_end_of(process):
    deadline, status = time.monotonic() + 60, Path(f"/proc/{process}/status")
    while status.exists() and "zombie" not in status.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_jobs_share_a_server_but_no_state_and_it_ends_with_the_run(start):
    first, second, other = (start(threads=threads).communicate()[0].split() for threads in "112")
    assert first == second and first[1:] == ["1", "False"] and int(first[0]) != os.getpid()
    assert other[1] == "2" and other[0] != first[0]
    warm_start.withdraw()
    wait_for_the_end_of(first[0])


@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [
        ("", 0, ""),
        ("sys.exit(1)", 1, ""),
        ("sys.exit('a last word')", 1, "a last word"),
        ("1 / 0", 1, "ZeroDivisionError"),
        (SHARED.format("1 / 0"), 1, "ZeroDivisionError"),
        (SHARED.format("os.kill(os.getpid(), 9)"), 1, "fewer `--cores`"),
        # The job is killed while its processes work.
        (SHARED.format("part or os.kill(os.getppid(), 9); time.sleep(600)"), 137, "killed"),
        ("os.kill(os.getpid(), 9)", 137, "killed"),
    ],
)
def test_a_job_ends_as_its_worker_does(start, ending, status, message):
    job = start(ending)
    assert message in job.communicate(timeout=120)[1] and job.returncode == status


@pytest.mark.parametrize("length", [warm_start.LONGEST_TMPDIR, warm_start.LONGEST_TMPDIR + 1])
def test_jobs_start_warm_under_a_long_temporary_folder(start, monkeypatch, length):
    warm_start.withdraw()
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        folder = f"{short}/".ljust(length, "x")
        os.mkdir(folder)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        warm_start.offer(uses_gpu=False)
        assert int(start().communicate()[0].split()[0]) != os.getpid()


def test_a_killed_job_takes_its_worker_along_and_a_dead_server_costs_only_time(start, tmp_path):
    job = start("print(flush=True); time.sleep(600)")
    server = job.stdout.readline().split()[0]
    job.stdout.readline()
    job.kill()
    wait_for_the_end_of((tmp_path / "worker").read_text())
    os.kill(int(server), signal.SIGKILL)
    wait_for_the_end_of(server)
    assert start().communicate()[0].split()[0] == str(os.getpid())


@pytest.mark.parametrize(
    ("tasks", "layers", "threads"), [(1, "all", 16), (1, [0, 6, 12], 3), (1, "last", 1), (5, "all", 4), (21, "all", 1)]
)
def test_a_study_of_few_jobs_shares_their_layers_among_the_cores(tasks, layers, threads):
    settings = {"tasks": load_config().tasks[:tasks], "encoder_definitions": {"bert": {"layers": layers}}}
    assert Plan(load_config(settings)).probe_threads("bert", cores=16) == threads


@pytest.mark.slow
def test_the_numbers_are_those_of_cold_starts_on_one_core(tmp_path):
    save_model(tmp_path / "model", "bert", "wordpiece")
    definitions = {"tiny": {"kind": "transformers", "model": str(tmp_path / "model"), "layers": "all"}}
    settings = {"tasks": ["verb_tense"], "encoders": ["tiny"], "classifiers": ["linear"], "runs": 1}
    warm, cold = (Study(tmp_path / name, encoder_definitions=definitions, **settings) for name in ("warm", "cold"))
    warm.run("results/summary.tsv")
    cold.run("results/summary.tsv", "--cores=1", variables={warm_start.SWITCHED_OFF: "1"})
    assert warm.summary().equals(cold.summary()) and warm.summary().layer.nunique() == 4
    # The process that Snakemake measures holds no torch.
    used = pd.read_csv(warm.out / "benchmarks/embed/tiny/fig3.tsv", sep="\t")
    assert used.max_rss[0] > 100 and used.cpu_time[0] > 0
