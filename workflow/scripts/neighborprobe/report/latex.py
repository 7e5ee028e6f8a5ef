"""The main tables as LaTeX, for a paper. They show stored numbers and verdicts, and compute none."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import pandas as pd

from neighborprobe.analysis.intervals import LEVEL
from neighborprobe.analysis.intervention_tables import CANNOT_MATTER, SMALLEST_SHARE, UNDECIDED, USED, residual_words
from neighborprobe.analysis.results import Results
from neighborprobe.analysis.route_tables import shown_route
from neighborprobe.config.interventions import METHODS
from neighborprobe.report.names import encoder_name, task_titles
from neighborprobe.report.tables import as_in_file, with_sizes
from neighborprobe.report.wording import distinct, one_line, points, rounded
from neighborprobe.storage.files import whole_file

Item = TypeVar("Item")
FIRST_LINE = r"% Needs \usepackage{array,booktabs}. Each run of the study may write this file anew."
# The keys that can name a row, in the order of their columns, with their headings.
ROW_KEYS = {
    "task": "Task",
    "encoder": "Model",
    "classifier": "Probe",
    "method": "Intervention",
    "condition": "Condition",
    "read": "Read",
    "messages": "Messages",
    "layer": "Layer",
    "message": "Head and words",
}
# A table with more lines, or more columns of numbers, continues in another.
MOST_LINES, MOST_COLUMNS = 32, 5
# LaTeX fails if too many tables wait for a place, so a page is cleared after this many.
MOST_WAITING = 16
# In characters, with padding: the line of a one-column article, a column of numbers, and the widest column of names.
LINE_WIDTH, NUMBER_WIDTH, NAME_WIDTH = 81, 11, 22
NEW_LINE = r"\newline "
ESCAPES: dict[str, str | int | None] = {
    **{mark: f"\\{mark}" for mark in "&%$#{}"},
    # After `\\`, LaTeX would read the first two as its arguments. The others would form ligatures.
    **{mark: f"{{{mark}}}" for mark in "[*]`"},
    # A model's long name may be broken after these.
    **{mark: rf"{mark}\allowbreak{{}}" for mark in "/@+"},
    "_": r"\_\allowbreak{}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
}


class Table(NamedTuple):
    """A table before it is cut to the size of a page.

    Attributes:
        caption: Plain text.
        cells: A row for each cell, with some of the `ROW_KEYS`, the `position` that is its column, and its `latex`.
    """

    caption: str
    cells: pd.DataFrame


def write_latex_tables(results: Results) -> None:
    """Write each of a finished study's main tables to tables/{name}.tex."""
    titles = _titles(results)
    for name, path in results.design.latex_tables.items():
        rows = results.tables[name]
        parts = [FIRST_LINE]
        # A comparison that found no cells has only a note.
        parts += [f"% {one_line(f'No result: {note}')}" for note in rows[rows.task.isna()].get("note", [])]
        rows = rows[rows.task.notna()]
        tables = TABLES.get(name, _comparison_tables)(results, rows) if len(rows) else ()
        pages = (Table(table.caption, cells) for table in tables for cells in _cut_to_pages(table.cells))
        for number, page in enumerate(pages, 1):
            parts.append(_as_float(page, titles, label=f"tab:{name}-{number}"))
            if number % MOST_WAITING == 0:
                parts.append(r"\clearpage")
        with whole_file(path) as partial:
            partial.write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def escape(text: str) -> str:
    """Return the LaTeX that prints a text as it is."""
    escaped = one_line(text).translate(str.maketrans(ESCAPES))
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)


# What each table shows


def _summary_tables(results: Results, summary: pd.DataFrame) -> Iterator[Table]:
    """Yield the accuracies of each figure's tasks, and the gains of those that are judged by their gain."""
    interval, over = ("word_ci", "words") if "word_ci_low" in summary else ("ci", "runs")
    summary = with_sizes(results, summary)
    for _, rows in summary.groupby([summary.task.map(results.design.figure_of), "classifier"], sort=False):
        measured = rows[rows.accuracy.notna()]
        yield Table(
            f"Probe accuracy (%) at each word, with its 95% interval over {over}, on {_range(measured.sentences)} test "
            f"sentences. Bold: above chance ({_range(measured.chance.round(1))}%) by the interval over words.",
            rows.assign(latex=[_percent(row, "accuracy", interval, "above_chance") for _, row in rows.iterrows()]),
        )
        if "gain" in rows and rows.gain.notna().any():
            gains = rows[rows.gain.notna()]
            yield Table(
                "Gain in probe accuracy over the same word's context-free vector, in points, with its 95% interval "
                "over words. Bold: the interval lies above zero.",
                gains.assign(latex=[_percent(row, "gain", "gain_ci", "has_gain") for _, row in gains.iterrows()]),
            )


