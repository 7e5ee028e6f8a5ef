"""Which cells a comparison sets side by side, and what it says of them."""

import numpy as np
import pytest
from scipy import stats

from neighborprobe.analysis.behavior_tables import compare_behavior
from neighborprobe.analysis.chance import holm
from neighborprobe.analysis.intervention_tables import compare_effects
from neighborprobe.analysis.probe_tables import accuracy_by_condition
from neighborprobe.analysis.results import ProbeResults
from neighborprobe.config import load_config
from neighborprobe.errors import InputError
from neighborprobe.scheduling.plan import Plan
from neighborprobe.storage.effects import Behavior, Effects
from planted import compare_probes, folded_task, make_runs, make_task, matched_task, with_folds


def task_of(words):
    """Twenty test sentences a word, of which the first ten are a `match`."""
    task = make_task([("test", "ab"[w % 2], f"w{w}", f"c{w}x{c}") for w in words for c in range(20)])
    task.sentences.columns["condition"] = (["match"] * 10 + ["mismatch"] * 10) * len(words)
    return task


def right(counts, out_of=20):
    """One run that gets so many of each word's sentences right."""
    return (np.arange(out_of) < np.reshape(counts, (-1, 1))).reshape(1, -1)


TASK = task_of(range(12))
RNG = np.random.default_rng(0)
HARD = RNG.integers(1, 9, 12)
EASY = HARD + RNG.integers(0, 3, 12)
# No p can be much smaller than that of a sign test, so the t test is checked where the lead is less clear.
MIXED = EASY - 2 * (np.arange(12) % 4 == 0)


def test_conditions_with_the_same_words_get_the_paired_t_test():
    probes = ProbeResults(make_runs(TASK, right(np.column_stack([EASY, HARD]), 10)), {"task": TASK})
    (row,) = compare_probes(probes, [{"condition": ["match", "mismatch"], "position": ["noun"]}]).itertuples()
    assert (row.condition, row.position, row.words, row.shared_words) == ("match - mismatch", "noun", 12, 12)
    assert row.p == pytest.approx(stats.ttest_rel(EASY, HARD).pvalue)
    assert row.difference == pytest.approx(10 * (EASY - HARD).mean()) and row.word_ci_low > 0
    apart = accuracy_by_condition(probes, True).query("position == 'noun'")
    assert [row.first_value, row.second_value] == pytest.approx(apart.accuracy.tolist())
    assert apart.word_ci_low.iloc[0] < apart.accuracy.iloc[1], "without the pairing nothing would show"


@pytest.mark.parametrize(
    ("words", "shared", "expected"),
    [
        (range(12), 12, stats.ttest_rel(MIXED, HARD)),
        (range(20, 32), 0, stats.ttest_ind(MIXED, HARD, equal_var=False)),
    ],
)
def test_tasks_are_paired_by_the_words_that_they_share(words, shared, expected):
    # The other task lists its words backwards.
    other = task_of(words[::-1])
    runs = make_runs(TASK, right(MIXED + 5)) + make_runs(other, right(HARD[::-1] + 5), name="other")
    table = compare_probes(ProbeResults(runs, {"task": TASK, "other": other}), [{"task": ["task", "other"]}])
    assert table.shared_words.tolist() == [shared] * 2 and table.p.tolist() == pytest.approx([expected.pvalue] * 2)
    assert [table.word_ci_low[0] / 5, table.word_ci_high[0] / 5] == pytest.approx(expected.confidence_interval())


def test_runs_that_differ_count_against_a_difference():
    def p(*shifts):
        runs = make_runs(TASK, np.vstack([right(EASY + 5 + shift) for shift in shifts]))
        runs += make_runs(TASK, right(HARD + 5), encoder="other")
        return compare_probes(ProbeResults(runs, {"task": TASK}), [{"encoder": ["enc", "other"]}]).p[0]

    assert p(0, 0, 0) < 0.01 and p(-4, 0, 4) > 0.5


