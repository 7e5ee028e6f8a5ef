"""Vectors from our encoders, and the same from a model's own hidden states."""

from functools import lru_cache

import numpy as np
import torch
import transformers

from neighborprobe.encoders.base import width_of
from neighborprobe.storage.sentences import Sentences

TEXTS = [
    "The lawyer questioned the judge.",
    "The lawyer questioned the xylophonists.",
    "The warlocks begrudged the lawyer, who left.",
    "The lawyer found the judge.",
    "The lawyer questioned the judge.",
]


def table(texts):
    return Sentences(texts, ["det1", "subject", "verb", "det2", "object"], np.tile(np.arange(5), (len(texts), 1)), {})


def embed(encoder, texts, layers):
    vectors = {layer: np.full((len(texts), 5, width_of(encoder, layer)), np.nan) for layer in layers}
    for batch in encoder.embed(table(texts), layers):
        for layer in layers:
            vectors[layer][batch.rows] = batch.vectors[layer]
    return vectors


def word_ends(tokenizer, text):
    """Where the first word's tokens start, and those of five words end. Counted, so owing nothing to offsets."""
    start = int(tokenizer(text).input_ids[0] in tokenizer.all_special_ids)
    return [start + len(tokenizer.tokenize(" ".join(text.split()[:n]).rstrip(".,"))) for n in range(6)]


def expected(path, texts, layer, pool=lambda pieces: pieces[-1], loader=transformers.AutoModel):
    tokenizer, model = load(path, loader)
    rows = []
    for text in texts:
        ids = tokenizer(text, return_tensors="pt").input_ids
        with torch.no_grad():
            states = model(input_ids=ids, output_hidden_states=True).hidden_states[layer][0].numpy()
        ends = word_ends(tokenizer, text)
        rows.append([pool(states[ends[i] : ends[i + 1]]) for i in range(5)])
    return np.array(rows)


@lru_cache(2)
def load(path, loader):
    return transformers.AutoTokenizer.from_pretrained(path), loader.from_pretrained(path, dtype=torch.float32).eval()
