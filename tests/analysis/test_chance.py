import itertools
import math

import numpy as np
import pytest
from scipy import stats

from neighborprobe.analysis.chance import WordPermutations, chance_range, p_above_chance, permutation_p, tail_bound
from neighborprobe.analysis.probe_tables import check_controls, tabulate_baselines, tabulate_chance, why_no_controls
from neighborprobe.analysis.results import ProbeResults
from neighborprobe.analysis.task import Task
from neighborprobe.figures.content import describe_task
from neighborprobe.stimuli.families import codes
from planted import make_runs, make_task, matched_task


@pytest.mark.parametrize("labels", [[0, 0, 0, 1, 1, 1, 1], [0, 0, 1, 1, 2, 2, 2]])
@pytest.mark.parametrize("signal", [0, 0.5, 5])
def test_p_and_its_bound_against_every_order(labels, signal):
    labels, units = np.array(labels), np.arange(7)
    scores = np.random.default_rng(0).random((7, labels.max() + 1)) + signal * np.eye(labels.max() + 1)[labels]
    orders = np.array(list(itertools.permutations(labels)))
    exact = np.mean(scores[units, orders].sum(axis=1) >= scores[units, labels].sum() - 1e-9)
    assert permutation_p(scores, labels, 20_000, 0) == pytest.approx(exact, rel=0.25 * (labels.max() > 1))
    assert exact <= tail_bound(scores, labels) * (1 + 1e-9) < 20 * exact


def test_near_duplicates_are_shuffled_as_one():
    task = matched_task(0, 18, 2, {f"{x}{pair}": f"{x}{pair // 3}" for x in "ab" for pair in range(18)})
    rng, test, groups = np.random.default_rng(0), WordPermutations(task, 0), codes(np.arange(72) // 12, task.labels)
    assert test.p_value(task.labels[None]) == pytest.approx(1 / math.comb(12, 6))
    guesses = (rng.random((500, 3, 72)) < rng.beta(0.5, 0.5, (500, 1, 12))[..., groups]).astype(int)
    assert 0.02 <= np.mean([test.p_value(each) < 0.05 for each in guesses]) <= 0.07


@pytest.mark.parametrize("pairs", [10, 20])
def test_a_clear_signal_can_pass_holms_correction_of_thousands_of_cells(pairs):
    task = matched_task(0, pairs, 5)
    guesses = np.where(np.random.default_rng(0).random((3, len(task.labels))) < 0.9, task.labels, 1 - task.labels)
    p = WordPermutations(task, 0).p_value(guesses)
    assert 0.999 / math.comb(2 * pairs, pairs) <= p < 0.05 / 5000


def test_words_too_few_for_holms_correction_are_named_as_the_cause():
    task = matched_task(0, 4)
    runs = [run for layer in range(2) for run in make_runs(task, np.ones((1, 80), bool), layer=layer)]
    table = tabulate_chance(ProbeResults(runs, {"task": task}))
    assert set(table.note) == {"with 8 test words, no p can be under 1/70, too large for Holm's correction of 4 cells"}
    assert not table.above_chance.any()


def test_chance_is_one_number_with_unequal_labels():
    counts = {("train", "a"): 60, ("train", "b"): 40, ("test", "a"): 200, ("test", "b"): 300}
    task = make_task([(*key, f"{key}{n}".replace(" ", ""), "c") for key, count in counts.items() for n in range(count)])
    # Related to the label, yet worse than always answering b.
    weak = np.r_[np.arange(200) < 180, np.arange(300) < 90]
    runs = make_runs(task, [weak], context="none")
    runs += make_runs(task, [np.arange(500) % 5 > 0], encoder="good", context="none")
    probes = ProbeResults(runs, {"task": task})
    summary, tested = probes.summary(), tabulate_chance(probes).set_index("encoder")
    controls = check_controls(probes)
    baselines = tabulate_baselines(summary, {"task": task}, {"majority": {}})
    drawn = describe_task(task, "task", "feature", "noun").chance
    assert {drawn, *tested.chance, *controls.chance, *baselines.accuracy} == {60}
    assert "scores 40.0" in baselines.note.item()
    assert controls.at_chance.tolist() == [True, False] and tested.above_chance.tolist() == [False, False, True, True]
    assert tested.p["enc"].min() > 0.5


@pytest.mark.parametrize(
    ("revealing", "contexts", "reason"),
    [
        ([], {"left"}, "no task names a target"),
        (["noun"], {"both"}, "every encoder sees the whole sentence"),
        (["noun"], {"both", "left"}, "no probed word comes before it"),
        (["noun", "other"], {"none"}, "every probed word may give the label away"),
    ],
)
def test_the_reason_why_the_sanity_check_did_not_run(revealing, contexts, reason):
    assert reason in why_no_controls([Task(matched_task().sentences, revealing)], contexts)


@pytest.mark.parametrize("counts", [(1, 1), (7, 3), (500, 500), (700, 200, 100)])
def test_the_range_of_guessing_and_its_p_are_binomial(counts):
    labels, total = np.repeat(list("abc"[: len(counts)]), counts), sum(counts)
    rarest, commonest = (stats.binom(total, share / total) for share in (min(counts), max(counts)))
    expected = np.array([rarest.ppf(0.0005), commonest.isf(0.0005)]) * 100 / total
    assert chance_range(labels, len(counts)) == pytest.approx(expected)
    for right in (0, max(counts) + 1, total):
        assert p_above_chance(100 * right / total, labels) == pytest.approx(commonest.sf(right - 1))
