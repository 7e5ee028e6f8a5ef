"""Minimal pairs of whole sentences and SyntaxGym's suites, from their files to the sentence table."""

import json
import math

import pandas as pd
import pytest

from neighborprobe.config import load_config
from neighborprobe.errors import InputError
from neighborprobe.report.preview import preview
from neighborprobe.stimuli.datasets import read_frame
from neighborprobe.stimuli.formulas import Formula, verdicts
from neighborprobe.stimuli.sources import task_sentences, task_source
from neighborprobe.storage.sentences import Suite, read_sentences, write_sentences

PAIRS = pd.DataFrame(
    {"sentence_good": ["Owls hoot, alas.", "=She sings."], "sentence_bad": ["Owls hoots, alas.", "=She sing."]}
)
FORMULA = "(2;%match%) < (2;%mismatch%)"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study(file, **settings):
    return load_config({"tasks": ["own"], "datasets": {"own": {"file": str(file)} | settings}})


def stored(config):
    """Return the table as later stages read it, which must be of the kind that a dry run foresees."""
    write_sentences(task_sentences(config, "own"), "stored.tsv")
    sentences = read_sentences("stored.tsv")
    assert task_source(config, "own").scored == sentences.scored
    return sentences


@pytest.mark.parametrize("file", ["birds.csv", "birds.jsonl", "birds.xlsx"])
@pytest.mark.parametrize("names", [{}, {"good": "Right", "bad": "Wrong"}])
def test_every_format_gives_the_same_pairs(file, names):
    frame = PAIRS.rename(columns={f"sentence_{side}": name for side, name in names.items()})
    if file.endswith("xlsx"):
        frame = frame.replace("^=", "", regex=True)
        frame.to_excel(file, index=False)
    elif file.endswith("csv"):
        frame.to_csv(file, index=False)
    else:
        frame.to_json(file, orient="records", lines=True)
    sentences = stored(study(file, **names))
    assert (sentences.scored, sentences.positions, sentences.tested.all()) == ("sentences", [], True)
    assert [sentences.texts, sentences.columns["sentence_bad"]] == frame.to_numpy().T.tolist()
    assert sentences.columns["condition"] == ["birds"] * 2
    assert sentences.place(1).startswith(f"{file}, row {2 if file.endswith('jsonl') else 3} ")


def test_a_pattern_pools_files_and_blimps_paradigm_is_the_condition():
    PAIRS.assign(UID="agreement", pairID=[0, 1]).to_json("b.jsonl", orient="records", lines=True)
    PAIRS.assign(UID=[7, 8]).to_json("a[1].jsonl", orient="records", lines=True)
    assert stored(study("*.jsonl")).columns["condition"] == ["a[1]", "a[1]", "agreement", "agreement"]
    assert stored(study("a[1].jsonl", condition="UID")).columns["condition"] == ["7", "8"]
    with pytest.raises(InputError, match=r"datasets.own: no file matches the pattern .*\*.csv"):
        _ = task_source(study("*.csv"), "own").files


def test_a_pair_of_equal_sentences_stays_and_is_counted(caplog):
    PAIRS.assign(sentence_bad=["Owls hoot, alas.", "She sing."]).to_csv("own.csv", index=False)
    assert "No score is given to 1 of the 2 pairs" in preview(study("own.csv"), "own")
    assert "own.csv, row 2: the two sentences are the same, as in 1 of 2 pairs" in caplog.text


