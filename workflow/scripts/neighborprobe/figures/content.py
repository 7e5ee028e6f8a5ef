"""What figures show and say, however they are drawn: a task's example words and chance, its rows, and captions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

import pandas as pd

from neighborprobe.analysis.chance import majority_share
from neighborprobe.analysis.intervals import why_no_interval
from neighborprobe.analysis.results import Results
from neighborprobe.analysis.task import Task
from neighborprobe.config.drawings import Drawing
from neighborprobe.errors import InputError
from neighborprobe.figures.layout import Appearance, text_width
from neighborprobe.figures.style import legible

COLUMNS = [
    *("task", "condition", "encoder", "layer", "classifier", "position"),
    *("runs", "sentences", "accuracy", "low", "high", "interval", "chance"),
]


@dataclass(frozen=True)
class TaskDisplay:
    """How a task, or one condition of it, appears in a figure."""

    name: str  # as in the summary's `task` column
    feature: str  # the legend's text, such as "number"
    positions: dict[str, str]  # the example word, or "", for each position from left to right
    target: str | None  # the target word's position
    chance: float  # percent
    sentences: int  # in the test set
    # If some sentences lack a word: for each position, the number of test sentences that have it, and chance on those.
    sizes: dict[str, tuple[int, float]] = field(default_factory=dict)
    why_no_interval: str | None = None  # why it has no interval over words
    is_identity: bool = False
    condition_of: "TaskDisplay | None" = None

    @property
    def predicted(self) -> str:
        """What its probes predict, in words. A task that names no feature has its own name as `feature`."""
        return "label" if self.feature == self.name else self.feature

    def chance_at(self, position: str) -> float:
        return self.sizes[position][1] if self.sizes else self.chance

    def sentences_at(self, position: str) -> int:
        return self.sizes[position][0] if self.sizes else self.sentences


def describe_tasks(results: Results, drawing: Drawing) -> list[TaskDisplay]:
    """Return how each of a figure's tasks appears."""
    config = results.config
    return [
        describe_task(results.task(name), name, config.feature(name), config.target(name)) for name in drawing.tasks
    ]


def describe_task(
    task: Task, name: str, feature: str, target: str | None, condition_of: TaskDisplay | None = None
) -> TaskDisplay:
    """Return how a task appears. Chance is the share of the commonest test label.

    The example words come from the first sentence with the most positions, which for a condition is a test sentence.
    Real text has none, since one sentence's words are not typical of their positions.
    """
    positions, present = task.sentences.positions, task.sentences.present
    words = dict.fromkeys(positions, "")
    if not task.real_text:
        filled = present.sum(axis=1)
        if condition_of:
            filled[~task.in_test] = 0
        example = zip(positions, task.sentences.probed_words(int(filled.argmax())), strict=True)
        words = {position: legible(word, instead=f"[{position}]") for position, word in example}
    labels = {} if present.all() else {position: task.at(position).test_labels for position in positions}
    return TaskDisplay(
        name,
        feature,
        words,
        target,
        chance=majority_share(task.test_labels),
        sentences=len(task.test_labels),
        sizes={position: (len(own), majority_share(own)) for position, own in labels.items()},
        why_no_interval=why_no_interval(task),
        is_identity=task.has_targets and task.is_identity,
        condition_of=condition_of,
    )


def summarize_probes(results: Results, drawing: Drawing, appearance: Appearance) -> pd.DataFrame:
    """Return a figure's rows of the summary. They come from its runs, since summary.tsv waits for all other tasks."""
    encoders = list(appearance.encoder_names)
    probes = results.probes(drawing.tasks, encoders, [drawing.classifier], kept=encoders)
    return probes.summary(word_intervals=appearance.interval == "words")


def with_limits(rows: pd.DataFrame, interval: str) -> pd.DataFrame:
    """Add the columns `low`, `high` and `interval`, for the interval over "runs" or over "words"."""
    low, high = ("word_ci_low", "word_ci_high") if interval == "words" else ("ci_low", "ci_high")
    if low not in rows:
        raise InputError(f"These results have no intervals over {interval}. Run them with `analysis.word_intervals`.")
    return rows.assign(low=rows[low], high=rows[high], interval=interval)


