"""Figures drawn from the summary table."""

from neighborprobe.figures.bars import TaskDisplay, draw_bars
from neighborprobe.figures.style import save_figure
from neighborprobe.figures.tasks import describe_task

__all__ = ["TaskDisplay", "describe_task", "draw_bars", "save_figure"]
