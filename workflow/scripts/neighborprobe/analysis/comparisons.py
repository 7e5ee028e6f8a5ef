"""The difference of two means over test sentences, and the table of the comparisons that a config names.

The target words of the two sides may be the same, partly the same or others.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from neighborprobe.analysis.chance import holm
from neighborprobe.analysis.intervals import LEVEL, TAIL, Estimate, Floats, Sample, estimate, p_value, with_whole_pairs
from neighborprobe.analysis.task import Mask, Task, UndefinedError
from neighborprobe.config.comparisons import Levels
from neighborprobe.reasons import Reason
from neighborprobe.stimuli.families import Codes, codes, join_linked

logger = logging.getLogger(__name__)

COUNTS = ["first_sentences", "second_sentences", "words", "shared_words"]
RESULTS = ["difference", "word_ci_low", "word_ci_high", "note", "p", "p_holm"]
# In log-odds. Tables show no less, and two passes of one model may differ by more.
EFFECT_RESOLUTION = 0.001


class Contrast(NamedTuple):
    """First minus second, with its 95% interval and two-sided p. If those are NaN, `note` says why.

    The interval excludes zero exactly when p is under LEVEL.

    `words` counts the independent units of both sides together, and `shared_words` those that both have.
    """

    difference: float
    low: float
    high: float
    p: float = np.nan
    words: int | None = None
    shared_words: int | None = None
    note: str | None = None


def contrast(first: Sample, second: Sample, same_runs: bool = False) -> Contrast:
    """Compare two samples by a t test with cluster-robust errors (CR2). The interval is what it does not reject.

    `same_runs` says that run n is the same probe on both sides, as it is in two conditions of one cell.
    """
    difference, estimates = first.mean - second.mean, (estimate(first), estimate(second))
    try:
        for side in estimates:
            if np.isnan(side.low):
                raise UndefinedError(side.note)
        whole_pairs = first.whole_pairs or second.whole_pairs
        units = _joint_units(first.task, first.rows.tobytes(), second.task, second.rows.tobytes(), whole_pairs)
    except UndefinedError as reason:
        return Contrast(difference, np.nan, np.nan, note=str(reason))
    if first.is_fixed or second.is_fixed:
        low, high, p = _against_control(*estimates, first.is_fixed, second.is_fixed)
    else:
        low, high, p = units.t_test(first, second, same_runs)
        if first.is_percent:
            least_low, least_high, least_p = _ceiling_and_floor_bounds(first.mean, second.mean, units.counts)
            low, high, p = max(min(low, least_low), -100), min(max(high, least_high), 100), max(p, least_p)
    words, shared_words = len(units.is_shared), int(units.is_shared.sum())
    return Contrast(difference, low, high, p, words, shared_words, estimates[0].note or estimates[1].note)


def _against_control(
    first: Estimate, second: Estimate, is_first_fixed: bool, is_second_fixed: bool
) -> tuple[float, float, float]:
    """Return the limits and p where a side is the same for any words, so that only the other's interval counts."""
    if is_first_fixed and is_second_fixed:
        # Both are at chance, so a difference says nothing about the probes.
        difference = round(first.value - second.value, 9)
        return min(difference, 0.0), max(difference, 0.0), 1.0
    if is_second_fixed:
        return first.low - second.value, first.high - second.value, p_value(first, second.value)
    return first.value - second.high, first.value - second.low, p_value(second, first.value)


def _ceiling_and_floor_bounds(first: float, second: float, counts: Floats) -> tuple[float, float, float]:
    """Return the narrowest limits and the smallest p that two accuracies over so many units allow.

    Near the ceiling the units hardly vary, and the t test would know nothing of hard words that the test set missed.
    But even a perfect score on n units shows only an accuracy above LEVEL ** (1 / n). No side is taken to be surely
    better than that, nor surely worse than the same distance from the floor.
    """
    accuracies, best = np.array([first, second]) / 100, LEVEL ** (1 / counts)
    may_fall, may_rise = np.maximum(accuracies - best, 0), np.maximum(1 - best - accuracies, 0)
    low = first - second - 100 * max(may_fall[0], may_rise[1])
    high = first - second + 100 * max(may_rise[0], may_fall[1])
    # The level at which the limit that is nearer to zero would reach it.
    worse, better = np.argsort(accuracies)
    p = max(accuracies[worse] ** counts[better], (1 - accuracies[better]) ** counts[worse])
    return float(low), float(high), float(p)


