"""Which rows of a treebank are for training, and which for testing: a local search that keeps as many as it can."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from neighborprobe.stimuli.families import codes, join_linked
from neighborprobe.stimuli.splits import TEST_SHARE, hold_out
from neighborprobe.stimuli.validation import SPLITS

TRAIN, TEST = 0, 1
# In steps, each of which looks at one row or label. Only small tasks, where each row counts, get further attempts.
MOST_STEPS, STEPS_FOR_ATTEMPTS = 12_000_000, 400_000
MOST_ATTEMPTS = 200
# Several lemmas move together only if they have this few rows.
JOINT_ROWS = 200
# A side is too small if it has less than this part of the test share, or of the smaller share that its file offers.
LEAST_PART = 0.75
# The score counts rows. These are its prices for each row that a side is too small by, and for each row between the
# test set's size and that share.
SHORTFALL_PRICE = 4
DRIFT_PRICE = 1 / 4
# The score also adds up the square roots of the labels' counts, but divides them by this, so that they only break ties.
SPREAD_DIVISOR = 100

Move = tuple[int, ...]  # the keys that change sides together


class Candidate(NamedTuple):
    """A treebank's row, as the split sees it."""

    label: str
    lemmas: tuple[str, ...]  # of each position whose lemmas are disjoint
    sentence: str
    split: str | None  # that of its file


class RowSides(NamedTuple):
    """Where a row's lemmas and its sentence are."""

    lemmas: tuple[str, ...]
    sentence: str


def choose_sides(
    items: Sequence[Candidate], balance: bool, seed: int, test_share: float = TEST_SHARE
) -> list[RowSides]:
    """Put each lemma and each sentence on one side of the split, so that as many rows as possible remain.

    A row remains if its lemmas and its sentence are all on one side, which is also its file's if it comes from `train`
    or `test`. Finding the best sides is NP-hard, so this is a seeded local search whose work is counted, not timed.
    """
    search = _LocalSearch(items, balance, seed, test_share)
    search.run()
    return [
        RowSides(
            tuple(SPLITS[search.side[key]] for key in lemmas),
            SPLITS[search.side[lemmas[0] if sentence is None else sentence]],
        )
        for lemmas, sentence in zip(search.lemma_keys, search.sentence_keys, strict=True)
    ]


