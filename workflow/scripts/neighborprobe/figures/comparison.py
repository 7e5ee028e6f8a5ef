"""Published accuracies against ours, under both protocols."""

import pandas as pd
import seaborn as sns
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from neighborprobe.figures import style

PANELS = {"as_released": "As released", "corrected": "Corrected"}


def draw_comparison(comparison: pd.DataFrame, encoder_names: dict[str, str]) -> Figure:
    """A point for each cell that has a published value. On the diagonal, the two agree."""
    colours = {encoder_names[name]: colour.rgb for name, colour in style.encoder_colours(encoder_names).items()}
    cells = comparison.dropna(subset=["published", "accuracy"]).assign(name=comparison.encoder.map(encoder_names))
    with style.print_style():
        figure = Figure(figsize=(style.WIDTH, 3.3), layout="constrained")
        FigureCanvasAgg(figure)
        for axes, (protocol, title) in zip(figure.subplots(1, 2, sharey=True), PANELS.items(), strict=True):
            own = cells[cells.protocol == protocol]
            axes.axline((0, 0), slope=1, color=style.INK, linewidth=0.6, dashes=(4, 2))
            axes.vlines(own.published, own.ci_low, own.ci_high, color=style.INK, linewidth=0.5)
            if len(own):
                order = {"hue_order": list(colours), "style_order": list(colours)}
                sns.scatterplot(
                    own, x="published", y="accuracy", hue="name", style="name", palette=colours, ax=axes, **order
                )
                axes.legend(loc="lower right", frameon=False)
            axes.set(xlim=(0, 102), ylim=(0, 102), xlabel="Published accuracy (%)", ylabel="Our accuracy (%)")
            axes.set_title(f"{title}: {len(own)} cells", size=style.TITLE_SIZE)
    return figure
