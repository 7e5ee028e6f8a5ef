"""Published accuracies against ours, under both protocols."""

from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from neighborprobe.figures import accuracies, style
from neighborprobe.figures.look import PLAIN, Look, even_parts
from neighborprobe.figures.sheet import Sheet
from neighborprobe.figures.subject import Subject
from neighborprobe.formats.results import read_results
from neighborprobe.replication.comparison import KEY, moving_most

PANELS = {"as_released": "As released", "corrected": "Corrected"}
NAMED_CELLS = 12
MARKERS = "oX^sDv"
ROW_INCHES, SCATTER_INCHES = 0.29, 2.7
# In inches: the room for an axis' labels, and the smallest scatter plot.
LEFT, SMALLEST_SCATTER = 0.5, 1.8


def draw_replication(subject: Subject) -> Sheet:
    return draw_comparison(
        read_results(subject.tables["comparison"]), subject.encoder_names, subject.look, subject.title
    )


def draw_comparison(
    comparison: pd.DataFrame, encoder_names: dict[str, str], look: Look = PLAIN, title: str = ""
) -> Sheet:
    """Above, a row for each of the cells that move most. Below, a point for each cell with a published value."""
    rows, named = accuracies.with_limits(comparison, look.interval), moving_most(comparison, NAMED_CELLS)
    colours = look.colours(encoder_names)
    pens: dict[str, dict[str, Any]] = {
        name: {"marker": marker, "color": colours[name].for_lines, "markersize": 4, "mec": "white", "mew": 0.3, "lw": 0}
        for name, marker in zip(encoder_names, cycle(MARKERS))
    }
    missing = "Some cells have no interval over words." * bool((rows.accuracy.notna() & rows.low.isna()).any())
    with style.print_style():
        sheet = Sheet(look.width, title, [[(style.interval_key(), accuracies.interval_name(look.interval))]])
        if named:
            _draw_rows(sheet, rows, named, encoder_names, look)
        sheet.key([(Line2D([], [], **pens[name]), shown) for name, shown in encoder_names.items()])
        for protocols in even_parts(list(PANELS), int(look.width / (LEFT + SMALLEST_SCATTER))):
            share = look.width / len(protocols)
            side = min(share - LEFT - 0.15, SCATTER_INCHES)
            height = side * (0.85 if len(protocols) > 1 else 0.6)
            for i, protocol in enumerate(protocols):
                _draw_points(sheet.panel(i * share + LEFT, side, height), rows, protocol, pens)
            sheet.settle()
        sheet.write(missing, style.SMALL_TYPE)
    caption = accuracies.paragraph(
        "Published accuracies against ours on the authors' sentences, with their code's settings (as released) and",
        "with ours (corrected).",
        "Each row is one of the cells in which the two differ most." * bool(named),
        "In the scatter plots each point is a cell with a published value, and on the diagonal the two agree.",
        f"Error bars are 95% intervals over {look.interval}, {accuracies.covered(look.interval, rows)}.",
        "As released, they leave out the runs that the authors' filter drops.",
        missing,
    )
    return sheet.finish(rows, caption)


def _draw_rows(
    sheet: Sheet, comparison: pd.DataFrame, cells: list[list[str]], encoder_names: dict[str, str], look: Look
) -> None:
    table, order = comparison.set_index(KEY), [tuple(cell) for cell in cells]
    released, corrected = (table[table.protocol == protocol].loc[order] for protocol in PANELS)
    room = min(2.2, 0.45 * sheet.width)
    labels = [
        style.wrap(f"{encoder_names[encoder]}, {task} at {look.position(position)}", room, style.SMALL_TYPE)
        + "\n"
        + style.wrap(f"{dropped} of {runs} runs dropped", room, style.SMALL_TYPE)
        for (task, encoder, position), dropped, runs in zip(cells, released.dropped, released.runs, strict=True)
    ]
    left = max(style.text_width(label, style.SMALL_TYPE) for label in labels) + 0.15
    lines = max(label.count("\n") + 1 for label in labels)
    height = len(cells) * max(ROW_INCHES, lines * style.LINE * style.SMALL_TYPE / 72 + 0.06)
    axes = sheet.panel(left, sheet.width - left - 0.15, height)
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
    axes.hlines(rows, released.low, released.high, color=red, linewidth=0.8, gid="as_released")
    axes.hlines(rows + 0.24, corrected.low, corrected.high, color=blue, linewidth=0.8, gid="corrected")
    for row in rows[::2]:
        axes.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
    axes.set_yticks(rows, labels, size=style.SMALL_TYPE)
    lowest = min(90, axes.get_xlim()[0])
    step = 10 if 10 * (sheet.width - left) / (101 - lowest) > 0.35 else 25
    axes.set_xticks([tick for tick in range(0, 101, step) if tick >= lowest])
    axes.set(xlim=(lowest, 101), ylim=(len(cells) - 0.5, -0.5), xlabel="Accuracy (%)")
    axes.tick_params(length=2.5, width=0.6)
    sheet.key([(line, str(line.get_label())) for line in axes.lines])
    sheet.settle()


def _draw_points(axes: Axes, comparison: pd.DataFrame, protocol: str, pens: dict[str, dict]) -> None:
    """On the diagonal, the two agree."""
    cells = comparison[comparison.protocol == protocol].dropna(subset=["published", "accuracy"])
    axes.axline((0, 0), slope=1, color=style.INK, linewidth=0.6, dashes=(4, 2))
    for encoder, pen in pens.items():
        own = cells[cells.encoder == encoder]
        axes.vlines(own.published, own.low, own.high, color=pen["color"], alpha=0.45, linewidth=0.5, zorder=1)
        axes.plot(own.published, own.accuracy, clip_on=False, **pen)
    ticks = range(0, 101, 20)
    axes.set(xticks=ticks, yticks=ticks, xlabel="Published accuracy (%)", ylabel="Our accuracy (%)")
    axes.set(xlim=(0, 102), ylim=(0, 102))
    axes.tick_params(length=2.5, width=0.6)
    axes.set_title(f"{PANELS[protocol]}: {accuracies.spread([len(cells)], 'cell')}", size=style.FONT_SIZE, pad=4)
