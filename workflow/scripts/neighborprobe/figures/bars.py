"""The paper's figure: accuracy at each probed word, a colour per encoder and a hatching per feature."""

import math
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from neighborprobe.figures import style

HATCHES = ("", "//////", "......", "xxxxxx", "\\\\\\\\\\\\", "oooo", "||||||", "++++++")
DASHES = (0, (4, 2))
TARGET_SHADE = "#f0f0f0"
SMALL_TYPE = 6.5
LAYERS_IN_LEGEND = 6  # of one encoder

# In inches.
LEFT = 0.5
PLOT_WIDTH = style.WIDTH - LEFT - style.MARGIN
NARROWEST_PLAIN_BAR, NARROWEST_HATCHED_BAR, WIDEST_BAR = 0.045, 0.055, 0.4
WIDEST_UNBROKEN_WORD = 1.05
WORD_GAP = 0.06
LAYER_NUMBER_WIDTH = 0.16


@dataclass(frozen=True)
class TaskDisplay:
    """How a task appears in a figure."""

    name: str  # as in the summary's `task` column
    feature: str  # the legend's text, such as "number"
    positions: dict[str, str]  # position -> example word, from left to right
    target: str | None  # the target word's position
    chance: float  # percent
    # If some sentences lack a word: for each position, the number of test sentences that have it, and chance on those.
    sizes: dict[str, tuple[int, float]] = field(default_factory=dict)

    def chance_at(self, position: str) -> float:
        return self.sizes[position][1] if self.sizes else self.chance


def draw_bars(summary: pd.DataFrame, tasks: list[TaskDisplay], *, title: str, encoder_names: dict[str, str]) -> Figure:
    """Draw one classifier's rows of the summary, for tasks that have the same positions.

    `encoder_names` maps every selected encoder to its name, in order, so all figures agree in colour.
    The first task gives the example words. Words that do not fit side by side continue in a further panel.
    """
    _check(summary, tasks, encoder_names)
    cluster = _arrange_cluster(summary, tasks, encoder_names)
    positions = list(tasks[0].positions)
    per_panel, pitch = _fit_words(cluster, tasks[0].positions, hatched=len(tasks) > 1)
    panels = [positions[i : i + per_panel] for i in range(0, len(positions), per_panel)]
    bars = cluster.merge(summary, on=["task", "encoder", "layer"])
    displays = {task.name: task for task in tasks}
    bars["chance"] = [displays[bar.task].chance_at(bar.position) for bar in bars.itertuples()]

    with style.print_style():
        figure = Figure(figsize=(style.WIDTH, 3), dpi=300)
        FigureCanvasAgg(figure)
        heading = style.add_heading(figure, title, _legends(cluster, tasks))
        for panel in panels:
            axes = figure.add_axes((LEFT / style.WIDTH, 0, PLOT_WIDTH / style.WIDTH, 1))
            centres = {position: (i + 0.5) * pitch for i, position in enumerate(panel)}
            shown = bars[bars["position"].isin(panel)]
            shown = shown.assign(x=shown["position"].map(centres) + shown["offset"]).sort_values("x")
            inches_per_bar = PLOT_WIDTH / (per_panel * pitch)
            _mark_empty(axes, shown[shown["accuracy"].isna()])
            if len(scored := shown.dropna(subset="accuracy")):
                _draw_accuracies(axes, scored, inches_per_bar)
                _draw_chance(axes, scored, len(panel) * pitch)
            _frame(axes, filled=len(panel) * pitch, length=per_panel * pitch)
            _number_layers(axes, shown, inches_per_bar)
            for position, centre in centres.items():
                _label_word(axes, tasks, position, centre, pitch, PLOT_WIDTH / per_panel)
        _stack_panels(figure, heading, height=1.9 if len(panels) == 1 else 1.2)
    return figure


