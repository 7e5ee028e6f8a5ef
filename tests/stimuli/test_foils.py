"""With `predicts`, a treebank's word becomes the blank, and its foil is a form that the files attest."""

import pytest
from conllu_files import NOUNS, SUBJECTS, sentence, treebank

from neighborprobe.config import load_config
from neighborprobe.errors import InputError
from neighborprobe.stimuli.sources import task_source
from neighborprobe.stimuli.treebanks import TreebankSearch
from neighborprobe.storage.sentences import read_sentences, write_sentences

NO_FOIL = "no other form of verb is attested that differs only in Number"


def clause(noun, number, verb, lemma="sleep", feats=None):
    feats = feats or f"Number={number}|Tense=Pres"
    return sentence(
        None,
        f"{noun} {noun} NOUN Number={number} 2 nsubj",
        f"{verb} {lemma} VERB {feats} 0 root",
        "here here ADV _ 2 advmod",
    )


# These keep two labels in every search.
BOTH = clause("owl", "Sing", "sleeps") + clause("owls", "Plur", "sleep")


def foils(folder, content, **settings):
    search = TreebankSearch(treebank(folder, {"predicts": "verb"} | settings, file=content))
    table = search.candidates()
    found = dict(zip(table.texts, zip(table.columns["expected"], table.columns["foil"], strict=True), strict=True))
    return found, {reason: count for outcome, reason, count, _ in search.tally if outcome == "dropped"}


def test_the_table_has_a_blank_and_every_match_is_counted(tmp_path):
    content = "".join(clause(noun, "Sing", "sleeps") + clause(f"{noun}s", "Plur", "sleep") for noun in NOUNS)
    content += clause("cat", "Sing", "purrs", "purr")
    pattern = SUBJECTS["words"] | {"after": {"offset": {"verb": 1}}, "same": {"upos": "VERB", "last": True}}
    entry = treebank(tmp_path, {"predicts": "verb", "words": pattern}, file=content).model_dump()
    source = task_source(load_config({"tasks": ["own"], "treebanks": {"own": entry}}), "own")
    sentences, tally = source.make_sentences()
    write_sentences(sentences, tmp_path / "own.tsv")
    sentences = read_sentences(tmp_path / "own.tsv")
    assert source.scored == sentences.scored == "answers" and set(sentences.source_rows()) == {None}
    for row, text in enumerate(sentences.texts):
        words = dict(zip(sentences.positions, sentences.probed_words(row), strict=True))
        assert text == f"{words['subject']} ___ here"
        assert (words["verb"], words["same"], words["after"]) == ("___", "___", "here")
    answers = zip(*(sentences.columns[name] for name in ("label", "expected", "foil")), strict=True)
    assert set(answers) == {("Sing", "sleeps", "sleep"), ("Plur", "sleep", "sleeps")}
    assert tally.counts["dropped", NO_FOIL] == 1
    assert sum(count for outcome, _, count, _ in tally if outcome in ("dropped", "kept")) == 21


@pytest.mark.parametrize(
    ("word", "other", "foil"),
    [
        ("Is", "are", "Are"),
        ("IS", "are", "ARE"),
        ("is", "ARE", "are"),
        ("CD", "CDs", "CDs"),
        ("İçer", "içerler", "İçerler"),
    ],
)
def test_a_foil_has_the_capitals_of_its_word(tmp_path, word, other, foil):
    found, _ = foils(tmp_path, clause("cat", "Sing", word) + clause("cats", "Plur", other))
    assert found["cat ___ here"] == (word, foil)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (clause("cat", "Sing", "hit", "hit") + clause("cats", "Plur", "Hit", "hit"), NO_FOIL),
        (clause("cat", "Sing", "slept", feats="Number=Sing|Tense=Past"), NO_FOIL),
        (clause("cat", "Sing", "a", "x") + clause("cats", "Plur", "b", "x", "Number=Plur,Sing|Tense=Pres"), NO_FOIL),
        (clause("cat", "Sing", "sleep", feats="Number=Plur|Tense=Pres"), "verb has another Number than the target"),
        (clause("cat", "Sing", "sleeping", feats="VerbForm=Ger"), "verb has no Number"),
        (clause("cat", "Sing", "slep", feats="Number=Sing|Typo=Yes"), "verb has no lemma, or is misspelt"),
        (clause("cat___", "Sing", "sleeps"), "its own underscores would be taken for the blank"),
    ],
)
def test_a_match_without_a_true_foil_is_dropped(tmp_path, content, reason):
    found, dropped = foils(tmp_path, BOTH + content)
    assert not any(text.startswith(("cat ", "cat_")) for text in found) and list(dropped) == [reason]


