"""Load a transformers model and its tokenizer, with or without the output head."""

import copy
import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
import transformers

from neighborprobe.encoders.attention import keep_attention_features
from neighborprobe.encoders.room import Placement
from neighborprobe.encoders.splitting import keep_blocks_whole, split, warn_of_offloading
from neighborprobe.encoders.tokenizer_files import load_tokenizer
from neighborprobe.encoders.unused_weights import unused_weights
from neighborprobe.errors import InputError

logger = logging.getLogger(__name__)

# What a language model's head predicts: a masked word, or the next one.
Head = Literal["masked", "causal"]
HEAD_LOADERS = {"masked": "AutoModelForMaskedLM", "causal": "AutoModelForCausalLM"}
WEIGHT_FILES = (".safetensors", ".bin")
# With this many times the files' size, a model fits twice even in twice their precision, and nothing is counted.
AMPLE = 4


class NoHeadError(InputError):
    """The model has no trained head of the kind that was asked for."""


def first_line(error: Exception) -> str:
    """Another library's error, short enough for one of our messages."""
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__).rstrip(".")


class Pretrained:
    """A local model folder. The weights are loaded on request."""

    device = torch.device("cpu")
    device_map: str | None = None
    uses_all_weights = True
    # For messages: why the definition's `precision` does not count, if it does not.
    why_float32: str | None = None

    def __init__(self, model: str, trust_remote_code: bool = False, random_seed: int | None = None) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.folder, self.trust_remote_code, self.random_seed = model, trust_remote_code, random_seed
        with self._loading():
            self.config = transformers.AutoConfig.from_pretrained(model, trust_remote_code=trust_remote_code)
        with self._loading(is_tokenizer=True):
            self.tokenizer = load_tokenizer(model, trust_remote_code)

    @property
    def max_tokens(self) -> int:
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", None) or 0
        # XLNet says -1 for no limit.
        return int(min(self.tokenizer.model_max_length, positions if positions > 0 else 1 << 30))

    def load_model(self, precision: str = "float32", head: Head | None = None) -> Any:
        """The network that gives the hidden states or, with a `head`, the language model around it, on its devices."""
        self.require_room(precision, head, self.why_float32)
        if self.device_map:
            with self._loading():
                keep_blocks_whole(self._without_weights(head), self.folder)
            # The layout goes by the memory that is free.
            gc.collect()
            torch.cuda.empty_cache()
        options = {"dtype": getattr(torch, precision), "trust_remote_code": self.trust_remote_code}
        if self.random_seed is None:
            model = self._with_published_weights(head, options)
        else:
            model = self._with_random_weights(head, options, self.random_seed)
        keep_attention_features(model)
        model = self._part_in_use(model, head)
        if not self.device_map:
            return model.to(self.device)
        warn_of_offloading(model, self.folder)
        return model

    def require_room(self, precision: str, head: Head | None = None, why_float32: str | None = None) -> None:
        """Raise `NoRoomError` if the weights cannot fit. None of them is read."""
        dtype, is_random = getattr(torch, precision), self.random_seed is not None
        # Weights that need no conversion stay mapped from their files, and take no memory until they are used.
        is_copied = is_random or self.config.dtype not in (None, dtype)
        is_staged = is_random or (is_copied and not self.device_map)
        placement = Placement(self.device, precision, bool(self.device_map), is_staged, why_float32)
        if hasattr(self.config, "quantization_config") or not (is_copied or self.uses_all_weights):
            return
        files = [path for path in Path(self.folder).glob("*") if path.suffix in WEIGHT_FILES and path.is_file()]
        if 0 < AMPLE * sum(path.stat().st_size for path in files) <= placement.room:
            return
        # Where room is short, a network that was loaded before must really be gone.
        gc.collect()
        if (needed := dtype.itemsize * self._count_weights(head)) > placement.room:
            raise placement.refusal(self.folder, needed)

    def _count_weights(self, head: Head | None) -> int:
        """0 for a model that cannot be built without memory."""
        try:
            return sum(weight.numel() for weight in self._part_in_use(self._without_weights(head), head).parameters())
        except NoHeadError:
            raise
        except Exception as error:  # If it is a real fault, loading will name it.
            logger.info(f"The size of {self.folder} is unknown: {first_line(error)}.")
            return 0

    @property
    def _is_pair(self) -> bool:
        return self.config.is_encoder_decoder or "t5" in self.config.model_type

    @property
    def _has_encoder_class(self) -> bool:
        return self._is_pair and type(self.config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING

    def _part_in_use(self, model: Any, head: Head | None) -> Any:
        return model.get_encoder() if not head and self._is_pair and not self._has_encoder_class else model

    def _loader(self, head: Head | None) -> Any:
        if not head:
            return transformers.AutoModelForTextEncoding if self._has_encoder_class else transformers.AutoModel
        known = (
            transformers.MODEL_FOR_MASKED_LM_MAPPING if head == "masked" else transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        )
        name = HEAD_LOADERS[head]
        has_class = type(self.config) in known or name in getattr(self.config, "auto_map", {})
        if self.config.is_encoder_decoder or not has_class:
            raise NoHeadError(f"a {self.config.model_type} encoder has no head for {head} language modelling")
        return getattr(transformers, name)

    def _without_weights(self, head: Head | None) -> Any:
        """The model's modules alone, which take no memory."""
        with torch.random.fork_rng(devices=[]), torch.device("meta"):
            return self._loader(head).from_config(copy.deepcopy(self.config), trust_remote_code=self.trust_remote_code)

    def _with_random_weights(self, head: Head | None, options: dict[str, Any], seed: int) -> Any:
        with torch.random.fork_rng(devices=[]), self._loading():
            torch.manual_seed(seed)
            model = self._loader(head).from_config(self.config, **options)
            return split(model, self.device_map) if self.device_map else model

    def _with_published_weights(self, head: Head | None, options: dict[str, Any]) -> Any:
        """transformers makes up the weights that the files lack, and drops those that it has no place for."""
        with self._loading():
            model, report = self._loader(head).from_pretrained(
                self.folder, device_map=self.device_map, output_loading_info=True, **options
            )
        # The pooler comes after the last layer.
        missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
        if missing and head:
            raise NoHeadError(f"the model was saved without its output head: it lacks {missing[0]}")
        if missing:
            raise InputError(f"{self.folder} lacks {len(missing)} of its weights, such as {missing[0]}.")
        if unused := unused_weights(model, report["unexpected_keys"]):
            raise InputError(
                f"{self.folder} has {len(unused)} weights that transformers' {type(model).__name__} does not take, "
                f"such as {unused[0]}. Without them it is another model. Use a copy that is not quantized and has its "
                "adapters merged, with the config.json that belongs to its weights."
            )
        return model

    @contextmanager
    def _loading(self, is_tokenizer: bool = False) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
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
