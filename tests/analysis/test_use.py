"""The tables of behavior and effects, from planted values."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from neighborprobe.analysis.behavior_tables import behavior_by_condition, behavior_by_label, tabulate_behavior
from neighborprobe.analysis.intervals import effect_sample
from neighborprobe.analysis.intervention_tables import (
    estimate_share,
    judge_use,
    list_effects,
    tabulate_controls,
    tabulate_effects,
)
from neighborprobe.analysis.task import Task
from neighborprobe.config.interventions import METHODS, Interventions
from neighborprobe.reasons import Reason
from neighborprobe.storage.effects import Behavior, Control, Controls, Effects
from neighborprobe.storage.sentences import Sentences

WORDS = 20


@pytest.fixture(scope="module")
def task():
    """Each word is a pair. The first is for training, and half of the others are in each condition."""
    rows = [(word, label) for word in range(WORDS + 1) for label in ("one", "many")]
    columns = {
        "split": ["test" if word else "train" for word, _ in rows],
        "label": [label for _, label in rows],
        "target_lemma": [f"w{word}" for word, _ in rows],
        "pair": [str(word) for word, _ in rows],
        "condition": ["easy" if word % 2 else "hard" for word, _ in rows],
    }
    texts = [f"w{word}{label} near{word} ___" for word, label in rows]
    return Task(Sentences(texts, ["noun", "prep"], np.tile([0, 1], (len(rows), 1)), columns), ["noun"])


def agreement(labels, paired):
    """A task of test rows with these labels. Neighbours are a pair with one word, or else each row has its own."""
    words = [f"w{row // 2 if paired else row}" for row in range(len(labels))]
    columns = {
        "split": ["test"] * len(labels),
        "label": labels,
        "target_lemma": words,
        "pair": words if paired else [""] * len(labels),
        "expected": [{"one": "is", "many": "are"}[label] for label in labels],
        "foil": [{"one": "are", "many": "is"}[label] for label in labels],
    }
    texts = [f"{word}{label} near{word} ___" for word, label in zip(words, labels, strict=True)]
    return Task(Sentences(texts, ["noun"], np.zeros((len(labels), 1), dtype=int), columns), ["noun"])


def behavior_row(task, log_odds):
    return tabulate_behavior({"t": task}, {("t", "model"): Behavior(np.array(log_odds, dtype=np.float32))}).iloc[0]


def effects(method="whole", noun=4.0, prep=0.0, layer=1, **fields):
    effect = np.array([[noun * (1 + row % 3 / 10), prep] for row in range(2 * WORDS)], dtype=np.float32)
    return Effects(method, layer, ["noun", "prep"], np.full(2 * WORDS, 2, dtype=np.float32), effect, **fields)


def effects_table(task, records, log_odds=2, passed=True, encoder="model"):
    behavior = Behavior(np.resize(log_odds, len(task.sentences)).astype(np.float32))
    controls = [Controls([Control("other_word", 0, "prep", 0, 0, passed)])]
    return tabulate_effects("t", task, encoder, records, behavior, controls, Interventions())


def use_table(table):
    """The probes ran in layer 1 alone."""
    cells = table.query("layer == 1")[["task", "encoder", "layer", "position"]].drop_duplicates()
    return judge_use(cells.assign(classifier="linear", accuracy=90, above_chance=cells.position == "noun"), table)


def test_a_model_that_likes_one_answer_can_still_track_the_subject():
    singular = [4] * 39 + [-1]
    plural = [-5] * 3 + [-2] * 32 + [2] * 5
    task, log_odds = agreement(["one", "many"] * 40, paired=True), np.ravel([singular, plural], order="F")
    row = behavior_row(task, log_odds)
    assert row.ci_low < 50 < row.pair_ci_low and row.does_task and not row.note
    assert (row.pairs, row.pair_accuracy, row.label_accuracies) == (40, 100 * 37 / 40, "many 12.5; one 97.5")
    labels = behavior_by_label({"t": task}, {("t", "model"): Behavior(log_odds.astype(np.float32))})
    assert labels[["label", "sentences", "accuracy"]].values.tolist() == [["many", 40, 12.5], ["one", 40, 97.5]]


@pytest.mark.parametrize(
    ("labels", "paired", "log_odds", "reason"),
    [
        (["one", "many"] * 50, False, [1] * 73 + [-1] * 27, None),
        (["one"] * 36 + ["many"] * 6, False, [1] * 42, None),
        (["one"] * 20, False, [1] * 20, None),
        (["one", "many"] * 50, False, [1] * 52 + [-1] * 48, Reason.NEAR_CHANCE),
        (["one", "many"] * 50, False, [1] * 5 + [-1] * 95, Reason.NEAR_CHANCE),
        (["one", "many"] * 3 + ["one"], False, [1] * 6 + [-1], Reason.TOO_FEW_TO_TELL),
        (["one", "many"] * 2, True, [1] * 4, Reason.TOO_FEW_TO_TELL),
        (["one"] * 36 + ["many"] * 6, False, [1] * 36 + [-1] * 6, Reason.ONE_ANSWER),
        (["one", "many"] * 40, True, [3, -2.9] * 40, Reason.ONE_ANSWER),
        (["one", "many"] * 40, True, [3, -3] * 40, Reason.NEAR_CHANCE),
        (["one", "many"], True, [1, 1], Reason.TASK_WITHOUT_INTERVAL),
    ],
)
def test_a_model_that_is_not_shown_to_do_the_task_gets_the_true_reason(labels, paired, log_odds, reason):
    row = behavior_row(agreement(labels, paired), log_odds)
    assert row.does_task is pd.NA if reason is Reason.TASK_WITHOUT_INTERVAL else row.does_task == (reason is None)
    assert reason.is_in(row.note) if reason else not row.note


def test_behavior_counts_test_rows_by_condition_and_drops_none_silently(task, caplog):
    log_odds = np.where(task.sentences.column("condition") == "easy", 3, -1).astype(np.float32)
    log_odds[[0, 1, 4, 5]] = 9, 9, np.nan, np.nan
    records = {("t", "model"): Behavior(log_odds, ["Two rows have long answers."])}
    records["t", "glove"] = Behavior(np.full_like(log_odds, np.nan), ["It has no output head."])
    table, by_condition = tabulate_behavior({"t": task}, records), behavior_by_condition({"t": task}, records)
    model, glove = table.itertuples()
    assert (model.sentences, model.unscored, model.accuracy) == (38, 2, pytest.approx(100 * 20 / 38))
    assert 20 < model.ci_low < model.accuracy < model.ci_high < 85 and "long answers" in model.note
    assert glove.sentences == 0 and np.isnan(glove.accuracy) and "no output head" in glove.note
    rows = by_condition[by_condition.encoder == "model"]
    assert rows[["condition", "sentences", "accuracy"]].values.tolist() == [["easy", 20, 100], ["hard", 18, 0]]
    assert "t, model: Two rows" in caplog.text


def test_a_cell_has_its_mean_effect_or_the_reason_for_none(task):
    notes = [Reason.NO_CONTRAST.note(method="whole", position=name, layer=1) for name in ("prep", "prep2")]
    record = effects(prep=np.nan, notes=notes)
    noun, prep = effects_table(task, [record]).itertuples()
    assert noun.ci_low < noun.effect == pytest.approx(4.39) and noun.effect < noun.ci_high
    assert (noun.sentences, noun.flipped, noun.accuracy_before, noun.accuracy_after) == (40, 100, 100, 0)
    assert prep.sentences == 0 and np.isnan(prep.effect) and prep.note == notes[0]
    each = list_effects(task.sentences, [record]).query("position == 'noun'")
    assert each.effect.mean() == pytest.approx(noun.effect) and each.sentence.iloc[0] == task.sentences.texts[2]


def test_a_failed_control_is_loud(caplog):
    rows = [Control("other_word", 0, "prep", 0, 0, True), Control("before_target", 3, "det", 0, 1.5, False)]
    assert tabulate_controls("t", "model", [Controls(rows[:1])]).passed.all() and not caplog.text
    assert tabulate_controls("t", "model", [Controls(rows)]).passed.tolist() == [True, False]
    assert "CONTROL FAILED for t, model: `before_target`" in caplog.text


def test_a_control_that_did_not_run_neither_holds_nor_fails(task, caplog):
    table = tabulate_controls("t", "model", [Controls([Control("other_word", 0, "", note="No row.")])])
    assert table.passed.isna().all() and table.note[0] == "No row." and not caplog.text
    assert effects_table(task, [effects()], passed=None).verdict.tolist() == ["used", "unused"]


@pytest.mark.parametrize(
    ("mean", "spread", "verdict"),
    [
        (4, 1, "used"),
        (0.5, 0.1, "used"),
        (0, 0.1, "unused"),
        (0.3, 0.05, "unused"),  # clearly there, and clearly small
        (0.35, 0.3, "undecided"),  # clearly there, and perhaps not small
        (3.5, 15, "undecided"),
        (0, 3, "undecided"),
        (-2, 0.1, "undecided"),
    ],
)
def test_the_verdict_sets_the_interval_beside_a_tenth_of_a_full_effect(task, mean, spread, verdict):
    """A full swap is 4 here, and a full erasure 2."""
    records = [effects("whole"), effects("das"), effects("erase")]
    for record, scale in zip(records, [1, 1, 0.5], strict=True):
        record.effect[:, 0] = scale * np.resize(np.repeat([mean + spread, mean - spread], 2), 2 * WORDS)
    table = effects_table(task, records)
    rows = table[table.position == "noun"]
    assert rows.verdict.tolist() == [verdict] * 3 and rows.share.tolist() == pytest.approx([25 * mean] * 3, abs=1e-3)
    used = use_table(table).used[0]
    assert used is pd.NA if verdict == "undecided" else used == (verdict == "used")


def test_only_the_structure_says_that_a_cell_cannot_matter(task):
    record = effects(noun=0, prep=0, can_matter=np.tile([True, False], (2 * WORDS, 1)), same_as={"prep": "noun"})
    table = use_table(effects_table(task, [record]))
    assert table.verdict.tolist() == ["unused", "cannot_matter"] and table.used.tolist() == [False, pd.NA]
    assert table.same_as[1] == "noun"


@pytest.mark.parametrize(
    ("options", "reason"), [({"log_odds": [3, -1, -1, -1]}, "below chance"), ({"passed": False}, "control failed")]
)
def test_no_verdict_for_a_model_at_chance_or_after_a_failed_control(task, options, reason):
    table = use_table(effects_table(task, [effects()], **options))
    assert table.verdict.tolist() == ["undecided"] * 2 and table.used.isna().all() and reason in table.note[0]


def test_the_interval_of_a_share_holds_and_allows_for_its_denominator():
    task, rng = agreement(["one", "many"] * WORDS, paired=True), np.random.default_rng(0)
    sample_of = partial(effect_sample, task, seed=0)
    limits = []
    for _ in range(200):
        full, effect = (np.repeat(rng.normal(mean, sd, WORDS), 2) for mean, sd in [(4, 2), (2, 0.1)])
        limits.append(estimate_share(effect, full, sample_of)[1:3])
    low, high = np.array(limits).T
    # The effect's own margins, over the full effect, would give a width of 0.02. Student's t gives 0.24.
    assert np.mean((low < 0.5) & (high > 0.5)) >= 0.92 and np.median(high - low) < 0.32
    assert estimate_share(full / 2, full, sample_of)[:3] == pytest.approx((0.5, 0.5, 0.5))
    unsure = estimate_share(effect, full - full.mean() + 0.1, sample_of)
    assert np.isnan([unsure.low, unsure.high]).all() and Reason.NO_FULL_EFFECT.is_in(unsure.note)


def test_a_layer_without_probes_has_its_verdict_too(task):
    table = use_table(effects_table(task, [effects(layer=0), effects(layer=1)]))
    assert table.verdict.tolist() == ["used", "unused"] * 2 and table.readable.tolist() == [pd.NA, pd.NA, True, False]


@pytest.mark.parametrize("methods", [["random"], ["das", "das_control"]])
def test_neither_a_control_nor_das_decides(task, methods):
    table = use_table(effects_table(task, map(effects, methods)))
    assert table.verdict.tolist() == ["undecided"] * 2 and "needs one of these methods" in table.note[0]


@pytest.mark.parametrize(
    ("methods", "deciding"),
    [
        (["erase", "probe", "mean", "whole"], "whole"),
        (["erase", "probe", "mean"], "mean"),
        (["new", "erase", "probe"], "probe"),
        (["new", "erase"], "erase"),
        (["random", "new"], "new"),
    ],
)
def test_the_method_that_has_precedence_decides(task, monkeypatch, methods, deciding):
    monkeypatch.setitem(METHODS, "new", METHODS["whole"]._replace(precedence=5))
    table = use_table(effects_table(task, map(effects, methods)))
    assert table.method.tolist() == [deciding] * 2 and table.used.tolist() == [True, False]


def test_where_a_method_is_not_defined_the_next_decides(task):
    paired = effects_table(task, [effects(), effects("erase")])
    unpaired = effects_table(task, [effects(noun=np.nan, prep=np.nan), effects("erase")], encoder="other")
    table = use_table(pd.concat([paired, unpaired]))
    assert table.method.tolist() == ["whole"] * 2 + ["erase"] * 2 and table.used.tolist() == [True, False] * 2
