"""Messages as arrows over a sentence, with the layers upward. Lengths are in inches, and so are the panel's units.

Each arrow has a lane of its own within its layer, together with its two labels. So nothing can collide, and a layer is
as tall as its lanes need.
"""

import textwrap
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrow

from neighborprobe.figures import style
from neighborprobe.figures.layout import StackedFigure, annotate, text_width, wrap
from neighborprobe.figures.lines import Panel
from neighborprobe.figures.style import FONT_SIZE, HEADING_SIZE, INK, PALE_INK, SMALL_TYPE, Colour
from neighborprobe.storage.routes import REST

# The words get the first of these sizes at which they fit.
WORD_TYPES = (9.0, FONT_SIZE, 7.0, SMALL_TYPE)
# The size of a head's number, by its digits.
HEAD_TYPES = {1: 6.0, 2: 5.2}
THICKEST, THINNEST, TRUNK, BADGE = 0.105, 0.007, 0.075, 0.14
# An arrow within one word points upward, and has this length.
UPRIGHT = 0.24
LANE_GAP, EMPTY_LAYER, LAYER_PADDING, SUMMIT = 0.018, 0.125, 0.02, 0.17
# A word with arrows needs this width, and this distance from its middle to the panel's edge for their labels.
NARROWEST_WORD, LABEL_SPACE, WORD_GAP, WIDEST_GAP = 0.28, 0.28, 0.05, 0.6
# Several words are wrapped at so many characters. One word is broken only if it is wider than so many inches.
LONGEST_PHRASE, WIDEST_WORD = 12, 2.0
TEXT_GAP = 2  # in points
BAND_SHADE = "#f5f5f5"
ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"


class Word(NamedTuple):
    """A word below the arrows. Without a `position`, it is a stretch of text between those that have one."""

    text: str
    position: str = ""
    name: str = ""  # what the figure calls the position
    in_source: str = ""  # the paired sentence's word, if that is another


class Route(NamedTuple):
    """What one panel of arrows shows."""

    words: list[Word]
    messages: pd.DataFrame  # rows of routes.tsv
    end: str  # the position at which it is read
    layers: int  # the layer at which it is read
    reader: str  # the text above that place

    @property
    def in_use(self) -> set[str]:
        """The positions that have arrows."""
        return {self.end, *self.messages["from"], *self.messages["to"]}


class WordLine(NamedTuple):
    """The words as they fit below a panel, and the middle of each."""

    words: list[Word]
    places: list[float]
    size: float
    is_upright: bool = False

    @property
    def middles(self) -> dict[str, float]:
        """The place of each position."""
        return {word.position: place for word, place in zip(self.words, self.places, strict=True) if word.position}


class Arrow(NamedTuple):
    """A message and its place. `y` is the middle of its badge."""

    message: dict[str, Any]
    thickness: float
    y: float


class Band(NamedTuple):
    """A layer, or several in a row that have no arrow."""

    label: str
    bottom: float
    top: float


def share_label(share: float) -> str:
    return f"{share:z.{1 if abs(share) < 0.95 else 0}f}%".replace("-", "\N{MINUS SIGN}")


def arrow_style(colour: Colour, is_positive: bool) -> dict[str, Any]:
    """Return the look of an arrow or a head's square. One that works against the label is hollow."""
    dark = colour._replace(lightness=min(colour.lightness, 42), saturation=max(colour.saturation, 0.8)).rgb
    if is_positive:
        return {"facecolor": dark, "edgecolor": dark, "linewidth": 0.2}
    return {"facecolor": "white", "edgecolor": INK, "linewidth": 0.5}


def needed_height(route: Route, width: float) -> float:
    """Return the least height of a route's panel."""
    _, bands = _place_arrows(route, _place_words(route.words, route.in_use, width).middles, 0)
    return bands[-1].top + SUMMIT


