"""Tiny random models of many architectures: each gives its own hidden states, or is refused by name."""

import logging

import numpy as np
import pytest
import torch
import transformers

from architectures import ARCHITECTURES, LEFT_TO_RIGHT, PLAIN, tokenizer_kind
from hidden_states import TEXTS, embed, table, word_ends
from neighborprobe.encoders import hooked_model, torch_internals
from neighborprobe.encoders.hooked_model import speed_up
from neighborprobe.encoders.sizes import store_bytes
from neighborprobe.encoders.transformer import InputEmbeddingEncoder, TransformerEncoder
from neighborprobe.errors import InputError
from tiny_models import SMALL, save_model, tokenizer

WITHOUT_EMBEDDING_STATE = ("mamba", "rwkv")


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_layer_is_the_models_own(tmp_path, name):
    model = save_model(tmp_path, name, tokenizer_kind(name), **ARCHITECTURES[name])
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    encoder = TransformerEncoder(str(tmp_path), device="cpu")
    found = embed(encoder, TEXTS, [0, 2]) | embed(encoder, TEXTS, [1, 3])
    assert encoder.context == ("left" if name in LEFT_TO_RIGHT else "both")
    for row, text in enumerate(TEXTS):
        ids = torch.tensor([encoder.tokenizer(text).input_ids])
        with torch.no_grad():
            states = model(input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True).hidden_states
            if name in WITHOUT_EMBEDDING_STATE:
                states = model.get_input_embeddings()(ids), *states[:2], states[3]
        places = [end - 1 for end in word_ends(encoder.tokenizer, text)[1:]]
        for layer, state in enumerate(states):
            np.testing.assert_allclose(found[layer][row], state[0, places], atol=1e-4 * state.abs().max().item())
    assert store_bytes(encoder, [2, 3], 1) == 4 * (24 if name == "opt" else 32)


FUNNEL = {"block_sizes": [1, 1, 1], "d_model": 16, "n_head": 2, "d_head": 8, "d_inner": 32}


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("funnel", FUNNEL | {"architectures": ["FunnelModel"]}, "layer 2 does not have one state for each token"),
        ("funnel", FUNNEL | {"architectures": ["FunnelBaseModel"]}, "layer 2 does not have one state for each token"),
        ("canine", SMALL | PLAIN | {"num_hash_buckets": 64}, "does not have one state for each token"),
        ("xmod", SMALL | PLAIN, r"fails on plain text \(Input language unknown"),
        ("vit", SMALL | PLAIN, "fails on plain text"),
    ],
)
def test_an_unfit_model_is_refused_by_name(tmp_path, name, shape, message):
    save_model(tmp_path, name, "wordpiece", shape=shape)
    encoder = TransformerEncoder(str(tmp_path), device="cpu")
    for attempt in (lambda: store_bytes(encoder, [1], 1), lambda: encoder.check(table(TEXTS))):
        with pytest.raises(InputError, match=rf"\({name}\) cannot be probed: .*{message}"):
            attempt()


def test_what_was_observed_holds_for_a_network_that_is_loaded_again(tmp_path):
    save_model(tmp_path, "rwkv", "bytes")
    encoder = TransformerEncoder(str(tmp_path), device="cpu")
    first = embed(encoder, TEXTS, [0])[0]
    encoder.unload()
    encoder.stops_early = encoder.shares_prefixes = False
    np.testing.assert_array_equal(embed(encoder, TEXTS, [0])[0], first)


def test_a_model_that_does_not_repeat_itself_is_refused(tmp_path):
    save_model(tmp_path, "bert", "wordpiece", **PLAIN)
    encoder = TransformerEncoder(str(tmp_path), device="cpu")
    encoder.hooked_model.model.train()
    with pytest.raises(InputError, match="different vectors each time"):
        encoder.check(table(TEXTS))


def test_a_layer_0_that_sees_its_neighbours_is_refused_and_the_others_are_not(tmp_path):
    save_model(tmp_path, "mobilebert", "wordpiece", **PLAIN, embedding_size=8, intra_bottleneck_size=8)
    encoder = TransformerEncoder(str(tmp_path), device="cpu")
    assert np.isfinite(embed(encoder, TEXTS, [1])[1]).all()
    for attempt in (lambda: store_bytes(encoder, [0], 1), lambda: next(encoder.embed(table(TEXTS), [0]))):
        with pytest.raises(InputError, match=r"Layer 0 .*\(mobilebert\) already depends on other words"):
            attempt()


