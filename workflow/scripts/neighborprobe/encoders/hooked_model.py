"""A transformers model whose vectors can be read and patched at named sites.

Embedding and interventions both run their models through it. Its blocks are found by watching a forward pass, so no
architecture has code of its own. Layer `n` belongs to block `n`, counted from 1, and layer 0 is the embedding layer.

Every model is changed by `speed_up` to compute the same with less work. `passes_trial` and `nearly_equal` serve the
short cuts of embedding and patching, each of which is used only once it has equalled a plain pass on that model.
"""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from neighborprobe.encoders.loading import first_line, input_device, is_all_on
from neighborprobe.encoders.torch_internals import onednn_linear, onednn_works
from neighborprobe.errors import InputError

logger = logging.getLogger(__name__)

# The vectors of some layers, each of shape (sentences, tokens, width).
States = dict[int, Tensor]
# A function from the vectors at a site, (sentences, tokens, width), to those that take their place.
Edit = Callable[[Tensor], Tensor]
# A function that stands in for a block. It gets the block's index, its input, and a function that runs the block.
Step = Callable[[int, Tensor, Edit], Tensor]


RESIDUAL, ATTENTION, MLP = "residual", "attention", "mlp"
# The other sites are the outputs of a block's sublayers, before they join the residual stream. These are the paths of
# their modules within a block, in the families of models that we know. A path is taken only if it passes a trial.
SUBLAYERS = {
    # Each is the projection of the heads' outputs.
    ATTENTION: (
        "attention.output.dense",  # BERT, RoBERTa
        "attn.c_proj",  # GPT, GPT-2
        "self_attn.o_proj",  # Llama
        "attention.dense",  # GPT-NeoX
        "attn.Wo",  # ModernBERT
        "attention.out_lin",  # DistilBERT
        "albert_layers.0.attention.dense",
        "self_attn.out_proj",  # OPT
        "self_attn.dense",  # Phi
        "self_attention.dense",  # BLOOM, Falcon
        "attn.out_proj",  # GPT-J
        "attn.attention.out_proj",  # GPT-Neo
    ),
    MLP: (
        "mlp",
        "output.dense",  # BERT, RoBERTa
        "ffn",  # DistilBERT
        "albert_layers.0.ffn_output",
        "mlp.dense_4h_to_h",  # BLOOM, whose `mlp` adds the residual stream itself
    ),
}


class StopPass(Exception):
    """A hook raises this to end a forward pass whose remainder is not needed."""


class Call(NamedTuple):
    """One call of a module, as it was recorded."""

    module: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    output: Any

    @property
    def input_vectors(self) -> Any:
        return _input_of(self.args, self.kwargs)

    def rerun(self, vectors: Tensor) -> Tensor:
        """Call the module again with other vectors, and return the vectors that it gives."""
        return _output_of(_call_with(self.module, self.args, self.kwargs, vectors))


