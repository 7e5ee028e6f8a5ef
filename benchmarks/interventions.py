"""A whole map of swaps, beside nnsight and plain forward hooks."""

import copy
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import transformers
from torch import Tensor

from benchmarks.memory import peak_megabytes
from benchmarks.peers import install_peers
from benchmarks.timing import timed
from neighborprobe.config import load_config
from neighborprobe.config.interventions import Interventions
from neighborprobe.encoders.download import fetch_weights
from neighborprobe.interventions.intervene import Experiment
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.interventions.questions import TokenizedTask
from neighborprobe.stimuli.sources import task_sentences
from neighborprobe.storage.sentences import Sentences

MODELS = {
    "pythia-70m": ("EleutherAI/pythia-70m", "a39f36b100fe8a5377810d56c3f4789b9c53ac42"),
    "pythia-160m": ("EleutherAI/pythia-160m", "50f5173d932e8e61f858120bcb800b97af589f46"),
    "bert": ("google-bert/bert-base-uncased", "86b5e0934494bd15c9632b12f734a8a67f723594"),
    "gpt2": ("openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e"),
    "bert-base-cased": ("google-bert/bert-base-cased", "cd5ef92a9fb2f889e972770a36d4ed042daf221e"),
    "roberta-base": ("FacebookAI/roberta-base", "e2da8e2f811d1448a5b465c236feacd80ffbac7b"),
}
BLOCKS = {"gpt_neox": "gpt_neox.layers", "bert": "bert.encoder.layer"}
# Every word is a position.
TEXTS = {
    "short": "{det1} {subject} {near} {det2} {other} ___ here.",
    "long": "{det1} {subject} {that} {det2} {other} {verb} {near} {det3} {third} ___ here.",
}
CASES = [("pythia-70m", "short"), ("pythia-70m", "long"), ("bert", "short")]
BATCH = 100


class Results(NamedTuple):
    speed: pd.DataFrame
    seconds: dict[int, float]  # by the number of sentences
    megabytes: dict[int, float]  # by the number of cells


def open_model(name: str, device: str, **settings: Any) -> LanguageModel:
    definition = {"kind": "transformers", "model": MODELS[name][0], "revision": MODELS[name][1], "layers": "all"}
    return LanguageModel(definition | settings | fetch_weights(name, definition).paths, device, name)


def benchmark_interventions(_: Path, device: str) -> Results:
    """Seconds with the model already loaded and tried. On a CPU they are processor time on one thread."""
    install_peers()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        models = {name: _warmed_up(name, device) for name in dict(CASES)}
        speed = pd.DataFrame([{"model": name, "text": text} | _race(models[name], text) for name, text in CASES])
        pythia = models["pythia-70m"]
        seconds = {n: timed(partial(_ours, pythia, agreement_task("short", n)), device)[0] for n in (BATCH, 10 * BATCH)}
    finally:
        torch.set_num_threads(threads)
    # A process's peak memory never falls, so this needs one of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return Results(speed, seconds, pool.submit(_peak_memory).result())


def _warmed_up(name: str, device: str) -> LanguageModel:
    model = open_model(name, device)
    _ours(model, agreement_task("short", 2))  # loads, tries and warms up
    return model


def agreement_task(text: str, count: int) -> Sentences:
    noun = {"table": "nouns", "form": "singular", "where": {"class": "person"}}
    slots = {"subject": noun, "other": noun, "third": noun, "verb": {"table": "verbs", "form": "past"}}
    slots |= {
        name: {"word": name if name in ("near", "that") else "the"} for name in ("near", "that", "det1", "det2", "det3")
    }
    used = [word.strip("{}") for word in TEXTS[text].split() if "{" in word]
    task = {"template": text, "target": "subject", "feature": "number", "by": "form", "labels": ["singular", "plural"]}
    settings = {
        "tasks": [text],
        "cross_validate": False,
        "sentences": {"train": 200, "test": count},
        "templates": {text: {"text": TEXTS[text], "positions": used, "slots": {name: slots[name] for name in used}}},
        "task_definitions": {text: task | {"predicts": {"singular": ["is", "was"], "plural": ["are", "were"]}}},
    }
    return task_sentences(load_config(settings), text)


def _ours(model: LanguageModel, sentences: Sentences) -> np.ndarray:
    """(layers, test rows, positions), from the text on."""
    experiment = Experiment(model, sentences, Interventions(), seed=0)
    return np.array([each.effect for each in experiment.effects(["whole"], model.layers)])


