"""Group sentences into batches: by length or, for a left-to-right model, as trees of shared prefixes."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from neighborprobe.encoders.alignment import Tokenized, shared_length
from neighborprobe.encoders.hooked_model import States

# Attention within a tree grows with the square of its size, and repeated roots shrink with it.
TREE_SIZE = 128
# Some rows of a sentence table, and their vectors by layer, each of shape (rows, positions, width).
BatchVectors = tuple[list[int], dict[int, Tensor]]
# A pass over a batch of trees, given `ids` and `visible`. Token `i` of tree `t` sees token `j` if `visible[t, i, j]`.
TreePass = Callable[[Tensor, Tensor], States]


class BatchLimits(NamedTuple):
    """The most that one batch holds."""

    sentences: int
    tokens: int


def batches_by_length(sequences: Sequence[Sequence[int]], limits: BatchLimits) -> Iterator[list[int]]:
    """Yield the indices of sequences in batches of equal length, which need no padding."""
    by_length = defaultdict(list)
    for i, sequence in enumerate(sequences):
        by_length[len(sequence)].append(i)
    for length, indices in sorted(by_length.items()):
        size = min(limits.sentences, max(1, limits.tokens // length))
        for start in range(0, len(indices), size):
            yield indices[start : start + size]


def pool(tokens: Tensor, places: Sequence[Sequence[Sequence[int]]]) -> Tensor:
    """Average the pieces of each word, and return an array of shape (sentences, positions, width).

    `places` gives, for each sentence and position, the rows of `tokens` (tokens, width) that are the word's pieces.
    """
    words = [pieces for sentence in places for pieces in sentence]
    indices = torch.tensor([index for pieces in words for index in pieces], device=tokens.device)
    starts = torch.tensor([0, *itertools.accumulate(map(len, words[:-1]))], device=tokens.device)
    means = torch.nn.functional.embedding_bag(indices, tokens.float(), starts, mode="mean")
    return means.view(len(places), -1, tokens.shape[-1])


def run_by_length(
    sentences: list[Tokenized], forward: Callable[[Tensor], States], limits: BatchLimits
) -> Iterator[BatchVectors]:
    """Yield the vectors of the probed words, from whole sentences. A repeated sentence is computed once."""
    repeats = defaultdict(list)
    for sentence in sentences:
        repeats[sentence.ids].append(sentence)
    distinct = list(repeats)
    for batch in batches_by_length(distinct, limits):
        ids = torch.tensor([distinct[i] for i in batch])
        rows, places = [], []
        for number, i in enumerate(batch):
            start = number * ids.shape[1]
            for sentence in repeats[distinct[i]]:
                rows.append(sentence.row)
                places.append([[start + place for place in pieces] for pieces in sentence.places])
        yield rows, {layer: pool(tokens.flatten(0, 1), places) for layer, tokens in forward(ids).items()}


def run_as_trees(sentences: list[Tokenized], forward: TreePass, limits: BatchLimits) -> Iterator[BatchVectors]:
    """Yield the same for a left-to-right model, computing each prefix once and nothing after the last probed word.

    A prefix keeps the vector that it got first, also across batches. Equal prefixes thus have
    bit-identical vectors, which lets a probe train on the distinct ones.
    """
    queue = sorted(map(_up_to_last_probed_word, sentences), reverse=True)
    # The latest sentence, and its vectors if it was in the previous batch.
    previous: tuple[int, ...] = ()
    carried: States = {}
    while queue:
        trees, places = [_PrefixTree()], []
        rows: list[int] = []
        # Where the latest sentence's tokens are, among the carried vectors followed by this batch's.
        carried_count = len(previous)
        path = list(range(carried_count))
        while queue and len(rows) < limits.sentences:
            sentence = queue[-1]
            shared = shared_length(sentence.ids, previous)
            if len(trees[-1].ids) + len(sentence.ids) - shared > TREE_SIZE:
                if (len(trees) + 1) * TREE_SIZE > limits.tokens:
                    break
                trees.append(_PrefixTree())
            tree_start = carried_count + (len(trees) - 1) * TREE_SIZE
            in_tree = trees[-1].add(sentence.ids, shared)
            path = path[:shared] + [tree_start + place for place in in_tree[shared:]]
            rows.append(sentence.row)
            places.append([[path[place] for place in pieces] for pieces in sentence.places])
            previous = queue.pop().ids
        states = {layer: tokens.flatten(0, 1) for layer, tokens in forward(*_stack(trees)).items()}
        if carried:
            states = {layer: torch.cat([carried[layer], tokens]) for layer, tokens in states.items()}
        carried = {layer: tokens[path] for layer, tokens in states.items()}
        yield rows, {layer: pool(tokens, places) for layer, tokens in states.items()}


def run_spread_out(ids: Sequence[int], forward: TreePass) -> States:
    """Return a sentence's states where it fares worst: with a full tree's other tokens between its first two."""
    tree = _PrefixTree()
    for _ in range(TREE_SIZE - len(ids)):
        tree.add([ids[0], ids[-1]], shared=1)
    places = tree.add(ids, shared=1)
    return {layer: tokens[:, places] for layer, tokens in forward(*_stack([tree])).items()}


@dataclass
class _PrefixTree:
    """Tokens in an order in which each follows its ancestors."""

    ids: list[int] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)  # for each token: its ancestors, then itself

    def add(self, ids: Sequence[int], shared: int) -> list[int]:
        """Add a sentence that starts with `shared` tokens of the last one, and return its tokens' places."""
        path = self.paths[-1][:shared] if self.paths else []
        for token in ids[len(path) :]:
            path = [*path, len(self.ids)]
            self.ids.append(token)
            self.paths.append(path)
        return path


def _up_to_last_probed_word(sentence: Tokenized) -> Tokenized:
    last = max(place for pieces in sentence.places for place in pieces)
    return sentence._replace(ids=sentence.ids[: last + 1])


def _stack(trees: list[_PrefixTree]) -> tuple[Tensor, Tensor]:
    """Return the arguments of a `TreePass`, padded to one size. A token of padding sees only itself."""
    size = TREE_SIZE if len(trees) > 1 else len(trees[0].ids)
    ids = torch.tensor([tree.ids + [tree.ids[0]] * (size - len(tree.ids)) for tree in trees])
    visible = torch.eye(size, dtype=torch.bool).repeat(len(trees), 1, 1)
    edges = [(t, i, j) for t, tree in enumerate(trees) for i, path in enumerate(tree.paths) for j in path]
    visible[tuple(torch.tensor(edges).T)] = True
    return ids, visible
