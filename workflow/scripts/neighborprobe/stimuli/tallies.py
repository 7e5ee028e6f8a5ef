"""How many rows a task found, and how many it left out for which reason."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from neighborprobe.formats.cells import write_rows

logger = logging.getLogger(__name__)

OUTCOMES = ("searched", "matched", "dropped", "kept", "missing")
UNREADABLE = "an encoder cannot read it"
JOINED_TARGET = "one token joins its target to a neighbour"


class Tally:
    """Those that are dropped and kept add up to those that matched. What is missing is words of rows that are kept."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        self.examples: dict[tuple[str, str], str] = {}

    def add(self, outcome: str, reason: str, count: int = 1) -> None:
        self.counts[outcome, reason] += count

    def drop(self, reason: str, example: str) -> None:
        self.add("dropped", reason)
        self.examples.setdefault(("dropped", reason), example)

    def miss(self, position: str, example: str) -> None:
        reason = f"one token joins {position} to a neighbour"
        self.add("missing", reason)
        self.examples.setdefault(("missing", reason), example)

    def __iter__(self) -> Iterator[tuple[str, str, int, str]]:
        for key in sorted(self.counts, key=lambda key: OUTCOMES.index(key[0])):
            yield *key, self.counts[key], self.examples.get(key, "")

    def write(self, task: str, path: str | Path) -> None:
        if count := self.counts["dropped", UNREADABLE]:
            logger.warning(f"{task}: `skip_unreadable` left out {count:,} of its rows. {path} has an example.")
        missing = sum(count for outcome, _, count, _ in self if outcome == "missing")
        if (dropped := self.counts["dropped", JOINED_TARGET]) or missing:
            logger.warning(
                f"{task}: a word that shares a token with its neighbour has no vector. That leaves out {dropped:,} "
                f"rows, and {missing:,} words of the other rows are missing. {path} has examples."
            )
        write_rows(path, ["task", "outcome", "reason", "count", "example"], ((task, *row) for row in self))
