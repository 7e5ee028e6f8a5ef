"""Several layers give curves, each with its own numbers, in a panel for each word."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from shapes import Shape

from legibility import texts
from neighborprobe.figures.content import TaskDisplay, describe_intervals, what_is_covered
from neighborprobe.figures.figure import plot_accuracies
from neighborprobe.figures.heatmaps import plot_layer_maps
from neighborprobe.figures.layout import Appearance

WORDS = {"det": "The", "noun": "dog"}
TWO_BY_TWO = Shape({"BERT": range(4), "GPT": [1, 3]}, WORDS, ("match", "mismatch"), are_conditions=True)


def curves(axes):
    return {line.get_gid(): line for line in axes.lines if line.get_gid() != "chance"}


def band(axes, gid):
    """Its lower and upper edge at each layer."""
    (points,) = (each.get_paths()[0].vertices for each in axes.collections if each.get_gid() == gid)
    return [(points[points[:, 0] == x, 1].min(), points[points[:, 0] == x, 1].max()) for x in np.unique(points[:, 0])]


@pytest.mark.parametrize(("interval", "prefix"), [("words", "word_"), ("runs", "")])
def test_each_curve_and_band_is_the_tables_and_the_legend_names_it(interval, prefix):
    summary, appearance = TWO_BY_TWO.summary(), Appearance(TWO_BY_TWO.names, interval=interval)
    figure = plot_accuracies(summary.sample(frac=1, random_state=0), TWO_BY_TWO.tasks, appearance)
    keys = dict(zip(texts(figure), figure.legends[0].legend_handles, strict=False))
    for axes, (position, word) in zip(figure.axes, WORDS.items(), strict=True):
        assert {position, word} <= {text.get_text() for text in axes.texts} and len(curves(axes)) == 4
        for (task, encoder), rows in summary[summary.position == position].groupby(["task", "encoder"]):
            line = curves(axes)[f"{task}/{encoder}"]
            np.testing.assert_allclose(line.get_xydata(), rows[["layer", "accuracy"]])
            np.testing.assert_allclose(band(axes, line.get_gid()), rows[[f"{prefix}ci_low", f"{prefix}ci_high"]])
            assert line.get_color() == keys[encoder.upper()].get_color()
            assert line.get_linestyle() == keys[TWO_BY_TWO.features[int(task[-1])]].get_linestyle()
            assert axes.get_ylim()[0] < rows[f"{prefix}ci_low"].min()
    assert keys["match"].get_linestyle() != keys["mismatch"].get_linestyle()
    assert f"95% interval over {interval}" in texts(figure) and f"intervals over {interval}" in figure.caption


@pytest.mark.parametrize(
    ("are_conditions", "first_panel"),
    [(True, ["task0/bert", "task1/bert", "task2/bert"]), (False, ["task0/bert", "task0/gpt"])],
)
def test_more_curves_get_a_row_for_each_encoder_or_feature(are_conditions, first_panel):
    figure = replace(TWO_BY_TWO, features=("a", "b", "c"), are_conditions=are_conditions).draw("curves")
    assert list(curves(figure.axes[0])) == first_panel
    assert sum(len(curves(axes)) for axes in figure.axes) == len(WORDS) * 2 * 3


def test_layer_0_alone_is_a_level_line_and_another_alone_a_point():
    figure = Shape({"BERT": [4, 8], "GPT": [6], "GloVe": [0]}, {"noun": "dog"}).draw("curves")
    lines = curves(axes := figure.axes[0])
    assert tuple(lines["task0/glove"].get_xdata()[[0, -1]]) == axes.get_xlim()
    assert np.ptp(lines["task0/glove"].get_ydata()) == 0 and lines["task0/gpt"].get_xdata().tolist() == [6]


@pytest.mark.parametrize("layers", [[12], [1, 2]], ids=["bars", "curves"])
def test_without_an_interval_over_words_none_is_drawn_and_the_figure_says_why(layers):
    shape = Shape({"BERT": layers}, WORDS)
    summary = shape.summary().assign(word_ci_low=np.nan, word_ci_high=np.nan)
    tasks = [replace(shape.tasks[0], why_no_interval="the task names no target word")]
    figure = plot_accuracies(summary, tasks, shape.appearance())
    note = "There is no interval over words, because the task names no target word."
    assert note in texts(figure) and note in figure.caption and "95%" not in " ".join([*texts(figure), figure.caption])
    assert figure.data.low.isna().all()


def test_a_layer_map_has_the_deepest_layer_on_top_and_in_bold_what_the_summary_puts_above_chance():
    shape = Shape({"BERT": [0, 5]}, WORDS)
    summary = shape.summary().assign(accuracy=[55, 70, 80, 90], word_ci_low=[44, 69, 51, 80])
    summary["above_chance"] = [False, None, True, True]
    (axes, _) = plot_layer_maps(summary, shape.tasks[0], shape.appearance()).axes
    assert axes.collections[0].get_array().tolist() == [[80, 90], [55, 70]] and axes.yaxis_inverted()
    assert [label.get_text() for label in axes.get_yticklabels()] == ["5", "0"]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["det\nThe", "noun\ndog"]
    assert [text.get_text() for text in axes.texts if text.get_fontweight() == "bold"] == ["80", "90"]


@pytest.mark.parametrize(("runs", "claims_starts"), [([1, 1], False), ([3, 3], True)])
@pytest.mark.parametrize("interval", ["words", "runs"])
def test_an_interval_from_one_run_is_not_said_to_cover_random_starts(interval, runs, claims_starts):
    assert ("random start" in what_is_covered(interval, pd.DataFrame({"runs": runs}))) == claims_starts


def test_an_interval_over_the_runs_of_several_folds_is_not_said_to_cover_only_random_starts():
    rows = pd.DataFrame({"runs": [5], "interval": "runs", "task": "t", "accuracy": 80.0, "low": 70.0})
    single, folded = (TaskDisplay("t", "number", {}, None, 50, 100, folds=folds) for folds in (1, 5))
    assert "cover only the probe's random start" in describe_intervals("Bars are", rows, [single])
    assert "differ by their fold" in describe_intervals("Bars are", rows, [folded])
