"""Accuracy, behavior and effect along the axis of a series of models."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from neighborprobe.analysis.results import Results
from neighborprobe.config import Config
from neighborprobe.config.drawings import Drawing
from neighborprobe.config.interventions import deciding_methods
from neighborprobe.figures import content, lines, style
from neighborprobe.figures.content import TaskDisplay, describe_tasks, with_limits
from neighborprobe.figures.layout import Appearance, StackedFigure, text_width
from neighborprobe.figures.lines import Axis, Line, LineStyle
from neighborprobe.figures.members import name_same_weights, place_members, same_weights
from neighborprobe.figures.style import SMALL_TYPE

COLUMNS = [
    *("task", "series", "member", "encoder", "measure", "layer", "depth", "position"),
    *("sentences", "value", "low", "high", "interval", "chance"),
]
MOST_DEPTHS = 5
# In inches.
LEFT, HEIGHT, TICK_GAP = 0.5, 1.0, 0.05
# The stripe behind a member that has another's weights.
SAME_WEIGHTS: dict[str, Any] = {"color": "#f2d9a6", "linewidth": 4, "solid_capstyle": "butt"}
# The heading and the y axis' label of each measure that is no method of intervention.
MEASURE_NAMES = {
    "accuracy": ("Known: probe accuracy", "Accuracy (%)"),
    "gain": ("Known: gain over the context-free baseline", "Gain (points)"),
    "behavior": ("Behavior: the model prefers the expected word", "Sentences (%)"),
}


def draw_series(results: Results, drawing: Drawing, appearance: Appearance) -> StackedFigure:
    """Draw one task's results along each series of the study."""
    (task,) = describe_tasks(results, drawing)
    names = [name for name in ("summary", "behavior", "interventions") if name in results.design.tables]
    tables = {name: drawing.own_rows(results.table(name)) for name in names}
    weights = results.table("members").set_index("encoder").weights.to_dict()
    return plot_series(tables, weights, task, results.config, appearance)


@style.drawing_style()
def plot_series(
    tables: dict[str, pd.DataFrame], weights: dict[str, str], task: TaskDisplay, config: Config, appearance: Appearance
) -> StackedFigure:
    """Plot each series of the config.

    `tables` has one task's and classifier's rows of any of summary, behavior and interventions. `weights` has the
    digest of each member's weights.
    """
    measured = pd.concat(_measures(tables, task, appearance.interval), ignore_index=True).reindex(columns=COLUMNS)
    intervals = "; ".join(map(content.interval_name, measured.interval.unique()))
    figure = StackedFigure(appearance)
    figure.add_legend(lines.chance_and_band("chance, or no effect", intervals))
    score_name = config.interventions.score_name
    parts, scales, cautions = [], [], []
    for name, members in config.series.items():
        definition = config.encoder_definitions[name]
        assert definition.series and definition.series.axis
        title, axis = definition.title or name, definition.series.axis
        placement, same = place_members(members), same_weights(members, weights)
        rows = measured[measured.encoder.isin(list(members))]
        rows = _at_some_depths(rows.assign(series=name, member=rows.encoder.map(members)))

        figure.add_text(title, style.HEADING_SIZE, weight="bold")
        if same:
            figure.add_legend([(Line2D([], [], **SAME_WEIGHTS), "same weights as another member")])
            figure.add_text(name_same_weights(same), SMALL_TYPE)
            cautions.append(f"Stripes mark members of {title} that are one model: {name_same_weights(same)}")
        line_styles = _depth_styles(rows, appearance.colours[next(iter(members))])
        figure.add_legend([(line_style.key(), depth) for depth, line_style in line_styles.items() if depth])
        striped = [label for group in same for label in group]
        for _, own in rows.groupby("measure", sort=False):
            _draw_measure(figure, own, placement.places, line_styles, striped, task, appearance, score_name)
        figure.add_text(axis[:1].upper() + axis[1:], centre=(LEFT + figure.width - style.MARGIN) / 2)
        parts.append(rows)
        scales.append(f"The members of {title} stand by {axis}, {placement.scale}.")

    data = pd.concat(parts)
    missing = content.note_missing_intervals(data.value, data.low, "values")
    figure.add_text(missing, SMALL_TYPE)
    has_shares = data.depth.str.contains("%").any()
    caption = content.paragraph(
        *(_explain(measure, task, score_name) for measure in data.measure.unique()),
        *scales,
        *cautions,
        "Depth is a share of each member's deepest probed layer, at the nearest probed layer." if has_shares else "",
        f"Bands are {content.join_distinct(f'95% intervals over {name}' for name in data.interval.unique())}.",
        missing,
    )
    return figure.finish(data.astype({"layer": "Int64", "sentences": "Int64"}), caption)


def _measures(tables: dict[str, pd.DataFrame], task: TaskDisplay, interval: str) -> Iterator[pd.DataFrame]:
    """Yield the rows of each measure, with the columns measure, value, low, high, interval and chance."""
    if len(summary := tables.get("summary", pd.DataFrame())):
        # Word vectors have no gain, even beside a model that has.
        has_gain = summary.encoder.isin(summary.encoder[summary.gain.notna()] if "gain" in summary else [])
        if has_gain.any():
            yield _as_measure(summary[has_gain], "gain", value="gain", limits="gain_ci", chance=0.0)
        if not has_gain.all():
            rows = with_limits(summary[~has_gain], interval)
            yield rows.assign(measure="accuracy", value=rows.accuracy, chance=rows.position.map(task.chance_at))
    if len(behavior := tables.get("behavior", pd.DataFrame())):
        yield _as_measure(behavior, "behavior", value="accuracy", limits="ci", chance=50.0)
    if len(effects := tables.get("interventions", pd.DataFrame())):
        method = next(iter(deciding_methods(effects.method)), effects.method.iloc[0])
        yield _as_measure(effects[effects.method == method], method, value="effect", limits="ci", chance=0.0)


