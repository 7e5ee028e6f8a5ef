"""Encoders that come from a transformers model: its hidden states, or its table of input embeddings."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neighborprobe.encoders.alignment import Aligner, BosToken, Encoding, Tokenized
from neighborprobe.encoders.base import Batch, Context
from neighborprobe.encoders.batching import (
    TREE_SIZE,
    BatchLimits,
    BatchVectors,
    pool,
    run_as_trees,
    run_by_length,
    run_spread_out,
)
from neighborprobe.encoders.devices import choose_device, choose_precision
from neighborprobe.encoders.hooked_model import (
    RESIDUAL,
    HookedModel,
    States,
    are_token_vectors,
    hooks_on,
    nearly_equal,
    passes_trial,
)
from neighborprobe.encoders.loading import Pretrained, choose_device_map, first_line
from neighborprobe.encoders.memory import FOR_ONE_TABLE
from neighborprobe.encoders.prompts import predicts, whole_texts
from neighborprobe.errors import InputError
from neighborprobe.storage.sentences import Sentences
from neighborprobe.storage.spelling import fold_case

logger = logging.getLogger(__name__)

# Enough for full-rate matrix products; on a CPU, more only spills the cache.
TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 16384}
SENTENCES_PER_BATCH = 2048
SHARING = "Computing shared prefixes once"

# A config does not reliably tell what a model does, so the model is observed on trial sentences.
TRIAL_WORDS = "the old man saw it dog ran off cat on me"
# Indices into those words. The second sentence starts as the first, and the third has "man" among other words.
TRIAL_SENTENCES = ((0, 1, 2, 3, 4), (0, 1, 5, 6, 7), (0, 8, 2, 9, 10), (0, 1, 2, 3, 4))


class Trial:
    """The trial sentences in a model's tokens. Each has `start` special tokens, and then a token for each word."""

    def __init__(self, aligner: Aligner) -> None:
        (frame,) = aligner.encode([TRIAL_WORDS])
        # A vocabulary without English words must still give sentences that differ.
        size = len(aligner.tokenizer)
        candidates = dict.fromkeys([*frame.ids, *range(0, size, max(1, size // 50))])
        unusable = {*aligner.tokenizer.all_special_ids, *aligner.finder.spaces}
        usable = [token for token in candidates if token not in unusable]
        self._words = list(islice(cycle(usable), len(TRIAL_WORDS.split())))
        self.start = frame.own.start
        opening, closing = frame.ids[: self.start], frame.ids[frame.own.stop :]
        self.sentences = [(*opening, *(self._words[i] for i in words), *closing) for words in TRIAL_SENTENCES]

    def sentence_of(self, length: int) -> list[int]:
        return list(islice(chain(self.sentences[0][: self.start], cycle(self._words)), length))

    def tokenized(self) -> list[Tokenized]:
        """Return the sentences with every token as a probed word."""
        return [Tokenized(ids, [[i] for i in range(len(ids))], row) for row, ids in enumerate(self.sentences)]

    def ignores_later_words(self, state: Tensor) -> bool:
        """Tell this of a layer, from its vectors (sentences, tokens, width) of the trial sentences."""
        # The first token alone will not do: in some models it moves hardly more than bfloat16 rounds.
        return nearly_equal(state[0, : self.start + 2], state[1, : self.start + 2])

    def ignores_other_words(self, state: Tensor) -> bool:
        second, third = self.start + 1, self.start + 2
        return nearly_equal(state[0, second], state[1, second]) and nearly_equal(state[0, third], state[2, third])


class TrialResult(NamedTuple):
    """What a model was seen to do on the trial sentences."""

    # Its hidden states in every layer, against which the short cuts are checked.
    states: States
    context: Context
    # Whether layer 0 owes nothing to other words.
    has_plain_embeddings: bool
    # Whether its own `hidden_states` start at layer 0. Those of RWKV and Mamba start after the first block.
    reports_embeddings: bool


class NoWordVectorsError(Exception):
    """A model's states are no vectors of words. The message says why."""


class _PretrainedEncoder(Pretrained):
    """What the two kinds of encoder share: all that the tokenizer does."""

    aligner: Aligner

    @property
    def context(self) -> Context:
        return "none"

    def tokenize(self, sentences: Sentences) -> list[Tokenized]:
        """Return the model's inputs, which are the same for its vectors and for its answers."""
        if predicts(sentences):
            return self.aligner.tokenize(sentences, self.context)
        # The context is not asked for, since finding it loads the model.
        return self.aligner.tokenize(sentences)

    def count_pieces(self, words: list[str]) -> list[int]:
        return [len(ids) for ids in self.aligner.piece_ids(words)]

    def merged_words(self, words: list[str]) -> list[list[str]]:
        spellings: dict[tuple[int, ...], dict[str, str]] = defaultdict(dict)
        for word, ids in zip(words, self.aligner.piece_ids(words), strict=True):
            spellings[ids][fold_case(word)] = word
        return [sorted(same.values()) for ids, same in spellings.items() if ids and len(same) > 1]

    def _require_embeddings(self, sentences: Sentences, tokenized: list[Tokenized], table: Tensor | None) -> None:
        """Refuse a token that was added to the tokenizer alone."""
        for each in tokenized:
            if table is not None and max(each.ids, default=0) >= len(table):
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
    """A model's table of input embeddings, as a baseline that knows nothing of a word's neighbours."""

    precision = "float32"
    uses_all_weights = False
    why_float32 = FOR_ONE_TABLE

    def __init__(
        self, model: str, pooling: str = "last", trust_remote_code: bool = False, random_seed: int | None = None
    ) -> None:
        super().__init__(model, trust_remote_code, random_seed)
        config_bos = getattr(self.config.get_text_config(), "bos_token_id", None)
        self.aligner = Aligner(self.tokenizer, pooling=pooling, config_bos=config_bos)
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
            ids = [[[each.ids[place] for place in pieces] for pieces in each.places] for each in batch]
            yield Batch(np.array([each.row for each in batch]), {0: pool(self.table, ids).numpy()})


class TransformerEncoder(_PretrainedEncoder):
    """A model's hidden states. A layer is the residual stream, but the last has passed the model's final norm.

    It takes two short cuts, each only after it has given the model's own `hidden_states` on trial: a pass stops after
    the last layer that is asked for, and a left-to-right model computes a prefix once for all sentences that share it.
    """

    def __init__(
        self,
        model: str,
        *,
        pooling: str = "last",
        special_tokens: bool = True,
        bos_token: BosToken = "auto",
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
            config_bos=getattr(shape, "bos_token_id", None),
        )
        self.device = choose_device(device)
        self.device_map = choose_device_map(device_map, self.device)
        self.precision = choose_precision(precision, self.device)
        self.batch_size = batch_size or SENTENCES_PER_BATCH
        self._limits = BatchLimits(self.batch_size, TOKENS_PER_BATCH[self.device.type])
        self.layers = list(range(shape.num_hidden_layers + 1))
        self.width: int = shape.hidden_size
        self._longest_run = 0
        self._tree_is_right: dict[int, bool] = {}  # by the length of the longest sentence

    @cached_property
    def trial(self) -> Trial:
        with self._running():
            return Trial(self.aligner)

    @cached_property
    def hooked_model(self) -> HookedModel:
        """The model without an output head, loaded when it is first needed."""
        with self._running():
            return HookedModel(self.load_model(self.precision), self.trial.sentences[0])

    def unload(self) -> None:
        """Free the model's memory. What was observed of it is kept."""
        vars(self).pop("hooked_model", None)

    @cached_property
    def observation(self) -> TrialResult:
        with self._running():
            return _observe(self.hooked_model, self.trial)

    @property
    def context(self) -> Context:
        return self.observation.context

    def width_of(self, layer: int) -> int:
        if layer == 0 and not self.observation.has_plain_embeddings:
            raise InputError(
                f"Layer 0 of {self.folder} ({self.config.model_type}) already depends on other words, so it is no "
                "context-free baseline. List `layers` from 1 on, and use `kind: input_embeddings` in place of `layer0`."
            )
        return self.observation.states[layer].shape[-1]

    def check(self, sentences: Sentences) -> None:
        self._checked_tokens(sentences)

    def encode_whole(self, sentences: Sentences) -> Iterator[list[Encoding]]:
        """Yield each row's texts in tokens, for a table of whole sentences or a suite. Refuse one that is too long."""
        texts = [text for row in range(len(sentences)) for text in whole_texts(sentences, row)]
        encodings = self.aligner.encode_whole(texts, self.context)
        for row in range(len(sentences)):
            own = list(islice(encodings, len(whole_texts(sentences, row))))
            self.aligner.require_room(sentences, row, max(len(each.ids) for each in own))
            yield own

    def embed(self, sentences: Sentences, layers: list[int]) -> Iterator[Batch]:
        tokenized = self._checked_tokens(sentences)
        for layer in layers:
            self.width_of(layer)  # refuses a layer 0 that is not what it seems
        longest = max(len(each.ids) for each in tokenized)
        with self._running():
            if self.shares_prefixes and self._fits_a_tree(longest):
                batches = run_as_trees(tokenized, partial(_tree_pass, self.hooked_model, layers), self._limits)
            elif self.stops_early:
                batches = run_by_length(tokenized, partial(_short_pass, self.hooked_model, layers), self._limits)
            else:
                batches = run_by_length(tokenized, partial(self._plain_pass, layers), self._limits)
            for rows, vectors in batches:
                yield Batch(np.array(rows), {layer: vectors[layer].cpu().numpy() for layer in layers})

    @cached_property
    def stops_early(self) -> bool:
        """Whether a pass can end after the last layer that is asked for."""
        forward = partial(_short_pass, self.hooked_model, self.layers)
        batches = run_by_length(self.trial.tokenized(), forward, self._limits)
        return passes_trial(partial(self._equals_observed, batches), "Stopping after the last probed layer")

    @cached_property
    def shares_prefixes(self) -> bool:
        """Whether sentences can be run as trees of shared prefixes."""
        if self.context != "left":
            logger.info(f"{SHARING} is off: the model sees later words.")
            return False
        forward = partial(_tree_pass, self.hooked_model, self.layers)
        batches = run_as_trees(self.trial.tokenized(), forward, self._limits)
        return passes_trial(partial(self._equals_observed, batches), SHARING)

    def _equals_observed(self, batches: Iterator[BatchVectors]) -> bool:
        states = self.observation.states
        return all(nearly_equal(states[layer][rows], found[layer]) for rows, found in batches for layer in self.layers)

    def _fits_a_tree(self, length: int) -> bool:
        """Try a tree with a sentence of this length. Short ones show no attention window, which a tree would shift."""
        if length > TREE_SIZE:
            logger.info(f"{SHARING} is off: a sentence has more than {TREE_SIZE} tokens.")
            return False

        def is_right() -> bool:
            ids = self.trial.sentence_of(length)
            found = run_spread_out(ids, partial(_tree_pass, self.hooked_model, self.layers))
            plain = self._plain_pass(self.layers, torch.tensor([ids]))
            return all(nearly_equal(plain[layer], found[layer]) for layer in self.layers)

        # The verdict owes nothing to earlier tables, so a job that is resumed computes the same way.
        if length not in self._tree_is_right:
            self._tree_is_right[length] = passes_trial(is_right, SHARING)
        return self._tree_is_right[length]

    def _checked_tokens(self, sentences: Sentences) -> list[Tokenized]:
        """Tokenize a table, and make sure that the model can run all of it."""
        if sentences.scored in ("sentences", "regions"):
            rows = enumerate(self.encode_whole(sentences))
            tokenized = [Tokenized(tuple(each.ids), [], row) for row, encodings in rows for each in encodings]
        else:
            tokenized = self.tokenize(sentences)
        # Observing the model refuses one that is unfit, and shows that it runs the trial sentences.
        self._longest_run = max(self._longest_run, self.observation.states[0].shape[1])
        self._require_embeddings(sentences, tokenized, _input_table(self.hooked_model.model))
        # A config may promise more than the model reads: RoBERTa's 514 positions hold 512 tokens.
        longest = max(tokenized, key=lambda each: len(each.ids))
        if len(longest.ids) > self._longest_run:
            with self._running(f"{sentences.place(longest.row)} has {len(longest.ids)} tokens"):
                # A GPU reports an error only when a result is fetched.
                self._plain_pass(self.layers, torch.tensor([longest.ids]))[0].cpu()
            self._longest_run = len(longest.ids)
        return tokenized

    def _plain_pass(self, layers: list[int], ids: Tensor) -> States:
        """Return the model's own account of its hidden states, from a whole pass."""
        states = _reported_states(self.hooked_model, ids)
        if not self.observation.reports_embeddings:
            states = _with_embeddings(self.hooked_model, ids, states)
        return {layer: states[layer] for layer in layers}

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
            cause = error if isinstance(error, NoWordVectorsError) else f"it fails on plain text ({first_line(error)})"
            raise self._refusal(cause) from error


@torch.inference_mode()
def _reported_states(model: HookedModel, ids: Tensor) -> States:
    """Return the `hidden_states` of a pass without any hook."""
    states = model.run(ids, output_hidden_states=True, return_dict=True).hidden_states or ()
    return _require_token_vectors(dict(enumerate(states)), ids)


def _with_embeddings(model: HookedModel, ids: Tensor, reported: States) -> States:
    """Renumber states that start after the first block and end with the final norm's output, and add layer 0."""
    between = {layer: reported[layer - 1] for layer in range(1, model.depth)}
    return _short_pass(model, [0], ids) | between | {model.depth: reported[model.depth]}


@torch.inference_mode()
def _short_pass(model: HookedModel, layers: list[int], ids: Tensor, **inputs: Tensor | None) -> States:
    """Return the hidden states of some layers, computed no deeper than needed. `inputs` go to the model."""
    needs_final_norm = model.depth in layers
    with model.reading(RESIDUAL, [n for n in layers if n < model.depth], stop=not needs_final_norm) as states:
        output = model.run(ids, **inputs)
    if needs_final_norm:
        states[model.depth] = output.last_hidden_state
    return _require_token_vectors(states, ids)


def _tree_pass(model: HookedModel, layers: list[int], ids: Tensor, visible: Tensor) -> States:
    """Return the hidden states of trees of tokens, whose shape an attention mask gives to the model."""
    visible, dtype = visible.to(model.device), model.model.dtype
    depths = visible.sum(dim=-1) - 1
    mask = (~visible[:, None]).to(dtype) * torch.finfo(dtype).min
    if model.model.config.model_type != "openai-gpt":
        return _short_pass(model, layers, ids, position_ids=depths, attention_mask=mask)

    # This model takes no mask for each token, but its blocks do.
    def with_mask(forward: Any, vectors: Tensor, _: Any, **options: Any) -> Any:
        return forward(vectors, mask, **options)

    with hooks_on(dict.fromkeys(model.blocks, with_mask)):
        return _short_pass(model, layers, ids, position_ids=depths, attention_mask=None)


def _require_token_vectors(states: States, ids: Tensor) -> States:
    for layer, state in states.items():
        if not are_token_vectors(state, ids.shape):
            raise NoWordVectorsError(f"its layer {layer} does not have one state for each token")
    return states


def _observe(model: HookedModel, trial: Trial) -> TrialResult:
    """Run the trial sentences, and raise `NoWordVectorsError` if the model cannot be probed."""
    ids, layers = torch.tensor(trial.sentences), model.layers_of(RESIDUAL)
    states = _reported_states(model, ids)
    if len(states) != len(layers):
        raise NoWordVectorsError(f"it has {model.depth} blocks, but reports {len(states)} states, not {len(layers)}")
    for layer, state in states.items():
        if not state.isfinite().all():
            raise NoWordVectorsError(
                f"its layer {layer} has infinite or missing values in {str(state.dtype).split('.')[-1]}"
            )
        if not nearly_equal(state[0], state[-1], slack=10):
            raise NoWordVectorsError(f"its layer {layer} gives one sentence different vectors each time")

    def starts_after_first_block() -> bool:
        hooked = _short_pass(model, layers, ids)
        is_shifted = all(nearly_equal(states[layer - 1], hooked[layer]) for layer in layers[1:-1])
        return is_shifted and trial.ignores_other_words(hooked[0])

    reports_embeddings = trial.ignores_other_words(states[0]) or not passes_trial(starts_after_first_block)
    if not reports_embeddings:
        states = _with_embeddings(model, ids, states)
    context: Context = "left" if all(map(trial.ignores_later_words, states.values())) else "both"
    return TrialResult(states, context, trial.ignores_other_words(states[0]), reports_embeddings)
