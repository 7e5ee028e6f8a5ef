"""Rank messages by the gradient's estimate, and measure the strongest exactly: one by one, and as circuits."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from neighborprobe.routes.cases import WHOLE_HEAD, Case, Swaps
from neighborprobe.routes.swaps import Chunk, JointSwap, Swapper
from neighborprobe.storage.effects import Flags, Values


class Circuits(NamedTuple):
    """The messages of one row's circuits. A circuit takes the first so many."""

    chosen: Swaps
    random: Swaps


class Measured(NamedTuple):
    """The effects for each score, which is NaN if it has no case. `RouteEffects` describes the fields."""

    before: Values
    full: Values
    effect: Values
    circuit_effect: Values
    random_effect: Values
    # (scores, swaps)
    can_matter: Flags

    def of_scores(self, kept: slice | Flags) -> "Measured":
        return Measured._make(each[kept] for each in self)


def _message_shape(swapper: Swapper, positions: int) -> tuple[int, int, int, int]:
    """Return the shape of an array that is indexed by layer, head, sender and receiver. Layer 0 has no messages."""
    return len(swapper.layers) + 1, swapper.heads, positions + 1, positions


def all_messages(swapper: Swapper, positions: int) -> Swaps:
    """List every message, in the order of a flattened array of estimates."""
    return np.indices(_message_shape(swapper, positions))[:, 1:].reshape(4, -1).T


def shuffle_messages(swapper: Swapper, positions: int, messages: Swaps, seed: int) -> Swaps:
    """Put messages in a random order. Adding or removing one does not change the order of the others.

    That matters because rounding, which differs between processors, decides which of the weakest messages are ranked.
    """
    sort_keys = np.random.default_rng(seed).random(_message_shape(swapper, positions))
    return messages[np.argsort(sort_keys[tuple(messages.T)])]


def all_heads(swapper: Swapper, positions: int, layers: Iterable[int]) -> Swaps:
    """List every head of some layers at every position."""
    cells = [
        (layer, head, WHOLE_HEAD, j) for layer in layers for head in range(swapper.heads) for j in range(positions)
    ]
    return np.array(cells)


def circuit_sizes(most: int) -> list[int]:
    """Return 1, 2, 3, 5, 10, 20, 50 and so on, and last of all `most`."""
    steps = {3, *(step * 10**power for power in range(len(str(most))) for step in (1, 2, 5))}
    return sorted(size for size in steps | {most} if 0 < size <= most)


def rank_messages(swapper: Swapper, cases: Sequence[Case], choosers: Flags, title: str | None = None) -> list[Swaps]:
    """Rank the messages that can matter by the size of their estimated mean effect, once for each of `choosers`.

    `choosers` is (rankings, scores), and marks the scores that count in each. A case is run just once for all.
    """
    messages = all_messages(swapper, len(cases[0].own.receivers))
    totals = np.zeros((len(choosers), len(messages)))
    with progress(title, len(cases)) as bar:
        for group in swapper.group(cases):
            for case, estimates in swapper.estimates(group):
                totals[choosers[:, case.score]] += estimates.ravel() * swapper.can_matter(case, messages)
            bar.update(len(group))
    # A message from beyond a head's window has the weight zero, and so an estimate of exactly zero.
    return [messages[np.argsort(-np.abs(own), kind="stable")[: np.count_nonzero(own)]] for own in totals]


def measure(
    swapper: Swapper,
    chunks: Iterable[Chunk],
    scores: int,
    swaps: Swaps,
    circuits: Mapping[int, Circuits] | None = None,
    sizes: Sequence[int] = (),
) -> Measured:
    """Make each of `swaps` alone, and the `circuits` of each score in these `sizes`. There are so many `scores`."""
    shapes = [(), (), (len(swaps),), (len(sizes),), (len(sizes),)]
    totals = [np.zeros((scores, *shape), dtype=np.float32) for shape in shapes]
    has_case, can_matter = np.zeros(scores, dtype=bool), np.zeros((scores, len(swaps)), dtype=bool)
    for chunk in chunks:
        owners = [case.score for case in chunk.cases]
        joint = _circuit_effects(swapper, chunk, circuits or {}, sizes)
        found = chunk.before, chunk.before - chunk.in_source, swapper.single_effects(chunk, swaps), *joint
        for total, values in zip(totals, found, strict=True):
            np.add.at(total, owners, values)
        has_case[owners] = True
        for case in chunk.cases:
            can_matter[case.score] |= swapper.can_matter(case, swaps)
    for total in totals:
        total[~has_case] = np.nan
    before, full, effect, circuit_effect, random_effect = totals
    return Measured(before, full, effect, circuit_effect, random_effect, can_matter)


def _circuit_effects(
    swapper: Swapper, chunk: Chunk, circuits: Mapping[int, Circuits], sizes: Sequence[int]
) -> NDArray[np.float32]:
    """Return (2, cases, sizes): the effects of the chosen circuits, and those of the random ones."""
    joints = []
    for i, case in enumerate(chunk.cases):
        for swaps in circuits[case.score] if sizes else ():
            matters = swapper.can_matter(case, swaps)
            joints += [JointSwap(i, swaps[:size][matters[:size]]) for size in sizes]
    return swapper.joint_effects(chunk, joints).reshape(len(chunk.cases), 2, len(sizes)).swapaxes(0, 1)


def progress(title: str | None, total: int) -> "tqdm[None]":
    """Return a bar that counts sentences. Without a title, it is not shown."""
    return tqdm(total=total, desc=title, unit="sentence", delay=1, disable=title is None)