def draw_arrows(figure: StackedFigure, route: Route, panel: Panel, colour: Colour, heading: str) -> None:
    """Add the panel of one route to the figure's row. It must have the `needed_height`."""
    width = panel.width
    line = _place_words(route.words, route.in_use, width)
    x = line.middles
    arrows, bands = _place_arrows(route, x, panel.height - SUMMIT)
    top = bands[-1].top

    axes = figure.add_panel(panel.left, width, panel.height)
    axes.set(xlim=(0, width), ylim=(0, panel.height), xticks=[])
    axes.set_yticks([(band.bottom + band.top) / 2 for band in bands], [band.label for band in bands])
    annotate(axes, "Layer", (0, top), (-5, 1), va="bottom", size=SMALL_TYPE)
    axes.tick_params(length=0, pad=2, labelsize=SMALL_TYPE)
    axes.spines[:].set_visible(False)
    for band in bands[::2]:
        axes.axhspan(band.bottom, band.top, color=BAND_SHADE, linewidth=0, zorder=0)
    axes.hlines([0, *(band.top for band in bands)], 0, width, color=style.GRID, linewidth=0.4, zorder=0.2)
    axes.vlines(list(x.values()), 0, top, color="0.7", linewidth=0.5, linestyle=(0, (1, 2)), zorder=0.5)
    _draw_trunks(axes, route, arrows, x, top, colour)
    for arrow in arrows:
        _draw_arrow(axes, arrow, x, colour)
    _write_words(axes, line, route.in_use)
    reader = wrap(route.reader, width, bold=True)
    half = text_width(reader, bold=True) / 2
    place = float(np.clip(x[route.end], half, width - half)), panel.height
    above = annotate(axes, reader, place, (0, 1.5), va="bottom", size=FONT_SIZE, weight="bold")
    heading = "\n".join(wrap(part, width, HEADING_SIZE, bold=True) for part in heading.split("\n"))
    annotate(axes, heading, (width / 2, panel.height), (0, above + 5), va="bottom", size=HEADING_SIZE, weight="bold")


# Where the words stand


def _place_words(words: list[Word], in_use: set[str], width: float) -> WordLine:
    """Fit a sentence into this width. The positions `in_use` have arrows.

    One that is too long gets smaller type. Then it loses the text between its positions, and then those without arrows.
    """
    positions, essential = {word.position for word in words if word.position}, in_use | _changed(words)
    wrapped = [_wrapped(word) if word.position else word for word in words]
    for shown, size in product([wrapped, _elided(wrapped, positions), _elided(wrapped, essential)], WORD_TYPES):
        has_arrows = np.array([word.position in in_use for word in shown])
        widths = np.array([_word_width(word, word.position in in_use, size) for word in shown])
        middles, ends = np.cumsum(widths) - widths / 2, widths.sum()
        before = max(0, LABEL_SPACE - middles[has_arrows][0])
        after = max(0, LABEL_SPACE - (ends - middles[has_arrows][-1]))
        if before + ends + after <= width:
            return WordLine(shown, _spread(widths, has_arrows, before, width - after), size)
    shown = [word for word in words if word.position in essential]
    places = np.linspace(LABEL_SPACE, width - LABEL_SPACE, len(shown))
    return WordLine(shown, places.tolist(), SMALL_TYPE, is_upright=True)


def _wrapped(word: Word) -> Word:
    def in_lines(text: str, size: float) -> str:
        lines = textwrap.wrap(text, LONGEST_PHRASE, break_long_words=False)
        return "\n".join(wrap(line, WIDEST_WORD, size, bold=True) for line in lines)

    return word._replace(
        text=in_lines(word.text, WORD_TYPES[0]),
        name=in_lines(word.name, SMALL_TYPE),
        in_source=in_lines(word.in_source, SMALL_TYPE),
    )


def _changed(words: list[Word]) -> set[str]:
    return {word.position for word in words if word.in_source}


def _elided(words: list[Word], kept: set[str]) -> list[Word]:
    """Put an ellipsis in the place of each stretch between the `kept` positions."""
    shown: list[Word] = []
    for is_kept, own in groupby(words, lambda word: word.position in kept):
        shown += own if is_kept else [Word(ELLIPSIS)]
    return shown


