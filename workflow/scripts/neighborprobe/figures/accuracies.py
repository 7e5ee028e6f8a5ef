"""The accuracies that a figure shows, with the chosen interval, and the words that say what they are."""

from collections.abc import Iterable, Sequence
from itertools import product

import pandas as pd

from neighborprobe.errors import InputError
from neighborprobe.figures.look import TaskDisplay

LIMITS = {"runs": ("ci_low", "ci_high"), "words": ("word_ci_low", "word_ci_high")}
COLUMNS = [
    *("task", "condition", "encoder", "layer", "classifier", "position"),
    *("runs", "sentences", "accuracy", "low", "high", "interval", "chance"),
]
COVERED = {
    "runs": "which cover only the probe's random start",
    "words": "which cover the choice of test words and the probe's random start",
}
COVERED_BY_ONE_RUN = {
    "runs": "which have no width with one run",
    "words": "which with one run cover only the choice of test words",
}


def with_limits(rows: pd.DataFrame, interval: str) -> pd.DataFrame:
    low, high = LIMITS[interval]
    if low not in rows:
        raise InputError(f"These results have no intervals over {interval}. Run them with `analysis.word_intervals`.")
    return rows.assign(low=rows[low], high=rows[high], interval=interval)


def shown_accuracies(
    summary: pd.DataFrame, tasks: Sequence[TaskDisplay], encoders: Iterable[str], interval: str
) -> pd.DataFrame:
    """One classifier's rows, in the figure's order. The column `task` has the names of `tasks`."""
    order = {"task": [task.name for task in tasks], "encoder": list(encoders)}
    _check(summary, tasks, order["encoder"])
    order["position"] = list(tasks[0].positions)
    rows = with_limits(summary, interval).sort_values(
        ["task", "encoder", "layer", "position"],
        key=lambda column: column.map(order[column.name].index) if column.name in order else column,
    )
    cells = [(tasks[order["task"].index(row.task)], row.position) for row in rows.itertuples()]
    rows["chance"] = [task.chance_at(position) for task, position in cells]
    if all(task.sentences is not None for task in tasks):
        rows["sentences"] = [task.sizes[position][0] if task.sizes else task.sentences for task, position in cells]
    return rows[[column for column in COLUMNS if column in rows]].reset_index(drop=True)


def as_data(rows: pd.DataFrame, tasks: Sequence[TaskDisplay]) -> pd.DataFrame:
    """Conditions stand in the place of tasks while they are drawn."""
    return rows.assign(task=whole.name) if (whole := tasks[0].condition_of) else rows


def _check(summary: pd.DataFrame, tasks: Sequence[TaskDisplay], encoders: list[str]) -> None:
    """Every row gets a mark and every mark a row: a gap in a figure would read as an accuracy of zero."""
    if summary.empty or not tasks or any(set(t.positions) != set(tasks[0].positions) for t in tasks):
        raise ValueError("A figure needs results, and tasks that have the same positions.")
    series = {key for key in zip(summary["encoder"], summary["layer"], strict=True) if key[0] in encoders}
    expected = {(t.name, *key, position) for t, key, position in product(tasks, series, tasks[0].positions)}
    found = list(summary[["task", "encoder", "layer", "position"]].itertuples(index=False, name=None))
    if odd := expected ^ set(found):
        raise ValueError(f"The summary and the figure's tasks and encoders disagree on {min(odd, key=str)}.")
    if len(found) > len(expected):
        raise ValueError("The summary has several rows for one bar. Cut it to one classifier.")


def covered(interval: str, rows: pd.DataFrame) -> str:
    """One run says nothing of how runs vary."""
    return (COVERED_BY_ONE_RUN if "runs" in rows and rows.runs.max() == 1 else COVERED)[interval]


def interval_name(interval: str) -> str:
    return f"95% interval over {interval}"


def chance_name(tasks: Sequence[TaskDisplay]) -> str:
    if any(task.sizes for task in tasks):
        return "chance at each word"
    return f"chance ({', '.join(dict.fromkeys(f'{task.chance:.3g}%' for task in tasks))})"


def missing_intervals(rows: pd.DataFrame, tasks: Sequence[TaskDisplay]) -> str:
    """The interval over runs never stands in for a missing one over words: it is far too narrow."""
    lacking = rows[rows.accuracy.notna() & rows.low.isna()]
    if lacking.empty:
        return ""
    reasons = listed(task.obstacle or "the test words are too few" for task in tasks if task.name in set(lacking.task))
    extent = "There is" if rows.low.isna().all() else "Some accuracies have"
    return f"{extent} no interval over words, because {reasons}."


def listed(names: Iterable[str]) -> str:
    *others, last = dict.fromkeys(names)
    if any(", " in name for name in [*others, last]):
        return "; ".join([*others, last])
    return f"{', '.join(others)} and {last}" if others else last


def spread(numbers: Iterable[int], noun: str) -> str:
    low, high = min(numbers := list(map(int, numbers))), max(numbers)
    return f"{low:,} {noun}{'s' * (low != 1)}" if low == high else f"{low:,} to {high:,} {noun}s"


def what_is_predicted(tasks: Sequence[TaskDisplay]) -> str:
    wholes = [task.condition_of or task for task in tasks]
    features = listed("label" if task.feature == task.name else task.feature for task in wholes)
    targets = [task.target for task in wholes if task.target]
    owner = f"the target word ({listed(targets)})" if targets else "the sentence"
    return f"the {features} of {owner}"


def describe_accuracies(rows: pd.DataFrame, tasks: Sequence[TaskDisplay], encoder_names: dict[str, str]) -> str:
    """A caption's opening."""
    kind = f"{rows.classifier.iloc[0]} " if "classifier" in rows else ""
    layers = {encoder: set(own.layer) for encoder, own in rows.groupby("encoder", sort=False)}
    encoders = listed(
        encoder_names[str(encoder)] + (f" (layer {max(own)})" if len(own) == 1 and max(own) else "")
        for encoder, own in layers.items()
    )
    text = f"Accuracy of {kind}probes that predict {what_is_predicted(tasks)} from each word's vector in {encoders}"
    if tasks[0].condition_of:
        text += f", for the condition{'s' * (len(tasks) > 1)} {listed(task.feature for task in tasks)}"
    if "runs" in rows and "sentences" in rows:
        sentences = spread(rows.sentences[rows.sentences > 0], "test sentence")
        text += f". Each accuracy is the mean of {spread(rows.runs, 'run')} on {sentences}"
    return f"{text}."


def describe_intervals(marks: str, rows: pd.DataFrame, tasks: Sequence[TaskDisplay]) -> str:
    """`marks` opens the sentence, as "Bands are" does."""
    interval, sentences = rows.interval.iloc[0], []
    if rows.low.notna().any():
        sentences.append(f"{marks} 95% intervals over {interval}, {covered(interval, rows)}.")
        if interval == "words" and any(task.is_identity for task in tasks):
            sentences.append("In an identity task, contexts take the place of test words.")
    return paragraph(*sentences, missing_intervals(rows, tasks))


def describe_words(tasks: Sequence[TaskDisplay]) -> str:
    return paragraph(
        "The words are those of one example sentence." * any(tasks[0].positions.values()),
        "n is the number of test sentences that have the word." * all(bool(task.sizes) for task in tasks),
    )


def paragraph(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
