"""Users' word lists: no word is lost in silence, and no test word is seen in training."""

import pytest

from neighborprobe.config import load_config
from neighborprobe.errors import InputError
from neighborprobe.report import preview
from neighborprobe.stimuli import tallies
from neighborprobe.stimuli.sources import task_sentences

NOUNS = "lemma,singular,plural,class\n" + "".join(f"n{i}x,n{i}x,n{i}xs,person\n" for i in range(30))


@pytest.fixture
def study(tmp_path):
    def study(files, **other):
        for name, content in files.items():
            (tmp_path / name).write_text(content, encoding="utf-8")
        slots = {"noun": {"table": "nouns", "where": {"class": "person"}}, "other": other or {"table": "others"}}
        task = {"template": "own", "target": "noun", "feature": "number", "by": "form"}
        return load_config(
            {
                "lexicon": str(tmp_path),
                "tasks": ["own"],
                "sentences": {"train": 160, "test": 40},
                "templates": {"own": {"text": "The {noun} by the {other}.", "positions": list(slots), "slots": slots}},
                "task_definitions": {"own": task | {"labels": ["singular", "plural"]}},
            }
        )

    return study


def lemmas(config):
    sentences = task_sentences(config, "own")
    return [[word.removesuffix("s") for word in sentences.probed_words(row)] for row in range(len(sentences))]


OTHERS = "lemma\n" + "".join(f"o{i}\n" for i in range(10))


@pytest.mark.parametrize("value", ["\uff50\uff45\uff52\uff53\uff4f\uff4e", "person\u200e", "per\u00adson"])
def test_names_of_files_and_classes_as_people_type_them(study, value):
    config = study({"nouns.CSV": NOUNS.replace("person", value, 3), "Others.txt": OTHERS})
    assert len({noun for noun, _ in lemmas(config)}) == 30


def test_a_word_that_a_slip_leaves_out_is_named(study, caplog):
    lemmas(study({"nouns.csv": NOUNS.replace("person", "persn", 1), "others.csv": OTHERS}))
    assert "nouns.csv, row 2: this word is left out where the class must be 'person'" in caplog.text
    with pytest.raises(InputError, match=r"nouns.csv, row 2: class 'person\.' differs only in form"):
        lemmas(study({"nouns.csv": NOUNS.replace("person", "person.", 2)}))


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ("lemma,group\nhorse,equine.\npony,Equine\n", "row 3: group 'Equine' is spelt otherwise"),
        ("lemma\n", "has a header but no words"),
    ],
)
def test_doubtful_lists_are_refused(study, others, message):
    with pytest.raises(InputError, match=f"others.csv.* {message}"):
        lemmas(study({"nouns.csv": NOUNS, "others.csv": others}))


SHARING = [
    {"table": "nouns", "form": "plural"},
    {"table": "copy", "form": "singular"},
    {"table": "plurals"},
]
FILES = {"nouns.csv": NOUNS, "copy.csv": NOUNS, "plurals.csv": "lemma\n" + "".join(f"n{i}xs\n" for i in range(30))}


@pytest.mark.parametrize("other", SHARING)
def test_target_words_fill_no_other_slot_from_any_table(study, caplog, other):
    targets, others = map(set, zip(*lemmas(study(FILES, **other)), strict=True))
    assert (len(targets), len(others)) == (20, 10) and not targets & others
    assert "only 20 target words a label" in caplog.text and "takes_targets" in caplog.text


@pytest.mark.parametrize("other", SHARING)
def test_a_slot_may_take_them_but_not_in_their_own_sentence(study, other):
    rows = lemmas(study(FILES, **other, takes_targets=True))
    targets, others = map(set, zip(*rows, strict=True))
    assert len(targets) == 30 and targets == others
    assert all(noun != other for noun, other in rows)


def test_a_verb_with_a_nouns_lemma_is_another_word(study):
    verbs = "lemma,past\n" + "".join(f"n{i}x,n{i}xed\n" for i in range(30))
    rows = lemmas(study({"nouns.csv": NOUNS, "verbs.csv": verbs}, table="verbs", form="past"))
    assert [len(set(words)) for words in zip(*rows, strict=True)] == [30, 30]


def test_too_few_words_to_share(study):
    with pytest.raises(InputError, match=r"no word of .* is left for the slot 'other'.*takes_targets"):
        lemmas(study({"nouns.csv": "\n".join(NOUNS.split()[:3])}, table="nouns"))


def test_a_slow_task_shows_its_progress(study, monkeypatch, capsys):
    config = study({"nouns.csv": NOUNS, "others.csv": OTHERS})
    lemmas(config)
    assert not capsys.readouterr().err
    monkeypatch.setattr(tallies, "QUIET_SECONDS", 0)
    lemmas(config)
    assert "200/200" in capsys.readouterr().err


def test_a_large_task_is_previewed_in_part(study, monkeypatch):
    config = study({"nouns.csv": NOUNS, "others.csv": OTHERS})
    whole = preview.preview(config, "own").splitlines()
    monkeypatch.setattr(preview, "MOST_GENERATED", 100)
    part = preview.preview(config, "own").splitlines()
    assert "about 100 of the 200 sentences" in part[2] and part[4] == "  fold 0, 20 sentences"
    assert part[5:9] == whole[4:8]
