"""The tables that come from probes' saved answers: the summary, the sanity check, chance, conditions and baselines."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from neighborprobe.analysis.chance import chance_range, holm, is_above_chance, majority_share, p_above_chance
from neighborprobe.analysis.comparisons import contrast
from neighborprobe.analysis.intervals import Sample, estimate
from neighborprobe.analysis.results import CELL, Baselines, Cell, ProbeResults, baseline_encoders, blind_positions
from neighborprobe.analysis.task import Task
from neighborprobe.reasons import Reason

logger = logging.getLogger(__name__)

GAIN_COLUMNS = ["baseline_accuracy", "gain", "gain_ci_low", "gain_ci_high"]
# For each kind of baseline and each encoder: the `encoder` that serves as that baseline, or the `reason` why none does.
BaselineEncoders = Mapping[str, Mapping[str, Mapping[str, str]]]


# The summary


def summary_with_gains(probes: ProbeResults, baselines: Baselines, word_intervals: bool = True) -> pd.DataFrame:
    """Return the summary, with each cell's gain over its context-free baseline if any task has those.

    The gain is what a word's vector owes to the other words. `probes` has the baselines' runs too, but they get no
    rows of their own. A cell `has_gain` if the gain's whole interval lies above zero.
    """
    table = probes.summary(word_intervals)
    if not baselines:
        return table
    above_chance = table.pop("above_chance")
    table = table.assign(**probes.sizes())
    table[GAIN_COLUMNS] = [_gain(probes, cell, baselines) for cell in probes.cells]
    table["above_chance"] = above_chance
    table["has_gain"] = (table.gain_ci_low > 0).astype("boolean").mask(table.gain_ci_low.isna())
    return table[~table.encoder.isin(baseline_encoders(baselines))].reset_index(drop=True)


def _gain(probes: ProbeResults, cell: Cell, baselines: Baselines) -> tuple[float, float, float, float]:
    encoder = baselines.get(cell.task, {}).get(cell.encoder)
    if encoder is None or np.isnan(probes.accuracy(cell)):
        return np.nan, np.nan, np.nan, np.nan
    baseline = cell._replace(encoder=encoder, layer=0)
    if baseline == cell:
        return probes.accuracy(baseline), 0.0, 0.0, 0.0
    gain = contrast(probes.sample(cell), probes.sample(baseline))
    return probes.accuracy(baseline), gain.difference, gain.low, gain.high


def accuracy_by_condition(
    probes: ProbeResults, word_intervals: bool, baselines: Baselines | None = None
) -> pd.DataFrame:
    """Return the summary's columns for each condition of each task, with its number of test `sentences`."""
    tables = []
    for name, task in probes.tasks.items():
        for condition, rows in task.tested_conditions.items():
            table = summary_with_gains(probes.within(name, rows), baselines or {}, word_intervals)
            counts = table.pop("sentences") if "sentences" in table else int(rows.sum())
            table.insert(1, "condition", condition)
            table.insert(2, "sentences", counts)
            tables.append(table)
    return pd.concat(tables, ignore_index=True)


# The sanity check


def check_controls(probes: ProbeResults) -> pd.DataFrame:
    """Make the paper's sanity check: a vector that cannot have seen the target must say nothing about it.

    Each control cell gets the range of guessing, and whether it is `at_chance`. Without matched pairs any word may
    give the label away, so there a cell gets a `note` in place of a verdict.
    """
    tables = []
    for name, encoder in dict.fromkeys((cell.task, cell.encoder) for cell in probes.cells):
        task = probes.tasks[name]
        blind = blind_positions(task.sentences, probes.contexts[encoder], task.revealing_positions)
        own = [cell for cell in probes.cells if (cell.task, cell.encoder) == (name, encoder)]
        rows = [_control_row(probes, cell) for cell in own if cell.position in blind]
        rows = [row for row in rows if row]
        table = pd.DataFrame(rows, columns=[*CELL, "accuracy", "chance_low", "chance_high", "at_chance", "chance"])
        if task.real_text:
            notes = {True: Reason.UNMATCHED_AT_CHANCE.note(), False: Reason.UNMATCHED_OFF_CHANCE.note()}
            table = table.assign(at_chance=None, note=table.at_chance.map(notes))
        elif not table.at_chance.all():
            _warn_of_failed_controls(name, encoder, table[~table.at_chance])
        tables.append(table)
    # An empty table has no types, and would turn the others' numbers into objects.
    numbers = dict.fromkeys(["accuracy", "chance_low", "chance_high", "chance"], float)
    return pd.concat(tables, ignore_index=True).astype(numbers)


