"""Accuracy, behavior and effect along the axis of a series of models."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from neighborprobe.analysis.use import DECIDING
from neighborprobe.figures import accuracies, curves, fonts, style
from neighborprobe.figures.look import PLAIN, Look, TaskDisplay, even_parts
from neighborprobe.figures.sheet import Sheet, annotate
from neighborprobe.figures.subject import ShownSeries, Subject
from neighborprobe.figures.tasks import describe_shown
from neighborprobe.figures.use import METHODS
from neighborprobe.formats.results import read_results

COLUMNS = [
    *("task", "series", "member", "encoder", "measure", "layer", "depth", "position"),
    *("sentences", "value", "low", "high", "interval", "chance"),
]
MOST_DEPTHS = 5
# What comes before the number, the number, and its multiple. Only a step may have more after it.
AMOUNTS = (
    re.compile(r"(.*)steps?[_-]?(\d+(?:\.\d+)?)([kmb]?)(?:[_+-].*)?"),
    re.compile(r"([a-z_-]*)(\d+(?:\.\d+)?)([kmb]?)"),
)
MULTIPLES = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9}
# Members that span this factor stand on a logarithmic scale.
WIDE_SPAN = 30
# In inches.
LEFT, HEIGHT, TICK_GAP = 0.5, 1.0, 0.05
# The stripe behind a member that has another's weights.
SAME_WEIGHTS = {"color": "#f2d9a6", "linewidth": 4, "solid_capstyle": "butt"}


class Axis(NamedTuple):
    name: str
    places: dict[str, float]  # of each member, from 0 to 1 and from left to right
    scale: str  # in words


def draw_series(subject: Subject) -> Sheet:
    (task,) = describe_shown(subject)
    # The members' weights are the same for every task.
    tables = {
        name: read_results(path) if name == "members" else subject.table(name) for name, path in subject.tables.items()
    }
    return draw_series_curves(tables, task, subject.series, title=subject.title, look=subject.look)


def draw_series_curves(
    tables: dict[str, pd.DataFrame], task: TaskDisplay, series: Sequence[ShownSeries], *, title: str, look: Look = PLAIN
) -> Sheet:
    """`tables` has one task's and classifier's rows of any of summary, behavior and interventions.

    It may have checks/members.tsv too, as `members`.
    """
    weights = tables["members"].set_index("encoder").weights.to_dict() if "members" in tables else {}
    measured = pd.concat(_measures(tables, task, look), ignore_index=True).reindex(columns=COLUMNS)
    parts, scales, cautions = [], [], []
    with style.print_style():
        band = Patch(color=style.INK, alpha=curves.BAND_OPACITY, lw=0)
        intervals = "; ".join(map(accuracies.interval_name, measured.interval.unique()))
        sheet = Sheet(
            look.width, title, [[(Line2D([], [], **curves.CHANCE), "chance, or no effect"), (band, intervals)]]
        )
        for each in series:
            axis, rows = place_members(each), measured[measured.encoder.isin(list(each.members))]
            rows = _at_some_depths(rows.assign(series=each.name, member=rows.encoder.map(each.members)))
            colour = look.colours([])[next(iter(each.members))] if look.palette else style.Colour(255, 0.85, 32)
            sheet.write(each.title, 8, weight="bold")
            same = same_weights(each, weights)
            if same:
                sheet.key([(Line2D([], [], **SAME_WEIGHTS), "same weights as another member")])
                sheet.write(name_same_weights(same), style.SMALL_TYPE)
                cautions.append(f"Stripes mark members of {each.title} that are one model: {name_same_weights(same)}")
            _draw_one(sheet, rows, axis, colour, task, look, striped=[label for group in same for label in group])
            parts.append(rows)
            scales.append(f"The members of {each.title} stand by {axis.name}, {axis.scale}.")
        data = pd.concat(parts)
        missing = "Some values have no interval over words." * bool((data.value.notna() & data.low.isna()).any())
        sheet.write(missing, style.SMALL_TYPE)
    has_shares = data.depth.str.contains("%").any()
    caption = accuracies.paragraph(
        *(_explanation(measure, task) for measure in data.measure.unique()),
        *scales,
        *cautions,
        "Depth is a share of each member's deepest probed layer, at the nearest probed layer." * bool(has_shares),
        f"Bands are {accuracies.listed(f'95% intervals over {name}' for name in data.interval.unique())}.",
        missing,
    )
    return sheet.finish(data.astype({"layer": "Int64", "sentences": "Int64"}), caption)


def _measures(tables: dict[str, pd.DataFrame], task: TaskDisplay, look: Look) -> Iterator[pd.DataFrame]:
    if len(summary := tables.get("summary", pd.DataFrame())):
        # Word vectors have no gain, even beside a model that has.
        has_gain = summary.encoder.isin(summary.encoder[summary.gain.notna()] if "gain" in summary else [])
        if has_gain.any():
            yield _measure(summary[has_gain], "gain", "gain", "gain_ci", chance=0.0)
        if not has_gain.all():
            rows = accuracies.with_limits(summary[~has_gain], look.interval)
            yield rows.assign(measure="accuracy", value=rows.accuracy, chance=rows.position.map(task.chance_at))
    if len(behavior := tables.get("behavior", pd.DataFrame())):
        yield _measure(behavior, "behavior", "accuracy", "ci", chance=50.0)
    if len(effects := tables.get("interventions", pd.DataFrame())):
        method = next((name for name in DECIDING if (effects.method == name).any()), effects.method.iloc[0])
        yield _measure(effects[effects.method == method], method, "effect", "ci", chance=0.0)


def _measure(rows: pd.DataFrame, name: str, value: str, limits: str, chance: float) -> pd.DataFrame:
    low, high = rows[f"{limits}_low"], rows[f"{limits}_high"]
    return rows.assign(measure=name, value=rows[value], low=low, high=high, interval="words", chance=chance)


def place_members(series: ShownSeries) -> Axis:
    """By their amounts if every name is one, such as step1000 or 70m, and otherwise in the order given."""
    labels = list(series.members.values())
    matches = (AMOUNTS[0].fullmatch(label) or AMOUNTS[1].fullmatch(label) for label in map(str.lower, labels))
    found = [match for match in matches if match]
    amounts = np.array([float(match[2]) * MULTIPLES[match[3]] for match in found])
    # Steps may be counted anew in each stage of training.
    are_comparable = len({match[1] for match in found}) == 1 or (np.diff(amounts) > 0).all()
    places, scale = np.arange(len(labels), dtype=float), "in the order given"
    if are_comparable and len(set(amounts)) == len(labels) > 1:
        places, scale, positive = amounts, "on a linear scale", amounts[amounts > 0]
        if positive.max() >= WIDE_SPAN * positive.min():
            # Zero has no place on it, and stands one mean step before the next member.
            before = np.log(positive.min()) - np.log(positive.max() / positive.min()) / (len(positive) - 1)
            places = np.log(amounts, where=amounts > 0, out=np.full(len(amounts), before))
            scale = "on a logarithmic scale" + ", with 0 before it" * (len(positive) < len(amounts))
    shares = (places - places.min()) / np.ptp(places) if len(labels) > 1 else [0.5]
    return Axis(series.axis, dict(sorted(zip(labels, shares, strict=True), key=lambda each: each[1])), scale)


def same_weights(series: ShownSeries, weights: Mapping[str, str]) -> list[list[str]]:
    """The groups of members that have the same weights, along the axis. `weights` has each encoder's digest."""
    digests = {label: weights[encoder] for encoder, label in series.members.items() if encoder in weights}
    groups: dict[str, list[str]] = {}
    for label in place_members(series).places:
        if label in digests:
            groups.setdefault(digests[label], []).append(label)
    return [group for group in groups.values() if len(group) > 1]


