"""A study's findings, and the state of its checks, for the report and findings.json.

The sentences about one encoder are in probe_findings.py and model_findings.py. The questions with which the report
opens are in tasks.py.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Literal, NamedTuple

import pandas as pd

from neighborprobe.analysis.chance import LEVEL
from neighborprobe.analysis.probe_tables import why_no_controls
from neighborprobe.analysis.results import Results
from neighborprobe.figures.members import name_same_weights, place_members, same_weights
from neighborprobe.report.model_findings import EFFECT_CAUTION, ModelFindings
from neighborprobe.report.probe_findings import ProbeFindings
from neighborprobe.report.tables import as_in_file, failed_rows, with_sizes
from neighborprobe.report.wording import (
    Finding,
    ReportedValue,
    counted,
    distinct,
    effect_with_interval,
    listed,
    one_line,
    part_of,
    quoted,
)

# How many findings of one kind open the report.
MOST_HEADLINES, MOST_OF_A_KIND = 4, 3
# What each table of comparisons compares.
COMPARED = {"comparisons": "probe accuracy", "behavior_comparisons": "behavior", "intervention_comparisons": "effect"}
PROTOCOLS = {"corrected": "With the corrected protocol", "as_released": "With the authors' settings"}
# An accuracy within so many points of the published one is counted as close to it.
CLOSE = 5


class Findings:
    """A study's findings, by their place on the page.

    Attributes:
        opening: Those that open the report.
        headlined: The tasks that have a headline of their own there.
        by_task: Those in each task's own section.
        further_comparisons: The comparisons that do not fit in the opening.
        note: How to read them all.
    """

    def __init__(self, results: Results) -> None:
        config, cautions = results.config, _probe_cautions(results)
        # A member that was selected alone is an encoder like any other.
        series = {name: members for name, members in config.series.items() if len(members) > 1}
        members = [encoder for own in series.values() for encoder in own]
        singles = [encoder for encoder in config.encoders if encoder not in members]
        probes, models = ProbeFindings(results, singles, cautions), ModelFindings(results, singles, cautions)
        member_probes = ProbeFindings(results, members, cautions)
        member_models = ModelFindings(results, members, cautions)
        self.note = _reading_note(results)
        self.opening: list[str] = []
        self.by_task: dict[str, list[str]] = {task: [] for task in config.tasks}

        ends = _series_ends(results, series, member_probes, member_models)
        self.headlined = self._open_with(ends, MOST_HEADLINES, "series")
        self.headlined |= self._open_with(probes.headlines(), MOST_HEADLINES, "encoders", probes.by_encoder())
        comparisons = list(map(one_line, _comparisons(results, cautions)))
        self.opening += _first_few(comparisons, MOST_HEADLINES, "comparisons")
        self.further_comparisons = comparisons[MOST_HEADLINES:]
        self._open_with(models.behavior(), MOST_OF_A_KIND, "behavior", models.behavior_by_encoder())
        self._open_with(models.use(), MOST_OF_A_KIND, "use", models.use_by_encoder())
        self._open_with(probes.transfers(), MOST_OF_A_KIND, "transfer")
        for details in (list(probes.conditions()), list(probes.layers())):
            if len(details) < MOST_OF_A_KIND:
                self.opening += [finding.text for finding in details]
            else:
                self._add_to_tasks(details)
        self.opening = list(map(one_line, [*self.opening, *_replication(results)]))

        self._add_to_tasks(probes.gains(), probes.classifiers())
        # All that is found about a single member of a series goes into the tasks' sections.
        self._add_to_tasks(member_probes.headlines(), member_models.behavior(), member_models.use())
        self._add_to_tasks(member_probes.transfers(), member_probes.conditions(), member_probes.layers())
        self._add_to_tasks(member_probes.gains(), member_probes.classifiers())

    def _add_to_tasks(self, *kinds: Iterable[Finding]) -> None:
        for finding in chain(*kinds):
            self.by_task[finding.task].append(one_line(finding.text))

    def _open_with(
        self, findings: Iterable[Finding], most: int, kind: str, summed_up: Iterable[str] | None = None
    ) -> set[str]:
        """Add findings of one kind to the opening, and return the tasks that got one there.

        More than `most` give way to their sum over the tasks or, failing that, to the first few.
        """
        found = list(findings)
        if len(found) > most and summed_up is not None and len({finding.task for finding in found}) > 1:
            self.opening += summed_up
            self._add_to_tasks(found)
            return set()
        self.opening += _first_few([finding.text for finding in found], most, kind)
        self._add_to_tasks(found[most:])
        return {finding.task for finding in found[:most]}


def _first_few(texts: list[str], most: int, kind: str) -> list[str]:
    if len(texts) <= most:
        return texts
    return [*texts[:most], f"The report has {counted(len(texts) - most, 'more finding')} on {kind}."]


def _reading_note(results: Results) -> str:
    probed = results.tasks(results.config.probed_tasks).values()
    text = "Brackets hold 95% intervals over test words"
    if any(task.has_targets and task.is_identity for task in probed):
        text += ", or over test contexts in an identity task"
    text += ". They are not corrected for their number, and a highest or largest value is picked after the fact."
    if probed:
        text += (
            f" Unless another is named, the probe is {results.config.main_classifier}. "
            "'Above' means that the whole interval lies above"
        )
        text += ", and that the corrected test against chance agrees." if "chance" in results.tables else "."
    return f"{text} 'Not shown' does not mean absent."


# Series of models


def _series_ends(
    results: Results, series: dict[str, dict[str, str]], probes: ProbeFindings, models: ModelFindings
) -> Iterator[Finding]:
    """Describe, for each series and task, the two members at the ends of its figure's axis."""
    for name, members in series.items():
        definition = results.config.encoder_definitions[name]
        assert definition.series is not None
        first, *_, last = place_members(members).places
        encoders = {label: encoder for encoder, label in members.items()}
        ends = {encoders[label]: quoted(label) for label in (first, last)}
        same = same_weights(members, results.tables["members"].set_index("encoder").weights.to_dict())
        for task in results.config.tasks:
            # A flat curve means nothing between members with the same weights, so that is said before any number.
            parts = [name_same_weights(same)] if same else []
            for encoder, label in ends.items():
                if (task, encoder) in probes.deepest:
                    parts.append(f"In {label}, {probes.in_brief(task, encoder)}")
            parts += models.in_brief(task, ends)
            if parts:
                text = (
                    f"{task}, {definition.title or name} by {definition.series.axis}, "
                    f"from {quoted(first)} to {quoted(last)} ({counted(len(members), 'member')}). "
                    f"{' '.join(parts)} Only a comparison can show a change."
                )
                yield Finding(task, " ".join([text, *models.cautions(task, ends)]))


