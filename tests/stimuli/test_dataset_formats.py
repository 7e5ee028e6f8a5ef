"""The files that people have give the same sentences, whatever their format and their names for things."""

import datetime
import json
import unicodedata

import openpyxl
import pandas as pd
import pytest

from neighborprobe.config import load_config
from neighborprobe.errors import InputError
from neighborprobe.report.preview import preview
from neighborprobe.stimuli.sources import task_sentences, task_source
from neighborprobe.storage.sentences import read_sentences, write_sentences

ROWS = {
    "sentence": ['The "owl" slept.', "Those cafés, sadly, closed.", "A poet left.", "Two cooks sang."],
    "label": ["sg", "pl", "sg", "pl"],
    "at": [1, 1, 1, 1],
    "split": ["train", "train", "test", "test"],
    "genre": ["tale", "news", "", "NA"],
}
NOUNS = ["owl", "cafés", "poet", "cooks"]
BLIMP = {"sentence": "one_prefix_prefix", "expected": "one_prefix_word_good", "foil": "one_prefix_word_bad"}


def save(path, header=True, **changes):
    frame = pd.DataFrame({name: cells for name, cells in (ROWS | changes).items() if cells is not None})
    if path.suffix.lower() == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif path.suffix.lower() == ".xlsx":
        frame.to_excel(path, index=False, header=header, engine="openpyxl")
    else:
        frame.to_csv(path, index=False, header=header)
    return path


def configured(path, **settings):
    entry = {"file": str(path), "positions": {"noun": "at"}, "target": "noun"} | settings
    return load_config({"tasks": ["mine"], "datasets": {"mine": entry}})


def load(path, **settings):
    return task_sentences(configured(path, **settings), "mine")


def probed(sentences, position=0):
    return [sentences.probed_words(row)[position] for row in range(len(sentences))]


@pytest.fixture(params=["own.csv", "own.jsonl", "own.XLSX"])
def path(request, tmp_path):
    return tmp_path / request.param


def test_every_format_gives_the_same_table(path, tmp_path):
    write_sentences(load(save(path)), tmp_path / "task.tsv")
    table = read_sentences(tmp_path / "task.tsv")
    assert (table.texts, probed(table), table.positions) == (ROWS["sentence"], NOUNS, ["noun"])
    assert table.columns == {name: ROWS[name] for name in ("split", "label", "genre")} | dict.fromkeys(
        ("target_lemma", "target_group"), NOUNS
    )


def test_the_format_comes_from_the_suffix_or_the_config(path):
    other = save(path).rename(path.with_suffix(".json"))
    with pytest.raises(InputError, match=r"not a table, by its suffix. Set `format: jsonl`"):
        load(other)
    assert probed(load(other, format=path.suffix[1:].lower().replace("csv", "table"))) == NOUNS


def test_any_column_may_be_the_label_or_the_condition(path):
    save(path, sentence=None, Text=ROWS["sentence"], animate=["yes", "no", "yes", "yes"])
    columns = load(path, sentence="text", label="Animate", condition="label").columns
    assert columns["label"] == ["yes", "no", "yes", "yes"]
    assert columns["condition"] == columns["own_label"] == ROWS["label"]
    assert load(path, sentence="text", condition="at").columns["condition"] == ["1"] * 4
    with pytest.raises(InputError, match=r"no (column|row has the key) 'gender'"):
        load(path, sentence="text", label="gender")


@pytest.mark.parametrize("name", ["own.csv", "own.xlsx"])
def test_no_header_and_indices_from_one(tmp_path, name):
    path = save(tmp_path / name, header=False, at=[2] * 4)
    sentences = load(
        path, columns=["text", "number", "at", "split", "genre"], sentence="text", label="number", index_from=1
    )
    assert (probed(sentences), sentences.columns["label"]) == (NOUNS, ROWS["label"])


def test_a_carried_column_never_gains_a_meaning(tmp_path):
    names = ["verbatim", "foil", "noun", "noun_span", "shared_context"]
    columns = load(save(tmp_path / "own.csv", **dict.fromkeys(names, ["x"] * 4))).columns
    assert [name for name in columns if name.startswith("own_")] == [f"own_{name}" for name in names]


