"""Each method against its definition, and against the libraries that it rests on."""

import numpy as np
import pytest
import torch
from agreement import POSITIONS, experiment, open_model, rows_of, table, without_fast_path
from concept_erasure import LeaceEraser
from sklearn.linear_model import LogisticRegression

from neighborprobe.interventions import methods

LAYER = 1


def training_vectors(model, sentences, position):
    word = sentences.indices[0, position]
    return torch.stack([model.vector(sentences.texts[row], LAYER, word) for row in rows_of(sentences, "train")])


def projector(directions):
    directions = np.asarray(directions, dtype=np.float64)
    return directions @ np.linalg.pinv(directions)


@pytest.mark.parametrize("labels", [2, 3])
def test_directions_are_fitted_to_training_vectors_and_swapped_along(hooked, labels):
    model, sentences = hooked("bert"), table(labels)
    run, rows = experiment(model.folder, sentences), rows_of(sentences, "test")[:1]
    found = {each.method: each for each in run.effects(["mean", "probe", "random", "das"], [LAYER])}
    vectors, names = training_vectors(model, sentences, 1).numpy(), sentences.column("label")[: 12 * labels]
    means = np.array([vectors[names == name].mean(axis=0) for name in set(names)])
    weights = LogisticRegression(C=1e-3, tol=1e-9).fit(vectors.astype(float), names).coef_
    expected = {"mean": means[1:] - means[0], "probe": weights[: labels - 1]}
    for method, span in expected.items():
        np.testing.assert_allclose(projector(found[method].fitted["directions"][1]), projector(span.T), atol=2e-3)
    for method in ("mean", "probe", "random", "das"):
        directions = torch.from_numpy(found[method].fitted["directions"])
        assert directions.shape == (len(POSITIONS), 16, labels - 1)
        np.testing.assert_allclose(directions.mT @ directions, np.tile(np.eye(labels - 1), (5, 1, 1)), atol=1e-5)
        by_hooks = model.effects(
            sentences, rows, LAYER, lambda j, h, s, a=directions: h + a[j] @ (a[j].T @ (s - h)), labels
        )
        np.testing.assert_allclose(found[method].effect[:1], by_hooks, atol=2e-4)


@pytest.mark.parametrize("labels", [2, 3])
def test_erase_is_leace_and_its_control_removes_as_many_dimensions(hooked, labels):
    model, sentences = hooked("bert"), table(labels)
    erase, random = experiment(model.folder, sentences).effects(["erase", "erase_random"], [LAYER])
    one_hot = torch.eye(labels).repeat(12, 1)
    erasers = [LeaceEraser.fit(training_vectors(model, sentences, j).double(), one_hot, svd_tol=1e-6) for j in range(5)]
    by_hooks = model.effects(sentences, rows_of(sentences, "test")[:1], LAYER, lambda j, h, _: erasers[j](h), labels)
    np.testing.assert_allclose(erase.effect[:1], by_hooks, atol=1e-3)
    assert [(each.position, each.passed) for each in erase.controls] == [(name, True) for name in POSITIONS]
    removed = random.fitted["left"] @ random.fitted["right"]
    assert np.allclose(np.trace(removed, axis1=1, axis2=2), labels - 1, atol=1e-5) and not random.controls
    assert np.allclose(removed @ removed, removed, atol=1e-5) and np.abs(random.effect).max() > 0


def test_a_planted_feature_is_readable_until_it_is_erased():
    labels = torch.arange(200) % 2
    vectors = torch.randn(200, 8, generator=torch.Generator().manual_seed(0)) + 3 * labels[:, None]
    cell = methods.LabelledVectors(vectors.double(), labels, rank=1)
    erased, spared = methods.leace(cell), methods.random_eraser(cell, 0)
    assert methods.accuracy_after(erased, cell) == (50, 50)
    assert methods.accuracy_after(spared, cell)[1] > 95


@pytest.mark.parametrize("model_type", ["bert", "gpt_neox"])
def test_das_learns_the_same_on_both_paths(hooked, model_type):
    language_model, slow = (open_model(hooked(model_type).folder) for _ in range(2))
    without_fast_path(slow)
    settings = {"das_steps": 3, "das_learning_rate": 0.05}
    found, expected = (
        next(experiment(each, table(), **settings).effects(["das"], [LAYER])) for each in (language_model, slow)
    )
    np.testing.assert_allclose(found.fitted["directions"][1:], expected.fitted["directions"][1:], atol=2e-3)


def test_das_raises_the_foil_and_its_control_asks_for_other_words(hooked):
    sentences = table()
    sentences.texts[24:] = sentences.texts[:16]
    language_model = open_model(hooked("gpt2").folder)
    untrained, (das, control) = (
        list(experiment(language_model, sentences, das_steps=steps, das_learning_rate=0.05).effects(["das"], [3]))
        for steps in (1, 40)
    )
    assert (das.method, control.method) == ("das", "das_control")
    assert das.effect[:, -1].mean() > untrained[0].effect[:, -1].mean() + 0.05
    assert not das.effect[:, :3].any()  # In the last layer, no direction at an earlier word can matter.
    assert np.isfinite(control.before).all() and not np.allclose(control.before, das.before)


def test_without_a_contrast_in_training_a_direction_is_not_made_up(hooked):
    sentences = table()
    for row in rows_of(sentences, "test")[::2]:
        sentences.texts[row] = sentences.texts[row].replace("The", "A")
    mean, erase = experiment(hooked("bert").folder, sentences).effects(["mean", "erase"], [0])
    assert np.isnan(mean.effect[:, 0]).all() and any("not defined at 'det' in layer 0" in note for note in mean.notes)
    # Here the swap has nothing to exchange, and the eraser nothing to remove.
    assert (mean.effect[:8, 2] == 0).all() and (erase.effect[:, 0] == 0).all()


def test_das_does_not_depend_on_the_encoders_batch_size(hooked):
    runs = (experiment(open_model(hooked("gpt2").folder, batch_size=size), table()) for size in (2, 64))
    small, large = (next(run.effects(["das"], [1])).effect for run in runs)
    np.testing.assert_allclose(small, large, atol=1e-4)
    assert np.abs(large).max() > 1e-3


def test_without_a_direction_a_swap_is_defined_only_between_vectors_that_are_equal_but_for_rounding():
    base = torch.linspace(1, 2, 8).expand(4, 1, 8)
    source = base * torch.tensor([1, 1 + 1e-6, 1.001, torch.nan])[:, None, None]
    assert not torch.equal(source[1], base[1])
    swapped = methods.swap_along(torch.zeros(1, 8, 1), base, source)
    assert torch.equal(swapped[:2], base[:2]) and swapped[2:].isnan().all()
