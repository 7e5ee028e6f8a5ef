"""Fill the report's template."""

import re
from pathlib import Path
from typing import Any

import jinja2

from neighborprobe.analysis.inference import Evidence
from neighborprobe.formats.files import whole_file
from neighborprobe.report import tasks
from neighborprobe.report.checks import checks, dropped_matches
from neighborprobe.report.findings import Findings, find, write_findings
from neighborprobe.report.pictures import Figures, Picture, pictures
from neighborprobe.report.study import Design, Study
from neighborprobe.report.tables import LONGEST_WORD, Tables, glossary

NUMBER = "text-align: right; white-space: nowrap;"
CELL_STYLES = dict.fromkeys(("count", "percent", "number", "p"), NUMBER) | dict.fromkeys(("name", "text", "flag"), "")


def write_report(
    path: str | Path,
    evidence: Evidence,
    *,
    figures: Figures,
    tables: dict[str, str],
    methods: str,
    design: Design | None = None,
    findings_file: str | Path | None = None,
) -> None:
    """`tables` has summary, controls, audit and any further TSV files."""
    study = Study(evidence, tables, design)
    found, states, shown, drawn = find(study), checks(study), Tables(study), pictures(figures, list(study.tasks))
    page = _template().render(
        asked=tasks.asked(study),
        findings=found,
        checks=states,
        failures=[check.rows and shown.show(check.table, check.rows) for check in states],
        tasks=[_task(study, name, found, shown, drawn) for name in study.tasks],
        further_figures=[picture for picture in drawn if not picture.tasks],
        keys=glossary()["keys"].values(),
        filters=shown.filters,
        tables=shown.results(),
        methods=methods,
    )
    with whole_file(path) as partial:
        partial.write_text(page, encoding="utf-8")
    if findings_file:
        write_findings(findings_file, found, states)


def _task(study: Study, name: str, found: Findings, shown: Tables, drawn: list[Picture]) -> dict[str, Any]:
    errors, behavior = tasks.probe_errors(study, name), tasks.behavior_errors(study, name)
    return {
        "name": name,
        "question": tasks.question(study, name),
        "notes": list(filter(None, [dropped_matches(study, name), *tasks.giveaways(study, name)])),
        "examples": tasks.examples(study, name),
        "is_probed": name in study.probed,
        "has_target": bool(study.target(name)),
        "findings": found.by_task[name],
        "has_headline": name in found.headlined,
        "figures": [picture for picture in drawn if picture.tasks[:1] == [name]],
        "shared_figures": [picture for picture in drawn if name in picture.tasks[1:]],
        "error_scope": errors.scope,
        "errors": errors.rows and shown.show("probe_errors", errors.rows),
        "behavior_errors": behavior and shown.show("behavior_errors", behavior),
    }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.globals |= {"cell_styles": CELL_STYLES, "key_names": list(glossary()["keys"])}
    environment.filters |= {
        "zip": zip,
        "has_long_word": re.compile(rf"\S{{{LONGEST_WORD + 1}}}").search,
        "css_text": lambda text: re.sub(r"[^\w ]", lambda mark: f"\\{ord(mark[0]):06x} ", text),
    }
    return environment.get_template("page.html")
