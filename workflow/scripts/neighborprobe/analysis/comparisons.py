"""From the comparisons that a config names to their table: which cells meet, and Holm's correction of all rows."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from neighborprobe.analysis.contrasts import Contrast, Contrasts, Sample
from neighborprobe.analysis.intervals import Mask
from neighborprobe.analysis.resampling import LEVEL, holm
from neighborprobe.analysis.units import Task

logger = logging.getLogger(__name__)

# For each key of a cell that it names: the first side's value and the second's, or one value for both.
Levels = Mapping[str, Sequence[Any]]
COUNTS = ["first_sentences", "second_sentences", "words", "shared_words"]
RESULTS = ["difference", "word_ci_low", "word_ci_high", "note", "p", "p_holm"]
FRAGILE = "the interval includes 0, because unlike p it allows for a kind of word that the test set missed"


class Scores(ABC):
    """A value for each test sentence of some cells. A cell is a named tuple of `keys`, of which one is `task`."""

    keys: Sequence[str]
    tasks: Mapping[str, Task]
    cells: Mapping[Any, Any]
    verb = "scored"

    @abstractmethod
    def scored(self, cell: Any) -> Mask:
        """Which test sentences have a value."""

    @abstractmethod
    def sample(self, cell: Any, rows: Mask) -> Sample:
        """The values of these test sentences, which are all scored."""

    def paired_limits(self, first: Any, second: Any, rows: Mask) -> tuple[float, float] | None:
        """The interval of a difference on the same sentences, if these scores have one of their own."""
        return None


def tabulate_comparisons(scores: Scores, comparisons: Iterable[Levels]) -> pd.DataFrame:
    """First minus second, wherever two cells have the named values and differ in nothing else."""
    contrasts, rows = Contrasts(), {}
    for levels in comparisons:
        factors = {key: values for key, values in levels.items() if len(values) == 2}
        sides = [_joined(values[side] for values in factors.values()) for side in (0, 1)]
        named = {"factor": ", ".join(factors), "first": sides[0], "second": sides[1]}
        conditions = [levels.get("condition", [None])[side] for side in (0, -1)]
        met = [
            cells
            for cells in _meetings(scores, levels)
            if all(_in_condition(scores, *side).any() for side in zip(cells, conditions, strict=True))
        ]
        for cells in met:
            # A row that two comparisons ask for is tested, and corrected for, once.
            if (key := (*cells, *conditions)) not in rows:
                rows[key] = named | _row(scores, contrasts, cells, conditions)
        if not met:
            reason = _why_none(scores, levels, factors)
            logger.warning(f"The comparison of {sides[0]} with {sides[1]} has no result: {reason}.")
            rows[len(rows),] = named | {"note": reason}
    columns = ["factor", "first", "second", *scores.keys, *RESULTS, "condition", "first_value", "second_value", *COUNTS]
    table = pd.DataFrame(list(rows.values()), columns=columns).astype(dict.fromkeys(COUNTS, "Int64"))
    tested = table.p.notna()
    table.loc[tested, "p_holm"] = holm(table.p[tested].to_numpy(dtype=float))
    return table


def _joined(values: Iterable[Any]) -> Any:
    first, *others = values
    return ", ".join(map(str, [first, *others])) if others else first


def _meetings(scores: Scores, levels: Levels) -> Iterator[tuple[Any, Any]]:
    """Two encoders meet at their deepest layers, unless layers are named."""
    named = {key: values for key, values in levels.items() if key != "condition"}
    free = {"layer"} if len(levels.get("encoder", ())) == 2 else set()
    alike = [key for key in scores.keys if key not in named.keys() | free]
    groups: dict[tuple[Any, ...], dict[int, Any]] = {}
    for cell in sorted(scores.cells, key=lambda cell: getattr(cell, "layer", 0)):
        group = groups.setdefault(tuple(getattr(cell, key) for key in alike), {})
        for side in (0, -1):
            if all(getattr(cell, key) == values[side] for key, values in named.items()):
                group[side] = cell
    return ((group[0], group[-1]) for group in groups.values() if len(group) == 2)


def _in_condition(scores: Scores, cell: Any, condition: str | None) -> Mask:
    task = scores.tasks[cell.task]
    conditions = task.conditions[task.in_test]
    return np.ones(len(conditions), dtype=bool) if condition is None else np.asarray(conditions == condition)


def _row(scores: Scores, contrasts: Contrasts, cells: tuple[Any, Any], conditions: list[Any]) -> dict[str, Any]:
    rows = [scores.scored(cell) & _in_condition(scores, cell, own) for cell, own in zip(cells, conditions, strict=True)]
    if same_sentences := cells[0].task == cells[1].task and conditions[0] == conditions[1]:
        rows = [rows[0] & rows[1]] * 2
    row: dict[str, Any] = {
        key: None if a is None else str(a) if a == b else f"{a} - {b}"
        for key, a, b in [*zip(scores.keys, *cells, strict=True), ("condition", *conditions)]
    }
    row |= {"first_sentences": int(rows[0].sum()), "second_sentences": int(rows[1].sum())}
    if not all(each.any() for each in rows):
        return row | {
            "note": "no test sentence has a value on both sides" if same_sentences else "one side has no value"
        }
    first, second = map(scores.sample, cells, rows)
    found = contrasts(first, second)
    if same_sentences and (limits := scores.paired_limits(*cells, rows[0])):
        found = found._replace(low=limits[0], high=limits[1])
    return row | {"first_value": first.mean, "second_value": second.mean} | _results(found)


def _results(found: Contrast) -> dict[str, Any]:
    is_fragile = found.p < LEVEL and found.low <= 0 <= found.high
    row = found._asdict() | {"note": "; ".join(filter(None, [found.note, FRAGILE if is_fragile else None])) or None}
    return row | {"word_ci_low": found.low, "word_ci_high": found.high}


def _why_none(scores: Scores, levels: Levels, factors: Levels) -> str:
    tested = list(dict.fromkeys(name for task in scores.tasks.values() for name in task.conditions[task.in_test]))
    for condition in levels.get("condition", ()):
        if condition not in tested:
            return f"no test sentence has the condition '{condition}'; there are {', '.join(tested[:10])}"
    held = "".join(f", with the {key} {values[0]}" for key, values in levels.items() if key not in factors)
    return f"no task was {scores.verb} with both as its {' and '.join(factors)}{held}"