def _control_row(probes: ProbeResults, cell: Cell) -> tuple[Any, ...]:
    """Return a control cell's row, which is empty if no run answered any of its sentences."""
    sample, accuracy = probes.sample(cell), probes.accuracy(cell)
    if not sample.rows.any():
        return ()
    low, high = _range_of_guessing(sample)
    chance = majority_share(sample.task.test_labels[sample.rows])
    # What rounds to a limit passes.
    return *cell, accuracy, low, high, low - 0.001 <= accuracy <= high + 0.001, chance


def _range_of_guessing(sample: Sample) -> tuple[float, float]:
    task = sample.task
    return chance_range(task.test_labels[sample.rows], len(task.label_names), task.test_folds[sample.rows])


def _warn_of_failed_controls(task: str, encoder: str, failed: pd.DataFrame) -> None:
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


# The test against chance


def tabulate_chance(probes: ProbeResults) -> pd.DataFrame:
    """Give each cell's p against chance, alone and corrected for the number of cells, beside the summary's verdict."""
    # It takes a second to import, and most tables need nothing of it.
    from scipy.stats import false_discovery_control

    columns = [*CELL, "accuracy", "p", "p_holm", "p_fdr", "note", "chance", "chance_high"]
    if probes.counts_sentences:
        columns.append("sentences")
    table = pd.DataFrame([_chance_row(probes, cell) for cell in probes.cells], columns=[*columns, "above_chance"])
    tested = table.p.notna()
    if tested.any():
        table.loc[tested, "p_holm"] = holm(table.p[tested].to_numpy())
        table.loc[tested, "p_fdr"] = false_discovery_control(table.p[tested].to_numpy())
    return table.astype({"note": object, "above_chance": "boolean"})


def _chance_row(probes: ProbeResults, cell: Cell) -> dict[str, Any]:
    sample = probes.sample(cell)
    accuracy, labels = estimate(sample), sample.task.test_labels[sample.rows]
    return cell._asdict() | {
        "accuracy": probes.accuracy(cell),
        "p": p_above_chance(sample, accuracy),
        "note": accuracy.note,
        "chance": majority_share(labels),
        "chance_high": _range_of_guessing(sample)[1] if len(labels) else np.nan,
        "sentences": len(labels),
        "above_chance": is_above_chance(sample, accuracy),
    }


# Baselines


def tabulate_baselines(summary: pd.DataFrame, tasks: dict[str, Task], baselines: BaselineEncoders) -> pd.DataFrame:
    """Tabulate what a probe reaches without the encoder's training, or without its layers.

    `summary` has the rows of the encoders that serve as baselines.
    """
    parts = []
    for kind, encoders in baselines.items():
        if kind == "majority":
            rows = pd.DataFrame([row for name, task in tasks.items() for row in _majority_rows(name, task)])
            parts.append(rows.assign(baseline=kind))
        for encoder, baseline in encoders.items():
            if "reason" in baseline:
                rows = pd.DataFrame({"note": [baseline["reason"]]})
            else:
                rows = summary[summary.encoder == baseline["encoder"]]
                if kind != "random_weights":
                    rows = rows[rows.layer == 0]
            parts.append(rows.assign(baseline=kind, encoder=encoder))
    columns = ["baseline", *CELL, *summary.columns.drop([*CELL, "above_chance"]), "note", "above_chance"]
    counts = [name for name in ("layer", "runs", "sentences") if name in columns]
    types = dict.fromkeys(counts, "Int64") | {"above_chance": "boolean"}
    return pd.concat(parts).reindex(columns=columns).astype(types)


def _majority_rows(name: str, task: Task) -> Iterator[dict[str, object]]:
    """Yield one row for a task, or one for each position if some sentences lack a word.

    It gives chance, as the figures do. A probe that learns only the commonest training label may do worse.
    """
    for position in [None] if task.sentences.present.all() else task.sentences.positions:
        part = task.at(position) if position else task
        chance, right = majority_share(part.test_labels), 0
        for fold in np.unique(part.test_folds).tolist():
            guess = np.bincount(part.labels[part.sentences.training_rows(fold)], minlength=1).argmax()
            right += int((part.labels[part.sentences.folds == fold] == guess).sum())
        trained = 100 * right / max(len(part.test_labels), 1)
        note = Reason.OTHER_MAJORITY.note(accuracy=trained) if trained < chance - 1e-9 else None
        yield {"task": name, "position": position, "accuracy": chance, "sentences": len(part.test_labels), "note": note}
