"""Figures drawn from the summary table."""

from neighborprobe.figures.bars import TaskDisplay, draw_bars
from neighborprobe.figures.style import save_figure

__all__ = ["TaskDisplay", "draw_bars", "save_figure"]
