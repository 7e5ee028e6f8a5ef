"""Measures that train probes on other splits or labels of a store: folds, selectivity, description length.

Each takes a task, the vectors of one position, a function that trains, and a random generator.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import entropy

from neighborprobe.analysis.units import Task, UndefinedError
from neighborprobe.stimuli.families import Codes, codes

Vectors = NDArray[np.float32]
Mask = NDArray[np.bool_]
# From training vectors, their labels and test vectors to log probabilities (runs, test rows, classes).
Fit = Callable[[Vectors, Codes, Vectors], NDArray[Any]]

HELD_OUT_SHARE = 0.2
# The first block of the online code has at least this share of the families.
FIRST_BLOCK = 1 / 128


def _accuracy(fit: Fit, vectors: Vectors, labels: Codes, train: Mask, test: Mask) -> float:
    return 100 * float((fit(vectors[train], labels[train], vectors[test]).argmax(-1) == labels[test]).mean())


def _shuffled(units: Codes, rng: np.random.Generator) -> Codes:
    """The units numbered from zero in a random order."""
    numbers = codes(units)
    return rng.permutation(numbers.max() + 1)[numbers]


def hold_out_pairs(task: Task, rng: np.random.Generator) -> Mask:
    """A share of the training sentences, in whole contexts and pairs.

    A probe that has learnt one sentence of a pair tends to get the other wrong.
    """
    contexts = _shuffled(task.linked_contexts[~task.in_test], rng)
    return np.asarray(contexts < HELD_OUT_SHARE * (contexts.max() + 1))


def assign_folds(task: Task, count: int, rng: np.random.Generator) -> Codes:
    """A fold for every sentence, of either split."""
    conditions = np.array(task.sentences.columns.get("condition", [""] * len(task.labels)))
    if set(conditions[task.in_test]) != set(conditions[~task.in_test]):
        raise UndefinedError("training and test have different conditions, which folds would mix")
    families = _shuffled(task.families, rng)
    if families.max() + 1 < count:
        raise UndefinedError(f"the target words form only {families.max() + 1} sets that share no matched pair")
    sizes, loads = np.bincount(families), np.zeros((count, len(task.label_names)))
    shares = np.zeros((len(sizes), loads.shape[1]))
    np.add.at(shares, (families, task.labels), 1)
    folds = np.zeros(len(sizes), dtype=np.int64)
    for family in np.argsort(-sizes, kind="stable"):
        # To the fold that has least of this family's labels, and then the least of all.
        folds[family] = np.lexsort((loads.sum(axis=1), loads @ shares[family]))[0]
        loads[folds[family]] += shares[family]
    return folds[families]


def cross_validate(task: Task, vectors: Vectors, fit: Fit, rng: np.random.Generator, count: int) -> dict[str, Any]:
    folds = assign_folds(task, count, rng)
    scores = [_accuracy(fit, vectors, task.labels, folds != fold, folds == fold) for fold in range(count)]
    accuracy = float(np.average(scores, weights=np.bincount(folds)))
    return {"accuracy": accuracy, "worst_fold": min(scores), "best_fold": max(scores), **task.caveat}


def selectivity(task: Task, vectors: Vectors, fit: Fit, rng: np.random.Generator) -> dict[str, Any]:
    """Hewitt and Liang's control task, on a split of the training sentences that shares their target words.

    On the task's own split no test word was seen, so random labels would be at chance for any probe.
    """
    if task.is_identity:
        raise UndefinedError("a random label for each word is the identity task itself")
    kept = ~task.in_test
    vectors, labels, words = vectors[kept], task.labels[kept], codes(task.words[kept])
    held_out = hold_out_pairs(task, rng)
    if not np.isin(words[held_out], words[~held_out]).mean() >= 0.5:
        raise UndefinedError("most target words occur in one context, so there is nothing to memorise")
    control_labels = control_task(words, labels, rng)
    real, control = (_accuracy(fit, vectors, each, ~held_out, held_out) for each in (labels, control_labels))
    return {"task_accuracy": real, "control_accuracy": control, "selectivity": real - control}


def control_task(words: Codes, labels: Codes, rng: np.random.Generator) -> Codes:
    """A random label for each word, dealt evenly within each real label so that the real feature is no help."""
    real = labels[np.unique(words, return_index=True)[1]]
    dealt = np.empty_like(real)
    for label in np.unique(real):
        own = rng.permutation(np.flatnonzero(real == label))
        dealt[own] = np.sort(real)[((np.arange(len(own)) + rng.random()) * len(real) / len(own)).astype(int)]
    return dealt[words]


def description_length(task: Task, vectors: Vectors, fit: Fit, rng: np.random.Generator) -> dict[str, Any]:
    """Voita and Titov's online code for the training labels. Every block brings new target words only."""
    kept = ~task.in_test
    vectors, labels, classes = vectors[kept], task.labels[kept], len(task.label_names)
    order = _shuffled(task.families[kept], rng)
    if order.max() < 1:
        raise UndefinedError("the training words form only one block")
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
    return {
        "kilobits": float(bits) / 1000,
        "compression": float(uniform / bits),
        "prior_compression": float(np.log(classes) / entropy(np.bincount(labels))),
        **task.caveat,
    }