def _as_measure(rows: pd.DataFrame, name: str, value: str, limits: str, chance: float) -> pd.DataFrame:
    low, high = rows[f"{limits}_low"], rows[f"{limits}_high"]
    return rows.assign(measure=name, value=rows[value], low=low, high=high, interval="words", chance=chance)


def _at_some_depths(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows to draw, each with its line's name as `depth`. One layer may be the nearest to two depths."""
    probed = {str(member): sorted(set(own)) for member, own in rows.dropna(subset="layer").groupby("member").layer}
    most = max(map(len, probed.values()), default=0)
    shares = np.linspace(0, 1, min(MOST_DEPTHS, most)) if most > 1 else [1.0]
    chosen = []
    for share in shares:
        for member, layers in probed.items():
            if all(layers == others for others in probed.values()):
                layer = layers[round(share * (len(layers) - 1))]
                chosen.append((member, layer, f"layer {layer:.0f}"))
            else:
                layer = min(layers, key=lambda layer: abs(layer - share * layers[-1]))
                chosen.append((member, layer, f"{share:.0%} of the depth" if most > 1 else "the probed layer"))
    keys = pd.DataFrame(chosen, columns=["member", "layer", "depth"]).astype({"layer": float})
    layered = keys.merge(rows.drop(columns="depth").astype({"layer": float}), on=["member", "layer"])
    both = pd.concat([layered, rows[rows.layer.isna()].assign(depth="")], ignore_index=True)
    order = list(rows.measure.unique())
    return both.sort_values("measure", key=lambda names: names.map(order.index), kind="stable")[COLUMNS]


def _depth_styles(rows: pd.DataFrame, colour: style.Colour) -> dict[str, LineStyle]:
    """Return a line style for each depth. Behavior has none, and is black."""
    depths = [depth for depth in rows.depth.unique() if depth]
    shades = colour.line_shades(len(depths))
    return {depth: LineStyle(shades[i], lines.MARKERS[i]) for i, depth in enumerate(depths)} | {
        "": LineStyle(style.INK)
    }


def _draw_measure(
    figure: StackedFigure,
    rows: pd.DataFrame,
    places: dict[str, float],
    line_styles: dict[str, LineStyle],
    striped: list[str],
    task: TaskDisplay,
    appearance: Appearance,
    score_name: str,
) -> None:
    """Draw one measure's rows, with a panel for each probed word, or a single one for behavior."""
    measure, values = rows.measure.iloc[0], rows[["value", "low", "high", "chance"]]
    heading, unit = MEASURE_NAMES.get(measure) or (f"Used: {content.method_name(measure)}", f"Effect ({score_name})")
    y_axis = lines.percent_axis(unit, values) if "%" in unit else lines.signed_axis(unit, values, least_range=(0, 0.5))
    positions = [""] if measure == "behavior" else list(task.positions)
    figure.add_text(heading)
    for panels in lines.arrange_panels(figure, positions, LEFT, style.WIDEST_UNBROKEN_WORD, HEIGHT):
        for position, panel in panels.items():
            here, drawn = rows[rows.position == position] if position else rows, []
            for depth, own in here.groupby("depth", sort=False):
                points = own.set_index("member").reindex(list(places)).assign(x=list(places.values()))
                drawn.append(Line(f"{measure}/{depth}", line_styles[str(depth)], points))
            x_axis, chances = _member_axis(places, panel.width), here.chance.dropna().unique()
            axes = lines.draw_panel(figure, panel, drawn, x_axis, y_axis, chances, "not defined")
            for label in striped:
                axes.axvline(places[label], zorder=0.4, gid=f"same weights/{label}", **SAME_WEIGHTS)
            if position:
                lines.name_panel(axes, [task], position, panel.width, appearance)
        figure.end_row()


def _member_axis(places: dict[str, float], width: float) -> Axis:
    """Return an x axis with a tick for every member, and as many names as fit, from the last one back."""
    names = {place: re.sub(r"^step(?=\d)", "", label) for label, place in places.items()}
    widest = max(text_width(name, SMALL_TYPE) for name in names.values())
    # Half of a name may reach beyond the first and last members, but not into the next panel.
    is_upright = widest > width / 6 + lines.PANEL_GAP - TICK_GAP / 2
    needed = (SMALL_TYPE / 72 if is_upright else widest) + TICK_GAP
    named: list[float] = []
    for place in reversed(names):
        if not named or (named[-1] - place) * width / 1.2 >= needed:
            named.append(place)
    labels = [name if place in named else "" for place, name in names.items()]
    return Axis((-0.1, 1.1), list(names), tick_labels=labels, rotation=90 if is_upright else 0)


def _explain(measure: str, task: TaskDisplay, score_name: str) -> str:
    probes = content.describe_probes([task])
    if measure == "accuracy":
        return f"Known: the accuracy of {probes}."
    if measure == "gain":
        return f"Known: the accuracy of {probes}, less that on the model's context-free vectors."
    if measure == "behavior":
        return "Behavior: the share of test sentences in which the model prefers the expected word to its foil."
    return f"Used: the {score_name} that the expected word loses by the intervention '{measure}' on that vector."
