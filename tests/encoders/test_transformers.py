"""Real BERT and GPT, and small models of other architectures, against their own hidden states."""

import logging
import shutil
from functools import cache

import numpy as np
import pytest
import torch
import transformers

from hidden_states import TEXTS, embed, expected, load, table
from neighborprobe.config import load_config
from neighborprobe.encoders.base import select_layers
from neighborprobe.encoders.devices import has_bfloat16
from neighborprobe.encoders.download import fetch_model
from neighborprobe.encoders.input_checks import check_vocabulary
from neighborprobe.encoders.transformer import InputEmbeddingEncoder, TransformerEncoder
from neighborprobe.errors import InputError
from neighborprobe.stimuli.lexicon import lexicon_forms, load_lexicon
from neighborprobe.storage.files import read_json, write_json

PAPER = load_config()


@cache
def folder(name):
    definition = PAPER.encoder_definitions[name]
    return str(fetch_model(definition.model, definition.revision)[0])


@cache
def real(name):
    return TransformerEncoder(folder(name), device="cpu")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bert", "gpt"])
@pytest.mark.parametrize("layers", [[12], [0, 5]])
def test_a_vector_is_the_hidden_state_of_the_last_piece(name, layers):
    for layer, vectors in embed(real(name), TEXTS, layers).items():
        np.testing.assert_allclose(vectors, expected(folder(name), TEXTS, layer), atol=1e-4)


@pytest.mark.slow
def test_only_a_bidirectional_model_sees_what_follows():
    gpt, bert = (embed(real(name), TEXTS, [12])[12] for name in ("gpt", "bert"))
    assert (gpt[0, :4] == gpt[1, :4]).all()
    assert np.abs(bert[0, 1] - bert[1, 1]).max() > 0.05
    assert (real("gpt").context, real("bert").context) == ("left", "both")
    assert real("gpt").shares_prefixes and real("bert").stops_early and not real("bert").shares_prefixes


@pytest.mark.slow
def test_the_static_control_is_the_embedding_table():
    tokenizer, model = load(folder("bert"), transformers.AutoModel)
    vectors = embed(InputEmbeddingEncoder(folder("bert")), TEXTS, [0])[0]
    lawyer = model.embeddings.word_embeddings.weight[tokenizer.vocab["lawyer"]].detach().numpy()
    assert (vectors[0, 1] == lawyer).all() and (vectors[2, 4] == lawyer).all()


@pytest.mark.parametrize("name", ["bert", "gpt"])
def test_every_form_of_the_lexicon_is_one_token(name):
    recipes = [PAPER.recipe(task) for task in PAPER.tasks]
    forms = lexicon_forms(load_lexicon(PAPER.lexicon, recipes), recipes).form.tolist()
    assert len(forms) > 1000 and set(real(name).count_pieces(forms)) == {1}
    assert real(name).count_pieces(["xylophonists"])[0] > 1


SMALL = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "initializer_range": 0.3}
ARCHITECTURES = {
    "bert": (transformers.BertConfig, {"intermediate_size": 32}, False),
    "albert": (transformers.AlbertConfig, {"intermediate_size": 32, "embedding_size": 8}, False),
    "gpt2": (transformers.GPT2Config, {}, True),
    "openai-gpt": (transformers.OpenAIGPTConfig, {}, True),
    "llama": (transformers.LlamaConfig, {"intermediate_size": 32}, True),
    # Its positions come from the attention mask, so a tree would give wrong vectors.
    "bloom": (transformers.BloomConfig, {}, False),
}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    @cache
    def save(architecture):
        path = tmp_path_factory.mktemp(architecture)
        config, options, _ = ARCHITECTURES[architecture]
        tokenizer = real("bert").tokenizer
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config(vocab_size=len(tokenizer), **SMALL, **options)).save_pretrained(path)
        tokenizer.save_pretrained(path)
        return str(path)

    return save


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_short_cuts_are_taken_only_where_they_are_right(small, architecture):
    encoder = TransformerEncoder(small(architecture), device="cpu")
    for layers in ([0, 2], [3]):
        for layer, vectors in embed(encoder, TEXTS, layers).items():
            np.testing.assert_allclose(vectors, expected(small(architecture), TEXTS, layer), atol=1e-4)
    assert encoder.shares_prefixes == ARCHITECTURES[architecture][2]


@pytest.mark.parametrize("batch_size", [7, None])
def test_shared_prefixes_stay_identical_across_trees_and_batches(small, batch_size):
    nouns = ["dog", "cat", "judge", "warlocks", "nurse", "king", "xylophonists", "cook", "fox", "owl", "hen", "ant"]
    texts = [f"The {a} {verb} the {b}." for b in nouns for verb in ("saw", "met") for a in nouns]
    vectors = embed(TransformerEncoder(small("gpt2"), batch_size=batch_size, device="cpu"), texts, [3])[3]
    np.testing.assert_allclose(vectors[::5], expected(small("gpt2"), texts[::5], 3), atol=1e-4)
    assert [len(np.unique(vectors[:, i], axis=0)) for i in range(5)] == [1, 12, 24, 24, 288]