class HookedModel:
    """A transformers model, with hooks that read or replace its vectors during a forward pass.

    `reading`, `patching` and `stepping` each set hooks for one call of `run`, and they can be nested:

        with hooked.patching("residual", 3, edit), hooked.reading("residual", [4, 5]) as states:
            logits = hooked.run(ids).logits

    `model` may have an output head or not. `trial_ids` is any sentence, on which the blocks are found.
    """

    def __init__(self, model: Any, trial_ids: Sequence[int]) -> None:
        self.model, self._trial_ids = model.eval().requires_grad_(False), trial_ids
        # Inputs go to this device. The vectors of a split model come back on several.
        self.device = input_device(model)
        self.depth: int = model.config.get_text_config().num_hidden_layers
        self._sublayers: dict[str, list[nn.Module]] = {}
        speed_up(model)

    def run(self, ids: Tensor, **inputs: Any) -> Any:
        """Run token ids (sentences, tokens), and return the model's output, or None if a hook ended the pass.

        `inputs` are further arguments of the model. Without an `attention_mask`, no token is padding.
        """
        ids = ids.to(self.device)
        inputs.setdefault("attention_mask", torch.ones_like(ids))
        with suppress(StopPass):
            return self.model(input_ids=ids, **inputs)

    @contextmanager
    def reading(self, site: str, layers: Sequence[int], stop: bool = False) -> Iterator[States]:
        """Collect a site's vectors in some layers. With `stop`, the pass ends at the deepest of them."""
        states: States = {}

        def keep(layer: int, vectors: Tensor) -> Tensor:
            # Some blocks work in place.
            states[layer] = vectors.clone()
            if stop and layer == max(layers):
                raise StopPass
            return vectors

        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(self.patching(site, layer, partial(keep, layer)))
            yield states

    def patching(self, site: str, layer: int, edit: Edit) -> AbstractContextManager[None]:
        """Replace a site's vectors in one layer by what `edit` makes of them."""
        index, module, side = self.locate(site, layer)
        # A model may use one block for several layers, as ALBERT does.
        earlier_calls = self.blocks[:index].count(self.blocks[index])
        calls = itertools.count()

        def hook(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if next(calls) != earlier_calls:
                return forward(*args, **kwargs)
            if side == "input":
                return _call_with(forward, args, kwargs, edit(_input_of(args, kwargs)))
            output = forward(*args, **kwargs)
            return _with_output(output, edit(_output_of(output)))

        return hooks_on({module: hook})

    def stepping(self, step: Step) -> AbstractContextManager[None]:
        """Call `step` in place of each block. The model's own code still makes the masks and runs the head."""
        indices = itertools.count()

        def hook(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            def run_block(vectors: Tensor) -> Tensor:
                return _output_of(_call_with(forward, args, kwargs, vectors))

            index = next(indices)
            return _with_output(self.block_calls[index].output, step(index, _input_of(args, kwargs), run_block))

        return hooks_on(dict.fromkeys(self.blocks, hook))

    def finish_block(self, layer: int, inputs: Tensor, sublayers: Mapping[str, Tensor]) -> Tensor:
        """Return a block's output for single tokens, given their inputs and what some sublayers add to them.

        All are (tokens, width). `sublayers` must have `attention`, since no token sees another here.
        """
        outputs = []

        def step(index: int, vectors: Tensor, run_block: Edit) -> Tensor:
            if index < layer - 1:
                return vectors
            # The copy is for blocks that work in place.
            outputs.append(run_block(inputs[:, None].clone())[:, 0])
            raise StopPass

        hooks = {self.locate(site, layer)[1]: _giving(vectors[:, None]) for site, vectors in sublayers.items()}
        with hooks_on(hooks), self.stepping(step):
            self.run(torch.zeros(len(inputs), 1, dtype=torch.int64))
        return outputs[0]

    def final_norm(self, vectors: Tensor) -> Tensor:
        """Turn the last block's outputs (tokens, width) into the model's last hidden states."""
        ids = torch.zeros(len(vectors), 1, dtype=torch.int64, device=self.device)
        # Each vector stands as a sequence of one token, which every block gives as its output.
        with self.stepping(lambda *_: vectors[:, None]):
            return self.model.base_model(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state[:, 0]

    def layers_of(self, site: str) -> list[int]:
        """Return the layers that have a site. Only the residual stream is there before the first block."""
        return list(range(0 if site == RESIDUAL else 1, self.depth + 1))

    def locate(self, site: str, layer: int) -> tuple[int, nn.Module, str]:
        """Return where a site is in a layer: the index of its block, its module, and that module's side."""
        if layer not in self.layers_of(site) or not self.has_site(site):
            raise InputError(f"A {self.model.config.model_type} model has no site '{site}' in layer {layer}.")
        if site != RESIDUAL:
            return layer - 1, self._sublayers[site][layer - 1], "output"
        if layer < self.depth:
            # The stream is taken as it enters the next block, which also gives layer 0.
            return layer, self.blocks[layer], "input"
        return layer - 1, self.blocks[layer - 1], "output"

    def has_site(self, site: str) -> bool:
        """Tell whether every block has a site. A sublayer counts only if it was found and has passed its trial."""
        if site == RESIDUAL:
            return True
        if site not in self._sublayers:
            found = [_find_sublayer(block, site) for block in self.block_calls if self.can_be_patched]
            self._sublayers[site] = [module for module in found if module is not None]
        return len(self._sublayers[site]) == self.depth

    @cached_property
    def blocks(self) -> list[nn.Module]:
        """The block of each layer from 1 on. The list is empty if the model has no stack of blocks."""
        return [call.module for call in self.block_calls]

    @cached_property
    def can_be_patched(self) -> bool:
        """Whether each block passes one vector for each token straight on to the next."""
        return self._is_chain(self.block_calls)

    @cached_property
    def embeds_places(self) -> bool:
        """Whether a token's vector in layer 0 depends on its place, as it does with position embeddings.

        It does not with rotary or relative positions, which only attention sees.
        """
        ids = torch.tensor(self._trial_ids)
        with torch.no_grad(), self.reading(RESIDUAL, [0], stop=True) as states:
            self.run(torch.stack([ids, ids.roll(1)]))
        return not nearly_equal(states[0][0].roll(1, dims=0), states[0][1])

    @cached_property
    def block_calls(self) -> list[Call]:
        """The calls of the blocks on the trial sentence, from a list of modules that is called once for each layer."""
        lists = [set(module) for module in self.model.modules() if isinstance(module, nn.ModuleList)]
        with torch.no_grad(), recording(set().union(*lists)) as calls:
            self.run(torch.tensor([self._trial_ids]))
        stacks = [[call for call in calls if call.module in members] for members in lists]
        stacks = [stack for stack in stacks if len(stack) == self.depth]
        # The inputs of blocks can be read even if the model changes the vectors in between, as RWKV does.
        chains = [stack for stack in stacks if self._is_chain(stack)]
        return next(iter(chains + stacks), [])

    def _is_chain(self, calls: list[Call]) -> bool:
        inputs = [call.input_vectors for call in calls]
        outputs = [_output_of(call.output) for call in calls]
        if not calls or not all(are_token_vectors(each, (1, len(self._trial_ids))) for each in inputs + outputs):
            return False
        return all(
            torch.equal(given, taken.to(given.device)) for given, taken in zip(outputs, inputs[1:], strict=False)
        )


def _find_sublayer(block: Call, site: str) -> nn.Module | None:
    modules = dict(block.module.named_modules())
    for path in SUBLAYERS[site]:
        if path in modules and passes_trial(partial(_is_sublayer, block, modules[path], site)):
            return modules[path]
    return None


@torch.no_grad()
def _is_sublayer(block: Call, module: nn.Module, site: str) -> bool:
    """Tell whether a module's output is a site, by where a NaN in the first token goes."""
    inputs = block.input_vectors
    with recording([module]) as calls:
        block.rerun(inputs.clone())
    if len(calls) != 1 or not are_token_vectors(calls[0].output, inputs.shape):
        return False
    clean = calls[0].output

    def spoiled_tokens(block_input: Tensor, module_output: Tensor) -> list[int]:
        with hooks_on({module: _giving(module_output)}):
            return block.rerun(block_input.clone())[0].isnan().any(dim=-1).nonzero().flatten().tolist()

    # The output joins the stream of its own token, and of no other.
    if clean.shape != inputs.shape or spoiled_tokens(inputs, with_nan(clean)) != [0]:
        return False
    # The stream passes the sublayer by, and attention is the only way from one token to another.
    spoiled = spoiled_tokens(with_nan(inputs), clean)
    return spoiled == [0] if site == ATTENTION else 0 in spoiled


def with_nan(vectors: Tensor) -> Tensor:
    """Return vectors (sentences, tokens, width) with NaN in the first token."""
    return vectors.index_fill(1, torch.tensor([0], device=vectors.device), torch.nan)


# The one kind of hook


@contextmanager
def hooks_on(hooks: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    """Have each module call its hook in place of `forward`. A hook gets `forward`, and then the arguments.

    Unlike PyTorch's own hooks, such a one can also skip its module, or run it on fewer tokens.
    """
    # accelerate and `speed_up` give some modules a `forward` of their own, which must be put back.
    own_forwards = {module: vars(module).get("forward") for module in hooks}
    try:
        for module, hook in hooks.items():
            vars(module)["forward"] = partial(hook, module.forward)
        yield
    finally:
        for module, forward in own_forwards.items():
            vars(module).pop("forward", None)
            if forward is not None:
                vars(module)["forward"] = forward


@contextmanager
def recording(modules: Iterable[nn.Module]) -> Iterator[list[Call]]:
    """Collect the calls of some modules, in the order in which they end."""
    calls: list[Call] = []

    def hook(module: nn.Module, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        output = forward(*args, **kwargs)
        calls.append(Call(module, args, kwargs, output))
        return output

    with hooks_on({module: partial(hook, module) for module in modules}):
        yield calls


def _giving(vectors: Tensor) -> Callable[..., Tensor]:
    """Return a hook that gives these vectors, and does not run its module."""
    return lambda *_, **__: vectors.clone()


def are_token_vectors(value: Any, shape: Sequence[int]) -> bool:
    """Tell whether a value has one vector for each token of a batch whose shape starts with (sentences, tokens)."""
    return isinstance(value, Tensor) and value.ndim == 3 and tuple(value.shape[:2]) == tuple(shape[:2])


def _input_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if args else kwargs.get("hidden_states")


def _call_with(forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], vectors: Tensor) -> Any:
    if args:
        return forward(vectors, *args[1:], **kwargs)
    return forward(**kwargs | {"hidden_states": vectors})


def _output_of(output: Any) -> Any:
    return output[0] if isinstance(output, tuple | list) else output


def _with_output(output: Any, vectors: Tensor) -> Any:
    return type(output)([vectors, *output[1:]]) if isinstance(output, tuple | list) else vectors


# Short cuts, and their trials


def passes_trial(trial: Callable[[], bool], short_cut: str | None = None) -> bool:
    """Tell whether a short cut is right for a model. If it is not, and `short_cut` names it, the log says why."""
    try:
        if trial():
            return True
        cause = "it gives other values than the plain way"
    except Exception as error:  # A model's code may fail in any way on inputs that it was not written for.
        cause = f"it fails ({first_line(error)})"
    if short_cut:
        logger.info(f"{short_cut} is off: on trial, {cause}.")
    return False


def nearly_equal(first: Tensor, second: Tensor, slack: float = 1) -> bool:
    """Tell whether vectors are equal but for rounding. `slack` multiplies the tolerance."""
    tolerance = slack * (1e-4 if first.dtype == torch.float32 else 2e-2)
    errors = (first.float() - second.to(first.device).float()).norm(dim=-1)
    return bool((errors <= tolerance * first.float().norm(dim=-1)).all())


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
    return onednn_linear(inputs, weight, bias)


def _onednn_helps() -> bool:
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        logger.info("Multiplying with oneDNN is off: it needs AVX2.")
        return False
    return onednn_works()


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