def test_encoders_meet_at_the_named_layers_or_else_the_deepest():
    counts = {("bert", 8): EASY, ("bert", 12): HARD, ("gpt", 8): HARD + 3, ("gpt", 12): HARD + 1}
    runs = [run for (name, n), own in counts.items() for run in make_runs(TASK, right(own), encoder=name, layer=n)]
    asked = [
        {"encoder": ["bert", "gpt"], "position": ["noun"]} | more for more in ({"layer": [8, 12]}, {"layer": [8]}, {})
    ]
    table = compare_probes(ProbeResults(runs, {"task": TASK}), asked + asked[:1])
    assert table.layer.tolist() == ["8 - 12", "8", "12"]
    assert table.loc[0, ["factor", "first", "second"]].tolist() == ["encoder, layer", "bert, 8", "gpt, 12"]
    lead = 5 * (EASY - HARD).mean()
    assert table.difference.tolist() == pytest.approx([lead - 5, lead - 15, -5])
    assert table.p_holm.tolist() == holm(table.p.to_numpy()).tolist()


def test_a_perfect_score_on_few_words_does_not_beat_a_nearly_perfect_one():
    """A probe that is wholly wrong on 7.5% of all words is right on twelve of them with a probability of 0.39."""
    runs = make_runs(TASK, right([20] * 12)) + make_runs(TASK, right([19, 18] * 6), encoder="other")
    row = compare_probes(ProbeResults(runs, {"task": TASK}), [{"encoder": ["enc", "other"]}]).iloc[0]
    assert row.p == pytest.approx(0.925**12) and row.word_ci_low == pytest.approx(100 * 0.05 ** (1 / 12) - 92.5)


@pytest.mark.parametrize("task", [task_of(range(7)), matched_task(0, 5), folded_task(10)], ids=["7", "pairs", "folds"])
def test_the_interval_excludes_zero_exactly_when_p_is_under_the_level(task):
    rng, runs = np.random.default_rng(0), []
    for layer in range(40):
        for name, count in (("one", 5), ("other", 7)):
            chances = rng.beta(*rng.choice([0.05, 0.5, 5], 2), task.words.max() + 1)[task.words]
            # Some cells are controls, which always give one answer.
            correct = task.labels == 0 if rng.random() < 0.15 else rng.random((count, len(chances))) < chances
            runs += make_runs(task, np.broadcast_to(correct, (count, len(chances))), encoder=name, layer=layer)
    asked = [{"encoder": ["one", "other"], "layer": [layer], "position": ["noun"]} for layer in range(40)]
    table = compare_probes(ProbeResults(runs, {"task": task}), asked)
    assert ((table.word_ci_low > 0) | (table.word_ci_high < 0)).tolist() == (table.p < 0.05).tolist()
    assert 5 < (table.p < 0.05).sum() < 35


