"""Find the weights that a model's files hold for its network, and that transformers left out of it.

Such a network runs, but it is not the one that was published: it lacks the scales of its FP8 weights, say, or its
biases, an adapter or a block.
"""

import re
from collections.abc import Iterable
from typing import Any

from torch import nn

# Parts of the base model through which no text passes on its way to the hidden states or the predicted word.
OTHER_PARTS = re.compile(r"pooler|mtp|visual|vision|audio|(mm|multi_modal)_projector")
LEFTOVERS = re.compile(
    "|".join(
        [
            # Constants that older releases saved with the weights, and that are now computed.
            r"(^|\.)(position_ids|token_type_ids|inv_freq|causal_mask|masked_bias|_float_tensor)$",
            r"\.(attn|attention)\.bias$",
            r"\.embed_positions\.weights$",
            # Notes of the libraries that trained the model.
            r"\.(version|_extra_state)$",
            # Weights that published files of ELECTRA and DeBERTa hold, though their own configs have no use for them.
            r"^electra\.embeddings_project\.(weight|bias)$",
            r"^deberta\.embeddings\.(position_embeddings\.weight|\w+\._weight)$",
        ]
    )
)


def unused_weights(model: Any, unexpected: Iterable[str]) -> list[str]:
    """Those of the `unexpected` names in the files that belong to the model's network, or to the head that it has."""
    return sorted(name for name in unexpected if _belongs_to(model, name) and not LEFTOVERS.search(name))


def _belongs_to(model: Any, name: str) -> bool:
    # Files that were saved with a head put a prefix, such as "bert.", before the names of the base model.
    inner_name = name.removeprefix(f"{model.base_model_prefix}.")
    part = inner_name.split(".")[0]
    if inner_name != name or part in dict(model.base_model.named_children()):
        return not OTHER_PARTS.match(part)
    # Heads may share a parent, as BERT's `cls.predictions` and `cls.seq_relationship` do. It holds no weights itself.
    owner = _nearest_module(model, name)
    return owner is not model and bool(list(owner.parameters(recurse=False)))


def _nearest_module(model: nn.Module, name: str) -> nn.Module:
    """The innermost of the model's modules that lies on the path which `name` spells."""
    module = model
    for step in name.split("."):
        children = dict(module.named_children())
        if step not in children:
            break
        module = children[step]
    return module
