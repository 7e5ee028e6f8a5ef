"""Our probe trainer beside the plain torch loop and scikit-learn, on the workflow's own embeddings."""

import multiprocessing
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from multiprocessing.pool import Pool
from multiprocessing.synchronize import Barrier
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from tqdm import tqdm

from neighborprobe.encoders.devices import choose_device
from neighborprobe.probe.run_files import RUNS_PER_CHUNK
from neighborprobe.probe.training import ProbeSettings, Trainer
from neighborprobe.scheduling.machine import available_cores
from neighborprobe.storage.embeddings import read_vectors
from neighborprobe.storage.sentences import read_sentences

HIDDEN = 1024
PLAIN_STEPS = 1000
# On a CPU, the plain loop is timed on this many steps where a cheaper equivalent gives its accuracy.
TIMED_STEPS = 30
LAYERS = {"bert": 12, "gpt": 12, "bert_static": 0}


@dataclass(frozen=True)
class Cell:
    encoder: str
    task: str
    position: str
    dense: bool
    weight: int  # how many of the paper's 420 cells (21 tasks, 5 positions, 4 encoders) this one stands for


# BERT stands for ELMo too, and bert_static for GloVe. There are 18 binary tasks and 3 of 30 classes.
CELLS = (
    # BERT and ELMo on binary tasks, off and on the target.
    Cell("bert", "subject_gender", "verb", dense=True, weight=2 * 18 * 4),
    Cell("bert", "verb_causative", "verb", dense=True, weight=2 * 18),
    # GPT on binary tasks, from the verb on.
    Cell("gpt", "verb_causative", "object", dense=True, weight=18 * 3),
    # The same three encoders on identity tasks.
    Cell("bert", "identity_subject", "verb", dense=True, weight=2 * 3 * 5 + 3 * 3),
    # GloVe, and GPT's first two words: on a binary task's target, off it, and on identity tasks.
    Cell("bert_static", "verb_causative", "verb", dense=False, weight=18 + 6),
    Cell("bert_static", "subject_number", "verb", dense=False, weight=18 * 4 + 18 + 12),
    Cell("bert_static", "identity_subject", "verb", dense=False, weight=3 * 5 + 3 * 2),
)
TASKS = sorted({cell.task for cell in CELLS})


@dataclass(frozen=True)
class Data:
    train_vectors: np.ndarray
    train_labels: np.ndarray
    test_vectors: np.ndarray
    test_labels: np.ndarray
    classes: int

    def accuracy(self, predictions: np.ndarray) -> float:
        return 100 * float((predictions == self.test_labels).mean())


def benchmark_probes(results: Path, device: str) -> pd.DataFrame:
    """One row for each of CELLS, with each trainer's seconds a run and its test accuracy in percent.

    Starts worker processes, so the calling script needs a `__main__` guard.
    """
    device = choose_device(device).type
    cores = available_cores()
    torch.set_num_threads(cores)
    workers = cores if device == "cpu" else 1
    rows = []
    with _started_workers(workers, device) as pool:
        for cell in tqdm(CELLS, desc="probe benchmark", unit="cell"):
            data = _load(results, cell)
            row = asdict(cell) | {"device": device, "cores": cores}
            row |= _measure_ours(pool, workers, results, cell, device)
            rows.append(row | _measure_plain(data, cell, device) | _measure_sklearn(data))
    return pd.DataFrame(rows)


def _load(results: Path, cell: Cell) -> Data:
    sentences = read_sentences(results / f"sentences/{cell.task}.tsv")
    store = results / f"embeddings/{cell.encoder}/layer-{LAYERS[cell.encoder]}/{cell.task}.h5"
    vectors = read_vectors(store, cell.position)
    names, labels = np.unique(sentences.column("label"), return_inverse=True)
    train, test = sentences.training_rows(0), sentences.folds == 0
    return Data(vectors[train], labels[train], vectors[test], labels[test], len(names))


@contextmanager
def _started_workers(count: int, device: str) -> Iterator[Pool]:
    """Single-threaded processes, as in the workflow, that are done importing before any clock starts."""
    context = multiprocessing.get_context("spawn")
    ready = context.Barrier(count + 1)
    with context.Pool(count, _start_worker, (ready, device)) as pool:
        ready.wait(timeout=300)
        yield pool


def _start_worker(ready: Barrier, device: str) -> None:
    torch.set_num_threads(1)
    vectors = np.random.default_rng(0).normal(size=(200, 8)).astype(np.float32)
    Trainer(vectors, (vectors[:, 0] > 0).astype(int), 2, ProbeSettings(hidden=[HIDDEN], device=device)).train([0])
    ready.wait()


def _train_ours(data: Data, seeds: range, device: str, schedule: str = "adaptive") -> tuple[float, float]:
    """The mean accuracy and number of steps."""
    settings = ProbeSettings(hidden=[HIDDEN], schedule=schedule, device=device)
    probes = Trainer(data.train_vectors, data.train_labels, data.classes, settings, is_one_of_folds=True).train(seeds)
    return data.accuracy(probes.predict(data.test_vectors)), float(np.mean(probes.steps))


def _run_chunk(results: Path, cell: Cell, seeds: range, device: str) -> tuple[float, float]:
    return _train_ours(_load(results, cell), seeds, device)


