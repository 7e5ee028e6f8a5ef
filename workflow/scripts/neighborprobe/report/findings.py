"""A study's findings as plain sentences: a few to open the report with, and the rest by task."""

from pathlib import Path
from typing import NamedTuple

from neighborprobe.formats.files import write_json
from neighborprobe.report import comparison_findings, model_findings
from neighborprobe.report.checks import Check
from neighborprobe.report.probe_findings import ProbeFindings
from neighborprobe.report.study import Study
from neighborprobe.report.wording import counted, one_line

FORMAT_VERSION = 1
# How many findings of one kind open the report.
MOST_HEADLINES, MOST_OF_A_KIND = 4, 3


class Findings(NamedTuple):
    main: list[str]
    by_task: dict[str, list[str]]  # those that are not among the main ones
    comparisons: list[str]  # likewise
    note: str  # how to read them all
    headlined: set[str]  # the tasks that have a main finding of their own


def find(study: Study) -> Findings:
    probes = ProbeFindings(study)
    main: list[str] = []
    rest = list(probes.headlines())
    if len(rest) <= MOST_HEADLINES:
        main, rest = [text for _, text in rest], []
    elif len(study.probed) == 1:
        main = [text for _, text in rest[:MOST_HEADLINES]] + _more(len(rest) - MOST_HEADLINES, "encoders")
        rest = rest[MOST_HEADLINES:]
    else:
        main = list(probes.by_encoder())
    headlined = set(study.tasks) if not rest or len(study.probed) == 1 else set()
    comparisons = list(map(one_line, comparison_findings.comparisons(study)))
    main += comparisons[:MOST_HEADLINES] + _more(len(comparisons) - MOST_HEADLINES, "comparisons")
    kinds = {"behavior": model_findings.behavior(study), "use": model_findings.use(study)}
    for kind, found in (kinds | {"transfer": probes.transfers()}).items():
        own = list(found)
        main += [text for _, text in own[:MOST_OF_A_KIND]] + _more(len(own) - MOST_OF_A_KIND, kind)
        rest += own[MOST_OF_A_KIND:]
    for own in (list(probes.conditions()), list(probes.layers())):
        if len(own) < MOST_OF_A_KIND:
            main += [text for _, text in own]
        else:
            rest += own
    rest += [*probes.gains(), *probes.classifiers()]
    by_task = {task: [one_line(text) for own, text in rest if own == task] for task in study.tasks}
    main += comparison_findings.replication(study)
    return Findings(list(map(one_line, main)), by_task, comparisons[MOST_HEADLINES:], _note(study), headlined)


def write_findings(path: str | Path, found: Findings, checks: list[Check]) -> None:
    """For a program that has nothing but `json`."""
    states = [{"state": check.state, "text": check.text} for check in checks]
    write_json(path, {"format_version": FORMAT_VERSION, "findings": found.main, "note": found.note, "checks": states})


def _more(count: int, kind: str) -> list[str]:
    return [f"The report has {counted(count, 'more finding')} on {kind}."] if count > 0 else []


def _note(study: Study) -> str:
    has_test = "chance" in study.tables
    of_probes = (
        f"Unless another is named, the probe is {study.classifier}. 'Above' means that the whole interval lies "
        f"above{', and that the corrected test against chance agrees' * has_test}. "
    )
    return (
        "Brackets hold 95% intervals over test words. They are not corrected for their number, and a highest or "
        f"largest value is picked after the fact. {of_probes * bool(study.probed)}'Not shown' does not mean absent."
    )
