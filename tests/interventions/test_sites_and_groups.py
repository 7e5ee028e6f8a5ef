"""Sublayers, groups of words and spans, against forward hooks written apart from the library."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from agreement import ARCHITECTURES, POSITIONS, experiment, open_model, rows_of, table

from benchmarks.interventions import MODELS
from neighborprobe import api
from neighborprobe.config import load_config
from neighborprobe.encoders import hooked_model
from neighborprobe.errors import InputError
from neighborprobe.interventions.fast_path import FastRunner
from neighborprobe.routes.cases import TaskLayout
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.stages import intervene_spec
from neighborprobe.stimuli.sources import task_sentences
from neighborprobe.storage.sentences import Sentences
from tiny_models import save_model

SITES = ["residual", "attention", "mlp"]
# A left-to-right model reads the blank at `other`, so there the group has one token twice.
GROUP = ["subject", "other", "blank"]


def by_hooks(model, sentences, row, layer, site, words, change=lambda word, own, source: source):
    """The effect of changing some words at once. The row's source is its neighbour."""
    text, source, seen = sentences.texts[row], sentences.texts[row ^ 1], []
    model.run(source, layer, lambda hidden: seen.append(hidden.clone()), site=site)

    def edit(hidden):
        for word in words:
            place = model.place(text, word)
            hidden[place] = change(word, hidden[place], seen[0][model.place(source, word)])

    expected, foil = (model.tokens(f"the {sentences.columns[name][row]}")[1] for name in ("expected", "foil"))
    lost = (model.run(text) - model.run(text, layer, edit, site=site))[0]
    return float(lost[expected] - lost[foil])


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_swaps_at_each_site_equal_forward_hooks_alone_and_together(hooked, model_type):
    # "lawyers" has several pieces. So has "cats", whose source is shorter.
    model, sentences = hooked(model_type), table().take([26, 27, 38, 39])
    run = experiment(model.folder, sentences, sites=SITES, together={"group": GROUP})
    records = list(run.effects(["whole"], [0, 2]))
    assert [(each.site, each.layer) for each in records[::2]] == [("residual", 0), *((site, 2) for site in SITES)]
    words = {name: [word] for name, word in zip(POSITIONS, sentences.indices[0], strict=True)} | {"group": [1, 4, 5]}
    for record in records:
        largest = np.nanmax(np.abs(record.effect))
        assert largest > 1e-4
        for row in (0, 3):
            expected = [
                by_hooks(model, sentences, row, record.layer, record.site, words[name])
                if all(model.is_aligned(sentences, row, word) for word in words[name])
                else np.nan
                for name in record.positions
            ]
            np.testing.assert_allclose(record.effect[row], expected, atol=min(1e-4, largest / 50))
        is_checked = record.site != "residual" or record.together
        assert {each.passed for each in record.controls} == ({True} if is_checked else set())


def test_a_group_changes_each_word_by_what_was_fitted_to_that_word_at_that_site(hooked):
    model, sentences = hooked("bert"), table()
    run = experiment(model.folder, sentences, sites=["mlp"], together={"group": ["subject", "other"]}, das_steps=2)
    records, row = list(run.effects(["mean", "das", "erase"], [1])), rows_of(sentences, "test")[0]
    for alone, joint in zip(records[::2], records[1::2], strict=True):
        fitted = {name: torch.from_numpy(array) for name, array in alone.fitted.items()}

        def change(word, own, source, fitted=fitted):
            one = {name: array[{1: 1, 4: 3}[word]] for name, array in fitted.items()}
            if "directions" in one:
                return own + one["directions"] @ (one["directions"].T @ (source - own))
            return own - one["left"] @ (one["right"] @ (own - one["mean"]))

        assert all(each.passed for each in alone.controls + joint.controls)
        if alone.method != "das_control":
            expected = by_hooks(model, sentences, row, 1, "mlp", [1, 4], change)
            assert joint.effect[0, 0] == pytest.approx(expected, abs=1e-4)
    outputs = []
    for each in rows_of(sentences, "train"):
        if model.is_aligned(sentences, each, 1):
            place = model.place(sentences.texts[each], 1)
            model.run(sentences.texts[each], 1, lambda hidden, at=place: outputs.append(hidden[at]), site="mlp")
    np.testing.assert_allclose(records[-2].fitted["mean"][1], torch.stack(outputs).mean(dim=0), atol=1e-4)


