import pytest

from neighborprobe.config import load_config
from neighborprobe.config.drawings import Drawings
from neighborprobe.errors import InputError
from neighborprobe.scheduling.plan import Plan

PYTHIA = {"kind": "transformers", "model": "lab/pythia", "revision": "abc", "layers": "all"}


def configured(series, base=PYTHIA, **settings):
    definitions = {"p": base | {"series": series}}
    return load_config(
        {"tasks": ["verb_tense"], "encoders": ["gpt", "p"], "encoder_definitions": definitions} | settings
    )


def test_members_take_the_place_of_their_series_and_override_its_keys():
    config = configured({"axis": "size", "members": {70: {"pooling": "mean"}, "big": {"model": "lab/big"}}})
    assert config.encoders == ["gpt", "p@70", "p@big"] and config.series == {"p": {"p@70": "70", "p@big": "big"}}
    small, big = (config.encoder_definitions[name] for name in config.encoders[1:])
    assert (small.model, small.revision, small.pooling, small.layers) == ("lab/pythia", "abc", "mean", "all")
    # The pin was the other model's.
    assert (big.model, big.revision, big.pooling, big.layers) == ("lab/big", None, "last", "all")
    assert load_config(config.model_dump()) == config


def test_revisions_and_checkpoints_take_one_line(tmp_path):
    config = configured({"revisions": ["step0", "refs/step8"]})
    assert (
        config.encoders[1:] == ["p@step0", "p@refs-step8"] and config.encoder_definitions["p@step0"].revision == "step0"
    )
    for name in ("checkpoint-1000", "checkpoint-500", "runs"):
        (tmp_path / name).mkdir()
    config = configured({"checkpoints": str(tmp_path)}, {"kind": "transformers", "title": "Mine"})
    assert config.encoder_titles == {"gpt": "GPT", "p@500": "Mine 500", "p@1000": "Mine 1000"}
    assert config.encoder_definitions["p@500"].model == str(tmp_path / "checkpoint-500")
    assert config.encoder_definitions["p"].series.axis == "training step"


def test_a_checkpoint_with_a_name_comes_after_those_with_a_number(tmp_path):
    for label in ("final", "100000", "500"):
        (tmp_path / f"checkpoint-{label}").mkdir()
    assert configured({"checkpoints": str(tmp_path)}).encoders[1:] == ["p@500", "p@100000", "p@final"]


def test_a_member_can_be_selected_and_a_missing_folder_matters_only_then():
    assert configured({"revisions": ["a", "b"]}, encoders="p@b").series == {"p": {"p@b": "b"}}
    assert configured({"checkpoints": "nowhere"}, {"kind": "transformers"}, encoders=["gpt"]).series == {}


def test_a_member_has_the_settings_of_the_same_encoder_alone():
    member = Plan(configured({"revisions": ["abc", "b"]})).encoder_settings("p@abc")
    assert member == Plan(configured(None)).encoder_settings("p") and "series" not in member


@pytest.mark.parametrize(
    ("series", "settings", "message"),
    [
        ({}, {}, "p.series: give one of"),
        ({"revisions": ["a"], "checkpoints": "."}, {}, "give one of"),
        ({"revision": ["a"]}, {}, "Did you mean 'revisions'"),
        ({"revisions": ["a", "a"]}, {}, "listed twice"),
        ({"revisions": ["a/b", "a-b"]}, {}, "one file name"),
        ({"checkpoints": "nowhere"}, {}, r"no folder .*nowhere/checkpoint-\*"),
        ({"members": {"../a": {}}}, {}, "becomes a file name"),
        ({"members": {"a": {}, "b": {"revision": "abc", "title": "B"}}}, {}, "p@a and p@b are the same model"),
        ({"members": {"a": {}, "b": {"revison": "x"}}}, {}, "p@b.*Did you mean 'revision'"),
        ({"revisions": ["a"], "keep_weights": False}, {"skip_unreadable": True}, "needs `keep_weights: true`"),
    ],
)
def test_mistakes_are_named(series, settings, message):
    with pytest.raises(InputError, match=message):
        configured(series, **settings)


def test_a_long_series_has_all_members_on_its_curves_and_six_maps():
    config = configured({"revisions": [f"step{n}" for n in range(21)]})
    drawings = Drawings(Plan(config))
    assert (
        set(config.series["p"]) <= set(drawings["figures/series/verb_tense"].encoders) and len(config.series["p"]) == 21
    )
    assert list(drawings["figures/layers/verb_tense"].encoders) == [f"p@step{4 * n}" for n in range(6)]
