"""Whatever Excel saves gives the rows that its user sees, or a message that names the key to set."""

import gzip
import json

import openpyxl
import pytest
from conllu_files import SUBJECTS, both_numbers

from neighborprobe.config import load_config
from neighborprobe.errors import InputError
from neighborprobe.stimuli.sources import task_sentences, task_source

NOUNS = ["café", "œuf", "señor", "naïf", "éclair", "bête", "fête", "crêpe", "rôle", "côte"]
ROWS = [(f"The {noun}{end}, “sadly”, left.", label) for noun in NOUNS for end, label in (("", "sg"), ("s", "pl"))]
POSITIONS = {"positions": {"noun": 1}, "target": "noun"}


def causalgym():
    def row(noun, base, source):
        sides = {"base": base, "src": source}
        regions = {key: ["The", f" {noun}{end}"] for key, end in sides.items()}
        labels = {f"{key}_label": " are" if end else " is" for key, end in sides.items()}
        return regions | labels | {f"{key}_type": "pl" if end else "sg" for key, end in sides.items()}

    return json.dumps([row(noun, *ends) for noun in NOUNS for ends in (("", "s"), ("s", ""))], ensure_ascii=False)


FILES = {
    "own.txt": "sentence\tlabel\r\n" + "".join(f'"{text}"\t{label}\r\n' for text, label in ROWS),
    "own.csv": "sentence,label\r\n" + "".join(f'"{text}",{label}\r\n' for text, label in ROWS),
    "own.jsonl": "\n".join(json.dumps({"sentence": text, "label": label}, ensure_ascii=False) for text, label in ROWS),
    "own.json": causalgym(),
    "own.conllu": both_numbers(NOUNS),
    "own.conllu.gz": both_numbers(NOUNS),
    "nouns.csv": "lemma,sg,pl\n" + "".join(f"{noun},{noun},{noun}s\n" for noun in NOUNS),
}


def texts(folder, name, saved_as, encoding=None):
    content, path = FILES[name].encode(saved_as), folder / name
    path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    entry = {"file": str(path)} | ({"encoding": encoding} if encoding else {})
    if "conllu" in name:
        settings = {"treebanks": {"own": SUBJECTS | entry}}
    elif name == "nouns.csv":
        template = {"text": "The {noun}.", "positions": ["noun"], "slots": {"noun": {"table": "nouns"}}}
        task = {"template": "own", "target": "noun", "feature": "number", "by": "form", "labels": ["sg", "pl"]}
        settings = {"lexicon": str(folder), "templates": {"own": template}, "task_definitions": {"own": task}}
        settings |= {"sentences": {"train": 16, "test": 4}} | ({"lexicon_encoding": encoding} if encoding else {})
    else:
        settings = {"datasets": {"own": entry | ({"format": "causalgym"} if name == "own.json" else POSITIONS)}}
    return task_sentences(load_config(settings | {"tasks": ["own"]}), "own").texts


@pytest.mark.parametrize("name", FILES)
def test_a_mark_is_followed_and_any_other_encoding_is_named(tmp_path, name):
    clean = texts(tmp_path, name, "utf-8")
    assert any("œuf" in text for text in clean)
    assert texts(tmp_path, name, "utf-16") == clean
    with pytest.raises(InputError, match=rf"{name}, (row|line) [12]: .*not UTF-8.*encoding: windows-1252`"):
        texts(tmp_path, name, "cp1252")
    # Of several files under one key, some may have a mark.
    for saved_as in ("cp1252", "utf-8-sig", "utf-16"):
        assert texts(tmp_path, name, saved_as, "windows-1252") == clean


def configured(path, **settings):
    return load_config({"tasks": ["own"], "datasets": {"own": {"file": str(path)} | POSITIONS | settings}})


def test_the_row_of_a_foreign_byte_far_down_a_file(tmp_path):
    (tmp_path / "own.csv").write_bytes(b"sentence,label\n" + b"The owl left.,sg\n" * 3000 + b"The caf\xe9 left.,sg\n")
    with pytest.raises(InputError, match="row 3002: the file is not UTF-8"):
        task_sentences(configured(tmp_path / "own.csv"), "own")


@pytest.mark.parametrize(("saved_as", "settings"), [("utf-16", {}), ("cp1252", {"encoding": "cp1252"})])
def test_a_dry_run_reads_the_header_in_the_same_way(tmp_path, saved_as, settings):
    (tmp_path / "own.csv").write_bytes("sentence,expected,foil\nThe café,is,are\n".encode(saved_as))
    assert task_source(configured(tmp_path / "own.csv", **settings), "own").has_expected_words


@pytest.mark.parametrize("name", ["ansi", "base64"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InputError, match=f"datasets.own.encoding: unknown encoding '{name}'"):
        configured("own.csv", encoding=name)


@pytest.mark.parametrize("value", [None, " "])
@pytest.mark.parametrize("cell", ["C1048576", "XFD3", "XFD1048576"])
def test_a_formatted_cell_far_from_the_table_is_nothing(tmp_path, cell, value):
    book = openpyxl.Workbook()
    for row in [("sentence", "label"), *ROWS]:
        book.active.append(row)
    book.active[cell].font, book.active[cell].value = openpyxl.styles.Font(bold=True), value
    book.save(tmp_path / "own.xlsx")
    assert task_sentences(configured(tmp_path / "own.xlsx"), "own").texts == [text for text, _ in ROWS]
