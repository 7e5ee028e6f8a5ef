"""A model whose blocks lie on several devices. accelerate's hooks move each block's inputs to it."""

import logging
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

from neighborprobe.errors import InputError

logger = logging.getLogger(__name__)


def choose_device_map(wish: str | None, device: torch.device) -> str | None:
    if wish and device.type == "cpu":
        logger.warning("`device_map` has no effect without a GPU: the whole model is in the main memory.")
        return None
    if wish and not find_spec("accelerate"):
        raise InputError("`device_map` needs the package accelerate. Run `pip install accelerate`, or remove the key.")
    return wish


def keep_blocks_whole(model: Any, name: str) -> None:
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
    """The classes of the blocks, and of the largest modules beside them, such as the embeddings."""
    if isinstance(module, nn.ModuleList):
        return {type(block).__name__ for block in module}
    if not any(isinstance(each, nn.ModuleList) for each in module.modules()):
        return {type(module).__name__}
    return {name for child in module.children() for name in _whole_modules(child)}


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
