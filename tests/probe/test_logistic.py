"""Linear probes of two labels on many rows, beside scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from neighborprobe.probe.inputs import seem_distinct
from neighborprobe.probe.schedules import NARROW
from neighborprobe.probe.training import ProbeSettings, Trainer

TRAIN = 2000


def faint_signal(share=0.5, width=96):
    """As in real vectors: a few directions hold most of the variance, and the label lies in none of them."""
    rng = np.random.default_rng(0)
    labels = (rng.random(2 * TRAIN) < share).astype(int)
    words = rng.normal(size=(12, width))[rng.integers(12, size=len(labels))]
    vectors = 5 + words + 0.3 * rng.normal(size=words.shape) + 0.12 * np.outer(labels, rng.normal(size=width))
    return vectors.astype(np.float32), labels


def train(vectors, labels, seeds=(0,), recipe=None, group_size=None):
    return Trainer(vectors[:TRAIN], labels[:TRAIN], 2, ProbeSettings(hidden=()), recipe).train(seeds, group_size)


def accuracy(vectors, labels):
    return np.mean(train(vectors, labels).predict(vectors[TRAIN:]) == labels[TRAIN:])


@pytest.mark.parametrize("share", [0.5, 0.3, 0.1])
def test_it_is_as_good_as_scikit_learn(share):
    vectors, labels = faint_signal(share)
    theirs = LogisticRegression(C=10, max_iter=1000).fit(vectors[:TRAIN], labels[:TRAIN])
    assert accuracy(vectors, labels) > theirs.score(vectors[TRAIN:], labels[TRAIN:]) - 0.01 > 0.9
    probes = train(vectors, labels)
    assert (probes.whitening is None) == (share > 0.25)
    ours = log_loss(labels[TRAIN:], np.exp(probes.log_probabilities(vectors[TRAIN:])[0, :, 1]))
    assert ours < 1.25 * log_loss(labels[TRAIN:], theirs.predict_proba(vectors[TRAIN:]))


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_the_scale_and_huge_or_constant_columns_do_not_count(scale):
    vectors, labels = faint_signal()
    huge = np.random.default_rng(1).uniform(-36_000, 36_000, size=(len(vectors), 2))
    wider = np.hstack([np.full((len(vectors), 20), 300.3), huge, vectors]).astype(np.float32)
    assert accuracy(scale * wider, labels) == pytest.approx(accuracy(vectors, labels), abs=0.02)


def test_a_few_huge_rows_do_not_hide_the_signal():
    vectors, labels = faint_signal()
    spiked = vectors.copy()
    spiked[::50, :3] += 3000
    assert accuracy(spiked, labels) == pytest.approx(accuracy(vectors, labels), abs=0.02)


def test_strong_directions_do_not_hide_the_signal():
    rng = np.random.default_rng(0)
    labels = np.arange(2 * TRAIN) % 2
    strong = 35 * rng.normal(size=(2 * TRAIN, 8)) @ rng.normal(size=(8, 128))
    vectors = strong + rng.normal(size=strong.shape) + 0.5 * np.outer(labels, rng.normal(size=128))
    assert accuracy(vectors, labels) > 0.9


def test_one_huge_row_does_not_hide_the_signal():
    labels = np.arange(2 * TRAIN) % 2
    vectors = np.random.default_rng(0).normal(size=(2 * TRAIN, 64))
    vectors[:, -1] += 4 * labels
    vectors[5] *= 1e4
    assert accuracy(vectors, labels) > 0.85


def test_a_given_recipe_is_followed():
    assert train(*faint_signal(), recipe=NARROW).whitening is not None


def test_vanishing_vectors_are_an_error():
    vectors, labels = faint_signal()
    with pytest.raises(FloatingPointError, match="Check the scale"):
        train(1e-25 * vectors, labels)


def test_shuffled_labels_are_at_chance():
    vectors, labels = faint_signal()
    assert accuracy(vectors, np.random.default_rng(1).permutation(labels)) == pytest.approx(0.5, abs=0.04)


def test_rows_sorted_by_label_train_as_well():
    vectors, labels = faint_signal()
    order = np.r_[np.argsort(labels[:TRAIN]), TRAIN : 2 * TRAIN]
    assert accuracy(vectors[order], labels[order]) == pytest.approx(accuracy(vectors, labels), abs=0.01)


def test_matched_pairs_of_equal_vectors_are_still_merged():
    vectors = faint_signal()[0][np.arange(2 * TRAIN) // 2]
    vectors *= 1 + 1e-7 * np.random.default_rng(0).normal(size=vectors.shape).astype(np.float32)
    assert seem_distinct(torch.tensor(vectors[::2])) and not seem_distinct(torch.tensor(vectors))
    assert train(vectors, np.arange(2 * TRAIN) % 2).steps == [0]


def test_a_run_is_the_same_alone_and_with_others_and_leaves_the_vectors_alone():
    vectors, labels = faint_signal()
    together = train(vectors, labels, seeds=[1, 2], group_size=2).log_probabilities(vectors)
    np.testing.assert_allclose(train(vectors, labels, seeds=[2]).log_probabilities(vectors)[0], together[1], atol=1e-3)
    assert not np.allclose(together[0], together[1], atol=1e-2)
    np.testing.assert_array_equal(vectors, faint_signal()[0])


def test_the_saved_weights_give_the_same_answers():
    vectors, labels = faint_signal()
    probes = train(vectors, labels)
    assert np.mean(next(probes.weights()).predict(vectors) == probes.predict(vectors)[0]) > 0.999


@pytest.mark.parametrize("rows", [400, TRAIN])
def test_new_words_are_not_taken_for_the_rare_label(rows):
    rng = np.random.default_rng(0)
    words, is_rare = rng.normal(size=(400, 96)), np.arange(400) % 10 == 0
    words[is_rare] += 0.5 * rng.normal(size=96)
    seen = rng.integers(100, size=rows)
    vectors = (words[seen] + 0.2 * rng.normal(size=(rows, 96))).astype(np.float32)
    guesses = train(vectors, is_rare[seen].astype(int)).predict(words[100:])[0]
    assert guesses[~is_rare[100:]].mean() < 0.02
    assert guesses[is_rare[100:]].mean() > 0.4
