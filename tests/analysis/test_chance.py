import numpy as np
import pytest
from scipy import stats

from neighborprobe.analysis.chance import chance_range
from neighborprobe.analysis.probe_tables import check_controls, tabulate_baselines, tabulate_chance
from neighborprobe.analysis.results import ProbeResults
from neighborprobe.figures.content import describe_task
from planted import folded_task, make_runs, make_task, matched_task, with_folds


@pytest.mark.parametrize("task", [matched_task(0, 10, 4), folded_task(20)], ids=["one split", "folds"])
def test_above_chance_is_one_verdict_that_the_interval_and_p_bear_out(task):
    rng = np.random.default_rng(0)
    runs = [
        run
        for layer, share in enumerate(np.linspace(0.45, 0.85, 20))
        for run in make_runs(task, [rng.random(len(task.labels)) < share] * 5, layer=layer)
    ]
    probes = ProbeResults(runs, {"task": task})
    summary, tested = probes.summary(), tabulate_chance(probes)
    verdicts = summary.above_chance.tolist()
    assert verdicts == (summary.word_ci_low > 50).tolist() == probes.summary(False).above_chance.tolist()
    assert verdicts == tested.above_chance.tolist() == (tested.p < 0.05).tolist()
    assert not all(verdicts) and (tested.above_chance & (tested.p_holm > 0.05)).any()


@pytest.mark.parametrize(("words", "right"), [(20, 15), (20, 17), (20, 20), (100, 60), (100, 70)])
def test_p_is_near_the_binomial_one_where_words_are_wholly_right_or_wrong(words, right):
    task = make_task([("test", "ab"[word % 2], f"w{word}", f"c{word}") for word in range(words)])
    p = tabulate_chance(ProbeResults(make_runs(task, [np.arange(words) < right]), {"task": task})).p[0]
    mid_p = 2 * stats.binom.sf(right, words, 0.5) + stats.binom.pmf(right, words, 0.5)
    assert np.log(p) == pytest.approx(np.log(mid_p), rel=0.3)


def test_controls_hold_where_each_fold_has_another_commonest_label():
    """Every probe names the commonest label of its training folds, which is the rarest of its own."""
    labels, folds = np.repeat(list("abab"), [300, 200, 200, 300]), np.repeat([0, 1], 500)
    task = with_folds(make_task([("test", label, f"w{n}", "c") for n, label in enumerate(labels)]), folds)
    probes = ProbeResults(make_runs(task, [labels == "b", labels == "a"], context="none"), {"task": task})
    (control,) = check_controls(probes).itertuples()
    assert (control.accuracy, control.chance, control.at_chance) == (40, 50, True)
    assert "scores 40.0" in tabulate_baselines(probes.summary(), {"task": task}, {"majority": {}}).note.item()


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


@pytest.mark.parametrize("counts", [(1, 1), (7, 3), (500, 500), (700, 200, 100)])
def test_the_range_of_guessing_is_binomial(counts):
    labels, total = np.repeat(list("abc"[: len(counts)]), counts), sum(counts)
    rarest, commonest = (stats.binom(total, share / total) for share in (min(counts), max(counts)))
    expected = np.array([rarest.ppf(0.0005), commonest.isf(0.0005)]) * 100 / total
    assert chance_range(labels, len(counts)) == pytest.approx(expected)


def test_guessing_by_an_unrelated_word_stays_in_the_range_of_guessing_across_folds():
    """Two sentences of different folds that share the word and the label each make the other right."""
    rng, folds, labels = np.random.default_rng(0), np.arange(600) // 120, np.arange(600) % 30
    accuracies = []
    for _ in range(500):
        words, counts = rng.integers(200, size=600), np.zeros((5, 200, 30))
        np.add.at(counts, (folds, words, labels), 1)
        guesses = (counts.sum(axis=0) - counts + rng.random((200, 30))).argmax(axis=-1)
        accuracies.append(100 * np.mean(guesses[folds, words] == labels))
    low, high = chance_range(labels.astype(str), 30, folds)
    assert np.mean((low <= np.array(accuracies)) & (np.array(accuracies) <= high)) >= 0.996
    assert high - low < 1.3 * 2 * 3.29 * np.std(accuracies)
