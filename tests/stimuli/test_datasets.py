"""Ready-made sentence files: every row arrives, splits do not leak, and mistakes name their row."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neighborprobe.analysis.task import Task
from neighborprobe.config.datasets import Dataset
from neighborprobe.errors import InputError
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.storage.sentences import read_sentences, write_sentences

RELEASE = Path(__file__).resolve().parents[3] / "shared/data/release/data"
PAIR = "The Lawyer left.,sg\nThe judges left.,pl\n"
HEADER = "sentence,label\n"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasets")

    def load(positions=None, target="subject", seed=0, **contents):
        for name, content in contents.items():
            (folder / f"{name}.csv").write_text(content, encoding="utf-8")
        paths = {name: str(folder / f"{name}.csv") for name in contents}
        positions = {"subject": 1, "verb": 2} if positions is None else positions
        return load_dataset(Dataset(positions=positions, target=target, **paths), seed)

    return load


def held(sentences, values, split):
    return {value for value, side in zip(values, sentences.columns["split"], strict=True) if side == split}


def test_two_files_keep_every_row_in_order(load):
    sentences = load(train=PAIR * 2, test="Label;Sentence\npl;The  cooks, sadly, left.\n")
    assert sentences.columns == {
        "split": ["train"] * 4 + ["test"],
        "label": ["sg", "pl", "sg", "pl", "pl"],
        "target_lemma": ["lawyer", "judges", "lawyer", "judges", "cooks"],
    }
    assert sentences.probed_words(4) == ["cooks", "sadly"]


def test_columns_give_index_split_lemma_and_condition(load, tmp_path):
    sentences = load(
        positions={"subject": 1, "verb": "Verb At"},
        file="sentence,label,verb at,split,target_lemma,condition\n"
        "The keys rust.,pl,2.000e+00,Train,key,plain\n"
        "The door to rooms opens.,sg,4.0,train,,attractor\n"
        'The bells here ring.,pl,"3,0",TEST,bell,plain\n',
    )
    assert [sentences.probed_words(row)[1] for row in range(3)] == ["rust", "opens", "ring"]
    write_sentences(sentences, tmp_path / "task.tsv")
    assert read_sentences(tmp_path / "task.tsv").columns == {
        "split": ["train", "train", "test"],
        "label": ["pl", "sg", "pl"],
        "target_lemma": ["key", "door", "bell"],
        "condition": ["plain", "attractor", "plain"],
    }


def test_no_target_leaves_the_lemma_empty(load):
    assert load(train=PAIR, test=PAIR, target=None).columns["target_lemma"] == [""] * 4


def test_the_split_by_target_word_is_stratified_and_follows_the_seed_alone(load):
    rows = [f"The noun{n} verb{v}.,{'a' if n < 10 else 'b'}\n" for n in range(40) for v in range(3)]

    def test_words(rows, seed):
        sentences = load(file="".join(rows), seed=seed)
        tested = sentences.column("label")[sentences.column("split") == "test"]
        assert Counter(tested) == {"a": 6, "b": 18}
        return held(sentences, sentences.columns["target_lemma"], "test")

    assert test_words(rows, 0) == test_words(rows[::-1], 0) != test_words(rows, 1)


@pytest.mark.parametrize("column", ["target_lemma", "Target lemma"])
def test_forms_of_a_lemma_stay_on_one_side(load, column):
    rows = [f"The n{n}{end} left.,{label},n{n}\n" for n in range(10) for end, label in [("", "sg"), ("s", "pl")]]
    splits = load(file=f"sentence,label,{column}\n" + "".join(rows)).columns["split"]
    assert splits[::2] == splits[1::2]
    assert splits.count("test") == 4


def test_identity_tasks_share_the_words_and_split_the_contexts(load):
    sentences = load(file="".join(f"The noun{n} verb{v}.,{n}\n" for n in range(3) for v in range(10)))
    verbs = [sentences.probed_words(row)[1] for row in range(30)]
    assert held(sentences, sentences.columns["label"], "test") == {"0", "1", "2"}
    assert len(held(sentences, verbs, "test")) == 2
    assert not held(sentences, verbs, "test") & held(sentences, verbs, "train")


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.integers(1, 30), min_size=2, max_size=6), min_size=2, max_size=3), st.integers(0, 9))
def test_each_label_is_on_both_sides_and_no_word_is(load, frequencies, seed):
    rows = [f"The w{a}x{b} left.,{a}\n" * n for a, words in enumerate(frequencies) for b, n in enumerate(words)]
    sentences = load(file="".join(rows), seed=seed)
    labels, words = sentences.columns["label"], sentences.columns["target_lemma"]
    assert len(sentences) == sum(map(sum, frequencies))
    assert held(sentences, labels, "train") == held(sentences, labels, "test") == set(labels)
    assert not held(sentences, words, "train") & held(sentences, words, "test")


def with_index(cell):
    return {"positions": {"subject": "at"}, "file": f"sentence,label,at\nThe cook left.,sg,{cell}\n"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"train": PAIR + ",sg\n", "test": PAIR}, "train.csv, row 3: the sentence is empty"),
        ({"train": PAIR, "test": PAIR + "A b c,\n"}, "test.csv, row 3: the label is empty"),
        (
            {"train": PAIR + "\nThey left.,pl\n", "test": PAIR},
            "train.csv, row 4: position 'verb' .* past the end",
        ),
        ({"train": PAIR, "test": "A b c,dual\n"}, "test.csv, row 1: the test label 'dual'"),
        ({"train": "A b c,sg\n", "test": PAIR}, "train.csv: every training sentence has the label 'sg'"),
        ({"train": PAIR, "test": "A b c,SG\n"}, "test.csv, row 1: .*case or form.*train.csv, row 1"),
        ({"train": PAIR + "A b c,pl.\n", "test": PAIR}, "train.csv, row 3: .* or form from 'pl'"),
        ({"file": "A b c,1\nA d c,0\nA e c,1.0\n"}, "file.csv, row 3: .* or form from '1'"),
        ({"train": PAIR + "A b c,#N/A\n", "test": PAIR}, "train.csv, row 3: .* a formula's error"),
        ({"train": PAIR, "test": HEADER}, "test.csv has a header but no sentences"),
        ({"train": "text,class\n" + PAIR, "test": PAIR}, "train.csv, row 1: .* look like a header"),
        ({"train": "sentence,label,split\nA b c,sg,test\n", "test": PAIR}, "row 2: .* given as `train`"),
        ({"file": "sentence,label,split\nA b c,sg,dev\n"}, "file.csv, row 2: the split is 'dev'"),
        ({"file": "sentence,label,split\nA b c,sg,train\n"}, "no row has the split 'test'"),
        ({"file": PAIR, "target": None}, "Set `target`"),
        ({"file": PAIR + "The cook left.,sg\n"}, "row 2: the label 'pl' has too few target words"),
        ({"file": PAIR}, "too few contexts"),
        ({"train": "sentence,label,split\nA b c,sg,train\nA d c,pl,dev\n", "test": PAIR}, "row 3: the split is 'dev'"),
        ({"train": "sentence,label,target_lemma\nA b c,sg,NA\n", "test": PAIR}, "row 2: .* may mean no value"),
        ({"train": "sentence,label,condition\nA b c,sg,far\nA d c,pl,Far\n", "test": PAIR}, "row 3: the condition"),
        ({"file": HEADER + PAIR, "positions": {"subject": "at"}}, "no column 'at'"),
        *(
            (with_index(cell), "row 2: column 'at' has")
            for cell in ["1.5", "-1", "", "NA", "1.000", "1E+01", "1.5e+00"]
        ),
    ],
)
def test_mistakes_are_reported_with_their_place(load, arguments, message):
    with pytest.raises(InputError, match=message):
        load(**arguments)


@pytest.mark.skipif(not RELEASE.is_dir(), reason="the authors' datasets are not in ../shared/data")
def test_the_authors_files_load_whole():
    folders = sorted(path.parent for path in RELEASE.glob("*/*/train.csv"))
    assert folders
    for folder in folders:
        train, test = folder / "train.csv", folder / "test.csv"
        last = 10 if folder.parent.name == "distance" else 4
        sentences = load_dataset(Dataset(positions={"object": last}, target="object", train=str(train), test=str(test)))
        rows = [line.split(",") for path in (train, test) for line in path.read_text().splitlines()]
        assert sentences.columns["label"] == [label for _, label in rows]
        assert sentences.texts == [" ".join(sentence.split()) for sentence, _ in rows]


@pytest.mark.parametrize(
    "row", ["The {x}{n} met {c}.,{x},", "D{x} {x}{n} met {c}.,{x},", "P{x}{n} {x}{n}s met {c}.,{x},p{x}{n} {x}{n}"]
)
def test_a_single_file_keeps_matched_pairs_on_one_side(tmp_path, row):
    rows = [row.format(x=x, n=n, c=f"c{n}x{c}") for n in range(30) for c in range(3) for x in "ab"]
    (tmp_path / "pairs.csv").write_text("\n".join(["sentence,label,target_lemma", *rows]))
    revealing = ["det"] if row.startswith("D") else []
    sentences = load_dataset(
        Dataset(
            file=str(tmp_path / "pairs.csv"), positions={"det": 0, "noun": 1}, target="noun", reveals_label=revealing
        )
    )
    splits, contexts = sentences.columns["split"], Task(sentences, ["noun", *revealing]).contexts
    assert splits[::2] == splits[1::2] and splits.count("test") == 36
    assert contexts[::2].tolist() == contexts[1::2].tolist() == list(range(90))


def test_letter_case_makes_no_new_lemma(load):
    file = "sentence,label,target_lemma,split\nA b c,sg,Dog,dev\nA d c,pl,dog,dev\n"
    assert load(train=file, test=file).columns["target_lemma"] == ["dog"] * 4
