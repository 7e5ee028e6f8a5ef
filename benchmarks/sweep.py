"""Linear probes on every layer of BERT, beside scikit-learn's `LogisticRegression` with its defaults."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.timing import timed
from neighborprobe import api
from neighborprobe.config import load_config
from neighborprobe.probe.training import Trainer, on_threads
from neighborprobe.report.preview import task_sentences

TASK, POSITIONS = "subject_gender", {"subject": 1, "verb": 2, "object": 4}


def benchmark_sweep(_: Path, device: str) -> pd.DataFrame:
    """A row for each layer and position, with one run each. On a CPU, times are processor time on one thread."""
    config = load_config({"encoder_definitions": {"bert": {"layers": "all"}}})
    sentences, settings = task_sentences(config, TASK), config.probe_settings("linear")
    train, labels = sentences.column("split") == "train", np.unique(sentences.column("label"), return_inverse=True)[1]
    layers = api.embed(sentences.texts, POSITIONS, config.encoder_definitions["bert"].model_dump(), device)

    def race(vectors: np.ndarray) -> list[float]:
        seen, unseen, known = vectors[train], vectors[~train], labels[train]
        preparing, trainer = timed(lambda: Trainer(seen, known, classes=2, device=device, **settings), device)
        training, (ours,) = timed(lambda: trainer.train([0]).predict(unseen), device)
        sklearn, theirs = timed(lambda: LogisticRegression().fit(seen, known).predict(unseen), device)
        return [preparing, training, sklearn, *(100 * np.mean(each == labels[~train]) for each in (ours, theirs))]

    with on_threads(1), threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        rows = [race(vectors) for layer in layers.values() for vectors in layer.values()]
    return pd.DataFrame(rows, columns=["preparing", "training", "sklearn", "our_accuracy", "sklearn_accuracy"])


def format_report(table: pd.DataFrame) -> str:
    total, mean = table.sum(), table.mean()
    ours = total.preparing + total.training
    return (
        f"| {len(table)} cells | seconds | mean accuracy |\n|---|--:|--:|\n"
        f"| scikit-learn | {total.sklearn:.1f} | {mean.sklearn_accuracy:.1f} |\n"
        f"| ours | {ours:.1f} | {mean.our_accuracy:.1f} |\n\n"
        f"Ours is {total.sklearn / ours:.1f} times as fast. Of its time, {total.preparing:.1f} s go to "
        "merging rows and whitening, which all runs of a cell share.\n"
    )
