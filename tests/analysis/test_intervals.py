import numpy as np
import pytest
from scipy import stats

from neighborprobe.analysis.intervals import behavior_sample, effect_sample, estimate
from neighborprobe.analysis.results import ProbeResults
from neighborprobe.storage.files import derive_seed
from planted import make_runs, make_task, matched_task

TASK = matched_task(2, 10, 5)


def accuracy(task, correct, rows=True, seed=0):
    return estimate(behavior_sample(task, np.where(rows, correct - 0.5, np.nan), seed))


def mean(task, values):
    return estimate(effect_sample(task, np.array(values, dtype=float), 0))


def test_one_vector_of_answers_gets_the_summarys_interval():
    correct = np.random.default_rng(0).random(100) < 0.8
    row = ProbeResults(make_runs(TASK, [correct]), {"task": TASK}).summary().iloc[0]
    _, low, high, note = accuracy(TASK, correct, seed=derive_seed("task"))
    assert [low, high] == pytest.approx([row.word_ci_low, row.word_ci_high]) and note is None


def test_only_the_words_of_the_chosen_rows_count():
    chosen = np.arange(100) < 20
    assert accuracy(TASK, chosen, chosen)[1:3] == pytest.approx([100 * 0.05**0.25, 100], abs=0.2)


def test_rows_of_a_named_pair_are_one_unit():
    task = make_task([("test", "ab"[n % 2], f"w{n}", f"c{n}") for n in range(200)])
    task.sentences.columns["pair"] = [str(n // 2) for n in range(200)]
    effects = np.random.default_rng(0).normal(size=100)
    values = np.repeat(np.where(np.arange(100) < 90, effects, np.nan), 2)
    expected = stats.ttest_1samp(effects[:90], 0).confidence_interval()
    assert mean(task, values)[1:3] == pytest.approx(expected, abs=0.03)
    assert accuracy(task, np.ones(200))[1:3] == pytest.approx([100 * 0.05**0.01, 100], abs=0.05)


@pytest.mark.parametrize(
    ("values", "reason"),
    [([np.nan] * 100, "no test sentence"), ([1] * 10 + [np.nan] * 90, "in every pair"), ([np.inf] * 100, "not finite")],
)
def test_a_mean_without_an_interval_says_why(values, reason):
    _, low, high, note = mean(TASK, values)
    assert np.isnan([low, high]).all() and reason in note


def test_a_task_without_target_words_says_what_was_resampled():
    task = make_task([("test", "ab"[n % 2], "", f"c{n} x") for n in range(20)])
    task.sentences.columns["pair"] = [str(n // 2) for n in range(20)]
    _, low, _, note = accuracy(task, np.ones(20, bool))
    assert low == pytest.approx(100 * 0.05**0.1, abs=0.2) and "over pairs" in note


@pytest.mark.parametrize("share", [0.5, 0.8, 1])
def test_frames_that_many_words_share_are_no_pairs(share):
    rng = np.random.default_rng(0)
    cells = [(word, frame) for word in range(20) for frame in range(30) if rng.random() < share]
    task = make_task([("test", "ab"[word % 2], f"w{word}", f"c{frame}") for word, frame in cells])
    task.sentences.columns["pair"] = [""] * len(cells)
    words = [word for word, _ in cells]
    values = rng.normal(size=(300, 20))[:, words] + rng.normal(size=(300, len(cells)))
    low, high = np.array([mean(task, each)[1:3] for each in values]).T
    assert 0.92 < np.mean((low < 0) & (high > 0)) < 0.99
    assert np.mean(high - low) < 1.25 * 2 * stats.t.ppf(0.975, 19) / np.sqrt(20)
    assert accuracy(task, np.ones(len(cells)))[1:3] == pytest.approx([86, 100], abs=1)
