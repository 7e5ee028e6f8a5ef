"""What figures show and say, however they are drawn: a task's example words and chance, its rows, and captions."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import pandas as pd

from neighborprobe.analysis.chance import majority_share
from neighborprobe.analysis.intervals import why_no_interval
from neighborprobe.analysis.results import Results
from neighborprobe.analysis.task import Mask, Task
from neighborprobe.config.drawings import Drawing
from neighborprobe.errors import InputError
from neighborprobe.figures.layout import Appearance, text_width
from neighborprobe.figures.style import legible
from neighborprobe.figures.words import (
    FEATURE_NOUNS,
    count_tested_words,
    encoders_without_mask,
    example_row,
    probe_name,
    words_before_blanks,
)

COLUMNS = [
    *("task", "condition", "encoder", "layer", "classifier", "position"),
    *("runs", "sentences", "accuracy", "low", "high", "interval", "chance", "above_chance"),
]
# A figure of behavior would be metres long if each row of a file were a condition of its own.
MOST_CONDITIONS = 150


@dataclass(frozen=True)
class TaskDisplay:
    """How a task, or one condition of it, appears in a figure."""

    name: str  # as in the summary's `task` column
    feature: str  # the legend's text, such as "number"
    positions: dict[str, str]  # the example word, or "", for each position from left to right
    target: str | None  # the target word's position
    chance: float  # percent
    sentences: int  # those that some run tested
    # If some sentences lack a word: for each position, the number of test sentences that have it, and chance on those.
    sizes: dict[str, tuple[int, float]] = field(default_factory=dict)
    why_no_interval: str | None = None  # why it has no interval over words
    is_identity: bool = False
    condition_of: "TaskDisplay | None" = None
    words: tuple[int, str] = (0, "target word")  # how many were tested, and what they are
    folds: int = 1
    example: str = ""  # the sentence of the example words
    # For a position on the blank: the example word before it, and the encoders that are read there for lack of a mask.
    before_blank: dict[str, str] = field(default_factory=dict)
    read_before_blank: tuple[str, ...] = ()

    def as_read_by(self, encoders: Collection[str]) -> "TaskDisplay":
        """Show the blank as the word before it, if all these encoders are read there."""
        if set(encoders) <= set(self.read_before_blank):
            return replace(self, positions=self.positions | self.before_blank)
        return self

    @property
    def predicted(self) -> str:
        """What its probes predict, in words. A task that names no feature has its own name as `feature`."""
        return "label" if self.feature == self.name else self.feature

    def chance_at(self, position: str) -> float:
        return self.sizes[position][1] if self.sizes else self.chance

    def sentences_at(self, position: str) -> int:
        return self.sizes[position][0] if self.sizes else self.sentences


def describe_tasks(results: Results, drawing: Drawing, examples: Mask | None = None) -> list[TaskDisplay]:
    """Return how each of a figure's tasks appears. `examples` marks the rows that may serve as a task's example."""
    config, encoders, tasks = results.config, list(drawing.encoders), []
    for name in drawing.tasks:
        task = describe_task(
            results.probed_task(name), name, config.feature(name), config.target(name), examples=examples
        )
        if task.before_blank:
            contexts = results.probes([name], encoders, [drawing.classifier], kept=encoders).contexts
            unmasked = encoders_without_mask(results.design, contexts)
            task = replace(task, read_before_blank=unmasked).as_read_by(contexts)
        tasks.append(task)
    return tasks


def describe_task(
    task: Task,
    name: str,
    feature: str,
    target: str | None,
    condition_of: TaskDisplay | None = None,
    examples: Mask | None = None,
) -> TaskDisplay:
    """Return how a task appears. Chance is the share of the commonest test label.

    Real text has no example words, since one sentence's words are not typical of their positions.
    """
    sentences, row = task.sentences, example_row(task, examples)
    words = dict.fromkeys(sentences.positions, "")
    before_blank = dict.fromkeys(words_before_blanks(sentences, row), "")
    if not task.real_text:
        words = _legible_words(dict(zip(sentences.positions, sentences.probed_words(row), strict=True)))
        before_blank = _legible_words(words_before_blanks(sentences, row))
    labels = {} if sentences.present.all() else {position: task.at(position).test_labels for position in words}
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
        words=count_tested_words(task),
        folds=task.fold_count,
        example="" if task.real_text else sentences.texts[row],
        before_blank=before_blank,
        read_before_blank=condition_of.read_before_blank if condition_of else (),
    )


def _legible_words(words: dict[str, str]) -> dict[str, str]:
    return {position: legible(word, instead=f"[{position}]") for position, word in words.items()}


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


def in_order(names: Iterable[str], first: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: first.index(name) if name in first else len(first))


def shown_conditions(conditions: Iterable[str], appearance: Appearance) -> tuple[list[str], str]:
    """Return the conditions that a figure of behavior shows, in their order, and a note if it leaves any out."""
    names = in_order(dict.fromkeys(conditions), appearance.settings.condition_order)
    note = f"Only {MOST_CONDITIONS} of {len(names):,} conditions are shown: see behavior_conditions.tsv."
    return names[:MOST_CONDITIONS], note if len(names) > MOST_CONDITIONS else ""


def condition_label(condition: str, appearance: Appearance) -> str:
    """Name a condition in a figure of behavior. With spaces for its underscores, a long name can be wrapped."""
    return appearance.settings.condition_names.get(condition) or condition.replace("_", " ") or "none"


def describe_unscored(rows: pd.DataFrame, noun: str, encoder_names: dict[str, str]) -> str:
    """Count what each encoder has no score for. `rows` have its scored `sentences` and its `unscored` ones."""
    counts = [
        f"{row.unscored:,} of {count_range([row.sentences + row.unscored], noun)} for {encoder_names[row.encoder]}"
        for row in rows[rows.unscored > 0].itertuples()
    ]
    return f"Unscored, and left out: {'; '.join(counts)}. behavior.tsv says why." if counts else ""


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


def describe_probes(tasks: Sequence[TaskDisplay], probes: str = "probes") -> str:
    """Return a phrase such as "probes that predict the number of the target word (subject) from ..."."""
    wholes = [task.condition_of or task for task in tasks]
    features = join_distinct(FEATURE_NOUNS.get(task.predicted, task.predicted) for task in wholes)
    targets = [task.target for task in wholes if task.target]
    owner = f"the target word ({join_distinct(targets)})" if targets else "the sentence"
    return f"{probes} that predict the {features} of {owner} from each word's vector"


def what_is_covered(interval: str, rows: pd.DataFrame, has_folds: bool = False) -> str:
    """Return the clause that says what the intervals cover. One run says nothing of how runs vary."""
    if rows.runs.max() == 1:
        if interval == "runs":
            return "which have no width with one run"
        return "which with one run cover only the choice of test words"
    if interval == "runs" and has_folds:
        return "which show only how the runs differ by their fold and random start"
    if interval == "runs":
        return "which cover only the probe's random start"
    return "which cover the choice of test words and the probe's random start"


def describe_accuracies(rows: pd.DataFrame, tasks: Sequence[TaskDisplay], encoder_names: dict[str, str]) -> str:
    """Return a caption's opening: which probes, on which encoders, and from how many runs and sentences."""
    encoders = []
    for encoder, own in rows.groupby("encoder", sort=False):
        name, deepest = encoder_names[str(encoder)], own.layer.max()
        encoders.append(f"{name} (layer {deepest})" if deepest and own.layer.nunique() == 1 else name)
    probes = describe_probes(tasks, probe_name(rows.classifier.iloc[0], "probes"))
    text = f"Accuracy of {probes} in {join_distinct(encoders)}"
    if tasks[0].condition_of:
        noun = "conditions" if len(tasks) > 1 else "condition"
        text += f", for the {noun} {join_distinct(task.feature for task in tasks)}"
    return f"{text}. {describe_testing('accuracy', rows, tasks)}"


