"""Train the linear probes at which routes end, one for each fold, and tell whether they beat chance."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neighborprobe.analysis.chance import is_above_chance, majority_share
from neighborprobe.analysis.intervals import estimate, probe_sample
from neighborprobe.analysis.task import Task
from neighborprobe.encoders.base import fill_missing_words
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.probe.run_files import Prober
from neighborprobe.probe.training import Trainer, on_threads
from neighborprobe.reasons import Reason
from neighborprobe.storage.files import derive_seed

Vectors = NDArray[np.float32]


class FoldProbes(NamedTuple):
    """The probes of one position. `why_unused` is the note if no route can end in them.

    `layers` is (folds, labels, width + 1): each fold's weights for each label, with the bias last.
    """

    layers: Vectors
    accuracy: float | None = None
    why_unused: str | None = None


def train_probes(
    model: LanguageModel, task: Task, name: str, positions: list[str], training: dict[str, Any], seed: int
) -> dict[str, FoldProbes]:
    """Embed a task, whose `name` is given, and train each position's probes in the deepest probed layer.

    They have the settings and seeds of a study's first linear probe in each fold, and read a word's last piece.
    """
    sentences, layer = task.sentences, model.probed_layer
    columns = [sentences.positions.index(position) for position in positions]
    vectors = np.empty((len(sentences), len(positions), model.encoder.width_of(layer)), dtype=np.float32)
    for batch in model.encoder.embed(fill_missing_words(sentences), [layer]):
        vectors[batch.rows] = batch.vectors[layer][:, columns]
    # With a ReLU on its logits, as in the authors' code, a probe would have no log-odds below zero.
    prober = Prober("linear", training | {"relu_on_logits": False}, seed, model.encoder.device.type, code="")
    cell = prober.cell(name, {"encoder": model.name, "layer": layer})
    return {position: _train_at(prober, cell, task, position, vectors[:, j]) for j, position in enumerate(positions)}


def _train_at(prober: Prober, cell: dict[str, Any], task: Task, position: str, vectors: Vectors) -> FoldProbes:
    sentences, has_word, classes = task.sentences, task.has(position), len(task.label_names)
    layers = np.zeros((sentences.fold_count, classes, vectors.shape[1] + 1), dtype=np.float32)
    predictions = np.zeros(len(sentences), dtype=np.int64)
    for fold in range(sentences.fold_count):
        rows, tested = has_word & sentences.training_rows(fold), sentences.folds == fold
        if len(np.unique(task.labels[rows])) < 2:
            return FoldProbes(layers, why_unused=Reason.NO_PROBE.note(read=position))
        with on_threads(1):
            trainer = Trainer(
                vectors[rows], task.labels[rows], classes, prober.settings, None, sentences.fold_count > 1
            )
            (weights,) = trainer.train([derive_seed(derive_seed(prober.seed, cell, fold), position)]).weights()
        layers[fold] = weights.layers[0].T
        layers[fold, :, -1] -= layers[fold, :, :-1] @ weights.centre
        predictions[tested] = weights.predict(vectors[tested])
    judged = has_word[task.tested]
    if not judged.any():
        return FoldProbes(layers, why_unused=Reason.NO_ROW_TO_TRACE.note(read=position))
    answers = predictions[None, has_word & task.tested]
    sample = probe_sample(task, judged, answers, derive_seed(cell["task"]), (*cell.values(), position))
    accuracy, chance = estimate(sample), majority_share(task.test_labels[judged])
    verdict = is_above_chance(sample, accuracy)
    # Without target words there is no interval, and only the accuracy itself can tell.
    if verdict or (verdict is None and accuracy.value > chance):
        return FoldProbes(layers, accuracy.value)
    note = Reason.PROBE_AT_CHANCE.note(read=position, accuracy=accuracy.value, chance=chance)
    return FoldProbes(layers, accuracy.value, note)
