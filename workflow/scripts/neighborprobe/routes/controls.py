"""Check the facts about messages that hold by construction, on a few of a task's rows."""

from collections.abc import Iterator

import numpy as np
import torch

from neighborprobe.interventions.controls import TOLERANCE
from neighborprobe.interventions.spans import Term
from neighborprobe.reasons import Reason
from neighborprobe.routes.cases import WHOLE_HEAD, Case, Layout, Swaps
from neighborprobe.routes.circuits import all_messages
from neighborprobe.routes.swaps import Chunk, JointSwap, Swapper
from neighborprobe.storage.effects import Control

CHECKED_CASES, CHECKED_HEADS = 4, 3
# Of the length of a layer's outputs. Rounding in float32 is about a thousandth of this.
SUM_TOLERANCE = 1e-3


def check_routes(swapper: Swapper, cases: list[Case], ranking: Swaps, positions: list[str], read: str) -> list[Control]:
    """Return the controls. Each gives the case that is furthest off. `ranking` has the strongest messages first."""
    sample = [cases[i] for i in np.linspace(0, len(cases) - 1, min(CHECKED_CASES, len(cases))).astype(int)]
    chunk = swapper.read(sample)
    # Answers of several pieces are also read at tokens that are no positions.
    at_read_tokens = [swapper.read([_with_read_tokens(case)]) for case in sample]
    controls = [
        max((each for own in at_read_tokens for each in _messages_add_up(own, read)), key=_error),
        *_whole_heads(swapper, chunk, ranking, positions),
        max((_full_effect(swapper, own, read) for own in at_read_tokens), key=_error),
    ]
    if swapper.left_to_right:
        controls.append(max(_later_words(chunk, positions), key=_error))
    return controls


def _messages_add_up(chunk: Chunk, read: str) -> Iterator[Control]:
    """In each layer, every head's messages into the word that is read add up to the output that the model computed."""
    attention, receivers = chunk.attention, len(chunk.cases[0].own.receivers)
    for layer, clean in attention.layers.items():
        outputs = clean.outputs[0, -1]
        heads = torch.arange(len(outputs), device=outputs.device)
        layout, receiver = torch.zeros_like(heads), torch.full_like(heads, receivers - 1)
        senders = (torch.full_like(heads, sender) for sender in range(receivers + 1))
        total = torch.stack([attention.messages(layer, layout, heads, each, receiver) for each in senders]).sum(dim=0)
        error = float((total - outputs).norm() / outputs.norm())
        yield Control("messages_add_up", layer, read, 0.0, error, error <= SUM_TOLERANCE)


def _whole_heads(swapper: Swapper, chunk: Chunk, ranking: Swaps, positions: list[str]) -> Iterator[Control]:
    """To swap all of a head's messages in a whole pass is to swap the head by the fast path.

    The heads are those of the strongest messages, since a head without an effect would pass in any case.
    """
    heads = list(dict.fromkeys((layer, head, receiver) for layer, head, _, receiver in ranking.tolist()))
    checked = 0
    for layer, head, receiver in heads[:CHECKED_HEADS]:
        expected = swapper.single_effects(chunk, np.array([(layer, head, WHOLE_HEAD, receiver)]))[:, 0]
        messages = np.array([(layer, head, sender, receiver) for sender in range(len(positions) + 1)])
        if cases := np.flatnonzero(np.nan_to_num(expected)).tolist():
            found = swapper.joint_effects(chunk, [JointSwap(i, messages) for i in cases])
            pairs = zip(expected[cases], found, strict=True)
            yield max((_compare("whole_head", layer, positions[receiver], *pair) for pair in pairs), key=_error)
            checked += 1
    if not checked:
        yield Control("whole_head", 0, "", note=Reason.NO_HEAD_MATTERS.note(control="whole_head"))


def _full_effect(swapper: Swapper, chunk: Chunk, read: str) -> Control:
    """To swap every message into the word that is read gives that word the source's vector.

    If the word itself differs from the source's, its embedding is swapped too, since that comes by no message.
    """
    (case,) = chunk.cases
    places = ((own.place, other.place) for own, other in zip(case.terms, case.source_terms, strict=True))
    tokens = tuple((own, other) for own, other in places if case.own.ids[own] != case.source.ids[other])
    (found,) = swapper.joint_effects(chunk, [JointSwap(0, _into_read_tokens(swapper, case), tokens)])
    return _compare("full_effect", swapper.reader.top, read, chunk.before[0] - chunk.in_source[0], found)


def _later_words(chunk: Chunk, positions: list[str]) -> Iterator[Control]:
    """In a left-to-right model, no head gives any weight to a token after the receiver."""
    attention, device = chunk.attention, chunk.attention.senders.device
    places = torch.tensor([layout.receivers for layout in attention.index], device=device)[:, None, :, None]
    is_later = (torch.arange(attention.senders.shape[1], device=device) > places) & (places >= 0)
    for layer, clean in attention.layers.items():
        largest = (clean.weights.abs() * is_later).amax(dim=(0, 1, 3)).tolist()
        for position, weight in zip(positions, largest, strict=True):
            yield Control("later_words", layer, position, 0.0, weight, weight == 0)


def _with_read_tokens(case: Case) -> Case:
    """Return the case with a further receiver for each token that is read. Those come last, and send nothing."""

    def extended(layout: Layout, terms: tuple[Term, ...]) -> Layout:
        rest = len(layout.receivers)
        senders = tuple(sender + len(terms) if sender == rest else sender for sender in layout.senders)
        return Layout(layout.ids, senders, (*layout.receivers, *(term.place for term in terms)))

    return case._replace(own=extended(case.own, case.terms), source=extended(case.source, case.source_terms))


def _into_read_tokens(swapper: Swapper, case: Case) -> Swaps:
    """List every message into the tokens that are read, for a case from `_with_read_tokens`."""
    messages = all_messages(swapper, len(case.own.receivers))
    return messages[messages[:, 3] >= len(case.own.receivers) - len(case.terms)]


def _compare(name: str, layer: int, position: str, expected: float, found: float) -> Control:
    return Control(name, layer, position, float(expected), float(found), bool(abs(expected - found) <= TOLERANCE))


def _error(control: Control) -> tuple[bool, float]:
    """Order controls from the best to the worst. One that finds NaN has failed."""
    return not control.passed, abs((control.found or 0) - (control.expected or 0))
