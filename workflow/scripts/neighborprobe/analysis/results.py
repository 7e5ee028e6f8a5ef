"""The results of a study, as its tables, figures and report, and the API, read them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import ValidationError

from neighborprobe.analysis.chance import is_above_chance, majority_share
from neighborprobe.analysis.intervals import Sample, estimate, interval_over_runs, probe_sample, why_no_interval
from neighborprobe.analysis.task import Mask, Task, as_task
from neighborprobe.config import Config
from neighborprobe.config.design import Design
from neighborprobe.encoders.base import Context
from neighborprobe.encoders.prompts import words_for_blanks
from neighborprobe.errors import InputError
from neighborprobe.storage.effects import (
    Behavior,
    Controls,
    Effects,
    Record,
    load_behavior,
    load_controls,
    load_effect_records,
)
from neighborprobe.storage.files import CONFIG_FORMAT, check_format, derive_seed, file_digest, read_json
from neighborprobe.storage.routes import RouteEffects, load_routes
from neighborprobe.storage.runs import NO_ANSWER, load_runs, predicted_numbers, score, with_answers
from neighborprobe.storage.sentences import Sentences, read_sentences
from neighborprobe.storage.tables import read_results

# The content of a run file.
Run = dict[str, Any]
# For each task that has a gain, and each selected encoder that sees context: the encoder whose layer 0 is its baseline.
Baselines = Mapping[str, Mapping[str, str]]


class Cell(NamedTuple):
    """What one row of the summary is about. Its runs differ only in their seeds and folds."""

    task: str
    encoder: str
    layer: int
    classifier: str
    position: str


CELL = list(Cell._fields)


class ProbeResults:
    """The runs of some cells, and the tasks that they answered. A cell has the sentences that some run answered."""

    def __init__(self, runs: Iterable[Run], tasks: dict[str, Task]) -> None:
        self.runs, self.tasks = list(runs), tasks
        self.cells: dict[Cell, list[Run]] = {}
        for run in self.runs:
            for position in run["accuracy"]:
                cell = Cell(run["task"], run["encoder"], run["layer"], run["classifier"], position)
                self.cells.setdefault(cell, []).append(run)
        # Otherwise all cells of a task have all its test sentences, and tables do not repeat their number.
        self.counts_sentences = any(task.real_text or not task.sentences.present.all() for task in tasks.values())
        self.counts_sentences |= any(
            len(runs) < tasks[cell.task].fold_count for cell, runs in self.cells.items() if cell.task in tasks
        )

    @cached_property
    def contexts(self) -> dict[str, Context]:
        """Which of the other words each encoder sees."""
        return {run["encoder"]: run["embeddings"]["context"] for run in self.runs}

    def sample(self, cell: Cell) -> Sample:
        """Return a cell's answers as `estimate` and `contrast` take them."""
        task, runs = self.tasks[cell.task], self.cells[cell]
        answers = np.full((len(runs), len(task.test_folds)), NO_ANSWER)
        for own, run in zip(answers, runs, strict=True):
            own[rows_of_run(run, task)] = predicted_numbers(run, cell.position)
        rows = task.has(cell.position)[task.tested] & (answers != NO_ANSWER).any(axis=0)
        return probe_sample(task, rows, answers.compress(rows, axis=1), derive_seed(cell.task), cell)

    def test_labels(self, cell: Cell) -> np.ndarray:
        """Return the labels of the sentences that some run of the cell answered."""
        return self.tasks[cell.task].test_labels[self.sample(cell).rows]

    def accuracy(self, cell: Cell) -> float:
        """Return the mean over the cell's sentences of each one's mean over its runs, in percent."""
        return _weighted_mean(*_accuracies_of_runs(self.sample(cell)))

    def within(self, name: str, kept: Mask) -> "ProbeResults":
        """Return the runs of one task, scored on those of its test sentences that are `kept`."""
        task, runs = self.tasks[name], []
        for run in self.runs:
            if run["task"] == name:
                own = rows_of_run(run, task)
                answers = {position: predicted_numbers(run, position)[kept[own]] for position in run["accuracy"]}
                runs.append(with_answers(run, answers, task.labels[task.tested][own & kept]))
        narrowed = ProbeResults(runs, {name: task.tested_on(kept)})
        narrowed.counts_sentences = self.counts_sentences
        return narrowed

    def summary(self, word_intervals: bool = True) -> pd.DataFrame:
        """Return a row for each cell, with its interval over runs, that over words if asked, and its verdict."""
        rows = []
        for cell, runs in self.cells.items():
            sample = self.sample(cell)
            (accuracies, weights), over_words = _accuracies_of_runs(sample), estimate(sample)
            over_runs = interval_over_runs(accuracies, derive_seed(cell), weights)
            labels = sample.task.test_labels[sample.rows]
            row = (*cell, len(runs), _weighted_mean(accuracies, weights), *over_runs, over_words.low, over_words.high)
            rows.append((*row, len(labels), majority_share(labels), is_above_chance(sample, over_words)))
        of_words, sizes = ["word_ci_low", "word_ci_high"], ["sentences", "chance"]
        columns = [*CELL, "runs", "accuracy", "ci_low", "ci_high", *of_words, *sizes, "above_chance"]
        table = pd.DataFrame(rows, columns=columns).astype({"above_chance": "boolean"})
        if not word_intervals:
            table = table.drop(columns=of_words)
        return table if self.counts_sentences else table.drop(columns=sizes)

    def sizes(self) -> dict[str, list[Any]]:
        """Return two columns for the summary: each cell's number of test sentences, and chance on those."""
        labels = [self.test_labels(cell) for cell in self.cells]
        return {"sentences": list(map(len, labels)), "chance": list(map(majority_share, labels))}

    def tasks_without_intervals(self) -> dict[str, str]:
        """Name the tasks, and then the single positions, that allow no interval over words, each with the reason."""
        of_tasks, of_positions = {}, {}
        for name, task in self.tasks.items():
            if reason := why_no_interval(task):
                of_tasks[name] = reason
                continue
            for position in task.sentences.positions:
                if reason := why_no_interval(task, task.has(position)[task.tested]):
                    of_positions[f"{name} at '{position}'"] = reason
        return of_tasks | of_positions


