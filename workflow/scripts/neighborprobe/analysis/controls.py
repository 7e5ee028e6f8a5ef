"""The paper's sanity check: a vector that cannot have seen the target must say nothing about it."""

import logging
from collections.abc import Collection

import pandas as pd

from neighborprobe.analysis.stats import chance_range, majority_share
from neighborprobe.analysis.summary import CELL
from neighborprobe.analysis.units import Task
from neighborprobe.encoders.base import Context
from neighborprobe.formats.sentences import Sentences

logger = logging.getLogger(__name__)


def blind_positions(sentences: Sentences, context: Context, telling: list[str]) -> list[str]:
    """Positions whose vectors cannot depend on any `telling` word, in any sentence."""
    if context == "both" or not telling:
        return []
    indices = dict(zip(sentences.positions, sentences.indices.T, strict=True))
    return [
        position
        for position, index in indices.items()
        if all((index < indices[other] if context == "left" else index != indices[other]).all() for other in telling)
    ]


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
) -> pd.DataFrame:
    """The control cells of `summary`, each with the range of guessing and whether it is `at_chance`.

    `telling` gives, for each task, the positions whose word may give the label away.
    """
    rows = []
    for (task, encoder), cells in summary.groupby(["task", "encoder"], sort=False):
        labels = sentences[task].column("label")
        tested = labels[sentences[task].column("split") == "test"]
        chance, (low, high) = majority_share(tested), chance_range(tested, len(set(labels)))
        cells = cells[cells.position.isin(blind_positions(sentences[task], contexts[encoder], telling[task]))]
        # The summary is rounded.
        passed = cells.accuracy.between(low - 0.001, high + 0.001)
        found = {"chance_low": low, "chance_high": high, "at_chance": passed, "chance": chance}
        rows.append(cells[[*CELL, "accuracy"]].assign(**found))
        if not passed.all():
            failed = ", ".join(f"{cell.position} {cell.accuracy:.1f}%" for cell in cells[~passed].itertuples())
            logger.warning(
                f"SANITY CHECK FAILED for {task}: {encoder} cannot see the target word there, yet scores {failed}, "
                f"where chance is {chance:.1f}% and guessing gives {low:.1f} to {high:.1f}%. Other words give the "
                "label away, so this task's accuracies are no evidence of contextual information."
            )
    return pd.concat(rows, ignore_index=True)
