"""A look at a task before any model is loaded, for `neighborprobe preview`."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.task import as_task
from neighborprobe.config import Config
from neighborprobe.stimuli.sources import task_source
from neighborprobe.storage.sentences import Sentences

SHOWN_FOR_EACH_SPLIT, SHOWN_FOR_EACH_FOLD, SHOWN_FOLDS = 6, 4, 10
SHOWN_PAIRS, SHOWN_CONDITIONS, SHOWN_SUITES = 6, 100, 40
MOST_GENERATED = 20_000


def preview(config: Config, task: str) -> str:
    """Return the text that shows a task's first sentences, the rows that it leaves out, and its audit."""
    notes = []
    is_generated, total = task_source(config, task).is_generated, config.sentences.train + config.sentences.test
    if is_generated and total > MOST_GENERATED:
        config = _scaled(config, task, MOST_GENERATED / total)
        notes.append(
            f"  A preview draws about {MOST_GENERATED:,} of the {total:,} sentences. "
            "Only a run shows whether the lexicon has enough words for all."
        )
    if config.skip_unreadable and not is_generated:
        notes.append("  A preview loads no encoder. Only a run shows which rows `skip_unreadable` leaves out.")
    # In a run of brackets, nobody could tell which word is the target.
    if neighbours := config.offsets(task).keys() - {config.target(task)}:
        notes.append(f"  The target's neighbours are probed too, {len(neighbours) // 2} on each side.")

    sentences, tally = task_source(config, task).make_sentences()
    if tally:
        notes += ["", *(f"  {count:9,}  {outcome}: {reason}" for outcome, reason, count, _ in tally)]
    if sentences.scored == "sentences":
        heading = f"{task}: {len(sentences):,} minimal pairs, scored as whole sentences. A star marks the bad one"
        return "\n".join([heading, *notes, *_minimal_pairs(sentences)])
    if sentences.scored == "regions":
        heading = f"{task}: surprisal is measured in each region. Bars set the regions apart"
        return "\n".join([heading, *notes, *_suites(sentences)])
    if sentences.scored == "answers":
        notes += _about_equal(sentences.columns["expected"], sentences.columns["foil"], "rows, whose foil is expected")
    if not sentences.positions:
        heading = f"{task}: it has no `positions`, so it serves behavior alone"
        return "\n".join([heading, *notes, *_parts(sentences, neighbours)])

    lines = [f"{task}: probed words are in brackets", *_about_folds(sentences.fold_count, config.runs), *notes]
    lines += _parts(sentences, neighbours)
    findings = audit(task, as_task(sentences, config.revealing_positions(task), config.is_real_text(task)), {})
    lines += ["\n  audit", *(f"    {row.severity:7}  {row.finding}" for row in findings.itertuples())]
    return "\n".join(lines)


def _scaled(config: Config, task: str, share: float) -> Config:
    """Shrink both splits to a share of their size. They shrink alike, which keeps their target words."""
    recipe = config.recipe(task)
    labels = len(recipe.labels) or recipe.target_words
    sizes = {split: labels * math.ceil(share * count / labels) for split, count in config.sentences}
    return config.model_copy(update={"sentences": config.sentences.model_copy(update=sizes)})


def _about_folds(count: int, runs: int) -> Iterator[str]:
    if count > 1:
        yield f"  Each run is tested on one of {count} folds, and trained on the others."
    if runs < count:
        yield f"  With `runs: {runs}`, some folds are never tested. Set `runs: {count}` to test every word."


def _about_equal(good: list[str], bad: list[str], what: str) -> Iterator[str]:
    if count := sum(first == second for first, second in zip(good, bad, strict=True)):
        yield f"  No score is given to {count:,} of the {len(good):,} {what}."


def _rows_by(sentences: Sentences, column: str) -> list[tuple[str, list[int]]]:
    """Return each value of a column with its rows, in the table's order."""
    rows = defaultdict(list)
    for row, value in enumerate(sentences.columns[column]):
        rows[value].append(row)
    return list(rows.items())