def rows_of_run(run: Run, task: Task) -> Mask:
    """Mark the test sentences for which a run has predictions: those of its fold, or all if it names none."""
    if run.get("fold") is None:
        return np.ones(len(task.test_folds), dtype=bool)
    return np.asarray(task.test_folds == run["fold"])


def _accuracies_of_runs(sample: Sample) -> tuple[list[float], list[float]]:
    """Return the accuracy of each run that answered a sentence, and its weight in the cell's accuracy.

    A run weighs more if its fold has more sentences, or fewer runs.
    """
    if not sample.rows.any():
        return [], []
    has_answers = sample.answered.any(axis=1)
    weights = sample.shares[has_answers] / sample.shares.max()
    totals = weights.sum(axis=1)
    right = weights.sum(axis=1, where=sample.values[has_answers] > 0)
    return (100 * right / totals).tolist(), (totals / totals.max()).tolist()


def _weighted_mean(values: list[float], weights: list[float]) -> float:
    if not values:
        return np.nan
    return sum(value * weight for value, weight in zip(values, weights, strict=True)) / sum(weights)


def baseline_encoders(baselines: Baselines) -> set[str]:
    """Return the encoders that serve only as another's baseline."""
    return {baseline for own in baselines.values() for encoder, baseline in own.items() if baseline != encoder}


def blind_positions(sentences: Sentences, context: Context, revealing_positions: list[str]) -> list[str]:
    """Return the control positions: those whose vectors cannot depend on a revealing word, in any sentence."""
    if context == "both" or not revealing_positions:
        return []
    indices = dict(zip(sentences.positions, words_for_blanks(sentences).indices.T, strict=True))

    def cannot_see(position: str, other: str) -> bool:
        own, theirs = indices[position], indices[other]
        is_hidden = own < theirs if context == "left" else own != theirs
        return bool(is_hidden[(own >= 0) & (theirs >= 0)].all())

    return [name for name in indices if all(cannot_see(name, other) for other in revealing_positions)]


def same_positions(task: Task, has_mask: bool) -> dict[str, str]:
    """Map each position that is the same token as another in every sentence to that other.

    An encoder without a mask token reads a blank at the word before it. Of two such positions, the one that counts is
    a written word before a blank, and then one that reveals the label before one that does not.
    """
    written = task.sentences
    table = written if has_mask else words_for_blanks(written)
    is_moved = (table.indices != written.indices).any(axis=0)
    names = table.positions
    order = sorted(range(len(names)), key=lambda i: (is_moved[i], names[i] not in task.revealing_positions))
    found: dict[str, str] = {}
    for one, other in combinations(order, 2):
        if np.array_equal(table.indices[:, one], table.indices[:, other]):
            # A text without spaces has many words at one index.
            spans = map(table.probed_spans, range(len(table)))
            if all(own[one][1] == own[other][1] for own in spans):
                found.setdefault(names[other], names[one])
    return found


