"""Load a transformers model and its tokenizer, with or without the output head, on one device or several.

loading_checks.py makes sure that they are those that were published.
"""

import copy
import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import torch
import transformers
from torch import nn

from neighborprobe.encoders.loading_checks import (
    keep_attention_features,
    load_published_tokenizer,
    refuse_unused_weights,
)
from neighborprobe.encoders.memory import Placement
from neighborprobe.errors import InputError

logger = logging.getLogger(__name__)

# What a language model's head predicts: a masked word, or the next one.
Head = Literal["masked", "causal"]
HEAD_LOADERS = {"masked": "AutoModelForMaskedLM", "causal": "AutoModelForCausalLM"}
WEIGHT_FILES = (".safetensors", ".bin")
# With this many times the files' size, a model fits twice even in twice their precision, and nothing is counted.
AMPLE_MEMORY = 4


class NoHeadError(InputError):
    """The model has no trained head of the kind that was asked for."""


def first_line(error: Exception) -> str:
    """Shorten another library's error for one of our messages."""
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__).rstrip(".")


class Pretrained:
    """The config and tokenizer in a local model folder, and its weights on request.

    With a `random_seed`, the weights are drawn at random. A subclass may set the attributes below.
    """

    device = torch.device("cpu")
    device_map: str | None = None
    # False if only the input embeddings are read, so that the rest may stay in the files.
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
            self.tokenizer = load_published_tokenizer(model, trust_remote_code)

    @property
    def max_tokens(self) -> int:
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", None) or 0
        # XLNet says -1 for no limit.
        return int(min(self.tokenizer.model_max_length, positions if positions > 0 else 1 << 30))

    def load_model(self, precision: str = "float32", head: Head | None = None) -> Any:
        """Load the network that gives the hidden states or, with a `head`, the language model around it."""
        self.require_memory(precision, head, self.why_float32)
        if self.device_map:
            with self._loading():
                _keep_blocks_whole(self._without_weights(head), self.folder)
            # The layout goes by the memory that is free.
            gc.collect()
            torch.cuda.empty_cache()
        options = {"dtype": getattr(torch, precision), "trust_remote_code": self.trust_remote_code}
        if self.random_seed is None:
            model = self._with_published_weights(head, options)
        else:
            with torch.random.fork_rng(devices=[]), self._loading():
                torch.manual_seed(self.random_seed)
                model = self._loader(head).from_config(self.config, **options)
                if self.device_map:
                    model = _lay_out(model, self.device_map)
        keep_attention_features(model)
        model = self._part_in_use(model, head)
        if not self.device_map:
            return model.to(self.device)
        if any(weight.device.type != "cuda" for weight in model.parameters()):
            logger.warning(
                f"The GPUs have no room for all of {self.folder}. The rest stays outside them, which is slow."
            )
        return model

    def require_memory(self, precision: str, head: Head | None = None, why_float32: str | None = None) -> None:
        """Raise `ModelTooLargeError` if the weights cannot fit. None of them is read."""
        dtype, is_random = getattr(torch, precision), self.random_seed is not None
        # Weights that need no conversion stay mapped from their files, and take no memory until they are used.
        is_copied = is_random or self.config.dtype not in (None, dtype)
        is_staged = is_random or (is_copied and not self.device_map)
        placement = Placement(self.device, precision, bool(self.device_map), is_staged, why_float32)
        if hasattr(self.config, "quantization_config") or not (is_copied or self.uses_all_weights):
            return
        files = [path for path in Path(self.folder).glob("*") if path.suffix in WEIGHT_FILES and path.is_file()]
        if 0 < AMPLE_MEMORY * sum(path.stat().st_size for path in files) <= placement.capacity:
            return
        # Where memory is short, a network that was loaded before must really be gone.
        gc.collect()
        if (needed := dtype.itemsize * self._count_weights(head)) > placement.capacity:
            raise placement.too_large(self.folder, needed)

    def _count_weights(self, head: Head | None) -> int:
        """Count the weights in use, or return 0 for a model that cannot be built without memory."""
        try:
            return sum(weight.numel() for weight in self._part_in_use(self._without_weights(head), head).parameters())
        except NoHeadError:
            raise
        except Exception as error:  # If it is a real fault, loading will name it.
            logger.info(f"The size of {self.folder} is unknown: {first_line(error)}.")
            return 0

    @property
    def _is_encoder_decoder(self) -> bool:
        return self.config.is_encoder_decoder or "t5" in self.config.model_type

    @property
    def _has_encoder_class(self) -> bool:
        return self._is_encoder_decoder and type(self.config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING

    def _part_in_use(self, model: Any, head: Head | None) -> Any:
        if self._is_encoder_decoder and not head and not self._has_encoder_class:
            return model.get_encoder()
        return model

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
        """Build the model's modules alone, which take no memory."""
        with torch.random.fork_rng(devices=[]), torch.device("meta"):
            return self._loader(head).from_config(copy.deepcopy(self.config), trust_remote_code=self.trust_remote_code)

    def _with_published_weights(self, head: Head | None, options: dict[str, Any]) -> Any:
        """Load the weights, and refuse a model for which transformers made up any or dropped any."""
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
        refuse_unused_weights(model, report["unexpected_keys"], self.folder)
        return model

    @contextmanager
    def _loading(self, is_tokenizer: bool = False) -> Iterator[None]:
        """Turn whatever transformers raises into a message."""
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


# A model on several devices. accelerate's hooks move each block's inputs to it.


def choose_device_map(wanted: str | None, device: torch.device) -> str | None:
    """Return the definition's `device_map`, or None where it can have no effect."""
    if wanted and device.type == "cpu":
        logger.warning("`device_map` has no effect without a GPU: the whole model is in the main memory.")
        return None
    if wanted and not find_spec("accelerate"):
        raise InputError("`device_map` needs the package accelerate. Run `pip install accelerate`, or remove the key.")
    return wanted


def _keep_blocks_whole(model: Any, name: str) -> None:
    """Make sure that the model's class names the modules which must lie on one device.

    A block adds its input to what its parts compute, and no hook moves the terms of that sum. Some classes, such as
    those of GPT and DistilBERT, name nothing. `from_pretrained` takes these names from the class alone.
    """
    named = set(model._no_split_modules or ())
    # XLM has a list for each part of a block, and adds up their outputs itself.
    if not named and sum(isinstance(child, nn.ModuleList) for child in model.base_model.children()) > 1:
        raise InputError(f"{name} has no blocks that could lie on different devices. Remove `device_map`.")
    type(model)._no_split_modules = sorted(named | _whole_modules(model))


def _whole_modules(module: nn.Module) -> set[str]:
    """Return the classes of the blocks, and of the largest modules beside them, such as the embeddings."""
    if isinstance(module, nn.ModuleList):
        return {type(block).__name__ for block in module}
    if not any(isinstance(each, nn.ModuleList) for each in module.modules()):
        return {type(module).__name__}
    return {name for child in module.children() for name in _whole_modules(child)}


def _lay_out(model: Any, device_map: str) -> Any:
    """Lay out a model that is in the main memory, as `from_pretrained` does with one that it reads."""
    import accelerate

    whole = {"no_split_module_classes": list(model._no_split_modules or ())}
    shares = None
    if device_map != "sequential":
        shares = accelerate.utils.get_balanced_memory(model, low_zero=device_map == "balanced_low_0", **whole)
    places = accelerate.infer_auto_device_map(model, shares, **whole)
    return accelerate.dispatch_model(model, places, skip_keys=model._skip_keys_device_placement)


def is_all_on(model: Any, device: torch.device) -> bool:
    own = torch.empty(0, device=device).device  # with its index
    return all(weight.device == own for weight in model.parameters())


def input_device(model: Any) -> torch.device:
    """Return where the inputs go. An offloaded weight claims to be on the meta device, and so may `model.device`."""
    return next((weight.device for weight in model.parameters() if not weight.is_meta), torch.device("cpu"))
