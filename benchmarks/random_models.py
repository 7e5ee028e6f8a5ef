"""Real architectures with random weights, a tokenizer of whole words, and sentences for them. Nothing is downloaded."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from neighborprobe.storage.sentences import Sentences

# The first two are their configs' defaults.
SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    "bert-base": ("bert", {}),
    "gpt2": ("gpt2", {}),
    "pythia-160m": (
        "gpt_neox",
        {
            "vocab_size": 50304,
            "hidden_size": 768,
            "num_hidden_layers": 12,
            "num_attention_heads": 12,
            "intermediate_size": 3072,
        },
    ),
}
TINY = {"vocab_size": 256, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
# With the usual scale, so narrow a model has next to no effects to compare.
TINY_WEIGHTS = {"intermediate_size": 32, "initializer_range": 0.3}
NOUNS = 100
POSITIONS = ["det1", "subject", "near", "det2", "other", "blank"]
WORDS = ["[UNK]", "[MASK]", "the", "near", "here", ".", "is", "are"]
WORDS += [f"noun{n}{ending}" for n in range(NOUNS) for ending in ("", "s")]


def save_random_model(name: str, folder: Path, tiny: bool) -> Any:
    """The language model, on the CPU."""
    model_type, shape = SHAPES[name]
    config = transformers.AutoConfig.for_model(model_type, **(TINY | TINY_WEIGHTS if tiny else shape))
    loader = transformers.AutoModelForMaskedLM if model_type == "bert" else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    model = loader.from_config(config).eval()
    model.save_pretrained(folder)
    backend = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="[UNK]", mask_token="[MASK]")
    tokenizer.save_pretrained(folder)
    return model


def agreement_sentences(count: int, after_is: str = "") -> Sentences:
    """Distinct pairs that differ in the subject's number. Each row's source is its neighbour.

    The singular's answer goes on with the words `after_is`.
    """
    pairs = np.random.default_rng(0).choice(NOUNS * NOUNS, count // 2, replace=False)
    texts = [f"the noun{n // NOUNS}{s} near the noun{n % NOUNS} ___ here ." for n in pairs for s in ("", "s")]
    columns = {
        "label": ["singular", "plural"] * len(pairs),
        "expected": [f"is{after_is}", "are"] * len(pairs),
        "foil": ["are", f"is{after_is}"] * len(pairs),
        "pair": [str(n) for n in pairs.repeat(2)],
    }
    return Sentences(texts, POSITIONS, np.tile(range(len(POSITIONS)), (len(texts), 1)), columns)


def agreement_pairs(count: int) -> Sentences:
    """The same sentences as minimal pairs, with the right verb and with the wrong one."""
    task = agreement_sentences(count)
    good, bad = (
        [text.replace("___", verb) for text, verb in zip(task.texts, task.columns[name], strict=True)]
        for name in ("expected", "foil")
    )
    return Sentences(good, [], task.indices[:, :0], {"sentence_bad": bad})
