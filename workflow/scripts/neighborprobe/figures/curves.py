"""Accuracy by layer, as curves with bands. Each probed word has a panel."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from neighborprobe.figures import accuracies, style
from neighborprobe.figures.look import PLAIN, Look, TaskDisplay, counts, even_parts, target_mark
from neighborprobe.figures.sheet import Legend, Sheet, annotate

LINES = ("-", (0, (3, 1.2)), (0, (4, 1, 1, 1)), (0, (1.5, 1)))
CHANCE: dict[str, Any] = {"color": style.PALE_INK, "linewidth": 0.8, "linestyle": (0, (1, 1.5))}
MARKERS = "os^Dv*"
# Okabe and Ito's colours.
CONDITION_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
# The curves in a panel: of encoders and conditions together, and of either alone.
MOST_MIXED, MOST_CURVES = 4, 6
BAND_OPACITY = 0.13

# In inches.
LEFT, GAP, NARROWEST_PANEL, WIDEST_UNBROKEN_WORD, WIDEST_PANEL = 0.47, 0.09, 0.72, 1.05, 2.6
END_ROOM, TICK_ROOM, MARKER_ROOM = 0.07, 0.19, 0.075


class Curve(NamedTuple):
    task: str
    encoder: str
    colour: Any
    line: Any
    marker: str


class Block(NamedTuple):
    """Curves that share a panel at each position."""

    heading: str
    tasks: list[TaskDisplay]
    curves: list[Curve]
    legend: Legend


def draw_curves(
    summary: pd.DataFrame, tasks: list[TaskDisplay], *, title: str, encoder_names: dict[str, str], look: Look = PLAIN
) -> Sheet:
    """Takes what `draw_bars` takes. An encoder that has only layer 0 is a level line."""
    rows = accuracies.shown_accuracies(summary, tasks, encoder_names, look.interval)
    names = {encoder: name for encoder, name in encoder_names.items() if encoder in set(rows.encoder)}
    with style.print_style():
        blocks = _arrange(tasks, names, look)
        marks: list[Any] = [(Line2D([], [], **CHANCE), accuracies.chance_name(tasks))]
        if rows.low.notna().any():
            marks.append((Patch(color=style.INK, alpha=BAND_OPACITY, lw=0), accuracies.interval_name(look.interval)))
        shares_legend = len({tuple(label for _, label in block.legend) for block in blocks}) == 1
        sheet = Sheet(look.width, title, [blocks[0].legend, marks] if shares_legend else [marks])
        for block in blocks:
            sheet.write(block.heading, weight="bold")
            if not shares_legend:
                sheet.key(block.legend)
            _draw_block(sheet, block, rows, look, is_alone=len(blocks) == 1)
        sheet.write(accuracies.missing_intervals(rows, tasks), style.SMALL_TYPE)
    level = [names[str(encoder)] for encoder, own in rows.groupby("encoder", sort=False) if not own.layer.any()]
    caption = accuracies.paragraph(
        accuracies.describe_accuracies(rows, tasks, names),
        "Each panel is one word, with the layers from left to right.",
        f"A level line is an encoder with only layer 0: {accuracies.listed(level)}." if level else "",
        accuracies.describe_intervals("Bands are", rows, tasks),
        "The dotted grey line is chance.",
        accuracies.describe_words(tasks),
    )
    return sheet.finish(accuracies.as_data(rows, tasks), caption)


def _arrange(tasks: list[TaskDisplay], names: dict[str, str], look: Look) -> list[Block]:
    """Where one panel cannot hold all curves, conditions stay together, and otherwise encoders do."""
    colours = look.colours(names)
    pens = {name: (colours[name].for_lines, "-", MARKERS[i % len(MARKERS)]) for i, name in enumerate(names)}
    if len(tasks) > 1 and len(names) > 1 and len(tasks) * len(names) <= MOST_MIXED:
        lines = dict(zip((task.name for task in tasks), LINES, strict=False))
        curves = [
            Curve(task, name, pens[name][0], line, pens[name][2]) for name in names for task, line in lines.items()
        ]
        legend = [(_key(*pens[name]), title) for name, title in names.items()]
        legend += [(_key(style.INK, lines[task.name], MARKERS[0]), task.feature) for task in tasks]
        return [Block("", tasks, curves, legend)]
    if len(tasks) > 1 and (tasks[0].condition_of or len(names) == 1):
        own = [(colour, LINES[i % len(LINES)], MARKERS[i]) for i, colour in enumerate(CONDITION_COLOURS)]
        return [
            Block(
                title,
                part,
                [Curve(task.name, name, *pen) for task, pen in zip(part, own, strict=False)],
                [(_key(*pen), task.feature) for task, pen in zip(part, own, strict=False)],
            )
            for name, title in names.items()
            for part in even_parts(tasks, MOST_CURVES)
        ]
    return [
        Block(
            task.feature if len(tasks) > 1 else "",
            [task],
            [Curve(task.name, name, *pens[name]) for name in part],
            [(_key(*pens[name]), names[name]) for name in part],
        )
        for task in tasks
        for part in even_parts(list(names), MOST_CURVES)
    ]


def _key(colour: Any, line: Any, marker: str) -> Line2D:
    return Line2D([], [], color=colour, linestyle=line, marker=marker, markersize=3, linewidth=1.1, **_face(line))


def _face(line: Any) -> dict[str, Any]:
    """In a narrow panel the markers hide the dashes, so those of a broken line are hollow."""
    return {"markeredgewidth": 0.5} | ({} if line == "-" else {"markerfacecolor": "white"})


def _draw_block(sheet: Sheet, block: Block, rows: pd.DataFrame, look: Look, is_alone: bool) -> None:
    room = sheet.width - LEFT - style.MARGIN
    words = block.tasks[0].positions
    longest = max(style.text_width(word or look.position(position), bold=True) for position, word in words.items())
    narrowest = max(NARROWEST_PANEL, min(longest, WIDEST_UNBROKEN_WORD))
    lines = even_parts(list(words), int((room + GAP) / (narrowest + GAP)))
    pitch = min((room + GAP) / len(lines[0]), WIDEST_PANEL)
    left = LEFT + (room + GAP - pitch * len(lines[0])) / 2
    width, height = pitch - GAP, 1.45 if is_alone and len(lines) == 1 else 1.0
    # All panels of a figure share their scales.
    floor = min(80, 10 * math.floor(max(0, rows[["accuracy", "low", "chance"]].min().min()) / 10))
    layers = sorted(set(rows.layer))
    per_layer = (width - 2 * END_ROOM) / max(1, layers[-1] - layers[0])
    for positions in lines:
        for i, position in enumerate(positions):
            axes = sheet.panel(left + i * pitch, width, height)
            axes.set_xlim(layers[0] - END_ROOM / per_layer, layers[-1] + END_ROOM / per_layer)
            here = rows[rows.position == position]
            for curve in block.curves:
                _draw_curve(axes, here[(here.task == curve.task) & (here.encoder == curve.encoder)], curve, per_layer)
            for chance in {task.chance_at(position) for task in block.tasks}:
                axes.axhline(chance, zorder=1.5, gid="chance", **CHANCE)
            if here.accuracy.isna().all():
                annotate(axes, "no sentence", (0.5, 0.6), (0, 0), xycoords="axes fraction", size=style.SMALL_TYPE)
            _frame(axes, _layer_ticks(layers, per_layer), floor, is_first=i == 0)
            name_panel(axes, block.tasks, position, width, look)
        sheet.settle(gap=style.MARGIN if positions is lines[-1] else 2 * style.MARGIN)
    sheet.write("Layer", centre=left + (pitch * len(lines[-1]) - GAP) / 2)


def _draw_curve(axes: Axes, cells: pd.DataFrame, curve: Curve, per_layer: float) -> None:
    x, middle, low, high = (cells[column].to_numpy(float) for column in ("layer", "accuracy", "low", "high"))
    gid, marked = f"{curve.task}/{curve.encoder}", slice(None)
    if x.tolist() == [0]:
        x, marked = np.insert(axes.get_xlim(), 1, 0), slice(1, 2)
        middle, low, high = (values.repeat(3) for values in (middle, low, high))
    elif len(x) > 1:
        marked = slice(0, None, math.ceil(MARKER_ROOM / (per_layer * np.diff(x).mean())))
    if len(x) > 1:
        # Where bands overlap, their edges tell them apart.
        edge = {"edgecolor": (curve.colour, 0.55), "linewidth": 0.25, "linestyle": curve.line}
        axes.fill_between(x, low, high, facecolor=(curve.colour, BAND_OPACITY), gid=gid, **edge)
    else:
        axes.vlines(x, low, high, color=curve.colour, alpha=3 * BAND_OPACITY, linewidth=4, gid=gid)
    pen = {"color": curve.colour, "linestyle": curve.line, "marker": curve.marker, "markevery": marked}
    axes.plot(x, middle, markersize=2.5, linewidth=1, clip_on=False, gid=gid, **pen, **_face(curve.line))


def _layer_ticks(layers: list[int], per_layer: float) -> list[int]:
    if all(per_layer * step >= TICK_ROOM for step in np.diff(layers)):
        return layers
    span, least = layers[-1] - layers[0], math.ceil(TICK_ROOM / per_layer)
    # A step that divides the depth labels the last layer too.
    step = next((step for step in range(least, 2 * least) if span % step == 0), least)
    return list(range(layers[0], layers[-1] + 1, step))


def _frame(axes: Axes, layers: list[int], floor: int, is_first: bool) -> None:
    levels = range(100, floor - 1, -10 if floor >= 50 else -20)
    axes.set_ylim(floor - 0.03 * (100 - floor), 100 + 0.03 * (100 - floor))
    axes.set(xticks=layers, yticks=levels if is_first else [], ylabel="Accuracy (%)" * is_first)
    axes.hlines(levels, *axes.get_xlim(), color=style.GRID, linewidth=0.4, zorder=0.5)
    axes.tick_params(length=2, width=0.6, pad=2, labelsize=style.SMALL_TYPE)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines["left"].set_visible(is_first)


def name_panel(axes: Axes, tasks: list[TaskDisplay], position: str, inches: float, look: Look) -> None:
    """From the panel up: the position's name, its example word, and the mark of a target."""
    word, name, mark = tasks[0].positions[position], look.position(position), target_mark(tasks, position)
    weight = "bold" if mark else "normal"
    rise = 2.0
    for text, size, own in (
        (counts(tasks, position), style.SMALL_TYPE, {"color": style.PALE_INK}),
        (name if word else "", style.SMALL_TYPE, {"color": style.PALE_INK}),
        (word or name, style.FONT_SIZE, {"weight": weight}),
        (mark, style.SMALL_TYPE, {"weight": weight}),
    ):
        if text:
            text = style.wrap(text, inches, size, bold=own.get("weight") == "bold")
            rise += annotate(axes, text, (0.5, 1), (0, rise), xycoords="axes fraction", size=size, va="bottom", **own)
    if mark:
        axes.set_facecolor(style.TARGET_SHADE)
