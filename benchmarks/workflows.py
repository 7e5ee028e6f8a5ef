"""Whole runs of the workflow against the clock: the full experiment, a newcomer's first runs, and a growing series."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from huggingface_hub import snapshot_download

from benchmarks.pages import markdown_table
from neighborprobe import cli
from neighborprobe.storage.files import ROOT, write_json

SERIES_SIZES = (2, 20)
JOBS = {"embed": "embedding", "probe": "probes"}


class Timing(NamedTuple):
    seconds: float
    jobs: pd.DataFrame  # a row for each job of embedding or probes
    peak_bytes: int  # of the stores that are not kept


def start_workflow(config: Path, outdir: Path, *arguments: str, start: Path = ROOT) -> subprocess.Popen[bytes]:
    """Paths in the config begin at the folder `start`."""
    options = ["--configfile", str(config), "--config", f"outdir={outdir}"]
    return subprocess.Popen([sys.executable, str(ROOT / "run"), *arguments, *options], cwd=start, stdout=sys.stderr)


def require_success(process: subprocess.Popen[bytes]) -> None:
    if process.wait():
        sys.exit(process.returncode)


def run(config: Path, outdir: Path, *arguments: str, start: Path = ROOT) -> None:
    require_success(start_workflow(config, outdir, *arguments, start=start))


def time_workflow(config: Path, outdir: Path, start: Path = ROOT) -> Timing:
    """From an empty `outdir`, with environments built and weights downloaded."""
    run(config, outdir, "prepare", start=start)
    shutil.rmtree(outdir)
    began, peak = time.perf_counter(), 0
    process = start_workflow(config, outdir, start=start)
    while process.poll() is None:
        peak = max(peak, _bytes_in(outdir / "temporary"))
        time.sleep(0.2)
    seconds = time.perf_counter() - began
    require_success(process)
    jobs = [
        pd.read_csv(path, sep="\t").assign(stage=name)
        for folder, name in JOBS.items()
        for path in (outdir / "benchmarks" / folder).rglob("*.tsv")
    ]
    return Timing(seconds, pd.concat(jobs), peak)


def _bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


def benchmark_first_runs() -> dict[str, Timing]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cli.main(["init", name])
        return {
            "`./run --configfile configs/quick.yaml`": time_workflow(ROOT / "configs/quick.yaml", folder / "quick"),
            "the starter study of `neighborprobe init`": time_workflow(folder / cli.STUDY, folder / "results", folder),
        }


def benchmark_series() -> dict[int, Timing]:
    """Every checkpoint is the same model, and is computed like any other."""
    weights = snapshot_download("EleutherAI/pythia-70m", allow_patterns=["*.json", "*.safetensors"])
    model = {"kind": "transformers", "layers": "all", "series": {"checkpoints": "training"}}
    study: dict[str, Any] = {"runs": 5, "sentences": {"train": 192, "test": 48}, "classifiers": ["linear"]}
    study |= {"tasks": ["use_subject_number"], "interventions": {"methods": ["whole"]}, "keep_embeddings": False}
    timings = {}
    for size in SERIES_SIZES:
        with tempfile.TemporaryDirectory() as name:
            for step in range(size):
                shutil.copytree(weights, Path(name, f"training/checkpoint-{step}"), copy_function=os.symlink)
            config = Path(name, "study.json")
            write_json(config, study | {"encoders": ["pythia"], "encoder_definitions": {"pythia": model}})
            timings[size] = time_workflow(config, Path(name, "results"), Path(name))
    return timings


def format_runs(timings: dict[str, Timing]) -> str:
    rows = (
        [
            name,
            f"{seconds:.0f} s" if seconds < 600 else f"{seconds / 60:.0f} minutes",
            *(f"{len(own)} take {own.s.sum():,.0f} s" for _, own in jobs.groupby("stage")),
            f"{jobs.max_rss.max():,.0f} MB",
        ]
        for name, (seconds, jobs, _) in timings.items()
    )
    return markdown_table(["run", "time", *(f"jobs for {name}" for name in JOBS.values()), "a job's peak memory"], rows)


def format_series(timings: dict[int, Timing]) -> str:
    first = timings[min(timings)].seconds
    rows = (
        [
            size,
            f"{seconds:.0f} s",
            f"{seconds / first:.1f} times",
            f"{peak / 1e6:.0f} MB",
            f"{jobs.max_rss.max():,.0f} MB",
        ]
        for size, (seconds, jobs, peak) in timings.items()
    )
    return markdown_table(
        ["members", "time", "against the first", "stores on disk at once", "a job's peak memory"], rows
    )
