"""Bring the file of one measure, store and classifier up to date."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from neighborprobe.analysis.measures import Fit, Vectors, hold_out_pairs
from neighborprobe.analysis.summary import CELL
from neighborprobe.analysis.units import Task, UndefinedError
from neighborprobe.extensions import MEASURES, load
from neighborprobe.formats import runs, store
from neighborprobe.formats.files import derive_seed, fingerprint
from neighborprobe.probe.prober import Prober
from neighborprobe.stimuli.families import Codes

COLUMNS = {name: list(measure.columns) for name, measure in MEASURES.items()}


def update_measure(settings: dict[str, Any], prober: Prober, task: Task, vectors: Path, path: Path) -> Path:
    """`settings` names the `measure`, and gives its number of `runs` and, for folds, their `count`."""
    source = store.read_attributes(vectors)
    cell = prober.cell(vectors.stem, source)
    inputs = task.telling, sorted(task.groups.items()), task.real_text
    digest = fingerprint(source["fingerprint"], settings, inputs, prober.training, prober.seed, prober.code)
    if not runs.is_current(path, digest):
        options = {key: value for key, value in settings.items() if key not in ("measure", "runs")}
        measure = partial(load(MEASURES[settings["measure"]]), **options)
        rows = []
        title = f"{settings['measure']} {source['encoder']} layer {source['layer']} {vectors.stem}"
        for position in tqdm(task.sentences.positions, desc=title, unit="position"):
            seeds = [derive_seed(prober.seed, cell, settings["measure"], position, n) for n in range(settings["runs"])]
            part, own = task.at(position), store.read_vectors(vectors, position)[task.has(position)]
            fit = fit_with_one_recipe(prober, part, own, seeds)
            # Every cell of a task gets the same folds, control labels and blocks.
            rng = np.random.default_rng(derive_seed(prober.seed, vectors.stem, settings["measure"]))
            try:
                found = measure(part, own, fit, rng)
            except UndefinedError as reason:
                found = {"note": f"not defined: {reason}"}
            if part is not task:
                share = f"on the {len(own):,} of {len(task.sentences):,} sentences that have this word"
                found["note"] = "; ".join(filter(None, [found.get("note"), share]))
            rows.append(cell | {"position": position, "runs": len(seeds)} | found)
        runs.write_run(path, {"fingerprint": digest, "settings": settings, "rows": rows})
    return path


def fit_with_one_recipe(prober: Prober, task: Task, vectors: Vectors, seeds: list[int]) -> Fit:
    """The pilot runs once, on the task's training split, so that the parts of a measure differ only in their data."""
    classes = len(task.label_names)

    @cache
    def recipe() -> Any:
        # Imported here because torch takes seconds to load, and many jobs find nothing to do.
        from neighborprobe.probe.training import choose_recipe

        if prober.settings["schedule"] != "adaptive":
            return None
        held_out, train = hold_out_pairs(task, np.random.default_rng(0)), ~task.in_test
        options = {key: prober.settings[key] for key in ("hidden", "device")}
        return choose_recipe(vectors[train], task.labels[train], held_out, classes=classes, **options)

    def fit(train: Vectors, labels: Codes, test: Vectors) -> Any:
        return prober.fit(train, labels, classes, seeds, recipe()).log_probabilities(test)

    return fit


def tabulate_measure(measure: str, files: list[dict[str, Any]]) -> pd.DataFrame:
    rows = [row for file in files for row in file["rows"]]
    return pd.DataFrame(rows, columns=[*CELL, "runs", *COLUMNS[measure], "note"])
