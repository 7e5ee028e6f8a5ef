"""The figure of use shows the stored verdicts, each with a mark of its own."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from shapes import Shape

from legibility import texts
from neighborprobe.config.interventions import METHODS
from neighborprobe.figures.content import TaskDisplay
from neighborprobe.figures.heatmaps import plot_use_maps
from neighborprobe.figures.layout import Appearance

TASK = TaskDisplay("t", "number", {"noun": "owls", "prep": "near", "blank": "___"}, "noun", 50, 9)
# From layer 0 at the noun to layer 1 at the blank. The intervals would give other verdicts.
VERDICTS = ["undecided", "unused", "undecided", "cannot_matter", "unused", "used"]


def draw(methods=("whole",), probed=(0, 1), effect=(np.nan, 1, 2, 0, 4, 5), task=TASK, does_task=True, more=()):
    cells = pd.DataFrame(itertools.product(["m"], [0, 1], TASK.positions), columns=["encoder", "layer", "position"])
    summary = cells.assign(task="t", accuracy=60.0 + cells.index, classifier="linear", runs=3)
    summary = summary.assign(word_ci_low=55, word_ci_high=90, above_chance=cells.index == 4)
    effects = cells.assign(task="t", effect=effect, ci_low=0.5, ci_high=9, verdict=VERDICTS, sentences=9, unaligned=2)
    tables = {
        "summary": summary[summary.layer.isin(probed)],
        "interventions": effects.merge(pd.Series(methods, name="method"), how="cross"),
        "use": effects.assign(method="whole", readable=summary.above_chance),
        "behavior": pd.DataFrame([{"encoder": "m", "accuracy": 54.5, "pair_accuracy": 92.6, "does_task": does_task}]),
    }
    if more:
        plain = tables["interventions"].assign(site="residual")
        tables["interventions"] = pd.concat([plain, *(rows_of(plain) for rows_of in more)])
    return plot_use_maps(tables, task, "The owls near ___", Appearance({"m": "Model"}, "$1 or $2"), "score in bits")


def numbers(axes, weight=None):
    """By column, and row from the top."""
    shown = [text for text in axes.texts if text.get_fontsize() == 6 and weight in (None, text.get_fontweight())]
    return {tuple(map(int, text.get_position())): text.get_text() for text in shown}


@pytest.mark.parametrize("methods", [["whole"], list(METHODS)])
def test_each_cell_shows_its_own_number_and_verdict(methods):
    figure = draw(methods)
    known, used = figure.axes[:2]
    assert numbers(used) == {(0, 1): "n/a", (1, 1): "1.0", (2, 1): "2.0", (1, 0): "4.0", (2, 0): "5.0"}
    assert numbers(known, "bold") == {(1, 0): "64"} and numbers(used, "bold") == {(2, 0): "5.0"}
    marks = {patch.get_gid(): patch for patch in used.patches}
    places = {name: tuple(map(int, patch.get_center())) for name, patch in marks.items()}
    assert places == {"undecided": (2, 1), "cannot_matter": (0, 0), "used": (2, 0)} and len(used.patches) == 3
    assert len({(str(patch.get_linestyle()), patch.get_hatch()) for patch in marks.values()}) == 3, "colour is no help"
    assert texts(figure)[:4] == ["used", "undecided", "not used", "cannot matter"]
    assert "the score in bits that" in figure.caption and "log-odds" not in figure.caption
    data = figure.data.set_index(["measure", "layer", "position"])
    assert len(data) == 6 * (1 + len(methods)) and data.readable_but_not_used.sum() == 2
    assert data.loc["whole", 0, "prep"][["value", "low", "high", "verdict"]].tolist() == [1, 0.5, 9, "unused"]


def test_a_site_gets_a_map_and_a_group_a_column():
    def sublayer(rows):
        return rows[rows.layer == 1].assign(site="mlp", effect=7.0)

    def group(rows):
        return rows[rows.position == "prep"].assign(position="both", together="noun, prep", effect=9.0)

    figure = draw(more=[sublayer, group])
    known, residual, mlp = figure.axes[:3]
    assert numbers(mlp) == {(1, 0): "7.0", (2, 0): "7.0"} and numbers(residual)[1, 0] == "4.0"
    assert numbers(residual)[3, 0] == numbers(residual)[3, 1] == "9.0" and (3, 0) not in numbers(known)
    assert "both is noun + prep" in figure.caption and any("MLP's output" in text for text in texts(figure))
    assert figure.data.readable_but_not_used.sum() == 2


def test_a_used_effect_never_reads_as_zero():
    assert numbers(draw(effect=[0, 0, 0, 0, 0.001, 0.04]).axes[1], "bold") == {(2, 0): "0.04"}


def test_effects_are_shown_in_layers_that_were_not_probed():
    figure = draw(probed=[1], does_task=False)
    known, used = figure.axes[:2]
    assert {row for _, row in numbers(known)} == {0} and known.get_ylim() == used.get_ylim() == (2, 0)
    shown = " ".join(" ".join(texts(figure)).split())
    assert "54% of sentences; shifts the right way in 93% of pairs; not shown to do the task" in shown
    assert "up to 2 sentences" in shown


@pytest.mark.parametrize(("unmasked", "word"), [((), "___"), (("m",), "near")])
def test_the_blank_is_shown_as_the_word_at_which_it_is_read(unmasked, word):
    figure = draw(task=replace(TASK, before_blank={"blank": "near"}, read_before_blank=unmasked))
    assert figure.axes[0].get_xticklabels()[-1].get_text() == f"blank\n{word}"
    assert ("In Model, the blank has no vector" in figure.caption) == bool(unmasked)


def test_a_method_without_any_effect_is_named_and_gets_no_empty_map():
    figure = draw(effect=[np.nan] * 6)
    assert len([axes for axes in figure.axes if numbers(axes)]) == 1
    assert "No effect is defined for: swap the vector." in texts(figure)


def test_a_short_last_row_leaves_no_hole_in_one_column():
    shape = Shape({"BERT": [12]}, {"det": "The", "noun": "owl"}, methods=("whole", "erase"))
    first, second, last = (axes.get_position() for axes in shape.draw("use", "one_column").axes[:3])
    assert first.y0 == second.y0 > last.y0 and last.x0 == pytest.approx((first.x0 + second.x0) / 2)