def test_one_slip_of_annotation_neither_gives_nor_takes_a_foil(tmp_path):
    right = "".join(clause(noun, "Sing", "sleeps") + clause(f"{noun}s", "Plur", "sleep") for noun in NOUNS[:2])
    found, _ = foils(tmp_path, right + clause("cat", "Sing", "sleep"))
    assert len(found) == 4 and set(found.values()) == {("sleeps", "sleep"), ("sleep", "sleeps")}


def test_a_label_that_shares_the_form_is_passed_over(tmp_path):
    forms = {"Sing": "dem", "Dual": "dem", "Plur": "den"}
    content = "".join(clause(number, number, form) for number, form in forms.items())
    found, _ = foils(tmp_path, content, labels=list(forms))
    assert list(found.values()) == [("dem", "den"), ("dem", "den"), ("den", "dem")]


def test_a_foil_is_joined_to_its_neighbours_as_its_word_is(tmp_path):
    def negated(noun, number, verb):
        words = [f"{noun} {noun} NOUN Number={number} 2 nsubj", f"2-3 {verb}n't"]
        return sentence(None, *words, f"{verb} be VERB Number={number}|Tense=Pres 0 root", "n't not PART _ 2 advmod")

    def elided(noun, number, verb):
        words = [f"{noun} {noun} NOUN Number={number} 2 nsubj _", f"{verb} go VERB Number={number}|Tense=Pres 0 root"]
        return sentence(None, words[0], f"{words[1]} SpaceAfter=No", "ici ici ADV _ 2 advmod")

    content = negated("cat", "Sing", "is") + negated("cats", "Plur", "are")
    found, dropped = foils(tmp_path, content + elided("dog", "Sing", "v'") + clause("dogs", "Plur", "vont", "go"))
    assert found == {"cat ___n't": ("is", "are"), "cats ___n't": ("are", "is")} and dropped == {NO_FOIL: 2}


def test_text_without_spaces_gets_none(tmp_path):
    first = sentence(
        "我看见他。", "我 我 X _ 2 dep", "看见 看见 X _ 0 root", "他 他 PRON Number=Sing 2 obj", "。 。 PUNCT _ 2 punct"
    )
    second = sentence("他们来了", "他们 他 PRON Number=Plur 2 nsubj", "来了 来 X _ 0 root")
    found, _ = foils(tmp_path, first + second, words={"it": {"upos": "PRON"}}, target="it", predicts="it")
    assert found == {"我看见___。": ("他", "他们"), "___来了": ("他们", "他")}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predicts": "verbs"}, "predicts: unknown word 'verbs'. Did you mean 'verb'"),
        ({"predicts": {"Sing": "is", "Plur": "are"}}, "name one of `words`"),
        ({"label": "deprel"}, "finds foils by a feature"),
        ({"words": {"subject": {}, "verb": {"optional": True}}}, "cannot be `optional`"),
    ],
)
def test_mistakes_stop_the_config(changes, message):
    with pytest.raises(InputError, match=message):
        load_config({"treebanks": {"own": SUBJECTS | {"file": "own.conllu", "predicts": "verb"} | changes}})
