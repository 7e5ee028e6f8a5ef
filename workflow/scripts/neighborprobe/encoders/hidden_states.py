"""Hidden states of a transformers model, computed no deeper than needed."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from neighborprobe.encoders.pretrained import first_line
from neighborprobe.encoders.splitting import input_device, is_all_on

logger = logging.getLogger(__name__)
States = dict[int, Tensor]


class _DeepEnough(Exception):
    pass


class Network:
    """Layer `n` is the output of block `n`, and 0 the embedding layer. Each has the shape (batch, tokens, width).

    Inputs go to `device`. The layers of a split model come back on different devices.
    """

    # The `hidden_states` of RWKV and Mamba start after the first block. An `Observation` finds that out.
    reports_embeddings = True

    def __init__(self, model: Any) -> None:
        self.model, self.device = model.eval(), input_device(model)
        self.depth: int = model.config.get_text_config().num_hidden_layers
        stacks = (each for each in model.modules() if isinstance(each, nn.ModuleList) and len(each) == self.depth)
        self.blocks = list(next(stacks, []))
        speed_up(model)

    @torch.inference_mode()
    def reported_states(self, ids: Tensor) -> tuple[Tensor, ...]:
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        return tuple(self.model(**inputs, output_hidden_states=True, return_dict=True).hidden_states or ())

    def full_pass(self, ids: Tensor, layers: list[int]) -> States:
        """The model's own account of its hidden states, against which every short cut is checked."""
        states = self.reported_states(ids)
        if not self.reports_embeddings:
            states = (self.short_pass(ids, [0])[0], *states[:-2], states[-1])
        return {layer: states[layer] for layer in layers}

    def short_pass(self, ids: Tensor, layers: list[int]) -> States:
        return self._tap(layers, input_ids=ids, attention_mask=torch.ones_like(ids))

    def tree_pass(self, ids: Tensor, depths: Tensor, visible: Tensor, layers: list[int]) -> States:
        """Run trees of tokens. Token `i` of a row stands at `depths[i]`, and sees `j` if `visible[i, j]`."""
        dtype = self.model.dtype
        mask = (~visible[:, None]).to(dtype) * torch.finfo(dtype).min
        if self.model.config.model_type != "openai-gpt":
            return self._tap(layers, input_ids=ids, position_ids=depths, attention_mask=mask)
        # This model takes no mask for each token, but its blocks do.
        with ExitStack() as hooks:
            for block in self.blocks:
                hooks.enter_context(block.register_forward_pre_hook(lambda _, inputs: (inputs[0], mask)))
            return self._tap(layers, input_ids=ids, position_ids=depths)

    @torch.inference_mode()
    def _tap(self, layers: list[int], **inputs: Tensor) -> States:
        """Read each layer as it enters the next block, so that only the last has passed a final norm."""
        states: States = {}

        def keep(layer: int, _: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> None:
            states[layer] = args[0] if args else kwargs["hidden_states"]
            if layer == max(layers):
                raise _DeepEnough

        with ExitStack() as hooks, suppress(_DeepEnough):
            for layer in set(layers) - {self.depth}:
                hooks.enter_context(
                    self.blocks[layer].register_forward_pre_hook(partial(keep, layer), with_kwargs=True)
                )
            states[self.depth] = self.model(**inputs).last_hidden_state
        return {layer: states[layer] for layer in layers}


def speed_up(model: Any) -> None:
    """Change a model in place so that it computes the same with less work."""
    # Nothing is generated, so keys and values need not be kept.
    model.config.use_cache = False
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, NewGELUActivation):
                # The same formula in one kernel instead of eight.
                setattr(module, name, nn.GELU(approximate="tanh"))
    if is_all_on(model, torch.device("cpu")) and model.dtype == torch.float32 and _onednn_helps():
        for module in model.modules():
            _multiply_with_onednn(module)


def _onednn_product(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if inputs.requires_grad:
        # The private call has no derivative.
        return nn.functional.linear(inputs, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def _onednn_helps() -> bool:
    """The call is private to PyTorch, so it must first equal the public one."""
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        logger.info("Multiplying with oneDNN is off: it needs AVX2, and a PyTorch that was built with it.")
        return False
    inputs, weight, bias = torch.arange(24.0).view(2, 3, 4), torch.arange(20.0).view(5, 4), torch.arange(5.0)
    expected = nn.functional.linear(inputs, weight, bias)
    return holds(lambda: agree(expected, _onednn_product(inputs, weight, bias)), "Multiplying with oneDNN")


def _multiply_with_onednn(module: Any) -> None:
    """PyTorch's default library, MKL, is slower on AMD processors, and leaves their AVX-512 unused."""
    if type(module) is Conv1D:
        # The same matrix, laid out in memory as a linear layer's.
        weight = module.weight.detach().T.contiguous()
        module.weight.data = weight.T
    elif type(module) is nn.Linear:
        weight = module.weight
    else:
        return
    module.forward = lambda inputs: _onednn_product(inputs, weight, module.bias)


def agree(first: Tensor, second: Tensor, slack: float = 1) -> bool:
    """Whether vectors are equal but for rounding."""
    tolerance = slack * (1e-4 if first.dtype == torch.float32 else 2e-2)
    errors = (first.float() - second.to(first.device).float()).norm(dim=-1)
    return bool((errors <= tolerance * first.float().norm(dim=-1)).all())


def holds(check: Callable[[], bool], short_cut: str | None = None) -> bool:
    """Whether a short cut is right for a model. If not, and it is named, the log says why."""
    try:
        if check():
            return True
        cause = "it gives other values than the plain way"
    except Exception as error:  # A model's code may fail in any way on inputs that it was not written for.
        cause = f"it fails ({first_line(error)})"
    if short_cut:
        logger.info(f"{short_cut} is off: on trial, {cause}.")
    return False