def _check(summary: pd.DataFrame, tasks: list[TaskDisplay], encoder_names: dict[str, str]) -> None:
    """Every row gets a bar and every bar a row: a gap in a figure would read as an accuracy of zero."""
    if summary.empty or not tasks or any(set(t.positions) != set(tasks[0].positions) for t in tasks):
        raise ValueError("A figure needs results, and tasks that have the same positions.")
    series = {key for key in zip(summary["encoder"], summary["layer"], strict=True) if key[0] in encoder_names}
    expected = {(t.name, *key, position) for t, key, position in product(tasks, series, tasks[0].positions)}
    found = list(summary[["task", "encoder", "layer", "position"]].itertuples(index=False, name=None))
    if odd := expected ^ set(found):
        raise ValueError(f"The summary and the figure's tasks and encoders disagree on {min(odd, key=str)}.")
    if len(found) > len(expected):
        raise ValueError("The summary has several rows for one bar. Cut it to one classifier.")


def _arrange_cluster(summary: pd.DataFrame, tasks: list[TaskDisplay], encoder_names: dict[str, str]) -> pd.DataFrame:
    """The bars of one probed word from left to right, each with its `offset` from the word, in bar widths."""
    colours = style.encoder_colours(encoder_names)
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
                        "hatch": HATCHES[i % len(HATCHES)],
                        "hatch_colour": "white" if colour.lightness < 55 else style.INK,
                        "offset": offset,
                    }
                )
                offset += 1
            offset += 0.35 if len(tasks) > 1 else 0
        offset += 1 if layered else 0
    cluster = pd.DataFrame(bars)
    return cluster.assign(offset=cluster["offset"] - cluster["offset"].max() / 2)


def _fit_words(cluster: pd.DataFrame, positions: dict[str, str], hatched: bool) -> tuple[int, float]:
    """How many words a panel holds, and the distance from one to the next in bar widths."""
    span = 2 * cluster["offset"].max() + 1
    pitch = span + max(1.0, min(0.15 * span, 3.0))
    narrowest = NARROWEST_HATCHED_BAR if hatched else NARROWEST_PLAIN_BAR
    label = max(
        max(style.text_width(word, bold=True), style.text_width(position, SMALL_TYPE))
        for position, word in positions.items()
    )
    room = max(1, int(PLOT_WIDTH / max(pitch * narrowest, min(label, WIDEST_UNBROKEN_WORD) + WORD_GAP)))
    per_panel = math.ceil(len(positions) / math.ceil(len(positions) / room))
    return per_panel, max(pitch, PLOT_WIDTH / per_panel / WIDEST_BAR)


