"""Our embedding beside two plain transformers loops and the processor's matrix-product rate."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers

from neighborprobe.encoders.transformer import TransformerEncoder
from neighborprobe.storage.files import read_json
from neighborprobe.storage.sentences import Sentences, read_sentences

# How many of the paper's 21 tasks each stands for.
WEIGHTS = {"subject_gender": 12, "distance_subject_gender": 9}
# GPT shares more prefixes in a larger sample. BERT's rate does not depend on the sample.
OUR_SAMPLE = {"bert": 640, "gpt": 2000}
LOOP_SAMPLE, PADDED_SAMPLE, PADDED_BATCH = 64, 256, 64


def benchmark_embedding(results: Path, device: str) -> pd.DataFrame:
    """Sentences a second for each encoder and task, on all cores, with the model already loaded."""
    rate = _matrix_rate(device)
    rows = []
    for name, size in OUR_SAMPLE.items():
        folder = read_json(results / f"receipts/weights/{name}.json")["paths"]["model"]
        encoder = TransformerEncoder(folder, device=device)
        plain = partial(_plain, transformers.AutoModel.from_pretrained(folder).eval().to(device), encoder.tokenizer)
        matrices = [
            weight for block in encoder.hooked_model.blocks for weight in block.parameters() if weight.ndim == 2
        ]
        for task, weight in WEIGHTS.items():
            sentences = _first(read_sentences(results / f"sentences/{task}.tsv"), size)
            _ours(encoder, _first(sentences, 8)), plain(sentences.texts[:2], 1)  # warms up
            ours_seconds, vectors = _timed(partial(_ours, encoder, sentences))
            loop_seconds, states = _timed(partial(plain, sentences.texts[:LOOP_SAMPLE], 1))
            padded_seconds, _ = _timed(partial(plain, sentences.texts[:PADDED_SAMPLE], PADDED_BATCH))
            # Every word of our lexicon is one token.
            places = sentences.indices + (name == "bert")
            tokens = np.mean([len(ids) for ids in encoder.tokenizer(sentences.texts).input_ids])
            rows.append(
                {
                    "encoder": name,
                    "task": task,
                    "weight": weight,
                    "loop": LOOP_SAMPLE / loop_seconds,
                    "padded": PADDED_SAMPLE / padded_seconds,
                    "ours": len(sentences) / ours_seconds,
                    "limit": rate / (2 * tokens * sum(matrix.numel() for matrix in matrices)),
                    "difference": max(np.abs(each[places[i]] - vectors[i]).max() for i, each in enumerate(states)),
                    "gigaflops": rate / 1e9,
                }
            )
    return pd.DataFrame(rows)


def _first(sentences: Sentences, count: int) -> Sentences:
    return replace(sentences, texts=sentences.texts[:count], indices=sentences.indices[:count])


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def _ours(encoder: TransformerEncoder, sentences: Sentences) -> np.ndarray:
    vectors = np.empty((*sentences.indices.shape, encoder.width), dtype=np.float32)
    for batch in encoder.embed(sentences, [12]):
        vectors[batch.rows] = batch.vectors[12]
    return vectors


@torch.no_grad()
def _plain(model: Any, tokenizer: Any, texts: list[str], batch_size: int) -> list[np.ndarray]:
    states: list[np.ndarray] = []
    for start in range(0, len(texts), batch_size):
        # GPT's tokenizer has no padding token.
        ids = [torch.tensor(each) + 1 for each in tokenizer(texts[start : start + batch_size]).input_ids]
        padded = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True).to(model.device)
        output = model(input_ids=(padded - 1).clamp(min=0), attention_mask=(padded > 0).long())
        states += list(output.last_hidden_state.cpu().numpy())
    return states


def _matrix_rate(device: str) -> float:
    """The best float32 operations a second, by either library, on a product of a feed-forward layer's size."""
    left, right = torch.randn(4096, 768, device=device), torch.randn(768, 3072, device=device)
    out = torch.empty(4096, 3072, device=device)
    products = [partial(torch.mm, left, right, out=out)]
    if device == "cpu" and torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        products.append(partial(torch.ops.mkldnn._linear_pointwise, left, right.T.contiguous(), None, "none", [], ""))
    seconds = min(_timed(partial(_finish, product))[0] for product in products for _ in range(10))
    return 2 * 4096 * 768 * 3072 / seconds


def _finish(product: Callable[[], torch.Tensor]) -> float:
    """Reading a number makes a GPU finish its work."""
    return float(product()[0, 0])


def format_report(table: pd.DataFrame) -> str:
    lines = [
        "| encoder, sentences | one at a time | padded batch | matrix limit | ours "
        "| against one at a time | share of the limit | largest difference |",
        "|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for name, rows in table.groupby("encoder"):
        mix = {key: 1 / np.average(1 / rows[key], weights=rows.weight) for key in ("loop", "padded", "limit", "ours")}
        for row in [*rows.to_dict("records"), mix | {"task": "the paper's mix", "difference": rows.difference.max()}]:
            lines.append(
                f"| {name}, {row['task']} | {row['loop']:.1f} | {row['padded']:.1f} | {row['limit']:.1f} "
                f"| {row['ours']:.1f} | {row['ours'] / row['loop']:.1f} times | {row['ours'] / row['limit']:.0%} "
                f"| {row['difference']:.0e} |"
            )
    note = (
        f"Sentences a second, in float32. The limit is {table.gigaflops.iloc[0]:.0f} GFLOP/s, measured in the same "
        "run, over the operations in the weight matrices for all of a sentence's tokens. Shared prefixes can beat it."
    )
    return "\n".join([*lines, "", note, ""])
