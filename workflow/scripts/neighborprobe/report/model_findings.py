"""What the models do with a feature, in sentences: about one task, or about one encoder over its tasks."""

from collections.abc import Iterable, Iterator

from neighborprobe.analysis.use import SMALLEST_SHARE
from neighborprobe.report.checks import effect_cautions, probe_cautions
from neighborprobe.report.estimates import Estimate, log_odds, spread
from neighborprobe.report.probe_findings import Findings
from neighborprobe.report.study import Row, Study, grouped, having, number
from neighborprobe.report.wording import counted, distinct, listed, part_of, quoted

TARGET, ANSWER, OTHER = "at the target", "where the answer is read", "at other words"
READABLE = "cell| (layer by word) in which a probe reads the label"
USED = f"Use means an effect above zero and at least {SMALLEST_SHARE:.0%} of a full one."


def behavior(study: Study) -> Findings:
    by_condition = grouped(having(study.rows("behavior_conditions"), "accuracy"), "task", "encoder")
    for row in having(study.rows("behavior"), "accuracy"):
        found = preference(row)
        text = (
            f"{row['task']}: {study.title(row['encoder'])} prefers the expected word in {found} of "
            f"{counted(found.sentences, 'test sentence')}"
        )
        text += ", which is not shown to be above 50%." if found.has_interval and not found.is_above else "."
        if len(parts := by_condition.get((row["task"], row["encoder"]), [])) > 1:
            first, *_, last = sorted(parts, key=lambda part: number(part, "accuracy"))
            if first["accuracy"] != last["accuracy"]:
                ends = (f"{preference(part)} in {quoted(part['condition'])}" for part in (first, last))
                text += f" By condition, it runs from {' to '.join(ends)}."
        yield row["task"], text + unit_note(study, [row])


def behavior_by_encoder(study: Study) -> Iterator[str]:
    for (encoder,), rows in grouped(having(study.rows("behavior"), "accuracy"), "encoder").items():
        found = [preference(row)._replace(place=row["task"]) for row in rows]
        text = (
            f"{study.title(encoder)} is shown to prefer the expected word in more than half of the test sentences in "
            f"{part_of(sum(each.is_above for each in found), len(found), 'task')}, {spread(found, at='in')}."
        )
        if (unshown := [each.place for each in found if not each.is_above]) and len(unshown) < len(found):
            text += f" That is not shown in {listed(unshown, at_most=3, last='or')}."
        yield text + unit_note(study, rows)


def use(study: Study) -> Findings:
    cautions, key = Cautions(study), ("task", "encoder", "layer", "position", "method")
    effects = {cell: rows[0] for cell, rows in grouped(study.rows("interventions"), *key).items()}
    for (task, encoder), rows in grouped(use_rows(study), "task", "encoder").items():
        text = f"{task}, {study.title(encoder)}, by the intervention {quoted(rows[0]['method'])}: {_used(study, rows)}"
        # In the last layer, a swap where the answer is read has a full effect by construction.
        for place, own in _by_place(study, rows).items():
            if place != ANSWER:
                best = max(own, key=lambda row: number(row, "effect"))
                effect = log_odds(effects[tuple(best[column] for column in key)], "effect", "ci")
                text += (
                    f" The largest effect {place} is {effect}, at {quoted(best['position'])} in layer {best['layer']}."
                )
        yield task, " ".join([text + unit_note(study, rows), *cautions.about(task, [encoder])])


def use_by_encoder(study: Study) -> Iterator[str]:
    """Tasks that failed a check or have no verdict are not counted."""
    failed = probe_cautions(study)
    for (encoder,), rows in grouped(use_rows(study), "encoder").items():
        kept = [row for row in _judged(rows) if row["task"] not in failed]
        tasks = distinct(row["task"] for row in kept)
        text = f"{study.title(encoder)}, by the intervention {quoted(rows[0]['method'])}"
        text += f", over {counted(len(tasks), 'task')}" * bool(tasks) + f": {_used(study, kept)}"
        if left_out := distinct(row["task"] for row in rows if row["task"] not in tasks):
            text += f" Left out, for a failed check or for lack of a verdict: {listed(left_out, at_most=3)}."
        yield text + unit_note(study, kept)


def use_rows(study: Study) -> list[Row]:
    return having(study.main_rows("use"), "effect")


def used_of_readable(rows: list[Row]) -> tuple[int, int] | None:
    """None if no cell has a verdict."""
    judged = _judged(rows)
    readable = [row for row in judged if row["readable"] == "True"]
    return (sum(row["used"] == "True" for row in readable), len(readable)) if judged else None


def preference(row: Row) -> Estimate:
    value, low, high = (number(row, column) for column in ("accuracy", "ci_low", "ci_high"))
    return Estimate(value, low, high, 50, int(row["sentences"]), "%")


def unit_note(study: Study, rows: list[Row]) -> str:
    tasks = distinct(row["task"] for row in rows if not study.tasks[row["task"]].has_targets)
    return f" With no target word named, intervals are not over words in {listed(tasks, at_most=3)}." * bool(tasks)


class Cautions:
    def __init__(self, study: Study) -> None:
        self._of_effects, self._of_probes = effect_cautions(study), probe_cautions(study)

    def about(self, task: str, encoders: Iterable[str]) -> list[str]:
        found = [*(self._of_effects.get((task, encoder)) for encoder in encoders), self._of_probes.get(task)]
        return distinct(filter(None, found))


def _judged(rows: list[Row]) -> list[Row]:
    return having(having(rows, "used"), "readable")


def _used(study: Study, rows: list[Row]) -> str:
    if not (counts := used_of_readable(rows)):
        return "use cannot be judged."
    if not counts[1]:
        return "no cell (layer by word) is shown to be readable."
    text = f"the model is shown to use {part_of(*counts, READABLE)}"
    places = {place: used_of_readable(own) for place, own in _by_place(study, rows).items()}
    parts = [f"{own[0]:,} of {own[1]:,} {place}" for place, own in places.items() if own and own[1]]
    return text + f": {listed(parts)}" * (len(parts) > 1) + f". {USED}"


def _by_place(study: Study, rows: list[Row]) -> dict[str, list[Row]]:
    """Only an effect at the other words shows that the model takes the label from a neighbor."""
    places: dict[str, list[Row]] = {TARGET: [], ANSWER: [], OTHER: []}
    for row in rows:
        is_answer = row["position"] in study.answering(row["task"], row["encoder"])
        places[TARGET if row["position"] == study.target(row["task"]) else ANSWER if is_answer else OTHER].append(row)
    return {place: own for place, own in places.items() if own}
