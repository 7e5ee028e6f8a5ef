"""Counting rows: how far a long job is, how many rows a task found, and how many it left out for which reason."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from neighborprobe.errors import InputError
from neighborprobe.stimuli.folds import with_complete_folds
from neighborprobe.stimuli.validation import check_positions_occur
from neighborprobe.storage.sentences import Sentences, Unreadable
from neighborprobe.storage.tables import write_rows

logger = logging.getLogger(__name__)

OUTCOMES = ("searched", "matched", "dropped", "kept", "missing")
UNREADABLE = "an encoder cannot read it"
# Why a word has no vector. The braces stand for a position, or for "its target".
JOINED = "one token joins {} to a neighbour"
AFTER_BLANK = "{} follows the blank, where a left-to-right model stops"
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

    def keep(self, sentences: Sentences) -> None:
        """Count the rows of the finished table, by fold or by side."""
        if sentences.fold_count > 1:
            parts = [f"fold {fold}" for fold in sorted(sentences.folds.tolist())]
        else:
            parts = sorted(sentences.columns["split"], reverse=True)
        for part, count in Counter(parts).items():
            self.add("kept", part, count)

    def miss(self, unreadable: Unreadable, row: int, position: str, place: str) -> None:
        """Count a word of a kept row as missing, if an encoder has no vector for it."""
        if encoder := unreadable.missing.get((row, position)):
            reason = _why_missing(unreadable, row, position).format(position)
            self.add("missing", reason, example=f"{place}: {encoder}")

    def __iter__(self) -> Iterator[tuple[str, str, int, str]]:
        """Yield the outcome, the reason, the count and an example."""
        for key in sorted(self.counts, key=lambda key: OUTCOMES.index(key[0])):
            yield *key, self.counts[key], self.examples.get(key, "")

    def write(self, task: str, path: str | Path) -> None:
        """Write the table of counts, and warn of what the encoders' limits left out."""
        self.warn(task, path)
        write_rows(path, ["task", "outcome", "reason", "count", "example"], ((task, *row) for row in self))

    def warn(self, task: str, path: str | Path) -> None:
        """Warn of what the encoders' limits left out. `path` names the table that has examples."""
        if count := self.counts["dropped", UNREADABLE]:
            logger.warning(f"{task}: `skip_unreadable` left out {count:,} of its rows. {path} has an example.")
        words = {JOINED: "shares a token with its neighbour", AFTER_BLANK: "a left-to-right model never reaches"}
        for reason, which in words.items():
            ending = reason.partition("{}")[2]
            missing = sum(count for outcome, own, count, _ in self if outcome == "missing" and own.endswith(ending))
            if (dropped := self.counts["dropped", reason.format("its target")]) or missing:
                logger.warning(
                    f"{task}: a word that {which} has no vector. That leaves out {dropped:,} "
                    f"rows, and {missing:,} words of the other rows are missing. {path} has examples."
                )


def _why_missing(unreadable: Unreadable, row: int, position: str) -> str:
    return AFTER_BLANK if (row, position) in unreadable.after_blank else JOINED


def lost_rows(candidates: Sentences, target: str | None, unreadable: Unreadable) -> dict[int, tuple[str, str]]:
    """Return the reason and the cause for each row that cannot stay. Without a target, one word is enough."""
    lost = {row: (UNREADABLE, cause) for row, cause in unreadable.rows.items()}
    has_a_word = candidates.without_words(unreadable.missing).present.any(axis=1)
    for (row, position), encoder in unreadable.missing.items():
        if position == target or not has_a_word[row]:
            lost[row] = _why_missing(unreadable, row, position).format("its target"), encoder
    return dict(sorted(lost.items()))


def readable_part(
    task: str, sentences: Sentences, target: str | None, unreadable: Unreadable
) -> tuple[Sentences, Tally]:
    """Return a dataset without what an encoder cannot read. A pair goes whole, since each row is another's source."""
    tally, kept, lost = Tally(), [], lost_rows(sentences, target, unreadable)
    tally.add("matched", "rows", len(sentences))
    pairs = sentences.columns.get("pair", [""] * len(sentences))
    broken = {pairs[row] for row in lost} - {""}
    for row, text in enumerate(sentences.texts):
        if row in lost:
            reason, cause = lost[row]
            tally.drop(reason, f"{text[:80]!r}: {cause}")
        elif pairs[row] in broken:
            tally.drop("an encoder cannot read another row of its pair", repr(text[:80]))
        else:
            kept.append(row)
            for position in sentences.positions:
                tally.miss(unreadable, row, position, repr(text[:80]))
    part = sentences.without_words(unreadable.missing).take(kept)
    part = with_complete_folds(part)
    if emptied := _splits_and_labels(sentences) - _splits_and_labels(part):
        split, label = min(emptied)
        which = f" with the label {label!r}" if sentences.positions else ""
        reason, _ = next(iter(lost.values()))
        example = tally.examples["dropped", reason]
        raise InputError(f"{task}: the encoders' limits leave no {split} row{which}. In one, {reason}: {example}")
    check_positions_occur(part, task)
    if part.fold_count < sentences.fold_count:
        logger.warning(
            f"{task}: it has {part.fold_count} folds in place of {sentences.fold_count}, since each needs every label "
            "and position among the rows that the encoders can read."
        )
    tally.keep(part)
    return part, tally


def _splits_and_labels(sentences: Sentences) -> set[tuple[str, str]]:
    """Return each side with each of its labels. Behavior alone needs no labels."""
    splits = sentences.columns["split"]
    return set(zip(splits, sentences.columns["label"] if sentences.positions else splits, strict=True))
