"""The two private kernels of PyTorch that we use, each only once it has equalled its public counterpart.

The fused Adam kernel serves probes. oneDNN's dense layer serves probes and transformers on a CPU.

On an AMD EPYC, the fused kernel cuts a run of `mlp20x3` from 77 to 62 ms. Whether oneDNN is faster depends on the
processor. It stays because the numbers of a single split would move by rounding without it. Probes with folds do
without.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

logger = logging.getLogger(__name__)

# Matrix kernels work on this many columns at once.
KERNEL_COLUMNS = 16
ADAM_DEFAULTS: dict[str, Any] = {"weight_decay": 0.0, "eps": 1e-8, "amsgrad": False, "maximize": False}


def dense(inputs: Tensor, layer: Tensor, has_relu: bool, use_onednn: bool) -> Tensor:
    """Return each run's outputs for `inputs` of shape (runs, rows, width). The last row of `layer` is the bias."""
    is_one_run_on_cpu = len(layer) == 1 and layer.device.type == "cpu" and layer.dtype == torch.float32
    if use_onednn and is_one_run_on_cpu and layer.shape[2] >= KERNEL_COLUMNS and onednn_works():
        return _onednn_dense(inputs, layer, has_relu)
    return _public_dense(inputs, layer, has_relu)


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, activation: str = "none") -> Tensor:
    """Return what `torch.nn.functional.linear` does, computed by oneDNN. Ask `onednn_works` first."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, activation, [], "")


def _onednn_dense(inputs: Tensor, layer: Tensor, has_relu: bool) -> Tensor:
    return onednn_linear(inputs, layer[0, :-1].T, layer[0, -1], "relu" if has_relu else "none")


def _public_dense(inputs: Tensor, layer: Tensor, has_relu: bool) -> Tensor:
    outputs = product(inputs, layer[:, :-1]).contiguous().add_(layer[:, -1:])
    return outputs.relu_() if has_relu else outputs


def product(left: Tensor, right: Tensor) -> Tensor:
    """Return a batched matrix product. With few columns, its transpose is several times as fast to compute."""
    return torch.bmm(right.mT, left.mT).mT if right.shape[2] < KERNEL_COLUMNS else torch.bmm(left, right)


def adam_step(state: list[Any], step: Tensor, **settings: float) -> None:
    """Take Adam's step number `step` in place. `state` has the lists of weights, gradients, means and squares."""
    kernel = _private_adam if _private_adam_works() else _public_adam
    kernel(state, step, **settings)


def _private_adam(state: list[Any], step: Tensor, **settings: Any) -> None:
    weights, gradients, means, squares = state
    torch._fused_adam_(weights, gradients, means, squares, [], [step] * len(weights), **settings, **ADAM_DEFAULTS)


def _public_adam(state: list[Any], step: Tensor, **settings: Any) -> None:
    weights, gradients, means, squares = state
    # This function counts the step itself.
    adam(weights, gradients, means, squares, [], [step - 1 for _ in weights], fused=True, **settings, **ADAM_DEFAULTS)


@cache
def _private_adam_works() -> bool:
    def weights_after(kernel: Callable[..., None]) -> Tensor:
        state = [[torch.tensor([0.5, 2.0]) * factor] for factor in (1, -2, 3, 4)]
        kernel(state, torch.tensor(2.0), lr=0.1, beta1=0.7, beta2=0.9)
        return state[0][0]

    return _passes("fused Adam", lambda: torch.equal(weights_after(_private_adam), weights_after(_public_adam)))


@cache
def onednn_works() -> bool:
    """Tell whether this PyTorch has oneDNN's dense layer, and whether it gives the right numbers."""
    trial = torch.arange(6.0).view(1, 2, 3) - 3, torch.arange(20.0).view(1, 4, 5) - 4, True
    return _passes("oneDNN", lambda: torch.equal(_onednn_dense(*trial), _public_dense(*trial)))


def _passes(name: str, trial: Callable[[], bool]) -> bool:
    try:
        if trial():
            return True
        cause = "it gives other numbers"
    except (AttributeError, TypeError, RuntimeError) as error:
        cause = f"{type(error).__name__}: {error}"
    logger.info(f"PyTorch's {name} kernel is not used: {cause}")
    return False
