import pytest
import torch

from neighborprobe.encoders import devices
from neighborprobe.encoders.devices import choose_device, choose_precision, has_bfloat16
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


def test_bfloat16_is_taken_only_where_the_processor_has_it(monkeypatch, tmp_path):
    cpu = torch.device("cpu")
    assert has_bfloat16(cpu) == torch.cpu._is_avx512_bf16_supported()
    monkeypatch.setattr(devices, "CPU_INFO", tmp_path / "cpuinfo")
    assert choose_precision("auto", cpu) == "float32"
    devices.CPU_INFO.write_text("flags\t\t: avx2 avx512f\n")
    with pytest.raises(InputError, match="no bfloat16 arithmetic"):
        choose_precision("bfloat16", cpu)
    devices.CPU_INFO.write_text("flags\t\t: avx512f avx512_bf16 amx_tile\n")
    assert [choose_precision(wanted, cpu) for wanted in ("auto", "float32")] == ["bfloat16", "float32"]
