"""Scoring minimal pairs of whole sentences, beside minicons at several batch sizes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from benchmarks.blimp import read_blimp, score
from benchmarks.interventions import agreement_task, open_model
from benchmarks.pages import markdown_table
from benchmarks.peers import install_peers
from benchmarks.timing import timed
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.stimuli.datasets import read_frame
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.sentences import Sentences

# For each model: the number of pairs, and the sentences in a batch of minicons.
CASES = {
    "cpu": {"gpt2": (160, (8, 32, 128)), "bert-base-cased": (40, (2, 4, 16))},
    "cuda": {"gpt2": (4000, (32, 128, 512)), "bert-base-cased": (1000, (8, 32, 128))},
}


class Race(NamedTuple):
    model: str
    pairs: int
    seconds: float
    peer_seconds: dict[int, float]  # by batch size
    difference: float


class Results(NamedTuple):
    sentences: str
    races: list[Race]


def benchmark_scoring(_: Path, device: str, blimp: Path | None = None) -> Results:
    """Time both from the text on, with the model loaded. On a CPU, that is processor time on one thread."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        sentences = read_blimp(blimp) if blimp else own_pairs(max(count for count, _ in CASES[device].values()))
        races = [_race(name, device, sentences, *case) for name, case in CASES[device].items()]
    finally:
        torch.set_num_threads(threads)
    paradigms = len(set(sentences.columns["condition"]))
    return Results(f"{paradigms} of BLiMP's paradigms" if blimp else "the built-in lexicon", races)


def own_pairs(count: int) -> Sentences:
    """Return pairs that differ in the subject or in the verb, since the place decides how much they share."""
    task = agreement_task("short", count)
    sources, rows = task.source_rows(), []
    for row in np.flatnonzero(task.tested):
        text, expected, foil = task.texts[row], task.columns["expected"][row], task.columns["foil"][row]
        bad = text.replace(BLANK, foil) if row % 2 else task.texts[sources[row] or 0].replace(BLANK, expected)
        rows.append({"sentence_good": text.replace(BLANK, expected), "sentence_bad": bad})
    return read_frame(pd.DataFrame(rows), {}, None)


def _race(name: str, device: str, sentences: Sentences, count: int, batch_sizes: tuple[int, ...]) -> Race:
    sample = sentences.take(np.unique(np.linspace(0, len(sentences) - 1, count).astype(int)).tolist())
    model = open_model(name, device)
    score(model, sample.take([0]))  # loads, tries and warms up
    seconds, ours = timed(partial(score, model, sample), device)
    texts = [text for pair in zip(sample.texts, sample.columns["sentence_bad"], strict=True) for text in pair]
    peer = _minicons(model)
    peer(texts[:2], 2)
    peer_seconds, difference = {}, 0.0
    for size in batch_sizes:
        peer_seconds[size], theirs = timed(partial(peer, texts, size), device)
        difference = max(difference, float(np.abs(ours.log_probabilities.ravel() - theirs).max()))
    return Race(name, len(sample), seconds, peer_seconds, difference)


def _minicons(model: LanguageModel) -> Callable[[list[str], int], list[float]]:
    """Return a function from texts and a batch size to their scores, by our definitions."""
    install_peers()
    from minicons import scorer

    options: dict[str, Any] = {"reduction": lambda scores: scores.sum(0).item()}
    if model.head == "causal":
        peer = scorer.IncrementalLMScorer(model.encoder.folder, model.encoder.device.type)
        options["bos_token"] = True
    else:
        peer = scorer.MaskedLMScorer(model.encoder.folder, model.encoder.device.type)
        options["PLL_metric"] = "within_word_l2r"
        # minicons still calls the tokenizer by a name that transformers 5 has dropped.
        peer.tokenizer.batch_encode_plus = peer.tokenizer.__call__

    def scores(texts: list[str], size: int) -> list[float]:
        batches = (texts[start : start + size] for start in range(0, len(texts), size))
        return [each for batch in batches for each in peer.sequence_score(batch, **options)]

    return scores


def format_report(results: Results) -> str:
    rows = []
    for model, pairs, seconds, peer_seconds, difference in results.races:
        peer = "; ".join(f"{pairs / each:.2f} at {size}" for size, each in peer_seconds.items())
        gain = min(peer_seconds.values()) / seconds
        rows.append([model, pairs, f"{pairs / seconds:.2f}", peer, f"{gain:.1f} times", f"{difference:.0e}"])
    header = ["model", "pairs", "ours", "minicons, by batch size", "against its best", "largest difference"]
    note = (
        f"Pairs a second, in float32, on sentences from {results.sentences}. The difference is in a sentence's score."
    )
    return f"{markdown_table(header, rows)}\n{note}\n"
