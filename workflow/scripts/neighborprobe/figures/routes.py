"""The route of a label through a model: its strongest messages over a sentence, and how much they carry together."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from neighborprobe.analysis.results import Results
from neighborprobe.analysis.route_tables import shown_route, why_no_route
from neighborprobe.config.drawings import Drawing
from neighborprobe.config.routes import ANSWER
from neighborprobe.figures import content, lines, style
from neighborprobe.figures.arrows import Route, Word, arrow_style, draw_arrows, needed_height, share_label
from neighborprobe.figures.heads import NUMBERING, draw_head_map
from neighborprobe.figures.layout import Appearance, Item, Legend, StackedFigure, annotate, even_parts, wrap
from neighborprobe.figures.lines import Axis, Line, LineStyle, Panel
from neighborprobe.figures.style import MARGIN, PALE_INK, SMALL_TYPE, Colour
from neighborprobe.figures.words import has_vector_for_blank, role_name, route_example, route_spans
from neighborprobe.reasons import Reason
from neighborprobe.storage.routes import ALL, REST, RouteEffects
from neighborprobe.storage.sentences import Sentences

# In inches. A route's cell holds its arrows and, to their left, the numbers of the layers.
NARROWEST_ROUTE, LAYER_LABELS, LOWEST_ARROWS = 3.0, 0.33, 1.5
# The cell of a curve or a map of heads holds its panel, and the labels of its y axis.
NARROWEST_SMALL, SMALL_LABELS, SMALL_WIDTH, SMALL_HEIGHT = 1.4, 0.42, 1.6, 0.7
# A single route has these panels beside it, one below the other, if there is space.
SIDE_GAP, SIDE_WIDTH, SIDE_HEIGHT, BETWEEN_SIDES = 0.52, 1.25, 0.95, 0.62
# What stands below the word at which a model without a mask is read for the blank.
PREDICTS = "predicts"
ARROW_KEY = [(-10, 2), (3, 2), (3, 5), (10, 0), (3, -5), (3, -2), (-10, -2), (-10, 2)]


class TracedRead(NamedTuple):
    """One model's route to one place that is read."""

    encoder: str
    carried: str  # what the messages carry, such as "the subject's number to the answer"
    place: str  # where they carry it, in short, such as "the verb"
    route: Route  # its `messages` are all of its rows of routes.tsv
    circuits: pd.DataFrame


class ShownRoute(NamedTuple):
    """What the figure shows of a `TracedRead`."""

    name: str  # what tells its small panels from those of other routes
    heading: str
    colour: Colour
    route: Route  # its `messages` are those that are drawn
    circuits: pd.DataFrame
    circuit: "pd.Series | None"  # the row of `circuits` for those messages
    heads: pd.DataFrame  # the rows of routes.tsv for whole heads at the place that is read


def draw_routes(results: Results, drawing: Drawing, appearance: Appearance) -> StackedFigure:
    """Draw the routes of one task, for each place that is read and each model."""
    name, config, encoders = drawing.name, results.config, list(appearance.encoder_names)
    task, contexts = results.task(name), results.probes([name], encoders, [drawing.classifier]).contexts
    routes, circuits = (drawing.own_rows(results.table(table)) for table in ("routes", "circuits"))
    records = {(record.read, encoder): record for encoder in encoders for record in results.routes(name, encoder)}
    row, source = route_example(task, records.values())
    target, feature = config.target(name), config.feature(name)
    owner = appearance.position_name(target) if target else "sentence"
    label = f"the {owner}'s {'label' if feature == name else feature}"
    traced = []
    for read in results.design.route_reads[name]:
        for encoder in encoders:
            record = records[read, encoder]
            has_mask = has_vector_for_blank(results.design, encoder, contexts[encoder])
            own, own_circuits = (rows[(rows.read == read) & (rows.encoder == encoder)] for rows in (routes, circuits))
            words = _words(task.sentences, row, source, record, has_mask, appearance)
            if read == ANSWER:
                expected, foil = (task.sentences.columns[column][row].strip() for column in ("expected", "foil"))
                reader = f"{_quoted(expected)}, not {_quoted(foil)}"
                place = end = "the answer"
            else:
                reader = f"probe: {task.sentences.columns['label'][row]}"
                place = role_name(appearance.settings, read) or f"the position {_quoted(read)}"
                end = f"a probe at {place}"
            route = Route(words, own, record.end, record.layers, reader)
            traced.append(TracedRead(encoder, f"{label} to {end}", place, route, own_circuits))
    return plot_routes(traced, appearance)