class _JointUnits:
    """The units of two sides, numbered together. Each side's `membership` has the shape (units, its sentences)."""

    def __init__(self, *membership: sparse.csr_array) -> None:
        self.membership = membership
        # Each unit's share of each side's sentences: (sides, units).
        self.weights = np.array([side.mean(axis=1) for side in membership])
        if (self.weights > 1 - 1e-9).any():
            raise UndefinedError(Reason.ONE_UNIT_ON_A_SIDE.note())
        in_first, in_second = self.weights > 0
        self.is_shared = in_first & in_second
        self.strata = [units for units in (self.is_shared, ~in_second, ~in_first) if units.any()]
        # Kish's effective number of each side's units.
        self.counts = self.weights.sum(axis=1) / (self.weights**2).sum(axis=1)

    def t_test(self, first: Sample, second: Sample, same_runs: bool) -> tuple[float, float, float]:
        """Return the limits of the difference, and its two-sided p."""
        influences = self._influences(0, first), self._influences(1, second)
        parts = first.parts.mean(axis=1), second.parts.mean(axis=1)
        # The variance of the difference has terms from words and from runs, each with its degrees of freedom.
        if same_runs:
            groups = codes(first.run_groups, second.run_groups)
            of_runs = [_variance_between_runs(parts[0] - parts[1], influences[0] - influences[1], groups)]
        else:
            of_runs = list(map(_variance_between_runs, parts, influences, (first.run_groups, second.run_groups)))
        by_unit = self._influence_on_mean(0, first) - self._influence_on_mean(1, second)
        factor = max(first.variance_factors[0], second.variance_factors[0])
        of_words = [(factor * np.sum(by_unit[units] ** 2), self._freedom(units)) for units in self.strata]
        terms, freedoms = np.array(of_words + of_runs).T
        variance = terms.sum()
        # Satterthwaite's degrees of freedom.
        freedom = variance**2 / (terms**2 / freedoms).sum() if variance > 1e-18 else freedoms[: len(of_words)].min()
        error = max(np.sqrt(variance), _resolution(first), _resolution(second))
        difference, margin = first.mean - second.mean, float(-special.stdtrit(freedom, TAIL) * error)
        return difference - margin, difference + margin, float(2 * special.stdtr(freedom, -abs(difference) / error))

    def _influence_on_mean(self, side: int, sample: Sample) -> Floats:
        """Return how far each unit moves the sample's mean."""
        return self._by_unit(side, sample.sentence_means[None] - sample.mean)[0]

    def _influences(self, side: int, sample: Sample) -> Floats:
        """Return how far each unit moves each run's part of the mean: (runs, units)."""
        weights = sample.shares.sum(axis=1, keepdims=True)
        run_means = sample.parts.sum(axis=1, keepdims=True) / np.where(weights > 0, weights, 1)
        return self._by_unit(side, sample.parts - run_means * sample.shares)

    def _by_unit(self, side: int, deviations: Floats) -> Floats:
        """Add up deviations from a mean, from (runs, sentences) to (runs, units). The root undoes a unit's own pull."""
        totals = (self.membership[side] @ deviations.T).T
        return np.asarray(totals / deviations.shape[1] / np.sqrt(1 - self.weights[side]))

    def _freedom(self, units: Mask) -> float:
        """Return Kish's effective number of these units, less their part in the mean that was estimated."""
        weights = self.weights[:, units]
        both = weights.sum(axis=0)
        return max(float(both.sum() ** 2 / (both @ both) - min(weights.sum(axis=1).max(), 1)), 1.0)


