"""The tables of whole sentences and of suites, from planted scores."""

import tracemalloc

import numpy as np
import pytest
from scipy import optimize, stats

from neighborprobe.analysis.behavior_tables import (
    behavior_by_condition,
    compare_behavior,
    list_behavior,
    tabulate_behavior,
)
from neighborprobe.analysis.suites import chance_of, list_regions, tabulate_regions
from neighborprobe.reasons import Reason
from neighborprobe.storage.effects import Behavior
from neighborprobe.storage.tables import read_results, write_table
from scored_tables import BOTH, minimal_pairs, surprisals, two_by_two


def mid_p_interval(right, total):
    def above(share, tail):
        return stats.binom.sf(right, total, share) + stats.binom.pmf(right, total, share) / 2 - tail

    return [100 * optimize.brentq(above, 0, 1, args=(tail,)) for tail in (0.025, 0.975)]


def test_many_pairs_get_the_binomial_interval_in_little_memory():
    task = minimal_pairs({"easy": 20_000, "hard": 1000})
    log_odds = np.r_[np.resize([1, 1, 1, -1], 20_000), np.resize([1, -1], 1000)].astype(np.float32)
    log_odds[-10:] = np.nan
    tasks, records = {"t": task}, {("t", "model"): Behavior(log_odds)}
    tracemalloc.start()
    (overall,) = tabulate_behavior(tasks, records).itertuples()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # A weight for each pair and resample would take 168 MB.
    assert peak < 30e6
    assert (overall.sentences, overall.unscored, overall.does_task, overall.note) == (20_990, 10, True, "")
    assert [overall.ci_low, overall.ci_high] == pytest.approx(mid_p_interval(15_495, 20_990), abs=0.08)
    easy, hard = behavior_by_condition(tasks, records).itertuples()
    assert (easy.accuracy, easy.unscored, hard.accuracy, hard.unscored, hard.does_task) == (75, 0, 50, 10, False)
    assert [hard.ci_low, hard.ci_high] == pytest.approx(mid_p_interval(495, 990), abs=0.35)
    assert Reason.NEAR_CHANCE.details(hard.note) == {"finding": "prefers the good sentence in 50% of 990 pairs"}


@pytest.mark.parametrize(
    ("prediction", "chance"),
    [
        ("(2;%a%) + (1;%a%) < (2;%b%) + (1;%b%)", 50),
        (BOTH, 25),
        (BOTH.replace("&", "|"), 75),
        ("[(*;%a%) < (*;%b%)] & [(*;%b%) < (*;%c%)]", 100 / 6),
        ("(1;%a%) < (2;%a%)", 50),
        ("(1;%a%) = (1;%b%)", 0),
    ],
)
def test_a_prediction_has_its_own_chance(prediction, chance):
    assert chance_of(prediction, (1, 2)) == pytest.approx(chance)


def test_half_of_the_items_show_that_a_model_meets_two_comparisons_but_not_one():
    task = two_by_two(40, [BOTH, "(2;%a%) < (2;%b%)"])
    tasks, records = {"t": task}, {("t", "model"): surprisals(task, right_items=20)}
    rows = behavior_by_condition(tasks, records)
    assert rows[["condition", "sentences", "accuracy", "chance", "does_task"]].values.tolist() == [
        ["agreement/1", 40, 50, 25, True],
        ["agreement/2", 40, 50, 50, False],
    ]
    # The two verdicts on an item agree, so the 80 of them tell no more than 40.
    (overall,) = tabulate_behavior(tasks, records).itertuples()
    assert (overall.sentences, overall.chance) == (80, 37.5)
    assert [overall.ci_low, overall.ci_high] == pytest.approx(mid_p_interval(20, 40), abs=1)


def test_an_item_without_a_surprisal_is_counted_wherever_it_is_left_out(tmp_path):
    task = two_by_two(30)
    weak, strong = surprisals(task, right_items=10), surprisals(task, right_items=30)
    weak.surprisal[1] = np.nan
    tasks, records = {"t": task}, {("t", "weak"): weak, ("t", "strong"): strong}
    assert tabulate_behavior(tasks, records)[["sentences", "unscored"]].values.tolist() == [[29, 1], [30, 0]]
    (compared,) = compare_behavior([{"encoder": ["strong", "weak"]}], tasks, records).itertuples()
    assert (compared.difference, compared.shared_words, compared.unscored) == (pytest.approx(100 * 20 / 29), 29, 1)
    assert 45 < compared.word_ci_low < compared.word_ci_high < 90

    means = tabulate_regions(tasks, records).set_index(["encoder", "condition", "region_name"])
    noun = means.loc["weak", "b", "noun"]
    assert (noun["items"], noun.unscored, noun.surprisal) == (29, 1, 15)
    student = stats.t.interval(0.95, 28, 15, stats.sem(range(1, 30)))
    assert [noun.ci_low, noun.ci_high] == pytest.approx(student, abs=0.4)

    for name, make_list in (("verdicts", list_behavior), ("regions", list_regions)):
        write_table(make_list(task.sentences, weak), tmp_path / name)
    verdicts, regions = read_results(tmp_path / "verdicts"), read_results(tmp_path / "regions")
    assert verdicts.correct.isna().tolist() == [True] + [False] * 29
    assert verdicts.item[verdicts.correct.eq(True)].tolist() == [f"0{item}" for item in range(1, 10)]
    assert regions[["item", "condition", "region", "text", "surprisal"]].values[-1].tolist() == ["29", "d", 2, "isd", 1]
