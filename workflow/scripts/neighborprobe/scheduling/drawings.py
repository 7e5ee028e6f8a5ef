"""The figures that a config asks for, and what each is drawn from."""

from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from neighborprobe.config import PAPER_FIGURES
from neighborprobe.errors import InputError
from neighborprobe.extensions import BARS, COMPARISON, FIGURE_KINDS
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.reporting import shown_series


class Drawing(NamedTuple):
    kind: str
    name: str  # of a task or, for the paper's bars, of a figure
    tasks: list[str]
    classifier: str


class Drawings:
    """A drawing goes by its path under `outdir`, without a suffix."""

    def __init__(self, plan: Plan) -> None:
        self.plan, config = plan, plan.config
        self.drawings: dict[str, Drawing] = {}
        for kind, figure in FIGURE_KINDS.items():
            candidates = config.probed_tasks if figure.needs_probes else config.tasks
            single = {task: [task] for task in candidates if figure.is_wanted(plan, task)}
            for name, tasks in (config.figures if kind == BARS else single).items():
                for classifier in config.classifiers:
                    path = config.figure_file(name, classifier)
                    path = path if kind == BARS else f"figures/{kind}/{path.removeprefix('figures/')}"
                    self.drawings[path] = Drawing(kind, name, tasks, classifier)
        if config.release:
            self.drawings[COMPARISON] = Drawing(COMPARISON, COMPARISON, [], config.main_classifier)

    def __getitem__(self, path: str) -> Drawing:
        if path not in self.drawings:
            needed = [task for task, entry in self.plan.config.task_definitions.items() if entry.figure == path]
            raise InputError(f"{path} shows {', '.join(needed)}. Add one of them to `tasks`.")
        return self.drawings[path]

    def of_kind(self, kind: str) -> list[str]:
        return [path for path, drawing in self.drawings.items() if drawing.kind == kind]

    def outputs(self, kind: str, path: str = "{drawing}") -> dict[str, Path]:
        suffixes = {"pdf": "pdf", "png": "png", "caption": "txt"}
        if "svg" in self.plan.config.figure_settings.format:
            suffixes["svg"] = "svg"
        # The comparison is drawn from the table of its own name.
        if kind != COMPARISON:
            suffixes["data"] = "tsv"
        files = {name: self.plan.out / f"{path}.{suffix}" for name, suffix in suffixes.items()}
        return files | {"record": self.plan.out / f"drawings/{path}.json"}

    @property
    def files(self) -> list[Path]:
        return [file for path, drawing in self.drawings.items() for file in self.outputs(drawing.kind, path).values()]

    def inputs(self, path: str) -> list[Path]:
        (kind, name, tasks, classifier), subject = self[path], self.subject(path)
        checks = [f"checks/controls/{name}/{classifier}.tsv", f"checks/audit/{name}.tsv"] if kind == BARS else []
        results = map(Path, [*subject["receipts"], *subject["tables"].values()])
        return [*self.plan.sentence_tables(tasks), *results, *(self.plan.out / check for check in checks)]

    def subject(self, path: str) -> dict[str, Any]:
        """What `figures.subject.Subject.from_plan` takes, as plain values."""
        kind, name, tasks, classifier = self[path]
        plan, config, figure = self.plan, self.plan.config, FIGURE_KINDS[kind]
        encoders = figure.encoders(plan) | (plan.baseline_titles(tasks) if kind == BARS else {})
        probed = [task for task in tasks if task in config.probed_tasks]
        undecided = [task for task in tasks if task in plan.undecided]
        # A matched task has no gain in the summary, so its figure needs the baselines' runs.
        read = [*encoders, *plan.baseline_titles(tasks)] if kind == "gain" and undecided else encoders
        is_papers = kind == BARS and name in PAPER_FIGURES
        return {
            "title": self.title(path),
            "tasks": [
                {"name": task, "table": str(table), "feature": config.feature(task), "target": config.target(task)}
                | {"telling": config.telling_positions(task)}
                | {"real_text": config.is_real_text(task), "offsets": config.offsets(task)}
                for task, table in zip(tasks, plan.sentence_tables(tasks), strict=True)
            ],
            "classifier": classifier,
            "encoder_names": encoders,
            "receipts": list(map(str, plan.probe_receipts(probed, [classifier], read))),
            "baselines": {task: plan.gain_baselines[task] for task in tasks if task in plan.gain_baselines},
            "undecided": undecided,
            "tables": {table: str(plan.tables[table]) for table in figure.tables if table in plan.tables},
            "settings": config.figure_settings.model_dump(),
            "usual_interval": "words" if config.analysis.word_intervals and not is_papers else "runs",
            "palette": list(dict.fromkeys([*config.encoders, *plan.encoders])),
            "positions": self._positions,
            "series": self._series,
        }

    @cached_property
    def _series(self) -> list[dict[str, Any]]:
        return shown_series(self.plan.config)

    @cached_property
    def _positions(self) -> list[str]:
        config = self.plan.config
        return sorted({position for task in config.probed_tasks for position in config.positions(task)})

    def title(self, path: str) -> str:
        """A task without a title of its own takes its figure's, with its feature if that figure is a shared one."""
        (kind, name, _, classifier), config = self[path], self.plan.config
        titles = config.figure_titles
        title = titles.get(name, "" if kind == COMPARISON else name)
        if (
            kind not in (BARS, COMPARISON)
            and name not in titles
            and (figure := self.plan.figure_of.get(name, name)) in titles
        ):
            is_shared = figure in PAPER_FIGURES or len(config.figures[figure]) > 1
            title = f"{titles[figure]}: {config.feature(name)}" if titles[figure] and is_shared else titles[figure]
        title = titles.get(f"{kind}.{name}", title)
        return f"{title} ({classifier})" if title and len(config.classifiers) > 1 else title

    def caption(self, path: str) -> str:
        """A short one. The figure's own is in its file `caption`."""
        return f"{path}.pdf: {FIGURE_KINDS[self[path].kind].caption.format(', '.join(self[path].tasks))}"

    @property
    def for_report(self) -> list[dict[str, Any]]:
        """Each drawing's name, kind, tasks, classifier and title, and the paths of its files."""
        return [
            {"name": path, "kind": kind, "tasks": tasks, "classifier": classifier, "title": self.title(path)}
            | {"data": str(self.plan.out / f"{path}.tsv")}
            | {name: str(file) for name, file in self.outputs(kind, path).items()}
            for path, (kind, _, tasks, classifier) in self.drawings.items()
        ]
