"""Heat maps of layer by word, with a number in each cell, and their colour scales."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from seaborn.utils import relative_luminance

from neighborprobe.figures import style
from neighborprobe.figures.fonts import legible
from neighborprobe.figures.look import Look, TaskDisplay, counts, even_parts
from neighborprobe.figures.sheet import Legend, Sheet, annotate

OUTLINE: dict[str, Any] = {"fill": False, "edgecolor": "#f28e00", "linewidth": 0.9, "clip_on": False}
NUMBER_TYPE, TITLE_TYPE = 6.0, 7.0
# In inches.
ROW_HEIGHT, LOWEST_PANEL, NARROWEST_PANEL, NARROWEST_COLUMN, WIDEST_COLUMN = 0.125, 0.36, 0.95, 0.21, 0.8
LEFT, GAP, LONGEST_LABEL, WIDEST_SCALE = 0.4, 0.26, 1.3, 2.2
SLANT = 0.5**0.5


class Scale(NamedTuple):
    label: str
    colours: str  # the name of a colour map
    ticks: Sequence[float]  # the first and last are its ends
    form: str  # of a cell's number

    @property
    def mapping(self) -> ScalarMappable:
        return ScalarMappable(Normalize(self.ticks[0], self.ticks[-1]), colormaps[self.colours])


class Map(NamedTuple):
    title: str
    # The columns layer, position, value, is_clear (the number is set in bold) and perhaps is_outlined.
    cells: pd.DataFrame
    scale: Scale


class Grid(NamedTuple):
    parts: list[list[str]]  # the positions of each row of maps
    across: int  # maps in a row
    left: float
    column: float
    pitch: float  # from one map to the next
    angle: int  # of the columns' labels


def accuracy_map(title: str, rows: pd.DataFrame, task: TaskDisplay) -> Map:
    """The palest is chance. `rows` are from `shown_accuracies`."""
    chance = min(task.chance, 99.0)
    scale = Scale("Accuracy (%); palest is chance", "mako_r", (chance, (chance + 100) / 2, 100), "{:.0f}")
    # A control cell's limits are chance itself, but for rounding.
    return Map(title, rows.assign(value=rows.accuracy, is_clear=rows.low > rows.chance + 1e-6), scale)


def target_key(task: TaskDisplay) -> Legend:
    return [(Line2D([], [], color=style.INK, marker="v", markersize=3.5, lw=0), "target word")] * bool(task.target)


def draw_maps(sheet: Sheet, maps: Sequence[Map], task: TaskDisplay, look: Look, in_pairs: bool = False) -> None:
    """Side by side, as many as fit. Words that do not fit in one map continue in another."""
    labels = {position: _label(task, position, look) for position in task.positions}
    numbers = {each.scale.form.format(value) for each in maps for value in each.cells.value.dropna()}
    narrowest = max([NARROWEST_COLUMN, *(style.text_width(text, NUMBER_TYPE, bold=True) + 0.04 for text in numbers)])
    grid = _fit(sheet.width, len(maps), labels, narrowest, in_pairs)
    for start in range(0, len(maps), grid.across):
        row = maps[start : start + grid.across]
        height = max(LOWEST_PANEL, ROW_HEIGHT * max(each.cells.layer.nunique() for each in row))
        # Turned labels are tall, so a row leaves them to the one below, if that has the same columns.
        is_labelled = grid.angle == 0 or len(grid.parts) > 1 or start + 2 * grid.across > len(maps)
        for positions in grid.parts:
            width = grid.column * len(positions)
            for i, each in enumerate(row):
                axes = sheet.panel(grid.left + i * grid.pitch, width, height)
                _draw_cells(axes, each, positions, task.target)
                _label_columns(axes, {name: labels[name] for name in positions if is_labelled}, task.target, grid.angle)
                axes.set_ylabel("" if i else "Layer", labelpad=2)
                heading = style.wrap(each.title, max(width, NARROWEST_PANEL), TITLE_TYPE)
                place = max(1.0, NARROWEST_PANEL / width) / 2, 1
                annotate(axes, heading, place, (0, 6), xycoords="axes fraction", size=TITLE_TYPE, va="bottom")
            sheet.settle()


def _fit(width: float, count: int, labels: dict[str, list[str]], narrowest: float, in_pairs: bool) -> Grid:
    """Labels are level if they fit so, slanted if they are short, and otherwise upright."""

    def arrange(left: float, narrowest: float, angle: int) -> Grid:
        room = width - left - style.MARGIN + GAP
        parts = even_parts(list(labels), int((room - GAP) / narrowest))
        fitting = max(1, int(room / (max(NARROWEST_PANEL, narrowest * len(parts[0])) + GAP)))
        across = len(even_parts(range(count), fitting)[0])
        if in_pairs and across < count and across % 2:
            across = max(1, fitting - fitting % 2)
        widest = max(WIDEST_COLUMN, narrowest, level * (angle == 0), NARROWEST_PANEL / len(parts[0]))
        column = min((room / across - GAP) / len(parts[0]), widest)
        pitch = column * len(parts[0]) + GAP
        return Grid(parts, across, left + (room - across * pitch) / 2, column, pitch, angle)

    level = max(_label_width(part) for parts in labels.values() for part in parts) + 0.05
    if (grid := arrange(LEFT, narrowest, 0)).column >= level:
        return grid
    lines = [_one_line(parts) for parts in labels.values()]
    if any("\n" in line for line in lines):
        thickness = max(line.count("\n") + 1 for line in lines) * style.LINE * style.SMALL_TYPE / 72
        return arrange(LEFT, max(narrowest, thickness + 0.04), 90)
    reaches = [SLANT * (_label_width(line) + 0.1) - narrowest / 2 for line in lines]
    grid = arrange(max(LEFT, *(reach - i * narrowest for i, reach in enumerate(reaches))), narrowest, 45)
    # Where words continue in another map, any may come first.
    return grid if len(grid.parts) == 1 else arrange(max(LEFT, *reaches), narrowest, 45)


def _label(task: TaskDisplay, position: str, look: Look) -> list[str]:
    return list(filter(None, (look.position(position), task.positions[position].strip(), counts([task], position))))


def _label_width(text: str) -> float:
    return style.text_width(text, style.SMALL_TYPE, bold=True)


def _one_line(parts: list[str]) -> str:
    """As far as it fits on one."""
    return style.wrap(": ".join(parts), LONGEST_LABEL, style.SMALL_TYPE, bold=True)


def _draw_cells(axes: Axes, shown: Map, positions: list[str], target: str | None) -> None:
    layers = sorted(set(shown.cells.layer), reverse=True)
    mapping: Any = shown.scale.mapping
    grid = shown.cells.pivot(index="layer", columns="position", values="value").reindex(index=layers, columns=positions)
    axes.pcolormesh(np.ma.masked_invalid(grid.to_numpy(float)), norm=mapping.norm, cmap=mapping.cmap)
    # A cell without a value must not look like one whose value is zero.
    axes.set(facecolor=style.GRID, xlim=(0, len(positions)), ylim=(len(layers), 0))
    for cell in shown.cells[shown.cells.position.isin(positions)].itertuples():
        x, y = positions.index(cell.position), layers.index(cell.layer)
        if np.isnan(cell.value):
            text, colour = "n/a", style.PALE_INK
        else:
            text = shown.scale.form.format(cell.value)
            colour = style.INK if relative_luminance(mapping.to_rgba(cell.value)) > 0.25 else "white"
        own: dict[str, Any] = {"size": NUMBER_TYPE, "color": colour, "weight": "bold" if cell.is_clear else "normal"}
        axes.text(x + 0.5, y + 0.5, text, ha="center", va="center_baseline", in_layout=False, **own)
        if getattr(cell, "is_outlined", False):
            axes.add_patch(Rectangle((x + 0.04, y + 0.06), 0.92, 0.88, gid="outlined", **OUTLINE))
    if target in positions:
        place = positions.index(target) + 0.5, 0
        annotate(axes, "\N{BLACK DOWN-POINTING TRIANGLE}", place, (0, 0), size=4.5, va="bottom")
    axes.set_yticks(np.arange(len(layers)) + 0.5, map(str, layers))
    axes.tick_params(length=0, pad=2, labelsize=style.SMALL_TYPE)
    axes.spines[:].set_visible(False)


def _label_columns(axes: Axes, labels: dict[str, list[str]], target: str | None, angle: int) -> None:
    texts = ["\n".join(parts) if angle == 0 else _one_line(parts) for parts in labels.values()]
    turned: Any = {"rotation": angle, "ha": "right", "va": "center", "rotation_mode": "anchor"} if angle else {}
    axes.set_xticks(np.arange(len(labels)) + 0.5, map(legible, texts), **turned)
    axes.tick_params(axis="x", pad=4 if angle == 45 else 2)
    for position, label in zip(labels, axes.get_xticklabels(), strict=True):
        if position == target:
            label.set_fontweight("bold")


def draw_scales(sheet: Sheet, scales: Sequence[Scale]) -> None:
    share = (sheet.width - 2 * style.MARGIN) / len(scales)
    width = min(WIDEST_SCALE, share - 0.35)
    for i, scale in enumerate(scales):
        axes = sheet.panel(style.MARGIN + i * share + (share - width) / 2, width, 0.07)
        bar = sheet.colorbar(scale.mapping, cax=axes, orientation="horizontal")
        bar.set_ticks(scale.ticks, labels=[f"{tick:.3g}".replace("-", "\N{MINUS SIGN}") for tick in scale.ticks])
        bar.set_label(style.wrap(scale.label, share - 0.05, style.SMALL_TYPE), size=style.SMALL_TYPE, labelpad=2)
        axes.spines[:].set_linewidth(0.4)
        axes.tick_params(length=2, width=0.4, pad=1.5, labelsize=style.SMALL_TYPE)
    sheet.settle()
