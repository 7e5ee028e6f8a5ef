"""Tasks and vectors whose truth is known."""

from dataclasses import replace

import numpy as np

from neighborprobe.analysis.comparisons import tabulate_comparisons
from neighborprobe.analysis.task import Task
from neighborprobe.storage.runs import pack_predictions
from neighborprobe.storage.sentences import Sentences


def make_task(rows, groups=None):
    """`rows` are (split, label, target word, context word). `groups` names the groups of near-duplicates."""
    splits, labels, lemmas, contexts = map(list, zip(*rows, strict=True))
    texts = [f"{lemma} {context}" for lemma, context in zip(lemmas, contexts, strict=True)]
    columns = {"split": splits, "label": labels, "target_lemma": lemmas}
    if groups:
        columns["target_group"] = [groups.get(lemma, lemma) for lemma in lemmas]
    sentences = Sentences(texts, ["noun", "other"], np.tile([0, 1], (len(texts), 1)), columns)
    return Task(sentences, ["noun"])


def matched_task(train_pairs=20, test_pairs=10, contexts=10, groups=None):
    rows = [
        ("train" if pair < train_pairs else "test", label, f"{label}{pair}", f"c{pair}x{context}")
        for pair in range(train_pairs + test_pairs)
        for context in range(contexts)
        for label in "ab"
    ]
    return make_task(rows, groups)


def with_folds(task, folds):
    """The same task, with each row tested in its fold."""
    columns = {"fold": list(map(str, folds)), "split": ["train" if fold else "test" for fold in folds]}
    return replace(task, sentences=replace(task.sentences, columns=task.sentences.columns | columns))


def folded_task(pairs=50, contexts=4, folds=5):
    """Matched pairs of words, which are dealt to the folds in turn."""
    return with_folds(matched_task(0, pairs, contexts), np.arange(2 * pairs * contexts) // (2 * contexts) % folds)


def identity_task(words=6, contexts=60):
    rows = [("train" if c % 2 else "test", f"w{w}", f"w{w}", f"c{c}") for c in range(contexts) for w in range(words)]
    return make_task(rows)


def make_runs(task, correct, name="task", encoder="enc", layer=1, context="both"):
    """Run files that get right what `correct` (runs, test sentences) says, at both positions.

    With folds, each run keeps only its own fold of that.
    """
    runs = []
    for number, all_hits in enumerate(correct):
        fold = number % task.fold_count
        hits, labels = (own[task.test_folds == fold] for own in (np.asarray(all_hits), task.labels[task.tested]))
        packed = pack_predictions(np.where(hits, labels, (labels + 1) % len(task.label_names)))
        runs.append(
            {"task": name, "encoder": encoder, "layer": layer, "classifier": "mlp1024", "run": number}
            | ({"fold": fold, "folds": task.fold_count} if task.fold_count > 1 else {})
            | {"embeddings": {"context": context}}
            | {"accuracy": dict.fromkeys(["noun", "other"], 100 * hits.mean())}
            | {"predictions": dict.fromkeys(["noun", "other"], packed)}
        )
    return runs


def compare_probes(probes, comparisons):
    return tabulate_comparisons(comparisons, probes.tasks, probes.cells, probes.sample)


def planted_vectors(task, feature=0.0, word=0.0, noise=1.0, width=48):
    """Noise, plus the label along one direction, plus a random direction for each target word."""
    rng = np.random.default_rng(0)
    vectors = noise * rng.normal(size=(len(task.labels), width))
    vectors += word * rng.normal(size=(task.words.max() + 1, width))[task.words]
    return (vectors + feature * rng.normal(size=(2, width))[task.labels]).astype(np.float32)
