"""Run the benchmarks on finished embeddings. This needs torch and transformers, but not Snakemake."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from benchmarks import blimp, causalgym, embedding, interventions, probes, routes, scaling, scoring, sweep, treebanks
from benchmarks.pages import Replication

PARTS: dict[str, tuple[Callable[[Path, str], Any], Callable[[Any], str]]] = {
    "probes": (probes.benchmark_probes, probes.format_report),
    "sweep": (sweep.benchmark_sweep, sweep.format_report),
    "embedding": (embedding.benchmark_embedding, embedding.format_report),
    "scaling": (scaling.benchmark_scaling, scaling.format_report),
    "interventions": (interventions.benchmark_interventions, interventions.format_report),
    "routes": (routes.benchmark_routes, routes.format_report),
    "scoring": (scoring.benchmark_scoring, scoring.format_report),
    "treebanks": (lambda results, device: treebanks.benchmark_treebanks(), treebanks.format_report),
}


def _finish(replication: Replication) -> NoReturn:
    print(replication.text)
    sys.exit(1 if replication.misses else 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=[])
    parser.add_argument("--causalgym", type=Path, help="replicate CausalGym instead, from the data in this folder")
    parser.add_argument("--blimp", type=Path, help="replicate BLiMP from this folder, or time `scoring` on it")
    parser.add_argument("--models", nargs="+", help="with --blimp: some of the models of its published.tsv")
    parser.add_argument("--paradigms", nargs="+", help="with --blimp: some of its paradigms")
    options = parser.parse_args()
    if options.causalgym:
        _finish(causalgym.replicate(options.causalgym, options.device))
    if options.blimp and not options.only:
        _finish(blimp.replicate(options.blimp, options.device, options.models, options.paradigms))
    PARTS["scoring"] = partial(scoring.benchmark_scoring, blimp=options.blimp), scoring.format_report
    for name in options.only or PARTS:
        measure, format_report = PARTS[name]
        print(f"## {name}\n\n{format_report(measure(options.results, options.device))}", flush=True)
