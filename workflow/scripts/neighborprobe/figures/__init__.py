"""Figures drawn from the summary table."""

from neighborprobe.figures.bars import TaskDisplay, draw_bars
from neighborprobe.figures.comparison import draw_comparison
from neighborprobe.figures.layers import draw_layer_maps
from neighborprobe.figures.style import save_figure
from neighborprobe.figures.tasks import describe_task, draw_conditions

__all__ = [
    "TaskDisplay",
    "describe_task",
    "draw_bars",
    "draw_comparison",
    "draw_conditions",
    "draw_layer_maps",
    "save_figure",
]
