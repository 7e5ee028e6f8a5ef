"""Blanks, expected words and pairs, from templates, tables and CausalGym's files."""

import json
import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest

from neighborprobe.analysis.task import Task
from neighborprobe.config import load_config
from neighborprobe.errors import InputError
from neighborprobe.stimuli.datasets import read_frame
from neighborprobe.stimuli.sources import task_sentences, task_source
from neighborprobe.storage.files import ROOT
from neighborprobe.storage.sentences import read_sentences, write_sentences

AGREEMENT = {"singular": ["is", "was", "has been"], "plural": ["are", "were", "have been"]}
HEADER = "sentence,label,expected,foil,pair\n"
PAIR = "The key ___ here.,sg,is,are,1\nThe keys ___ here.,pl,are,is,1\n"


def generated(text="The {noun} near the {other} ___.", positions=("noun", "blank"), settings=(), **definition):
    slots = {"noun": {"table": "nouns"}, "other": {"table": "nouns", "form": "singular"}}
    task = {"template": "own", "target": "noun", "feature": "number", "by": "form", "labels": list(AGREEMENT)}
    return load_config(
        {
            "tasks": ["own"],
            "sentences": {"train": 241, "test": 60},
            "target_words": 20,
            "templates": {"own": {"text": text, "positions": list(positions), "slots": slots}},
            "task_definitions": {"own": task | {"predicts": AGREEMENT} | definition},
        }
        | dict(settings)
    )


@pytest.fixture
def dataset(tmp_path):
    def dataset(settings=(), **contents):
        for name, content in contents.items():
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        entry = {name: str(tmp_path / name) for name in contents}
        entry |= dict(settings) or {"positions": {"noun": 1, "verb": 2}, "target": "noun"}
        return load_config({"tasks": ["own"], "datasets": {"own": entry}})

    return dataset


def test_expected_words_change_no_sentence_and_are_spread_evenly(tmp_path):
    config, plain = generated(), generated(positions=["noun"], predicts={})
    assert task_source(config, "own").has_expected_words and not task_source(plain, "own").has_expected_words
    write_sentences(task_sentences(config, "own"), tmp_path / "own.tsv")
    sentences, without = read_sentences(tmp_path / "own.tsv"), task_sentences(plain, "own")
    assert sentences.texts == without.texts and without.columns.items() < sentences.columns.items()
    assert {sentences.probed_words(row)[1] for row in range(301)} == {"___"}
    assert sentences.source_rows() == [row ^ 1 for row in range(240)] + [None] + [241 + (row ^ 1) for row in range(60)]
    table = pd.DataFrame(sentences.columns).query("pair != ''")
    assert set(zip(table.expected, table.foil, strict=True)) == {
        each for pair in zip(*AGREEMENT.values(), strict=True) for each in (pair, pair[::-1])
    }
    assert all(word in AGREEMENT[label] for word, label in zip(table.expected, table.label, strict=True))
    assert (pd.crosstab(table.target_lemma, table.expected) == 5).all(axis=None)


def test_three_labels_form_a_cycle(tmp_path):
    pronouns = {"m": "er", "f": "sie", "n": "es"}
    rows = "".join(f"{gender}{i},{gender},{gender}{i},g{i}\n" for gender in pronouns for i in range(12))
    (tmp_path / "nouns.csv").write_text("lemma,gender,singular,group\n" + rows)
    settings = {"lexicon": str(tmp_path), "sentences": {"train": 30, "test": 9}, "target_words": 15}
    config = generated(settings=settings, by="column", column="gender", labels=list(pronouns), predicts=pronouns)
    sentences = task_sentences(config, "own")
    assert sentences.columns["foil"] == ["sie", "es", "er"] * 13
    assert sentences.source_rows()[:6] == [1, 2, 0, 4, 5, 3]
    assert sentences.columns["target_group"] == [f"g{lemma[1:]}" for lemma in sentences.columns["target_lemma"]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"text": "The {noun} ___ the {other} ____."}, "has 2 blanks"),
        ({"text": "The {other} near the {noun}___."}, "a space between the blank and the probed slot 'noun'"),
        ({"text": "The {noun} near the {other} [MASK].", "positions": ["noun"]}, "looks like a blank"),
        ({"text": "The {noun} near the {other}"}, "unknown slot 'blank'"),
        ({"text": "The {noun} near the {other} is here.", "positions": ["noun"]}, "has no blank"),
        ({"predicts": {}}, "needs `predicts`"),
        ({"predicts": {"singular": "is"}}, "no words for the label 'plural'"),
        ({"predicts": {"singular": "is", "plurl": "are"}}, "Did you mean 'plural'"),
        ({"predicts": {"singular": ["is", "was"], "plural": "are"}}, "equally long"),
        ({"predicts": {"singular": "had", "plural": "had"}}, "a foil would be the expected word"),
        ({"target": "blank"}, "unknown target 'blank'"),
    ],
)
def test_mistakes_in_a_task_stop_the_config(changes, message):
    with pytest.raises(InputError, match=message):
        generated(**changes)


