"""Each method against its definition, and against the libraries that it rests on."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from agreement import POSITIONS, experiment, open_model, rows_of, table, with_folds, without_fast_path
from concept_erasure import LeaceEraser
from sklearn.linear_model import LogisticRegression

from neighborprobe.config.interventions import METHODS
from neighborprobe.interventions import methods
from neighborprobe.interventions.fast_path import FastRunner

LAYER = 1


def projector(directions):
    directions = np.asarray(directions, dtype=np.float64)
    return directions @ np.linalg.pinv(directions)


@pytest.mark.parametrize("labels", [2, 3])
def test_directions_are_fitted_to_training_vectors_and_swapped_along(hooked, labels):
    model, sentences = hooked("bert"), table(labels)
    run, rows = experiment(model.folder, sentences), rows_of(sentences, "test")[:1]
    found = {each.method: each for each in run.effects(["mean", "probe", "random", "das"], [LAYER])}
    vectors = model.training_vectors(sentences, LAYER, 1, labels).numpy()
    names = sentences.column("label")[: len(vectors)]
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
    vectors = [model.training_vectors(sentences, LAYER, j, labels).double() for j in range(5)]
    erasers = [LeaceEraser.fit(own, torch.eye(labels).repeat(len(own) // labels, 1), svd_tol=1e-6) for own in vectors]
    by_hooks = model.effects(sentences, rows_of(sentences, "test")[:1], LAYER, lambda j, h, _: erasers[j](h), labels)
    np.testing.assert_allclose(erase.effect[:1], by_hooks, atol=1e-3)
    assert [(each.position, each.passed) for each in erase.controls] == [(name, True) for name in POSITIONS]
    removed = random.fitted["left"] @ random.fitted["right"]
    assert np.allclose(np.trace(removed, axis1=1, axis2=2), labels - 1, atol=1e-5) and not random.controls
    assert np.allclose(removed @ removed, removed, atol=1e-5) and np.abs(random.effect).max() > 0


def test_a_row_gets_what_was_fitted_without_its_own_fold(hooked):
    model, sentences = open_model(hooked("gpt_neox").folder), with_folds(table().take(range(8, 32)))
    names = ["mean", "probe", "das", "erase", "erase_random"]
    own = sentences.folds == 1
    # The same rows as a single split that tests fold 1, and with other words in that fold.
    columns = {name: cells for name, cells in sentences.columns.items() if name != "fold"}
    single = replace(sentences, columns=columns | {"split": np.where(own, "test", "train").tolist()})
    reworded = replace(sentences, texts=[text.replace(" men ", " cat ") for text in sentences.texts])
    assert (np.array(reworded.texts) != sentences.texts).nonzero()[0].tolist() == [9, 11, 13, 15] and own[8:16].all()
    records = [list(experiment(model, each).effects(names, [LAYER])) for each in (sentences, single, reworded)]
    assert [each.method for each in records[0]][2:4] == ["das", "das_control"]
    for found, alone, changed in zip(*records, strict=True):
        assert np.isfinite(found.effect).all() and found.folds.tolist() == sentences.folds.tolist()
        np.testing.assert_allclose(found.effect[own], alone.effect, atol=1e-4)
        name = "directions" if METHODS[found.method].swaps else "mean"
        moves = np.abs(found.fitted_by_fold[name] - changed.fitted_by_fold[name]).reshape(3, -1).max(axis=1)
        assert (moves > 1e-4).tolist() == [True, False, True], found.method


def test_folds_take_no_more_passes_than_one_split_of_as_many_rows(hooked, monkeypatch):
    model, sentences = open_model(hooked("gpt_neox").folder), with_folds(table())
    runner, calls = model.runner(), []
    for name in ("read", "answer"):
        method = getattr(FastRunner, name)
        monkeypatch.setattr(runner, name, lambda *args, name=name, f=method: calls.append(name) or f(runner, *args))
    (effects,) = experiment(model, sentences).effects(["mean"], [LAYER])
    # One clean pass, and the answers without and with the swaps.
    assert len(effects.effect) == len(sentences) and calls == ["read", "answer", "answer"]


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
    assert np.nanmax(np.abs(large)) > 1e-3


def test_without_a_direction_a_swap_is_defined_only_between_vectors_that_are_equal_but_for_rounding():
    base = torch.linspace(1, 2, 8).expand(4, 1, 8)
    source = base * torch.tensor([1, 1 + 1e-6, 1.001, torch.nan])[:, None, None]
    assert not torch.equal(source[1], base[1])
    swapped = methods.swap_along(torch.zeros(1, 8, 1), base, source)
    assert torch.equal(swapped[:2], base[:2]) and swapped[2:].isnan().all()
