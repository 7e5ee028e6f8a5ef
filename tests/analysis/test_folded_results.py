"""Accuracies and intervals of cells whose runs are tested on different folds."""

import numpy as np
import pytest

from benchmarks.coverage import Design, judge
from neighborprobe.analysis.intervals import effect_sample, estimate
from neighborprobe.analysis.probe_tables import accuracy_by_condition, check_controls
from neighborprobe.analysis.results import ProbeResults
from neighborprobe.storage.runs import NO_ANSWER, with_answers
from planted import folded_task, make_runs, make_task, matched_task, with_folds

# The folds have 24, 16, 16, 16 and 16 sentences.
TASK = folded_task(pairs=11)


def summary(task, correct):
    return ProbeResults(make_runs(task, correct), {"task": task}).summary().iloc[0]


def test_every_sentence_counts_alike_however_many_runs_its_fold_has():
    """Fold 0 has a run that is right and one that is wrong, fold 1 has two wrong ones, and the others a right one."""
    row = summary(TASK, np.outer([1, 0, 1, 1, 1, 0, 0], np.ones(88)) > 0)
    assert row.accuracy == pytest.approx(100 * (12 + 48) / 88)
    assert row.ci_low < row.accuracy < row.ci_high and "sentences" not in row


def test_with_fewer_runs_than_folds_only_their_sentences_count():
    labels = np.repeat(list("ababab"), [30, 10, 20, 20, 10, 30])
    task = with_folds(make_task([("test", x, f"w{n}", f"c{n}") for n, x in enumerate(labels)]), np.arange(120) // 40)
    row = summary(task, [labels == "a"] * 2)
    assert (row.sentences, row.chance, row.accuracy, row.above_chance) == (80, 62.5, 62.5, False)
    assert len(task.tested_by(2).test_labels) == 80


def test_runs_may_answer_any_sentences_as_transferred_probes_do():
    answers = np.where(np.arange(88) < 22, 1 - TASK.labels, NO_ANSWER), TASK.labels
    cell = {"task": "task", "encoder": "enc", "layer": 1, "classifier": "linear", "fold": None}
    runs = [with_answers(cell, {"noun": own}, TASK.labels) for own in answers]
    assert ProbeResults(runs, {"task": TASK}).summary().accuracy.item() == pytest.approx(87.5)


def test_a_condition_that_some_folds_lack_is_scored_by_the_others():
    task = folded_task(pairs=11)
    task.sentences.columns["condition"] = np.where(task.test_folds < 2, "early", "late").tolist()
    probes = ProbeResults(make_runs(task, [task.test_folds > 0] * 5), {"task": task})
    table = accuracy_by_condition(probes, word_intervals=True).query("position == 'noun'")
    assert table[["sentences", "accuracy", "ci_high"]].round(6).values.tolist() == [[40, 40, 100], [48, 100, 100]]


def test_a_control_cell_stays_exactly_at_chance():
    guesses = np.random.default_rng(0).integers(2, size=(7, 44))[:, TASK.contexts]
    probes = ProbeResults(make_runs(TASK, guesses == TASK.labels, context="none"), {"task": TASK})
    row = probes.summary().iloc[0]
    assert [row.accuracy, row.word_ci_low, row.word_ci_high] == pytest.approx([50] * 3)
    assert not row.above_chance and check_controls(probes).at_chance.all()


@pytest.mark.parametrize(("right", "factor"), [(30, 2), (50, 2), (80, 1.64), (100, 1)])
def test_folds_widen_an_interval_most_near_chance(right, factor):
    folded, single = folded_task(), matched_task(0, 50, 4)
    wide, narrow = summary(folded, [folded.words < right] * 5), summary(single, [single.words < right])
    assert right - wide.word_ci_low == pytest.approx(np.sqrt(factor) * (right - narrow.word_ci_low))


def test_one_tested_fold_is_a_single_split():
    folded = folded_task()
    single, correct = folded.part(folded.in_test), folded.words % 3 > 0
    del single.sentences.columns["fold"]
    assert summary(folded, [correct]).word_ci_low == pytest.approx(
        summary(single, [correct[folded.in_test]]).word_ci_low
    )


@pytest.mark.parametrize("signal", [0.5, 1])
def test_the_effect_of_a_direction_that_is_fitted_on_the_other_folds_is_covered(signal):
    """Each pair's difference of vectors is swapped along the other folds' mean difference, and read out linearly."""
    rng, task, folds = np.random.default_rng(0), folded_task(contexts=1), np.arange(50) % 5
    differences = rng.normal(size=(400, 50, 32)) + signal * np.eye(32)[0]
    directions = (folds[:, None] != folds) @ differences
    effects = (differences * directions).sum(-1) * directions[..., 0] / (directions**2).sum(-1)
    on_new_words = (signal * directions[..., 0] ** 2 / (directions**2).sum(-1)).mean(axis=1)
    low, high = np.array([estimate(effect_sample(task, own.repeat(2), 0, is_fitted=True))[1:3] for own in effects]).T
    assert np.mean((low < on_new_words) & (on_new_words < high)) >= 0.95
    assert np.mean(high - low) < 1.5 * 2 * 1.96 * (effects.mean(axis=1) - on_new_words).std()


@pytest.mark.slow
def test_intervals_of_trained_probes_hold_the_truth_near_chance_and_are_not_much_too_wide():
    """Near chance is where folds depend on each other most. benchmarks/coverage.py has the other cases."""
    table = judge(Design(100, 100).studies(aim=55, count=50, seed=0))
    assert table.is_covered.mean() >= 0.92 > table.is_covered_unwidened.mean()
    assert table.width.mean() < 1.4 * table.oracle_width.mean()
    assert (table.p < 0.05).mean() <= 0.1 and table.difference_width.mean() < 1.4 * table.oracle_difference_width.mean()
