"""The sentences that say what the probes found. They only read the tables' `above_chance` and `has_gain`."""

from collections.abc import Collection, Iterator

import pandas as pd

from neighborprobe.analysis.results import CELL, Results
from neighborprobe.report.names import WordNames, condition_name, encoder_name, label_name, task_titles
from neighborprobe.report.tables import with_sizes
from neighborprobe.report.wording import counted, distinct, layers, listed, part_of, quoted, span, with_interval

# The columns that the findings read. A table that lacks one gets it empty.
COLUMNS = [*CELL, "accuracy", "word_ci_low", "word_ci_high", "above_chance", "gain", "has_gain", "trained_on"]


class ProbeFindings:
    """The findings about probes. Unless they name another, they are of the main classifier.

    A task with matched pairs goes by its accuracy, and one without by its gain over the context-free baseline.
    """

    def __init__(self, results: Results) -> None:
        self.results, self.config = results, results.config
        self.tables = {name: self._read(name) for name in ("summary", "conditions", "transfer")}

    def headline(self, task: str, encoder: str) -> str:
        """Say at which words and layers a probe reads a task's label. It is empty if the task is not probed."""
        cells = self._cells("summary", task, encoder)
        return self._describe(cells, "a probe") if len(cells) else ""

    def details(self, task: str, encoder: str) -> Iterator[str]:
        """Yield the findings for a task's own section, after its headline."""
        cells = self._cells("summary", task, encoder)
        if cells.gain.notna().any() and not self.results.task(task).real_text:
            yield self._gain(cells)
        for classifier in self.config.classifiers:
            own = self._cells("summary", task, encoder, classifier)
            if len(own) and classifier != self.config.main_classifier:
                yield self._describe(own, f"the {classifier} probe")
        yield from self._conditions(self._cells("conditions", task, encoder))

    def transfers(self, task: str, encoder: str) -> Iterator[str]:
        """Say how the probes of other tasks do on this one."""
        for source, cells in self._cells("transfer", task, encoder).groupby("trained_on", sort=False):
            text = self._describe(cells, f"a probe that was trained on {quoted(task_titles(self.results)[source])}")
            if (drops := cells["drop"].dropna()).size:
                text += f" Against its own task, its accuracy changes by {span(-drops, ' points')}."
            yield text

    def overview(self, encoder: str, tasks: Collection[str]) -> Iterator[str]:
        """Sum up some tasks at the words that can owe the label to nothing but context, in the deepest layer."""
        parts = [cells for task in tasks if len(cells := self._other_words(self._cells("summary", task, encoder)))]
        by_kind: dict[str, list[pd.DataFrame]] = {}
        for cells in parts:
            task = self.results.task(cells.task.iloc[0])
            kind = "identity" if task.has_targets and task.is_identity else "label"
            by_kind.setdefault("gain" if task.real_text else kind, []).append(cells[cells.layer == cells.layer.max()])
        for kind, own in by_kind.items():
            yield self._sum_of_gains(pd.concat(own)) if kind == "gain" else self._sum_of_accuracies(pd.concat(own))

    def _sum_of_accuracies(self, cells: pd.DataFrame) -> str:
        shown, opening = cells[cells.above_chance.eq(True)], f"{self._scope(cells)}, a probe on {self._place(cells)}"
        task = self.results.task(cells.task.iloc[0])
        label = "the target's identity" if task.has_targets and task.is_identity else "the feature"
        if shown.empty:
            return f"{opening} is not shown to read {label} at any other word that can see the target."
        return (
            f"{opening} reads {label} at {part_of(len(shown), len(cells), 'other word')} that can see the target, "
            f"with {span(shown.accuracy)} accuracy (chance is {span(shown.chance)}).{_rest(shown, cells)}"
        )

    def _sum_of_gains(self, cells: pd.DataFrame) -> str:
        shown, probe = cells[cells.has_gain.eq(True)], f"a probe on {self._place(cells)}"
        opening = f"{self._scope(cells)}, without matched pairs, context"
        if shown.empty:
            return f"{opening} is not shown to help {probe} at any word besides the target."
        return (
            f"{opening} helps {probe} at {part_of(len(shown), len(cells), 'word')} besides the target, "
            f"by {span(shown.gain, ' points')}.{_rest(shown, cells)}"
        )

    def _scope(self, cells: pd.DataFrame) -> str:
        """Open a sum with the number of its tasks, or with the title of its only one."""
        if cells.task.nunique() > 1:
            return f"Across {counted(cells.task.nunique(), 'task')}"
        return f"In {quoted(task_titles(self.results)[cells.task.iloc[0]])}"

    def _describe(self, cells: pd.DataFrame, probe: str) -> str:
        """Describe the cells of one task, encoder and kind of probe."""
        task, encoder = cells.task.iloc[0], cells.encoder.iloc[0]
        if not self.results.task(task).real_text:
            return self._accuracy(cells, probe)
        if cells.gain.notna().any():
            return self._gain(cells, probe)
        return (
            f"In {encoder_name(self.results, encoder)}, {probe} tells {label_name(self.results, task)} with "
            f"{span(cells.accuracy)} accuracy. Without matched pairs, the words' own forms may give that much away."
        )

    def _accuracy(self, cells: pd.DataFrame, probe: str) -> str:
        task, encoder = cells.task.iloc[0], cells.encoder.iloc[0]
        names, label = WordNames(self.results, task, encoder), label_name(self.results, task)
        opening, shown = f"In {self._place(cells)}, {probe}", cells[cells.above_chance.eq(True)]
        chance = f"chance is {span(cells.chance)}"
        if cells.above_chance.isna().all():
            return (
                f"{opening} tells {label} with {span(cells.accuracy)} accuracy ({chance}). Without an interval over "
                "words, that is not judged against chance."
            )
        if shown.empty:
            return (
                f"{opening} is not shown to read {label} at any word: accuracy is {span(cells.accuracy)}, and {chance}."
            )
        text = (
            f"{opening} reads {label} {names.pattern(shown, cells)}, with {span(shown.accuracy)} accuracy ({chance})."
        )
        rest = [position for position in distinct(cells.position) if position not in set(shown.position)]
        blind = self.results.blind_positions(task, encoder)
        if unshown := [position for position in rest if position not in blind]:
            text += f" That is not shown at {names.listed(unshown, 'or')}."
        if len(unshown) < len(rest):
            unseeing = "Other" if self.results.contexts[encoder] == "none" else "Earlier"
            text += f" {unseeing} words cannot see {names.listed([str(self.config.target(task))])}."
        revealing = self.results.task(task).revealing_positions[1:]
        if revealing := [position for position in revealing if position in set(shown.position)]:
            text += f" The form of {names.listed(revealing)} may itself give the label away."
        return text

    def _gain(self, cells: pd.DataFrame, probe: str = "a probe") -> str:
        task, encoder = cells.task.iloc[0], cells.encoder.iloc[0]
        names, shown = WordNames(self.results, task, encoder), cells[cells.has_gain.eq(True)]
        what = f"{probe} read {label_name(self.results, task)}"
        at_mask = " At the blank, the word before it stands for the word alone." if names.masks else ""
        if shown.empty:
            return (
                f"In {self._place(cells)}, context is not shown to help {what} at any word: its accuracy differs by "
                f"{span(cells.gain.dropna(), ' points')} from that on the word alone.{at_mask}"
            )
        text = (
            f"In {self._place(cells)}, context helps {what} at {names.listed(distinct(shown.position))}. It adds "
            f"{span(shown.gain, ' points')} to the accuracy on the word alone"
        )
        if cells.layer.nunique() > 1:
            text += f", in {'one or more of ' if shown.layer.nunique() > 1 else ''}{layers(shown.layer)}"
        text += "."
        if rest := [position for position in distinct(cells.position) if position not in set(shown.position)]:
            text += f" No gain is shown at {names.listed(rest, 'or')}."
        return text + at_mask

    def _conditions(self, cells: pd.DataFrame) -> Iterator[str]:
        """Name the word at which the conditions' accuracies are furthest apart, in the deepest layer."""
        cells = self._other_words(cells[cells.layer == cells.layer.max()])
        if not (by_word := [own for _, own in cells.groupby("position", sort=False) if len(own) > 1]):
            return
        widest = max(by_word, key=lambda own: own.accuracy.max() - own.accuracy.min()).sort_values("accuracy")
        if widest.accuracy.nunique() == 1:
            yield f"In {self._place(widest)}, the conditions have the same accuracy at the other words."
            return
        ends = [
            f"{with_interval(row.accuracy, row.word_ci_low, row.word_ci_high)} for "
            f"{condition_name(self.results, row.condition)}"
            for row in widest.iloc[[0, -1]].itertuples()
        ]
        word = WordNames(self.results, *widest[["task", "encoder"]].iloc[0]).listed([widest.position.iloc[0]])
        yield (
            f"In {self._place(widest)}, the conditions are furthest apart at {word}: {listed(ends)}. "
            "Only a comparison can show that they differ."
        )

    def _place(self, cells: pd.DataFrame) -> str:
        """Name the cells' encoder, with their layer if they have only one and it is not the embedding layer."""
        name, layer = encoder_name(self.results, cells.encoder.iloc[0]), cells.layer.max()
        return f"layer {layer} of {name}" if layer and cells.layer.nunique() == 1 else name

    def _other_words(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Keep the cells that can owe the label to context, and to nothing else."""
        if cells.empty:
            return cells
        name, encoder = cells.task.iloc[0], cells.encoder.iloc[0]
        if (task := self.results.task(name)).real_text:
            return cells[cells.gain.notna() & (cells.position != self.config.target(name))]
        return cells[~cells.position.isin([*task.revealing_positions, *self.results.blind_positions(name, encoder)])]

    def _cells(self, table: str, task: str, encoder: str, classifier: str | None = None) -> pd.DataFrame:
        """Return the measured cells of one kind of probe. A word that two positions share counts once."""
        rows = self.tables[table]
        classifier = classifier or self.config.main_classifier
        rows = rows[(rows.task == task) & (rows.encoder == encoder) & (rows.classifier == classifier)]
        return rows[rows.position.isin(WordNames(self.results, task, encoder).positions)] if len(rows) else rows

    def _read(self, name: str) -> pd.DataFrame:
        table = self.results.tables.get(name, pd.DataFrame())
        return with_sizes(self.results, table.reindex(columns=distinct([*table, *COLUMNS])).dropna(subset="accuracy"))


def _rest(shown: pd.DataFrame, cells: pd.DataFrame) -> str:
    return " At the rest, that is not shown." if len(shown) < len(cells) else ""
