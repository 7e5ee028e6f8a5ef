"""A word, or with `skip_unreadable` a row, that one encoder cannot read is left out for all, and counted."""

import json

import numpy as np
import pandas as pd
import pytest
import transformers
from conllu_files import NOUNS, both_numbers, clause, sentence, treebank

from neighborprobe.config import load_config
from neighborprobe.encoders.base import fill_missing_words
from neighborprobe.encoders.input_checks import screen_rows, unreadable_rows
from neighborprobe.encoders.transformer import TransformerEncoder
from neighborprobe.errors import InputError
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.stages import job_fingerprint
from neighborprobe.stimuli.tallies import readable_part
from neighborprobe.stimuli.treebanks import TreebankSearch
from neighborprobe.storage.sentences import Sentences, Unreadable
from study import Study
from tiny_models import save_model


def table(texts, **columns):
    return Sentences(texts, ["noun"], np.ones((len(texts), 1), dtype=np.int64), columns)


def test_the_rows_that_a_model_refuses_and_no_others(tmp_path):
    save_model(tmp_path, "bert", "wordpiece", max_position_embeddings=64, intermediate_size=32)
    encoder, texts = TransformerEncoder(str(tmp_path), device="cpu"), ["The dog ran."] * 300
    texts[3], texts[4], texts[299] = "The ж ran.", "The dog ж.", "The dog " + "ran " * 70
    causes = unreadable_rows("tiny", encoder, table(texts))
    assert list(causes) == [3, 299]
    assert causes[3].startswith("tiny: the tokenizer has no token for 'ж'") and "74 tokens" in causes[299]
    with pytest.raises(InputError, match="can read no other row either"):
        unreadable_rows("tiny", encoder, table(texts[3:4] * 2))


def test_a_fault_of_the_encoder_drops_no_row():
    class Broken:
        def check(self, sentences):
            if "The owl ran." in sentences.texts:
                raise InputError("Out of memory.")

    with pytest.raises(InputError, match="Out of memory"):
        unreadable_rows("broken", Broken(), table(["The dog ran.", "The owl ran."]))


def test_a_pair_goes_whole_and_a_label_must_remain():
    columns = {"split": ["train"] * 4 + ["test"] * 2, "label": ["sg", "pl"] * 3, "pair": list("112233")}
    sentences = table([f"The n{n} ran." for n in range(6)], **columns)
    part, tally = readable_part("mine", sentences, "noun", Unreadable({1: "too long"}, {}))
    assert part.texts == sentences.texts[2:] and [count for _, _, count, _ in tally] == [6, 1, 1, 2, 2]
    with pytest.raises(InputError, match=r"leave no test row with the label 'pl'.*too long"):
        readable_part("mine", sentences, "noun", Unreadable({4: "too long"}, {}))


@pytest.mark.parametrize(("added", "skip", "differs"), [("gpt", False, 1), ("glove", False, 0), ("glove", True, 1)])
def test_the_sentences_depend_on_the_encoders_that_try_them(tmp_path, added, skip, differs):
    settings = {"tasks": ["mine"], "treebanks": {"mine": treebank(tmp_path, file=both_numbers()).source}}
    plans = [
        Plan(load_config(settings | {"skip_unreadable": skip, "encoders": e})) for e in (["bert"], ["bert", added])
    ]
    first, second = (job_fingerprint(plan, "search_treebank", task="mine") for plan in plans)
    assert (first != second) == differs


@pytest.mark.parametrize(
    ("column", "place", "tried"), [("note", 1, []), ("noun_span", 1, ["bert"]), ("at", "at", ["bert"])]
)
def test_a_dataset_is_tried_if_it_may_have_spans(tmp_path, column, place, tried):
    (tmp_path / "own.csv").write_text(f"sentence,label,{column}\nThe owls,pl,4:7\n")
    entry = {"file": str(tmp_path / "own.csv"), "positions": {"noun": place}}
    plan = Plan(load_config({"tasks": ["own"], "datasets": {"own": entry}, "encoders": ["bert", "glove"]}))
    assert plan.screening_encoders("own") == tried


