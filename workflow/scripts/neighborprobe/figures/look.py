"""How a figure and its tasks are to appear."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from neighborprobe.figures import style

Item = TypeVar("Item")


@dataclass(frozen=True)
class TaskDisplay:
    """How a task, or one condition of it, appears in a figure."""

    name: str  # as in the summary's `task` column
    feature: str  # the legend's text, such as "number"
    positions: dict[str, str]  # position -> example word or "", from left to right
    target: str | None  # the target word's position
    chance: float  # percent
    # If some sentences lack a word: for each position, the number of test sentences that have it, and chance on those.
    sizes: dict[str, tuple[int, float]] = field(default_factory=dict)
    sentences: int | None = None  # in the test set
    obstacle: str | None = None  # why it has no interval over words
    is_identity: bool = False
    condition_of: "TaskDisplay | None" = None

    def chance_at(self, position: str) -> float:
        return self.sizes[position][1] if self.sizes else self.chance


@dataclass(frozen=True)
class Look:
    width: float = style.WIDTH
    interval: str = "runs"  # or "words"
    curves: bool = True  # for several layers, in place of bars
    palette: Sequence[str] = ()  # all of the study's encoders, so that each has one colour in every figure
    position_names: Mapping[str, str] = field(default_factory=dict)
    condition_names: Mapping[str, str] = field(default_factory=dict)
    condition_order: Sequence[str] = ()

    def colours(self, encoders: Iterable[str]) -> dict[str, style.Colour]:
        return style.encoder_colours([*self.palette, *encoders])

    def position(self, position: str) -> str:
        return self.position_names.get(position, position)


PLAIN = Look()


def in_order(names: Iterable[str], first: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: first.index(name) if name in first else len(first))


def even_parts(items: Sequence[Item], most: int) -> list[list[Item]]:
    """As few parts as have at most `most` items each, and as alike in length as one length for all allows."""
    length = -(-len(items) // -(-len(items) // max(1, most)))
    return [list(items[start : start + length]) for start in range(0, len(items), length)]


def counts(tasks: Sequence[TaskDisplay], position: str) -> str:
    """How many test sentences have the word, if that differs between words."""
    if not all(task.sizes for task in tasks):
        return ""
    return "n=" + ", ".join(str(task.sizes[position][0]) for task in tasks)


def target_mark(tasks: Sequence[TaskDisplay], position: str) -> str:
    targets = [task.feature for task in tasks if task.target == position]
    if len(targets) == len(tasks):
        return "target word"
    return f"target for {', '.join(targets)}" if targets else ""
