"""The paper's figure: accuracy at each probed word, a colour per encoder and a hatching per feature."""

import math

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from neighborprobe.figures import content, style
from neighborprobe.figures.content import TaskDisplay, shown_accuracies
from neighborprobe.figures.layout import (
    Appearance,
    Legend,
    StackedFigure,
    annotate,
    even_parts,
    text_height,
    text_width,
    wrap,
)
from neighborprobe.figures.style import SMALL_TYPE, TARGET_SHADE, WIDEST_UNBROKEN_WORD, WORD_GAP

CHANCE_DASHES = (0, (4, 2))
HATCHES = ("", "//////", "......", "xxxxxx", "\\\\\\\\\\\\", "oooo", "||||||", "++++++")
LAYERS_IN_LEGEND = 6  # of one encoder

# In inches.
LEFT = 0.5
NARROWEST_PLAIN_BAR, NARROWEST_HATCHED_BAR, WIDEST_BAR = 0.045, 0.055, 0.4
LAYER_NUMBER_WIDTH = 0.16


@style.drawing_style()
def plot_bars(summary: pd.DataFrame, tasks: list[TaskDisplay], appearance: Appearance) -> StackedFigure:
    """Plot one classifier's rows of the summary, for tasks that have the same positions.

    The first task gives the example words. Words that do not fit side by side continue in a further panel,
    and so do tasks for which no hatching is left.
    """
    rows = shown_accuracies(summary, tasks, appearance)
    groups = even_parts(tasks, len(HATCHES))
    chance = Line2D([], [], color=style.INK, linewidth=0.7, linestyle=CHANCE_DASHES)
    marks: list[tuple[Artist, str]] = [(chance, content.chance_name(tasks))]
    if rows.low.notna().any():
        marks.append((style.error_bar_key(), content.interval_name(appearance.interval)))

    figure = StackedFigure(appearance)
    figure.add_legend(_encoder_keys(rows, appearance))
    for group in groups:
        figure.add_legend([*((_key("white", HATCHES[i]), task.feature) for i, task in enumerate(group)), *marks])
        _draw_group(figure, rows, group, appearance, is_alone=len(groups) == 1)
    figure.add_text(content.explain_missing_intervals(rows, tasks), SMALL_TYPE)

    caption = content.paragraph(
        content.describe_accuracies(rows, tasks, appearance.encoder_names),
        content.describe_intervals("Error bars are", rows, tasks),
        "The dashed line is chance.",
        content.describe_words(tasks, appearance.encoder_names),
    )
    return figure.finish(rows, caption)


def _draw_group(
    figure: StackedFigure, rows: pd.DataFrame, tasks: list[TaskDisplay], appearance: Appearance, is_alone: bool
) -> None:
    """Draw a cluster of bars at each probed word. The x axis counts in bar widths."""
    width, cluster = figure.width - LEFT - style.MARGIN, _arrange_cluster(rows, tasks, appearance)
    panels, pitch = _fit_words(cluster, tasks, width, appearance)
    per_panel = len(panels[0])
    inches_per_bar = width / (per_panel * pitch)
    bars = cluster.merge(rows, on=["task", "encoder", "layer"])
    for panel in panels:
        axes = figure.add_panel(LEFT, width, min(1.9, width / 1.7) if is_alone and len(panels) == 1 else 1.2)
        centres = {position: (i + 0.5) * pitch for i, position in enumerate(panel)}
        shown = bars[bars["position"].isin(panel)]
        shown = shown.assign(x=shown["position"].map(centres) + shown["offset"]).sort_values("x")
        _mark_empty(axes, shown[shown["accuracy"].isna()], inches_per_bar)
        if len(scored := shown.dropna(subset="accuracy")):
            _draw_accuracies(axes, scored, inches_per_bar)
            _draw_chance(axes, scored, len(panel) * pitch)
        _frame(axes, filled=len(panel) * pitch, length=per_panel * pitch)
        _number_layers(axes, shown, inches_per_bar)
        for position, centre in centres.items():
            _label_word(axes, tasks, position, centre, width / per_panel - WORD_GAP, appearance)
            if content.target_mark(tasks, position):
                axes.axvspan(centre - pitch / 2, centre + pitch / 2, color=TARGET_SHADE, linewidth=0, zorder=0)
        figure.end_row()


