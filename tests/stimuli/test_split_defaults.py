"""What a file says about its split is followed without being asked for."""

import pandas as pd
import pytest

from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.task import Task
from neighborprobe.config.datasets import Dataset
from neighborprobe.errors import InputError
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.stimuli.lexicon import _read_words


@pytest.fixture
def load(tmp_path):
    def load(header, rows, **options):
        (tmp_path / "own.csv").write_text("\n".join([f"sentence,label{header}", *rows]))
        options = {"positions": {"noun": 1}, "target": "noun"} | options
        return load_dataset(Dataset(file=str(tmp_path / "own.csv"), **options))

    return load


def rows(further):
    return [f"The noun{i} saw v{i}.,{'ab'[i % 2]},{further(i)}" for i in range(100)]


def straddling(sentences, values):
    return (pd.Series(sentences.columns["split"]).groupby(pd.Series(values)).nunique() > 1).sum()


def test_a_column_that_says_train_or_test_is_the_split(load):
    sides = ["train"] * 80 + ["test"] * 20
    assert load(",set", rows(sides.__getitem__)).columns["split"] == sides
    assert load(",own_set", rows(sides.__getitem__)).columns["split"] != sides
    with pytest.raises(InputError, match="both say train or test"):
        load(",fold1,fold2", rows(lambda i: f"{sides[i]},{sides[-i]}"))


def test_the_target_s_lemmas_are_found_among_others(load):
    forms = [f"The {start}toto{i} ran.,{'ab'[i % 2]},run,toto{i}" for i in range(50) for start in ("m", "wa")]
    sentences = load(",verb_lemma,noun_lemma", forms)
    assert sentences.columns["target_lemma"] == [f"toto{i // 2}" for i in range(100)]


@pytest.mark.parametrize("column", ["group", "groups", "noun_group"])
def test_a_word_without_a_group_does_not_undo_the_others(load, column):
    sentences = load(f",{column}", rows(lambda i: f"g{i // 2}" if i else "NA"))
    assert not straddling(sentences, [i // 2 if i else -1 for i in range(100)])


def test_a_word_list_may_say_groups(tmp_path):
    (tmp_path / "nouns.tsv").write_text("lemma\tgroups\nhorse\tequine\npony\tequine\n")
    assert list(_read_words(tmp_path / "nouns.tsv", "utf-8").groups) == ["equine"] * 2


def test_pairs_stay_together_without_expected_words(load):
    sentences = load(",pair", rows(lambda i: i // 2))
    assert len(sentences) == 100 and not straddling(sentences, [i // 2 for i in range(100)])


@pytest.mark.parametrize("is_named", [False, True])
def test_pairs_that_chain_the_words_are_not_cut(load, caplog, is_named):
    lines = [
        f"{label if is_named else 'The'} {label}{word} v{i},{label},{i if is_named else ''}"
        for i in range(200)
        for label, word in (("a", i % 20), ("b", (i + i // 20) % 20))
    ]
    sentences = load(",pair", lines)
    assert not straddling(sentences, [text.split()[2] for text in sentences.texts])
    assert not straddling(sentences, sentences.columns["target_lemma"])
    assert len(sentences) > 300 and f"{400 - len(sentences)} of 400 rows are left out" in caplog.text


def test_frames_that_all_words_share_lose_no_row(load):
    assert len(load("", [f"The noun{i} v{v},{'ab'[i % 2]}" for i in range(20) for v in range(5)])) == 100


def test_an_index_that_misses_its_lemma_is_refused_but_an_irregular_form_is_not(load):
    sound = [*rows(lambda i: f"noun{i}"), "He was here.,a,be", "He was to be here.,a,be"]
    assert len(load(",lemma", sound)) == 102
    with pytest.raises(InputError, match="row 104: the position 'noun' is 'old', but the lemma is 'cook'"):
        load(",lemma", [*sound, "The old cook ran.,a,cook"])


def test_lemmas_show_an_overlap_without_a_target(load):
    lines = [f"The noun{i} {side}s.,{'ab'[i % 2]},noun{i},{side}" for i in range(40) for side in ("train", "test")]
    findings = audit("task", Task(load(",lemma,split", lines, target=None), []), {})
    assert findings.query("check == 'overlap'").severity.tolist() == ["serious"]
