"""Check a device against the CPU, then time it. This needs only torch and transformers, and no network."""

import argparse
import copy
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

from benchmarks.random_models import POSITIONS, SHAPES, agreement_pairs, agreement_sentences, save_random_model
from neighborprobe.encoders.attention import count_heads
from neighborprobe.encoders.devices import choose_device
from neighborprobe.encoders.hooked_model import ATTENTION
from neighborprobe.errors import InputError
from neighborprobe.interventions.language_model import LanguageModel
from neighborprobe.interventions.patching import Runner, Scorer
from neighborprobe.interventions.whole_texts import score_pairs
from neighborprobe.probe.training import ProbeSettings, Trainer
from neighborprobe.routes.cases import Case, Swaps, TaskLayout
from neighborprobe.routes.circuits import Circuits, all_heads, measure, rank_messages
from neighborprobe.routes.controls import check_routes
from neighborprobe.routes.readers import AnswerReader, ProbeReader, Reader
from neighborprobe.routes.swaps import Swapper
from neighborprobe.storage.sentences import Sentences

CHECKED_SENTENCES, CHECKED_MESSAGES = 8, 5
# Of the largest value, for vectors and effects. Probes draw other random numbers on a GPU, so theirs is in points.
TOLERANCE, PROBE_TOLERANCE = 0.005, 2.0


class Size(NamedTuple):
    embedded: int
    swapped: int
    traced: int
    probe_shape: tuple[int, int]  # of the vectors, of which a fifth are for testing
    hidden: int
    runs: int


FULL, TINY = Size(2000, 100, 50, (5000, 768), 1024, 10), Size(16, 8, 2, (1000, 8), 16, 2)


class Check(NamedTuple):
    name: str
    difference: float
    allowed: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.allowed  # false for NaN


def our_vectors(language_model: LanguageModel, sentences: Sentences) -> np.ndarray:
    """(sentences, positions, width) in the last layer."""
    encoder, last = language_model.encoder, language_model.layers[-1]
    vectors = np.full((*sentences.indices.shape, encoder.width), np.nan, dtype=np.float32)
    for batch in encoder.embed(sentences, [last]):
        vectors[batch.rows] = batch.vectors[last]
    return vectors


@torch.no_grad()
def plain_vectors(model: Any, language_model: LanguageModel, sentences: Sentences) -> np.ndarray:
    """The same from transformers alone, a sentence at a time."""
    vectors = []
    for each in language_model.encoder.tokenize(sentences):
        states = model.base_model(torch.tensor([each.ids], device=model.device)).last_hidden_state[0]
        vectors.append(states[[bag[-1] for bag in each.places]].cpu().numpy())
    return np.array(vectors)


def swap_effects(language_model: LanguageModel, runner: Runner, sentences: Sentences, layers: list[int]) -> np.ndarray:
    """(layers, sentences, positions) for the method `whole`."""
    task = language_model.tokenize(sentences)
    scorer = Scorer(task, runner, task.log_odds)
    effects = np.full((len(layers), *sentences.indices.shape), np.nan)
    for chunk in scorer.read_pairs(task.pairs):
        before = scorer.clean_scores(chunk)
        for i, layer in enumerate(layers):
            effects[i, chunk.rows] = scorer.effects(chunk, layer, lambda _, source: source, before)
    return effects


def sentence_scores(language_model: LanguageModel, pairs: Sentences) -> np.ndarray:
    """(pairs, 2), the log-probabilities of the good and the bad sentences."""
    return np.asarray(score_pairs(language_model, pairs).log_probabilities)


def route_cases(language_model: LanguageModel, sentences: Sentences, by_probe: bool) -> tuple[Swapper, list[Case]]:
    """Return what swaps messages, and the rows' cases. The probe has random weights, and reads the last layer."""
    encoder, runner = language_model.encoder, language_model.runner(ATTENTION)
    layout, rows = TaskLayout(sentences, encoder), np.arange(len(sentences))
    reader: Reader = AnswerReader(runner)
    cases = list(layout.answer_cases(language_model.tokenize(sentences), rows))
    if by_probe:
        probe = torch.randn(2, encoder.width, generator=torch.Generator().manual_seed(0)).to(runner.device)
        reader = ProbeReader(runner, language_model.layers[-1], probe / encoder.width**0.5, probe[:, 0])
        cases = [layout.probe_case(row, row ^ 1, "other", row % 2, 1 - row % 2) for row in rows.tolist()]
    heads = count_heads(language_model.hooked_model, encoder.trial.sentences[0])
    if heads is None:
        raise InputError(f"On {encoder.device}, the model's attention cannot be opened.")
    return Swapper(reader, heads, encoder.context == "left"), cases


