"""A program that was written against a release keeps importing."""

import importlib
import inspect
from functools import reduce
from pathlib import Path

import pytest

from neighborprobe.moved import MOVED

# A line is a module, then its names. A function has its parameters in brackets, the keyword-only ones after a bar.
RELEASED = [line.split() for path in Path(__file__).parent.glob("samples/*/names.txt") for line in path.open()]


@pytest.mark.parametrize("line", RELEASED, ids=lambda line: line[0])
def test_every_released_name_imports_and_takes_its_arguments(line):
    module = importlib.import_module(line[0])
    for entry in line[1:]:
        name, bracket, parameters = entry.removesuffix(")").partition("(")
        found = reduce(getattr, name.split("."), module)
        if bracket:
            ordered, _, named = (list(filter(None, part.split(","))) for part in parameters.partition("|"))
            present = {key: each for key, each in inspect.signature(found).parameters.items() if key != "self"}
            assert list(present)[: len(ordered)] == ordered and set(named) <= present.keys(), name
            added = [each for key, each in present.items() if key not in ordered + named]
            assert all(each.default is not each.empty or str(each).startswith("*") for each in added), name


@pytest.mark.parametrize("old", MOVED)
def test_an_old_name_is_the_present_object(old):
    module, _, name = old.partition(":")
    place, _, new_name = MOVED[old].partition(":")
    before, now = (importlib.import_module(f"neighborprobe.{each}") for each in (module, place))
    names = [name] if name else [key for key in vars(now) if not key.startswith("_") and f"{old}:{key}" not in MOVED]
    assert names and all(getattr(before, key) is getattr(now, new_name or key) for key in names)


def test_every_form_of_import_works():
    names = {}
    exec("from neighborprobe import store\nimport neighborprobe.files\nfrom neighborprobe.results import *", names)
    assert names["store"].FORMAT_VERSION == 1 and names["neighborprobe"].files.fingerprint(1)
    assert {"summarize", "read_results"} <= names.keys()
    with pytest.raises(ImportError):
        exec("from neighborprobe.results import nothing")
