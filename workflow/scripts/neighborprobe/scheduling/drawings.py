"""The figures that a config asks for, and what each is drawn from."""

from pathlib import Path
from typing import Any, NamedTuple

from neighborprobe.errors import InputError
from neighborprobe.extensions import BARS, FIGURE_KINDS
from neighborprobe.scheduling.plan import Plan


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
            single = {task: [task] for task in config.probed_tasks if figure.is_wanted(plan, task)}
            for name, tasks in (config.figures if kind == BARS else single).items():
                for classifier in config.classifiers:
                    path = config.figure_file(name, classifier)
                    path = path if kind == BARS else f"figures/{kind}/{path.removeprefix('figures/')}"
                    self.drawings[path] = Drawing(kind, name, tasks, classifier)

    def __getitem__(self, path: str) -> Drawing:
        if path not in self.drawings:
            needed = [task for task, entry in self.plan.config.task_definitions.items() if entry.figure == path]
            raise InputError(f"{path} shows {', '.join(needed)}. Add one of them to `tasks`.")
        return self.drawings[path]

    def of_kind(self, kind: str) -> list[str]:
        return [path for path, drawing in self.drawings.items() if drawing.kind == kind]

    @property
    def files(self) -> list[Path]:
        return [self.plan.out / f"{path}.{suffix}" for path in self.drawings for suffix in ("pdf", "png")]

    def inputs(self, path: str) -> list[Path]:
        (kind, name, tasks, classifier), subject = self[path], self.subject(path)
        checks = [f"checks/controls/{name}/{classifier}.tsv", f"checks/audit/{name}.tsv"] if kind == BARS else []
        results = map(Path, [*subject["receipts"], *subject["tables"].values()])
        return [*self.plan.sentence_tables(tasks), *results, *(self.plan.out / check for check in checks)]

    def subject(self, path: str) -> dict[str, Any]:
        """The fields of a `figures.subject.Subject`, as plain values."""
        kind, name, tasks, classifier = self[path]
        plan, config, figure = self.plan, self.plan.config, FIGURE_KINDS[kind]
        title = config.figure_titles.get(name, name)
        encoders = figure.encoders(plan) | (plan.baseline_titles(tasks) if kind == BARS else {})
        return {
            "title": f"{title} ({classifier})" if len(config.classifiers) > 1 else title,
            "tasks": [
                {"name": task, "table": str(table), "feature": config.feature(task), "target": config.target(task)}
                | {"telling": config.telling_positions(task)}
                | {"real_text": config.is_real_text(task), "offsets": config.offsets(task)}
                for task, table in zip(tasks, plan.sentence_tables(tasks), strict=True)
            ],
            "classifier": classifier,
            "encoder_names": encoders,
            "receipts": list(map(str, plan.probe_receipts(tasks, [classifier], encoders))),
            "tables": {table: str(plan.tables[table]) for table in figure.tables},
        }

    def caption(self, path: str) -> str:
        return f"{path}.pdf: {FIGURE_KINDS[self[path].kind].caption.format(', '.join(self[path].tasks))}"

    @property
    def in_report(self) -> dict[str, str]:
        """The PNG file under each caption."""
        paths = {self.caption(path): path for path in self.drawings}
        if self.plan.config.release:
            paths["comparison.pdf: published accuracies against ours."] = "comparison"
        return {caption: str(self.plan.out / f"{path}.png") for caption, path in paths.items()}
