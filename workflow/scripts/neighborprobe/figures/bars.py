"""The paper's figure: accuracy at each probed word, a colour per encoder and a hatching per feature."""

import math

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from neighborprobe.figures import accuracies, style
from neighborprobe.figures.look import PLAIN, Look, counts, even_parts, target_mark
from neighborprobe.figures.look import TaskDisplay as TaskDisplay
from neighborprobe.figures.sheet import Legend, Sheet, annotate
from neighborprobe.figures.style import DASHES, SMALL_TYPE, TARGET_SHADE

HATCHES = ("", "//////", "......", "xxxxxx", "\\\\\\\\\\\\", "oooo", "||||||", "++++++")
LAYERS_IN_LEGEND = 6  # of one encoder

# In inches.
LEFT = 0.5
PLOT_WIDTH = style.WIDTH - LEFT - style.MARGIN  # in two columns
NARROWEST_PLAIN_BAR, NARROWEST_HATCHED_BAR, WIDEST_BAR = 0.045, 0.055, 0.4
WIDEST_UNBROKEN_WORD = 1.05
WORD_GAP = 0.06
LAYER_NUMBER_WIDTH = 0.16


def draw_bars(
    summary: pd.DataFrame, tasks: list[TaskDisplay], *, title: str, encoder_names: dict[str, str], look: Look = PLAIN
) -> Sheet:
    """Draw one classifier's rows of the summary, for tasks that have the same positions.

    `encoder_names` maps every selected encoder to its name, in order, so all figures agree in colour.
    The first task gives the example words. Words that do not fit side by side continue in a further panel,
    and so do tasks for which no hatching is left.
    """
    rows = accuracies.shown_accuracies(summary, tasks, encoder_names, look.interval)
    groups = even_parts(tasks, len(HATCHES))
    clusters = [_arrange_cluster(rows, group, encoder_names, look) for group in groups]
    with style.print_style():
        chance = Line2D([], [], color=style.INK, linewidth=0.7, linestyle=DASHES)
        marks: list[tuple[Artist, str]] = [(chance, accuracies.chance_name(tasks))]
        if rows.low.notna().any():
            marks.append((style.interval_key(), accuracies.interval_name(look.interval)))
        sheet = Sheet(look.width, title, [_encoder_keys(clusters[0])])
        for group, cluster in zip(groups, clusters, strict=True):
            sheet.key([*((_key("white", HATCHES[i]), task.feature) for i, task in enumerate(group)), *marks])
            _draw_group(sheet, cluster, rows, group, look, is_alone=len(groups) == 1)
        sheet.write(accuracies.missing_intervals(rows, tasks), SMALL_TYPE)
    caption = accuracies.paragraph(
        accuracies.describe_accuracies(rows, tasks, encoder_names),
        accuracies.describe_intervals("Error bars are", rows, tasks),
        "The dashed line is chance.",
        accuracies.describe_words(tasks),
    )
    return sheet.finish(accuracies.as_data(rows, tasks), caption)


def _draw_group(
    sheet: Sheet, cluster: pd.DataFrame, rows: pd.DataFrame, tasks: list[TaskDisplay], look: Look, is_alone: bool
) -> None:
    width = sheet.width - LEFT - style.MARGIN
    panels, pitch = _fit_words(cluster, tasks, width, look)
    per_panel = len(panels[0])
    inches_per_bar = width / (per_panel * pitch)
    bars = cluster.merge(rows, on=["task", "encoder", "layer"])
    for panel in panels:
        axes = sheet.panel(LEFT, width, min(1.9, width / 1.7) if is_alone and len(panels) == 1 else 1.2)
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
            _label_word(axes, tasks, position, centre, width / per_panel - WORD_GAP, look)
            if target_mark(tasks, position):
                axes.axvspan(centre - pitch / 2, centre + pitch / 2, color=TARGET_SHADE, linewidth=0, zorder=0)
        sheet.settle()


def _arrange_cluster(
    summary: pd.DataFrame, tasks: list[TaskDisplay], encoder_names: dict[str, str], look: Look
) -> pd.DataFrame:
    """The bars of one probed word from left to right, each with its `offset` from the word, in bar widths."""
    colours = look.colours(encoder_names)
    bars = []
    offset = 0.0
    for encoder, name in encoder_names.items():
        layers = sorted(set(summary.loc[summary["encoder"] == encoder, "layer"]))
        layered = len(layers) > 1
        for layer, colour in zip(layers, style.layer_colours(colours[encoder], len(layers)), strict=True):
            for i, task in enumerate(tasks):
                bars.append(
                    {
                        "task": task.name,
                        "encoder": encoder,
                        "layer": layer,
                        "layered": layered,
                        "series": f"{encoder}/{layer}",
                        "legend": f"{name}, layer {layer}" if layered else name,
                        "colour": colour.rgb,
                        "hatch": HATCHES[i],
                        "hatch_colour": "white" if colour.lightness < 55 else style.INK,
                        "offset": offset,
                    }
                )
                offset += 1
            offset += 0.35 if len(tasks) > 1 else 0
        offset += 1 if layered else 0
    cluster = pd.DataFrame(bars)
    return cluster.assign(offset=cluster["offset"] - cluster["offset"].max() / 2)


