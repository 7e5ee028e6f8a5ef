"""Heat maps of layer by word, with a number in each cell: of accuracy alone, and beside each method's effect."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from neighborprobe.analysis.intervention_tables import SMALLEST_SHARE, with_sites
from neighborprobe.analysis.results import Results
from neighborprobe.config.drawings import Drawing
from neighborprobe.config.interventions import METHODS, RESIDUAL, SITE_NAMES
from neighborprobe.figures import content, style
from neighborprobe.figures.content import TaskDisplay, describe_tasks, shown_accuracies, summarize_probes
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
from neighborprobe.figures.style import MARGIN, SMALL_TYPE
from neighborprobe.figures.words import example_row

CELL = ["encoder", "layer", "position"]
USE_COLUMNS = [
    *("task", *CELL, "measure", "sentences"),
    *("value", "low", "high", "interval", "chance", "readable_but_not_used", "above_chance", "verdict", "unaligned"),
    *("site", "together"),
]
# The legend's text and the mark of each verdict on use. Marks differ in shape, so that grey print keeps them apart.
VERDICTS: dict[str, tuple[str, dict[str, Any]]] = {
    "used": ("used", {"fill": False, "linewidth": 0.8}),
    "undecided": ("undecided", {"fill": False, "linewidth": 0.6, "linestyle": (0, (1.2, 1.6))}),
    "unused": ("not used", {}),
    "cannot_matter": ("cannot matter", {"facecolor": "white", "hatch": "//////", "hatchcolor": "0.7", "linewidth": 0}),
}
METHOD_MEANINGS = {
    "whole": "the vector is patched in from the paired sentence, the other of a minimal pair",
    "mean": "only its component along the difference of the class means is patched from the paired sentence",
    "probe": "only its component along a linear probe's weights is patched from the paired sentence",
    "das": "only a direction found by distributed alignment search is patched from the paired sentence",
    "erase": "LEACE removes what a linear probe could read of the label",
}
FULL_SWAP = "A swap with a full effect moves the model all the way to the paired sentence's answer."
FULL_ERASURE = "An erasure with a full effect leaves the model with no preference."
EXPLAINED_VERDICTS = (
    f"Used (solid box): the effect's 95% interval over words is above zero, and it is at least {SMALLEST_SHARE:.0%} of "
    "a full effect. Not used (no box): the whole interval is closer to zero than that. Undecided (dotted box): "
    "neither, or the model is not shown to do the task, or a control failed. Cannot matter (hatched): the effect is "
    "zero by construction."
)
ABOVE_CHANCE = "A bold accuracy is above chance, by its 95% interval over words."
NUMBER_TYPE, TITLE_TYPE = 6.0, 7.0
# In inches.
ROW_HEIGHT, LOWEST_PANEL, NARROWEST_PANEL, NARROWEST_COLUMN, WIDEST_COLUMN = 0.125, 0.36, 0.95, 0.21, 0.8
LEFT, GAP, LONGEST_LABEL, WIDEST_SCALE = 0.4, 0.26, 1.3, 2.2
# The width that a slanted label takes, as a share of its length.
SLANT = 0.5**0.5


class Scale(NamedTuple):
    """How values become colours and numbers."""

    label: str
    colours: str  # the name of a colour map
    ticks: Sequence[float]  # the first and last are its ends
    number_format: str

    @property
    def mapping(self) -> ScalarMappable:
        return ScalarMappable(Normalize(self.ticks[0], self.ticks[-1]), sns.color_palette(self.colours, as_cmap=True))


class HeatMap(NamedTuple):
    title: str
    # The columns layer, position, value, is_bold, and perhaps verdict.
    cells: pd.DataFrame
    scale: Scale
    layers: Sequence[int] = ()  # its rows, if they are more than its cells have

    @property
    def rows(self) -> list[int]:
        """The layers from the top down."""
        return sorted({*self.layers, *self.cells.layer}, reverse=True)


class MapLayout(NamedTuple):
    """Where a figure's maps stand."""

    parts: list[list[str]]  # the positions of each row of maps
    across: int  # maps in a row
    left: float
    column: float  # the width of one word
    pitch: float  # from one map to the next
    angle: int  # of the columns' labels


