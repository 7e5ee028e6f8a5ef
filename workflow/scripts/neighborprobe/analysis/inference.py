"""Tables computed from the runs' saved predictions. Nothing is trained here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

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
    sentences: int
    note: str | None


class Evidence:
    """The runs of some cells, and the tasks that they answered."""

    def __init__(self, runs: Iterable[dict[str, Any]], tasks: dict[str, Task]) -> None:
        self.runs, self.tasks = list(runs), tasks
        self.cells = group_by_cell(self.runs)
        # Otherwise all cells of a task have the same sentences, and tables do not repeat their number.
        self.counts_sentences = any(task.real_text or not task.sentences.present.all() for task in tasks.values())
        self._bootstraps: dict[tuple[str, bytes], WordBootstrap] = {}

    def _bootstrap(self, name: str, *positions: str) -> WordBootstrap:
        """Over the sentences of a task that have these positions."""
        rows = self.tasks[name].has(*positions)
        if (key := (name, rows.tobytes())) not in self._bootstraps:
            self._bootstraps[key] = WordBootstrap(self.tasks[name].part(rows), derive_seed(name))
        return self._bootstraps[key]

    def task_at(self, cell: Cell) -> Task:
        """The task without the sentences that lack the cell's word."""
        return self._bootstrap(cell.task, cell.position).task

    def predictions(self, cell: Cell, *others: str) -> Codes:
        """Label numbers, of shape (runs, test sentences that have the cell's position and the `others`)."""
        task = self.tasks[cell.task]
        answers = np.array([predicted_numbers(run, cell.position) for run in self.cells[cell]])
        return answers.compress(task.has(cell.position, *others)[task.in_test], axis=1)

    def correct(self, cell: Cell, *others: str) -> np.ndarray:
        task = self._bootstrap(cell.task, cell.position, *others).task
        return np.asarray(self.predictions(cell, *others) == task.labels[task.in_test])

    def accuracy(self, cell: Cell) -> float:
        return float(np.mean([run["accuracy"][cell.position] for run in self.cells[cell]]))

    def obstacle(self, cell: Cell) -> str | None:
        """Why the cell has no interval over words, if it has none."""
        return self._bootstrap(cell.task, cell.position).obstacle

    def within(self, name: str, kept: NDArray[np.bool_]) -> "Evidence":
        """The runs of one task, scored on those of its test sentences that are `kept`."""
        task = self.tasks[name]
        rows = ~task.in_test
        rows[task.in_test] = kept
        labels = task.labels[task.in_test][kept]
        runs = [
            with_answers(
                run, {position: predicted_numbers(run, position)[kept] for position in run["accuracy"]}, labels
            )
            for run in self.runs
            if run["task"] == name
        ]
        narrowed = Evidence(runs, {name: task.part(rows)})
        narrowed.counts_sentences = self.counts_sentences
        return narrowed

    def tasks_without_intervals(self) -> dict[str, str]:
        """The tasks, or single positions of them, that allow no interval over words, each with the reason."""
        reasons = {name: self._bootstrap(name).obstacle for name in self.tasks}
        for name in [name for name, reason in reasons.items() if not reason]:
            for position in self.tasks[name].sentences.positions:
                reasons[f"{name} at '{position}'"] = self._bootstrap(name, position).obstacle
        return {place: reason for place, reason in reasons.items() if reason}

    def summary(self, word_intervals: bool = True) -> pd.DataFrame:
        table = summarize(self.runs)
        if word_intervals:
            intervals = [self.interval(cell) for cell in self.cells]
            table[["word_ci_low", "word_ci_high"]] = np.reshape(intervals, (-1, 2))
        return table.assign(**self.sizes()) if self.counts_sentences else table

    def sizes(self) -> dict[str, list[Any]]:
        """Columns for the summary: each cell's number of test sentences, and chance on those."""
        labels = [self.task_at(cell).test_labels for cell in self.cells]
        return {"sentences": list(map(len, labels)), "chance": list(map(majority_share, labels))}

    def _is_fixed(self, cell: Cell, *others: str) -> bool:
        bootstrap = self._bootstrap(cell.task, cell.position, *others)
        return bootstrap.is_at_chance_by_design(self.predictions(cell, *others))

    def interval(self, cell: Cell, *others: str) -> tuple[float, float]:
        """Over words and runs."""
        bootstrap, correct = self._bootstrap(cell.task, cell.position, *others), self.correct(cell, *others)
        if bootstrap.obstacle:
            return np.nan, np.nan
        if self._is_fixed(cell, *others):
            return 100 * correct.mean(axis=1).min(), 100 * correct.mean(axis=1).max()
        return bootstrap.interval(bootstrap.draws(correct, derive_seed(cell)))

    def difference(self, first: Cell, second: Cell) -> Difference:
        """First minus second, with its paired interval over words. Both are cells of one task."""
        cells, both = (first, second), (first.position, second.position)
        bootstrap = self._bootstrap(first.task, *both)
        ours, theirs = (self.correct(cell, *both) for cell in cells)
        if bootstrap.obstacle or any(self._is_fixed(cell, *both) for cell in cells):
            (low, high), (other_low, other_high) = (self.interval(cell, *both) for cell in cells)
            low, high = low - other_high, high - other_low
        else:
            low, high = bootstrap.difference(ours, theirs, derive_seed(first, second))
        points = 100 * (ours.mean() - theirs.mean()) if ours.size else np.nan
        return Difference(points, low, high, ours.shape[1], bootstrap.obstacle)

    def compare(self, comparisons: list[tuple[str, Any, Any]]) -> pd.DataFrame:
        """For each (factor, first, second): first minus second, wherever the two differ in nothing else."""
        rows: list[dict[str, Any]] = []
        for factor, *levels in comparisons:
            named: dict[str, Any] = {"factor": factor, "first": str(levels[0]), "second": str(levels[1])}
            pairs = list(self._pairs(factor, levels))
            for first, second in pairs:
                row = named | {
                    key: str(a) if a == b else f"{a} - {b}" for key, a, b in zip(CELL, first, second, strict=True)
                }
                found = "difference", "word_ci_low", "word_ci_high", "sentences", "note"
                rows.append(row | dict(zip(found, self.difference(first, second), strict=True)))
            if not pairs:
                rows.append(named | {"note": f"no task was probed with both as its {factor}"})
        columns = ["factor", "first", "second", *CELL, "difference", "word_ci_low", "word_ci_high", "note"]
        return self._table(rows, columns)

    def _table(self, rows: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
        if not self.counts_sentences:
            return pd.DataFrame(rows, columns=columns)
        return pd.DataFrame(rows, columns=[*columns, "sentences"]).astype({"sentences": "Int64"})

    def _pairs(self, factor: str, levels: list[Any]) -> Iterator[tuple[Cell, Cell]]:
        ignored = {"encoder", "layer"} if factor == "encoder" else {factor}
        found: dict[tuple[Any, ...], dict[Any, Cell]] = defaultdict(dict)
        # Two encoders are compared at the deepest layer probed in each, which comes last.
        for cell in self.cells:
            found[tuple(getattr(cell, key) for key in CELL if key not in ignored)][getattr(cell, factor)] = cell
        return ((cells[levels[0]], cells[levels[1]]) for cells in found.values() if set(levels) <= cells.keys())

    def test_against_chance(self) -> pd.DataFrame:
        """A cell is `above_chance` if it passes Holm's correction, and the sanity check would not call it at chance."""
        tests = {
            (cell.task, cell.position): WordPermutations(self.task_at(cell), derive_seed(cell.task))
            for cell in self.cells
        }
        rows = [self._against_chance(cell, tests[cell.task, cell.position]) for cell in self.cells]
        columns = [*CELL, "accuracy", "p", "p_holm", "p_fdr", "note", "chance", "chance_high"]
        table = self._table(rows, columns).astype({"note": object})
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
            own[task.has(cell.position)[task.in_test]] = self.correct(cell).mean(axis=0)
        test["error"] = 100 - 100 * pd.DataFrame(hits).mean().to_numpy()
        words = test.sort_values("error", ascending=False, kind="stable").groupby(["target_lemma", "label"])
        table = words.agg(error=("error", "mean"), example=("sentence", "first")).reset_index()
        return table[table.error > 0].nlargest(count, "error")
