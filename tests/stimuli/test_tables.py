"""A table as people save it gives the clean file's cells, or an error that names the row."""

import csv
import io
import unicodedata

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neighborprobe.errors import InputError
from neighborprobe.stimuli import delimited, readers
from neighborprobe.stimuli.delimited import parse_table, read_lines
from neighborprobe.stimuli.readers import text_table

CLEAN = "sentence,label\nThe café closed.,null\nNA,true\n"
CELLS = {"sentence": ["The café closed.", "NA"], "label": ["null", "true"]}
BODY = CLEAN.split("\n", 1)[1]


def read_table(path, required, **settings):
    return text_table(path, parse_table(path, read_lines(path, "utf-8"), required, **settings), [])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "my table.csv"

    def read(content, required=("sentence", "label"), **settings):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, required, **settings)

    return read


FORMS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "Excel's sep line": lambda text: "sep=,\n" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,\n  \n"),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "odd spaces": lambda text: text.replace(" ", " \xa0 ").replace(",", "\u200b , "),
    "direction marks": lambda text: text.replace(",", "\u200e,\u202a").replace(" ", " \u200f "),
    "trailing empty columns": lambda text: text.replace("\n", ",,\n"),
    "line break in a cell": lambda text: text.replace("The café closed.", '"The café\nclosed."'),
}


@pytest.mark.parametrize("text", [CLEAN, BODY], ids=["header", "no header"])
@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_clean_cells(read, form, text):
    table = read(FORMS[form](text))
    assert table.to_dict("list") == CELLS
    assert table.attrs["has_header"] == (text == CLEAN)


@pytest.mark.parametrize(
    "text",
    [
        " Sentence ,LABEL\n" + BODY,
        'My "best sentences,\n\n' + CLEAN,
        '"","sentence","label"\n"1","The café closed.","null"\n"2",NA,"true"\n',
        '"sentence"\t"label"\n"1"\t"The café closed."\t"null"\n"7"\tNA\t"true"\n',
        "label,,sentence\nnull,,The café closed.\ntrue,,NA\n",
    ],
    ids=["header case", "title", "write.csv", "write.table", "spacer column"],
)
def test_headers_as_people_write_them(read, text):
    assert read(text).to_dict("list") == CELLS


def test_a_padded_title_above_a_word_list_is_data_only_if_other_rows_look_like_it(read):
    text = "My nouns,,\n,,\nlemma,gender,plural\nHaus,neuter,\n"
    assert read(text, ["lemma"]).to_dict("list") == {"lemma": ["Haus"], "gender": ["neuter"], "plural": [""]}
    with pytest.raises(InputError, match="row 1: this looks like data"):
        read(text + "Leute,,\n", ["lemma"])


def test_the_index_is_the_line_in_the_file(read):
    assert list(read('Title\n\nsentence,label\n"a\nb",x\n\nc,y\n').index) == [4, 7]


def test_commas_in_the_sentences_of_a_tab_separated_file(read):
    table = read("Well, yes\tx\nWell, no\ty\n")
    assert list(table["sentence"]) == ["Well, yes", "Well, no"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "Well, no,x\n", "row 4: expected 2 cells .* found 3"),
        (CLEAN + "no label\n", "row 4: expected 2 cells .* found 1"),
        ("sentence,label\nWell, yes,x\nOh, no,y\n", "row 2: expected 2 cells"),
        ("id,sentence,label\n1,a,x,\n2,b,y,\n", "row 2: .* may be a row name"),
        ("sentence,label,Label\na,x,y\n", "2 columns named 'label'"),
        (CLEAN + CLEAN, "row 4: the header is repeated"),
        ("a b,x\n" + CLEAN, "row 1: this looks like data"),
        (CLEAN + '"a,x\nb,y\n', "row 4: a cell opens with a quote"),
        (CLEAN + '"a,x\nb",y\nc,z\n', "row 4: a quote opens here and runs on to row 5"),
        ("sentence,class\na,x\n", "row 1: the header has no column 'label'"),
        ("a, b;x\nc, d;y\n", "either commas or semicolons"),
        ("a|x\nb|y\n", "neither a header"),
        (CLEAN.encode("cp1252"), "row 2: the file is not UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "not UTF-16"),
        (CLEAN + "a\0b,x\n", "row 4: the file is not UTF-8"),
        ("\n \n", "is empty"),
        pytest.param(CLEAN + "a" * 200_000 + ",x\n", "row 4: a cell is longer", id="long cell"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"my table.csv.*{message}"):
        read(content)


def test_a_header_is_needed_for_other_columns_than_sentence_and_label(read):
    with pytest.raises(InputError, match="header with the columns lemma, number"):
        read(BODY, required=("lemma", "number"))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv cannot be read"):
        read_table(tmp_path / "absent.csv", ["lemma"])


@pytest.mark.parametrize(("limit", "value"), [("MAX_MEGABYTES", 1e-5), ("MAX_LINES", 2), ("MAX_COLUMNS", 1)])
def test_limits(read, monkeypatch, limit, value):
    monkeypatch.setattr(readers if limit == "MAX_COLUMNS" else delimited, limit, value)
    with pytest.raises(InputError, match="the limit of"):
        read(CLEAN)


CELL = st.text("aé1,;\"' ", max_size=6).map(lambda text: " ".join(text.split()))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(CELL, min_size=3, max_size=3).filter(any), max_size=5), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_saves_comes_back(read, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["sentence", "label", "note"], *rows])
    assert read(text.getvalue()).to_numpy().tolist() == rows


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.sampled_from(["", '"'])] * 4), min_size=1, max_size=4))
def test_stray_quotes_never_cost_a_row(read, quotes):
    text = "sentence,label\n" + "".join("{}a b{},{}x{}\n".format(*row) for row in quotes)
    try:
        table = read(text)
    except InputError as error:
        assert ", row " in str(error)
    else:
        assert len(table) == len(quotes)


