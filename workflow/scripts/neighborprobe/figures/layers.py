"""Heat maps of accuracy by layer and position."""

from dataclasses import replace

import pandas as pd
import seaborn as sns
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from neighborprobe.figures import style
from neighborprobe.figures.bars import TaskDisplay
from neighborprobe.figures.subject import Subject
from neighborprobe.figures.tasks import describe_task

# In inches.
ROW_HEIGHT, NARROWEST_COLUMN, PANEL_MARGIN = 0.14, 0.22, 0.35


def draw_layers(subject: Subject) -> Figure:
    (shown,) = subject.tasks
    task = describe_task(shown.table, shown.feature, shown.target)
    if shown.real_text:
        # One real sentence's words are not typical of their positions.
        task = replace(task, positions={position: position for position in task.positions})
    return draw_layer_maps(subject.summary(), task, title=subject.title, encoder_names=subject.encoder_names)


def draw_layer_maps(summary: pd.DataFrame, task: TaskDisplay, *, title: str, encoder_names: dict[str, str]) -> Figure:
    """A panel for each of `encoder_names`, from one task's and classifier's rows. The palest is chance."""
    fitting = max(1, int((style.WIDTH - 0.6) / (PANEL_MARGIN + NARROWEST_COLUMN * len(task.positions))))
    # An even number keeps each encoder beside its baseline.
    columns = min(len(encoder_names), max(1, fitting - fitting % 2))
    rows = -(-len(encoder_names) // columns)
    height = 0.3 + rows * (1.1 + ROW_HEIGHT * summary.groupby("encoder").layer.nunique().max())
    with style.print_style():
        figure = Figure(figsize=(style.WIDTH, height), layout="constrained")
        FigureCanvasAgg(figure)
        figure.suptitle(
            style.wrap(title, style.WIDTH, style.TITLE_SIZE, bold=True), size=style.TITLE_SIZE, weight="bold"
        )
        panels = [figure.add_subplot(rows, columns, i + 1) for i in range(len(encoder_names))]
        for i, (axes, (encoder, name)) in enumerate(zip(panels, encoder_names.items(), strict=True)):
            cells = summary[summary.encoder == encoder].pivot(index="layer", columns="position", values="accuracy")
            sns.heatmap(
                cells[list(task.positions)].sort_index(ascending=False),
                ax=axes,
                vmin=task.chance,
                vmax=100,
                cmap="mako_r",
                cbar=False,
                annot=True,
                fmt=".0f",
                annot_kws={"size": 6},
                xticklabels=[f"{word} (target)" if p == task.target else word for p, word in task.positions.items()],
                yticklabels=True,
            )
            axes.set(xlabel="", ylabel="" if i % columns else "Layer")
            axes.set_title(style.wrap(name, (style.WIDTH - 0.6) / columns), size=style.FONT_SIZE)
            axes.tick_params(length=0, labelsize=6.5)
            axes.tick_params(axis="y", rotation=0)
            for position, label in zip(task.positions, axes.get_xticklabels(), strict=True):
                label.set(rotation=45, ha="right", rotation_mode="anchor")
                label.set_fontweight("bold" if position == task.target else "normal")
        figure.colorbar(panels[0].collections[0], ax=panels, aspect=30, pad=0.02, label="Accuracy (%), from chance up")
    return figure
