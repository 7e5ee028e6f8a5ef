"""The gain over the same model's context-free baseline: what a word's vector owes to the other words."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.summary import Cell

# For each task that has a gain, and each selected encoder that sees context: the encoder whose layer 0 is its baseline.
Baselines = Mapping[str, Mapping[str, str]]
COLUMNS = ["baseline_accuracy", "gain", "gain_ci_low", "gain_ci_high"]


def summary_with_gains(evidence: Evidence, baselines: Baselines, word_intervals: bool = True) -> pd.DataFrame:
    """`evidence` has the baselines' runs too. They get no rows of their own, and without any it is the summary."""
    if not baselines:
        return evidence.summary(word_intervals)
    table = evidence.summary(word_intervals).assign(**evidence.sizes())
    table[COLUMNS] = [_gain(evidence, cell, baselines.get(cell.task, {}).get(cell.encoder)) for cell in evidence.cells]
    players = {player for own in baselines.values() for encoder, player in own.items() if player != encoder}
    return table[~table.encoder.isin(players)].reset_index(drop=True)


def _gain(evidence: Evidence, cell: Cell, player: str | None) -> tuple[float, ...]:
    if player is None or np.isnan(evidence.accuracy(cell)):
        return (np.nan,) * len(COLUMNS)
    baseline = cell._replace(encoder=player, layer=0)
    accuracy = evidence.accuracy(baseline)
    return (accuracy, 0.0, 0.0, 0.0) if baseline == cell else (accuracy, *evidence.difference(cell, baseline)[:3])
