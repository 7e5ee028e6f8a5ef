"""What the report needs to know of the config."""

from pathlib import Path
from typing import Any

from neighborprobe.config import Config, release
from neighborprobe.scheduling.plan import Plan


def report_design(plan: Plan) -> dict[str, Any]:
    """The fields of a `report.study.Design`, as plain values."""
    config = plan.config
    return {
        "features": {task: config.feature(task) for task in config.tasks},
        "sources": {task: _source(plan, task) for task in config.tasks},
        "encoder_names": config.encoder_titles,
        "classifier": config.main_classifier,
        "analysis": config.analysis.model_dump(mode="json"),
        "measures": config.analysis.measures,
        "interventions": config.interventions.model_dump() if "interventions" in plan.tables else {},
        "replication": config.replication.model_dump(mode="json") if config.release else {},
        "language_models": {name: _model(plan.encoder_settings(name)) for name in plan.language_models},
        "behavior_lists": {
            task: {path.stem: str(path) for path in plan.behavior_lists if path.parent.name == task}
            for task in plan.predicting_tasks
            if plan.language_models
        },
        "series": shown_series(config),
    }


def shown_series(config: Config) -> list[dict[str, Any]]:
    """The fields of a `figures.subject.ShownSeries` for each."""
    return [
        {"name": name, "title": own.title or name, "axis": own.series.axis, "members": members}
        for name, members in config.series.items()
        if (own := config.encoder_definitions[name]).series
    ]


def _model(settings: dict[str, Any]) -> str:
    return str(settings["model"]) + (f", revision {settings['revision']}" if settings["revision"] else "")


def _source(plan: Plan, task: str) -> str:
    """Without the files' folders, which are no co-author's business."""
    config = plan.config
    if task in config.generated_tasks:
        return "generated from templates and a lexicon"
    files = [Path(path) for path in (config.treebanks.get(task) or config.datasets[task]).files]
    if config.release and files[0].is_relative_to(release.release_folder(config.release, config.outdir)):
        return "taken from the authors' release"
    names = ", ".join(dict.fromkeys(path.name for path in files))
    return f"found by a pattern in the treebank {names}" if task in config.treebanks else f"read from {names}"