def shown_accuracies(summary: pd.DataFrame, tasks: Sequence[TaskDisplay], appearance: Appearance) -> pd.DataFrame:
    """Return one classifier's rows of the summary in the figure's order, with their limits and chance."""
    _check_rows(summary, tasks, list(appearance.encoder_names))
    by_name = {task.name: task for task in tasks}
    order = {"task": list(by_name), "encoder": list(appearance.encoder_names), "position": list(tasks[0].positions)}
    rows = with_limits(summary, appearance.interval).sort_values(
        ["task", "encoder", "layer", "position"],
        key=lambda column: column.map(order[column.name].index) if column.name in order else column,
    )
    rows["chance"] = [by_name[row.task].chance_at(row.position) for row in rows.itertuples()]
    rows["sentences"] = [by_name[row.task].sentences_at(row.position) for row in rows.itertuples()]
    return rows.filter(COLUMNS).reset_index(drop=True)


def _check_rows(summary: pd.DataFrame, tasks: Sequence[TaskDisplay], encoders: list[str]) -> None:
    """Check that every row gets a mark and every mark a row: a gap in a figure would read as an accuracy of zero."""
    if summary.empty or not tasks or any(set(task.positions) != set(tasks[0].positions) for task in tasks):
        raise ValueError("A figure needs results, and tasks that have the same positions.")
    layers = {key for key in zip(summary["encoder"], summary["layer"], strict=True) if key[0] in encoders}
    expected = {(task.name, *key, position) for task, key, position in product(tasks, layers, tasks[0].positions)}
    found = list(summary[["task", "encoder", "layer", "position"]].itertuples(index=False, name=None))
    if odd := expected ^ set(found):
        raise ValueError(f"The summary and the figure's tasks and encoders disagree on {min(odd, key=str)}.")
    if len(found) > len(expected):
        raise ValueError("The summary has several rows for one bar. Cut it to one classifier.")


# Labels and captions. `rows` are those of `shown_accuracies`.

METHOD_NAMES = {
    "whole": "swap the vector",
    "mean": "swap along the means",
    "probe": "swap along a probe",
    "das": "swap along DAS",
    "das_control": "DAS, arbitrary answers",
    "random": "swap a random axis",
    "erase": "erase the feature",
    "erase_random": "erase a random axis",
}


def paragraph(*sentences: str) -> str:
    """Join the sentences that are not empty."""
    return " ".join(filter(None, sentences))


def join_distinct(names: Iterable[str]) -> str:
    """Return the distinct names as "a, b and c", or with semicolons if a name has a comma."""
    *others, last = dict.fromkeys(names)
    if any(", " in name for name in [*others, last]):
        return "; ".join([*others, last])
    return f"{', '.join(others)} and {last}" if others else last


def count_range(counts: Iterable[int], noun: str) -> str:
    """Return a phrase such as "1 run", "3 runs" or "40 to 1,200 test sentences"."""
    numbers = list(map(int, counts))
    low, high = min(numbers), max(numbers)
    if low != high:
        return f"{low:,} to {high:,} {noun}s"
    return f"1 {noun}" if low == 1 else f"{low:,} {noun}s"


def method_name(method: str) -> str:
    return METHOD_NAMES.get(method, method)


def interval_name(interval: str) -> str:
    return f"95% interval over {interval}"


def chance_name(tasks: Sequence[TaskDisplay]) -> str:
    if any(task.sizes for task in tasks):
        return "chance at each word"
    return f"chance ({', '.join(dict.fromkeys(f'{task.chance:.3g}%' for task in tasks))})"


def sentence_counts(tasks: Sequence[TaskDisplay], position: str) -> str:
    """Return the label that says how many test sentences have a word, if that differs between words."""
    if not all(task.sizes for task in tasks):
        return ""
    return "n=" + ", ".join(str(task.sentences_at(position)) for task in tasks)


