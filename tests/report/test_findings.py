"""The findings and the methods say what was planted, and no more."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from studies import SWAPS, Planted, dataset, make_runs, make_task, model, with_folds

from neighborprobe.analysis.task import Task
from neighborprobe.config.interventions import Interventions
from neighborprobe.report.latex import write_latex_tables
from neighborprobe.report.methods import describe_methods
from neighborprobe.report.model_findings import ModelFindings
from neighborprobe.report.names import WordNames, answer_positions, task_titles
from neighborprobe.report.tables import TableFormatter
from neighborprobe.report.tasks import examples
from neighborprobe.report.wording import layers_among, points
from neighborprobe.storage.effects import Behavior
from neighborprobe.storage.sentences import Sentences
from scored_tables import minimal_pairs, surprisals, two_by_two


def found(study):
    return json.loads(study.write().with_name("findings.json").read_text(encoding="utf-8"))


def one_task(folder, wrong_words, encoder="bert", task=None, **settings):
    task = task or make_task(80)
    return Planted(folder, {"t": task}, make_runs("t", task, encoder, wrong_words), **settings)


def methods(study):
    return " ".join(describe_methods(study.results))


def page(study):
    return html.unescape(study.write().read_text(encoding="utf-8"))


def test_a_claim_goes_by_the_summarys_verdict_alone(tmp_path):
    # All runs score 65% at the verb, so the interval over runs is above chance.
    study = one_task(tmp_path, (3, 0, 7), analysis={"chance_test": True})
    assert found(study)["findings"] == [
        "In bert, a probe predicts the subject's label above chance at the determiner and the subject, with 85 to 100% "
        "accuracy (chance is 50%). That is not shown at the verb."
    ]
    study.tables["summary"]["above_chance"] = [False, False, True]
    assert "above chance at the verb, with 65% accuracy" in found(study)["findings"][0]
    study.tables["summary"]["above_chance"] = None
    assert "not judged against chance" in found(study)["findings"][0]


def test_the_file_of_findings_has_a_version_and_the_checks(tmp_path):
    content = found(one_task(tmp_path, (None, 0, None), "glove"))
    assert content["format_version"] == 1 and content["note"] == (
        "Claims rest on 95% confidence intervals from resampling the target words. "
        "The intervals are not corrected for multiple comparisons."
    )
    assert content["checks"][0] == {
        "state": "passed",
        "text": "Sanity check: probes are at chance in both cases where the vector cannot have seen the target word.",
    }
    assert "other words cannot see the subject" in content["findings"][0]


def test_the_checks_say_why_there_is_no_sanity_check(tmp_path):
    (_, sanity) = found(one_task(tmp_path, (0, 0, 0)))["checks"]
    assert sanity["text"].startswith("Sanity check: not run. It needs a probed vector that cannot know the label")


def test_a_failed_check_travels_with_the_finding(tmp_path):
    content = found(one_task(tmp_path, (0, 0, 0), "gpt"))
    assert content["findings"][0].endswith("failed the sanity check, so its accuracies are no evidence of context.")
    assert content["checks"][0]["state"] == "failed"


def test_findings_give_the_layers_at_each_word(tmp_path):
    task, wrong_words = make_task(80), [(9, 0, 9), (9, 0, 0), (2, 0, 0), (9, 0, 0)]
    runs = [run for layer, own in enumerate(wrong_words) for run in make_runs("t", task, "bert", own, layer)]
    (finding,) = found(Planted(tmp_path, {"t": task}, runs))["findings"]
    assert "at the determiner in layer 2, at the subject in every layer, and at the verb from layer 1 on," in finding


@pytest.mark.parametrize(
    ("layers", "text"),
    [
        ({0, 2, 4}, "up to layer 4"),
        ({8, 10, 12}, "from layer 8 on"),
        ({0, 4, 6, 8}, "in layers 0 and 4 to 8"),
        ({0, 4, 8, 12}, "in 4 of 7 layers"),
        ({12}, "in layer 12"),
    ],
)
def test_layers_are_named_among_those_that_were_probed(layers, text):
    assert layers_among(layers, range(0, 13, 2)) == text


def test_real_text_goes_by_the_gain(tmp_path):
    task = make_task(80, real_text=True)
    runs = [*make_runs("t", task, "bert", (0, 0, 2)), *make_runs("t", task, "bert+static", (0, 0, 12))]
    contextual, static = found(Planted(tmp_path, {"t": task}, runs + make_runs("t", task, "glove", (0, 0, 0))))[
        "findings"
    ]
    assert contextual == (
        "In bert, context helps a probe predict the subject's label at the verb. It adds 50 points to the accuracy on "
        "the word alone. No gain is shown at the determiner or the subject."
    )
    assert "own forms may give that much away" in static


def test_many_tasks_are_summed_up_without_those_that_failed(tmp_path):
    task, names = make_task(80), [f"t{n}" for n in range(6)]
    wrong = [(None, 0, 1), (0, 0, 0), (None, 0, 3), (None, 0, 9), (None, 0, 2), (None, 0, 2)]
    runs = [run for name, own in zip(names, wrong, strict=True) for run in make_runs(name, task, "gpt", own)]
    study = Planted(tmp_path, dict.fromkeys(names, task), runs, figure_titles={"t1": "A leaky task"})
    _, summed, left_out = found(study)["findings"]
    assert summed == (
        "Across 5 tasks, a probe on gpt predicts the label above chance at 4 of 5 neighbors that can see the "
        "target word, with 85 to 95% accuracy (chance is 50%)."
    )
    assert left_out.endswith("failed a check: “A leaky task”.")


def test_a_sum_says_how_many_tasks_have_no_word_after_the_target(tmp_path):
    task, subject_last = make_task(80), make_task(80)
    subject_last.sentences.indices[:, 2] = 0
    runs = [run for name in "abcde" for run in make_runs(name, task, "gpt", (None, 0, 0))]
    runs += make_runs("f", subject_last, "gpt", (None, 0, None))
    summed = found(Planted(tmp_path, dict.fromkeys("abcde", task) | {"f": subject_last}, runs))["findings"][-1]
    assert summed.startswith("Across 5 tasks, a probe on gpt predicts the label above chance at every neighbor")
    assert summed.endswith("That leaves out 1 task where no other word can see the target.")


@pytest.mark.parametrize(
    ("p_holm", "said"),
    [
        (0.01, "Probe accuracy is lower for the verb than for the determiner."),
        (0.06, "No difference in probe accuracy is shown between the verb and the determiner."),
    ],
)
def test_a_comparison_goes_by_the_corrected_p(tmp_path, p_holm, said):
    study = one_task(tmp_path, (0, 0, 10), analysis={"comparisons": [{"position": ["verb", "det"]}]})
    table = study.tables["comparisons"]
    study.tables["comparisons"] = table.assign(p=0.001, p_holm=p_holm, word_ci_low=-70, word_ci_high=-20)
    assert found(study)["findings"][1] == f"{said} The difference is -50 points (-70 to -20)."


def with_use(folder, encoder="bert", wrong_words=(0, 0, 0), task=None, **settings):
    return one_task(folder, wrong_words, encoder, task or make_task(80, predicts=True), interventions=SWAPS, **settings)


@pytest.mark.parametrize(
    ("verdicts", "rest"),
    [
        (
            ["unused", "used", "undecided"],
            " At the determiner, the effect of any one vector is under 10%, although a probe finds the label there. "
            "At the verb, use is undecided in at least one layer.",
        ),
        (["cannot_matter", "used", "cannot_matter"], ""),
    ],
)
def test_use_is_worded_by_its_verdicts(tmp_path, verdicts, rest):
    study = with_use(tmp_path)
    study.tables["use"] = study.tables["use"].assign(verdict=verdicts, share=[1, 36, 9])
    content = found(study)
    assert content["findings"][1] == (
        "To choose between “is” and “are”, bert uses the subject's label at the subject. Patching one of these "
        f"vectors moves the model 36% of the way to the paired sentence's answer.{rest}"
    )
    assert ("“undecided”" in content["note"]) == bool(rest) and "paired sentence" in content["note"]
    study.tables["use"]["method"] = "erase"
    assert "from one of these vectors removes 36% of the model's preference" in found(study)["findings"][1]


def test_a_failed_control_leaves_use_undecided(tmp_path):
    assert found(with_use(tmp_path, broken=["t"]))["findings"][1] == (
        "Whether bert uses the subject's label is undecided at every word. "
        "Caution: a control failed, so do not trust these effects."
    )


def test_behavior_has_its_labels_its_pairs_and_the_stored_reason(tmp_path):
    study = with_use(tmp_path)
    study.tables["behavior_labels"]["accuracy"] = [12, 97]
    study.tables["behavior"].loc[0, ["pair_accuracy", "pair_ci_low", "pair_ci_high"]] = 92, 80, 98
    behavior = found(study)["findings"][2]
    assert "of 80 sentences: 12% for plural and 97% for singular. In 92% (80 to 98) of 40 minimal pairs" in behavior
    assert "not shown" not in behavior
    study.tables["behavior"] = study.tables["behavior"].assign(does_task=False, note="There are too few rows.")
    assert found(study)["findings"][2].endswith("It is not shown to do the task. There are too few rows.")


def test_the_report_says_which_controls_did_not_run_and_how_many_pairs_are_left_out(tmp_path):
    study = with_use(tmp_path)
    controls = study.tables["intervention_controls"]
    skipped = controls.assign(control="before_target", passed=None, note="No pair has such a word.")
    study.tables["intervention_controls"] = pd.concat([controls, controls, skipped])
    study.tables["use"]["unaligned"] = [0, 0, 14]
    checks = [check["text"] for check in found(study)["checks"]]
    assert any(text.startswith("Interventions: all 2 controls that ran hold. A control tests") for text in checks)
    assert "Interventions: the control before_target did not run for bert in t. No pair has such a word." in checks
    assert "patching leaves out up to 7 pairs" in page(study)


def test_a_blank_that_is_read_at_the_target_is_no_other_word(tmp_path):
    task = make_task(80, predicts=True)
    task.sentences.texts[:] = [f"The {text.split()[1]} ___ {text.split()[2]}." for text in task.sentences.texts]
    for encoder, words in {"gpt": "the subject", "bert": "the subject and the blank"}.items():
        study = one_task(tmp_path / encoder, (None, 0, 0), encoder, task)
        assert f"the subject's label above chance at {words}, with" in page(study)
        assert ("the blank (___) has no vector" in page(study)) == (encoder == "gpt")


@pytest.mark.parametrize("runs", [4, 3])
def test_cross_validation_is_described_and_every_tested_word_counts(tmp_path, runs):
    task = with_folds(make_task(80), 4)
    study = Planted(tmp_path, {"t": task}, make_runs("t", task, "bert", (0, 0, 4))[:runs])
    config = json.loads((tmp_path / "config.json").read_text())
    config["config"]["runs"] = runs
    (tmp_path / "config.json").write_text(json.dumps(config))
    text, tested = page(study), {4: 40, 3: 30}[runs]
    assert "160 sentences in 4 folds" in text and "into 4 folds," in text and f"on {tested} target words" in text
    assert ("did not test every word" in text) == ("never tested by a probe" in text) == (runs < 4)
    assert ("increase in variance was scaled" in text) == (runs < 4)
    # This lemma is in the second fold.
    assert "With the target lemma “noun2” (singular), 4 of 12 predictions failed" in text


def test_methods_name_each_tasks_folds_and_guess_no_cause(tmp_path):
    tasks = {name: with_folds(make_task(80), folds) for name, folds in (("a", 2), ("b", 4), ("c", 4))}
    runs = [run for name, task in tasks.items() for run in make_runs(name, task, "bert", (0, 0, 0))]
    text = methods(Planted(tmp_path, tasks, runs))
    assert "into 2 folds (a) and 4 folds (b and c)," in text and "lack of words" not in text


@pytest.mark.parametrize(("shares_words", "unseen"), [(False, "target words"), (True, "rows")])
def test_an_eraser_is_said_to_lack_the_test_words_only_if_it_does(tmp_path, shares_words, unseen):
    task = make_task(80, predicts=True)
    if shares_words:
        task.sentences.columns["target_lemma"][0] = task.sentences.columns["target_lemma"][80]
    study = one_task(tmp_path, (0, 0, 0), task=task, interventions={"methods": ["whole", "erase"]})
    assert f"the erasers on training data, and measured their effects on held-out {unseen}." in methods(study)


def test_another_score_goes_by_its_own_name_and_gives_no_share_or_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(Interventions, "score", "probability_difference")
    study = one_task(tmp_path, (0, 0, 0), task=make_task(80, predicts=True), interventions=SWAPS)
    use = found(study)["findings"][1]
    assert "undecided at every word" in use and "these are in probability difference" in use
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


def test_behavior_of_many_tasks_is_summed_up_and_use_is_given_for_the_first(tmp_path):
    study = with_models(tmp_path, ["a", "b", "c", "d", "broken"], ["bert"])
    study.tables["behavior"].loc[1, "does_task"] = False
    *_, behavior, second, _, _, rest = found(study)["findings"]
    assert behavior.startswith("Across 5 tasks, bert itself answers with 90% accuracy.")
    assert behavior.endswith("beat guessing in 4 of 5 tasks, but not in “The subject's label (b)”.")
    assert second.startswith("The subject's label (b): To choose") and rest.endswith("for 1 more task.")


def test_a_sum_over_one_task_is_that_tasks_finding(tmp_path):
    tasks = dict.fromkeys("abcd", make_task(80)) | {"e": make_task(80, predicts=True)}
    runs = [run for name, task in tasks.items() for run in make_runs(name, task, "bert", (0, 0, 0))]
    study = Planted(tmp_path, tasks, runs, figure_titles={"e": "Agreement"})
    assert found(study)["findings"][-1].startswith("Agreement: bert chooses correctly between “is” and “are” in 90%")


def test_a_title_takes_from_its_figure_only_what_sets_it_apart(tmp_path):
    task = make_task(80)
    runs = [run for name in "ab" for run in make_runs(name, task, "bert", (0, 0, 0))]
    datasets = {name: dataset(task, feature="dynamic", figure=f"of_{name}") for name in "ab"}
    titles = {"of_a": "Nouns", "of_b": "Nouns, far away"}
    study = Planted(tmp_path, dict.fromkeys("ab", task), runs, datasets=datasets, figure_titles=titles)
    assert list(task_titles(study.results).values()) == [
        "The subject's lexical aspect",
        "The subject's lexical aspect (far away)",
    ]


def test_a_word_without_a_known_role_is_named_as_a_place(tmp_path, monkeypatch):
    monkeypatch.setattr("neighborprobe.figures.words.ROLES", {})
    task = make_task(80, predicts=True)
    task.sentences.texts[:] = [text.replace("today", "___") for text in task.sentences.texts]
    for encoder, last in {"bert": "the position of “tested0”", "gpt": "the word before the blank"}.items():
        names = WordNames(one_task(tmp_path / encoder, (None, 0, 0), encoder, task).results, "t", encoder)
        assert names.listed(["det", "verb"]) == f"the position of “The” and {last}"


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
    assert answer_positions(task, context, 1) == answering


def test_a_series_opens_with_its_two_ends(tmp_path):
    study = with_series(tmp_path, ["m@step900", "m@step0", "m@step80", "bert"])
    findings = found(study)["findings"]
    assert "Mine step0 uses" in findings[0] and "Mine step900 uses" in findings[1]
    assert "step80" not in str(findings) and "Mine step80 uses" in page(study) and "same weights" not in str(findings)
    study.tables["members"]["weights"] = ["a", "b", "a"]
    assert found(study)["findings"][0] == "In Mine, 'step80' and 'step900' have the same weights."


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
    assert finding.startswith("bert chooses correctly between “is” and “are” in 90%")
    assert "probes with" not in (text := page(study)) and "the behavior of bert" in text and "over pairs" in text


def test_a_study_of_minimal_pairs_and_a_suite(tmp_path):
    pairs, suite = minimal_pairs({"easy": 40, "hard": 40}), two_by_two(items=20)
    log_odds = np.r_[np.nan, np.ones(39), np.resize([1, -1], 40)].astype(np.float32)
    behaviors = {
        "pairs": Behavior(log_odds, ["One pair has equal sentences."]),
        "suite": surprisals(suite, right_items=15),
    }
    datasets = {"suite": {"file": "suite.json"}}
    study = Planted(tmp_path, {"pairs": pairs, "suite": suite}, [], behaviors=behaviors, datasets=datasets)
    of_pairs, of_suite = found(study)["findings"]
    assert of_pairs.startswith("bert prefers the good sentence in 75% (")
    assert of_pairs.endswith("of 79 pairs. That leaves out 1 unscored pair.")
    assert "as predicted in 75% (" in of_suite and of_suite.endswith("of 20 cases, where chance is 25%.")
    text = page(study)
    assert "above chance in 1 of 2 paradigms" in text and "pseudo-log-likelihood" in text and "blank" not in text
    # The first pair is unscored, and so is no example.
    assert pairs.sentences.texts[1] in text and pairs.sentences.texts[0] not in text


def test_a_model_without_any_score_gets_the_reason_as_its_finding(tmp_path):
    behavior = Behavior(np.full(4, np.nan, dtype=np.float32), ["The cue is after the blank."])
    study = Planted(tmp_path, {"pairs": minimal_pairs({"all": 4})}, [], behaviors={"pairs": behavior})
    assert found(study)["findings"] == ["bert has no accuracy in this task. The cue is after the blank."]


def test_a_label_cannot_command_a_terminal(tmp_path):
    study = one_task(tmp_path, (0, 0, 0), datasets={"t": dataset(make_task(), feature="num\x1b[2J\nber")})
    assert "the subject's num [2J ber" in found(study)["findings"][0]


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
    assert "(contexts in an identity task)" in text and "Holm" in text and "trained on, identity tasks apart" in text
    assert "For subject_number there were 80 training and 67 test sentences, generated from" in text
    assert "the template “{det1} {subject} {verb} {det2} {object}.”" in text and text.count("subject_number") == 1
    assert "For who there were 80 training and 40 test sentences, read from planted.csv, and we" in text


def test_examples_mark_shared_and_missing_words():
    columns = {"split": ["train", "test"], "label": ["a", "a"], "target_lemma": ["x", "y"]}
    columns |= {"prep_span": ["0:2"] * 2, "det_span": ["0:2"] * 2, "noun_span": ["3:7"] * 2}
    table = Sentences(["du pain."] * 2, ["noun", "prep", "det", "after"], np.array([[1, 0, 0, -1]] * 2), columns)
    (example,) = examples(Task(table, ["noun"]), table.tested)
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
    assert "between “007” and “1.50”" in findings[1]


def test_sites_and_groups_are_reported_and_never_counted_as_words(tmp_path):
    def study(name, **settings):
        task, analysis = make_task(80, predicts=True), {"comparisons": [{"position": ["subject", "verb"]}]}
        runs = make_runs("t", task, "bert", (0, 0, 0), layer=2)
        return Planted(tmp_path / name, {"t": task}, runs, interventions=SWAPS | settings, analysis=analysis)

    plain, rich = study("plain"), study("rich", sites=["mlp", "residual"], together={"rest": ["det", "verb"]})
    findings = " ".join(found(rich)["findings"])
    for each in (plain, rich):
        write_latex_tables(each.results)
    for name in ("use.tsv", "tables/use.tex", "intervention_comparisons.tsv"):
        assert (rich.folder / name).read_text() == (plain.folder / name).read_text()
    assert len(rich.tables["interventions"]) == 8
    assert re.search(
        r"at once \(the determiner and the verb\) moves the model up to 50% \(.*single one gives \d%", findings
    )
    page = html.unescape((rich.folder / "report.html").read_text(encoding="utf-8"))
    assert "bert uses the subject's label in the MLP's output at the verb." in page
    # A member counts even if it has another position's token, and a share without an interval is not quoted.
    effects, models = rich.results.tables["interventions"], ModelFindings(rich.results)
    effects.loc[effects.position == "verb", ["same_as", "share"]] = "subject", 33
    assert "the best single one gives 33%" in models.use("t", "bert")
    effects.loc[effects.together.notna(), "share_ci_low"] = np.nan
    assert "and the verb) is undecided" in models.use("t", "bert")
    only_mlp = study("mlp", sites=["mlp"])
    assert "use" not in only_mlp.tables and "label in the MLP's output at" in " ".join(found(only_mlp)["findings"])


def test_the_methods_name_an_encoder_by_its_title_and_say_what_the_tables_call_it(tmp_path):
    study = one_task(tmp_path, (0, 0, 0), "small", encoder_definitions={"small": model(title="bert-tiny")})
    assert "The encoder was bert-tiny (small in the tables; " in methods(study)
