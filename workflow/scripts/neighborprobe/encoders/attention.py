"""Open a model's attention: see each head's weights and values during a pass, and replace what the heads put out.

No architecture has code of its own here. A block is watched for its last product of weights and values before its
output projection, so the weights are the model's own, with its masks, windows and biases.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from neighborprobe.encoders.hooked_model import ATTENTION, HookedModel, hooks_on, nearly_equal, passes_trial

FUSED_ATTENTION = "scaled_dot_product_attention"
MATRIX_PRODUCTS = ("matmul", "__matmul__", "bmm")


class Attention(NamedTuple):
    """One block's attention on a batch. Each head's output at a token is its weights there times its values.

    Attributes:
        weights: (sentences, heads, receiving tokens, sending tokens).
        values: (sentences, heads, tokens, size). Heads that share their values each have a copy.
        outputs: (sentences, tokens, heads, size), as the model computed them. Only these have a gradient.
    """

    weights: Tensor
    values: Tensor
    outputs: Tensor


# A function from a block's attention to the outputs that take the place of its own.
AttentionEdit = Callable[[Attention], Tensor]


@contextmanager
def editing_heads(model: HookedModel, edits: Mapping[int, AttentionEdit]) -> Iterator[None]:
    """Replace the heads' outputs in some layers by what their `edits` give, for one call of the model's `run`."""
    layers = itertools.count(1)

    def run_block(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        layer = next(layers)
        if layer not in edits:
            return forward(*args, **kwargs)
        watcher = _Watcher()

        def project(projection: Callable[[Tensor], Tensor], outputs: Tensor) -> Tensor:
            return projection(edits[layer](watcher.attention(outputs)).flatten(2))

        with watcher, hooks_on({model.locate(ATTENTION, layer)[1]: project}):
            return forward(*args, **kwargs)

    with hooks_on(dict.fromkeys(model.blocks, run_block)):
        yield


def project_heads(model: HookedModel, layer: int, outputs: Tensor) -> Tensor:
    """Turn the heads' outputs (tokens, heads, size) into what attention adds to the residual stream."""
    return model.locate(ATTENTION, layer)[1](outputs.flatten(1)[None])[0]


@torch.no_grad()
def count_heads(model: HookedModel, trial_ids: tuple[int, ...]) -> int | None:
    """Return the number of heads in a layer, or None if the model's attention cannot be opened.

    It can if, on a trial sentence, all layers have as many heads, whose outputs are their weights times their values.
    """
    seen: list[Attention] = []

    def keep(attention: Attention) -> Tensor:
        seen.append(attention)
        return attention.outputs

    def is_open() -> bool:
        with editing_heads(model, dict.fromkeys(model.layers_of(ATTENTION), keep)):
            model.run(torch.tensor([trial_ids]))
        if len(seen) != model.depth or len({each.weights.shape for each in seen}) != 1:
            return False
        return all(nearly_equal(outputs, (weights @ values).transpose(1, 2)) for weights, values, outputs in seen)

    if model.has_site(ATTENTION) and passes_trial(is_open, "Opening the model's attention"):
        return seen[0].weights.shape[1]
    return None


class _Watcher(TorchFunctionMode):
    """Remembers the latest call of PyTorch that may have multiplied attention weights and values."""

    def __init__(self) -> None:
        super().__init__()
        self._factors: Callable[[], tuple[Any, ...]] = tuple

    def __torch_function__(self, function: Any, _: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name == FUSED_ATTENTION:
            self._factors = partial(_unfuse, *args, **kwargs or {})
        elif name in MATRIX_PRODUCTS:
            self._factors = partial(tuple, args)
        return function(*args, **kwargs or {})

    def attention(self, outputs: Tensor) -> Attention:
        """Return the attention that gave these outputs (sentences, tokens, all heads' sizes)."""
        sentences, tokens, _ = outputs.shape
        with torch.no_grad():
            weights, values = self._factors()
        weights = weights.detach().reshape(sentences, -1, tokens, tokens)
        values = values.detach().reshape(sentences, -1, tokens, values.shape[-1])
        heads = weights.shape[1]
        values = values.repeat_interleave(heads // values.shape[1], dim=1)
        return Attention(weights, values, outputs.unflatten(2, (heads, -1)))


def _unfuse(query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """Return the weights and values of a fused call. It never forms its weights, but gives them for one-hot values.

    Those have the size of the real values, so that the same kernel runs. Another one would round otherwise, and with
    scores as large as Pythia's, that changes a weight in its third digit.
    """
    tokens, size = value.shape[-2:]
    one_hot = torch.eye(tokens, math.ceil(tokens / size) * size, dtype=value.dtype, device=value.device)
    parts = (part.expand_as(value).contiguous() for part in one_hot.split(size, dim=1))
    weights = [torch.nn.functional.scaled_dot_product_attention(query, key, part, *args, **kwargs) for part in parts]
    return torch.cat(weights, dim=-1)[..., :tokens], value