def _quoted(text: str) -> str:
    return f"\N{LEFT DOUBLE QUOTATION MARK}{text}\N{RIGHT DOUBLE QUOTATION MARK}"


def _words(
    sentences: Sentences, row: int, source: int, record: RouteEffects, has_mask: bool, appearance: Appearance
) -> list[Word]:
    """Cut a row's sentence into its positions' words and the text between them."""
    text, paired_text = sentences.texts[row], sentences.texts[source]
    spans, paired = (route_spans(sentences, each, record.positions, has_mask) for each in (row, source))
    as_written = route_spans(sentences, row, record.positions, has_mask=True)
    words, done = [], 0
    for position, (start, end) in sorted(spans.items(), key=lambda each: each[1]):
        if between := text[done:start].strip():
            words.append(Word(between))
        word, other = text[start:end].strip(), paired_text[slice(*paired.get(position, (0, 0)))].strip()
        name = appearance.position_name(position) if as_written.get(position) == (start, end) else PREDICTS
        words.append(Word(word, position, name, "" if other == word else other))
        done = max(done, end)
    if any(character.isalnum() or character == "_" for character in text[done:]):
        words.append(Word(text[done:].strip()))
    # The example may lack a word that other rows have.
    return words + [Word("", name, appearance.position_name(name)) for name in record.positions if name not in spans]


@style.drawing_style()
def plot_routes(traced: list[TracedRead], appearance: Appearance) -> StackedFigure:
    """Plot the routes side by side, in as many rows as they need, and then their curves and maps of heads."""
    figure, routes = StackedFigure(appearance), [_shown(each, traced, appearance) for each in traced]
    drawn = pd.concat(each.route.messages for each in routes)
    shown = [each for each in routes if len(each.route.messages)]
    if shown:
        figure.add_legend(_keys(drawn, shown[0].colour))
    small = [draw for each in shown for draw in _small_panels(figure, each)]
    beside_arrows = figure.width - MARGIN - SIDE_WIDTH - SIDE_GAP
    if len(shown) == 1 and small and beside_arrows >= NARROWEST_ROUTE:
        left, drops = beside_arrows + SIDE_GAP - MARGIN, (SIDE_HEIGHT + BETWEEN_SIDES) * np.arange(len(small))
        for draw, drop in zip(small, drops, strict=True):
            draw(Panel(left, SIDE_WIDTH, SIDE_HEIGHT, True, drop))
        # Its heading has the whole width.
        figure.add_text(shown[0].heading, style.HEADING_SIZE, weight="bold")
        cell = shown[0]._replace(heading=""), MARGIN, beside_arrows - MARGIN
        _draw_row(figure, [cell], drops[-1] + SIDE_HEIGHT)
    else:
        for row in _grid(figure, shown, NARROWEST_ROUTE):
            _draw_row(figure, row)
        for cells in _grid(figure, small, NARROWEST_SMALL):
            for draw, left, space in cells:
                width = min(SMALL_WIDTH, space - SMALL_LABELS - MARGIN)
                draw(Panel(left + (space + SMALL_LABELS - MARGIN - width) / 2, width, SMALL_HEIGHT, True))
            figure.end_row()
    for each, whole in zip(routes, traced, strict=True):
        if each.route.messages.empty:
            figure.add_text(each.heading, style.HEADING_SIZE, weight="bold")
            figure.add_text(why_no_route(whole.route.messages), SMALL_TYPE)
    return figure.finish(drawn, _caption(traced, drawn))