# Comparisons


def _comparisons(results: Results, failed_tasks: Collection[str]) -> Iterator[str]:
    """Say for each comparison in how many cells it shows a difference, and which is the largest."""
    for name, measure in COMPARED.items():
        if name not in results.tables:
            continue
        table = with_sizes(results, results.tables[name])
        for (factor, first, second), rows in table.groupby(["factor", "first", "second"], sort=False):
            heading = f"{factor.capitalize()} {quoted(first)} minus {quoted(second)}, in {measure}"
            measured = rows.dropna(subset="difference")
            if measured.empty:
                yield f"{heading}: there is no result, because {rows.note.iloc[0]}."
            else:
                cautions = _comparison_cautions(results, name, measured, failed_tasks)
                largest = _largest(name, measured, results.config.interventions.score_name)
                yield " ".join([f"{heading}:", _outcome(measured), largest, *cautions])


def _outcome(rows: pd.DataFrame) -> str:
    tested, note = rows.dropna(subset="p_holm"), rows.note.iloc[0]
    if tested.empty:
        return "no test is possible." if pd.isna(note) else f"no test is possible: {note}."
    differences = tested.difference[tested.p_holm < LEVEL]
    if differences.empty:
        where = f"any of {len(tested):,} comparisons" if len(tested) > 1 else "the one comparison"
        return f"after Holm's correction, no difference is shown in {where}."
    sides = Counter("higher" if difference > 0 else "lower" for difference in differences)
    found = listed(f"{side} in {part_of(count, len(tested), 'comparison')}" for side, count in sides.most_common())
    return f"after Holm's correction, the first is {found}."