def test_each_file_may_number_its_own_pairs(dataset):
    config = dataset(train=HEADER + PAIR + "The cat _____.,sg,is,are,\n", test=HEADER + PAIR)
    sentences = task_sentences(config, "own")
    assert task_source(config, "own").has_expected_words
    assert sentences.source_rows() == [1, 0, None, 4, 3]
    assert sentences.texts[2] == "The cat ___." and sentences.probed_words(2) == ["cat", "___"]


@pytest.mark.parametrize("text", ["他看见了___。", "I know that it___", "l'___ dort", "un___able", "Well... the dog"])
def test_a_text_stays_as_it_is_written_around_its_blank(text):
    assert read_frame(pd.DataFrame({"sentence": [text], "expected": "a", "foil": "b"}), {}, None).texts == [text]


def test_a_blank_may_touch_a_slot_that_is_not_probed():
    sentences = task_sentences(generated("The {noun} near the {other}___ here."), "own")
    assert " ___" not in sentences.texts[0] and sentences.probed_words(0)[1] == "___"


def test_a_row_whose_foil_is_its_expected_word_stays_without_a_pair(dataset, caplog):
    same = "The sheep ___ here.,sg,is,is,2\nThe sheep ___ there.,pl,are,is,2\n"
    sentences = task_sentences(dataset(train=HEADER + PAIR + same, test=HEADER + PAIR), "own")
    assert sentences.source_rows() == [1, 0, None, None, 5, 4]
    assert "train, row 4: the foil is the expected word, 'is', as in 1 of 6 rows" in caplog.text


def test_a_list_of_answers_in_json_is_refused(dataset):
    row = json.dumps({"sentence": "The key", "expected": ["is", "was"], "foil": "are"})
    with pytest.raises(InputError, match=r"file, row 1: 'expected' is not text. Give one answer"):
        task_sentences(dataset({"format": "jsonl"}, file=row), "own")


def test_a_blank_that_only_some_rows_have(dataset, caplog):
    task_sentences(dataset(train=HEADER + PAIR + "The cat left. ___,sg,It,They,\n", test=HEADER + PAIR), "own")
    assert not caplog.text
    task_sentences(dataset(train=HEADER + PAIR + "The cat is here,sg,is,are,\n", test=HEADER + PAIR), "own")
    assert "train, row 4: the sentence has no blank (___), like 1 of 5 rows" in caplog.text


@pytest.mark.parametrize(
    ("label", "message"), [("Pl", "differs only in case"), ("dual", "not among the training labels")]
)
def test_a_frames_labels_are_checked_like_a_files(label, message):
    columns = {"label": ["sg", "pl", label], "split": ["train", "train", "test"], "expected": "is", "foil": "are"}
    with pytest.raises(InputError, match=f"The table .* row 4: .*{message}"):
        read_frame(pd.DataFrame({"sentence": "The key ___", **columns}), {"noun": 1}, "noun")


