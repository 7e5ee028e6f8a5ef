"""Measures that train probes on other splits or labels of a store: selectivity and description length.

A measure takes a task, the vectors of one position, a function that trains probes, and a random generator. It returns
the columns of its row. `update_measures` runs any measure that `registry.MEASURES` lists. Both of those here keep to
the training sentences of the first fold.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special
from tqdm import tqdm

from neighborprobe.analysis.task import Mask, Task, UndefinedError
from neighborprobe.probe.run_files import Prober
from neighborprobe.reasons import Reason
from neighborprobe.registry import MEASURES, load
from neighborprobe.stimuli.families import Codes, codes
from neighborprobe.storage.embeddings import read_attributes, read_vectors
from neighborprobe.storage.files import derive_seed, fingerprint
from neighborprobe.storage.manifest import Manifest
from neighborprobe.storage.runs import write_run

VectorMatrix = NDArray[np.float32]
# From training vectors, their labels and test vectors to log probabilities (runs, test rows, classes).
Fit = Callable[[VectorMatrix, Codes, VectorMatrix], NDArray[Any]]

HELD_OUT_SHARE = 0.2
# The first block of the online code has at least this share of the families.
FIRST_BLOCK = 1 / 128


def update_measures(
    manifest: Manifest, settings: dict[str, Any], prober: Prober, task: Task, stores: Iterable[Path]
) -> list[Path]:
    """Bring one measure's file for each of a task's stores up to date, and return those files.

    `settings` names the `measure` and gives its number of `runs`. Any other is an argument of the measure.
    """
    inputs = settings, task.revealing_positions, task.real_text, prober.training, prober.seed, prober.code
    store_of, digests = {}, {}
    for store in stores:
        source = read_attributes(store)
        folder = f"measures/{settings['measure']}/{store.stem}/{source['encoder']}/layer-{source['layer']}"
        path = manifest.outdir / folder / f"{prober.classifier}.json"
        store_of[path], digests[path] = store, fingerprint(source["fingerprint"], *inputs)

    def measure(stale: list[Path]) -> None:
        for path in stale:
            rows = _measure_store(settings, prober, task, store_of[path])
            write_run(path, {"fingerprint": digests[path], "settings": settings, "rows": rows})

    return manifest.refresh(digests, measure)


def _measure_store(settings: dict[str, Any], prober: Prober, task: Task, store: Path) -> list[dict[str, Any]]:
    """Return the measure's row for each position."""
    name, cell = settings["measure"], prober.cell(store.stem, read_attributes(store))
    options = {key: value for key, value in settings.items() if key not in ("measure", "runs")}
    measure = partial(load(MEASURES[name]), **options)
    rows = []
    title = f"{name} {cell['encoder']} layer {cell['layer']} {store.stem}"
    for position in tqdm(task.sentences.positions, desc=title, unit="position"):
        seeds = [derive_seed(prober.seed, cell, name, position, run) for run in range(settings["runs"])]
        part, vectors = task.at(position), read_vectors(store, position)[task.has(position)]
        # Every cell of a task gets the same control labels and blocks.
        rng = np.random.default_rng(derive_seed(prober.seed, store.stem, name))
        try:
            found = measure(part, vectors, fit_with_one_recipe(prober, part, vectors, seeds), rng)
        except UndefinedError as reason:
            found = {"note": f"not defined: {reason}"}
        if part is not task:
            share = Reason.SOME_SENTENCES.note(present=len(vectors), total=len(task.sentences))
            found["note"] = "; ".join(filter(None, [found.get("note"), share]))
        rows.append(cell | {"position": position, "runs": len(seeds)} | found)
    return rows


def fit_with_one_recipe(prober: Prober, task: Task, vectors: VectorMatrix, seeds: list[int]) -> Fit:
    """Return a function that trains a probe for each seed.

    The pilot runs once, on fold 0's training sentences, so that the parts of a measure differ only in their data.
    """
    classes = len(task.label_names)

    @cache
    def recipe() -> Any:
        held_out, train = hold_out_pairs(task, np.random.default_rng(0)), task.sentences.training_rows(0)
        return prober.choose_recipe(vectors[train], task.labels[train], held_out, classes)

    def fit(train: VectorMatrix, labels: Codes, test: VectorMatrix) -> Any:
        return prober.fit(train, labels, classes, seeds, recipe()).log_probabilities(test)

    return fit


