"""Studies of many shapes give figures without clipped or overlapping text, in one column and in two."""

from dataclasses import replace

import pytest
from matplotlib.figure import Figure
from shapes import Shape

from legibility import faults, texts
from neighborprobe.config.interventions import METHODS
from neighborprobe.config.study import WIDTHS

LONG = "organisation/a-model-with-a-very-long-name-7B-instruct-v0.2"
SEVEN = {"det": "The", "subject": "key", "prep": "near", "det2": "the", "other": "cabinets", "adv": "is", "verb": "___"}
PAPER = Shape({"BERT": [12], "ELMo": [2], "GPT": [12], "GloVe": [0]}, features=("number", "gender", "animacy"))
TWO_LAYERS = Shape({"BERT": [6, 12]}, {"subject": "dog", "verb": "barks"})
ONE_CELL = Shape({"GloVe": [0]}, {"noun": "dog"})
ATTRACTORS = Shape({"BERT": range(13), "GPT": range(13)}, SEVEN, ("match", "mismatch"), are_conditions=True)
DEEP = Shape({"Large": range(25), "Small": range(7), "GPT": [12], "GloVe": [0]}, {"det": "A", "noun": "dog"})
CROWD = Shape({f"Model {i}": [1, 2] for i in range(11)}, {"det": "A", "noun": "dog"})
WIDE = Shape({"BERT": [0, 12]}, {f"region{i}": f"word{i}" for i in range(15)})
WORDY = Shape(
    {LONG: [3, 100], f"{LONG}, random weights": [3, 100]},
    {
        "first": "Donaudampfschifffahrtsgesellschaftskapitän",
        "the_head_noun_of_the_subject_phrase": "$x^$",
        "W": "W" * 9,
    },
    ("subject and attractor agree in number, with a relative clause between", "they do not"),
    title="A title that goes on " * 9,
)
CONDITIONS = Shape({"BERT": [1, 2]}, {"noun": "dog"}, tuple(f"condition {i}" for i in range(9)), are_conditions=True)
REAL_TEXT = Shape(
    {"BERT": [4, 8], "Context-free": [0]}, dict.fromkeys(["left1", "subject", "right1"], ""), has_gaps=True
)
CASES = {
    "the paper": (PAPER, ["bars", "comparison"]),
    "one cell": (ONE_CELL, ["bars", "layers"]),
    "two layers": (TWO_LAYERS, ["curves", "layers"]),
    "every method": (replace(TWO_LAYERS, methods=tuple(METHODS)), ["use"]),
    "13 layers and conditions": (ATTRACTORS, ["curves"]),
    "25 layers": (DEEP, ["curves", "bars", "layers"]),
    "11 encoders": (CROWD, ["curves", "bars"]),
    "15 positions": (WIDE, ["curves", "bars", "layers"]),
    "long names": (WORDY, ["curves", "bars", "layers", "use", "comparison", "gain"]),
    "9 conditions": (CONDITIONS, ["curves", "bars"]),
    "a reach of 8": (Shape({"BERT": range(13)}, {"verb": "", "subject": ""}, reach=8), ["gain"]),
    "real text": (REAL_TEXT, ["curves", "bars", "layers"]),
}


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(("case", "kind"), [(case, kind) for case, (_, kinds) in CASES.items() for kind in kinds])
def test_no_text_is_clipped_overlaps_or_is_left_out(case, kind, width):
    shape = CASES[case][0]
    figure = shape.draw(kind, width=WIDTHS[width])
    assert figure.get_figwidth() == WIDTHS[width] and faults(figure) == []
    wanted = [shape.title, *shape.layers, "95% interval over words"]
    wanted += [*shape.words] * (kind != "comparison") + [*shape.words.values()] * (kind not in ("comparison", "gain"))
    shown = "".join("".join(texts(figure)).split())
    assert [text for text in wanted if "".join(text.split()) not in shown] == []


@pytest.mark.parametrize(
    ("kind", "scale", "fault"),
    [
        ("curves", (0.3, 1), '"The subject\'s number" is clipped'),
        ("curves", (1, 0.3), "lies on another panel"),
        ("layers", (0.08, 1), "overlaps"),
    ],
)
def test_the_detector_fails_a_squeezed_figure(kind, scale, fault):
    figure = TWO_LAYERS.draw(kind, width=3.03)
    figure.set_size_inches(figure.get_size_inches() * scale)
    assert any(fault in each for each in faults(figure))


@pytest.mark.parametrize(("inches", "is_apart"), [(1.5, True), (0.3, False)])
def test_the_detector_tells_slanted_labels_that_touch_from_those_that_do_not(inches, is_apart):
    figure = Figure(figsize=(3, 3))
    axes = figure.add_axes((0.4, 0.5, inches / 3, 0.3), xlim=(-0.5, 3.5), yticks=[])
    axes.set_xticks(range(4), ["a long label"] * 4, rotation=45, ha="right", rotation_mode="anchor")
    assert (faults(figure) == []) == is_apart


def test_the_detector_finds_a_label_longer_than_its_colour_bar_is_given():
    figure = Figure(figsize=(3, 1), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.pcolormesh([[0, 1]]), label="Accuracy (%), from chance up")
    assert "'Accuracy (%), from chance up' is clipped" in faults(figure)
