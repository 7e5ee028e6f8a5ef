"""Fills the template page.html to give report.html, and writes its opening sentences to findings.json."""

import base64
import re
import struct
from pathlib import Path

import jinja2

from neighborprobe.analysis.results import Results
from neighborprobe.config.drawings import Drawing, Drawings
from neighborprobe.registry import BARS, GAIN
from neighborprobe.report.checks import describe_checks
from neighborprobe.report.findings import Findings
from neighborprobe.report.methods import describe_methods
from neighborprobe.report.names import task_titles
from neighborprobe.report.tables import GLOSSARY, LONGEST_WORD, TableFormatter, failed_rows
from neighborprobe.report.tasks import TaskSection, study_question
from neighborprobe.storage.files import whole_file, write_json

FINDINGS_FORMAT = 1
# The kinds of figure that can show the main result, the best first.
MAIN_KINDS = ("routes", "series", "use", GAIN, BARS, "behavior")
# Screen pixels for each of a PNG's, which has 300 to the inch. Type of 7.5 points then is about as large as a table's.
SCALE = 0.42


class EmbeddedFigure:
    """A figure as the page holds it: inside the file, with its PDF and its data. It stands under its first task."""

    def __init__(self, outdir: Path, name: str, number: int, tasks: list[str]) -> None:
        self.name, self.number, self.tasks = name, number, tasks
        self.stem = name.removeprefix("figures/").replace("/", "-")
        self.caption = (outdir / f"{name}.txt").read_text(encoding="utf-8").strip()
        files = {suffix: (outdir / f"{name}.{suffix}").read_bytes() for suffix in ("png", "pdf", "tsv")}
        self.base64 = {suffix: base64.b64encode(content).decode() for suffix, content in files.items()}
        self.width, self.height = (round(SCALE * pixels) for pixels in struct.unpack(">II", files["png"][16:24]))


def write_report(results: Results) -> None:
    """Write report.html and findings.json into a finished study's folder."""
    findings, checks = Findings(results), describe_checks(results)
    formatter = TableFormatter(results)
    failed_tables = [check.table for check in checks if check.table]
    page = _template().render(
        is_probing=bool(results.config.probed_tasks),
        asked=study_question(results, findings.lead_task),
        findings=findings,
        checks=checks,
        failures={name: formatter.format(name, failed_rows(results, name)) for name in failed_tables},
        tasks=[TaskSection(results, name, title, formatter) for name, title in task_titles(results).items()],
        figures=_embed_figures(results, findings.lead_task),
        filters=formatter.filters,
        tables=[formatter.format(name, table) for name, table in formatter.tables.items() if len(table)],
        methods=describe_methods(results),
    )
    with whole_file(results.outdir / "report.html") as partial:
        partial.write_text(page, encoding="utf-8")
    states = [{"state": check.state, "text": check.text} for check in checks]
    opening = [*findings.main, *findings.more]
    write_json(
        results.outdir / "findings.json",
        {"format_version": FINDINGS_FORMAT, "findings": opening, "note": findings.note, "checks": states},
    )


def _embed_figures(results: Results, lead_task: str) -> list[EmbeddedFigure]:
    """Read the figures, and number them in the page's order.

    First comes the one that shows the main result. The others stand under their first task, and those of no task last.
    """
    order = results.config.tasks
    drawings = [drawing for drawing in Drawings(results.design) if _adds_anything(results, drawing)]
    drawings.sort(key=lambda drawing: min(map(order.index, drawing.tasks), default=len(order)))
    own = [each for each in drawings if lead_task in each.tasks and each.classifier == results.config.main_classifier]
    if main := next((each for kind in MAIN_KINDS for each in own if each.kind == kind), None):
        drawings.sort(key=lambda drawing: drawing is not main)
    return [
        EmbeddedFigure(results.outdir, drawing.path, number, sorted(drawing.tasks, key=order.index))
        for number, drawing in enumerate(drawings, 1)
    ]


def _adds_anything(results: Results, drawing: Drawing) -> bool:
    """Some figures are planned before a dataset's sentences show whether it needs a gain, or has several conditions."""
    if drawing.kind == GAIN:
        return results.has_gain(drawing.name)
    return drawing.kind != "conditions" or len(results.task(drawing.name).tested_conditions) > 1


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.globals["keys"] = GLOSSARY["keys"]
    environment.filters |= {
        "has_long_word": re.compile(rf"\S{{{LONGEST_WORD + 1}}}").search,
        "css_text": lambda text: re.sub(r"[^\w ]", lambda mark: f"\\{ord(mark[0]):06x} ", text),
    }
    return environment.get_template("page.html")