def test_a_frame_gives_the_table_of_its_file(dataset):
    frame = pd.DataFrame({"sentence": ['The "key",\nalas, ___', None, "The keys ___"], "At": [1.0, None, 1.0]})
    frame = frame.assign(expected=["is", None, "are"], foil=["are", None, "is"], note=[None, None, True])
    sentences = read_frame(frame.set_axis(["x", "y", "x"]), {"noun": "at"}, "noun")
    file = frame.to_csv(index=False)
    stored = task_sentences(dataset({"positions": {"noun": "at"}, "target": "noun"}, train=file, test=file), "own")
    assert (sentences.texts, sentences.columns) == (stored.texts[2:], stored.take([2, 3]).columns)
    assert sentences.probed_words(0) == ["key"] and sentences.columns["note"] == ["", "True"]
    with pytest.raises(InputError, match="row 4: the foil is empty"):
        read_frame(frame.assign(foil=["are", None, None]), {}, None)


def test_without_labels_the_expected_word_is_the_label(dataset):
    file = "sentence,expected,foil\nThe king saw,himself,herself\nThe queen saw,herself,himself\n"
    columns = task_sentences(dataset(train=file, test=file), "own").columns
    assert columns["label"] == ["himself", "herself"] * 2 and columns["pair"] == [""] * 4


def test_a_pair_stays_on_one_side_though_its_words_share_no_context(dataset):
    rows = [f"The a{n} v{n},sg,is,are,{n}\nThe b{n} w{n},pl,are,is,{n}\n" for n in range(20)]
    splits = task_sentences(dataset(file=HEADER + "".join(rows)), "own").columns["split"]
    assert splits[::2] == splits[1::2] and splits.count("test") == 8


def test_a_dataset_without_expected_words_is_read_literally(dataset, tmp_path):
    file = "sentence,label,foil,expected\nA ___ b ____.,sg,1,0\nA ___ c ___.,pl,1,0\n"
    config = dataset({"positions": {"pair": 3, "foil": "foil", "expected": "expected"}}, train=file, test=file)
    write_sentences(task_sentences(config, "own"), tmp_path / "own.tsv")
    sentences = read_sentences(tmp_path / "own.tsv")
    assert not task_source(config, "own").has_expected_words
    assert sentences.probed_words(0) == ["____.", "___", "A"]
    assert list(sentences.columns) == ["split", "label", "target_lemma"]


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (HEADER + PAIR + "A ___ b ___,sg,is,are,\n", "train, row 4: the sentence has 2 blanks"),
        (HEADER + PAIR + "A b __,sg,is,are,\n", "train, row 4: '__' looks like a blank"),
        *(
            (HEADER + PAIR + f"A b {blank} c,sg,is,are,\n", "train, row 4: .* looks like a blank")
            for blank in ("\uff3f\uff3f\uff3f", "***mask***", "BLANK", "{}", "...", "\u2026", "[...]")
        ),
        (
            HEADER + PAIR + "The key is here.,sg,is,are,\n",
            "train, row 4: the sentence has no blank, so .* follow its end",
        ),
        (HEADER + PAIR + "A b c,sg,\"['is', 'was']\",are,\n", "train, row 4: the expected cell is the list"),
        (HEADER + PAIR + "A b c,sg,is,,\n", "train, row 4: the foil is empty"),
        (HEADER + PAIR + "A b c,sg,is,are,2\n", "train, row 4: the pair '2' has no other row"),
        (HEADER + PAIR.replace("pl", "sg"), "train, row 3: the pair '1' has the label 'sg' twice"),
        (HEADER + PAIR.replace("are,is", "were,was"), "train, row 2: 0 rows of the pair '1' expect this row's foil"),
        (HEADER + "A b c,sg,is,are,1\n", "train, row 2: the pair '1' has no other row in the train split"),
        ("sentence,label,expected\nA b c,sg,is\n", "train, row 1: the header has no column 'foil'"),
        ("sentence,label\nA b c,sg\n", "train, row 2: there is no column 'expected'"),
    ],
)
def test_mistakes_in_a_dataset_name_their_row(dataset, train, message):
    with pytest.raises(InputError, match=message):
        task_sentences(dataset(train=train, test=HEADER + PAIR), "own")


