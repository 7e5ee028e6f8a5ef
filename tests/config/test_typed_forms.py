"""A range or a list that is typed in another form gets a message with the right one, and is never misread."""

import re

import pandas as pd
import pytest

from neighborprobe import api
from neighborprobe.config import read_config
from neighborprobe.errors import InputError

BERT = "encoder_definitions:\n  bert:\n    layers: "


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        *((BERT + layers, "[0, 1, 2, 3]") for layers in ("0-3", "0..3", "0:3", "0 to 3", "[0-3]")),
        (BERT + "0,12", "[0, 12]"),
        (BERT + "1:12", "line 3: YAML reads 1:12 as minutes and seconds"),
        (BERT + "[1:12]", "line 3: YAML reads 1:12"),
        ("runs: 1:5", "YAML reads 1:5"),
        ("runs:\xa03", "line 1: YAML takes a no-break space"),
        ("training:\n\xa0 schedule: paper", "line 2: YAML takes a no-break space"),
        ("runs: 1-5", "one whole number"),
        ("encoders: bert, gpt", "[bert, gpt]"),
        ("interventions:\n  methods: whole mean", "[whole, mean]"),
        ("analysis:\n  baselines: majority, layer0", "[majority, layer0]"),
        ("datasets: {own: {file: own.csv, positions: {both: 0-1}}}", "one whole number"),
        ("treebanks: {own: {words: {a: {distance: {b: 1-3}}}}}", "{min: 1, max: 3}"),
    ],
)
def test_in_a_config(tmp_path, text, shown):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=re.escape(shown)):
        read_config(tmp_path / "study.yaml", {})


@pytest.mark.parametrize("place", [[0, 1], (0, 1), 1.5, None, True, [[0, 1], [1]]])
def test_a_position_in_the_api_is_one_word(place):
    table = pd.DataFrame({"sentence": ["The owl"], "expected": ["is"], "foil": ["are"]})
    with pytest.raises(InputError, match=re.escape("as in {'first': 0, 'second': 1}")):
        api.intervene(table, positions={"both": place})
    with pytest.raises(InputError, match=re.escape("as in {'first': 0, 'second': 1}")):
        api.embed(["The owl slept."], {"both": place})
