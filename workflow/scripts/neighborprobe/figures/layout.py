"""A figure that is filled from the top down, and the measuring and wrapping of its text. Lengths are in inches."""

import io
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Transform, offset_copy

from neighborprobe.config.study import FigureSettings
from neighborprobe.figures import style
from neighborprobe.figures.style import FONT_SIZE, MARGIN, font_families, legible, make_legible

Item = TypeVar("Item")
Legend = Sequence[tuple[Artist, str]]

# A figure has this height until its real one is known.
DRAFT_HEIGHT = 10.0
WIDEST_LEGEND_ENTRY = 3.09
LINE_SPACING = 1.25  # in font sizes


@dataclass(frozen=True)
class Appearance:
    """The user's `settings`, and what they come to for one figure."""

    encoder_names: dict[str, str]  # the text for each encoder that is shown, in their order
    title: str = ""
    interval: str = "words"  # or "runs"; the one that accuracies are drawn with
    settings: FigureSettings = field(default_factory=FigureSettings)
    all_encoders: Sequence[str] = ()  # those of the study, so that each has one colour in every figure

    @cached_property
    def colours(self) -> dict[str, style.Colour]:
        return style.encoder_colours([*self.all_encoders, *self.encoder_names])

    def position_name(self, position: str) -> str:
        return self.settings.position_names.get(position, position)


class StackedFigure(Figure):
    """A figure of fixed width that is as tall as its texts, legends and rows of panels need.

    Each of these goes below all that came before. Once finished, it has the drawn numbers as `data`, and a `caption`.
    """

    data: pd.DataFrame
    caption: str

    def __init__(self, appearance: Appearance) -> None:
        self.width = appearance.settings.inches
        super().__init__(figsize=(self.width, DRAFT_HEIGHT), dpi=style.DPI)
        FigureCanvasAgg(self)
        self._used_height = MARGIN
        self._panel_tops: dict[Axes, float] = {}
        self._row: dict[Axes, float] = {}  # the panels that have no place yet, each with its drop
        self.add_text(appearance.title, style.TITLE_SIZE, weight="bold")

    def add_text(self, text: str, size: float = FONT_SIZE, centre: float | None = None, **properties: Any) -> None:
        """Write a wrapped text, unless it is empty. By default its `centre` is the figure's."""
        if not text:
            return
        centre = centre or self.width / 2
        widest = 2 * (min(centre, self.width - centre) - MARGIN)
        text = wrap(text, widest, size, bold=properties.get("weight") == "bold")
        properties |= {"ha": "center", "va": "top", "size": size}
        self._advance(self.text(centre / self.width, 1, text, transform=self._below_the_rest(), **properties))

    def add_legend(self, entries: Legend) -> None:
        """Add a legend in as many columns as fit, unless it is empty."""
        if not entries:
            return
        handle, padding, spacing = 2.0, 0.5, 1.4  # in font sizes
        usable, key_width = self.width - 2 * MARGIN, (handle + padding + spacing) * FONT_SIZE / 72
        labels = [wrap(label, min(usable, WIDEST_LEGEND_ENTRY) - key_width) for _, label in entries]
        widths = np.array([text_width(label) + key_width for label in labels])

        def fits(columns: int) -> bool:
            # No spacing follows the last column.
            needed = sum(column.max() for column in np.array_split(widths, columns))
            return bool(needed <= usable + spacing * FONT_SIZE / 72)

        legend = self.legend(
            [key for key, _ in entries],
            labels,
            ncols=max(filter(fits, range(1, len(labels) + 1)), default=1),
            loc="upper center",
            bbox_to_anchor=(0.5, 1),
            bbox_transform=self._below_the_rest(),
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            handlelength=handle,
            handleheight=1.1,
            handletextpad=padding,
            columnspacing=spacing,
            labelspacing=0.3,
        )
        self._advance(legend)

    def add_panel(self, left: float, width: float, height: float, drop: float = 0) -> Axes:
        """Add a panel to the next row, `drop` below its top. Call `end_row` once all of its panels are labelled."""
        axes = self.add_axes((left / self.width, 0, width / self.width, height / DRAFT_HEIGHT))
        self._row[axes] = drop
        return axes

    def end_row(self, gap: float = MARGIN) -> None:
        """Put the new panels side by side, with the space that their labels need above and below."""
        above = below = 0.0
        for axes, drop in self._row.items():
            make_legible(axes)
            inner, outer = axes.get_window_extent(), axes.get_tightbbox()
            assert outer is not None
            top = inner.y1 + drop * self.dpi
            above, below = max(above, outer.y1 - top), max(below, top - outer.y0)
        self._panel_tops |= {axes: self._used_height + above / self.dpi + drop for axes, drop in self._row.items()}
        self._row = {}
        self._used_height += (above + below) / self.dpi + gap

    def finish(self, data: pd.DataFrame, caption: str) -> "StackedFigure":
        """Give the figure its final height, its data and its caption, and return it."""
        total = self._used_height
        self.set_figheight(total)
        for axes, top in self._panel_tops.items():
            left, _, width, share = axes.get_position().bounds
            height = share * DRAFT_HEIGHT
            axes.set_position((left, 1 - (top + height) / total, width, height / total))
        self.data, self.caption = data.reset_index(drop=True), caption
        return self

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Save with fonts that publishers accept, also when a notebook saves it."""
        with style.saving_style():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """Let a notebook show the figure, which it would otherwise do only once pyplot has drawn one."""
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=150)
        return image.getvalue()

    def _below_the_rest(self) -> Transform:
        """Return coordinates that keep their distance from the top edge when the figure's height changes."""
        return offset_copy(self.transFigure, self, y=-self._used_height)

    def _advance(self, added: Artist) -> None:
        make_legible(added)
        self._used_height = self._used_height + added.get_window_extent().height / self.dpi + MARGIN


def text_width(text: str, size: float = FONT_SIZE, bold: bool = False) -> float:
    """Return the width of a text's longest line."""
    text = legible(text)
    font = FontProperties(family=font_families(text), size=size, weight="bold" if bold else "normal")
    lines = text.split("\n")
    return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines) / 72


def text_height(text: str, size: float) -> float:
    """Return the height of all of a text's lines."""
    return (text.count("\n") + 1) * LINE_SPACING * size / 72


def wrap(text: str, inches: float, size: float = FONT_SIZE, bold: bool = False) -> str:
    """Break text into lines that fit. Nothing is cut off."""
    text = legible(text)
    wrapped, characters = text, len(text)
    while (width := text_width(wrapped, size, bold)) > inches and characters > 1:
        longest = max(map(len, wrapped.split("\n")))
        characters = max(1, min(characters - 1, int(longest * inches / width)))
        wrapped = textwrap.fill(text, characters)
    return wrapped


def annotate(
    axes: Axes,
    text: str,
    place: tuple[float, float],
    points: tuple[float, float],
    xycoords: str = "data",
    **properties: Any,
) -> float:
    """Write at an offset of some `points` from a place, by default centred below it. Return the height in points."""
    label = axes.annotate(text, place, points, xycoords=xycoords, textcoords="offset points", annotation_clip=False)
    label.update({"ha": "center", "va": "top"} | properties)
    return 72 * text_height(text, float(label.get_fontsize()))


def even_parts(items: Sequence[Item], most: int) -> list[list[Item]]:
    """Split items into as few parts as have at most `most` each. All but the last have the same length."""
    parts = math.ceil(len(items) / max(1, most))
    length = math.ceil(len(items) / parts)
    return [list(items[start : start + length]) for start in range(0, len(items), length)]
