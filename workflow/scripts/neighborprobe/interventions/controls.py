"""Check facts that hold by construction, with whole forward passes on a few of a task's rows."""

from collections.abc import Iterator, Sequence
from os.path import commonprefix

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.interventions.patching import Chunk, Runner, Scorer
from neighborprobe.interventions.questions import NONE, RowIndices, TokenizedTask
from neighborprobe.reasons import Reason
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.effects import Control

CHECKED_ROWS = 3
# Two correct float32 passes of pythia-70m differ by up to 0.015.
TOLERANCE = 0.05
# An effect for each row and position, or NaN where there is none to check.
ControlEffects = NDArray[np.floating]


def check_swaps(model: LanguageModel, task: TokenizedTask) -> list[Control]:
    """Return the controls of swaps. One that applies to the model but had no row to run on is listed as not run."""
    rows = _sample_rows(task)
    controls = _run_controls(model, task, rows) if len(rows) else []
    if model.fast_runner and all(each.control != "fast_path" for each in controls):
        controls += _check_fast_erasure(model, model.fast_runner, task)
    reasons = {"whole_preference": Reason.NO_MINIMAL_PAIR, "other_word": Reason.NO_UNCHANGED_WORD}
    if not task.encoder.observation.has_plain_embeddings:
        reasons = dict.fromkeys(reasons, Reason.MIXED_EMBEDDINGS)
    if task.encoder.context == "left":
        reasons["before_target"] = Reason.NO_EARLIER_WORD
    if model.fast_runner:
        reasons["fast_path"] = Reason.NO_SWAP
    for name, reason in reasons.items():
        if all(each.control != name for each in controls):
            note = (reason if len(rows) else Reason.NO_SWAP).note(control=name)
            controls.append(Control(name, 0, "", note=note))
    return controls


def _run_controls(model: LanguageModel, task: TokenizedTask, rows: RowIndices) -> list[Control]:
    """Swap whole vectors of the residual stream, and compare the effects on the log-odds with those that must be."""
    # With more than two labels, a source has a source of its own, so the chunks hold whole pairs.
    partners = [row for pair in task.pairs if not set(pair).isdisjoint(rows) for row in pair]
    whole_pairs = list(dict.fromkeys([*rows, *task.sources[rows], *partners]))
    # The plain runner skips no cell here, so that each control can fail.
    plain = Scorer(task, model.plain_runner(), task.log_odds)
    chunk = plain.read(whole_pairs)
    before = plain.scores(chunk, rows).cpu().numpy()
    asked_of_sources = task.log_odds._replace(by_row=task.log_odds.in_source)
    in_source = Scorer(task, plain.runner, asked_of_sources).scores(chunk, rows).cpu().numpy()
    is_target, is_other = np.array([_roles(task, row) for row in rows]).swapaxes(0, 1)
    is_earlier = np.array([_before_target(task, row) for row in rows])
    cells = np.nonzero(plain.can_swap(rows))
    if model.fast_runner:
        fast = Scorer(task, model.fast_runner, task.log_odds)
        fast_chunk = fast.read(whole_pairs)
        fast_before = fast.clean_scores(fast_chunk)

    controls: list[Control] = []
    positions = task.sentences.positions
    for layer in _checked_layers(model):
        _, swapped = plain.question_vectors(chunk, rows, layer)
        after = plain.patched_scores(chunk, rows, layer, swapped, cells)
        effects = np.full(is_target.shape, np.nan)
        effects[cells] = before[cells[0]] - after.cpu().numpy()
        expectations = {"before_target": np.where(is_earlier, 0, np.nan)}
        if layer == 0:
            expectations["whole_preference"] = np.where(is_target, (before - in_source)[:, None], np.nan)
            expectations["other_word"] = np.where(is_other, 0, np.nan)
        for name, expected in expectations.items():
            controls += compare(name, layer, positions, np.where(np.isnan(effects), np.nan, expected), effects)
        if model.fast_runner:
            found = fast.effects(fast_chunk, layer, lambda _, source: source, fast_before)
            controls += compare("fast_path", layer, positions, effects, found[: len(rows)])
    return controls


def _check_fast_erasure(model: LanguageModel, fast_runner: Runner, task: TokenizedTask) -> Iterator[Control]:
    """Compare the fast path with plain passes where nothing can be swapped, as in a treebank. Erasure uses it too."""
    rows = np.array(_spread_over([row for row, answers in enumerate(task.answers) if answers]), dtype=np.int64)
    if len(rows) == 0:
        return
    plain, fast = Scorer(task, model.plain_runner(), task.log_odds), Scorer(task, fast_runner, task.log_odds)
    chunk, fast_chunk = plain.read(rows.tolist()), fast.read(rows.tolist())
    before, fast_before = plain.clean_scores(chunk), fast.clean_scores(fast_chunk)
    cells = np.nonzero(task.places[rows] != NONE)
    for layer in _checked_layers(model):
        vectors, _ = plain.question_vectors(chunk, rows, layer)
        after = plain.patched_scores(chunk, rows, layer, _erase_some_dimensions(vectors), cells)
        effects = np.full(task.places[rows].shape, np.nan)
        effects[cells] = before[cells[0]] - after.cpu().numpy()
        found = fast.effects(fast_chunk, layer, lambda own, _: _erase_some_dimensions(own), fast_before)
        yield from compare("fast_path", layer, task.sentences.positions, effects, found)