def draw_layers(results: Results, drawing: Drawing, appearance: Appearance) -> StackedFigure:
    """Draw one task's accuracy at each layer and word."""
    (task,) = describe_tasks(results, drawing)
    return plot_layer_maps(summarize_probes(results, drawing, appearance), task, appearance)


@style.drawing_style()
def plot_layer_maps(summary: pd.DataFrame, task: TaskDisplay, appearance: Appearance) -> StackedFigure:
    """Plot a map for each encoder, from one task's and classifier's rows of the summary."""
    names, rows = appearance.encoder_names, shown_accuracies(summary, [task], appearance)
    maps = [_accuracy_map(name, rows[rows.encoder == encoder], task) for encoder, name in names.items()]
    note = ABOVE_CHANCE if rows.above_chance.notna().any() else ""

    figure = StackedFigure(appearance)
    figure.add_legend(_target_key(task))
    # An even number keeps each encoder beside its baseline.
    _draw_maps(figure, maps, task, appearance, in_pairs=True)
    _draw_scales(figure, [maps[0].scale])
    figure.add_text(content.paragraph(note, content.explain_missing_intervals(rows, [task])), SMALL_TYPE)

    caption = content.paragraph(
        content.describe_accuracies(rows, [task], names),
        "Rows are layers, and columns are words.",
        note,
        content.explain_missing_intervals(rows, [task]),
        content.describe_words([task], names),
    )
    return figure.finish(rows, caption)


def draw_use(results: Results, drawing: Drawing, appearance: Appearance) -> StackedFigure:
    """Draw one task's probe accuracy beside the effect of each intervention."""
    scored = results.scored_rows(drawing.name)
    (task,) = describe_tasks(results, drawing, examples=scored)
    sentences, row = results.task(task.name).sentences, example_row(results.task(task.name), scored)
    expected, foil = (sentences.columns[name][row].strip() for name in ("expected", "foil"))
    example = f"{sentences.texts[row]}   →   {expected}, not {foil}"
    names = [name for name in ("interventions", "use", "behavior") if name in results.design.tables]
    tables = {name: drawing.own_rows(results.table(name)) for name in names}
    tables["summary"] = summarize_probes(results, drawing, appearance)
    return plot_use_maps(tables, task, example, appearance, results.config.interventions.score_name)


@style.drawing_style()
def plot_use_maps(
    tables: dict[str, pd.DataFrame], task: TaskDisplay, example: str, appearance: Appearance, score_name: str
) -> StackedFigure:
    """Plot maps for each encoder. `tables` has one task's rows of summary, behavior, interventions and any use."""
    known, effects = shown_accuracies(tables["summary"], [task], appearance), with_sites(tables["interventions"])
    methods = [method for method in METHODS if (effects.method == method).any()]
    cells = _use_cells(known, effects, tables.get("use", pd.DataFrame()), methods)
    has_verdicts, groups = cells.verdict.notna().any(), effects[effects.together.notna()]
    sites = [site for site in SITE_NAMES if (effects.site == site).any()]

    figure = StackedFigure(appearance)
    figure.add_text(example, style="italic")
    figure.add_legend([*(_verdict_keys() if has_verdicts else []), *_target_key(task)])
    for encoder, name in appearance.encoder_names.items():
        behavior = _describe_behavior(tables["behavior"].set_index("encoder").loc[encoder])
        figure.add_text(f"{name}: {behavior}", style.HEADING_SIZE, weight="bold")
        own = cells[cells.encoder == encoder]
        changes = [(site, method) for site in sites for method in methods]
        with_values = set(zip(*(own[name][own.value.notna()] for name in ("site", "measure")), strict=True))
        maps = _use_maps(own, [change for change in changes if change in with_values], task, score_name)
        _draw_maps(figure, maps, _with_groups(task.as_read_by([encoder]), groups), appearance)
        _draw_scales(figure, list(dict.fromkeys(each.scale for each in maps)))
        if undefined := [_name_change(*change) for change in changes if change not in with_values]:
            figure.add_text(f"No effect is defined for: {'; '.join(undefined)}.", SMALL_TYPE)
        if left_out := own.unaligned.fillna(0).max():
            count = content.count_range([left_out], "sentence")
            figure.add_text(f"A swap leaves out up to {count} whose pair has the word at another token.", SMALL_TYPE)
    together = _explain_groups(groups, appearance)
    missing_intervals = content.explain_missing_intervals(known, [task])
    figure.add_text(content.paragraph(together, ABOVE_CHANCE, missing_intervals), SMALL_TYPE)

    measured = effects.sentences[effects.sentences > 0]
    caption = content.paragraph(
        "What each word's vector knows, and whether the model uses it. Rows are layers, and columns are words.",
        f"Known: {content.describe_accuracies(known, [task], appearance.encoder_names)}",
        ABOVE_CHANCE,
        f"Effect: the {score_name} that the expected word loses against its foil when that vector is changed"
        + (f", over {content.count_range(measured, 'sentence')}." if len(measured) else "."),
        *(_explain_method(method) for method in methods),
        together,
        "A sublayer's output is changed before it joins the residual stream." if set(sites) - {RESIDUAL} else "",
        _explain_full_effect(methods) if has_verdicts else "",
        EXPLAINED_VERDICTS if has_verdicts else "",
        "Only the layers that have an accuracy were probed." if set(cells.layer) - set(known.layer) else "",
        "n/a marks an effect that is not defined." if cells.value.isna().any() else "",
        content.describe_words([task], appearance.encoder_names),
    )
    return figure.finish(cells.reindex(columns=USE_COLUMNS), caption)


