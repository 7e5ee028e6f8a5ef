"""Published accuracies against ours, under both protocols."""

from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from neighborprobe.analysis.results import Results
from neighborprobe.config.drawings import Drawing
from neighborprobe.figures import content, style
from neighborprobe.figures.content import with_limits
from neighborprobe.figures.layout import Appearance, StackedFigure, even_parts, text_height, text_width, wrap
from neighborprobe.figures.style import SMALL_TYPE
from neighborprobe.replication.comparison import KEY, most_changed_cells

PANELS = {"as_released": "As released", "corrected": "Corrected"}
NAMED_CELLS = 12
MARKERS = "oX^sDv"
# In inches.
LEFT, ROW_HEIGHT, SMALLEST_SCATTER, LARGEST_SCATTER = 0.5, 0.29, 1.8, 2.7


def draw_comparison(results: Results, drawing: Drawing, appearance: Appearance) -> StackedFigure:
    """Draw the replication's figure."""
    return plot_comparison(results.table("comparison"), appearance)


@style.drawing_style()
def plot_comparison(comparison: pd.DataFrame, appearance: Appearance) -> StackedFigure:
    """Plot a row for each of the cells that move most, and below those a point for each cell that was published."""
    names, interval = appearance.encoder_names, appearance.interval
    rows, named = with_limits(comparison, interval), most_changed_cells(comparison, NAMED_CELLS)
    point = {"markersize": 4, "markeredgecolor": "white", "markeredgewidth": 0.3, "linewidth": 0}
    line_styles: dict[str, dict[str, Any]] = {
        name: point | {"marker": marker, "color": appearance.colours[name].for_lines}
        for name, marker in zip(names, cycle(MARKERS))
    }
    missing = content.note_missing_intervals(rows.accuracy, rows.low, "cells")

    figure = StackedFigure(appearance)
    figure.add_legend([(style.error_bar_key(), content.interval_name(interval))])
    if named:
        _draw_rows(figure, rows, named, appearance)
    figure.add_legend([(Line2D([], [], **line_styles[name]), text) for name, text in names.items()])
    for protocols in even_parts(list(PANELS), int(figure.width / (LEFT + SMALLEST_SCATTER))):
        share = figure.width / len(protocols)
        side = min(share - LEFT - 0.15, LARGEST_SCATTER)
        height = side * (0.85 if len(protocols) > 1 else 0.6)
        for i, protocol in enumerate(protocols):
            _draw_points(figure.add_panel(i * share + LEFT, side, height), rows, protocol, line_styles)
        figure.end_row()
    figure.add_text(missing, SMALL_TYPE)

    caption = content.paragraph(
        "Published accuracies against ours on the authors' sentences, with their code's settings (as released) and",
        "with ours (corrected).",
        "Each row is one of the cells in which the two differ most." if named else "",
        "In the scatter plots each point is a cell with a published value, and on the diagonal the two agree.",
        f"Error bars are 95% intervals over {interval}, {content.what_is_covered(interval, rows)}.",
        "As released, they leave out the runs that the authors' filter drops.",
        missing,
    )
    return figure.finish(rows, caption)


def _draw_rows(figure: StackedFigure, comparison: pd.DataFrame, cells: list[list[str]], appearance: Appearance) -> None:
    """Draw the published accuracy and both of ours in a row for each cell, given as task, encoder and position."""
    table, order = comparison.set_index(KEY), [tuple(cell) for cell in cells]
    released, corrected = (table[table.protocol == protocol].loc[order] for protocol in PANELS)
    labels, widest = [], min(2.2, 0.45 * figure.width)
    for (task, encoder, position), dropped, runs in zip(cells, released.dropped, released.runs, strict=True):
        name = f"{appearance.encoder_names[encoder]}, {task} at {appearance.position_name(position)}"
        labels.append("\n".join(wrap(text, widest, SMALL_TYPE) for text in (name, f"{dropped} of {runs} runs dropped")))
    left = max(text_width(label, SMALL_TYPE) for label in labels) + 0.15
    height = len(cells) * max(ROW_HEIGHT, *(text_height(label, SMALL_TYPE) + 0.06 for label in labels))
    axes = figure.add_panel(left, figure.width - left - 0.15, height)
    red, blue = style.Colour(15, 0.75, 55).rgb, style.Colour(255, 0.85, 32).rgb
    marks = (
        ("Published", released.published, -0.24, "D", style.INK, "white"),
        ("As released", released.accuracy, 0, "s", red, red),
        ("As released, no run dropped", released.unfiltered, 0, "x", red, red),
        ("Corrected", corrected.accuracy, 0.24, "o", blue, blue),
    )
    rows = pd.RangeIndex(len(cells))
    for label, values, shift, marker, edge, face in marks:
        axes.plot(values, rows + shift, marker, label=label, mec=edge, mfc=face, markersize=4, clip_on=False)
    axes.hlines(rows, released.low, released.high, color=red, linewidth=0.8, gid="as_released")
    axes.hlines(rows + 0.24, corrected.low, corrected.high, color=blue, linewidth=0.8, gid="corrected")
    for row in rows[::2]:
        axes.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
    axes.set_yticks(rows, labels, size=SMALL_TYPE)
    lowest = min(90, axes.get_xlim()[0])
    step = 10 if 10 * (figure.width - left) / (101 - lowest) > 0.35 else 25
    axes.set_xticks([tick for tick in range(0, 101, step) if tick >= lowest])
    axes.set(xlim=(lowest, 101), ylim=(len(cells) - 0.5, -0.5), xlabel="Accuracy (%)")
    axes.tick_params(length=2.5, width=0.6)
    figure.add_legend([(line, str(line.get_label())) for line in axes.lines])
    figure.end_row()


def _draw_points(axes: Axes, comparison: pd.DataFrame, protocol: str, line_styles: dict[str, dict]) -> None:
    """Draw one protocol's accuracies against the published ones. On the diagonal, the two agree."""
    cells = comparison[comparison.protocol == protocol].dropna(subset=["published", "accuracy"])
    axes.axline((0, 0), slope=1, color=style.INK, linewidth=0.6, dashes=(4, 2))
    for encoder, line_style in line_styles.items():
        own = cells[cells.encoder == encoder]
        axes.vlines(own.published, own.low, own.high, color=line_style["color"], alpha=0.45, linewidth=0.5, zorder=1)
        axes.plot(own.published, own.accuracy, clip_on=False, **line_style)
    ticks = range(0, 101, 20)
    axes.set(xticks=ticks, yticks=ticks, xlabel="Published accuracy (%)", ylabel="Our accuracy (%)")
    axes.set(xlim=(0, 102), ylim=(0, 102))
    axes.tick_params(length=2.5, width=0.6)
    axes.set_title(f"{PANELS[protocol]}: {content.count_range([len(cells)], 'cell')}", size=style.FONT_SIZE, pad=4)
