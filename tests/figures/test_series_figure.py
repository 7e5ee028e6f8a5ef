import numpy as np
import pytest
from shapes import Shape

from legibility import faults
from neighborprobe.config import load_config
from neighborprobe.figures.members import place_members
from neighborprobe.figures.series import plot_series


def members_of(labels):
    return {f"s@{label}": label for label in labels}


def config_of(**series):
    """Each series is given as its members' labels."""
    definitions = {
        name: {"kind": "transformers", "model": "org/model", "title": "Some models"}
        | {"series": {"revisions": list(labels), "axis": "training step"}}
        for name, labels in series.items()
    }
    return load_config({"encoders": list(series), "encoder_definitions": definitions})


def draw(layers, width=6.3, weights=None, **changes):
    shape = Shape({f"s@{label}": own for label, own in layers.items()}, title="Number", **changes)
    summary = shape.first_task()
    behavior = summary.drop_duplicates("encoder")[["task", "encoder", "accuracy", "ci_low", "ci_high"]]
    tables = {"summary": summary, "behavior": behavior, "interventions": shape.effects()}
    weights = dict(zip(shape.names, weights, strict=True)) if weights else {}
    return tables, plot_series(tables, weights, shape.tasks[0], config_of(s=layers), shape.appearance(width=width))


@pytest.mark.parametrize(
    ("labels", "places", "scale"),
    [
        (["300", "100", "200"], {"100": 0, "200": 0.5, "300": 1}, "linear"),
        (["70m", "7b", "700M"], {"70m": 0, "700M": 0.5, "7b": 1}, "logarithmic"),
        (
            ["step0", "step1", "stage1-step100-tokens9B"],
            {"step0": 0, "step1": 0.5, "stage1-step100-tokens9B": 1},
            "with 0",
        ),
        (["step500", "step1k", "step1.5K"], {"step500": 0, "step1k": 0.5, "step1.5K": 1}, "linear"),
        (["stage1-step900", "stage2-step50"], {"stage1-step900": 0, "stage2-step50": 1}, "order given"),
        (["small", "1b", "large"], {"small": 0, "1b": 0.5, "large": 1}, "order given"),
        (["a39f36b", "50f5173"], {"a39f36b": 0, "50f5173": 1}, "order given"),
    ],
)
def test_members_stand_by_their_amounts(labels, places, scale):
    axis = place_members(members_of(labels))
    assert axis.places == pytest.approx(places) and list(axis.places) == list(places) and scale in axis.scale


def test_sizes_are_drawn_at_shares_of_their_depth_with_their_own_numbers():
    tables, figure = draw({"410m": range(25), "70m": range(5)}, methods=("random", "whole"))
    halfway = figure.data.query("depth == '50% of the depth' and position == 'verb'").set_index(["measure", "member"])
    assert halfway.layer["accuracy"].to_dict() == {"70m": 2, "410m": 12}
    assert set(figure.data.measure) == {"accuracy", "behavior", "whole"}
    wanted = tables["summary"].set_index(["encoder", "layer", "position"])
    cells = wanted.loc[[("s@70m", 2, "verb"), ("s@410m", 12, "verb")]]
    (line,) = [line for line in figure.axes[2].lines if line.get_gid() == "accuracy/50% of the depth"]
    np.testing.assert_allclose(line.get_ydata(), cells.accuracy)
    assert halfway.low["accuracy", "70m"] == cells.word_ci_low.iloc[0] and "share of each member" in figure.caption


def test_word_vectors_show_their_accuracy_beside_a_model_that_has_a_gain():
    shape = Shape({"s@model": [12], "v@50d": [0], "v@300d": [0]})
    summary = shape.first_task()
    gain = (summary.accuracy - 50).where(summary.encoder == "s@model")
    tables = {"summary": summary.assign(gain=gain, gain_ci_low=gain - 1, gain_ci_high=gain + 1)}
    figure = plot_series(tables, {}, shape.tasks[0], config_of(v=["50d", "300d"], s=["model"]), shape.appearance())
    drawn = figure.data.dropna(subset="value").groupby("member").measure.agg(set)
    assert drawn.to_dict() == {"50d": {"accuracy"}, "300d": {"accuracy"}, "model": {"gain"}}


@pytest.mark.parametrize("width", [3.03, 6.3])
def test_members_with_the_same_weights_are_named_and_marked(width):
    layers = {f"step{n}": range(3) for n in (8, 0, 1, 64, 512, 1000, 4000)}
    figure = draw(layers, width, weights="aaabcdc")[1]
    named = "'step0', 'step1' and 'step8' have the same weights. So have 'step512' and 'step4000'."
    assert named in figure.caption and named in [" ".join(text.get_text().split()) for text in figure.texts]
    places = place_members(members_of(layers)).places
    for axes in figure.axes:
        stripes = [line.get_xdata()[0] for line in axes.lines if str(line.get_gid()).startswith("same weights")]
        assert stripes == [places[f"step{n}"] for n in (0, 1, 8, 512, 4000)]
    assert faults(figure) == []


def test_members_that_all_differ_get_no_caution():
    figure = draw({"step0": [0], "step1": [0]}, weights="ab")[1]
    assert "same weights" not in " ".join([figure.caption, *(text.get_text() for text in figure.texts)])


@pytest.mark.parametrize("width", [3.03, 6.3])
@pytest.mark.parametrize(
    "layers",
    [
        {"only": [12]},
        {f"step{2**n}": range(7) for n in range(18)},
        {"a-long-name-of-a-member": [6], "another": [12], "x+y": [24]},
    ],
)
def test_no_text_is_clipped_or_overlaps(layers, width):
    assert faults(draw(layers, width)[1]) == []


def test_the_curve_of_effects_is_of_the_method_that_gives_the_verdicts():
    shape = Shape({"s@1": range(2), "s@2": range(2)}, title="Number", methods=("whole", "erase"))
    effects = shape.effects()
    effects.loc[effects.method == "whole", ["effect", "verdict"]] = 0.0, "cannot_matter"
    figure = plot_series({"interventions": effects}, {}, shape.tasks[0], config_of(s=["1", "2"]), shape.appearance())
    assert set(figure.data.measure) == {"erase"}
