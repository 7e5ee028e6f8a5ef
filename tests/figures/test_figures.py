"""A figure shows the summary's numbers, each under the right word and in the right colour."""

from dataclasses import replace
from itertools import combinations, pairwise, product

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

from neighborprobe.figures.bars import plot_bars
from neighborprobe.figures.content import TaskDisplay
from neighborprobe.figures.layout import Appearance
from neighborprobe.figures.style import encoder_colours, save_figure

WORDS = {"det1": "The", "subject": "lawyer", "verb": "left"}
NAMES = {"gpt": "GPT", "bert": "BERT", "mine": "Mine"}
TASKS = [TaskDisplay(f"subject_{name}", name, WORDS, "subject", 50, 200) for name in ("number", "gender")]


def make_summary(tasks, series):
    """Random results, in the order in which the bars should stand."""
    rows = [(t.name, *key, position) for position, key, t in product(tasks[0].positions, series, tasks)]
    summary = pd.DataFrame(rows, columns=["task", "encoder", "layer", "position"])
    accuracy, below, above = np.random.default_rng(0).uniform([10, 0, 0], [90, 9, 9], (len(rows), 3)).T
    summary = summary.assign(classifier="linear", runs=3)
    return summary.assign(accuracy=accuracy, ci_low=accuracy - below, ci_high=accuracy + above)


def draw(summary, tasks=TASKS, names=NAMES, title="Title"):
    return plot_bars(summary.sample(frac=1, random_state=0), tasks, Appearance(names, title, "runs"))


def bars_of(axes):
    return sorted((bar for group in axes.containers for bar in group), key=lambda bar: bar.get_x())


def segments(axes, gid):
    (lines,) = (lines for lines in axes.collections if lines.get_gid() == gid)
    return np.array(lines.get_segments())


def legend_of(figure):
    return {
        text.get_text(): handle
        for legend in figure.legends
        for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True)
    }


@pytest.fixture(scope="module")
def drawn():
    summary = make_summary(TASKS, [("gpt", 12), ("bert", 2), ("bert", 10)])
    return summary, draw(summary)


@pytest.mark.parametrize(
    ("tasks", "series", "panels"),
    [
        (TASKS, [("gpt", 12), ("bert", 2), ("bert", 10)], 1),
        ([replace(TASKS[0], positions={"subject": "lawyer"})], [("mine", 0)], 1),
        (TASKS[:1], [("mine", layer) for layer in range(45)], 2),
    ],
    ids=["clusters", "one bar", "many layers"],
)
def test_heights_and_intervals_are_the_tables(tasks, series, panels):
    summary = make_summary(tasks, series)
    summary.loc[0, ["ci_low", "ci_high"]] = summary.loc[0, "accuracy"]  # as after a single run
    figure = draw(summary, tasks)
    assert [axes.get_ylim() for axes in figure.axes] == [(0, 100)] * panels
    bars = [bar for axes in figure.axes for bar in bars_of(axes)]
    intervals = np.concatenate([segments(axes, "intervals") for axes in figure.axes])
    np.testing.assert_allclose([bar.get_height() for bar in bars], summary["accuracy"])
    np.testing.assert_allclose([bar.get_width() for bar in bars], 1)
    np.testing.assert_allclose(intervals[:, :, 1], summary[["ci_low", "ci_high"]])
    np.testing.assert_allclose(intervals[:, 0, 0], [bar.get_center()[0] for bar in bars])


