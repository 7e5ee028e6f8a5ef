"""Linear probes on every layer of BERT, beside scikit-learn's `LogisticRegression` with its defaults."""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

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
    clock = time.process_time if device == "cpu" else time.perf_counter
    rows = []
    for layer in api.embed(
        sentences.texts, POSITIONS, config.encoder_definitions["bert"].model_dump(), device
    ).values():
        for vectors in layer.values():
            seen, unseen = vectors[train], vectors[~train]
            with on_threads(1), threadpool_limits(1), warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                marks = [clock()]
                trainer = Trainer(seen, labels[train], classes=2, device=device, **settings)
                marks.append(clock())
                (ours,) = trainer.train([0]).predict(unseen)
                marks.append(clock())
                theirs = LogisticRegression().fit(seen, labels[train]).predict(unseen)
                marks.append(clock())
            rows.append([*np.diff(marks), *(100 * np.mean(each == labels[~train]) for each in (ours, theirs))])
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
