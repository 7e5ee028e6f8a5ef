"""Which words stand for a task's positions, how many were tested, and what each kind of score is called.

The figures and the report both use this, so it imports no matplotlib.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from neighborprobe.analysis.task import Mask, Task
from neighborprobe.config.design import Design
from neighborprobe.config.study import CLASSIFIERS, FigureSettings
from neighborprobe.encoders.base import Context
from neighborprobe.encoders.prompts import words_for_blanks
from neighborprobe.routes.pairs import NO_SOURCE, matched_sources
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.routes import RouteEffects
from neighborprobe.storage.sentences import Scored, Sentences, Span, word_spans

# The names of positions that say what their word is in every sentence.
ROLES = {
    **{name: name for name in ("subject", "verb", "object", "noun", "pronoun", "adjective", "adverb", "attractor")},
    **dict.fromkeys(("det", "determiner"), "determiner"),
    **dict.fromkeys(("prep", "preposition"), "preposition"),
    "det1": "first determiner",
    "det2": "second determiner",
}


class Terms(NamedTuple):
    """The words for one kind of scored table."""

    trial: str  # what a model gets right or wrong
    right_answer: str  # what it does if it is right
    condition: str
    units: str  # what an interval is over
    chance: str = ""  # what must be said of chance


TERMS: dict[Scored | None, Terms] = {
    "answers": Terms("sentence", "prefers the expected word", "condition", "words"),
    "sentences": Terms("pair", "prefers the good sentence", "paradigm", "pairs"),
    "regions": Terms(
        "case",
        "meets a suite's prediction for an item",
        "prediction",
        "items",
        chance=": how often the prediction holds for random surprisals",
    ),
}


# Two built-in features go by adjectives in the figures' legends. A sentence needs a noun.
FEATURE_NOUNS = {"dynamic": "lexical aspect", "causative": "causative alternation"}


def probe_name(classifier: str, noun: str = "probe") -> str:
    """Name a kind of probe, as in "linear probe" or "MLP probes (1 hidden layer of 1,024 units)"."""
    if not (hidden := CLASSIFIERS.get(classifier)):
        return f"{classifier} {noun}"
    return f"MLP {noun} ({len(hidden)} hidden {'layers' if len(hidden) > 1 else 'layer'} of {hidden[0]:,} units)"


def terms_of(task: Task) -> Terms:
    """Return the words for a task that a language model is asked."""
    terms = TERMS[task.sentences.scored or "answers"]
    return terms._replace(units="sentences") if terms.units == "words" and not task.has_targets else terms


def count_tested_words(task: Task) -> tuple[int, str]:
    """Count and name what a task's test sentences vary in: target lemmas, or contexts if the label is the word."""
    if not task.has_targets:
        return 0, "target word"
    if task.is_identity:
        return len(np.unique(task.contexts[task.tested])), "context"
    return len(np.unique(task.sentences.column("target_lemma")[task.tested])), "target word"


def rank_examples(task: Task, among: Mask | None = None) -> list[int]:
    """Order some rows, by default the test sentences, by how well they serve as an example.

    Those with the most probed words come first. Of real text, short sentences are easier to take in.
    """
    rows = np.flatnonzero(task.tested if among is None else among)
    lengths = [len(task.sentences.texts[row]) if task.real_text and task.sentences.positions else 0 for row in rows]
    return list(map(int, rows[np.lexsort((np.array(lengths), -task.sentences.present[rows].sum(axis=1)))]))


def example_row(task: Task, among: Mask | None = None) -> int:
    """Return the first of `rank_examples`."""
    return next(iter(rank_examples(task, among)), 0)


def has_vector_for_blank(design: Design, encoder: str, context: Context) -> bool:
    """Whether an encoder reads a blank as a mask. Any other is read at the word before the blank."""
    return context == "both" and design.base_encoder(encoder) in design.language_models


def encoders_without_mask(design: Design, contexts: Mapping[str, Context]) -> tuple[str, ...]:
    """Return the encoders that have no vector for a blank, and so are read at the word before it."""
    return tuple(each for each, context in contexts.items() if not has_vector_for_blank(design, each, context))


def words_before_blanks(sentences: Sentences, row: int) -> dict[str, str]:
    """Return, for each position that is on a row's blank, the word before it."""
    written = sentences.take([row])
    read = words_for_blanks(written)
    words = zip(sentences.positions, written.probed_words(0), read.probed_words(0), strict=True)
    return {position: before for position, word, before in words if before != word}


def route_example(task: Task, records: Iterable[RouteEffects]) -> tuple[int, int]:
    """Return the row that stands for a task's routes, and its source. Without a source, that is the row itself.

    It need not be in the sample that was traced, so that it can be the report's example too. But it has a pair, and an
    answer that the most records have traced, since a model may be unable to score some words.
    """
    sources, traced = matched_sources(task), np.zeros(len(task.sentences), dtype=int)
    for record in records:
        traced[task.tested] += ~np.isnan(record.full)
    among = task.tested & (sources != NO_SOURCE)
    if "expected" in task.sentences.columns:
        answers = task.sentences.column("expected")
        among &= np.isin(answers, answers[traced == traced.max()])
    row = example_row(task, among if among.any() else None)
    return row, row if sources[row] == NO_SOURCE else int(sources[row])


def route_spans(sentences: Sentences, row: int, positions: list[str], has_mask: bool) -> dict[str, Span]:
    """Return the characters of those of a route's positions that a row has.

    A position that the task lacks is the blank. A model that has no mask for it is read at the word before it.
    """
    written = sentences.take([row]).with_whole_fillers()
    table = written if has_mask else words_for_blanks(written)
    spans = dict(zip(table.positions, table.probed_spans(0), strict=True))
    before, blank, _ = sentences.texts[row].partition(BLANK)
    on_blank = (len(before), len(before + blank)) if has_mask else next(reversed(word_spans(before)), (0, 0))
    found = {position: spans.get(position, on_blank) for position in positions}
    return {position: (start, end) for position, (start, end) in found.items() if start < end}


def role_name(settings: FigureSettings, position: str) -> str | None:
    """Name a position as in "the verb", if the config or its own name says what it is."""
    role = settings.position_names.get(position) or ROLES.get(position)
    return f"the {role}" if role else None
