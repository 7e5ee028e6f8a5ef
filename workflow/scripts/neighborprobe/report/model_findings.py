"""What the models do with a feature, in sentences. Each function yields a task and a finding about it."""

from neighborprobe.analysis.use import SMALLEST_SHARE
from neighborprobe.report.checks import effect_cautions, probe_cautions
from neighborprobe.report.estimates import Estimate, log_odds
from neighborprobe.report.probe_findings import Findings
from neighborprobe.report.study import Row, Study, grouped, having, number
from neighborprobe.report.wording import counted, part_of, quoted


def behavior(study: Study) -> Findings:
    by_condition = grouped(having(study.rows("behavior_conditions"), "accuracy"), "task", "encoder")
    for row in having(study.rows("behavior"), "accuracy"):
        found = _preference(row)
        text = (
            f"{row['task']}: {study.title(row['encoder'])} prefers the expected word in {found} of "
            f"{counted(found.sentences, 'test sentence')}"
        )
        text += ", which is not shown to be above 50%." if found.has_interval and not found.is_above else "."
        if len(parts := by_condition.get((row["task"], row["encoder"]), [])) > 1:
            first, *_, last = sorted(parts, key=lambda part: number(part, "accuracy"))
            if first["accuracy"] != last["accuracy"]:
                ends = (f"{_preference(part)} in {quoted(part['condition'])}" for part in (first, last))
                text += f" By condition, it runs from {' to '.join(ends)}."
        yield row["task"], text + _unit_note(study, row["task"])


def use(study: Study) -> Findings:
    cautions, key = effect_cautions(study), ("task", "encoder", "layer", "position", "method")
    effects = {cell: rows[0] for cell, rows in grouped(study.rows("interventions"), *key).items()}
    for (task, encoder), rows in grouped(having(study.main_rows("use"), "effect"), "task", "encoder").items():
        judged = having(having(rows, "used"), "readable")
        readable = [row for row in judged if row["readable"] == "True"]
        used = sum(row["used"] == "True" for row in readable)
        text = f"{task}, {study.title(encoder)}, by the intervention {quoted(rows[0]['method'])}: "
        if readable:
            text += (
                f"the model is shown to use {part_of(used, len(readable), 'cell| (layer by word)')} in which a probe "
                f"reads the label, with an effect above zero and at least {SMALLEST_SHARE:.0%} of a full one."
            )
        else:
            text += "no cell (layer by word) is shown to be readable." if judged else "use cannot be judged."
        sides = grouped((row | {"side": str(row["position"] == study.target(task))} for row in rows), "side")
        places = {"True": "at the target", "False": "at another word" if study.target(task) else "of all"}
        for side, place in places.items():
            if own := sides.get((side,)):
                best = max(own, key=lambda row: number(row, "effect"))
                effect = log_odds(effects[tuple(best[column] for column in key)], "effect", "ci")
                text += (
                    f" The largest effect {place} is {effect}, at {quoted(best['position'])} in layer {best['layer']}."
                )
        own_cautions = cautions.get((task, encoder)), probe_cautions(study).get(task)
        yield task, " ".join(filter(None, [text + _unit_note(study, task), *own_cautions]))


def _preference(row: Row) -> Estimate:
    value, low, high = (number(row, column) for column in ("accuracy", "ci_low", "ci_high"))
    return Estimate(value, low, high, 50, int(row["sentences"]), "%")


def _unit_note(study: Study, task: str) -> str:
    return "" if study.tasks[task].has_targets else " The task names no target word, so intervals are not over words."
