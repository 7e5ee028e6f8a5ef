import numpy as np

from neighborprobe.analysis.probe_tables import accuracy_by_condition
from neighborprobe.analysis.results import ProbeResults
from neighborprobe.figures.content import describe_task
from neighborprobe.figures.figure import plot_conditions
from neighborprobe.figures.layout import Appearance
from planted import make_runs, matched_task


def probes_with(conditions):
    """Probes that miss every third matched pair."""
    task = matched_task(contexts=9)
    is_missed = np.arange(len(task.labels)) // 2 % 3 == 0
    if conditions:
        task.sentences.columns["condition"] = conditions(is_missed).tolist()
    return ProbeResults(make_runs(task, [~is_missed[task.in_test]] * 2), {"task": task})


def test_errors_are_found_in_the_condition_that_has_them():
    probes = probes_with(lambda is_missed: np.where(is_missed, "hard", "easy"))
    table = accuracy_by_condition(probes, word_intervals=True)
    rows = table[table.position == "noun"][["condition", "sentences", "accuracy", "word_ci_low", "word_ci_high"]]
    assert rows.round().values.tolist() == [["hard", 60, 0, 0, 14], ["easy", 120, 100, 86, 100]]
    task = probes.tasks["task"]
    figure = plot_conditions(table, task, describe_task(task, "task", "label", "noun"), Appearance({"enc": "Encoder"}))
    assert {"hard", "easy"} <= {text.get_text() for legend in figure.legends for text in legend.get_texts()}


def test_conditions_that_do_not_matter_score_alike():
    probes = probes_with(lambda is_missed: np.where(np.arange(len(is_missed)) % 2, "odd", "even"))
    np.testing.assert_allclose(accuracy_by_condition(probes, word_intervals=False).accuracy, [200 / 3] * 4)


def test_a_task_without_conditions_is_one_condition():
    probes = probes_with(None)
    table = accuracy_by_condition(probes, word_intervals=False)
    assert set(table.condition) == {"all"}
    np.testing.assert_allclose(table.accuracy, probes.summary().accuracy)
