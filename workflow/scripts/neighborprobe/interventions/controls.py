"""Facts that hold by construction, checked with whole forward passes on a few of a task's pairs."""

from collections.abc import Iterator
from os.path import commonprefix

import numpy as np
from numpy.typing import NDArray

from neighborprobe.formats.effects import Control
from neighborprobe.formats.sentences import BLANK
from neighborprobe.interventions.items import NONE, Items
from neighborprobe.interventions.scoring import Scorer

ROWS = 3
# Two correct float32 passes of pythia-70m differ by up to 0.015.
TOLERANCE = 0.05
# For each row and position: the effect that a control expects, or NaN where it says nothing.
Expectation = NDArray[np.floating]


def check_swaps(plain: Scorer, used: Scorer, depth: int) -> list[Control]:
    """`plain` skips nothing here, so that each control can fail. `used` is what computes the task's effects."""
    items = plain.items
    if not (rows := _sample(items)):
        return []
    together = list(dict.fromkeys([*rows, *items.sources[rows].tolist()]))
    chunk, chosen = plain.read(together), np.array(rows)
    before = plain.score(chunk, rows, items.log_odds).cpu().numpy()
    in_source = plain.score(chunk, range(len(rows)), [items.ask_source(row) for row in rows]).cpu().numpy()
    targets, others = np.array([_roles(items, row) for row in rows]).swapaxes(0, 1)
    earlier = np.array([_before_target(items, row) for row in rows])
    own = used.read(together)
    own_before = used.before(own, items.log_odds)
    controls: list[Control] = []
    for layer in sorted({0, depth // 2, depth}):
        cells = np.nonzero((items.places[chosen] != NONE) & (items.places[items.sources[chosen]] != NONE))
        swapped = plain.vectors(chunk, items.sources[chosen], layer)
        after = plain.after(chunk, chosen, layer, items.log_odds, swapped, (cells[0], cells[1]))
        real = np.full(targets.shape, np.nan)
        real[cells] = before[cells[0]] - after.cpu().numpy()
        expectations = {"before_target": np.where(earlier, 0, np.nan)}
        if layer == 0:
            expectations["whole_preference"] = np.where(targets, (before - in_source)[:, None], np.nan)
            expectations["other_word"] = np.where(others, 0, np.nan)
        for name, expected in expectations.items():
            controls += _compare(name, layer, items, np.where(np.isnan(real), np.nan, expected), real)
        if used.runner is not plain.runner:
            found = used.effects(own, layer, items.log_odds, lambda _, source: source, own_before)[: len(rows)]
            controls += _compare("fast_path", layer, items, real, found)
    return controls


def _sample(items: Items) -> list[int]:
    """Rows spread over the table, with those that differ from their source in one token if there are any."""
    usable = [row for row, source in enumerate(items.sources) if source != NONE and items.answers[row]]
    rows = [row for row in usable if _only_difference(items, row) is not None] or usable
    return sorted({rows[i] for i in np.linspace(0, len(rows) - 1, ROWS).astype(int)}) if rows else []


def _only_difference(items: Items, row: int) -> int | None:
    own, other = items.prompts[row], items.prompts[items.sources[row]]
    places = [place for place, (first, second) in enumerate(zip(own, other, strict=False)) if first != second]
    return places[0] if len(own) == len(other) and len(places) == 1 else None


def _roles(items: Items, row: int) -> tuple[list[bool], list[bool]]:
    """Which positions end in the one token that differs, and which are other words.

    Both are judged from the text, so that a word that was given the wrong token fails its control.
    """
    both = row, items.sources[row]
    words = list(zip(*map(items.sentences.probed_words, both), strict=True))
    # In a few models, the embedding layer already mixes tokens.
    if (place := _only_difference(items, row)) is None or not items.encoder.observation.has_plain_embeddings:
        return [False] * len(words), [False] * len(words)
    ends = [items.encoder.tokenizer.decode(items.prompts[i][place]).strip().removeprefix("##").lower() for i in both]

    def is_target(pair: tuple[str, ...]) -> bool:
        stem = pair[0].lower().removesuffix(ends[0])
        return ends[0] != ends[1] and [word.lower() for word in pair] == [stem + end for end in ends]

    # A left-to-right model answers at the token before the blank, which may be the target.
    others = [own == other and not (own == BLANK and place == items.blanks[row]) for own, other in words]
    return list(map(is_target, words)), others


def _before_target(items: Items, row: int) -> list[bool]:
    """Which positions a left-to-right model reads before the row and its source part ways."""
    sentences = items.sentences
    shared = commonprefix([sentences.texts[row], sentences.texts[items.sources[row]]])
    spans = zip(sentences.probed_spans(row), sentences.probed_spans(items.sources[row]), strict=True)
    # Unless a space follows, a word's last token may hold the next characters too.
    return [items.encoder.context == "left" and own == other and shared[own[1] :][:1] == " " for own, other in spans]


def _compare(name: str, layer: int, items: Items, expected: Expectation, found: Expectation) -> Iterator[Control]:
    """For each position that the control speaks of, the row that is furthest off."""
    for j, position in enumerate(items.sentences.positions):
        if len(rows := np.flatnonzero(~np.isnan(expected[:, j]))):
            errors = np.abs(expected[rows, j] - found[rows, j])
            worst = rows[errors.argmax()]
            passed = bool(errors.max() <= TOLERANCE)
            yield Control(name, layer, position, float(expected[worst, j]), float(found[worst, j]), passed)