def widest_word(task: TaskDisplay, appearance: Appearance) -> float:
    """Return the inches that an example word may take, or the position's name that stands in for one."""
    return max(text_width(word or appearance.position_name(name), bold=True) for name, word in task.positions.items())


def target_mark(tasks: Sequence[TaskDisplay], position: str) -> str:
    """Return the label of a position that is the target of any of the tasks."""
    features = [task.feature for task in tasks if task.target == position]
    if len(features) == len(tasks):
        return "target word"
    return f"target for {', '.join(features)}" if features else ""


def describe_probes(tasks: Sequence[TaskDisplay]) -> str:
    """Return a phrase such as "probes that predict the number of the target word (subject) from each word's vector"."""
    wholes = [task.condition_of or task for task in tasks]
    features = join_distinct(task.predicted for task in wholes)
    targets = [task.target for task in wholes if task.target]
    owner = f"the target word ({join_distinct(targets)})" if targets else "the sentence"
    return f"probes that predict the {features} of {owner} from each word's vector"


def what_is_covered(interval: str, rows: pd.DataFrame) -> str:
    """Return the clause that says what the intervals cover. One run says nothing of how runs vary."""
    if rows.runs.max() == 1:
        if interval == "runs":
            return "which have no width with one run"
        return "which with one run cover only the choice of test words"
    if interval == "runs":
        return "which cover only the probe's random start"
    return "which cover the choice of test words and the probe's random start"


def describe_accuracies(rows: pd.DataFrame, tasks: Sequence[TaskDisplay], encoder_names: dict[str, str]) -> str:
    """Return a caption's opening: which probes, on which encoders, and from how many runs and sentences."""
    encoders = []
    for encoder, own in rows.groupby("encoder", sort=False):
        name, deepest = encoder_names[str(encoder)], own.layer.max()
        encoders.append(f"{name} (layer {deepest})" if deepest and own.layer.nunique() == 1 else name)
    text = f"Accuracy of {rows.classifier.iloc[0]} {describe_probes(tasks)} in {join_distinct(encoders)}"
    if tasks[0].condition_of:
        noun = "conditions" if len(tasks) > 1 else "condition"
        text += f", for the {noun} {join_distinct(task.feature for task in tasks)}"
    sentences = count_range(rows.sentences[rows.sentences > 0], "test sentence")
    return f"{text}. Each accuracy is the mean of {count_range(rows.runs, 'run')} on {sentences}."


def describe_intervals(opening: str, rows: pd.DataFrame, tasks: Sequence[TaskDisplay]) -> str:
    """Say which intervals are drawn, and which are missing. `opening` is such as "Bands are"."""
    interval, sentences = rows.interval.iloc[0], []
    if rows.low.notna().any():
        sentences.append(f"{opening} 95% intervals over {interval}, {what_is_covered(interval, rows)}.")
        if interval == "words" and any(task.is_identity for task in tasks):
            sentences.append("In an identity task, contexts take the place of test words.")
    return paragraph(*sentences, explain_missing_intervals(rows, tasks))


def explain_missing_intervals(rows: pd.DataFrame, tasks: Sequence[TaskDisplay]) -> str:
    """Say why accuracies have no interval over words. The one over runs never stands in: it is far too narrow."""
    lacking = set(rows.task[rows.accuracy.notna() & rows.low.isna()])
    if not lacking:
        return ""
    reasons = join_distinct(
        task.why_no_interval or "the test words are too few" for task in tasks if task.name in lacking
    )
    extent = "There is" if rows.low.isna().all() else "Some accuracies have"
    return f"{extent} no interval over words, because {reasons}."


def note_missing_intervals(values: pd.Series, low: pd.Series, noun: str) -> str:
    """Say so if any of the values has no lower limit."""
    return f"Some {noun} have no interval over words." if (values.notna() & low.isna()).any() else ""


def describe_words(tasks: Sequence[TaskDisplay]) -> str:
    """Explain the example words and the counts that label the positions."""
    sentences = []
    if any(tasks[0].positions.values()):
        sentences.append("The words are those of one example sentence.")
    if all(task.sizes for task in tasks):
        sentences.append("n is the number of test sentences that have the word.")
    return paragraph(*sentences)
