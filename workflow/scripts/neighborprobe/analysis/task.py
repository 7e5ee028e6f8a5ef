"""A task's sentences, and the units among them that vary independently: target words, contexts and matched pairs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from neighborprobe.reasons import Reason
from neighborprobe.stimuli.families import Codes, codes, context_of, join_linked, join_partners
from neighborprobe.storage.sentences import UNTESTED, Sentences
from neighborprobe.storage.spelling import sentence_key

Mask = NDArray[np.bool_]

# In matched pairs, knowing a sentence's context corrects at most this share of the wrong guesses of its label.
MOST_GIVEN_AWAY = 0.05


class UndefinedError(Exception):
    """A statistic has no meaning for a task. The message is the note that says why."""


@dataclass(frozen=True, eq=False)
class Task:
    """A sentence table, as the statistics see it. Unless it says otherwise, each array has an entry for each sentence.

    Attributes:
        revealing_positions: The positions whose word may give the label away. The target is the first.
        real_text: Whether there are no matched pairs, so that any word may give the label away.
        is_inferred: Whether only the sentences showed that, and not the config.
        whole: The task of which this is a part, and whose label numbers it keeps.
    """

    sentences: Sentences
    revealing_positions: list[str]
    real_text: bool = False
    is_inferred: bool = False
    whole: "Task | None" = None

    def has(self, *positions: str) -> Mask:
        """Mark the sentences that have a word at each of these positions."""
        columns = [self.sentences.positions.index(position) for position in positions]
        return np.asarray(self.sentences.present[:, columns].all(axis=1))

    def part(self, rows: Mask) -> "Task":
        """Return the task with only the marked sentences."""
        if rows.all():
            return self
        return replace(self, sentences=self.sentences.take(np.flatnonzero(rows).tolist()), whole=self.whole or self)

    def at(self, *positions: str) -> "Task":
        """Return the task with only the sentences that have a word at each of these positions."""
        return self.part(self.has(*positions))

    def tested_on(self, kept: Mask) -> "Task":
        """Return the task in which only those of the tested sentences that are `kept` are tested."""
        if kept.all():
            return self
        left_out = self.tested.copy()
        left_out[self.tested] = ~kept
        columns = {"split": np.where(left_out & self.in_test, "unused", self.sentences.column("split")).tolist()}
        if "fold" in self.sentences.columns:
            columns["fold"] = np.where(left_out, UNTESTED, self.sentences.folds).astype(str).tolist()
        sentences = replace(self.sentences, columns=self.sentences.columns | columns)
        return replace(self, sentences=sentences, whole=self.whole or self)

    def tested_by(self, runs: int) -> "Task":
        """Return the task as so many runs test it. With fewer runs than folds, the last folds are not tested."""
        return self.tested_on(self.test_folds < runs)

    @cached_property
    def in_test(self) -> Mask:
        """Mark the sentences whose split is test. With cross-validation, those are fold 0."""
        return np.asarray(self.sentences.column("split") == "test")

    @cached_property
    def tested(self) -> Mask:
        """Mark the test sentences: those that some fold tests."""
        return self.sentences.tested

    @cached_property
    def test_folds(self) -> Codes:
        """The fold of each test sentence."""
        return self.sentences.folds[self.tested]

    @property
    def fold_count(self) -> int:
        return (self.whole or self).sentences.fold_count

    @cached_property
    def label_names(self) -> NDArray[np.str_]:
        """The distinct labels, in sorted order."""
        return self.whole.label_names if self.whole else np.unique(self.sentences.column("label"))

    @cached_property
    def labels(self) -> Codes:
        """Each sentence's index into `label_names`."""
        return np.searchsorted(self.label_names, self.sentences.column("label"))

    @cached_property
    def test_labels(self) -> NDArray[np.str_]:
        """The name of each test sentence's label."""
        return self.label_names[self.labels[self.tested]]

    @cached_property
    def conditions(self) -> NDArray[np.str_]:
        return np.array(self.sentences.columns.get("condition", ["all"] * len(self.sentences)), dtype=str)

    @cached_property
    def tested_conditions(self) -> dict[str, Mask]:
        """For each condition of the test set, in the order of appearance: which test sentences have it."""
        conditions = self.conditions[self.tested]
        return {name: conditions == name for name in dict.fromkeys(conditions.tolist())}

    @cached_property
    def has_targets(self) -> bool:
        return "" not in self.sentences.columns["target_lemma"]

    @cached_property
    def words(self) -> Codes:
        """The target words. A lemma counts once for each label that it occurs with."""
        if not self.has_targets:
            raise UndefinedError(Reason.NO_TARGET.note())
        return codes(self.sentences.column("target_lemma"), self.labels)

    @cached_property
    def is_identity(self) -> bool:
        """Whether the label is the target word itself."""
        if self.whole:
            return self.whole.is_identity
        return bool(self.words.max() + 1 == len(set(self.sentences.columns["target_lemma"])) == len(self.label_names))

    @cached_property
    def contexts(self) -> Codes:
        """Each sentence without the words that reveal its label. In a suite, its item."""
        if self.sentences.scored == "regions":
            return codes(self.sentences.columns["suite"], self.sentences.columns["item"])
        if self.sentences.scored == "sentences":
            return codes(self.sentences.texts)
        if "shared_context" in self.sentences.columns:
            return codes(self.sentences.column("shared_context"))
        columns = [self.sentences.positions.index(name) for name in self.revealing_positions]
        rows = zip(self.sentences.texts, self.sentences.indices[:, columns].tolist(), strict=True)
        return codes([context_of(text, gaps) for text, gaps in rows])

    @cached_property
    def pairs(self) -> Codes:
        """Matched sentences: those with one value of `pair`, and otherwise those with one context."""
        if "pair" not in self.sentences.columns:
            return self.contexts
        pair = self.sentences.column("pair")
        return codes(pair, np.where(pair == "", self.contexts, self.tested))

    @cached_property
    def matched_sets(self) -> Codes:
        """`pairs` that have no label twice. A frame that many words share is no pair, and its rows stand alone."""
        sets = codes(self.pairs, self.tested)
        cells = codes(sets, self.labels)
        is_frame = np.isin(sets, sets[np.bincount(cells)[cells] > 1])
        return codes(sets, np.where(is_frame, np.arange(len(sets)), -1))

    @cached_property
    def is_matched(self) -> bool:
        """Whether each context comes with the labels in the same proportions, as it does in matched pairs.

        Without a target, any one position may be the word in which the sentences of a pair differ.
        """
        if self.revealing_positions:
            choices = [self.revealing_positions]
        else:
            choices = [[name] for name in self.sentences.positions]
        missed = len(self.labels) - np.bincount(self.labels).max()
        return any(self._missed_given_context(choice) >= (1 - MOST_GIVEN_AWAY) * missed for choice in choices)

    def _missed_given_context(self, positions: list[str]) -> int:
        """Count the sentences that lack the commonest label of those that differ from them only at `positions`."""
        table = self.sentences
        # A context by words would take a text without spaces for its target alone.
        if any(f"{name}_span" in table.columns for name in positions):
            gaps = [table.positions.index(name) for name in positions]
            contexts = codes([_without(table, row, gaps) for row in range(len(table))])
        else:
            contexts = replace(self, revealing_positions=positions).contexts
        cells, commonest = codes(contexts, self.labels), np.zeros_like(contexts)
        np.maximum.at(commonest, contexts, np.bincount(cells)[cells])
        return len(table) - int(commonest.sum())

    @cached_property
    def linked_contexts(self) -> Codes:
        """The contexts, with the two of a pair counted as one."""
        pairs = self.sentences.columns.get("pair")
        return join_linked(self.contexts.tolist(), pairs) if pairs else self.contexts

    @cached_property
    def _groups(self) -> Codes:
        """The target lemmas, with near-duplicates counted as one. Those share a value of `target_group`."""
        lemmas = self.sentences.columns["target_lemma"]
        groups = self.sentences.columns.get("target_group", lemmas)
        return codes([group or lemma for lemma, group in zip(lemmas, groups, strict=True)])

    @cached_property
    def units(self) -> Codes:
        """What an interval resamples: groups of near-duplicate lemmas, or contexts in an identity task.

        A task that names no target word has only its pairs of sentences.
        """
        if not self.has_targets:
            return self.pairs
        return self.contexts if self.is_identity else self._groups

    @cached_property
    def _families(self) -> Codes | None:
        """The families, or None if shared contexts would join most target words into one."""
        if self.is_identity:
            return self.linked_contexts
        if not self.real_text:
            return join_partners(self._groups, self.linked_contexts, self.labels)
        # One sentence may give several rows.
        families = join_linked(self._groups.tolist(), self.sentences.texts)
        # Some rows may have a partner, though too few for the task to count as matched.
        if self.is_inferred and (joined := join_partners(families, self.linked_contexts, self.labels)) is not None:
            return joined
        return None if np.bincount(families).max() > len(families) / 2 else families

    @property
    def families(self) -> Codes:
        """The smallest sets of sentences that must not straddle a split.

        They hold whole lemmas with their near-duplicates and, where that can be, their partners in matched pairs.
        """
        return self._groups if self._families is None else self._families

    @property
    def caveat(self) -> dict[str, str]:
        """A `note` for measures that split by `families`, if they need one."""
        return {"note": Reason.PAIRS_MAY_BE_SPLIT.note()} if self._families is None else {}


def as_task(sentences: Sentences, revealing_positions: list[str], real_text: bool | None) -> Task:
    """Make a task. Where the config leaves `real_text` as None, the sentences show whether they are matched."""
    task = Task(sentences, revealing_positions, real_text=bool(real_text))
    if real_text is None and not task.is_matched:
        return replace(task, real_text=True, is_inferred=True)
    return task


def condition_tasks(task: Task) -> dict[str, Task]:
    """Return, for each tested condition, the task with the other conditions' test sentences left unused."""
    return {name: task.tested_on(rows) for name, rows in task.tested_conditions.items()}


def _without(table: Sentences, row: int, gaps: list[int]) -> str:
    """Return the wording of a sentence, less the characters of the positions with these numbers."""
    text, spans = table.texts[row], table.probed_spans(row)
    left_out = {at for gap in gaps for at in range(*spans[gap])}
    return sentence_key("".join(character for at, character in enumerate(text) if at not in left_out))