def read_checked_pair(scorer: Scorer) -> Chunk:
    """Return the clean pass of the tested pair that has the most words to swap or, failing that, to erase."""
    task, is_tested = scorer.task, scorer.task.sentences.tested

    def counts(pair: list[int]) -> tuple[int, int]:
        rows = np.array([row for row in pair if is_tested[row] and task.answers[row]], dtype=np.int64)
        return int(scorer.can_swap(rows).sum()), int((task.places[rows] != NONE).sum())

    return scorer.read(max(task.pairs, key=counts))


def _erase_some_dimensions(vectors: Tensor) -> Tensor:
    """Set every other dimension to zero. That needs no fitting, and has effects that are large enough to compare."""
    return vectors * (torch.arange(vectors.shape[-1], device=vectors.device) % 2)


def _checked_layers(model: LanguageModel) -> list[int]:
    depth = model.layers[-1]
    return sorted({0, depth // 2, depth})


def _sample_rows(task: TokenizedTask) -> RowIndices:
    """Choose some rows that differ from their source in one token, and some whose words have other places in it.

    If there are none of the first kind, any rows stand in for them.
    """
    rows = task.swappable_rows(range(len(task.prompts)))
    minimal = [row for row in rows if _only_difference(task, row) is not None]
    shifted = [row for row in rows if task.is_shifted[row].any()]
    return np.unique(np.array([*_spread_over(minimal or list(rows)), *_spread_over(shifted)], dtype=np.int64))


def _spread_over(rows: list[int]) -> list[int]:
    """Choose `CHECKED_ROWS` from all over a list."""
    return [rows[i] for i in np.linspace(0, len(rows) - 1, min(CHECKED_ROWS, len(rows))).astype(int)]


def _only_difference(task: TokenizedTask, row: int) -> int | None:
    """Return the place of the one token in which a row differs from its source, if that is how they differ."""
    own, other = task.prompts[row], task.prompts[task.sources[row]]
    if len(own) != len(other):
        return None
    places = [place for place in range(len(own)) if own[place] != other[place]]
    return places[0] if len(places) == 1 else None


def _roles(task: TokenizedTask, row: int) -> tuple[list[bool], list[bool]]:
    """Tell which positions end in the one token that differs, and which are unchanged words.

    Where just one token differs, both are judged from the text, so that a word that was given the wrong token fails
    its control.
    """
    source, place = task.sources[row], _only_difference(task, row)
    words = list(zip(task.sentences.probed_words(row), task.sentences.probed_words(source), strict=True))
    # In a few models, the embedding layer already mixes tokens.
    if not task.encoder.observation.has_plain_embeddings:
        return [False] * len(words), [False] * len(words)
    if place is None:
        return [False] * len(words), task.equals_source(np.array([row]), layer=0)[0].tolist()
    own_end, other_end = (
        task.encoder.tokenizer.decode(task.prompts[each][place]).strip().removeprefix("##").lower()
        for each in (row, source)
    )
    is_target, is_other = [], []
    for own, other in words:
        stem = own.lower().removesuffix(own_end)
        is_target.append(own_end != other_end and own.lower() == stem + own_end and other.lower() == stem + other_end)
        # A left-to-right model answers at the token before the blank, which may be the target.
        is_other.append(own == other and not (own == BLANK and place == task.blanks[row]))
    return is_target, is_other


def _before_target(task: TokenizedTask, row: int) -> list[bool]:
    """Tell which positions a left-to-right model reads before the row and its source part ways."""
    sentences, source = task.sentences, task.sources[row]
    if task.encoder.context != "left":
        return [False] * len(sentences.positions)
    shared = commonprefix([sentences.texts[row], sentences.texts[source]])
    spans = zip(sentences.probed_spans(row), sentences.probed_spans(source), strict=True)
    # Unless a space follows, a word's last token may hold the next characters too.
    return [own == other and shared.startswith(" ", own[1]) for own, other in spans]


def compare(
    name: str, layer: int, positions: Sequence[str], expected: ControlEffects, found: ControlEffects
) -> Iterator[Control]:
    """Yield a control for each position in which something is expected, from the row that is furthest off."""
    for j, position in enumerate(positions):
        rows = np.flatnonzero(~np.isnan(expected[:, j]))
        if len(rows):
            errors = np.abs(expected[rows, j] - found[rows, j])
            worst = rows[errors.argmax()]
            passed = bool(errors.max() <= TOLERANCE)
            yield Control(name, layer, position, float(expected[worst, j]), float(found[worst, j]), passed)
