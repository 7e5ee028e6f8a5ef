"""Published accuracies against ours, under both protocols."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from neighborprobe.figures import style
from neighborprobe.replication.comparison import KEY, moving_most

PANELS = {"as_released": "As released", "corrected": "Corrected"}
NAMED_CELLS = 12
ROW_INCHES, SCATTER_INCHES = 0.32, 2.7


def draw_comparison(comparison: pd.DataFrame, encoder_names: dict[str, str]) -> Figure:
    """Above, a row for each of the cells that move most. Below, a point for each cell with a published value."""
    named = moving_most(comparison, NAMED_CELLS)
    heights = [ROW_INCHES * len(named) + 0.8, SCATTER_INCHES]
    with style.print_style():
        figure = Figure(figsize=(style.WIDTH, sum(heights)), layout="constrained")
        FigureCanvasAgg(figure)
        grid = figure.add_gridspec(2, 1, height_ratios=heights)
        above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        if named:
            _draw_rows(above.subplots(), comparison, named, encoder_names)
            above.legend(loc="outside upper right", ncols=4, frameon=False, handletextpad=0.2, columnspacing=1)
        for axes, protocol in zip(below.subplots(1, 2), PANELS, strict=True):
            _draw_points(axes, comparison, protocol, encoder_names)
    return figure


def _draw_rows(axes: Axes, comparison: pd.DataFrame, cells: list[list[str]], encoder_names: dict[str, str]) -> None:
    table, order = comparison.set_index(KEY), [tuple(cell) for cell in cells]
    released, corrected = (table[table.protocol == protocol].loc[order] for protocol in PANELS)
    red, blue = style.Colour(15, 0.75, 55).rgb, style.Colour(255, 0.85, 32).rgb
    series = (
        ("Published", released.published, -0.24, "D", style.INK, "white"),
        ("As released", released.accuracy, 0, "s", red, red),
        ("As released, no run dropped", released.unfiltered, 0, "x", red, red),
        ("Corrected", corrected.accuracy, 0.24, "o", blue, blue),
    )
    rows = pd.RangeIndex(len(cells))
    for label, values, shift, marker, edge, face in series:
        axes.plot(values, rows + shift, marker, label=label, mec=edge, mfc=face, markersize=4, clip_on=False)
    axes.hlines(rows, released.ci_low, released.ci_high, color=red, linewidth=0.8)
    axes.hlines(rows + 0.24, corrected.ci_low, corrected.ci_high, color=blue, linewidth=0.8)
    for row in rows[::2]:
        axes.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
    labels = [
        f"{encoder_names[encoder]}, {task} at {position}\n{dropped} of {runs} runs dropped"
        for (task, encoder, position), dropped, runs in zip(cells, released.dropped, released.runs, strict=True)
    ]
    axes.set_yticks(rows, labels)
    axes.set(ylim=(len(cells) - 0.5, -0.5), xlabel="Accuracy (%)")
    axes.set_xlim(right=101)


def _draw_points(axes: Axes, comparison: pd.DataFrame, protocol: str, encoder_names: dict[str, str]) -> None:
    """On the diagonal, the two agree."""
    colours = {encoder_names[name]: colour.rgb for name, colour in style.encoder_colours(encoder_names).items()}
    cells = comparison[comparison.protocol == protocol].dropna(subset=["published", "accuracy"])
    axes.axline((0, 0), slope=1, color=style.INK, linewidth=0.6, dashes=(4, 2))
    axes.vlines(cells.published, cells.ci_low, cells.ci_high, color=style.INK, linewidth=0.5)
    if len(cells):
        cells = cells.assign(name=cells.encoder.map(encoder_names))
        order = {"hue_order": list(colours), "style_order": list(colours)}
        sns.scatterplot(cells, x="published", y="accuracy", hue="name", style="name", palette=colours, ax=axes, **order)
        axes.legend(loc="lower right", frameon=False)
    axes.set(xlim=(0, 102), ylim=(0, 102), xlabel="Published accuracy (%)", ylabel="Our accuracy (%)")
    axes.set_title(f"{PANELS[protocol]}: {len(cells)} cells", size=style.TITLE_SIZE)