def test_spans_count_the_characters_as_the_file_has_them(path):
    texts = [
        "The  world's end.",
        unicodedata.normalize("NFD", "Là, l'été vient."),
        "他看见了猫。",
        "Two  tall cooks sang.",
    ]
    save(path, sentence=texts, at=None, noun_span=["5:10", "7:12", "4:5", "5:15"])
    sentences = load(path, positions={"noun": "noun_span"}, reach=1, optional=[])
    assert probed(sentences) == sentences.columns["target_lemma"] == ["world", "été", "猫", "tall cooks"]
    assert sentences.probed_words(3) == ["tall cooks", "Two", "sang"]


def test_the_preview_marks_a_span_within_another(tmp_path):
    path = save(tmp_path / "own.csv", phrase=["0:9", "0:11", "0:6", "0:9"])
    assert "[Those [cafés]], sadly" in preview(configured(path, positions={"noun": 1, "phrase": "phrase"}), "mine")


def test_a_sentence_table_is_a_dataset_too(tmp_path):
    first = load(save(tmp_path / "own.jsonl", at=[[5, 8], [6, 11], [2, 6], [4, 9]]))
    write_sentences(first, tmp_path / "task.tsv")
    again = load(tmp_path / "task.tsv", positions={"noun": "noun"})
    assert probed(again) == NOUNS and again.columns["noun_span"] == ["5:8", "6:11", "2:6", "4:9"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"at": ["5:7", "6:10", "2:5", "4:8"]}, "row 2: the at holds 'ow', a part of a word, as in 4 of 4 rows"),
        ({"at": ["5:8", "6:11", "2:7", "4:9"]}, "row 4: the at 2:7 of 'A poet left.' is 'poet '"),
        ({"at": ["5:8", "6:11", "2:6", "4:99"]}, "row 5: .* not within its 15 characters"),
        ({"at": ["5:8", "6:11", "2:6", "4"]}, "row 5: column 'at' has '4'. Write start:end"),
        ({"at": [datetime.time(5, 8)] * 4}, "row 2: .* took it for a time"),
        ({"at": ["5:8", "6:11", "0:1", "4:9"], "word": NOUNS}, "row 4: the at holds 'A', but the word is 'poet'"),
        (
            {"noun_span": ["5:8", "6:11", "7:11", "4:9"]},
            "row 4: position 'noun' is word 1, but its noun_span holds 'left'",
        ),
        (
            {
                "at": ["5:8", "6:11", "2:6", "4:9"],
                "sentence": [unicodedata.normalize("NFD", s) for s in ROWS["sentence"]],
            },
            "row 3: the at 6:11 holds 'café', a part of a word. .*NFD",
        ),
        ({"sentence": None, "text": ROWS["sentence"]}, "no column 'sentence'.* as in `sentence: text`"),
        ({"label": ["sg", "pl", "=B2", "pl"]}, "row 4: the formula in B4 has no saved result"),
    ],
)
def test_mistakes_in_spans_and_cells(tmp_path, changes, message):
    path = save(tmp_path / "own.xlsx", **changes)
    with pytest.raises(InputError, match=message):
        load(path)


def test_missing_positions_the_last_word_and_neighbours(path):
    save(path, adverb=[None, 2, None, 0])
    positions = {"noun": "at", "adverb": "adverb", "end": -1}
    with pytest.raises(InputError, match=r"column 'adverb' has ''.* `optional`"):
        load(path, positions=positions)
    with pytest.raises(InputError, match="no train row has the position 'before2'"):
        load(path, reach=2)
    config = configured(path, positions=positions, optional=["adverb"], reach=1)
    sentences = task_sentences(config, "mine")
    assert sentences.positions == config.positions("mine") and config.offsets("mine") == {
        "before1": -1,
        "noun": 0,
        "after1": 1,
    }
    assert sentences.probed_words(0) == ["owl", "", "slept", "The", "slept"]
    assert sentences.probed_words(1) == ["cafés", "sadly", "closed", "Those", "sadly"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"sentence": "A b", "label": "sg",', "not valid JSON"),
        ('["A b", "sg"]', "not an object"),
        ('{"sentence": "A b", "label": "sg", "Label": "pl"}', "the key 'label' occurs twice"),
        ('{"sentence": "A b", "at": 1, "label": null}', "the label is empty"),
        ('{"sentence": ["New York", "is"], "at": 1, "label": "sg"}', "neither text nor a list of words"),
        ('{"sentence": "A \\ud83d", "at": 1, "label": "sg"}', "half of a character"),
    ],
)
def test_mistakes_in_json_lines(tmp_path, line, message):
    path = save(tmp_path / "own.jsonl")
    path.write_text(f"{path.read_text()}\n{line}\n")
    with pytest.raises(InputError, match=f"own.jsonl, row 6: .*{message}"):
        load(path)