def test_a_series_without_kept_weights_is_tried_by_its_first_member(tmp_path):
    series = {"kind": "transformers", "model": "own/model", "series": {"revisions": ["a", "b"], "keep_weights": False}}
    settings = {"tasks": ["mine"], "treebanks": {"mine": treebank(tmp_path, file=both_numbers()).source}}
    plan = Plan(load_config(settings | {"encoders": ["steps"], "encoder_definitions": {"steps": series}}))
    first, second = plan.config.encoders
    assert plan.screening_encoders("mine") == [first] and plan.temporary_encoders == [second]


def unspaced(noun, number, particle, verb):
    subject = [f"{noun} {noun} NOUN Number={number} 4 nsubj", f"{particle} _ ADP _ 2 case"]
    return sentence(f"その{noun}{particle}{verb}", "その _ DET _ 2 det", *subject, f"{verb} _ VERB _ 0 root")


def save_joining_model(folder):
    """Its tokenizer has one token for a noun with its particle, and one for a particle with its verb."""
    save_model(folder, "gpt2", "bytes", vocab_size=2000)
    own = transformers.AutoTokenizer.from_pretrained(folder)
    own.add_tokens(["猫が", "は寝"])
    own.save_pretrained(folder)


UNSPACED = "".join(
    unspaced(noun, number, particle, verb)
    for noun in "猫犬鳥馬牛羊魚虫熊鹿"
    for number, particle, verb in (("Sing", "が", "走る"), ("Plur", "も", "走る"), ("Plur", "は", "寝る"))
)


@pytest.mark.parametrize("skip", [False, True])
def test_text_without_spaces_is_read_as_written(tmp_path, skip):
    save_joining_model(tmp_path / "model")
    encoder = TransformerEncoder(str(tmp_path / "model"), device="cpu")
    search = TreebankSearch(treebank(tmp_path, {"reach": 1, "balance": False}, file=UNSPACED))
    sentences = search.choose(0, screen_rows("tiny", encoder, search.candidates(), skip))
    assert len(sentences) == 29 and "その猫が走る" not in sentences.texts
    for row, each in enumerate(encoder.tokenize(fill_missing_words(sentences))):
        text = sentences.texts[row]
        assert list(each.ids) == encoder.tokenizer(text).input_ids
        words = dict(zip(sentences.positions, sentences.probed_words(row), strict=True))
        expected = (text[2], "", "") if "は寝" in text else (text[2], text[3], "走る")
        assert (words["subject"], words["after1"], words["verb"]) == expected
    assert {key: count for key, count in search.tally.counts.items() if key[0] in ("dropped", "missing")} == {
        ("dropped", "one token joins its target to a neighbour"): 1,
        ("missing", "one token joins verb to a neighbour"): 10,
        ("missing", "one token joins after1 to a neighbour"): 10,
    }


def test_a_dataset_keeps_a_row_whose_target_has_its_own_token():
    columns = {
        "split": ["train"] * 3 + ["test"],
        "label": ["a"] * 4,
        "noun_span": ["0:1"] * 4,
        "verb_span": ["1:2"] * 4,
    }
    sentences = Sentences(["ab", "cd", "ef", "gh"], ["noun", "verb"], np.zeros((4, 2), dtype=np.int64), columns)
    part, tally = readable_part("mine", sentences, "noun", Unreadable({}, {(0, "noun"): "tiny", (1, "verb"): "tiny"}))
    assert [part.probed_words(row) for row in range(len(part))] == [["c", ""], ["e", "f"], ["g", "h"]]
    assert [(outcome, count) for outcome, _, count, _ in tally if outcome != "kept"] == [
        ("matched", 4),
        ("dropped", 1),
        ("missing", 1),
    ]


@pytest.mark.slow
def test_text_without_spaces_through_the_workflow(tmp_path):
    save_joining_model(tmp_path / "model")
    rows = [f"その{noun}は{verb}\t{verb}\t2:3\t3:4\n" for noun in "犬鳥馬牛羊魚虫熊鹿猿" for verb in ("寝る", "走る")]
    (tmp_path / "own.tsv").write_text("sentence\tlabel\tnoun\tparticle\n" + "".join(rows), encoding="utf-8")
    study = Study(
        tmp_path,
        tasks=["number", "own"],
        treebanks={"number": treebank(tmp_path, {"balance": False}, file=UNSPACED).source},
        datasets={"own": {"file": "own.tsv", "positions": {"noun": "noun", "particle": "particle"}, "target": "noun"}},
        encoders=["tiny"],
        encoder_definitions={"tiny": {"kind": "transformers", "model": "model"}},
        classifiers=["linear"],
    )
    study.run("results/checks/matches.tsv", "results/summary.tsv")
    counts = pd.read_csv(study.out / "checks/matches.tsv", sep="\t").query("outcome in ['dropped', 'missing']")
    assert counts[["task", "outcome", "count"]].values.tolist() == [
        ["number", "dropped", 1],
        ["number", "missing", 10],
        ["own", "missing", 10],
    ]


