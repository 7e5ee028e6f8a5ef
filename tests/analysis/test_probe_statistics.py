import numpy as np
import pytest

from neighborprobe.analysis.chance import holm
from neighborprobe.analysis.intervals import why_no_interval
from neighborprobe.analysis.probe_tables import tabulate_baselines, tabulate_chance
from neighborprobe.analysis.results import ProbeResults
from neighborprobe.config import load_config
from neighborprobe.config.baselines import encoders_to_run, plan_baselines
from neighborprobe.errors import InputError
from neighborprobe.stimuli.families import codes
from planted import compare_probes, identity_task, make_runs, make_task, matched_task

TASK = matched_task(train_pairs=1, contexts=50)


def simulate(task, rng, a, b, runs=5):
    """Each word (or identity context) has its own accuracy from Beta(a, b), and runs mostly agree."""
    units = codes((task.contexts if task.is_identity else task.words)[task.in_test])
    is_easy = rng.random(len(units)) < rng.beta(a, b, units.max() + 1)[units]
    redrawn = rng.random((runs, len(units))) < 0.05
    return np.where(redrawn, rng.random(redrawn.shape) < a / (a + b), is_easy)


def word_interval(task, correct):
    row = ProbeResults(make_runs(task, correct), {"task": task}).summary().iloc[0]
    return [row.word_ci_low, row.word_ci_high]


@pytest.mark.parametrize(("column", "units"), [(False, 20), (True, 4)])
def test_the_ceiling_and_the_floor_admit_how_few_groups_there_are(column, units):
    task, right = matched_task(0, 10), np.ones((2, 200), bool)
    if column:
        task.sentences.columns["target_group"] = [
            f"{word[0]}{int(word[1]) // 5}" for word in task.sentences.columns["target_lemma"]
        ]
    # The mid-p binomial limit.
    limit = 100 * 0.05 ** (1 / units)
    assert word_interval(task, right) == pytest.approx([limit, 100], abs=0.2)
    assert word_interval(task, ~right) == pytest.approx([0, 100 - limit], abs=0.2)
    runs = make_runs(task, right) + make_runs(task, right, encoder="twin")
    row = compare_probes(ProbeResults(runs, {"task": task}), [{"encoder": ["enc", "twin"]}]).iloc[0]
    assert [row.word_ci_low, row.word_ci_high] == pytest.approx([limit - 100, 100 - limit], abs=0.2)


def test_a_control_cell_is_at_chance_whatever_the_words():
    guesses = np.random.default_rng(0).integers(2, size=(3, TASK.contexts.max() + 1))[:, TASK.contexts[TASK.in_test]]
    blind, right = guesses == TASK.labels[TASK.in_test], np.ones((3, 1000), bool)
    assert word_interval(TASK, blind) == [50, 50]
    runs = make_runs(TASK, right) + make_runs(TASK, blind, encoder="blind")
    row = compare_probes(ProbeResults(runs, {"task": TASK}), [{"encoder": ["enc", "blind"]}]).iloc[0]
    assert [row.word_ci_low + 50, row.word_ci_high + 50] == pytest.approx(word_interval(TASK, right))
    # Half right is no control if the answers follow the words.
    low, high = word_interval(TASK, right & (np.arange(1000) < 500))
    assert low < 35 and high > 65


def test_a_constant_guess_has_no_spread():
    correct = np.tile(TASK.labels[TASK.in_test] == 0, (3, 1))
    row = ProbeResults(make_runs(TASK, correct), {"task": TASK}).summary().iloc[0]
    assert [row.accuracy, row.word_ci_low, row.word_ci_high] == pytest.approx([50, 50, 50])


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        (matched_task(2, 1), "only one target word"),
        (make_task([("test", "a", "", "x"), ("test", "b", "", "y")]), "no target"),
    ],
)
def test_a_missing_interval_has_a_reason(task, reason):
    probes = ProbeResults(make_runs(task, np.ones((2, task.in_test.sum()), bool)), {"task": task})
    assert probes.summary().word_ci_low.isna().all() and reason in probes.tasks_without_intervals()["task"]