def describe_testing(noun: str, rows: pd.DataFrame, tasks: Sequence[TaskDisplay]) -> str:
    """Say on how many sentences, words, folds and runs each value rests. `noun` is such as "accuracy"."""
    text = f"Each {noun} is measured on {count_range(rows.sentences[rows.sentences > 0], 'test sentence')}"
    counts: dict[str, list[int]] = {}
    for count, name in (task.words for task in tasks):
        counts.setdefault(name, []).append(count)
    if all(map(all, counts.values())):
        text += f" ({' or '.join(count_range(own, name) for name, own in counts.items())} in all)"
    runs, folds = count_range(rows.runs, "run"), count_range([task.folds for task in tasks], "fold")
    if all(task.folds == 1 for task in tasks):
        return f"{text}, from {runs} on a single split."
    text += f", from {runs}. Each run is tested on one of {folds}."
    if any(task.folds > rows.runs.min() for task in tasks):
        text += " With fewer runs than folds, only some of the task's words are tested."
    return text


def describe_intervals(opening: str, rows: pd.DataFrame, tasks: Sequence[TaskDisplay]) -> str:
    """Say which intervals are drawn, and which are missing. `opening` is such as "Bands are"."""
    interval, sentences = rows.interval.iloc[0], []
    if rows.low.notna().any():
        covered = what_is_covered(interval, rows, has_folds=any(task.folds > 1 for task in tasks))
        sentences.append(f"{opening} 95% intervals over {interval}, {covered}.")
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


def describe_words(tasks: Sequence[TaskDisplay], encoder_names: dict[str, str]) -> str:
    """Explain the example words and the counts that label the positions."""
    sentences = []
    if any(tasks[0].positions.values()):
        example = f": \N{LEFT DOUBLE QUOTATION MARK}{tasks[0].example}\N{RIGHT DOUBLE QUOTATION MARK}"
        sentences.append(f"The words are those of one example sentence{example if tasks[0].example else '.'}")
    if unmasked := [title for name, title in encoder_names.items() if name in tasks[0].read_before_blank]:
        sentences.append(f"In {join_distinct(unmasked)}, the blank has no vector and is read at the word before it.")
    if all(task.sizes for task in tasks):
        sentences.append("n is the number of test sentences that have the word.")
    return paragraph(*sentences)
