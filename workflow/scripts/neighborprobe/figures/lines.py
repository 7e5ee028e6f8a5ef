"""The one plotter of lines with intervals, and accuracy by layer as its first use. Lengths are in inches.

A figure of lines turns its table into `Line`s, asks `arrange_panels` where its panels go, and calls `draw_panel` for
each. gain.py, regions.py and series.py do the same.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from neighborprobe.figures import content, style
from neighborprobe.figures.content import TaskDisplay, shown_accuracies
from neighborprobe.figures.layout import Appearance, Legend, StackedFigure, annotate, even_parts, wrap
from neighborprobe.figures.style import FONT_SIZE, MARGIN, PALE_INK, SMALL_TYPE

MARKERS = "os^Dv*"
CHANCE_LINE: dict[str, Any] = {"color": PALE_INK, "linewidth": 0.8, "linestyle": (0, (1, 1.5))}
BAND_OPACITY = 0.13
PANEL_GAP, WIDEST_PANEL, MARKER_SPACING = 0.09, 2.6, 0.075


class LineStyle(NamedTuple):
    """How a line looks, in a panel and in the legend."""

    colour: Any
    marker: str = "o"
    dashes: Any = "-"  # "none" leaves the points unjoined

    @property
    def properties(self) -> dict[str, Any]:
        # In a narrow panel the markers hide the dashes, so those of a broken line are hollow.
        face = self.colour if self.dashes in ("-", "none") else "white"
        return {"color": self.colour, "linestyle": self.dashes, "marker": self.marker, "mfc": face, "mew": 0.5}

    def key(self) -> Line2D:
        return Line2D([], [], markersize=3, linewidth=1.1, **self.properties)


class Line(NamedTuple):
    name: str
    line_style: LineStyle
    points: pd.DataFrame  # the columns x, value, low and high, from left to right
    # A "level" line has one point, and runs through it across the whole panel, with a band.
    form: Literal["band", "level", "error bars"] = "band"


class Axis(NamedTuple):
    limits: tuple[float, float]
    ticks: Sequence[float]
    label: str = ""
    tick_labels: Sequence[str] | None = None  # by default, the ticks' numbers
    rotation: int = 0  # of the ticks' labels


class Panel(NamedTuple):
    """Where a panel stands in its row. Only the first has the labels of the y axis."""

    left: float
    width: float
    height: float
    is_first: bool
    drop: float = 0  # from the top of the row


def percent_axis(label: str, values: pd.DataFrame) -> Axis:
    """Return a y axis from below the least of these values up to 100."""
    floor = min(80, 10 * math.floor(max(0, values.min().min()) / 10))
    return _padded_axis(label, floor, 100, range(100, floor - 1, -10 if floor >= 50 else -20))


def signed_axis(label: str, values: pd.DataFrame, least_range: tuple[float, float]) -> Axis:
    """Return a y axis with round ends that holds these values and `least_range`."""
    numbers = np.append(values.to_numpy(float), least_range)
    ticks = list(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(np.nanmin(numbers), np.nanmax(numbers)))
    return _padded_axis(label, ticks[0], ticks[-1], ticks)


def _padded_axis(label: str, low: float, high: float, ticks: Sequence[float]) -> Axis:
    padding = 0.03 * (high - low)
    return Axis((low - padding, high + padding), ticks, label)


def arrange_panels(
    figure: StackedFigure,
    names: Sequence[str],
    left: float,
    narrowest: float,
    height: float,
    widest: float = WIDEST_PANEL,
) -> list[dict[str, Panel]]:
    """Return centred rows of equal panels, one for each name. `left` is the space for the labels of the y axis."""
    usable = figure.width - left - MARGIN + PANEL_GAP
    rows = even_parts(names, int(usable / (narrowest + PANEL_GAP)))
    pitch = min(usable / len(rows[0]), widest)
    left += (usable - pitch * len(rows[0])) / 2
    return [
        {name: Panel(left + i * pitch, pitch - PANEL_GAP, height, i == 0) for i, name in enumerate(row)} for row in rows
    ]


def draw_panel(
    figure: StackedFigure,
    panel: Panel,
    lines: Sequence[Line],
    x_axis: Axis,
    y_axis: Axis,
    chances: Iterable[float],
    if_empty: str,
) -> Axes:
    """Draw lines over a grid, with a dotted line at each of `chances`, and a note if they have no value at all."""
    axes = figure.add_panel(panel.left, panel.width, panel.height, panel.drop)
    axes.set_xticks(x_axis.ticks, x_axis.tick_labels)
    axes.set_yticks(y_axis.ticks if panel.is_first else [])
    axes.set(xlim=x_axis.limits, xlabel=x_axis.label, ylim=y_axis.limits, ylabel=y_axis.label if panel.is_first else "")
    axes.tick_params(length=2, width=0.6, pad=2, labelsize=SMALL_TYPE)
    axes.tick_params(axis="x", labelrotation=x_axis.rotation)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines["left"].set_visible(panel.is_first)
    axes.hlines(y_axis.ticks, *x_axis.limits, color=style.GRID, linewidth=0.4, zorder=0.5)
    for chance in chances:
        axes.axhline(chance, zorder=1.5, gid="chance", **CHANCE_LINE)
    for line in lines:
        _draw_line(axes, line, inches_per_unit=panel.width / (x_axis.limits[1] - x_axis.limits[0]))
    if all(line.points.value.isna().all() for line in lines):
        annotate(axes, if_empty, (0.5, 0.6), (0, 0), "axes fraction", size=SMALL_TYPE)
    return axes


def _draw_line(axes: Axes, line: Line, inches_per_unit: float) -> None:
    x, value, low, high = line.points[["x", "value", "low", "high"]].to_numpy(float).T
    colour, marked = line.line_style.colour, slice(None)
    if line.form == "level":
        x, marked = np.insert(axes.get_xlim(), 1, x), slice(1, 2)
        value, low, high = value.repeat(3), low.repeat(3), high.repeat(3)
    elif line.form == "band" and len(x) > 1 and not np.isnan(value).any():
        # Crowded markers are thinned out, but not where a point between two gaps would then vanish.
        marked = slice(0, None, math.ceil(MARKER_SPACING / (inches_per_unit * np.diff(x).mean())))

    if line.form == "error bars":
        axes.vlines(x, low, high, color=colour, linewidth=0.7, gid=line.name)
    elif len(x) == 1:
        axes.vlines(x, low, high, color=colour, alpha=3 * BAND_OPACITY, linewidth=4, gid=line.name)
    else:
        # Where bands overlap, their edges tell them apart.
        edge = {"edgecolor": (colour, 0.55), "linewidth": 0.25, "linestyle": line.line_style.dashes}
        axes.fill_between(x, low, high, facecolor=(colour, BAND_OPACITY), gid=line.name, **edge)
    axes.plot(
        x,
        value,
        markevery=marked,
        markersize=2.5,
        linewidth=1,
        clip_on=False,
        gid=line.name,
        **line.line_style.properties,
    )


def name_panel(axes: Axes, tasks: list[TaskDisplay], position: str, width: float, appearance: Appearance) -> None:
    """Write a position's name and its example word above its panel, and mark and shade that of a target."""
    word, name = tasks[0].positions[position], appearance.position_name(position)
    mark = content.target_mark(tasks, position)
    weight = "bold" if mark else "normal"
    rise = 2.0
    for text, size, properties in (
        (content.sentence_counts(tasks, position), SMALL_TYPE, {"color": PALE_INK}),
        (name if word else "", SMALL_TYPE, {"color": PALE_INK}),
        (word or name, FONT_SIZE, {"weight": weight}),
        (mark, SMALL_TYPE, {"weight": weight}),
    ):
        if text:
            text = wrap(text, width, size, bold=properties.get("weight") == "bold")
            rise += annotate(axes, text, (0.5, 1), (0, rise), "axes fraction", size=size, va="bottom", **properties)
    if mark:
        axes.set_facecolor(style.TARGET_SHADE)


