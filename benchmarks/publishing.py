"""Measure on this machine, and rewrite the docs' tables and figures.

Measurements are kept in results/published, so a second call repeats only those whose machine or code has changed.
"""

import argparse
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import pages, probes, real_size, replication, scoring, workflows
from benchmarks.measure import PARTS
from benchmarks.measurements import Measurements, describe_machine
from neighborprobe import __version__
from neighborprobe.config import PAPER_FIGURES
from neighborprobe.storage.files import ROOT
from neighborprobe.storage.tables import read_results

FOLDER, SHOWN = ROOT / "results/published", ROOT / "docs/results"
EXPERIMENT = FOLDER / "hub"


def steps(
    release: Path | None = None, as_released: bool = False, blimp: Path | None = None
) -> dict[str, Callable[[], Any]]:
    """In order: the benchmarks read the experiment's embeddings."""
    return {
        "experiment": partial(workflows.time_workflow, ROOT / "configs/hub.yaml", EXPERIMENT),
        **{name: partial(measure, EXPERIMENT, "cpu") for name, (measure, _) in PARTS.items()},
        "scoring": partial(scoring.benchmark_scoring, EXPERIMENT, "cpu", blimp),
        "real_size": real_size.benchmark_real_size,
        "first_runs": workflows.benchmark_first_runs,
        "series": workflows.benchmark_series,
        "replication": partial(replication.replicate, FOLDER / "replication", release, as_released),
    }


def publish(measured: dict[str, Any]) -> None:
    shutil.copy(EXPERIMENT / "summary.tsv", ROOT / "resources/replication")
    for figure in PAPER_FIGURES:
        shutil.copy(EXPERIMENT / f"{figure}.png", SHOWN)
    sources = replication.write_files(FOLDER / "replication", measured["replication"], SHOWN)
    runs = measured["first_runs"] | {"`./run --configfile configs/hub.yaml`": measured["experiment"]}
    passages = {name: format_report(measured[name]) for name, (_, format_report) in PARTS.items()} | {
        "machine": f"All figures are from neighborprobe {__version__} on {describe_machine()}.",
        "headline": probes.format_headline(measured["probes"]),
        "runs": workflows.format_runs(runs),
        "series": workflows.format_series(measured["series"]),
        "real_size": real_size.format_report(measured["real_size"]),
        "findings": replication.format_findings(sources),
        "cells": replication.format_cells(read_results(SHOWN / "comparison.tsv")),
        "ablation": replication.format_ablation(read_results(SHOWN / "ablation.tsv")),
        "claims": replication.format_claims(read_results(SHOWN / "claims.tsv")),
    }
    pages.rewrite(pages.pages_of(ROOT), passages)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/publish", description=__doc__)
    parser.add_argument("--release", type=Path, help="a copy of the authors' repository; by default it is fetched")
    parser.add_argument("--as-released", action="store_true", help="also redo the authors' protocol and the ablation")
    parser.add_argument("--blimp", type=Path, help="time scoring on the files of BLiMP in this folder")
    parser.add_argument("--again", choices=steps(), nargs="+", default=[], help="repeat these measurements")
    options = parser.parse_args()
    # The workflow's jobs must not see this program's packages.
    os.environ.pop("PYTHONPATH", None)
    measurements = Measurements(FOLDER, [*options.again, *["replication"] * options.as_released])
    wanted = steps(options.release, options.as_released, options.blimp)
    publish({name: measurements.get(name, measure) for name, measure in wanted.items()})
    print("The docs are rewritten. Check the text around each table that `git diff` shows.")
