"""What a probe reaches without the encoder's training, or without its layers."""

import numpy as np
import pandas as pd

from neighborprobe.analysis.stats import majority_share
from neighborprobe.analysis.summary import CELL
from neighborprobe.analysis.units import Task

# For each baseline and encoder: the encoder that plays the baseline, or the reason why none does.
Plan = dict[str, dict[str, dict[str, str]]]


def majority_accuracy(task: Task) -> float:
    """The test accuracy of always giving the commonest training label."""
    return 100 * float((task.labels[task.in_test] == np.bincount(task.labels[~task.in_test]).argmax()).mean())


def _majority(name: str, task: Task) -> dict[str, object]:
    """Chance, as in the figures. A probe that learns nothing gives the commonest training label, and may do worse."""
    chance, trained = majority_share(task.test_labels), majority_accuracy(task)
    note = f"the commonest training label is another, and scores {trained:.1f}" if trained < chance - 1e-9 else None
    return {"task": name, "accuracy": chance, "sentences": len(task.test_labels), "note": note}


def _majorities(name: str, task: Task) -> list[dict[str, object]]:
    if task.sentences.present.all():
        return [_majority(name, task)]
    return [_majority(name, task.at(position)) | {"position": position} for position in task.sentences.positions]


def tabulate_baselines(summary: pd.DataFrame, tasks: dict[str, Task], plan: Plan) -> pd.DataFrame:
    """`summary` has the rows of the encoders that play the baselines."""
    parts = []
    for baseline, encoders in plan.items():
        if baseline == "majority":
            rows = pd.DataFrame([row for name, task in tasks.items() for row in _majorities(name, task)])
            parts.append(rows.assign(baseline=baseline))
        for encoder, part in encoders.items():
            if "reason" in part:
                rows = pd.DataFrame({"note": [part["reason"]]})
            else:
                played = summary.encoder == part["encoder"]
                rows = summary[played & (summary.layer == 0) if baseline != "random_weights" else played]
            parts.append(rows.assign(baseline=baseline, encoder=encoder))
    columns = ["baseline", *CELL, *summary.columns.drop(CELL), "note"]
    counts = [name for name in ("layer", "runs", "sentences") if name in columns]
    return pd.concat(parts).reindex(columns=columns).astype(dict.fromkeys(counts, "Int64"))
