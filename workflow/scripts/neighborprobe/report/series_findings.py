"""One finding for each series of models and task, from its first member to its last."""

from collections.abc import Iterator

from neighborprobe.figures.series import name_same_weights, place_members, same_weights
from neighborprobe.figures.subject import ShownSeries
from neighborprobe.report import model_findings
from neighborprobe.report.probe_findings import Findings, ProbeFindings
from neighborprobe.report.study import Study, grouped, having
from neighborprobe.report.wording import counted, listed, part_of, quoted


def series_of(study: Study) -> list[ShownSeries]:
    """A member that was selected alone is an encoder like any other."""
    return [ShownSeries(**each) for each in study.design.series if len(each["members"]) > 1]


def ends(study: Study) -> Findings:
    """The ends are those of the figure's axis."""
    probes, cautions = ProbeFindings(study), model_findings.Cautions(study)
    weights = {row["encoder"]: row["weights"] for row in study.rows("members")}
    for series in series_of(study):
        encoders = {label: encoder for encoder, label in series.members.items()}
        first, *_, last = place_members(series).places
        both = {encoders[label]: quoted(label) for label in (first, last)}
        same = same_weights(series, weights)
        for task in study.tasks:
            # A flat curve means nothing between such members, so that is said before any number.
            parts = [name_same_weights(same)] if same else []
            parts += _changes(study, probes, task, both)
            if parts:
                text = (
                    f"{task}, {series.title} by {series.axis}, from {' to '.join(both.values())} "
                    f"({counted(len(encoders), 'member')}). {' '.join(parts)} Only a comparison can show a change."
                )
                yield task, " ".join([text, *cautions.about(task, both)])


def _changes(study: Study, probes: ProbeFindings, task: str, both: dict[str, str]) -> Iterator[str]:
    for encoder, label in both.items():
        if text := probes.in_brief(task, encoder):
            yield f"In {label}, {text}"
    scored = grouped(having(study.rows("behavior", task=task), "accuracy"), "encoder")
    if rows := [row for encoder in both for row in scored.get((encoder,), [])]:
        shares = listed(f"{model_findings.preference(row)} for {both[row['encoder']]}" for row in rows)
        yield f"The share of test sentences in which the expected word is preferred is {shares}."
        yield from filter(None, [model_findings.unit_note(study, rows).strip()])
    cells, verdicts = grouped(model_findings.use_rows(study), "task", "encoder"), []
    for encoder, label in both.items():
        if own := cells.get((task, encoder)):
            if not (counts := model_findings.used_of_readable(own)):
                verdicts.append(f"cannot be judged for {label}")
            elif not counts[1]:
                verdicts.append(f"has no readable cell to go by for {label}")
            else:
                verdicts.append(f"is shown in {part_of(*counts, 'readable cell')} for {label}")
    if verdicts:
        yield f"Use {', and '.join(verdicts)}."
