"""Small tokenizers of the three common kinds, and small random models around them. Nothing is downloaded."""

import string
from functools import cache

import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

WORDS = "The the a old man saw it dog ran off cat sat on me owl owls sleep here near lawyer judge is are who left"
LETTERS = string.ascii_letters + string.digits + string.punctuation + "éüß日本"


@cache
def _backend(kind):
    if kind == "wordpiece":
        specials = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
        pieces = dict.fromkeys([*specials, *WORDS.lower().split(), *LETTERS, *(f"##{each}" for each in LETTERS)])
        backend = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}, unk_token="[UNK]"))
        backend.normalizer, backend.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
        backend.decoder = decoders.WordPiece()
    elif kind == "bytes":
        backend = Tokenizer(models.BPE())
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(special_tokens=["<|endoftext|>"], initial_alphabet=alphabet, show_progress=False)
        backend.train_from_iterator([WORDS], trainer)
    else:
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *(f"▁{word}" for word in WORDS.split()), *LETTERS]
        backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
        backend.normalizer = normalizers.Sequence(
            [normalizers.Nmt(), normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")]
        )
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        backend.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 2)])
    return backend


SPECIAL_TOKENS = {
    "wordpiece": {f"{name}_token": f"[{name.upper()}]" for name in ("cls", "pad", "sep", "unk", "mask")},
    "bytes": dict.fromkeys(["bos_token", "eos_token", "unk_token"], "<|endoftext|>"),
    "sentencepiece": {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"},
}


def tokenizer(kind, **options):
    """Like BERT's (wordpiece), GPT-2's (bytes) or T5's (sentencepiece)."""
    return transformers.PreTrainedTokenizerFast(tokenizer_object=_backend(kind), **SPECIAL_TOKENS[kind] | options)


SMALL = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "initializer_range": 0.3}


def save_model(folder, model_type, kind, loader=transformers.AutoModel, shape=SMALL, **options):
    """Save a random model with a tokenizer of `kind`, and return the model."""
    own = tokenizer(kind)
    config = transformers.AutoConfig.for_model(model_type, **{"vocab_size": len(own), **shape, **options})
    torch.manual_seed(0)
    model = loader.from_config(config).eval()
    model.save_pretrained(folder)
    own.save_pretrained(folder)
    return model
