"""A look at a task before any model is loaded."""

import numpy as np

from neighborprobe.analysis.audit import audit
from neighborprobe.analysis.units import Task
from neighborprobe.config import Config
from neighborprobe.formats.sentences import Sentences
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.stimuli.generation import generate_sentences
from neighborprobe.stimuli.lexicon import load_lexicon

SHOWN_FOR_EACH_SPLIT = 6


def task_sentences(config: Config, task: str) -> Sentences:
    """The sentences that the workflow would make."""
    if task in config.datasets:
        return load_dataset(**config.datasets[task].source, seed=config.seed)
    recipe = config.recipe(task)
    return generate_sentences(recipe, load_lexicon(config.lexicon, [recipe]))


def preview(config: Config, task: str) -> str:
    sentences = task_sentences(config, task)
    labels, splits = sentences.columns["label"], sentences.column("split")
    lines = [f"{task}: probed words are in brackets"]
    for split in ("train", "test"):
        rows = np.flatnonzero(splits == split)
        lines.append(f"\n  {split}, {len(rows):,} sentences")
        width = max(map(len, labels))
        lines += [f"    {labels[row]:{width}}  {_bracketed(sentences, row)}" for row in rows[:SHOWN_FOR_EACH_SPLIT]]
    lines.append("\n  audit")
    findings = audit(task, Task(sentences, config.telling_positions(task)), {})
    return "\n".join(lines + [f"    {row.severity:7}  {row.finding}" for row in findings.itertuples()])


def _bracketed(sentences: Sentences, row: int) -> str:
    text = sentences.texts[row]
    for start, end in sorted(set(sentences.probed_spans(row)), reverse=True):
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    return text
