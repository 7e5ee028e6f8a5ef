"""Draws any figure of a study from its results, for the workflow or for a notebook.

Each kind in the registry is a function `draw_*(results, drawing, appearance)`. The built-in ones read their rows, and
hand them to a function `plot_*` that knows only tables. The two kinds that choose between bars and curves are here.
"""

import difflib
import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from neighborprobe.analysis.results import Results
from neighborprobe.analysis.task import Task, condition_tasks
from neighborprobe.config.design import Design
from neighborprobe.config.drawings import Drawing, Drawings
from neighborprobe.config.fields import unknown_name_message
from neighborprobe.config.loading import changed_figure_settings
from neighborprobe.config.study import FigureSettings
from neighborprobe.errors import InputError
from neighborprobe.figures.bars import plot_bars
from neighborprobe.figures.content import TaskDisplay, describe_task, describe_tasks, in_order, summarize_probes
from neighborprobe.figures.layout import Appearance, StackedFigure
from neighborprobe.figures.lines import plot_curves
from neighborprobe.figures.style import drawing_style, save_figure
from neighborprobe.registry import FIGURE_KINDS, load
from neighborprobe.storage.files import whole_file
from neighborprobe.storage.tables import write_table

logger = logging.getLogger(__name__)


def write_figure(results: Results, path: str) -> None:
    """Draw the figure of this path under `outdir`, and write its pictures, its data and its caption."""
    drawings = Drawings(results.design)
    drawing = drawings[path]
    appearance = choose_appearance(results.design, drawing, results.config.figure_settings)
    figure = _draw(results, drawing, appearance)
    if isinstance(figure, StackedFigure):
        data, caption = figure.data, figure.caption
    elif tables := [name for name in FIGURE_KINDS[drawing.kind].tables if name in results.design.tables]:
        data, caption = drawing.own_rows(results.table(tables[0])), drawing.caption
    else:
        data, caption = summarize_probes(results, drawing, appearance), drawing.caption

    files = drawings.outputs(drawing.kind, path)
    save_figure(figure, files["pdf"], files["png"], files.get("svg"))
    if "data" in files:
        write_table(data, files["data"])
    with whole_file(files["caption"]) as partial:
        partial.write_text(f"{caption}\n", encoding="utf-8")


def redraw_figure(outdir: str | Path, name: str, title: str | None, changes: Mapping[str, Any]) -> Figure:
    """Draw a figure of a finished study again, and write nothing.

    `name` is its path under `outdir`, with or without "figures/" and a suffix. `changes` are keys of `figure_settings`.
    """
    results = Results(outdir)
    config, drawings = results.config, Drawings(results.design)
    stem = name[:-4] if name.endswith((".pdf", ".png", ".svg")) else name
    drawing = drawings.drawings.get(stem) or drawings.drawings.get(f"figures/{stem}")
    if drawing is None:
        raise InputError(f"{results.outdir}: {unknown_name_message('figure', name, sorted(drawings.drawings))}")
    for file in drawings.inputs(drawing.path):
        if not file.is_file():
            raise InputError(f"There is no {file}. Run the workflow first, or check `outdir`.")

    changed = changed_figure_settings(
        config.figure_settings.model_dump(), changes, list(results.design.encoders), config.all_positions
    )
    appearance = choose_appearance(results.design, drawing, FigureSettings.model_validate(changed))
    if title is not None:
        appearance = replace(appearance, title=title)
    return _draw(results, drawing, appearance)


def choose_appearance(design: Design, drawing: Drawing, settings: FigureSettings) -> Appearance:
    """Apply the user's settings to one figure."""
    interval: str = settings.interval
    if interval == "auto":
        interval = "words" if design.config.analysis.word_intervals else "runs"
    encoders = in_order(drawing.encoders, settings.encoder_order)
    return Appearance(
        encoder_names={name: settings.encoder_names.get(name, drawing.encoders[name]) for name in encoders},
        title=drawing.title if settings.titles else "",
        interval=interval,
        settings=settings,
        all_encoders=[*design.config.encoders, *design.encoders],
    )


@drawing_style()
def _draw(results: Results, drawing: Drawing, appearance: Appearance) -> Figure:
    figure: Figure = load(FIGURE_KINDS[drawing.kind])(results, drawing, appearance)
    return figure


def draw_accuracies(results: Results, drawing: Drawing, appearance: Appearance) -> StackedFigure:
    """Draw the paper's figure: accuracy at each probed word, for one task or several."""
    if not results.gain_baselines(drawing.tasks):
        # Baselines that ran only in case the tasks had no matched pairs are left out.
        names = {name: text for name, text in appearance.encoder_names.items() if name in results.config.encoders}
        appearance = replace(appearance, encoder_names=names)
    summary = summarize_probes(results, drawing, appearance)
    return plot_accuracies(summary, describe_tasks(results, drawing), appearance)


def plot_accuracies(summary: pd.DataFrame, tasks: list[TaskDisplay], appearance: Appearance) -> StackedFigure:
    """Plot curves if an encoder has several layers and the settings allow it, and otherwise bars."""
    if appearance.settings.layers == "curves" and summary.groupby("encoder").layer.nunique().max() > 1:
        return plot_curves(summary, tasks, appearance)
    return plot_bars(summary, tasks, appearance)


def draw_conditions(results: Results, drawing: Drawing, appearance: Appearance) -> StackedFigure:
    """Draw a task's accuracy in each of its conditions."""
    (whole,) = describe_tasks(results, drawing)
    rows = drawing.own_rows(results.table("conditions"))
    return plot_conditions(rows, results.probed_task(whole.name), whole, appearance)


def plot_conditions(rows: pd.DataFrame, task: Task, whole: TaskDisplay, appearance: Appearance) -> StackedFigure:
    """Plot one task's rows of conditions.tsv. Its conditions take the place of tasks, and `whole` describes it."""
    settings, parts = appearance.settings, condition_tasks(task)
    _warn_of_misspelling([*settings.condition_order, *settings.condition_names], parts, whole.name)
    conditions = [
        describe_task(parts[name], name, settings.condition_names.get(name, name or "none"), whole.target, whole)
        for name in in_order(parts, settings.condition_order)
    ]
    conditions = [condition.as_read_by(set(rows.encoder)) for condition in conditions]
    figure = plot_accuracies(rows.assign(task=rows.condition.fillna("")), conditions, appearance)
    figure.data["task"] = whole.name
    return figure


def _warn_of_misspelling(named: list[str], conditions: Collection[str], task: str) -> None:
    """Warn of each name that is nearly one of this task's conditions. Any other may be another task's."""
    left_out = {condition.lower(): condition for condition in conditions if condition not in named}
    for name in dict.fromkeys(named):
        near = difflib.get_close_matches(name.lower(), left_out, n=1, cutoff=0.8)
        if near and name not in conditions:
            logger.warning(f"figure_settings: {task} has no condition '{name}'. Did you mean '{left_out[near[0]]}'?")
