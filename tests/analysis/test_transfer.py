"""Real probes on planted vectors, from stores to transfer.tsv."""

import logging
from dataclasses import replace

import numpy as np
import pytest

from neighborprobe.analysis.folds import tabulate_folds
from neighborprobe.analysis.results import ProbeResults
from neighborprobe.analysis.transfer import TransferredProbes
from neighborprobe.config import load_config
from neighborprobe.config.design import TransferPair
from neighborprobe.errors import InputError
from neighborprobe.probe.run_files import Prober
from neighborprobe.scheduling.plan import Plan
from neighborprobe.storage.embeddings import create_store, read_attributes, read_vectors
from neighborprobe.storage.files import file_digest
from neighborprobe.storage.manifest import Manifest
from neighborprobe.storage.runs import (
    NO_ANSWER,
    fold_of,
    predicted_numbers,
    read_run,
    read_weights,
    weights_file,
    with_answers,
    write_run,
)
from neighborprobe.storage.sentences import write_sentences
from planted import folded_task, make_task, matched_task, with_folds

POSITIONS = ["noun", "other"]
# They sort the other way round.
LABELS = {"a": "z", "b": "y"}


def numbered(labels, lemma):
    return make_task([("train" if i < 60 else "test", labels[i % 2], lemma(i), f"c{i}") for i in range(120)])


SOURCE = numbered("ab", lambda i: f"w{i}")
# Its first ten test words are training words of the source, and every third sentence lacks the other word.
TARGET = numbered("zy", lambda i: f"W{i - 60}" if 60 <= i < 70 else f"v{i}")
TARGET.sentences.indices[::3, 1] = -1
TASKS = {"source": SOURCE, "target": TARGET}


def transfer_of(pair, tasks, runs=5):
    return TransferredProbes(pair, tasks, runs)


def prober(classifier="linear", kept=(), **training):
    settings = load_config({"training": training}).probe_settings(classifier)
    return Prober(classifier, settings, 0, "cpu", "code", kept_positions=kept)


def train(prober, table, vectors, numbers, folder):
    manifest = Manifest(table.parent)
    with manifest.recording():
        return prober.update_runs(manifest, table, vectors, numbers, folder)


def embed(folder, name, signs, tasks=TASKS):
    """The label lies along the first axis, with a sign for each position or for each row."""
    table, path, sentences = folder / f"{name}.tsv", folder / f"{name}.h5", tasks[name].sentences
    write_sentences(sentences, table)
    vectors = np.random.default_rng(0).normal(size=(120, 2, 6)).astype(np.float32) + 5
    vectors[..., 0] += (np.arange(120)[:, None] % 2 - 0.5) * signs
    facts = dict.fromkeys(["encoder", "model", "revision", "pooling", "precision", "context", "fingerprint"], "e")
    facts |= {"layer": 1, "settings": "{}", "sentences_sha256": file_digest(table)}
    with create_store(path, POSITIONS, (120, 6), facts, sentences.present) as write:
        write(np.arange(120), vectors)
    return table, path


def test_a_missing_word_has_no_vector_and_no_answer(tmp_path):
    table, vectors = embed(tmp_path, "target", [30, 30])
    assert np.isnan(read_vectors(vectors, "other")).all(axis=1).tolist() == [i % 3 == 0 for i in range(120)]
    (run,) = map(read_run, train(prober(), table, vectors, [0], tmp_path))
    assert (predicted_numbers(run, "other") == NO_ANSWER).tolist() == [i % 3 == 0 for i in range(60)]
    assert run["accuracy"] == {"noun": 100, "other": 100}
    assert run["format_version"] == read_attributes(vectors)["format_version"] == 2
    assert not (tmp_path / "weights").exists()


