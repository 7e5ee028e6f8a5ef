"""The sentences that say what the probes found."""

from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from neighborprobe.analysis.results import CELL, Results
from neighborprobe.report.tables import with_sizes
from neighborprobe.report.tasks import quoted_feature
from neighborprobe.report.wording import (
    Finding,
    ReportedValue,
    counted,
    distinct,
    highest,
    listed,
    part_of,
    plural,
    quoted,
    spread,
)

GAIN = "the gain over the context-free baseline"
# The columns that the findings read. A table that lacks one gets it empty.
COLUMNS = [*CELL, "accuracy", "word_ci_low", "word_ci_high", "gain", "gain_ci_low", "gain_ci_high"]


class ProbeFindings:
    """The findings about the probes of some encoders. Each public method gives one kind.

    A headline is about the main classifier and the deepest layer. Both are fixed beforehand, so that it is not the
    best of many cells. `cautions` has the sentence that follows each finding about a task that failed a check.
    """

    def __init__(self, results: Results, encoders: Collection[str], cautions: dict[str, str]) -> None:
        self.results, self.config, self.encoders, self.cautions = results, results.config, encoders, cautions
        summary = self._read_cells("summary")
        self.cells, self.other_classifiers = summary[summary.is_main], summary[~summary.is_main]
        self.deepest = _deepest(self.cells, "task", "encoder")

    def headlines(self) -> Iterator[Finding]:
        """Say, for each task and encoder, at which words the label can be read."""
        for (task, encoder), cells in self.deepest.items():
            yield self._finding(cells, self._headline(task, encoder))

    def by_encoder(self) -> Iterator[str]:
        """Sum up the headlines over the tasks that passed their checks, for a study that has too many."""
        for encoder, context in self.results.contexts.items():
            by_task = [cells for (_, own), cells in self.deepest.items() if own == encoder]
            if not by_task:
                continue
            title, cells = self.config.encoder_titles[encoder], pd.concat(by_task)
            cells = cells[cells.is_other & ~cells.task.isin(self.cautions)]
            for by_gain, own in cells.groupby("by_gain"):
                tasks = counted(own.task.nunique(), "task")
                if by_gain:
                    tasks += " without matched pairs"
                text = _verdict(_values(own, place="'{position}' in {task}"), self._noun(own), names_the_rest=False)
                yield f"{title}, layer {own.layer.iloc[0]}, over {tasks}: {text}"
            if cells.empty and context == "none":
                yield f"{title} sees no context, so it says only what a word's own form gives away."
        if self.cautions:
            yield f"These counts leave out the tasks that failed a check: {listed(self.cautions, at_most=5)}."

    def in_brief(self, task: str, encoder: str) -> str:
        """Shorten a headline to its count and its highest value, for a finding about a series."""
        cells = self.deepest[task, encoder]
        layer, others = cells.layer.iloc[0], cells[cells.is_other]
        if others.empty:
            return f"layer {layer}, {self._headline(task, encoder)}"
        values = _values(others)
        (measure, floor), peak = _measure_and_floor(values), highest(values)
        places = part_of(sum(each.is_above for each in values), len(values), self._noun(others))
        return f"layer {layer}, {measure} is shown to be above {floor} at {places}, and reaches {peak} at {peak.place}."

    def gains(self) -> Iterator[Finding]:
        """Give the gain in tasks with matched pairs. Without them, the gain is the headline."""
        for (task, _), cells in self.deepest.items():
            cells = cells[cells.is_other].dropna(subset="gain")
            if len(cells) and not self.results.task(task).real_text:
                yield self._finding(cells, _verdict(_values(cells, "gain"), self._noun(cells)))

    def layers(self) -> Iterator[Finding]:
        """Say in which layer the result peaks, and in which it is first shown."""
        for (task, encoder), cells in self.cells.groupby(["task", "encoder"], sort=False):
            cells = cells[cells.is_other]
            if cells.layer.nunique() < 2:
                continue
            values = _values(cells, place="'{position}' in layer {layer}")
            (measure, floor), peak = _measure_and_floor(values), highest(values)
            text = (
                f"{task}, {self.config.encoder_titles[encoder]}: over {cells.layer.nunique()} layers, {measure} at the "
                f"{plural(self._noun(cells))} peaks with {peak} at {peak.place}"
            )
            if ties := sum(each.value == peak.value for each in values) - 1:
                text += f", and is as high in {counted(ties, 'more cell')}"
            text += "."
            if shown := [layer for layer, each in zip(cells.layer, values, strict=True) if each.is_above]:
                text += f" The lowest probed layer in which it is shown to be above {floor} is {min(shown)}."
            yield Finding(task, self._with_caution(text, task))

    def classifiers(self) -> Iterator[Finding]:
        """Give the verdict of each classifier other than the main one."""
        for (_, _, name), cells in _deepest(self.other_classifiers, "task", "encoder", "classifier").items():
            if cells.is_other.any():
                yield self._finding(cells, f"with the {name} probe, {self._task_verdict(cells[cells.is_other])}")

    def conditions(self) -> Iterator[Finding]:
        """Name the word at which the conditions' accuracies are furthest apart."""
        conditions = self._read_cells("conditions")
        for cells in _deepest(conditions[conditions.is_main], "task", "encoder").values():
            by_position = [own for _, own in cells[cells.is_other].groupby("position", sort=False) if len(own) > 1]
            if not by_position:
                continue
            widest = max(by_position, key=lambda own: own.accuracy.max() - own.accuracy.min())
            if widest.accuracy.nunique() == 1:
                text = f"the conditions have the same accuracy at the {plural(self._noun(widest))}."
            else:
                worst, *_, best = _values(widest.sort_values("accuracy", kind="stable"), "accuracy", "'{condition}'")
                text = (
                    f"the conditions' accuracies are furthest apart at {quoted(widest.position.iloc[0])}, "
                    f"from {worst} in {worst.place} to {best} in {best.place}. "
                    "Only a comparison can show that they differ."
                )
            yield self._finding(widest, text)

    def transfers(self) -> Iterator[Finding]:
        """Say how the probes of one task do on another."""
        if "transfer" not in self.results.tables:
            return
        # The test against chance is about a task's own probes.
        transfer = self._read_cells("transfer").assign(fails_chance_test=False)
        for (source, task, _), cells in _deepest(transfer[transfer.is_main], "trained_on", "task", "encoder").items():
            noun = "probed word"
            if cells.is_other.any():
                cells, noun = cells[cells.is_other], self._noun(cells)
            text = _verdict(_values(cells), noun)
            if self.results.task(task).real_text and not cells.by_gain.iloc[0]:
                text += " Without matched pairs that is no evidence of context."
            if drops := _values(cells.dropna(subset="drop"), "drop"):
                largest = highest(drops)
                text += f" The largest drop from their accuracy on {source} is {largest} at {largest.place}."
            finding = self._finding(cells, f"with the probes of {source}, {text}")
            yield Finding(task, self._with_caution(finding.text, source))

    def _headline(self, name: str, encoder: str) -> str:
        cells = self.deepest[name, encoder]
        task, others = self.results.task(name), cells[cells.is_other]
        if task.real_text and not cells.by_gain.iloc[0]:
            found = spread(_values(cells, "accuracy"), with_chance=True)
            return f"there is no gain, so accuracy may show only what the words' own forms give away, {found}."
        parts = []
        if len(others):
            parts.append(self._task_verdict(others))
        elif self.results.blind_positions(name, encoder):
            parts.append("the other words cannot see the target.")
        elif task.revealing_positions:
            parts.append("no other word counts.")
        if len(target := cells[cells.position == self.config.target(name)]):
            (accuracy,) = _values(target, "accuracy")
            text = f"accuracy is {accuracy}"
            if task.real_text:
                text = f"the gain is {_values(target)[0]}, and {text}"
            if task.real_text or others.empty:
                text += f", against a chance of {accuracy.chance_text}"
            parts.append(f"At the target, {accuracy.place}, {text}.")
        if len(task.revealing_positions) > 1 and not task.real_text:
            revealing = listed(map(quoted, task.revealing_positions[1:]))
            parts.append(f"Words whose own form may give the label away are left out: {revealing}.")
        return " ".join(parts)

    def _task_verdict(self, cells: pd.DataFrame) -> str:
        return _verdict(_values(cells), self._noun(cells), quoted_feature(self.config, cells.task.iloc[0]))

    def _noun(self, cells: pd.DataFrame) -> str:
        """Name the words that count, for some cells of one encoder."""
        tasks, encoder = self.results.tasks(distinct(cells.task)), cells.encoder.iloc[0]
        if not all(task.revealing_positions for task in tasks.values()):
            return "probed word"
        if any(not task.real_text and self.results.blind_positions(name, encoder) for name, task in tasks.items()):
            return "other word| that can see the target"
        return "other word"

    def _finding(self, cells: pd.DataFrame, text: str) -> Finding:
        """Put the cells' task, encoder and layer before a text, and the task's caution after it."""
        cell = cells.iloc[0]
        text = f"{cell.task}, {self.config.encoder_titles[cell.encoder]}, layer {cell.layer}: {text}"
        return Finding(cell.task, self._with_caution(text, cell.task))

    def _with_caution(self, text: str, task: str) -> str:
        return f"{text} {self.cautions[task]}" if task in self.cautions else text

    def _read_cells(self, name: str) -> pd.DataFrame:
        """Return the encoders' measured rows of a table of accuracies, with their sizes and these flags.

        is_main: The cell is of the main classifier.
        by_gain: It is judged by its gain.
        is_other: It is at a word that can owe the label to context and to nothing else.
        fails_chance_test: The corrected test does not put it above chance.
        """
        table = self.results.tables.get(name, pd.DataFrame())
        table = table.reindex(columns=distinct([*table, *COLUMNS]))
        cells = with_sizes(self.results, table[table.encoder.isin(self.encoders)].dropna(subset="accuracy"))
        cells["is_main"] = cells.classifier == self.config.main_classifier
        cells = cells.assign(by_gain=False, is_other=False, fails_chance_test=False)
        for (task, encoder), own in cells.groupby(["task", "encoder"]):
            if self.results.task(task).real_text:
                cells.loc[own.index, "by_gain"] = own.gain.notna()
                cells.loc[own.index, "is_other"] = own.gain.notna() & (own.position != self.config.target(task))
            else:
                left_out = [*self.results.task(task).revealing_positions, *self.results.blind_positions(task, encoder)]
                cells.loc[own.index, "is_other"] = ~own.position.isin(left_out)
        if "chance" in self.results.tables:
            tested = self.results.tables["chance"].set_index(list(CELL))
            failed = tested.index[tested.above_chance.eq(False)]
            cells["fails_chance_test"] = cells.set_index(list(CELL)).index.isin(failed)
        return cells


