import numpy as np
import pytest

from neighborprobe.analysis.chance import chance_range
from neighborprobe.analysis.intervals import interval_over_runs
from neighborprobe.analysis.probe_tables import check_controls
from neighborprobe.analysis.results import ProbeResults, blind_positions, same_positions
from neighborprobe.analysis.task import Task
from neighborprobe.storage.runs import with_answers
from neighborprobe.storage.sentences import Sentences
from neighborprobe.storage.tables import read_results, write_table

POSITIONS = ["det1", "subject", "verb"]
SENTENCES = Sentences(
    ["The dog ran."] * 1000,
    POSITIONS,
    np.tile([0, 1, 2], (1000, 1)),
    {"split": ["test"] * 1000, "label": ["a", "b"] * 500, "target_lemma": [""] * 1000},
)


def run(*accuracies, encoder="NA"):
    cell = {"task": "1", "encoder": encoder, "layer": 0, "classifier": "mlp1024"}
    cell["embeddings"] = {"context": {"NA": "none", "gpt": "left"}[encoder]}
    labels = np.arange(1000) % 2
    answers = [np.where(np.arange(1000) < 10 * accuracy, labels, 1 - labels) for accuracy in accuracies]
    return with_answers(cell, dict(zip(POSITIONS, answers, strict=True)), labels)


def probes(*runs):
    return ProbeResults(runs, {"1": Task(SENTENCES, ["subject"])})


def test_the_interval_covers_the_mean_95_times_in_100():
    rng = np.random.default_rng(0)
    intervals = [interval_over_runs(rng.normal(80, 3, 50).tolist(), seed) for seed in range(300)]
    assert 0.91 <= np.mean([low <= 80 <= high for low, high in intervals]) <= 0.98
    assert np.ptp(intervals, axis=1).mean() == pytest.approx(2 * 1.96 * 3 / np.sqrt(50), rel=0.05)


def test_every_run_counts_and_names_stay_text(tmp_path):
    write_table(probes(run(50, 100, 90), run(50, 100, 30)).summary(False), tmp_path / "summary.tsv")
    assert read_results(tmp_path / "summary.tsv").drop(columns="above_chance").values.tolist() == [
        ["1", "NA", 0, "mlp1024", "det1", 2, 50, 50, 50],
        ["1", "NA", 0, "mlp1024", "subject", 2, 100, 100, 100],
        ["1", "NA", 0, "mlp1024", "verb", 2, 60, 30, 90],
    ]


@pytest.mark.parametrize(
    ("context", "revealing", "blind"),
    [
        ("none", ["subject"], ["det1", "verb"]),
        ("left", ["subject"], ["det1"]),
        ("both", ["subject"], []),
        ("none", ["subject", "det1"], ["verb"]),
        ("left", ["subject", "det1"], []),
        ("none", [], []),
    ],
)
def test_which_positions_are_controls(context, revealing, blind):
    assert blind_positions(SENTENCES, context, revealing) == blind


@pytest.mark.parametrize(
    ("texts", "has_mask", "same"),
    [
        (["The dog ___ near."] * 2, False, {"blank": "subject"}),
        (["The dog ___ near."] * 2, True, {}),
        (["The dog ___ near.", "The dog now ___."], False, {}),
    ],
)
def test_a_blank_that_is_always_read_at_another_position_is_that_position(texts, has_mask, same):
    indices = np.array([[text.count(" ", 0, text.index("_")), 1] for text in texts])
    sentences = Sentences(texts, ["blank", "subject"], indices, {"expected": ["is"] * 2})
    assert same_positions(Task(sentences, ["subject"]), has_mask) == same


def test_a_control_off_chance_is_reported(caplog):
    def check(*runs):
        return check_controls(probes(*runs))

    assert check(run(50, 100, 52), run(49, 100, 100, encoder="gpt")).at_chance.tolist() == [True] * 3
    assert caplog.text == ""
    failed = check(run(50, 100, 60), run(40, 100, 100, encoder="gpt"))
    assert failed.at_chance.tolist() == [True, False, False]
    assert "SANITY CHECK FAILED" in caplog.text and "verb 60.0%" in caplog.text


def test_chance_allows_for_unequal_labels():
    low, high = chance_range(np.array(["a"] * 700 + ["b"] * 300), 2)
    assert 24 < low < 30 and 70 < high < 76
    assert chance_range(np.array(["a"] * 100), 2) == (0, 100)