def _legends(cluster: pd.DataFrame, tasks: list[TaskDisplay]) -> list[list[tuple[Artist, str]]]:
    def key(colour: tuple[float, float, float] | str, hatch: str = "") -> Patch:
        return Patch(facecolor=colour, edgecolor=style.INK, linewidth=0.4, hatch=hatch)

    encoders: list[tuple[Artist, str]] = []
    for _, series in cluster.drop_duplicates("series").groupby("encoder", sort=False):
        # The first, middle and last of many layers show the scale. The numbers under the bars do the rest.
        keyed = series if len(series) <= LAYERS_IN_LEGEND else series.iloc[[0, len(series) // 2, -1]]
        encoders += [(key(row.colour), row.legend) for row in keyed.itertuples()]
    marks: list[tuple[Artist, str]] = [
        (key("white", HATCHES[i % len(HATCHES)]), task.feature) for i, task in enumerate(tasks)
    ]
    chances = ", ".join(dict.fromkeys(f"{task.chance:.3g}%" for task in tasks))
    label = "chance at each word" if any(task.sizes for task in tasks) else f"chance ({chances})"
    marks.append((Line2D([], [], color=style.INK, linewidth=0.7, linestyle=DASHES), label))
    return [encoders, marks]


def _mark_empty(axes: Axes, bars: pd.DataFrame) -> None:
    for x in bars["x"]:
        _annotate(axes, "no sentence", x, 0, (0, 2), size=SMALL_TYPE, rotation=90, va="bottom")


def _draw_accuracies(axes: Axes, bars: pd.DataFrame, inches_per_bar: float) -> None:
    x = bars["x"].to_numpy()
    sns.barplot(
        bars,
        x="x",
        y="accuracy",
        hue="series",
        palette=dict(zip(bars["series"], bars["colour"], strict=True)),
        native_scale=True,
        dodge=False,
        width=1 / np.diff(x).min() if len(x) > 1 else 1,  # seaborn's unit is the smallest distance
        errorbar=None,  # the summary's intervals are drawn below
        saturation=1,
        edgecolor=style.INK,
        linewidth=0.3,
        legend=False,
        ax=axes,
    )
    patches = sorted((patch for group in axes.containers for patch in group), key=lambda patch: patch.get_x())
    for patch, hatch, colour in zip(patches, bars["hatch"], bars["hatch_colour"], strict=True):
        patch.set(hatch=hatch, hatchcolor=colour)

    # Drawn from their ends, since a percentile interval need not be symmetric about the mean.
    low, high = bars["ci_low"].to_numpy(), bars["ci_high"].to_numpy()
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
    axes.hlines(range(25, 101, 25), 0, filled, color="#d9d9d9", linewidth=0.4, zorder=0.5, clip_on=False)
    sns.despine(ax=axes)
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
        _annotate(axes, "layer", 0, 0, (-4, -4), size=SMALL_TYPE, ha="right")


def _label_word(
    axes: Axes, tasks: list[TaskDisplay], position: str, centre: float, pitch: float, inches: float
) -> None:
    """Write the example word with its position beneath, and mark it if it is a target."""
    targets = [task.feature for task in tasks if task.target == position]
    inches -= WORD_GAP
    word = style.wrap(tasks[0].positions[position], inches, bold=bool(targets))
    drop = 13 if len(axes.get_xticks()) else 4
    _annotate(axes, word, centre, 0, (0, -drop), weight="bold" if targets else "normal")
    drop += 10 * (word.count("\n") + 1)
    name = style.wrap(position, inches, SMALL_TYPE)
    if all(task.sizes for task in tasks):
        name += "\n" + style.wrap("n=" + ", ".join(str(task.sizes[position][0]) for task in tasks), inches, SMALL_TYPE)
    _annotate(axes, name, centre, 0, (0, -drop), size=SMALL_TYPE, color="#555555")
    if targets:
        axes.axvspan(centre - pitch / 2, centre + pitch / 2, color=TARGET_SHADE, linewidth=0, zorder=0)
        mark = "target word" if len(targets) == len(tasks) else f"target for {', '.join(targets)}"
        mark = style.wrap(mark, inches, SMALL_TYPE, bold=True)
        _annotate(axes, mark, centre, 100, (0, 2), size=SMALL_TYPE, weight="bold", va="bottom")


def _annotate(axes: Axes, text: str, x: float, y: float, points: tuple[float, float], **look: object) -> None:
    label = axes.annotate(text, (x, y), points, textcoords="offset points", annotation_clip=False)
    label.update({"ha": "center", "va": "top"} | look)


def _stack_panels(figure: Figure, heading: float, height: float) -> None:
    """Make the page as tall as its panels and their labels need, so long names never squeeze the bars."""
    used = heading
    tops = []
    for axes in figure.axes:
        inner, outer = axes.get_window_extent(), axes.get_tightbbox()
        assert outer is not None
        tops.append(used + (outer.y1 - inner.y1) / figure.dpi)
        used = tops[-1] + height + (inner.y0 - outer.y0) / figure.dpi + style.MARGIN
    figure.set_figheight(used)
    for axes, top in zip(figure.axes, tops, strict=True):
        axes.set_position((LEFT / style.WIDTH, 1 - (top + height) / used, PLOT_WIDTH / style.WIDTH, height / used))
