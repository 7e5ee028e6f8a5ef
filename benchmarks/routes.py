"""The map of all heads at all words, beside TransformerLens and nnsight, and how routes scale."""

import itertools
import multiprocessing
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import transformers
from torch import Tensor

from benchmarks.interventions import open_model
from benchmarks.memory import peak_megabytes
from benchmarks.pages import markdown_table
from benchmarks.peers import install_peers
from benchmarks.timing import timed
from neighborprobe.analysis.task import Task
from neighborprobe.config.routes import ANSWER, Routes
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.routes.cases import TaskLayout
from neighborprobe.routes.trace import RouteExperiment, head_layers
from neighborprobe.stimuli.datasets import read_frame
from neighborprobe.storage.routes import RouteEffects, join_routes

# Each of these words is one token in every model, also in the plural.
NOUNS = ["doctor", "farmer", "lawyer", "teacher", "pilot", "player", "worker", "artist", "officer", "driver", "king"]
PLACES = ["door", "wall", "tree", "house", "table", "bridge", "window", "car", "river", "road", "school", "park"]
NAMES = ["Paul", "Sarah", "Mark", "Alice", "David", "Kate", "Peter", "Laura"]
# The models, the sentences and their number. A GPU gets `GPU_FACTOR` times as many, and as much larger batches.
CASES = [("gpt2", "names", 8), ("gpt2", "agreement", 16), ("bert", "agreement", 4)]
BATCH_SIZES, GPU_FACTOR = (8, 32, 128), 8
SCALED_SENTENCES, LONG_SENTENCES = (20, 200), (40, 400)
# A function that runs token ids, lets an edit change the heads' outputs in one layer, and returns all logits.
# The edit works in place, on (sentences, tokens, heads, size).
Peer = Callable[[Tensor, int, Callable[[Tensor], Any]], Tensor]


class Race(NamedTuple):
    model: str
    text: str
    sentences: int
    cells: int
    seconds: float
    peer_seconds: dict[str, dict[int, float]]  # by peer and batch size
    difference: float


class Results(NamedTuple):
    races: list[Race]
    seconds: dict[int, float]  # by the number of sentences
    megabytes_by_cells: dict[int, float]
    megabytes_by_tokens: dict[int, float]


def benchmark_routes(_: Path, device: str) -> Results:
    """Time all from the text on, with the model loaded and tried. On a CPU, that is processor time on one thread."""
    threads, factor = torch.get_num_threads(), 1 if device == "cpu" else GPU_FACTOR
    torch.set_num_threads(1)
    try:
        install_peers()
        races = []
        for name, cases in itertools.groupby(CASES, key=lambda case: case[0]):
            model = _warmed_up(name, device)
            peers = {"TransformerLens": _transformer_lens(model), "nnsight": _nnsight(model)}
            races += [_race(model, peers, text, factor * count, factor) for _, text, count in cases]
        pythia = _warmed_up("pythia-70m", device)
        seconds = {n: timed(partial(head_map, pythia, agreement(n)), device)[0] for n in SCALED_SENTENCES}
    finally:
        torch.set_num_threads(threads)
    # A process's peak memory never falls, so each series needs one of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        by_cells, by_tokens = pool.submit(_memory_by_cells).result(), pool.submit(_memory_by_tokens).result()
    return Results(races, seconds, by_cells, by_tokens)


def agreement(count: int, opening: str = "") -> Task:
    """Pairs that differ in their second word, after any `opening`. All words from there to the blank are positions."""
    rows = [
        (f"{opening}The {noun}{ending} near the {place} ___ here.", expected, expected, foil, noun + place)
        for place, noun in itertools.product(PLACES, NOUNS)
        for ending, expected, foil in [("", "is", "are"), ("s", "are", "is")]
    ]
    return _task(rows[:count], range(len(opening.split()), len(opening.split()) + 6), target=1)