def _resolution(sample: Sample) -> float:
    """No standard error is taken to be smaller than this, so values that never vary still give a finite t."""
    return 100 / int(sample.answered.sum()) if sample.is_percent else EFFECT_RESOLUTION


def _variance_between_runs(parts: Floats, influences: Floats, groups: Codes) -> tuple[float, float]:
    """Return the variance that the runs add to a mean, and its degrees of freedom.

    `parts` add up to the mean. A run is compared with the others of its group, which were tested on the same sentences.
    Runs also differ word by word. That is already in the variance over words, and is taken out here.
    """
    variance, freedom = 0.0, 0
    for group in np.unique(groups):
        own = groups == group
        if (runs := int(own.sum())) > 1:
            variance += runs * float(parts[own].var(ddof=1) - influences[own].var(axis=0, ddof=1).sum())
            freedom += runs - 1
    return max(variance, 0.0), max(freedom, 1)


# A table has many rows with the same sentences.
@lru_cache(maxsize=256)
def _joint_units(first: Task, first_rows: bytes, second: Task, second_rows: bytes, whole_pairs: bool) -> _JointUnits:
    """Find the units of two sides' sentences. Two tasks share a unit by a lemma or by a sentence."""
    units, pairs, labels, lemmas, texts = [], [], [], [], []
    for task, marked in ((first, first_rows), (second, second_rows)):
        side = int(task is not first)
        rows = np.flatnonzero(task.tested)[np.frombuffer(marked, dtype=bool)]
        units += [f"{side} {unit}" for unit in task.units[rows]]
        pairs += [f"{side} {pair}" for pair in task.matched_sets[rows]]
        labels += task.labels[rows].tolist()
        is_by_word = task.has_targets and not task.is_identity
        lemmas += [task.sentences.columns["target_lemma"][row].casefold() if is_by_word else "" for row in rows]
        texts += [task.sentences.texts[row] for row in rows]
    members: Codes = np.arange(len(units))
    joined = join_linked(units) if first is second else join_linked(units, lemmas, texts)
    if whole_pairs:
        members, joined = with_whole_pairs(joined, codes(pairs), np.array(labels))
    membership = sparse.csr_array((np.ones(len(members)), (joined, members)))
    first_size = np.frombuffer(first_rows, dtype=bool).sum()
    return _JointUnits(membership[:, :first_size], membership[:, first_size:])


# The table


def tabulate_comparisons(
    comparisons: Iterable[Levels],
    tasks: Mapping[str, Task],
    cells: Collection[Any],
    sample: Callable[[Any], Sample],
    counts_unscored: bool = False,
) -> pd.DataFrame:
    """Tabulate first minus second, wherever two cells have the named values and differ in nothing else.

    `cells` are named tuples of one type, which has the key `task`. `sample` gives the values of a cell.
    `counts_unscored` adds the column `unscored`: the test sentences that a row leaves out for lack of a value.
    """
    keys = next(iter(cells))._fields
    rows, compared = [], set()
    for levels in comparisons:
        factors = {key: values for key, values in levels.items() if len(values) == 2}
        first, second = (_joined([values[side] for values in factors.values()]) for side in (0, 1))
        named = {"factor": ", ".join(factors), "first": first, "second": second}
        conditions = tuple(levels.get("condition", [None])[side] for side in (0, -1))
        pairs = _cell_pairs(levels, tasks, cells, keys)
        for pair in pairs:
            # A row that two comparisons ask for is tested, and corrected for, once.
            if (pair, conditions) not in compared:
                compared.add((pair, conditions))
                rows.append(named | _compare(pair, conditions, sample))
        if not pairs:
            reason = _why_no_cells(levels, factors, tasks, verb="probed" if "classifier" in keys else "scored")
            logger.warning(f"The comparison of {first} with {second} has no result: {reason}.")
            rows.append(named | {"note": reason})
    counts = [*COUNTS, "unscored"] if counts_unscored else COUNTS
    columns = ["factor", "first", "second", *keys, *RESULTS, "condition", "first_value", "second_value", *counts]
    table = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(counts, "Int64"))
    tested = table.p.notna()
    table.loc[tested, "p_holm"] = holm(table.p[tested].to_numpy(dtype=float))
    return table


