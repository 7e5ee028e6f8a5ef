"""Every source of sentences is dealt to folds in which the controls of a single split still hold."""

import random
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from conllu_files import NOUNS, both_numbers, clause, treebank

from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.task import Task
from neighborprobe.config import load_config
from neighborprobe.errors import InputError
from neighborprobe.report.preview import preview
from neighborprobe.stimuli.folds import with_folds
from neighborprobe.stimuli.sources import task_sentences, task_source
from neighborprobe.stimuli.tallies import readable_part
from neighborprobe.storage.sentences import Unreadable, read_sentences, write_sentences


def generated(task="subject_number", train=80, test=20, **settings):
    return task_sentences(load_config({"tasks": [task], "sentences": {"train": train, "test": test}} | settings), task)


def sizes(sentences):
    return np.bincount(sentences.folds).tolist()


def is_whole(sentences, values):
    return pd.Series(sentences.folds).groupby(pd.Series(list(values))).nunique().max() == 1


def label_counts(sentences):
    return pd.crosstab(sentences.folds, sentences.column("label")).to_numpy()


@pytest.fixture
def load(tmp_path):
    def load(header, rows, entry=(), **settings):
        (tmp_path / "own.csv").write_text("\n".join([f"sentence,label{header}", *rows]))
        entry = {"file": str(tmp_path / "own.csv"), "positions": {"noun": 1}, "target": "noun"} | dict(entry)
        return task_sentences(load_config({"tasks": ["mine"], "datasets": {"mine": entry}} | settings), "mine")

    return load


def rows(further=lambda i: "", count=60):
    """Each noun has two sentences, and no sentence has a partner."""
    return [f"The noun{i // 2} saw v{i}.,{'ab'[i // 2 % 2]}{further(i)}" for i in range(count)]


# Generated tasks


def test_the_sizes_decide_the_folds_unless_a_number_is_asked_for():
    assert sizes(generated(train=44, test=20)) == [20, 22, 22]
    assert sizes(generated(train=10, test=40)) == [40, 10]
    assert sizes(generated(train=83, test=20)) == [20, 22, 20, 20, 21]
    assert sizes(generated(analysis={"folds": 2})) == [50, 50]
    assert "fold" not in generated(cross_validate=False).columns


def test_folds_that_are_asked_for_get_their_runs_and_need_cross_validation():
    assert [load_config({"runs": runs, "analysis": {"folds": 4}}).runs for runs in (1, 9)] == [4, 9]
    with pytest.raises(InputError, match="Remove one of the two"):
        load_config({"cross_validate": False, "analysis": {"folds": 4}})


def test_few_words_give_fewer_folds(caplog):
    sentences = generated(target_words=6)
    assert sizes(sentences) == [20, 40, 40] and is_whole(sentences, sentences.columns["target_group"])
    assert "3 folds in place of 5, since its target words form only 3" in caplog.text


def test_words_that_just_fill_a_single_split_are_enough(tmp_path, caplog):
    # Each of 8 nouns gives 10 sentences, so a fold of one noun cannot have 16.
    (tmp_path / "nouns.csv").write_text("lemma,one,many\n" + "".join(f"n{n},n{n},n{n}s\n" for n in range(8)))
    (tmp_path / "verbs.csv").write_text("lemma\n" + "".join(f"v{n}\n" for n in range(5)))
    slots = {"noun": {"table": "nouns"}, "verb": {"table": "verbs"}}
    definition = {"template": "own", "target": "noun", "feature": "number", "by": "form", "labels": ["one", "many"]}
    template = {"text": "The {noun} {verb}.", "slots": slots, "positions": list(slots)}
    study = {"lexicon": str(tmp_path), "templates": {"own": template}, "task_definitions": {"mine": definition}}
    sentences = generated("mine", 60, 14, **study)
    assert sizes(sentences) == [14, 20, 20, 20] and len(set(sentences.texts)) == 74
    assert "4 folds in place of 5, since more could not be filled" in caplog.text


# Single files


