"""The gain over the context-free baseline, by layer: at the named words, and against the distance from the target."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from neighborprobe.analysis.probe_tables import summary_with_gains
from neighborprobe.analysis.results import Results
from neighborprobe.config.drawings import Drawing
from neighborprobe.figures import content, style
from neighborprobe.figures.content import TaskDisplay, describe_tasks
from neighborprobe.figures.layout import Appearance, StackedFigure, annotate, even_parts, text_width, wrap
from neighborprobe.figures.lines import Axis, Line, LineStyle, Panel, draw_panel, signed_axis
from neighborprobe.figures.style import SMALL_TYPE, WORD_GAP
from neighborprobe.figures.words import FEATURE_NOUNS, probe_name

COLUMNS = [
    *("task", "encoder", "layer", "classifier", "position", "distance", "runs", "sentences"),
    *("gain", "low", "high", "interval", "accuracy", "baseline_accuracy"),
]
LAYERS_IN_LEGEND = 7
# The layers of one word stand side by side, over this share of the distance between two words.
LAYER_SPREAD = 0.5
# In inches.
LEFT, GAP, HEIGHT, WIDEST_WORD = 0.55, 0.15, 1.45, 0.9

# Where each position stands on a panel's x axis.
Places = dict[str, int]


def draw_gain(results: Results, drawing: Drawing, appearance: Appearance) -> StackedFigure:
    """Draw what each encoder's layers add to its context-free vectors, for one task."""
    (task,), design = describe_tasks(results, drawing), results.design
    if results.gain_baselines(drawing.tasks):
        summary = drawing.own_rows(results.table("summary"))
    else:
        # The task has turned out to be matched, so summary.tsv has no gain for it.
        encoders = [*drawing.encoders, *design.baseline_titles(drawing.tasks)]
        probes = results.probes(drawing.tasks, encoders, [drawing.classifier], kept=encoders)
        summary = summary_with_gains(probes, {task.name: design.gain_baselines[task.name]})
    return plot_gains(summary, task, results.config.offsets(task.name), appearance)


@style.drawing_style()
def plot_gains(summary: pd.DataFrame, task: TaskDisplay, offsets: Places, appearance: Appearance) -> StackedFigure:
    """Plot one task's and classifier's rows of the summary. `offsets` has the positions within the task's reach."""
    rows = pd.concat([summary[summary.encoder == encoder] for encoder in appearance.encoder_names])
    rows = rows.assign(value=rows.gain, low=rows.gain_ci_low, high=rows.gain_ci_high, interval="words")
    rows["distance"] = rows.position.map(offsets).astype("Int64")
    y_axis = signed_axis("Gain over context-free\n(points)", rows[["gain", "low", "high"]], least_range=(-1, 1))
    missing = content.note_missing_intervals(rows.gain, rows.low, "gains")

    figure = StackedFigure(appearance)
    figure.add_legend([(style.error_bar_key(), f"paired {content.interval_name('words')}")])
    for encoder, name in appearance.encoder_names.items():
        cells = rows[rows.encoder == encoder]
        layers = sorted(set(cells.layer))
        line_styles = dict(
            zip(layers, map(LineStyle, appearance.colours[encoder].line_shades(len(layers))), strict=True)
        )
        in_legend = dict.fromkeys(layers[round(i)] for i in np.linspace(0, len(layers) - 1, LAYERS_IN_LEGEND))
        figure.add_text(name, weight="bold")
        figure.add_legend([(line_styles[layer].key(), f"layer {layer}") for layer in in_legend])
        for row in _arrange(cells, offsets, appearance):
            for places, panel in row:
                by_distance = places is offsets
                if by_distance:
                    x_axis = _distance_axis(cells, places, panel.width, appearance.position_name(str(task.target)))
                else:
                    x_axis = _word_axis(cells, places, panel.width, appearance)
                lines = _layer_lines(cells, places, line_styles, are_joined=by_distance)
                axes = draw_panel(figure, panel, lines, x_axis, y_axis, [0], "no sentence")
                axes.yaxis.labelpad = 1
                if task.target in places:
                    _mark_target(axes, places[task.target], with_label=not by_distance)
            figure.end_row()
    figure.add_text(missing, SMALL_TYPE)

    encoders = content.join_distinct(appearance.encoder_names.values())
    caption = content.paragraph(
        f"What the layers of {encoders} add to each word's vector: the accuracy of",
        probe_name(rows.classifier.iloc[0], "probes"),
        f"that predict the {FEATURE_NOUNS.get(task.predicted, task.predicted)} of the {task.target or 'sentence'},",
        "less that of the same probes on the model's context-free vector of the same word, in points.",
        "At the blank, that is the vector of the word before it." if task.before_blank else "",
        "Where a word's own form shows the label, a gain need not come from other words.",
        "Deeper layers are darker, and the target word is shaded." if task.target else "Deeper layers are darker.",
        f"Error bars are paired 95% intervals over words, {content.what_is_covered('words', rows)}.",
        missing,
        content.describe_testing("gain", rows, [task]),
        "n is the number of test sentences that have the word.",
    )
    return figure.finish(rows[COLUMNS], caption)


