"""The fast path: work out which vectors of the residual stream a patch really changes, and compute those alone.

Each vector gets a number, by what it is computed from. A block's output for a token is fixed by the inputs that the
token can see, so equal inputs give equal numbers. That one rule finds shared prefixes, repeated rows, and swaps that
turn a sentence into its pair. A `SparsePass` then computes each vector whose number the clean pass lacks, once.

A patch of a sublayer's output changes its block's output for the patched tokens alone. Those are computed first, and
are then a patch of the residual stream.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import DynamicCache

from neighborprobe.encoders.alignment import shared_length
from neighborprobe.encoders.hooked_model import (
    ATTENTION,
    RESIDUAL,
    Call,
    Edit,
    States,
    StopPass,
    are_token_vectors,
    hooks_on,
    nearly_equal,
    passes_trial,
    recording,
    with_nan,
)
from neighborprobe.interventions.patching import CleanPass, Patch, Runner, Token, sum_by_owner, term_values
from neighborprobe.interventions.spans import Ids, Question, Term

# A batch ends at the second size, or from the first on where the next sequence is wider.
TOKENS_PER_BATCH = {"cpu": (128, 1024), "cuda": (4096, 16384)}
# The size of a batch that is only scored, with its padding and with the tokens that its sequences share.
SCORED_TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 16384}
# Each of these gets logits for the whole vocabulary. On a CPU, more would need fresh memory from the system each time.
VECTORS_PER_BATCH = {"cpu": 128, "cuda": 1024}
# The numbers of one sequence's tokens, by layer.
SequenceNumbers = dict[int, list[int]]
# A mapping from what each vector of a layer is computed from to its number, which counts from 0.
Numbering = dict[Hashable, int]
Numbers = NDArray[np.int64]
# The number of padding, and of a vector that nothing needs.
UNUSED = -1


class TokenwiseModule(NamedTuple):
    """A module of a block that maps each token alone."""

    module: nn.Module
    # Whether its output depends only on the token's own input to the block.
    is_local: bool
    # Whether other tokens read its output, as they do keys and values. Such a part is always local.
    is_shared: bool


@dataclass
class ReusablePass(CleanPass):
    """A clean pass, with all that a patched pass can use again."""

    # The numbering of each layer from 1 on.
    numberings: dict[int, Numbering]
    # The residual stream, which is `states` too if that is the runner's site.
    stream: States = field(default_factory=dict)
    # The output of attention, if the runner's site is a sublayer. Its vectors have the numbers of the block's outputs.
    attention: States = field(default_factory=dict)
    # By the index of a block and of a local part: the part's output for each of the block's inputs.
    part_outputs: dict[tuple[int, int], Tensor] = field(default_factory=dict)
    # By the index of a block: the attention's keys and values for each of the block's outputs.
    keys: dict[int, list[Tensor]] = field(default_factory=dict)


class _Reading(NamedTuple):
    """A sequence, and the places at which its vectors are wanted."""

    ids: Ids
    places: list[int]


@dataclass
class _SparseBatch:
    """Sequences to run from some layer up, and the vectors that are read off the last layer that is run."""

    numberings: dict[int, Numbering]
    # The most tokens, counted from a sequence's end, that the model is shown.
    width: int = 0
    sequences: list[Ids] = field(default_factory=list)
    numbers: list[SequenceNumbers] = field(default_factory=list)
    # The numbers of the last layer's vectors that must be computed.
    wanted: set[int] = field(default_factory=set)
    # The indices of the readings that it serves, and the numbers of the vectors at all their places, in order.
    members: list[int] = field(default_factory=list)
    read_numbers: list[int] = field(default_factory=list)


@dataclass
class FastRunner(Runner):
    """Gives the answers of a `Runner` with less work, for a model that is on one device."""

    left_to_right: bool
    # Whether a left-to-right model is not even shown the tokens before a patch, but given their keys.
    keeps_keys: bool

    @property
    def depth(self) -> int:
        return self.model.depth

    @cached_property
    def parts(self) -> list[TokenwiseModule]:
        return find_parts(self.model.block_calls)

    def can_affect(self, layer: int, place: int, question: Question) -> bool:
        return layer < self.depth or any(term.place == place for term in question.terms)

    def read(self, sequences: list[Ids]) -> CleanPass:
        clean, embedded = self._embed(sequences, self.depth)
        work = SparsePass(self, clean, _grids(list(clean.numbers.values())), fills_clean_pass=True)
        sublayers = [] if self.site == RESIDUAL else [ATTENTION, self.site]
        clean.stream = work.run(sequences, work.slots[0].take(embedded), sublayers)
        clean.attention = work.sublayers.get(ATTENTION, {})
        clean.states = work.sublayers.get(self.site, clean.stream)
        return clean

    def score(self, questions: list[Question]) -> Tensor:
        """Compute each distinct vector of a batch once, and the last block and the head only where a term is read."""
        places: defaultdict[Ids, set[int]] = defaultdict(set)
        for question in questions:
            places[question.ids].update(term.place for term in question.terms)
        # The last layer's vectors, and for each sequence and place the index of its own among them.
        states: list[Tensor] = []
        indices: dict[tuple[Ids, int], int] = {}
        for batch in self._scored_batches(list(places)):
            # Without a patch, the same tokens have equal vectors in every layer from 1 on.
            clean, embedded = self._embed(batch, depth=1)
            numbers = {(ids, place): clean.numbers[ids][1][place] for ids in batch for place in places[ids]}
            wanted = {number: i for i, number in enumerate(sorted(set(numbers.values())), sum(map(len, states)))}
            indices |= {token: wanted[number] for token, number in numbers.items()}
            grids = _grids(list(clean.numbers.values()))
            grids |= dict.fromkeys(range(2, self.depth), grids[1])
            grids[self.depth] = np.where(np.isin(grids[1], list(wanted)), grids[1], UNUSED)
            work = SparsePass(self, clean, grids)
            states.append(work.run(batch, work.slots[0].take(embedded))[self.depth])
        rows = [indices[question.ids, term.place] for question in questions for term in question.terms]
        return self.term_values(torch.cat(states), [term for question in questions for term in question.terms], rows)

    def _embed(self, sequences: list[Ids], depth: int) -> tuple[ReusablePass, Tensor]:
        """Return a pass with numbers up to layer `depth` but no states yet, and layer 0 of the padded batch."""
        with self.model.reading(RESIDUAL, [0], stop=True) as states:
            self.run_padded(sequences)
        clean = ReusablePass({}, {}, {layer: {} for layer in range(1, depth + 1)})
        by_content: Numbering = {}
        for ids, vectors in zip(sequences, states[0], strict=True):
            inputs = [by_content.setdefault(content, len(by_content)) for content in _contents(vectors[: len(ids)])]
            clean.numbers[ids] = self._number_layers(0, inputs, clean.numberings)
        return clean, states[0].flatten(0, 1)

    def _scored_batches(self, sequences: list[Ids]) -> Iterator[list[Ids]]:
        """Group sequences that share prefixes or, in a masked model, their length. The parts skip any padding."""
        most_tokens = SCORED_TOKENS_PER_BATCH[self.device.type]
        batch: list[Ids] = []
        width = 0
        for ids in sorted(sequences, key=lambda ids: (0 if self.left_to_right else len(ids), ids)):
            # Padding costs copies, so a masked model's batch is padded only if it would be too small to run well.
            limit = most_tokens // 4 if len(ids) > width and not self.left_to_right else most_tokens
            if batch and (len(batch) == self.batch_size or (len(batch) + 1) * max(width, len(ids)) > limit):
                yield batch
                batch, width = [], 0
            batch.append(ids)
            width = max(width, len(ids))
        yield batch

    def answer(self, clean: CleanPass, questions: list[Question], patch: Patch | None = None) -> Tensor:
        readings = [_Reading(question.ids, [term.place for term in question.terms]) for question in questions]
        owners, values = [], []
        for members, states in self._read_patched(clean, readings, self.depth, patch):
            terms = [term for i in members for term in questions[i].terms]
            values.append(self.term_values(states, terms, range(len(terms))))
            owners += [i for i in members for _ in questions[i].terms]
        return sum_by_owner(torch.cat(values), owners, len(questions))

    def _residual_stream(self, clean: CleanPass, tokens: list[Token], layer: int, patch: Patch | None) -> Tensor:
        readings = [_Reading(ids, [place]) for ids, place in tokens]
        members, states = zip(*self._read_patched(clean, readings, layer, patch), strict=True)
        return torch.cat(states)[np.argsort(np.concatenate(members)).tolist()]

    def _read_patched(
        self, clean: CleanPass, readings: list[_Reading], top: int, patch: Patch | None
    ) -> Iterator[tuple[list[int], Tensor]]:
        """Yield the indices of some readings, and the residual stream in layer `top` at all their places."""
        assert isinstance(clean, ReusablePass)
        layer, known = patch.layer if patch else top, clean.stream[top]
        inputs = [list(clean.numbers[reading.ids][layer]) for reading in readings]
        if patch and self.site != RESIDUAL:
            patch = self._finish_block(clean, readings, top, patch)
        new_vectors = _number_patch(clean, patch, inputs) if patch else known[:0]
        if self.left_to_right:
            # What follows the last place that is read cannot reach it.
            inputs = [numbers[: max(reading.places) + 1] for numbers, reading in zip(inputs, readings, strict=True)]
        for batch in self._batches(clean, readings, layer, top, inputs):
            slots = VectorSources.plan(np.array(batch.read_numbers), len(known), self.device)
            yield batch.members, slots.fill(known, self._run_batch(clean, batch, layer, top, new_vectors))

    def _finish_block(self, clean: ReusablePass, readings: list[_Reading], top: int, patch: Patch) -> Patch | None:
        """Turn a patch of a sublayer into one of the residual stream, or into None if it cannot change what is read."""
        layer = patch.layer
        tokens = [(readings[owner].ids, place) for owner, place in zip(patch.owners, patch.places, strict=True)]
        # A vector that is being trained needs its gradient, whatever its value.
        is_new = (patch.vectors != clean.vectors(layer, tokens)).any(dim=1) | patch.vectors.requires_grad
        entries = []
        for i in is_new.nonzero().flatten().tolist():
            place, read_at = patch.places[i], readings[patch.owners[i]].places
            if place in read_at or (layer < top and not (self.left_to_right and place > max(read_at))):
                entries.append(i)
        if not entries:
            return None
        outputs, size = [], TOKENS_PER_BATCH[self.device.type][1]
        for start in range(0, len(entries), size):
            some = entries[start : start + size]
            numbers = [(clean.numbers[tokens[i][0]], tokens[i][1]) for i in some]
            inputs = clean.stream[layer - 1][[own[layer - 1][place] for own, place in numbers]]
            attention = clean.attention[layer][[own[layer][place] for own, place in numbers]]
            sublayers = {ATTENTION: attention} | {self.site: patch.vectors[some]}
            outputs.append(self.model.finish_block(layer, inputs, sublayers))
        return patch.select(entries)._replace(vectors=torch.cat(outputs))

    def run_padded(self, sequences: list[Ids], start: int = 0, **options: Any) -> None:
        """Run sequences of any lengths. With a `start`, they are padded on the left, and shown from that column on."""
        ids = torch.from_numpy(_pad(sequences, left=start > 0)).to(self.device)
        mask = (ids != UNUSED).long()
        if start:
            options["position_ids"] = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, start:]
        self.model.run(ids[:, start:].clamp(min=0), attention_mask=mask, **options)

    def _number_layers(
        self, layer: int, inputs: list[int], numberings: dict[int, Numbering], clean: SequenceNumbers | None = None
    ) -> SequenceNumbers:
        """Number a sequence's tokens in the layers of `numberings`, which follow `layer` with its numbers `inputs`.

        A left-to-right model's tokens before the first patched one keep their `clean` numbers.
        """
        numbers = {layer: inputs}
        unchanged = shared_length(inputs, clean[layer]) if clean else 0
        for above, numbering in numberings.items():
            below = numbers[above - 1]
            if self.left_to_right:
                own = clean[above][:unchanged] if clean else []
                # The output before a token stands for all the earlier inputs.
                previous = own[-1] if own else UNUSED
                for number in below[unchanged:]:
                    previous = numbering.setdefault((previous, number), len(numbering))
                    own.append(previous)
            else:
                # Every token sees all the inputs, for which the first token's output stands.
                first = numbering.setdefault(tuple(below), len(numbering))
                own = [first]
                own += (numbering.setdefault((None, first, place), len(numbering)) for place in range(1, len(below)))
            numbers[above] = own
        return numbers

    def _batches(
        self, clean: ReusablePass, readings: list[_Reading], layer: int, top: int, inputs: list[list[int]]
    ) -> Iterator[_SparseBatch]:
        """Group the readings. A sequence is run only if it leads to a vector of layer `top` that is not yet there."""
        known_count = len(clean.stream[top])
        numberings = {above: numbering for above, numbering in clean.numberings.items() if layer < above <= top}
        widths = [len(numbers) for numbers in inputs]
        if self.keeps_keys and numberings:
            widths = [len(numbers) - _known_prefix(numbers, numberings[layer + 1]) for numbers in inputs]
        batch = None
        # In this order shapes are alike, and sequences that share work are neighbours.
        for i in sorted(range(len(inputs)), key=lambda i: (widths[i], len(inputs[i]), inputs[i])):
            if batch and self._is_full(batch, widths[i]):
                yield batch
                batch = None
            if batch is None:
                batch = _SparseBatch({above: dict(numbering) for above, numbering in numberings.items()})
            numbers = self._number_layers(layer, inputs[i], batch.numberings, clean.numbers[readings[i].ids])
            read_numbers = [numbers[top][place] for place in readings[i].places]
            batch.members.append(i)
            batch.read_numbers += read_numbers
            missing = {number for number in read_numbers if number >= known_count} - batch.wanted
            if missing:
                batch.wanted |= missing
                batch.width = widths[i]
                batch.sequences.append(readings[i].ids[: len(inputs[i])])
                batch.numbers.append(numbers)
        if batch:
            yield batch

    def _is_full(self, batch: _SparseBatch, next_width: int) -> bool:
        enough, most = TOKENS_PER_BATCH[self.device.type]
        limit = most if next_width == batch.width else enough
        return len(batch.sequences) * next_width >= limit or len(batch.sequences) >= self.batch_size

    def _run_batch(self, clean: ReusablePass, batch: _SparseBatch, layer: int, top: int, new_vectors: Tensor) -> Tensor:
        """Return the vectors of layer `top` that a batch wants, in the order of their numbers."""
        if not batch.sequences:
            return new_vectors[:0]
        start = max(map(len, batch.sequences)) - batch.width
        grids = _grids(batch.numbers, left=start > 0)
        last = grids[top][:, start:]
        last[~np.isin(last, list(batch.wanted))] = UNUSED
        work = SparsePass(self, clean, grids, start)
        inputs = new_vectors[torch.from_numpy(work.slots[layer].numbers - len(clean.stream[layer]))]
        return work.run(batch.sequences, inputs)[top]

    def term_values(self, states: Tensor, terms: Sequence[Term], rows: Sequence[int]) -> Tensor:
        """Return the value of each term, which is read from its entry of `rows` in the last layer's `states`.

        A ratio of two tokens needs only their rows of the head.
        """
        ratios, by_vector = [], defaultdict(list)
        for i, term in enumerate(terms):
            if isinstance(term.token, int) and isinstance(term.against, int):
                ratios.append(i)
            else:
                by_vector[rows[i]].append(i)
        order, values = list(ratios), []
        if ratios:
            tokens = sorted({token for i in ratios for token in terms[i][1:] if isinstance(token, int)})
            # The normalizer cancels in a ratio, so these tokens can stand for the whole vocabulary.
            columns: dict[object, int] = {token: column for column, token in enumerate(tokens)}
            renumbered = [Term(terms[i].place, columns[terms[i].token], columns[terms[i].against]) for i in ratios]
            logits = self._logits(states[[rows[i] for i in ratios]], tokens)
            values.append(term_values(logits, renumbered, range(len(ratios))))
        vectors, size = list(by_vector), VECTORS_PER_BATCH[self.device.type]
        for start in range(0, len(vectors), size):
            some = vectors[start : start + size]
            own = {i: number for number, vector in enumerate(some) for i in by_vector[vector]}
            values.append(term_values(self._logits(states[some], None), [terms[i] for i in own], list(own.values())))
            order += own
        return sum_by_owner(torch.cat(values), order, len(terms))

    def _logits(self, states: Tensor, tokens: list[int] | None) -> Tensor:
        """Run only what follows the last block on `states` (vectors, width), for some tokens or else for all."""
        matrix = self.model.model.get_output_embeddings()

        def some_rows(_: Any, vectors: Tensor) -> Tensor:
            bias = None if matrix.bias is None else matrix.bias[tokens]
            return torch.nn.functional.linear(vectors, matrix.weight[tokens], bias)

        can_select = tokens and isinstance(matrix, torch.nn.Linear)
        hooks = {matrix: some_rows} if can_select else {}
        # Each vector stands as a sequence of one token, which every block gives as its output.
        with hooks_on(hooks), self.model.stepping(lambda *_: states[:, None]):
            logits = self.model.run(torch.zeros(len(states), 1, dtype=torch.int64)).logits[:, 0]
        return logits[:, tokens] if tokens and logits.shape[1] != len(tokens) else logits


def _number_patch(clean: ReusablePass, patch: Patch, inputs: list[list[int]]) -> Tensor:
    """Write the numbers of a patch's vectors into `inputs`, and return those vectors that the clean pass lacks."""
    known, is_trained = clean.stream[patch.layer], patch.vectors.requires_grad
    by_content = {} if is_trained else {content: number for number, content in enumerate(_contents(known))}
    new: list[int] = []
    for i, content in enumerate(_contents(patch.vectors)):
        # A vector that is being trained needs its own gradient, whatever its value.
        if is_trained or content not in by_content:
            by_content[content] = len(known) + len(new)
            new.append(i)
        inputs[patch.owners[i]][patch.places[i]] = by_content[content]
    return patch.vectors[new]


