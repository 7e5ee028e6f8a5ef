"""A figure of fixed width that is filled from the top down, and is as tall as its panels and their labels need."""

import io
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from neighborprobe.figures import fonts, style

Legend = Sequence[tuple[Artist, str]]
# Until the real one is known.
DRAFT_HEIGHT = 10.0


class Sheet(Figure):
    """Lengths are in inches. Once finished, it has the drawn numbers as `data`, and a `caption`."""

    data: pd.DataFrame
    caption: str

    def __init__(self, width: float, title: str = "", legends: Sequence[Legend] = ()) -> None:
        super().__init__(figsize=(width, DRAFT_HEIGHT), dpi=style.DPI)
        FigureCanvasAgg(self)
        self.width = width
        self._used = style.add_heading(self, title, legends)
        self._tops: dict[Axes, float] = {}

    def write(self, text: str, size: float = style.FONT_SIZE, centre: float | None = None, **look: Any) -> None:
        if text:
            self._used = style.add_text(self, self._used, text, size, centre, **look)

    def key(self, entries: Legend) -> None:
        self._used = style.add_legend(self, self._used, entries)

    def panel(self, left: float, width: float, height: float) -> Axes:
        """One of the next row. It gets its place from `settle`."""
        return self.add_axes((left / self.width, 0, width / self.width, height / DRAFT_HEIGHT))

    def settle(self, gap: float = style.MARGIN) -> None:
        """Put the new panels, which are now labelled, in a row below all that came before."""
        row = [axes for axes in self.axes if axes not in self._tops]
        above = below = 0.0
        for axes in row:
            fonts.make_legible(axes)
            inner, outer = axes.get_window_extent(), axes.get_tightbbox()
            assert outer is not None
            above, below = max(above, outer.y1 - inner.y1), max(below, inner.y1 - outer.y0)
        self._tops |= dict.fromkeys(row, self._used + above / self.dpi)
        self._used += (above + below) / self.dpi + gap

    def finish(self, data: pd.DataFrame, caption: str) -> "Sheet":
        self.set_figheight(self._used)
        for axes, top in self._tops.items():
            left, _, width, share = axes.get_position().bounds
            height = share * DRAFT_HEIGHT
            axes.set_position((left, 1 - (top + height) / self._used, width, height / self._used))
        self.data, self.caption = data.reset_index(drop=True), caption
        return self

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """With fonts that publishers accept, also when a notebook saves it."""
        with style.saving_style():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """A notebook shows a figure by itself only once pyplot has drawn one."""
        self.savefig(image := io.BytesIO(), format="png", dpi=150)
        return image.getvalue()


def annotate(axes: Axes, text: str, place: tuple[float, float], points: tuple[float, float], **look: Any) -> float:
    """Write at a distance from a place, by default centred below it. Returns the text's height in points."""
    coordinates = look.pop("xycoords", "data")
    label = axes.annotate(text, place, points, xycoords=coordinates, textcoords="offset points", annotation_clip=False)
    label.update({"ha": "center", "va": "top", "family": fonts.families(text)} | look)
    return (text.count("\n") + 1) * style.LINE * float(label.get_fontsize())
