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

from neighborprobe.analysis.chance import LEVEL, holm
from neighborprobe.analysis.intervals import Estimate, Floats, Sample, estimate, paired_estimates, with_whole_pairs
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
    """Compare two samples, by a t test with cluster-robust errors (CR2) and by Newcombe's interval.

    `same_runs` says that run n is the same probe on both sides, as it is in two conditions of one cell.
    """
    difference, correlation = first.mean - second.mean, None
    are_probes = first.probes is not None and second.probes is not None
    if are_probes and first.task is second.task and np.array_equal(first.rows, second.rows):
        first_estimate, second_estimate, correlation = paired_estimates(first, second)
    else:
        first_estimate, second_estimate = estimate(first), estimate(second)
    try:
        for side in (first_estimate, second_estimate):
            if np.isnan(side.low):
                raise UndefinedError(side.note)
        whole_pairs = first.whole_pairs or second.whole_pairs
        units = _joint_units(first.task, first.rows.tobytes(), second.task, second.rows.tobytes(), whole_pairs)
    except UndefinedError as reason:
        return Contrast(difference, *newcombe(first_estimate, second_estimate, 0), note=str(reason))
    p, correlation_in_test = units.t_test(first, second, same_runs)
    return Contrast(
        difference,
        *newcombe(first_estimate, second_estimate, correlation_in_test if correlation is None else correlation),
        p=p,
        words=len(units.is_shared),
        shared_words=int(units.is_shared.sum()),
        note=first_estimate.note or second_estimate.note,
    )


def newcombe(first: Estimate, second: Estimate, correlation: float) -> tuple[float, float]:
    """Return the limits of a difference, from each side's own interval and how the two vary together.

    Differences of resampled means would have no width where both sides are at the ceiling.
    """

    def joint_margin(first_limit: float, second_limit: float) -> float:
        a, b = abs(first_limit - first.value), abs(second_limit - second.value)
        return float(np.sqrt((a - b) ** 2 + 2 * (1 - correlation) * a * b))

    difference = first.value - second.value
    return difference - joint_margin(first.low, second.high), difference + joint_margin(first.high, second.low)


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

    def t_test(self, first: Sample, second: Sample, same_runs: bool) -> tuple[float, float]:
        """Return the two-sided p of the difference, and the correlation of the two means."""
        influences = [self._influence(0, first), self._influence(1, second)]
        means = [first.values.mean(axis=1), second.values.mean(axis=1)]
        # The variance of the difference has parts from words and from runs, each with its degrees of freedom.
        of_runs = own_runs = list(map(_variance_between_runs, means, influences))
        if same_runs:
            of_runs = [_variance_between_runs(means[0] - means[1], influences[0] - influences[1])]
        on_first, on_second = (influence.mean(axis=0) for influence in influences)
        of_words = [(np.sum((on_first - on_second)[units] ** 2), self._freedom(units)) for units in self.strata]
        parts, freedoms = np.array(of_words + of_runs).T
        variance = parts.sum()
        # Satterthwaite's degrees of freedom.
        freedom = variance**2 / (parts**2 / freedoms).sum() if variance > 1e-18 else freedoms[: len(of_words)].min()
        error = max(np.sqrt(variance), _resolution(first), _resolution(second))
        p = 2 * special.stdtr(freedom, -abs(first.mean - second.mean) / error)

        own = np.array([on_first @ on_first + own_runs[0][0], on_second @ on_second + own_runs[1][0]])
        correlation = (own.sum() - variance) / (2 * np.sqrt(own.prod())) if own.min() > 1e-18 else 0.0
        return float(p), float(np.clip(correlation, -1, 1))

    def _influence(self, side: int, sample: Sample) -> Floats:
        """Return how far each unit moves each run's mean: (runs, units). The root undoes its pull on that mean."""
        runs, sentences = sample.values.shape
        if sample.is_fixed:
            return np.zeros((runs, len(self.is_shared)))
        totals = (self.membership[side] @ (sample.values - sample.values.mean(axis=1, keepdims=True)).T).T
        return np.asarray(totals / sentences / np.sqrt(1 - self.weights[side]))

    def _freedom(self, units: Mask) -> float:
        """Return Kish's effective number of these units, less their part in the mean that was estimated."""
        weights = self.weights[:, units]
        both = weights.sum(axis=0)
        return max(float(both.sum() ** 2 / (both @ both) - min(weights.sum(axis=1).max(), 1)), 1.0)


def _resolution(sample: Sample) -> float:
    """No standard error is taken to be smaller than this, so values that never vary still give a finite t."""
    return 100 / sample.values.size if sample.is_percent else EFFECT_RESOLUTION


def _variance_between_runs(means: Floats, influences: Floats) -> tuple[float, float]:
    """Return the variance that the runs add to a mean, and its degrees of freedom.

    Runs also differ word by word. That part is already in the variance over words, and is taken out here.
    """
    if (runs := len(means)) == 1:
        return 0.0, 1.0
    return max(float(means.var(ddof=1) - influences.var(axis=0, ddof=1).sum()), 0.0) / runs, runs - 1.0


# A table has many rows with the same sentences.
@lru_cache(maxsize=256)
def _joint_units(first: Task, first_rows: bytes, second: Task, second_rows: bytes, whole_pairs: bool) -> _JointUnits:
    """Find the units of two sides' sentences. Two tasks share a unit by a lemma or by a sentence."""
    units, pairs, labels, lemmas, texts = [], [], [], [], []
    for task, marked in ((first, first_rows), (second, second_rows)):
        side = int(task is not first)
        rows = np.flatnonzero(task.in_test)[np.frombuffer(marked, dtype=bool)]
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
    comparisons: Iterable[Levels], tasks: Mapping[str, Task], cells: Collection[Any], sample: Callable[[Any], Sample]
) -> pd.DataFrame:
    """Tabulate first minus second, wherever two cells have the named values and differ in nothing else.

    `cells` are named tuples of one type, which has the key `task`. `sample` gives the values of a cell.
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
    columns = ["factor", "first", "second", *keys, *RESULTS, "condition", "first_value", "second_value", *COUNTS]
    table = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(COUNTS, "Int64"))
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
    if not (first.rows.any() and second.rows.any()):
        reason = Reason.NO_SHARED_SENTENCE if same_sentences else Reason.EMPTY_SIDE
        return row | {"note": reason.note()}

    found = contrast(first, second, same_runs=cells[0] == cells[1])
    notes = [found.note] if found.note else []
    if found.p < LEVEL and found.low <= 0 <= found.high:
        notes.append(Reason.FRAGILE.note())
    return row | {
        "first_value": first.mean,
        "second_value": second.mean,
        "difference": found.difference,
        "word_ci_low": found.low,
        "word_ci_high": found.high,
        "p": found.p,
        "words": found.words,
        "shared_words": found.shared_words,
        "note": "; ".join(notes) or None,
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