def _known_prefix(inputs: list[int], numbering: Numbering) -> int:
    """Return for how many first tokens a left-to-right block's outputs have numbers already."""
    previous = UNUSED
    for place, number in enumerate(inputs):
        if (previous, number) not in numbering:
            return place
        previous = numbering[previous, number]
    return len(inputs)


def _contents(vectors: Tensor) -> list[bytes]:
    return [vector.tobytes() for vector in vectors.detach().cpu().numpy()]


def _grids(sequences: list[SequenceNumbers], left: bool = False) -> dict[int, Numbers]:
    """Return each layer's numbers as an array (sequences, tokens), padded on the right or the left."""
    return {layer: _pad([numbers[layer] for numbers in sequences], left) for layer in sequences[0]}


def _pad(rows: Sequence[Sequence[int]], left: bool = False) -> Numbers:
    """Fill rows up to one length with UNUSED, on the right or the left."""
    grid = np.full((len(rows), max(map(len, rows))), UNUSED, dtype=np.int64)
    for i, row in enumerate(rows):
        start = grid.shape[1] - len(row) if left else 0
        grid[i, start : start + len(row)] = row
    return grid


# Running one batch through the model's own blocks


@dataclass
class VectorSources:
    """Says where the vector of each token of a batch comes from. The tokens are laid out in one row of slots."""

    # The distinct numbers whose vectors must be computed, in order, and the first slot that has each.
    numbers: Numbers
    first: Tensor
    # Every slot that has one of those numbers, and the index of its number among them.
    fresh: Tensor
    copies: Tensor
    # For each other slot, the number of its vector in the clean pass.
    known: Tensor
    # Whether every slot is computed, and in order, so that nothing need be moved.
    is_dense: bool

    @classmethod
    def plan(cls, numbers: Numbers, known_count: int, device: torch.device) -> "VectorSources":
        """Plan the slots that have these numbers, of which those below `known_count` need no work."""
        numbers = numbers.ravel()
        fresh = np.flatnonzero(numbers >= known_count)
        distinct, first, copies = np.unique(numbers[fresh], return_index=True, return_inverse=True)
        known = np.where(numbers < known_count, numbers.clip(0), 0)
        return cls(
            numbers=distinct,
            first=torch.from_numpy(fresh[first]).to(device),
            fresh=torch.from_numpy(fresh).to(device),
            copies=torch.from_numpy(copies).to(device),
            known=torch.from_numpy(known).to(device),
            is_dense=np.array_equal(distinct, numbers),
        )

    def take(self, vectors: Tensor) -> Tensor:
        """From the vectors of all slots, (slots, ...), take one for each number that is computed."""
        return vectors if self.is_dense else vectors.index_select(0, self.first)

    def fill(self, known: Tensor | None, computed: Tensor) -> Tensor:
        """Return the vectors of all slots, (slots, width). An unused slot gets any finite one."""
        if self.is_dense:
            return computed
        if known is None:
            return computed.index_select(0, torch.zeros_like(self.known).index_copy_(0, self.fresh, self.copies))
        if len(self.fresh) > len(self.first):
            return known.index_select(0, self.known).index_copy_(0, self.fresh, computed.index_select(0, self.copies))
        # No two slots share a computed vector, which saves a copy.
        return known.index_select(0, self.known).index_copy_(0, self.first, computed)