def _explain_method(method: str) -> str:
    """Say what a panel's short heading stands for. An extension's method is described in the report's methods."""
    if method not in METHOD_MEANINGS:
        return ""
    heading = f"\N{LEFT DOUBLE QUOTATION MARK}{content.method_name(method)}\N{RIGHT DOUBLE QUOTATION MARK}"
    return f"Under {heading}, {METHOD_MEANINGS[method]}."


def _explain_full_effect(methods: list[str]) -> str:
    return " ".join(dict.fromkeys(FULL_SWAP if METHODS[method].swaps else FULL_ERASURE for method in methods))


def _with_groups(task: TaskDisplay, groups: pd.DataFrame) -> TaskDisplay:
    """Give a task one more column for each group that these rows of interventions.tsv have."""
    counts = groups.groupby("position", sort=False).sentences.max()
    sizes = {str(name): (int(count), task.chance) for name, count in counts.items()}
    positions = task.positions | dict.fromkeys(sizes, "together")
    return replace(task, positions=positions, sizes=task.sizes | sizes if task.sizes else {})


def _explain_groups(groups: pd.DataFrame, appearance: Appearance) -> str:
    members = dict(zip(groups.position, groups.together.astype(str), strict=True))
    parts = [
        f"{appearance.position_name(name)} is {' + '.join(map(appearance.position_name, own.split(', ')))}"
        for name, own in members.items()
    ]
    return f"Changed together: {'; '.join(parts)}." if parts else ""


def _name_change(site: str, method: str) -> str:
    return content.method_name(method) + ("" if site == RESIDUAL else f" in {SITE_NAMES[site]}")


def _use_cells(known: pd.DataFrame, effects: pd.DataFrame, use: pd.DataFrame, methods: list[str]) -> pd.DataFrame:
    """Return a row for each cell of each map. Its `measure` is accuracy or a method."""
    effects = effects.rename(columns={"effect": "value", "ci_low": "low", "ci_high": "high"})
    # Tables of version 0.2.0 have no verdicts, so their cells get no marks.
    use = use.reindex(columns=[*CELL, "method", "readable", "verdict"])
    parts = [known.assign(measure="accuracy", value=known.accuracy, site=RESIDUAL)]
    for method in methods:
        own = effects[(effects.method == method) & effects.encoder.isin(known.encoder)]
        columns = ["task", *CELL, "sentences", "value", "low", "high", "verdict", "unaligned", "site", "together"]
        parts.append(own.reindex(columns=columns).assign(measure=method, interval="words"))
    cells = pd.concat(parts, ignore_index=True).astype({"sentences": "Int64", "unaligned": "Int64"})
    # Such a cell is flagged in the probe's rows, and in those of the method that decided.
    unused = use[use.readable.eq(True) & use.verdict.eq("unused")]
    marked = {(*row[:3], measure) for row in unused[[*CELL, "method"]].to_numpy() for measure in ("accuracy", row[3])}
    is_marked = [tuple(row) in marked for row in cells[[*CELL, "measure"]].to_numpy()]
    return cells.assign(readable_but_not_used=(cells.site == RESIDUAL) & np.array(is_marked))


