"""Encoders that come from a transformers model: its hidden states, or its table of input embeddings."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neighborprobe.encoders.base import Batch, Context
from neighborprobe.encoders.batching import TREE_SIZE, Vectors, pool, run_as_trees, run_by_length, run_spread_out
from neighborprobe.encoders.blanks import predicts
from neighborprobe.encoders.foresight import FOR_ONE_TABLE
from neighborprobe.encoders.hardware import choose_device, choose_precision
from neighborprobe.encoders.hidden_states import Network, States, agree, holds
from neighborprobe.encoders.observation import Observation, Unfit, require_a_state_a_token
from neighborprobe.encoders.pieces import Aligner, Tokenized
from neighborprobe.encoders.pretrained import Pretrained, first_line
from neighborprobe.encoders.splitting import choose_device_map
from neighborprobe.errors import InputError
from neighborprobe.formats.sentences import Sentences

logger = logging.getLogger(__name__)

# Enough for full-rate matrix products; on a CPU, more only spills the cache.
TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 16384}
SENTENCES_PER_BATCH = 2048
SHARING = "Computing shared prefixes once"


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

    def _require_embeddings(self, sentences: Sentences, tokenized: list[Tokenized], table: Tensor | None) -> None:
        """A token may have been added to the tokenizer alone."""
        for each in tokenized:
            if table is not None and max(each.ids) >= len(table):
                raise InputError(
                    f"{sentences.place(each.row)}: {self.folder} has no embedding for its tokenizer's token "
                    f"{self.tokenizer.decode([max(each.ids)])!r}. Save the tokenizer that the model was trained with."
                )

    def _refusal(self, cause: object) -> InputError:
        return InputError(f"{self.folder} ({self.config.model_type}) cannot be probed: {cause}. Use another model.")


def _input_table(model: Any) -> Tensor | None:
    try:
        return model.get_input_embeddings().weight.detach()
    except (NotImplementedError, AttributeError):
        return None


class InputEmbeddingEncoder(_PretrainedEncoder):
    precision = "float32"
    uses_all_weights = False
    why_float32 = FOR_ONE_TABLE

    def __init__(
        self, model: str, pooling: str = "last", trust_remote_code: bool = False, random_seed: int | None = None
    ) -> None:
        super().__init__(model, trust_remote_code, random_seed)
        self.aligner = Aligner(self.tokenizer, pooling=pooling)
        self.layers = [0]

    @cached_property
    def table(self) -> Tensor:
        table = _input_table(self.load_model(self.precision))
        if table is None or table.ndim != 2:
            raise self._refusal("it has no table of input embeddings")
        return table

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def check(self, sentences: Sentences) -> None:
        self._require_embeddings(sentences, self.tokenize(sentences), self.table)

    def embed(self, sentences: Sentences, layers: list[int]) -> Iterator[Batch]:
        tokenized = self.tokenize(sentences)
        self._require_embeddings(sentences, tokenized, self.table)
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
        device_map: str | None = None,
    ) -> None:
        super().__init__(model, trust_remote_code, random_seed)
        shape = self.config.get_text_config()
        if not all(isinstance(getattr(shape, key, None), int) for key in ("num_hidden_layers", "hidden_size")):
            raise self._refusal("its config does not describe one stack of blocks")
        self.aligner = Aligner(
            self.tokenizer,
            pooling=pooling,
            special_tokens=special_tokens,
            bos_token=bos_token,
            alignment=alignment,
            max_tokens=self.max_tokens,
        )
        self.device = choose_device(device)
        self.device_map = choose_device_map(device_map, self.device)
        self.precision = choose_precision(precision, self.device)
        self.batch_size = batch_size or SENTENCES_PER_BATCH
        self.layers = list(range(shape.num_hidden_layers + 1))
        self.width: int = shape.hidden_size
        self._longest_run = 0
        self._tree_is_right: dict[int, bool] = {}  # by the length of the longest sentence

    @cached_property
    def network(self) -> Network:
        with self._running():
            network = Network(self.load_model(self.precision))
        # A network that was freed and is loaded again is not observed again.
        network.reports_embeddings = "observation" not in vars(self) or self.observation.reports_embeddings
        return network

    @cached_property
    def observation(self) -> Observation:
        with self._running():
            return Observation(self.network, self.aligner)

    @property
    def context(self) -> Context:
        return self.observation.context

    def width_of(self, layer: int) -> int:
        if layer == 0 and not self.observation.has_plain_embeddings:
            raise InputError(
                f"Layer 0 of {self.folder} ({self.config.model_type}) already depends on other words, so it is no "
                "context-free baseline. List `layers` from 1 on, and use `kind: input_embeddings` in place of `layer0`."
            )
        return self.observation.widths[layer]

    @cached_property
    def stops_early(self) -> bool:
        batches = self._by_length(self.observation.trial, self.network.short_pass, self.layers)
        return holds(lambda: self._passes_trial(batches), "Stopping after the last probed layer")

    @cached_property
    def shares_prefixes(self) -> bool:
        if self.context != "left":
            logger.info(f"{SHARING} is off: the model sees later words.")
            return False
        return holds(lambda: self._passes_trial(self._as_trees(self.observation.trial, self.layers)), SHARING)

    def _passes_trial(self, batches: Iterator[Vectors]) -> bool:
        states = self.observation.states
        return all(agree(states[n][rows], found[n]) for rows, found in batches for n in self.layers)

    def _fits_a_tree(self, length: int) -> bool:
        """The trial sentences are too short to show an attention window, which a tree overrides or shifts."""
        if length > TREE_SIZE:
            logger.info(f"{SHARING} is off: a sentence has more than {TREE_SIZE} tokens.")
            return False

        def is_right() -> bool:
            ids = self.observation.sentence_of(length)
            found = run_spread_out(ids, partial(self._run, self.network.tree_pass, self.layers))
            plain = self._run(self.network.full_pass, self.layers, torch.tensor([ids]))
            return all(agree(plain[layer], found[layer]) for layer in self.layers)

        # The verdict owes nothing to earlier tables, so a job that is resumed computes the same way.
        if length not in self._tree_is_right:
            self._tree_is_right[length] = holds(is_right, SHARING)
        return self._tree_is_right[length]

    def check(self, sentences: Sentences) -> None:
        self._checked(sentences)

    def _checked(self, sentences: Sentences) -> list[Tokenized]:
        tokenized = self.tokenize(sentences)
        self._longest_run = max(self._longest_run, len(self.observation.trial[0].ids))
        self._require_embeddings(sentences, tokenized, _input_table(self.network.model))
        # A config may promise more than the model reads: RoBERTa's 514 positions hold 512 tokens.
        longest = max(tokenized, key=lambda each: len(each.ids))
        if len(longest.ids) > self._longest_run:
            with self._running(f"{sentences.place(longest.row)} has {len(longest.ids)} tokens"):
                self._run(self.network.full_pass, self.layers, torch.tensor([longest.ids]))[0].cpu()
            self._longest_run = len(longest.ids)
        return tokenized

    def embed(self, sentences: Sentences, layers: list[int]) -> Iterator[Batch]:
        tokenized = self._checked(sentences)
        for layer in layers:
            self.width_of(layer)
        with self._running():
            if self.shares_prefixes and self._fits_a_tree(max(len(each.ids) for each in tokenized)):
                batches = self._as_trees(tokenized, layers)
            else:
                forward = self.network.short_pass if self.stops_early else self.network.full_pass
                batches = self._by_length(tokenized, forward, layers)
            for rows, vectors in batches:
                yield Batch(np.array(rows), {layer: vectors[layer].cpu().numpy() for layer in layers})

    @contextmanager
    def _running(self, long_sentence: str | None = None) -> Iterator[None]:
        """Turn whatever the model's code raises into a message."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            if long_sentence:
                raise InputError(
                    f"{long_sentence}, more than {self.folder} can run ({first_line(error)}). Shorten it."
                ) from error
            if isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error):
                raise InputError(
                    f"Out of {self.device.type} memory. In the encoder's definition, lower `batch_size` (now at most "
                    f"{self.batch_size} sentences) or set `precision: bfloat16`; or choose another `device`."
                ) from error
            cause = error if isinstance(error, Unfit) else f"it fails on plain text ({first_line(error)})"
            raise self._refusal(cause) from error

    def _by_length(self, sentences: list[Tokenized], forward: Any, layers: list[int]) -> Iterator[Vectors]:
        return run_by_length(sentences, partial(self._run, forward, layers), *self._limits)

    def _as_trees(self, sentences: list[Tokenized], layers: list[int]) -> Iterator[Vectors]:
        return run_as_trees(sentences, partial(self._run, self.network.tree_pass, layers), *self._limits)

    @property
    def _limits(self) -> tuple[int, int]:
        return self.batch_size, TOKENS_PER_BATCH[self.device.type]

    def _run(self, forward: Any, layers: list[int], *inputs: Tensor) -> States:
        return require_a_state_a_token(forward(*(each.to(self.network.device) for each in inputs), layers), inputs[0])
