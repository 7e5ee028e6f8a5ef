"""Run only some of a model: its embeddings, some of its blocks, or its head."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from neighborprobe.interventions.blocks import Call, input_of, output_of, with_input, with_output, wrapped
from neighborprobe.interventions.numbering import UNUSED, padded
from neighborprobe.interventions.passes import Ids, Read, log_ratios, sum_into

# Each of these holds logits for the whole vocabulary.
READS_PER_BATCH = 256
# Given a block's index, its input and a function that runs it, this gives its output.
Step = Callable[[int, Tensor, Callable[[Tensor], Tensor]], Tensor]


class Done(Exception):
    """Raised by a step that needs no more of the model."""


class Stepper:
    """The model's own code still makes the masks and positions, and does whatever follows the last block."""

    def __init__(self, model: Any, blocks: list[Call]) -> None:
        self.model, self.blocks = model, blocks

    def call(self, sequences: list[Ids], step: Step, start: int = 0, **options: Any) -> Any:
        """Call the model with `step` in place of each block.

        With a `start`, the sequences are padded on the left, as for generation, and shown from that column on.
        """
        indices = itertools.count()

        def replace_block(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            def run_block(hidden: Tensor) -> Tensor:
                own_args, own_kwargs = with_input(args, kwargs, hidden)
                return output_of(forward(*own_args, **own_kwargs))

            index = next(indices)
            return with_output(self.blocks[index].output, step(index, input_of(args, kwargs), run_block))

        ids = torch.from_numpy(padded(sequences, left=start > 0)).to(self.model.device)
        mask = (ids != UNUSED).long()
        if start:
            options["position_ids"] = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, start:]
        with wrapped({block.module: replace_block for block in self.blocks}), suppress(Done):
            return self.model(input_ids=ids[:, start:].clamp(min=0), attention_mask=mask, **options)

    def embed(self, sequences: list[Ids]) -> Tensor:
        """Layer 0, (sequences, tokens, width)."""
        found = []

        def step(index: int, hidden: Tensor, run_block: Any) -> Tensor:
            found.append(hidden)
            raise Done

        self.call(sequences, step)
        return found[0]

    def answer(self, states: Tensor, reads: Sequence[Read]) -> Tensor:
        """Each read's value from its last-layer vector. A ratio of two tokens needs only their rows of the head."""
        ratios = [i for i, read in enumerate(reads) if None not in read]
        others = [i for i, read in enumerate(reads) if None in read]
        tokens = sorted({token for i in ratios for token in reads[i][1:] if token is not None})
        groups: list[tuple[list[int], list[int] | None]] = [(ratios, tokens)] if ratios else []
        groups += [(others[start : start + READS_PER_BATCH], None) for start in range(0, len(others), READS_PER_BATCH)]
        values = [log_ratios(self._head(states[some], own), [reads[i] for i in some], own) for some, own in groups]
        return sum_into(len(reads), ratios + others, torch.cat(values))

    def _head(self, states: Tensor, tokens: list[int] | None) -> Tensor:
        """The logits of `tokens`, or of all, with each vector as a sequence of its own."""
        matrix = self.model.get_output_embeddings()

        def some_rows(_: Any, hidden: Tensor) -> Tensor:
            bias = None if matrix.bias is None else matrix.bias[tokens]
            return torch.nn.functional.linear(hidden, matrix.weight[tokens], bias)

        with wrapped({matrix: some_rows} if tokens and isinstance(matrix, torch.nn.Linear) else {}):
            logits = self.call([(0,)] * len(states), lambda *_: states[:, None]).logits[:, 0]
        return logits[:, tokens] if tokens and logits.shape[1] != len(tokens) else logits
