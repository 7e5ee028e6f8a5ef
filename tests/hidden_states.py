"""Vectors from our encoders, and the same from a model's own hidden states."""

from functools import lru_cache

import numpy as np
import torch
import transformers

from neighborprobe.formats.sentences import Sentences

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
    vectors = {layer: np.full((len(texts), 5, encoder.width), np.nan) for layer in layers}
    for batch in encoder.embed(table(texts), layers):
        for layer in layers:
            vectors[layer][batch.rows] = batch.vectors[layer]
    return vectors


def expected(path, texts, layer, pool=lambda pieces: pieces[-1], loader=transformers.AutoModel):
    """Finds pieces by counting the tokens of each longer prefix, which owes nothing to offsets."""
    tokenizer, model = load(path, loader)
    rows = []
    for text in texts:
        ids = tokenizer(text, return_tensors="pt").input_ids
        with torch.no_grad():
            states = model(input_ids=ids, output_hidden_states=True).hidden_states[layer][0].numpy()
        start = int(ids[0, 0].item() in tokenizer.all_special_ids)
        ends = [start + len(tokenizer.tokenize(" ".join(text.split()[:n]).rstrip(".,"))) for n in range(6)]
        rows.append([pool(states[ends[i] : ends[i + 1]]) for i in range(5)])
    return np.array(rows)


@lru_cache(2)
def load(path, loader):
    return transformers.AutoTokenizer.from_pretrained(path), loader.from_pretrained(path, dtype=torch.float32).eval()
