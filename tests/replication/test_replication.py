import shutil

import numpy as np
import pandas as pd
import pytest

from loopback import serve
from neighborprobe.config import load_config, release
from neighborprobe.errors import InputError
from neighborprobe.replication.comparison import is_filtered, read_published, score_runs
from neighborprobe.replication.protocols import ComparedRuns, ablation_steps
from neighborprobe.replication.verdicts import CELL, judge_claims
from neighborprobe.storage.manifest import write_receipt
from neighborprobe.storage.runs import write_run
from study import Study, write_vectors


def test_a_folder_runs_the_tasks_that_it_has(tmp_path):
    for folder in ("data/distance/verb_tense", "data/kway/object"):
        (tmp_path / folder).mkdir(parents=True)
    config = load_config({"release": str(tmp_path)})
    assert config.tasks == ["distance_verb_tense", "identity_object"]
    assert list(config.datasets["distance_verb_tense"].positions.values()) == [0, 1, 5, 6, 10]
    with pytest.raises(InputError, match="has no verb_tense"):
        load_config({"release": str(tmp_path), "tasks": ["verb_tense"]})
    with pytest.raises(InputError, match="no task in the authors' layout"):
        load_config({"release": str(tmp_path / "data")})


def test_the_ablation_turns_one_setting_at_a_time():
    steps = ablation_steps(load_config(), "bert")
    states = [(r.definition.special_tokens, r.definition.alignment, len(r.training), r.run_filter) for r in steps]
    assert (states[0], states[-1]) == ((True, "offsets", 0, "none"), (False, "token_position", 2, "authors"))
    assert [sum(a != b for a, b in zip(*states[i : i + 2], strict=True)) for i in range(5)] == [1] * 5
    assert steps[-1].training == {"schedule": "authors", "relu_on_logits": True}
    assert {step.encoder for step in ablation_steps(load_config(), "glove")} == {"glove"}
    config = load_config({"replication": {"precision": "auto"}})
    assert [step.probe_settings(config)["precision"] for step in steps] == ["float32"] * 3 + ["auto"] * 3


def test_the_release_takes_elmos_first_lstm_and_the_default_its_second():
    steps = ablation_steps(load_config(), "elmo")
    assert [step.definition.layers for step in steps] == [[2], [1], [1], [1], [1]]
    assert steps[1].setting == "elmo_layer: 1" and steps[-1].encoder != "elmo"
    assert ablation_steps(load_config(), "bert")[-1].definition.layers == [12]
    assert (
        ablation_steps(load_config({"replication": {"as_released": {"elmo_layer": None}}}), "elmo")[-1].encoder
        == "elmo"
    )


@pytest.mark.parametrize(
    ("task", "position", "context", "filtered"),
    [
        ("distance_object_gender", "det1", "both", True),
        ("identity_subject", "verb", "both", False),
        ("subject_number", "subject", "none", False),
        ("object_number", "object", "left", False),
        ("verb_tense", "subject", "left", False),
        ("verb_tense", "verb", "left", True),
    ],
)
def test_where_the_authors_filter(task, position, context, filtered):
    assert is_filtered(task, position, context) == filtered


def test_the_filter_shows_what_it_dropped(tmp_path):
    def score(accuracies, run_filter):
        run = {"task": "verb_tense", "encoder": "bert", "layer": 1, "classifier": "linear"}
        files = [tmp_path / f"{accuracy}.json" for accuracy in accuracies]
        for file, accuracy in zip(files, accuracies, strict=True):
            write_run(file, run | {"embeddings": {"context": "both"}, "accuracy": {"verb": accuracy}})
        write_receipt(tmp_path / "receipt.json", files)
        table = score_runs([ComparedRuns(tmp_path / "receipt.json", "bert", "step", run_filter)], "protocol")
        return table.loc[0, ["accuracy", "runs", "dropped", "unfiltered"]].tolist()

    assert score([50, 60, 70, 100], "authors") == [85, 4, 2, 70]
    assert score([50, 60, 70, 100], "none") == [70, 4, 0, 70]
    assert score([50, 60], "authors") == pytest.approx([np.nan, 2, 2, 55], nan_ok=True)


@pytest.mark.parametrize(
    ("subject", "on_object", "verdict"),
    [
        (100, 60, "holds"),
        (100, 96.5, "undecided"),
        (90, 100, "fails"),
        (90, 90, "fails"),
        (100, 99, "not testable here"),
    ],
)
def test_without_intervals_verdicts_follow_the_means(subject, on_object, verdict):
    rows = [
        (f"{target}_{feature}", "gpt", "mlp1024", "object", accuracy)
        for target, accuracy in (("subject", subject), ("object", on_object))
        for feature in ("number", "gender", "animacy")
    ]
    table = judge_claims(
        {"mine": pd.DataFrame(rows, columns=["task", "encoder", "classifier", "position", "accuracy"])}
    )
    judged = table[table.verdict != "not run"]
    assert judged.claim.tolist() == ["The object holds more about the subject than about itself"]
    assert judged.verdict.tolist() == [verdict]