def _shown(traced: TracedRead, among: list[TracedRead], appearance: Appearance) -> ShownRoute:
    """Choose a route's arrows, and write the heading that says how much they carry."""
    rows, words, model = traced.route.messages, traced.route.words, appearance.encoder_names[traced.encoder]
    messages, circuit = shown_route(rows, traced.circuits)
    if messages.empty:
        heading = f"{model}: no route of {traced.carried}"
    elif circuit is not None and circuit.ci_low > 0:
        subject = "1 message carries" if circuit.messages == 1 else f"{circuit.messages:.0f} messages carry"
        heading = f"{model}: {subject} {share_label(circuit.share)} of {traced.carried}"
    else:
        heading = f"{model}: the strongest messages, in tracing {traced.carried}"
    if any(map(Reason.ROUTE_CONTROL_FAILED.is_in, messages.note)):
        heading += f"\n{Reason.ROUTE_CONTROL_FAILED.note()}"
    if messages["from"].eq(REST).any():
        words = [*words, Word("[others]", REST, REST)]
    name = model if len(among) > 1 else ""
    if any(other.place != traced.place for other in among):
        name += f", to {traced.place}"
    heads = rows[rows["from"].eq(ALL) & rows.to.eq(traced.route.end) & rows.share.fillna(0).ne(0)]
    route = traced.route._replace(words=words, messages=messages)
    return ShownRoute(name, heading, appearance.colours[traced.encoder], route, traced.circuits, circuit, heads)


def _grid(figure: StackedFigure, items: list[Item], narrowest: float) -> Iterator[list[tuple[Item, float, float]]]:
    """Yield rows of equal cells that fill the figure's width, each as its item, its left edge and its width."""
    usable = figure.width - 2 * MARGIN
    rows = even_parts(items, int(usable / narrowest)) if items else []
    for row in rows:
        width = usable / len(rows[0])
        yield [(item, MARGIN + i * width, width) for i, item in enumerate(row)]


def _draw_row(figure: StackedFigure, cells: list[tuple[ShownRoute, float, float]], least_height: float = 0) -> None:
    """Draw routes side by side, all as tall as the tallest."""
    needed = (needed_height(shown.route, width - LAYER_LABELS) for shown, _, width in cells)
    height = max(LOWEST_ARROWS, least_height, *needed)
    for shown, left, width in cells:
        panel = Panel(left + LAYER_LABELS, width - LAYER_LABELS, height, True)
        draw_arrows(figure, shown.route, panel, shown.colour, shown.heading)
    figure.end_row(gap=2 * MARGIN)


def _small_panels(figure: StackedFigure, shown: ShownRoute) -> Iterator[Callable[[Panel], None]]:
    """Yield what draws a route's curve, and its map of heads, once each has a place. A route may lack either."""

    def title(text: str) -> str:
        return f"{shown.name}: {text}" if shown.name else text[0].upper() + text[1:]

    if (circuit := shown.circuit) is not None:
        yield lambda panel: _draw_curve(figure, panel, shown.circuits, circuit, shown.colour, title("swapped together"))
    if len(shown.heads):
        largest = shown.heads.share.abs().max()
        word = next(word for word in shown.route.words if word.position == shown.route.end)
        text = title(f"each head at {_quoted(word.text or word.name)} (largest: {share_label(largest)})")
        yield lambda panel: draw_head_map(figure, panel, shown.heads, largest, shown.colour, text)


def _curve_styles(colour: Colour) -> tuple[LineStyle, LineStyle]:
    """Return the styles of the strongest messages and of the random ones."""
    return LineStyle(arrow_style(colour, True)["facecolor"]), LineStyle(PALE_INK, "s", (0, (2, 1.2)))