def chance_and_band(chance: str, band: str) -> Legend:
    """Return the legend's entries for the line of chance and for a band, with these texts."""
    return [(Line2D([], [], **CHANCE_LINE), chance), (Patch(color=style.INK, alpha=BAND_OPACITY, linewidth=0), band)]


# Accuracy by layer

DASHES = ("-", (0, (3, 1.2)), (0, (4, 1, 1, 1)), (0, (1.5, 1)))
# Okabe and Ito's colours.
CONDITION_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
# The curves in a panel: of encoders and conditions together, and of either alone.
MOST_MIXED_CURVES, MOST_CURVES = 4, 6
LEFT, NARROWEST_PANEL, END_PADDING, TICK_SPACING = 0.47, 0.72, 0.07, 0.19


class CurveGroup(NamedTuple):
    """Curves that share a panel at each position."""

    heading: str
    tasks: list[TaskDisplay]
    line_styles: dict[tuple[str, str], LineStyle]  # by task and encoder
    legend: Legend


@style.drawing_style()
def plot_curves(summary: pd.DataFrame, tasks: list[TaskDisplay], appearance: Appearance) -> StackedFigure:
    """Plot one classifier's rows of the summary by layer, with a panel for each probed word."""
    rows = shown_accuracies(summary, tasks, appearance)
    names = {encoder: appearance.encoder_names[encoder] for encoder in rows.encoder.unique()}
    groups = _group_curves(tasks, names, appearance)
    shares_legend = len({tuple(label for _, label in group.legend) for group in groups}) == 1
    marks = chance_and_band(content.chance_name(tasks), content.interval_name(appearance.interval))

    figure = StackedFigure(appearance)
    if shares_legend:
        figure.add_legend(groups[0].legend)
    figure.add_legend(marks if rows.low.notna().any() else marks[:1])
    for group in groups:
        figure.add_text(group.heading, weight="bold")
        if not shares_legend:
            figure.add_legend(group.legend)
        _draw_group(figure, group, rows, appearance, is_alone=len(groups) == 1)
    figure.add_text(content.explain_missing_intervals(rows, tasks), SMALL_TYPE)

    level = [name for encoder, name in names.items() if not rows.layer[rows.encoder == encoder].any()]
    caption = content.paragraph(
        content.describe_accuracies(rows, tasks, names),
        "Each panel is one word, with the layers from left to right.",
        f"A level line is an encoder with only layer 0: {content.join_distinct(level)}." if level else "",
        content.describe_intervals("Bands are", rows, tasks),
        "The dotted grey line is chance.",
        content.describe_words(tasks, names),
    )
    return figure.finish(rows, caption)


