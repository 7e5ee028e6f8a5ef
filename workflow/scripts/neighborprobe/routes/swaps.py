"""Swap messages and heads for those of the source's sentence: singly, jointly, or by the gradient's estimate.

A message is a head's attention weights on a sender's tokens times their values, at the receiver's last piece. Only
weights and values are kept, and a message is formed when it is needed. So nothing has the size of all messages.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from neighborprobe.encoders.attention import Attention, AttentionEdit, editing_heads, project_heads
from neighborprobe.encoders.batching import BatchLimits, batches_by_length
from neighborprobe.encoders.hooked_model import RESIDUAL, Edit, HookedModel, StopPass
from neighborprobe.interventions.patching import CleanPass, Patch, sum_by_owner
from neighborprobe.interventions.spans import Ids, Question
from neighborprobe.routes.cases import WHOLE_HEAD, Case, Layout, Swaps
from neighborprobe.routes.readers import Reader
from neighborprobe.storage.effects import Values

TOKENS_PER_CHUNK = {"cpu": 1024, "cuda": 4096}
TOKENS_PER_BATCH = {"cpu": 512, "cuda": 4096}
# The runner gets single swaps for sentences of this many tokens at a time, so memory does not grow with their number.
TOKENS_PER_CALL = 2**15


class CleanLayer(NamedTuple):
    """One block's attention on some layouts, padded to the longest.

    Attributes:
        inputs: (layouts, tokens, width), the residual stream before the block.
        weights: (layouts, heads, receivers, tokens).
        values: (layouts, heads, tokens, size).
        outputs: (layouts, receivers, heads, size).
    """

    inputs: Tensor
    weights: Tensor
    values: Tensor
    outputs: Tensor


@dataclass
class CleanAttention:
    """The attention of some layouts without any swap. `senders` is (layouts, tokens), and `index` has their order."""

    index: dict[Layout, int]
    senders: Tensor
    layers: dict[int, CleanLayer]

    def indices(self, layouts: Sequence[Layout]) -> Tensor:
        return torch.tensor([self.index[layout] for layout in layouts], device=self.senders.device)

    def messages(self, layer: int, layouts: Tensor, heads: Tensor, senders: Tensor, receivers: Tensor) -> Tensor:
        """Return one message, or one whole head's output, for each entry of these indices: (entries, size)."""
        _, weights, values, outputs = self.layers[layer]
        found = outputs[layouts, receivers, heads]
        some = (senders != WHOLE_HEAD).nonzero().flatten()
        layouts, heads, senders, receivers = layouts[some], heads[some], senders[some], receivers[some]
        own_weights = weights[layouts, heads, receivers] * (self.senders[layouts] == senders[:, None])
        found[some] = (own_weights[:, None] @ values[layouts, heads])[:, 0]
        return found


class Chunk(NamedTuple):
    """Some cases and their clean passes. `before` and `in_source` have each case's value in its two sentences."""

    cases: list[Case]
    attention: CleanAttention
    clean: CleanPass
    before: Values
    in_source: Values


class JointSwap(NamedTuple):
    """Messages that are swapped together in one case of a chunk. Its `tokens` get the source's embeddings."""

    case: int
    swaps: Swaps
    tokens: tuple[tuple[int, int], ...] = ()  # each a place in the row's own sentence, and one in the source's