def _draw_curve(
    figure: StackedFigure, panel: Panel, circuits: pd.DataFrame, shown: pd.Series, colour: Colour, title: str
) -> None:
    """Draw the share of the strongest messages and of random ones by their number, and ring the `shown` circuit."""
    sizes = circuits.messages.to_numpy(float)
    rows, (strongest, at_random) = circuits.assign(x=np.log10(sizes)), _curve_styles(colour)
    curves = [
        Line(
            "random", at_random, rows.assign(value=rows.random_share, low=rows.random_ci_low, high=rows.random_ci_high)
        ),
        Line("strongest", strongest, rows.assign(value=rows.share, low=rows.ci_low, high=rows.ci_high)),
    ]
    ticks = [tick for tick in (1, 3, 10, 30, 100, 300, 1000) if tick <= sizes.max()]
    span = max(rows.x.max(), 0.3)
    x_axis = Axis((-0.06 * span, 1.06 * span), list(np.log10(ticks)), "", list(map(str, ticks)))
    limits = rows[["share", "ci_low", "ci_high", "random_share"]].to_numpy(float)
    y_axis = Axis((min(np.nanmin(limits), 0) - 5, max(np.nanmax(limits), 100) + 5), (0, 50, 100))
    axes = lines.draw_panel(figure, panel, curves, x_axis, y_axis, [], "")
    axes.set_xlabel("Messages", size=SMALL_TYPE, labelpad=1)
    axes.set_ylabel("Share (%)", size=SMALL_TYPE, labelpad=0)
    axes.plot(
        np.log10(shown.messages), shown.share, "o", markersize=7, mfc="none", mec=style.INK, mew=0.7, clip_on=False
    )
    title = wrap(title, panel.width, SMALL_TYPE)
    annotate(axes, title, (0.5, 1), (0, 3), "axes fraction", size=SMALL_TYPE, va="bottom")
    above_random = rows.x.iloc[-1], rows[["random_share", "random_ci_high"]].tail(3).max(axis=None)
    annotate(axes, "random", above_random, (0, 2), size=SMALL_TYPE, ha="right", va="bottom", color=PALE_INK)


def _keys(drawn: pd.DataFrame, colour: Colour) -> Legend:
    def key(marker: Any, size: float, face: Any, edge: Any) -> Line2D:
        return Line2D([], [], marker=marker, markersize=size, mfc=face, mec=edge, mew=0.5, linewidth=0)

    dark = arrow_style(colour, True)["facecolor"]
    keys = [
        (key("o", 8, "white", dark), "attention head"),
        (key(ARROW_KEY, 14, dark, dark), "effect of swapping its message alone"),
    ]
    if (drawn.share < 0).any():
        keys.append((key(ARROW_KEY, 14, "white", style.INK), "works against the label"))
    return keys


def _caption(traced: list[TracedRead], drawn: pd.DataFrame) -> str:
    opening = f"How attention carries {content.join_distinct(each.carried for each in traced)}."
    if drawn.empty:
        return f"{opening} None could be traced."
    return content.paragraph(
        opening,
        "An arrow is a message: what one attention head, whose number is in the circle, adds to one word from another.",
        "Its width and its percentage give the effect of swapping it alone for that of the paired sentence, over",
        f"{content.count_range(drawn.sentences, 'sentence')}. 100% is the effect of replacing the whole sentence",
        "with its pair. These shares need not add up, and a swap can overshoot 100%.",
        "The widths of each panel have their own scale." if drawn.groupby(["encoder", "read"]).ngroups > 1 else "",
        "A hollow arrow has a negative effect: that message works against the label."
        if (drawn.share < 0).any()
        else "",
        "An upward arrow is a message from a word to itself." if (drawn["from"] == drawn.to).any() else "",
        "[others] pools the unnamed tokens, such as [CLS]." if REST in set(drawn["from"]) else "",
        f"A left-to-right model fills the blank from the word that is marked {_quoted(PREDICTS)}."
        if any(word.name == PREDICTS for each in traced for word in each.route.words)
        else "",
        "Pale bars follow a word's vector up through the layers, to where it is read.",
        "A curve shows the effect of swapping the top k messages together, with its 95% interval over words, and that "
        "of k random ones. Its ringed point is for as many messages as there are arrows. Messages are ranked by a "
        "gradient estimate, so the curve may start below the widest arrow. They are tested on new target words."
        if any(each.circuits.ci_low.notna().any() for each in traced)
        else "",
        "In a map of heads, a square's area is the effect of swapping one head's whole output."
        if any(each.route.messages["from"].eq(ALL).any() for each in traced)
        else "",
        NUMBERING,
        "The words are those of one example, with its pair's in brackets.",
    )
