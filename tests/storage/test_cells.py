"""No table that we write holds a live formula, and every reader gives the text back."""

import csv

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from neighborprobe.api import load_results
from neighborprobe.storage.sentences import Sentences, read_sentences, write_sentences
from neighborprobe.storage.tables import escape_formula, read_rows, unescape_formula, write_table

TEXTS = ["=SUM(A1)", "+anim", "-ing", "@cmd", " =1", "'=1", "-3.5", "-", "'tis", "'-2", "01"]
WRITTEN = ["'=SUM(A1)", "'+anim", "'-ing", "'@cmd", "' =1", "''=1", "-3.5", "-", "'tis", "''-2", "01"]


def as_a_spreadsheet_sees(path, column):
    with open(path, newline="") as file:
        return [row[column] for row in csv.DictReader(file, delimiter="\t")]


def test_result_tables(tmp_path):
    table = pd.DataFrame({"label": TEXTS, "note": [*TEXTS[:-1], None], "=effect": -3.5}, index=[0] * len(TEXTS))
    write_table(table, tmp_path / "summary.tsv")
    assert table.label.tolist() == TEXTS
    assert as_a_spreadsheet_sees(tmp_path / "summary.tsv", "label") == WRITTEN
    assert set(as_a_spreadsheet_sees(tmp_path / "summary.tsv", "'=effect")) == {"-3.500"}
    pd.testing.assert_frame_equal(load_results(tmp_path), table.reset_index(drop=True))
    assert [row[0] for row in read_rows(tmp_path / "summary.tsv")] == ["label", *TEXTS]


def test_sentence_tables(tmp_path):
    columns = {"split": ["test"] * len(TEXTS), "label": TEXTS, "target_lemma": TEXTS}
    write_sentences(Sentences(TEXTS, ["pair"], np.zeros((len(TEXTS), 1), int), columns), tmp_path / "task.tsv")
    assert as_a_spreadsheet_sees(tmp_path / "task.tsv", "sentence") == WRITTEN
    again, table = read_sentences(tmp_path / "task.tsv"), load_results(tmp_path, "task")
    assert (again.texts, again.columns) == (TEXTS, columns)
    assert table.sentence.tolist() == TEXTS and set(table.pair) == {0}


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text("'=+- 1.a", max_size=5))
def test_guarding_can_be_undone(text):
    assert unescape_formula(escape_formula(text)) == text