def example(base, source, task="comma"):
    kinds = {"base": base, "src": source}
    row = {side: ["<s>", "While", " the cook ate", comma, " the  pie"] for side, comma in kinds.items()}
    row |= {f"{side}_type": "comma" if comma else "none" for side, comma in kinds.items()}
    return row | {f"{side}_label": " was" if comma else "." for side, comma in kinds.items()} | {"task": task}


def test_causalgym_keeps_its_text_and_repeated_rows(dataset):
    rows = [example(",", ""), example(",", ""), example("", ","), example("", ",", "other"), example("", ",")]
    config = dataset({"format": "causalgym", "where": {"task": "comma"}}, train=rows, test=rows)
    sentences = task_sentences(config, "own")
    assert config.positions("own") == sentences.positions == [f"region{i}" for i in range(5)]
    assert config.revealing_positions("own") == ["region3"] and task_source(config, "own").has_expected_words
    assert sentences.texts[0] == "<s>While the cook ate, the  pie"
    assert sentences.probed_words(0) == ["<s>", "While", "the cook ate", ",", "the  pie"]
    assert sentences.probed_spans(2)[3] == (21, 21)
    assert sentences.source_rows() == [2, 3, 0, 1, 6, 7, 4, 5]
    assert sentences.columns["expected"][:4] == [" was", " was", ".", "."]


@pytest.mark.parametrize(
    ("rows", "where", "message"),
    [
        ([example(",", ""), example("", ","), example("", ",")], {}, "train, row 3: no other row has this 'src'"),
        ([example(",", ""), example("", ",", "other")], {}, "holds 2 tasks"),
        ([example(",", "")], {"task": "coma"}, "Choose from: comma"),
        ([example(",", "") | {"src": ["a"]}], {}, "row 1: 'base' has 5 regions and 'src' 1"),
        ([example(",", "") | {"base_label": None}], {}, "row 1: 'base_label' must be text"),
        ([example(",", ",")], {}, "row 1: .* the same sentence"),
        ("sentence,label", {}, "not JSON"),
    ],
)
def test_causalgym_files_that_cannot_be_represented_are_refused(dataset, rows, where, message):
    with pytest.raises(InputError, match=message):
        task_sentences(dataset({"format": "causalgym", "where": where}, train=rows, test=rows), "own")


def test_a_dry_run_learns_of_expected_words_and_regions_without_numpy(dataset):
    rows = [example(",", ""), example("", ",")]
    entries = {"table": dataset(file=HEADER + PAIR), "gym": dataset({"format": "causalgym"}, train=rows, test=rows)}
    settings = {"datasets": {name: config.datasets["own"].model_dump() for name, config in entries.items()}}
    code = (
        "import sys; from neighborprobe.config import load_config; from neighborprobe.stimuli import sources\n"
        f"config = load_config({settings})\n"
        "print(sources.task_source(config, 'table').has_expected_words, config.target('gym'), "
        "'numpy' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "workflow/scripts") == b"True region3 False\n"
    )


def test_every_published_row_has_its_own_source(shared):
    paths = {split: shared / f"causalgym/{split}.json" for split in ("train", "test")}
    rows = [row for path in paths.values() for row in json.loads(path.read_text())]
    entry = {split: str(path) for split, path in paths.items()} | {"format": "causalgym"}
    names = list(Counter(row["task"] for row in rows))
    config = load_config({"tasks": names, "datasets": {name: entry | {"where": {"task": name}} for name in names}})
    assert config.revealing_positions("gss_subord") == ["region1", "region2"]
    for name in names:
        sentences, own = task_sentences(config, name), [row for row in rows if row["task"] == name]
        assert sentences.texts == ["".join(row["base"]) for row in own]
        sources = [sentences.probed_words(row) for row in sentences.source_rows()]
        assert sources == [[region.strip() for region in row["src"]] for row in own]
        assert sentences.columns["foil"] == [row["src_label"] for row in own]
        assert Task(sentences, config.revealing_positions(name)).is_identity == (not name.startswith("agr"))
