"""An encoder with its output head, loaded when it is first needed and run by the fastest way that passes its trial."""

import logging
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch

from neighborprobe.encoders.base import open_encoder, select_layers
from neighborprobe.encoders.hooked_model import ATTENTION, RESIDUAL, HookedModel, passes_trial
from neighborprobe.encoders.loading import Head, NoHeadError, is_all_on
from neighborprobe.encoders.memory import ALWAYS_FLOAT32
from neighborprobe.encoders.transformer import TransformerEncoder
from neighborprobe.interventions.fast_path import FastRunner
from neighborprobe.interventions.patching import Patch, Runner, sum_by_owner
from neighborprobe.interventions.questions import TokenizedTask
from neighborprobe.interventions.spans import Question, SpanScoring, Term, WordEnd
from neighborprobe.reasons import Reason
from neighborprobe.storage.sentences import Sentences

logger = logging.getLogger(__name__)

FAST_PATH = "The fast path of behavior and interventions"
KEEPING_KEYS = "Starting at the patched word, with the model's cache of keys,"
# By this share of the largest effect in its trial, the fast path may differ from plain passes.
TRIAL_TOLERANCE = 0.005


class LanguageModel:
    """A masked or left-to-right model.

    `definition` is an entry of `encoder_definitions` whose weights are local paths, and `name` is for messages.
    Without `with_head`, any transformer will do, and its runners give hidden states but no answers.
    """

    def __init__(
        self, definition: dict[str, Any], device: str = "auto", name: str = "encoder", with_head: bool = True
    ) -> None:
        # In lower precision, rounding is as large as many effects. A patch replaces one token's vector.
        encoder = open_encoder(definition | {"precision": "float32", "pooling": "last"}, device)
        if not isinstance(encoder, TransformerEncoder):
            raise NoHeadError(f"An encoder of kind {definition['kind']} has no output head, so it predicts no word.")
        encoder.why_float32 = ALWAYS_FLOAT32
        self.name, self.encoder, self.layers = name, encoder, encoder.layers
        self.with_head, self._arguments = with_head, (definition, device, name)
        self._sublayer_runners: dict[str, Runner] = {}
        self._masks_later_pieces = definition.get("pseudo_likelihood", "word_l2r") == "word_l2r"
        self._named_layers = select_layers(encoder, definition.get("layers", "last"), name)

    @property
    def intervened_layers(self) -> list[int]:
        """The layers in which to intervene: those that the definition names, or all if that is just the last.

        In the last layer, no word but the one at which the answer is read can matter.
        """
        return self.layers if self._named_layers == self.layers[-1:] else self._named_layers

    @property
    def probed_layer(self) -> int:
        """The deepest of the layers that the definition names for probes."""
        return self._named_layers[-1]

    def without_head(self) -> "LanguageModel":
        """Return the same model without an output head. It shares this one's encoder, so nothing is loaded twice."""
        headless = LanguageModel(*self._arguments, with_head=False)
        headless.encoder = self.encoder
        return headless

    @property
    def head(self) -> Head:
        return "causal" if self.encoder.context == "left" else "masked"

    @cached_property
    def span_scoring(self) -> SpanScoring:
        tokenizer = self.encoder.tokenizer
        mask = tokenizer.mask_token_id if self.head == "masked" else None
        return SpanScoring(mask, self._masks_later_pieces, WordEnd(tokenizer))

    def tokenize(self, sentences: Sentences) -> TokenizedTask:
        """Return a table with expected words as this model reads it."""
        return TokenizedTask(sentences, self.encoder, self.span_scoring)

    @cached_property
    def hooked_model(self) -> HookedModel:
        """The model with its head. Asking for it raises `NoHeadError` if it has no trained one."""
        encoder = self.encoder
        if not self.with_head:
            return encoder.hooked_model
        if encoder.random_seed is not None:
            raise NoHeadError("its weights are random")
        head = self.head
        # Observing the context loaded the model without its head.
        encoder.unload()
        if head == "masked" and encoder.tokenizer.mask_token_id is None:
            raise NoHeadError("it reads both ways, and its tokenizer has no mask token")
        return HookedModel(encoder.load_model("float32", head=head), encoder.trial.sentences[0])

    @cached_property
    def why_no_behavior(self) -> str | None:
        try:
            _ = self.hooked_model
        except NoHeadError as error:
            return Reason.NO_HEAD.note(cause=error)
        return None

    @property
    def why_no_effects(self) -> str | None:
        if self.why_no_behavior:
            return self.why_no_behavior
        return None if self.hooked_model.can_be_patched else Reason.NO_BLOCKS.note()

    def why_no_effects_at(self, site: str) -> str | None:
        """Return why a site cannot be patched, or None if it can."""
        if self.why_no_effects:
            return self.why_no_effects
        return None if self.hooked_model.has_site(site) else Reason.NO_SITE.note(site=site)

    def runner(self, site: str = RESIDUAL) -> Runner:
        """Return the fastest runner that is right for a site."""
        if not self.fast_runner:
            return self.plain_runner(site)
        if site == RESIDUAL:
            return self.fast_runner
        if site not in self._sublayer_runners:
            fast = replace(self.fast_runner, site=site)
            # The fast path finishes a block from the output of its attention, whichever sublayer is patched.
            can_try = self.hooked_model.has_site(ATTENTION) and self.hooked_model.has_site(site)
            is_right = can_try and passes_trial(partial(self._equals_plain, fast), f"{FAST_PATH} at `{site}`")
            self._sublayer_runners[site] = fast if is_right else self.plain_runner(site)
        return self._sublayer_runners[site]

    def plain_runner(self, site: str = RESIDUAL) -> Runner:
        return Runner(self.hooked_model, site, self.encoder.batch_size, self.encoder.device)

    @cached_property
    def fast_runner(self) -> FastRunner | None:
        """The fast path for the residual stream, or None if it is not right for this model. The log then says why."""
        if self.why_no_effects:
            logger.info(f"{FAST_PATH} is off. {self.why_no_effects}")
            return None
        if not is_all_on(self.hooked_model.model, self.encoder.device):
            logger.info(f"{FAST_PATH} is off: `device_map` has split the model.")
            return None
        left_to_right, encoder = self.head == "causal", self.encoder
        for keeps_keys in (True, False) if left_to_right else (False,):
            runner = FastRunner(
                self.hooked_model, RESIDUAL, encoder.batch_size, encoder.device, left_to_right, keeps_keys
            )
            if passes_trial(partial(self._equals_plain, runner), KEEPING_KEYS if keeps_keys else FAST_PATH):
                return runner
        return None

    def _equals_plain(self, runner: Runner) -> bool:
        expected, found = self._trial_values(self.plain_runner(runner.site)), self._trial_values(runner)
        for plain, fast in zip(expected, found, strict=True):
            largest_effect = (plain - plain[0]).abs().max()
            if not (plain - fast).abs().max() <= TRIAL_TOLERANCE * largest_effect:
                return False
        return True

    def _trial_values(self, runner: Runner) -> list[torch.Tensor]:
        """Read four sequences without a patch, and then with patches early, midway and at the end of the model.

        The first result has their hidden states, and the second their answers, if the model has a head.
        """
        first, second, third = self.encoder.trial.sentences[:3]
        at = self.encoder.trial.start + 2
        # A pair that differs in one token, and a longer sentence that starts as they do.
        sequences = [
            first,
            (*first[:at], second[at], *first[at + 1 :]),
            (*second[:at], *third[at - 1 : at + 1], *second[at:]),
        ]
        clean = runner.read(sequences)
        last = len(first) - 1
        middle = last // 2
        token, rival = first[middle], sequences[-1][-2]
        terms = [(Term(last, token, rival),), (Term(last, token, None), Term(last - 1, None, rival))]
        # Each is a sequence, the one whose vector it gets, the place, and the share of that vector.
        swaps = [(0, 1, middle, 1.0), (1, 2, middle + 1, 0.5), (2, 0, middle + 1, 0.5), (2, 0, last, 0.5)]
        questions = [Question(sequences[base], terms[i % 2]) for i, (base, *_) in enumerate(swaps)]
        places = [place for _, _, place, _ in swaps]
        owners = list(range(len(swaps)))
        depth = self.layers[-1]
        layers = self.hooked_model.layers_of(runner.site)
        patches: list[Patch | None] = [None]
        for layer in sorted({layers[0], depth // 2, depth - 1, depth}.intersection(layers)):
            vectors = [share * clean.vectors(layer, [(sequences[source], place)]) for _, source, place, share in swaps]
            patches.append(Patch(layer, owners, places, torch.cat(vectors)))
        tokens = [(question.ids, question.terms[-1].place) for question in questions]
        states = torch.stack([runner.hidden_states(clean, tokens, depth, patch) for patch in patches])
        if not self.with_head:
            return [states]
        values = [runner.answer(clean, questions, patch) for patch in patches]
        askers = [i for i, question in enumerate(questions) for _ in question.terms]
        values.append(sum_by_owner(runner.score(questions), askers, len(questions)))
        return [states, torch.stack(values)]
