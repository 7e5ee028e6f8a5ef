"""Predictions and probes, as the API gives them for a finished study and for a user's own vectors."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from neighborprobe import api
from neighborprobe.analysis.results import ProbeResults
from neighborprobe.analysis.task import Task
from neighborprobe.config import load_config
from neighborprobe.errors import InputError
from neighborprobe.probe.run_files import Prober
from neighborprobe.storage.embeddings import create_store
from neighborprobe.storage.files import file_digest
from neighborprobe.storage.manifest import Manifest
from neighborprobe.storage.runs import read_run, write_run
from neighborprobe.storage.sentences import MISSING, Sentences, write_sentences
from neighborprobe.storage.tables import write_table

ROWS, WIDTH, TRAIN = 160, 6, 100
POSITIONS = ["noun", "word"]  # the second is also the name of a column of the predictions
CELL = {"layer": 1, "classifier": "linear", "position": "noun"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return finish(tmp_path_factory.mktemp("results"))


def finish(out, folds=None):
    """The labels are "1" and "NA". The weights are kept at `noun` alone, and every fifth sentence lacks `word`."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=ROWS)
    indices = np.array([[1, 2 if row % 5 else MISSING] for row in range(ROWS)])
    columns = {
        "split": rng.permutation(["train"] * TRAIN + ["test"] * (ROWS - TRAIN)).tolist(),
        "label": [["1", "NA"][label] for label in labels],
        "target_lemma": [f"noun{row}" for row in range(ROWS)],
        "condition": rng.choice(["near", "far"], ROWS).tolist(),
    }
    if folds is not None:
        columns |= {"fold": list(map(str, folds)), "split": ["train" if fold else "test" for fold in folds]}
    sentences = Sentences([f"The noun{row} verb{row}." for row in range(ROWS)], POSITIONS, indices, columns)
    write_sentences(sentences, table := out / "sentences/toy.tsv")
    facts = dict.fromkeys(("encoder", "model", "revision", "pooling", "precision", "context", "fingerprint"), "toy")
    facts |= {"settings": "{}", "sentences_sha256": file_digest(table)}
    files, manifest = [], Manifest(out)
    for layer in (0, 1):
        vectors = rng.normal(size=(ROWS, 2, WIDTH)) + labels[:, None, None] * np.eye(WIDTH)[0] * (1 + layer)
        path = out / f"embeddings/toy/layer-{layer}/toy.h5"
        with create_store(path, POSITIONS, (ROWS, WIDTH), facts | {"layer": layer}, sentences.present) as write:
            write(np.arange(ROWS), (30 + vectors * np.arange(1, WIDTH + 1)).astype(np.float32))
        for name in ("linear", "mlp20x3"):
            prober = Prober(name, load_config().probe_settings(name), 0, "cpu", "code", kept_positions=("noun",))
            # The third run is left from an earlier config.
            folder = out / f"probes/toy/toy/layer-{layer}/{name}"
            with manifest.recording():
                files += prober.update_runs(manifest, table, path, [0, 1, 2], folder)[:2]
    write_table(
        ProbeResults(map(read_run, files), {"toy": Task(sentences, ["noun"])}).summary(False), out / "summary.tsv"
    )
    return out


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved")


def vectors_of(out, rows, position, layer=1):
    return api.open_store(out / f"embeddings/toy/layer-{layer}/toy.h5").vectors[position][rows]


def test_predictions_are_joined_to_their_sentences_and_give_the_summary(finished):
    found, summary = api.load_predictions(finished, "toy"), api.load_results(finished)
    keys = ["layer", "classifier", "position"]
    accuracy = 100 * found.groupby(keys, sort=False).correct.mean()
    assert accuracy[pd.MultiIndex.from_frame(summary[keys])].tolist() == pytest.approx(list(summary.accuracy), abs=1e-3)
    assert accuracy[0].mean() < accuracy[1].mean() < 100
    assert set(found.run) == {0, 1} and set(found.split) == {"test"} and set(found.predicted) == {"1", "NA"}
    assert (found.correct == (found.predicted == found.label)).all()
    assert (found.word == found.position.map({"noun": "noun", "word": "verb"}) + found.row.astype(str)).all()
    table = api.load_results(finished, "sentences/toy").rename(columns={"word": "word_of_sentence"})
    pd.testing.assert_frame_equal(found[list(table)], table.loc[found.row].reset_index(drop=True))
    tested = table.index[table.split == "test"]
    assert set(found.row[found.position == "word"]) == {row for row in tested if row % 5}


