"""Gains, missing words and the checks, on a task whose truth is planted."""

from dataclasses import replace

import numpy as np
import pytest

from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.probe_tables import (
    accuracy_by_condition,
    check_controls,
    summary_with_gains,
    tabulate_chance,
)
from neighborprobe.analysis.results import ProbeResults
from neighborprobe.figures.content import describe_task
from neighborprobe.figures.figure import plot_conditions
from neighborprobe.figures.gain import plot_gains
from neighborprobe.figures.layout import Appearance
from neighborprobe.storage.runs import NO_ANSWER, with_answers
from planted import compare_probes, make_task

BASELINES = {"task": {"model": "model+static"}}


def real_task():
    """The other word's ending gives the label away. 50 test sentences of label a and 100 of b have that word."""
    rows = [("train" if i < 200 else "test", "ab"[i % 2], f"noun{i}", f"verb{i}" + "st"[i % 2]) for i in range(400)]
    task = make_task(rows)
    task.sentences.indices[::4, 1] = -1
    task.sentences.columns["condition"] = ["short" if i % 4 == 0 else "long" for i in range(400)]
    return replace(task, real_text=True)


TASK = real_task()
HAS_OTHER = TASK.has("other")[TASK.in_test]
SHOWN = describe_task(TASK, "task", "number", "noun")


def runs(encoder, layer, right):
    """Two runs that get the first `right` test sentences right."""
    labels = TASK.labels[TASK.in_test]
    guesses = np.where(np.arange(200) < right, labels, 1 - labels)
    answers = {"noun": guesses, "other": np.where(HAS_OTHER, guesses, NO_ANSWER)}
    cell = {"task": "task", "encoder": encoder, "layer": layer, "classifier": "linear"}
    return [with_answers(cell | {"run": number}, answers, labels) for number in range(2)]


@pytest.fixture(scope="module")
def probes():
    return ProbeResults(runs("model", 1, 140) + runs("model", 2, 160) + runs("model+static", 0, 140), {"task": TASK})


@pytest.fixture(scope="module")
def summary(probes):
    return summary_with_gains(probes, BASELINES)


def test_each_cell_has_its_own_sentences_chance_and_gain(summary):
    assert set(summary.encoder) == {"model"}
    assert summary.sentences.tolist() == [200, 150] * 2
    assert summary.chance.tolist() == pytest.approx([50, 200 / 3] * 2)
    assert summary.baseline_accuracy.tolist() == pytest.approx([70] * 4)
    assert summary.gain.tolist() == pytest.approx([0, 0, 10, 10])


def test_a_leak_is_above_chance_but_no_gain_and_the_interval_is_paired(summary):
    leak, real = summary.iloc[0], summary.iloc[2]
    assert leak.word_ci_low > leak.chance and leak.gain_ci_low <= 0 <= leak.gain_ci_high
    assert real.word_ci_low < leak.word_ci_high, "the two accuracies' own intervals overlap"
    assert 5 < real.gain_ci_low < 10 < real.gain_ci_high < 16


def test_two_positions_are_compared_on_the_sentences_that_have_both():
    labels = TASK.labels[TASK.in_test]
    # The noun is wrong just where the other word is missing.
    answers = {"noun": np.where(HAS_OTHER, labels, 1 - labels), "other": np.where(HAS_OTHER, labels, NO_ANSWER)}
    run = with_answers(runs("model", 1, 0)[0], answers, labels)
    (row,) = compare_probes(ProbeResults([run], {"task": TASK}), [{"position": ["noun", "other"]}]).itertuples()
    assert (run["accuracy"], row.difference, row.first_sentences) == ({"noun": 75, "other": 100}, 0, 150)


def test_chance_is_that_of_the_sentences_that_have_the_word(probes):
    table = tabulate_chance(probes).query("layer == 1")
    assert table.above_chance.tolist() == [True, False] and table.sentences.tolist() == [200, 150]


def test_a_condition_without_a_word_says_so(probes):
    table = accuracy_by_condition(probes, True, BASELINES).query("layer == 2")
    assert table.sentences.tolist() == [50, 0, 150, 150]
    assert table.gain.tolist() == pytest.approx([10, np.nan, 10, 10], nan_ok=True)
    (axes,) = plot_conditions(table, TASK, SHOWN, Appearance({"model": "Model"})).axes
    assert [text.get_text() for text in axes.texts].count("no sentence") == 1
    assert [bar.get_height() for group in axes.containers for bar in group] == pytest.approx([80] * 3)


@pytest.mark.parametrize("real_text", [True, False])
def test_the_checks_name_the_leak_but_raise_no_alarm_on_real_text(real_text, caplog):
    (leak,) = audit("task", replace(TASK, real_text=real_text), {}).query("check == 'other words'").itertuples()
    assert "ending of the word at 'other' alone predicts 100.0% of test labels (chance: 66.7%" in leak.finding
    static = [run | {"embeddings": {"context": "none"}} for run in runs("static", 0, 200)]
    (control,) = check_controls(ProbeResults(static, {"task": replace(TASK, real_text=real_text)})).itertuples()
    assert (leak.severity, control.at_chance) == (("note", None) if real_text else ("serious", False))
    assert bool(caplog.records) != real_text
    assert not real_text or "go by the gain" in control.note


def test_the_figure_shows_each_layer_against_distance(summary):
    (axes,) = plot_gains(summary, SHOWN, {"other": -1, "noun": 0}, Appearance({"model": "Model"}, title="$1")).axes
    lines = {line.get_gid(): line for line in axes.lines}
    assert lines["gain 2"].get_ydata() == pytest.approx([10, 10])
    assert lines["gain 1"].get_xdata().round().tolist() == [-1, 0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["\N{MINUS SIGN}1\nn=150", "target\nn=200"]