@pytest.mark.parametrize(("pooling", "pool"), [("first", lambda v: v[0]), ("mean", lambda v: v.mean(axis=0))])
@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_pooling(small, architecture, pooling, pool):
    vectors = embed(TransformerEncoder(small(architecture), pooling=pooling, device="cpu"), TEXTS, [3])[3]
    np.testing.assert_allclose(vectors, expected(small(architecture), TEXTS, 3, pool), atol=1e-4)


def test_the_authors_alignment_takes_tokens_by_position(small):
    encoder = TransformerEncoder(small("bert"), special_tokens=False, alignment="token_position", device="cpu")
    tokenizer, model = load(small("bert"), transformers.AutoModel)
    states = model(**tokenizer(TEXTS[2], add_special_tokens=False, return_tensors="pt")).last_hidden_state
    np.testing.assert_allclose(embed(encoder, TEXTS, [3])[3][2], states[0, :5].detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("The \u200b saw the judge.", "no token for"),
        ("The \U0001f984 saw the judge.", "no token for"),
        ("The dog saw the judge" + " again" * 600, "607 tokens, and the model reads 512"),
    ],
    ids=["vanishing", "unknown", "too long"],
)
def test_what_cannot_be_embedded_is_reported(text, message):
    with pytest.raises(InputError, match=f"row 3 .*{message}"):
        real("bert").check(table([TEXTS[0], text]))


@pytest.mark.slow
def test_words_that_the_tokenizer_merges_are_reported(caplog, tmp_path):
    (tmp_path / "forms.tsv").write_text("file\trow\tform\nnouns\t2\tVater\nnouns\t2\tVäter\n", encoding="utf-8")
    dataset = table(["Die Mutter sah den Hund.", "Die Mütter sah die Hunde."])
    with caplog.at_level(logging.WARNING):
        check_vocabulary("bert", real("bert"), tmp_path / "forms.tsv", [dataset], str(tmp_path / "record.tsv"))
    assert "(Mutter = Mütter; Vater = Väter)" in caplog.text


def test_a_repeated_sentence_is_computed_once(small):
    encoder = TransformerEncoder(small("bert"), device="cpu")
    embed(encoder, TEXTS, [3])
    computed = []
    encoder.hooked_model.blocks[0].register_forward_pre_hook(lambda _, inputs: computed.append(len(inputs[0])))
    embed(encoder, TEXTS * 3, [3])
    assert sum(computed) == len(set(TEXTS))


def test_missing_weights_are_not_made_up(small, tmp_path):
    tokenizer, model = load(small("bert"), transformers.AutoModel)
    kept = {key: value for key, value in model.state_dict().items() if "layer.1.output.dense" not in key}
    model.save_pretrained(tmp_path, state_dict=kept)
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="lacks 2 of its weights"):
        embed(TransformerEncoder(str(tmp_path), device="cpu"), TEXTS, [3])


def test_remote_code_runs_only_if_asked(small, tmp_path):
    shutil.copytree(small("bert"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "own.py").write_text(
        "from transformers import BertConfig, BertModel\n"
        "class OwnConfig(BertConfig):\n    model_type = 'own'\n"
        "class OwnModel(BertModel):\n    config_class = OwnConfig\n"
    )
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}}
    write_json(tmp_path / "config.json", read_json(tmp_path / "config.json") | own)
    with pytest.raises(InputError, match="set `trust_remote_code: true`"):
        TransformerEncoder(str(tmp_path), device="cpu")
    vectors = embed(TransformerEncoder(str(tmp_path), trust_remote_code=True, device="cpu"), TEXTS, [3])[3]
    np.testing.assert_allclose(vectors, expected(small("bert"), TEXTS, 3), atol=1e-4)


def test_running_out_of_memory_says_what_to_change(small):
    encoder = TransformerEncoder(small("bert"), batch_size=4, device="cpu")
    encoder.hooked_model.blocks[0].register_forward_pre_hook(lambda *_: torch.empty(1 << 50))
    with pytest.raises(InputError, match=r"lower `batch_size` \(now at most 4"):
        embed(encoder, TEXTS, [3])


def test_bfloat16_is_close_where_the_hardware_has_it_and_refused_elsewhere(small):
    encoder = TransformerEncoder(small("bert"), precision="auto", device="cpu")
    if has_bfloat16(encoder.device):
        error = np.abs(embed(encoder, TEXTS, [1])[1] - expected(small("bert"), TEXTS, 1)).mean()
        assert encoder.precision == "bfloat16" and 1e-4 < error < 0.05
    else:
        assert encoder.precision == "float32"
        with pytest.raises(InputError, match="no bfloat16"):
            TransformerEncoder(small("bert"), precision="bfloat16", device="cpu")


def test_random_weights_follow_their_seed_and_owe_nothing_to_the_trained_ones(small):
    trained, first, again, other = (
        embed(TransformerEncoder(small("gpt2"), random_seed=seed, device="cpu"), TEXTS, [3])[3]
        for seed in (None, 1, 1, 2)
    )
    assert (first == again).all() and np.abs(first - other).max() > 0.5 and np.abs(first - trained).max() > 0.5


def test_layers():
    assert select_layers(real("bert"), "last", "bert") == [12]
    assert select_layers(real("bert"), "all", "bert") == list(range(13))
    with pytest.raises(InputError, match="no layer 13; the layers are 0 to 12"):
        select_layers(real("bert"), [13], "bert")
