"""Accuracy, behavior, surprisal and effect along the axis of a series of models."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from neighborprobe.analysis.behavior_tables import CHANCE
from neighborprobe.analysis.intervention_tables import deciding_method, residual_words
from neighborprobe.analysis.results import Results
from neighborprobe.analysis.suites import predicted_regions, suites_of
from neighborprobe.config import Config
from neighborprobe.config.drawings import Drawing
from neighborprobe.figures import content, lines, style
from neighborprobe.figures.content import TaskDisplay, describe_tasks, with_limits
from neighborprobe.figures.layout import Appearance, StackedFigure, annotate, text_width, wrap
from neighborprobe.figures.lines import Axis, Line, LineStyle, Panel
from neighborprobe.figures.members import name_same_weights, place_members, same_weights
from neighborprobe.figures.regions import condition_styles, surprisal_axis
from neighborprobe.figures.style import SMALL_TYPE
from neighborprobe.figures.words import TERMS, Terms, terms_of

COLUMNS = [
    *("task", "series", "member", "encoder", "measure", "layer", "depth", "position"),
    *("sentences", "value", "low", "high", "interval", "chance", "unscored", "condition", "suite", "region"),
]
MOST_DEPTHS = 5
# In inches.
LEFT, HEIGHT, CONDITION_HEIGHT, TICK_GAP = 0.5, 1.0, 0.6, 0.05
# The stripe behind a member that has another's weights.
SAME_WEIGHTS: dict[str, Any] = {"color": "#f2d9a6", "linewidth": 4, "solid_capstyle": "butt"}
# The heading and the y axis' label of each measure that is no method of intervention.
MEASURE_NAMES = {
    "accuracy": ("Known: probe accuracy", "Accuracy (%)"),
    "gain": ("Known: gain over the context-free baseline", "Gain (points)"),
}
# The measures of a model's own answers, which have no layer and no position.
OF_ANSWERS = ("behavior", "behavior by condition", "surprisal")


class MemberAxis(NamedTuple):
    """The x axis that all panels of one series share."""

    places: dict[str, float]
    striped: list[str]  # the members that have another's weights

    def points(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return a line's points, from one row for each member."""
        return rows.set_index("member").reindex(list(self.places)).assign(x=list(self.places.values()))

    def draw(self, figure: StackedFigure, panel: Panel, drawn: list[Line], y_axis: Axis, chances: pd.Series) -> Axes:
        x_axis = _member_axis(self.places, panel.width)
        axes = lines.draw_panel(figure, panel, drawn, x_axis, y_axis, chances.dropna().unique(), "not defined")
        for label in self.striped:
            axes.axvline(self.places[label], zorder=0.4, gid=f"same weights/{label}", **SAME_WEIGHTS)
        return axes


def draw_series(results: Results, drawing: Drawing, appearance: Appearance) -> StackedFigure:
    """Draw one task's results along each series of the study."""
    (task,) = describe_tasks(results, drawing)
    names = [name for name in ("summary", "behavior", "interventions") if name in results.design.tables]
    tables = {name: drawing.own_rows(results.table(name)) for name in names}
    if task.name not in results.config.probed_tasks and "behavior" in tables:
        tables["behavior_conditions"] = drawing.own_rows(results.table("behavior_conditions"))
    if task.name in results.design.suite_tasks and "regions" in results.design.tables:
        regions, suites = drawing.own_rows(results.table("regions")), suites_of(results.task(task.name).sentences)
        predicted = {(name, number) for name, suite in suites.items() for number in predicted_regions(suite)}
        tables["regions"] = regions[[place in predicted for place in zip(regions.suite, regions.region, strict=True)]]
    weights = results.table("members").set_index("encoder").weights.to_dict()
    return plot_series(tables, weights, task, results.config, appearance, terms_of(results.task(task.name)))


