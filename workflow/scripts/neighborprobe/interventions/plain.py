"""Whole forward passes with ordinary hooks: right for any model, and the measure of the fast path."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from neighborprobe.encoders.splitting import input_device
from neighborprobe.interventions.blocks import Call, input_of, output_of, with_input, with_output
from neighborprobe.interventions.passes import CleanPass, Ids, Patch, Question, log_ratios, sum_into

# Each token of a batch gets logits for the whole vocabulary.
TOKENS_PER_BATCH = {"cpu": 512, "cuda": 2048}
Edit = Callable[[int, Tensor], Tensor]


class PlainRunner:
    """Without `blocks` it can still score questions, but neither keep nor patch a vector.

    Vectors and scores are on `device`, wherever the blocks of a split model are.
    """

    def __init__(self, model: Any, blocks: list[Call], batch_size: int, device: torch.device | None = None) -> None:
        self.model, self.blocks, self.batch_size = model, blocks, batch_size
        self._input_device = input_device(model)
        self.device = device or self._input_device

    def reaches(self, layer: int, place: int, question: Question) -> bool:
        return True

    def read(self, sequences: list[Ids]) -> CleanPass:
        if not self.blocks:
            return CleanPass([], {})
        kept: list[list[Tensor]] = [[] for _ in range(len(self.blocks) + 1)]

        def keep(layer: int, hidden: Tensor) -> Tensor:
            kept[layer].append(hidden.flatten(0, 1).to(self.device, copy=True))
            return hidden

        numbers: dict[tuple[int, ...], Any] = {}
        counter = itertools.count()
        for batch in self._batches(sequences):
            self._logits([sequences[i] for i in batch], keep)
            numbers |= {sequences[i]: [[next(counter) for _ in sequences[i]]] * len(kept) for i in batch}
        return CleanPass([torch.cat(each) for each in kept], numbers)

    def score(self, clean: CleanPass, questions: list[Question], patch: Patch | None = None) -> Tensor:
        owners, values = [], []
        for batch in self._batches([each.ids for each in questions]):
            edit = partial(_apply, patch, batch) if patch else None
            logits = self._logits([questions[i].ids for i in batch], edit)
            members, reads = zip(*((n, read) for n, i in enumerate(batch) for read in questions[i].reads), strict=True)
            values.append(log_ratios(logits[members, [read.place for read in reads]], reads))
            owners += [batch[n] for n in members]
        return sum_into(len(questions), owners, torch.cat(values).to(self.device))

    def _batches(self, sequences: list[Ids]) -> Iterator[list[int]]:
        """Sequences of equal length need no padding."""
        order = sorted(range(len(sequences)), key=lambda i: len(sequences[i]))
        for length, group in itertools.groupby(order, key=lambda i: len(sequences[i])):
            size = min(self.batch_size, max(1, TOKENS_PER_BATCH[self.device.type] // length))
            while batch := list(itertools.islice(group, size)):
                yield batch

    def _logits(self, sequences: list[Ids], edit: Edit | None) -> Tensor:
        ids = torch.tensor(sequences, device=self._input_device)
        with self._hooks(edit) if edit else ExitStack():
            return self.model(input_ids=ids, attention_mask=torch.ones_like(ids)).logits

    def _hooks(self, edit: Edit) -> ExitStack:
        # Calls are counted, since a model may use one block for several layers.
        done = 0

        def before(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            return None if done else with_input(args, kwargs, edit(0, input_of(args, kwargs)))

        def after(_: nn.Module, args: tuple[Any, ...], output: Any) -> Any:
            nonlocal done
            done += 1
            return with_output(output, edit(done, output_of(output)))

        hooks = ExitStack()
        hooks.enter_context(self.blocks[0].module.register_forward_pre_hook(before, with_kwargs=True))
        for module in {block.module for block in self.blocks}:
            hooks.enter_context(module.register_forward_hook(after))
        return hooks


def _apply(patch: Patch, batch: list[int], layer: int, hidden: Tensor) -> Tensor:
    if layer != patch.layer:
        return hidden
    hidden = hidden.clone()
    hidden[range(len(batch)), [patch.places[i] for i in batch]] = patch.vectors[batch].to(hidden.device)
    return hidden
