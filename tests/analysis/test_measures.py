from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from neighborprobe.analysis.measures import description_length, fit_with_one_recipe, selectivity
from neighborprobe.analysis.task import UndefinedError
from neighborprobe.probe import training
from neighborprobe.probe.run_files import Prober
from neighborprobe.probe.schedules import GENTLE, WhitenedExamples
from neighborprobe.probe.training import ProbeSettings, Trainer
from planted import identity_task, make_task, matched_task, planted_vectors

TASK = matched_task(contexts=20)


def fit(train, labels, test, hidden=(128,), classes=2):
    return Trainer(train, labels, classes, ProbeSettings(hidden=hidden)).train([0]).log_probabilities(test)


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("measure", [selectivity, description_length])
def test_a_measure_keeps_to_the_training_rows_of_the_first_fold(measure):
    folds = np.arange(len(TASK.labels)) // 40 % 5
    columns = TASK.sentences.columns | {
        "fold": folds.astype(str).tolist(),
        "split": np.where(folds == 0, "test", "train").tolist(),
        "partner_folds": np.where(folds == 1, "0", "").tolist(),
    }
    task, used = replace(TASK, sentences=replace(TASK.sentences, columns=columns)), set()

    def uniform(train, labels, test):
        used.update(train[:, 0], test[:, 0])
        return np.full((1, len(test), 2), -np.log(2))

    measure(task, folds[:, None], uniform, rng())
    assert used == {2, 3, 4}
    with pytest.raises(UndefinedError, match="no training sentence"):
        measure(task.part(folds == 0), folds[folds == 0, None], uniform, rng())


def test_pairs_stay_in_one_block_when_only_some_sentences_have_one():
    rows = [
        ("train" if p > 3 else "test", x, f"{x}{p}", f"c{p}x{c}" + x * (c > 2))
        for p in range(20)
        for c in range(5)
        for x in "ab"
    ]
    task = make_task(rows)
    assert len(set(zip(task.contexts, task.families, strict=True))) == len(set(task.contexts)) and not task.caveat
    crossed = make_task([(split, label, word, context[-2:]) for split, label, word, context in rows])
    assert "may be split" in crossed.caveat["note"]


def test_unequal_labels_compress_by_themselves():
    task = make_task([("train", "ab"[c == 0], f"w{w}", f"c{w}x{c}") for w in range(64) for c in range(10)])
    found = description_length(task, np.zeros((640, 4), np.float32), fit, rng())
    assert found["prior_compression"] == pytest.approx(2.13, abs=0.01) and 2 < found["compression"] < 2.13


def test_selectivity_is_high_for_a_feature_and_nil_for_memorising():
    feature = selectivity(TASK, planted_vectors(TASK, feature=1), fit, rng())
    memory = selectivity(TASK, planted_vectors(TASK, word=2), fit, rng())
    assert feature["selectivity"] > 40 and feature["control_accuracy"] < 60
    assert abs(memory["selectivity"]) < 5 and memory["control_accuracy"] > 95


def test_a_feature_compresses_and_memorised_words_do_not():
    assert description_length(TASK, planted_vectors(TASK, feature=1), fit, rng())["compression"] > 5
    assert description_length(TASK, planted_vectors(TASK, word=2), fit, rng())["compression"] < 1.05


@pytest.mark.parametrize("task", [TASK, identity_task()], ids=["binary", "identity"])
def test_a_uniform_predictor_has_compression_one(task):
    classes = len(task.label_names)

    def uniform(train, labels, test):
        return np.full((1, len(test), classes), -np.log(classes))

    found = description_length(task, np.zeros((len(task.labels), 1)), uniform, rng())
    assert found == pytest.approx(
        {"compression": 1, "prior_compression": 1, "kilobits": (~task.in_test).sum() * np.log2(classes) / 1000}
    )


def test_what_is_undefined_says_why():
    with pytest.raises(UndefinedError, match="identity task itself"):
        selectivity(identity_task(), None, fit, rng())


@pytest.mark.parametrize("feature", [0, 0.15, 0.3])
def test_the_linear_probe_agrees_with_scikit_learn(feature):
    task = matched_task(40, 20, 50)
    vectors, test = planted_vectors(task, feature=feature), task.in_test
    ours = fit(vectors[~test], task.labels[~test], vectors[test], hidden=())[0].argmax(-1)
    theirs = LogisticRegression().fit(vectors[~test], task.labels[~test]).predict(vectors[test])
    if feature:
        assert abs((ours == task.labels[test]).mean() - (theirs == task.labels[test]).mean()) < 0.015
        assert (ours == theirs).mean() > 0.95
    else:
        assert 0.465 < (ours == task.labels[test]).mean() < 0.535


def test_one_pilot_on_whole_pairs_serves_all_parts_of_a_measure(monkeypatch):
    pilots, recipes = [], []

    def pilot(examples, hidden, kept, held_out):
        pilots.append([set(examples.vectors[rows, 0].tolist()) for rows in (kept, held_out)])
        return WhitenedExamples(GENTLE, None, examples)

    def trainer(vectors, labels, classes, settings, recipe):
        recipes.append(recipe)
        return Trainer(vectors, labels, classes, settings, recipe)

    monkeypatch.setattr(training, "run_pilot", pilot)
    monkeypatch.setattr(training, "Trainer", trainer)
    vectors = planted_vectors(TASK, feature=1)
    vectors[:, 0] = TASK.contexts
    prober = Prober("mlp", {"hidden": [128], "schedule": "adaptive", "precision": "float32"}, 0, "cpu", "")
    selectivity(TASK, vectors, fit_with_one_recipe(prober, TASK, vectors, [0]), rng())
    ((kept, held_out),) = pilots
    assert (len(kept), len(held_out), len(kept & held_out)) == (320, 80, 0) and recipes == [GENTLE, GENTLE]
