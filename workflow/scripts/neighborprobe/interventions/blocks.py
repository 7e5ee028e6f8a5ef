"""Find a model's blocks, and the parts of them that treat each token alone, by trial."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from neighborprobe.encoders.hidden_states import agree, holds


class Call(NamedTuple):
    """One call of a module."""

    module: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    output: Any


class Part(NamedTuple):
    """A module of a block that maps each token alone.

    A `local` part's output depends only on the token's own input to the block. That of a `shared` part is read by
    other tokens, as keys and values are. Every shared part is local.
    """

    module: nn.Module
    local: bool
    shared: bool


def input_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if args else kwargs.get("hidden_states")


def with_input(args: tuple[Any, ...], kwargs: dict[str, Any], hidden: Tensor) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return ((hidden, *args[1:]), kwargs) if args else (args, kwargs | {"hidden_states": hidden})


def output_of(output: Any) -> Any:
    return output[0] if isinstance(output, tuple | list) else output


def with_output(output: Any, hidden: Tensor) -> Any:
    return type(output)([hidden, *output[1:]]) if isinstance(output, tuple | list) else hidden


@contextmanager
def wrapped(wrappers: dict[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    """Within the block, each module calls its wrapper with its own `forward` and then the arguments."""
    own = {module: module.__dict__.get("forward") for module in wrappers}
    try:
        for module, wrapper in wrappers.items():
            module.__dict__["forward"] = partial(wrapper, module.forward)
        yield
    finally:
        for module, forward in own.items():
            module.__dict__.pop("forward", None)
            if forward is not None:
                module.__dict__["forward"] = forward


def find_blocks(model: Any, depth: int, ids: Tensor) -> list[Call]:
    """The `depth` calls that pass the tokens' vectors from one to the next, or none if there is no such chain."""
    lists = [each for each in model.modules() if isinstance(each, nn.ModuleList)]
    members = {member for each in lists for member in each}
    calls = _record(members, lambda: model(input_ids=ids, attention_mask=torch.ones_like(ids)))
    for stack in map(set, lists):
        chain = [call for call in calls if call.module in stack]
        inputs = [input_of(call.args, call.kwargs) for call in chain]
        outputs = [output_of(call.output) for call in chain]
        has_vectors = all(_is_vectors(each, ids.shape) for each in inputs + outputs)
        if len(chain) == depth and has_vectors and all(map(_are_equal, outputs, inputs[1:])):
            return chain
    return []


def find_parts(blocks: list[Call]) -> list[Part]:
    """The largest token-wise modules with a weight matrix. Those of one name are tried once for all blocks."""
    roles: dict[tuple[str, type], Part | None] = {}
    parts = {}
    for block in blocks:
        modules = [
            (name, module)
            for name, module in block.module.named_modules()
            if name and any(weight.ndim > 1 for weight in module.parameters())
        ]
        covered: set[nn.Module] = set()
        for name, module in modules:
            if module in covered:
                continue
            if (key := (name, type(module))) not in roles:
                roles[key] = _try_part(block, module)
            if part := roles[key]:
                parts[module] = part._replace(module=module)
                covered.update(module.modules())
    return list(parts.values())


def _try_part(block: Call, module: nn.Module) -> Part | None:
    """A NaN in the first token shows what can reach the other tokens."""
    hidden = input_of(block.args, block.kwargs)

    def calls_on(inputs: Tensor) -> list[Call]:
        return [call for call in _record([module], partial(_rerun, block, inputs)) if _maps_vectors(call, hidden.shape)]

    calls = calls_on(hidden)
    if len(calls) != 1 or not holds(lambda: agree(calls[0].output[:, -1:], module(calls[0].args[0][:, -1:]))):
        return None
    local = all(call.args[0][:, 1:].isfinite().all() for call in calls_on(_spoiled(hidden, hidden.shape)))
    with module.register_forward_hook(lambda _, args, output: _spoiled(output, hidden.shape)):
        shared = not _rerun(block, hidden)[:, 1:].isfinite().all()
    return Part(module, local, shared) if local or not shared else None


def _record(modules: Iterable[nn.Module], run: Callable[[], Any]) -> list[Call]:
    calls: list[Call] = []
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(lambda *call: calls.append(Call(*call)), with_kwargs=True))
        run()
    return calls


def _rerun(block: Call, hidden: Tensor) -> Tensor:
    args, kwargs = with_input(block.args, block.kwargs, hidden.clone())
    return output_of(block.module(*args, **kwargs))


def _are_equal(first: Tensor, second: Tensor) -> bool:
    return torch.equal(first, second.to(first.device))


def _is_vectors(value: Any, shape: torch.Size) -> bool:
    return isinstance(value, Tensor) and value.ndim == 3 and value.shape[:2] == shape[:2]


def _maps_vectors(call: Call, shape: torch.Size) -> bool:
    return (
        len(call.args) == 1 and not call.kwargs and all(_is_vectors(each, shape) for each in (*call.args, call.output))
    )


def _spoiled(vectors: Tensor, shape: torch.Size) -> Tensor:
    if not _is_vectors(vectors, shape):
        return vectors
    return vectors.index_fill(1, torch.tensor([0], device=vectors.device), torch.nan)
