"""The state of a study's checks, and the cautions that a failed one puts on a task's findings."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from neighborprobe.analysis.controls import why_no_controls
from neighborprobe.report.study import Row, Study, grouped, having
from neighborprobe.report.wording import counted, distinct, listed, one_line


class Check(NamedTuple):
    state: Literal["passed", "failed", "note"]
    text: str
    table: str = ""  # which has the rows that failed
    rows: Sequence[Row] = ()


def has_failed(row: Row) -> bool:
    return row.get("severity") == "serious" or "False" in (row.get("at_chance"), row.get("passed"))


def checks(study: Study) -> list[Check]:
    """Failures first."""
    unprobed = Check("note", "No word is probed, so the sanity check and the audit do not apply.")
    found = [
        *([*_sanity(study), _audit(study)] if study.probed else [unprobed]),
        *_interventions(study),
        *_notes(study),
    ]
    found.sort(key=lambda check: check.state != "failed")
    return [check._replace(text=one_line(check.text)) for check in found]


def probe_cautions(study: Study) -> dict[str, str]:
    """By task. A failed sanity check says more than the audit, which usually fails with it."""
    audit = {
        task: f"Caution: the audit of {task} has a serious finding ({listed(distinct(row['check'] for row in rows))})."
        for (task,), rows in grouped(_failures(study, "audit"), "task").items()
    }
    return audit | {
        row["task"]: f"Caution: {row['task']} failed the sanity check, so its accuracies are no evidence of context."
        for row in _failures(study, "controls")
    }


def effect_cautions(study: Study) -> dict[tuple[str, str], str]:
    """By task and encoder."""
    failed = [(row["task"], row["encoder"]) for row in _failures(study, "intervention_controls")]
    return dict.fromkeys(failed, "Caution: a control failed, so do not trust these effects.")


def dropped_matches(study: Study, task: str) -> str | None:
    """How many of the rows that were found for a task are in it."""
    rows = grouped(study.rows("matches", task=task), "outcome")
    if not rows:
        return None
    kept, dropped = (sum(int(row["count"]) for row in rows.get((outcome,), [])) for outcome in ("kept", "dropped"))
    most_first = sorted(rows.get(("dropped",), []), key=lambda row: -int(row["count"]))
    reasons = "; ".join(f"{int(row['count']):,} because {row['reason']}" for row in most_first)
    text = f"Of {counted(kept + dropped, 'match')}, {kept:,} were kept"
    text += f" and {dropped:,} dropped: {reasons}." if dropped else "."
    if missing := [f"{int(row['count']):,} because {row['reason']}" for row in rows.get(("missing",), [])]:
        text += f" Words are missing in the rest: {'; '.join(missing)}."
    return text


def _failures(study: Study, table: str) -> list[Row]:
    return list(filter(has_failed, study.rows(table)))


def _tasks(rows: list[Row]) -> str:
    return listed(distinct(row["task"] for row in rows), at_most=5)


def _sanity(study: Study) -> Iterator[Check]:
    judged, failed = having(study.rows("controls"), "at_chance"), _failures(study, "controls")
    real_text = [name for name, task in study.probed.items() if task.real_text]
    if failed:
        text = (
            f"Sanity check failed: {len(failed):,} of {counted(len(judged), 'control cell')} "
            f"{'is' if len(failed) == 1 else 'are'} not at chance. Other words give the label away in {_tasks(failed)}."
        )
        yield Check("failed", text, "controls", failed)
    elif judged:
        cells = f"all {len(judged):,} control cells are" if len(judged) > 1 else "the one control cell is"
        yield Check("passed", f"Sanity check: {cells} at chance.")
        if unchecked := [name for name in study.probed if name not in {*real_text, *(row["task"] for row in judged)}]:
            yield Check("note", f"Sanity check: there is no control cell in {listed(unchecked, at_most=5)}.")
    elif matched := [task for task in study.probed.values() if not task.real_text]:
        yield Check("note", f"Sanity check: not run, because {why_no_controls(matched, study.contexts.values())}.")
    if real_text:
        has_gains = having(study.rows("summary"), "gain")
        yield Check(
            "note",
            f"There are no matched pairs in {listed(real_text, at_most=5)}, so the sanity check does not apply. "
            "A word can give its neighbor's label away by its own form, so an accuracy above chance is no evidence of "
            f"context there. {'Go by the gain.' if has_gains else 'No encoder sees context, so there is no gain.'}",
        )


def _audit(study: Study) -> Check:
    if serious := _failures(study, "audit"):
        text = f"Dataset audit: {counted(len(serious), 'serious finding')}, in {_tasks(serious)}."
        return Check("failed", text, "audit", serious)
    return Check("passed", "Dataset audit: no serious finding.")


def _interventions(study: Study) -> Iterator[Check]:
    controls, failed = study.rows("intervention_controls"), _failures(study, "intervention_controls")
    if failed:
        text = f"Interventions: {len(failed)} of {len(controls)} controls fail, so do not trust the effects in "
        yield Check("failed", f"{text}{_tasks(failed)}.", "intervention_controls", failed)
    elif controls:
        held = f"all {len(controls)} controls hold" if len(controls) > 1 else "the one control holds"
        yield Check("passed", f"Interventions: {held}.")
    elif "intervention_controls" in study.tables:
        yield Check("note", "Interventions: no control could be run. The notes in their table say why.")


def _notes(study: Study) -> Iterator[Check]:
    for (encoder, note), rows in grouped(having(study.rows("behavior"), "note"), "encoder", "note").items():
        yield Check("note", f"Behavior of {study.title(encoder)} in {_tasks(rows)}: {note}")
    for place, reason in study.without_intervals.items():
        yield Check("note", f"{place} has no interval over words: {reason}.")