@dataclass
class Swapper:
    """Measures what the log-odds that `reader` gives lose by swaps. Each layer of its model has so many `heads`."""

    reader: Reader
    heads: int
    left_to_right: bool

    @property
    def model(self) -> HookedModel:
        return self.reader.runner.model

    @property
    def device(self) -> torch.device:
        return self.reader.runner.device

    @property
    def layers(self) -> range:
        return range(1, self.reader.top + 1)

    def can_matter(self, case: Case, swaps: Swaps) -> NDArray[np.bool_]:
        return case.can_matter(swaps, self.reader.top, self.left_to_right)

    def group(self, cases: Sequence[Case]) -> Iterator[list[Case]]:
        """Split cases into groups of bounded size. Those that have the same two sentences stay together."""

        def pair_of(case: Case) -> tuple[int, list[Ids]]:
            return max(len(case.own.ids), len(case.source.ids)), sorted([case.own.ids, case.source.ids])

        group: list[Case] = []
        layouts: set[Layout] = set()
        for case in sorted(cases, key=pair_of):
            more = layouts | {case.own, case.source}
            if group and more != layouts and len(more) * pair_of(case)[0] > TOKENS_PER_CHUNK[self.device.type]:
                yield group
                group, more = [], {case.own, case.source}
            group.append(case)
            layouts = more
        if group:
            yield group

    def read(self, cases: list[Case]) -> Chunk:
        """Make the clean passes of one group."""
        attention = self.read_attention(cases)
        clean = self.reader.runner.read(list(dict.fromkeys(layout.ids for layout in attention.index)))
        questions = [case.question for case in cases] + [Question(case.source.ids, case.source_terms) for case in cases]
        before, in_source = self.reader.answer(clean, questions).view(2, -1).cpu().numpy()
        return Chunk(cases, attention, clean, before, in_source)

    def read_attention(self, cases: list[Case]) -> CleanAttention:
        """Run each of the cases' layouts once, and keep its attention at the receivers."""
        distinct = list(dict.fromkeys(layout for case in cases for layout in (case.own, case.source)))
        longest = max(len(layout.ids) for layout in distinct)
        parts: dict[int, list[list[Tensor]]] = {layer: [] for layer in self.layers}
        order: list[Layout] = []

        def keep(layouts: list[Layout], layer: int, attention: Attention) -> Tensor:
            weights, values, outputs = attention
            padding, at = longest - len(layouts[0].ids), _at_receivers(layouts, outputs.device)
            own_weights = pad(weights.transpose(1, 2)[at].transpose(1, 2), (0, padding))
            own_inputs, own_values = (pad(each, (0, 0, 0, padding)) for each in (inputs[layer - 1], values))
            parts[layer].append([each.to(self.device) for each in (own_inputs, own_weights, own_values, outputs[at])])
            return outputs

        for batch in self._batches([layout.ids for layout in distinct]):
            layouts = [distinct[i] for i in batch]
            edits = {layer: partial(keep, layouts, layer) for layer in self.layers}
            with self.model.reading(RESIDUAL, [0, *self.layers], stop=True) as inputs, editing_heads(self.model, edits):
                self.model.run(torch.tensor([layout.ids for layout in layouts]))
            order += layouts
        # The weights of padding are zero, so it may count as any sender's.
        senders = torch.tensor([layout.senders + (0,) * (longest - len(layout.ids)) for layout in order])
        layers = {layer: CleanLayer(*map(torch.cat, zip(*parts.pop(layer), strict=True))) for layer in self.layers}
        return CleanAttention({layout: i for i, layout in enumerate(order)}, senders.to(self.device), layers)

    # One swap at a time

    def single_effects(self, chunk: Chunk, swaps: Swaps) -> Values:
        """Return (cases, swaps): NaN where a swap is not defined, and exactly 0 where it cannot matter."""
        effects = np.array([np.where(case.is_defined(swaps), 0, np.nan) for case in chunk.cases], dtype=np.float32)
        matters = np.array([self.can_matter(case, swaps) for case in chunk.cases])
        sentences = np.array([chunk.attention.index[case.own] for case in chunk.cases])
        size = max(1, TOKENS_PER_CALL // chunk.attention.senders.shape[1])
        for layer in np.unique(swaps[:, 0]).tolist():
            cases, columns = np.nonzero(matters & (swaps[:, 0] == layer))
            # Several readings of one swap share their pass if they reach the runner together.
            order = np.lexsort([columns, sentences[cases]])
            for start in range(0, len(order), size):
                cells = cases[order[start : start + size]], columns[order[start : start + size]]
                after = self._swap_singly(chunk, layer, [chunk.cases[i] for i in cells[0]], swaps[cells[1]])
                effects[cells] = chunk.before[cells[0]] - after.cpu().numpy()
        return effects

    def _swap_singly(self, chunk: Chunk, layer: int, cases: list[Case], swaps: Swaps) -> Tensor:
        """Return each case's value after its own swap. That changes one token's output of attention, and no other's."""
        attention, entries = chunk.attention, list(range(len(cases)))
        own, source = (
            attention.indices([case.own for case in cases]),
            attention.indices([case.source for case in cases]),
        )
        _, heads, senders, receivers = torch.from_numpy(swaps).to(self.device).T
        old, new = (attention.messages(layer, each, heads, senders, receivers) for each in (own, source))
        outputs = attention.layers[layer].outputs[own, receivers]
        outputs[entries, heads] += new - old
        places = [case.own.receivers[receiver] for case, receiver in zip(cases, swaps[:, 3].tolist(), strict=True)]
        patch = Patch(layer, entries, places, project_heads(self.model, layer, outputs).to(self.device))
        return self.reader.answer(chunk.clean, [case.question for case in cases], patch)

    # Several swaps together

    def joint_effects(self, chunk: Chunk, joints: list[JointSwap]) -> Values:
        """Return the effect of each joint swap, from a whole pass that starts at its lowest layer.

        A swapped message is the source's clean one. It takes the place of what the head sends after the earlier swaps.
        """
        effects = np.zeros(len(joints), dtype=np.float32)
        starts = {
            i: 1 if joint.tokens else joint.swaps[:, 0].min() for i, joint in enumerate(joints) if joint.swaps.size
        }
        order = sorted(starts, key=starts.__getitem__)
        for batch in self._batches([self._shown(chunk.cases[joints[i].case]) for i in order]):
            members = [order[i] for i in batch]
            after = self._swap_jointly(chunk, [joints[i] for i in members], int(starts[members[0]]))
            effects[members] = chunk.before[[joints[i].case for i in members]] - after.cpu().numpy()
        return effects

    def _swap_jointly(self, chunk: Chunk, joints: list[JointSwap], start: int) -> Tensor:
        attention, cases = chunk.attention, [chunk.cases[joint.case] for joint in joints]
        own, source = (
            attention.indices([case.own for case in cases]),
            attention.indices([case.source for case in cases]),
        )
        length, clean_inputs = len(self._shown(cases[0])), attention.layers[start].inputs
        inputs = clean_inputs[own, :length]
        for i, joint in enumerate(joints):
            for place, source_place in joint.tokens:
                inputs[i, place] = clean_inputs[source[i], source_place]
        swaps = np.concatenate([joint.swaps for joint in joints])
        owners = np.repeat(range(len(joints)), [len(joint.swaps) for joint in joints])
        places = torch.tensor([case.own.receivers for case in cases], device=self.device)

        def swap(layer: int, current: Attention) -> Tensor:
            weights, values, outputs = (each.to(self.device) for each in current)
            in_layer = swaps[:, 0] == layer
            cells = np.column_stack([owners[in_layer], swaps[in_layer, 1:]])
            members, heads, senders, receivers = torch.from_numpy(cells).to(self.device).T
            is_swapped = outputs.new_zeros(len(joints), self.heads, places.shape[1], places.shape[1] + 1)
            is_swapped[members, heads, receivers, senders] = 1
            # Two positions may end in one token, which must get the messages of both, and each once.
            shares_token = (places[:, None, :, None] == places[:, None, None, :]).to(is_swapped)
            is_swapped = (shares_token @ is_swapped).clamp(max=1)
            clean, at = attention.layers[layer], _at_receivers([case.own for case in cases], self.device, length)
            own_weights = weights.transpose(1, 2)[at].transpose(1, 2)
            old = _sum_of(is_swapped, attention.senders[own, :length], own_weights, values)
            new = _sum_of(is_swapped, attention.senders[source], clean.weights[source], clean.values[source])
            changed = outputs[at] + (new - old).transpose(1, 2)
            outputs = outputs.index_put((members, places[members, receivers]), changed[members, receivers])
            return outputs.to(current.outputs.device)

        edits = {layer: partial(swap, layer) for layer in np.unique(swaps[:, 0]).tolist()}
        return self._whole_pass(cases, start, inputs, edits)

    # The gradient's estimate

    def estimates(self, cases: list[Case]) -> Iterator[tuple[Case, NDArray[np.float32]]]:
        """Yield each case with the estimated effects of all messages: (layers, heads, senders, receivers).

        This is attribution patching (Syed et al. 2023): the gradient at a head's output times the change of a message.
        It ranks messages well, but its values may be far from the effects.
        """
        attention = self.read_attention(cases)
        for batch in self._batches([self._shown(case) for case in cases]):
            members = [cases[i] for i in batch]
            own = attention.indices([case.own for case in members])
            source = attention.indices([case.source for case in members])
            by_layer = []
            for layer, gradient in zip(self.layers, self._gradients(members, attention), strict=True):
                own_part, source_part = (_along(gradient, attention, layer, each) for each in (own, source))
                by_layer.append((own_part - source_part).transpose(2, 3))
            yield from zip(members, torch.stack(by_layer, dim=1).cpu().numpy(), strict=True)

    @torch.enable_grad()
    def _gradients(self, cases: list[Case], attention: CleanAttention) -> list[Tensor]:
        """Return, for each layer, the gradient of each case's value: (cases, heads, receivers, size)."""
        layouts, length = [case.own for case in cases], len(self._shown(cases[0]))
        inputs = attention.layers[1].inputs[attention.indices(layouts), :length].requires_grad_()
        outputs: list[Tensor] = []

        def keep(current: Attention) -> Tensor:
            outputs.append(current.outputs)
            return current.outputs

        values = self._whole_pass(cases, 1, inputs, dict.fromkeys(self.layers, keep))
        at = _at_receivers(layouts, self.device, length)
        return [each.to(self.device)[at].transpose(1, 2) for each in torch.autograd.grad(values.sum(), outputs)]

    def _whole_pass(self, cases: list[Case], start: int, inputs: Tensor, edits: Mapping[int, AttentionEdit]) -> Tensor:
        """Return each case's value. The pass begins with the block of the layer `start`, which gets `inputs`."""

        def step(block: int, vectors: Tensor, run_block: Edit) -> Tensor:
            if block + 1 < start:
                return vectors
            # The copy is for blocks that work in place.
            vectors = run_block(inputs.clone() if block + 1 == start else vectors)
            if block + 1 == self.reader.top:
                outputs.append(vectors)
                raise StopPass
            return vectors

        outputs: list[Tensor] = []
        with self.model.stepping(step), editing_heads(self.model, edits):
            self.model.run(torch.tensor([self._shown(case) for case in cases]))
        owners = [i for i, case in enumerate(cases) for _ in case.terms]
        terms = [term for case in cases for term in case.terms]
        vectors = outputs[0][owners, [term.place for term in terms]]
        return sum_by_owner(self.reader.term_values(vectors, terms), owners, len(cases))

    def _shown(self, case: Case) -> Ids:
        """Return the tokens of a case's own sentence that can reach what is read."""
        return case.own.ids[: max(term.place for term in case.terms) + 1] if self.left_to_right else case.own.ids

    def _batches(self, sequences: list[Ids]) -> Iterator[list[int]]:
        limits = BatchLimits(self.reader.runner.batch_size, TOKENS_PER_BATCH[self.device.type])
        return batches_by_length(sequences, limits)


def _at_receivers(layouts: list[Layout], device: torch.device, length: int | None = None) -> tuple[Tensor, Tensor]:
    """Return the indices that take (layouts, receivers, ...) from an array (layouts, tokens, ...).

    A receiver that is missing, or is not among the first `length` tokens, gets some other token, and must be ignored.
    """
    places = torch.tensor([layout.receivers for layout in layouts], device=device)
    return torch.arange(len(layouts), device=device)[:, None], places.clamp(0, (length or len(layouts[0].ids)) - 1)


def _sum_of(is_swapped: Tensor, senders: Tensor, weights: Tensor, values: Tensor) -> Tensor:
    """Add up the messages that are marked in (sentences, heads, receivers, senders), for each head and receiver."""
    return (is_swapped.gather(3, senders[:, None, None].expand_as(weights)) * weights) @ values


def _along(gradient: Tensor, attention: CleanAttention, layer: int, layouts: Tensor) -> Tensor:
    """Return each message's product with the gradient at its receiver: (layouts, heads, receivers, senders)."""
    _, weights, values, _ = attention.layers[layer]
    by_token = weights[layouts] * (gradient @ values[layouts].transpose(2, 3))
    belongs = torch.nn.functional.one_hot(attention.senders[layouts], weights.shape[2] + 1).to(by_token)
    return by_token @ belongs[:, None]