def _describe_behavior(row: pd.Series) -> str:
    """Say how a model does on the task, from its row of behavior.tsv."""
    if pd.isna(row.accuracy):
        return "no sentence can be scored"
    text = f"right in {row.accuracy:.0f}% of sentences"
    if pd.notna(row.get("pair_accuracy")):
        text += f"; shifts the right way in {row.pair_accuracy:.0f}% of pairs"
    if unscored := row.get("unscored"):
        text += f", leaving out {content.count_range([unscored], 'unscored sentence')}"
    # Tables of version 0.2.0 have no `does_task`.
    if "does_task" in row and (pd.isna(row.does_task) or not row.does_task):
        text += "; not shown to do the task"
    return text


def _verdict_keys() -> Legend:
    """Return the legend's entries. An unused cell has no mark, so its key is the colour of no effect."""
    unmarked = {"facecolor": "0.95", "linewidth": 0}
    return [(Patch(edgecolor=style.INK, **(mark or unmarked)), text) for text, mark in VERDICTS.values()]


def _use_maps(cells: pd.DataFrame, changes: list[tuple[str, str]], task: TaskDisplay, score_name: str) -> list[HeatMap]:
    """Return one encoder's map of accuracy, followed by a map for each of the `changes`: a site and a method."""
    maps = [_accuracy_map("Known\nprobe accuracy (%)", cells[cells.measure == "accuracy"], task)]
    effects = cells.assign(is_bold=cells.verdict.eq("used"))[cells.measure != "accuracy"]
    # One scale for all, so that a control is read against what it controls.
    largest = max(float(np.ceil(10 * np.nan_to_num(effects.value.abs().max()))) / 10, 0.5)
    # Where even a full effect is small, one that is used needs more decimals, or it would read as zero.
    smallest_used = effects.value[effects.is_bold].min()
    decimals = math.ceil(-math.log10(smallest_used)) if 0 < smallest_used < 0.1 else 1
    scale = Scale(f"Effect ({score_name})", "PiYG_r", (-largest, 0, largest), f"{{:z.{decimals}f}}")
    for site, method in changes:
        role = "Control" if METHODS[method].control_of or "random" in method else "Effect"
        place = "" if site == RESIDUAL else f" of {SITE_NAMES[site]}"
        own = effects[(effects.measure == method) & (effects.site == site)]
        maps.append(HeatMap(f"{role}{place}\n{content.method_name(method)}", own, scale))
    # Interventions may have run in layers that were not probed.
    return [each._replace(layers=list(cells.layer.unique())) for each in maps]


def _accuracy_map(title: str, rows: pd.DataFrame, task: TaskDisplay) -> HeatMap:
    """Return the map of some rows of `shown_accuracies`. Its palest colour is chance."""
    chance = min(task.chance, 99.0)
    scale = Scale("Accuracy (%); palest is chance", "mako_r", (chance, (chance + 100) / 2, 100), "{:.0f}")
    is_bold = rows.above_chance.astype("boolean").fillna(False)
    return HeatMap(title, rows.assign(value=rows.accuracy, is_bold=is_bold), scale)


def _target_key(task: TaskDisplay) -> Legend:
    if not task.target:
        return []
    return [(Line2D([], [], color=style.INK, marker="v", markersize=3.5, linewidth=0), "target word")]