@pytest.mark.parametrize("rows", ["1,near\n3,far off", '"1";"near"\n"2";"far off"', "1\tnear\n2\tfar off"])
def test_row_names_beside_a_single_column(tmp_path, rows):
    (tmp_path / "words.csv").write_text(f"lemma\n{rows}\n")
    assert read_table(tmp_path / "words.csv", ["lemma"]).lemma.tolist() == ["near", "far off"]


def test_row_names_before_a_space_are_refused(tmp_path):
    (tmp_path / "words.csv").write_text("lemma\n1 near\n2 far\n")
    with pytest.raises(InputError, match="row 2: each row starts with its number"):
        read_table(tmp_path / "words.csv", ["lemma"])


TSV = "sentence\tlabel\n{}\tx\n{}\ty\n"


@pytest.mark.parametrize("header", [0, 1], ids=["header", "no header"])
@pytest.mark.parametrize(
    ("cells", "texts"),
    [
        (['" The tailors sleep here . "', "A b"], None),
        (['" Yes , " he said .', '" No . "'], None),
        (['" It opens here', 'and ends here . "'], None),
        (['"Yes," he said.', "A b"], None),
        (['"She said ""no"""', "A b"], ['She said "no"', "A b"]),
        (['"Well, yes"', "A b"], ["Well, yes", "A b"]),
        (['"A\nb"', "C"], ["A b", "C"]),
        (['"A\tb"', "C"], ["A b", "C"]),
    ],
)
def test_quotes_between_tabs_are_read_as_their_writer_meant(read, cells, texts, header):
    table = read(TSV.format(*cells).split("\n", header)[-1])
    assert table.to_dict("list") == {"sentence": texts or cells, "label": ["x", "y"]}


@pytest.mark.parametrize("header", ['"sentence"\t"label"\n', ""])
def test_r_puts_a_backslash_before_a_quote(read, header):
    table = read(header + '"\\" Yes \\" twice"\t"x"\n" A b "\t"y"\n')
    assert list(table.sentence) == ['" Yes " twice', "A b"]


@pytest.mark.parametrize(
    "cells", [['"A b."', "C d."], ['" A, b."', "C d."], ['"A, b."', "C, d."], ['"A ""b"""', '" C d . "']]
)
def test_quotes_that_read_both_ways_need_the_setting(read, cells):
    with pytest.raises(InputError, match=r"row \d: .* two ways. Set `quoted: false`"):
        read(TSV.format(*cells))
    assert list(read(TSV.format(*cells), quoted=False).sentence) == cells
    assert read(TSV.format(*cells), quoted=True).sentence.iloc[0] in ("A b.", "A, b.", 'A "b"')


def test_named_columns_and_a_reading_that_is_only_likely(read, caplog):
    table = read('" Look at it . "\tat\t2\nSit down\tdown\t1\n', columns=["Sentence", "word", "at"])
    assert table.to_dict("list") == {
        "sentence": ['" Look at it . "', "Sit down"],
        "word": ["at", "down"],
        "at": ["2", "1"],
    }
    assert "row 1: quotes are read as part of the text" in caplog.text


TOKENS = st.lists(st.sampled_from(['"', '"', "a", "é", ",", ";", "1", '"b"']), min_size=1, max_size=4).map(" ".join)
WRITERS = {
    "as it is": lambda rows: "".join("\t".join(row) + "\n" for row in rows),
    "pandas": lambda rows: pd.DataFrame(rows).to_csv(sep="\t", header=False, index=False),
    "all enclosed": lambda rows: pd.DataFrame(rows).to_csv(sep="\t", header=False, index=False, quoting=csv.QUOTE_ALL),
    "R": lambda rows: "".join("\t".join('"{}"'.format(c.replace('"', '\\"')) for c in row) + "\n" for row in rows),
}


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(TOKENS, min_size=1, max_size=4), st.sampled_from(list(WRITERS)), st.booleans())
def test_tabs_give_the_written_text_or_name_the_setting(read, texts, writer, has_header):
    rows = [["sentence", "label"]] * has_header + [[text, "x"] for text in texts]
    content = WRITERS[writer](rows)
    assert list(read(content, quoted=writer != "as it is").sentence) == texts
    try:
        assert list(read(content).sentence) == texts
    except InputError as error:
        assert writer == "as it is" and "`quoted: false`" in str(error)
