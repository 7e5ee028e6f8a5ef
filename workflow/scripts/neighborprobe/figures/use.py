"""Probe accuracy beside the effect of each intervention, layer by word."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle

from neighborprobe.figures import style
from neighborprobe.figures.bars import TaskDisplay
from neighborprobe.figures.subject import Subject
from neighborprobe.figures.tasks import describe_task
from neighborprobe.formats.sentences import read_sentences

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
UNUSED: dict[str, Any] = {"fill": False, "edgecolor": "#f28e00", "linewidth": 0.9, "clip_on": False}
# In inches.
ROW_HEIGHT, NARROWEST_COLUMN, NARROWEST_PANEL, PANEL_MARGIN = 0.13, 0.23, 1.15, 0.25


def draw_use(subject: Subject) -> Figure:
    (shown,) = subject.tasks
    sentences = read_sentences(shown.table)
    expected, foil = (sentences.columns[name][0].strip() for name in ("expected", "foil"))
    return draw_use_maps(
        subject.summary(),
        subject.table("interventions"),
        subject.table("use"),
        describe_task(shown.table, shown.feature, shown.target),
        title=subject.title,
        example=f"{sentences.texts[0]}   →   {expected}, not {foil}",
        encoder_names=subject.encoder_names,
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
) -> Figure:
    """A band for each encoder, from one task's rows of summary.tsv, interventions.tsv and use.tsv."""
    methods = [method for method in METHODS if (effects.method == method).any()]
    panel = PANEL_MARGIN + max(NARROWEST_PANEL, NARROWEST_COLUMN * len(task.positions))
    fitting = max(1, int((style.WIDTH - 0.6) / panel))
    rows = -(-(1 + len(methods)) // fitting)
    columns = -(-(1 + len(methods)) // rows)
    label = 0.72 * max(style.text_width(_label(task, position), 6.5, bold=True) for position in task.positions)
    heights = [
        0.25 + rows * (0.45 + label + max(0.7, ROW_HEIGHT * summary[summary.encoder == name].layer.nunique()))
        for name in encoder_names
    ]
    with style.print_style():
        heading = style.wrap(title, style.WIDTH - 0.2, style.TITLE_SIZE, bold=True)
        line = style.wrap(example, style.WIDTH - 0.2)
        top = 0.3 + 0.16 * (heading.count("\n") + line.count("\n") + 2)
        figure = Figure(figsize=(style.WIDTH, top + sum(heights)), layout="constrained")
        FigureCanvasAgg(figure)
        head, *bands = figure.subfigures(1 + len(heights), 1, height_ratios=[top, *heights], squeeze=False).flat
        head.text(0.5, 0.95, heading, size=style.TITLE_SIZE, weight="bold", ha="center", va="top")
        head.text(0.5, 0.24 / top, line, style="italic", ha="center", va="bottom")
        key = Rectangle((0, 0), 1, 1, **UNUSED)
        head.legend([key], ["readable, but not used"], loc="lower center", frameon=False, borderaxespad=0)
        for band, (encoder, name) in zip(bands, encoder_names.items(), strict=True):
            own = effects[effects.encoder == encoder]
            band.suptitle(style.wrap(f"{name}{_behavior(own)}", style.WIDTH - 0.2, bold=True), weight="bold", size=8)
            panels = [band.add_subplot(rows, columns, i + 1) for i in range(1 + len(methods))]
            _draw_band(band, panels, summary[summary.encoder == encoder], own, methods, task)
            for i, axes in enumerate(panels):
                axes.set(xlabel="", ylabel="" if i % columns else "Layer")
            _mark_unused(panels, verdicts[verdicts.encoder == encoder], methods, task)
    return figure


def _behavior(effects: pd.DataFrame) -> str:
    real = effects[(effects.method != "das_control") & (effects.sentences > 0)]
    if real.empty:
        return ": no effect is defined"
    return f": prefers the expected word in {real.accuracy_before[real.sentences.idxmax()]:.0f}% of test sentences"


def _draw_band(
    band: SubFigure,
    panels: list[Axes],
    summary: pd.DataFrame,
    effects: pd.DataFrame,
    methods: list[str],
    task: TaskDisplay,
) -> None:
    layers = sorted(set(summary.layer), reverse=True)

    def grid(rows: pd.DataFrame, values: str) -> pd.DataFrame:
        cells = rows.pivot(index="layer", columns="position", values=values)
        return cells.reindex(index=layers, columns=list(task.positions)).astype(float)

    _draw_map(panels[0], grid(summary, "accuracy"), task, "{:.0f}", vmin=task.chance, vmax=100, cmap="mako_r")
    panels[0].set_title("Known\nprobe accuracy (%)", size=7)
    # One scale for all methods, so that a control is read against what it controls.
    largest = max(float(np.nan_to_num(effects.effect.abs().max())), 0.5)
    for axes, method in zip(panels[1:], methods, strict=True):
        cells = grid(effects[effects.method == method], "effect")
        _draw_map(axes, cells, task, "{:z.1f}", vmin=-largest, vmax=largest, cmap="PiYG_r")
        role = "Control" if "random" in method or "control" in method else "Used"
        axes.set_title(f"{role}\n{METHODS[method]}", size=7)
    band.colorbar(panels[1].collections[0], ax=panels, aspect=25, pad=0.015, label="Effect (log-odds)")


def _draw_map(axes: Axes, cells: pd.DataFrame, task: TaskDisplay, form: str, **colours: float | str) -> None:
    labels = [_label(task, position) for position in task.positions]
    annotation = {"annot": cells.map(form.format), "fmt": "", "annot_kws": {"size": 5.5}}
    sns.heatmap(cells, ax=axes, cbar=False, xticklabels=labels, yticklabels=True, **annotation, **colours)
    # A cell without an effect must not look like one whose effect is zero.
    axes.set_facecolor("#d9d9d9")
    for row, column in np.argwhere(cells.isna().to_numpy()):
        axes.text(column + 0.5, row + 0.5, "n/a", size=5, ha="center", va="center", color="#555555")
    axes.tick_params(length=0, labelsize=6.5)
    axes.tick_params(axis="y", rotation=0)
    for position, label in zip(task.positions, axes.get_xticklabels(), strict=True):
        label.set(rotation=45, ha="right", rotation_mode="anchor")
        label.set_fontweight("bold" if position == task.target else "normal")


def _label(task: TaskDisplay, position: str) -> str:
    word = task.positions[position].strip()
    return style.wrap(f"{word} (target)" if position == task.target else word or f"[{position}]", 1.2, 6.5)


def _mark_unused(panels: list[Axes], verdicts: pd.DataFrame, methods: list[str], task: TaskDisplay) -> None:
    """In the probe's panel and in that of the method that decided."""
    layers, positions = sorted(set(verdicts.layer), reverse=True), list(task.positions)
    for cell in verdicts[verdicts.readable.eq(True) & verdicts.used.eq(False)].itertuples():
        corner = positions.index(cell.position) + 0.06, layers.index(cell.layer) + 0.08
        for axes in (panels[0], panels[1 + methods.index(cell.method)]):
            axes.add_patch(Rectangle(corner, 0.88, 0.84, gid="unused", **UNUSED))