class Results:
    """The files under a study's `outdir`. Each is read when it is first needed, so the study need not be finished.

    Tables, sentences, behavior and effects are found without the config, which an older version may have written.
    Runs, behavior and effects are refused if they do not fit their task's sentence table.
    """

    def __init__(self, outdir: str | Path) -> None:
        self.outdir = Path(outdir).expanduser()
        self._tasks: dict[str, Task] = {}
        self._probed_tasks: dict[str, Task] = {}
        self._digests: dict[str, str] = {}
        self._scored_rows: dict[str, Mask] = {}
        self._same_positions: dict[tuple[str, bool], dict[str, str]] = {}
        self._blind_positions: dict[tuple[str, Context], list[str]] = {}

    @cached_property
    def _record(self) -> dict[str, Any]:
        path = _existing(self.outdir / "config.json")
        record = dict(read_json(path))
        check_format(path, record.get("format_version"), CONFIG_FORMAT)
        return record

    @cached_property
    def config(self) -> Config:
        try:
            return Config.model_validate(self._record["config"])
        except ValidationError as error:
            path = self.outdir / "config.json"
            raise InputError(f"{path} is not a config of this version. Run the study again.") from error

    @cached_property
    def design(self) -> Design:
        """The study's encoders, baselines and tables."""
        if "predicting_tasks" in self._record:
            return Design(self.config, self.outdir, self._record["predicting_tasks"], self._record["counted_tasks"])
        # Up to version 0.2.0, only the results themselves show these.
        tasks = self.config.tasks
        predicting = [task for task in tasks if (self.outdir / f"receipts/behavior/{task}").is_dir()]
        counted = [task for task in tasks if (self.outdir / f"checks/matches/{task}.tsv").is_file()]
        return Design(self.config, self.outdir, predicting, counted)

    # Tables and sentences

    def table(self, name: str) -> pd.DataFrame:
        """Return a table by its name in `design.tables`, such as "audit", or by its path, such as "checks/audit"."""
        path = self.outdir / f"{name}.tsv"
        if not path.is_file():
            with suppress(InputError):
                path = self.design.tables.get(name, path)
        return read_results(_existing(path))

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every result table and check of a finished study."""
        return {name: self.table(name) for name in self.design.tables}

    def sentence_file(self, task: str) -> Path:
        return _existing(self.outdir / f"sentences/{task}.tsv")

    def sentences(self, task: str) -> Sentences:
        return read_sentences(self.sentence_file(task))

    def task(self, name: str) -> Task:
        """Return a task's sentences, with what the config says of them."""
        if name not in self._tasks:
            revealing, real_text = self.config.revealing_positions(name), self.config.is_real_text(name)
            self._tasks[name] = as_task(self.sentences(name), revealing, real_text)
        return self._tasks[name]

    def probed_task(self, name: str) -> Task:
        """Return a task whose test sentences are those that the study's runs test."""
        if name not in self._probed_tasks:
            self._probed_tasks[name] = self.task(name).tested_by(self.config.runs)
        return self._probed_tasks[name]

    def tasks(self, names: Iterable[str]) -> dict[str, Task]:
        return {name: self.task(name) for name in names}

    # Probes

    def has_gain(self, task: str) -> bool:
        """Whether a task is judged by its gain over the context-free baseline.

        Jobs are planned before any dataset is read, so an undecided one gets the baseline in case it has no matched
        pairs. If it turns out to have them, it is shown without.
        """
        if task in self.design.tentative_gain_tasks:
            return self.task(task).real_text
        return task in self.design.gain_baselines

    def gain_baselines(self, tasks: Iterable[str]) -> Baselines:
        """Return, for those of these tasks that are judged by their gain, each encoder's context-free baseline."""
        return {task: self.design.gain_baselines[task] for task in tasks if self.has_gain(task)}

    def probes(
        self,
        tasks: Iterable[str],
        encoders: Iterable[str] = (),
        classifiers: Iterable[str] = (),
        kept: Collection[str] = (),
    ) -> ProbeResults:
        """Return the runs of some tasks, by default with the selected encoders and classifiers.

        A context-free baseline is left out of a task that has no gain, unless it is among the `kept`.
        """
        own = self.tasks(tasks)
        only_for_gains = baseline_encoders(self.design.gain_baselines) - set(kept)
        runs = load_runs(self.design.probe_receipts(own, classifiers, encoders))
        runs = [run for run in runs if run["encoder"] not in only_for_gains or self.has_gain(run["task"])]
        for run in runs:
            self.check_run(run, own[run["task"]])
        return ProbeResults(runs, own)

    @cached_property
    def selected_probes(self) -> ProbeResults:
        """The runs of all probed tasks, with the selected encoders and without their baselines."""
        return self.probes(self.config.probed_tasks)

    @property
    def contexts(self) -> dict[str, Context]:
        """Which of the other words each selected encoder sees."""
        return self.selected_probes.contexts

    def blind_positions(self, task: str, encoder: str) -> list[str]:
        """Return the positions at which a selected encoder cannot see any word that reveals the task's label."""
        own, context = self.task(task), self.contexts[encoder]
        if (task, context) not in self._blind_positions:
            self._blind_positions[task, context] = blind_positions(own.sentences, context, own.revealing_positions)
        return self._blind_positions[task, context]

    def same_as(self, task: str, encoder: str) -> dict[str, str]:
        """Map each position that a selected encoder reads at another position's token to that other position.

        The blank of a left-to-right model is read at the word before it, which may be the target. Findings count
        only the positions that are no key here.
        """
        has_mask = self.contexts[encoder] == "both" and encoder in self.design.language_models
        if (task, has_mask) not in self._same_positions:
            self._same_positions[task, has_mask] = same_positions(self.task(task), has_mask)
        return self._same_positions[task, has_mask]

    def check_run(self, run: Run, task: Task) -> None:
        """Refuse a run that is of another table, or whose answers do not give its accuracies on this one."""
        if "sentences_sha256" in run and run["sentences_sha256"] != self._digest(run["task"]):
            raise self.other_sentences(run["task"], "probes were tested")
        labels = task.labels[task.tested][rows_of_run(run, task)]
        for position, accuracy in run["accuracy"].items():
            answers = predicted_numbers(run, position)
            if len(answers) != len(labels) or abs(score(answers, labels) - accuracy) > 0.001:
                raise self.other_sentences(run["task"], "probes were tested")

    def _digest(self, task: str) -> str:
        if task not in self._digests:
            self._digests[task] = file_digest(self.sentence_file(task))
        return self._digests[task]

    def other_sentences(self, task: str, event: str) -> InputError:
        """Return the error for results that were made from another table than the one that is there."""
        return InputError(f"{self.sentence_file(task)} is not the table on which the {event}. Run the study again.")

    # Behavior, interventions and routes

    def behavior(self, task: str, encoder: str) -> Behavior:
        receipt = _existing(self.outdir / f"receipts/behavior/{task}/{encoder}.json")
        return self._checked(load_behavior(receipt), task)

    def scored_rows(self, task: str) -> Mask:
        """Mark the test sentences that the most language models have scored, among all of a task's rows.

        Examples are taken from these. If no model has scored any, they are all the test sentences.
        """
        if task not in self._scored_rows:
            tested = self.task(task).tested
            models = np.zeros(len(tested), dtype=int)
            for record in (self.behavior(*cell) for cell in self.design.behavior_receipts if cell[0] == task):
                scores = record.log_odds[:, None] if record.surprisal is None else record.surprisal
                models += ~np.isnan(scores).all(axis=1)
            self._scored_rows[task] = tested & (models == models[tested].max(initial=0))
        return self._scored_rows[task]

    def effects(self, task: str, encoder: str) -> Iterator[Effects]:
        """Yield the effects of each method at each layer."""
        return (self._checked(record, task) for record in load_effect_records(self._effects_receipt(task, encoder)))

    def intervention_controls(self, task: str, encoder: str) -> Iterator[Controls | Effects]:
        """Yield every record that may hold controls."""
        return load_controls(self._effects_receipt(task, encoder))

    def routes(self, task: str, encoder: str) -> list[RouteEffects]:
        """Return the effects of messages, heads and circuits, as one record for each place that is read."""
        receipt = _existing(self.outdir / f"receipts/routes/{task}/{encoder}.json")
        return [self._checked(record, task) for record in load_routes(receipt)]

    def _checked(self, record: Record, task: str) -> Record:
        if record.about.get("sentences_sha256") not in (None, self._digest(task)):
            raise self.other_sentences(task, "model was scored")
        return record

    def _effects_receipt(self, task: str, encoder: str) -> Path:
        path = self.outdir / f"receipts/intervene/{task}/{encoder}.json"
        if not path.is_file():
            raise InputError(
                f"{self.outdir} has no effects for {task} and {encoder}. Run it with `interventions` first."
            )
        return path


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"There is no {path}. Run the workflow first, or check `outdir`.")
    return path