def _draw_maps(
    figure: StackedFigure, maps: Sequence[HeatMap], task: TaskDisplay, appearance: Appearance, in_pairs: bool = False
) -> None:
    """Draw as many maps side by side as fit. Words that do not fit in one map continue in another."""
    labels = {position: _label(task, position, appearance) for position in task.positions}
    numbers = {each.scale.number_format.format(value) for each in maps for value in each.cells.value.dropna()}
    narrowest = max([NARROWEST_COLUMN, *(text_width(text, NUMBER_TYPE, bold=True) + 0.06 for text in numbers)])
    grid = _fit(figure.width, len(maps), labels, narrowest, in_pairs)
    for start in range(0, len(maps), grid.across):
        row = maps[start : start + grid.across]
        if len(row) == 1:
            # It has no neighbour whose layers it must line up with.
            row = [row[0]._replace(layers=())]
        height = max(LOWEST_PANEL, ROW_HEIGHT * max(len(each.rows) for each in row))
        # Turned labels are tall, so a row leaves them to the one below, if that has the same columns.
        is_labelled = grid.angle == 0 or len(grid.parts) > 1 or start + 2 * grid.across > len(maps)
        # A short last row is centred, or it would seem to lack a map. Pairs keep their columns.
        left = grid.left if in_pairs else grid.left + (grid.across - len(row)) * grid.pitch / 2
        for positions in grid.parts:
            width = grid.column * len(positions)
            for i, each in enumerate(row):
                axes = figure.add_panel(left + i * grid.pitch, width, height)
                _draw_cells(axes, each, positions, task.target)
                _label_columns(axes, {name: labels[name] for name in positions if is_labelled}, task.target, grid.angle)
                axes.set_ylabel("" if i else "Layer", labelpad=2)
                heading = wrap(each.title, max(width, NARROWEST_PANEL), TITLE_TYPE)
                place = max(1.0, NARROWEST_PANEL / width) / 2, 1
                annotate(axes, heading, place, (0, 6), "axes fraction", size=TITLE_TYPE, va="bottom")
            figure.end_row()


def _fit(width: float, count: int, labels: dict[str, list[str]], narrowest: float, in_pairs: bool) -> MapLayout:
    """Arrange `count` maps. Labels are level if they fit so, slanted if they are short, and otherwise upright."""
    level_width = max(_label_width(part) for parts in labels.values() for part in parts) + 0.05

    def arrange(left: float, narrowest: float, angle: int) -> MapLayout:
        usable = width - left - MARGIN + GAP
        parts = even_parts(list(labels), int((usable - GAP) / narrowest))
        fitting = max(1, int(usable / (max(NARROWEST_PANEL, narrowest * len(parts[0])) + GAP)))
        across = len(even_parts(range(count), fitting)[0])
        if in_pairs and across < count and across % 2:
            across = max(1, fitting - fitting % 2)
        widest = max(WIDEST_COLUMN, narrowest, level_width if angle == 0 else 0, NARROWEST_PANEL / len(parts[0]))
        column = min((usable / across - GAP) / len(parts[0]), widest)
        pitch = column * len(parts[0]) + GAP
        return MapLayout(parts, across, left + (usable - across * pitch) / 2, column, pitch, angle)

    if (grid := arrange(LEFT, narrowest, 0)).column >= level_width:
        return grid
    lines = [_one_line(parts) for parts in labels.values()]
    if any("\n" in line for line in lines):
        thickness = max(text_height(line, SMALL_TYPE) for line in lines)
        return arrange(LEFT, max(narrowest, thickness + 0.04), 90)
    reaches = [SLANT * (_label_width(line) + 0.1) - narrowest / 2 for line in lines]
    grid = arrange(max(LEFT, *(reach - i * narrowest for i, reach in enumerate(reaches))), narrowest, 45)
    # Where words continue in another map, any may come first.
    return grid if len(grid.parts) == 1 else arrange(max(LEFT, *reaches), narrowest, 45)


def _label(task: TaskDisplay, position: str, appearance: Appearance) -> list[str]:
    """Return the parts of a column's label: its position's name, and any example word and count."""
    name, word = appearance.position_name(position), task.positions[position].strip()
    return list(filter(None, (name, word, content.sentence_counts([task], position))))


