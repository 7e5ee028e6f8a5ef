"""A language model under examination: loaded when first needed, and run by the fastest path that passes its trial."""

import logging
from functools import cached_property, partial
from typing import Any

import torch

from neighborprobe.encoders.foresight import ALWAYS_FLOAT32
from neighborprobe.encoders.hidden_states import holds, speed_up
from neighborprobe.encoders.opening import open_encoder, select_layers
from neighborprobe.encoders.pretrained import Head, NoHeadError
from neighborprobe.encoders.splitting import input_device, is_all_on
from neighborprobe.encoders.transformer import TransformerEncoder
from neighborprobe.errors import InputError
from neighborprobe.formats.sentences import Sentences
from neighborprobe.interventions.blocks import find_blocks
from neighborprobe.interventions.fast import FastRunner
from neighborprobe.interventions.passes import Ids, Patch, Question, Read, Runner
from neighborprobe.interventions.plain import PlainRunner
from neighborprobe.interventions.task import Task

logger = logging.getLogger(__name__)

FAST_PATH = "The fast path of behavior and interventions"
KEEPING_KEYS = "Starting at the patched word, with the model's cache of keys,"
# Of the largest effect in the trial.
TRIAL_TOLERANCE = 0.005


class Examiner:
    """`definition` is an entry of `encoder_definitions` whose weights are local paths."""

    def __init__(self, definition: dict[str, Any], device: str = "auto", name: str = "encoder") -> None:
        # In lower precision, rounding is as large as many effects. A patch replaces one token's vector.
        encoder = open_encoder(definition | {"precision": "float32", "pooling": "last"}, device)
        if not isinstance(encoder, TransformerEncoder):
            raise NoHeadError(f"An encoder of kind {definition['kind']} has no output head, so it predicts no word.")
        encoder.why_float32 = ALWAYS_FLOAT32
        self.encoder, self.layers = encoder, encoder.layers
        self.selected_layers = select_layers(encoder, definition.get("layers", "last"), name)

    def task(self, sentences: Sentences, settings: dict[str, Any], seed: int) -> Task:
        """`settings` is the config's `interventions` section."""
        for column in sorted({"label", "expected", "foil", "pair"} - set(sentences.columns)):
            raise InputError(f"{sentences.source} has no column `{column}`. Give the task expected words and foils.")
        return Task(self, sentences, settings, seed)

    @cached_property
    def head(self) -> Head:
        context = self.encoder.context
        # Observing the context loaded the network without its head.
        vars(self.encoder).pop("network", None)
        return "causal" if context == "left" else "masked"

    @cached_property
    def _loaded(self) -> tuple[Any, str | None]:
        try:
            if self.encoder.random_seed is not None:
                raise NoHeadError("its weights are random")
            if self.head == "masked" and self.encoder.tokenizer.mask_token_id is None:
                raise NoHeadError("it reads both ways, and its tokenizer has no mask token")
            model = self.encoder.load_model("float32", head=self.head)
        except NoHeadError as error:
            return None, f"The encoder predicts no word: {error}."
        speed_up(model.eval().requires_grad_(False))
        return model, None

    @property
    def why_no_behavior(self) -> str | None:
        return self._loaded[1]

    @property
    def why_no_effects(self) -> str | None:
        if self.why_no_behavior or self.plain.blocks:
            return self.why_no_behavior
        return "The model cannot be hooked: it has no chain of blocks that pass on one vector for each token."

    @cached_property
    def plain(self) -> PlainRunner:
        model = self._loaded[0]
        ids = torch.tensor(self._trial[:1], device=input_device(model))
        return PlainRunner(
            model, find_blocks(model, self.layers[-1], ids), self.encoder.batch_size, self.encoder.device
        )

    @cached_property
    def runner(self) -> Runner:
        if not self.plain.blocks:
            logger.info(f"{FAST_PATH} is off. {self.why_no_effects}")
            return self.plain
        if not is_all_on(self.plain.model, self.encoder.device):
            logger.info(f"{FAST_PATH} is off: `device_map` has split the model.")
            return self.plain
        left_to_right = self.head == "causal"
        for name, keeps_keys in [(KEEPING_KEYS, True)] * left_to_right + [(FAST_PATH, False)]:
            fast = FastRunner(self.plain.model, self.plain.blocks, self.encoder.batch_size, left_to_right, keeps_keys)
            if holds(partial(self._equals_plain, fast), name):
                return fast
        return self.plain

    @cached_property
    def _trial(self) -> list[Ids]:
        """A pair that differs in one token, and a longer sentence that starts as they do."""
        first, second, third = (each.ids for each in self.encoder.observation.trial[:3])
        at = self.encoder.observation.start + 2
        return [
            first,
            (*first[:at], second[at], *first[at + 1 :]),
            (*second[:at], *third[at - 1 : at + 1], *second[at:]),
        ]

    def _equals_plain(self, fast: Runner) -> bool:
        expected, found = self._trial_scores(self.plain), self._trial_scores(fast)
        return bool((expected - found).abs().max() <= TRIAL_TOLERANCE * (expected - expected[0]).abs().max())

    def _trial_scores(self, runner: Runner) -> torch.Tensor:
        """Scores without a patch, and then with swaps and new vectors early, midway and at the end."""
        sequences, depth = self._trial, self.layers[-1]
        clean = runner.read(sequences)
        last = min(map(len, sequences)) - 1
        token, rival = sequences[0][last // 2], sequences[-1][-2]
        reads = [(Read(last, token, rival),), (Read(last, token, None), Read(last - 1, None, rival))]
        # Each is a sequence, the one whose vector it gets, the place, and the share of that vector.
        swaps = [(0, 1, last // 2, 1.0), (1, 2, last // 2 + 1, 0.5), (2, 0, last // 2 + 1, 0.5), (2, 0, last, 0.5)]
        questions = [Question(sequences[base], reads[i % 2]) for i, (base, *_) in enumerate(swaps)]
        scores = [runner.score(clean, questions)]
        for layer in sorted({0, depth // 2, depth - 1, depth}):
            vectors = [share * clean.vectors(layer, [(sequences[source], place)]) for _, source, place, share in swaps]
            scores.append(runner.score(clean, questions, Patch(layer, [each[2] for each in swaps], torch.cat(vectors))))
        return torch.stack(scores)
