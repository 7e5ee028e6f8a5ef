"""Rows and encoders that cannot be scored keep their place, and get a note."""

from dataclasses import replace

import numpy as np
import pytest
import transformers
from agreement import SMALL_HEADS, VERBS, experiment, open_model, rows_of, table

from neighborprobe.encoders.hooked_model import HookedModel
from neighborprobe.errors import InputError
from tiny_models import save_model


@pytest.mark.parametrize(
    ("answer", "reason"),
    [("are", "as one"), ("ARE", "as one"), ("№", "no tokens of its own")],
)
def test_an_answer_that_cannot_be_scored_is_left_empty(hooked, answer, reason):
    sentences = table()
    sentences.columns["expected"][24] = sentences.columns["foil"][25] = answer
    run = experiment(hooked("bert").folder, sentences, methods=["whole"])
    behavior, (effects,) = run.behavior(), run.effects(["whole"], [1])
    assert np.flatnonzero(np.isnan(behavior.log_odds)).tolist() == [24, 25]
    assert [reason in cause for cause in behavior.unscored] == np.isnan(behavior.log_odds).tolist()
    assert np.isnan(effects.effect).all(axis=1).tolist() == [True] * 2 + [False] * 14
    for notes in (run.check(), behavior.notes, effects.notes):
        assert notes[0].startswith("2 of 40 rows have no log-odds") and reason in notes[0] and "row 26" in notes[0]


def test_a_row_without_a_pair_can_be_erased_but_not_swapped(hooked):
    sentences = table()
    sentences.columns["pair"][24:26] = "", ""
    run = experiment(hooked("gpt_neox").folder, sentences, methods=["whole"])
    whole, erase = run.effects(["whole", "erase"], [1])
    assert np.isnan(whole.effect[:2]).all() and np.isnan(whole.flipped[:2]).all()
    assert np.isfinite(whole.effect[2:]).all() and np.isfinite(erase.effect).all()
    assert "without a pair" in run.check()[0] and not any("pair" in note for note in erase.notes)


def test_punctuation_follows_its_word_and_no_blank_means_the_next_word(hooked):
    model, sentences = hooked("gpt2"), table(verbs=VERBS | {"plural": "."})
    sentences = replace(
        sentences, texts=[text.split(" ___")[0] for text in sentences.texts], indices=sentences.indices.clip(max=4)
    )
    found = experiment(model.folder, sentences).behavior().log_odds[0]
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
    run = experiment(open_model(tmp_path, **definition), table(), methods=["whole"])
    behavior, controls, (effects,) = run.behavior(), run.controls(), run.effects(["mean"], [1])
    assert np.isnan(behavior.log_odds).all() and np.isnan(effects.effect).all() and effects.effect.shape == (16, 5)
    assert behavior.notes == controls.notes == effects.notes == run.check() and reason in run.check()[0]


def test_a_model_that_cannot_be_hooked_still_has_behavior(hooked, monkeypatch):
    monkeypatch.setattr(HookedModel, "block_calls", [])
    model = hooked("gpt2")
    run = experiment(model.folder, table(), methods=["mean"])
    assert run.behavior().log_odds[3] == pytest.approx(model.log_odds(table(), 3), abs=1e-4)
    (effects,) = run.effects(["mean"], [1])
    assert np.isnan(effects.effect).all() and "cannot be hooked" in effects.notes[0]


def test_bad_input_is_refused_before_any_work(hooked):
    language_model, sentences = open_model(hooked("gpt2").folder), table()
    with pytest.raises(InputError, match="comes after the blank"):
        experiment(language_model, replace(sentences, indices=sentences.indices + 1), methods=["whole"]).check()
    for row in rows_of(sentences, "train"):
        sentences.columns["split"][row] = "test"
    with pytest.raises(InputError, match="`erase` is fitted to training rows"):
        experiment(language_model, sentences, methods=["erase"]).check()