def test_with_folds_each_run_gives_its_own_rows_and_its_own_probe(tmp_path, caplog):
    out = finish(tmp_path, folds=np.arange(ROWS) % 2)
    found = api.load_predictions(out, "toy", layer=1, classifier="mlp20x3")
    assert (found.row % 2 == found.run).all() and sorted(found.row[found.position == "noun"]) == list(range(ROWS))
    assert (found.word == found.position.map({"noun": "noun", "word": "verb"}) + found.row.astype(str)).all()
    summary = api.load_results(out).query("layer == 1 and classifier == 'mlp20x3'")
    assert summary.accuracy.tolist() == pytest.approx(list(100 * found.groupby("position").correct.mean()), abs=1e-3)
    for position, stored in found[found.run == 1].groupby("position"):
        probe = api.load_probe(out, "toy", layer=1, classifier="mlp20x3", position=position, run=1)
        assert probe.predict(vectors_of(out, stored.row, position)).tolist() == stored.predicted.tolist()
    assert not caplog.messages


def test_predictions_can_be_narrowed_down(finished):
    found = api.load_predictions(finished, "toy", ["toy"], layer=range(2), position="noun", run=np.int64(1))
    assert len(found) == 4 * (ROWS - TRAIN) and set(found.run) == {1}
    for wanted, message in [
        ({"position": "nuon"}, "Did you mean 'noun'"),
        ({"layer": [1, 7]}, "unknown layer '7'. Choose from: 0, 1"),
        ({"run": 2}, "unknown run '2'"),
        ({"encoder": []}, "Choose from: toy"),
    ]:
        with pytest.raises(InputError, match=message):
            api.load_predictions(finished, "toy", **wanted)


@pytest.mark.parametrize("classifier", ["linear", "mlp20x3"])
@pytest.mark.parametrize("position", POSITIONS, ids=["kept", "trained again"])
def test_a_probe_repeats_its_runs_predictions(finished, classifier, position, caplog):
    cell = {"layer": 1, "classifier": classifier, "position": position, "run": 1}
    probe, stored = api.load_probe(finished, "toy", **cell), api.load_predictions(finished, "toy", **cell)
    vectors = vectors_of(finished, stored.row, position)
    assert probe.predict(vectors).tolist() == stored.predicted.tolist() and not caplog.messages
    probabilities = probe.probabilities(vectors)
    assert probabilities.idxmax(axis=1).tolist() == stored.predicted.tolist()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_a_probe_that_does_not_repeat_is_not_passed_off_as_the_stored_one(copy, caplog):
    path = copy / "probes/toy/toy/layer-0/mlp20x3/run-0.json"
    run = read_run(path)
    write_run(path, run | {"settings": run["settings"] | {"hidden": []}})
    api.load_probe(copy, "toy", layer=0, classifier="mlp20x3", position="word")
    assert "test sentences otherwise" in caplog.text and "keep_probes" in caplog.text


def test_a_kept_probe_needs_no_vectors(copy):
    shutil.rmtree(copy / "embeddings")
    assert api.load_probe(copy, "toy", **CELL).width == WIDTH
    with pytest.raises(InputError, match="nor were its vectors"):
        api.load_probe(copy, "toy", **CELL | {"position": "word"})
    with pytest.raises(InputError, match="Give one layer: 0, 1"):
        api.load_probe(copy, "toy", position="noun")


@pytest.mark.parametrize("change", [{"revision": "other"}, {"settings": {"pooling": "other"}}])
def test_a_probe_is_not_repeated_on_the_vectors_of_an_earlier_run(copy, change):
    path = copy / "probes/toy/toy/layer-0/mlp20x3/run-0.json"
    run = read_run(path)
    write_run(path, run | {"embeddings": run["embeddings"] | change})
    with pytest.raises(InputError, match="nor were its vectors"):
        api.load_probe(copy, "toy", layer=0, classifier="mlp20x3", position="word")