def _behavior_tables(results: Results, behavior: pd.DataFrame) -> Iterator[Table]:
    has_pairs = behavior.pair_accuracy.notna().any()
    cells = []
    for _, row in behavior.iterrows():
        texts = {"Accuracy": _percent(row, "accuracy", "ci", "does_task")}
        if has_pairs:
            texts["Pairs right"] = _percent(row, "pair_accuracy", "pair_ci")
        texts |= {"Chance": rounded(row.chance, 1), "Scored": f"{row.sentences:,}", "Unscored": f"{row.unscored:,}"}
        cells += [(row.task, row.encoder, heading, text) for heading, text in texts.items()]
    yield Table(
        "How often the model itself is right (%), with the 95% interval over words, or over pairs or items where a "
        "task names no words. Bold: it is shown to do the task."
        + (" A pair is right if its two sentences move the odds the right way." if has_pairs else ""),
        pd.DataFrame(cells, columns=["task", "encoder", "position", "latex"]),
    )


def _use_tables(results: Results, use: pd.DataFrame) -> Iterator[Table]:
    """Yield, for each task, the effects of the method that gave the verdicts."""
    config = results.config
    cell = ["task", "encoder", "layer", "position", "method"]
    use = use[use.classifier == config.main_classifier].drop(columns="classifier").fillna({"method": ""})
    use = use.merge(residual_words(results.tables["interventions"])[[*cell, "ci_low", "ci_high"]], on=cell, how="left")
    for (_, method), rows in use.groupby(["task", "method"], sort=False):
        change = METHODS[method].description.format(**config.interventions.model_dump()) if method else "changed"
        caption = (
            f"The {config.interventions.score_name} that the expected word loses when a word's vector is {change}, "
            f"with the 95% interval over words. Bold: used, with an interval above zero and at least "
            f"{SMALLEST_SHARE:.0%} of a full effect. Question mark: undecided. Other numbers: not used. Dash: zero by "
            f"construction. Star: the {config.main_classifier} probe reads the label there."
        )
        if left_out := (rows.unaligned + rows.unscored).max():
            caption += f" A cell leaves out up to {left_out:,.0f} sentences that cannot be scored or swapped."
        cells = rows.drop(columns="method").assign(latex=[_effect(row) for _, row in rows.iterrows()])
        yield Table(caption, cells)


def _comparison_tables(results: Results, comparisons: pd.DataFrame) -> Iterator[Table]:
    is_of_effects, units = "method" in comparisons, "words"
    if is_of_effects:
        measure = f"the effect of an intervention, in {results.config.interventions.score_name}"
    elif "classifier" in comparisons:
        measure = "probe accuracy, in points"
    else:
        measure, units = "the model's own accuracy, in points", "words, pairs or items"
        comparisons = comparisons.assign(position="Difference")
    caption = (
        f"Differences in {measure}, with the 95% interval over {units}, which is not corrected. The p-values have "
        f"Holm's correction for all {comparisons.p_holm.count():,} such comparisons. Bold: p is under {LEVEL}."
    )
    comparisons = with_sizes(results, comparisons).assign(is_significant=comparisons.p_holm < LEVEL)
    show = _number if is_of_effects else _percent
    figures = comparisons.task.map(results.design.figure_of).fillna("")
    for _, rows in comparisons.groupby(["factor", "first", "second", figures], sort=False):
        texts = [show(row, "difference", "word_ci", "is_significant") + _p(row.p_holm) for _, row in rows.iterrows()]
        yield Table(caption, rows.assign(latex=texts))


def _circuit_tables(results: Results, circuits: pd.DataFrame) -> Iterator[Table]:
    for _, rows in circuits[circuits.share.notna()].groupby(["task", "read"], sort=False):
        rows = rows.assign(messages=rows.messages.astype(int))
        columns = {"Strongest": ("share", "ci"), "Random": ("random_share", "random_ci")}
        yield Table(
            "The share of a full effect (%) of the strongest attention messages swapped together, on words that did "
            "not choose them, and of as many random ones, with 95% intervals over words.",
            pd.concat(
                rows.assign(position=heading, latex=[_percent(row, *keys) for _, row in rows.iterrows()])
                for heading, keys in columns.items()
            ),
        )


