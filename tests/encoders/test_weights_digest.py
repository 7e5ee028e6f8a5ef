"""Two members of a series have the same digest if and only if they have the same weights."""

import shutil

import pytest
import torch
import transformers

from neighborprobe.encoders.download import fetch_weights
from neighborprobe.encoders.input_checks import open_for_checks
from neighborprobe.encoders.loading import Pretrained
from neighborprobe.encoders.memory import ModelTooLargeError
from neighborprobe.encoders.weights_digest import weights_digest
from tiny_models import save_model

MODELS = {
    "masked": ("bert", "wordpiece", transformers.AutoModelForMaskedLM),
    "causal": ("gpt_neox", "bytes", transformers.AutoModelForCausalLM),
}


def digest(folder, with_head=False, **settings):
    definition = {"kind": "transformers", "model": str(folder), "precision": "float32"} | settings
    revision = fetch_weights("member", definition).revision
    return weights_digest(open_for_checks(definition, "cpu"), revision, settings.get("random_seed"), with_head)


def without_weights(source, folder):
    return shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"))


@pytest.mark.parametrize("with_head", [False, True])
@pytest.mark.parametrize("family", MODELS)
def test_the_packing_of_the_files_does_not_count_and_one_number_does(tmp_path, family, with_head):
    first = tmp_path / "first"
    # Numbers that half precision holds exactly.
    model = save_model(first, *MODELS[family], intermediate_size=16).half().float()
    model.save_pretrained(first)
    model.save_pretrained(without_weights(first, tmp_path / "shards"), max_shard_size="8KB")
    torch.save(model.state_dict(), without_weights(first, tmp_path / "pickled") / "pytorch_model.bin")
    model.half().save_pretrained(without_weights(first, tmp_path / "half"))
    assert len({digest(tmp_path / name, with_head) for name in ("first", "shards", "pickled", "half")}) == 1
    last_block = [weight for name, weight in model.float().named_parameters() if ".2." in name]
    last_block[-1].data[-1] += 1e-4
    model.save_pretrained(without_weights(first, tmp_path / "trained"))
    assert digest(tmp_path / "trained", with_head) != digest(first, with_head)


def test_only_the_weights_that_the_study_uses_count(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    model = save_model(first, *MODELS["causal"], intermediate_size=16)
    model.get_output_embeddings().weight.data[0, 0] += 1
    model.save_pretrained(without_weights(first, second))
    assert digest(first) == digest(second) and digest(first, with_head=True) != digest(second, with_head=True)
    assert digest(first, kind="input_embeddings") == digest(second, kind="input_embeddings")
    model.get_input_embeddings().weight.data[0, 0] += 1
    model.save_pretrained(second)
    assert digest(first, kind="input_embeddings") != digest(second, kind="input_embeddings")


def test_random_weights_go_by_their_seed_and_a_missing_head_is_no_fault(tmp_path):
    save_model(tmp_path, "gpt_neox", "bytes", intermediate_size=16)
    assert digest(tmp_path, with_head=True) == digest(tmp_path)
    digests = [digest(tmp_path, True, random_seed=seed) for seed in (None, 1, 2, 2)]
    assert len(set(digests)) == 3 and digests[2] == digests[3]


def test_a_model_without_memory_for_its_head_goes_by_its_files_of_weights(tmp_path, monkeypatch):
    def require_memory(self, precision, head=None, why=None):
        if head:
            raise ModelTooLargeError("It does not fit.")

    first, copy, other = (tmp_path / name for name in ("first", "copy", "other"))
    model = save_model(first, *MODELS["causal"], intermediate_size=16)
    (shutil.copytree(first, copy) / "trainer_state.json").write_text("{}")
    model.get_output_embeddings().weight.data[0, 0] += 1
    model.save_pretrained(without_weights(first, other))
    monkeypatch.setattr(Pretrained, "require_memory", require_memory)
    assert digest(first, True) == digest(copy, True) != digest(other, True)


def test_other_kinds_go_by_their_files_and_seed():
    cases = [("a", None), ("b", None), ("a", 0), ("a", 0)]
    digests = [weights_digest(object(), revision, seed, False) for revision, seed in cases]
    assert len(set(digests)) == 3 and digests[2] == digests[3]