def name_same_weights(groups: list[list[str]]) -> str:
    """A sentence for each group of `same_weights`, for the figure and the findings alike."""
    first, *others = (accuracies.listed(f"'{label}'" for label in group) for group in groups)
    return " ".join([f"{first} have the same weights.", *(f"So have {names}." for names in others)])


def _at_some_depths(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows to draw, each with its curve's name as `depth`. One layer may be the nearest to two depths."""
    probed = {str(member): sorted(set(own)) for member, own in rows.dropna(subset="layer").groupby("member").layer}
    most = max(map(len, probed.values()), default=0)
    shares = np.linspace(0, 1, min(MOST_DEPTHS, most)) if most > 1 else [1.0] * most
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


def _draw_one(
    sheet: Sheet,
    rows: pd.DataFrame,
    axis: Axis,
    colour: style.Colour,
    task: TaskDisplay,
    look: Look,
    striped: list[str],
) -> None:
    depths = [depth for depth in rows.depth.unique() if depth]
    shades = dict(zip(depths, style.line_shades(colour, len(depths)), strict=True))
    pens = {depth: {"color": shades[depth], "marker": curves.MARKERS[i]} for i, depth in enumerate(depths)}
    if pens:
        sheet.key([(Line2D([], [], markersize=3, lw=1, **pen), depth) for depth, pen in pens.items()])
    pens[""] = {"color": style.INK, "marker": "o"}
    room = sheet.width - LEFT - style.MARGIN
    for measure, own in rows.groupby("measure", sort=False):
        heading, unit = _names(str(measure))
        positions = [""] if measure == "behavior" else list(task.positions)
        lines = even_parts(positions, int((room + curves.GAP) / (curves.WIDEST_UNBROKEN_WORD + curves.GAP)))
        pitch = min((room + curves.GAP) / len(lines[0]), curves.WIDEST_PANEL)
        left, width = LEFT + (room + curves.GAP - pitch * len(lines[0])) / 2, pitch - curves.GAP
        sheet.write(heading)
        for line in lines:
            for i, position in enumerate(line):
                axes = sheet.panel(left + i * pitch, width, HEIGHT)
                here = own[own.position == position] if position else own
                _draw_panel(axes, here, axis, pens)
                for label in striped:
                    axes.axvline(axis.places[label], zorder=0.4, gid=f"same weights/{label}", **SAME_WEIGHTS)
                _frame(axes, _levels(own, is_percent="%" in unit), unit, is_first=i == 0)
                _name_members(axes, axis, width)
                if position:
                    curves.name_panel(axes, [task], position, width, look)
            sheet.settle()
    sheet.write(axis.name[:1].upper() + axis.name[1:], centre=LEFT + room / 2)


def _draw_panel(axes: Axes, rows: pd.DataFrame, axis: Axis, pens: dict[str, dict]) -> None:
    x = np.array(list(axis.places.values()))
    for depth, own in rows.groupby("depth", sort=False):
        pen, gid = pens[str(depth)], f"{own.measure.iloc[0]}/{depth}"
        value, low, high = (
            own.set_index("member").reindex(list(axis.places))[["value", "low", "high"]].to_numpy(float).T
        )
        if len(x) > 1:
            axes.fill_between(x, low, high, facecolor=(pen["color"], curves.BAND_OPACITY), lw=0)
        else:
            axes.vlines(x, low, high, color=pen["color"], alpha=3 * curves.BAND_OPACITY, linewidth=4)
        axes.plot(x, value, markersize=2.5 if len(x) <= 12 else 1.2, linewidth=1, clip_on=False, gid=gid, **pen)
    for chance in rows.chance.dropna().unique():
        axes.axhline(chance, zorder=1.5, **curves.CHANCE)
    if rows.value.isna().all():
        annotate(axes, "not defined", (0.5, 0.7), (0, 0), xycoords="axes fraction", size=style.SMALL_TYPE)


def _levels(rows: pd.DataFrame, is_percent: bool) -> list[float]:
    values = np.r_[rows[["value", "low", "high", "chance"]].to_numpy(float).flat, 100 if is_percent else 0.5]
    if is_percent:
        return list(range(25 * int(min(75, max(0, np.nanmin(values))) // 25), 101, 25))
    return list(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(np.nanmin(values), np.nanmax(values)))


def _frame(axes: Axes, levels: list[float], unit: str, is_first: bool) -> None:
    room = 0.03 * (levels[-1] - levels[0])
    axes.set(xlim=(-0.1, 1.1), ylim=(levels[0] - room, levels[-1] + room))
    axes.set(yticks=levels if is_first else [], ylabel=unit * is_first)
    axes.hlines(levels, -0.1, 1.1, color=style.GRID, linewidth=0.4, zorder=0.5)
    axes.tick_params(length=2, width=0.6, pad=2, labelsize=style.SMALL_TYPE)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines["left"].set_visible(is_first)


def _name_members(axes: Axes, axis: Axis, inches: float) -> None:
    """Every member has a tick, and as many have their name as fit, from the last one back."""
    names = {place: re.sub(r"^step(?=\d)", "", label) for label, place in axis.places.items()}
    widest = max(style.text_width(name, style.SMALL_TYPE) for name in names.values())
    # Half of a name may reach beyond the first and last members, but not into the next panel.
    is_upright = widest > inches / 6 + curves.GAP - TICK_GAP / 2
    needed = (style.SMALL_TYPE / 72 if is_upright else widest) + TICK_GAP
    shown: list[float] = []
    for place in reversed(names):
        if not shown or (shown[-1] - place) * inches / 1.2 >= needed:
            shown.append(place)
    labels = [fonts.legible(name) if place in shown else "" for place, name in names.items()]
    axes.set_xticks(list(names), labels, rotation=90 * is_upright)


def _names(measure: str) -> tuple[str, str]:
    """Its heading, and the name of its axis."""
    return {
        "accuracy": ("Known: probe accuracy", "Accuracy (%)"),
        "gain": ("Known: gain over the context-free baseline", "Gain (points)"),
        "behavior": ("Behavior: the model prefers the expected word", "Sentences (%)"),
    }.get(measure) or (f"Used: {METHODS[measure]}", "Effect (log-odds)")


def _explanation(measure: str, task: TaskDisplay) -> str:
    probes = f"probes that predict {accuracies.what_is_predicted([task])} from each word's vector"
    return {
        "accuracy": f"Known: the accuracy of {probes}.",
        "gain": f"Known: the accuracy of {probes}, less that on the model's context-free vectors.",
        "behavior": "Behavior: the share of test sentences in which the model prefers the expected word to its foil.",
    }.get(measure) or f"Used: the log-odds that the expected word loses by the intervention '{measure}' on that vector."
