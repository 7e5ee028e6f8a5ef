import pytest
import torch

from neighborprobe.encoders.hardware import choose_device, has_bfloat16
from neighborprobe.errors import InputError


@pytest.mark.parametrize(
    ("capability", "builds", "works"),
    [
        ((6, 1), "sm_70 sm_80 sm_120 compute_120", False),
        ((8, 9), "sm_70 sm_86 sm_120", True),
        ((8, 0), "sm_70 sm_86", False),
        ((12, 0), "sm_80 sm_90a", False),
        ((12, 0), "sm_80 compute_90", True),
        ((12, 1), "sm_120", True),
        ((9, 4), "gfx942", True),
    ],
)
def test_a_gpu_for_which_torch_has_no_code_is_refused_by_name(monkeypatch, capability, builds, works):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Mock 1080")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", builds.split)
    assert choose_device("cpu").type == "cpu"
    if works:
        assert choose_device("auto").type == "cuda"
    else:
        with pytest.raises(InputError, match=f"Mock 1080 .compute capability {capability[0]}.{capability[1]}"):
            choose_device("auto")


def test_bfloat16_is_found_without_the_private_call(monkeypatch):
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True}, raising=False)
    assert has_bfloat16(torch.device("cpu"))
    monkeypatch.delattr(torch.cpu, "get_capabilities")
    assert not has_bfloat16(torch.device("cpu"))