def test_sides_may_have_other_folds_and_other_numbers_of_runs():
    folded = with_folds(TASK, np.arange(240) // 80)
    runs = make_runs(TASK, right(EASY + 4)) + make_runs(folded, right(HARD + 4).repeat(4, axis=0), name="other")
    row = compare_probes(ProbeResults(runs, {"task": TASK, "other": folded}), [{"task": ["task", "other"]}]).iloc[0]
    # Below 50%, folds double the variance.
    assert row.shared_words == 12
    assert row.p == pytest.approx(2 * stats.t.sf(stats.ttest_rel(EASY, HARD).statistic / np.sqrt(2), 11))


def test_what_cannot_be_compared_says_why(caplog):
    few = matched_task(2, 1, 20)
    runs = make_runs(TASK, right(EASY)) + make_runs(few, right([9, 3]), name="few")
    table = compare_probes(
        ProbeResults(runs, {"task": TASK, "few": few}), [{"condition": ["match", "miss"]}, {"task": ["task", "few"]}]
    )
    assert "no test sentence has the condition 'miss'; there are match, mismatch" in caplog.text
    assert table.p_holm.isna().all() and "only one target word" in table.note[1]
    assert table.difference[1] == pytest.approx(5 * EASY.mean() - 30)


def test_behavior_is_compared_on_the_sentences_that_both_models_score():
    first, second = (np.where(right(counts + 5)[0], 1.0, -1.0) for counts in (MIXED, HARD))
    second[-20:] = np.nan
    records = {("task", "bert"): Behavior(first), ("task", "gpt"): Behavior(second)}
    (row,) = compare_behavior([{"encoder": ["bert", "gpt"]}], {"task": TASK}, records).itertuples()
    assert (row.first_sentences, row.difference) == (220, pytest.approx(5 * (MIXED - HARD)[:-1].mean()))
    assert row.p == pytest.approx(stats.ttest_rel(MIXED[:-1], HARD[:-1]).pvalue)


def test_effects_are_compared_over_pairs_of_words():
    task, (das, probe) = matched_task(0, 10), RNG.normal(size=(2, 10)) + np.array([[2], [0]])
    records = [
        Effects(method, 3, ["noun", "other"], np.ones(200), np.outer(np.repeat(effects, 20), [1, np.nan]))
        for method, effects in (("das", das), ("probe", probe))
    ]
    noun, other = compare_effects(
        [{"method": ["das", "probe"]}], {"task": task}, {("task", "gpt"): records}
    ).itertuples()
    expected = stats.ttest_rel(das, probe)
    assert (noun.words, noun.p_holm) == (10, pytest.approx(expected.pvalue))
    assert [noun.word_ci_low, noun.word_ci_high] == pytest.approx(expected.confidence_interval())
    assert np.isnan(other.difference) and "no test sentence" in other.note


def planned(*comparisons):
    settings = {"tasks": ["use_subject_number", "verb_tense"], "interventions": {"methods": ["whole", "das"]}}
    return Plan(load_config(settings | {"analysis": {"comparisons": comparisons}})).comparisons


def test_a_comparison_goes_to_each_table_that_it_has_a_meaning_in():
    both, methods = {"encoder": ["bert", "gpt"], "layer": [8, 12]}, {"method": ["das", "das_control"]}
    tasks, static = {"task": ["use_subject_number", "verb_tense"]}, {"encoder": ["bert", "glove"]}
    assert planned(both, methods, tasks, static) == {
        "comparisons": [both, tasks, static],
        "behavior_comparisons": [{"encoder": ["bert", "gpt"]}],
        "intervention_comparisons": [both, methods],
    }


def test_tasks_that_serve_behavior_alone_are_compared_there(tmp_path):
    (tmp_path / "pairs.tsv").write_text("sentence\texpected\tfoil\nThe owl ___ here.\tis\tare\n")
    datasets = {name: {"test": str(tmp_path / "pairs.tsv")} for name in ("one", "two")}
    comparison = {"task": list(datasets)}
    config = load_config({"tasks": list(datasets), "datasets": datasets, "analysis": {"comparisons": [comparison]}})
    plan = Plan(config)
    assert plan.comparisons == {"behavior_comparisons": [comparison]} and "behavior_comparisons" in plan.tables


@pytest.mark.parametrize(
    ("comparison", "message"),
    [
        ({"encoder": "bert"}, "at least one key two values"),
        ({"layer": [1, 2, 3]}, "at most 2"),
        ({"task": ["verb_tense", "verb_tens"]}, "Did you mean 'verb_tense'"),
        ({"condition": ["match", "mismatch"]}, "unknown condition 'match'"),
        ({"method": ["whole", "erase"]}, "unknown method 'erase'"),
        ({"method": ["whole", "das"], "encoder": "glove"}, "encoders that predict words"),
    ],
)
def test_a_mistake_is_refused_before_any_work(comparison, message):
    with pytest.raises(InputError, match=message):
        planned(comparison)