def test_a_frame_gives_pairs():
    sentences = read_frame(PAIRS.assign(condition=["a", "b"]), {}, None)
    assert (sentences.scored, sentences.columns["condition"]) == ("sentences", ["a", "b"])


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ("sentence_good,sentence_bad\nA b.,A c.\nA d., \n", {}, "own.csv, row 3: the bad sentence is empty"),
        ("sentence_good,sentence_bad\nNA,A c.\n", {}, "row 2: the good sentence is NA"),
        ("sentence_good,sentence_bad\nA ___.,A c.\n", {}, "row 2: the good sentence has a blank"),
        ("sentence_good,sentence_bad,condition\nA b.,A c.,\n", {}, "row 2: the condition .* is empty"),
        ("sentence_good,sentence_bad,condition\nA,B,npi\nC,D,NPI\n", {}, "row 3: .* differs only in case"),
        ("sentence_good,wrong\nA b.,A c.\n", {}, "no column 'sentence_bad'.* `bad: ungrammatical`"),
        ("Sentence Good,Sentence Bad\nA b.,A c.\n", {}, "own.csv: found nothing .* `good: grammatical`"),
        ("a,b\nA b.,A c.\n", {"good": "a", "bad": "A"}, "are both the column 'a'"),
        ("a,b\nA b.,A c.\n", {"good": "a", "bad": "b", "positions": {"noun": 1}}, "Remove `positions`"),
    ],
)
def test_mistakes_in_pairs_name_their_place(tmp_path, rows, settings, message):
    (tmp_path / "own.csv").write_text(rows)
    with pytest.raises(InputError, match=message):
        task_sentences(study("own.csv", **settings), "own")


def test_blimp_is_read_whole_and_still_by_its_prefixes(shared):
    paths = sorted(shared.glob("blimp/*.jsonl"))
    rows = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    sentences = stored(study(shared / "blimp/*.jsonl"))
    found = zip(sentences.texts, sentences.columns["sentence_bad"], sentences.columns["condition"], strict=True)
    assert list(found) == [(row["sentence_good"], row["sentence_bad"], row["UID"]) for row in rows]
    names = {"sentence": "one_prefix_prefix", "expected": "one_prefix_word_good", "foil": "one_prefix_word_bad"}
    assert stored(study(next(shared.glob("blimp-*.jsonl")), **names)).scored == "answers"


# Suites


def item(number, **conditions):
    def regions(contents):
        return [{"region_number": n, "content": content} for n, content in enumerate(contents, 1)]

    listed = [{"condition_name": name, "regions": regions(contents)} for name, contents in conditions.items()]
    return {"item_number": number, "conditions": listed}


ITEMS = [item(n, match=["The  owl ", " hoots", "."], mismatch=["", "hoot", "now"]) for n in (1, 2.0)]


def write_suite(path, formula=FORMULA, **changes):
    suite = {"meta": {"metric": "Mean "}, "region_meta": {"1": "subject", "2": "verb", "3": "end"}, "items": ITEMS}
    path.write_text(json.dumps(suite | {"predictions": [{"type": "formula", "formula": formula}]} | changes))


def test_suites_travel_with_their_rows_and_judge_their_own_items(tmp_path):
    write_suite(tmp_path / "a.json")
    write_suite(
        tmp_path / "b.json", "(*;%match%) > 5", items=[item(1, match=["It", "is"])], region_meta={1: "x", 2: "y"}
    )
    sentences = stored(study("*.json"))
    assert sentences.texts[:2] == ["The owl hoots .", "hoot now"]
    assert [sentences.region_spans(row) for row in (0, 1)] == [[(0, 7), (8, 13), (14, 15)], [(0, 0), (0, 4), (5, 8)]]
    assert sentences.take([3]).suite(0) == Suite("a", {1: "subject", 2: "verb", 3: "end"}, [FORMULA], "mean")
    nan = math.nan
    surprisal = [[nan, 1, 9], [nan, 2, 0], [0, 1, 0], [0, nan, 0], [3, 3, nan]]
    assert list(verdicts(sentences, surprisal)) == [("a", "1", 1, True), ("a", "2", 1, None), ("b", "1", 1, True)]
    assert "match    | The owl   | hoots  | ." in preview(study("*.json"), "own")


