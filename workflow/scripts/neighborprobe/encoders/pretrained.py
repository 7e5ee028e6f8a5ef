"""Load a transformers model and its tokenizer, with or without the output head."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch
import transformers

from neighborprobe.errors import InputError

# What a language model's head predicts: a masked word, or the next one.
Head = Literal["masked", "causal"]
HEAD_LOADERS = {"masked": "AutoModelForMaskedLM", "causal": "AutoModelForCausalLM"}


class NoHeadError(InputError):
    """The model has no trained head of the kind that was asked for."""


def first_line(error: Exception) -> str:
    """Another library's error, short enough for one of our messages."""
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__).rstrip(".")


class Pretrained:
    """A local model folder. The weights are loaded on request."""

    def __init__(self, model: str, trust_remote_code: bool = False, random_seed: int | None = None) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.folder, self.trust_remote_code, self.random_seed = model, trust_remote_code, random_seed
        self.config = self._load(transformers.AutoConfig)
        self.tokenizer = self._load(transformers.AutoTokenizer)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise InputError(f"{model} has no tokenizer files. Save the tokenizer into the same folder.")

    @property
    def max_tokens(self) -> int:
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", None) or 0
        # XLNet says -1 for no limit.
        return int(min(self.tokenizer.model_max_length, positions if positions > 0 else 1 << 30))

    def load_model(self, precision: str = "float32", head: Head | None = None) -> Any:
        """The network that gives the hidden states or, with a `head`, the language model around it."""
        if head:
            return self._load_language_model(precision, head)
        is_pair = self.config.is_encoder_decoder or "t5" in self.config.model_type
        has_encoder_class = is_pair and type(self.config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
        loader = transformers.AutoModelForTextEncoding if has_encoder_class else transformers.AutoModel
        model, missing = self._load_weights(loader, precision)
        if missing:
            raise InputError(f"{self.folder} lacks {len(missing)} of its weights, such as {missing[0]}.")
        return model.get_encoder() if is_pair and not has_encoder_class else model

    def _load_language_model(self, precision: str, head: Head) -> Any:
        known = (
            transformers.MODEL_FOR_MASKED_LM_MAPPING if head == "masked" else transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        )
        name = HEAD_LOADERS[head]
        has_class = type(self.config) in known or name in getattr(self.config, "auto_map", {})
        if self.config.is_encoder_decoder or not has_class:
            raise NoHeadError(f"a {self.config.model_type} encoder has no head for {head} language modelling")
        model, missing = self._load_weights(getattr(transformers, name), precision)
        if missing:
            raise NoHeadError(f"the model was saved without its output head: it lacks {missing[0]}")
        return model

    def _load_weights(self, loader: Any, precision: str) -> tuple[Any, list[str]]:
        """The model, and the weights that transformers filled with random numbers because the folder lacks them."""
        dtype = getattr(torch, precision)
        if self.random_seed is not None:
            with torch.random.fork_rng(devices=[]), self._loading():
                torch.manual_seed(self.random_seed)
                return loader.from_config(self.config, dtype=dtype, trust_remote_code=self.trust_remote_code), []
        model, report = self._load(loader, dtype=dtype, output_loading_info=True)
        # The pooler comes after the last layer.
        return model, sorted(key for key in report["missing_keys"] if "pooler" not in key)

    def _load(self, loader: Any, **options: Any) -> Any:
        with self._loading(is_tokenizer=loader is transformers.AutoTokenizer):
            return loader.from_pretrained(self.folder, trust_remote_code=self.trust_remote_code, **options)

    @contextmanager
    def _loading(self, is_tokenizer: bool = False) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each file format and architecture has errors of its own.
            if "trust_remote_code" in str(error):
                raise InputError(
                    f"{self.folder} runs code of its own. If you trust it, set `trust_remote_code: true`."
                ) from error
            if is_tokenizer and isinstance(error, ImportError):
                raise InputError(
                    f"{self.folder} has a tokenizer that needs another package ({first_line(error).split('. ')[0]}). "
                    "Such slow tokenizers give no character offsets to find words by. Use another model."
                ) from error
            raise InputError(f"Cannot load {self.folder}: {first_line(error)}.") from error
