"""A model whose blocks lie on several devices. accelerate's hooks move each block's inputs to it."""

import logging
from importlib.util import find_spec
from typing import Any

import torch

from neighborprobe.errors import InputError

logger = logging.getLogger(__name__)


def choose_device_map(wish: str | None, device: torch.device) -> str | None:
    if wish and device.type == "cpu":
        logger.warning("`device_map` has no effect without a GPU: the whole model is in the main memory.")
        return None
    if wish and not find_spec("accelerate"):
        raise InputError("`device_map` needs the package accelerate. Run `pip install accelerate`, or remove the key.")
    return wish


def split(model: Any, device_map: str) -> Any:
    """Lay out a model that is in the main memory, as `from_pretrained` does with one that it reads."""
    import accelerate

    whole = {"no_split_module_classes": list(model._no_split_modules or ())}
    shares = None
    if device_map != "sequential":
        shares = accelerate.utils.get_balanced_memory(model, low_zero=device_map == "balanced_low_0", **whole)
    places = accelerate.infer_auto_device_map(model, shares, **whole)
    return accelerate.dispatch_model(model, places, skip_keys=model._skip_keys_device_placement)


def warn_of_offloading(model: Any, name: str) -> None:
    if any(weight.device.type != "cuda" for weight in model.parameters()):
        logger.warning(f"The GPUs have no room for all of {name}. The rest stays outside them, which is slow.")


def is_all_on(model: Any, device: torch.device) -> bool:
    own = torch.empty(0, device=device).device  # with its index
    return all(weight.device == own for weight in model.parameters())


def input_device(model: Any) -> torch.device:
    """A weight that is offloaded claims to be on the meta device, and `model.device` may then say so too."""
    return next((weight.device for weight in model.parameters() if not weight.is_meta), torch.device("cpu"))
