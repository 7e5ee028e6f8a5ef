"""Each family's real tokenizer and architecture, against the model's own hidden states.

The weights are narrow random ones. With REAL_WEIGHTS=1 they are the published ones, a download of 3 GB.
"""

import os

import numpy as np
import pytest
import torch
import transformers

from hidden_states import TEXTS, embed, expected, table
from neighborprobe.encoders.alignment import Aligner
from neighborprobe.encoders.download import fetch_model
from neighborprobe.encoders.transformer import TransformerEncoder

pytestmark = pytest.mark.slow

# For each model: the words that reach a vector.
MODELS = {
    "FacebookAI/roberta-base": "both",
    "FacebookAI/xlm-roberta-base": "both",
    "google-bert/bert-base-multilingual-cased": "both",
    "answerdotai/ModernBERT-base": "both",
    "google-t5/t5-small": "both",
    "distilbert/distilgpt2": "left",
    "HuggingFaceTB/SmolLM2-135M": "left",
}


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    name = request.param
    loader = transformers.AutoModelForTextEncoding if "t5" in name else transformers.AutoModel
    if os.environ.get("REAL_WEIGHTS"):
        folder = fetch_model(name, None)[0]
    else:
        folder = tmp_path_factory.mktemp("model")
        config = transformers.AutoConfig.from_pretrained(name, hidden_size=72, intermediate_size=32, head_dim=8)
        torch.manual_seed(0)
        # Saved as SmolLM2 is. It must still be computed in float32.
        loader.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    return name, TransformerEncoder(str(folder), device="cpu"), loader


def test_first_middle_and_last_layers_with_words_of_several_pieces(model):
    name, encoder, loader = model
    assert encoder.count_pieces(["xylophonists"])[0] > 1 and encoder.context == MODELS[name]
    depth = encoder.layers[-1]
    for layers in ([0, depth // 2], [depth - 1, depth]):
        for layer, vectors in embed(encoder, TEXTS, layers).items():
            states = expected(encoder.folder, TEXTS, layer, loader=loader)
            assert (np.abs(vectors - states).max(axis=-1) <= 1e-4 * np.abs(states).max(axis=-1)).all()


def test_the_tokens_are_those_of_the_natural_sentence(model):
    """Words keep their leading space, and nothing is padded or added twice."""
    encoder = model[1]
    tokenized = encoder.aligner.tokenize(table(TEXTS))
    assert [list(each.ids) for each in tokenized] == [encoder.tokenizer(text).input_ids for text in TEXTS]


def test_the_first_piece_is_never_a_bare_space(model):
    tokenizer = model[1].tokenizer
    for each in Aligner(tokenizer, pooling="first").tokenize(table(["The xylophonists saw the Übungen."])):
        assert all(tokenizer.decode(each.ids[first]).strip() for (first,) in each.places)
