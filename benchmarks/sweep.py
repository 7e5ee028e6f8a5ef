"""Linear probes on every layer of BERT, beside scikit-learn's `LogisticRegression` with its defaults."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.pages import markdown_table
from benchmarks.timing import timed
from neighborprobe import api
from neighborprobe.config import load_config
from neighborprobe.probe.training import ProbeSettings, Trainer, on_threads
from neighborprobe.stimuli.sources import task_sentences

TASK, POSITIONS = "subject_gender", {"subject": 1, "verb": 2, "object": 4}
RUNS = 10
FITS = ("sklearn", "one", "several")


def benchmark_sweep(_: Path, device: str) -> pd.DataFrame:
    """A row for each layer and position. On a CPU, times are processor time on one thread."""
    config = load_config({"encoder_definitions": {"bert": {"layers": "all"}}})
    sentences, settings = task_sentences(config, TASK), ProbeSettings(**config.probe_settings("linear"), device=device)
    train, test = sentences.training_rows(0), sentences.folds == 0
    labels = np.unique(sentences.column("label"), return_inverse=True)[1]
    layers = api.embed(sentences.texts, POSITIONS, config.encoder_definitions["bert"].model_dump(), device)

    def race(vectors: np.ndarray) -> list[float]:
        seen, unseen, known = vectors[train], vectors[test], labels[train]
        preparing, trainer = timed(lambda: Trainer(seen, known, 2, settings), device)
        seconds, answers = zip(
            timed(lambda: LogisticRegression().fit(seen, known).predict(unseen), device),
            timed(lambda: trainer.train([0]).predict(unseen), device),
            timed(lambda: trainer.train(range(RUNS)).predict(unseen), device),
            strict=True,
        )
        return [preparing, *seconds, *(100 * np.mean(each == labels[test]) for each in answers)]

    with on_threads(1), threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        rows = [race(vectors) for layer in layers.values() for vectors in layer.values()]
    return pd.DataFrame(rows, columns=["preparing", *FITS, *(f"{fit}_accuracy" for fit in FITS)])


def format_report(table: pd.DataFrame) -> str:
    total, mean = table.sum(), table.mean()
    names = "scikit-learn's `LogisticRegression`", "ours, one run a cell", f"ours, for each of {RUNS} runs a cell"
    seconds = total.sklearn, total.preparing + total.one, (total.preparing + total.several) / RUNS
    rows = (
        [name, f"{own:.2f}", f"{total.sklearn / own:.1f} times", f"{mean[f'{fit}_accuracy']:.1f}"]
        for fit, name, own in zip(FITS, names, seconds, strict=True)
    )
    gaps = table.several_accuracy - table.sklearn_accuracy
    return markdown_table([f"{len(table)} cells", "seconds", "speed against scikit-learn", "mean accuracy"], rows) + (
        f"\nOf our time, {total.preparing:.2f} s go to the preparation that a cell's runs share. In single cells, our "
        f"accuracy less scikit-learn's is {gaps.min():+.1f} to {gaps.max():+.1f} points.\n"
    )
