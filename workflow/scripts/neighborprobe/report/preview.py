"""A look at a task before any model is loaded."""

import math
from collections.abc import Collection

import numpy as np

from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.units import as_task
from neighborprobe.config import Config
from neighborprobe.formats.sentences import Sentences
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.stimuli.generation import generate_sentences
from neighborprobe.stimuli.lexicon import load_lexicon
from neighborprobe.stimuli.tallies import Tally
from neighborprobe.stimuli.treebanks import Search

SHOWN_FOR_EACH_SPLIT = 6
MOST_GENERATED = 20_000


def task_sentences(config: Config, task: str) -> Sentences:
    """The sentences that the workflow would make, if every encoder can read them."""
    return _counted_sentences(config, task)[0]


def _counted_sentences(config: Config, task: str) -> tuple[Sentences, Tally | None]:
    if task in config.treebanks:
        search = Search(config.treebanks[task])
        return search.choose(config.seed), search.tally
    if task in config.datasets:
        return load_dataset(**config.datasets[task].source, seed=config.seed), None
    recipe = config.recipe(task)
    return generate_sentences(recipe, load_lexicon(config.lexicon, [recipe])), None


def preview(config: Config, task: str) -> str:
    lines = [f"{task}: probed words are in brackets"]
    is_generated = task not in config.datasets and task not in config.treebanks
    if is_generated and (total := config.sentences.train + config.sentences.test) > MOST_GENERATED:
        config = _scaled(config, task, MOST_GENERATED / total)
        lines.append(
            f"  A preview draws about {MOST_GENERATED:,} of the {total:,} sentences. "
            "Only a run shows whether the lexicon has enough words for all."
        )
    if config.skip_unreadable and not is_generated:
        lines.append("  A preview loads no encoder. Only a run shows which rows `skip_unreadable` leaves out.")
    # In a run of brackets, nobody could tell which word is the target.
    if neighbours := config.offsets(task).keys() - {config.target(task)}:
        lines.append(f"  The target's neighbours are probed too, {len(neighbours) // 2} on each side.")
    sentences, tally = _counted_sentences(config, task)
    if tally:
        lines += ["", *(f"  {count:9,}  {outcome}: {reason}" for outcome, reason, count, _ in tally)]
    labels, splits = sentences.columns["label"], sentences.column("split")
    width = max(map(len, labels))
    for split in ("train", "test") if sentences.positions else ("test",):
        rows = np.flatnonzero(splits == split)
        lines.append(f"\n  {split}, {len(rows):,} sentences")
        for row in rows[:SHOWN_FOR_EACH_SPLIT]:
            lines.append(f"    {labels[row]:{width}}  {_shown(sentences, row, neighbours)}")
    if not sentences.positions:
        return "\n".join([f"{task}: it has no `positions`, so it serves behavior alone", *lines[1:]])
    lines.append("\n  audit")
    findings = audit(task, as_task(sentences, config.telling_positions(task), config.is_real_text(task)), {})
    return "\n".join(lines + [f"    {row.severity:7}  {row.finding}" for row in findings.itertuples()])


def _scaled(config: Config, task: str, share: float) -> Config:
    """Both splits shrink alike, which keeps their target words."""
    recipe = config.recipe(task)
    labels = len(recipe.labels) or recipe.target_words
    sizes = {split: labels * math.ceil(share * count / labels) for split, count in config.sentences}
    return config.model_copy(update={"sentences": config.sentences.model_copy(update=sizes)})


def _shown(sentences: Sentences, row: int, unmarked: Collection[str]) -> str:
    text = sentences.texts[row]
    places = zip(sentences.positions, sentences.probed_spans(row), sentences.present[row], strict=True)
    spans = {span for position, span, is_present in places if is_present and position not in unmarked}
    # From the right, and mark by mark, since a span may lie within another.
    marks = [(start, 1, "[" if start < end else "[]") for start, end in spans]
    for at, _, mark in sorted(marks + [(end, 0, "]") for start, end in spans if start < end], reverse=True):
        text = text[:at] + mark + text[at:]
    if "expected" in sentences.columns:
        expected, foil = (sentences.columns[name][row].strip() for name in ("expected", "foil"))
        return f"{text}  ({expected!r}, not {foil!r})"
    return text
