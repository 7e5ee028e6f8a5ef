"""Measure on this machine, and rewrite the docs' tables and figures.

docs/results/published.tsv says which version of neighborprobe each step was last run with.
"""

import argparse
import os
import platform
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch

from benchmarks import (
    blimp,
    causalgym,
    coverage,
    pages,
    probes,
    real_size,
    replication,
    route_study,
    scoring,
    studies,
    workflows,
)
from benchmarks.measure import PARTS
from neighborprobe import __version__
from neighborprobe.scheduling.machine import available_cores
from neighborprobe.storage.files import ROOT

RECORD = studies.SHOWN / "published.tsv"
# Other people's data has licences of its own, so each is an option that names a folder.
DATA = {
    "release": "a copy of the authors' repository",
    "treebanks": "the three files that examples/treebank reads",
    "blimp": "BLiMP's files, and published.tsv",
    "causalgym": "CausalGym's files, published.tsv and independent.tsv",
}


class Step(NamedTuple):
    """`publish` measures, copies its files into the docs, and returns its passages. It is given its data's folder."""

    publish: Callable[..., Mapping[str, str]]
    data: str | None = None


def _time_part(name: str) -> dict[str, str]:
    measure, format_report = PARTS[name]
    return {name: format_report(measure(studies.benchmark_inputs("prepare"), "cpu"))}


def _time_probes() -> dict[str, str]:
    table = probes.benchmark_probes(studies.benchmark_inputs("embed_sentences"), "cpu")
    return {"probes": probes.format_report(table), "headline": probes.format_headline(table)}


def _time_scoring(folder: Path) -> dict[str, str]:
    return {"scoring": scoring.format_report(scoring.benchmark_scoring(studies.FOLDER, "cpu", folder))}


STEPS = {
    "experiment": Step(studies.experiment),
    "classifiers": Step(partial(studies.check_of_a_claim, "classifiers")),
    "identity": Step(partial(studies.check_of_a_claim, "identity")),
    "corrected": Step(replication.corrected, "release"),
    "as_released": Step(replication.as_released, "release"),
    # The claims are judged on the five steps above.
    "claims": Step(replication.claims, "release"),
    "use": Step(studies.use),
    "routes": Step(route_study.routes),
    "erasure": Step(studies.erasure),
    **{f"example_{name}": Step(partial(studies.example, name)) for name in studies.EXAMPLE_PICTURES},
    "real_text": Step(studies.real_text, "treebanks"),
    "causalgym": Step(lambda folder: {"causalgym": causalgym.replicate(folder, "cpu").text}, "causalgym"),
    "blimp": Step(lambda folder: {"blimp": blimp.replicate(folder, "cpu", ["bert-base-cased"], None).text}, "blimp"),
    "coverage": Step(lambda: {"coverage": coverage.format_report(coverage.benchmark_coverage())}),
    "speed_runs": Step(lambda: {"runs": workflows.format_runs(workflows.benchmark_first_runs())}),
    **{f"speed_{name}": Step(partial(_time_part, name)) for name in PARTS},
    "speed_probes": Step(_time_probes),
    "speed_scoring": Step(_time_scoring, "blimp"),
    "speed_real_size": Step(lambda: {"real_size": real_size.format_report(real_size.benchmark_real_size())}),
}


def describe_processor() -> str:
    """A virtual machine's processors often share one name, so the family and model are given too."""
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    details = [f"{key} {facts[key]}" for key in ("cpu family", "model") if key in facts]
    details.append(torch.backends.cpu.get_cpu_capability())
    return f"{facts.get('model name', platform.machine())} ({', '.join(details)})"


def read_record() -> pd.DataFrame:
    return pd.read_csv(RECORD, sep="\t", index_col="step", dtype=str).reindex(list(STEPS))


def outdated_steps() -> list[str]:
    record = read_record()
    return list(record.index[record.version != __version__])


def publish(name: str, *data: Path) -> None:
    print(f"Publishing: {name}", file=sys.stderr, flush=True)
    pages.rewrite(pages.pages_of(ROOT), STEPS[name].publish(*data))
    record = read_record()
    record.loc[name] = [__version__, str(available_cores()), describe_processor()]
    record.to_csv(RECORD, sep="\t")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/publish", description=__doc__)
    steps = f"any of {', '.join(STEPS)}. By default, all that are from another version"
    parser.add_argument("steps", nargs="*", metavar="STEP", help=steps)
    for name, content in DATA.items():
        parser.add_argument(f"--{name}", type=Path, metavar="FOLDER", help=content)
    options = vars(parser.parse_args(arguments))
    wanted: dict[str, list[Path]] = {}
    for name in options["steps"] or outdated_steps():
        if name not in STEPS:
            parser.error(f"There is no step '{name}'. Choose from: {', '.join(STEPS)}.")
        data = STEPS[name].data
        if data and not (options[data] and options[data].is_dir()):
            parser.error(f"The step {name} needs --{data}, a folder with {DATA[data]}.")
        wanted[name] = [options[data].resolve()] if data else []
    # The workflow's jobs must not see this program's packages.
    os.environ.pop("PYTHONPATH", None)
    for name, folders in wanted.items():
        publish(name, *folders)
    print(f"Published: {', '.join(wanted) or 'nothing'}. Check the text around each table that `git diff` shows.")
