"""A study's findings as plain sentences: a few to open the report with, and the rest by task."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from neighborprobe.formats.files import write_json
from neighborprobe.report import comparison_findings, model_findings, series_findings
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
    members = {member for series in series_findings.series_of(study) for member in series.members}
    opening, single = _Opening(), study.without(members)
    opening.add(list(series_findings.ends(study)), MOST_HEADLINES, "series")
    probes = ProbeFindings(single)
    opening.add(list(probes.headlines()), MOST_HEADLINES, "encoders", probes.by_encoder())
    headlined = set(opening.tasks)
    comparisons = list(map(one_line, comparison_findings.comparisons(study)))
    opening.main += comparisons[:MOST_HEADLINES] + _more(len(comparisons) - MOST_HEADLINES, "comparisons")
    opening.add(
        list(model_findings.behavior(single)), MOST_OF_A_KIND, "behavior", model_findings.behavior_by_encoder(single)
    )
    opening.add(list(model_findings.use(single)), MOST_OF_A_KIND, "use", model_findings.use_by_encoder(single))
    opening.add(list(probes.transfers()), MOST_OF_A_KIND, "transfer")
    for own in (list(probes.conditions()), list(probes.layers())):
        if len(own) < MOST_OF_A_KIND:
            opening.main += [text for _, text in own]
        else:
            opening.rest += own
    rest = [*opening.rest, *probes.gains(), *probes.classifiers(), *_all(study.without(study.encoders - members))]
    by_task = {task: [one_line(text) for own, text in rest if own == task] for task in study.tasks}
    main = opening.main + list(comparison_findings.replication(study))
    return Findings(list(map(one_line, main)), by_task, comparisons[MOST_HEADLINES:], _note(study), headlined)


@dataclass
class _Opening:
    main: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)  # that have a finding of their own in `main`
    rest: list[tuple[str, str]] = field(default_factory=list)

    def add(self, found: list[tuple[str, str]], most: int, kind: str, summed_up: Iterable[str] | None = None) -> None:
        """Too many findings give way to their sum over the tasks or, failing that, to the first few."""
        if len(found) > most and summed_up is not None and len({task for task, _ in found}) > 1:
            self.main += summed_up
            self.rest += found
        else:
            self.main += [text for _, text in found[:most]] + _more(len(found) - most, kind)
            self.tasks += [task for task, _ in found[:most]]
            self.rest += found[most:]


def _all(study: Study) -> list[tuple[str, str]]:
    probes = ProbeFindings(study)
    return [
        *(*probes.headlines(), *model_findings.behavior(study), *model_findings.use(study), *probes.transfers()),
        *(*probes.conditions(), *probes.layers(), *probes.gains(), *probes.classifiers()),
    ]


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
    has_identity = any(task.has_targets and task.is_identity for task in study.probed.values())
    return (
        f"Brackets hold 95% intervals over test words{', or over test contexts in an identity task' * has_identity}. "
        "They are not corrected for their number, and a highest or largest value is picked after the fact. "
        f"{of_probes * bool(study.probed)}'Not shown' does not mean absent."
    )