def _label_width(text: str) -> float:
    return text_width(text, SMALL_TYPE, bold=True)


def _one_line(parts: list[str]) -> str:
    """Join the parts of a label, and wrap it only if it is long."""
    return wrap(": ".join(parts), LONGEST_LABEL, SMALL_TYPE, bold=True)


def _draw_cells(axes: Axes, shown: HeatMap, positions: list[str], target: str | None) -> None:
    layers = shown.rows
    mapping: Any = shown.scale.mapping
    grid = shown.cells.pivot(index="layer", columns="position", values="value").reindex(index=layers, columns=positions)
    axes.pcolormesh(np.ma.masked_invalid(grid.to_numpy(float)), norm=mapping.norm, cmap=mapping.cmap)
    # A cell without a value must not look like one whose value is zero.
    axes.set(facecolor=style.GRID, xlim=(0, len(positions)), ylim=(len(layers), 0))
    for cell in shown.cells[shown.cells.position.isin(positions)].itertuples():
        x, y = positions.index(cell.position), layers.index(cell.layer)
        verdict = getattr(cell, "verdict", None)
        if verdict == "cannot_matter":
            axes.add_patch(Rectangle((x, y), 1, 1, gid=verdict, **VERDICTS[verdict][1]))
            continue
        if np.isnan(cell.value):
            text, colour = "n/a", style.PALE_INK
        else:
            text = shown.scale.number_format.format(cell.value)
            colour = style.INK if sns.utils.relative_luminance(mapping.to_rgba(cell.value)) > 0.25 else "white"
            if verdict in ("used", "undecided"):
                box = Rectangle((x + 0.07, y + 0.1), 0.86, 0.8, edgecolor=colour, gid=verdict, **VERDICTS[verdict][1])
                axes.add_patch(box)
        own: dict[str, Any] = {"size": NUMBER_TYPE, "color": colour, "weight": "bold" if cell.is_bold else "normal"}
        axes.text(x + 0.5, y + 0.5, text, ha="center", va="center_baseline", in_layout=False, **own)
    if target in positions:
        place = positions.index(target) + 0.5, 0
        annotate(axes, "\N{BLACK DOWN-POINTING TRIANGLE}", place, (0, 0), size=4.5, va="bottom")
    axes.set_yticks(np.arange(len(layers)) + 0.5, map(str, layers))
    axes.tick_params(length=0, pad=2, labelsize=SMALL_TYPE)
    axes.spines[:].set_visible(False)


def _label_columns(axes: Axes, labels: dict[str, list[str]], target: str | None, angle: int) -> None:
    texts = ["\n".join(parts) if angle == 0 else _one_line(parts) for parts in labels.values()]
    turned: Any = {"rotation": angle, "ha": "right", "va": "center", "rotation_mode": "anchor"} if angle else {}
    axes.set_xticks(np.arange(len(labels)) + 0.5, texts, **turned)
    axes.tick_params(axis="x", pad=4 if angle == 45 else 2)
    for position, label in zip(labels, axes.get_xticklabels(), strict=True):
        if position == target:
            label.set_fontweight("bold")


def _draw_scales(figure: StackedFigure, scales: Sequence[Scale]) -> None:
    share = (figure.width - 2 * MARGIN) / len(scales)
    width = min(WIDEST_SCALE, share - 0.35)
    for i, scale in enumerate(scales):
        axes = figure.add_panel(MARGIN + i * share + (share - width) / 2, width, 0.07)
        bar = figure.colorbar(scale.mapping, cax=axes, orientation="horizontal")
        bar.set_ticks(scale.ticks, labels=[f"{tick:.3g}".replace("-", "\N{MINUS SIGN}") for tick in scale.ticks])
        bar.set_label(wrap(scale.label, share - 0.05, SMALL_TYPE), size=SMALL_TYPE, labelpad=2)
        axes.spines[:].set_linewidth(0.4)
        axes.tick_params(length=2, width=0.4, pad=1.5, labelsize=SMALL_TYPE)
    figure.end_row()