def test_predictions_are_not_joined_to_other_sentences(copy):
    table = copy / "sentences/toy.tsv"
    header, *rows = table.read_text().splitlines()
    table.write_text("\n".join([header, *sorted(rows)]) + "\n")
    for _ in ("with the stores", "without"):
        with pytest.raises(InputError, match="not the table on which the probes were tested"):
            api.load_predictions(copy, "toy")
        shutil.rmtree(copy / "embeddings", ignore_errors=True)
    (copy / "summary.tsv").unlink()
    with pytest.raises(InputError, match="Run the whole study first"):
        api.load_probe(copy, "toy", **CELL)


def test_a_study_of_the_first_release_gives_both():
    out = Path(__file__).parents[1] / "samples/0eec38e/study/finished"
    found = api.load_predictions(out, "pets")
    stored = json.loads((out / "probes/pets/mine/layer-0/linear/run-0.json").read_text())["accuracy"]
    assert (100 * found.groupby("position").correct.mean()).to_dict() == stored
    nouns = found[found.position == "noun"]
    vectors = api.open_store(out / "embeddings/mine/layer-0/pets.h5").vectors["noun"][nouns.row]
    assert api.load_probe(out, "pets", position="noun").predict(vectors).tolist() == nouns.predicted.tolist()


def test_the_direction_is_in_the_models_own_space():
    """For two Gaussians the best direction is known, and with correlated noise it is far from that of the means."""
    rng = np.random.default_rng(0)
    mixing = (np.eye(4) + 0.6) * [1, 2, 4, 8]
    shift, labels = np.array([1.0, 0, -1, 1]) @ mixing, rng.integers(2, size=4000)
    vectors = 50 + rng.normal(size=(4000, 4)) @ mixing + labels[:, None] * shift
    best = np.linalg.solve(mixing.T @ mixing, shift)
    probe = api.fit_probe(vectors, np.array(["many", "one"])[labels], classifier="linear")
    assert probe.direction() @ best / np.linalg.norm(best) > 0.99
    assert best @ shift / np.linalg.norm(best) / np.linalg.norm(shift) < 0.6
    np.testing.assert_allclose(probe.direction("many"), -probe.direction("one"))
    logits = vectors @ probe.coefficients.T + probe.intercepts
    odds = np.log(probe.probabilities(vectors).eval("one / many"))
    np.testing.assert_allclose(logits[:, 1] - logits[:, 0], odds, atol=1e-3)


def test_a_fitted_probe_is_the_first_run_and_keeps_the_type_of_its_labels():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=400)
    vectors = rng.normal(size=(400, 3)) + 2 * np.eye(3)[labels]
    train, test = (vectors[:200], labels[:200]), (vectors[200:], labels[200:])
    for classifier in ("mlp20x3", "linear"):
        probe = api.fit_probe(*train, classifier=classifier, seed=3)
        first = api.probe(*train, *test, classifier=classifier, seed=3, runs=1)[0]
        assert 100 * (probe.predict(test[0]) == test[1]).mean() == first > 75
    assert [probe.direction(label).argmax() for label in range(3)] == [0, 1, 2]
    with pytest.raises(InputError, match="one of the labels 0, 1, 2"):
        probe.direction()


def test_a_probe_refuses_what_it_cannot_answer(finished):
    probe = api.load_probe(finished, "toy", **CELL | {"classifier": "mlp20x3"})
    with pytest.raises(InputError, match="Only a linear probe"):
        probe.direction()
    with pytest.raises(InputError, match=r"shape \(n, 6\), not \(6,\)"):
        probe.predict(np.zeros(WIDTH))
    with pytest.raises(InputError, match="not finite"):
        probe.predict(vectors_of(finished, [0], "word"))
    with pytest.raises(InputError, match="no direction"):
        api.fit_probe(np.ones((4, 2)), ["a", "b", "a", "b"], classifier="linear").direction()
