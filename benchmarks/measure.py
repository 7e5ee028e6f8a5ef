"""Run the benchmarks on finished embeddings. This needs torch and transformers, but not Snakemake."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import causalgym, embedding, interventions, probes, scaling, sweep, treebanks

PARTS: dict[str, tuple[Callable[[Path, str], Any], Callable[[Any], str]]] = {
    "probes": (probes.benchmark_probes, probes.format_report),
    "sweep": (sweep.benchmark_sweep, sweep.format_report),
    "embedding": (embedding.benchmark_embedding, embedding.format_report),
    "scaling": (scaling.benchmark_scaling, scaling.format_report),
    "interventions": (interventions.benchmark_interventions, interventions.format_report),
    "treebanks": (lambda results, device: treebanks.benchmark_treebanks(), treebanks.format_report),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    parser.add_argument("--causalgym", type=Path, help="replicate CausalGym instead, from the data in this folder")
    options = parser.parse_args()
    if options.causalgym:
        sys.exit(causalgym.report(options.causalgym, options.device))
    for name in options.only:
        measure, format_report = PARTS[name]
        print(f"## {name}\n\n{format_report(measure(options.results, options.device))}", flush=True)
