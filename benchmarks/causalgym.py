"""CausalGym's effects on Pythia, beside the published ones and those of an independent implementation."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from benchmarks.interventions import open_model
from benchmarks.pages import Replication, markdown_table
from neighborprobe.config import load_config
from neighborprobe.config.interventions import EffectKey, Interventions
from neighborprobe.interventions.intervene import Experiment
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.stimuli.sources import task_sentences
from neighborprobe.storage.sentences import Sentences

EXACT = ["whole", "mean"]
# How far a figure may be off. Accuracy must be the same.
TOLERANCES = {"accuracy": 1e-6, "whole": 0.05, "mean": 0.05}
# These depend on a solver or a seed, and `das` takes long. They are run for the two shortest published tasks.
TRAINED = {("pythia-70m", task): ["probe", "das"] for task in ("filler_gap_obj", "npi_ever_obj-relc")}
COLUMNS = ["accuracy", *EXACT, "probe", "das"]


def sentences_of(data: Path, task: str) -> Sentences:
    entry = {split: str(data / f"{split}.json") for split in ("train", "test")}
    datasets = {task: entry | {"format": "causalgym", "where": {"task": task}}}
    return task_sentences(load_config({"tasks": [task], "datasets": datasets}), task)


def replicate(data: Path, device: str) -> Replication:
    """Make both comparisons. A control that fails counts as a miss."""
    models = cache(partial(open_model, device=device))
    misses: list[str] = []
    independent, published = [], []
    for task, theirs in pd.read_csv(data / "independent.tsv", sep="\t").groupby("task"):
        _, cells, failed = _run(models("pythia-70m"), sentences_of(data, str(task)), EXACT)
        both = theirs.merge(cells, on=["method", "layer", "position"], how="left")
        largest = (both.effect_x - both.effect_y).abs().max(skipna=False)
        independent.append([task, len(both), f"{largest:.3f}"])
        if not largest <= TOLERANCES["whole"]:
            failed.append("a cell")
        misses += [f"{task}: {name}" for name in failed]
    for row in tqdm(pd.read_csv(data / "published.tsv", sep="\t").to_dict("records"), unit="task"):
        model, task = row["model"], row["task"]
        methods = EXACT + TRAINED.get((model, task), [])
        accuracy, cells, failed = _run(models(model), sentences_of(data, task), methods)
        # The paper takes each block's best region, and averages over blocks.
        ours = cells.groupby(["method", "layer"]).effect.max().groupby("method").mean().to_dict()
        ours["accuracy"] = accuracy
        published.append([f"{model}, {task}", *(_beside(ours, row, name) for name in COLUMNS)])
        given = [name for name in TOLERANCES if pd.notna(row[name])]
        failed += [name for name in given if not abs(ours[name] - row[name]) <= TOLERANCES[name]]
        misses += [f"{model}, {task}: {name}" for name in failed]
    verdict = f"Missed: {'; '.join(misses)}" if misses else "Accuracy, whole and mean match, and all controls hold."
    parts = [
        markdown_table(["model, task", *COLUMNS], published),
        markdown_table(["task", "cells of an independent implementation", "largest difference"], independent),
        f"Published figures are in brackets. {verdict}\n",
    ]
    return Replication("\n".join(parts), misses)


def _run(model: LanguageModel, sentences: Sentences, methods: list[str]) -> tuple[float, pd.DataFrame, list[str]]:
    """The test accuracy, each cell's effect from block 1 on, and the controls that failed."""
    experiment = Experiment(model, sentences, Interventions(), seed=0)
    accuracy = 100 * float(np.mean(experiment.behavior().log_odds[sentences.tested] > 0))
    cells = [
        {"method": each.method, "layer": each.layer, "position": position, "effect": effect}
        for each in experiment.effects_at(
            [EffectKey(method, layer) for method in methods for layer in model.layers[1:]]
        )
        for position, effect in zip(each.positions, each.effect.mean(axis=0), strict=True)
    ]
    failed = [each.control for each in experiment.controls().controls if each.passed is False]
    return accuracy, pd.DataFrame(cells), failed


def _beside(ours: dict, theirs: dict, name: str) -> str:
    digits = 0 if name == "accuracy" else 2
    if name not in ours:
        return ""
    return f"{ours[name]:.{digits}f}" + ("" if pd.isna(theirs[name]) else f" ({theirs[name]:.{digits}f})")
