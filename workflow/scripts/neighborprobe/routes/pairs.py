"""Choose the sentences that are traced, and find the paired sentence from which each takes its messages.

The figures use this module too, so it must not import torch.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, zip_longest

import numpy as np
from numpy.typing import NDArray

from neighborprobe.analysis.task import Mask, Task

# The source of a row that has none.
NO_SOURCE = -1


def matched_sources(task: Task) -> NDArray[np.int64]:
    """Return each row's source: the other row of its pair, or `NO_SOURCE`. With more labels, each takes the next."""
    members = defaultdict(list)
    for row in np.argsort(task.labels, kind="stable").tolist():
        members[task.matched_sets[row]].append(row)
    sources = np.full(len(task.sentences), NO_SOURCE)
    for rows in members.values():
        if len(rows) > 1:
            sources[rows] = np.roll(rows, -1)
    return sources


def spread_over_words(task: Task, marked: Mask, most: int | None, seed: int) -> Mask:
    """Keep whole pairs of the marked rows until there are `most` rows.

    The next pair is always one whose target words have been kept least often. Among those, the folds and conditions
    take turns, and chance decides the rest.
    """
    if most is None or marked.sum() <= most:
        return marked
    pairs = _pairs_in_turns(task, marked, seed)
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


def _pairs_in_turns(task: Task, marked: Mask, seed: int) -> list[list[int]]:
    """Return the marked rows of each pair. The table's own order has no say, since it may be sorted by anything."""
    members = defaultdict(list)
    for row in np.random.default_rng(seed).permutation(len(marked)).tolist():
        if marked[row]:
            members[task.matched_sets[row]].append(row)
    by_fold: defaultdict[int, defaultdict[str, list[list[int]]]] = defaultdict(lambda: defaultdict(list))
    for rows in members.values():
        by_fold[task.sentences.folds[rows[0]]][task.conditions[rows[0]]].append(rows)
    return _in_turns(_in_turns(by_condition.values()) for by_condition in by_fold.values())


def _in_turns(groups: Iterable[list[list[int]]]) -> list[list[int]]:
    """Take the first pair of each group, then the second of each, and so on."""
    return [rows for rows in chain.from_iterable(zip_longest(*groups)) if rows]
