"""Encoders that come from a transformers model: its hidden states, or its table of input embeddings."""

from collections.abc import Iterator
from functools import cached_property, partial
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neighborprobe.encoders.base import Batch, Context
from neighborprobe.encoders.batching import TREE_SIZE, Vectors, pool, run_as_trees, run_by_length
from neighborprobe.encoders.blanks import predicts
from neighborprobe.encoders.hardware import choose_device, choose_precision
from neighborprobe.encoders.hidden_states import Network, States, agree, holds
from neighborprobe.encoders.pieces import Aligner, Tokenized
from neighborprobe.encoders.pretrained import Pretrained
from neighborprobe.errors import InputError
from neighborprobe.formats.sentences import Sentences

# Enough for full-rate matrix products; on a CPU, more only spills the cache.
TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 16384}
SENTENCES_PER_BATCH = 2048


class _PretrainedEncoder(Pretrained):
    aligner: Aligner

    @property
    def context(self) -> Context:
        return "none"

    def tokenize(self, sentences: Sentences) -> list[Tokenized]:
        """The model's inputs, for its vectors and for its answers alike."""
        return (
            self.aligner.tokenize(sentences, self.context) if predicts(sentences) else self.aligner.tokenize(sentences)
        )

    def count_pieces(self, words: list[str]) -> list[int]:
        return [len(ids) for ids in self.aligner.piece_ids(words)]

    def merged_words(self, words: list[str]) -> list[list[str]]:
        return self.aligner.merged_words(words)

    def check(self, sentences: Sentences) -> None:
        self.tokenize(sentences)


class InputEmbeddingEncoder(_PretrainedEncoder):
    precision = "float32"

    def __init__(
        self, model: str, pooling: str = "last", trust_remote_code: bool = False, random_seed: int | None = None
    ) -> None:
        super().__init__(model, trust_remote_code, random_seed)
        self.aligner = Aligner(self.tokenizer, pooling=pooling)
        self.layers = [0]

    @cached_property
    def table(self) -> Tensor:
        return self.load_model(self.precision).get_input_embeddings().weight.detach()

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def embed(self, sentences: Sentences, layers: list[int]) -> Iterator[Batch]:
        tokenized = self.tokenize(sentences)
        for start in range(0, len(tokenized), SENTENCES_PER_BATCH):
            batch = tokenized[start : start + SENTENCES_PER_BATCH]
            ids = [[[each.ids[place] for place in bag] for bag in each.places] for each in batch]
            yield Batch(np.array([each.row for each in batch]), {0: pool(self.table, ids).numpy()})


class TransformerEncoder(_PretrainedEncoder):
    def __init__(
        self,
        model: str,
        *,
        pooling: str = "last",
        special_tokens: bool = True,
        bos_token: bool = False,
        alignment: str = "offsets",
        precision: str = "float32",
        batch_size: int | None = None,
        trust_remote_code: bool = False,
        random_seed: int | None = None,
        device: str = "auto",
    ) -> None:
        super().__init__(model, trust_remote_code, random_seed)
        shape = self.config.get_text_config()
        self.aligner = Aligner(
            self.tokenizer,
            pooling=pooling,
            special_tokens=special_tokens,
            bos_token=bos_token,
            alignment=alignment,
            max_tokens=self.max_tokens,
        )
        self.device = choose_device(device)
        self.precision = choose_precision(precision, self.device)
        self.batch_size = batch_size or SENTENCES_PER_BATCH
        self.layers = list(range(shape.num_hidden_layers + 1))
        self.width: int = shape.hidden_size

    @cached_property
    def network(self) -> Network:
        return Network(self.load_model(self.precision).to(self.device))

    @cached_property
    def _trial(self) -> list[Tokenized]:
        """Sentences that share some first tokens, on which the model's behaviour is observed."""
        texts = ["the old man saw it", "the old dog ran off", "the cat sat on me"]
        encoded = [each.ids for each in self.aligner.encode(texts)]
        length = min(map(len, encoded))
        return [Tokenized(tuple(ids[:length]), [[i] for i in range(length)], row) for row, ids in enumerate(encoded)]

    @cached_property
    def _trial_states(self) -> States:
        return self.network.full_pass(torch.tensor([each.ids for each in self._trial], device=self.device), self.layers)

    @cached_property
    def context(self) -> Context:
        """Observed, since a config does not reliably tell: do later words change the tokens before them?"""
        # The first token alone will not do: in some models it moves hardly more than bfloat16 rounds.
        shared = len(commonprefix([self._trial[0].ids, self._trial[1].ids]))
        unchanged = all(agree(states[0, :shared], states[1, :shared]) for states in self._trial_states.values())
        return "left" if unchanged else "both"

    @cached_property
    def stops_early(self) -> bool:
        return holds(lambda: self._passes_trial(self._by_length(self._trial, self.network.short_pass, self.layers)))

    @cached_property
    def shares_prefixes(self) -> bool:
        # A tree's mask would override an attention window shorter than a sentence.
        unwindowed = (getattr(self.config, "sliding_window", None) or TREE_SIZE) >= TREE_SIZE
        fits = (self.aligner.max_tokens or TREE_SIZE) >= TREE_SIZE
        suited = self.context == "left" and unwindowed and fits
        return suited and holds(lambda: self._passes_trial(self._as_trees(self._trial, self.layers)))

    def _passes_trial(self, batches: Iterator[Vectors]) -> bool:
        return all(agree(self._trial_states[n][rows], found[n]) for rows, found in batches for n in self.layers)

    def embed(self, sentences: Sentences, layers: list[int]) -> Iterator[Batch]:
        tokenized = self.tokenize(sentences)
        try:
            if self.shares_prefixes and max(len(each.ids) for each in tokenized) <= TREE_SIZE:
                batches = self._as_trees(tokenized, layers)
            else:
                forward = self.network.short_pass if self.stops_early else self.network.full_pass
                batches = self._by_length(tokenized, forward, layers)
            for rows, vectors in batches:
                yield Batch(np.array(rows), {layer: vectors[layer].cpu().numpy() for layer in layers})
        except (RuntimeError, MemoryError) as error:
            if isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error):
                raise InputError(
                    f"Out of {self.device.type} memory. In the encoder's definition, lower `batch_size` (now at most "
                    f"{self.batch_size} sentences) or set `precision: bfloat16`; or choose another `device`."
                ) from error
            raise

    def _by_length(self, sentences: list[Tokenized], forward: Any, layers: list[int]) -> Iterator[Vectors]:
        return run_by_length(sentences, partial(self._run, forward, layers), *self._limits)

    def _as_trees(self, sentences: list[Tokenized], layers: list[int]) -> Iterator[Vectors]:
        return run_as_trees(sentences, partial(self._run, self.network.tree_pass, layers), *self._limits)

    @property
    def _limits(self) -> tuple[int, int]:
        return self.batch_size, TOKENS_PER_BATCH[self.device.type]

    def _run(self, forward: Any, layers: list[int], *inputs: Tensor) -> States:
        return dict(forward(*(each.to(self.device) for each in inputs), layers))