def _layer_colours(rows: pd.DataFrame, encoder: str, appearance: Appearance) -> dict[int, style.Colour]:
    layers = sorted(set(rows.layer[rows.encoder == encoder]))
    return dict(zip(layers, appearance.colours[encoder].bar_shades(len(layers)), strict=True))


def _arrange_cluster(rows: pd.DataFrame, tasks: list[TaskDisplay], appearance: Appearance) -> pd.DataFrame:
    """Return the bars of one probed word from left to right, each with its `offset` from the word, in bar widths."""
    bars, offset = [], 0.0
    for encoder in appearance.encoder_names:
        colours = _layer_colours(rows, encoder, appearance)
        for layer, colour in colours.items():
            for i, task in enumerate(tasks):
                bars.append((task.name, encoder, layer, len(colours) > 1, colour, HATCHES[i], offset))
                offset += 1
            if len(tasks) > 1:
                offset += 0.35
        if len(colours) > 1:
            offset += 1
    cluster = pd.DataFrame(bars, columns=["task", "encoder", "layer", "layered", "colour", "hatch", "offset"])
    return cluster.assign(offset=cluster["offset"] - cluster["offset"].max() / 2)


def _fit_words(
    cluster: pd.DataFrame, tasks: list[TaskDisplay], width: float, appearance: Appearance
) -> tuple[list[list[str]], float]:
    """Return the positions of each panel, and the distance from one to the next in bar widths."""
    span = 2 * cluster["offset"].max() + 1
    pitch = span + max(1.0, min(0.15 * span, 3.0))
    narrowest = NARROWEST_HATCHED_BAR if len(tasks) > 1 else NARROWEST_PLAIN_BAR
    names = map(appearance.position_name, tasks[0].positions)
    label = max(content.widest_word(tasks[0], appearance), *(text_width(name, SMALL_TYPE) for name in names))
    fitting = int(width / max(pitch * narrowest, min(label, WIDEST_UNBROKEN_WORD) + WORD_GAP))
    panels = even_parts(list(tasks[0].positions), fitting)
    return panels, max(pitch, width / len(panels[0]) / WIDEST_BAR)


def _key(colour: style.RGB | str, hatch: str = "") -> Patch:
    return Patch(facecolor=colour, edgecolor=style.INK, linewidth=0.4, hatch=hatch)