def _measure_ours(pool: Pool, workers: int, results: Path, cell: Cell, device: str) -> dict[str, float]:
    size = RUNS_PER_CHUNK[device]
    chunks = [(results, cell, range(i * size, (i + 1) * size), device) for i in range(workers)]
    start = time.perf_counter()
    accuracy, steps = np.mean(pool.starmap(_run_chunk, chunks, chunksize=1), axis=0)
    runs = workers * size
    seconds = (time.perf_counter() - start) / runs
    return {"ours_seconds": seconds, "ours_accuracy": accuracy, "ours_steps": steps, "ours_runs": runs}


def _measure_plain(data: Data, cell: Cell, device: str) -> dict[str, float]:
    is_scaled = device == "cpu" and not cell.dense
    steps = TIMED_STEPS if is_scaled else PLAIN_STEPS
    _plain_loop(data, 2, device)  # warms up
    seconds, accuracy = _plain_loop(data, steps, device)
    if is_scaled:
        accuracy, _ = _train_ours(data, range(1), device, schedule="authors")
    return {"plain_seconds": seconds * PLAIN_STEPS / steps, "plain_accuracy": accuracy, "plain_scaled": is_scaled}


def _plain_loop(data: Data, steps: int, device: str) -> tuple[float, float]:
    """The seconds that the steps took, and the accuracy after them."""
    torch.manual_seed(0)
    vectors = torch.tensor(data.train_vectors, device=device)
    labels = torch.tensor(data.train_labels, device=device)
    model = torch.nn.Sequential(
        torch.nn.Linear(vectors.shape[1], HIDDEN), torch.nn.ReLU(), torch.nn.Linear(HIDDEN, data.classes)
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    start = time.perf_counter()
    for _ in range(steps):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(vectors), labels).backward()
        optimizer.step()
    if device == "cuda":
        torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    predictions = model(torch.tensor(data.test_vectors, device=device)).argmax(1)
    return seconds, data.accuracy(predictions.cpu().numpy())


def _measure_sklearn(data: Data) -> dict[str, float]:
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = MLPClassifier((HIDDEN,), random_state=0).fit(data.train_vectors, data.train_labels)
    accuracy = data.accuracy(model.predict(data.test_vectors))
    return {"sklearn_seconds": time.perf_counter() - start, "sklearn_accuracy": accuracy}


def format_report(table: pd.DataFrame) -> str:
    """The result of `benchmark_probes` as Markdown."""
    cells = [
        "| cell | vectors | weight | plain loop | scikit-learn | ours | our steps |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for row in table.itertuples():
        cells.append(
            f"| {row.encoder}, {row.task}, {row.position} | {'dense' if row.dense else 'repeated'} "
            f"| {row.weight} | {row.plain_seconds:.1f} s{'*' if row.plain_scaled else ''}, "
            f"{row.plain_accuracy:.1f}% | {row.sklearn_seconds:.1f} s, {row.sklearn_accuracy:.1f}% "
            f"| {row.ours_seconds:.3f} s, {row.ours_accuracy:.1f}% | {row.ours_steps:.0f} |"
        )
    summary = [
        "| cells | our seconds a run | speed against the plain loop | against scikit-learn "
        "| accuracy minus the plain loop's: mean | mean absolute | worst |",
        "|---|--:|--:|--:|--:|--:|--:|",
        _summarise("the paper's mix", table),
        _summarise("dense only", table[table.dense]),
    ]
    return "\n\n".join(["\n".join(summary), "\n".join(cells), *_notes(table)]) + "\n"


def format_headline(table: pd.DataFrame) -> str:
    dense = _means(table[table.dense])
    return (
        f"**On contextual vectors a probe trains {dense.plain:.0f} times as fast as a plain torch loop**, and "
        f"{dense.sklearn:.0f} times as fast as scikit-learn.\n"
        f"On average, its accuracy differs from the loop's by {dense.distance:.1f} points."
    )


def _means(table: pd.DataFrame) -> pd.Series:
    """Our seconds, how many times as long each peer takes, and our accuracy less the plain loop's."""
    gaps = table.ours_accuracy - table.plain_accuracy
    columns = table.ours_seconds, table.plain_seconds, table.sklearn_seconds, gaps, gaps.abs()
    ours, plain, sklearn, gap, distance = np.average(columns, axis=1, weights=table.weight)
    figures = {"ours": ours, "plain": plain / ours, "sklearn": sklearn / ours}
    return pd.Series(figures | {"gap": gap, "distance": distance, "worst": gaps.min()})


def _summarise(name: str, table: pd.DataFrame) -> str:
    line = "{ours:.3f} | {plain:.0f} times | {sklearn:.0f} times | {gap:+.1f} | {distance:.1f} | {worst:+.1f}"
    return f"| {name} | {line.format(**_means(table))} |"


def _notes(table: pd.DataFrame) -> Iterator[str]:
    first = table.iloc[0]
    yield (
        f"Seconds a run and test accuracy of a probe with {HIDDEN:,} hidden units, in float32, on "
        f"{first.device} ({first.cores} CPU cores; scikit-learn always uses these). A cell's weight is the "
        "number of the paper's 420 cells that it stands for, and all means are weighted. Our figures are means "
        f"of {first.ours_runs} runs on the first fold, shared out as the workflow does, and include reading, "
        "preparation and prediction. The others' are one run each."
    )
    if table.plain_scaled.any():
        yield (
            f"\\* Timed on {TIMED_STEPS} steps and scaled to {PLAIN_STEPS:,}, since all cost the same. The accuracy "
            "comes from the full schedule on distinct rows with weights, which has the same gradient."
        )
