"""The tables of behavior and effects, from planted values."""

import numpy as np
import pandas as pd
import pytest

from neighborprobe.analysis.intervention_tables import (
    behavior_by_condition,
    judge_use,
    list_effects,
    tabulate_behavior,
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


def effects(method="whole", noun=4.0, prep=0.0, layer=1, notes=()):
    effect = np.array([[noun * (1 + row % 3 / 10), prep] for row in range(2 * WORDS)], dtype=np.float32)
    return Effects(method, layer, ["noun", "prep"], np.full(2 * WORDS, 2, dtype=np.float32), effect, notes=list(notes))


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
    noun, prep = tabulate_effects("t", task, "model", [record]).itertuples()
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


def checked(passed, encoder="model"):
    return tabulate_controls("t", encoder, [Controls([Control("other_word", 0, "prep", 0, 0, passed)])])


@pytest.mark.parametrize(
    ("notes", "controls", "reason"),
    [
        ([Reason.NEAR_CHANCE.note(share=0.5, sentences=40, by_label="")], (True,), "below chance"),
        ([], (False,), "control failed"),
        ([], (False, "another"), None),
    ],
)
def test_no_verdict_for_a_model_at_chance_or_after_a_failed_control(task, notes, controls, reason):
    table = tabulate_effects("t", task, "model", [effects(notes=notes)])
    summary = table[["task", "encoder", "layer", "position"]].assign(classifier="linear", accuracy=90, word_ci_low=70)
    verdicts = judge_use(summary, table, checked(*controls), {"t": task}, Interventions())
    assert verdicts.used.tolist() == ([pd.NA] * 2 if reason else [True, False])
    assert reason in verdicts.note[0] if reason else verdicts.note.isna().all()


def test_used_needs_a_real_share_of_the_preference_and_controls_never_decide(task):
    records = [effects(prep=0.3), effects(noun=-4, prep=np.nan, layer=2), effects("random", prep=4)]
    table = tabulate_effects("t", task, "model", records)
    cells = table[table.method == "whole"][["task", "encoder", "layer", "position"]]
    summary = cells.assign(classifier="linear", accuracy=90, word_ci_low=[70, 70, 45, np.nan])
    verdicts = judge_use(summary, table, checked(True), {"t": task}, Interventions())
    assert verdicts.share[1] == pytest.approx(7.5)
    assert verdicts.readable.tolist() == [True, True, False, pd.NA]
    assert verdicts.used.tolist() == [True, False, False, pd.NA]
    assert (
        judge_use(summary, table[table.method == "random"], checked(True), {"t": task}, Interventions())
        .used.isna()
        .all()
    )


def test_das_gives_no_verdict(task):
    table = tabulate_effects("t", task, "model", [effects("das", noun=5), effects("das_control", noun=6)])
    cells = table[table.method == "das"][["task", "encoder", "layer", "position"]]
    summary = cells.assign(classifier="linear", accuracy=90, word_ci_low=70)
    verdicts = judge_use(summary, table, checked(True), {"t": task}, Interventions())
    assert verdicts.used.isna().all() and "needs one of these methods" in verdicts.note[0]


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
    table = tabulate_effects("t", task, "model", map(effects, methods))
    cells = table[table.method == deciding][["task", "encoder", "layer", "position"]]
    summary = cells.assign(classifier="linear", accuracy=90, word_ci_low=70)
    verdicts = judge_use(summary, table, checked(True), {"t": task}, Interventions())
    assert verdicts.method.tolist() == [deciding] * 2 and verdicts.used.tolist() == [True, False]
