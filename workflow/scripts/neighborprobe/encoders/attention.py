"""Choose an attention that computes all that the architecture defines."""

import inspect
from typing import Any

from transformers.integrations.sdpa_attention import sdpa_attention_forward


def keep_attention_features(model: Any) -> None:
    """Switch to the architecture's own ("eager") attention if it takes an argument that the default one does not.

    The default, PyTorch's fused attention, drops such an argument silently, as it does Gemma 2's cap on the logits.
    Other models keep the default, since eager is not always right: Falcon's adds the ALiBi bias twice.
    """
    known = set(inspect.signature(sdpa_attention_forward).parameters)
    for module_class in {type(module) for module in model.modules()}:
        eager = getattr(inspect.getmodule(module_class), "eager_attention_forward", None)
        if eager and set(inspect.signature(eager).parameters) - known:
            model.set_attn_implementation("eager")
            return