def test_a_file_is_dealt_by_word_whatever_its_order(load):
    sentences, backwards = load("", rows()), load("", rows()[::-1])
    assert (label_counts(sentences) == 6).all() and sentences.fold_count == 5
    assert is_whole(sentences, sentences.columns["target_lemma"])
    assert sentences.folds.tolist() == backwards.folds.tolist()[::-1] != load("", rows(), seed=1).folds.tolist()


def test_a_rare_label_gives_fewer_folds_or_an_error(load, caplog):
    rare = [f"The rare{i} sat.,c" for i in range(3)]
    assert label_counts(load("", rows() + rare))[:, 2].tolist() == [1, 1, 1]
    assert "3 folds in place of 5" in caplog.text
    with pytest.raises(InputError, match="the label 'c' has too few target words"):
        load("", rows() + rare[:1])


def test_every_fold_gets_a_rare_position(load):
    lines = [line.replace(".,", " again.,") if i % 12 == 0 else line for i, line in enumerate(rows())]
    sentences = load("", lines, {"positions": {"noun": 1, "adverb": 4}, "optional": ["adverb"]})
    assert sorted(sentences.folds[sentences.present[:, 1]]) == [0, 1, 2, 3, 4]


def test_no_probe_is_trained_on_the_partner_of_a_row_that_it_tests(load):
    lines = [f"The {x}{word} v{i},{x}" for i in range(200) for x, word in (("a", i % 20), ("b", (i + i // 20) % 20))]
    sentences, pairs = load("", lines), np.arange(400) // 2
    assert len(sentences) == 400 and sentences.fold_count == 5
    assert is_whole(sentences, sentences.columns["target_lemma"])
    for fold in range(5):
        assert (sentences.training_rows(fold) == ~np.isin(pairs, pairs[sentences.folds == fold])).all()


def test_a_users_split_is_dealt_anew_only_if_asked_and_if_its_conditions_allow(load):
    def side(i):
        return "train" if i < 40 else "test"

    asked = {"analysis": {"folds": 3}}
    assert "fold" not in load(",split", rows(lambda i: f",{side(i)}")).columns
    assert sizes(load(",split", rows(lambda i: f",{side(i)}"), **asked)) == [20, 20, 20]
    assert "fold" not in load(",split,condition", rows(lambda i: f",{side(i)},{i < 40}"), **asked).columns
    assert "fold" not in load(",split", rows(lambda i: f",{side(i)}"), {"target": None}, **asked).columns
    # Each side numbers its pairs from 0.
    lines = [f"The noun{i} v{i}.,{'ab'[i % 2]},{side(i)},{i % 40 // 2}" for i in range(60)]
    assert set(Counter(load(",split,pair", lines, **asked).columns["pair"]).values()) == {2}


def test_a_users_folds_are_followed_if_they_keep_words_apart(load, caplog):
    sentences = load(",fold", rows(lambda i: f",Fold{i // 20 + 1}"))
    assert sentences.folds.tolist() == [i // 20 for i in range(60)] and "WARNING" not in caplog.text
    sentences = load(",fold", rows(lambda i: f",{i % 3}"))
    assert is_whole(sentences, sentences.columns["target_lemma"]) and sentences.columns["own_fold"][:3] == list("012")
    assert "the target word 'noun0' is in two of its folds" in caplog.text
    assert load(",fold", rows(lambda i: f",{i // 20 if i else 'NA'}")).fold_count == 5
    assert "row 2: the column 'fold' is not used, since 'NA' is not the number of a fold" in caplog.text


@pytest.mark.parametrize("cross_validate", [False, True])
@pytest.mark.parametrize("name", ["fold", "partner_folds"])
def test_a_users_column_or_position_is_not_taken_for_our_folds(load, tmp_path, name, cross_validate):
    with_column = load(f",{name},own_{name}", rows(lambda i: f",x{i},y"), cross_validate=cross_validate)
    with_position = load("", rows(), {"positions": {"noun": 1, name: 3}}, cross_validate=cross_validate)
    for sentences in (with_column, with_position):
        write_sentences(sentences, tmp_path / "table.tsv")
        again = read_sentences(tmp_path / "table.tsv")
        assert again.positions == sentences.positions and again.columns.items() >= sentences.columns.items()
        assert again.fold_count == (5 if cross_validate else 1) and again.training_rows(0).sum() == 48
        # A table without folds is what it always was.
        assert cross_validate or name in (tmp_path / "table.tsv").read_text().splitlines()[0].split("\t")


def test_a_fold_that_loses_a_label_to_an_encoder_joins_another(load, caplog):
    sentences = load("", rows())
    lost = np.flatnonzero((sentences.folds == 0) & (sentences.column("label") == "a"))
    part, tally = readable_part("mine", sentences, "noun", Unreadable(dict.fromkeys(lost.tolist(), "too long"), {}))
    assert sorted(sizes(part)) == [12, 12, 12, 18] and "4 folds in place of 5" in caplog.text
    assert [count for outcome, _, count, _ in tally if outcome == "kept"] == sizes(part)


# Treebanks


def searched(folder, entry, settings=(), **files):
    study = {"tasks": ["mine"], "treebanks": {"mine": treebank(folder, entry, **files).source}} | dict(settings)
    return task_source(load_config(study), "mine").make_sentences()


@pytest.mark.parametrize("disjoint", [[], ["verb"]])
def test_a_treebank_whose_sentences_link_most_lemmas(tmp_path, disjoint):
    draw = random.Random(0).randrange
    clauses = [clause(f"n{draw(60)}x", i % 3 == 0, f"v{draw(150)}", i % 3 == 1 and f"n{draw(60)}x") for i in range(200)]
    sentences, tally = searched(tmp_path, {"disjoint": disjoint}, file="".join(clauses))
    verbs = [sentences.probed_words(row)[1] for row in range(len(sentences))]
    for values in [sentences.texts, sentences.columns["target_lemma"], *[verbs] * len(disjoint)]:
        assert is_whole(sentences, values)
    counts = label_counts(sentences)
    assert counts.shape == (5, 2) and (counts[:, 0] == counts[:, 1]).all() and counts.min() >= 10
    totals = Counter()
    for outcome, _, count, _ in tally:
        totals[outcome] += count
    assert totals["matched"] - totals["dropped"] == totals["kept"] == len(sentences)


def test_a_treebanks_limits_hold_for_every_run(tmp_path):
    content = "".join(clause(noun, n % 2, f"v{n}") for noun in NOUNS for n in range(6))
    assert sizes(searched(tmp_path, {"at_most": {"train": 16, "test": 10}}, file=content)[0]) == [4] * 5
    assert sizes(searched(tmp_path, {"at_most": {"train": 99, "test": 6}}, file=content)[0]) == [6] * 5


def test_a_treebanks_own_split_is_pooled_only_if_asked(tmp_path, caplog):
    files = {"train": both_numbers(NOUNS[:2]), "test": both_numbers(NOUNS[2:3])}
    assert "fold" not in searched(tmp_path, {}, **files)[0].columns
    assert sizes(searched(tmp_path, {}, {"analysis": {"folds": 4}}, **files)[0]) == [2, 2, 2]
    assert "3 folds in place of 4" in caplog.text


# The audit and the preview


def test_the_audit_finds_a_fault_in_any_fold():
    def serious(folds):
        table = audit("task", Task(with_folds(sentences, folds), ["subject"]), {})
        return " | ".join(table[table.severity == "serious"].finding)

    sentences = generated()
    folds, labels = sentences.folds, sentences.column("label")
    assert serious(folds.tolist()) == ""
    assert "seen in training" in serious([2, *folds[1:].tolist()])
    assert "of fold 3 has only one label" in serious(np.where((folds == 3) & (labels == "plural"), 4, folds).tolist())


def test_the_preview_shows_the_folds_and_whether_all_are_tested():
    config = load_config({"tasks": ["verb_tense"], "sentences": {"train": 80, "test": 20}, "runs": 3})
    shown = preview(config, "verb_tense")
    assert "fold 4, 20 sentences" in shown and "Set `runs: 5` to test every word" in shown
