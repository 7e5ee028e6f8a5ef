"""Accuracies on BLiMP with both kinds of pseudo-log-likelihood, beside those of Kauf and Ivanova (2023)."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm import tqdm

from benchmarks.interventions import open_model
from benchmarks.pages import Replication, markdown_table
from neighborprobe.config.datasets import Dataset
from neighborprobe.config.interventions import Interventions
from neighborprobe.interventions.intervene import Experiment
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.interventions.spans import Question
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.storage.effects import Behavior
from neighborprobe.storage.sentences import Sentences

KINDS = ["original", "word_l2r"]
# In points of accuracy. A paradigm has 1,000 pairs.
TOLERANCE = 0.2


def read_blimp(folder: Path, paradigm: str = "*") -> Sentences:
    return load_dataset(Dataset(file=str(folder / f"{paradigm}.jsonl")))


def score(model: LanguageModel, sentences: Sentences) -> Behavior:
    return Experiment(model, sentences, Interventions(), seed=0).behavior()


def replicate(folder: Path, device: str, models: list[str] | None, paradigms: list[str] | None) -> Replication:
    """Score the models and paradigms of `folder`/published.tsv, or those of them that are named."""
    published = pd.read_csv(folder / "published.tsv", sep="\t")
    for column, wanted in (("model", models), ("paradigm", paradigms)):
        if unknown := set(wanted or ()) - set(published[column]):
            raise SystemExit(f"{folder / 'published.tsv'} has no {column} {min(unknown)}.")
        published = published[published[column].isin(wanted or published[column])]
    table, misses = [], []
    for name, rows in published.groupby("model"):
        model = open_model(str(name), device)
        runner = model.runner()
        runner.score = _remembering(runner.score)  # type: ignore[method-assign, assignment]
        for row in tqdm(rows.to_dict("records"), desc=str(name), unit="paradigm"):
            sentences, cells = read_blimp(folder, row["paradigm"]), []
            for kind in KINDS:
                model.span_scoring = model.span_scoring._replace(masks_later_pieces=kind == "word_l2r")
                log_odds = score(model, sentences).log_odds
                log_odds = log_odds[~np.isnan(log_odds)]
                accuracy = 100 * float(np.mean(log_odds > 0))
                cells.append(f"{accuracy:.1f} ({row[kind]:.1f})")
                if not round(abs(accuracy - row[kind]), 6) <= TOLERANCE:
                    misses.append(f"{name}, {row['paradigm']}, {kind}")
            table.append([f"{name}, {row['paradigm']}", f"{len(log_odds):,}", *cells])
    verdict = f"Missed: {'; '.join(misses)}" if misses else f"All are within {TOLERANCE} points."
    text = markdown_table(["model, paradigm", "pairs", *(f"`{kind}`" for kind in KINDS)], table)
    return Replication(f"{text}\nPublished figures are in brackets. {verdict}\n", misses)


def _remembering(compute: Callable[[list[Question]], Tensor]) -> Callable[[list[Question]], Tensor]:
    """Ask each question of a masked model once. The two kinds differ only in words of several pieces."""
    known: dict[Question, float] = {}

    def recall(questions: list[Question]) -> Tensor:
        if new := [question for question in questions if question not in known]:
            known.update(zip(new, compute(new).tolist(), strict=True))
        return torch.tensor([known[question] for question in questions])

    return recall