def test_json_sentences_may_be_lists_of_words(tmp_path):
    assert (
        load(save(tmp_path / "own.jsonl", sentence=[text.split() for text in ROWS["sentence"]])).texts
        == ROWS["sentence"]
    )


def test_workbooks_with_notes_titles_merged_cells_and_several_sheets(tmp_path):
    book = openpyxl.load_workbook(path := save(tmp_path / "own.xlsx"))
    book.active.insert_rows(1, 2)
    book.active["A1"] = "My sentences"
    book.active.merge_cells("E4:E5")
    book.create_sheet("Notes", 0)["A1"] = "Collected in May"
    book.save(path)
    assert load(path).columns["genre"] == ["tale", "tale", "", "NA"]
    book.copy_worksheet(book["Sheet1"])["E7"] = "song"
    book.save(path)
    with pytest.raises(InputError, match=r"several sheets. Set `sheet` to one of: Sheet1, Sheet1 Copy"):
        load(path)
    assert load(path, sheet="sheet1 copy").columns["genre"][-1] == "song"
    path.write_text("sentence,label")
    with pytest.raises(InputError, match=r"is not an .xlsx workbook"):
        load(path)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["A b", "sg"], ["sentence", "label"], ["A c", "pl"]], "row 1: this looks like data"),
        ([["sentence", "label"], [], ["A b", "sg", "x"]], "row 3: expected 2 cells .* found 3"),
        ([["sentence", "label"], ["A b", "sg"], ["Sentence", "Label"]], "row 3: the header is repeated"),
        ([["text", "class"], ["A b", "sg"], ["A c", "pl"]], "row 1: .* look like a header"),
        ([["A b", "sg", "x"]], "found neither a header"),
    ],
)
def test_a_sheet_is_checked_like_a_delimited_table(tmp_path, rows, message):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "own.xlsx")
    with pytest.raises(InputError, match=message):
        load(tmp_path / "own.xlsx", positions={"noun": 1})


def test_the_plan_knows_of_expected_words(path):
    save(path, sentence=[f"The {noun} ___." for noun in NOUNS], expected=["a", "b"] * 2, foil=["b", "a"] * 2)
    if path.suffix == ".XLSX":
        with pytest.raises(InputError, match="say so with `expected: expected`"):
            load(path)
    config = configured(path, **({"expected": "expected"} if path.suffix == ".XLSX" else {}))
    assert (
        task_source(config, "mine").has_expected_words
        and task_sentences(config, "mine").columns["foil"] == ["b", "a"] * 2
    )


def test_blimp_is_tested_whole_and_not_probed(shared, tmp_path, caplog):
    path = shared / "blimp-anaphor_gender_agreement.first200.jsonl"
    config = configured(path, positions={}, target=None, condition="UID", **BLIMP)
    assert task_source(config, "mine").has_expected_words and not config.probed_tasks and not config.figures
    write_sentences(task_sentences(config, "mine"), tmp_path / "task.tsv")
    table = read_sentences(tmp_path / "task.tsv")
    assert set(table.columns["split"]) == {"test"} and table.indices.shape == (200, 0) and not caplog.text
    for column, key in (("expected", "sentence_good"), ("foil", "sentence_bad")):
        whole = [f"{text} {word}." for text, word in zip(table.texts, table.columns[column], strict=True)]
        assert whole == [json.loads(line)[key] for line in path.read_text().splitlines()]
    assert "Katherine can't help  ('herself', not 'himself')" in preview(config, "mine")


def test_a_position_may_be_called_like_the_column_of_words(tmp_path):
    sentences = load(save(tmp_path / "own.csv", word=NOUNS), positions={"word": "at"}, target="word")
    write_sentences(sentences, tmp_path / "task.tsv")
    table = read_sentences(tmp_path / "task.tsv")
    assert probed(table) == table.columns["own_word"] == NOUNS


@pytest.mark.parametrize(("name", "remedy"), [("own.jsonl.gz", "Unpack it"), ("own.parquet", "Save it as JSON lines")])
def test_a_packed_file_is_named_as_one(tmp_path, name, remedy):
    (tmp_path / name).write_bytes(b"\x1f\x8b\x08")
    with pytest.raises(InputError, match=remedy):
        load(tmp_path / name)
