"""The probes of one task, scored on the test sentences of another. Nothing is embedded or trained here.

A probe answers only sentences that its own training does not give away. With folds, a word that both tasks have is
answered by the runs of the source's fold that holds it, and any other word by all runs.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neighborprobe.analysis.comparisons import contrast
from neighborprobe.analysis.probe_tables import summary_with_gains
from neighborprobe.analysis.results import CELL, Baselines, Cell, ProbeResults, Results, Run
from neighborprobe.analysis.task import Mask, Task
from neighborprobe.config.design import TransferPair
from neighborprobe.errors import InputError
from neighborprobe.reasons import Reason
from neighborprobe.stimuli.families import words_of_forms
from neighborprobe.storage.embeddings import read_attributes, read_vectors
from neighborprobe.storage.manifest import receipt_files
from neighborprobe.storage.runs import NO_ANSWER, fold_of, has_probe, read_run, read_weights, run_files, with_answers
from neighborprobe.storage.spelling import fold_case, sentence_key

# Sets the target's own probes apart from the transferred ones. No classifier's name has a space.
OWN = "own "


def transfer_sentences_table(results: Results) -> pd.DataFrame:
    """Count the test sentences that each transfer keeps, and refuse one that cannot work."""
    return pd.DataFrame([transfer.describe() for transfer in _transfers(results)])


def transfer_table(results: Results, store_receipts: Iterable[str | Path]) -> pd.DataFrame:
    """Tabulate all transfers. The stores of their targets may be temporary, so the job names their receipts."""
    design = results.design
    stores = [store for receipt in store_receipts for store in receipt_files(receipt)]
    # The gain's columns are there if any task of the study may have one. Other tasks' sentences need not exist yet.
    others = {task: own for task, own in design.gain_baselines.items() if task not in design.transfer_tasks}
    baselines = {**others, **results.gain_baselines(design.transfer_tasks)}
    tables = []
    for transfer in _transfers(results):
        own_runs = results.probes([transfer.test_task], design.with_gain_baselines).runs
        encoders = list(dict.fromkeys(run["encoder"] for run in own_runs))
        source_files = run_files(design.probe_receipts([transfer.train_task], encoders=encoders))
        tables.append(transfer.tabulate(source_files, own_runs, stores, baselines))
    return pd.concat(tables, ignore_index=True)


def _transfers(results: Results) -> list["TransferredProbes"]:
    tasks = results.tasks(results.design.transfer_tasks)
    return [TransferredProbes(pair, tasks, results.config.runs) for pair in results.design.transfers]


class TransferredProbes:
    """The probes of `train_task` (the source), tested on `test_task` (the target).

    A transfer that cannot work is refused at once. With fewer `runs` than folds, the last folds have no probes.

    Attributes:
        label_numbers: The target's number for each label of the source.
        kept: Which of the target's test sentences count: those that some run may answer.
    """

    def __init__(self, pair: TransferPair, tasks: dict[str, Task], runs: int) -> None:
        self.train_task, self.test_task, self.positions, self.tasks = (
            pair.train_task,
            pair.test_task,
            pair.positions,
            tasks,
        )
        ours, theirs = (tasks[name].label_names.tolist() for name in (self.train_task, self.test_task))
        renamed = [pair.labels.get(label, label) for label in ours]
        if sorted(renamed) != theirs or not set(pair.labels) <= set(ours):
            raise InputError(
                f"Config: analysis.transfer: {self.train_task} has the labels {_some(ours)}, and {self.test_task} has "
                f"{_some(theirs)}. Pair them one to one under `labels`, with those of {self.train_task} as keys."
            )
        self.label_numbers = np.searchsorted(theirs, renamed)
        self._labels = ", ".join(f"{old} = {new}" for old, new in zip(ours, renamed, strict=True))

        source, target = tasks[self.train_task], tasks[self.test_task]
        by_word, by_text = _seen_in_training(source, target, min(runs, source.fold_count))
        # For each fold of the source, the test sentences that its probes may answer.
        self._is_unseen = ~(by_word | by_text)
        self._seen_lemma = _with_partners(target, by_word.all(axis=0))
        self.kept = ~_with_partners(target, ~self._is_unseen.any(axis=0))
        labels = target.test_labels
        if lost := sorted(set(labels) - set(labels[self.kept])):
            which = f" with the label '{lost[0]}'" if self.kept.any() else ""
            more_runs = f", or set `runs` to {source.fold_count} or more" if runs < source.fold_count else ""
            raise InputError(
                f"Config: analysis.transfer: each test sentence of {self.test_task}{which}, or its target word, or "
                f"its matched partner's, is in the training set of {self.train_task}. "
                f"Give the two tasks different words{more_runs}."
            )
        unnamed = [name for name in (self.train_task, self.test_task) if not tasks[name].has_targets]
        self._caveat = Reason.LEMMAS_MAY_BE_SEEN.note(task=unnamed[0]) if unnamed else None

    def describe(self) -> dict[str, Any]:
        """Return the row of checks/transfer.tsv."""
        return {
            "trained_on": self.train_task,
            "task": self.test_task,
            "positions": ", ".join(self.positions),
            "labels": self._labels,
            "test_sentences": len(self.kept),
            "seen_lemma": int(self._seen_lemma.sum()),
            "seen_sentence": int((~self.kept & ~self._seen_lemma).sum()),
            "kept": int(self.kept.sum()),
            "note": self._caveat,
        }

    def tabulate(
        self, source_files: Iterable[Path], own_runs: list[Run], stores: Iterable[Path], baselines: Baselines
    ) -> pd.DataFrame:
        """Return the rows of transfer.tsv.

        Args:
            source_files: The run files of the source, beside which their probes' weights are saved.
            own_runs: The target's own runs, with the same encoders.
            stores: The target's store for each encoder and layer. Those of other tasks are ignored.
            baselines: The context-free baselines, which are transferred too.
        """
        source_runs = {path: read_run(path) for path in source_files}
        moved = self._answer_target(source_runs, stores)
        renamed = [run | {"classifier": OWN + run["classifier"]} for run in own_runs]
        on_source = ProbeResults(source_runs.values(), self.tasks)
        on_target = ProbeResults(moved, self.tasks).within(self.test_task, self.kept)
        on_target.counts_sentences = True
        with_own = ProbeResults(moved + renamed, self.tasks).within(self.test_task, self.kept)

        table = summary_with_gains(on_target, baselines)
        target, rows = self.tasks[self.test_task], []
        for cell in map(Cell._make, table[CELL].itertuples(index=False)):
            before, after = on_source.sample(cell._replace(task=self.train_task)), on_target.sample(cell)
            drop = contrast(before, after, same_runs=True)
            own, theirs = with_own.sample(cell._replace(classifier=OWN + cell.classifier)), with_own.sample(cell)
            # With fewer runs than folds, the target's own probes answer only some of the sentences.
            own, theirs = own.within(theirs.rows), theirs.within(own.rows)
            gap = contrast(own, theirs)
            rows.append(
                {
                    "left_out": int((target.has(cell.position)[target.tested] & ~self.kept).sum()),
                    "source_accuracy": before.mean,
                    "drop": drop.difference,
                    "drop_ci_low": drop.low,
                    "drop_ci_high": drop.high,
                    "own_accuracy": own.mean,
                    "gap": gap.difference,
                    "gap_ci_low": gap.low,
                    "gap_ci_high": gap.high,
                    "note": "; ".join(filter(None, [self._caveat, gap.note or drop.note])) or None,
                }
            )
        table.insert(0, "trained_on", self.train_task)
        return table.join(pd.DataFrame(rows))

    def _answer_target(self, runs: Mapping[Path, Run], stores: Iterable[Path]) -> list[Run]:
        """Let the source's probes answer the target's test sentences, and return them as runs of the target."""
        target = self.tasks[self.test_task]
        attributes = {store: read_attributes(store) for store in stores if store.stem == self.test_task}
        store_of = {(own["encoder"], own["layer"]): store for store, own in attributes.items()}

        # The runs of one store come together.
        @lru_cache(maxsize=len(self.positions))
        def tested_vectors(store: Path, position: str) -> np.ndarray:
            return read_vectors(store, position)[target.tested & target.has(position)]

        moved = []
        for path, run in runs.items():
            store, answers = store_of[run["encoder"], run["layer"]], {}
            for position in self.positions:
                answers[position] = np.full(len(self.kept), NO_ANSWER)
                if has_probe(run, position):
                    guesses = read_weights(path, run, position).predict(tested_vectors(store, position))
                    answers[position][target.has(position)[target.tested]] = self.label_numbers[guesses]
                    answers[position][~self._is_unseen[fold_of(run)]] = NO_ANSWER
            # It belongs to no fold of the target.
            as_target = run | {"task": self.test_task, "fold": None}
            moved.append(with_answers(as_target, answers, target.labels[target.tested]))
        return moved


def _seen_in_training(source: Task, target: Task, folds: int) -> tuple[Mask, Mask]:
    """Mark the target's test sentences that the source's training gives away: by their word, and by their text.

    Both masks have the shape (the source's first `folds`, the target's test sentences).
    """
    tested = np.flatnonzero(target.tested).tolist()
    source_names, target_names = _names_of_targets(source, target)
    source_texts, target_texts = (list(map(sentence_key, task.sentences.texts)) for task in (source, target))
    by_word, by_text = [], []
    for fold in range(folds):
        trained = np.flatnonzero(source.sentences.training_rows(fold)).tolist()
        # In an identity task the word is the label.
        words: set[str] = set()
        if not (source.has_targets and source.is_identity):
            words = words.union(*(source_names[row] for row in trained))
        # Only the target task may know that a trained word has near-duplicates.
        words = words.union(*(names for names in target_names if not words.isdisjoint(names)))
        texts = {source_texts[row] for row in trained}
        by_word.append([not words.isdisjoint(target_names[row]) for row in tested])
        by_text.append([target_texts[row] in texts for row in tested])
    return np.array(by_word), np.array(by_text)


def _with_partners(task: Task, marked: Mask) -> Mask:
    """Mark the partners of some test sentences too. A matched pair goes whole, or the labels would be unequal."""
    sets = task.matched_sets[task.tested]
    return np.isin(sets, sets[marked])


def _names_of_targets(*tasks: Task) -> Iterator[list[set[str]]]:
    """Yield, for each task's sentences, what their target goes by: its lemma, form and group of near-duplicates."""
    words = list(map(_target_words, tasks))
    # A task without lemmas may have new forms of known words. Then one lemma stands for all forms of a word.
    word_of = {}
    if any(all(lemma == form for lemma, form in own) for own in words):
        lemmas, forms = zip(*chain(*words), strict=True)
        word_of = dict(zip(lemmas, words_of_forms(lemmas, forms), strict=True))
    for task, own in zip(tasks, words, strict=True):
        names = []
        for (lemma, form), group in zip(own, task.sentences.columns.get("target_group", repeat("")), strict=False):
            # Each task may number its groups from one.
            own_group = f"{tasks.index(task)} {group}" if group.isdecimal() else group
            names.append({word_of.get(lemma, lemma), form, own_group} - {""})
        yield names


def _target_words(task: Task) -> list[tuple[str, str]]:
    """Return the lemma and the form of each sentence's target."""
    table = task.sentences
    at = table.positions.index(task.revealing_positions[0]) if task.revealing_positions else None
    return [
        (lemma.casefold(), "" if at is None else fold_case(table.probed_words(row)[at]).casefold())
        for row, lemma in enumerate(table.columns["target_lemma"])
    ]


def _some(labels: list[str]) -> str:
    more = f" and {len(labels) - 6} more" if len(labels) > 6 else ""
    return ", ".join(labels[:6]) + more
