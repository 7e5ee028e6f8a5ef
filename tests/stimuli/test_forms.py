"""Forms of one word stay on one side of a split, count once in an interval, and are found by the audit."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.task import Task
from neighborprobe.config.datasets import Dataset
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.stimuli.families import look_alikes, words_of_forms
from neighborprobe.storage.sentences import read_sentences, write_sentences

SYLLABLES = list(map("".join, product("bdfgklmnprtv", "aeiou")))
# No two begin with the same three letters.
STARTS = list(map("".join, product(SYLLABLES[:50], "mn")))
NOUNS = [start + "".join(np.random.default_rng(n).choice(SYLLABLES, 2)) for n, start in enumerate(STARTS)]
LABELS = dict(zip(NOUNS, "ab" * 50, strict=True))


def load(tmp_path, rows, header="sentence,label", seed=0, **options):
    """Through the sentence table, as in a run."""
    (tmp_path / "own.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    sentences = load_dataset(
        Dataset(file=str(tmp_path / "own.csv"), positions={"noun": 1}, target="noun", **options), seed
    )
    write_sentences(sentences, tmp_path / "task.tsv")
    return Task(read_sentences(tmp_path / "task.tsv"), ["noun"])


def both_forms(further=lambda noun, form: ""):
    """Two rows for each noun, and no two with the same context."""
    return [
        f"The {form} saw {form[::-1]}.,{LABELS[noun]}{further(noun, form)}"
        for noun in NOUNS
        for form in (noun, f"{noun}s")
    ]


def overlap(task):
    return audit("task", task, {}).query("check == 'overlap'")[["severity", "finding"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "words",
    [
        "goat,goats city,cities wolf,wolves knife,knives child,children woman,women run,running Dog,dogs,dog's",
        "city,cities fly,flies wife,wives life,lives crisis,crises",
        "Mutter,Mütter Buch,Bücher Straße,STRASSEN macht,gemacht sagt,gesagt",
        "mange,mangent,mangeons cheval,chevaux été,étés",
        "книга,Книги,книгами стол,столы λόγος,λόγοι",
        "ev,evler göz,gözler ılık,Ilıklar İnsan,insanlar",  # noqa: RUF001
        "mtoto,watoto mgeni,wageni kitabu,vitabu kikapu,vikapu",
        "كتاب,الكتاب بيت,البيت معلم,معلمون מלך,מלכים",
        "学生,学生们 学校 書く,書いた 食べる,食べた 학생,학생들",
        "cat car can ball call horse house parent parrot noun1 noun12",
    ],
)
def test_forms_are_one_word_and_other_words_are_not(words):
    forms = [word.split(",") for word in words.split()]
    family = look_alikes(form for word in forms for form in word)
    assert [len({family[form] for form in word}) for word in forms] == [1] * len(forms)
    assert len(set(family.values())) == len(forms)


def test_the_other_words_of_a_phrase_are_no_stem():
    family = look_alikes(["the dog", "the cat", "the cats"])
    assert family["the dog"] != family["the cat"] == family["the cats"]


@pytest.mark.parametrize("parts", [("bdfg", "aeiou", "kmp"), (["word"], "abcdefg", "hijklmn"), [SYLLABLES[:5]] * 3])
def test_words_that_all_look_alike_are_not_chained(parts):
    nouns = list(map("".join, product(*parts)))
    family = look_alikes(form for noun in nouns for form in (noun, f"{noun}s"))
    assert all(family[noun] == family[f"{noun}s"] for noun in nouns)
    assert max(Counter(family.values()).values()) <= len(family) / 4


def test_true_lemmas_stay_apart_and_lend_their_forms():
    rows = [("bear", "bears"), ("beard", "beards"), ("mouse", "mice"), ("mice", "mice")]
    assert words_of_forms(*zip(*rows, strict=True)) == ["bear", "beard", "mice", "mice"]


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("", lambda noun, form: ""),
        (",target_lemma", lambda noun, form: f",{form}"),
        (",lemma", lambda noun, form: f",{noun}" if NOUNS.index(noun) % 3 else ","),
        (",target_lemma", lambda noun, form: f",{noun.upper()}" if form == noun else ","),
        (",target_group", lambda noun, form: f",g{NOUNS.index(noun)}" if form == noun else ","),
    ],
)
def test_forms_stay_on_one_side_and_count_once(tmp_path, column, cell):
    task = load(tmp_path, both_forms(cell), f"sentence,label{column}")
    assert task.in_test[::2].tolist() == task.in_test[1::2].tolist() and 36 <= task.in_test.sum() <= 44
    assert task.units[::2].tolist() == task.units[1::2].tolist() and len(set(task.units)) == 100
    assert overlap(task) == [["ok", "no test target occurs as a target in training"]]


def test_arbitrary_labels_cannot_be_learnt_from_the_other_form(tmp_path):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(100, 300)).repeat(2, axis=0) + 0.3 * rng.normal(size=(200, 300))

    def accuracy(seed, **options):
        task = load(tmp_path, both_forms(), seed=seed, **options)
        probe = LogisticRegression().fit(vectors[~task.in_test], task.labels[~task.in_test])
        return probe.score(vectors[task.in_test], task.labels[task.in_test])

    assert 0.35 < np.mean([accuracy(seed) for seed in range(8)]) < 0.62
    assert np.mean([accuracy(seed, group_forms=False) for seed in range(3)]) > 0.75


def test_a_phrase_that_is_given_as_written_is_no_true_lemma():
    rows = [("goat herd", "herd"), ("goat herds", "herds"), ("night owl", "owl")]
    assert words_of_forms(*zip(*rows, strict=True)) == ["goat herd", "goat herd", "night owl"]


def test_the_split_of_forms_does_not_depend_on_the_order_of_rows(tmp_path):
    assert load(tmp_path, both_forms()).in_test.tolist() == load(tmp_path, both_forms()[::-1]).in_test.tolist()[::-1]


def test_the_audit_counts_the_forms_that_an_own_split_parts(tmp_path):
    def split(noun, form):
        return ",test" if noun in NOUNS[:10] or (noun in NOUNS[10:22] and form != noun) else ",train"

    task = load(tmp_path, both_forms(split), "sentence,label,split")
    ((severity, finding),) = overlap(task)
    first = min(NOUNS[10:22])
    assert severity == "serious" and finding.startswith("12 of 32 test") and f"'{first}s/{first}'" in finding


def test_a_chance_likeness_is_only_a_note(tmp_path):
    rows = [f"The {noun} left.,{LABELS[noun]},{'test' if noun in NOUNS[:10] else 'train'}" for noun in NOUNS]
    task = load(tmp_path, [*rows, "The bear left.,a,train", "The beard left.,b,test"], "sentence,label,split")
    ((severity, finding),) = overlap(task)
    assert severity == "note" and "'beard/bear'" in finding


@pytest.mark.parametrize("words", [{"bear": ["bear"], "beard": ["beard"]}, {"a": ["goat", "goats"], "b": ["wolf"]}])
def test_an_identity_task_stays_one(tmp_path, words):
    rows = [f"The {form} saw c{n}.,{label}" for label in words for form in words[label] for n in range(10)]
    task = load(tmp_path, rows)
    assert task.is_identity and set(task.contexts[task.in_test]).isdisjoint(task.contexts[~task.in_test])