def test_legend_and_labels_identify_every_bar(drawn):
    summary, figure = drawn
    (axes,) = figure.axes
    legend, interval = legend_of(figure), "95% interval over runs"
    assert list(legend) == ["GPT", "BERT, layer 2", "BERT, layer 10", "number", "gender", "chance (50%)", interval]
    x = {text.get_text(): text.xy[0] for text in axes.texts}
    looks = set()
    for bar, row in zip(bars_of(axes), summary.itertuples(), strict=True):
        series = "GPT" if row.encoder == "gpt" else f"BERT, layer {row.layer}"
        assert bar.get_facecolor() == legend[series].get_facecolor()
        assert bar.get_hatch() == legend[row.task.removeprefix("subject_")].get_hatch()
        assert min(WORDS, key=lambda position: abs(x[position] - bar.get_center()[0])) == row.position
        looks.add((bar.get_facecolor(), bar.get_hatch()))
    assert len(looks) == 6
    assert x["target word"] == x["lawyer"] == x["subject"]
    assert set(segments(axes, "chance")[:, :, 1].flat) == {50}


def test_each_task_has_its_own_chance():
    tasks = [TASKS[0], replace(TASKS[1], chance=25)]
    (axes,) = draw(make_summary(tasks, [("gpt", 12)]), tasks).axes
    assert list(segments(axes, "chance")[:, 0, 1]) == [50, 25] * 3


def test_an_encoders_colour_is_the_same_in_every_figure(drawn):
    def colour(name, series, names):
        return legend_of(draw(make_summary(TASKS, series), names=names))[name].get_facecolor()

    assert colour("GPT", [("gpt", 12)], {"x": "X", "gpt": "GPT"}) == legend_of(drawn[1])["GPT"].get_facecolor()
    assert colour("Mine", [("mine", 1)], NAMES) == colour("Mine", [("bert", 1), ("mine", 1)], NAMES)


@pytest.mark.parametrize("encoders", [["bert", "elmo", "gpt", "glove", "bert_static"], ["a", "bert", "b", "c"]])
def test_encoders_differ_in_grey(encoders):
    greys = sorted(np.dot(to_rgb(c.rgb), [0.299, 0.587, 0.114]) for c in encoder_colours(encoders).values())
    assert min(b - a for a, b in pairwise(greys)) > 0.08


def test_long_and_odd_names_stay_whole_apart_and_on_the_page():
    words = {f"_position_{i}": rf"$\nonsense{i}$" + "long" * i for i in range(10)}
    tasks = [TaskDisplay("task", "_feature", words, "_position_9", 50, 200)]
    name = "_organisation/" + "very-long-" * 9 + r"$\name$"
    figure = draw(make_summary(tasks, [("mine", 1)]), tasks, {"mine": name}, title=r"A $\title$ " * 20)
    labels = [text for axes in figure.axes for text in axes.texts]
    shown = {text.replace("\n", "") for text in [*legend_of(figure), *(label.get_text() for label in labels)]}
    assert shown >= {name, "_feature", *words, *words.values()}
    figure.draw_without_rendering()
    boxes = [artist.get_window_extent() for artist in [*labels, *figure.texts, *figure.legends, *figure.axes]]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize(
    "spoil",
    [lambda s: s.iloc[1:], lambda s: pd.concat([s, s]), lambda s: s.replace({"gpt": "unnamed"})],
    ids=["missing row", "two classifiers", "unknown encoder"],
)
def test_no_result_is_left_out_or_averaged(drawn, spoil):
    with pytest.raises(ValueError, match="The summary"):
        draw(spoil(drawn[0]))


def test_files_repeat_whatever_the_date_or_matplotlibrc(drawn, tmp_path, monkeypatch):
    summary, figure = drawn
    save_figure(figure, tmp_path / "a.pdf", tmp_path / "a.png")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    with matplotlib.rc_context({"font.size": 20, "savefig.bbox": "tight"}):
        save_figure(draw(summary), tmp_path / "b.pdf", tmp_path / "b.png")
    files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert sorted(files) == ["a.pdf", "a.png", "b.pdf", "b.png"]
    assert (files["a.pdf"], files["a.png"]) == (files["b.pdf"], files["b.png"])
    assert b"/FontFile2" in files["a.pdf"] and b"/Type3" not in files["a.pdf"]
