"""What all figures share: page width, type, colours that survive grey print, and saving."""

import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Transform, offset_copy

from neighborprobe.figures import fonts
from neighborprobe.formats.files import whole_file

WIDTH = 6.3  # inches: both columns of an ACL page
MARGIN = 0.06  # inches
DPI = 300
INK, PALE_INK, GRID, TARGET_SHADE = "#1a1a1a", "#555555", "#d9d9d9", "#f0f0f0"
SMALL_TYPE, FONT_SIZE, TITLE_SIZE = 6.5, 7.5, 9.0
LINE = 1.25  # from one line of text to the next, in font sizes
DASHES = (0, (4, 2))
WIDEST_LEGEND_ENTRY = 3.09  # inches

_SETTINGS: dict[str, Any] = {
    "font.family": fonts.FAMILY,
    "font.size": FONT_SIZE,
    "text.color": INK,
    "text.parse_math": False,  # a user's "$" is a dollar sign
    "text.hinting": "no_hinting",  # so that text is as wide at any resolution as in the PDF
    "axes.edgecolor": INK,
    "axes.linewidth": 0.6,
    "ytick.major.width": 0.6,
    "ytick.major.size": 2.5,
    "hatch.linewidth": 0.5,
    "pdf.fonttype": 42,  # TrueType: publishers refuse Type 3
    "svg.hashsalt": "neighborprobe",  # otherwise the names of its elements are random
}


@contextmanager
def print_style() -> Iterator[None]:
    """Draw in our style, whatever the user's matplotlibrc says, and leave theirs as it was."""
    with saving_style(), warnings.catch_warnings():
        # Texts get the fonts that they need when the figure is saved.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@contextmanager
def saving_style() -> Iterator[None]:
    with matplotlib.style.context(["default", sns.axes_style("ticks"), _SETTINGS]), fonts.any_weight():
        yield


def save_figure(figure: Figure, pdf: str | Path, png: str | Path, svg: str | Path | None = None) -> None:
    """Write a PDF and its twins. They carry no date, so the same figure gives the same bytes."""
    with saving_style(), whole_file(pdf) as partial_pdf, whole_file(png) as partial_png:
        fonts.make_legible(figure)
        figure.savefig(partial_pdf, format="pdf", metadata={"CreationDate": None})
        figure.savefig(partial_png, format="png", dpi=DPI)
        if svg:
            with whole_file(svg) as partial_svg:
                figure.savefig(partial_svg, format="svg", metadata={"Date": None})


class Colour(NamedTuple):
    """A colour in HUSL space, where `lightness` (0 to 100) is the grey that it prints as."""

    hue: int
    saturation: float
    lightness: float

    @property
    def rgb(self) -> tuple[float, float, float]:
        return sns.husl_palette(1, h=self.hue / 360, s=self.saturation, l=self.lightness / 100)[0]

    @property
    def for_lines(self) -> tuple[float, float, float]:
        """A thin line in a bar's colour would look black or fade. A grey stays grey."""
        saturation = 0.95 if self.saturation > 0.5 else self.saturation
        return Colour(self.hue, saturation, min(max(self.lightness, 40), 64)).rgb


# Even steps of lightness, with dark and light taking turns in the paper's order.
_FIXED_COLOURS = {
    "bert": Colour(255, 0.85, 32),
    "elmo": Colour(50, 0.90, 74),
    "gpt": Colour(15, 0.75, 46),
    "glove": Colour(95, 0.20, 88),
    "bert_static": Colour(175, 0.75, 60),
}


def encoder_colours(encoders: Iterable[str]) -> dict[str, Colour]:
    """Built-in encoders keep their colours. Any other gets the hue and the grey most unlike the rest."""
    encoders = list(encoders)
    colours = {name: _FIXED_COLOURS[name] for name in encoders if name in _FIXED_COLOURS}
    for name in encoders:
        if name not in colours:
            taken = colours.values()
            hue = max(
                (h % 360 for h in range(230, 590, 5)),
                key=lambda h: min((abs((h - c.hue + 180) % 360 - 180) for c in taken), default=0),
            )
            lightness = max(range(32, 81), key=lambda value: min((abs(value - c.lightness) for c in taken), default=0))
            colours[name] = Colour(hue, 0.6, lightness)
    return colours


