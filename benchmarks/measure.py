"""Run the benchmarks on finished embeddings. This needs torch and transformers, but not Snakemake."""

import argparse
from pathlib import Path

from benchmarks import embedding, probes, scaling

PARTS = {
    "probes": (probes.benchmark_probes, probes.format_report),
    "embedding": (embedding.benchmark_embedding, embedding.format_report),
    "scaling": (scaling.benchmark_scaling, scaling.format_report),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    options = parser.parse_args()
    for name in options.only:
        measure, format_report = PARTS[name]
        print(f"## {name}\n\n{format_report(measure(options.results, options.device))}", flush=True)
