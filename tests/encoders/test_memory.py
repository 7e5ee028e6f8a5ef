"""A model that cannot fit is refused before it loads. The GPUs are mocks."""

import os
from types import SimpleNamespace

import pytest
import torch
import transformers

from neighborprobe.encoders import memory
from neighborprobe.encoders.devices import GPU_LOCKS
from neighborprobe.encoders.loading import Pretrained
from neighborprobe.encoders.memory import Memory, ModelTooLargeError, main_memory
from neighborprobe.encoders.sizes import check_later_memory
from neighborprobe.encoders.transformer import InputEmbeddingEncoder, TransformerEncoder
from tiny_models import save_model, tokenizer

V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"
UNLIMITED = 9223372036854771712


@pytest.mark.parametrize(
    ("group", "root", "system", "files", "limit"),
    [
        ("0::/slurm/job/step", "/", V2, {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": 8000}, 8000),
        ("0::/", "/", V2, {"memory.max": 7000}, 7000),
        ("0::/mine", "/", V2, {"mine/memory.max": "max", "other/memory.max": 10}, None),
        ("0::/../outside", "/", V2, {"memory.max": 10}, None),
        ("4:memory:/a/b\n3:cpu:/", "/", V1, {"a/b/memory.limit_in_bytes": 9000, "a/memory.limit_in_bytes": 6000}, 6000),
        ("4:cpu,memory:/docker/x\n0::/", "/docker/x", V1, {"memory.limit_in_bytes": 5000}, 5000),
        ("4:memory:/", "/", V1, {"memory.limit_in_bytes": UNLIMITED}, None),
    ],
)
def test_the_tightest_cgroup_counts(tmp_path, monkeypatch, group, root, system, files, limit):
    monkeypatch.setattr(memory, "PROCESS", tmp_path)
    (tmp_path / "cgroup").write_text(group + "\n")
    (tmp_path / "mountinfo").write_text(f"40 36 0:36 {root} {tmp_path}/tree rw shared:9 - {system}\n")
    for name, value in files.items():
        (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree" / name).write_text(f"{value}\n")
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert main_memory() == (limit or machine, bool(limit))


def test_without_proc_the_machine_counts_and_without_sysconf_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "PROCESS", tmp_path / "absent")
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 10, "SC_PAGE_SIZE": 16384}.get)
    assert main_memory() == (163840, False)
    monkeypatch.delattr(os, "sysconf")
    assert main_memory() == (float("inf"), False)


@pytest.fixture
def machine(monkeypatch):
    def have(size, gpus=(), is_allowance=False):
        def properties(device):
            return SimpleNamespace(total_memory=gpus[getattr(device, "index", device) or 0])

        monkeypatch.setattr(memory, "main_memory", lambda: Memory(size, is_allowance))
        monkeypatch.setattr(memory, "has_bfloat16", lambda device: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "get_device_properties", properties)

    for variable in (GPU_LOCKS, "SLURM_JOB_ID"):
        monkeypatch.delenv(variable, raising=False)
    return have


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """Llama 7B without its weights: 6,607,343,616 of them, and 131,072,000 more in the head."""
    folder = tmp_path_factory.mktemp("llama")
    transformers.LlamaConfig(dtype="bfloat16").save_pretrained(folder)
    tokenizer("sentencepiece").save_pretrained(folder)
    return str(folder)


def refusal(model, *arguments):
    with pytest.raises(ModelTooLargeError) as caught:
        model.require_memory(*arguments)
    return str(caught.value)


def test_the_refusal_comes_before_any_weight_is_read(machine, llama):
    machine(16e9)
    with pytest.raises(ModelTooLargeError) as caught:
        TransformerEncoder(llama, device="cpu").width_of(1)
    assert str(caught.value) == (
        f"{llama} will not fit in memory: its weights take 26.4 GB in float32, and this machine has 16.0 GB. "
        "Set `precision: bfloat16`, or use a machine with more, or use a smaller model."
    )
    Pretrained(llama).require_memory("bfloat16")
    machine(8e9, is_allowance=True)
    assert "this job is allowed 8.0 GB. Ask for more memory" in refusal(Pretrained(llama), "float32")


@pytest.mark.parametrize(
    ("model_type", "loader", "head"),
    [("gpt2", "AutoModelForCausalLM", "causal"), ("gpt_neox", "AutoModelForCausalLM", "causal")]
    + [(model_type, "AutoModel", None) for model_type in ("bert", "t5", "bart")],
)
def test_a_model_is_refused_only_below_its_true_size(machine, tmp_path, model_type, loader, head):
    small = {"decoder_layers": 1, "decoder_attention_heads": 2, "intermediate_size": 32}
    save_model(tmp_path, model_type, "wordpiece", getattr(transformers, loader), **small)
    size = sum(weight.nbytes for weight in Pretrained(str(tmp_path)).load_model(head=head).parameters())
    machine(size)
    Pretrained(str(tmp_path)).load_model(head=head)
    machine(size - 1)
    with pytest.raises(ModelTooLargeError):
        Pretrained(str(tmp_path)).load_model(head=head)


def test_with_ample_memory_nothing_is_counted_and_mapped_weights_take_none(machine, tmp_path, monkeypatch):
    save_model(tmp_path, "gpt2", "bytes")
    monkeypatch.delattr(Pretrained, "_count_weights")
    machine(1e9)
    Pretrained(str(tmp_path)).load_model()
    machine(1000)
    assert InputEmbeddingEncoder(str(tmp_path)).width == 16


def test_device_map_is_named_where_the_gpus_together_would_do(machine, llama, monkeypatch):
    model = Pretrained(llama)
    model.device = torch.device("cuda", 1)
    machine(64e9, [80e9, 10e9])
    assert "the GPU has 10.0 GB. Set `device_map: auto`" in refusal(model, "float32")
    machine(64e9, [10e9, 10e9])
    assert "the GPU has 10.0 GB. Set `device: cpu`, or use a smaller model." in refusal(model, "float32")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    assert "Ask for 3 GPUs or more and set `device_map: auto`" in refusal(model, "float32")
    machine(8e9, [40e9, 40e9])
    model.require_memory("bfloat16")
    assert "8.0 GB of main memory, through which they pass" in refusal(model, "float32")
    model.device_map = "auto"
    model.require_memory("float32")
    machine(4e9, [4e9, 4e9])
    assert "together have 12.0 GB. Use more GPUs" in refusal(model, "bfloat16")


@pytest.mark.parametrize(
    ("jobs", "reason"), [((True, False), "interventions always use"), ((False, True), "for its input embeddings")]
)
def test_the_checks_foresee_later_jobs_in_float32(machine, llama, monkeypatch, caplog, jobs, reason):
    machine(16e9)
    encoder = TransformerEncoder(llama, device="cpu")
    check_later_memory(encoder, "cpu", *jobs)
    assert reason in caplog.text
    monkeypatch.setenv(GPU_LOCKS, "anywhere")
    check_later_memory(encoder, "cpu", False, False)
    check_later_memory(encoder, "cuda", True, False)
    with pytest.raises(ModelTooLargeError, match=reason) as caught:
        check_later_memory(encoder, "cpu", *jobs)
    assert "bfloat16" not in str(caught.value)