def _route_tables(results: Results, routes: pd.DataFrame) -> Iterator[Table]:
    """Yield, for each route, the messages that its figure draws."""
    circuits, names = results.tables["circuits"], results.config.figure_settings.position_names
    for (task, encoder, read), own in routes.groupby(["task", "encoder", "read"], sort=False):
        is_own = (circuits.task == task) & (circuits.encoder == encoder) & (circuits.read == read)
        cells = []
        for _, row in shown_route(own, circuits[is_own])[0].sort_values(["layer", "head"]).iterrows():
            message = f"{row['head']:.0f}: {names.get(row['from'], row['from'])} to {names.get(row.to, row.to)}"
            texts = {"Effect": _number(row, "effect", "ci", ""), "Share": _percent(row, "share", "share_ci")}
            cells += [(task, encoder, read, row.layer, message, heading, text) for heading, text in texts.items()]
        if cells:
            yield Table(
                "The log-odds that are lost when one attention head's message from one word to another is swapped, "
                "and their share of a full effect (%), with 95% intervals over words. Heads count from 0.",
                pd.DataFrame(cells, columns=["task", "encoder", "read", "layer", "message", "position", "latex"]),
            )


TABLES = {
    "summary": _summary_tables,
    "behavior": _behavior_tables,
    "use": _use_tables,
    "circuits": _circuit_tables,
    "routes": _route_tables,
}


# Cells


def _percent(row: pd.Series, value: str, interval: str, bold_if: str = "") -> str:
    """Write a percentage with its interval, rounded as in the report."""
    # A reader must see on which side of chance the interval begins.
    low = points(row[f"{interval}_low"], row.sentences, [row.chance] if value == "accuracy" else [])
    middle, high = (points(row[key], row.sentences) for key in (value, f"{interval}_high"))
    return _estimate(middle, low, high, _holds(row, bold_if))


def _number(row: pd.Series, value: str, interval: str, bold_if: str) -> str:
    middle, low, high = (rounded(row[key], 2) for key in (value, f"{interval}_low", f"{interval}_high"))
    return _estimate(middle, low, high, _holds(row, bold_if))


def _effect(row: pd.Series) -> str:
    """Write a cell of the table of use: the effect, marked with its verdict and with the probe's."""
    marks = ("?" if row.verdict == UNDECIDED else "") + ("*" if _holds(row, "readable") else "")
    marks = f"$^{{{marks}}}$" if marks else ""
    if row.verdict == CANNOT_MATTER:
        return f"--{marks}"
    middle, low, high = (rounded(row[key], 2) for key in ("effect", "ci_low", "ci_high"))
    return _estimate(middle, low, high, row.verdict == USED, marks)


def _holds(row: pd.Series, verdict: str) -> bool:
    return bool(pd.notna(row.get(verdict)) and row[verdict])


def _estimate(value: str, low: str, high: str, is_bold: bool, marks: str = "") -> str:
    """Set a value above its interval. What is missing is an empty text."""
    if not value:
        return f"n/a{marks}"
    value, low, high = (text.replace("-", "$-$") for text in (value, low, high))
    if is_bold:
        value = rf"\textbf{{{value}}}"
    interval = f"[{low}, {high}]" if low else "no interval"
    return rf"{value}{marks}{NEW_LINE}{{\scriptsize {interval}}}"


def _p(value: float) -> str:
    if math.isnan(value):
        return ""
    relation = "<0.001" if value < 0.001 else f"={value:.3f}"
    return rf"{NEW_LINE}{{\scriptsize $p{relation}$}}"


def _range(values: pd.Series) -> str:
    return " to ".join(distinct(f"{end:,.10g}" for end in (values.min(), values.max())))


# Names


def _titles(results: Results) -> dict[str, dict[str, str]]:
    """Return, for each key, what the study calls each of its values."""
    config, settings = results.config, results.config.figure_settings
    conditions = [name for task in results.tasks(config.tasks).values() for name in task.tested_conditions]
    return {
        "task": task_titles(results),
        "encoder": {name: encoder_name(results, name) for name in results.design.encoders},
        "condition": {name: settings.condition_names.get(name, name) for name in conditions},
        "position": {name: settings.position_names.get(name, name) for name in config.all_positions},
    }


def _title(value: str, titles: dict[str, str]) -> str:
    """Return a value's title. A comparison names its two sides as "a - b", and a condition may have that dash too."""
    if value in titles:
        return titles[value]
    for dash in re.finditer(" - ", value):
        sides = value[: dash.start()], value[dash.end() :]
        if not titles or all(side in titles for side in sides):
            return " minus ".join(titles.get(side, side) for side in sides)
    return value


