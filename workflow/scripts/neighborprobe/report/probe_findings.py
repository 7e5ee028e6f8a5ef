"""The sentences that say what the probes found. They only read the tables' `above_chance` and `has_gain`."""

from collections.abc import Collection, Iterator

import pandas as pd

from neighborprobe.analysis.results import CELL, Results
from neighborprobe.figures.words import probe_name
from neighborprobe.report.names import WordNames, encoder_name, label_name, task_titles
from neighborprobe.report.tables import with_sizes
from neighborprobe.report.wording import counted, distinct, layers, quoted, span

# The columns that the findings read. A table that lacks one gets it empty.
COLUMNS = [*CELL, "accuracy", "above_chance", "gain", "has_gain", "trained_on"]


class ProbeFindings:
    """The findings about probes. Unless they name another, they are of the main classifier.

    A task with matched pairs goes by its accuracy, and one without by its gain over the context-free baseline.
    """

    def __init__(self, results: Results) -> None:
        self.results, self.config = results, results.config
        self.tables = {name: self._read(name) for name in ("summary", "transfer")}

    def headline(self, task: str, encoder: str) -> str:
        """Say at which words and layers a probe reads a task's label. It is empty if the task is not probed."""
        cells = self._cells("summary", task, encoder)
        probe = f"the {probe_name(self.config.main_classifier)}" if len(self.config.classifiers) > 1 else "a probe"
        return self._describe(cells, probe) if len(cells) else ""

    def details(self, task: str, encoder: str) -> Iterator[str]:
        """Yield the findings for a task's own section, after its headline."""
        cells = self._cells("summary", task, encoder)
        if cells.gain.notna().any() and not self.results.task(task).real_text:
            yield self._gain(cells)
        for classifier in self.config.classifiers:
            own = self._cells("summary", task, encoder, classifier)
            if len(own) and classifier != self.config.main_classifier:
                yield self._describe(own, f"the {probe_name(classifier)}")

    def transfers(self, task: str, encoder: str) -> Iterator[str]:
        """Say how the probes of other tasks do on this one."""
        for source, cells in self._cells("transfer", task, encoder).groupby("trained_on", sort=False):
            text = self._describe(cells, f"a probe that was trained on {quoted(task_titles(self.results)[source])}")
            if (drops := cells["drop"].dropna()).size:
                text += f" Against its own task, its accuracy changes by {span(-drops, ' points')}."
            yield text

    def alike(self, encoder: str, tasks: Collection[str]) -> list[list[str]]:
        """Group the tasks that one sentence can sum up: those of real text, of identity, and the others."""
        groups: dict[tuple[bool, bool], list[str]] = {}
        for name in tasks:
            if len(self._other_words(self._cells("summary", name, encoder))):
                groups.setdefault(self._kind(name), []).append(name)
        return list(groups.values())

    def sum_up(self, encoder: str, tasks: list[str]) -> str:
        """Sum up a group of tasks at the words that can owe the label to nothing but context, in the deepest layer."""
        parts = [self._other_words(self._cells("summary", task, encoder)) for task in tasks]
        cells, first = pd.concat(own[own.layer == own.layer.max()] for own in parts), self.results.task(tasks[0])
        shown = cells[(cells.has_gain if first.real_text else cells.above_chance).eq(True)]
        probe, is_all = f"a probe on {self._place(cells)}", len(shown) == len(cells)
        amount, noun = ("every", "position") if is_all else (f"{len(shown):,} of {len(cells):,}", "positions")
        if first.real_text:
            opening = f"Across {len(tasks)} tasks without minimal pairs, context"
            if shown.empty:
                return f"{opening} is not shown to help {probe} at any position besides the target."
            return f"{opening} helps {probe} at {amount} {noun} besides the target, by {span(shown.gain, ' points')}."
        opening, seeing = f"Across {len(tasks)} tasks, {probe}", "that can see the target word"
        neighbors = "every neighbor" if is_all else f"{amount} neighbors"
        label = "the target's identity" if first.has_targets and first.is_identity else "the label"
        if shown.empty:
            return f"{opening} is not shown to predict {label} above chance at any neighbor {seeing}."
        text = (
            f"{opening} predicts {label} above chance at {neighbors} {seeing}, with {span(shown.accuracy)} "
            f"accuracy (chance is {span(shown.chance)})."
        )
        alike = [task for task in self.config.probed_tasks if self._kind(task) == self._kind(tasks[0])]
        probed = [self._cells("summary", task, encoder) for task in alike]
        if unseen := sum(not own.empty and self._other_words(own).empty for own in probed):
            text += f" That leaves out {counted(unseen, 'task')} where no other word can see the target."
        return text

    def _kind(self, name: str) -> tuple[bool, bool]:
        """Return whether a task is of real text, and whether it is one of identity."""
        task = self.results.task(name)
        return task.real_text, task.has_targets and task.is_identity and not task.real_text

    def _describe(self, cells: pd.DataFrame, probe: str) -> str:
        """Describe the cells of one task, encoder and kind of probe."""
        task, encoder = cells.task.iloc[0], cells.encoder.iloc[0]
        if not self.results.task(task).real_text:
            return self._accuracy(cells, probe)
        if cells.gain.notna().any():
            return self._gain(cells, probe)
        return (
            f"In {encoder_name(self.results, encoder)}, {probe} predicts {label_name(self.results, task)} with "
            f"{span(cells.accuracy)} accuracy. Without minimal pairs, the words' own forms may give that much away."
        )

    def _accuracy(self, cells: pd.DataFrame, probe: str) -> str:
        task, encoder = cells.task.iloc[0], cells.encoder.iloc[0]
        names, label = WordNames(self.results, task, encoder), label_name(self.results, task)
        opening, shown = f"In {self._place(cells)}, {probe}", cells[cells.above_chance.eq(True)]
        chance = f"chance is {span(cells.chance)}"
        if cells.above_chance.isna().all():
            return (
                f"{opening} predicts {label} with {span(cells.accuracy)} accuracy ({chance}). Without a confidence "
                "interval, that is not judged against chance."
            )
        if shown.empty:
            return (
                f"{opening} is not shown to predict {label} above chance at any word: accuracy is "
                f"{span(cells.accuracy)}, and {chance}."
            )
        text = (
            f"{opening} predicts {label} above chance {names.pattern(shown, cells)}, with {span(shown.accuracy)} "
            f"accuracy ({chance})."
        )
        rest = [position for position in distinct(cells.position) if position not in set(shown.position)]
        blind = self.results.blind_positions(task, encoder)
        if unshown := [position for position in rest if position not in blind]:
            text += f" That is not shown at {names.listed(unshown, 'or')}."
        if len(unshown) < len(rest):
            unseeing = "Without context, other" if self.results.contexts[encoder] == "none" else "Earlier"
            text += f" {unseeing} words cannot see {names.listed([str(self.config.target(task))])}."
        revealing = self.results.task(task).revealing_positions[1:]
        if revealing := [position for position in revealing if position in set(shown.position)]:
            text += f" The form of {names.listed(revealing)} may itself give the label away."
        return text

    def _gain(self, cells: pd.DataFrame, probe: str = "a probe") -> str:
        task, encoder = cells.task.iloc[0], cells.encoder.iloc[0]
        names, shown = WordNames(self.results, task, encoder), cells[cells.has_gain.eq(True)]
        what = f"{probe} predict {label_name(self.results, task)}"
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
