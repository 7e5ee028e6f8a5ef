"""A model's own accuracy, in all and by condition, paradigm or prediction. Lengths are in inches.

The conditions stand one below the other, so that many long names stay legible.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from neighborprobe.analysis.results import Results
from neighborprobe.config.drawings import Drawing
from neighborprobe.figures import content, style
from neighborprobe.figures.layout import Appearance, StackedFigure, text_height, text_width, wrap
from neighborprobe.figures.lines import CHANCE_LINE, MARKERS, LineStyle, percent_axis
from neighborprobe.figures.style import MARGIN, SMALL_TYPE
from neighborprobe.figures.words import Terms, terms_of

COLUMNS = [
    *("task", "condition", "encoder", "sentences", "unscored"),
    *("accuracy", "low", "high", "interval", "chance", "does_task"),
]
# Beyond so many rows, they continue in a second panel beside the first, if the figure has the width.
MOST_IN_ONE_PANEL, WIDTH_FOR_TWO_PANELS = 24, 5.5
# The most of a panel's space that the names take.
NAME_SHARE = 0.58
ENCODER_SPACING, ROW_PADDING, NAME_GAP, RIGHT = 0.045, 0.03, 0.06, 0.09


class Row(NamedTuple):
    """One line of the figure: its name, and its cell for each encoder."""

    label: str
    cells: pd.DataFrame
    is_overall: bool


def draw_behavior(results: Results, drawing: Drawing, appearance: Appearance) -> StackedFigure:
    """Draw each language model's accuracy in one task."""
    overall, by_condition = (drawing.own_rows(results.table(name)) for name in ("behavior", "behavior_conditions"))
    return plot_behavior(overall, by_condition, terms_of(results.task(drawing.name)), appearance)


@style.drawing_style()
def plot_behavior(
    overall: pd.DataFrame, by_condition: pd.DataFrame, terms: Terms, appearance: Appearance
) -> StackedFigure:
    """Plot one task's rows of behavior.tsv and of behavior_conditions.tsv."""
    by_condition = by_condition.fillna({"condition": ""})
    conditions, left_out = content.shown_conditions(by_condition.condition, appearance)
    parts = [by_condition[by_condition.condition == name] for name in conditions]
    # A single condition is the whole task.
    parts = [overall.assign(condition=None), *parts] if len(parts) > 1 else parts
    parts = [part.set_index("encoder").loc[list(appearance.encoder_names)].reset_index() for part in parts]
    parts = [part.assign(low=part.ci_low, high=part.ci_high, interval=terms.units) for part in parts]
    data = pd.concat(parts)
    scoring = set(overall.encoder[overall.accuracy.notna()])
    names = {encoder: name for encoder, name in appearance.encoder_names.items() if encoder in scoring}
    line_styles = {
        encoder: LineStyle(appearance.colours[encoder].for_lines, MARKERS[i % len(MARKERS)])
        for i, encoder in enumerate(names)
    }
    drawn = data[data.encoder.isin(names)]

    figure = StackedFigure(appearance)
    if names:
        figure.add_legend([(line_styles[encoder].key(), name) for encoder, name in names.items()])
        interval = Line2D([], [], color=style.INK, linewidth=0.7), content.interval_name(terms.units)
        figure.add_legend([(Line2D([], [], **CHANCE_LINE), "chance"), interval])
        _draw_rows(figure, [_row(part[part.encoder.isin(names)], appearance) for part in parts], line_styles)
        figure.add_text("Accuracy (%)")
    shown = overall[overall.encoder.isin(appearance.encoder_names)]
    notes = content.paragraph(
        content.describe_unscored(shown, terms.trial, appearance.encoder_names),
        "Some accuracies have no interval." if (drawn.accuracy.notna() & drawn.low.isna()).any() else "",
        left_out,
    )
    figure.add_text(notes, SMALL_TYPE)
    if not names:
        return figure.finish(data[COLUMNS], notes)

    caption = content.paragraph(
        f"Accuracy of {content.join_distinct(names.values())}: how often the model {terms.right_answer},",
        f"in {content.count_range(shown.sentences[shown.sentences > 0], terms.trial)}",
        f"and by {terms.condition}." if len(parts) > 1 else "in all.",
        f"Bars are 95% intervals over {terms.units}.",
        f"The dotted line is chance{terms.chance}.",
        "Under a name, each model's unscored rows are counted in the legend's order." if drawn.unscored.any() else "",
        notes,
    )
    return figure.finish(data[COLUMNS], caption)


