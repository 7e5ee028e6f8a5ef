"""The sentences of the example studies."""

import gzip

import pandas as pd
import pytest

from neighborprobe.config import read_config
from neighborprobe.report.preview import preview
from neighborprobe.stimuli.sources import task_sentences
from neighborprobe.storage.files import ROOT


@pytest.fixture
def example(monkeypatch, request, tmp_path):
    def read(name):
        monkeypatch.chdir(ROOT / "examples" / name)
        if name == "treebank":
            # Its user brings the files.
            for packed in request.getfixturevalue("shared").glob("treebanks/*.gz"):
                (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
            monkeypatch.chdir(tmp_path)
        return read_config(ROOT / "examples" / name / "study.yaml", {})

    return read


def probed_words(config, task):
    sentences = task_sentences(config, task)
    words = pd.DataFrame(map(sentences.probed_words, range(len(sentences))), columns=sentences.positions)
    return words.assign(**sentences.columns)


@pytest.mark.parametrize("name", [path.parent.name for path in sorted(ROOT.glob("examples/*/study.yaml"))])
def test_the_audit_passes(example, name):
    config = example(name)
    for task in config.tasks:
        shown = preview(config, task)
        assert "    ok " in shown and "    serious " not in shown


@pytest.mark.parametrize("task", ["noun_gender", "determiner_gender"])
def test_german_determiners_agree(example, task):
    words = probed_words(example("german_gender"), task)
    forms = pd.read_csv("words/determiners.tsv", sep="\t")
    assert all(row.determiner.lower() in set(forms[row.label]) for row in words.itertuples())
    assert words.label.value_counts().tolist() == [300] * 3


def test_attractors_have_the_number_that_their_condition_names(example):
    words = probed_words(example("attractors"), "transfer")
    places = pd.read_csv("words/places.tsv", sep="\t")
    agrees = words.attractor.isin(places.plural) == (words.label == "plural")
    assert (agrees == words.condition.str.contains("same")).all()
    assert (words.condition.str.startswith("fronted") == (words.split == "train")).all()
    assert "down" in set(words.verb), "of 'fell down', the last word is probed"