def _race(model: LanguageModel, text: str) -> dict[str, float]:
    """Each of a peer's cells is one whole pass, so it is timed on three of them, and on the clean pass."""
    sentences, device = agreement_task(text, BATCH), model.encoder.device.type
    seconds, effects = timed(partial(_ours, model, sentences), device)
    depth, last = model.layers[-1], len(sentences.positions) - 1
    cells = [(1, 1), (depth // 2, 2), (depth - 1, last)]
    peer = _Peer(model, model.tokenize(sentences))
    peers = {"hooks": partial(peer.hooks, False), "lean hooks": partial(peer.hooks, True), "nnsight": peer.nnsight}
    row = {"cells": effects[:, 0].size, "ours": seconds, "difference": 0.0}
    for name, swap in peers.items():
        times, found = zip(*(timed(partial(swap, *cell), device) for cell in cells), strict=True)
        row[name] = min(times) * (row["cells"] + 1)
        differences = (np.abs(effects[layer, :, j] - each).max() for (layer, j), each in zip(cells, found, strict=True))
        row["difference"] = max(row["difference"], *differences)
    return row


class _Peer:
    """All test rows in one padded batch. One clean pass gives the log-odds and every source vector."""

    @torch.inference_mode()
    def __init__(self, model: LanguageModel, task: TokenizedTask) -> None:
        loader = transformers.AutoModelForCausalLM if model.head == "causal" else transformers.AutoModelForMaskedLM
        device = model.encoder.device
        self.model = loader.from_pretrained(model.encoder.folder, dtype=torch.float32).eval().to(device)
        self.model.config.use_cache = False
        self.path = BLOCKS[self.model.config.model_type]
        rows = np.flatnonzero(task.sentences.tested)
        prompts = [torch.tensor(task.prompts[row]) for row in rows]
        ids = torch.nn.utils.rnn.pad_sequence(prompts, batch_first=True, padding_value=-1).to(device)
        self.inputs = {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}
        self.rows, self.sources = torch.arange(len(rows)), torch.tensor(task.sources[rows] - rows[0])
        self.places, self.blanks = torch.tensor(task.places[rows]), torch.tensor(task.blanks)[rows]
        self.answers = torch.tensor(
            [[each.pieces[0] for each in task.answers[row] or ()] for row in rows], device=device
        )
        clean = self.model(**self.inputs, output_hidden_states=True)
        self.states, self.before = clean.hidden_states, self._log_odds(clean.logits[self.rows, self.blanks])

    @torch.inference_mode()
    def hooks(self, lean: bool, layer: int, position: int) -> np.ndarray:
        """`lean` spares the head every token but the one that is read."""

        def swap(_: Any, inputs: Any, output: Tensor) -> None:
            output[self.rows, self.places[:, position]] = self._source(layer, position)

        def keep_blanks(_: Any, inputs: Any, output: Tensor) -> Tensor | None:
            return output[self.rows, self.blanks, None] if lean else None

        blocks = self.model.get_submodule(self.path)
        with blocks[layer - 1].register_forward_hook(swap), blocks[-1].register_forward_hook(keep_blanks):
            logits = self.model(**self.inputs).logits
        return self.before - self._log_odds(logits[self.rows, 0 if lean else self.blanks])

    @torch.no_grad()
    def nnsight(self, layer: int, position: int) -> np.ndarray:
        from nnsight import NNsight

        # nnsight leaves its hooks on the model, and they would slow the plain ones.
        if not hasattr(self, "traced"):
            self.traced = NNsight(copy.deepcopy(self.model))
        block, source = self.traced.get(f"{self.path}.{layer - 1}"), self._source(layer, position)
        with self.traced.trace(**self.inputs):
            block.output[self.rows, self.places[:, position]] = source
            logits = self.traced.output.logits[self.rows, self.blanks].save()
        return self.before - self._log_odds(logits)

    def _source(self, layer: int, position: int) -> Tensor:
        return self.states[layer][self.sources, self.places[self.sources, position]]

    def _log_odds(self, logits: Tensor) -> np.ndarray:
        expected, foil = logits.gather(1, self.answers).T
        return (expected - foil).cpu().numpy()


def _peak_memory() -> dict[int, float]:
    model = _warmed_up("pythia-70m", "cpu")
    experiment = Experiment(model, agreement_task("short", BATCH), Interventions(), seed=0)
    peaks, cells = {}, 0
    for methods, layers in [(["whole"], [1]), (["whole", "random"], model.layers)]:
        cells += sum(len(each.positions) for each in experiment.effects(methods, layers))
        peaks[cells] = peak_megabytes()
    return peaks


def format_report(results: Results) -> str:
    peers = ["nnsight", "hooks", "lean hooks"]
    lines = [
        f"| model, sentences | cells | ours | {' | '.join(peers)} | largest difference |",
        "|---|" + "--:|" * (len(peers) + 3),
    ]
    for row in results.speed.to_dict("records"):
        cells = [f"{row['model']}, {row['text']}", row["cells"], f"{row['ours']:.1f}"]
        cells += [f"{row[name]:.0f} ({row[name] / row['ours']:.1f} times)" for name in peers]
        lines.append(f"| {' | '.join(map(str, cells))} | {row['difference']:.0e} |")
    scaling = ", and ".join(f"{seconds:.1f} s for {count} sentences" for count, seconds in results.seconds.items())
    memory = ", and ".join(f"{megabytes:.0f} MB after {cells} cells" for cells, megabytes in results.megabytes.items())
    notes = [
        f"Seconds for `whole` at every layer and word of {BATCH} sentences.",
        "A peer's are those of its fastest of three cells, times the number of passes.",
        f"On pythia-70m, the short map takes {scaling}. Peak memory is {memory}.",
    ]
    return "\n".join([*lines, "", *notes, ""])
