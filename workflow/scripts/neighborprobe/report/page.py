"""Fill the report's template."""

import base64
from collections import defaultdict
from pathlib import Path
from typing import Any

import jinja2

from neighborprobe.analysis.controls import blind_positions, why_no_controls
from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.summary import CELL, Cell
from neighborprobe.formats.cells import read_rows
from neighborprobe.formats.files import whole_file

HARDEST_WORDS = 3
GAIN_COLUMNS = (*CELL, "gain", "gain_ci_low", "gain_ci_high", "accuracy", "baseline_accuracy", "chance", "sentences")


def write_report(
    path: str | Path, evidence: Evidence, *, figures: dict[str, str], tables: dict[str, str], methods: str
) -> None:
    """`figures` maps captions to PNG files. `tables` has summary, controls, audit and any further TSV files."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    rows = {name: _read(table) for name, table in tables.items()}
    page = environment.get_template("page.html").render(
        figures={caption: base64.b64encode(Path(png).read_bytes()).decode() for caption, png in figures.items()},
        tables=rows,
        gains=[{key: row[key] for key in GAIN_COLUMNS} for row in rows["summary"] if row.get("gain")],
        real_text=[name for name, task in evidence.tasks.items() if task.real_text],
        hardest=_hardest_words(evidence),
        without_intervals=evidence.tasks_without_intervals(),
        no_controls=why_no_controls(evidence.tasks.values(), {run["embeddings"]["context"] for run in evidence.runs}),
        methods=methods,
    )
    with whole_file(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _read(path: str) -> list[dict[str, str]]:
    header, *rows = read_rows(path)
    return [dict(zip(header, row, strict=True)) for row in rows]


def _hardest_words(evidence: Evidence) -> list[dict[str, Any]]:
    """At each encoder's deepest layer, over the positions that can see the target."""
    seeing: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell, runs in evidence.cells.items():
        task = evidence.tasks[cell.task]
        blind = blind_positions(task.sentences, runs[0]["embeddings"]["context"], task.telling)
        if task.telling and cell.position not in blind:
            seeing[cell.task, cell.encoder].append(cell)
    rows = []
    for (name, encoder), cells in seeing.items():
        layer = max(cell.layer for cell in cells)
        words = evidence.hardest_words([cell for cell in cells if cell.layer == layer], HARDEST_WORDS)
        words["error"] = words.error.map("{:.1f}".format)
        rows += [{"task": name, "encoder": encoder, "layer": layer, **row} for row in words.to_dict("records")]
    return rows