@pytest.mark.parametrize(
    ("formula", "holds"),
    [
        ("[(1;%a%) < (1;%b-c%) ] & [(2;%a%)>(2;%b-c%)]", True),
        ("((1;%a%) < (1;%b-c%)) & ((2;%a%) > 0) & ((2;%a%) < 0)", False),
        ("(1;%a%) > 5 | (1;%a%) > 4 | (1;%a%) > .5", True),
        ("[(1;%a%) > 0 | (1;%a%) > 5] & (1;%a%) > 5", False),
        ("(2;%a%) - (1;%a%) - (1;%b-c%) + 1 = 6", True),
        ("(2;%a%) - [(1;%a%) - (1;%b-c%)] = 9", True),
        ("( * ; %a% ) = 9.0009", True),
        ("(*;%a%) = 9.002", False),
        ("-(1;%a%) > -1.5e0", True),
        ("(1;%a%) < 1", False),
    ],
)
def test_a_formula_means_what_it_says(formula, holds):
    assert Formula(formula).holds({(1, "a"): 1, (2, "a"): 8, (1, "b-c"): 2, (2, "b-c"): 4}) is holds


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"formula": "(4;%match%) > 0"}, r"prediction 1 .*: unknown region 4. Choose from: 1 \(subject\)"),
        ({"formula": "(2;%mach%) > 0"}, "prediction 1 .*: unknown condition 'mach'. Did you mean 'match'"),
        ({"formula": "[(2;%match%) > 0)"}, r"prediction 1 .*: found '\)' at character 17"),
        ({"formula": "(2;%match%) + 1"}, "prediction 1 .*: it compares nothing"),
        ({"formula": "0 < (2;%match%) < 1"}, "prediction 1 .*: found '<'"),
        ({"formula": f"{FORMULA} & 1"}, "prediction 1 .*: & has a number on one side"),
        ({"formula": f"{FORMULA} & {FORMULA} | {FORMULA}"}, "prediction 1 .*: it mixes"),
        ({"formula": "abs((2;%match%)) > 0"}, "prediction 1 .*: found 'a' at character 1"),
        ({"formula": "(" * 500}, "prediction 1 .*: it is nested more than"),
        ({"items": [*ITEMS, item(3, match="abc")]}, "prediction 1 .*: item 3 lacks the condition 'mismatch'"),
        ({"items": [item(1, match="a", mismatch="ab")]}, "prediction 1 .*: item 1 lacks region 2 in 'match'"),
        ({"items": [item(1, match="abcd")]}, "item 1, condition 'match': region 4 is not in `region_meta`"),
        ({"items": [item(1, match=[" ", ""])]}, "item 1, condition 'match': the sentence is empty"),
        ({"items": ITEMS * 2}, "two items have the number 1"),
        ({"items": [{"item_number": 1}]}, "items entry 1, conditions: Field required"),
        ({"meta": {"metric": "summ"}}, "meta: unknown metric 'summ'. Did you mean 'sum'"),
    ],
)
def test_mistakes_in_a_suite_name_their_place(tmp_path, changes, message):
    write_suite(tmp_path / "own.json", **changes)
    with pytest.raises(InputError, match=f"own.json[,:] {message}"):
        task_sentences(study("own.json", format="syntaxgym"), "own")


@pytest.mark.parametrize("text", ['[{"base": []}]', '{"sentence_good": "a"}\n{"sentence_good": "b"}'])
def test_another_json_file_is_not_taken_for_a_suite(tmp_path, text):
    (tmp_path / "own.json").write_text(text)
    with pytest.raises(InputError, match=r"Set `format: jsonl` .* or `format: causalgym`"):
        task_sentences(study("own.json"), "own")


def test_every_published_item_gets_a_verdict(shared):
    sentences = stored(study(shared / "syntaxgym/*.json"))
    found = pd.DataFrame(verdicts(sentences, [[1.0] * 8] * len(sentences)))
    published = pd.read_csv(shared / "syntaxgym/published.tsv", sep="\t")
    assert found.correct.notna().all() and dict(found.suite.value_counts()) == dict(published.suite.value_counts())