def _fit_words(
    cluster: pd.DataFrame, tasks: list[TaskDisplay], width: float, look: Look
) -> tuple[list[list[str]], float]:
    """The positions of each panel, and the distance from one to the next in bar widths."""
    span = 2 * cluster["offset"].max() + 1
    pitch = span + max(1.0, min(0.15 * span, 3.0))
    narrowest = NARROWEST_HATCHED_BAR if len(tasks) > 1 else NARROWEST_PLAIN_BAR
    label = max(
        max(
            style.text_width(word or look.position(position), bold=True),
            style.text_width(look.position(position), SMALL_TYPE),
        )
        for position, word in tasks[0].positions.items()
    )
    room = int(width / max(pitch * narrowest, min(label, WIDEST_UNBROKEN_WORD) + WORD_GAP))
    panels = even_parts(list(tasks[0].positions), room)
    return panels, max(pitch, width / len(panels[0]) / WIDEST_BAR)


def _key(colour: tuple[float, float, float] | str, hatch: str = "") -> Patch:
    return Patch(facecolor=colour, edgecolor=style.INK, linewidth=0.4, hatch=hatch)


def _encoder_keys(cluster: pd.DataFrame) -> Legend:
    keys = []
    for _, series in cluster.drop_duplicates("series").groupby("encoder", sort=False):
        # The first, middle and last of many layers show the scale. The numbers under the bars do the rest.
        keyed = series if len(series) <= LAYERS_IN_LEGEND else series.iloc[[0, len(series) // 2, -1]]
        keys += [(_key(row.colour), row.legend) for row in keyed.itertuples()]
    return keys


def _mark_empty(axes: Axes, bars: pd.DataFrame, inches_per_bar: float) -> None:
    """A bar too narrow for words gets a cross. Its n is 0."""
    has_room = inches_per_bar >= style.LINE * SMALL_TYPE / 72
    for x in bars["x"]:
        if has_room:
            annotate(axes, "no sentence", (x, 0), (0, 2), size=SMALL_TYPE, rotation=90, va="bottom")
        else:
            axes.plot(x, 4, "x", color=style.PALE_INK, markersize=2.5, markeredgewidth=0.5)


def _draw_accuracies(axes: Axes, bars: pd.DataFrame, inches_per_bar: float) -> None:
    patches = axes.bar(bars["x"], bars["accuracy"], 1, color=list(bars["colour"]), edgecolor=style.INK, linewidth=0.3)
    for patch, hatch, colour in zip(patches, bars["hatch"], bars["hatch_colour"], strict=True):
        patch.set(hatch=hatch, hatchcolor=colour)

    # Drawn from their ends, since a percentile interval need not be symmetric about the mean.
    x, low, high = bars[["x", "low", "high"]].dropna().to_numpy().T
    cap = min(0.28, 0.03 / inches_per_bar)
    for lines in (
        axes.hlines(np.r_[low, high], np.r_[x, x] - cap, np.r_[x, x] + cap),
        axes.vlines(x, low, high, gid="intervals"),
    ):
        lines.set(color=style.INK, linewidth=0.6, clip_on=False, zorder=4)
        # The halo shows the lower half on a dark bar.
        lines.set_path_effects([withStroke(linewidth=1.1, foreground="white")])


def _draw_chance(axes: Axes, bars: pd.DataFrame, length: float) -> None:
    if bars["chance"].nunique() == 1:
        line = axes.hlines(bars["chance"].iloc[0], 0, length, linestyles=DASHES)
    else:
        line = axes.hlines(bars["chance"], bars["x"] - 0.5, bars["x"] + 0.5, linestyles=DASHES)
    line.set(color=style.INK, linewidth=0.7, zorder=3, gid="chance")
    line.set_path_effects([withStroke(linewidth=1.3, foreground="white")])


def _frame(axes: Axes, filled: float, length: float) -> None:
    axes.set(xlim=(0, length), ylim=(0, 100), xticks=[], yticks=range(0, 101, 25))
    axes.set(xlabel="", ylabel="Accuracy (%)")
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


def _label_word(axes: Axes, tasks: list[TaskDisplay], position: str, centre: float, inches: float, look: Look) -> None:
    """Write the example word with its position beneath, and mark it if it is a target."""
    word, name, mark = tasks[0].positions[position], look.position(position), target_mark(tasks, position)
    drop = 13.0 if len(axes.get_xticks()) else 4.0
    first = style.wrap(word or name, inches, bold=bool(mark))
    drop += annotate(axes, first, (centre, 0), (0, -drop), weight="bold" if mark else "normal") + 0.6
    if notes := [style.wrap(note, inches, SMALL_TYPE) for note in (word and name, counts(tasks, position)) if note]:
        annotate(axes, "\n".join(notes), (centre, 0), (0, -drop), size=SMALL_TYPE, color=style.PALE_INK)
    if mark:
        mark = style.wrap(mark, inches, SMALL_TYPE, bold=True)
        annotate(axes, mark, (centre, 100), (0, 2), size=SMALL_TYPE, weight="bold", va="bottom")