@pytest.mark.slow
def test_a_treebank_and_a_file_for_behavior_through_the_workflow(tmp_path):
    save_model(tmp_path / "model", "gpt2", "bytes", transformers.AutoModelForCausalLM, n_positions=64)
    known = [noun + end for noun in NOUNS[1:] for end in ("", "s")]
    (tmp_path / "vectors.txt").write_text("".join(f"{w} {n} 1\n" for n, w in enumerate([*known, "slept", "z" * 80])))
    content = both_numbers() + clause("owl", True, "z" * 80)
    prefixes = ["The dog", "The man near me", "The " + "z" * 80]
    lines = [json.dumps({"prefix": prefix, "good": "is", "bad": "are"}) for prefix in prefixes]
    (tmp_path / "pairs.jsonl").write_text("\n".join(lines))
    (tmp_path / "whole.csv").write_text("sentence_good,sentence_bad\nIt is.,It are.\nI am.,I is.\nSo.,So.\n")
    items = [
        {
            "item_number": number,
            "conditions": [
                {"condition_name": name, "regions": [{"region_number": 1, "content": f"{noun} {verb}"}]}
                for name, verb in (("short", "is"), ("long", "is and always will be"))
            ],
        }
        for number, noun in enumerate(["It", "He"], 1)
    ]
    predictions = [{"type": "formula", "formula": "(1;%short%) < (1;%long%)"}]
    suite = {"meta": {"name": "s", "metric": "sum"}, "region_meta": {"1": "all"}, "predictions": predictions}
    (tmp_path / "suite.json").write_text(json.dumps(suite | {"items": items}))
    study = Study(
        tmp_path,
        tasks=["number", "pairs", "whole", "suite"],
        treebanks={"number": treebank(tmp_path, file=content).source},
        datasets={
            "pairs": {"file": "pairs.jsonl", "sentence": "prefix", "expected": "good", "foil": "bad"},
            "whole": {"file": "whole.csv"},
            "suite": {"file": "suite.json"},
        },
        skip_unreadable=True,
        encoders=["tiny", "vectors"],
        encoder_definitions={
            "tiny": {"kind": "transformers", "model": "model"},
            "vectors": {"kind": "word_vectors", "path": "vectors.txt"},
        },
        classifiers=["linear"],
    )
    tables = ["checks/matches.tsv", "behavior.tsv", "sentences/number.tsv"]
    assert "left out 3 of its rows" in study.run(
        *(f"results/{name}" for name in [*tables, "figures/regions/suite.pdf"])
    )
    counts, behavior, sentences = (pd.read_csv(study.out / name, sep="\t") for name in tables)
    dropped = counts[counts.outcome == "dropped"]
    assert dropped[["task", "count"]].values.tolist() == [["number", 3], ["pairs", 1]]
    assert "file.conllu, line 1: vectors: " in dropped.example.iloc[0]
    assert sorted(sentences.sentence) == sorted(f"The {word} slept." for word in known)
    assert behavior.sentences.tolist() == [2, 0, 2, 0, 2, 0] and behavior.unscored[2] == 1
    # A longer text is the more surprising to any model, if it begins with the shorter.
    assert pd.read_csv(study.out / "behavior/suite/tiny.tsv", sep="\t").correct.tolist() == [True, True]
    listed, drawn = (
        pd.read_csv(study.out / name, sep="\t") for name in ("regions/suite/tiny.tsv", "figures/regions/suite.tsv")
    )
    assert drawn.surprisal.tolist() == pytest.approx(
        listed.groupby("condition", sort=False).surprisal.mean().tolist(), abs=0.002
    )
