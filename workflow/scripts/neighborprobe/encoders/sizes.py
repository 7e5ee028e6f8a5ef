"""How much disk an encoder's stores will take, and whether its model will fit in the memory of later jobs.

Other kinds of encoder run this without transformers, so what only such a model needs is imported where it is used.
"""

import copy
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from neighborprobe.encoders.base import (
    Encoder,
    head_of,
    is_transformers_model,
    select_layers,
    width_of,
)
from neighborprobe.encoders.devices import is_on_one_machine
from neighborprobe.storage.sentences import Sentences

logger = logging.getLogger(__name__)

FLOAT32_BYTES = 4


def store_sizes(
    encoder: Encoder,
    layers: Mapping[str, list[int] | str],
    generated_words: int,
    context_free: Mapping[str, tuple[Sequence[str], int]],
    datasets: list[Sentences],
) -> dict[str, int]:
    """Return the bytes of the stores under each name that this encoder's vectors have in the study.

    `layers` has the wanted layers of the names that serve all tasks: the `datasets`, and generated ones with
    `generated_words` probed words. `context_free` has the tasks and the generated words of each context-free baseline.
    """
    sizes = {}
    all_words = generated_words + sum(sentences.indices.size for sentences in datasets)
    for name, wanted in layers.items():
        sizes[name] = store_bytes(encoder, select_layers(encoder, wanted, name), all_words)
    for name, (tasks, words) in context_free.items():
        words += sum(sentences.indices.size for sentences in datasets if Path(sentences.source).stem in tasks)
        sizes[name] = FLOAT32_BYTES * encoder.width * words
    return sizes


def store_bytes(encoder: Encoder, layers: list[int], probed_words: int) -> int:
    return FLOAT32_BYTES * probed_words * sum(width_of(encoder, layer) for layer in layers)


def check_later_memory(encoder: Any, device: str, with_head: bool, has_static_baseline: bool) -> None:
    """Stop if the model will not fit in the later jobs that load it in float32.

    Those score behavior (`with_head`), or read the input embeddings for a baseline. On a cluster this only warns,
    because they may get another machine or more memory.
    """
    if not is_transformers_model(encoder):
        return
    import torch

    from neighborprobe.encoders.loading import NoHeadError
    from neighborprobe.encoders.memory import ALWAYS_FLOAT32, FOR_ONE_TABLE, ModelTooLargeError

    try:
        if has_static_baseline:
            static = copy.copy(encoder)
            static.device, static.device_map, static.uses_all_weights = torch.device("cpu"), None, False
            static.require_memory("float32", None, FOR_ONE_TABLE)
        # A login node lacks the GPU that will count.
        if with_head and encoder.random_seed is None and (device != "cuda" or encoder.device.type == "cuda"):
            # Which head it has is known only once it is loaded.
            encoder.require_memory("float32", None, ALWAYS_FLOAT32)
            with suppress(NoHeadError):
                encoder.require_memory("float32", head_of(encoder), ALWAYS_FLOAT32)
    except ModelTooLargeError as error:
        if is_on_one_machine():
            raise
        logger.warning(f"Unless later jobs get more memory than the checks, {error}")
