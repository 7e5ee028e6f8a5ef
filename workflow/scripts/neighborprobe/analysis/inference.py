"""Tables computed from the runs' saved predictions. Nothing is trained here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from neighborprobe.analysis.resampling import LEVEL, WordBootstrap, WordPermutations, holm
from neighborprobe.analysis.stats import chance_range, majority_share, p_above_chance
from neighborprobe.analysis.summary import CELL, Cell, group_by_cell, summarize
from neighborprobe.analysis.units import Task, UndefinedError
from neighborprobe.formats.files import derive_seed
from neighborprobe.formats.runs import predicted_numbers
from neighborprobe.stimuli.families import Codes


class Evidence:
    """The runs of some cells, and the tasks that they answered."""

    def __init__(self, runs: Iterable[dict[str, Any]], tasks: dict[str, Task]) -> None:
        self.runs, self.tasks = list(runs), tasks
        self.cells = group_by_cell(self.runs)
        self._bootstraps = {name: WordBootstrap(task, derive_seed(name)) for name, task in tasks.items()}

    def predictions(self, cell: Cell) -> Codes:
        """Label numbers, of shape (runs, test sentences)."""
        return np.array([predicted_numbers(run, cell.position) for run in self.cells[cell]])

    def correct(self, cell: Cell) -> np.ndarray:
        task = self.tasks[cell.task]
        return np.asarray(self.predictions(cell) == task.labels[task.in_test])

    def tasks_without_intervals(self) -> dict[str, str]:
        """The tasks that allow no interval over words, each with the reason."""
        return {name: reason for name, each in self._bootstraps.items() if (reason := each.obstacle)}

    def summary(self, word_intervals: bool = True) -> pd.DataFrame:
        table = summarize(self.runs)
        if word_intervals:
            intervals = [self._interval(cell) for cell in self.cells]
            table[["word_ci_low", "word_ci_high"]] = np.reshape(intervals, (-1, 2))
        return table

    def _is_fixed(self, cell: Cell) -> bool:
        return self._bootstraps[cell.task].is_at_chance_by_design(self.predictions(cell))

    def _interval(self, cell: Cell) -> tuple[float, float]:
        bootstrap, correct = self._bootstraps[cell.task], self.correct(cell)
        if bootstrap.obstacle:
            return np.nan, np.nan
        if self._is_fixed(cell):
            return 100 * correct.mean(axis=1).min(), 100 * correct.mean(axis=1).max()
        return bootstrap.interval(bootstrap.draws(correct, derive_seed(cell)))

    def _difference(self, first: Cell, second: Cell) -> tuple[float, float]:
        bootstrap = self._bootstraps[first.task]
        if bootstrap.obstacle or self._is_fixed(first) or self._is_fixed(second):
            (low, high), (other_low, other_high) = self._interval(first), self._interval(second)
            return low - other_high, high - other_low
        return bootstrap.difference(self.correct(first), self.correct(second), derive_seed(first, second))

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
                row["difference"] = 100 * (self.correct(first).mean() - self.correct(second).mean())
                row["word_ci_low"], row["word_ci_high"] = self._difference(first, second)
                rows.append(row | {"note": self._bootstraps[first.task].obstacle})
            if not pairs:
                rows.append(named | {"note": f"no task was probed with both as its {factor}"})
        columns = ["factor", "first", "second", *CELL, "difference", "word_ci_low", "word_ci_high", "note"]
        return pd.DataFrame(rows, columns=columns)

    def _pairs(self, factor: str, levels: list[Any]) -> Iterator[tuple[Cell, Cell]]:
        ignored = {"encoder", "layer"} if factor == "encoder" else {factor}
        found: dict[tuple[Any, ...], dict[Any, Cell]] = defaultdict(dict)
        # Two encoders are compared at the deepest layer probed in each, which comes last.
        for cell in self.cells:
            found[tuple(getattr(cell, key) for key in CELL if key not in ignored)][getattr(cell, factor)] = cell
        return ((cells[levels[0]], cells[levels[1]]) for cells in found.values() if set(levels) <= cells.keys())

    def test_against_chance(self) -> pd.DataFrame:
        """A cell is `above_chance` if it passes Holm's correction, and the sanity check would not call it at chance."""
        tests = {name: WordPermutations(task, derive_seed(name)) for name, task in self.tasks.items()}
        rows = [self._against_chance(cell, tests[cell.task]) for cell in self.cells]
        columns = [*CELL, "accuracy", "p", "p_holm", "p_fdr", "note", "chance", "chance_high"]
        table = pd.DataFrame(rows, columns=columns).astype({"note": object})
        if (tested := table.p.notna()).any():
            table.loc[tested, "p_holm"] = holm(table.p[tested].to_numpy())
            table.loc[tested, "p_fdr"] = stats.false_discovery_control(table.p[tested].to_numpy())
        is_beyond = table.accuracy > table.chance_high + 1e-9
        table["above_chance"] = (is_beyond & (table.p_holm < LEVEL)).astype("boolean").where(tested)
        table.loc[~is_beyond & (table.p < LEVEL), "note"] = "within the range of guessing, which allows for many cells"
        for name, own in table[is_beyond & (table.p_holm >= LEVEL)].groupby("task"):
            if (test := tests[str(name)]).smallest_p * tested.sum() >= LEVEL:
                table.loc[own.index, "note"] = (
                    f"{test.limit}, too large for Holm's correction of {tested.sum():,} cells"
                )
        return table

    def _against_chance(self, cell: Cell, test: WordPermutations) -> dict[str, Any]:
        accuracy, labels = 100 * self.correct(cell).mean(), test.task.test_labels
        row = cell._asdict() | {"accuracy": accuracy, "chance": majority_share(labels)}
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
        test["error"] = 100 - 100 * np.mean([self.correct(cell).mean(axis=0) for cell in cells], axis=0)
        words = test.sort_values("error", ascending=False, kind="stable").groupby(["target_lemma", "label"])
        table = words.agg(error=("error", "mean"), example=("sentence", "first")).reset_index()
        return table[table.error > 0].nlargest(count, "error")
