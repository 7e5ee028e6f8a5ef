"""What users stored with a release opens whole. samples/{commit}/study was made by that commit.

The samples lack most logs and figures, and their records hold relative paths in place of absolute ones.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from neighborprobe import api
from neighborprobe.scheduling.older_results import older_entries
from neighborprobe.storage.files import read_json
from neighborprobe.storage.manifest import receipt_files
from neighborprobe.storage.runs import load_runs, predicted_numbers
from neighborprobe.storage.sentences import read_sentences
from study import Study

SAMPLES = Path(__file__).parents[1] / "samples"
STORE = "embeddings/mine/layer-0/pets.h5"


def unpacked(commit, folder, with_times=True):
    """The sample's study, with its results where it left them."""
    shutil.copytree(SAMPLES / commit / "study", folder, dirs_exist_ok=True)
    results = (folder / "finished").rename(folder / "results")
    # Git keeps no times of writing.
    for receipt in results.glob("receipts/**/*.json") if with_times else ():
        for name, (_, time) in read_json(receipt)["files"].items():
            os.utime(receipt.parent / name, ns=(time, time))
    return results


def study_of(results):
    return Study(results.parent, **yaml.safe_load((results.parent / "study.yaml").read_text()))


def test_the_results_of_0_1_0_open_whole(tmp_path):
    results = unpacked("0eec38e", tmp_path)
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
def test_the_results_of_0_1_0_are_redone_once_and_the_run_says_why(tmp_path):
    results = unpacked("0eec38e", tmp_path)
    study = study_of(results)
    output = study.run("results/summary.tsv")
    assert "other code or packages for: word_vectors, probing" in output and "differs from" not in output
    assert study.summary().accuracy.tolist() == [100, 50] and (results / "outdated/summary.tsv").exists()
    assert len(api.open_store(results / STORE).vectors["noun"]) == 6
    again = study.run("results/summary.tsv")
    assert "Nothing to be done" in again and "other code" not in again


def test_the_results_of_0_2_0_open_whole_even_from_a_plain_copy(tmp_path):
    results = unpacked("820a4f2", tmp_path, with_times=False)
    summary = api.load_results(results).set_index(["task", "position"]).accuracy
    assert summary.to_dict() == {
        ("pets", "noun"): 75,
        ("pets", "place"): 75,
        ("trades", "subject"): 25,
        ("trades", "verb"): 0,
    }
    for (task, position), accuracy in summary.items():
        sentences = read_sentences(results / f"sentences/{task}.tsv")
        tested = sentences.column("split") == "test"
        vectors = api.open_store(results / f"embeddings/tiny/layer-0/{task}.h5").vectors[position]
        predicted = api.load_probe(results, task, "tiny", position=position).predict(vectors[tested])
        assert 100 * np.mean(predicted == sentences.column("label")[tested]) == accuracy
    effects = api.load_effects(results, "pets", "tiny").groupby("position").effect.mean()
    assert effects.to_dict() == pytest.approx({"noun": -0.049, "place": 0.096}, abs=5e-4)
    assert api.open_effects(results / "effects/pets/tiny/whole/layer-0.npz").effect.shape == (4, 2)
    assert all(api.figure(results, name).axes for name in ("figures/pets", "gain/trades"))
    drawn = api.figure(results, "use/pets").data.query("measure == 'whole'")
    assert drawn.value.tolist() == [-0.049, 0.096] and drawn.verdict.isna().all()


@pytest.mark.slow
def test_a_killed_run_of_0_2_0_is_taken_up_and_the_users_files_stay(tmp_path):
    results = unpacked("820a4f2", tmp_path)
    # The kill came after a store was written, and before its job had listed it.
    for name in ("receipts/embed/tiny/pets.json", "receipts/seals/receipts/embed/tiny/pets.json.seal"):
        (results / name).unlink()
    own_files = [results / name for name in ("notes.tsv", "figures/mine.pdf", "embeddings/tiny/layer-0/mine.h5")]
    for path in [*own_files, results / "summary.tsv"]:
        path.write_text("mine")
    study = study_of(results)
    # No old file is in the way of the whole study. One task without a baseline is enough to run.
    assert "search_treebank" in study.run("-n")
    study.settings["datasets"]["pets"]["real_text"] = False
    output = study.run("results/use.tsv", "results/summary.tsv", tasks=["pets"])
    assert output.count("differs from what was written") == output.count("summary.tsv differs") > 0
    assert {path.read_text() for path in [*own_files, results / "outdated/summary.tsv"]} == {"mine"}
    assert study.summary().query("task == 'pets' and encoder == 'tiny'").accuracy.tolist() == [75, 75]
    assert not list(results.glob("receipts/seals/**/*.seal"))


def test_an_unsealed_table_in_a_folder_of_0_2_0_is_ours_only_if_its_job_left_a_log(tmp_path):
    results = unpacked("820a4f2", tmp_path)
    (results / "receipts/seals/sentences/pets.tsv.seal").unlink()
    assert "sentences/pets.tsv" not in older_entries(results)
    (results / "logs/sentences").mkdir()
    (results / "logs/sentences/pets.log").touch()
    assert "sentences/pets.tsv" in older_entries(results)
