"""The word that the user meant is probed, and no column is passed over in silence."""

import csv

import pytest

from neighborprobe.config.datasets import Dataset
from neighborprobe.config.fields import MAX_LABELS
from neighborprobe.errors import InputError
from neighborprobe.stimuli.datasets import load_dataset

NOUNS = ["tailor", "baker", "judge", "pilot", "nurse", "owl", "horse", "pony", "clerk", "poet"]


def table(header, row="The {form} slept {place}.,{label}"):
    """Both forms of each noun. No two rows share a context."""
    forms = [(noun, noun + end, label) for noun in NOUNS for end, label in (("", "sg"), ("s", "pl"))]
    rows = [row.format(noun=noun, form=form, label=label, place=f"p{n}") for n, (noun, form, label) in enumerate(forms)]
    return "\n".join([header, *rows]) + "\n"


@pytest.fixture
def load(tmp_path):
    def load(content, seed=0, **settings):
        (tmp_path / "own.csv").write_text(content, encoding="utf-8")
        return load_dataset(
            Dataset(file=str(tmp_path / "own.csv"), **{"positions": {"noun": 1}, "target": "noun"} | settings), seed
        )

    return load


def side(sentences, column, split):
    return set(sentences.column(column)[sentences.column("split") == split])


@pytest.mark.parametrize("column", ["word", "lemma", "target_lemma"])
@pytest.mark.parametrize("sentence", ["The {form} slept {place}.", "{place} met the {form}."])
def test_indices_that_count_from_one(load, column, sentence):
    index = 2 if sentence.startswith("The") else 4
    content = table(f"sentence,label,at,{column}", f"{sentence},{{label}},{index},{{noun}}")
    with pytest.raises(InputError, match=r"row 2: .* 'tailor'.* shift is -1. Set `index_from: 1`"):
        load(content, positions={"noun": "at"})
    for source in ("at", index):
        assert load(content, positions={"noun": source}, index_from=1).probed_words(1) == ["tailors"]


def test_other_shifts(load, caplog):
    content = table("sentence,label,word", "The {form} slept {place}.,{label},{form}")
    with pytest.raises(InputError, match="Set `index_from: 0`"):
        load(content, index_from=1)
    with pytest.raises(InputError, match=r"shift is -2. Correct the indices"):
        load(content, positions={"noun": 3})
    with pytest.raises(InputError, match="row 22: the position 'noun' is 'the', but the word is 'cook'"):
        load(content + "Then the cook slept.,sg,cook\n")


def test_a_lemma_column_keeps_forms_together_unless_it_is_another_words(load, caplog):
    sentences = load(table("sentence,label,Lemma", "The {form} slept {place}.,{label},{noun}"))
    assert len(side(sentences, "target_lemma", "test")) == 2 and len(side(sentences, "target_lemma", "train")) == 8
    assert not caplog.text
    content = table("sentence,label,lemma", "The {form} walked {place}.,{label},walk")
    assert load(content, positions={"noun": 1, "verb": 2}).columns["target_lemma"][1] == "tailors"
    assert "'lemma' is not used, since it names another word" in caplog.text


@pytest.mark.parametrize(
    "column",
    ["target_lema", "noun lemma", "lemmas", "conditon", "Splits", "set", "expect", "foil", "noun_span"],
)
def test_a_column_that_looks_like_a_known_one_is_named(load, caplog, column):
    load(table(f"sentence,label,id,{column}", "The {form} slept {place}.,{label},1,x"))
    assert [f"{column.lower()!r} is not used" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("column", ["group", "Target group"])
@pytest.mark.parametrize("seed", range(3))
def test_near_duplicates_stay_on_one_side(load, column, seed):
    content = table(f"sentence,label,lemma,{column}", "The {form} slept {place}.,{label},{noun},{noun[1]}")
    sentences = load(content, seed=seed)
    assert sentences.columns["target_group"][::2] == [noun[1] for noun in NOUNS]
    assert not side(sentences, "target_group", "train") & side(sentences, "target_group", "test")


def test_groups_that_cut_across_words(load, caplog):
    row = "The {form} slept {place}.,{label},{noun},{place}"
    assert "target_group" not in load(table("sentence,label,lemma,group", row)).columns
    assert "'group' is not used" in caplog.text
    with pytest.raises(InputError, match="row 3: the target 'tailor' is in the group 'p1', but also in 'p0'"):
        load(table("sentence,label,lemma,target_group", row))


def test_a_sentence_with_several_rows_stays_on_one_side(load):
    rows = [f"The a{n} met the b{n}s.,{label},{at}\n" for n in range(20) for label, at in (("sg", 1), ("pl", 4))]
    splits = load("sentence,label,at\n" + "".join(rows), positions={"noun": "at"}).columns["split"]
    assert splits[::2] == splits[1::2] and splits.count("test") == 8


@pytest.mark.parametrize(
    "labels", [("1", "01"), ("-1", "\u22121"), ("0.5", "0.50"), ("0", "00"), ("pl", "p\u00adl"), ("pl", "\uff50\uff4c")]
)
def test_two_spellings_of_a_label_are_refused(load, labels):
    with pytest.raises(InputError, match=r"row 3: the label .* differs only in case or form"):
        load("sentence,label\nA b,{}\nA c,{}\n".format(*labels))


def test_labels_that_stay_apart_and_marks_that_do_not_count(load):
    labels = ["1", "10", "-1", "0.1", "0.01", "pl", "pl\u200e"]
    rows = [f"A w{n},{label},{split}\n" for n, label in enumerate(labels) for split in ("train", "test")]
    assert set(load("sentence,label,split\n" + "".join(rows)).columns["label"]) == set(labels[:-1])


@pytest.mark.parametrize("separator", ",;")
def test_quotes_that_stand_apart_like_words_need_the_setting(load, separator):
    content = (table("sentence,label") + '" The cooks sleep here . ",pl\n').replace(",", separator)
    with pytest.raises(InputError, match=r"row 22: .* two ways. Set `quoted: false`"):
        load(content)
    assert [load(content, quoted=quoted).probed_words(20) for quoted in (False, True)] == [["The"], ["cooks"]]


@pytest.mark.parametrize(
    ("sentence", "doubt"),
    [
        ("The \u200b cats sleep", "'cats', but would be ''"),
        ("10\u00a0000 chats dorment", "'000', but would be 'chats'"),
        ("The  cats ate 10\u00a0000", None),
    ],
)
def test_spaces_that_may_have_been_counted_otherwise(load, caplog, sentence, doubt):
    load(table("sentence,label") + f"{sentence},pl\n")
    assert [f"row 22: position 'noun' is {doubt}" in message for message in caplog.messages] == [True] * bool(doubt)


def test_too_many_labels(load):
    with pytest.raises(InputError, match="2,001 different labels, more than the limit of 2,000"):
        load("".join(f"A w{n},{n}\n" for n in range(MAX_LABELS + 1)))


def test_a_treebank_export_is_read_with_its_quotes(shared):
    paths = {split: shared / f"morphology-probes/tense_verb-English-{split}.tsv" for split in ("train", "test")}
    sentences = load_dataset(
        Dataset(
            **{split: str(path) for split, path in paths.items()},
            columns=["sentence", "word", "at", "label"],
            positions={"verb": "at"},
            target="verb",
        )
    )
    lines = [line for path in paths.values() for line in path.read_text(encoding="utf-8").splitlines()]
    rows = list(csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert sum(row[0].startswith('"') for row in rows) > 10
    assert [text.split()[i] for text, (i,) in zip(sentences.texts, sentences.indices, strict=True)] == [
        row[1] for row in rows
    ]
