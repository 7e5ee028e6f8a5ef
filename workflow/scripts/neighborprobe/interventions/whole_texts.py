"""Score texts that are read whole: minimal pairs of sentences, and the regions of a suite.

Texts are tokenized and scored a chunk at a time, so that only the results grow with the table.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from neighborprobe.encoders.alignment import Encoding, shared_length
from neighborprobe.encoders.prompts import whole_texts
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.interventions.notes import note_rows, note_unscored
from neighborprobe.interventions.spans import Question
from neighborprobe.reasons import Reason
from neighborprobe.storage.effects import Behavior, Values
from neighborprobe.storage.sentences import METRICS, Sentences, Span

# The scored tokens of one chunk. A masked model makes a pass for each.
TOKENS_PER_CHUNK = {"causal": 4096, "masked": 1024}


class ScoredText(NamedTuple):
    """The tokens of a text that the model predicts: the characters of each, and its log-probability."""

    offsets: list[Span]
    log_probabilities: Values


def unscored_behavior(sentences: Sentences, causes: list[str], notes: list[str]) -> Behavior:
    """Return the record of any kind of table, with NaN for every score."""

    def missing(*shape: int) -> Values:
        return np.full((len(sentences), *shape), np.nan, dtype=np.float32)

    if sentences.scored == "regions":
        width = max(len(sentences.region_spans(row)) for row in range(len(sentences)))
        return Behavior(missing(), notes, surprisal=missing(width), unscored=causes)
    sides = missing(2) if sentences.scored == "sentences" else None
    return Behavior(missing(), notes, log_probabilities=sides, unscored=causes)


def score_pairs(model: LanguageModel, sentences: Sentences) -> Behavior:
    """Return the log-probabilities of each row's good and bad sentence, and their difference."""
    causes, lengths, first_differs = [], [], []
    for row, (good, bad) in enumerate(model.encoder.encode_whole(sentences)):
        causes.append(_why_pair_is_unscored(model, good, bad))
        lengths.append(len(good.ids))
        if not causes[-1] and _scored_span(model, good) != good.own and good.ids[0] != bad.ids[0]:
            first_differs.append(row)
    notes = note_unscored(sentences, causes) + note_rows(sentences, Reason.FIRST_TOKEN_DIFFERS.note(), first_differs)
    record = unscored_behavior(sentences, causes, notes)
    assert record.log_probabilities is not None
    # A masked model's batches hold sentences of one length, and a pair's two may share some inputs.
    rows = [row for row in np.argsort(lengths, kind="stable").tolist() if not causes[row]]
    totals = {text: scored.log_probabilities.sum() for text, scored in score_texts(model, sentences, rows)}
    for row in rows:
        record.log_probabilities[row] = [totals[text] for text in whole_texts(sentences, row)]
    record.log_odds[:] = record.log_probabilities[:, 0] - record.log_probabilities[:, 1]
    return record


def score_regions(model: LanguageModel, sentences: Sentences) -> Behavior:
    """Return the surprisal of each region of each row of a suite, in bits."""
    causes, lacks_first = [], []
    for row, (encoding,) in enumerate(model.encoder.encode_whole(sentences)):
        causes.append(_why_item_is_unscored(model, encoding))
        if not causes[-1] and _scored_span(model, encoding) != encoding.own:
            lacks_first.append(row)
    notes = note_unscored(sentences, causes) + note_rows(sentences, Reason.FIRST_TOKEN_UNSCORED.note(), lacks_first)
    record = unscored_behavior(sentences, causes, notes)
    assert record.surprisal is not None
    rows_of = defaultdict(list)
    rows = [row for row, cause in enumerate(causes) if not cause]
    for row in rows:
        rows_of[sentences.texts[row]].append(row)
    for text, scored in score_texts(model, sentences, rows):
        for row in rows_of[text]:
            regions = _by_region(scored, sentences.region_spans(row), sentences.suite(row).metric)
            record.surprisal[row, : len(regions)] = regions
    return record


def score_texts(model: LanguageModel, sentences: Sentences, rows: list[int]) -> Iterator[tuple[str, ScoredText]]:
    """Yield each distinct text of some rows with its tokens' scores, and show the progress."""
    texts = list(dict.fromkeys(text for row in rows for text in whole_texts(sentences, row)))
    if model.head == "causal":
        # In this order, texts that start alike are neighbours, and their prefix is computed once.
        texts.sort()
    with tqdm(total=len(texts), desc=f"{model.name} behavior", unit="sentence", delay=1) as progress:
        for chunk in _chunks(model, texts):
            spans = [_scored_span(model, each) for each in chunk]
            questions: list[Question] = []
            for each, span in zip(chunk, spans, strict=True):
                questions += model.span_scoring.ask(tuple(each.ids), span, each.words[span.start : span.stop])
            values = model.runner().score(questions).cpu().numpy()
            by_text = np.split(values, np.cumsum([len(span) for span in spans])[:-1])
            for each, span, own in zip(chunk, spans, by_text, strict=True):
                yield each.text, ScoredText(each.offsets[span.start : span.stop], own)
            progress.update(len(chunk))


def _chunks(model: LanguageModel, texts: list[str]) -> Iterator[list[Encoding]]:
    chunk: list[Encoding] = []
    count = 0
    for encoding in model.encoder.aligner.encode_whole(texts, model.encoder.context):
        chunk.append(encoding)
        count += len(encoding.own)
        if count >= TOKENS_PER_CHUNK[model.head]:
            yield chunk
            chunk, count = [], 0
    if chunk:
        yield chunk


def _scored_span(model: LanguageModel, encoding: Encoding) -> range:
    """Return the places of a text's own tokens, but for a first one that has nothing to be predicted from."""
    own = encoding.own
    return range(max(own.start, 1), own.stop) if model.head == "causal" else own


def _why_pair_is_unscored(model: LanguageModel, good: Encoding, bad: Encoding) -> str:
    if good.ids == bad.ids:
        return Reason.SAME_SENTENCES.note()
    if not _scored_span(model, good) or not _scored_span(model, bad):
        return Reason.NOTHING_TO_PREDICT.note()
    # An unknown token is no word, and is often a likely one. That does no harm where both sentences have it.
    start, after = shared_length(good.ids, bad.ids), shared_length(good.ids[::-1], bad.ids[::-1])
    if any(model.encoder.aligner.finder.unknown in ids[start : len(ids) - after] for ids in (good.ids, bad.ids)):
        return Reason.UNKNOWN_WORD.note()
    return ""


def _why_item_is_unscored(model: LanguageModel, encoding: Encoding) -> str:
    if model.head == "masked":
        return Reason.MASKED_SUITE.note()
    span = _scored_span(model, encoding)
    if not span:
        return Reason.NOTHING_TO_PREDICT.note()
    return Reason.UNKNOWN_WORD.note() if model.encoder.aligner.finder.unknown_places(encoding, span) else ""


def _by_region(scored: ScoredText, regions: list[Span], metric: str) -> list[float]:
    """Reduce the surprisals of each region's tokens. A space that is a token of its own goes with the next region."""
    written = [j for j, (start, end) in enumerate(regions) if start < end]
    ends = [regions[j][1] for j in written[:-1]]
    owners = np.array([written[bisect_left(ends, max(end, start + 1))] for start, end in scored.offsets])
    bits = -scored.log_probabilities / math.log(2)
    by_region = [bits[owners == j] for j in range(len(regions))]
    return [float(METRICS[metric](own)) if len(own) or metric == "sum" else math.nan for own in by_region]