def _arrange(cells: pd.DataFrame, offsets: Places, appearance: Appearance) -> list[list[tuple[Places, Panel]]]:
    """Return the rows of panels. The named words stand beside the distances if both fit, and otherwise above them."""
    usable = appearance.settings.inches - LEFT - style.MARGIN
    distances = [[(offsets, Panel(LEFT, usable, HEIGHT, True))]] if offsets else []
    named = [position for position in cells.position.unique() if position not in offsets]
    if not named:
        return distances
    texts = [text for position in named for text in (appearance.position_name(position), _count(cells, position))]
    pitch = min(max(text_width(text, SMALL_TYPE) for text in texts), WIDEST_WORD) + 2 * WORD_GAP
    parts = [{position: i for i, position in enumerate(part)} for part in even_parts(named, int(usable / pitch))]
    if offsets and pitch * len(named) < 0.4 * usable:
        width = max(pitch * len(named), usable * len(named) / (len(named) + len(offsets) + 2))
        beside = Panel(LEFT + width + GAP, usable - GAP - width, HEIGHT, False)
        return [[(parts[0], Panel(LEFT, width, HEIGHT, True)), (offsets, beside)]]
    return [[(part, Panel(LEFT, usable * len(part) / len(parts[0]), HEIGHT, True))] for part in parts] + distances


def _layer_lines(
    cells: pd.DataFrame, places: Places, line_styles: dict[int, LineStyle], are_joined: bool
) -> list[Line]:
    lines = []
    for i, (layer, line_style) in enumerate(line_styles.items()):
        points = cells[cells.layer == layer].set_index("position").loc[list(places)]
        points["x"] = np.array(list(places.values())) + LAYER_SPREAD * ((i + 0.5) / len(line_styles) - 0.5)
        lines.append(
            Line(
                f"gain {layer}", line_style if are_joined else line_style._replace(dashes="none"), points, "error bars"
            )
        )
    return lines


def _mark_target(axes: Axes, place: int, with_label: bool) -> None:
    axes.axvspan(place - 0.5, place + 0.5, color=style.TARGET_SHADE, linewidth=0, zorder=0)
    if with_label:
        annotate(axes, "target", (place, axes.get_ylim()[1]), (0, 1), size=SMALL_TYPE, va="bottom")


def _count(cells: pd.DataFrame, position: str) -> str:
    return f"n={int(cells.sentences[cells.position == position].iloc[0]):,}"


def _word_axis(cells: pd.DataFrame, places: Places, width: float, appearance: Appearance) -> Axis:
    labels = []
    for position in places:
        name = wrap(appearance.position_name(position), width / len(places) - WORD_GAP, SMALL_TYPE)
        labels.append(f"{name}\n{_count(cells, position)}")
    return Axis((-0.5, len(places) - 0.5), range(len(places)), "Word", labels)


def _distance_axis(cells: pd.DataFrame, offsets: Places, width: float, target: str) -> Axis:
    """Return an x axis that labels the target, and as many evenly spaced distances as fit."""
    labels = {}
    for position, offset in offsets.items():
        name = f"{offset:+d}".replace("-", "\N{MINUS SIGN}") if offset else "target"
        labels[offset] = f"{name}\n{_count(cells, position)}"
    first, last = min(labels), max(labels)
    widest, pitch = max(text_width(label, SMALL_TYPE) for label in labels.values()), width / len(offsets)
    step = math.ceil((widest + WORD_GAP) / pitch)

    def stays_within_panel(offset: int) -> bool:
        return pitch * (min(offset - first, last - offset) + 0.5) + 0.05 >= widest / 2

    ticks = [offset for offset in labels if offset == 0 or (offset % step == 0 and stays_within_panel(offset))]
    return Axis((first - 0.5, last + 0.5), ticks, wrap(f"Words from the {target}", width), [labels[t] for t in ticks])
