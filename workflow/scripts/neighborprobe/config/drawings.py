"""Which figures a study has, which files each one is, and what it is drawn from. A dry run imports this."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from neighborprobe.config import PAPER_FIGURES
from neighborprobe.config.design import Design
from neighborprobe.errors import InputError
from neighborprobe.registry import BARS, COMPARISON, FIGURE_KINDS, GAIN

if TYPE_CHECKING:
    import pandas as pd


class Drawing(NamedTuple):
    """One figure of a study."""

    path: str  # under `outdir` and without a suffix, such as "fig1" or "figures/layers/subject_number"
    kind: str  # a key of `FIGURE_KINDS`
    name: str  # of its task or, for bars, of the figure that its tasks share
    tasks: list[str]
    classifier: str
    title: str
    encoders: dict[str, str]  # the title of each encoder that it may show

    @property
    def caption(self) -> str:
        """A caption of one line. The built-in figures write a full one when they are drawn."""
        return FIGURE_KINDS[self.kind].caption.format(", ".join(self.tasks))

    def own_rows(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """Return the rows of a result table that are about this figure's tasks and classifier."""
        rows = table[table.task.isin(self.tasks)]
        return rows[rows.classifier == self.classifier] if "classifier" in rows else rows


class Drawings:
    """All figures of a study, by their paths."""

    def __init__(self, design: Design) -> None:
        self.design, self.config = design, design.config
        self.drawings: dict[str, Drawing] = {}
        for kind in FIGURE_KINDS:
            for name, tasks in self._tasks_by_figure(kind).items():
                for classifier in self._classifiers(kind, tasks):
                    path = self.config.figure_file(name, classifier)
                    if kind != BARS:
                        path = f"figures/{kind}/{path.removeprefix('figures/')}"
                    self._add(path, kind, name, tasks, classifier)
        if self.config.release:
            self._add(COMPARISON, COMPARISON, COMPARISON, [], self.config.main_classifier)

    def __iter__(self) -> Iterator[Drawing]:
        return iter(self.drawings.values())

    def __getitem__(self, path: str) -> Drawing:
        if path not in self.drawings:
            needed = [task for task, entry in self.config.task_definitions.items() if entry.figure == path]
            raise InputError(f"{path} shows {', '.join(needed)}. Add one of them to `tasks`.")
        return self.drawings[path]

    def of_kind(self, kind: str) -> list[str]:
        """Return the paths of the figures of one kind."""
        return [drawing.path for drawing in self if drawing.kind == kind]

    def outputs(self, kind: str, path: str = "{drawing}") -> dict[str, Path]:
        """Return a figure's files: pdf, png, caption, and perhaps svg and data. By default they have a wildcard."""
        suffixes = {"pdf": "pdf", "png": "png", "caption": "txt"}
        if "svg" in self.config.figure_settings.format:
            suffixes["svg"] = "svg"
        # The comparison is drawn from the table of its own name.
        if kind != COMPARISON:
            suffixes["data"] = "tsv"
        return {name: self.design.out / f"{path}.{suffix}" for name, suffix in suffixes.items()}

    @property
    def files(self) -> list[Path]:
        """The files of all figures."""
        return [file for drawing in self for file in self.outputs(drawing.kind, drawing.path).values()]

    def inputs(self, path: str) -> list[Path]:
        """Return the sentences, the receipts of runs and the result tables that a figure is drawn from."""
        drawing, design = self[path], self.design
        encoders = list(drawing.encoders)
        if drawing.kind == GAIN and drawing.name in design.tentative_gain_tasks:
            # A task that turns out to be matched has no gain in the summary, so its figure needs the baselines' runs.
            encoders += design.baseline_titles(drawing.tasks)
        probed = [task for task in drawing.tasks if task in self.config.probed_tasks]
        return [
            *design.sentence_tables(drawing.tasks),
            *design.probe_receipts(probed, [drawing.classifier], encoders),
            *(design.tables[name] for name in FIGURE_KINDS[drawing.kind].tables if name in design.tables),
        ]

    def caption(self, path: str) -> str:
        """Return the line that stands under a figure in Snakemake's own report."""
        return f"{path}.pdf: {self[path].caption}"

    def _tasks_by_figure(self, kind: str) -> dict[str, list[str]]:
        if kind == BARS:
            return self.config.figures
        registered = FIGURE_KINDS[kind]
        tasks = self.config.probed_tasks if registered.needs_probes else self.config.tasks
        return {task: [task] for task in tasks if registered.is_wanted(self.design, task)}

    def _classifiers(self, kind: str, tasks: list[str]) -> list[str]:
        """Return the classifiers that each get a figure of this kind."""
        if FIGURE_KINDS[kind].by_classifier and set(tasks) <= set(self.config.probed_tasks):
            return self.config.classifiers
        return [self.config.main_classifier]

    def _add(self, path: str, kind: str, name: str, tasks: list[str], classifier: str) -> None:
        title = self._title(kind, name)
        if title and len(self._classifiers(kind, tasks)) > 1:
            title = f"{title} ({classifier})"
        encoders = FIGURE_KINDS[kind].encoders(self.design)
        if kind == BARS:
            encoders = encoders | self.design.baseline_titles(tasks)
        self.drawings[path] = Drawing(path, kind, name, tasks, classifier, title, encoders)

    def _title(self, kind: str, name: str) -> str:
        """A task without a title of its own takes its figure's, with its feature if that figure is a shared one."""
        titles = self.config.figure_titles
        for key in (f"{kind}.{name}", name):
            if key in titles:
                return titles[key]
        if kind == COMPARISON:
            return ""
        figure = self.design.figure_of.get(name, name)
        if kind == BARS or figure not in titles:
            return name
        is_shared = figure in PAPER_FIGURES or len(self.config.figures[figure]) > 1
        if titles[figure] and is_shared:
            return f"{titles[figure]}: {self.config.feature(name)}"
        return titles[figure]