def test_the_longest_sentence_must_run(tmp_path):
    """RoBERTa's first two positions hold no token."""
    save_model(tmp_path, "roberta", "wordpiece", **PLAIN, max_position_embeddings=34)
    encoder = TransformerEncoder(str(tmp_path), device="cpu")
    encoder.check(table(["the " * 30]))
    with pytest.raises(InputError, match=r"row 3 .* has 33 tokens, more than .* can run"):
        encoder.check(table(["the " * 30, "the " * 31]))


def test_context_is_seen_without_english_words(tmp_path):
    save_model(tmp_path, "bert", "wordpiece", **PLAIN)
    vocabulary = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *"日本語文字猫犬"]
    transformers.BertTokenizer({piece: i for i, piece in enumerate(vocabulary)}).save_pretrained(tmp_path)
    assert TransformerEncoder(str(tmp_path), device="cpu").context == "both"


@pytest.mark.parametrize("kind", [TransformerEncoder, InputEmbeddingEncoder])
def test_a_token_that_the_model_lacks_is_named(tmp_path, kind):
    save_model(tmp_path, "bert", "wordpiece", **PLAIN)
    larger = tokenizer("wordpiece")
    larger.add_tokens(["warlocks"])
    larger.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"row 4 .*no embedding for its tokenizer's token 'warlocks'"):
        kind(str(tmp_path)).check(table(TEXTS))


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("FlaubertTokenizer", {"vocab.json": '{"a": 0, "<unk>": 1}', "merges.txt": ""}),
        ("PhobertTokenizer", {"vocab.txt": "a 1\nb 1\n", "bpe.codes": ""}),
    ],
)
def test_a_slow_tokenizer_is_refused(tmp_path, name, files):
    transformers.AutoConfig.for_model("flaubert" if name.startswith("F") else "roberta").save_pretrained(tmp_path)
    for file, text in (files | {"tokenizer_config.json": f'{{"tokenizer_class": "{name}"}}'}).items():
        (tmp_path / file).write_text(text)
    with pytest.raises(InputError, match=r"slow tokenizer.* no character offsets"):
        TransformerEncoder(str(tmp_path), device="cpu")


def test_damaged_weights_are_reported(tmp_path):
    save_model(tmp_path, "bert", "wordpiece", **PLAIN)
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(InputError, match="Cannot load"):
        TransformerEncoder(str(tmp_path), device="cpu").check(table(TEXTS))


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("bert", "Computing shared prefixes once is off: the model sees later words"),
        ("bloom", "Computing shared prefixes once is off: on trial, it fails"),
        ("mistral", "Computing shared prefixes once is off: on trial, it gives other values"),
        ("xlnet", "Stopping after the last probed layer is off: on trial, it fails"),
    ],
)
def test_a_short_cut_that_is_off_says_why(tmp_path, caplog, name, line):
    save_model(tmp_path, name, "bytes", **ARCHITECTURES[name])
    with caplog.at_level(logging.INFO):
        embed(TransformerEncoder(str(tmp_path), device="cpu"), TEXTS, [1])
    assert line in caplog.text


def test_a_faster_model_has_the_same_states_and_gradients(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    model = save_model(tmp_path, "gpt2", "bytes").requires_grad_(False)
    inputs = torch.linspace(-1, 1, 48).view(1, 3, 16).sin().requires_grad_()

    def run():
        (gradient,) = torch.autograd.grad(model(inputs_embeds=inputs).last_hidden_state[..., 0].sum(), inputs)
        return model(inputs_embeds=inputs.detach()).last_hidden_state, gradient

    plain = run()
    speed_up(model)
    torch.testing.assert_close(run(), plain, atol=1e-4, rtol=1e-4)


def _changed_signature(inputs):
    return inputs


@pytest.mark.parametrize(
    ("processor", "product", "cause"),
    [
        ("DEFAULT", None, "Multiplying with oneDNN is off: it needs AVX2"),
        ("AVX512", _changed_signature, "oneDNN kernel is not used: TypeError"),
        ("AVX512", lambda inputs, weight, *_: inputs @ weight.T, "oneDNN kernel is not used: it gives other numbers"),
    ],
)
def test_the_private_product_falls_back_to_the_public_one(tmp_path, caplog, monkeypatch, processor, product, cause):
    model = save_model(tmp_path, "gpt2", "bytes")
    monkeypatch.setattr(hooked_model, "onednn_works", torch_internals.onednn_works.__wrapped__)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: processor)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", product, raising=False)
    with caplog.at_level(logging.INFO):
        found = embed(TransformerEncoder(str(tmp_path), device="cpu"), ["The old man saw it"], [3])[3]
    states = model(torch.tensor([tokenizer("bytes")("The old man saw it").input_ids])).last_hidden_state
    np.testing.assert_allclose(found, states.detach(), atol=1e-4)
    assert cause in caplog.text
