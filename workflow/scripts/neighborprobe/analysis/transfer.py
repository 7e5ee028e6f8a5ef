"""The probes of one task, scored on the test sentences of another. Nothing is embedded or trained here."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neighborprobe.analysis.contrasts import Contrasts
from neighborprobe.analysis.gain import Baselines, settle_baselines, summary_with_gains
from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.summary import CELL, Cell
from neighborprobe.analysis.units import Task
from neighborprobe.errors import InputError
from neighborprobe.formats import store
from neighborprobe.formats.letter_case import fold_case
from neighborprobe.formats.runs import NO_ANSWER, read_run, with_answers
from neighborprobe.formats.weights import read_weights
from neighborprobe.stimuli.families import Codes
from neighborprobe.stimuli.forms import words_of_forms
from neighborprobe.stimuli.spelling import wording

# The store of each task, encoder and layer.
Stores = Mapping[tuple[str, str, int], Path]
# Sets the target's own probes apart from the transferred ones. No classifier's name has a space.
OWN = "own "


@dataclass(frozen=True)
class Transfer:
    """The fields of a `config.transfer.Route`, and the tasks by name."""

    source: str
    target: str
    labels: Mapping[str, str]
    positions: list[str]
    tasks: dict[str, Task]

    @cached_property
    def label_numbers(self) -> Codes:
        """The target's number for each label of the source."""
        ours, theirs = (self.tasks[name].label_names.tolist() for name in (self.source, self.target))
        renamed = [self.labels.get(label, label) for label in ours]
        if sorted(renamed) != theirs or not set(self.labels) <= set(ours):
            raise InputError(
                f"Config: analysis.transfer: {self.source} has the labels {_some(ours)}, and {self.target} has "
                f"{_some(theirs)}. Pair them one to one under `labels`, with those of {self.source} as keys."
            )
        return np.searchsorted(theirs, renamed)

    @cached_property
    def _words(self) -> dict[str, list[tuple[str, str]]]:
        return {name: _target_words(self.tasks[name]) for name in (self.source, self.target)}

    @cached_property
    def _word_of(self) -> dict[str, str]:
        """For each lemma, one that stands for its word. A task without lemmas may have new forms of known words."""
        lemmas, forms = zip(*(word for words in self._words.values() for word in words), strict=True)
        if not any(all(lemma == form for lemma, form in words) for words in self._words.values()):
            return {}
        return dict(zip(lemmas, words_of_forms(lemmas, forms), strict=True))

    def _names(self, task: str, row: int) -> set[str]:
        """The target's lemma, its form and its group of near-duplicates."""
        lemma, form = self._words[task][row]
        groups = self.tasks[task].sentences.columns.get("target_group")
        group = groups[row] if groups else ""
        # Each task may number its groups from one.
        return {self._word_of.get(lemma, lemma), form, f"{task} {group}" if group.isdecimal() else group} - {""}

    @cached_property
    def _seen(self) -> dict[str, NDArray[np.bool_]]:
        """For each reason: the target's test sentences that the source's training gives away."""
        source, target = self.tasks[self.source], self.tasks[self.target]
        trained, tested = np.flatnonzero(~source.in_test).tolist(), np.flatnonzero(target.in_test).tolist()
        texts = {wording(source.sentences.texts[row]) for row in trained}
        # In an identity task the word is the label.
        is_label = source.has_targets and source.is_identity
        words = set().union(*(self._names(self.source, row) for row in trained if not is_label))
        # Only the target task may know that a trained word has near-duplicates.
        names = [self._names(self.target, row) for row in range(len(target.sentences))]
        words = words.union(*(own for own in names if not words.isdisjoint(own)))
        by_word = np.array([not words.isdisjoint(names[row]) for row in tested])
        by_text = np.array([wording(target.sentences.texts[row]) in texts for row in tested])
        # A matched pair goes whole, or the labels that are left would be unequal.
        sets = target.matched_sets[target.in_test]
        by_word, by_text = np.isin(sets, sets[by_word]), np.isin(sets, sets[by_text])
        return {"seen_lemma": by_word, "seen_sentence": by_text & ~by_word}

    @cached_property
    def kept(self) -> NDArray[np.bool_]:
        """Which of the target's test sentences count."""
        kept = ~np.any(list(self._seen.values()), axis=0)
        labels = self.tasks[self.target].test_labels
        if lost := sorted(set(labels) - set(labels[kept])):
            which = f" with the label '{lost[0]}'" if kept.any() else ""
            raise InputError(
                f"Config: analysis.transfer: each test sentence of {self.target}{which}, or its target word, or "
                f"its matched partner's, is in the training set of {self.source}. Give the two tasks different words."
            )
        return np.asarray(kept)

    def check(self) -> dict[str, Any]:
        """Refuse what cannot work, or give the row of checks/transfer.tsv."""
        target = self.tasks[self.target]
        pairs = zip(self.tasks[self.source].label_names, target.label_names[self.label_numbers], strict=True)
        return {
            "trained_on": self.source,
            "task": self.target,
            "positions": ", ".join(self.positions),
            "labels": ", ".join(f"{ours} = {theirs}" for ours, theirs in pairs),
            "test_sentences": len(self.kept),
            **{reason: int(rows.sum()) for reason, rows in self._seen.items()},
            "kept": int(self.kept.sum()),
            "note": self._caveat,
        }

    @property
    def _caveat(self) -> str | None:
        unnamed = [name for name in (self.source, self.target) if not self.tasks[name].has_targets]
        return f"{unnamed[0]} names no target word, so test lemmas may have been seen" if unnamed else None

    def tabulate(
        self, runs: Mapping[Path, dict[str, Any]], stores: Stores, baselines: Baselines, undecided: Collection[str] = ()
    ) -> pd.DataFrame:
        """`runs` has those of both tasks by file, with the runs of the target's baselines on both."""
        target = self.tasks[self.target]
        needed, baselines = settle_baselines(runs.values(), self.tasks, baselines, undecided)
        probed = {run["encoder"] for run in needed if run["task"] == self.target}
        sources = {path: run for path, run in runs.items() if run["task"] == self.source and run["encoder"] in probed}
        moved = self._answered(sources, stores)
        own = [run | {"classifier": OWN + run["classifier"]} for run in needed if run["task"] == self.target]
        at_home = Evidence(sources.values(), self.tasks)
        alone, beside = (Evidence(each, self.tasks).within(self.target, self.kept) for each in (moved, moved + own))
        alone.counts_sentences = True
        table = summary_with_gains(alone, baselines)
        rows, contrasts = [], Contrasts()
        for cell in map(Cell._make, table[CELL].itertuples(index=False)):
            source = cell._replace(task=self.source)
            before, after = at_home.sample(source, at_home.scored(source)), alone.sample(cell, alone.scored(cell))
            drop = contrasts(before, replace(after, probes=source))
            gap = beside.difference(cell._replace(classifier=OWN + cell.classifier), cell)
            rows.append(
                {"left_out": int((target.has(cell.position)[target.in_test] & ~self.kept).sum())}
                | {"source_accuracy": before.mean}
                | {"drop": drop.difference, "drop_ci_low": drop.low, "drop_ci_high": drop.high}
                | {"own_accuracy": after.mean + gap.points}
                | {"gap": gap.points, "gap_ci_low": gap.low, "gap_ci_high": gap.high}
                | {"note": "; ".join(filter(None, [self._caveat, gap.note or drop.note])) or None}
            )
        table.insert(0, "trained_on", self.source)
        return table.join(pd.DataFrame(rows))

    def _answered(self, runs: Mapping[Path, dict[str, Any]], stores: Stores) -> list[dict[str, Any]]:
        """The source's runs, as if they were the target's."""
        target = self.tasks[self.target]
        layers: dict[Path, list[Path]] = {}
        for path, run in runs.items():
            layers.setdefault(stores[self.target, run["encoder"], run["layer"]], []).append(path)
        answers = {path: {name: np.full(len(self.kept), NO_ANSWER) for name in self.positions} for path in runs}
        for vectors, paths in layers.items():
            for position in self.positions:
                rows = target.has(position)[target.in_test]
                inputs = store.read_vectors(vectors, position)[target.in_test][rows]
                for path in paths:
                    guesses = read_weights(path, runs[path], position).predict(inputs)
                    answers[path][position][rows] = self.label_numbers[guesses]
        labels = target.labels[target.in_test]
        return [with_answers(run | {"task": self.target}, answers[path], labels) for path, run in runs.items()]


def _target_words(task: Task) -> list[tuple[str, str]]:
    """Each row's lemma and form."""
    table = task.sentences
    at = table.positions.index(task.telling[0]) if task.telling else None
    return [
        (lemma.casefold(), "" if at is None else fold_case(table.probed_words(row)[at]).casefold())
        for row, lemma in enumerate(table.columns["target_lemma"])
    ]


def _some(labels: list[str]) -> str:
    return ", ".join(labels[:6]) + f" and {len(labels) - 6} more" * (len(labels) > 6)


def tabulate_transfers(
    transfers: Iterable[Transfer],
    run_files: Iterable[Path],
    store_files: Iterable[Path],
    baselines: Baselines,
    undecided: Collection[str] = (),
) -> pd.DataFrame:
    runs = {path: read_run(path) for path in run_files}
    attributes = {path: store.read_attributes(path) for path in store_files}
    stores = {(path.stem, own["encoder"], own["layer"]): path for path, own in attributes.items()}
    tables = [transfer.tabulate(runs, stores, baselines, undecided) for transfer in transfers]
    return pd.concat(tables, ignore_index=True)