def _group_curves(tasks: list[TaskDisplay], names: dict[str, str], appearance: Appearance) -> list[CurveGroup]:
    """Where one panel cannot hold all curves, keep the conditions together, or else the encoders."""
    line_styles = {
        name: LineStyle(appearance.colours[name].for_lines, MARKERS[i % len(MARKERS)]) for i, name in enumerate(names)
    }
    groups = []
    if len(tasks) > 1 and len(names) > 1 and len(tasks) * len(names) <= MOST_MIXED_CURVES:
        own = {
            (task.name, name): line_style._replace(dashes=DASHES[i])
            for name, line_style in line_styles.items()
            for i, task in enumerate(tasks)
        }
        legend = [(line_style.key(), names[name]) for name, line_style in line_styles.items()]
        legend += [(LineStyle(style.INK, dashes=DASHES[i]).key(), task.feature) for i, task in enumerate(tasks)]
        groups.append(CurveGroup("", tasks, own, legend))
    elif len(tasks) > 1 and (tasks[0].condition_of or len(names) == 1):
        task_pens = [
            LineStyle(colour, MARKERS[i], DASHES[i % len(DASHES)]) for i, colour in enumerate(CONDITION_COLOURS)
        ]
        for name, title in names.items():
            for part in even_parts(tasks, MOST_CURVES):
                own = {(task.name, name): task_pens[i] for i, task in enumerate(part)}
                legend = [(task_pens[i].key(), task.feature) for i, task in enumerate(part)]
                groups.append(CurveGroup(title, part, own, legend))
    else:
        for task in tasks:
            for encoders in even_parts(list(names), MOST_CURVES):
                own = {(task.name, name): line_styles[name] for name in encoders}
                legend = [(line_styles[name].key(), names[name]) for name in encoders]
                groups.append(CurveGroup(task.feature if len(tasks) > 1 else "", [task], own, legend))
    return groups


def _draw_group(
    figure: StackedFigure, group: CurveGroup, rows: pd.DataFrame, appearance: Appearance, is_alone: bool
) -> None:
    words = group.tasks[0].positions
    narrowest = max(NARROWEST_PANEL, min(content.widest_word(group.tasks[0], appearance), style.WIDEST_UNBROKEN_WORD))
    grid = arrange_panels(figure, list(words), LEFT, narrowest, height=1.0)
    if is_alone and len(grid) == 1:
        grid = arrange_panels(figure, list(words), LEFT, narrowest, height=1.45)
    # All panels of a figure share their scales.
    y_axis = percent_axis("Accuracy (%)", rows[["accuracy", "low", "chance"]])
    layers, points = sorted(set(rows.layer)), rows.assign(x=rows.layer, value=rows.accuracy)
    for panels in grid:
        for position, panel in panels.items():
            here, lines = points[points.position == position], []
            for (task, encoder), line_style in group.line_styles.items():
                own = here[(here.task == task) & (here.encoder == encoder)]
                lines.append(Line(f"{task}/{encoder}", line_style, own, "band" if own.layer.any() else "level"))
            chances = {task.chance_at(position) for task in group.tasks}
            axes = draw_panel(figure, panel, lines, _layer_axis(layers, panel.width), y_axis, chances, "no sentence")
            name_panel(axes, group.tasks, position, panel.width, appearance)
        figure.end_row(gap=MARGIN if panels is grid[-1] else 2 * MARGIN)
    last_row = list(grid[-1].values())
    figure.add_text("Layer", centre=(last_row[0].left + last_row[-1].left + last_row[-1].width) / 2)


def _layer_axis(layers: list[int], width: float) -> Axis:
    """Return an x axis that labels every layer if there is space, and otherwise evenly spaced ones."""
    first, last = layers[0], layers[-1]
    per_layer = (width - 2 * END_PADDING) / max(1, last - first)
    limits = first - END_PADDING / per_layer, last + END_PADDING / per_layer
    if all(per_layer * step >= TICK_SPACING for step in np.diff(layers)):
        return Axis(limits, layers)
    least = math.ceil(TICK_SPACING / per_layer)
    # A step that divides the depth labels the last layer too.
    step = next((step for step in range(least, 2 * least) if (last - first) % step == 0), least)
    return Axis(limits, range(first, last + 1, step))
