"""Surprisal by region and condition in SyntaxGym suites. Lengths are in inches."""

import pandas as pd

from neighborprobe.analysis.results import Results
from neighborprobe.analysis.suites import predicted_regions, suites_of
from neighborprobe.config.drawings import Drawing
from neighborprobe.figures import content, lines, style
from neighborprobe.figures.layout import Appearance, StackedFigure, annotate, text_width, wrap
from neighborprobe.figures.lines import Axis, Line, LineStyle
from neighborprobe.figures.style import SMALL_TYPE, WORD_GAP
from neighborprobe.storage.sentences import Suite

COLUMNS = [
    *("task", "encoder", "suite", "condition", "region", "region_name"),
    *("items", "unscored", "surprisal", "low", "high", "interval"),
]
# The conditions of one region stand side by side, over this share of the distance between two regions.
CONDITION_SPREAD = 0.45
LEFT, HEIGHT, NARROWEST_PANEL, WIDEST_REGION = 0.45, 1.4, 1.8, 0.85


def draw_regions(results: Results, drawing: Drawing, appearance: Appearance) -> StackedFigure:
    """Draw the surprisal of each region, for each suite of one task."""
    sentences, examples = results.task(drawing.name).sentences, {}
    for row in results.scored_rows(drawing.name).nonzero()[0].tolist():
        if (suite := sentences.columns["suite"][row]) not in examples:
            regions = (sentences.texts[row][start:end] for start, end in sentences.region_spans(row))
            examples[suite] = " | ".join(text or "\N{EMPTY SET}" for text in regions)
    return plot_regions(drawing.own_rows(results.table("regions")), suites_of(sentences), examples, appearance)


@style.drawing_style()
def plot_regions(
    table: pd.DataFrame, suites: dict[str, Suite], examples: dict[str, str], appearance: Appearance
) -> StackedFigure:
    """Plot one task's rows of regions.tsv. `examples` has a sentence of each suite, divided into its regions."""
    table = table[table.encoder.isin(appearance.encoder_names)]
    table = table.assign(low=table.ci_low, high=table.ci_high, interval="items")
    scoring = set(table.encoder[table.surprisal.notna()])
    names = {encoder: name for encoder, name in appearance.encoder_names.items() if encoder in scoring}
    unscored = content.describe_unscored(count_sentences(table), "sentence", appearance.encoder_names)

    figure = StackedFigure(appearance)
    if not names:
        figure.add_text(unscored, SMALL_TYPE)
        return figure.finish(table[COLUMNS], unscored)
    figure.add_legend([(style.error_bar_key(), content.interval_name("items"))])
    for name, suite in suites.items():
        figure.add_text(name, style.HEADING_SIZE, weight="bold")
        figure.add_text(examples.get(name, ""), SMALL_TYPE, style="italic")
        _draw_suite(figure, table[table.suite == name], suite, names, appearance)
    figure.add_text(unscored, SMALL_TYPE)

    metrics = content.join_distinct(suite.metric for suite in suites.values())
    items = content.count_range(table["items"][table["items"] > 0], "item")
    caption = content.paragraph(
        f"Surprisal in each region, for {content.join_distinct(names.values())}: the {metrics} over the region's",
        f"tokens, in bits, as a mean over {items}.",
        "Each line is a condition, and the regions that the predictions compare are shaded.",
        "Error bars are 95% intervals over items. Conditions share their items, so they may differ reliably where",
        "their bars overlap. The words are those of one example sentence.",
        unscored,
    )
    return figure.finish(table[COLUMNS], caption)


def count_sentences(table: pd.DataFrame) -> pd.DataFrame:
    """Return each encoder's scored `sentences` and `unscored` ones, from rows of regions.tsv."""
    by_condition = table.groupby(["encoder", "suite", "condition"], sort=False).agg(
        sentences=("items", "max"), unscored=("unscored", "min")
    )
    return by_condition.groupby("encoder", sort=False).sum().reset_index()


def condition_styles(figure: StackedFigure, rows: pd.DataFrame, appearance: Appearance) -> dict[str, LineStyle]:
    """Choose a line style for each condition of a suite's rows, and add their legend to the figure."""
    colours, line_styles = lines.CONDITION_COLOURS, {}
    for i, name in enumerate(content.in_order(rows.condition.unique(), appearance.settings.condition_order)):
        turn, place = divmod(i, len(colours))
        line_styles[name] = LineStyle(colours[place], lines.MARKERS[place], lines.DASHES[turn % len(lines.DASHES)])
    names = appearance.settings.condition_names
    figure.add_legend([(line_style.key(), names.get(name, name)) for name, line_style in line_styles.items()])
    return line_styles


def surprisal_axis(rows: pd.DataFrame) -> Axis:
    return lines.signed_axis("Surprisal (bits)", rows[["surprisal", "high"]], least_range=(0, 1))


def _draw_suite(
    figure: StackedFigure, rows: pd.DataFrame, suite: Suite, names: dict[str, str], appearance: Appearance
) -> None:
    """Draw a panel for each encoder, with the regions from left to right."""
    line_styles, y_axis = condition_styles(figure, rows, appearance), surprisal_axis(rows)
    places, widest = {number: i for i, number in enumerate(suite.regions)}, WIDEST_REGION * len(suite.regions)
    for panels in lines.arrange_panels(figure, list(names), LEFT, NARROWEST_PANEL, HEIGHT, widest):
        for encoder, panel in panels.items():
            drawn = []
            for i, (condition, line_style) in enumerate(line_styles.items()):
                own = rows[(rows.encoder == encoder) & (rows.condition == condition)]
                x = own.region.map(places) + CONDITION_SPREAD * ((i + 0.5) / len(line_styles) - 0.5)
                drawn.append(Line(condition, line_style, own.assign(x=x, value=own.surprisal), "error bars"))
            axes = lines.draw_panel(figure, panel, drawn, _region_axis(suite, panel.width), y_axis, [], "no score")
            for number in predicted_regions(suite):
                left = places[number] - 0.5
                axes.axvspan(left, left + 1, color=style.TARGET_SHADE, linewidth=0, zorder=0)
            annotate(axes, wrap(names[encoder], panel.width), (0.5, 1), (0, 2), "axes fraction", va="bottom")
        figure.end_row()


def _region_axis(suite: Suite, width: float) -> Axis:
    """Return an x axis with each region's number and name. Names that do not fit side by side stand upright."""
    count = len(suite.regions)
    is_upright = max(text_width(name, SMALL_TYPE) for name in suite.regions.values()) > width / count - WORD_GAP
    labels = [f"{name} ({number})" if is_upright else f"{number}\n{name}" for number, name in suite.regions.items()]
    return Axis((-0.5, count - 0.5), range(count), tick_labels=labels, rotation=90 if is_upright else 0)
