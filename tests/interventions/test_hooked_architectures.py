"""Behavior and effects on each architecture, against forward hooks written apart from the library."""

import logging

import numpy as np
import pytest
import torch
import transformers
from agreement import ARCHITECTURES, SETTINGS, VERBS, examine, rows_of, table

from neighborprobe.interventions import fast, scoring
from tiny_models import save_model


def whole(_, base, source):
    return source


def all_effects(examiner, sentences, methods=("whole", "mean")):
    return np.array([each.effect for each in examiner.task(sentences, SETTINGS, 0).effects(methods, examiner.layers)])


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_swaps_equal_forward_hooks_on_both_paths(hooked, model_type):
    model, sentences = hooked(model_type), table()
    examiner, slow = examine(model.folder), examine(model.folder)
    slow.runner = slow.plain
    assert isinstance(examiner.runner, fast.FastRunner)
    assert examiner.runner.keeps_keys == (model_type in ("gpt2", "gpt_neox", "llama"))
    found = all_effects(examiner, sentences)
    np.testing.assert_allclose(found, all_effects(slow, sentences), atol=2e-4)
    # The last row has words of several pieces, and a source of another length.
    rows = rows_of(sentences, "test")[[0, -1]]
    expected = np.array([model.effects(sentences, rows, layer, whole) for layer in examiner.layers])
    assert np.abs(expected[1]).max() > 0.01
    np.testing.assert_allclose(found[::2, [0, -1]], expected, atol=2e-4)
    task = examiner.task(sentences, SETTINGS, 0)
    np.testing.assert_allclose(
        task.behavior().log_odds[::7], [model.log_odds(sentences, i) for i in range(0, 40, 7)], atol=2e-4
    )
    assert all(control.passed for control in task.controls().controls)


@pytest.mark.parametrize("model_type", ["gpt2", "llama"])
def test_an_answer_of_several_pieces_gets_their_sum(hooked, model_type):
    model, sentences = hooked(model_type), table(verbs=VERBS | {"singular": "sleeps", "plural": "sang"})
    assert len(model.tokens("the sang")) > len(model.tokens("the sleeps")) > 2
    task, rows = examine(model.folder).task(sentences, SETTINGS, 0), rows_of(sentences, "test")[:2]
    np.testing.assert_allclose(task.behavior().log_odds[rows], [model.log_odds(sentences, i) for i in rows], atol=2e-4)
    for effects in task.effects(["whole"], [1, 3]):
        np.testing.assert_allclose(effects.effect[:2], model.effects(sentences, rows, effects.layer, whole), atol=2e-4)


@pytest.mark.parametrize("model_type", ["bert", "gpt_neox"])
def test_chunks_and_batches_change_nothing(hooked, model_type, monkeypatch):
    folder = hooked(model_type).folder
    expected = all_effects(examine(folder), table())
    monkeypatch.setattr(scoring, "TOKENS_PER_CHUNK", 60)
    np.testing.assert_allclose(all_effects(examine(folder, batch_size=5), table()), expected, atol=2e-4)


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
    examiner, slow = examine(tmp_path), examine(tmp_path)
    slow.runner = slow.plain
    found = all_effects(examiner, table(), ["whole"])
    assert np.abs(found[1]).max() > 0.01
    np.testing.assert_allclose(found, all_effects(slow, table(), ["whole"]), atol=2e-4)
    assert all(control.passed for control in examiner.task(table(), SETTINGS, 0).controls().controls)


def test_a_wrong_fast_path_is_not_used_and_the_log_says_so(hooked, monkeypatch, caplog):
    find_parts = fast.find_parts
    monkeypatch.setattr(
        fast, "find_parts", lambda blocks: [part._replace(local=False, shared=False) for part in find_parts(blocks)]
    )
    examiner = examine(hooked("gpt2").folder)
    with caplog.at_level(logging.INFO):
        assert examiner.runner is examiner.plain
    assert "fast path of behavior and interventions is off" in caplog.text


def test_the_fast_path_computes_only_what_a_swap_can_change(hooked):
    examiner, sentences = examine(hooked("gpt_neox").folder), table()
    task, counts = examiner.task(sentences, SETTINGS | {"methods": ["whole"]}, 0), []
    task.behavior()
    examiner.plain.blocks[1].module.attention.dense.register_forward_hook(lambda _, x, y: counts.append(y.shape[1]))
    list(task.effects(["whole"], [1]))
    rows = rows_of(sentences, "test")
    everything = len(sentences.positions) * sum(len(task.items.prompts[row]) for row in rows)
    assert 0 < sum(counts) < everything / 3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("model_type", ["bert", "gpt_neox"])
def test_a_gpu_gives_the_same_effects(hooked, model_type):
    folder, methods = hooked(model_type).folder, ["whole", "mean", "probe", "das", "random", "erase", "erase_random"]
    found = all_effects(examine(folder, "cuda"), table(), methods)
    np.testing.assert_allclose(found, all_effects(examine(folder), table(), methods), atol=5e-3)