def phrases(texts, **columns):
    """Rows whose position `phrase` is all that comes before "near", and `noun` its last word."""
    labels = ["is", "are"] * (len(texts) // 2)
    columns = {
        "split": ["test"] * len(texts),
        "label": labels,
        "expected": labels,
        "foil": labels[::-1],
        "pair": [str(row // 2) for row in range(len(texts))],
        "phrase_span": [f"0:{text.index(' near')}" for text in texts],
    } | columns
    last = [text.split().index("near") - 1 for text in texts]
    return Sentences(texts, ["phrase", "noun"], np.column_stack([last, last]), columns)


TWO_CUES = ["The owl near me ___", "a dog near me ___", "The old man near it ___", "a old cat near it ___"]


@pytest.mark.parametrize("model_type", ["bert", "llama"])
def test_swapping_a_span_that_holds_every_difference_gives_the_sources_answer(hooked, model_type):
    model, sentences = hooked(model_type), phrases([*TWO_CUES, "The dog near me ___", "owls near me ___"])
    run = experiment(model.folder, sentences)
    log_odds, (embeddings, later) = run.behavior().log_odds, run.effects(["whole"], [0, 1])
    full = (log_odds + log_odds[np.arange(6) ^ 1])[:4]
    np.testing.assert_allclose(embeddings.effect[:4, 0], full, atol=1e-4)
    assert np.abs(embeddings.effect[:4, 1] - full).min() > 1e-3, "the last word alone is not the span"
    assert later.effect[2, 0] == pytest.approx(by_hooks(model, sentences, 2, 1, "residual", [0, 1, 2]), abs=1e-4)
    assert later.positions == ["phrase", "noun"] and not later.same_as
    assert np.isnan(later.effect[4:, 0]).all() and any("another number of words" in note for note in later.notes)
    assert not any("is empty" in note or "no contrast" in note for note in later.notes)
    assert not any(each.passed is False for each in run.controls().controls + later.controls)


def test_a_filler_of_several_words_is_probed_at_its_last_but_swapped_and_sends_as_a_whole(hooked, tmp_path):
    nouns = ["man", "dog", "cat", "owl", "judge", "lawyer", "saw", "sleep"]
    (tmp_path / "nouns.csv").write_text("lemma,one,many\n" + "".join(f"{n},a {n},the {n}\n" for n in nouns))
    slots = {"noun": {"table": "nouns"}, "prep": {"word": "near"}}
    task = {"template": "own", "target": "noun", "feature": "number", "by": "form", "labels": ["one", "many"]}
    settings = {
        "lexicon": str(tmp_path),
        "tasks": ["own"],
        "sentences": {"train": 8, "test": 8},
        "templates": {"own": {"text": "On {noun} {prep} me ___.", "positions": list(slots), "slots": slots}},
        "task_definitions": {"own": task | {"predicts": {"one": "is", "many": "are"}}},
    }
    sentences = task_sentences(load_config(settings), "own")
    assert {sentences.probed_words(row)[0] for row in range(16)} == set(nouns)
    run = experiment(hooked("bert").folder, sentences)
    log_odds, (embeddings,) = run.behavior().log_odds, run.effects(["whole"], [0])
    full = log_odds + log_odds[np.arange(16) ^ 1]
    assert np.abs(full).min() > 1e-3
    np.testing.assert_allclose(embeddings.effect[:, 0], full, atol=1e-4)
    assert not any(each.passed is False for each in run.controls().controls + embeddings.controls)
    senders = TaskLayout(sentences, run.model.encoder).probe_case(0, 1, "prep", 0, 1).own.senders
    assert senders[:5] == (3, 3, 0, 0, 1)


def test_an_erasure_of_a_span_is_that_of_its_words_together(hooked):
    sentences = table()
    spans = [f"0:{len(' '.join(text.split()[:3]))}" for text in sentences.texts]
    with_span = replace(sentences, columns=sentences.columns | {"prep_span": spans})
    model = open_model(hooked("gpt_neox").folder)
    (span,) = experiment(model, with_span).effects(["erase"], [1])
    alone, joint = experiment(model, sentences, together={"all": POSITIONS[:3]}).effects(["erase"], [1])
    np.testing.assert_allclose(span.effect[:, 2], joint.effect[:, 0], atol=1e-4)
    assert np.abs(span.effect[:, 2] - alone.effect[:, 2]).max() > 1e-3


def test_a_region_of_causalgym_is_changed_at_its_last_token(hooked):
    answers = {"expected": [" is", " are"] * 2, "foil": [" are", " is"] * 2, "verbatim": ["true"] * 4}
    sentences = phrases([text.removesuffix(" ___") for text in TWO_CUES], **answers)
    (found,) = experiment(hooked("gpt_neox").folder, sentences).effects(["whole"], [1])
    assert np.abs(found.effect).min() > 0.01
    np.testing.assert_allclose(*found.effect.T, atol=1e-5)


def test_a_module_that_is_not_the_site_is_refused_and_the_effects_get_a_note(hooked, monkeypatch):
    # These are BERT's modules that add the residual stream themselves, that come before the mixing, and the MLP's.
    wrong = {"attention": ("attention.output", "attention.self.value", "output.dense"), "mlp": ("output",)}
    monkeypatch.setattr(hooked_model, "SUBLAYERS", wrong)
    run = experiment(hooked("bert").folder, table(), methods=["whole"], sites=SITES)
    residual, *sublayers = run.effects(["whole"], [1])
    assert np.isfinite(residual.effect).any()
    for record in sublayers:
        assert np.isnan(record.effect).all() and f"`{record.site}` cannot be patched" in record.notes[0]
        assert record.notes[0] in run.check()


def test_a_model_without_attention_still_has_its_mlp_patched(tmp_path):
    save_model(tmp_path, "fnet", "wordpiece", transformers.AutoModelForMaskedLM, intermediate_size=32)
    attention, mlp = experiment(tmp_path, table().take([24, 25]), sites=SITES[1:]).effects(["whole"], [1])
    assert np.isnan(attention.effect).all() and np.abs(mlp.effect).max() > 1e-3


def test_a_fault_of_the_fast_path_at_a_sublayer_fails_its_control(hooked, monkeypatch):
    run = experiment(hooked("gpt2").folder, table(), sites=["attention"])
    monkeypatch.setattr(FastRunner, "can_affect", lambda *_: False)
    (found,) = run.effects(["whole"], [1])
    assert ("fast_path_attention", False) in {(each.control, each.passed) for each in found.controls}


def plan_for(together, tasks=("use_subject_number",)):
    return Plan(load_config({"tasks": list(tasks), "interventions": {"methods": ["whole"], "together": together}}))


@pytest.mark.parametrize(
    ("together", "message"),
    [
        ({"both": ["det1", "subjekt"]}, "together.both: unknown position 'subjekt'. Did you mean 'subject'"),
        ({"subject": ["det1", "blank"]}, "'subject' is already a position"),
        ({"both": []}, "together.both: .*at least 1"),
        ({"both": ["det1", "det1"]}, "'det1' is listed twice"),
        ({"../both": ["det1", "subject"]}, "becomes a file name"),
    ],
)
def test_a_bad_group_is_refused_before_any_work(together, message):
    with pytest.raises(InputError, match=message):
        plan_for(together)


def test_a_group_is_measured_in_the_tasks_that_have_its_positions():
    tasks = ["use_attractor", "use_verb_tense"]
    plan = plan_for({"both": ["subject", "prep"]}, tasks)
    groups = [intervene_spec(plan, task, "bert").settings["interventions"]["together"] for task in tasks]
    assert groups == [{"both": ["subject", "prep"]}, {}]


@pytest.mark.slow
def test_the_published_sublayer_patches_of_gpt2(shared):
    """The activation patching demo of TransformerLens, on indirect object identification."""
    sentences = pd.read_csv(shared / "ioi/sentences.tsv", sep="\t")
    model = {"kind": "transformers", "model": MODELS["gpt2"][0], "revision": MODELS["gpt2"][1], "bos_token": True}
    settings = {"interventions": {"sites": SITES[1:]}}
    ours = api.intervene(sentences, model, positions={"giver": 8, "blank": -1}, settings=settings, device="cpu")
    theirs = pd.read_csv(shared / "ioi/published_sublayers.tsv", sep="\t")
    both = theirs.merge(ours, on=["site", "layer", "position"])
    assert len(both) == len(theirs) == len(ours)
    np.testing.assert_allclose(both.share_y, both.share_x, atol=0.1)
