"""The sentences that say what the language models predict, and which vectors they use for it."""

from collections.abc import Collection, Iterable, Iterator

import pandas as pd

from neighborprobe.analysis.intervention_tables import SMALLEST_SHARE
from neighborprobe.analysis.results import Results
from neighborprobe.analysis.task import Task
from neighborprobe.encoders.base import Context
from neighborprobe.report.tables import failed_rows
from neighborprobe.report.wording import (
    Finding,
    ReportedValue,
    counted,
    distinct,
    effect_with_interval,
    listed,
    part_of,
    quoted,
    spread,
)
from neighborprobe.storage.blanks import BLANK

# Cells are counted apart in these places. Only an effect at other words shows that the model takes the label from a
# neighbor.
TARGET, ANSWER, OTHER = "at the target", "where the answer is read", "at other words"
EFFECT_KEYS = ["task", "encoder", "layer", "position", "method"]
EFFECT_CAUTION = "Caution: a control failed, so do not trust these effects."


class ModelFindings:
    """The findings about the behavior of some encoders, and about what they use. Each public method gives one kind."""

    def __init__(self, results: Results, encoders: Collection[str], cautions: dict[str, str]) -> None:
        self.results, self.encoders, self.titles = results, encoders, results.config.encoder_titles
        self.probe_cautions, self.failed_controls = cautions, failed_rows(results, "intervention_controls")
        self.scores = self._measured_rows("behavior", "accuracy")
        self.scores_by_condition = self._measured_rows("behavior_conditions", "accuracy")
        use = self._measured_rows("use", "effect")
        self.cells = self._with_places(use[use.classifier == results.config.main_classifier])

    def behavior(self) -> Iterator[Finding]:
        """Say, for each task and model, how often it prefers the expected word."""
        for _, row in self.scores.iterrows():
            share = _preference(row)
            text = (
                f"{row.task}: {self.titles[row.encoder]} prefers the expected word in {share} of "
                f"{counted(share.sentences, 'test sentence')}"
            )
            if share.has_interval and not share.is_above:
                text += ", which is not shown to be above 50%"
            text += "."
            conditions = _rows_of(self.scores_by_condition, row.task, row.encoder)
            if conditions.accuracy.nunique() > 1:
                ranked = conditions.sort_values("accuracy", kind="stable")
                worst, best = ranked.iloc[0], ranked.iloc[-1]
                text += (
                    f" By condition, it runs from {_preference(worst)} in {quoted(worst.condition)} to "
                    f"{_preference(best)} in {quoted(best.condition)}."
                )
            yield Finding(row.task, text + self._note_on_intervals([row.task]))

    def behavior_by_encoder(self) -> Iterator[str]:
        """Sum up each model's behavior over the tasks."""
        for encoder, rows in self.scores.groupby("encoder", sort=False):
            shares = [_preference(row) for _, row in rows.iterrows()]
            unshown = [each.place for each in shares if not each.is_above]
            text = (
                f"{self.titles[encoder]} is shown to prefer the expected word in more than half of the test sentences "
                f"in {part_of(len(shares) - len(unshown), len(shares), 'task')}, {spread(shares, at='in')}."
            )
            if 0 < len(unshown) < len(shares):
                text += f" That is not shown in {listed(unshown, at_most=3, last='or')}."
            yield text + self._note_on_intervals(rows.task)

    def use(self) -> Iterator[Finding]:
        """Say, for each task and model, how many readable cells it uses, and where the effect is largest."""
        if self.cells.empty:
            return
        effects = self.results.tables["interventions"].set_index(EFFECT_KEYS)
        score_name = self.results.config.interventions.score_name
        for (task, encoder), cells in self.cells.groupby(["task", "encoder"], sort=False):
            text = f"{task}, {self.titles[encoder]}, by the intervention {quoted(cells.method.iloc[0])}: {_used(cells)}"
            # In the last layer, a swap where the answer is read has a full effect by construction.
            for place in (TARGET, OTHER):
                if len(own := cells[cells.place == place]):
                    best = own.loc[own.effect.idxmax()]
                    row = effects.loc[tuple(best[EFFECT_KEYS])]
                    effect = effect_with_interval(row.effect, row.ci_low, row.ci_high, score_name)
                    text += (
                        f" The largest effect {place} is {effect}, at {quoted(best.position)} in layer {best.layer}."
                    )
            yield Finding(task, " ".join([text + self._note_on_intervals([task]), *self.cautions(task, [encoder])]))

    def use_by_encoder(self) -> Iterator[str]:
        """Sum up each model's use over the tasks that passed their checks and have a verdict."""
        for encoder, cells in self.cells.groupby("encoder", sort=False):
            kept = _with_verdict(cells[~cells.task.isin(self.probe_cautions)])
            tasks = distinct(kept.task)
            text = f"{self.titles[encoder]}, by the intervention {quoted(cells.method.iloc[0])}"
            if tasks:
                text += f", over {counted(len(tasks), 'task')}"
            text += f": {_used(kept)}"
            if left_out := [task for task in distinct(cells.task) if task not in tasks]:
                text += f" Left out, for a failed check or for lack of a verdict: {listed(left_out, at_most=3)}."
            yield text + self._note_on_intervals(tasks)

    def in_brief(self, task: str, labels: dict[str, str]) -> Iterator[str]:
        """Set the behavior and use of a series' ends side by side. `labels` has the name for each of those encoders."""
        shares, verdicts = [], []
        for encoder, label in labels.items():
            shares += [f"{_preference(row)} for {label}" for _, row in _rows_of(self.scores, task, encoder).iterrows()]
            cells = _rows_of(self.cells, task, encoder)
            if cells.empty:
                continue
            used, readable = _count_used(cells)
            if _with_verdict(cells).empty:
                verdicts.append(f"cannot be judged for {label}")
            elif not readable:
                verdicts.append(f"has no readable cell to go by for {label}")
            else:
                verdicts.append(f"is shown in {part_of(used, readable, 'readable cell')} for {label}")
        if shares:
            text = f"The share of test sentences in which the expected word is preferred is {listed(shares)}."
            yield text + self._note_on_intervals([task])
        if verdicts:
            yield f"Use {', and '.join(verdicts)}."

    def cautions(self, task: str, encoders: Iterable[str]) -> list[str]:
        """Return the cautions that failed checks put on a finding about these encoders' effects."""
        cautions = []
        if any(len(_rows_of(self.failed_controls, task, encoder)) for encoder in encoders):
            cautions.append(EFFECT_CAUTION)
        if task in self.probe_cautions:
            cautions.append(self.probe_cautions[task])
        return cautions

    def _note_on_intervals(self, tasks: Iterable[str]) -> str:
        if without := [name for name in distinct(tasks) if not self.results.task(name).has_targets]:
            return f" With no target word named, intervals are not over words in {listed(without, at_most=3)}."
        return ""

    def _with_places(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Give each cell its `place`: at the target, where the answer is read, or at another word."""
        places = pd.Series(OTHER, cells.index)
        for (task, encoder), own in cells.groupby(["task", "encoder"]):
            answering = answer_positions(self.results.task(task), self.results.contexts[encoder])
            places[own.index[own.position.isin(answering)]] = ANSWER
            places[own.index[own.position == self.results.config.target(task)]] = TARGET
        return cells.assign(place=places)

    def _measured_rows(self, name: str, column: str) -> pd.DataFrame:
        """Return the encoders' rows that have a value in a column. There are none if the study lacks the table."""
        table = self.results.tables.get(name, pd.DataFrame(columns=["task", "encoder", "classifier", column]))
        return table[table.encoder.isin(self.encoders)].dropna(subset=column)


def answer_positions(task: Task, context: Context) -> set[str]:
    """Return the positions where the answer is read: the blank, and for a left-to-right model the word before it."""
    sentences, positions = task.sentences, set()
    for row in task.in_test.nonzero()[0].tolist():
        before_blank = sentences.texts[row].partition(BLANK)[0]
        for position, (start, end) in zip(sentences.positions, sentences.probed_spans(row), strict=True):
            is_blank = start <= len(before_blank) < end
            is_word_before = start < end == len(before_blank.rstrip())
            if is_blank or (context == "left" and is_word_before):
                positions.add(position)
    return positions


def _rows_of(table: pd.DataFrame, task: str, encoder: str) -> pd.DataFrame:
    return table[(table.task == task) & (table.encoder == encoder)]


def _preference(row: pd.Series) -> ReportedValue:
    """Return the share of sentences in which a model prefers the expected word."""
    return ReportedValue(row.accuracy, row.ci_low, row.ci_high, int(row.sentences), chance=50, place=row.task)


def _with_verdict(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.dropna(subset=["used", "readable"])


def _count_used(cells: pd.DataFrame) -> tuple[int, int]:
    """Return how many readable cells are used, and how many readable cells have a verdict."""
    judged = _with_verdict(cells)
    readable = judged[judged.readable.astype(bool)]
    return int(readable.used.sum()), len(readable)


def _used(cells: pd.DataFrame) -> str:
    if _with_verdict(cells).empty:
        return "use cannot be judged."
    used, readable = _count_used(cells)
    if not readable:
        return "no cell (layer by word) is shown to be readable."
    share = part_of(used, readable, "cell| (layer by word) in which a probe reads the label")
    text = f"the model is shown to use {share}"
    counts = {place: _count_used(cells[cells.place == place]) for place in (TARGET, ANSWER, OTHER)}
    parts = [f"{count:,} of {total:,} {place}" for place, (count, total) in counts.items() if total]
    if len(parts) > 1:
        text += f": {listed(parts)}"
    return f"{text}. Use means an effect above zero and at least {SMALLEST_SHARE:.0%} of a full one."
