"""Behavior and effects on each architecture, against forward hooks written apart from the library."""

import logging

import numpy as np
import pytest
import torch
import transformers
from agreement import ARCHITECTURES, VERBS, experiment, open_model, rows_of, table, without_fast_path

from neighborprobe.encoders.hooked_model import HookedModel
from neighborprobe.interventions import fast_path, patching
from tiny_models import save_model


def whole(_, base, source):
    return source


def all_effects(language_model, sentences, methods=("whole", "mean")):
    return np.array(
        [each.effect for each in experiment(language_model, sentences).effects(methods, language_model.layers)]
    )


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_swaps_equal_forward_hooks_on_both_paths(hooked, model_type):
    model, sentences = hooked(model_type), table()
    language_model, slow = open_model(model.folder), open_model(model.folder)
    without_fast_path(slow)
    assert language_model.runner().keeps_keys == (model_type in ("gpt2", "gpt_neox", "llama"))
    found = all_effects(language_model, sentences)
    np.testing.assert_allclose(found, all_effects(slow, sentences), atol=2e-4)
    # The last row has words of several pieces, and a source of another length. With position embeddings, it is
    # left out from the subject on.
    rows = rows_of(sentences, "test")[[0, -1]]
    expected = np.array([model.effects(sentences, rows, layer, whole) for layer in language_model.layers])
    assert np.nanmax(np.abs(expected[1])) > 0.001
    np.testing.assert_allclose(found[::2, [0, -1]], expected, atol=2e-4)
    run = experiment(language_model, sentences)
    np.testing.assert_allclose(
        run.behavior().log_odds[::7], [model.log_odds(sentences, i) for i in range(0, 40, 7)], atol=2e-4
    )
    assert all(control.passed for control in run.controls().controls)


@pytest.mark.parametrize("model_type", ["bert", "gpt2", "gpt_neox"])
def test_the_cells_that_cannot_matter_follow_from_the_structure(hooked, model_type):
    model = open_model(hooked(model_type).folder)
    is_masked = model_type == "bert"
    # The positions are det, subject, prep, other and blank. A left-to-right model reads the blank at `other`.
    matter = {0: [0, 1, 0, 0, 0], 1: [is_masked, 1, 1, 1, 1], 3: [0, 0, 0, not is_masked, 1]}
    for effects in experiment(model, table()).effects(["whole", "das", "random", "erase", "erase_random"], matter):
        is_defined = ~np.isnan(effects.effect)
        assert (effects.can_matter & is_defined).any(axis=0).tolist() == matter[effects.layer], effects.method
        assert np.abs(effects.effect[is_defined & ~effects.can_matter]).max(initial=0) < 1e-5
        assert effects.same_as == ({} if is_masked else {"blank": "other"})


def test_a_block_that_serves_every_layer_is_patched_in_one(tmp_path):
    model = save_model(tmp_path, "albert", "wordpiece", embedding_size=8, intermediate_size=32)
    ids = torch.tensor([[0, 7, 8, 9, 2]])
    clean = model(ids, output_hidden_states=True).hidden_states
    hooked_model = HookedModel(model, ids[0].tolist())
    with hooked_model.patching("residual", 2, torch.zeros_like), hooked_model.reading("residual", [0, 1, 3]) as states:
        hooked_model.run(ids)
    from_zeros = hooked_model.block_calls[2].rerun(torch.zeros_like(clean[2]))
    torch.testing.assert_close(states, {0: clean[0], 1: clean[1], 3: from_zeros})
    torch.testing.assert_close(hooked_model.run(ids).last_hidden_state, clean[3])


@pytest.mark.parametrize("model_type", ["gpt2", "llama"])
def test_an_answer_of_several_pieces_gets_their_sum_and_the_end_of_the_word(hooked, model_type):
    model, sentences = hooked(model_type), table(verbs=VERBS | {"singular": "sleeps", "plural": "sang"})
    assert len(model.tokens("the sang")) > len(model.tokens("the sleeps")) > 2
    run, rows = experiment(model.folder, sentences), rows_of(sentences, "test")[:2]
    np.testing.assert_allclose(run.behavior().log_odds[rows], [model.log_odds(sentences, i) for i in rows], atol=2e-4)
    for effects in run.effects(["whole"], [1, 3]):
        np.testing.assert_allclose(effects.effect[:2], model.effects(sentences, rows, effects.layer, whole), atol=2e-4)


@pytest.mark.parametrize("model_type", ["bert", "gpt_neox"])
def test_chunks_and_batches_change_nothing(hooked, model_type, monkeypatch):
    folder = hooked(model_type).folder
    expected = all_effects(open_model(folder), table())
    monkeypatch.setattr(patching, "TOKENS_PER_CHUNK", 60)
    np.testing.assert_allclose(all_effects(open_model(folder, batch_size=5), table()), expected, atol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model_type", "masked", "options"),
    [
        ("albert", True, {"embedding_size": 8, "intermediate_size": 32}),  # one block, called for each layer
        ("deberta-v2", True, {"intermediate_size": 32, "relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
        ("bloom", False, {}),
        ("gemma2", False, {"intermediate_size": 32, "num_key_value_heads": 1, "head_dim": 8, "sliding_window": 3}),
        ("mamba", False, {"state_size": 4}),  # mixes tokens without attention
        ("fnet", True, {"intermediate_size": 32}),  # would mix in the padding
    ],
)
def test_whichever_path_the_trial_chooses_is_right(tmp_path, model_type, masked, options):
    loader = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    save_model(tmp_path, model_type, "wordpiece" if masked else "bytes", loader, **options)
    language_model, slow = open_model(tmp_path), open_model(tmp_path)
    without_fast_path(slow)
    found = all_effects(language_model, table(), ["whole"])
    assert np.nanmax(np.abs(found[1])) > 0.01
    np.testing.assert_allclose(found, all_effects(slow, table(), ["whole"]), atol=2e-4)
    assert all(control.passed is not False for control in experiment(language_model, table()).controls().controls)


def test_a_wrong_fast_path_is_not_used_and_the_log_says_so(hooked, monkeypatch, caplog):
    find_parts = fast_path.find_parts
    monkeypatch.setattr(
        fast_path,
        "find_parts",
        lambda blocks: [part._replace(is_local=False, is_shared=False) for part in find_parts(blocks)],
    )
    language_model = open_model(hooked("gpt2").folder)
    with caplog.at_level(logging.INFO):
        assert language_model.fast_runner is None
    assert "fast path of behavior and interventions is off" in caplog.text


def test_the_fast_path_computes_only_what_a_swap_can_change(hooked):
    language_model, sentences = open_model(hooked("gpt_neox").folder), table()
    run, counts = experiment(language_model, sentences, methods=["whole"]), []
    list(run.effects(["whole"], [3]))  # makes the clean pass
    language_model.hooked_model.blocks[1].attention.dense.register_forward_hook(
        lambda _, x, y: counts.append(y.shape[1])
    )
    list(run.effects(["whole"], [1]))
    rows = rows_of(sentences, "test")
    everything = len(sentences.positions) * sum(len(run.task.prompts[row]) for row in rows)
    assert 0 < sum(counts) < everything / 3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("model_type", ["bert", "gpt_neox"])
def test_a_gpu_gives_the_same_effects(hooked, model_type):
    folder, methods = hooked(model_type).folder, ["whole", "mean", "probe", "das", "random", "erase", "erase_random"]
    found = all_effects(open_model(folder, "cuda"), table(), methods)
    np.testing.assert_allclose(found, all_effects(open_model(folder), table(), methods), atol=5e-3)