class _LocalSearch:
    """Hill climbing with restarts. A key is the number of a lemma at a position, or of a sentence."""

    def __init__(self, items: Sequence[Candidate], balance: bool, seed: int, test_share: float) -> None:
        self.test_share = test_share
        self.balance, self.random, self.steps = balance, random.Random(seed), 0
        self.is_pooled = items[0].split is None
        self.labels = codes([item.label for item in items]).tolist()
        numbers: defaultdict[Hashable, int] = defaultdict(lambda: len(numbers))
        repeats = Counter(item.sentence for item in items)
        self.lemma_keys = [tuple(numbers[each] for each in enumerate(item.lemmas)) for item in items]
        # A sentence with one row goes where its lemmas go.
        self.sentence_keys = [
            numbers[item.sentence] if repeats[item.sentence] > 1 or not item.lemmas else None for item in items
        ]
        keys = [own + (() if s is None else (s,)) for own, s in zip(self.lemma_keys, self.sentence_keys, strict=True)]
        self.rows_of: list[list[int]] = [[] for _ in numbers]
        for row, own in enumerate(keys):
            for key in own:
                self.rows_of[key].append(row)
        # A row's file counts like a key that never moves.
        self.needed = [len(own) + (item.split is not None) for own, item in zip(keys, items, strict=True)]
        self.in_test = [int(item.split == "test") for item in items]
        self.side = [TRAIN] * len(numbers)
        self.counts = [[0] * (max(self.labels) + 1) for _ in SPLITS]
        offered = [[0] * len(self.counts[TRAIN]) for _ in SPLITS]
        for label, side in zip(self.labels, self.in_test, strict=True):
            self.counts[TRAIN][label] += side == TRAIN
            offered[side][label] += 1
        share = test_share if self.is_pooled else self._usable(offered[TEST]) / (sum(map(self._usable, offered)) or 1)
        self.least_shares = [LEAST_PART * min(each, test_share) for each in (1 - share, share)]
        files = [{items[row].split for row in rows} for rows in self.rows_of]
        self._flip(key for key, splits in enumerate(files) if splits == {"test"})
        free = {key for key, splits in enumerate(files) if self.is_pooled or len(splits) > 1}
        joint = [tuple(key for key in own if key in free) for own in self.lemma_keys]
        if self.is_pooled:
            joint += self._start_with_families(items, keys, seed)
        small = [move for move in joint if len(move) > 1 and sum(len(self.rows_of[k]) for k in move) <= JOINT_ROWS]
        self.moves = list(dict.fromkeys(small + [(key,) for key in sorted(free)]))

    def _start_with_families(self, items: Sequence[Candidate], keys: list[Move], seed: int) -> list[Move]:
        """Hold out families of rows that share no key with others, and return each as one move."""
        links = zip(*(item.lemmas for item in items), strict=True)
        families = list(map(str, join_linked([item.sentence for item in items], *links)))
        members: defaultdict[str, set[int]] = defaultdict(set)
        for family, own in zip(families, keys, strict=True):
            members[family].update(own)
        tested = hold_out(families, [item.label for item in items], seed, self.test_share)
        self._flip(key for family in tested for key in members[family])
        return [tuple(sorted(own)) for own in members.values()]

    def run(self) -> None:
        best, sides = self._climb(), list(self.side)
        for _ in range(MOST_ATTEMPTS if self.moves else 0):
            if self.steps > STEPS_FOR_ATTEMPTS:
                break
            for move in self.random.choices(self.moves, k=self.random.randint(1, 5)):
                self._apply(move)
            if (score := self._climb()) >= best:
                best, sides = score, list(self.side)
            self._flip([key for key, side in enumerate(sides) if self.side[key] != side])

    def _climb(self) -> float:
        """Make every move that raises the score, until none does, and return the score."""
        score, before = self._score(), -math.inf
        while score > before and self.steps < MOST_STEPS:
            before = score
            self.random.shuffle(self.moves)
            for move in self.moves:
                flipped = self._apply(move)
                if (changed := self._score()) > score:
                    score = changed
                else:
                    self._flip(flipped)
        return score

    def _apply(self, move: Move) -> list[int]:
        """Take keys to the other side of the first, with the sentences that alone would hold a row back."""
        goal = 1 - self.side[move[0]]
        flipped = [key for key in move if self.side[key] != goal]
        self._flip(flipped)
        for row in [row for key in flipped for row in self.rows_of[key]]:
            behind = self.needed[row] - self.in_test[row] if goal == TEST else self.in_test[row]
            if behind == 1 and (sentence := self.sentence_keys[row]) is not None and self.side[sentence] != goal:
                self._flip([sentence])
                flipped.append(sentence)
        return flipped

    def _flip(self, keys: Iterable[int]) -> None:
        """Move keys to the other side, and update the count of the rows that remain on each."""
        (train, test), in_test, needed, labels = self.counts, self.in_test, self.needed, self.labels
        for key in keys:
            step = 1 - 2 * self.side[key]
            self.side[key] += step
            self.steps += len(self.rows_of[key])
            for row in self.rows_of[key]:
                old = in_test[row]
                new = in_test[row] = old + step
                train[labels[row]] += (new == 0) - (old == 0)
                test[labels[row]] += (new == needed[row]) - (old == needed[row])

    def _usable(self, counts: list[int]) -> int:
        return len(counts) * min(counts) if self.balance else sum(counts)

    def _score(self) -> float:
        """Count the rows that remain, less a price for a side that is too small."""
        self.steps += 2 * len(self.counts[TRAIN])
        sizes = [self._usable(counts) for counts in self.counts]
        total = sum(sizes)
        short = sum(max(0, least * total - size) for least, size in zip(self.least_shares, sizes, strict=True))
        drift = abs(sizes[TEST] - self.test_share * total) if self.is_pooled else 0
        # A label that a side lacks costs as much as all the rows.
        absent = sum(counts.count(0) for counts in self.counts)
        # The roots lead across the plateaus that the rarest label makes.
        spread = sum(map(math.sqrt, self.counts[TRAIN] + self.counts[TEST]))
        return (
            total - SHORTFALL_PRICE * short - DRIFT_PRICE * drift - absent * len(self.labels) + spread / SPREAD_DIVISOR
        )
