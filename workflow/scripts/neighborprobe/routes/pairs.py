"""Which rows are traced, and against which. This module needs no torch."""

import heapq
from collections import Counter, defaultdict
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
    """Keep whole pairs of the marked rows until there are `most` rows.

    The next pair is always one whose target words have been kept least often. Among those, the folds take turns.
    """
    if most is None or marked.sum() <= most:
        return marked
    by_fold: defaultdict[int, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in np.flatnonzero(marked).tolist():
        by_fold[task.sentences.folds[row]][task.matched_sets[row]].append(row)
    pairs = [rows for rows in chain.from_iterable(zip_longest(*(own.values() for own in by_fold.values()))) if rows]
    words, uses = task.words if task.has_targets else task.units, Counter[int]()
    # An entry has the uses of a pair's words, which are brought up to date when it comes first.
    queue = [([0] * len(rows), turn) for turn, rows in enumerate(pairs)]
    heapq.heapify(queue)
    kept, count = np.zeros_like(marked), 0
    while count < most:
        listed, turn = heapq.heappop(queue)
        rows = pairs[turn]
        current = sorted(uses[word] for word in words[rows])
        if current != listed:
            heapq.heappush(queue, (current, turn))
            continue
        kept[rows] = True
        count += len(rows)
        uses.update(words[rows])
    return kept