def _source_label(word: Word) -> str:
    return f"({word.in_source})" if word.in_source else ""


def _word_width(word: Word, has_arrows: bool, size: float) -> float:
    widths = (
        text_width(word.text, size, bold=has_arrows),
        text_width(word.name, SMALL_TYPE),
        text_width(_source_label(word), SMALL_TYPE),
    )
    return max(max(widths) + WORD_GAP, NARROWEST_WORD if has_arrows else 0)


def _spread(widths: np.ndarray, has_arrows: np.ndarray, left: float, right: float) -> list[float]:
    """Return the words' middles. Spare space goes around those with arrows, which makes the arrows longer."""
    weights = np.where(has_arrows, 1, 0.3)
    widths = widths + weights * min((right - left - widths.sum()) / weights.sum(), WIDEST_GAP)
    return list((left + right - widths.sum()) / 2 + np.cumsum(widths) - widths / 2)


def _write_words(axes: Axes, line: WordLine, in_use: set[str]) -> None:
    words, places, size, is_upright = line

    def write(text: str, x: float, drop: float, **look: Any) -> float:
        """Return how many points the text ends below the panel. That is measured, since some scripts are tall."""
        annotate(axes, text, (x, 0), (0, -drop), **look)
        style.make_legible(written := axes.texts[-1])
        return drop + 72 * written.get_window_extent().height / style.DPI + TEXT_GAP

    below_words = 0.0
    for word, x in zip(words, places, strict=True):
        has_arrows = word.position in in_use
        look: dict[str, Any] = {"weight": "bold"} if has_arrows and word.position != REST else {"color": PALE_INK}
        text = " ".join(f"{word.name}: {word.text} {_source_label(word)}".split()) if is_upright else word.text
        below_words = max(
            below_words, write(text, x, 2 * TEXT_GAP, size=size, rotation=90 if is_upright else 0, **look)
        )
    if is_upright:
        return
    for word, x in zip(words, places, strict=True):
        drop = write(_source_label(word), x, below_words, size=SMALL_TYPE) if word.in_source else below_words
        write(word.name, x, drop, size=SMALL_TYPE, color=PALE_INK, style="italic")


# Where the arrows lie


def _place_arrows(route: Route, x: dict[str, float], least_height: float) -> tuple[list[Arrow], list[Band]]:
    """Stack the layers from the bottom up. If they are lower than `least_height`, all get more padding."""
    strongest = route.messages.share.abs().max()
    lanes = {
        layer: _pack_lanes(route.messages[route.messages.layer == layer], x, strongest)
        for layer in range(1, route.layers + 1)
    }
    stretches: list[list[int]] = []
    for has_arrows, own in groupby(lanes, lambda layer: bool(lanes[layer])):
        stretch = list(own)
        stretches += [[layer] for layer in stretch] if has_arrows else [stretch]
    heights = [max(sum(map(_lane_height, lanes[first])) + 2 * LAYER_PADDING, EMPTY_LAYER) for first, *_ in stretches]
    padding = max(0, least_height - sum(heights)) / len(heights)

    arrows, bands, bottom = [], [], 0.0
    for layers, height in zip(stretches, heights, strict=True):
        y = bottom + LAYER_PADDING + padding / 2
        for lane in lanes[layers[0]]:
            arrows += [arrow._replace(y=y + max(map(_thickness_of_lane, lane)) / 2) for arrow in lane]
            y += _lane_height(lane)
        label = f"{layers[0]}\N{EN DASH}{layers[-1]}" if len(layers) > 1 else str(layers[0])
        bands.append(Band(label, bottom, bottom + height + padding))
        bottom = bands[-1].top
    return arrows, bands


def _pack_lanes(messages: pd.DataFrame, x: dict[str, float], strongest: float) -> list[list[Arrow]]:
    """Put each of a layer's messages into the first lane that has space for it and its labels."""
    lanes: list[list[Arrow]] = []
    for message in sorted(messages.to_dict("records"), key=lambda each: (x[each["to"]], x[each["from"]])):
        arrow = Arrow(message, max(THICKEST * abs(message["share"]) / strongest, THINNEST), y=0)
        start, end = _extent(arrow, x)
        for lane in lanes:
            if all(end < other_start or other_end < start for other_start, other_end in (_extent(a, x) for a in lane)):
                lane.append(arrow)
                break
        else:
            lanes.append([arrow])
    return lanes


