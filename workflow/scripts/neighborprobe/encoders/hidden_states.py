"""Hidden states of a transformers model, computed no deeper than needed."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

States = dict[int, Tensor]


class _DeepEnough(Exception):
    pass


class Network:
    """Layer `n` is the model's `hidden_states[n]`, of shape (batch, tokens, width)."""

    def __init__(self, model: Any) -> None:
        self.model = model.eval()
        self.depth: int = model.config.get_text_config().num_hidden_layers
        stacks = (each for each in model.modules() if isinstance(each, nn.ModuleList) and len(each) == self.depth)
        self.blocks = list(next(stacks, []))
        # Nothing is generated, so keys and values need not be kept.
        model.config.use_cache = False
        for module in list(model.modules()):
            for name, child in module.named_children():
                if isinstance(child, NewGELUActivation):
                    # The same formula in one kernel instead of eight.
                    setattr(module, name, nn.GELU(approximate="tanh"))
        if model.device.type == "cpu" and model.dtype == torch.float32 and _has_avx512():
            for module in model.modules():
                _multiply_with_onednn(module)

    @torch.inference_mode()
    def full_pass(self, ids: Tensor, layers: list[int]) -> States:
        """The model's own account of its hidden states, against which every short cut is checked."""
        states = self.model(input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True)
        return {layer: states.hidden_states[layer] for layer in layers}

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


def _has_avx512() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _multiply_with_onednn(module: Any) -> None:
    """PyTorch's default library, MKL, leaves AVX-512 unused on AMD processors."""
    if type(module) is Conv1D:
        # The same matrix, laid out in memory as a linear layer's.
        weight = module.weight.detach().T.contiguous()
        module.weight.data = weight.T
    elif type(module) is nn.Linear:
        weight = module.weight
    else:
        return
    module.forward = lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, weight, module.bias, "none", [], "")


def agree(first: Tensor, second: Tensor) -> bool:
    """Whether vectors are equal but for rounding."""
    tolerance = 1e-4 if first.dtype == torch.float32 else 2e-2
    errors = (first.float() - second.float()).norm(dim=-1)
    return bool((errors <= tolerance * first.float().norm(dim=-1)).all())


def holds(check: Callable[[], bool]) -> bool:
    """Whether a short cut is right for a model. One that the model cannot even run is not."""
    try:
        return check()
    except (TypeError, ValueError, KeyError, IndexError, RuntimeError):
        return False
