"""The model that is studied is the one in the files: its tokens, all its weights, and its own attention."""

import io
import json

import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from architectures import ARCHITECTURES, tokenizer_kind
from hidden_states import TEXTS, embed, table
from neighborprobe.encoders.loading import Pretrained
from neighborprobe.encoders.transformer import InputEmbeddingEncoder, TransformerEncoder
from neighborprobe.errors import InputError
from neighborprobe.interventions.language_model import LanguageModel
from tiny_models import WORDS, save_model

CAUSAL, MASKED = transformers.AutoModelForCausalLM, transformers.AutoModelForMaskedLM


def save(folder, name, loader=transformers.AutoModel, **options):
    return save_model(folder, name, tokenizer_kind(name), loader, **ARCHITECTURES[name] | options)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def add_weights(folder, weights):
    path = folder / "model.safetensors"
    save_file({name: each.clone() for name, each in load_file(path).items()} | weights, path, {"format": "pt"})


@pytest.mark.parametrize(
    ("name", "tokenizer_class"),
    [
        ("llama", "LlamaTokenizerFast"),
        ("llama", "GemmaTokenizer"),
        ("qwen2", "Qwen2Tokenizer"),
        ("gpt2", "RobertaTokenizer"),
        ("bert", "BertTokenizer"),
        ("t5", "T5Tokenizer"),
    ],
)
def test_the_tokens_are_those_of_tokenizer_json_whatever_class_is_named(tmp_path, name, tokenizer_class):
    save(tmp_path, name)
    edit_json(tmp_path / "tokenizer_config.json", tokenizer_class=tokenizer_class)
    texts = [*TEXTS, "The  old man didn't see 2024 owls, Mütter!"]
    own = Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode_batch(texts)
    found = TransformerEncoder(str(tmp_path), device="cpu").aligner.encode(texts)
    assert [(each.ids, each.offsets) for each in found] == [(each.ids, each.offsets) for each in own]


def test_a_mask_that_only_the_class_names_is_still_the_mask(tmp_path):
    save(tmp_path, "bert")
    (tmp_path / "tokenizer_config.json").unlink()
    tokenizer = Pretrained(str(tmp_path)).tokenizer
    assert tokenizer("the [MASK]").input_ids[2] == tokenizer.mask_token_id == 4


def test_files_that_disagree_on_lower_case_are_refused(tmp_path):
    save(tmp_path, "bert")
    edit_json(tmp_path / "tokenizer_config.json", tokenizer_class="BertTokenizer", do_lower_case=False)
    with pytest.raises(InputError, match="contradicts itself"):
        Pretrained(str(tmp_path))


@pytest.mark.parametrize("adds_space", [True, False])
def test_without_tokenizer_json_the_sentencepiece_model_decides(tmp_path, adds_space):
    save(tmp_path, "t5")
    (tmp_path / "tokenizer.json").unlink()
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "T5Tokenizer"}')
    model = io.BytesIO()
    options = {"vocab_size": 60, "hard_vocab_limit": False, "pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([WORDS] * 3), model_writer=model, add_dummy_prefix=adds_space, minloglevel=2, **options
    )
    (tmp_path / "spiece.model").write_bytes(model.getvalue())
    if adds_space:
        own = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        assert Pretrained(str(tmp_path)).tokenizer("the old man").input_ids == [*own.encode("the old man"), 1]
    else:
        with pytest.raises(InputError, match=r"does not give the tokens of its spiece\.model"):
            Pretrained(str(tmp_path))


USES = {
    "hidden states": lambda folder: embed(TransformerEncoder(folder, device="cpu"), TEXTS, [1]),
    "input embeddings": lambda folder: InputEmbeddingEncoder(folder).check(table(TEXTS)),
    "behavior": lambda folder: LanguageModel({"kind": "transformers", "model": folder}, "cpu").why_no_behavior,
}


@pytest.mark.parametrize("use", USES)
def test_fp8_weights_whose_scales_would_be_dropped_are_refused(tmp_path, use):
    name = "model.layers.1.mlp.up_proj.weight"
    weight = save(tmp_path, "llama", CAUSAL).get_parameter(name).detach()
    scale = weight.abs().max() / 448
    add_weights(tmp_path, {name: (weight / scale).to(torch.float8_e4m3fn), f"{name}_scale": scale})
    with pytest.raises(InputError, match=r"does not take, such as .*up_proj\.weight_scale"):
        USES[use](str(tmp_path))


@pytest.mark.parametrize(
    ("name", "loader", "head", "extra"),
    [
        ("llama", CAUSAL, None, "model.layers.0.self_attn.q_proj.bias"),
        ("llama", CAUSAL, None, "model.layers.3.mlp.up_proj.weight"),
        ("llama", CAUSAL, None, "model.embedding_norm.weight"),
        ("llama", CAUSAL, "causal", "lm_head.weight_scale"),
        ("llama", transformers.AutoModel, None, "layers.0.self_attn.q_proj.lora_A.weight"),
        ("bert", MASKED, "masked", "bert.encoder.layer.0.attention.self.distance_embedding.weight"),
        ("bert", MASKED, "masked", "cls.predictions.transform.dense.weight_scale"),
        ("t5", transformers.AutoModel, None, "encoder.block.0.layer.0.SelfAttention.q.SCB"),
    ],
)
def test_any_weight_that_the_network_does_not_take_is_refused(tmp_path, name, loader, head, extra):
    save(tmp_path, name, loader)
    add_weights(tmp_path, {extra: torch.ones(16)})
    with pytest.raises(InputError, match=f"does not take, such as .*{extra.split('.', 1)[1]}"):
        Pretrained(str(tmp_path)).load_model(head=head)


@pytest.mark.parametrize(
    ("name", "loader", "head", "extras"),
    [
        ("bert", MASKED, "masked", ["cls.seq_relationship.weight", "bert.pooler.dense.bias", "classifier.weight"]),
        ("gpt_neo", CAUSAL, "causal", ["transformer.h.0.attn.attention.masked_bias", "v_head.summary.weight"]),
        ("llama", CAUSAL, "causal", ["model.layers.0.self_attn.rotary_emb.inv_freq", "score.weight"]),
    ],
)
def test_other_heads_and_old_constants_are_no_reason_to_refuse(tmp_path, name, loader, head, extras):
    saved = save(tmp_path, name, loader)
    add_weights(tmp_path, {extra: torch.ones(16) for extra in extras})
    ids, pretrained = torch.tensor([[5, 6, 7]]), Pretrained(str(tmp_path))
    torch.testing.assert_close(pretrained.load_model(head=head)(ids).logits, saved(ids).logits)
    torch.testing.assert_close(pretrained.load_model()(ids)[0], saved.base_model(ids)[0])


@pytest.mark.parametrize(("head", "seed"), [(None, None), ("causal", None), (None, 0)])
def test_gemma_2_caps_its_attention(tmp_path, head, seed):
    ids, found = torch.arange(5, 15)[None], {}
    for cap in (0.1, None):
        save(tmp_path, "gemma2", CAUSAL, attn_logit_softcapping=cap)
        found[cap] = Pretrained(str(tmp_path), random_seed=seed).load_model(head=head).eval()(ids)[0]
        if seed is None:
            loader = CAUSAL if head else transformers.AutoModel
            eager = loader.from_pretrained(tmp_path, attn_implementation="eager")
            torch.testing.assert_close(found[cap], eager(ids)[0])
    assert (found[0.1] - found[None]).abs().max() > 0.01
