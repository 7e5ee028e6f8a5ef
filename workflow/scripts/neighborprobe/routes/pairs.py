"""Which rows are traced, and against which. This module needs no torch."""

from collections import defaultdict
from itertools import chain, zip_longest

import numpy as np
from numpy.typing import NDArray

from neighborprobe.analysis.task import Mask, Task

# The source of a row that has none.
NO_SOURCE = -1


def matched_sources(task: Task) -> NDArray[np.int64]:
    """Return for each row the one of its matched pair that has the next label, or `NO_SOURCE`."""
    members = defaultdict(list)
    for row in np.argsort(task.labels, kind="stable").tolist():
        members[task.matched_sets[row]].append(row)
    sources = np.full(len(task.sentences), NO_SOURCE)
    for rows in members.values():
        if len(rows) > 1:
            sources[rows] = np.roll(rows, -1)
    return sources


def spread_over_words(task: Task, marked: Mask, most: int | None) -> Mask:
    """Keep whole pairs of the marked rows until there are `most` rows. The folds take turns, and so do their words."""
    if most is None or marked.sum() <= most:
        return marked
    pairs = defaultdict(list)
    for row in np.flatnonzero(marked).tolist():
        pairs[task.matched_sets[row]].append(row)
    by_fold: defaultdict[int, defaultdict[int, list[list[int]]]] = defaultdict(lambda: defaultdict(list))
    for rows in pairs.values():
        by_fold[task.sentences.folds[rows[0]]][task.units[rows].min()].append(rows)
    kept, count = np.zeros_like(marked), 0
    for rows in _in_turns([_in_turns(list(by_word.values())) for by_word in by_fold.values()]):
        if count >= most:
            break
        kept[rows] = True
        count += len(rows)
    return kept


def _in_turns(queues: list[list[list[int]]]) -> list[list[int]]:
    """Return the first pair of each queue, then the second of each, and so on."""
    return [pair for pair in chain.from_iterable(zip_longest(*queues)) if pair]
