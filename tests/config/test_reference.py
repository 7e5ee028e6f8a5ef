"""The schema and the reference page, which are made from the fields."""

import json

import jsonschema
import pytest
import yaml

from neighborprobe.config import Config, reference
from neighborprobe.storage.files import ROOT

FILES = [ROOT / "config.yaml", *ROOT.glob("resources/*.yaml"), *ROOT.glob("configs/*"), *ROOT.glob("examples/*/*.yaml")]


def complaints(settings):
    return list(jsonschema.Draft202012Validator(json.loads(reference.SCHEMA.read_text())).iter_errors(settings))


def test_every_key_is_described():
    schema = Config.model_json_schema()
    models = [schema, *schema["$defs"].values()]
    assert [key for model in models for key, field in model["properties"].items() if "description" not in field] == []


def test_the_generated_files_are_current():
    assert reference.SCHEMA.read_text() == reference.schema_text(), "run ./test --docs"
    assert reference.PAGE.read_text() == reference.page_text(), "run ./test --docs"


@pytest.mark.parametrize("path", sorted(FILES), ids=lambda path: str(path.relative_to(ROOT)))
def test_an_editor_accepts_every_config_that_ships(path):
    assert complaints(yaml.safe_load(path.read_text())) == []


@pytest.mark.parametrize(
    "settings",
    [{"run": 3}, {"runs": 0}, {"device": "gpu"}, {"tasks": []}, {"encoder_definitions": {"bert": {"layer": 3}}}],
)
def test_an_editor_marks_a_mistake(settings):
    assert complaints(settings)


def test_an_editor_accepts_one_value_for_a_list():
    assert complaints({"tasks": "verb_tense", "encoder_definitions": {"bert": {"layers": 6, "title": "Six"}}}) == []
