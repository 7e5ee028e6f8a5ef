"""The state of a study's checks, for the report and findings.json."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import pandas as pd

from neighborprobe.analysis.results import Results
from neighborprobe.report.names import encoder_name
from neighborprobe.report.tables import failed_rows
from neighborprobe.report.wording import counted, distinct, listed, one_line, part_of

BLIND = "where the vector cannot have seen the target word"
# For each table of controls, the stage that it checks and what a control is.
CONTROLS = {
    "intervention_controls": (
        "Interventions",
        "A control tests the code on a change whose result is known in advance.",
    ),
    "route_controls": ("Routes", "A control tests the code, for example that a head's messages add up to its output."),
}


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
    checks += _controls(results, "intervention_controls")
    checks += [*_controls(results, "route_controls"), *_notes(results), *_notes_on_routes(results)]
    checks.sort(key=lambda check: ("failed", "passed", "note").index(check.state))
    return [check._replace(text=one_line(check.text)) for check in checks]


def probe_cautions(results: Results) -> dict[str, str]:
    """Return the caution for each task that failed the audit or the sanity check."""
    cautions = {}
    for task, rows in failed_rows(results, "audit").groupby("task", sort=False):
        cautions[task] = (
            f"Caution: the audit of these sentences has a serious finding ({listed(distinct(rows.check))})."
        )
    # A failed sanity check says more than the audit, which usually fails with it.
    for task in failed_rows(results, "controls").task:
        cautions[task] = "Caution: this task failed the sanity check, so its accuracies are no evidence of context."
    return cautions


def _tasks(rows: pd.DataFrame) -> str:
    return listed(distinct(rows.task), at_most=5)


def _sanity_check(results: Results) -> Iterator[Check]:
    tasks = results.tasks(results.config.probed_tasks)
    matched = {name: task for name, task in tasks.items() if not task.real_text}
    judged, failed = results.tables["controls"].dropna(subset="at_chance"), failed_rows(results, "controls")
    if len(failed):
        text = (
            f"Sanity check failed: probes are not at chance in {len(failed):,} of {counted(len(judged), 'case')} "
            f"{BLIND}. Other words give the label away in {_tasks(failed)}."
        )
        yield Check("failed", text, "controls")
    elif len(judged):
        yield Check(
            "passed", f"Sanity check: probes are at chance in {part_of(len(judged), len(judged), 'case')} {BLIND}."
        )
        if unchecked := [name for name in matched if name not in set(judged.task)]:
            yield Check("note", f"Sanity check: there is no such case in {listed(unchecked, at_most=5)}.")
    elif matched:
        yield Check(
            "note",
            "Sanity check: not run. It needs a probed vector that cannot know the label, such as one before the target "
            "word in a left-to-right model, or beside it in an encoder without context. This study has none.",
        )

    if real_text := [name for name in tasks if name not in matched]:
        summary = results.tables["summary"]
        has_gains = "gain" in summary and summary.gain.notna().any()
        yield Check(
            "note",
            f"There are no minimal pairs in {listed(real_text, at_most=5)}, so the sanity check does not apply. "
            "A word can give its neighbor's label away by its own form, so an accuracy above chance is no evidence of "
            f"context there. {'Go by the gain.' if has_gains else 'No encoder sees context, so there is no gain.'}",
        )


def _audit(results: Results) -> Check:
    serious = failed_rows(results, "audit")
    if serious.empty:
        faults = "unbalanced labels, overlap of training and test data, and other words that give the label away"
        return Check("passed", f"Dataset audit: no serious finding in a search for {faults}.")
    text = f"Dataset audit: {counted(len(serious), 'serious finding')}, in {_tasks(serious)}."
    return Check("failed", text, "audit")


def _controls(results: Results, name: str) -> Iterator[Check]:
    """Describe a table of controls that hold by construction, if the study has it."""
    if name not in results.tables:
        return
    stage, meaning = CONTROLS[name]
    table, failed = results.tables[name], failed_rows(results, name)
    count, skipped = table.passed.notna().sum(), table[table.passed.isna()]
    controls = "controls that ran" if len(skipped) else "controls"
    if len(failed):
        text = f"{stage}: {len(failed)} of {count} {controls} fail, so do not trust the effects in "
        yield Check("failed", f"{text}{_tasks(failed)}. {meaning}", name)
    elif count > 1:
        yield Check("passed", f"{stage}: all {count} {controls} hold. {meaning}")
    elif count == 1:
        yield Check("passed", f"{stage}: the one control that ran holds. {meaning}")
    else:
        yield Check("note", f"{stage}: no control could be run.")
    for (control, note), rows in skipped.groupby(["control", "note"], sort=False):
        models = listed((encoder_name(results, encoder) for encoder in distinct(rows.encoder)), at_most=3)
        yield Check("note", f"{stage}: the control {control} did not run for {models} in {_tasks(rows)}. {note}")


def _notes_on_routes(results: Results) -> Iterator[Check]:
    """Say which tasks, encoders and rows the routes leave out. Why a whole route is missing stands in its finding."""
    config, design = results.config, results.design
    if not design.route_receipts:
        return
    if tasks := [task for task in config.tasks if task not in design.route_reads]:
        lack = "for want of minimal pairs or of anything under `routes.read`"
        yield Check("note", f"Routes: none are traced in {listed(tasks, at_most=5)}, {lack}.")
    if others := [encoder_name(results, name) for name in config.encoders if name not in design.language_models]:
        yield Check("note", f"Routes: none are traced in {listed(others, at_most=5)}, for want of attention heads.")
    for task, encoder in design.route_receipts:
        for note in distinct(note for each in results.routes(task, encoder) if each.messages for note in each.notes):
            yield Check("note", f"Routes of {encoder_name(results, encoder)} in {task}: {note}")


def _notes(results: Results) -> Iterator[Check]:
    untested = [
        name
        for name in results.config.probed_tasks
        if results.probed_task(name).tested.sum() < results.task(name).tested.sum()
    ]
    if untested:
        folds = max(results.task(name).sentences.fold_count for name in untested)
        text = (
            f"There are fewer runs than folds in {listed(untested, at_most=3)}, so the probes did not test every word."
        )
        yield Check("note", f"{text} `runs: {folds}` would.")
    if "behavior" in results.tables:
        behavior = results.tables["behavior"]
        is_model = behavior.encoder.isin(results.design.language_models)
        if len(unscored := behavior[is_model & (behavior.unscored > 0)]):
            models = listed((encoder_name(results, encoder) for encoder in distinct(unscored.encoder)), at_most=3)
            yield Check("note", f"Scoring: some rows of {_tasks(unscored)} have no score from {models}.")
        elif is_model.any() and not results.config.probed_tasks:
            yield Check("passed", "Scoring: no language model has left a row unscored.")
        # A note on a language model that is not shown to do the task stands in its finding.
        noted = behavior[behavior.does_task.eq(True) | ~is_model].dropna(subset="note")
        for (encoder, note), rows in noted.groupby(["encoder", "note"], sort=False):
            yield Check("note", f"Behavior of {encoder_name(results, encoder)} in {_tasks(rows)}: {note}")
    for place, reason in results.selected_probes.tasks_without_intervals().items():
        yield Check("note", f"{place} has no interval over words: {reason}.")
