"""Fonts for users' words in any script. What no installed font can draw is named in a warning, and never a box."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.ft2font import FaceFlags
from matplotlib.text import Text

logger = logging.getLogger(__name__)

# It comes with matplotlib, so every machine draws the same.
FAMILY = "DejaVu Sans"


def families(text: str) -> list[str]:
    """Ours, and then those that have the characters that it lacks."""
    return list(dict.fromkeys([FAMILY, *filter(None, map(_family_of, text))]))


def legible(text: str, instead: str | None = None) -> str:
    """`text` if it can be drawn. Otherwise `instead`, or the text with code points for the missing characters."""
    if all(map(_family_of, text)):
        return text
    shown = instead or "".join(each if _family_of(each) else f"[U+{ord(each):04X}]" for each in text)
    logger.warning(
        f"No installed font can draw '{text}', so figures show '{shown}'. Install a font for this script, "
        "such as one of the Noto fonts, and delete the figures to have them drawn again."
    )
    return shown


def make_legible(figure: Artist) -> None:
    """Give every text of a figure or a panel the fonts that it needs."""
    for axis in figure.findobj(Axis):
        # A tick's text is set anew whenever it is drawn.
        labels = [label.get_text() for label in axis.get_ticklabels()]
        if (shown := list(map(legible, labels))) != labels:
            axis.set_ticks(axis.get_ticklocs(), shown)
    for text in figure.findobj(Text):
        text.set_text(legible(text.get_text()))
        if len(needed := families(text.get_text())) > 1:
            text.set_fontfamily(needed)


@contextmanager
def any_weight() -> Iterator[None]:
    """Many fonts have no bold, which matplotlib would report for each."""

    def is_news(record: logging.LogRecord) -> bool:
        return "font weight" not in record.getMessage()

    source = logging.getLogger(font_manager.__name__)
    source.addFilter(is_news)
    try:
        yield
    finally:
        source.removeFilter(is_news)


@cache
def _family_of(character: str) -> str | None:
    if character == "\n" or ord(character) in _characters(FAMILY):
        return FAMILY
    return next((family for family in _installed() if ord(character) in _characters(family)), None)


@cache
def _installed() -> list[str]:
    """Sans-serif families come first."""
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
    """Those that the family has as outlines, in both the weights that we use."""
    wanted = (font_manager.FontProperties(family=[family], weight=weight) for weight in ("normal", "bold"))
    with any_weight():
        fonts = [font_manager.get_font(font_manager.findfont(each)) for each in wanted]
    return set.intersection(
        *(set(font.get_charmap() if FaceFlags.SCALABLE in font.face_flags else ()) for font in fonts)
    )
