"""Probe accuracy beside the effect of each intervention, layer by word."""

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle

from neighborprobe.analysis.use import SMALLEST_SHARE
from neighborprobe.figures import accuracies, maps, style
from neighborprobe.figures.look import PLAIN, Look, TaskDisplay
from neighborprobe.figures.sheet import Sheet
from neighborprobe.figures.subject import Subject
from neighborprobe.figures.tasks import describe_shown

METHODS = {
    "whole": "swap the vector",
    "mean": "swap along the means",
    "probe": "swap along a probe",
    "das": "swap along DAS",
    "das_control": "DAS, arbitrary answers",
    "random": "swap a random axis",
    "erase": "erase the feature",
    "erase_random": "erase a random axis",
}
CELL = ["encoder", "layer", "position"]
COLUMNS = ["task", *CELL, "measure", "sentences", "value", "low", "high", "interval", "chance", "readable_but_not_used"]


def draw_use(subject: Subject) -> Sheet:
    (task,) = describe_shown(subject)
    sentences = subject.loaded_tasks[task.name].sentences
    expected, foil = (sentences.columns[name][0].strip() for name in ("expected", "foil"))
    return draw_use_maps(
        subject.summary(),
        subject.table("interventions"),
        subject.table("use"),
        task,
        title=subject.title,
        example=f"{sentences.texts[0]}   →   {expected}, not {foil}",
        encoder_names=subject.encoder_names,
        look=subject.look,
    )


def draw_use_maps(
    summary: pd.DataFrame,
    effects: pd.DataFrame,
    verdicts: pd.DataFrame,
    task: TaskDisplay,
    *,
    title: str,
    example: str,
    encoder_names: dict[str, str],
    look: Look = PLAIN,
) -> Sheet:
    """A band for each encoder, from one task's rows of summary.tsv, interventions.tsv and use.tsv."""
    known = accuracies.shown_accuracies(summary, [task], encoder_names, look.interval)
    methods = [method for method in METHODS if (effects.method == method).any()]
    cells = _cells(known, effects, verdicts, methods)
    with style.print_style():
        sheet = Sheet(look.width, title)
        sheet.write(example, style="italic")
        sheet.key([(Rectangle((0, 0), 1, 1, **maps.OUTLINE), "readable, use not shown"), *maps.target_key(task)])
        for encoder, name in encoder_names.items():
            sheet.write(f"{name}{_behavior(effects[effects.encoder == encoder])}", 8, weight="bold")
            panels = _maps(cells[cells.encoder == encoder], methods, task)
            maps.draw_maps(sheet, panels, task, look)
            maps.draw_scales(sheet, list(dict.fromkeys(panel.scale for panel in panels)))
        note = (
            f"Bold: the accuracy's {accuracies.interval_name(look.interval)} lies above chance, "
            f"or the effect's {accuracies.interval_name('words')} excludes zero."
        )
        sheet.write(accuracies.paragraph(note, accuracies.missing_intervals(known, [task])), style.SMALL_TYPE)
    caption = accuracies.paragraph(
        "What each word's vector knows, and whether the model uses it. Rows are layers, and columns are words.",
        f"Known: {accuracies.describe_accuracies(known, [task], encoder_names)}",
        "Used: the effect of an intervention on that vector, which is the log-odds that the expected word loses",
        "against its foil.",
        note,
        "An outlined cell is readable by its interval over words, but is not shown to be used: its effect is not",
        f"clearly above zero, or is under {SMALLEST_SHARE:.0%} of a full one.",
        "n/a marks an effect that is not defined." * bool(cells.value.isna().any()),
        accuracies.describe_words([task]),
    )
    return sheet.finish(cells.reindex(columns=COLUMNS), caption)


def _cells(known: pd.DataFrame, effects: pd.DataFrame, verdicts: pd.DataFrame, methods: list[str]) -> pd.DataFrame:
    """A row for each cell of each panel. Its `measure` is accuracy or a method."""
    effects = effects.rename(columns={"effect": "value", "ci_low": "low", "ci_high": "high"})
    parts = [known.assign(measure="accuracy", value=known.accuracy)]
    for method in methods:
        own = effects.loc[effects.method == method, [*CELL, "sentences", "value", "low", "high"]]
        parts.append(known[["task", *CELL]].merge(own, how="left").assign(measure=method, interval="words"))
    cells = pd.concat(parts, ignore_index=True).astype({"sentences": "Int64"})
    # Marked in the probe's panel and in that of the method that decided.
    unused = verdicts[verdicts.readable.eq(True) & verdicts.used.eq(False)]
    marked = {(*row[:3], measure) for row in unused[[*CELL, "method"]].to_numpy() for measure in ("accuracy", row[3])}
    return cells.assign(readable_but_not_used=[tuple(row) in marked for row in cells[[*CELL, "measure"]].to_numpy()])


def _behavior(effects: pd.DataFrame) -> str:
    real = effects[(effects.method != "das_control") & (effects.sentences > 0)]
    if real.empty:
        return ": no effect is defined"
    return f": prefers the expected word in {real.accuracy_before[real.sentences.idxmax()]:.0f}% of test sentences"


def _maps(cells: pd.DataFrame, methods: list[str], task: TaskDisplay) -> list[maps.Map]:
    cells = cells.assign(is_outlined=cells.readable_but_not_used)
    panels = [maps.accuracy_map("Known\nprobe accuracy (%)", cells[cells.measure == "accuracy"], task)]
    effects = cells[cells.measure != "accuracy"].assign(is_clear=(cells.low > 0) | (cells.high < 0))
    # One scale for all methods, so that a control is read against what it controls.
    largest = max(float(np.ceil(10 * np.nan_to_num(effects.value.abs().max()))) / 10, 0.5)
    scale = maps.Scale("Effect (log-odds)", "PiYG_r", (-largest, 0, largest), "{:z.1f}")
    for method in methods:
        role = "Control" if "random" in method or "control" in method else "Used"
        panels.append(maps.Map(f"{role}\n{METHODS[method]}", effects[effects.measure == method], scale))
    return panels