def _training_rows(task: Task) -> Mask:
    rows = task.sentences.training_rows(0)
    if not rows.any():
        raise UndefinedError(Reason.NO_TRAINING_SENTENCE.note())
    return rows


def _accuracy(fit: Fit, vectors: VectorMatrix, labels: Codes, train: Mask, test: Mask) -> float:
    return 100 * float((fit(vectors[train], labels[train], vectors[test]).argmax(-1) == labels[test]).mean())


def _shuffled(units: Codes, rng: np.random.Generator) -> Codes:
    """Number the units from zero, in a random order."""
    numbers = codes(units)
    return rng.permutation(numbers.max() + 1)[numbers]


def hold_out_pairs(task: Task, rng: np.random.Generator) -> Mask:
    """Mark a share of the training sentences, in whole contexts and pairs.

    A probe that has learnt one sentence of a pair tends to get the other wrong.
    """
    contexts = _shuffled(task.linked_contexts[task.sentences.training_rows(0)], rng)
    return np.asarray(contexts < HELD_OUT_SHARE * (contexts.max() + 1))


def selectivity(task: Task, vectors: VectorMatrix, fit: Fit, rng: np.random.Generator) -> dict[str, Any]:
    """Run Hewitt and Liang's control task, on a split of the training sentences that shares their target words.

    On the task's own split no test word was seen, so random labels would be at chance for any probe.
    """
    if task.is_identity:
        raise UndefinedError(Reason.CONTROL_IS_IDENTITY.note())
    kept = _training_rows(task)
    vectors, labels, words = vectors[kept], task.labels[kept], codes(task.words[kept])
    held_out = hold_out_pairs(task, rng)
    if not np.isin(words[held_out], words[~held_out]).mean() >= 0.5:
        raise UndefinedError(Reason.NOTHING_TO_MEMORISE.note())
    control_labels = control_task(words, labels, rng)
    real, control = (_accuracy(fit, vectors, each, ~held_out, held_out) for each in (labels, control_labels))
    return {"task_accuracy": real, "control_accuracy": control, "selectivity": real - control}


def control_task(words: Codes, labels: Codes, rng: np.random.Generator) -> Codes:
    """Give each word a random label, dealt evenly within each real label so that the real feature is no help."""
    real = labels[np.unique(words, return_index=True)[1]]
    dealt = np.empty_like(real)
    for label in np.unique(real):
        own = rng.permutation(np.flatnonzero(real == label))
        dealt[own] = np.sort(real)[((np.arange(len(own)) + rng.random()) * len(real) / len(own)).astype(int)]
    return dealt[words]


def description_length(task: Task, vectors: VectorMatrix, fit: Fit, rng: np.random.Generator) -> dict[str, Any]:
    """Measure Voita and Titov's online code for the training labels. Every block brings new target words only."""
    kept = _training_rows(task)
    vectors, labels, classes = vectors[kept], task.labels[kept], len(task.label_names)
    order = _shuffled(task.families[kept], rng)
    if order.max() < 1:
        raise UndefinedError(Reason.ONE_BLOCK.note())
    sent = max(1, int(FIRST_BLOCK * (order.max() + 1)))
    bits = (order < sent).sum() * np.log2(classes)
    while sent <= order.max():
        known, block = order < sent, (order >= sent) & (order < 2 * sent)
        chances = np.exp(fit(vectors[known], labels[known], vectors[block])[:, np.arange(block.sum()), labels[block]])
        # A share of the uniform code keeps the cost of a label that has not been seen finite.
        share = 1 / (known.sum() + 1)
        bits -= np.log2((1 - share) * chances + share / classes).sum(axis=1).mean()
        sent *= 2
    uniform = len(labels) * np.log2(classes)
    entropy = special.entr(np.bincount(labels) / len(labels)).sum()
    return {
        "kilobits": float(bits) / 1000,
        "compression": float(uniform / bits),
        "prior_compression": float(np.log(classes) / entropy),
        **task.caveat,
    }