@style.drawing_style()
def plot_series(
    tables: dict[str, pd.DataFrame],
    weights: dict[str, str],
    task: TaskDisplay,
    config: Config,
    appearance: Appearance,
    terms: Terms = TERMS["answers"],
) -> StackedFigure:
    """Plot each series of the config.

    `tables` has one task's and classifier's rows of any of summary, behavior, behavior_conditions, regions and
    interventions. `weights` has the digest of each member's weights.
    """
    measured = pd.concat(_measures(tables, task, appearance, terms), ignore_index=True).reindex(columns=COLUMNS)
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
        figure.add_legend([(line_style.key(), depth) for depth, line_style in line_styles.items()])
        x_axis = MemberAxis(placement.places, striped=[label for group in same for label in group])
        for measure, own in rows.groupby("measure", sort=False):
            if measure == "surprisal":
                _draw_surprisal(figure, own, x_axis, appearance)
            elif measure in OF_ANSWERS:
                _draw_behavior(figure, own, x_axis, terms, appearance)
            else:
                _draw_measure(figure, own, x_axis, line_styles, task, appearance, score_name)
        figure.add_text(axis[:1].upper() + axis[1:], centre=(LEFT + figure.width - style.MARGIN) / 2)
        parts.append(rows)
        scales.append(f"The members of {title} stand by {axis}, {placement.scale}.")

    data = pd.concat(parts)
    counts = data[data.measure == "behavior"].dropna(subset="unscored").astype({"sentences": int, "unscored": int})
    conditions = tables["behavior_conditions"].condition if "behavior_conditions" in tables else []
    missing = content.paragraph(
        content.note_missing_intervals(data.value, data.low, "values"),
        content.describe_unscored(counts, terms.trial, appearance.encoder_names),
        content.shown_conditions(conditions, appearance)[1],
    )
    figure.add_text(missing, SMALL_TYPE)
    probed = tables.get("summary", pd.DataFrame(columns=["position"]))
    probed = probed.assign(sentences=probed.position.map(task.sentences_at))
    has_shares = data.depth.str.contains("%").any()
    caption = content.paragraph(
        *(_explain(measure, task, terms, score_name) for measure in data.measure.unique()),
        *scales,
        *cautions,
        content.describe_words([task], appearance.encoder_names),
        "Depth is a share of each member's deepest probed layer, at the nearest probed layer." if has_shares else "",
        content.describe_testing("accuracy", probed, [task]) if len(probed) else "",
        f"Bands are {content.join_distinct(f'95% intervals over {name}' for name in data.interval.unique())}.",
        missing,
    )
    return figure.finish(data.astype(dict.fromkeys(["layer", "sentences", "unscored", "region"], "Int64")), caption)


def _measures(
    tables: dict[str, pd.DataFrame], task: TaskDisplay, appearance: Appearance, terms: Terms
) -> Iterator[pd.DataFrame]:
    """Yield the rows of each measure, with the columns measure, value, low, high, interval and chance."""
    if len(summary := tables.get("summary", pd.DataFrame())):
        # Word vectors have no gain, even beside a model that has.
        has_gain = summary.encoder.isin(summary.encoder[summary.gain.notna()] if "gain" in summary else [])
        if has_gain.any():
            yield _as_measure(summary[has_gain], "gain", value="gain", limits="gain_ci", chance=0.0)
        if not has_gain.all():
            rows = with_limits(summary[~has_gain], appearance.interval)
            yield rows.assign(measure="accuracy", value=rows.accuracy, chance=rows.position.map(task.chance_at))
    # Tables of version 0.2.0 have no `chance`.
    if len(behavior := tables.get("behavior", pd.DataFrame())):
        yield _as_measure(behavior, "behavior", "accuracy", "ci", behavior.get("chance", CHANCE), terms.units)
    if len(by_condition := tables.get("behavior_conditions", pd.DataFrame())):
        by_condition = by_condition.fillna({"condition": ""})
        if len(names := content.shown_conditions(by_condition.condition, appearance)[0]) > 1:
            rows = pd.concat(by_condition[by_condition.condition == name] for name in names)
            yield _as_measure(rows, "behavior by condition", "accuracy", "ci", rows.get("chance", CHANCE), terms.units)
    if len(regions := tables.get("regions", pd.DataFrame())):
        rows = regions.assign(sentences=regions["items"], position=regions.region_name)
        yield _as_measure(rows, "surprisal", "surprisal", "ci", np.nan, terms.units)
    if len(effects := residual_words(tables.get("interventions", pd.DataFrame()))):
        method = deciding_method(effects) or effects.method.iloc[0]
        yield _as_measure(effects[effects.method == method], method, value="effect", limits="ci", chance=0.0)


def _as_measure(
    rows: pd.DataFrame, name: str, value: str, limits: str, chance: float | pd.Series, units: str = "words"
) -> pd.DataFrame:
    low, high = rows[f"{limits}_low"], rows[f"{limits}_high"]
    return rows.assign(measure=name, value=rows[value], low=low, high=high, interval=units, chance=chance)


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
    """Return a line style for each depth."""
    depths = [depth for depth in rows.depth.unique() if depth]
    shades = colour.line_shades(len(depths))
    return {depth: LineStyle(shades[i], lines.MARKERS[i]) for i, depth in enumerate(depths)}