class SparsePass:
    """Runs one batch, from some layer up. With `fills_clean_pass`, what later passes can use again is kept in `clean`.

    Most of a block's work is in its parts, such as the MLP and the projections of attention. Those are run only on the
    tokens whose vectors are new, and the clean pass supplies the rest.

    `grids` has the numbers (sequences, tokens) of each of those layers. With a `start`, they are padded on the left,
    and the clean pass has the columns before it.
    """

    def __init__(
        self,
        runner: FastRunner,
        clean: ReusablePass,
        grids: dict[int, Numbers],
        start: int = 0,
        fills_clean_pass: bool = False,
    ) -> None:
        self.runner, self.model, self.clean, self.grids, self.start = runner, runner.model, clean, grids, start
        self.is_clean_pass = fills_clean_pass
        self.lowest, self.highest = min(grids), max(grids)
        self.shape = grids[self.lowest][:, start:].shape
        self.slots = {layer: self._plan(layer, grid[:, start:]) for layer, grid in grids.items()}
        self.computed: States = {}
        self.sublayers: dict[str, States] = {}
        # The index of the block that is running, which is also the layer that it reads.
        self.block = self.lowest

    def run(self, sequences: list[Ids], inputs: Tensor, sublayers: Sequence[str] = ()) -> States:
        """Return the new vectors of each layer, given those of the lowest.

        A clean pass can also keep the outputs of some `sublayers`, in the attribute of that name.
        """
        self.computed = {self.lowest: inputs}
        if self.lowest == self.highest:
            return self.computed
        options: dict[str, Any] = {}
        if self.runner.keeps_keys:
            # The argument's name differs between releases of transformers.
            name = "cache" if "cache" in inspect.signature(self.model.model.forward).parameters else "past_key_values"
            options = {name: _KnownKeys(self), "use_cache": True}
        hooks = {part.module: partial(self._run_part, index) for index, part in enumerate(self.runner.parts)}
        with hooks_on(hooks), self.model.stepping(self._run_block), ExitStack() as keeping:
            for site in set(sublayers):
                self.sublayers[site] = {}
                for layer in self.model.layers_of(site):
                    keeping.enter_context(self.model.patching(site, layer, partial(self._keep, site, layer)))
            self.runner.run_padded(sequences, self.start, **options)
        return self.computed

    def join_keys(self, new: list[Tensor]) -> list[Tensor]:
        """Put the known keys and values before those of the batch's tokens, each (sequences, heads, tokens, size)."""
        if self.is_clean_pass:
            outputs = self.slots[self.block + 1]
            self.clean.keys[self.block] = [outputs.take(each.transpose(1, 2).flatten(0, 1)).clone() for each in new]
        if not self.start:
            return new
        numbers = torch.from_numpy(self.grids[self.block + 1][:, : self.start].clip(0).flatten()).to(self.model.device)
        known = (each.index_select(0, numbers).unflatten(0, (-1, self.start)) for each in self.clean.keys[self.block])
        return [torch.cat([before.transpose(1, 2), own], dim=2) for before, own in zip(known, new, strict=True)]

    def _keep(self, site: str, layer: int, vectors: Tensor) -> Tensor:
        assert vectors.shape[:2] == self.shape, "the site is inside a part"
        self.sublayers[site][layer] = self.slots[layer].take(vectors.flatten(0, 1)).clone()
        return vectors

    def _plan(self, layer: int, numbers: Numbers) -> VectorSources:
        return VectorSources.plan(numbers, len(self.clean.stream.get(layer, ())), self.runner.device)

    def _run_block(self, block: int, vectors: Tensor, run: Edit) -> Tensor:
        """Stand in for a block. Its real input comes from `computed` and the clean pass, so `vectors` is passed on."""
        if block >= self.lowest:
            self.block, outputs = block, self.slots[block + 1]
            # A part that no other token reads is needed only where the block's output is.
            inputs = self.grids[block][:, self.start :].flatten()
            needed = np.full_like(inputs, UNUSED)
            first = outputs.first.cpu().numpy()
            needed[first] = inputs[first]
            self.needed_inputs = self._plan(block, needed)
            # The copy is for blocks that work in place.
            tokens = self.slots[block].fill(self.clean.stream.get(block), self.computed[block]).clone()
            self.computed[block + 1] = outputs.take(run(tokens.unflatten(0, self.shape)).flatten(0, 1))
        if block == self.highest - 1:
            raise StopPass
        return vectors

    def _run_part(self, index: int, forward: Callable[..., Any], tokens: Any, *rest: Any, **options: Any) -> Any:
        """Stand in for a part, and run it on just the tokens whose output is new and needed."""
        if tokens.shape[:-1] != self.shape:
            return forward(tokens, *rest, **options)
        part, key = self.runner.parts[index], (self.block, index)
        if not part.is_local:
            slots = self.slots[self.block + 1]
        elif part.is_shared:
            slots = self.slots[self.block]
        else:
            slots = self.needed_inputs
        known = None if self.is_clean_pass else self.clean.part_outputs.get(key)
        if known is not None and len(slots.first) == 0:
            output = known[:0]
        else:
            output = forward(slots.take(tokens.flatten(0, 1))[None])[0]
        if part.is_local and self.is_clean_pass:
            self.clean.part_outputs[key] = output.clone()
        return slots.fill(known, output).unflatten(0, self.shape)


