"""The gain over the same model's context-free baseline: what a word's vector owes to the other words."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.summary import Cell
from neighborprobe.analysis.units import Task

# For each task that has a gain, and each selected encoder that sees context: the encoder whose layer 0 is its baseline.
Baselines = Mapping[str, Mapping[str, str]]
COLUMNS = ["baseline_accuracy", "gain", "gain_ci_low", "gain_ci_high"]


def settle_baselines(
    runs: Iterable[dict[str, Any]],
    tasks: Mapping[str, Task],
    baselines: Baselines,
    undecided: Collection[str],
    kept: Collection[str] = (),
) -> tuple[list[dict[str, Any]], Baselines]:
    """The runs and the baselines that count, now that the sentences are known.

    The `undecided` tasks got a baseline in case they have no matched pairs. Those that have are shown without it.
    The runs of the `kept` encoders stay in any case, because the config asks for them.
    """
    matched = {name for name in undecided if name in tasks and not tasks[name].real_text}
    needed = {name: own for name, own in baselines.items() if name not in matched}
    spare = baseline_encoders(baselines) - set(kept)
    return [run for run in runs if run["task"] in needed or run["encoder"] not in spare], needed


def baseline_encoders(baselines: Baselines) -> set[str]:
    """The encoders that serve only as another's baseline."""
    return {player for own in baselines.values() for encoder, player in own.items() if player != encoder}


def summary_with_gains(evidence: Evidence, baselines: Baselines, word_intervals: bool = True) -> pd.DataFrame:
    """`evidence` has the baselines' runs too. They get no rows of their own, and without any it is the summary."""
    if not baselines:
        return evidence.summary(word_intervals)
    table = evidence.summary(word_intervals).assign(**evidence.sizes())
    table[COLUMNS] = [_gain(evidence, cell, baselines.get(cell.task, {}).get(cell.encoder)) for cell in evidence.cells]
    return table[~table.encoder.isin(baseline_encoders(baselines))].reset_index(drop=True)


def _gain(evidence: Evidence, cell: Cell, player: str | None) -> tuple[float, ...]:
    if player is None or np.isnan(evidence.accuracy(cell)):
        return (np.nan,) * len(COLUMNS)
    baseline = cell._replace(encoder=player, layer=0)
    accuracy = evidence.accuracy(baseline)
    return (accuracy, 0.0, 0.0, 0.0) if baseline == cell else (accuracy, *evidence.difference(cell, baseline)[:3])
