"""`device_map`, on a second device that is simulated: its tensors refuse to meet the others, as on two GPUs."""

import numpy as np
import pytest
import torch
import transformers
from agreement import ARCHITECTURES, experiment, open_model, table
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from neighborprobe.encoders import loading
from neighborprobe.encoders.embed import Embedder
from neighborprobe.encoders.loading import HEAD_LOADERS, Pretrained
from neighborprobe.errors import InputError
from tiny_models import save_model

NEAR, FAR = torch.device("cpu"), torch.device("cpu", 1)


class Far(torch.Tensor):
    device = FAR

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function is torch.Tensor.cpu:
            return args[0].as_subclass(torch.Tensor)
        # Indices and single numbers may be on the CPU.
        operands = args[::2] if function.__name__ in ("__getitem__", "__setitem__") else (args, kwargs)
        if any(torch.is_tensor(each) and not isinstance(each, Far) and each.ndim for each in tree_leaves(operands)):
            raise RuntimeError(f"{function.__name__} expected all tensors to be on the same device")
        return super().__torch_function__(function, types, args, kwargs)


class TwoDevices(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        devices = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.device)]
        if devices and torch.is_tensor(result):
            return result.as_subclass(Far if devices == [FAR] else torch.Tensor)
        return result


def run_on(module, device):
    """As accelerate's hook: the inputs move inside `forward`, and the outputs stay."""
    forward = module.forward

    def moved(*args, **kwargs):
        args, kwargs = tree_map_only(torch.Tensor, lambda each: each.to(device), (args, kwargs))
        return forward(*args, **kwargs)

    module.forward = moved


def with_a_far_block(load, path):
    def load_split(self, *arguments, **options):
        model = load(self, *arguments, **options)
        blocks = model.base_model.get_submodule(path.partition(".")[2])
        for module in blocks[1].modules():
            for own in (module._parameters, module._buffers):
                own.update(tree_map_only(torch.Tensor, lambda each: each.detach().as_subclass(Far), dict(own)))
        run_on(blocks[1], FAR)
        run_on(blocks[2], NEAR)
        return model

    return load_split


def results(folder):
    language_model, sentences = open_model(folder), table()
    batches = list(language_model.encoder.embed(sentences, language_model.layers))
    vectors = np.concatenate([[batch.vectors[layer] for layer in language_model.layers] for batch in batches], axis=1)
    short_cuts = language_model.encoder.stops_early, language_model.encoder.shares_prefixes
    run = experiment(language_model, sentences)
    effects = [each.effect for each in run.effects(["whole", "mean", "das", "erase"], [1, 2])]
    assert all(control.passed for control in run.controls().controls)
    return language_model, short_cuts, [vectors, run.behavior().log_odds, np.array(effects)]


@pytest.mark.parametrize("model_type", ["bert", "llama"])
def test_a_split_model_gives_the_same_vectors_behavior_and_effects(hooked, monkeypatch, model_type):
    folder = hooked(model_type).folder
    _, short_cuts, expected = results(folder)
    monkeypatch.setattr(Pretrained, "load_model", with_a_far_block(Pretrained.load_model, ARCHITECTURES[model_type][2]))
    with TwoDevices():
        language_model, split_short_cuts, found = results(folder)
    assert language_model.fast_runner is None and split_short_cuts == short_cuts
    for whole, split in zip(expected, found, strict=True):
        np.testing.assert_allclose(split, whole, atol=1e-3)


def test_the_map_goes_to_transformers_only_with_a_gpu_and_accelerate(hooked, monkeypatch, caplog):
    encoder = open_model(hooked("gpt2").folder, device_map="auto").encoder
    assert encoder.device_map is None and "`device_map` has no effect without a GPU" in caplog.text
    monkeypatch.setattr(loading, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install accelerate"):
        loading.choose_device_map("auto", torch.device("cuda"))
    monkeypatch.setattr(loading, "find_spec", lambda name: True)
    encoder.device_map = loading.choose_device_map("balanced", torch.device("cuda"))
    load, maps = transformers.AutoModel.from_pretrained, []

    def record(folder, device_map, **options):
        maps.append(device_map)
        return load(folder, **options)

    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", record)
    encoder.load_model()
    assert maps == ["balanced"] and "The GPUs have no room for all" in caplog.text


def test_the_map_stays_out_of_a_stores_fingerprint():
    def fingerprint(**definition):
        return Embedder("m", definition, {"revision": "r"}, "cpu", "code")._fingerprint("sentences", 1)

    assert fingerprint() == fingerprint(device_map="auto") != fingerprint(precision="bfloat16")


@pytest.mark.parametrize(
    ("model_type", "head", "block"),
    [
        ("openai-gpt", None, "Block"),
        ("openai-gpt", "causal", "Block"),
        ("distilbert", None, "TransformerBlock"),
        ("distilbert", "masked", "TransformerBlock"),
        ("gpt2", "causal", "GPT2Block"),
    ],
)
def test_transformers_is_told_to_keep_each_block_on_one_device(tmp_path, monkeypatch, model_type, head, block):
    loader = getattr(transformers, HEAD_LOADERS.get(head, "AutoModel"))
    save_model(tmp_path, model_type, "wordpiece", loader)
    load = loader.from_pretrained
    monkeypatch.setattr(loader, "from_pretrained", lambda folder, device_map, **options: load(folder, **options))
    pretrained = Pretrained(str(tmp_path))
    pretrained.device_map = "auto"
    assert block in pretrained.load_model(head=head)._no_split_modules


def test_a_model_without_blocks_is_not_split(tmp_path):
    save_model(tmp_path, "xlm", "wordpiece")
    pretrained = Pretrained(str(tmp_path))
    pretrained.device_map = "auto"
    with pytest.raises(InputError, match="Remove `device_map`"):
        pretrained.load_model()