def _verdict(
    values: Sequence[ReportedValue], noun: str, feature: str | None = None, names_the_rest: bool = True
) -> str:
    """Say where accuracy is above chance, or a gain above zero. A wide interval never shows that nothing is there.

    `noun` names the values' places, such as "other word". `names_the_rest` lists those where it is not shown.
    """
    (measure, floor), chances = _measure_and_floor(values), distinct(each.chance_text for each in values)
    is_accuracy = measure != GAIN
    with_chance = is_accuracy and len(chances) > 1
    if is_accuracy and feature:
        measure += f" for {feature}"
    if is_accuracy and not with_chance:
        floor += f" ({chances[0]})"

    judged = [each for each in values if each.has_interval]
    if not judged:
        return (
            f"{measure} was measured at {counted(len(values), noun)}, {spread(values, with_chance)}. "
            f"Without an interval over words it is not judged against {floor}."
        )
    if above := [each for each in judged if each.is_above]:
        text = f"{measure} is above {floor} at {part_of(len(above), len(judged), noun)}, {spread(above, with_chance)}."
        if names_the_rest and (rest := [each.place for each in judged if not each.is_above]):
            text += f" That is not shown at {listed(rest, at_most=3, last='or')}."
    elif len(judged) == 1:
        text = f"{measure} is not shown to be above {floor} at {part_of(1, 1, noun)}, {spread(judged, with_chance)}."
    else:
        text = (
            f"{measure} is not shown to be above {floor} at any of the {counted(len(judged), noun)}, "
            f"{spread([highest(judged)], with_chance)} the highest."
        )
    if not is_accuracy and (below := [each.place for each in judged if each.is_below]):
        text += f" It is below zero at {listed(below, at_most=3)}."
    if unjudged := [each.place for each in values if not each.has_interval]:
        text += f" There is no interval over words at {listed(unjudged, at_most=3)}."
    return text


def _deepest(cells: pd.DataFrame, *keys: str) -> dict[tuple[str, ...], pd.DataFrame]:
    """Group cells by some columns, and keep the deepest layer of each group."""
    return {key: own[own.layer == own.layer.max()] for key, own in cells.groupby(list(keys), sort=False)}


def _measure_and_floor(values: Sequence[ReportedValue]) -> tuple[str, str]:
    """Name what these values are, and what they are judged against."""
    return (GAIN, "zero") if values[0].chance is None else ("accuracy", "chance")


def _values(cells: pd.DataFrame, column: str | None = None, place: str = "'{position}'") -> list[ReportedValue]:
    """Return a column with its intervals, by default the one that each cell is judged by. The cell fills `place`."""
    values = []
    for cell in cells.to_dict("records"):
        name = column or ("gain" if cell["by_gain"] else "accuracy")
        if name == "accuracy":
            interval, chance, fails = "word_ci", cell["chance"], cell["fails_chance_test"]
        else:
            interval, chance, fails = f"{name}_ci", None, False
        low, high = cell[f"{interval}_low"], cell[f"{interval}_high"]
        values.append(ReportedValue(cell[name], low, high, cell["sentences"], chance, place.format_map(cell), fails))
    return values