def _row(cells: pd.DataFrame, appearance: Appearance) -> Row:
    condition = cells.condition.iloc[0]
    is_overall = pd.isna(condition)
    return Row("all" if is_overall else content.condition_label(condition, appearance), cells, is_overall)


def _draw_rows(figure: StackedFigure, rows: list[Row], line_styles: dict[str, LineStyle]) -> None:
    """Draw the rows in one panel, or in two side by side."""
    across = 2 if len(rows) > MOST_IN_ONE_PANEL and figure.width >= WIDTH_FOR_TWO_PANELS else 1
    pitch = (figure.width - 2 * MARGIN) / across
    rows = [row._replace(label=_label(row, NAME_SHARE * pitch - NAME_GAP)) for row in rows]
    left = max(text_width(row.label, SMALL_TYPE, row.is_overall) for row in rows) + NAME_GAP
    least = ENCODER_SPACING * len(line_styles)
    heights = [max(least, text_height(row.label, SMALL_TYPE)) + ROW_PADDING for row in rows]
    x_axis = percent_axis("", pd.concat(row.cells for row in rows)[["accuracy", "low", "chance"]])
    length = math.ceil(len(rows) / across)
    for i in range(across):
        own = slice(i * length, (i + 1) * length)
        axes = figure.add_panel(MARGIN + i * pitch + left, pitch - left - RIGHT, sum(heights[own]))
        # The y axis counts inches from the top.
        edges = np.cumsum([0, *heights[own]])
        axes.set(xlim=x_axis.limits, xticks=x_axis.ticks, ylim=(edges[-1], 0))
        axes.set_yticks((edges[:-1] + edges[1:]) / 2, [row.label for row in rows[own]])
        axes.tick_params(length=0, pad=2, labelsize=SMALL_TYPE, labeltop=len(rows) > MOST_IN_ONE_PANEL)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.vlines(x_axis.ticks, 0, edges[-1], color=style.GRID, linewidth=0.4, zorder=0.5)
        for label, row in zip(axes.get_yticklabels(), rows[own], strict=True):
            label.set_fontweight("bold" if row.is_overall else "normal")
        _draw_cells(axes, rows[own], edges, line_styles)
    figure.end_row()


def _label(row: Row, inches: float) -> str:
    """Wrap a row's name, and write under it how many rows each model left unscored."""
    lines = [row.label]
    if row.cells.unscored.any():
        lines.append(f"unscored: {'; '.join(f'{count:,}' for count in row.cells.unscored)}")
    return "\n".join(wrap(line, inches, SMALL_TYPE, row.is_overall) for line in lines)


def _draw_cells(axes: Axes, rows: list[Row], edges: np.ndarray, line_styles: dict[str, LineStyle]) -> None:
    """Draw each encoder's point and interval in each row. Every other row is shaded, to lead the eye from its name."""
    for top, bottom in zip(edges[:-1:2], edges[1::2], strict=True):
        axes.axhspan(top, bottom, color=style.TARGET_SHADE, linewidth=0, zorder=0)
    chances = np.array([row.cells.chance.mean() for row in rows])
    axes.vlines(chances, edges[:-1], edges[1:], zorder=1.5, gid="chance").set(**CHANCE_LINE | {"linestyle": ":"})
    cells = pd.concat(row.cells for row in rows)
    for i, (encoder, line_style) in enumerate(line_styles.items()):
        own = cells[cells.encoder == encoder]
        y = (edges[:-1] + edges[1:]) / 2 + ENCODER_SPACING * (i - (len(line_styles) - 1) / 2)
        axes.hlines(y, own.low, own.high, color=line_style.colour, linewidth=0.7, gid=encoder)
        axes.plot(own.accuracy, y, markersize=2.5, gid=encoder, **line_style._replace(dashes="none").properties)
