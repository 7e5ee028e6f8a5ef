"""Fills the template page.html to give report.html, and writes its opening sentences to findings.json."""

import base64
import re
import struct
from pathlib import Path

import jinja2

from neighborprobe.analysis.results import Results
from neighborprobe.config.drawings import Drawings
from neighborprobe.report.findings import Findings, describe_checks
from neighborprobe.report.methods import describe_methods
from neighborprobe.report.tables import GLOSSARY, LONGEST_WORD, TableFormatter, failed_rows
from neighborprobe.report.tasks import TaskSection, study_questions
from neighborprobe.storage.files import whole_file, write_json

FINDINGS_FORMAT = 1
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
        asked=study_questions(results),
        findings=findings,
        checks=checks,
        failures={name: formatter.format(name, failed_rows(results, name)) for name in failed_tables},
        tasks=[TaskSection(results, name, formatter) for name in results.config.tasks],
        figures=_embed_figures(results),
        filters=formatter.filters,
        tables=[formatter.format(name, table) for name, table in results.tables.items() if len(table)],
        methods=describe_methods(results),
    )
    with whole_file(results.outdir / "report.html") as partial:
        partial.write_text(page, encoding="utf-8")
    states = [{"state": check.state, "text": check.text} for check in checks]
    write_json(
        results.outdir / "findings.json",
        {"format_version": FINDINGS_FORMAT, "findings": findings.opening, "note": findings.note, "checks": states},
    )


def _embed_figures(results: Results) -> list[EmbeddedFigure]:
    """Read the figures, and number them in the page's order: each under its first task, and those of no task last."""
    order, with_gain = results.config.tasks, results.gain_baselines(results.config.probed_tasks)
    # A dataset's gain is planned and drawn before its sentences show whether it needs one.
    drawings = [each for each in Drawings(results.design) if each.kind != "gain" or each.tasks[0] in with_gain]
    drawings.sort(key=lambda drawing: min(map(order.index, drawing.tasks), default=len(order)))
    return [
        EmbeddedFigure(results.outdir, drawing.path, number, sorted(drawing.tasks, key=order.index))
        for number, drawing in enumerate(drawings, 1)
    ]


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
