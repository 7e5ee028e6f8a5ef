"""The units of a task that vary independently: its target words, or in an identity task its contexts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from neighborprobe.sentences import Sentences, read_sentences, words_of

Codes = NDArray[np.int64]
# A task counts as matched if this share of its sentences have a partner of another label.
MATCHED_SHARE = 0.9


class UndefinedError(Exception):
    """A measure has no meaning for a task or encoder. The message says why."""


def codes(*columns: Any) -> Codes:
    """Number the distinct combinations of values from zero."""
    return np.asarray(pd.MultiIndex.from_arrays(columns).factorize()[0], dtype=np.int64)


@dataclass(frozen=True)
class Task:
    """`telling` are the positions whose word may give the label away. `groups` joins near-duplicate lemmas."""

    sentences: Sentences
    telling: list[str]
    groups: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def in_test(self) -> NDArray[np.bool_]:
        return np.asarray(self.sentences.column("split") == "test")

    @cached_property
    def label_names(self) -> NDArray[np.str_]:
        return np.unique(self.sentences.column("label"))

    @cached_property
    def labels(self) -> Codes:
        return np.searchsorted(self.label_names, self.sentences.column("label"))

    @cached_property
    def lemmas(self) -> Codes:
        if "" in self.sentences.columns["target_lemma"]:
            raise UndefinedError("the task names no target word")
        return codes(self.sentences.column("target_lemma"))

    @cached_property
    def words(self) -> Codes:
        """Target words: a lemma counts once for each label that it occurs with."""
        return codes(self.lemmas, self.labels)

    @cached_property
    def is_identity(self) -> bool:
        return bool(self.words.max() == self.lemmas.max() == self.labels.max())

    @cached_property
    def contexts(self) -> Codes:
        """Each sentence without its telling words."""
        columns = [self.sentences.positions.index(name) for name in self.telling]
        rows = zip(self.sentences.texts, self.sentences.indices[:, columns].tolist(), strict=True)
        return codes(
            [" ".join(w for i, w in enumerate(words_of(text.lower())) if i not in gaps) for text, gaps in rows]
        )

    @cached_property
    def families(self) -> Codes:
        """The smallest sets of sentences that must not straddle a split.

        They hold whole lemmas with their near-duplicates and their partners in matched pairs.
        """
        if self.is_identity:
            return self.contexts
        lemmas = codes([self.groups.get(lemma, lemma) for lemma in self.sentences.columns["target_lemma"]])
        is_paired = pd.Series(self.labels).groupby(self.contexts).transform("nunique") > 1
        if is_paired.mean() < MATCHED_SHARE:
            return lemmas
        size = lemmas.max() + self.contexts.max() + 2
        links = coo_array((np.ones(len(lemmas)), (lemmas, lemmas.max() + 1 + self.contexts)), shape=(size, size))
        return codes(connected_components(links, directed=False)[1][lemmas])


def load_tasks(tables: list[str], telling: Mapping[str, list[str]]) -> dict[str, Task]:
    return {Path(table).stem: Task(read_sentences(table), telling[Path(table).stem]) for table in tables}