def route_effects(swapper: Swapper, cases: list[Case], messages: Swaps) -> np.ndarray:
    """(sentences, swaps): the effects of some messages, of their circuit, and of the last layer's heads."""
    swaps = np.concatenate([messages, all_heads(swapper, len(cases[0].own.receivers), swapper.layers[-1:])])
    circuits = {case.score: Circuits(messages, messages[:0]) for case in cases}
    found = measure(swapper, map(swapper.read, swapper.group(cases)), len(cases), swaps, circuits, [len(messages)])
    return np.column_stack([found.effect, found.circuit_effect])


def head_effects(language_model: LanguageModel, sentences: Sentences) -> np.ndarray:
    """(sentences, heads and words) in the middle layer."""
    swapper, cases = route_cases(language_model, sentences, by_probe=False)
    swaps = all_heads(swapper, len(cases[0].own.receivers), [language_model.layers[-1] // 2])
    return measure(swapper, map(swapper.read, swapper.group(cases)), len(cases), swaps).effect


def check_routes_on(title: str, reference: LanguageModel, language_model: LanguageModel) -> Iterator[Check]:
    """Compare the routes of a model with those of the reference's plain passes, and run their controls."""
    sentences, plain = agreement_sentences(CHECKED_SENTENCES // 2), _without_fast_path(reference)
    estimates, effects, failures = [], [], 0
    for by_probe in (False, True):
        expected, found = (route_cases(each, sentences, by_probe) for each in (plain, language_model))
        (ranking,) = rank_messages(*expected, np.ones((1, len(sentences)), dtype=bool))
        both = [np.array([own for _, own in swapper.estimates(cases)]) for swapper, cases in (expected, found)]
        estimates.append(_difference(*both))
        effects.append(_difference(*(route_effects(*each, ranking[:CHECKED_MESSAGES]) for each in (expected, found))))
        names = TaskLayout(sentences, reference.encoder).positions
        failures += sum(not control.passed for control in check_routes(*found, ranking, names, "other"))
    yield Check(f"{title}, estimates of messages", float(np.max(estimates)), TOLERANCE)
    yield Check(f"{title}, messages, heads and circuits", float(np.max(effects)), TOLERANCE)
    yield Check(f"{title}, failed controls of routes", failures, 0)


def _without_fast_path(language_model: LanguageModel) -> LanguageModel:
    plain = copy.copy(language_model)
    plain.fast_runner = None
    return plain


def probe_accuracy(size: Size, device: str, group_size: int) -> float:
    """On a planted signal that allows about 93%."""
    vectors = np.random.default_rng(0).standard_normal(size.probe_shape, dtype=np.float32)
    labels, tested = np.arange(len(vectors)) % 2, len(vectors) // 5
    vectors[:, 0] += 3 * labels
    trainer = Trainer(vectors[tested:], labels[tested:], 2, ProbeSettings(hidden=[size.hidden], device=device))
    probes = trainer.train(range(size.runs), group_size)
    return 100 * float((probes.predict(vectors[:tested]) == labels[:tested]).mean())


def check_model(name: str, model: Any, folder: Path, device: str) -> Iterator[Check]:
    """Our paths on the device, against transformers' own pass and plain hooks on the CPU."""
    sentences, reference = agreement_sentences(CHECKED_SENTENCES), _open_model(folder, "cpu")
    layers = [0, reference.layers[-1] // 2, reference.layers[-1]]
    vectors = plain_vectors(model, reference, sentences)
    effects = swap_effects(reference, reference.plain_runner(), sentences, layers)
    phrases, pairs = agreement_sentences(CHECKED_SENTENCES, " the noun0"), agreement_pairs(CHECKED_SENTENCES)
    phrase_effects = swap_effects(reference, reference.plain_runner(), phrases, layers)
    scores = sentence_scores(_without_fast_path(reference), pairs)
    can_split = device == "cuda" and torch.cuda.device_count() > 1 and find_spec("accelerate")
    for title, device_map in [(name, None), *[(f"{name} with device_map", "balanced")] * bool(can_split)]:
        language_model = _open_model(folder, device, device_map)
        yield Check(f"{title}, vectors", _difference(vectors, our_vectors(language_model, sentences)), TOLERANCE)
        found = swap_effects(language_model, language_model.runner(), sentences, layers)
        yield Check(f"{title}, effects", _difference(effects, found), TOLERANCE)
        found = swap_effects(language_model, language_model.runner(), phrases, layers)
        yield Check(f"{title}, effects on answers of several pieces", _difference(phrase_effects, found), TOLERANCE)
        yield Check(f"{title}, sentence scores", _difference(scores, sentence_scores(language_model, pairs)), TOLERANCE)
        yield from check_routes_on(title, reference, language_model)


def time_model(name: str, model: Any, folder: Path, device: str, size: Size) -> Iterator[str]:
    language_model, embedded = _open_model(folder, device), agreement_sentences(size.embedded)
    few = embedded.take(range(min(64, len(embedded))))
    ours = _seconds(partial(our_vectors, language_model), embedded) / len(embedded)
    plain = _seconds(partial(plain_vectors, model.to(device), language_model), few) / len(few)
    yield _row(f"embedding, {name}", "sentences", plain, ours)
    model.cpu()
    swapped = agreement_sentences(size.swapped)
    plain, ours = (
        _seconds(partial(swap_effects, language_model, runner, layers=language_model.layers), swapped)
        / (len(language_model.layers) * len(POSITIONS))
        for runner in (language_model.plain_runner(), language_model.runner())
    )
    yield _row(f"interventions, {name}", f"cells of {len(swapped)} sentences", plain, ours)
    traced = agreement_sentences(size.traced)
    plain, ours = (
        _seconds(partial(head_effects, each), traced) / len(traced)
        for each in (_without_fast_path(language_model), language_model)
    )
    yield _row(f"routes, {name}", "sentences, with a layer's heads at all words", plain, ours)
    pairs = agreement_pairs(size.swapped)
    plain, ours = (
        _seconds(partial(sentence_scores, each), pairs) / len(pairs)
        for each in (_without_fast_path(language_model), language_model)
    )
    yield _row(f"scoring, {name}", "pairs", plain, ours)


def time_probes(size: Size, device: str) -> str:
    seconds = []
    for group_size in (1, size.runs):
        start = time.perf_counter()
        probe_accuracy(size, device, group_size)
        seconds.append((time.perf_counter() - start) / size.runs)
    return _row("probes", "runs", *seconds)


def _open_model(folder: Path, device: str, device_map: str | None = None) -> LanguageModel:
    return LanguageModel({"kind": "transformers", "model": str(folder), "device_map": device_map}, device)


def _difference(expected: np.ndarray, found: np.ndarray) -> float:
    return float(np.abs(expected - found).max() / np.abs(expected).max())


def _seconds(work: Callable[[Sentences], np.ndarray], sentences: Sentences) -> float:
    """The result is in the main memory, so a GPU has finished."""
    work(sentences.take([0, 1]))  # loads, tries and warms up
    start = time.perf_counter()
    work(sentences)
    return time.perf_counter() - start


def _row(name: str, unit: str, plain: float, ours: float) -> str:
    return f"| {name} | {unit} | {1 / plain:,.1f} | {1 / ours:,.1f} | {plain / ours:.1f} times |"


def report(device: str, tiny: bool, folder: Path) -> None:
    size, is_gpu = TINY if tiny else FULL, choose_device(device).type == "cuda"
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    hardware = torch.cuda.get_device_name() if is_gpu else f"CPU, {torch.get_num_threads()} threads"
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{hardware}; {versions}; float32; {'tiny models' if tiny else 'real sizes'} with random weights.")
    models = {name: save_random_model(name, folder / name, tiny) for name in SHAPES}
    checks = [check for name, model in models.items() for check in check_model(name, model, folder / name, device)]
    gap = abs(probe_accuracy(size, device, size.runs) - probe_accuracy(size, "cpu", 1))
    checks.append(Check("probes, points of accuracy", gap, PROBE_TOLERANCE))
    print("\n## Against the CPU\n\n| result | difference | allowed | passed |\n|---|--:|--:|---|")
    for check in checks:
        print(f"| {check.name} | {check.difference:.1e} | {check.allowed} | {'yes' if check.passed else 'no'} |")
    if failed := [check.name for check in checks if not check.passed]:
        sys.exit(f"The results on {device} differ from the CPU's, so nothing is timed: {'; '.join(failed)}.")
    print("\n## Speed\n\n| work | a second | plain | ours | gain |\n|---|---|--:|--:|--:|", flush=True)
    for name, model in models.items():
        print(*time_model(name, model, folder / name, device, size), sep="\n", flush=True)
    print(time_probes(size, device))
    print("\nPlain is one sentence at a time, whole passes with hooks, and one run at a time in place of a batch.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--tiny", action="store_true", help="narrow models and few sentences: a trial, not a measure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        try:
            report(options.device, options.tiny, Path(temporary))
        except InputError as error:
            sys.exit(str(error))