# Layout


def _cut_to_pages(cells: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield the parts of a table that each fit a page. Their index names the rows, and their columns are positions."""
    keys = [key for key in ROW_KEYS if key in cells and cells[key].notna().any()]
    # A comparison that names no condition is of all of them.
    cells = cells.assign(**{key: [as_in_file(key, value) or "all" for value in cells[key]] for key in keys})
    whole = cells.pivot(index=keys, columns="position", values="latex")
    whole = whole.reindex(pd.MultiIndex.from_frame(cells[keys].drop_duplicates()))
    most_rows = MOST_LINES // (1 + max(text.count(NEW_LINE) for text in cells.latex))
    for positions in _even_parts(distinct(cells.position), MOST_COLUMNS):
        part = whole[positions].dropna(how="all").fillna("")
        # A model's rows in a task stay together where they can.
        page: list[tuple[str, ...]] = []
        for _, own in part.groupby(level=["task", "encoder"], sort=False):
            for rows in _even_parts(list(own.index), most_rows):
                if len(page) + len(rows) > most_rows:
                    yield part.loc[page]
                    page = []
                page += rows
        yield part.loc[page]


def _even_parts(items: list[Item], most: int) -> list[list[Item]]:
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


def _as_float(page: Table, titles: dict[str, dict[str, str]], label: str) -> str:
    """Return the LaTeX of a part from `_cut_to_pages`. A name that all its rows share goes into the caption."""
    keys = page.cells.index.to_frame(index=False)
    names = {key: [_title(value, titles.get(key, {})) for value in keys[key]] for key in keys}
    name_columns = [key for key in keys if key != "task" and keys[key].nunique() > 1] or ["encoder"]
    has_one_task = keys.task.nunique() == 1
    shared = [key for key in keys if key not in name_columns and keys[key].nunique() == 1]
    caption = " ".join([page.caption, *(f"{ROW_KEYS[key]}: {names[key][0]}." for key in shared)])
    widths = _column_widths([[ROW_KEYS[key], *names[key]] for key in name_columns], len(page.cells.columns))

    shown = page.cells.reset_index(drop=True)
    for place, key in enumerate(name_columns):
        # A name is not repeated while the names before it stay the same too.
        leading = keys[["task", *name_columns[: place + 1]]]
        is_repeated = leading.eq(leading.shift()).all(axis="columns")
        shown.insert(place, place, pd.Series(list(map(escape, names[key]))).mask(is_repeated, ""))
    if not has_one_task:
        # Tasks have long titles, so each gets a line of its own before its first row.
        for row in keys.index[keys.task != keys.task.shift()]:
            title = rf"\multicolumn{{{len(widths)}}}{{{_column(sum(widths))}}}{{\emph{{{escape(names['task'][row])}}}}}"
            shown.iloc[row, 0] = f"\\addlinespace\n{title} \\\\\n{shown.iloc[row, 0]}"
    headings = [ROW_KEYS[key] for key in name_columns] + [_title(name, titles["position"]) for name in page.cells]
    shown.columns = pd.Index(list(map(escape, headings)))

    tabular = shown.style.hide(axis="index").to_latex(column_format="".join(map(_column, widths)), hrules=True)
    return "\n".join(
        [
            r"\begin{table*}[tp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{2pt}",
            tabular.rstrip(),
            rf"\caption{{{escape(caption)}}}",
            rf"\label{{{label}}}",
            r"\end{table*}",
        ]
    )


def _column_widths(name_columns: list[list[str]], number_columns: int) -> list[int]:
    """Return each column's width in characters. Together they fit a line, and the widest names give way first."""
    widths = [min(2 + max(map(len, names)), NAME_WIDTH) for names in name_columns]
    while sum(widths) > LINE_WIDTH - NUMBER_WIDTH * number_columns:
        widths[widths.index(max(widths))] -= 1
    return widths + [NUMBER_WIDTH] * number_columns


def _column(width: int) -> str:
    """Return the format of a column that takes its share of the paper's line, and wraps what is longer."""
    share = math.floor(1000 * width / LINE_WIDTH) / 1000
    # The empty space lets LaTeX hyphenate a cell's first word.
    return rf">{{\raggedright\arraybackslash\hspace{{0pt}}}}p{{\dimexpr{share}\linewidth-4pt}}"
