"""The findings and the methods say what was planted, and no more."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from studies import Planted, add_model, make_runs, make_task

from neighborprobe.analysis.comparisons import tabulate_comparisons
from neighborprobe.analysis.inference import Evidence
from neighborprobe.analysis.units import Task
from neighborprobe.formats.sentences import Sentences
from neighborprobe.report import tasks
from neighborprobe.report.methods import write_methods
from neighborprobe.report.study import Design, Study
from neighborprobe.report.wording import points


def found(study):
    return json.loads(study.write().with_suffix(".json").read_text(encoding="utf-8"))


def one_task(folder, wrong_words, encoder="bert", **task):
    tasks = {"t": make_task(**{"test": 80} | task)}
    return Planted(folder, tasks, make_runs("t", tasks["t"], encoder, wrong_words))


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


def test_a_failed_check_travels_with_the_finding(tmp_path):
    content = found(one_task(tmp_path, (0, 0, 0), "gpt"))
    assert content["findings"][0].endswith("t failed the sanity check, so its accuracies are no evidence of context.")
    assert content["checks"][0]["state"] == "failed"


def test_nothing_is_claimed_without_an_interval_or_against_the_corrected_test(tmp_path):
    study = one_task(tmp_path, (0, 0, 0))
    study.tables["chance"] = study.evidence.test_against_chance().assign(above_chance=[False, True, True])
    assert "at 1 of 2 other words, with 100% (86 to 100) at 'verb'" in found(study)["findings"][0]
    study.tables["summary"] = study.evidence.summary(word_intervals=False)
    (finding,) = found(study)["findings"]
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
    study = Planted(
        tmp_path, {"t": task}, runs + make_runs("t", task, "glove", (0, 0, 0)), {"t": {"bert": "bert+static"}}
    )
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
    study = one_task(tmp_path, (0, 0, 10))
    table = tabulate_comparisons(study.evidence, [{"position": ["verb", "det"]}])
    study.tables["comparisons"] = table.assign(p=0.001, p_holm=p_holm, word_ci_low=-70, word_ci_high=-low)
    finding = found(study)["findings"][1]
    assert finding.startswith("Position 'verb' minus 'det', in probe accuracy") and said in finding
    assert f"is -50 points (-70 to {-low})" in finding and ("weak" in finding) == (low < 0)


@pytest.mark.parametrize("control_holds", [True, False])
def test_behavior_and_use(tmp_path, control_holds):
    study = one_task(tmp_path, (0, 0, 0), predicts=True)
    add_model(study, "t", layer=0, control_holds=control_holds)
    _, behavior, use = found(study)["findings"]
    scored, swap = study.tables["behavior"].iloc[0], study.tables["interventions"].iloc[1]
    assert behavior.startswith(f"t: bert prefers the expected word in 90% ({scored.ci_low:.0f} to ")
    assert ("shown to use 1 of 3 cells" if control_holds else "use cannot be judged") in use
    assert ("do not trust these effects" in use) != control_holds
    assert f"at the target is {swap.effect:.2f} log-odds ({swap.ci_low:.2f} to {swap.ci_high:.2f})" in use


def with_models(folder, names, encoders, wrong_words=None):
    """Each model uses the subject alone, and a control fails in the task 'broken'."""
    own, wrong_words = dict.fromkeys(names, make_task(80, predicts=True)), wrong_words or {}
    runs = [
        run | {"encoder": encoder}
        for name in names
        for encoder in encoders
        for run in make_runs(name, own[name], "bert", wrong_words.get(encoder, (0, 0, 0)))
    ]
    study, parts = Planted(folder, own, runs), []
    for name in names:
        for encoder in encoders:
            add_model(study, name, encoder, layer=0, control_holds=name != "broken")
            parts.append(dict(study.tables))
    for table in ("behavior", "behavior_conditions", "interventions", "intervention_controls", "use"):
        study.tables[table] = pd.concat([part[table] for part in parts], ignore_index=True)
    return study


def test_behavior_and_use_of_many_tasks_are_summed_up(tmp_path):
    study = with_models(tmp_path, ["a", "b", "c", "d", "broken"], ["bert"])
    study.tables["behavior"].loc[1, ["accuracy", "ci_low", "ci_high"]] = 60, 40, 75
    _, behavior, use = found(study)["findings"]
    assert "in 4 of 5 tasks, from 60% (40 to 75) in b to 90%" in behavior and behavior.endswith("not shown in b.")
    assert "over 4 tasks: the model is shown to use 4 of 12 cells" in use and use.endswith("a verdict: broken.")
    assert "4 of 4 at the target and 0 of 8 at other words" in use
    assert study.write().read_text().count("The largest effect at the target") == 5


@pytest.mark.parametrize(
    ("encoder", "text", "last", "answering"),
    [
        ("bert", "The key that fell ___.", 4, {"last"}),
        ("bert", "The key that fell ___ here.", 3, set()),
        ("gpt", "The key that fell ___ here.", 3, {"last"}),
        ("gpt", "The key that fell", 3, {"last"}),
        ("gpt", "The key that fell, ___ here.", 3, set()),
        ("gpt", "The key that fell ___ here.", 2, set()),
    ],
)
def test_where_the_answer_is_read(encoder, text, last, answering):
    columns = {"split": ["train", "test"], "label": ["a"] * 2, "target_lemma": ["x", "y"], "expected": ["is"] * 2}
    task = Task(Sentences([text] * 2, ["subject", "last"], np.array([[1, last]] * 2), columns), ["subject"])
    study = Study(Evidence([], {"t": task}), {})
    study.contexts = {"bert": "both", "gpt": "left"}
    assert study.answering("t", encoder) == answering


def test_the_answer_itself_is_not_counted_as_a_neighbor(tmp_path):
    study = one_task(tmp_path, (None, 0, 0), "gpt", predicts=True)
    texts = study.tasks["t"].sentences.texts
    texts[:] = [text.replace("today", "___") for text in texts]
    add_model(study, "t", "gpt", layer=0)
    use = found(study)["findings"][-1]
    assert "1 of 1 at the target and 0 of 1 where the answer is read." in use
    assert re.search(r"at other words is [^,]*, at 'det'", use) and "'verb'" not in use


def test_a_series_opens_with_its_two_ends(tmp_path):
    members = {f"m@{label}": label for label in ("step900", "step0", "step80")}
    wrong_words = {"m@step0": (None, 0, 9), "m@step900": (2, 0, 1)}
    study = with_models(tmp_path, ["t"], [*members, "bert"], wrong_words)
    study.design["series"] = [{"name": "m", "title": "Mine", "axis": "step", "members": members}]
    study.tables["use"].loc[study.tables["use"].encoder == "m@step0", "used"] = pd.NA
    series, *others = found(study)["findings"]
    assert series.startswith(
        "t, Mine by step, from 'step0' to 'step900' (3 members). In 'step0', layer 0, accuracy is shown to be above "
        "chance at none of 2 other words, and reaches 55%"
    )
    assert "In 'step900', layer 0, accuracy is shown to be above chance at both other words, and reaches 95%" in series
    assert "Use cannot be judged for 'step0', and is shown in 1 of 3 readable cells for 'step900'." in series
    assert len(others) == 3 and all("bert" in each and "m@" not in each for each in others)
    assert "t, m@step80, layer 0: accuracy" in study.write().read_text()
    study.design["series"][0]["members"] = {"m@step0": "step0"}
    assert "Mine" not in str(found(study))


def test_a_peak_names_its_ties(tmp_path):
    task = make_task(80)
    runs = [run for layer in (1, 2) for run in make_runs("t", task, "bert", (9, 0, 0), layer=layer)]
    assert "in layer 1, and is as high in 1 more cell." in found(Planted(tmp_path, {"t": task}, runs))["findings"][1]


@pytest.mark.parametrize(
    ("whitening", "steps", "hidden", "is_said"),
    [(0.25, 9, [1024], False), (0, 0, [1024], False), (0, 9, [], False), (0, 9, [1024], True)],
)
def test_the_methods_name_the_gentler_recipe_only_if_a_cell_took_it(whitening, steps, hidden, is_said):
    task = make_task()
    runs = make_runs("t", task, "bert", (0, 0, 0))
    for run in runs:
        run["settings"] |= {"schedule": "adaptive", "hidden": hidden}
        run |= {"whitening": {"verb": whitening}, "steps": {"verb": steps}}
    assert ("held-out" in write_methods(Evidence(runs, {"t": task}), [], 7, True)) == is_said


def test_a_study_of_behavior_alone(tmp_path):
    table = make_task(80, predicts=True).sentences
    unprobed = Sentences(table.texts, [], table.indices[:, :0], table.columns | {"target_lemma": [""] * len(table)})
    study = Planted(tmp_path, {"pairs": Task(unprobed, [])}, [])
    add_model(study, "pairs")
    (finding,) = found(study)["findings"]
    assert "prefers the expected word in 90%" in finding and "intervals are not over words" in finding
    assert "probes with" not in (page := study.write().read_text()) and "the behavior of bert" in page


def test_a_label_cannot_command_a_terminal(tmp_path):
    study = one_task(tmp_path, (0, 0, 0))
    study.design["features"] = {"t": "num\x1b[2J\nber"}
    assert "accuracy for 'num [2J ber'" in found(study)["findings"][0]


@pytest.mark.parametrize(
    ("value", "sentences", "text"),
    [
        *((91.045, 67, "91"), (91.045, 1000, "91.0"), (99.96, 1000, "99.96"), (99.6, 67, "99.6"), (100, 67, "100")),
        *((0.3, 67, "0.3"), (-0.0001, 67, "0"), (np.nan, 67, "")),
    ],
)
def test_rounding_never_reaches_zero_or_the_ceiling(value, sentences, text):
    assert points(value, sentences) == text


def test_the_methods_name_identity_tasks_and_analyses_only_if_they_ran():
    feature, identity = make_task(), make_task(40)
    identity.sentences.columns["target_lemma"] = identity.sentences.columns["label"]
    runs = [*make_runs("number", feature, "bert", (0, 0, 0)), *make_runs("who", identity, "bert", (0, 0, 0))]
    plain = write_methods(Evidence(runs[:2], {"number": feature}), ["number"], 7, True)
    assert not any(word in plain for word in ("identity", "contexts", "Holm", "baseline", "log-odds", "gain", "folds"))
    both = Evidence(runs, {"number": feature, "who": identity})
    text = write_methods(both, ["number"], 7, True, Design(analysis={"chance_test": True}))
    assert "(test contexts in who)" in text and "Holm" in text and "No test lemma of number was" in text
    assert "For number there were 80 training and 67 test sentences, generated from" in text
    assert "For who there were 80 training and 40 test sentences, read from files." in text


def test_examples_mark_shared_and_missing_words():
    columns = {"split": ["train", "test"], "label": ["a", "a"], "target_lemma": ["x", "y"]}
    columns |= {"prep_span": ["0:2"] * 2, "det_span": ["0:2"] * 2, "noun_span": ["3:7"] * 2}
    table = Sentences(["du pain."] * 2, ["noun", "prep", "det", "after"], np.array([[1, 0, 0, -1]] * 2), columns)
    (example,) = tasks.examples(Study(Evidence([], {"t": Task(table, ["noun"])}), {}), "t")
    assert [tuple(each) for each in example.stretches if each.text] == [
        ("du", ["det", "prep"], False),
        (" ", [], False),
        ("pain", ["noun"], True),
        (".", [], False),
    ]


def test_a_table_of_an_extension_is_shown_as_it_is(tmp_path):
    study = one_task(tmp_path, (0, 0, 0))
    study.tables["confidence"] = pd.DataFrame({"task": ["t"], "mean_confidence": [0.125]})
    page = study.write().read_text()
    assert ">mean confidence</th>" in page and "<td>0.125</td>" in page
