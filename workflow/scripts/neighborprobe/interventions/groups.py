"""Work out which words an intervention changes at once: those of a span, a filler or a group of `together`.

Methods are fitted to single words, and change single words. So each earlier word of a span first becomes a position of
its own, and a span is then a group like any other.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neighborprobe.storage.sentences import Sentences, Span, span_cell, word_index, word_spans


class Group(NamedTuple):
    """The words that are changed for one column of the effects. Both lists count the positions of `Words.table`."""

    name: str
    # The task's own positions. A row that lacks one has no effect.
    positions: list[int]
    # The earlier words of their spans, of which a row may have any number.
    earlier: list[int]

    @property
    def words(self) -> list[int]:
        return self.positions + self.earlier


class Words:
    """The single words of a task's positions.

    Attributes:
        table: The task's table. Its positions stand for their last words, and the earlier words of spans follow them.
        groups: The group of each of the task's positions, by its name.
    """

    def __init__(self, sentences: Sentences) -> None:
        sentences = sentences.with_whole_fillers()
        names, indices, columns = list(sentences.positions), list(sentences.indices.T), dict(sentences.columns)
        self.groups: dict[str, Group] = {}
        for j, position in enumerate(sentences.positions):
            by_row, first = _earlier_words(sentences, j), len(names)
            for k in range(max(map(len, by_row), default=0)):
                spans = [own[k] if k < len(own) else None for own in by_row]
                names.append(f"{position} (word {k + 2} from its end)")
                indices.append(np.array(list(map(word_index, sentences.texts, spans))))
                columns[f"{names[-1]}_span"] = list(map(span_cell, spans))
            self.groups[position] = Group(position, [j], list(range(first, len(names))))
        self.table = sentences
        if names != sentences.positions:
            self.table = replace(sentences, positions=names, indices=np.stack(indices, axis=1), columns=columns)

    def together(self, name: str, positions: Iterable[str]) -> Group:
        """Return the group that has all words of some positions."""
        members = [self.groups[position] for position in positions]
        return Group(name, [each.positions[0] for each in members], [j for each in members for j in each.earlier])


def _earlier_words(sentences: Sentences, j: int) -> list[list[Span]]:
    """Return for each row the words of position `j` before its last, from right to left."""
    # CausalGym defines an intervention on a region as one on its last token.
    if f"{sentences.positions[j]}_span" not in sentences.columns or "verbatim" in sentences.columns:
        return []
    by_row = []
    for row, text in enumerate(sentences.texts):
        start, end = sentences.probed_spans(row)[j]
        earlier = word_spans(text[start:end])[:-1]
        by_row.append([(start + begin, start + stop) for begin, stop in reversed(earlier)])
    return by_row
