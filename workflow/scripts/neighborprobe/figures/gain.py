"""The gain over the context-free baseline, by layer: at the named words, and against the distance from the target."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from neighborprobe.analysis.gain import summary_with_gains
from neighborprobe.analysis.inference import Evidence
from neighborprobe.figures import accuracies, style
from neighborprobe.figures.look import PLAIN, Look, even_parts
from neighborprobe.figures.sheet import Legend, Sheet, annotate
from neighborprobe.figures.subject import ShownTask, Subject
from neighborprobe.formats.runs import load_runs

COLUMNS = [
    *("task", "encoder", "layer", "classifier", "position", "distance", "runs", "sentences"),
    *("gain", "low", "high", "interval", "accuracy", "baseline_accuracy"),
]
LAYERS_IN_LEGEND = 7
# Of the room between two words, for the layers of one.
SPREAD = 0.5
# In inches.
LEFT, GAP, HEIGHT, WIDEST_UNBROKEN_WORD, WORD_GAP = 0.55, 0.15, 1.45, 0.9, 0.06

# Where each position stands on a panel's axis.
Places = dict[str, int]
# The colour of each layer.
Shades = dict[int, tuple[float, float, float]]


def draw_gain(subject: Subject) -> Sheet:
    (task,) = subject.tasks
    if subject.has_needless_baselines:
        summary = summary_with_gains(Evidence(load_runs(subject.receipts), subject.loaded_tasks), subject.baselines)
    else:
        summary = subject.table("summary")
    return draw_gains(summary, task, subject.title, subject.encoder_names, subject.look)


def draw_gains(
    summary: pd.DataFrame, task: ShownTask, title: str, encoder_names: dict[str, str], look: Look = PLAIN
) -> Sheet:
    """Panels for each encoder, from one task's and classifier's rows of the summary."""
    offsets = task.offsets or {}
    rows = pd.concat([summary[summary.encoder == encoder] for encoder in encoder_names])
    rows = rows.assign(low=rows.gain_ci_low, high=rows.gain_ci_high, interval="words")
    rows["distance"] = rows.position.map(offsets).astype("Int64")
    values = np.r_[-1, 1, rows[["gain", "low", "high"]].to_numpy(float).flat]
    levels = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(np.nanmin(values), np.nanmax(values))
    missing = "Some gains have no interval over words." * bool((rows.gain.notna() & rows.low.isna()).any())
    with style.print_style():
        sheet = Sheet(look.width, title, [[(style.interval_key(), f"paired {accuracies.interval_name('words')}")]])
        for encoder, name in encoder_names.items():
            cells = rows[rows.encoder == encoder]
            layers = sorted(set(cells.layer))
            colour = look.colours(encoder_names)[encoder]
            shades = dict(zip(layers, style.line_shades(colour, len(layers)), strict=True))
            sheet.write(name, weight="bold")
            sheet.key(_layer_keys(shades))
            for line in _arrange(cells, offsets, look):
                left = LEFT
                for places, width in line:
                    axes = sheet.panel(left, width, HEIGHT)
                    _draw_layers(axes, cells, places, shades, joined=places is offsets)
                    _frame(axes, places, task.target, list(levels), is_first=left == LEFT)
                    label = _label_distances if places is offsets else _label_words
                    label(axes, cells, places, width, task, look)
                    left += width + GAP
                sheet.settle()
        sheet.write(missing, style.SMALL_TYPE)
    predicted = "label" if task.feature == task.name else task.feature
    caption = accuracies.paragraph(
        f"What the layers of {accuracies.listed(encoder_names.values())} add to each word's vector: the accuracy of",
        f"{rows.classifier.iloc[0]} probes that predict the {predicted} of the {task.target or 'sentence'},",
        "less that of the same probes on the model's context-free vector of the same word, in points.",
        "Where a word's own form shows the label, a gain need not come from other words.",
        "Deeper layers are darker, and the target word is shaded." if task.target else "Deeper layers are darker.",
        f"Error bars are paired 95% intervals over words, {accuracies.covered('words', rows)}.",
        missing,
        f"Each gain is the mean of {accuracies.spread(rows.runs, 'run')} on the n test sentences that have the word.",
    )
    return sheet.finish(rows[COLUMNS], caption)


def _arrange(cells: pd.DataFrame, offsets: Places, look: Look) -> list[list[tuple[Places, float]]]:
    """Lines of panels, each with its width. The named words stand beside the distances if both fit."""
    room = look.width - LEFT - style.MARGIN
    named = [position for position in cells.position.unique() if position not in offsets]
    if not named:
        return [[(offsets, room)]]
    texts = [text for position in named for text in (look.position(position), _count(cells, position))]
    pitch = min(max(style.text_width(text, style.SMALL_TYPE) for text in texts), WIDEST_UNBROKEN_WORD) + 2 * WORD_GAP
    parts = [{position: i for i, position in enumerate(part)} for part in even_parts(named, int(room / pitch))]
    if offsets and (width := pitch * len(named)) < 0.4 * room:
        width = max(width, room * len(named) / (len(named) + len(offsets) + 2))
        return [[(parts[0], width), (offsets, room - GAP - width)]]
    return [[(part, room * len(part) / len(parts[0]))] for part in parts] + [[(offsets, room)]] * bool(offsets)


def _draw_layers(axes: Axes, cells: pd.DataFrame, places: Places, shades: Shades, joined: bool) -> None:
    for i, (layer, colour) in enumerate(shades.items()):
        own = cells[cells.layer == layer].set_index("position").loc[list(places)]
        x = np.array(list(places.values())) + SPREAD * ((i + 0.5) / len(shades) - 0.5)
        axes.vlines(x, own.low, own.high, color=colour, linewidth=0.7, gid=f"intervals {layer}")
        axes.plot(x, own.gain, "o-" if joined else "o", color=colour, markersize=2.5, lw=1, gid=f"gain {layer}")


def _frame(axes: Axes, places: Places, target: str | None, levels: Sequence[float], is_first: bool) -> None:
    room = 0.03 * (levels[-1] - levels[0])
    axes.set(yticks=levels if is_first else [], ylabel="Gain over context-free\n(points)" * is_first)
    axes.set(xlim=(min(places.values()) - 0.5, max(places.values()) + 0.5), ylim=(levels[0] - room, levels[-1] + room))
    axes.yaxis.labelpad = 1
    axes.hlines(levels, *axes.get_xlim(), color=style.GRID, linewidth=0.4, zorder=0.5)
    axes.axhline(0, color=style.INK, linewidth=0.7, linestyle=style.DASHES, zorder=1)
    axes.tick_params(length=2, width=0.6, pad=2, labelsize=style.SMALL_TYPE)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines["left"].set_visible(is_first)
    if target in places:
        axes.axvspan(places[target] - 0.5, places[target] + 0.5, color=style.TARGET_SHADE, lw=0, zorder=0)


def _count(cells: pd.DataFrame, position: str) -> str:
    return f"n={int(cells.sentences[cells.position == position].iloc[0]):,}"


def _label_words(axes: Axes, cells: pd.DataFrame, places: Places, width: float, task: ShownTask, look: Look) -> None:
    names = [
        style.wrap(look.position(position), width / len(places) - WORD_GAP, style.SMALL_TYPE) for position in places
    ]
    labels = [f"{name}\n{_count(cells, position)}" for name, position in zip(names, places, strict=True)]
    axes.set_xticks(list(places.values()), labels)
    axes.set_xlabel("Word")
    if task.target in places:
        place = (places[task.target] + 0.5) / len(places), 1
        annotate(axes, "target", place, (0, 1), xycoords="axes fraction", size=style.SMALL_TYPE, va="bottom")


def _label_distances(
    axes: Axes, cells: pd.DataFrame, places: Places, width: float, task: ShownTask, look: Look
) -> None:
    labels = {
        offset: f"{f'{offset:+d}' if offset else 'target'}\n{_count(cells, name)}".replace("-", "\N{MINUS SIGN}")
        for name, offset in places.items()
    }
    widest, pitch = max(style.text_width(label, style.SMALL_TYPE) for label in labels.values()), width / len(places)
    step = math.ceil((widest + WORD_GAP) / pitch)
    # A label at the very end would reach beyond the panel.
    shown = [
        offset
        for i, offset in enumerate(labels)
        if offset % step == 0 and (not offset or pitch * (min(i, len(labels) - 1 - i) + 0.5) + 0.05 >= widest / 2)
    ]
    axes.set_xticks(shown, [labels[offset] for offset in shown])
    axes.set_xlabel(style.wrap(f"Words from the {look.position(str(task.target))}", width))


def _layer_keys(shades: Shades) -> Legend:
    layers = list(shades)
    keyed = dict.fromkeys(layers[round(i)] for i in np.linspace(0, len(layers) - 1, LAYERS_IN_LEGEND))
    return [(Line2D([], [], color=shades[n], marker="o", markersize=2.5, lw=1), f"layer {n}") for n in keyed]