class _KnownKeys(DynamicCache):
    """The clean pass's keys and values, which the model takes for the cache of a text that it is continuing."""

    def __init__(self, owner: SparsePass) -> None:
        super().__init__()
        self.owner = owner

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> Any:
        return self.owner.join_keys([key_states, value_states])

    def get_seq_length(self, *_: Any, **__: Any) -> int:
        return self.owner.start

    def get_mask_sizes(self, *_: Any, **__: Any) -> tuple[int, int]:
        return self.owner.start + self.owner.shape[1], 0


def find_parts(blocks: list[Call]) -> list[TokenwiseModule]:
    """Find the largest token-wise modules with a weight matrix. Those of one name are tried once for all blocks."""
    tried: dict[tuple[str, type], TokenwiseModule | None] = {}
    parts = {}
    for block in blocks:
        covered: set[nn.Module] = set()
        for name, module in block.module.named_modules():
            if not name or module in covered or all(weight.ndim < 2 for weight in module.parameters()):
                continue
            key = name, type(module)
            if key not in tried:
                tried[key] = _try_part(block, module)
            if part := tried[key]:
                parts[module] = part._replace(module=module)
                covered.update(module.modules())
    return list(parts.values())


def _try_part(block: Call, module: nn.Module) -> TokenwiseModule | None:
    """Describe a module of a block if it is a part. A NaN in the first token shows what reaches the other tokens."""
    inputs = block.input_vectors

    def spoil(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        output = forward(*args, **kwargs)
        return with_nan(output) if are_token_vectors(output, inputs.shape) else output

    def maps_vectors(call: Call) -> bool:
        has_one_input = len(call.args) == 1 and not call.kwargs
        return has_one_input and all(are_token_vectors(each, inputs.shape) for each in (call.args[0], call.output))

    def calls_on(vectors: Tensor) -> list[Call]:
        with recording([module]) as calls:
            block.rerun(vectors.clone())
        return [call for call in calls if maps_vectors(call)]

    calls = calls_on(inputs)
    if len(calls) != 1:
        return None
    if not passes_trial(lambda: nearly_equal(calls[0].output[:, -1:], module(calls[0].args[0][:, -1:]))):
        return None
    is_local = all(call.args[0][:, 1:].isfinite().all() for call in calls_on(with_nan(inputs)))
    with hooks_on({module: spoil}):
        is_shared = not block.rerun(inputs.clone())[:, 1:].isfinite().all()
    if is_shared and not is_local:
        return None
    return TokenwiseModule(module, is_local, is_shared)
