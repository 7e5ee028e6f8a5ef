"""Tables computed from the runs' saved predictions. Nothing is trained here."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from neighborprobe.analysis.comparisons import Levels, Scores, tabulate_comparisons
from neighborprobe.analysis.contrasts import Sample
from neighborprobe.analysis.intervals import Interval, Mask
from neighborprobe.analysis.resampling import LEVEL, WordBootstrap, WordPermutations, holm
from neighborprobe.analysis.stats import chance_range, majority_share, p_above_chance
from neighborprobe.analysis.summary import CELL, Cell, group_by_cell, summarize
from neighborprobe.analysis.units import Task, UndefinedError
from neighborprobe.formats.files import derive_seed
from neighborprobe.formats.runs import predicted_numbers, with_answers
from neighborprobe.stimuli.families import Codes


class Difference(NamedTuple):
    """Of two cells' accuracies, on the test sentences that have both their words."""

    points: float
    low: float
    high: float
    note: str | None


class Evidence(Scores):
    """The runs of some cells, and the tasks that they answered.

    `rows` marks some of a task's test sentences, and by default all that have the cell's word.
    """

    tasks: dict[str, Task]
    cells: dict[Cell, list[dict[str, Any]]]
    keys, verb = CELL, "probed"

    def __init__(self, runs: Iterable[dict[str, Any]], tasks: dict[str, Task]) -> None:
        self.runs, self.tasks = list(runs), tasks
        self.cells = group_by_cell(self.runs)
        # Otherwise all cells of a task have the same sentences, and tables do not repeat their number.
        self.counts_sentences = any(task.real_text or not task.sentences.present.all() for task in tasks.values())
        self._bootstraps: dict[tuple[str, bytes], WordBootstrap] = {}

    def _tested(self, name: str, *positions: str) -> Mask:
        return np.asarray(self.tasks[name].has(*positions)[self.tasks[name].in_test])

    def scored(self, cell: Cell) -> Mask:
        return self._tested(cell.task, cell.position)

    def _bootstrap(self, name: str, rows: Mask) -> WordBootstrap:
        if (key := (name, rows.tobytes())) not in self._bootstraps:
            self._bootstraps[key] = WordBootstrap(self.tasks[name].tested_on(rows), derive_seed(name))
        return self._bootstraps[key]

    def task_at(self, cell: Cell) -> Task:
        """The task without the test sentences that lack the cell's word."""
        return self._bootstrap(cell.task, self.scored(cell)).task

    def predictions(self, cell: Cell, rows: Mask | None = None) -> Codes:
        """Label numbers, of shape (runs, rows)."""
        answers = np.array([predicted_numbers(run, cell.position) for run in self.cells[cell]])
        return answers.compress(self.scored(cell) if rows is None else rows, axis=1)

    def correct(self, cell: Cell, rows: Mask | None = None) -> np.ndarray:
        task, rows = self.tasks[cell.task], self.scored(cell) if rows is None else rows
        return np.asarray(self.predictions(cell, rows) == task.labels[task.in_test][rows])

    def accuracy(self, cell: Cell) -> float:
        return float(np.mean([run["accuracy"][cell.position] for run in self.cells[cell]]))

    def within(self, name: str, kept: Mask) -> "Evidence":
        """The runs of one task, scored on those of its test sentences that are `kept`."""
        task = self.tasks[name]
        labels = task.labels[task.in_test][kept]
        runs = [
            with_answers(
                run, {position: predicted_numbers(run, position)[kept] for position in run["accuracy"]}, labels
            )
            for run in self.runs
            if run["task"] == name
        ]
        narrowed = Evidence(runs, {name: task.tested_on(kept)})
        narrowed.counts_sentences = self.counts_sentences
        return narrowed

    def tasks_without_intervals(self) -> dict[str, str]:
        """The tasks, or single positions of them, that allow no interval over words, each with the reason."""
        reasons = {name: self._bootstrap(name, self._tested(name)).obstacle for name in self.tasks}
        for name in [name for name, reason in reasons.items() if not reason]:
            for position in self.tasks[name].sentences.positions:
                reasons[f"{name} at '{position}'"] = self._bootstrap(name, self._tested(name, position)).obstacle
        return {place: reason for place, reason in reasons.items() if reason}

    def summary(self, word_intervals: bool = True) -> pd.DataFrame:
        table = summarize(self.runs)
        if word_intervals:
            intervals = [self._interval(cell, self.scored(cell)) for cell in self.cells]
            table[["word_ci_low", "word_ci_high"]] = np.reshape(intervals, (-1, 2))
        return table.assign(**self.sizes()) if self.counts_sentences else table

    def sizes(self) -> dict[str, list[Any]]:
        """Columns for the summary: each cell's number of test sentences, and chance on those."""
        labels = [self.task_at(cell).test_labels for cell in self.cells]
        return {"sentences": list(map(len, labels)), "chance": list(map(majority_share, labels))}

    def _is_fixed(self, cell: Cell, rows: Mask) -> bool:
        return self._bootstrap(cell.task, rows).is_at_chance_by_design(self.predictions(cell, rows))

    def _interval(self, cell: Cell, rows: Mask) -> tuple[float, float]:
        bootstrap, correct = self._bootstrap(cell.task, rows), self.correct(cell, rows)
        if bootstrap.obstacle:
            return np.nan, np.nan
        if self._is_fixed(cell, rows):
            return 100 * correct.mean(axis=1).min(), 100 * correct.mean(axis=1).max()
        return bootstrap.interval(bootstrap.draws(correct, derive_seed(cell)))

    def sample(self, cell: Cell, rows: Mask) -> Sample:
        values, obstacle = 100.0 * self.correct(cell, rows), self._bootstrap(cell.task, rows).obstacle
        if not obstacle and self._is_fixed(cell, rows):
            # What one word of a matched set gains, another loses, so the choice of words cannot move the mean.
            values = np.broadcast_to(values.mean(axis=1, keepdims=True), values.shape)
        interval = Interval(*self._interval(cell, rows), obstacle)
        return Sample(self.tasks[cell.task], rows, values, interval, 100 / max(values.size, 1), probes=cell)

    def paired_limits(self, first: Cell, second: Cell, rows: Mask) -> tuple[float, float]:
        bootstrap = self._bootstrap(first.task, rows)
        if bootstrap.obstacle or self._is_fixed(first, rows) or self._is_fixed(second, rows):
            (low, high), (other_low, other_high) = self._interval(first, rows), self._interval(second, rows)
            return low - other_high, high - other_low
        return bootstrap.difference(self.correct(first, rows), self.correct(second, rows), derive_seed(first, second))

    def difference(self, first: Cell, second: Cell) -> Difference:
        """First minus second, with its paired interval over words. Both are cells of one task."""
        rows = self.scored(first) & self.scored(second)
        points = 100 * (self.correct(first, rows).mean() - self.correct(second, rows).mean()) if rows.any() else np.nan
        return Difference(points, *self.paired_limits(first, second, rows), self._bootstrap(first.task, rows).obstacle)

    def compare(self, comparisons: Iterable[Levels | tuple[str, Any, Any]]) -> pd.DataFrame:
        """The table of these comparisons. One of a single key may be given as (key, first, second)."""
        levels = [each if isinstance(each, Mapping) else {each[0]: each[1:]} for each in comparisons]
        return tabulate_comparisons(self, levels)

    def test_against_chance(self) -> pd.DataFrame:
        """A cell is `above_chance` if it passes Holm's correction, and the sanity check would not call it at chance."""
        tests = {
            (cell.task, cell.position): WordPermutations(self.task_at(cell), derive_seed(cell.task))
            for cell in self.cells
        }
        rows = [self._against_chance(cell, tests[cell.task, cell.position]) for cell in self.cells]
        columns = [*CELL, "accuracy", "p", "p_holm", "p_fdr", "note", "chance", "chance_high"]
        table = pd.DataFrame(rows, columns=columns + ["sentences"] * self.counts_sentences).astype({"note": object})
        if (tested := table.p.notna()).any():
            table.loc[tested, "p_holm"] = holm(table.p[tested].to_numpy())
            table.loc[tested, "p_fdr"] = stats.false_discovery_control(table.p[tested].to_numpy())
        is_beyond = table.accuracy > table.chance_high + 1e-9
        table["above_chance"] = (is_beyond & (table.p_holm < LEVEL)).astype("boolean").where(tested)
        table.loc[~is_beyond & (table.p < LEVEL), "note"] = "within the range of guessing, which allows for many cells"
        for (name, position), own in table[is_beyond & (table.p_holm >= LEVEL)].groupby(["task", "position"]):
            if (test := tests[str(name), str(position)]).smallest_p * tested.sum() >= LEVEL:
                table.loc[own.index, "note"] = (
                    f"{test.limit}, too large for Holm's correction of {tested.sum():,} cells"
                )
        return table

    def _against_chance(self, cell: Cell, test: WordPermutations) -> dict[str, Any]:
        accuracy, labels = 100 * self.correct(cell).mean(), test.task.test_labels
        row = cell._asdict() | {"accuracy": accuracy, "chance": majority_share(labels), "sentences": len(labels)}
        row["chance_high"] = chance_range(labels, len(test.task.label_names))[1]
        try:
            # With unequal labels, answers can beat the shuffles and still lose to always naming the commonest label.
            return row | {"p": max(test.p_value(self.predictions(cell)), p_above_chance(accuracy, labels))}
        except UndefinedError as reason:
            return row | {"note": str(reason)}

    def hardest_words(self, cells: list[Cell], count: int) -> pd.DataFrame:
        """The target words of one task that `cells` get wrong most, each with its most often missed sentence."""
        task = self.tasks[cells[0].task]
        test = pd.DataFrame(task.sentences.columns | {"sentence": task.sentences.texts})[task.in_test]
        hits = np.full((len(cells), len(test)), np.nan)
        for own, cell in zip(hits, cells, strict=True):
            own[self.scored(cell)] = self.correct(cell).mean(axis=0)
        test["error"] = 100 - 100 * pd.DataFrame(hits).mean().to_numpy()
        words = test.sort_values("error", ascending=False, kind="stable").groupby(["target_lemma", "label"])
        table = words.agg(error=("error", "mean"), example=("sentence", "first")).reset_index()
        return table[table.error > 0].nlargest(count, "error")