def _largest(name: str, rows: pd.DataFrame, score_name: str) -> str:
    """Give the largest difference among those that are shown or, if none is, among all."""
    shown = rows[rows.p_holm < LEVEL]
    candidates, which = (shown, "largest of these") if len(shown) else (rows, "largest")
    row = rows.loc[candidates.difference.abs().idxmax()]
    values = row.difference, row.word_ci_low, row.word_ci_high
    if name == "intervention_comparisons":
        difference = effect_with_interval(*values, score_name)
    else:
        difference = str(ReportedValue(*values, row.sentences, chance=None))
    text = f"The {which if len(rows) > 1 else 'difference'} is {difference}"
    if pd.notna(row.p_holm):
        text += f", with a corrected p of {row.p_holm:.2g}"
    cell = row.reindex(["task", "encoder", "layer", "classifier", "position", "method", "condition"]).dropna()
    names = [f"{key} {as_in_file(key, value)}" for key, value in cell.items() if key not in row.factor.split(", ")]
    text += f", for {', '.join(names)}."
    if len(shown) and row.word_ci_low <= 0 <= row.word_ci_high:
        text += " Its interval includes zero, so take it as weak evidence."
    return text


def _comparison_cautions(
    results: Results, name: str, rows: pd.DataFrame, failed_tasks: Collection[str]
) -> Iterator[str]:
    tasks = distinct(task for sides in rows.task for task in sides.split(" - "))
    if name == "comparisons":
        if failed := [task for task in failed_tasks if task in tasks]:
            yield f"Caution: {listed(failed, at_most=3)} failed a check."
        if real_text := [task for task in tasks if results.task(task).real_text]:
            yield f"In {listed(real_text, at_most=3)}, without matched pairs, this compares accuracies and not gains."
    elif name == "intervention_comparisons" and failed_rows(results, "intervention_controls").task.isin(tasks).any():
        yield EFFECT_CAUTION


# The replication


def _replication(results: Results) -> Iterator[str]:
    """Say how close the accuracies are to the published ones, and how the paper's claims fare."""
    if not results.config.release:
        return
    both = results.tables["comparison"].dropna(subset=["published", "accuracy"])
    for protocol, rows in both.groupby("protocol", sort=False):
        gaps = (rows.accuracy - rows.published).abs()
        yield (
            f"{PROTOCOLS[protocol]}, accuracy is within {CLOSE} points of the published one in "
            f"{part_of((gaps <= CLOSE).sum(), len(gaps), 'cell')}, and {gaps.mean():.1f} points from it on average."
        )
    claims = results.tables["claims"]
    if verdicts := Counter(claims.verdict[claims.source == "corrected"]):
        counts = listed(f"{quoted(verdict)} for {count:,}" for verdict, count in verdicts.most_common())
        yield (
            f"Of the paper's claims, counted once for each encoder, this run's verdict is {counts}. "
            "These verdicts rest on accuracies alone, without intervals."
        )


# The checks


class Check(NamedTuple):
    """What the report says of one check. A failed one names the table that has the rows that failed."""

    state: Literal["passed", "failed", "note"]
    text: str
    table: str | None = None


def describe_checks(results: Results) -> list[Check]:
    """Return the state of every check, failures first."""
    if results.config.probed_tasks:
        checks = [*_sanity_check(results), _audit(results)]
    else:
        checks = [Check("note", "No word is probed, so the sanity check and the audit do not apply.")]
    checks += [*_intervention_controls(results), *_notes(results)]
    checks.sort(key=lambda check: check.state != "failed")
    return [check._replace(text=one_line(check.text)) for check in checks]


