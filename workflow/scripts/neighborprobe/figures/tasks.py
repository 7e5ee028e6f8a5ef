"""What a figure needs to know of a task."""

from pathlib import Path

from neighborprobe.figures.bars import TaskDisplay
from neighborprobe.sentences import read_sentences
from neighborprobe.stats import majority_share


def describe_task(table: str | Path, feature: str, target: str | None) -> TaskDisplay:
    """The first sentence gives the example words. Chance is the share of the commonest test label."""
    sentences = read_sentences(table)
    words = dict(zip(sentences.positions, sentences.probed_words(0), strict=True))
    chance = majority_share(sentences.column("label")[sentences.column("split") == "test"])
    return TaskDisplay(Path(table).stem, feature, words, target, chance)
