"""What users stored with a release opens whole. samples/{commit}/study was made by that commit."""

import os
import shutil
from pathlib import Path

import pytest
import yaml

from neighborprobe import api
from neighborprobe.formats.files import read_json
from neighborprobe.formats.receipts import receipt_files
from neighborprobe.formats.runs import load_runs, predicted_numbers
from neighborprobe.formats.sentences import read_sentences
from study import Study

SAMPLE = Path(__file__).parents[1] / "samples/0eec38e/study"
STORE = "embeddings/mine/layer-0/pets.h5"


@pytest.fixture
def results(tmp_path):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    folder = (tmp_path / "finished").rename(tmp_path / "results")
    # Git keeps no times of writing.
    for receipt in folder.glob("receipts/**/*.json"):
        for name, (_, time) in read_json(receipt)["files"].items():
            os.utime(receipt.parent / name, ns=(time, time))
    return folder


def test_version_1_opens_whole(results):
    sentences = read_sentences(results / "sentences/pets.tsv")
    assert sentences.positions == ["noun", "verb"] and sentences.probed_words(5) == ["owls", "slept"]
    assert receipt_files(results / "receipts/embed/mine/pets.json") == [results / STORE]
    vectors, attributes = api.open_store(results / STORE)
    assert vectors["noun"].tolist() == [[0, 2], [5, 2], [0, 3], [5, 3], [0, 4], [5, 4]]
    assert (attributes["format_version"], attributes["context"]) == (1, "none")
    (run,) = load_runs([results / "receipts/probe/pets/mine/linear.json"])
    assert [run["labels"][number] for number in predicted_numbers(run, "noun")] == ["one", "many"]
    assert api.load_results(results).accuracy.tolist() == list(run["accuracy"].values()) == [100, 50]


@pytest.mark.slow
def test_they_are_redone_once_and_the_run_says_why(results):
    study = Study(results.parent, **yaml.safe_load((SAMPLE / "study.yaml").read_text()))
    output = study.run("results/summary.tsv")
    assert "other code or packages for: word_vectors, probing" in output and "differs from" not in output
    assert study.summary().accuracy.tolist() == [100, 50] and (results / "outdated/summary.tsv").exists()
    assert len(api.open_store(results / STORE).vectors["noun"]) == 6
    again = study.run("results/summary.tsv")
    assert "Nothing to be done" in again and "other code" not in again
