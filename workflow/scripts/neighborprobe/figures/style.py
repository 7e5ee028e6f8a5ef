"""What all figures share: sizes, colours that survive grey print, fonts for any script, and saving."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
import seaborn
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ft2font import FaceFlags
from matplotlib.lines import Line2D
from matplotlib.text import Text

from neighborprobe.storage.files import whole_file

logger = logging.getLogger(__name__)

MARGIN, WORD_GAP, WIDEST_UNBROKEN_WORD = 0.06, 0.06, 1.05  # in inches
DPI = 300
INK, PALE_INK, GRID, TARGET_SHADE = "#1a1a1a", "#555555", "#d9d9d9", "#f0f0f0"
SMALL_TYPE, FONT_SIZE, HEADING_SIZE, TITLE_SIZE = 6.5, 7.5, 8.0, 9.0
FAMILY = "DejaVu Sans"  # It comes with matplotlib, so every machine draws the same.

_SETTINGS: dict[str, Any] = {
    "font.family": FAMILY,
    "font.size": FONT_SIZE,
    "text.color": INK,
    "text.parse_math": False,  # a user's "$" is a dollar sign
    "text.hinting": "no_hinting",  # so that text is as wide at any resolution as in the PDF
    "axes.axisbelow": True,
    "axes.edgecolor": INK,
    "axes.labelcolor": "0.15",
    "axes.linewidth": 0.6,
    "xtick.color": "0.15",
    "ytick.color": "0.15",
    "ytick.major.width": 0.6,
    "ytick.major.size": 2.5,
    "lines.solid_capstyle": "round",
    "patch.edgecolor": "white",
    "patch.force_edgecolor": True,
    "hatch.linewidth": 0.5,
    "pdf.fonttype": 42,  # TrueType: publishers refuse Type 3
    "svg.hashsalt": "neighborprobe",  # otherwise the names of its elements are random
}


@contextmanager
def saving_style() -> Iterator[None]:
    """Use our style, whatever the user's matplotlibrc says, and leave theirs as it was."""
    with matplotlib.style.context(["default", _SETTINGS]), _any_weight():
        yield


@contextmanager
def drawing_style() -> Iterator[None]:
    """Use our style, and do not warn of missing glyphs: texts get the fonts that they need when they are saved."""
    with saving_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def save_figure(figure: Figure, pdf: str | Path, png: str | Path, svg: str | Path | None = None) -> None:
    """Write a figure in each format. The files carry no date, so the same figure gives the same bytes."""
    with saving_style(), whole_file(pdf) as partial_pdf, whole_file(png) as partial_png:
        make_legible(figure)
        figure.savefig(partial_pdf, format="pdf", metadata={"CreationDate": None})
        figure.savefig(partial_png, format="png", dpi=DPI)
        if svg:
            with whole_file(svg) as partial_svg:
                figure.savefig(partial_svg, format="svg", metadata={"Date": None})


def error_bar_key() -> Line2D:
    """Return the legend's picture of an error bar."""
    capped: Any = [(-0.4, 1), (0.4, 1), (0, 1), (0, -1), (-0.4, -1), (0.4, -1)]
    return Line2D([], [], color=INK, linewidth=0, marker=capped, markersize=7, markeredgewidth=0.6, fillstyle="none")


# Colours

RGB = tuple[float, float, float]


class Colour(NamedTuple):
    """A colour in HUSL space, where `lightness` (0 to 100) is the grey that it prints as."""

    hue: int
    saturation: float
    lightness: float

    @property
    def rgb(self) -> RGB:
        (colour,) = seaborn.husl_palette(1, h=self.hue / 360, s=self.saturation, l=self.lightness / 100)
        return colour

    def bar_shades(self, count: int) -> list["Colour"]:
        """Return a shade for each of an encoder's layers, darker with depth."""
        if count == 1:
            return [self]
        return [self._replace(lightness=float(value)) for value in np.linspace(85, 32, count)]

    @property
    def for_lines(self) -> RGB:
        """A thin line in a bar's colour would look black or fade. A grey stays grey."""
        saturation = 0.95 if self.saturation > 0.5 else self.saturation
        return Colour(self.hue, saturation, min(max(self.lightness, 40), 64)).rgb

    def line_shades(self, count: int) -> list[RGB]:
        """Return a shade for each of several lines, darker with depth."""
        if count == 1:
            return [self.for_lines]
        return [self._replace(lightness=float(value)).rgb for value in np.linspace(76, 22, count)]