def test_the_source_s_probes_answer_for_unseen_words(tmp_path):
    source, target = embed(tmp_path, "source", [30, 30]), embed(tmp_path, "target", [30, -30])
    files = train(prober(kept=POSITIONS), *source, [0, 1], tmp_path / "source")
    own = train(prober(), *target, [0, 1], tmp_path / "target")
    transfer = transfer_of(TransferPair("source", "target", LABELS, POSITIONS), TASKS)
    table = transfer.tabulate(files, list(map(read_run, own)), [target[1]], {})
    columns = ["sentences", "left_out", "accuracy", "source_accuracy", "drop", "own_accuracy", "gap"]
    assert table[columns].to_numpy().tolist() == [[50, 10, 100, 100, 0, 100, 0], [34, 6, 0, 100, 100, 100, 100]]
    assert table.drop_ci_low[0] < 0 < table.drop_ci_high[0] and 80 < table.drop_ci_low[1] < 100
    assert (transfer.describe()["seen_lemma"], transfer.describe()["labels"]) == (10, "a = z, b = y")


def folded_tasks():
    """Sixty words in two folds. The target has the same words in three other folds, and in other pairs."""
    source = with_folds(numbered("ab", lambda i: f"w{i % 60}"), np.arange(120) % 60 // 30)
    rows = [("test", "ab"[i % 2], f"w{(i + 30 * (i % 2)) % 60}", f"d{i // 2}") for i in range(120)]
    return {"source": source, "target": with_folds(make_task(rows), np.arange(120) % 60 // 20)}


def test_each_run_is_tested_on_its_fold_and_more_runs_change_no_other(tmp_path):
    table, store = embed(tmp_path, "source", [1, 1], {"source": (task := folded_task(15, 4, 3))})
    first = {path: path.stat().st_mtime_ns for path in train(prober(), table, store, [0, 1], tmp_path)}
    runs = list(map(read_run, train(prober(), table, store, [0, 1, 2, 3], tmp_path)))
    assert first == {path: path.stat().st_mtime_ns for path in first}
    assert [(fold_of(run), run["folds"], run["format_version"]) for run in runs] == [(n % 3, 3, 3) for n in range(4)]
    for run in runs:
        right = predicted_numbers(run, "noun") == task.labels[task.sentences.folds == fold_of(run)]
        assert run["accuracy"]["noun"] == pytest.approx(100 * right.mean())
        assert run["sentences_sha256"] == file_digest(table)
    by_fold = [np.mean([run["accuracy"]["noun"] for run in runs[fold::3]]) for fold in range(3)]
    found = tabulate_folds(ProbeResults(runs, {"source": task})).iloc[0]
    expected = [4, np.mean(by_fold), min(by_fold), max(by_fold)]
    assert found[["runs", "accuracy", "worst_fold", "best_fold"]].tolist() == pytest.approx(expected)
    assert min(by_fold) < max(by_fold)


def test_the_rows_of_a_fold_have_no_part_in_its_probe(tmp_path):
    task, weights = folded_task(15, 4, 3), []
    for name, size in (("before", 1), ("after", -50)):
        (folder := tmp_path / name).mkdir()
        signs = np.where(task.sentences.folds == 1, size, 1)[:, None]
        files = train(prober("mlp20x3", ["noun"]), *embed(folder, "own", signs, {"own": task}), [0, 1], folder)
        weights.append([read_weights(path, read_run(path), "noun").layers[0] for path in files])
    assert [np.array_equal(before, after) for before, after in zip(*weights, strict=True)] == [False, True]


@pytest.mark.parametrize(("folds_with_word", "accuracies"), [([0, 1], [100, 100, np.nan]), ([1], [np.nan] * 3)])
def test_a_fold_may_lack_a_position_altogether(tmp_path, folds_with_word, accuracies):
    task = folded_task(15, 4, 3)
    task.sentences.indices[~np.isin(task.sentences.folds, folds_with_word), 1] = -1
    table, store = embed(tmp_path, "source", [30, 30], {"source": task})
    files = train(prober(kept=POSITIONS), table, store, [0, 1, 2], tmp_path)
    runs = list(map(read_run, files))
    np.testing.assert_array_equal([run["accuracy"]["other"] for run in runs], accuracies)
    assert not any("NaN" in path.read_text() for path in files)
    probes = ProbeResults(runs, {"source": task})
    for found in (probes.summary(), tabulate_folds(probes)):
        np.testing.assert_array_equal(found.accuracy, [100, accuracies[0]])
    target = embed(tmp_path, "target", [30, 30])
    own = list(map(read_run, train(prober(), *target, [0], tmp_path / "target")))
    transfer = transfer_of(TransferPair("source", "target", LABELS, POSITIONS), TASKS | {"source": task})
    assert transfer.tabulate(files, own, [target[1]], {}).accuracy.tolist() == [100, 100]


def test_with_folds_every_word_is_answered_by_the_runs_that_never_saw_it(tmp_path):
    tasks, pair = folded_tasks(), TransferPair("source", "target", {}, POSITIONS)
    # The source's two folds have the label the other way round, so each fold's probes fail on the other's words.
    signs = np.where(tasks["source"].sentences.folds, 30, -30)[:, None]
    files = train(prober(kept=POSITIONS), *embed(tmp_path, "source", signs, tasks), [0, 1, 2], tmp_path / "source")
    in_second = np.array([int(lemma[1:]) >= 30 for lemma in tasks["target"].sentences.columns["target_lemma"]])
    target = embed(tmp_path, "target", np.where(in_second, 30, -30)[:, None], tasks)
    own = list(map(read_run, train(prober(), *target, [0, 1], tmp_path / "target")))
    table = transfer_of(pair, tasks, runs=3).tabulate(files, own, [target[1]], {})
    assert table[["sentences", "left_out", "accuracy", "drop"]].to_numpy().tolist() == [[120, 0, 0, 0]] * 2
    assert table.gap.tolist() == table.own_accuracy.tolist() and not table.above_chance.any()
    with pytest.raises(InputError, match="set `runs` to 2 or more"):
        transfer_of(pair, tasks, runs=1)


@pytest.mark.parametrize(
    ("classifier", "training"), [("mlp20x3", {}), ("linear", {"schedule": "minibatch", "relu_on_logits": True})]
)
def test_weights_that_are_wanted_later_are_those_of_the_finished_runs(tmp_path, caplog, classifier, training):
    table, vectors = embed(tmp_path, "source", [1, 1])
    (path,) = train(prober(classifier, **training), table, vectors, [0], tmp_path)
    written, run, keeping = path.stat().st_mtime_ns, read_run(path), prober(classifier, ["other"], **training)
    with caplog.at_level(logging.INFO, "neighborprobe"):
        train(keeping, table, vectors, [0], tmp_path)
        train(keeping, table, vectors, [0], tmp_path)
    assert caplog.text.count("repeated 1 probes") == 1 and path.stat().st_mtime_ns == written
    answers = read_weights(path, run, "other").predict(read_vectors(vectors, "other")[60:])
    assert answers.tolist() == predicted_numbers(run, "other").tolist()


def test_a_run_that_does_not_repeat_is_replaced_aloud(tmp_path, caplog):
    table, vectors = embed(tmp_path, "source", [30, 30])
    keeping = prober(kept=["noun"])
    (path,) = train(keeping, table, vectors, [0], tmp_path)
    run = read_run(path)
    # As if another machine had made the run.
    other, manifest = with_answers(run, dict.fromkeys(POSITIONS, np.zeros(60)), SOURCE.labels[60:]), Manifest(tmp_path)
    with manifest.recording():
        manifest.delete(path)
        manifest.refresh({path: run["fingerprint"]}, lambda _: write_run(path, other))
    train(keeping, table, vectors, [0], tmp_path)
    assert read_run(path) == run and "do not repeat" in caplog.text
    weights_file(path, "noun").write_bytes(weights_file(path, "noun").read_bytes()[:-99])
    with pytest.raises(InputError, match="damaged"):
        read_weights(path, run, "noun")


@pytest.mark.parametrize("labels", [{}, {"a": "z", "b": "z"}, {"z": "a", "y": "b"}])
def test_labels_must_pair_up(labels):
    with pytest.raises(InputError, match="source has the labels a, b, and target has y, z"):
        transfer_of(TransferPair("source", "target", labels, POSITIONS), TASKS).describe()


def test_a_target_that_was_wholly_seen_is_refused():
    columns = SOURCE.sentences.columns | {"split": SOURCE.sentences.columns["split"][::-1]}
    tasks = TASKS | {"target": replace(SOURCE, sentences=replace(SOURCE.sentences, columns=columns))}
    with pytest.raises(InputError, match="each test sentence of target"):
        transfer_of(TransferPair("source", "target", {}, POSITIONS), tasks).describe()


def test_a_tokenized_copy_of_a_training_sentence_is_left_out():
    def with_text(task, row, text):
        texts = [text if at == row else own for at, own in enumerate(task.sentences.texts)]
        return replace(task, sentences=replace(task.sentences, texts=texts))

    tasks = {"source": with_text(SOURCE, 0, "Sam's late."), "target": with_text(TARGET, 80, "sam 's late .")}
    assert transfer_of(TransferPair("source", "target", LABELS, POSITIONS), tasks).describe()["seen_sentence"] == 1


def test_a_task_without_lemmas_borrows_the_other_s():
    bare = numbered("ab", lambda i: {0: "went", 1: "city"}.get(i, f"w{i}"))
    full = numbered("ab", lambda i: {0: "went", 60: "goes", 61: "cities"}.get(i, f"v{i}"))
    full.sentences.columns["target_lemma"][0] = full.sentences.columns["target_lemma"][60] = "go"
    found = transfer_of(TransferPair("bare", "full", {}, POSITIONS), {"bare": bare, "full": full}).describe()
    assert found["seen_lemma"] == 2
    assert transfer_of(TransferPair("source", "target", LABELS, POSITIONS), TASKS).describe()["note"] is None


def test_a_near_duplicate_of_a_trained_word_is_left_out_with_its_partner():
    source, target = numbered("ab", lambda i: "daughter" if i == 0 else f"w{i}"), matched_task()
    source.sentences.columns["target_group"] = ["child", *source.sentences.columns["target_lemma"][1:]]
    lemmas = target.sentences.columns["target_lemma"]
    target.sentences.columns["target_group"] = ["child" if lemma == "a20" else lemma for lemma in lemmas]
    kept = transfer_of(TransferPair("source", "target", {}, POSITIONS), {"source": source, "target": target}).kept
    assert set(np.array(lemmas)[target.in_test][~kept]) == {"a20", "b20"}


def test_a_transfer_that_would_test_one_label_is_refused():
    target = numbered("ab", lambda i: f"w{i - 60}" if i >= 60 and i % 2 else f"v{i}")
    with pytest.raises(InputError, match="with the label 'b'"):
        transfer_of(TransferPair("source", "target", {}, POSITIONS), {"source": SOURCE, "target": target}).describe()


def plan(tmp_path, **analysis):
    (tmp_path / "own.conllu").touch()
    words = {"subject": {"upos": "NOUN"}}
    treebank = {"file": str(tmp_path / "own.conllu"), "words": words, "target": "subject", "label": "Number"}
    tasks = ["subject_number", "verb_tense", "own"]
    return Plan(load_config({"tasks": tasks, "treebanks": {"own": treebank}, "analysis": analysis}))


def test_only_what_a_gain_or_transfer_needs_is_planned(tmp_path):
    plain = plan(tmp_path)
    baselines = {"bert": "bert+static", "elmo": "elmo+layer0", "gpt": "gpt+static"}
    assert plain.gain_baselines == {"own": baselines}
    assert plain.gain_only_baselines == {name: ["own"] for name in baselines.values()}
    assert plain.encoder_settings("gpt+static").items() >= {"kind": "input_embeddings", "pooling": "mean"}.items()
    assert plain.kept_positions("subject_number", "bert", "mlp1024") == []
    assert plan(tmp_path, baselines=["context_free"]).gain_only_baselines == {}
    moving = plan(tmp_path, transfer=[{"train": "subject_number", "test": "own"}])
    assert moving.tasks_of("bert+static") == ["subject_number", "own"]
    assert [moving.kept_positions(task, "bert", "mlp1024") for task in moving.config.tasks] == [["subject"], [], []]
    with pytest.raises(InputError, match="must be listed under `tasks`"):
        plan(tmp_path, transfer=[{"train": "object_number", "test": "own"}])