def names(count: int) -> Task:
    """Pairs in the manner of Wang et al. (2023), which differ in the ninth of 13 words. All are positions."""
    rows = [
        (f"When {one} and {other} went to the {place}, {giver} gave a book to ___", label, taker, giver, one + place)
        for place, (one, other) in itertools.product(PLACES, zip(NAMES[::2], NAMES[1::2], strict=True))
        for label, giver, taker in [("first", other, one), ("second", one, other)]
    ]
    return _task(rows[:count], range(13), target=8)


def _task(rows: list[tuple[str, str, str, str, str]], words: range, target: int) -> Task:
    frame = pd.DataFrame(rows, columns=["sentence", "label", "expected", "foil", "pair"])
    positions = {f"word{number}": word for number, word in enumerate(words)}
    return Task(read_frame(frame, positions, None), [f"word{target}"])


def _experiment(model: LanguageModel, task: Task) -> RouteExperiment:
    return RouteExperiment(model, task, "benchmark", Routes(read=[ANSWER], messages=2), {}, seed=0)


def head_map(model: LanguageModel, task: Task, layers: int | None = None) -> RouteEffects:
    """Swap every head at every position, in all layers or in the first so many."""
    records = _experiment(model, task).heads(head_layers(model, [ANSWER])[:layers])
    return join_routes(record for _, record in records)[0]


def _warmed_up(name: str, device: str) -> LanguageModel:
    model = open_model(name, device)
    list(_experiment(model, agreement(2)).heads([(ANSWER, model.layers[-1] - 1)]))
    return model


@torch.no_grad()
def _race(model: LanguageModel, peers: dict[str, Peer], text: str, count: int, factor: int) -> Race:
    """A peer takes one whole pass for each sentence and cell, whatever the cell. So one batch of each size is timed.

    Its entries are drawn from the cells of one layer, and their effects are compared with ours.
    """
    task, device = {"agreement": agreement, "names": names}[text](count), model.encoder.device
    seconds, ours = timed(partial(head_map, model, task), device.type)
    tokenized, layout = model.tokenize(task.sentences), TaskLayout(task.sentences, model.encoder)
    ids, blank = torch.tensor(tokenized.prompts, device=device), tokenized.blanks[0]
    answers = torch.tensor([[each.pieces[0] for each in both or ()] for both in tokenized.answers], device=device)

    def log_odds(logits: Tensor, rows: np.ndarray) -> np.ndarray:
        expected, foil = logits[:, blank].gather(1, answers[rows]).T
        return (expected - foil).cpu().numpy()

    def effects(peer: Peer, layer: int, rows: np.ndarray, cells: np.ndarray) -> tuple[float, np.ndarray]:
        clean: list[Tensor] = []
        before = log_odds(peer(ids, layer, lambda outputs: clean.append(outputs.clone())), np.arange(len(ids)))
        heads = [ours.messages[cell].head for cell in cells]
        places = [int(layout.places[ours.messages[cell].receiver][0]) for cell in cells]

        def swap(outputs: Tensor) -> None:
            outputs[range(len(rows)), places, heads] = clean[0][tokenized.sources[rows], places, heads]

        took, after = timed(lambda: log_odds(peer(ids[rows], layer, swap), rows), device.type)
        return took, before[rows] - after

    rng, difference = np.random.default_rng(0), 0.0
    passes, peer_seconds = count * (len(ours.messages) + 1), {name: dict[int, float]() for name in peers}
    for (name, peer), (layer, size) in itertools.product(peers.items(), zip((1, 6, 9), BATCH_SIZES, strict=True)):
        in_layer = [cell for cell, message in enumerate(ours.messages) if message.layer == layer]
        rows, cells = rng.choice(count, factor * size), rng.choice(in_layer, factor * size)
        took, found = effects(peer, layer, rows, cells)
        peer_seconds[name][len(rows)] = took * passes / len(rows)
        difference = max(difference, float(np.abs(found - ours.effect[rows, cells]).max()))
    return Race(model.name, text, count, len(ours.messages), seconds, peer_seconds, difference)


