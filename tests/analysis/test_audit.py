import itertools

import numpy as np
import pytest

from neighborprobe.analysis.audit import audit, revealing_words
from neighborprobe.analysis.task import Task
from neighborprobe.config.datasets import Dataset
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.storage.sentences import Sentences
from planted import make_task, matched_task


def findings(task, severity="serious", pieces=None):
    table = audit("task", task, pieces or {})
    return " | ".join(table[table.severity == severity].finding)


def sound_rows():
    sentences = matched_task().sentences
    columns = [sentences.columns[name] for name in ("split", "label", "target_lemma")]
    return list(zip(*columns, [text.split()[1] for text in sentences.texts], strict=True))


def test_a_sound_task_passes(caplog):
    assert findings(matched_task()) == "" and caplog.text == ""


@pytest.mark.parametrize(
    ("spoil", "finding"),
    [
        (lambda rows: [r for r in rows if r[:2] != ("test", "a")], "the test set has only one label"),
        (lambda rows: [r for i, r in enumerate(rows) if r[1] == "a" or i % 4 == 1], "from 33.3% to 66.7%"),
        (lambda rows: [(s, label, w.replace("a29", "a0"), c) for s, label, w, c in rows], "seen in training ('a0')"),
        (lambda rows: rows + rows[:100], "400 of 500 training sentences are distinct"),
        (lambda rows: [(s, label, w, "7") for s, label, w, _ in rows], "100% of sentences have a number"),
        (lambda rows: [(s, label, w, label) for s, label, w, _ in rows], "'other' alone predicts 100.0%"),
        (lambda rows: [(s, x, w, str(x == "a" if s == "test" else x == "b")) for s, x, w, _ in rows], "predicts 0.0%"),
        (lambda rows: [(s, label, f"dog{label}", c) for s, label, _, c in rows], "so this tests word identity"),
        (lambda rows: rows[:460], "the test set has 6 target words"),
    ],
)
def test_a_planted_fault_is_found_and_printed(spoil, finding, caplog):
    assert finding in findings(make_task(spoil(sound_rows())))
    assert finding in caplog.text


def test_a_lemma_with_both_labels_is_one_target_word():
    task = make_task([(split, label, f"noun{word[1:]}", context) for split, label, word, context in sound_rows()])
    assert "the test set has 10 target words, of 30 in all, and each label has at least 10" in findings(task, "note")


def test_split_words_are_counted():
    assert "bert splits a word in 2% of sentences ('a1')" in findings(matched_task(), "note", {"bert": {"a1": 2}})


def test_words_that_an_encoder_cannot_read_are_counted():
    found = findings(matched_task(), "note", {"bert": {"a1": 0}})
    assert "bert cannot read an unprobed word in 2% of sentences ('a1')" in found


def test_the_known_defects_of_the_authors_data_are_found(shared):
    def released(name):
        files = {split: str(shared / f"release/data/targeted_tasks/{name}/{split}.csv") for split in ("train", "test")}
        positions = {"det1": 0, "subject": 1, "verb": 2, "det2": 3, "object": 4}
        return Task(load_dataset(Dataset(**files, positions=positions, target="subject"), 0), ["subject"])

    animacy = findings(released("subject_animacy"))
    assert "72% of sentences have a number in place of a word ('0', '1')" in animacy
    assert "3,410 of 4,000 training" in animacy and "701 of 1,000 test" in animacy and "seen in training" in animacy
    assert "each label has at least 2 of them" in animacy
    assert "9 target words, of 40 in all" in findings(released("subject_gender"))
    assert "labels have from" in findings(released("subject_gender"), "note")


def natural_task(verb, thing=lambda n: "bread"):
    """Sentences of several lengths, in which no noun or verb occurs twice."""
    stems = ["".join(letters) for letters in itertools.product("bdgklmpt", "aeiou", "bdgklmpt")]
    stems = np.random.default_rng(0).permutation(stems)
    labels = ["singular", "plural"] * (len(stems) // 2)
    texts = [
        f"The {stem}er{'s' * (label == 'plural')} {verb(stem, label)} {thing(n)}{' again' * (n % 3)}."
        for n, (stem, label) in enumerate(zip(stems, labels, strict=True))
    ]
    columns = {"split": ["train"] * 220 + ["test"] * 100, "label": labels, "target_lemma": stems.tolist()}
    indices = np.tile([1, 2, 3], (len(texts), 1))
    return Task(Sentences(texts, ["subject", "verb", "object"], indices, columns), ["subject"])


@pytest.mark.parametrize(
    ("verb", "clue"),
    [
        (lambda stem, label: stem + "s" * (label == "singular"), "ending"),
        (lambda stem, label: stem + ("ait" if label == "singular" else "ent"), "ending"),
        (lambda stem, label: ("a" if label == "singular" else "wa") + stem, "beginning"),
    ],
)
def test_an_affix_of_unseen_words_gives_the_label_away(verb, clue):
    assert findings(natural_task(verb)).startswith(f"the {clue} of the word at 'verb' alone predicts 100.0%")
    found = revealing_words(audit("task", natural_task(verb), {}).finding)
    assert len(found) == 2 and found[0] == f"the {clue} of the word at 'verb' alone predicts 100.0% of test labels"


def test_past_tense_and_amounts_of_money_raise_no_alarm():
    task = natural_task(lambda stem, _: f"{stem}ed", lambda n: "bread" if n % 7 else "$300 in 1990")
    assert findings(task) == findings(task, "note") == ""


def test_words_are_taken_by_their_spans_and_a_blank_is_no_word():
    task = natural_task(lambda stem, label: f"{stem}{'s' * (label == 'singular')}'em", lambda n: "___")
    assert findings(task, pieces={"gpt": {"___": 0}}) == ""
    spans = [(text.index(" ", 4) + 1, text.index("'")) for text in task.sentences.texts]
    task.sentences.columns["verb_span"] = [f"{start}:{end}" for start, end in spans]
    assert "the ending of the word at 'verb'" in findings(task)


def test_two_targets_of_a_sentence_without_spaces_are_no_duplicates():
    texts = [f"猫{chr(0x4E00 + n)}犬" for n in range(20) for _ in "ab"]
    columns = {
        "split": ["train"] * 30 + ["test"] * 10,
        "label": ["a", "b"] * 20,
        "target_lemma": [f"{text}{row}" for row, text in enumerate(texts)],
        "noun_span": ["0:1", "2:3"] * 20,
    }
    task = Task(Sentences(texts, ["noun"], np.zeros((40, 1), int), columns), ["noun"], real_text=True)
    assert "30 of 30 training sentences are distinct" in audit("task", task, {}).finding.tolist()
