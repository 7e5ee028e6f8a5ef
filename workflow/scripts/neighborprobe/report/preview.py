"""A look at a task before any model is loaded, for `neighborprobe preview`."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.task import as_task
from neighborprobe.config import Config
from neighborprobe.stimuli.sources import task_source
from neighborprobe.storage.sentences import Sentences

SHOWN_FOR_EACH_SPLIT = 6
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
    if not sentences.positions:
        heading = f"{task}: it has no `positions`, so it serves behavior alone"
        return "\n".join([heading, *notes, *_first_sentences(sentences, "test", neighbours)])

    lines = [f"{task}: probed words are in brackets", *notes]
    for split in ("train", "test"):
        lines += _first_sentences(sentences, split, neighbours)
    findings = audit(task, as_task(sentences, config.revealing_positions(task), config.is_real_text(task)), {})
    lines += ["\n  audit", *(f"    {row.severity:7}  {row.finding}" for row in findings.itertuples())]
    return "\n".join(lines)


def _scaled(config: Config, task: str, share: float) -> Config:
    """Shrink both splits to a share of their size. They shrink alike, which keeps their target words."""
    recipe = config.recipe(task)
    labels = len(recipe.labels) or recipe.target_words
    sizes = {split: labels * math.ceil(share * count / labels) for split, count in config.sentences}
    return config.model_copy(update={"sentences": config.sentences.model_copy(update=sizes)})


def _first_sentences(sentences: Sentences, split: str, unmarked: Collection[str]) -> Iterator[str]:
    labels, rows = sentences.columns["label"], np.flatnonzero(sentences.column("split") == split)
    width = max(map(len, labels))
    yield f"\n  {split}, {len(rows):,} sentences"
    for row in rows[:SHOWN_FOR_EACH_SPLIT]:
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
    if "expected" in sentences.columns:
        expected, foil = (sentences.columns[name][row].strip() for name in ("expected", "foil"))
        return f"{text}  ({expected!r}, not {foil!r})"
    return text
