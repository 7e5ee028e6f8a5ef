"""The effects of messages, heads and circuits are saved in the same archives as those of interventions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neighborprobe.storage.effects import Control, Values, read_record
from neighborprobe.storage.manifest import receipt_files

# Two senders that are no positions: the tokens of no position together, and all tokens, which is the whole head.
REST, ALL = "rest", "all"


class Message(NamedTuple):
    """What one attention head adds to one word from another. Layers count from 1, and heads from 0."""

    layer: int
    head: int
    sender: str
    receiver: str


@dataclass(frozen=True)
class RouteEffects:
    """The effects on one `read`, for the tested rows in the sentence table's order. Every number is exact.

    A row that was left out is NaN throughout, and `notes` say why. If nothing could be traced, there are no `messages`.

    Attributes:
        read: "answer", or the position at which a probe is read.
        positions: The words that send and receive. A blank that is no position of the task is added.
        layers: The number of layers below what is read.
        heads: The number of heads in a layer.
        before: (rows,), the log-odds without any swap.
        full: (rows,), a full effect: what they lose if the source's sentence takes the row's place.
        messages: The messages that were computed, and any whole heads, whose sender is `ALL`.
        effect: (rows, messages), what the log-odds lose by each swap. It is NaN where a row lacks one of the two words.
        can_matter: For each of `messages`, false if its effect is zero by construction in every row.
        circuits: For each fold, the messages as they rank without its rows. A circuit takes the first so many.
        sizes: The numbers of messages in the circuits.
        circuit_effect: (rows, sizes), the effect of swapping together that many of the row's fold's messages.
        random_effect: (rows, sizes), the same for messages drawn anew for each pair, from those that can matter.
        end: The one of `positions` at which the log-odds are read. It is "" if nothing was traced.
        same_as: For a position that has another's token in every row, that other one, which alone is in `positions`.
        probe_accuracy: Of the probes that are read, in percent, on all tested rows. It is None for the answer.
    """

    read: str
    positions: list[str]
    layers: int
    heads: int
    before: Values
    full: Values
    messages: list[Message]
    effect: Values
    can_matter: list[bool]
    circuits: list[list[Message]]
    sizes: list[int]
    circuit_effect: Values
    random_effect: Values
    end: str = ""
    same_as: dict[str, str] = field(default_factory=dict)
    probe_accuracy: float | None = None
    controls: list[Control] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    about: dict[str, Any] = field(default_factory=dict)


def read_routes(path: str | Path) -> RouteEffects:
    """Read one file: a read's messages, circuits and controls, or its heads in one layer."""
    record = read_record(path, RouteEffects)
    circuits = [[Message(*each) for each in ranking] for ranking in record.circuits]
    return replace(record, messages=[Message(*each) for each in record.messages], circuits=circuits)


def join_routes(records: Iterable[RouteEffects]) -> list[RouteEffects]:
    """Return one record for each read. That is its first, to which the messages of its others are added."""
    by_read = defaultdict(list)
    for record in records:
        by_read[record.read].append(record)
    return [
        replace(
            own[0],
            messages=[message for record in own for message in record.messages],
            effect=np.concatenate([record.effect for record in own], axis=1),
            can_matter=[flag for record in own for flag in record.can_matter],
        )
        for own in by_read.values()
    ]


def load_routes(receipt: str | Path) -> list[RouteEffects]:
    """Read the files that a receipt lists, as one record for each read."""
    return join_routes(map(read_routes, receipt_files(receipt)))
