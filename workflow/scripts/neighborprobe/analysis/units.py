"""The units of a task that vary independently: its target words, or in an identity task its contexts."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from neighborprobe.formats.sentences import Sentences, Span, read_sentences
from neighborprobe.stimuli.families import Codes, codes, context_of, join_linked, join_partners
from neighborprobe.stimuli.spelling import wording

# In matched pairs, knowing a sentence's context corrects at most this share of the wrong guesses of its label.
MOST_GIVEN_AWAY = 0.05


class UndefinedError(Exception):
    """A measure has no meaning for a task or encoder. The message says why."""


@dataclass(frozen=True)
class Task:
    """`telling` are the positions whose word may give the label away.

    Near-duplicate lemmas share a value of the column `target_group`, or of `groups`, which overrides it.
    In `real_text` there are no matched pairs, so any word may give the label away. `is_inferred` says that only the
    sentences showed this, and not the config.
    """

    sentences: Sentences
    telling: list[str]
    groups: Mapping[str, str] = field(default_factory=dict)
    real_text: bool = False
    whole: "Task | None" = None  # of which this is a part, and whose label numbers it keeps
    is_inferred: bool = False

    def has(self, *positions: str) -> NDArray[np.bool_]:
        """Which sentences have a word at each of these positions."""
        return np.asarray(self.sentences.present[:, list(map(self.sentences.positions.index, positions))].all(axis=1))

    def part(self, rows: NDArray[np.bool_]) -> "Task":
        if rows.all():
            return self
        return replace(self, sentences=self.sentences.take(np.flatnonzero(rows).tolist()), whole=self.whole or self)

    def at(self, *positions: str) -> "Task":
        return self.part(self.has(*positions))

    def tested_on(self, kept: NDArray[np.bool_]) -> "Task":
        """With all training sentences, and those test sentences that are `kept`."""
        rows = ~self.in_test
        rows[self.in_test] = kept
        return self.part(rows)

    @cached_property
    def in_test(self) -> NDArray[np.bool_]:
        return np.asarray(self.sentences.column("split") == "test")

    @cached_property
    def label_names(self) -> NDArray[np.str_]:
        return self.whole.label_names if self.whole else np.unique(self.sentences.column("label"))

    @cached_property
    def labels(self) -> Codes:
        return np.searchsorted(self.label_names, self.sentences.column("label"))

    @cached_property
    def test_labels(self) -> NDArray[np.str_]:
        return self.label_names[self.labels[self.in_test]]

    @cached_property
    def conditions(self) -> NDArray[np.str_]:
        return np.array(self.sentences.columns.get("condition", ["all"] * len(self.sentences)), dtype=str)

    @cached_property
    def has_targets(self) -> bool:
        return "" not in self.sentences.columns["target_lemma"]

    @cached_property
    def lemmas(self) -> Codes:
        if not self.has_targets:
            raise UndefinedError("the task names no target word")
        return codes(self.sentences.column("target_lemma"))

    @cached_property
    def words(self) -> Codes:
        """Target words: a lemma counts once for each label that it occurs with."""
        return codes(self.lemmas, self.labels)

    @cached_property
    def is_identity(self) -> bool:
        if self.whole:
            return self.whole.is_identity
        return bool(self.words.max() == self.lemmas.max() == self.labels.max())

    @cached_property
    def contexts(self) -> Codes:
        """Each sentence without its telling words."""
        if "shared_context" in self.sentences.columns:
            return codes(self.sentences.column("shared_context"))
        columns = [self.sentences.positions.index(name) for name in self.telling]
        rows = zip(self.sentences.texts, self.sentences.indices[:, columns].tolist(), strict=True)
        return codes([context_of(text, gaps) for text, gaps in rows])

    @cached_property
    def pairs(self) -> Codes:
        """Matched sentences: those of a split with one value of `pair`, and otherwise those with one context."""
        if "pair" not in self.sentences.columns:
            return self.contexts
        pair = self.sentences.column("pair")
        return codes(pair, np.where(pair == "", self.contexts, self.in_test))

    @cached_property
    def matched_sets(self) -> Codes:
        """`pairs` that have no label twice. A frame that many words share is no pair, and its rows stand alone."""
        sets = codes(self.pairs, self.in_test)
        cells = codes(sets, self.labels)
        is_frame = np.isin(sets, sets[np.bincount(cells)[cells] > 1])
        return codes(sets, np.where(is_frame, np.arange(len(sets)), -1))

    @cached_property
    def is_matched(self) -> bool:
        """Whether each context comes with the labels in the same proportions, as it does in matched pairs.

        Without a target, any one position may be the word in which the sentences of a pair differ.
        """
        choices = [self.telling] if self.telling else [[name] for name in self.sentences.positions]
        missed = len(self.labels) - np.bincount(self.labels).max()
        return any(self._missed_given_context(telling) >= (1 - MOST_GIVEN_AWAY) * missed for telling in choices)

    def _missed_given_context(self, telling: list[str]) -> int:
        """How many sentences lack the commonest label of those that differ from them only at `telling`."""
        table = self.sentences
        gaps = [table.positions.index(name) for name in telling]
        # A context by words would take a text without spaces for its target alone.
        has_spans = any(f"{name}_span" in table.columns for name in telling)
        by_words = replace(self, telling=telling).contexts
        labels: defaultdict[Hashable, Counter[int]] = defaultdict(Counter)
        for row, text in enumerate(table.texts):
            if has_spans:
                spans = table.probed_spans(row)
                context: Hashable = _without(text, [spans[gap] for gap in gaps])
            else:
                context = by_words[row]
            labels[context][self.labels[row]] += 1
        return sum(counts.total() - max(counts.values()) for counts in labels.values())

    @cached_property
    def linked_contexts(self) -> Codes:
        """Contexts, as one where a pair has two."""
        pairs = self.sentences.columns.get("pair")
        return join_linked(self.contexts.tolist(), pairs) if pairs else self.contexts

    @cached_property
    def _groups(self) -> Codes:
        lemmas = self.sentences.columns["target_lemma"]
        rows = zip(lemmas, self.sentences.columns.get("target_group", lemmas), strict=True)
        return codes([self.groups.get(lemma, group or lemma) for lemma, group in rows])

    @cached_property
    def units(self) -> Codes:
        """What an interval resamples: groups of near-duplicate lemmas, or in an identity task contexts."""
        return self.contexts if self.is_identity else self._groups

    @cached_property
    def _families(self) -> Codes | None:
        if self.real_text and not self.is_identity:
            # One sentence may give several rows.
            families = join_linked(self._groups.tolist(), self.sentences.texts)
            # Some rows may have a partner, though too few for the task to count as matched.
            if self.is_inferred and (joined := join_partners(families, self.linked_contexts, self.labels)) is not None:
                return joined
            return None if np.bincount(families).max() > len(families) / 2 else families
        return (
            self.linked_contexts if self.is_identity else join_partners(self._groups, self.linked_contexts, self.labels)
        )

    @property
    def families(self) -> Codes:
        """The smallest sets of sentences that must not straddle a split.

        They hold whole lemmas with their near-duplicates and, where that can be, their partners in matched pairs.
        """
        return self._groups if self._families is None else self._families

    @property
    def caveat(self) -> dict[str, str]:
        """A `note` for measures that split by `families`, if they need one."""
        note = "shared contexts join most target words, so matched pairs may be split"
        return {"note": note} if self._families is None else {}


def _without(text: str, spans: list[Span]) -> str:
    """The wording of a text, less the characters of these spans."""
    left_out = {at for span in spans for at in range(*span)}
    return wording("".join(character for at, character in enumerate(text) if at not in left_out))


def as_task(sentences: Sentences, telling: list[str], real_text: bool | None) -> Task:
    """`real_text` is what the config says. Where that is None, the sentences show whether they are matched."""
    task = Task(sentences, telling, real_text=bool(real_text))
    if real_text is None and not task.is_matched:
        return replace(task, real_text=True, is_inferred=True)
    return task


def load_tasks(
    tables: list[str], telling: Mapping[str, list[str]], real_text: Mapping[str, bool | None] | None = None
) -> dict[str, Task]:
    """A task that `real_text` does not name is taken to be matched."""
    paths, said = {Path(table).stem: table for table in tables}, real_text or {}
    return {name: as_task(read_sentences(path), telling[name], said.get(name, False)) for name, path in paths.items()}