def _minimal_pairs(sentences: Sentences) -> Iterator[str]:
    """Yield the size and the first pairs of each condition. Of many conditions, each shows one pair."""
    bad, conditions = sentences.columns["sentence_bad"], _rows_by(sentences, "condition")
    yield from _about_equal(sentences.texts, bad, "pairs, whose two sentences are the same")
    for condition, rows in conditions[:SHOWN_CONDITIONS]:
        yield f"\n  {condition}, {len(rows):,} pairs"
        for row in rows[: max(1, SHOWN_PAIRS // len(conditions))]:
            yield from (f"      {sentences.texts[row]}", f"    * {bad[row]}")
    if len(conditions) > SHOWN_CONDITIONS:
        yield f"\n  and {len(conditions) - SHOWN_CONDITIONS:,} more conditions"


def _suites(sentences: Sentences) -> Iterator[str]:
    """Yield the regions, the predictions and the first item of each suite."""
    items, conditions, suites = sentences.columns["item"], sentences.columns["condition"], _rows_by(sentences, "suite")
    for name, rows in suites[:SHOWN_SUITES]:
        suite, first_item = sentences.suite(rows[0]), [row for row in rows if items[row] == items[rows[0]]]
        yield f"\n  {name}, {len({items[row] for row in rows}):,} items, with the metric {suite.metric}"
        lines = [["", *(f"{number} {title}" for number, title in suite.regions.items())]]
        for row in first_item:
            lines.append([conditions[row], *(sentences.texts[row][a:b] for a, b in sentences.region_spans(row))])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for cells in lines:
            yield "    " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()
        yield from (f"    prediction {number}: {formula}" for number, formula in enumerate(suite.predictions, 1))
    if len(suites) > SHOWN_SUITES:
        yield f"\n  and {len(suites) - SHOWN_SUITES:,} more suites"


def _parts(sentences: Sentences, unmarked: Collection[str]) -> Iterator[str]:
    """Yield the size and the first sentences of each fold, or of each side of a single split."""
    if sentences.fold_count == 1:
        for split in ("train", "test"):
            if len(rows := np.flatnonzero(sentences.column("split") == split)):
                yield f"\n  {split}, {len(rows):,} sentences"
                yield from _shown(sentences, rows[:SHOWN_FOR_EACH_SPLIT], unmarked)
        return
    for fold in range(min(sentences.fold_count, SHOWN_FOLDS)):
        rows = np.flatnonzero(sentences.folds == fold)
        yield f"\n  fold {fold}, {len(rows):,} sentences"
        yield from _shown(sentences, rows[:SHOWN_FOR_EACH_FOLD], unmarked)
    if sentences.fold_count > SHOWN_FOLDS:
        yield f"\n  and {sentences.fold_count - SHOWN_FOLDS} more"


def _shown(sentences: Sentences, rows: NDArray[np.intp], unmarked: Collection[str]) -> Iterator[str]:
    labels = sentences.columns["label"]
    width = max(map(len, labels))
    for row in rows:
        yield f"    {labels[row]:{width}}  {_with_brackets(sentences, row, unmarked)}"


def _with_brackets(sentences: Sentences, row: int, unmarked: Collection[str]) -> str:
    """Return a sentence with its probed words in brackets, except at the `unmarked` positions."""
    text = sentences.texts[row]
    places = zip(sentences.positions, sentences.probed_spans(row), sentences.present[row], strict=True)
    spans = {span for position, span, is_present in places if is_present and position not in unmarked}
    # Where one word ends and the next begins, the closing bracket (0) stands before the opening one (1).
    marks = [(start, 1, "[" if start < end else "[]") for start, end in spans]
    marks += [(end, 0, "]") for start, end in spans if start < end]
    # From the right, and mark by mark, since a span may lie within another.
    for at, _, mark in sorted(marks, reverse=True):
        text = text[:at] + mark + text[at:]
    if sentences.scored == "answers":
        expected, foil = (sentences.columns[name][row].strip() for name in ("expected", "foil"))
        return f"{text}  ({expected!r}, not {foil!r})"
    return text
