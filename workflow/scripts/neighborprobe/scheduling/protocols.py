"""Which runs the replication compares."""

from pathlib import Path
from typing import Any

from neighborprobe.config import release
from neighborprobe.formats.files import read_json
from neighborprobe.replication.ladder import Rung, released_cells
from neighborprobe.scheduling.inputs import fetched_files
from neighborprobe.scheduling.plan import Plan

Entries = list[dict[str, Any]]


def published_tables(plan: Plan) -> list[Path]:
    folder = release.release_folder(str(plan.config.release), plan.config.outdir)
    paths = [folder / name for name in release.RESULT_TABLES]
    return [path for path in paths if path.exists() or path in fetched_files(plan.config)]


def comparison_plan(plan: Plan) -> Entries:
    config = plan.config
    corrected = [
        {"receipt": _receipt(plan, task, encoder, config.main_classifier), "encoder": encoder}
        | {"run_filter": "none", "protocol": "corrected"}
        for task in config.tasks
        for encoder in config.encoders
    ]
    return corrected + [
        _entry(plan, plan.ladders[cell[0]][-1], *cell) | {"protocol": "as_released"} for cell in released_cells(config)
    ]


def ablation_plan(plan: Plan, moving_most: str | Path) -> Entries:
    """`moving_most` is the file in which the comparison names its cells."""
    return [
        _entry(plan, rung, encoder, task, position) | {"setting": rung.setting}
        for task, encoder, position in read_json(moving_most)
        for rung in plan.ladders[encoder]
    ]


def receipts_of(entries: Entries) -> list[str]:
    return sorted({entry["receipt"] for entry in entries})


def _entry(plan: Plan, rung: Rung, encoder: str, task: str, position: str) -> dict[str, Any]:
    """Which runs stand for one cell on one rung of the ladder."""
    is_own = rung.encoder == encoder and not rung.training
    classifier = plan.config.main_classifier if is_own else rung.classifier(plan.config, position)
    receipt = _receipt(plan, task, rung.encoder, classifier)
    return {"receipt": receipt, "encoder": encoder, "position": position, "run_filter": rung.run_filter}


def _receipt(plan: Plan, task: str, encoder: str, classifier: str) -> str:
    return str(plan.probe_receipts([task], [classifier], [encoder])[0])