def gpt_on_objects(subject, on_object, margin):
    rows = [
        (f"{target}_{feature}", "gpt", "mlp1024", "object", accuracy, accuracy - margin, accuracy + margin)
        for target, accuracy in (("subject", subject), ("object", on_object))
        for feature in ("number", "gender", "animacy")
    ]
    return pd.DataFrame(rows, columns=[*CELL, "accuracy", "word_ci_low", "word_ci_high"])


@pytest.mark.parametrize(
    ("subject", "margin", "verdict", "figures"),
    [
        (90, 2, "holds", "10.0 (7.2 to 12.8) against 3.0"),
        (90, 6, "undecided", "10.0 (1.5 to 18.5) against 3.0"),
        (80, 2, "fails", "0.0 (-2.8 to 2.8) against 3.0"),
        (80, 6, "undecided", "0.0 (-8.5 to 8.5) against 3.0"),
    ],
)
def test_a_claim_holds_or_fails_only_if_its_whole_interval_does(subject, margin, verdict, figures):
    (row,) = judge_claims({"mine": gpt_on_objects(subject, 80, margin)}).query("verdict != 'not run'").itertuples()
    assert (row.verdict, row.figures, row.interval) == (verdict, figures, "words")


@pytest.mark.parametrize(
    ("high", "above_chance", "verdict"), [(57, False, "holds"), (57, True, "fails"), (65, False, "undecided")]
)
def test_a_claim_of_chance_goes_by_the_summarys_verdict(high, above_chance, verdict):
    cells = [(f"subject_{feature}", "gpt", "mlp1024", "det1") for feature in ("number", "gender", "animacy")]
    table = pd.DataFrame(cells, columns=CELL).assign(accuracy=54, word_ci_low=51, word_ci_high=high)
    table["above_chance"] = [False, False, above_chance]
    assert judge_claims({"mine": table}).query("verdict != 'not run'").verdict.tolist() == [verdict]


@pytest.mark.parametrize(("with_k_10", "verdict"), [([90, 70, 60, 50], "holds"), ([50, 60, 70, 80], "fails")])
def test_a_pattern_may_shift_but_not_turn(with_k_10, verdict):
    rows = [
        (task, "bert", "mlp1024", position, accuracy)
        for task, accuracies in {"identity_subject": [80, 60, 50, 40], "identity_subject_10": with_k_10}.items()
        for position, accuracy in zip(release.POSITIONS[1:], accuracies, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["task", "encoder", "classifier", "position", "accuracy"])
    verdicts = judge_claims({"mine": table}).set_index(["claim", "encoder"]).verdict
    assert verdicts["Identity keeps its pattern with k = 10", "bert"] == verdict


def test_the_published_tables_are_read_under_our_names(shared):
    published = read_published(shared / "release" / name for name in release.RESULT_TABLES)
    assert set(published.task) == set(release.TASKS) and published.notna().all(axis=None)
    accuracy = published[published.classifier == "mlp1024"].set_index(["encoder", "task", "position"]).accuracy
    assert accuracy.index.is_unique
    assert accuracy["bert", "subject_gender", "verb"] == pytest.approx(74.6, abs=0.06)
    assert accuracy["gpt", "object_number", "object"] == pytest.approx(59.7, abs=0.06)


@pytest.mark.slow
def test_a_replication_from_an_archive(tmp_path):
    root = tmp_path / "upstream/context-probes-abc"
    for name in release.FILES:
        nouns = ["lawyer", "judge", "doctor"] if "train" in name else ["nurse", "pilot"]
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("".join(f"the {n} met the king,0\nthe {n}s met the king,1\n" for n in nouns))
    for name in release.RESULT_TABLES:
        row = f"{'number' if 'base' in name else 'gender'},GLoVe,1024,lawyers,77,subject"
        (root / name).write_text(f"Task,Encoder,Classifier,Probed Word,Accuracy,Target\n{row}\n")
    shutil.make_archive(tmp_path / "release", "zip", root.parent)
    replication = {"runs": 2, "cells": [["glove", "subject_number", "subject"]]}
    study = Study(tmp_path, tasks=["subject_number"], encoders=["glove"], runs=1, replication=replication)
    with serve(tmp_path) as address:
        study.run(release=f"{address}/release.zip", encoder_definitions={"glove": write_vectors(tmp_path / "mine.txt")})
    comparison = pd.read_csv(study.out / "comparison.tsv", sep="\t")
    assert (
        " ".join(comparison.columns[:10])
        == "task encoder position protocol accuracy ci_low ci_high runs dropped published"
    )
    on_target = comparison[comparison.position == "subject"]
    assert on_target[["protocol", "runs", "published"]].values.tolist() == [
        ["corrected", 1, 77],
        ["as_released", 2, 77],
    ]
    ablation = pd.read_csv(study.out / "ablation.tsv", sep="\t")
    assert ablation.setting.tolist() == [
        "corrected",
        "schedule: authors",
        "relu_on_logits: true",
        "run_filter: authors",
    ]
    assert ablation.change.sum() == pytest.approx(on_target.accuracy.diff().iloc[-1])
    assert '<table id="claims">' in (study.out / "report.html").read_text()
    assert "Nothing to be done" in study.run()
