"""Private kernels of PyTorch, each used only once it has equalled its public counterpart."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

Tensors = list[Tensor]
# Matrix kernels work on this many columns at once.
SKINNY = 16


def adam(
    weights: Tensors, gradients: Tensors, means: Tensors, squares: Tensors, step: Tensor, **settings: float
) -> None:
    """Take step number `step` in place. The settings are `lr`, `beta1` and `beta2`."""
    kernel = _fused_adam if _fused_adam_works() else _public_adam
    kernel(weights, gradients, means, squares, step, **settings, weight_decay=0.0, eps=1e-8, amsgrad=False)


def through_relu(errors: Tensor, outputs: Tensor) -> Tensor:
    if _relu_kernel_works():
        return torch.ops.aten.threshold_backward(errors, outputs, 0)
    return errors.masked_fill(outputs <= 0, 0)


def dense(inputs: Tensor, layer: Tensor, has_relu: bool) -> Tensor:
    """Each run's outputs for `inputs` (runs, rows, width). The last row of `layer` is the bias."""
    is_one_run_on_cpu = len(layer) == 1 and layer.device.type == "cpu" and layer.dtype == torch.float32
    kernel = _onednn_dense if is_one_run_on_cpu and layer.shape[2] >= SKINNY and _onednn_works() else _public_dense
    return kernel(inputs, layer, has_relu)


def product(left: Tensor, right: Tensor) -> Tensor:
    """A batched matrix product. With few columns, its transpose is several times as fast."""
    return torch.bmm(right.mT, left.mT).mT if right.shape[2] < SKINNY else torch.bmm(left, right)


def _onednn_dense(inputs: Tensor, layer: Tensor, has_relu: bool) -> Tensor:
    # PyTorch's default library, MKL, is slower on AMD processors.
    activation = "relu" if has_relu else "none"
    return torch.ops.mkldnn._linear_pointwise(inputs, layer[0, :-1].T, layer[0, -1], activation, [], "")


def _public_dense(inputs: Tensor, layer: Tensor, has_relu: bool) -> Tensor:
    outputs = product(inputs, layer[:, :-1]).contiguous().add_(layer[:, -1:])
    return outputs.relu_() if has_relu else outputs


def _fused_adam(
    weights: Tensors, gradients: Tensors, means: Tensors, squares: Tensors, step: Tensor, **settings: Any
) -> None:
    # The kernel of torch.optim.Adam(fused=True), whose wrapper takes seconds to import.
    torch._fused_adam_(weights, gradients, means, squares, [], [step] * len(weights), **settings, maximize=False)


def _public_adam(
    weights: Tensors, gradients: Tensors, means: Tensors, squares: Tensors, step: Tensor, **settings: Any
) -> None:
    beta1, beta2, count = settings["beta1"], settings["beta2"], float(step)
    for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
        mean.lerp_(gradient, 1 - beta1)
        square.lerp_(gradient.square(), 1 - beta2)
        spread = (square / (1 - beta2**count)).sqrt_().add_(settings["eps"])
        weight.addcdiv_(mean, spread, value=-settings["lr"] / (1 - beta1**count))


@cache
def _fused_adam_works() -> bool:
    def weights_after(kernel: Callable[..., None]) -> Tensor:
        state = [[torch.tensor([0.5, 2.0]) * factor] for factor in (1, -2, 3, 4)]
        kernel(*state, torch.tensor(2.0), lr=0.1, beta1=0.7, beta2=0.9, weight_decay=0.0, eps=1e-8, amsgrad=False)
        return state[0][0]

    return _passes("fused Adam", lambda: torch.allclose(weights_after(_fused_adam), weights_after(_public_adam)))


@cache
def _relu_kernel_works() -> bool:
    errors, outputs = torch.tensor([1.0, 2.0]), torch.tensor([0.0, 3.0])
    return _passes("ReLU gradient", lambda: torch.ops.aten.threshold_backward(errors, outputs, 0).tolist() == [0, 2])


@cache
def _onednn_works() -> bool:
    trial = torch.arange(6.0).view(1, 2, 3) - 3, torch.arange(20.0).view(1, 4, 5) - 4, True
    return _passes("oneDNN", lambda: torch.equal(_onednn_dense(*trial), _public_dense(*trial)))


def _passes(name: str, trial: Callable[[], bool]) -> bool:
    try:
        if trial():
            return True
        cause = "it gives other numbers"
    except (AttributeError, TypeError, RuntimeError) as error:
        cause = f"{type(error).__name__}: {error}"
    logger.info(f"PyTorch's {name} kernel is not used, so probes train more slowly: {cause}")
    return False
