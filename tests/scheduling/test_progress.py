"""The status line, on a pseudo-terminal, under the real launcher and Snakemake but with rules that take no time."""

import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from neighborprobe.storage.files import PACKAGE
from pseudo_terminal import OnTerminal

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("snakemake"), reason="needs Snakemake and conda: run ./test"),
]

SNAKEFILE = """
import atexit
from pathlib import Path
from types import SimpleNamespace

from neighborprobe.scheduling.progress import print_outcome

@atexit.register
def finish():
    folder = SimpleNamespace(
        path=Path("results"), plan=SimpleNamespace(logs_of_checks=[]), written_logs=list(Path().glob("results/logs/*")),
        warnings=[], has_begun=True, has_unfinished_job=False, is_up_to_date=lambda path: False,
    )
    print_outcome(folder)

rule write_report:
    input: "results/bert.h5"
    output: touch("results/done")

rule embed_sentences:
    output: "results/{encoder}.h5"
    log: "results/logs/{encoder}.log"
    shell: "{config[python]} job.py {log} {output}"
"""
JOB = """
import logging, os, signal, sys, time
from tqdm import tqdm
from neighborprobe.errors import InputError
from neighborprobe.scheduling.job import running

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.05)

{before}
with running(dict(outdir="results", settings=dict(), code="", outputs=[]), sys.argv[1]):
    print("chatter of a library")
    {work}
    open(sys.argv[2], "w").close()
"""
WAITS = 'bar = tqdm(total=4, desc="bert nouns"); time.sleep(0.6); bar.update(); wait_for("go"); bar.close()'
LAUNCHER = "import sys, pathlib; from neighborprobe.scheduling.launch import run_snakemake; " + (
    "run_snakemake(pathlib.Path(sys.argv[1]), pathlib.Path('Snakefile'), sys.argv[2:])"
)


@pytest.fixture
def start(tmp_path):
    def start(*arguments, work="pass", before="", **options):
        (tmp_path / "Snakefile").write_text(SNAKEFILE)
        (tmp_path / "job.py").write_text(JOB.format(work=work, before=before))
        tools = Path(shutil.which("snakemake")).parents[2]
        command = [sys.executable, "-S", "-c", LAUNCHER, tools, *arguments, "-c1", "-C", f"python={sys.executable}"]
        return OnTerminal(command, tmp_path, {"PYTHONPATH": str(PACKAGE.parent)}, **options)

    yield start
    (tmp_path / "go").touch()


def test_one_line_with_a_jobs_progress_replaces_snakemakes_text(start, tmp_path):
    run = start(work=f'{WAITS}; logging.getLogger("neighborprobe").warning("Two words look alike.")', columns=90)
    run.wait_for("bert nouns 1/4")
    assert re.search(r"^0/2 steps, \d:\d\d, embed_sentences: bert nouns 1/4, \d\d:\d\d left$", run.screen)
    (tmp_path / "go").touch()
    assert run.wait() == 0
    (log,) = tmp_path.glob(".snakemake/log/*")
    assert run.screen == f"WARNING: Two words look alike.\n\nLog: {log.relative_to(tmp_path)}\nResults: results"
    logged = log.read_text()
    assert logged.count("rule embed_sentences:") == 1 and "chatter of a library" in logged and "2 of 2 steps" in logged
    assert "\x1b" not in logged + run.sent and "bert nouns" not in logged
    assert not list(tmp_path.rglob("*.progress"))


def test_each_failed_job_shows_its_cause_in_a_line(start):
    work = """
    if "killed" in sys.argv[1]:
        os.kill(os.getpid(), signal.SIGKILL)
    raise InputError("nouns.tsv, row 3: no label.")"""
    targets = [f"results/{name}.h5" for name in ("bert", "broken", "killed")]
    run = start(*targets, "--keep-going", before='if "broken" in sys.argv[1]: import absent', work=work, columns=200)
    assert run.wait() == 1
    *errors, ending, log = run.screen.splitlines()
    broken, killed, mistaken = sorted(errors)
    assert broken == "ERROR: The step embed_sentences broken failed: ModuleNotFoundError: No module named 'absent'"
    assert killed.startswith("ERROR: The step embed_sentences killed ended without a message. If memory ran out")
    assert mistaken == "ERROR: nouns.tsv, row 3: no label."
    assert ending.startswith("Failed after") and log.startswith("Log: ")


def test_a_full_disk_is_the_last_line(start):
    run = start(work='open("/dev/full", "wb", buffering=0).write(b"x")', columns=200)
    assert run.wait() == 1 and run.screen.splitlines()[-1].startswith("ERROR: The disk is full.")


def test_an_error_of_snakemake_shows_too(start):
    run = start("results/figure.pdf")
    assert run.wait() == 1
    assert "No rule to produce results/figure.pdf" in run.screen and len(run.screen.splitlines()) < 8


def test_a_failure_that_a_retry_mends_is_none(start):
    run = start("--retries=1", work='os.path.exists("tried") or (os.mkdir("tried"), sys.exit(1))')
    assert run.wait() == 0 and run.screen.endswith("Results: results")


def test_control_c_ends_the_jobs_and_blames_none(start, tmp_path):
    run = start(work=WAITS, columns=50)
    run.wait_for("bert n")
    assert max(map(len, re.split("[\r\n]", run.sent))) < 50
    run.press_control_c()
    assert run.wait() == 1
    assert "Interrupted after" in run.screen and "ERROR" not in run.screen
    assert not (tmp_path / "results/bert.h5").exists()


def test_kill_lets_the_running_job_finish(start, tmp_path):
    run = start(work=WAITS)
    run.wait_for("1/4")
    run.process.send_signal(signal.SIGTERM)
    run.wait_for("Waiting for the running steps")
    (tmp_path / "go").touch()
    assert run.wait() == 1 and "Stopped after" in run.screen
    assert (tmp_path / "results/bert.h5").exists() and not (tmp_path / "results/done").exists()


@pytest.mark.parametrize(
    ("argument", "text"), [("-n", "This was a dry-run"), ("--dag", "digraph"), ("-p", "Shell command")]
)
def test_modes_that_run_no_job_or_ask_for_it_keep_snakemakes_text(start, argument, text):
    run = start(argument)
    assert run.wait() == 0 and text in run.sent and "Building DAG" in run.sent and "Log: " not in run.sent
