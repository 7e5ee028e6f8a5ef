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
    words, theirs = (items.sentences.probed_words(each) for each in (row, items.sources[row]))
    if (place := _only_difference(items, row)) is None:
        return [False] * len(words), [False] * len(words)
    token = items.encoder.tokenizer.decode([items.prompts[row][place]]).strip().removeprefix("##").lower()
    # A left-to-right model answers at the token before the blank, which may be the target.
    on_blank = [BLANK in word and place == items.blanks[row] for word in words]
    return (
        [
            word != other and bool(token) and word.lower().endswith(token)
            for word, other in zip(words, theirs, strict=True)
        ],
        [word == other and not blank for word, other, blank in zip(words, theirs, on_blank, strict=True)],
    )


def _before_target(items: Items, row: int) -> list[bool]:
    """Which positions a left-to-right model reads before the row and its source part ways."""
    sentences, source = items.sentences, items.sources[row]
    shared = len(commonprefix([sentences.texts[row], sentences.texts[source]]))
    return [
        items.encoder.context == "left"
        and own == other
        and own[1] <= shared
        and _ends_word(sentences.texts[row], own[1])
        and _ends_word(sentences.texts[source], own[1])
        for own, other in zip(sentences.probed_spans(row), sentences.probed_spans(source), strict=True)
    ]


def _ends_word(text: str, end: int) -> bool:
    """Whether a space follows. Without one, the word's last token may hold the next characters too."""
    return text[end : end + 1] == " "


def _compare(name: str, layer: int, items: Items, expected: Expectation, found: Expectation) -> Iterator[Control]:
    """For each position that the control speaks of, the row that is furthest off."""
    for j, position in enumerate(items.sentences.positions):
        if len(rows := np.flatnonzero(~np.isnan(expected[:, j]))):
            errors = np.abs(expected[rows, j] - found[rows, j])
            worst = rows[errors.argmax()]
            passed = bool(errors.max() <= TOLERANCE)
            yield Control(name, layer, position, float(expected[worst, j]), float(found[worst, j]), passed)
