"""Counting rows: how far a long job is, how many rows a task found, and how many it left out for which reason."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from neighborprobe.errors import InputError
from neighborprobe.stimuli.validation import check_positions_occur
from neighborprobe.storage.sentences import Sentences, Unreadable
from neighborprobe.storage.tables import write_rows

logger = logging.getLogger(__name__)

OUTCOMES = ("searched", "matched", "dropped", "kept", "missing")
UNREADABLE = "an encoder cannot read it"
JOINED_TARGET = "one token joins its target to a neighbour"
QUIET_SECONDS = 5


def progress(rows: Iterable[Any] | None, title: str, total: int | None) -> Any:
    """Return a progress bar over sentences, which small tasks never show."""
    return tqdm(rows, desc=title, total=total, unit="sentence", delay=QUIET_SECONDS, mininterval=1)


class Tally:
    """Counts by outcome and reason. Dropped and kept rows add up to the matched; `missing` counts words."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        self.examples: dict[tuple[str, str], str] = {}

    def add(self, outcome: str, reason: str, count: int = 1, example: str = "") -> None:
        self.counts[outcome, reason] += count
        self.examples.setdefault((outcome, reason), example)

    def drop(self, reason: str, example: str) -> None:
        self.add("dropped", reason, example=example)

    def miss(self, position: str, example: str) -> None:
        self.add("missing", f"one token joins {position} to a neighbour", example=example)

    def __iter__(self) -> Iterator[tuple[str, str, int, str]]:
        """Yield the outcome, the reason, the count and an example."""
        for key in sorted(self.counts, key=lambda key: OUTCOMES.index(key[0])):
            yield *key, self.counts[key], self.examples.get(key, "")

    def write(self, task: str, path: str | Path) -> None:
        """Write the table of counts, and warn of what the encoders' limits left out."""
        if count := self.counts["dropped", UNREADABLE]:
            logger.warning(f"{task}: `skip_unreadable` left out {count:,} of its rows. {path} has an example.")
        missing = sum(count for outcome, _, count, _ in self if outcome == "missing")
        if (dropped := self.counts["dropped", JOINED_TARGET]) or missing:
            logger.warning(
                f"{task}: a word that shares a token with its neighbour has no vector. That leaves out {dropped:,} "
                f"rows, and {missing:,} words of the other rows are missing. {path} has examples."
            )
        write_rows(path, ["task", "outcome", "reason", "count", "example"], ((task, *row) for row in self))


def lost_rows(candidates: Sentences, target: str | None, unreadable: Unreadable) -> dict[int, tuple[str, str]]:
    """Return the reason and the cause for each row that cannot stay. Without a target, one word is enough."""
    lost = {row: (UNREADABLE, cause) for row, cause in unreadable.rows.items()}
    has_a_word = candidates.without_words(unreadable.joined).present.any(axis=1)
    for (row, position), encoder in unreadable.joined.items():
        if position == target or not has_a_word[row]:
            lost[row] = JOINED_TARGET, encoder
    return dict(sorted(lost.items()))


def readable_part(
    task: str, sentences: Sentences, target: str | None, unreadable: Unreadable
) -> tuple[Sentences, Tally]:
    """Return a dataset without what an encoder cannot read. A pair goes whole, since each row is another's source."""
    tally, kept, lost = Tally(), [], lost_rows(sentences, target, unreadable)
    tally.add("matched", "rows", len(sentences))
    splits, labels = sentences.columns["split"], sentences.columns["label"]
    pairs = sentences.columns.get("pair", [""] * len(sentences))
    broken = {pairs[row] for row in lost} - {""}
    for row, text in enumerate(sentences.texts):
        if row in lost:
            reason, cause = lost[row]
            tally.drop(reason, f"{text[:80]!r}: {cause}")
        elif pairs[row] in broken:
            tally.drop("an encoder cannot read another row of its pair", repr(text[:80]))
        else:
            tally.add("kept", splits[row])
            kept.append(row)
            for position in sentences.positions:
                if encoder := unreadable.joined.get((row, position)):
                    tally.miss(position, f"{text[:80]!r}: {encoder}")
    # Behavior alone needs no labels.
    groups = list(zip(splits, labels if sentences.positions else splits, strict=True))
    if emptied := set(groups) - {groups[row] for row in kept}:
        split, label = min(emptied)
        which = f" with the label {label!r}" if sentences.positions else ""
        reason, _ = next(iter(lost.values()))
        example = tally.examples["dropped", reason]
        raise InputError(f"{task}: the encoders' limits leave no {split} row{which}. In one, {reason}: {example}")
    part = sentences.without_words(unreadable.joined).take(kept)
    check_positions_occur(part, task)
    return part, tally
