"""With `skip_unreadable`, a row that one encoder cannot read is left out for all, and counted."""

import json

import numpy as np
import pandas as pd
import pytest
import transformers
from conllu_files import NOUNS, both_numbers, clause, treebank

from neighborprobe.config import load_config
from neighborprobe.encoders.screening import unreadable_rows
from neighborprobe.encoders.transformer import TransformerEncoder
from neighborprobe.errors import InputError
from neighborprobe.formats.sentences import Sentences
from neighborprobe.scheduling.drawings import Drawings
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.provenance import Provenance
from neighborprobe.stimuli.readable import readable_part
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
    part, tally = readable_part("mine", sentences, {1: "too long"})
    assert part.texts == sentences.texts[2:] and [count for _, _, count, _ in tally] == [6, 1, 1, 2, 2]
    with pytest.raises(InputError, match=r"leaves no test row with the label 'pl'.*too long"):
        readable_part("mine", sentences, {4: "too long"})


@pytest.mark.parametrize("skip", [False, True])
def test_the_sentences_depend_on_the_encoders_only_with_the_setting(tmp_path, skip):
    settings = {"tasks": ["mine"], "treebanks": {"mine": treebank(tmp_path, file=both_numbers()).source}}
    plans = [
        Plan(load_config(settings | {"skip_unreadable": skip, "encoders": e})) for e in (["bert"], ["bert", "gpt"])
    ]
    first, second = (Provenance(plan, Drawings(plan)).seal("search_treebank", {"task": "mine"}) for plan in plans)
    assert (first != second) == skip


@pytest.mark.slow
def test_a_treebank_and_a_file_for_behavior_through_the_workflow(tmp_path):
    save_model(tmp_path / "model", "gpt2", "bytes", transformers.AutoModelForCausalLM, n_positions=64)
    known = [noun + end for noun in NOUNS[1:] for end in ("", "s")]
    (tmp_path / "vectors.txt").write_text("".join(f"{w} {n} 1\n" for n, w in enumerate([*known, "slept", "z" * 80])))
    content = both_numbers() + clause("owl", True, "z" * 80)
    prefixes = ["The dog", "The man near me", "The " + "z" * 80]
    lines = [json.dumps({"prefix": prefix, "good": "is", "bad": "are"}) for prefix in prefixes]
    (tmp_path / "pairs.jsonl").write_text("\n".join(lines))
    study = Study(
        tmp_path,
        tasks=["number", "pairs"],
        treebanks={"number": treebank(tmp_path, file=content).source},
        datasets={"pairs": {"file": "pairs.jsonl", "sentence": "prefix", "expected": "good", "foil": "bad"}},
        skip_unreadable=True,
        encoders=["tiny", "vectors"],
        encoder_definitions={
            "tiny": {"kind": "transformers", "model": "model"},
            "vectors": {"kind": "word_vectors", "path": "vectors.txt"},
        },
        classifiers=["linear"],
    )
    tables = ["checks/matches.tsv", "behavior.tsv", "sentences/number.tsv"]
    assert "left out 3 of its rows" in study.run(*(f"results/{name}" for name in tables))
    counts, behavior, sentences = (pd.read_csv(study.out / name, sep="\t") for name in tables)
    dropped = counts[counts.outcome == "dropped"]
    assert dropped[["task", "count"]].values.tolist() == [["number", 3], ["pairs", 1]]
    assert "file.conllu, line 1: vectors: " in dropped.example.iloc[0]
    assert sorted(sentences.sentence) == sorted(f"The {word} slept." for word in known)
    assert behavior.sentences.tolist() == [2, 0]
