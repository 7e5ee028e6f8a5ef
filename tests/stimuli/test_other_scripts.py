"""Turkish letters, Hebrew tokens of several words, and treebanks without their words."""

# ruff: noqa: RUF001

from collections import Counter

import pytest
from conllu_files import NOUNS, both_numbers, clause, sentence, treebank

from neighborprobe.config import load_config
from neighborprobe.encoders.word_vectors import WordVectorEncoder
from neighborprobe.errors import InputError
from neighborprobe.stimuli.conllu import read_trees
from neighborprobe.stimuli.sources import task_sentences
from neighborprobe.stimuli.treebanks import TreebankSearch
from neighborprobe.storage.spelling import fold_case

WITHHELD = sentence("___ ____ _____", "_ _ DET _ 2 det", "_ _ NOUN Number=Plur 3 nsubj", "_ _ VERB _ 0 root")


def said(words, times=1):
    """Each word as the subject of some verbs of its own. Its lemma is the word as it is written."""
    return "".join(clause(word, False, f"v{n}x{k}") for n, word in enumerate(words) for k in range(times))


def dataset(folder, rows):
    (folder / "own.tsv").write_text("sentence\tlabel\tsplit\n" + "".join("\t".join(r) + "\n" for r in rows), "utf-8")
    entry = {"file": str(folder / "own.tsv"), "positions": {"noun": 0}, "target": "noun"}
    return task_sentences(load_config({"tasks": ["own"], "datasets": {"own": entry}}), "own")


@pytest.mark.parametrize(
    ("text", "lower"),
    [
        ("İki", "iki"),
        ("I\u0307ki", "iki"),
        ("İki".lower(), "iki"),
        ("Işık", "ışık"),
        ("İNANILMAZ", "inanılmaz"),
        ("I saw İzmir", "i saw izmir"),
        ("Maße, ΟΔΟΣ", "maße, οδος"),
    ],
)
def test_lower_case(text, lower):
    assert fold_case(text) == lower


@pytest.mark.parametrize(
    ("wish", "found"),
    [
        ("iki", ["İki", "İKİ", "iki"]),
        ("İki", ["İki", "İKİ", "iki"]),
        ("ırmak", ["Irmak", "ırmak"]),
        ("Irmak", ["Irmak", "ırmak"]),
        ("kır", ["kır"]),
        ("kir", ["kir"]),
    ],
)
@pytest.mark.parametrize("key", ["form", "lemma"])
def test_a_pattern_ignores_case_but_not_the_dot(tmp_path, key, wish, found):
    content = said(["İki", "İKİ", "iki", "Irmak", "ırmak", "kır", "kir"]) + clause("owl", True)
    words = {"subject": {key: [wish, "owl", "owls"]}}
    search = TreebankSearch(treebank(tmp_path, {"words": words}, file=content))
    assert [match.text.split()[1] for match in search.matches] == [*found, "owls"]


@pytest.mark.parametrize("labels", [None, ["İri", "ırmak", "kır", "kir"]])
def test_a_word_is_one_label_in_any_case(tmp_path, labels):
    content = said(["İri", "iri", "Irmak", "ırmak", "kır", "Kır", "kir", "Kir"], times=5)
    search = TreebankSearch(treebank(tmp_path, {"label": "form", "labels": labels}, file=content))
    assert Counter(match.label for match in search.matches) == dict.fromkeys(["iri", "ırmak", "kır", "kir"], 10)


def test_a_datasets_targets_and_labels_in_any_case(tmp_path):
    words = ["İki", "iki", "Irmak", "ırmak", "kır", "kir"]
    rows = [(f"{word} v{n}", "ab"[n % 2], "train" if n < 4 else "test") for n, word in enumerate(words)]
    assert dataset(tmp_path, rows).columns["target_lemma"] == ["iki", "iki", "ırmak", "ırmak", "kır", "kir"]
    for first, second in (words[:2], words[2:4]):
        with pytest.raises(InputError, match="differs only in case"):
            dataset(tmp_path, [("a b", first, "train"), ("c d", second, "train"), ("e f", first, "test")])


def test_word_vectors_are_found_under_turkish_lower_case(tmp_path):
    (tmp_path / "vectors.txt").write_text("iki 1 0\nırmak 2 0\n", encoding="utf-8")
    assert WordVectorEncoder(tmp_path / "vectors.txt").count_pieces(["İki", "Irmak", "irmak"]) == [1, 1, 0]


@pytest.mark.parametrize(
    ("token", "forms", "written"),
    [
        ("בבית", ["ב", "ה_", "בית"], ["ב", None, "בית"]),
        ("ובבית", ["ו", "ב", "ה_", "בית"], ["ו", "ב", None, "בית"]),
        ("בהר", ["ב", "ה_", "הר"], ["ב", None, "הר"]),  # the noun's first letter is not the article
        ("בביתו", ["ב", "בית_", "_של_", "_הוא"], ["ב", "בית", None, None]),
        ("Zum", ["zu", "dem"], ["Zu", None]),
        ("dello", ["di", "lo"], [None, "lo"]),
        ("del", ["de", "el"], [None, "el"]),
        ("İyiydi", ["iyi", "ydi"], ["İyi", "ydi"]),
    ],
)
def test_the_words_at_either_end_of_a_token_have_their_characters(tmp_path, token, forms, written):
    words = ["a a X _ 0 root", f"2-{len(forms) + 1} {token}", *(f"{form} _ NOUN _ 1 dep" for form in forms)]
    (tmp_path / "own.conllu").write_text(sentence(f"a {token}", *words), encoding="utf-8")
    (tree,) = read_trees(str(tmp_path / "own.conllu"))
    assert [span and tree.text[slice(*span)] for span in tree.spans[1:]] == written


@pytest.mark.parametrize("text", ["___ ____ _____", "_ _ _"])
def test_withheld_words_are_dropped_and_counted(tmp_path, text):
    partly = clause("poet", True, "_")
    underscore = sentence("_ owl ran", "_ _ SYM _ 3 dep", "owl owl NOUN Number=Sing 3 nsubj", "ran ran VERB _ 0 root")
    content = both_numbers() + WITHHELD.replace("___ ____ _____", text) * 3 + partly + underscore
    search = TreebankSearch(treebank(tmp_path, file=content))
    assert search.tally.counts["dropped", "the words of its sentence are withheld"] == 4
    assert len(search.matches) == 2 * len(NOUNS) + 1 and search.matches[-1].text == "_ owl ran"


@pytest.mark.parametrize("changes", [{}, {"words": {"subject": {"lemma": "owl"}}}])
def test_a_treebank_without_any_words_is_refused(tmp_path, changes):
    with pytest.raises(InputError, match="the words of 5 of the 5 sentences are withheld"):
        TreebankSearch(treebank(tmp_path, changes, file=WITHHELD * 5))


def test_a_few_withheld_sentences_are_not_blamed_for_a_mistyped_pattern(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'NOUN'"):
        TreebankSearch(treebank(tmp_path, {"words": {"subject": {"upos": "NOUNS"}}}, file=both_numbers() + WITHHELD))
