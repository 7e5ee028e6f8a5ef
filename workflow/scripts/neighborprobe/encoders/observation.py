"""What a model really does, seen on trial sentences. A config does not reliably tell."""

from itertools import chain, cycle, islice

import torch
from torch import Tensor

from neighborprobe.encoders.base import Context
from neighborprobe.encoders.hidden_states import Network, States, agree, holds
from neighborprobe.encoders.pieces import Aligner, Tokenized

TRIAL_WORDS = "the old man saw it dog ran off cat on me"
# Indices into those words. The second sentence starts as the first, and the third has "man" among other words.
TRIAL_SENTENCES = ((0, 1, 2, 3, 4), (0, 1, 5, 6, 7), (0, 8, 2, 9, 10), (0, 1, 2, 3, 4))


class Unfit(Exception):
    """Why a model's states are no vectors of words."""


def require_a_state_a_token(states: States, ids: Tensor) -> States:
    for layer, state in states.items():
        if not isinstance(state, Tensor) or state.shape[:-1] != ids.shape:
            raise Unfit(f"its layer {layer} does not have one state for each token")
    return states


class Observation:
    """Raises `Unfit` for a model that cannot be probed."""

    def __init__(self, network: Network, aligner: Aligner) -> None:
        (frame,) = aligner.encode([TRIAL_WORDS])
        # A vocabulary without English words must still give sentences that differ.
        size, unusable = len(aligner.tokenizer), {*aligner.tokenizer.all_special_ids, *aligner.spaces}
        candidates = dict.fromkeys([*frame.ids, *range(0, size, max(1, size // 50))])
        words = list(islice(cycle(each for each in candidates if each not in unusable), len(TRIAL_WORDS.split())))
        self.start, self._words, self._opening = frame.own.start, words, frame.ids[: frame.own.start]
        closing = frame.ids[frame.own.stop :]
        rows = [(*self._opening, *(words[i] for i in sentence), *closing) for sentence in TRIAL_SENTENCES]
        self.trial = [Tokenized(ids, [[i] for i in range(len(ids))], row) for row, ids in enumerate(rows)]
        self.states = self._observe(network, torch.tensor(rows, device=network.device))
        self.reports_embeddings = network.reports_embeddings
        self.widths = {layer: state.shape[-1] for layer, state in self.states.items()}
        # The first token alone will not do: in some models it moves hardly more than bfloat16 rounds.
        unchanged = all(agree(each[0, : self.start + 2], each[1, : self.start + 2]) for each in self.states.values())
        self.context: Context = "left" if unchanged else "both"
        self.has_plain_embeddings = self._is_context_free(self.states[0])

    def sentence_of(self, length: int) -> list[int]:
        return list(islice(chain(self._opening, cycle(self._words)), length))

    def _observe(self, network: Network, ids: Tensor) -> States:
        layers = list(range(network.depth + 1))
        states = require_a_state_a_token(dict(enumerate(network.reported_states(ids))), ids)
        if len(states) != len(layers):
            raise Unfit(f"it has {network.depth} blocks, but reports {len(states)} states, not {len(layers)}")
        for layer, state in states.items():
            if not state.isfinite().all():
                raise Unfit(f"its layer {layer} has infinite or missing values in {str(state.dtype).split('.')[-1]}")
            if not agree(state[0], state[-1], slack=10):
                raise Unfit(f"its layer {layer} gives one sentence different vectors each time")

        def starts_after_the_first_block() -> bool:
            inputs = network.short_pass(ids, layers)
            return self._is_context_free(inputs[0]) and all(agree(states[n - 1], inputs[n]) for n in layers[1:-1])

        if not self._is_context_free(states[0]) and holds(starts_after_the_first_block):
            network.reports_embeddings = False
            return network.full_pass(ids, layers)
        return states

    def _is_context_free(self, state: Tensor) -> bool:
        second, third = self.start + 1, self.start + 2
        return agree(state[0, second], state[1, second]) and agree(state[0, third], state[2, third])