def _probe_cautions(results: Results) -> dict[str, str]:
    """Return the caution for each task that failed the audit or the sanity check."""
    cautions = {}
    for task, rows in failed_rows(results, "audit").groupby("task", sort=False):
        cautions[task] = f"Caution: the audit of {task} has a serious finding ({listed(distinct(rows.check))})."
    # A failed sanity check says more than the audit, which usually fails with it.
    for task in failed_rows(results, "controls").task:
        cautions[task] = f"Caution: {task} failed the sanity check, so its accuracies are no evidence of context."
    return cautions


def _tasks(rows: pd.DataFrame) -> str:
    return listed(distinct(rows.task), at_most=5)


def _sanity_check(results: Results) -> Iterator[Check]:
    tasks = results.tasks(results.config.probed_tasks)
    matched = {name: task for name, task in tasks.items() if not task.real_text}
    judged, failed = results.tables["controls"].dropna(subset="at_chance"), failed_rows(results, "controls")
    if len(failed):
        text = (
            f"Sanity check failed: {len(failed):,} of {counted(len(judged), 'control cell')} "
            f"{'is' if len(failed) == 1 else 'are'} not at chance. Other words give the label away in {_tasks(failed)}."
        )
        yield Check("failed", text, "controls")
    elif len(judged):
        cells = f"all {len(judged):,} control cells are" if len(judged) > 1 else "the one control cell is"
        yield Check("passed", f"Sanity check: {cells} at chance.")
        if unchecked := [name for name in matched if name not in set(judged.task)]:
            yield Check("note", f"Sanity check: there is no control cell in {listed(unchecked, at_most=5)}.")
    elif matched:
        reason = why_no_controls(matched.values(), results.contexts.values())
        yield Check("note", f"Sanity check: not run, because {reason}.")

    if real_text := [name for name in tasks if name not in matched]:
        summary = results.tables["summary"]
        has_gains = "gain" in summary and summary.gain.notna().any()
        yield Check(
            "note",
            f"There are no matched pairs in {listed(real_text, at_most=5)}, so the sanity check does not apply. "
            "A word can give its neighbor's label away by its own form, so an accuracy above chance is no evidence of "
            f"context there. {'Go by the gain.' if has_gains else 'No encoder sees context, so there is no gain.'}",
        )


def _audit(results: Results) -> Check:
    serious = failed_rows(results, "audit")
    if serious.empty:
        return Check("passed", "Dataset audit: no serious finding.")
    text = f"Dataset audit: {counted(len(serious), 'serious finding')}, in {_tasks(serious)}."
    return Check("failed", text, "audit")


def _intervention_controls(results: Results) -> Iterator[Check]:
    if "intervention_controls" not in results.tables:
        return
    count, failed = len(results.tables["intervention_controls"]), failed_rows(results, "intervention_controls")
    if len(failed):
        text = f"Interventions: {len(failed)} of {count} controls fail, so do not trust the effects in "
        yield Check("failed", f"{text}{_tasks(failed)}.", "intervention_controls")
    elif count > 1:
        yield Check("passed", f"Interventions: all {count} controls hold.")
    elif count == 1:
        yield Check("passed", "Interventions: the one control holds.")
    else:
        yield Check("note", "Interventions: no control could be run. The notes in their table say why.")


def _notes(results: Results) -> Iterator[Check]:
    if "behavior" in results.tables:
        noted = results.tables["behavior"].dropna(subset="note")
        for (encoder, note), rows in noted.groupby(["encoder", "note"], sort=False):
            yield Check("note", f"Behavior of {results.config.encoder_titles[encoder]} in {_tasks(rows)}: {note}")
    for place, reason in results.selected_probes.tasks_without_intervals().items():
        yield Check("note", f"{place} has no interval over words: {reason}.")
