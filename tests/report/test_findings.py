"""The findings and the methods say what was planted, and no more."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from studies import SWAPS, Planted, dataset, make_runs, make_task, model

from neighborprobe.analysis.task import Task
from neighborprobe.config.interventions import Interventions
from neighborprobe.report.methods import describe_methods
from neighborprobe.report.model_findings import answer_positions
from neighborprobe.report.tables import TableFormatter
from neighborprobe.report.tasks import examples
from neighborprobe.report.wording import points
from neighborprobe.storage.sentences import Sentences


def found(study):
    return json.loads(study.write().with_name("findings.json").read_text(encoding="utf-8"))


def one_task(folder, wrong_words, encoder="bert", task=None, **settings):
    task = task or make_task(80)
    return Planted(folder, {"t": task}, make_runs("t", task, encoder, wrong_words), **settings)


def methods(study):
    return " ".join(describe_methods(study.results))


def interval(study, position, columns="word_ci"):
    row = study.tables["summary"].query("position == @position").iloc[-1]
    return f"({row[f'{columns}_low']:.0f} to {row[f'{columns}_high']:.0f})"


def test_a_claim_goes_by_the_interval_over_words(tmp_path):
    # All runs score 65% at the verb, so the interval over runs is above chance.
    study = one_task(tmp_path, (3, 0, 7))
    assert found(study)["findings"] == [
        f"t, bert, layer 0: accuracy is above chance (50%) at 1 of 2 other words, with 85% {interval(study, 'det')} at "
        "'det'. That is not shown at 'verb'. At the target, 'subject', accuracy is 100% (86 to 100)."
    ]


def test_the_file_of_findings_has_a_version_and_the_checks(tmp_path):
    content = found(one_task(tmp_path, (None, 0, None), "glove"))
    assert content["format_version"] == 1 and "95% intervals over test words" in content["note"]
    assert content["checks"][0] == {"state": "passed", "text": "Sanity check: all 2 control cells are at chance."}
    assert "the other words cannot see the target" in content["findings"][0]


def test_the_checks_say_why_there_is_no_sanity_check(tmp_path):
    (sanity, _) = found(one_task(tmp_path, (0, 0, 0)))["checks"]
    assert sanity["text"].startswith("Sanity check: not run, because every encoder sees the whole sentence")


def test_a_failed_check_travels_with_the_finding(tmp_path):
    content = found(one_task(tmp_path, (0, 0, 0), "gpt"))
    assert content["findings"][0].endswith("t failed the sanity check, so its accuracies are no evidence of context.")
    assert content["checks"][0]["state"] == "failed"


def test_nothing_is_claimed_without_an_interval_or_against_the_corrected_test(tmp_path):
    study = one_task(tmp_path, (0, 0, 0), analysis={"chance_test": True})
    study.tables["chance"]["above_chance"] = [False, True, True]
    assert "at 1 of 2 other words, with 100% (86 to 100) at 'verb'" in found(study)["findings"][0]
    (finding,) = found(one_task(tmp_path / "other", (0, 0, 0), analysis={"word_intervals": False}))["findings"]
    assert "is not judged against chance" in finding and "above" not in finding


def test_the_headline_is_of_the_deepest_layer_and_not_of_the_best(tmp_path):
    task = make_task(80)
    runs = [*make_runs("t", task, "bert", (9, 0, 8), layer=10), *make_runs("t", task, "bert", (5, 0, 2), layer=9)]
    headline, by_layer = found(Planted(tmp_path, {"t": task}, runs))["findings"]
    assert headline.startswith("t, bert, layer 10: accuracy is not shown to be above chance (50%) at any of the 2")
    assert "peaks with 90%" in by_layer and "at 'verb' in layer 9" in by_layer


def test_real_text_goes_by_the_gain(tmp_path):
    task = make_task(80, real_text=True)
    runs = [*make_runs("t", task, "bert", (0, 0, 2)), *make_runs("t", task, "bert+static", (0, 0, 12))]
    study = Planted(tmp_path, {"t": task}, runs + make_runs("t", task, "glove", (0, 0, 0)))
    gain = study.tables["summary"].iloc[2]
    contextual, static = found(study)["findings"]
    assert (
        f"the gain over the context-free baseline is above zero at 1 of 2 other words, with +50 points "
        f"({gain.gain_ci_low:.0f} to {gain.gain_ci_high:.0f}) at 'verb'. That is not shown at 'det'."
    ) in contextual
    assert "only what the words' own forms give away" in static and "above" not in contextual.split("zero")[1] + static


def test_many_tasks_are_summed_up_without_those_that_failed(tmp_path):
    task, names = make_task(80), [f"t{n}" for n in range(6)]
    wrong = [(0, 0, 0), (None, 0, 1), (None, 0, 3), (None, 0, 9), (None, 0, 2), (None, 0, 2)]
    runs = [run for name, own in zip(names, wrong, strict=True) for run in make_runs(name, task, "gpt", own)]
    summed, left_out = found(Planted(tmp_path, dict.fromkeys(names, task), runs))["findings"]
    assert summed.startswith(
        "gpt, layer 0, over 5 tasks: accuracy is above chance (50%) at 4 of 5 other words that can"
    )
    assert "at 'verb' in t2 to 95%" in summed and left_out.endswith("failed a check: t0.")


@pytest.mark.parametrize(
    ("p_holm", "low", "said"),
    [
        (0.01, 20, "the first is lower in the one comparison."),
        (0.06, 20, "no difference is shown in the one comparison."),
        (0.01, -5, "Its interval includes zero, so take it as weak evidence."),
    ],
)
def test_a_comparison_goes_by_the_corrected_p(tmp_path, p_holm, low, said):
    study = one_task(tmp_path, (0, 0, 10), analysis={"comparisons": [{"position": ["verb", "det"]}]})
    table = study.tables["comparisons"]
    study.tables["comparisons"] = table.assign(p=0.001, p_holm=p_holm, word_ci_low=-70, word_ci_high=-low)
    finding = found(study)["findings"][1]
    assert finding.startswith("Position 'verb' minus 'det', in probe accuracy") and said in finding
    assert f"is -50 points (-70 to {-low})" in finding and ("weak" in finding) == (low < 0)


@pytest.mark.parametrize("control_holds", [True, False])
def test_behavior_and_use(tmp_path, control_holds):
    task, broken = make_task(80, predicts=True), [] if control_holds else ["t"]
    study = one_task(tmp_path, (0, 0, 0), task=task, broken=broken, interventions=SWAPS)
    _, behavior, use = found(study)["findings"]
    scored, swap = study.tables["behavior"].iloc[0], study.tables["interventions"].iloc[1]
    assert behavior.startswith(f"t: bert prefers the expected word in 90% ({scored.ci_low:.0f} to ")
    assert ("shown to use 1 of 3 cells" if control_holds else "use cannot be judged") in use
    assert ("do not trust these effects" in use) != control_holds
    assert f"at the target is {swap.effect:.2f} log-odds ({swap.ci_low:.2f} to {swap.ci_high:.2f})" in use


def test_another_score_goes_by_its_own_name_and_gives_no_share_or_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(Interventions, "score", "probability_difference")
    study = one_task(tmp_path, (0, 0, 0), task=make_task(80, predicts=True), interventions=SWAPS)
    *_, use = found(study)["findings"]
    assert "use cannot be judged" in use and "probability difference (" in use and "log-odds" not in use
    assert "mean fall in probability difference" in methods(study) and "of a full one" not in methods(study)
    verdicts = study.tables["use"]
    assert verdicts.effect.notna().all() and verdicts.share.isna().all() and verdicts.used.isna().all()
    shown = TableFormatter(study.results).format("interventions", study.results.tables["interventions"])
    assert not any("log-odds" in column.heading + column.meaning for column in shown.columns)


def with_models(folder, names, encoders, wrong_words=None, **settings):
    """Each model uses the subject alone, and a control fails in the task 'broken'."""
    task, wrong_words = make_task(80, predicts=True), wrong_words or {}
    runs = [
        run
        for name in names
        for encoder in encoders
        for run in make_runs(name, task, encoder, wrong_words.get(encoder, (0, 0, 0)))
    ]
    return Planted(folder, dict.fromkeys(names, task), runs, broken=["broken"], interventions=SWAPS, **settings)


def with_series(folder, encoders, wrong_words=None):
    members = {label: {"revision": label} for label in ("step900", "step0", "step80")}
    series = model(title="Mine", series={"axis": "step", "members": members})
    return with_models(folder, ["t"], encoders, wrong_words, encoder_definitions={"m": series})


def test_behavior_and_use_of_many_tasks_are_summed_up(tmp_path):
    study = with_models(tmp_path, ["a", "b", "c", "d", "broken"], ["bert"])
    study.tables["behavior"].loc[1, ["accuracy", "ci_low", "ci_high"]] = 60, 40, 75
    _, behavior, use = found(study)["findings"]
    assert "in 4 of 5 tasks, from 60% (40 to 75) in b to 90%" in behavior and behavior.endswith("not shown in b.")
    assert "over 4 tasks: the model is shown to use 4 of 12 cells" in use and use.endswith("a verdict: broken.")
    assert "4 of 4 at the target and 0 of 8 at other words" in use
    assert study.write().read_text().count("The largest effect at the target") == 5


@pytest.mark.parametrize(
    ("context", "text", "last", "answering"),
    [
        ("both", "The key that fell ___.", 4, {"last"}),
        ("both", "The key that fell ___ here.", 3, set()),
        ("left", "The key that fell ___ here.", 3, {"last"}),
        ("left", "The key that fell", 3, {"last"}),
        ("left", "The key that fell, ___ here.", 3, set()),
        ("left", "The key that fell ___ here.", 2, set()),
    ],
)
def test_where_the_answer_is_read(context, text, last, answering):
    columns = {"split": ["train", "test"], "label": ["a"] * 2, "target_lemma": ["x", "y"], "expected": ["is"] * 2}
    task = Task(Sentences([text] * 2, ["subject", "last"], np.array([[1, last]] * 2), columns), ["subject"])
    assert answer_positions(task, context) == answering


def test_the_answer_itself_is_not_counted_as_a_neighbor(tmp_path):
    task = make_task(80, predicts=True)
    task.sentences.texts[:] = [text.replace("today", "___") for text in task.sentences.texts]
    use = found(one_task(tmp_path, (None, 0, 0), "gpt", task, interventions=SWAPS))["findings"][-1]
    assert "1 of 1 at the target and 0 of 1 where the answer is read." in use
    assert re.search(r"at other words is [^,]*, at 'det'", use) and "'verb'" not in use


def test_a_series_opens_with_its_two_ends(tmp_path):
    wrong_words = {"m@step0": (None, 0, 9), "m@step900": (2, 0, 1)}
    study = with_series(tmp_path, ["m@step900", "m@step0", "m@step80", "bert"], wrong_words)
    study.tables["use"].loc[study.tables["use"].encoder == "m@step0", "used"] = pd.NA
    series, *others = found(study)["findings"]
    assert series.startswith(
        "t, Mine by step, from 'step0' to 'step900' (3 members). In 'step0', layer 0, accuracy is shown to be above "
        "chance at none of 2 other words, and reaches 55%"
    )
    assert "In 'step900', layer 0, accuracy is shown to be above chance at both other words, and reaches 95%" in series
    assert "Use cannot be judged for 'step0', and is shown in 1 of 3 readable cells for 'step900'." in series
    assert len(others) == 3 and all("bert" in each and "Mine" not in each for each in others)
    assert "t, Mine step80, layer 0: accuracy" in study.write().read_text()


def test_a_member_that_is_selected_alone_is_an_encoder_like_any_other(tmp_path):
    findings = found(with_series(tmp_path, ["m@step0"]))["findings"]
    assert findings[0].startswith("t, Mine step0, layer 0: accuracy") and "Mine by step" not in str(findings)


def test_members_with_the_same_weights_are_named_before_any_number(tmp_path):
    study = with_series(tmp_path, ["m@step900", "m@step0", "m@step80"])
    assert "same weights" not in str(found(study))
    study.tables["members"]["weights"] = ["a", "b", "a"]
    assert "(3 members). 'step80' and 'step900' have the same weights. In 'step0'" in found(study)["findings"][0]


def test_a_peak_names_its_ties(tmp_path):
    task = make_task(80)
    runs = [run for layer in (1, 2) for run in make_runs("t", task, "bert", (9, 0, 0), layer=layer)]
    assert "in layer 1, and is as high in 1 more cell." in found(Planted(tmp_path, {"t": task}, runs))["findings"][1]


@pytest.mark.parametrize(
    ("whitening", "steps", "hidden", "is_said"),
    [(0.25, 9, [1024], False), (0, 0, [1024], False), (0, 9, [], False), (0, 9, [1024], True)],
)
def test_the_methods_name_the_gentler_recipe_only_if_a_cell_took_it(tmp_path, whitening, steps, hidden, is_said):
    task = make_task()
    runs = make_runs("t", task, "bert", (0, 0, 0))
    for run in runs:
        run["settings"] |= {"schedule": "adaptive", "hidden": hidden}
        run |= {"whitening": {"verb": whitening}, "steps": {"verb": steps}}
    assert ("held-out" in methods(Planted(tmp_path, {"t": task}, runs))) == is_said


def test_a_study_of_behavior_alone(tmp_path):
    table = make_task(80, predicts=True).sentences
    no_targets = dict.fromkeys(("target_lemma", "target_group"), [""] * len(table))
    unprobed = Sentences(table.texts, [], table.indices[:, :0], table.columns | no_targets)
    study = Planted(tmp_path, {"pairs": Task(unprobed, [])}, [])
    (finding,) = found(study)["findings"]
    assert "prefers the expected word in 90%" in finding and "intervals are not over words" in finding
    assert "probes with" not in (page := study.write().read_text()) and "the behavior of bert" in page


def test_a_label_cannot_command_a_terminal(tmp_path):
    study = one_task(tmp_path, (0, 0, 0), datasets={"t": dataset(make_task(), feature="num\x1b[2J\nber")})
    assert "accuracy for 'num [2J ber'" in found(study)["findings"][0]


@pytest.mark.parametrize(
    ("value", "sentences", "text"),
    [
        *((91.045, 67, "91"), (91.045, 1000, "91.0"), (99.96, 1000, "99.96"), (99.6, 67, "99.6"), (100, 67, "100")),
        *((0.3, 67, "0.3"), (-0.0001, 67, "0"), (np.nan, 67, ""), (np.float64(0.05), 1000, "0.1")),
    ],
)
def test_rounding_never_reaches_zero_or_the_ceiling(value, sentences, text):
    assert points(value, sentences) == text


def test_the_methods_name_identity_tasks_and_analyses_only_if_they_ran(tmp_path):
    feature, identity = make_task(), make_task(40)
    identity.sentences.columns["target_lemma"] = identity.sentences.columns["label"]
    runs = [*make_runs("subject_number", feature, "bert", (0, 0, 0)), *make_runs("who", identity, "bert", (0, 0, 0))]
    plain = methods(Planted(tmp_path / "plain", {"subject_number": feature}, runs[:2]))
    assert not any(word in plain for word in ("identity", "contexts", "Holm", "baseline", "log-odds", "gain", "folds"))
    tasks = {"subject_number": feature, "who": identity}
    text = methods(Planted(tmp_path / "both", tasks, runs, analysis={"chance_test": True}))
    assert "(test contexts in who)" in text and "Holm" in text and "No test lemma of subject_number was" in text
    assert "For subject_number there were 80 training and 67 test sentences, generated from" in text
    assert "For who there were 80 training and 40 test sentences, read from planted.csv." in text


def test_examples_mark_shared_and_missing_words():
    columns = {"split": ["train", "test"], "label": ["a", "a"], "target_lemma": ["x", "y"]}
    columns |= {"prep_span": ["0:2"] * 2, "det_span": ["0:2"] * 2, "noun_span": ["3:7"] * 2}
    table = Sentences(["du pain."] * 2, ["noun", "prep", "det", "after"], np.array([[1, 0, 0, -1]] * 2), columns)
    (example,) = examples(Task(table, ["noun"]))
    assert [tuple(each) for each in example.parts if each.text] == [
        ("du", ["det", "prep"]),
        (" ", []),
        ("pain", ["noun"]),
        (".", []),
    ]


def test_a_table_of_an_extension_is_shown_as_it_is(tmp_path):
    table = pd.DataFrame({"task": ["t"], "mean_confidence": [0.125], "most": [1.5], "p_value": [1e-5]})
    shown = TableFormatter(one_task(tmp_path, (0, 0, 0)).results).format("confidence", table)
    assert [column.heading for column in shown.columns] == ["task", "mean confidence", "most", "p value"]
    assert list(shown.lines[0].cells) == ["t", "0.125", "1.500", "1e-05"]


def test_a_name_that_looks_like_a_number_stays_as_it_is(tmp_path):
    task, analysis = make_task(80, conditions=["007", "1.50"]), {"comparisons": [{"condition": ["007", "1.50"]}]}
    findings = found(one_task(tmp_path, (0, 0, 0), task=task, analysis=analysis))["findings"]
    assert findings[1].startswith("Condition '007' minus '1.50', in probe accuracy")