def test_pairing_finds_a_small_difference_and_none_where_there_is_none():
    rng = np.random.default_rng(1)
    base = simulate(TASK, rng, 3, 2)
    runs = make_runs(TASK, base) + make_runs(TASK, base[::-1], encoder="twin", layer=7)
    runs += make_runs(TASK, base | (rng.random(base.shape) < 0.08), encoder="better")
    probes = ProbeResults(runs, {"task": TASK})
    table = compare_probes(probes, [{"encoder": ["better", "enc"]}, {"encoder": ["twin", "enc"]}, {"layer": [1, 2]}])
    better, _, twin, _, absent = table.itertuples()
    assert 0 < better.word_ci_low < better.difference < better.word_ci_high < 7
    separate = probes.summary().set_index("encoder")
    assert separate.word_ci_low["better"].max() < separate.accuracy["enc"].min()
    assert twin.word_ci_low < 0 < twin.word_ci_high and twin.layer == "7 - 1"
    assert "no task was probed" in absent.note


@pytest.mark.parametrize(
    "task", [TASK, identity_task(12), identity_task(2, 200)], ids=["binary", "identity", "he or she"]
)
def test_a_signal_survives_the_correction_and_chance_does_not(task):
    rng = np.random.default_rng(0)
    chance = rng.random((5, task.in_test.sum())) < 1 / len(task.label_names)
    runs = make_runs(task, simulate(task, rng, 12, 3)) + make_runs(task, chance, encoder="blind")
    table = tabulate_chance(ProbeResults(runs, {"task": task})).set_index("encoder")
    assert table.p_holm["enc"].max() < 0.01 and table.p_holm["blind"].min() > 0.05
    assert (table.p_holm["enc"] > table.p["enc"]).all()


def test_a_cell_without_an_interval_has_no_verdict_and_says_why():
    task = matched_task(test_pairs=1)
    table = tabulate_chance(ProbeResults(make_runs(task, np.ones((1, 20), dtype=bool)), {"task": task}))
    assert table[["p", "above_chance"]].isna().all(axis=None) and "only one target word" in table.note[0]


def test_a_lemma_with_one_form_does_not_cost_the_interval():
    rows = [("test", label, f"n{n}", "c") for n in range(5) for label in ("sg", "pl")]
    assert why_no_interval(make_task([*rows, ("test", "sg", "rice", "c")])) is None


def test_a_constant_guess_is_no_signal_when_one_labels_words_are_commoner():
    task = make_task(
        [("test", x, f"{x}{w}", f"c{c}") for x, n in (("a", 55), ("b", 45)) for w in range(10) for c in range(n)]
    )
    table = tabulate_chance(ProbeResults(make_runs(task, [task.labels == 0]), {"task": task}))
    assert table.p.tolist() == [1, 1]


def test_one_ambiguous_word_does_not_cost_the_interval():
    rows = [("test", x, word, "c") for x in "ab" for word in ("sheep", f"{x}1", f"{x}2")]
    assert why_no_interval(make_task(rows)) is None


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_the_majority_comes_from_the_training_set():
    labels = [("train", "a")] * 3 + [("train", "b"), ("test", "a")] + [("test", "b")] * 3
    task = make_task([(split, label, "w", "c") for split, label in labels])
    (row,) = tabulate_baselines(ProbeResults([], {}).summary(), {"task": task}, {"majority": {}}).itertuples()
    assert row.accuracy == 75 and "scores 25.0" in row.note


def test_baselines_are_derived_or_explained():
    analysis = {"baselines": ["majority", "random_weights", "layer0"]}
    config = load_config({"encoders": ["bert", "glove"], "analysis": analysis})
    encoders = encoders_to_run(config)
    assert list(encoders) == ["bert", "bert+random", "bert+layer0", "glove"]
    assert (encoders["bert+random"].random_seed, encoders["bert+layer0"].layers) == (0, [0])
    right = np.ones((1, 1000), bool)
    runs = make_runs(TASK, right, encoder="bert+random") + make_runs(TASK, ~right, encoder="bert+layer0", layer=0)
    table = tabulate_baselines(ProbeResults(runs, {"task": TASK}).summary(), {"task": TASK}, plan_baselines(config))
    assert table.groupby("baseline").accuracy.mean().to_dict() == {"majority": 50, "random_weights": 100, "layer0": 0}
    assert table[table.encoder == "glove"].note.str.startswith("not defined").tolist() == [True, True]


def test_a_comparison_of_unknown_things_is_refused():
    with pytest.raises(InputError, match="Did you mean 'verb'"):
        load_config({"analysis": {"comparisons": [{"position": ["subject", "verbs"]}]}})
