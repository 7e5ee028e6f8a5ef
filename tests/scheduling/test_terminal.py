"""The status line, on a pseudo-terminal, under the real launcher and Snakemake but with rules that take no time."""

import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from neighborprobe.formats.places import PACKAGE
from pseudo_terminal import OnTerminal

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("snakemake"), reason="needs Snakemake and conda: run ./test"),
]

SNAKEFILE = """
import atexit
from pathlib import Path
from neighborprobe.scheduling.hooks import before_jobs
from neighborprobe.scheduling.supervision import ResultsFolder
from neighborprobe.scheduling.terminal import Terminal, wants_status_line

RESULTS = ResultsFolder(Path("results"))
before_jobs(workflow, lambda jobs: RESULTS.make_way([Path(log) for job in jobs for log in job.log], []))
TERMINAL = Terminal(logger, RESULTS)
if wants_status_line(workflow.output_settings):
    logger.addFilter(TERMINAL)
atexit.register(lambda: TERMINAL.log and TERMINAL.close(lambda seal: True, []))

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
from neighborprobe.scheduling.jobs import job

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.05)

{before}
with job(sys.argv[1], [], dict(outdir="results", script="any", wildcards=None, settings=None)):
    print("chatter of a library")
    {work}
    open(sys.argv[2], "w").close()
"""
WAITS = 'bar = tqdm(total=4, desc="bert nouns"); time.sleep(0.6); bar.update(); wait_for("go"); bar.close()'
LAUNCHER = "import sys, pathlib; from neighborprobe.scheduling.bootstrap import run_snakemake; " + (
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


def test_stage_progress_and_time_left_replace_the_jobs(start, tmp_path):
    run = start(work=f'{WAITS}; logging.getLogger("neighborprobe").warning("Two words look alike.")', columns=90)
    run.wait_for("bert nouns 25%")
    assert re.search(r"Embedding \[\.{10}\] 0/2, \d:\d\d, about \d+ \w+ left: bert nouns 25%$", run.screen)
    (tmp_path / "go").touch()
    assert run.wait() == 0
    (log,) = tmp_path.glob(".snakemake/log/*")
    assert re.sub(r" *\d:\d\d  ", "", run.screen).splitlines() == [
        *("Embedding: 1 step done", "Tables and figures: 1 step done", ""),
        *("WARNING: Two words look alike.", "", f"Log: {log.relative_to(tmp_path)}", "Results: results"),
    ]
    logged = log.read_text()
    assert logged.count("rule embed_sentences:") == 1 and "chatter of a library" in logged and "2 of 2 steps" in logged
    assert "\x1b" not in logged + run.sent and "25%|" not in logged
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
    assert killed.startswith("ERROR: The step embed_sentences killed was killed, as happens when memory runs out.")
    assert mistaken == "ERROR: nouns.tsv, row 3: no label."
    assert ending.startswith("Failed after") and log.startswith("Log: ")


def test_an_error_of_snakemake_shows_too(start):
    run = start("results/figure.pdf")
    assert run.wait() == 1
    assert "No rule to produce results/figure.pdf" in run.screen and len(run.screen.splitlines()) < 8


def test_a_failure_that_a_retry_mends_is_none(start):
    run = start("--retries=1", work='os.path.exists("tried") or (os.mkdir("tried"), sys.exit(1))')
    assert run.wait() == 0 and run.screen.endswith("Results: results")


def test_control_c_ends_the_jobs_and_blames_none(start, tmp_path):
    run = start(work=WAITS, columns=40)
    run.wait_for("about")
    assert max(map(len, re.split("[\r\n]", run.sent))) < 40
    run.press_control_c()
    assert run.wait() == 1
    assert "Interrupted after" in run.screen and "ERROR" not in run.screen
    assert not (tmp_path / "results/bert.h5").exists()


def test_kill_lets_the_running_job_finish(start, tmp_path):
    run = start(work=WAITS)
    run.wait_for("25%")
    run.process.send_signal(signal.SIGTERM)
    run.wait_for("Waiting for 1 step")
    (tmp_path / "go").touch()
    assert run.wait() == 1 and "Stopped after" in run.screen
    assert (tmp_path / "results/bert.h5").exists() and not (tmp_path / "results/done").exists()


@pytest.mark.parametrize(("argument", "text"), [("-n", "This was a dry-run"), ("--dag", "digraph")])
def test_modes_that_run_no_job_keep_snakemakes_text(start, argument, text):
    run = start(argument)
    assert run.wait() == 0 and text in run.sent and "Building DAG" in run.sent and "Log: " not in run.sent
