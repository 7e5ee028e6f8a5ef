"""The controls hold for a sound model, and each fails for the fault that it guards against."""

import numpy as np
import pytest
from agreement import experiment, open_model, table

from neighborprobe.interventions.fast_path import FastRunner
from neighborprobe.interventions.methods import Eraser


def controls_of(run):
    return run.controls().controls


def failed(run):
    return {(each.control, each.position) for each in controls_of(run) if each.passed is False}


@pytest.fixture
def run(hooked):
    return experiment(open_model(hooked("gpt2").folder, layers=[2]), table())


def test_they_are_checked_whichever_layers_are_selected(run):
    controls = controls_of(run)
    assert all(each.passed for each in controls)
    assert {(each.control, each.layer, each.position) for each in controls if each.control != "fast_path"} == {
        ("whole_preference", 0, "subject"),
        *(("other_word", 0, position) for position in ("det", "prep", "other", "blank")),
        *(("before_target", layer, "det") for layer in (0, 1, 3)),
    }
    assert all(abs(each.expected) > 0.05 for each in controls if each.control == "whole_preference")


def test_a_masked_model_may_use_words_before_the_target(hooked):
    assert "before_target" not in {each.control for each in controls_of(experiment(hooked("bert").folder, table()))}


def test_a_pair_that_differs_in_a_first_piece_raises_no_alarm(hooked):
    sentences = table()
    sentences.texts[:] = [f"The {'zb'[row % 2]}iz near the dog ___ here." for row in range(len(sentences))]
    found = experiment(hooked("bert").folder, sentences).controls()
    (skipped,) = (each for each in found.controls if not each.passed)
    assert (skipped.control, skipped.passed) == ("whole_preference", None) and "No pair differs" in skipped.note


@pytest.mark.parametrize(("model_type", "of_its_own"), [("gpt2", ["before_target"]), ("bert", [])])
def test_without_pairs_the_fast_path_is_checked_and_the_controls_of_swaps_are_listed_as_not_run(
    hooked, monkeypatch, model_type, of_its_own
):
    sentences = table(verbs={"singular": "sleeps", "plural": "are"}).without_words([(0, "prep")])
    sentences.columns["pair"][:] = [""] * len(sentences)
    run = experiment(hooked(model_type).folder, sentences)
    controls = controls_of(run)
    assert [each.control for each in controls if each.passed] == ["fast_path"] * 15
    skipped = [each for each in controls if not each.passed]
    assert [each.control for each in skipped] == ["whole_preference", "other_word", *of_its_own]
    assert all(each.passed is None and "No row has both a pair" in each.note for each in skipped)
    monkeypatch.setattr(FastRunner, "can_affect", lambda _, layer, place, question: layer < 3)
    assert ("fast_path", "blank") in failed(run)


@pytest.mark.parametrize(("model_type", "left_out"), [("bert", 8), ("gpt2", 8), ("modernbert", 0), ("gpt_neox", 0)])
def test_an_unchanged_word_has_no_effect_in_layer_0_though_it_follows_a_longer_one(hooked, model_type, left_out):
    """Half of the test rows have "cat" or "cats", which has one piece more. Rotary models need leave none out."""
    whole, erase = experiment(hooked(model_type).folder, table()).effects(["whole", "erase"], [0])
    assert not np.nan_to_num(whole.effect[:, 2:]).any() and not erase.effect[:, 2:].any()
    assert whole.unaligned.sum(axis=0).tolist() == [0, *[left_out] * 4]
    assert (np.isnan(whole.effect) == whole.unaligned).all()
    assert any("another token place" in note for note in whole.notes) == bool(left_out)


def test_a_swap_that_moves_a_position_embedding_fails(run):
    run.model.hooked_model.embeds_places = False
    assert failed(run) == {("other_word", position) for position in ("prep", "other", "blank")}


def test_they_hold_with_three_labels(hooked):
    """The source of a row's source is then a third row."""
    controls = controls_of(experiment(hooked("gpt2").folder, table(labels=3)))
    assert all(each.passed for each in controls)
    assert {"whole_preference", "fast_path"} <= {each.control for each in controls}


def test_words_that_got_their_neighbours_tokens_fail(run):
    run.task.places[:, :2] = run.task.places[:, 1:3]
    assert {("whole_preference", "subject"), ("other_word", "det"), ("before_target", "det")} <= failed(run)


def test_a_cell_that_is_wrongly_skipped_as_zero_fails(run, monkeypatch):
    monkeypatch.setattr(FastRunner, "can_affect", lambda _, layer, place, question: layer < 3)
    assert failed(run) == {("fast_path", "other"), ("fast_path", "blank")}


def test_an_eraser_that_leaves_the_feature_fails(run, monkeypatch):
    monkeypatch.setattr("neighborprobe.interventions.methods.leace", _keep_all)
    (effects,) = run.effects(["erase"], [1])
    assert "subject" in {each.position for each in effects.controls if not each.passed}


def _keep_all(cell):
    nothing = cell.vectors.new_zeros(cell.vectors.shape[1], 1)
    return Eraser(nothing, nothing.T, cell.vectors.mean(dim=0))


def test_the_map_itself_obeys_them(run):
    log_odds = run.behavior().log_odds[24:32]
    (effects,) = run.effects(["whole"], [0])
    np.testing.assert_allclose(effects.effect[:8, 1], log_odds + log_odds[np.arange(8) ^ 1], atol=1e-5)
    assert not effects.effect[:8, [0, 2, 3, 4]].any()