def _encoder_keys(rows: pd.DataFrame, appearance: Appearance) -> Legend:
    keys = []
    for encoder, name in appearance.encoder_names.items():
        colours = _layer_colours(rows, encoder, appearance)
        layers = list(colours)
        if len(layers) > LAYERS_IN_LEGEND:
            # Three layers show the scale, and the numbers under the bars do the rest.
            layers = [layers[0], layers[len(layers) // 2], layers[-1]]
        keys += [(_key(colours[layer].rgb), f"{name}, layer {layer}" if len(layers) > 1 else name) for layer in layers]
    return keys


def _mark_empty(axes: Axes, bars: pd.DataFrame, inches_per_bar: float) -> None:
    """Mark the bars that have no sentence: in words if those fit, and otherwise with a cross."""
    for x in bars["x"]:
        if inches_per_bar >= text_height("no sentence", SMALL_TYPE):
            annotate(axes, "no sentence", (x, 0), (0, 2), size=SMALL_TYPE, rotation=90, va="bottom")
        else:
            axes.plot(x, 4, "x", color=style.PALE_INK, markersize=2.5, markeredgewidth=0.5)


def _draw_accuracies(axes: Axes, bars: pd.DataFrame, inches_per_bar: float) -> None:
    patches = axes.bar(bars["x"], bars["accuracy"], 1, edgecolor=style.INK, linewidth=0.3)
    for patch, hatch, colour in zip(patches, bars["hatch"], bars["colour"], strict=True):
        patch.set(facecolor=colour.rgb, hatch=hatch, hatchcolor="white" if colour.lightness < 55 else style.INK)

    # Drawn from their ends, since a percentile interval need not be symmetric about the mean.
    x, low, high = bars[["x", "low", "high"]].dropna().to_numpy().T
    cap = min(0.28, 0.03 / inches_per_bar)
    for lines in (
        axes.hlines(np.r_[low, high], np.r_[x, x] - cap, np.r_[x, x] + cap),
        axes.vlines(x, low, high, gid="intervals"),
    ):
        lines.set(color=style.INK, linewidth=0.8, clip_on=False, zorder=4)
        # The halo shows the lower half on a dark or hatched bar.
        lines.set_path_effects([withStroke(linewidth=1.9, foreground="white")])


def _draw_chance(axes: Axes, bars: pd.DataFrame, length: float) -> None:
    if bars["chance"].nunique() == 1:
        line = axes.hlines(bars["chance"].iloc[0], 0, length, linestyles=CHANCE_DASHES)
    else:
        line = axes.hlines(bars["chance"], bars["x"] - 0.5, bars["x"] + 0.5, linestyles=CHANCE_DASHES)
    line.set(color=style.INK, linewidth=0.7, zorder=3, gid="chance")
    line.set_path_effects([withStroke(linewidth=1.3, foreground="white")])


def _frame(axes: Axes, filled: float, length: float) -> None:
    axes.set(xlim=(0, length), ylim=(0, 100), yticks=range(0, 101, 25), ylabel="Accuracy (%)")
    axes.hlines(range(25, 101, 25), 0, filled, color=style.GRID, linewidth=0.4, zorder=0.5, clip_on=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines["bottom"].set_bounds(0, filled)


def _number_layers(axes: Axes, bars: pd.DataFrame, inches_per_bar: float) -> None:
    """Put layer numbers under the bars, as many as fit: nobody can match 30 shades to a legend."""
    layers = bars[bars["layered"]].groupby(["position", "encoder", "layer"], as_index=False)["x"].mean()
    ticks: dict[float, str] = {}
    for row in layers.sort_values("x").itertuples():
        if (row.x - max(ticks, default=-math.inf)) * inches_per_bar >= LAYER_NUMBER_WIDTH:
            ticks[row.x] = str(row.layer)
    axes.set_xticks(list(ticks), list(ticks.values()), size=SMALL_TYPE)
    axes.tick_params(axis="x", length=1.5, width=0.4, pad=1)
    if ticks:
        annotate(axes, "layer", (0, 0), (-12, -3), size=SMALL_TYPE, ha="right")


def _label_word(
    axes: Axes, tasks: list[TaskDisplay], position: str, centre: float, inches: float, appearance: Appearance
) -> None:
    """Write the example word with its position beneath, and mark it if it is a target."""
    word, name = tasks[0].positions[position], appearance.position_name(position)
    mark = content.target_mark(tasks, position)
    drop = 13.0 if len(axes.get_xticks()) else 4.0
    first = wrap(word or name, inches, bold=bool(mark))
    drop += annotate(axes, first, (centre, 0), (0, -drop), weight="bold" if mark else "normal") + 0.6
    notes = [name if word else "", content.sentence_counts(tasks, position)]
    if text := "\n".join(wrap(note, inches, SMALL_TYPE) for note in notes if note):
        annotate(axes, text, (centre, 0), (0, -drop), size=SMALL_TYPE, color=style.PALE_INK)
    if mark:
        mark = wrap(mark, inches, SMALL_TYPE, bold=True)
        annotate(axes, mark, (centre, 100), (0, 2), size=SMALL_TYPE, weight="bold", va="bottom")
