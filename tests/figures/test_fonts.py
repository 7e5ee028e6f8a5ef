import warnings
from functools import cache

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.text import Text

from neighborprobe.analysis.results import ProbeResults
from neighborprobe.figures import style
from neighborprobe.figures.bars import plot_bars
from neighborprobe.figures.content import describe_task
from neighborprobe.figures.heatmaps import plot_layer_maps
from neighborprobe.figures.layout import Appearance
from neighborprobe.figures.style import save_figure
from planted import make_runs, make_task

DOG = "狗"


@pytest.fixture
def installed(monkeypatch):
    """The paths of the machine's fonts, besides ours."""
    paths, manager = [], font_manager.fontManager
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    monkeypatch.setattr(manager, "ttflist", [font for font in manager.ttflist if font.name == style.FAMILY])
    for name in ("_family_of", "_installed", "_characters"):
        monkeypatch.setattr(style, name, cache(getattr(style, name).__wrapped__))
    return paths


def write_font(path):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((500, 800))
    pen.lineTo((900, 0))
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "dog"])
    builder.setupCharacterMap({ord(DOG): "dog"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "dog": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "dog": (1000, 0)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Kennel", "styleName": "Regular", "psName": "Kennel"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)
    return str(path)


def shown_texts(draw, folder):
    task = make_task([("test", "a", DOG, "x"), ("test", "b", "cat", "x")])
    summary = ProbeResults(make_runs(task, task.in_test[None]), {"task": task}).summary(word_intervals=False)
    with warnings.catch_warnings():
        # This is all that matplotlib says when it draws a box.
        warnings.filterwarnings("error", "Glyph")
        display = describe_task(task, "task", f"{DOG} feature", "noun")
        tasks = [display] if draw is plot_bars else display
        figure = draw(summary, tasks, Appearance({"enc": f"{DOG} model"}, f"{DOG} title", "runs"))
        save_figure(figure, folder / "figure.pdf", folder / "figure.png")
    return " | ".join(text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize("draw", [plot_bars, plot_layer_maps])
def test_an_installed_font_draws_what_ours_lacks(draw, installed, tmp_path, caplog):
    installed.append(write_font(tmp_path / "kennel.ttf"))
    assert f"{DOG} title" in shown_texts(draw, tmp_path) and "No installed font" not in caplog.text
    assert b"Kennel" in (tmp_path / "figure.pdf").read_bytes()


@pytest.mark.parametrize("draw", [plot_bars, plot_layer_maps])
def test_without_one_the_word_is_named_and_replaced(draw, installed, tmp_path, caplog):
    shown = shown_texts(draw, tmp_path)
    assert DOG not in shown and "[noun]" in shown and "[U+72D7] title" in shown
    assert f"No installed font can draw '{DOG}'" in caplog.text