def _extent(arrow: Arrow, x: dict[str, float]) -> tuple[float, float]:
    """Return the left and right ends of an arrow, with its badge and the label beyond its tip."""
    tail, tip = x[arrow.message["from"]], x[arrow.message["to"]]
    label = _label_distance(arrow) + text_width(share_label(arrow.message["share"]), SMALL_TYPE) + LANE_GAP
    return (tail - BADGE / 2, tip + label) if tail <= tip else (tip - label, tail + BADGE / 2)


def _is_within_a_word(arrow: Arrow) -> bool:
    return bool(arrow.message["from"] == arrow.message["to"])


def _tip_width(arrow: Arrow) -> float:
    return 1.25 * arrow.thickness + 0.05


def _label_distance(arrow: Arrow) -> float:
    return 0.025 + (max(BADGE, _tip_width(arrow)) if _is_within_a_word(arrow) else TRUNK) / 2


def _thickness_of_lane(arrow: Arrow) -> float:
    return max(BADGE, _tip_width(arrow)) + LANE_GAP


def _lane_height(lane: list[Arrow]) -> float:
    return max(map(_thickness_of_lane, lane)) + (UPRIGHT - BADGE / 2 if any(map(_is_within_a_word, lane)) else 0)


# Drawing


def _draw_trunks(
    axes: Axes, route: Route, arrows: list[Arrow], x: dict[str, float], top: float, colour: Colour
) -> None:
    """Shade each word's residual stream from its first arrow to its last, or from the sentence, or up to the reader."""
    look: dict[str, Any] = {"facecolor": colour._replace(lightness=84, saturation=0.6).rgb, "linewidth": 0, "zorder": 1}
    for position, place in x.items():
        heights = [arrow.y for arrow in arrows if position in (arrow.message["from"], arrow.message["to"])]
        if heights and position in _changed(route.words):
            heights.append(0)
        if position == route.end:
            bottom = min(heights, default=top) - BADGE / 3
            tip: dict[str, Any] = {"head_width": 2.2 * TRUNK, "head_length": 0.11, "length_includes_head": True}
            axes.add_patch(FancyArrow(place, bottom, 0, top + SUMMIT - bottom, width=TRUNK, **tip, **look))
        elif heights:
            bottom = min(heights) - BADGE / 3
            axes.bar(place, max(heights) + BADGE / 3 - bottom, TRUNK, bottom, **look)


def _draw_arrow(axes: Axes, arrow: Arrow, x: dict[str, float], colour: Colour) -> None:
    message, y = arrow.message, arrow.y
    tail, tip = x[message["from"]], x[message["to"]]
    side = 1 if tail <= tip else -1
    across, up = (0, UPRIGHT) if _is_within_a_word(arrow) else (tip - tail - side * TRUNK / 2, 0)
    look = arrow_style(colour, message["share"] > 0)
    look |= {"width": arrow.thickness, "head_width": _tip_width(arrow), "head_length": 0.06 + arrow.thickness / 2}
    axes.add_patch(FancyArrow(tail, y, across, up, length_includes_head=True, zorder=2, gid="message", **look))
    axes.plot(tail, y, "o", markersize=72 * BADGE - 0.6, mfc="white", mec=look["edgecolor"], mew=0.6, zorder=3)
    head = f"{message['head']:.0f}"
    own: dict[str, Any] = {"va": "center_baseline", "zorder": 4}
    axes.text(tail, y, head, ha="center", size=HEAD_TYPES.get(len(head), 3.8), **own)
    place = tip + side * _label_distance(arrow)
    axes.text(place, y, share_label(message["share"]), ha="left" if side > 0 else "right", size=SMALL_TYPE, **own)
