"""How often a comparison rejects a true null. The answers are made up, on a single split. -s prints the rates."""

import os

import numpy as np
import pytest
from scipy import stats

from neighborprobe.analysis.behavior_tables import compare_behavior
from neighborprobe.analysis.comparisons import contrast
from neighborprobe.analysis.intervals import Sample
from neighborprobe.analysis.intervention_tables import compare_effects
from neighborprobe.analysis.results import ProbeResults
from neighborprobe.storage.effects import Behavior, Effects
from planted import compare_probes, make_runs, make_task

SIMULATIONS = int(os.environ.get("SIMULATIONS", "600"))
pytestmark = pytest.mark.slow


class Side:
    """`counts` are the sentences of each word, and `first` is the number of the first word."""

    def __init__(self, counts, first=0, paired=False):
        self.words = np.repeat(first + np.arange(len(counts)), counts)
        # In matched pairs, words 0 and 1 share their contexts, and so on.
        rows = [(w, f"c{w // 2 if paired else w}x{c}") for w, n in enumerate(counts, first) for c in range(n)]
        self.task = make_task([("test", "ab"[w % 2], f"w{w}", context) for w, context in rows])


def accuracies(a, b, runs=3, run_spread=0.0):
    """A word's chance of being right is half its own, the same on both sides, and half drawn for the side."""

    def draw(rng, sides):
        common = rng.beta(a, b, 400)
        for side in sides:
            chances = ((common + rng.beta(a, b, 400)) / 2)[side.words] + run_spread * rng.normal(size=(runs, 1))
            own = rng.random(chances.shape)
            yield 100.0 * (np.where(own < 0.05, own / 0.05, rng.random(len(side.words))) < chances)

    return draw


def effects(rng, sides):
    """Skewed. Both words of a pair have one effect, and the second side varies twice as much."""
    common = rng.exponential(size=400)
    for spread, side in enumerate(sides, 1):
        own = common + spread * rng.normal(size=400)
        yield (own[side.words // 2] + rng.normal(size=len(side.words)))[None]


TEN, TWENTY, PAIRS = Side([40] * 10), Side([20] * 20), Side([10] * 20, paired=True)
ZIPF = 60 // np.arange(1, 151) + 1
NULLS = {
    "probes, the same 10 words": (TEN, TEN, accuracies(6, 2)),
    "probes, the same 20 words around 95%": (TWENTY, TWENTY, accuracies(9.5, 0.5)),
    "probes, the same 20 words, runs 3 points apart": (TWENTY, TWENTY, accuracies(6, 2, run_spread=0.03)),
    "probes, the same 150 words of Zipfian frequency": (Side(ZIPF), Side(ZIPF), accuracies(3, 1)),
    "probes, 20 words each, 10 of them shared": (TWENTY, Side([20] * 20, 10), accuracies(3, 1)),
    "probes, 10 words against 20 others": (TEN, Side([20] * 20, 10), accuracies(6, 2)),
    "probes, 150 Zipfian words against 150 others": (Side(ZIPF), Side(ZIPF, 150), accuracies(3, 1)),
    "behavior, the same 20 words": (TWENTY, TWENTY, accuracies(3, 1, runs=1)),
    "behavior, 20 words against 20 others": (TWENTY, Side([20] * 20, 20), accuracies(3, 1, runs=1)),
    "effects, the same 10 pairs of words": (PAIRS, PAIRS, effects),
    "effects, 10 pairs against 10 others": (PAIRS, Side([10] * 20, 20, paired=True), effects),
}


@pytest.mark.parametrize("name", NULLS)
def test_about_one_true_null_in_twenty_is_rejected(name):
    *sides, draw = NULLS[name]
    rng = np.random.default_rng(0)

    def sample(side, values):
        rows = np.ones(len(side.words), bool)
        return Sample(side.task, rows, values, 0, is_percent=draw is not effects, whole_pairs=draw is effects)

    p = np.array([contrast(*map(sample, sides, draw(rng, sides))).p for _ in range(SIMULATIONS)])
    print(f"\n| {name} | {np.mean(p < 0.05):.1%} | {np.mean(p < 0.005):.2%} |")
    # So near the ceiling, 20 words can show no difference.
    assert (0 if "95%" in name else 0.02) <= np.mean(p < 0.05) <= 0.08


def probe_table(asked, tasks, drawn):
    runs = [run for (name, n), own in drawn.items() for run in make_runs(tasks[name], own > 0, name, n)]
    return compare_probes(ProbeResults([run | {"accuracy": {"noun": 0}} for run in runs], tasks), asked)


def behavior_table(asked, tasks, drawn):
    return compare_behavior(asked, tasks, {cell: Behavior(own[0] - 50) for cell, own in drawn.items()})


def effect_table(asked, tasks, drawn):
    return compare_effects(
        asked, tasks, {cell: [Effects("das", 1, ["noun"], own[0], own.T)] for cell, own in drawn.items()}
    )


@pytest.mark.parametrize("name", [name for name in NULLS if "Zipf" not in name and name.endswith(("words", "others"))])
def test_the_table_keeps_its_level_and_its_intervals_cover(name):
    """From answers to the finished table, in which each simulation is an encoder."""
    *sides, draw = NULLS[name]
    rng, tasks = np.random.default_rng(1), {"one": sides[0].task, "two": sides[1].task}
    drawn = {
        (task, f"e{n}"): own
        for n in range(SIMULATIONS // 10)
        for task, own in zip(tasks, draw(rng, sides), strict=True)
    }
    table = {"p": probe_table, "b": behavior_table, "e": effect_table}[name[0]]([{"task": list(tasks)}], tasks, drawn)
    covered = (table.word_ci_low <= 0) & (table.word_ci_high >= 0)
    print(f"\n| {name} | rejected {np.mean(table.p < 0.05):.1%} | covered {covered.mean():.1%} |")
    most = stats.binom.ppf(0.999, len(table), 0.05)
    assert (table.p < 0.05).sum() <= most and (~covered).sum() <= most
    # Against the difference's own spread over the simulations.
    assert (table.word_ci_high - table.word_ci_low).mean() < 1.6 * (2 * 1.96 * table.difference.std())
    assert stats.kstest(table.p, "uniform").pvalue > 0.001