def layer_colours(colour: Colour, count: int) -> list[Colour]:
    """Shades of an encoder's colour, darker with depth."""
    if count == 1:
        return [colour]
    return [colour._replace(lightness=float(value)) for value in np.linspace(85, 32, count)]


def line_shades(colour: Colour, count: int) -> list[tuple[float, float, float]]:
    """As `layer_colours`, for lines."""
    if count == 1:
        return [colour.for_lines]
    return [colour._replace(lightness=float(value)).rgb for value in np.linspace(76, 22, count)]


def interval_key() -> Line2D:
    capped: Any = [(-0.4, 1), (0.4, 1), (0, 1), (0, -1), (-0.4, -1), (0.4, -1)]
    return Line2D([], [], color=INK, linewidth=0, marker=capped, markersize=7, markeredgewidth=0.6, fillstyle="none")


def text_width(text: str, size: float = FONT_SIZE, bold: bool = False) -> float:
    """The width in inches of the longest line."""
    text = fonts.legible(text)
    font = FontProperties(family=fonts.families(text), size=size, weight="bold" if bold else "normal")
    lines = text.split("\n")
    return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines) / 72


def wrap(text: str, inches: float, size: float = FONT_SIZE, bold: bool = False) -> str:
    """Break text into lines that fit. Nothing is cut off."""
    text = fonts.legible(text)
    wrapped, characters = text, len(text)
    while (width := text_width(wrapped, size, bold)) > inches and characters > 1:
        longest = max(map(len, wrapped.split("\n")))
        characters = max(1, min(characters - 1, int(longest * inches / width)))
        wrapped = textwrap.fill(text, characters)
    return wrapped


def add_heading(figure: Figure, title: str, legends: Sequence[Sequence[tuple[Artist, str]]]) -> float:
    """Stack the title and the legends at the top of the page, and return the inches that they take.

    They keep their distance from the top edge when the figure's height is changed afterwards.
    """
    used = add_text(figure, MARGIN, title, TITLE_SIZE, weight="bold") if title else MARGIN
    for entries in filter(None, legends):
        used = add_legend(figure, used, entries)
    return used


def add_text(figure: Figure, used: float, text: str, size: float, centre: float | None = None, **look: Any) -> float:
    """Write below the `used` inches at the top of the page, and return how many are used then."""
    width = figure.get_figwidth()
    centre = centre or width / 2
    text = wrap(text, 2 * (min(centre, width - centre) - MARGIN), size, bold=look.get("weight") == "bold")
    place: dict[str, Any] = {"ha": "center", "va": "top", "transform": _below_top(figure, used)}
    label = figure.text(centre / width, 1, text, size=size, family=fonts.families(text), **place, **look)
    return used + label.get_window_extent().height / figure.dpi + MARGIN


def add_legend(figure: Figure, used: float, entries: Sequence[tuple[Artist, str]]) -> float:
    """As `add_text`, in as many columns as fit."""
    usable = figure.get_figwidth() - 2 * MARGIN
    key_width = 3.9 * FONT_SIZE / 72  # handle, padding and column spacing, as set below
    labels = [wrap(label, min(usable, WIDEST_LEGEND_ENTRY) - key_width) for _, label in entries]
    widths = np.array([text_width(label) + key_width for label in labels])
    room = usable + 1.4 * FONT_SIZE / 72  # no spacing follows the last column
    columns = max(
        n
        for n in range(1, len(labels) + 1)
        if n == 1 or sum(column.max() for column in np.array_split(widths, n)) <= room
    )
    legend = figure.legend(
        [handle for handle, _ in entries],
        labels,
        ncols=columns,
        loc="upper center",
        bbox_to_anchor=(0.5, 1),
        bbox_transform=_below_top(figure, used),
        prop={"family": fonts.families("".join(labels))},
        frameon=False,
        borderpad=0,
        borderaxespad=0,
        handlelength=2.0,
        handleheight=1.1,
        handletextpad=0.5,
        columnspacing=1.4,
        labelspacing=0.3,
    )
    return used + legend.get_window_extent().height / figure.dpi + MARGIN


def _below_top(figure: Figure, inches: float) -> Transform:
    return offset_copy(figure.transFigure, figure, y=-inches)
