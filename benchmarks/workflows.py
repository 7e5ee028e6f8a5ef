"""Whole runs of the workflow against the clock: the full experiment, and a new user's first runs."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.pages import markdown_table
from neighborprobe import cli
from neighborprobe.storage.files import ROOT

JOBS = {"embed": "embedding", "probe": "probes"}


class Timing(NamedTuple):
    seconds: float
    jobs: pd.DataFrame  # a row for each job of embedding or probes


def run(config: Path, outdir: Path, *arguments: str, start: Path = ROOT) -> None:
    """Paths in the config begin at the folder `start`."""
    options = ["--configfile", str(config), "--config", f"outdir={outdir}"]
    if status := subprocess.call([sys.executable, ROOT / "run", *arguments, *options], cwd=start, stdout=sys.stderr):
        sys.exit(status)


def time_workflow(config: Path, outdir: Path, start: Path = ROOT) -> Timing:
    """From an empty `outdir`, with environments built and weights downloaded."""
    run(config, outdir, "prepare", start=start)
    shutil.rmtree(outdir)
    began = time.perf_counter()
    run(config, outdir, start=start)
    seconds = time.perf_counter() - began
    jobs = [
        pd.read_csv(path, sep="\t").assign(stage=name)
        for folder, name in JOBS.items()
        for path in (outdir / "benchmarks" / folder).rglob("*.tsv")
    ]
    return Timing(seconds, pd.concat(jobs))


def benchmark_first_runs() -> dict[str, Timing]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cli.main(["init", name])
        return {
            "`./run --configfile configs/quick.yaml`": time_workflow(ROOT / "configs/quick.yaml", folder / "quick"),
            "the starter study of `neighborprobe init`": time_workflow(folder / cli.STUDY, folder / "results", folder),
        }


def format_runs(timings: dict[str, Timing]) -> str:
    rows = (
        [
            name,
            f"{seconds:.0f} s" if seconds < 600 else f"{seconds / 60:.0f} minutes",
            *(f"{len(own)} take {own.s.sum():,.0f} s" for _, own in jobs.groupby("stage")),
            f"{jobs.max_rss.max():,.0f} MB",
        ]
        for name, (seconds, jobs) in timings.items()
    )
    return markdown_table(["run", "time", *(f"jobs for {name}" for name in JOBS.values()), "a job's peak memory"], rows)
