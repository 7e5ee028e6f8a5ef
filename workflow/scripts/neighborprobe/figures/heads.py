"""Maps of layer by head, in which a square's area is the head's effect. Lengths are in inches."""

import numpy as np
import pandas as pd
from matplotlib.collections import PatchCollection
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from neighborprobe.analysis.results import Results
from neighborprobe.config.drawings import Drawing
from neighborprobe.config.routes import ANSWER
from neighborprobe.figures import content, lines, style
from neighborprobe.figures.arrows import arrow_style, share_label
from neighborprobe.figures.content import TaskDisplay, describe_tasks
from neighborprobe.figures.layout import Appearance, StackedFigure, annotate, wrap
from neighborprobe.figures.lines import Panel
from neighborprobe.figures.style import SMALL_TYPE, Colour
from neighborprobe.storage.routes import ALL

LEFT, NARROWEST_MAP, WIDEST_MAP, HEIGHT = 0.42, 0.85, 1.4, 1.1
NUMBERING = "Heads count from 0. Those of layer n read the vectors of layer n - 1, and layer 0 is the input."


def draw_heads(results: Results, drawing: Drawing, appearance: Appearance) -> StackedFigure:
    """Draw the effect of every head at every word of one task."""
    (task,) = describe_tasks(results, drawing)
    return plot_heads(drawing.own_rows(results.table("routes")), task, appearance)


@style.drawing_style()
def plot_heads(routes: pd.DataFrame, task: TaskDisplay, appearance: Appearance) -> StackedFigure:
    """Plot a row of maps for each encoder and each place that is read, from one task's rows of routes.tsv."""
    routes = routes[routes.encoder.isin(appearance.encoder_names)]
    heads = routes[routes["from"].eq(ALL) & routes.share.notna()]
    figure = StackedFigure(appearance)
    if len(heads):
        colour = appearance.colours[heads.encoder.iloc[0]]
        signs = {"carries the label": True, "works against it": False}
        figure.add_legend([(Patch(**arrow_style(colour, sign)), text) for text, sign in signs.items()])
    for read in routes.read.unique():
        for encoder, name in appearance.encoder_names.items():
            own = heads[(heads.read == read) & (heads.encoder == encoder)]
            heading = f"{name}, read {reader_name(read, appearance)}"
            if own.empty:
                figure.add_text(f"{heading}: no head has a share. routes.tsv says why.", SMALL_TYPE)
                continue
            largest = own.share.abs().max()
            figure.add_text(f"{heading}: a full square is {share_label(largest)}", style.HEADING_SIZE, weight="bold")
            words = task.as_read_by([encoder]).positions
            for panels in lines.arrange_panels(figure, own.to.unique(), LEFT, NARROWEST_MAP, HEIGHT, WIDEST_MAP):
                for position, panel in panels.items():
                    title = ": ".join(filter(None, [appearance.position_name(position), words.get(position)]))
                    draw_head_map(figure, panel, own[own.to == position], largest, appearance.colours[encoder], title)
                figure.end_row()
    caption = content.paragraph(
        f"Which attention heads write the {task.predicted} into each word. One head's output at one word is swapped",
        "for that of the paired sentence. A square's area is the effect, where 100% is the change from reading the",
        "paired sentence instead. A hollow square is a negative effect.",
        NUMBERING,
        content.describe_words([task], appearance.encoder_names),
    )
    return figure.finish(heads, caption)


def reader_name(read: str, appearance: Appearance) -> str:
    return "by its answer" if read == ANSWER else f"by a probe at the {appearance.position_name(read)}"


def draw_head_map(
    figure: StackedFigure, panel: Panel, heads: pd.DataFrame, largest: float, colour: Colour, title: str
) -> None:
    """Draw the rows of routes.tsv for all heads at one word. A share of `largest` fills its cell."""
    axes = figure.add_panel(panel.left, panel.width, panel.height, panel.drop)
    layers, count = int(heads.layer.max()), int(heads["head"].max()) + 1
    cell = min(panel.width / count, panel.height / layers)
    for is_positive, own in heads[heads.share != 0].groupby(heads.share > 0):
        sides = cell * np.sqrt(own.share.abs() / largest)
        sizes = zip(own["head"], own.layer, sides * count / panel.width, sides * layers / panel.height, strict=True)
        squares = [Rectangle((x - width / 2, y - height / 2), width, height) for x, y, width, height in sizes]
        look = arrow_style(colour, bool(is_positive))
        look["linewidth"] = 0 if is_positive else 0.3
        axes.add_collection(PatchCollection(squares, **look))
    axes.set_xticks(_ticks(0, count - 1))
    axes.set_yticks(_ticks(1, layers), None if panel.is_first else [])
    axes.set(xlim=(-0.6, count - 0.4), ylim=(0.4, layers + 0.6))
    axes.set_xlabel("Head", size=SMALL_TYPE, labelpad=1)
    axes.set_ylabel("Layer" if panel.is_first else "", size=SMALL_TYPE, labelpad=2)
    axes.grid(color=style.GRID, linewidth=0.3)
    axes.tick_params(length=0, pad=2, labelsize=SMALL_TYPE)
    axes.spines[:].set(color="0.6", linewidth=0.4)
    annotate(
        axes, wrap(title, panel.width, SMALL_TYPE), (0.5, 1), (0, 2), "axes fraction", size=SMALL_TYPE, va="bottom"
    )


def _ticks(first: int, last: int) -> list[int]:
    ticks = MaxNLocator(6, integer=True).tick_values(first, last)
    return [int(tick) for tick in ticks if first <= tick <= last and tick == int(tick)]
