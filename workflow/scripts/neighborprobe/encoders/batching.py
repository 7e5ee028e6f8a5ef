"""Two ways to run sentences through a network: by length, or as a tree of shared prefixes."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from neighborprobe.encoders.hidden_states import States
from neighborprobe.encoders.pieces import Tokenized

# Attention within a tree grows with the square of its size, and repeated roots shrink with it.
TREE_SIZE = 128
Vectors = tuple[list[int], dict[int, Tensor]]


def pool(tokens: Tensor, places: Sequence[Sequence[Sequence[int]]]) -> Tensor:
    """Means of rows of `tokens` (tokens, width), as an array of shape (sentences, positions, width)."""
    bags = [bag for sentence in places for bag in sentence]
    indices = torch.tensor([index for bag in bags for index in bag], device=tokens.device)
    starts = torch.tensor([0, *itertools.accumulate(map(len, bags[:-1]))], device=tokens.device)
    means = torch.nn.functional.embedding_bag(indices, tokens.float(), starts, mode="mean")
    return means.view(len(places), -1, tokens.shape[-1])


def run_by_length(
    sentences: list[Tokenized], forward: Callable[[Tensor], States], max_sentences: int, max_tokens: int
) -> Iterator[Vectors]:
    """Batches of equal length need no padding. A repeated sentence is computed once."""
    repeats: dict[tuple[int, ...], list[Tokenized]] = {}
    for sentence in sentences:
        repeats.setdefault(sentence.ids, []).append(sentence)
    for length, group in itertools.groupby(sorted(repeats, key=len), key=len):
        while batch := list(itertools.islice(group, min(max_sentences, max(1, max_tokens // length)))):
            states = forward(torch.tensor(batch))
            members = [(i, each) for i, ids in enumerate(batch) for each in repeats[ids]]
            places = [[[i * length + j for j in bag] for bag in each.places] for i, each in members]
            yield (
                [each.row for _, each in members],
                {n: pool(tokens.flatten(0, 1), places) for n, tokens in states.items()},
            )


@dataclass
class _Tree:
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


def run_as_trees(
    sentences: list[Tokenized],
    forward: Callable[[Tensor, Tensor, Tensor], States],
    max_sentences: int,
    max_tokens: int,
) -> Iterator[Vectors]:
    """For a left-to-right model: compute each prefix once, and nothing after the last probed word.

    A prefix keeps the vector that it got first, also across batches. Equal prefixes thus have
    bit-identical vectors, which lets a probe train on the distinct ones.
    """
    queue = sorted((each._replace(ids=each.ids[: max(map(max, each.places)) + 1]) for each in sentences), reverse=True)
    previous: tuple[int, ...] = ()
    carried: States = {}
    while queue:
        trees, places = [_Tree()], []
        rows: list[int] = []
        # Where the last sentence's tokens are, among the carried vectors followed by this batch's.
        path = list(range(start := len(previous)))
        while queue and len(rows) < max_sentences:
            sentence = queue[-1]
            shared = sum(1 for _ in itertools.takewhile(bool, map(int.__eq__, sentence.ids, previous)))
            if len(trees[-1].ids) + len(sentence.ids) - shared > TREE_SIZE:
                if (len(trees) + 1) * TREE_SIZE > max_tokens:
                    break
                trees.append(_Tree())
            own = trees[-1].add(sentence.ids, shared)
            path = path[:shared] + [start + (len(trees) - 1) * TREE_SIZE + place for place in own[shared:]]
            rows.append(sentence.row)
            places.append([[path[j] for j in bag] for bag in sentence.places])
            previous = queue.pop().ids
        states = {n: tokens.flatten(0, 1) for n, tokens in forward(*_stack(trees)).items()}
        states = {n: torch.cat([carried[n], tokens]) if carried else tokens for n, tokens in states.items()}
        carried = {n: tokens[path] for n, tokens in states.items()}
        yield rows, {n: pool(tokens, places) for n, tokens in states.items()}


def run_spread_out(ids: Sequence[int], forward: Callable[[Tensor, Tensor, Tensor], States]) -> States:
    """A sentence's states where it fares worst: with a full tree's other tokens between its first and second."""
    tree = _Tree()
    for _ in range(TREE_SIZE - len(ids)):
        tree.add([ids[0], ids[-1]], shared=1)
    places = tree.add(ids, shared=1)
    return {layer: tokens[:, places] for layer, tokens in forward(*_stack([tree])).items()}


def _stack(trees: list[_Tree]) -> tuple[Tensor, Tensor, Tensor]:
    """Token ids, depths and visibility. Padding sees only itself."""
    size = TREE_SIZE if len(trees) > 1 else len(trees[0].ids)
    ids = torch.tensor([tree.ids + tree.ids[:1] * (size - len(tree.ids)) for tree in trees])
    visible = torch.eye(size, dtype=torch.bool).repeat(len(trees), 1, 1)
    edges = [(t, i, j) for t, tree in enumerate(trees) for i, path in enumerate(tree.paths) for j in path]
    visible[tuple(torch.tensor(edges).T)] = True
    return ids, visible.sum(dim=-1) - 1, visible
