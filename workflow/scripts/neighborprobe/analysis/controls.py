"""The paper's sanity check: a vector that cannot have seen the target must say nothing about it."""

import logging
from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neighborprobe.analysis.stats import chance_range, majority_share
from neighborprobe.analysis.summary import CELL
from neighborprobe.analysis.units import Task
from neighborprobe.encoders.base import Context
from neighborprobe.encoders.blanks import words_for_blanks
from neighborprobe.formats.sentences import Sentences

logger = logging.getLogger(__name__)

# By whether the cell is within the range of guessing.
REAL_TEXT_NOTES = {
    True: "there are no matched pairs, so this is not judged; it is within the range of guessing",
    False: "other words give the label away, as is usual without matched pairs: go by the gain, not by the accuracy",
}


def blind_positions(sentences: Sentences, context: Context, telling: list[str]) -> list[str]:
    """Positions whose vectors cannot depend on any `telling` word, in any sentence."""
    if context == "both" or not telling:
        return []
    indices = dict(zip(sentences.positions, words_for_blanks(sentences).indices.T, strict=True))

    def is_hidden(index: NDArray[np.int64], other: NDArray[np.int64]) -> bool:
        return bool((index < other if context == "left" else index != other)[(index >= 0) & (other >= 0)].all())

    return [name for name, index in indices.items() if all(is_hidden(index, indices[other]) for other in telling)]


def why_no_controls(tasks: Collection[Task], contexts: Collection[Context]) -> str:
    """For a study that has no control cell."""
    if not any(task.telling for task in tasks):
        return "no task names a target word"
    reasons = {
        "none": "a context-free encoder is checked off the target, but every probed word may give the label away",
        "left": "a left-to-right encoder is checked before the target, but no probed word comes before it, "
        "and before any other word that may give the label away, in every sentence",
    }
    found = "; ".join(reason for context, reason in reasons.items() if context in contexts)
    return found or "every encoder sees the whole sentence. Add a context-free or a left-to-right one"


def check_controls(
    summary: pd.DataFrame,
    sentences: dict[str, Sentences],
    contexts: dict[str, Context],
    telling: dict[str, list[str]],
    real_text: Collection[str] = (),
) -> pd.DataFrame:
    """The control cells of `summary`, each with the range of guessing and whether it is `at_chance`.

    `telling` gives, for each task, the positions whose word may give the label away. In the tasks of `real_text` any
    word may, so their cells get a `note` in place of a verdict.
    """
    rows = []
    for (name, encoder), cells in summary.groupby(["task", "encoder"], sort=False):
        task = Task(sentences[name], telling[name])
        cells = cells[cells.position.isin(blind_positions(task.sentences, contexts[encoder], task.telling))]
        tested = {position: task.at(position).test_labels for position in set(cells.position)}
        ranges = {position: chance_range(labels, len(task.label_names)) for position, labels in tested.items()}
        low, high = np.reshape([ranges[position] for position in cells.position], (-1, 2)).T
        # The summary is rounded.
        passed = cells.accuracy.between(low - 0.001, high + 0.001)
        chance = [majority_share(tested[position]) for position in cells.position]
        cells = cells[[*CELL, "accuracy"]].assign(chance_low=low, chance_high=high, at_chance=passed, chance=chance)
        if name in real_text:
            cells = cells.assign(at_chance=None, note=passed.map(REAL_TEXT_NOTES))
        elif not passed.all():
            _warn(name, encoder, cells[~passed])
        rows.append(cells)
    return pd.concat(rows, ignore_index=True)


def _warn(task: str, encoder: str, failed: pd.DataFrame) -> None:
    findings = [
        f"{', '.join(f'{cell.position} {cell.accuracy:.1f}%' for cell in cells.itertuples())}, "
        f"where chance is {chance:.1f}% and guessing gives {low:.1f} to {high:.1f}%"
        for (chance, low, high), cells in failed.groupby(["chance", "chance_low", "chance_high"], sort=False)
    ]
    logger.warning(
        f"SANITY CHECK FAILED for {task}: {encoder} cannot see the target word there, yet scores "
        f"{', and '.join(findings)}. Other words give the label away, so this task's accuracies are no evidence of "
        "contextual information."
    )
