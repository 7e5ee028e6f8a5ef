"""The coverage of intervals over words. The answers are made up, on a single split. -s prints the figures."""

import os

import numpy as np
import pytest

from neighborprobe.analysis.comparisons import contrast
from neighborprobe.analysis.intervals import effect_sample, estimate, probe_sample
from neighborprobe.stimuli.families import codes
from planted import identity_task, make_task, matched_task

SIMULATIONS, AT_ONCE, RUNS = int(os.environ.get("SIMULATIONS", "1000")), 100, 3
pytestmark = pytest.mark.slow


def words(pairs, group_sizes=()):
    """Matched pairs of test words. Each label's first words form groups of the given sizes."""
    numbers = np.repeat(np.arange(len(group_sizes)), group_sizes)
    groups = {f"{label}{pair}": f"{label} group {n}" for pair, n in enumerate(numbers) for label in "ab"}
    return matched_task(0, pairs, 25, groups)


def natural():
    """Words of Zipfian frequency, the commonest with an eighth of the sentences."""
    counts = 60 // np.arange(1, 151) + 1
    return make_task([("test", "ab"[w % 2], f"w{w}", f"c{w}x{c}") for w, n in enumerate(counts) for c in range(n)])


def beta(a, b):
    return a / (a + b), lambda rng, shape: rng.beta(a, b, shape)


def all_or_nothing(share, best=1.0):
    return share * best, lambda rng, shape: best * (rng.random(shape) < share)


def units_of(task):
    """Found from the planted words and groups, not by the code under test."""
    groups = task.sentences.column("target_group" if "target_group" in task.sentences.columns else "target_lemma")
    return codes(task.contexts[task.in_test] if task.is_identity else groups[task.in_test])


def answers(rng, chances):
    """From each sentence's chance of being right to (simulations, runs, sentences). Runs mostly agree."""
    own = rng.random((len(chances), RUNS, chances.shape[1]), dtype=np.float32)
    return np.where(own < 0.05, own / 0.05, rng.random(chances.shape)[:, None]) < chances[:, None]


def sample(task, correct, name):
    """Probes that get right what `correct` (runs, test sentences) says."""
    labels = task.labels[task.in_test]
    guesses = np.where(correct, labels, (labels + 1) % len(task.label_names))
    return probe_sample(task, np.ones(len(labels), dtype=bool), guesses, 0, name)


def check(name, truth, simulate, widest):
    """`simulate` gives the intervals of some simulations. A wide interval would cover anything."""
    rng = np.random.default_rng(0)
    low, high = np.array([(each.low, each.high) for _ in range(SIMULATIONS // AT_ONCE) for each in simulate(rng)]).T
    coverage = np.mean((low <= truth) & (truth <= high))
    print(f"\n| {name} | {coverage:.1%} | {np.mean(high - low):.1f} |")
    assert coverage >= 0.93
    assert np.mean(high - low) < widest


GROUPED = words(10, [3, 3, 2])
ACCURACIES = {
    "20 words around 75%": (words(10), beta(6, 2), 22),
    "14 words around 75%": (words(7), beta(6, 2), 27),
    "20 words around 90%, a few of them hard": (words(10), beta(4.5, 0.5), 20),
    "20 words around 98%": (words(10), beta(4.9, 0.1), 18),
    "20 words at 99%, but one in ten always wrong": (words(10), all_or_nothing(0.9, 0.99), 30),
    "20 words wholly right or wrong, 75% right": (words(10), all_or_nothing(0.75), 40),
    "20 words in 10 groups, around 75%": (GROUPED, beta(6, 2), 36),
    "20 words in 10 groups, around 95%": (GROUPED, beta(1.9, 0.1), 36),
    "20 words in 10 groups wholly right or wrong, 85% right": (GROUPED, all_or_nothing(0.85), 50),
    "150 words of Zipfian frequency, around 85%": (natural(), beta(1.7, 0.3), 20),
    "100 contexts around 75%": (identity_task(5, 200), beta(6, 2), 11),
}


@pytest.mark.parametrize("name", ACCURACIES)
def test_an_accuracy_is_covered(name):
    task, (truth, draw), widest = ACCURACIES[name]
    units = units_of(task)

    def simulate(rng):
        chances = draw(rng, (AT_ONCE, units.max() + 1))[:, units]
        return [estimate(sample(task, correct, "only")) for correct in answers(rng, chances)]

    check(name, 100 * truth, simulate, widest)


# The last two figures are the share of the second side's accuracy on a word that it has from the first side's,
# and the bound on the mean width.
DIFFERENCES = {
    "20 words, 75% against 65%, unrelated": (words(10), beta(6, 2), beta(5.2, 2.8), 0, 31),
    "20 words, 75% against 73%, the same words hard": (words(10), beta(1.5, 0.5), beta(1.3, 0.7), 0.8, 18),
    "20 words, 99% against 90%": (words(10), beta(9.9, 0.1), all_or_nothing(0.9), 0, 39),
    "20 words in 10 groups, 75% against 70%, the same words hard": (GROUPED, beta(1.5, 0.5), beta(1.3, 0.7), 0.5, 44),
    "20 words in 10 groups, 98% against 95%": (GROUPED, beta(4.9, 0.1), beta(1.9, 0.1), 0, 67),
}


@pytest.mark.parametrize("name", DIFFERENCES)
def test_a_paired_difference_is_covered(name):
    task, (truth, draw), (other_truth, other_draw), shared, widest = DIFFERENCES[name]
    units = units_of(task)

    def simulate(rng):
        first, second = (each(rng, (AT_ONCE, units.max() + 1))[:, units] for each in (draw, other_draw))
        both = zip(answers(rng, first), answers(rng, shared * first + (1 - shared) * second), strict=True)
        return [contrast(sample(task, one, "first"), sample(task, two, "second")) for one, two in both]

    check(name, 100 * (1 - shared) * (truth - other_truth), simulate, widest)


def crossed():
    """Each word is paired with many of the other label."""
    partners = np.random.default_rng(0).integers(10, size=(200, 2))
    return make_task(
        [("test", x, f"{x}{w}", f"c{n}") for n, pair in enumerate(partners) for x, w in zip("ab", pair, strict=True)]
    )


EFFECTS = {
    "10 pairs of words, normal": (words(10), "normal", 2.6),
    "7 pairs of words, normal": (words(7), "normal", 3.1),
    "4 pairs of words, normal": (words(4), "normal", 4.9),
    "10 pairs of words, skewed (exponential)": (words(10), "exponential", 2.5),
    "20 pairs of words in 10 groups, normal": (words(20, [3, 3, 3, 2, 2, 2, 2]), "normal", 2.8),
    "20 words paired at random, normal": (crossed(), "normal", 2.5),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_a_mean_effect_is_covered(name):
    """Both rows of a pair have the effects of both its words, and the pair's own noise."""
    task, law, widest = EFFECTS[name]
    units = units_of(task).reshape(-1, 2)

    def simulate(rng):
        own = getattr(rng, law)(size=(AT_ONCE, units.max() + 1)) - (law == "exponential")
        effects = own[:, units].sum(-1) + rng.normal(size=(AT_ONCE, len(units)))
        return [estimate(effect_sample(task, np.repeat(each, 2), 0)) for each in effects]

    check(name, 0, simulate, widest)