def _transformer_lens(model: LanguageModel) -> Peer:
    from transformer_lens.model_bridge import TransformerBridge

    bridge = TransformerBridge.boot_transformers(model.encoder.folder, device=model.encoder.device.type)

    def run(ids: Tensor, layer: int, edit: Callable[[Tensor], Any]) -> Tensor:
        def hook(outputs: Tensor, hook: Any) -> Tensor:
            edit(outputs)
            return outputs

        return bridge.run_with_hooks(ids, fwd_hooks=[(f"blocks.{layer - 1}.attn.hook_z", hook)])

    return run


def _nnsight(model: LanguageModel) -> Peer:
    from nnsight import NNsight

    is_causal = model.head == "causal"
    loader = transformers.AutoModelForCausalLM if is_causal else transformers.AutoModelForMaskedLM
    plain = loader.from_pretrained(model.encoder.folder, dtype=torch.float32).eval().to(model.encoder.device)
    plain.config.use_cache = False
    with warnings.catch_warnings(action="ignore"):  # that it calls BERT's modules `output` by another name
        traced = NNsight(plain)
    path = "transformer.h.{}.attn.c_proj" if is_causal else "bert.encoder.layer.{}.attention.E_output.dense"

    def run(ids: Tensor, layer: int, edit: Callable[[Tensor], Any]) -> Tensor:
        projection = traced.get(path.format(layer - 1))
        with traced.trace(input_ids=ids):
            edit(projection.input.unflatten(2, (plain.config.num_attention_heads, -1)))
            logits = traced.output.logits.save()
        return logits

    return run


def _memory_by_cells() -> dict[int, float]:
    """Return the peak after the heads of the first layer, and after those of all."""
    torch.set_num_threads(1)
    model, task = _warmed_up("pythia-70m", "cpu"), agreement(SCALED_SENTENCES[0])
    return {len(head_map(model, task, layers).messages): peak_megabytes() for layers in (1, None)}


def _memory_by_tokens() -> dict[int, float]:
    """Return the peak after the ranking, messages, circuits and controls of short sentences, and of long ones."""
    torch.set_num_threads(1)
    model, peaks = _warmed_up("pythia-70m", "cpu"), {}
    for tokens in LONG_SENTENCES:
        task = agreement(4, opening="It was a day. " * (tokens // 5 - 1))
        task.sentences.columns["split"][:2] = "train", "train"
        _experiment(model, task).messages(ANSWER)
        peaks[len(model.tokenize(task.sentences).prompts[0])] = peak_megabytes()
    return peaks


def format_report(results: Results) -> str:
    rows = []
    for model, text, sentences, cells, seconds, peer_seconds, difference in results.races:
        best = [min(zip(own.values(), own, strict=True)) for own in peer_seconds.values()]
        peers = [f"{took:.0f} at {size}" for took, size in best]
        gain = f"{min(best)[0] / seconds:.1f} times"
        rows.append([f"{model}, {text}", sentences, cells, f"{seconds:.1f}", *peers, gain, f"{difference:.0e}"])
    header = ["model, sentences", "number", "cells", "ours", *results.races[0].peer_seconds]
    sizes = ", ".join(map(str, results.races[0].peer_seconds["nnsight"]))
    scaling = ", and ".join(f"{seconds:.1f} s for {count} sentences" for count, seconds in results.seconds.items())
    by_cells = ", and ".join(
        f"{size:,.0f} MB after {cells} cells" for cells, size in results.megabytes_by_cells.items()
    )
    by_tokens = ", and ".join(f"{size:,.0f} MB at {tokens}" for tokens, size in results.megabytes_by_tokens.items())
    notes = [
        "Seconds for every head at every word, in float32. Ours are for the whole map. The others need one pass for",
        f"each sentence and cell, so we timed one batch of each size ({sizes}), and scaled the best to the whole map.",
        f"On pythia-70m, the map takes {scaling}. Peak memory is {by_cells}.",
        f"For messages and circuits it is {by_tokens} tokens a sentence.",
    ]
    return "\n".join([markdown_table([*header, "against the faster", "largest difference"], rows), *notes, ""])
