"""The gain over the context-free baseline, by layer: at the named words, and against the distance from the target."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from neighborprobe.figures import style
from neighborprobe.figures.bars import DASHES, SMALL_TYPE, TARGET_SHADE
from neighborprobe.figures.subject import ShownTask, Subject

ROW_HEIGHT = 2.1  # inches
LAYERS_IN_LEGEND = 7
# Up to this many distances are labelled.
LABELLED = 11
# Of the room between two words, for the layers of one.
SPREAD = 0.5


def draw_gain(subject: Subject) -> Figure:
    (task,) = subject.tasks
    return draw_gains(subject.table("summary"), task, subject.title, subject.encoder_names)


def draw_gains(summary: pd.DataFrame, task: ShownTask, title: str, encoder_names: dict[str, str]) -> Figure:
    """A row of panels for each encoder, from one task's and classifier's rows of the summary."""
    offsets = task.offsets or {}
    named = [position for position in summary.position.unique() if position not in offsets]
    panels = [places for places in ({position: i for i, position in enumerate(named)}, offsets) if places]
    widths = [min(len(places), LABELLED) + 0.5 for places in panels]
    colours = style.encoder_colours(encoder_names)
    with style.print_style():
        figure = Figure(figsize=(style.WIDTH, 0.3 + ROW_HEIGHT * len(encoder_names)), layout="constrained")
        FigureCanvasAgg(figure)
        heading = style.wrap(title, style.WIDTH - 2 * style.MARGIN, style.TITLE_SIZE, bold=True)
        figure.suptitle(heading, size=style.TITLE_SIZE, weight="bold")
        grid = figure.subplots(len(encoder_names), len(panels), sharey=True, squeeze=False, width_ratios=widths)
        for row, (encoder, name) in zip(grid, encoder_names.items(), strict=True):
            cells = summary[summary.encoder == encoder]
            layers = sorted(set(cells.layer))
            shades = dict(zip(layers, style.layer_colours(colours[encoder], len(layers)), strict=True))
            for axes, places, width in zip(row, panels, widths, strict=True):
                _draw_layers(axes, cells, places, shades, joined=places is offsets)
                if places is offsets:
                    _label_distances(axes, cells, task)
                else:
                    _label_words(axes, cells, named, (style.WIDTH - 1.6) * width / sum(widths) / len(named))
                if task.target in places:
                    axes.axvspan(
                        places[task.target] - 0.5, places[task.target] + 0.5, color=TARGET_SHADE, lw=0, zorder=0
                    )
            row[0].set_ylabel("Gain over context-free (points)")
            _add_legend(row[-1], name, shades)
    return figure


def _draw_layers(
    axes: Axes, cells: pd.DataFrame, places: dict[str, int], shades: dict[int, style.Colour], joined: bool
) -> None:
    for i, (layer, shade) in enumerate(shades.items()):
        own = cells[cells.layer == layer].set_index("position").loc[list(places)]
        x = np.array(list(places.values())) + SPREAD * ((i + 0.5) / len(shades) - 0.5)
        axes.vlines(x, own.gain_ci_low, own.gain_ci_high, color=shade.rgb, linewidth=0.7, gid=f"intervals {layer}")
        axes.plot(x, own.gain, "o-" if joined else "o", color=shade.rgb, markersize=3, lw=1, gid=f"gain {layer}")
    axes.axhline(0, color=style.INK, linewidth=0.7, linestyle=DASHES, zorder=1)
    axes.set_xlim(min(places.values()) - 0.5, max(places.values()) + 0.5)
    axes.tick_params(axis="x", length=2, width=0.6, labelsize=SMALL_TYPE)
    axes.grid(axis="y", color="#d9d9d9", linewidth=0.4)
    sns.despine(ax=axes)


def _count(cells: pd.DataFrame, position: str) -> str:
    return f"n={int(cells.sentences[cells.position == position].iloc[0]):,}"


def _label_words(axes: Axes, cells: pd.DataFrame, named: list[str], inches: float) -> None:
    labels = [f"{style.wrap(position, inches, SMALL_TYPE)}\n{_count(cells, position)}" for position in named]
    axes.set_xticks(range(len(named)), labels)
    axes.set_xlabel("Word")


def _label_distances(axes: Axes, cells: pd.DataFrame, task: ShownTask) -> None:
    offsets = task.offsets or {}
    step = -(-len(offsets) // LABELLED)
    shown = {position: offset for position, offset in offsets.items() if offset % step == 0}
    labels = [f"{f'{offset:+d}' if offset else 'target'}\n{_count(cells, name)}" for name, offset in shown.items()]
    axes.set_xticks(list(shown.values()), [label.replace("-", "\N{MINUS SIGN}") for label in labels])
    axes.set_xlabel(style.wrap(f"Words from the {task.target}", style.WIDTH / 2))


def _add_legend(axes: Axes, name: str, shades: dict[int, style.Colour]) -> None:
    layers = list(shades)
    keyed = dict.fromkeys(layers[round(i)] for i in np.linspace(0, len(layers) - 1, LAYERS_IN_LEGEND))
    keys = [Line2D([], [], color=shades[n].rgb, marker="o", markersize=3, lw=1, label=f"layer {n}") for n in keyed]
    title = style.wrap(name, 0.9, bold=True)
    legend = axes.legend(handles=keys, title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    legend.get_title().set_fontweight("bold")
