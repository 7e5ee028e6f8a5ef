"""The figures of behavior alone show the tables' numbers, legibly."""

import numpy as np
import pytest

from legibility import faults, texts
from neighborprobe.analysis.behavior_tables import behavior_by_condition, tabulate_behavior
from neighborprobe.analysis.suites import suites_of, tabulate_regions
from neighborprobe.config import load_config
from neighborprobe.config.study import FigureSettings
from neighborprobe.figures.behavior import plot_behavior
from neighborprobe.figures.content import describe_task
from neighborprobe.figures.layout import Appearance
from neighborprobe.figures.regions import plot_regions
from neighborprobe.figures.series import plot_series
from neighborprobe.figures.words import TERMS
from neighborprobe.storage.effects import Behavior
from scored_tables import minimal_pairs, surprisals, two_by_two

NAMES = {"s@1": "First", "s@2": "Second", "s@3": "Third"}
PARADIGMS = ["causative", "determiner_noun_agreement", "coordinate_structure_constraint_complex_left_branch"]


def appearance(width):
    return Appearance(NAMES, "A benchmark", settings=FigureSettings(width=width))


@pytest.fixture(scope="module")
def benchmark_tables():
    """67 paradigms, in the first of which the second model leaves two pairs unscored."""
    tasks = {"t": minimal_pairs({f"{PARADIGMS[n % 3]}_{n}": 30 for n in range(67)})}
    scores = np.random.default_rng(0).normal(1, 1, (3, 67 * 30)).astype(np.float32)
    scores[1, :2] = np.nan
    records = {("t", name): Behavior(own) for name, own in zip(NAMES, scores, strict=True)}
    return tabulate_behavior(tasks, records), behavior_by_condition(tasks, records)


@pytest.mark.parametrize(("width", "most_inches"), [(3.03, 15), (6.3, 8)])
def test_67_paradigms_are_legible(benchmark_tables, width, most_inches):
    overall, by_condition = benchmark_tables
    figure = plot_behavior(overall, by_condition, TERMS["sentences"], appearance(width))
    assert faults(figure) == [] and figure.get_figheight() < most_inches
    drawn = [x for axes in figure.axes for line in axes.lines if line.get_gid() == "s@2" for x in line.get_xdata()]
    assert drawn == [overall.accuracy[1], *by_condition.accuracy[by_condition.encoder == "s@2"]]
    assert "causative 0\nunscored: 0; 2; 0" in texts(figure) and "2 of 2,010 pairs for Second" in figure.caption


@pytest.fixture(scope="module")
def suite():
    """The first model has no score at all."""
    task = two_by_two(12)
    records = {("t", name): surprisals(task, right_items=6 * n) for n, name in enumerate(NAMES)}
    records["t", "s@1"].surprisal[:] = np.nan
    makers = {"behavior": tabulate_behavior, "behavior_conditions": behavior_by_condition, "regions": tabulate_regions}
    return task, {name: make({"t": task}, records) for name, make in makers.items()}


@pytest.mark.parametrize("width", [3.03, 6.3])
def test_regions_have_a_panel_for_each_model_that_has_a_score(suite, width):
    task, tables = suite
    figure = plot_regions(tables["regions"], suites_of(task.sentences), {}, appearance(width))
    drawn = [line.get_ydata().tolist() for axes in figure.axes for line in axes.lines if line.get_gid() == "b"]
    assert drawn == [[5.5, 3], [5.5, 5]] and "48 of 48 sentences for First" in figure.caption
    assert faults(figure) == []


def test_a_series_draws_a_suites_accuracy_and_surprisal_along_its_axis(suite):
    task, tables = suite
    definition = {"kind": "transformers", "model": "org/model", "series": {"revisions": ["1", "2", "3"]}}
    config = load_config({"encoders": ["s"], "encoder_definitions": {"s": definition}})
    figure = plot_series(tables, {}, describe_task(task, "t", "t", None), config, appearance(6.3), TERMS["regions"])
    drawn = {line.get_gid(): line.get_ydata() for axes in figure.axes for line in axes.lines}
    np.testing.assert_equal([drawn["behavior/"], drawn["surprisal/b"]], [[np.nan, 50, 100], [np.nan, 3, 5]])
    assert list(drawn["chance"]) == [25, 25] and "12 of 12 cases for First" in figure.caption
    assert faults(figure) == []
