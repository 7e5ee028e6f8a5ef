"""Find out during the checks whether later jobs, which load a model in float32, have room. Runs on Python 3.10."""

import copy
import logging
from contextlib import suppress
from typing import Any

from neighborprobe.encoders.seats import is_on_one_machine

logger = logging.getLogger(__name__)
ALWAYS_FLOAT32 = "which behavior and interventions always use"
FOR_ONE_TABLE = "the whole model is loaded for its input embeddings"


def check_room_ahead(encoder: Any, device: str, is_examined: bool, has_static_baseline: bool) -> None:
    """Only warns on a cluster, where those jobs may get another machine or more memory than this one."""
    if not hasattr(encoder, "require_room"):
        return
    # The checks of other kinds run without these libraries.
    import torch

    from neighborprobe.encoders.pretrained import NoHeadError
    from neighborprobe.encoders.room import NoRoomError

    try:
        if has_static_baseline:
            static = copy.copy(encoder)
            static.device, static.device_map, static.uses_all_weights = torch.device("cpu"), None, False
            static.require_room("float32", None, FOR_ONE_TABLE)
        # A login node lacks the GPU that will count.
        if is_examined and encoder.random_seed is None and (device != "cuda" or encoder.device.type == "cuda"):
            # Which head it has is known only once it is loaded.
            encoder.require_room("float32", None, ALWAYS_FLOAT32)
            with suppress(NoHeadError):
                encoder.require_room("float32", "causal" if encoder.context == "left" else "masked", ALWAYS_FLOAT32)
    except NoRoomError as error:
        if is_on_one_machine():
            raise
        logger.warning(f"Unless later jobs get more memory than the checks, {error}")
