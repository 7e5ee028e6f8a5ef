"""Time and peak memory of each stage at the paper's size and at ten times that."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from benchmarks.memory import peak_megabytes
from neighborprobe.config import load_config
from neighborprobe.encoders.embed import Embedder
from neighborprobe.probe.run_files import Prober
from neighborprobe.scheduling.machine import available_cores
from neighborprobe.stimuli.lexicon import load_lexicon
from neighborprobe.stimuli.templates import generate_sentences
from neighborprobe.storage.files import read_json
from neighborprobe.storage.manifest import Manifest
from neighborprobe.storage.sentences import write_sentences

TASK = "subject_gender"
# Each block costs the same and frees its memory for the next, so one shows how twelve grow.
LAYER = 1


def benchmark_scaling(results: Path, device: str) -> pd.DataFrame:
    weights = read_json(results / "receipts/weights/bert.json")
    rows = []
    for factor in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            for stage in ("sentences", "embedding", "probing"):
                # A fresh process, because peak memory cannot be reset.
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    rows.append(process.submit(_measure, stage, factor, Path(folder), weights, device).result())
    return pd.DataFrame(rows)


def _measure(stage: str, factor: int, folder: Path, weights: dict[str, Any], device: str) -> dict[str, Any]:
    torch.set_num_threads(1 if stage == "probing" else available_cores())
    config = load_config({"sentences": {"train": 4000 * factor, "test": 1000 * factor}})
    table = folder / f"{TASK}.tsv"
    embedder = Embedder("bert", {"kind": "transformers", "layers": [LAYER]}, weights, device, code="")
    if stage == "embedding":
        assert embedder.encoder.context == "both"  # loads the model before the clock starts
    start = time.perf_counter()
    if stage == "sentences":
        recipe = config.recipe(TASK)
        write_sentences(generate_sentences(recipe, load_lexicon(config.lexicon, [recipe])), table)
    elif stage == "embedding":
        embedder.update_stores(Manifest(folder), [table], folder)
    else:
        prober = Prober("mlp1024", config.probe_settings("mlp1024"), 0, device, code="")
        prober.update_runs(Manifest(folder), table, folder / f"layer-{LAYER}/{TASK}.h5", [0], folder)
    seconds = time.perf_counter() - start
    megabytes = peak_megabytes()
    return {"stage": stage, "factor": factor, "seconds": seconds, "megabytes": megabytes}


def format_report(table: pd.DataFrame) -> str:
    lines = ["| stage | 5,000 sentences | 50,000 sentences | growth in time |", "|---|--:|--:|--:|"]
    for stage, rows in table.groupby("stage", sort=False):
        cells = " | ".join(f"{row.seconds:.1f} s, {row.megabytes:,.0f} MB" for row in rows.itertuples())
        lines.append(f"| {stage} | {cells} | {rows.seconds.iloc[1] / rows.seconds.iloc[0]:.1f} times |")
    return "\n".join([*lines, "", f"{TASK} on layer {LAYER} of BERT, and one run at each position.", ""])