def _draw_measure(
    figure: StackedFigure,
    rows: pd.DataFrame,
    x_axis: MemberAxis,
    line_styles: dict[str, LineStyle],
    task: TaskDisplay,
    appearance: Appearance,
    score_name: str,
) -> None:
    """Draw one measure's rows, with a panel for each probed word."""
    measure, values = rows.measure.iloc[0], rows[["value", "low", "high", "chance"]]
    heading, unit = MEASURE_NAMES.get(measure) or (f"Effect: {content.method_name(measure)}", f"Effect ({score_name})")
    y_axis = lines.percent_axis(unit, values) if "%" in unit else lines.signed_axis(unit, values, least_range=(0, 0.5))
    figure.add_text(heading)
    for panels in lines.arrange_panels(figure, list(task.positions), LEFT, style.WIDEST_UNBROKEN_WORD, HEIGHT):
        for position, panel in panels.items():
            here = rows[rows.position == position]
            drawn = [
                Line(f"{measure}/{depth}", line_styles[str(depth)], x_axis.points(own))
                for depth, own in here.groupby("depth", sort=False)
            ]
            axes = x_axis.draw(figure, panel, drawn, y_axis, here.chance)
            lines.name_panel(axes, [task], position, panel.width, appearance)
        figure.end_row()


def _draw_behavior(
    figure: StackedFigure, rows: pd.DataFrame, x_axis: MemberAxis, terms: Terms, appearance: Appearance
) -> None:
    """Draw the model's own accuracy: in one panel, or in a small one for each condition."""
    measure, is_overall = rows.measure.iloc[0], rows.measure.iloc[0] == "behavior"
    rows = rows.assign(condition="") if is_overall else rows
    y_axis = lines.percent_axis("Accuracy (%)", rows[["value", "low", "high", "chance"]])
    figure.add_text(f"Behavior: the model {terms.right_answer}" if is_overall else f"Behavior by {terms.condition}")
    conditions, height = list(rows.condition.unique()), HEIGHT if is_overall else CONDITION_HEIGHT
    for panels in lines.arrange_panels(figure, conditions, LEFT, style.WIDEST_UNBROKEN_WORD, height):
        for condition, panel in panels.items():
            here = rows[rows.condition == condition]
            drawn = [Line(f"{measure}/{condition}", LineStyle(style.INK), x_axis.points(here))]
            axes = x_axis.draw(figure, panel, drawn, y_axis, here.chance)
            if not is_overall:
                _name_panel(axes, content.condition_label(condition, appearance), here, panel)
        figure.end_row()


def _draw_surprisal(figure: StackedFigure, rows: pd.DataFrame, x_axis: MemberAxis, appearance: Appearance) -> None:
    """Draw each suite with a panel for each region, and in it a line for each condition."""
    for suite, own in rows.groupby("suite", sort=False):
        figure.add_text(f"Surprisal in {suite}")
        line_styles, y_axis = condition_styles(figure, own, appearance), surprisal_axis(own.assign(surprisal=own.value))
        regions = {f"{each.position} ({each.region:.0f})": each.region for each in own.itertuples()}
        for panels in lines.arrange_panels(figure, list(regions), LEFT, style.WIDEST_UNBROKEN_WORD, HEIGHT):
            for name, panel in panels.items():
                here = own[own.region == regions[name]]
                drawn = [
                    Line(f"surprisal/{condition}", line_style, x_axis.points(here[here.condition == condition]))
                    for condition, line_style in line_styles.items()
                ]
                _name_panel(x_axis.draw(figure, panel, drawn, y_axis, here.chance), name, here, panel)
            figure.end_row()


def _name_panel(axes: Axes, name: str, rows: pd.DataFrame, panel: Panel) -> None:
    """Write a name above a panel, with the most that any of its points leaves unscored."""
    if (unscored := rows.unscored.max()) > 0:
        name += f" (up to {unscored:,.0f} unscored)"
    text = wrap(name, panel.width, SMALL_TYPE)
    annotate(axes, text, (0.5, 1), (0, 2), "axes fraction", size=SMALL_TYPE, va="bottom")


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


def _explain(measure: str, task: TaskDisplay, terms: Terms, score_name: str) -> str:
    probes = content.describe_probes([task])
    if measure == "accuracy":
        return f"Known: the accuracy of {probes}."
    if measure == "gain":
        return f"Known: the accuracy of {probes}, less that on the model's context-free vectors."
    if measure == "behavior":
        return f"Behavior: how often the model {terms.right_answer}."
    if measure == "behavior by condition":
        return f"Each small panel has the same for one {terms.condition}."
    if measure == "surprisal":
        return "Surprisal: the mean over items, in bits, in each region that a prediction compares."
    return f"Effect: the {score_name} that the expected word loses by the intervention '{measure}' on that vector."