def _joined(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else ", ".join(map(str, values))


def _cell_pairs(
    levels: Levels, tasks: Mapping[str, Task], cells: Iterable[Any], keys: Sequence[str]
) -> list[tuple[Any, Any]]:
    """Return the cells to compare. Two encoders meet at their deepest layers, unless layers are named."""
    named = {key: values for key, values in levels.items() if key != "condition"}
    conditions = levels.get("condition")
    free = {"layer"} if len(levels.get("encoder", ())) == 2 else set()
    alike = [key for key in keys if key not in named.keys() | free]
    groups: dict[tuple[Any, ...], dict[int, Any]] = {}
    for cell in sorted(cells, key=lambda cell: getattr(cell, "layer", 0)):
        group = groups.setdefault(tuple(getattr(cell, key) for key in alike), {})
        for side in (0, -1):
            has_condition = not conditions or conditions[side] in tasks[cell.task].tested_conditions
            if has_condition and all(getattr(cell, key) == values[side] for key, values in named.items()):
                group[side] = cell
    return [(group[0], group[-1]) for group in groups.values() if len(group) == 2]


def _compare(cells: tuple[Any, Any], conditions: tuple[Any, ...], sample: Callable[[Any], Sample]) -> dict[str, Any]:
    """Return the row of two cells, each in its condition."""
    first, second = map(sample, cells)
    if conditions[0] is not None:
        first = first.within(first.task.tested_conditions[conditions[0]])
        second = second.within(second.task.tested_conditions[conditions[1]])
    same_sentences = cells[0].task == cells[1].task and conditions[0] == conditions[1]
    if same_sentences:
        first, second = first.within(second.rows), second.within(first.rows)
    row: dict[str, Any] = {key: _both(*values) for key, *values in zip(cells[0]._fields, *cells, strict=True)}
    row["condition"] = _both(*conditions)
    row |= {"first_sentences": int(first.rows.sum()), "second_sentences": int(second.rows.sum())}
    unscored = [
        int((~side.rows if condition is None else ~side.rows & side.task.tested_conditions[condition]).sum())
        for side, condition in zip((first, second), conditions, strict=True)
    ]
    row["unscored"] = unscored[0] if same_sentences else sum(unscored)
    if not (first.rows.any() and second.rows.any()):
        reason = Reason.NO_SHARED_SENTENCE if same_sentences else Reason.EMPTY_SIDE
        return row | {"note": reason.note()}

    found = contrast(first, second, same_runs=cells[0] == cells[1])
    return row | {
        "first_value": first.mean,
        "second_value": second.mean,
        "difference": found.difference,
        "word_ci_low": found.low,
        "word_ci_high": found.high,
        "p": found.p,
        "words": found.words,
        "shared_words": found.shared_words,
        "note": found.note,
    }


def _both(first: Any, second: Any) -> str | None:
    """Write the two sides' values of a key into one cell of the table."""
    if first is None:
        return None
    return str(first) if first == second else f"{first} - {second}"


def _why_no_cells(levels: Levels, factors: Levels, tasks: Mapping[str, Task], verb: str) -> str:
    tested = list(dict.fromkeys(name for task in tasks.values() for name in task.tested_conditions))
    for condition in levels.get("condition", ()):
        if condition not in tested:
            return Reason.UNKNOWN_CONDITION.note(condition=condition, conditions=", ".join(tested[:10]))
    held = "".join(f", with the {key} {values[0]}" for key, values in levels.items() if key not in factors)
    return Reason.NO_SUCH_CELLS.note(verb=verb, factors=" and ".join(factors), held=held)
