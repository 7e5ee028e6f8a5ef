"""Rows and encoders that cannot be scored keep their place, and get a note."""

from dataclasses import replace

import numpy as np
import pytest
import transformers
from agreement import SETTINGS, SMALL_HEADS, VERBS, examine, rows_of, table

from neighborprobe.errors import InputError
from neighborprobe.interventions import examiner as examiner_module
from neighborprobe.interventions.task import near_chance
from tiny_models import save_model

SWAPS = SETTINGS | {"methods": ["whole"]}


@pytest.mark.parametrize(
    ("answer", "reason"),
    [("sleeps", "several pieces"), ("ARE", "as one"), ("№", "no tokens of its own")],
)
def test_an_answer_that_one_mask_cannot_score_is_left_empty(hooked, answer, reason):
    sentences = table()
    sentences.columns["expected"][24] = sentences.columns["foil"][25] = answer
    task = examine(hooked("bert").folder).task(sentences, SWAPS, 0)
    behavior, (effects,) = task.behavior(), task.effects(["whole"], [1])
    assert np.flatnonzero(np.isnan(behavior.log_odds)).tolist() == [24, 25]
    assert np.isnan(effects.effect).any(axis=1).tolist() == [True] * 2 + [False] * 14
    for notes in (task.notes, behavior.notes, effects.notes):
        assert notes[0].startswith("2 of 40 rows have no log-odds") and reason in notes[0] and "row 26" in notes[0]


def test_a_row_without_a_pair_can_be_erased_but_not_swapped(hooked):
    sentences = table()
    sentences.columns["pair"][24:26] = "", ""
    task = examine(hooked("gpt2").folder).task(sentences, SWAPS, 0)
    whole, erase = task.effects(["whole", "erase"], [1])
    assert np.isnan(whole.effect[:2]).all() and np.isnan(whole.flipped[:2]).all()
    assert np.isfinite(whole.effect[2:]).all() and np.isfinite(erase.effect).all()
    assert "without a pair" in task.notes[0] and not any("pair" in note for note in erase.notes)


def test_punctuation_follows_its_word_and_no_blank_means_the_next_word(hooked):
    model, sentences = hooked("gpt2"), table(verbs=VERBS | {"plural": "."})
    sentences = replace(
        sentences, texts=[text.split(" ___")[0] for text in sentences.texts], indices=sentences.indices.clip(max=4)
    )
    found = examine(model.folder).task(sentences, SETTINGS, 0).behavior().log_odds[0]
    logs = model.run(f"{sentences.texts[0]} ___")[0]
    assert found == pytest.approx(float(logs[model.tokens(" is")] - logs[model.tokens(".")]), abs=1e-4)


@pytest.mark.parametrize(
    ("loader", "definition", "reason"),
    [
        (transformers.AutoModel, {}, "saved without its output head"),
        (transformers.AutoModelForMaskedLM, {"random_seed": 0}, "weights are random"),
    ],
)
def test_no_head_is_made_up(tmp_path, loader, definition, reason):
    save_model(tmp_path, "bert", "wordpiece", loader, **SMALL_HEADS)
    task = examine(tmp_path, **definition).task(table(), SWAPS, 0)
    behavior, controls, (effects,) = task.behavior(), task.controls(), task.effects(["mean"], [1])
    assert np.isnan(behavior.log_odds).all() and np.isnan(effects.effect).all() and effects.effect.shape == (16, 5)
    assert behavior.notes == controls.notes == effects.notes == task.notes and reason in task.notes[0]


def test_a_model_that_cannot_be_hooked_still_has_behavior(hooked, monkeypatch):
    monkeypatch.setattr(examiner_module, "find_blocks", lambda *_: [])
    model = hooked("gpt2")
    task = examine(model.folder).task(table(), SETTINGS | {"methods": ["mean"]}, 0)
    assert task.behavior().log_odds[3] == pytest.approx(model.log_odds(table(), 3), abs=1e-4)
    (effects,) = task.effects(["mean"], [1])
    assert np.isnan(effects.effect).all() and "cannot be hooked" in effects.notes[0]


def test_bad_input_is_refused_before_any_work(hooked):
    examiner, sentences = examine(hooked("gpt2").folder), table()
    with pytest.raises(InputError, match="comes after the blank"):
        _ = examiner.task(replace(sentences, indices=sentences.indices + 1), SWAPS, 0).notes
    for row in rows_of(sentences, "train"):
        sentences.columns["split"][row] = "test"
    with pytest.raises(InputError, match="`erase` is fitted to training rows"):
        _ = examiner.task(sentences, SETTINGS | {"methods": ["erase"]}, 0).notes
    with pytest.raises(InputError, match="no method 'hole'"):
        next(examiner.task(sentences, SETTINGS, 0).effects(["hole"], [1]))


@pytest.mark.parametrize(("right", "of", "warned"), [(52, 100, True), (5, 100, True), (3, 4, True), (73, 100, False)])
def test_a_model_near_chance_is_warned_of(right, of, warned):
    log_odds = np.array([1.0] * right + [-1.0] * (of - right) + [np.nan] * 50)
    assert bool(near_chance(log_odds, np.arange(len(log_odds)) % 2)) == warned


def test_always_giving_the_commonest_answer_is_chance():
    (note,) = near_chance(np.array([1.0] * 36 + [-1.0] * 6), np.array([0] * 36 + [1] * 6))
    assert "86% of 42 test sentences (50% as a mean over labels)" in note


def test_an_answer_that_begins_the_other_is_noted(hooked):
    task = examine(hooked("gpt2").folder).task(table(verbs={"singular": "is", "plural": "is here"}), SWAPS, 0)
    assert "40 of 40 rows have an answer whose pieces begin the other's" in task.notes[0]
