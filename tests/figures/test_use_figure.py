import itertools

import numpy as np
import pandas as pd
import pytest

from neighborprobe.config.interventions import METHODS
from neighborprobe.figures.content import TaskDisplay
from neighborprobe.figures.heatmaps import plot_use_maps
from neighborprobe.figures.layout import Appearance

TASK = TaskDisplay("t", "number", {"noun": "owls", "prep": "near", "blank": "___"}, "noun", 50, 9)


@pytest.mark.parametrize(("layers", "methods"), [([0, 1], ["whole"]), ([12], list(METHODS))])
def test_each_cell_shows_its_own_number_and_the_unused_are_marked(layers, methods):
    cells = pd.DataFrame(itertools.product(["m"], layers, TASK.positions), columns=["encoder", "layer", "position"])
    summary = cells.assign(accuracy=60.0 + cells.index, task="t", classifier="linear", runs=3)
    summary = summary.assign(ci_low=45.0 + 10 * (cells.index == 1), ci_high=90)
    effects = cells.assign(effect=[np.nan, *cells.index[1:]], sentences=9, accuracy_before=80)
    effects = effects.assign(ci_low=effects.effect - 1.5, ci_high=effects.effect + 1)
    is_unused = (cells.layer == layers[0]) & (cells.position == "prep")
    figure = plot_use_maps(
        summary,
        effects.merge(pd.Series(methods, name="method"), how="cross"),
        cells.assign(method="whole", readable=True, used=~is_unused),
        TASK,
        "The owls near ___",
        Appearance({"m": "Model"}, "Costs $1 or $2"),
        "score in bits",
    )
    assert "the score in bits that" in figure.caption and "log-odds" not in figure.caption
    known, used = figure.axes[:2]
    lowest = len(layers) - 0.5
    assert {text.get_position(): text.get_text() for text in known.texts}[1.5, lowest] == "61"
    shown = {text.get_position(): text.get_text() for text in used.texts}
    assert (shown[0.5, lowest], shown[1.5, lowest]) == ("n/a", "1.0")
    for axes in (known, used):
        assert [patch.get_center().tolist() for patch in axes.patches] == [pytest.approx([1.5, lowest])]
    bold = [[text.get_text() for text in axes.texts if text.get_fontweight() == "bold"] for axes in (known, used)]
    assert bold == [["61"], [f"{effect}.0" for effect in cells.index[2:]]]
    data = figure.data.set_index(["measure", "layer", "position"])
    assert len(data) == len(cells) * (1 + len(methods)) and data.readable_but_not_used.sum() == 2
    assert data.loc["whole", layers[0], "prep"][["value", "low", "high", "interval"]].tolist() == [1, -0.5, 2, "words"]
