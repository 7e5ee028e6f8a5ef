"""Target words that must stay on one side of a split, because they are partners in matched pairs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from neighborprobe.formats.letter_case import fold_case
from neighborprobe.formats.sentences import words_of

Codes = NDArray[np.int64]


def codes(*columns: Any) -> Codes:
    """Number the distinct combinations of values from zero."""
    return np.asarray(pd.MultiIndex.from_arrays(columns).factorize()[0], dtype=np.int64)


def context_of(text: str, gaps: Collection[int]) -> str:
    """What the sentences of a matched pair share: all but the words at `gaps`, which may give the label away."""
    return " ".join(word for i, word in enumerate(words_of(fold_case(text))) if i not in gaps)


def join_partners(lemmas: Codes, contexts: Codes, labels: Codes) -> Codes | None:
    """A family for each sentence; None if contexts join most words, as when all words share all contexts.

    With a pair on both sides, a probe learns the context's label in training and meets the other in the test.
    """
    paired = (pd.Series(labels).groupby(contexts).transform("nunique") > 1).to_numpy()
    families = _join(lemmas, contexts, paired)
    return None if np.bincount(families).max() > len(families) / 2 else families


def join_linked(groups: Sequence[str], *links: Sequence[str]) -> Codes:
    """A family for each sentence: groups join where their sentences share a value of one of `links`, other than ""."""
    families = codes(groups)
    for link in links:
        families = _join(families, codes(link), np.array([bool(value) for value in link]))
    return families


def name_families(families: Codes, members: Sequence[str], choose: Callable[[list[str]], str]) -> list[str]:
    """Name each family after the member that `choose` picks, such as `min`, whatever the order of the rows."""
    own = defaultdict(list)
    for family, member in zip(families.tolist(), members, strict=True):
        own[family].append(member)
    names = {family: choose(found) for family, found in own.items()}
    return [names[family] for family in families.tolist()]


def _join(groups: Codes, links: Codes, counts: NDArray[np.bool_]) -> Codes:
    size = groups.max() + links.max() + 2
    ends = groups[counts], groups.max() + 1 + links[counts]
    graph = coo_array((np.ones(counts.sum()), ends), shape=(size, size))
    return codes(connected_components(graph, directed=False)[1][groups])