# Even steps of lightness, with dark and light taking turns in the paper's order.
_FIXED_COLOURS = {
    "bert": Colour(255, 0.85, 32),
    "elmo": Colour(50, 0.90, 74),
    "gpt": Colour(15, 0.75, 46),
    "glove": Colour(95, 0.20, 88),
    "bert_static": Colour(175, 0.75, 60),
}


def encoder_colours(encoders: Iterable[str]) -> dict[str, Colour]:
    """Give each encoder a colour. Built-in ones keep theirs, and any other gets the one most unlike the rest."""
    encoders = list(encoders)
    colours = {name: _FIXED_COLOURS[name] for name in encoders if name in _FIXED_COLOURS}

    def hue_distance(hue: int) -> float:
        return min((abs((hue - taken.hue + 180) % 360 - 180) for taken in colours.values()), default=0)

    def lightness_distance(lightness: int) -> float:
        return min((abs(lightness - taken.lightness) for taken in colours.values()), default=0)

    for name in encoders:
        if name not in colours:
            hue = max(range(230, 590, 5), key=hue_distance) % 360
            colours[name] = Colour(hue, 0.6, max(range(32, 81), key=lightness_distance))
    return colours


# Fonts. What no installed font can draw is named in a warning, and is never shown as a box.


def font_families(text: str) -> list[str]:
    """Return our font family, and then those that have the text's characters that it lacks."""
    return list(dict.fromkeys([FAMILY, *filter(None, map(_family_of, text))]))


def legible(text: str, instead: str | None = None) -> str:
    """Return `text` if it can be drawn, and otherwise `instead`, or the text with code points for what is missing."""
    if all(map(_family_of, text)):
        return text
    shown = instead or "".join(each if _family_of(each) else f"[U+{ord(each):04X}]" for each in text)
    logger.warning(
        f"No installed font can draw '{text}', so figures show '{shown}'. Install a font for this script, "
        "such as one of the Noto fonts, and delete the figures to have them drawn again."
    )
    return shown


def make_legible(artist: Artist) -> None:
    """Give every text of a figure, a panel or a legend the fonts that it needs."""
    for axis in artist.findobj(Axis):
        # A tick's text is set anew whenever it is drawn.
        labels = [label.get_text() for label in axis.get_ticklabels()]
        if (shown := list(map(legible, labels))) != labels:
            axis.set_ticks(axis.get_ticklocs(), shown)
    for text in artist.findobj(Text):
        text.set_text(legible(text.get_text()))
        if len(needed := font_families(text.get_text())) > 1:
            text.set_fontfamily(needed)


@contextmanager
def _any_weight() -> Iterator[None]:
    """Keep matplotlib from reporting each font that has no bold."""

    def is_worth_logging(record: logging.LogRecord) -> bool:
        return "font weight" not in record.getMessage()

    source = logging.getLogger(font_manager.__name__)
    source.addFilter(is_worth_logging)
    try:
        yield
    finally:
        source.removeFilter(is_worth_logging)


@cache
def _family_of(character: str) -> str | None:
    if character == "\n" or ord(character) in _characters(FAMILY):
        return FAMILY
    return next((family for family in _installed() if ord(character) in _characters(family)), None)


@cache
def _installed() -> list[str]:
    """Return the machine's font families, the sans-serif ones first."""
    manager = font_manager.fontManager
    # matplotlib's own list is from its first use, and lacks what was installed since.
    for path in sorted(set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}):
        with suppress(OSError, RuntimeError):
            manager.addfont(path)
    # The glyphs of Last Resort are the boxes.
    names = {
        font.name for font in manager.ttflist if not font.name.replace(" ", "").lstrip(".").startswith("LastResort")
    }
    return sorted(names, key=lambda name: ("Sans" not in name, name))


@cache
def _characters(family: str) -> set[int]:
    """Return the characters that a family has as outlines, in both the weights that we use."""
    wanted = (font_manager.FontProperties(family=[family], weight=weight) for weight in ("normal", "bold"))
    with _any_weight():
        fonts = [font_manager.get_font(font_manager.findfont(each)) for each in wanted]
    return set.intersection(
        *(set(font.get_charmap() if FaceFlags.SCALABLE in font.face_flags else ()) for font in fonts)
    )
