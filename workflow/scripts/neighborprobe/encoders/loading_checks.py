"""Make sure that a tokenizer and weights are loaded as they were published, and refuse those that cannot be.

Left to itself, transformers may silently build another model:
- Tokenizer: it takes only the vocabulary from the files. It builds the other steps anew, as the class that
  `tokenizer_class` names has them, and so may split a text otherwise than the model saw it in training.
- Weights: it drops those that it has no place for, such as the scales of FP8 weights, an adapter or a block.
- Attention: its default drops features that PyTorch's fused attention lacks.
"""

import inspect
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import transformers
from tokenizers import models, pre_tokenizers
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from neighborprobe.errors import InputError

# Some tokenizers put a text in lower case, or treat numbers, before their SentencePiece model sees it.
TRIAL_TEXT = "the doctors near the window didn't leave, and nobody knows why."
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


# The tokenizer as it was published


def load_published_tokenizer(folder: str, trust_remote_code: bool) -> Any:
    """Load a tokenizer that gives the tokens of the folder's tokenizer.json or else of its SentencePiece model."""
    rebuilt = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
    if len(rebuilt) <= len(rebuilt.all_special_ids):
        raise InputError(f"{folder} has no tokenizer files. Save the tokenizer into the same folder.")
    # Some have steps in Python, which no file describes, such as RoFormer's search for Chinese words.
    is_fast = getattr(rebuilt, "is_fast", False)
    if not is_fast or type(rebuilt.backend_tokenizer.pre_tokenizer) is pre_tokenizers.PreTokenizer:
        return rebuilt
    if not Path(folder, "tokenizer.json").is_file():
        _require_sentencepiece_tokens(rebuilt, folder)
        return rebuilt

    # This class has no steps of its own.
    published = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    _require_one_casing(published, rebuilt, folder)
    _name_special_tokens(published, rebuilt)
    backend = published.backend_tokenizer
    if isinstance(backend.model, models.BPE):
        # A file that was saved during training may still skip merges at random.
        backend.model.dropout = None
    if backend.decoder is None:
        backend.decoder = rebuilt.backend_tokenizer.decoder
    if hasattr(rebuilt, "src_lang"):
        # A translation model's special tokens name the language, which tokenizer_config.json chooses.
        backend.post_processor = rebuilt.backend_tokenizer.post_processor
    return published


def _name_special_tokens(published: Any, rebuilt: Any) -> None:
    """Say which token is the mask, the unknown one, and so on, which older folders leave to the class."""
    for role, token in rebuilt.special_tokens_map.items():
        is_in_vocabulary = isinstance(token, str) and published.backend_tokenizer.token_to_id(token) is not None
        if is_in_vocabulary and role not in published.special_tokens_map:
            setattr(published, role, token)
            if token not in published.get_added_vocab():
                published.add_tokens([token], special_tokens=True)


def _require_one_casing(published: Any, rebuilt: Any, folder: str) -> None:
    """Refuse a folder whose `do_lower_case` contradicts its tokenizer.json, since either may be the mistake."""
    stated = published.init_kwargs.get("do_lower_case")
    if stated == _lowers_case(rebuilt) and stated != _lowers_case(published):
        raise InputError(
            f"{folder} contradicts itself: tokenizer_config.json has `do_lower_case: {str(stated).lower()}`, and "
            "tokenizer.json does the opposite. In a copy of the folder, correct the file that is wrong."
        )


def _lowers_case(tokenizer: Any) -> bool:
    normalizer = tokenizer.backend_tokenizer.normalizer
    return normalizer is not None and "A" not in normalizer.normalize_str("A")


def _require_sentencepiece_tokens(rebuilt: Any, folder: str) -> None:
    """Compare the tokenizer with its SentencePiece model, if it has one. A plain vocab.txt describes no steps."""
    path = Path(folder, rebuilt.vocab_files_names.get("vocab_file", ""))
    if path.suffix != ".model" or not path.is_file():
        return
    import sentencepiece

    try:
        own = sentencepiece.SentencePieceProcessor(model_file=str(path))
    except RuntimeError:  # tiktoken's lists of tokens have the same suffix.
        return
    expected = [own.id_to_piece(piece) for piece in own.encode(TRIAL_TEXT) if piece != own.unk_id()]
    ids = rebuilt.encode(TRIAL_TEXT, add_special_tokens=False)
    found = rebuilt.convert_ids_to_tokens([piece for piece in ids if piece != rebuilt.unk_token_id])
    if found != expected:
        raise InputError(
            f"{folder} has no tokenizer.json, and transformers' {type(rebuilt).__name__} does not give the tokens of "
            f"its {path.name}: '{' '.join(found)}' in place of '{' '.join(expected)}'. "
            "Use a copy of the model that has a tokenizer.json."
        )


# The weights and the attention as they were published


def refuse_unused_weights(model: Any, unexpected_keys: Iterable[str], folder: str) -> None:
    """Refuse a model for which transformers dropped weights that take part in what it computes."""
    unexpected = (key for key in unexpected_keys if not LEFTOVERS.search(key))
    if unused := sorted(key for key in unexpected if _belongs_to(model, key)):
        raise InputError(
            f"{folder} has {len(unused)} weights that transformers' {type(model).__name__} does not take, "
            f"such as {unused[0]}. Without them it is another model. Use a copy that is not quantized and has its "
            "adapters merged, with the config.json that belongs to its weights."
        )


def _belongs_to(model: Any, name: str) -> bool:
    """Return whether a weight in the files is part of the model's network or of its head."""
    # Files that were saved with a head put a prefix, such as "bert.", before the names of the base model.
    inner_name = name.removeprefix(f"{model.base_model_prefix}.")
    part = inner_name.split(".")[0]
    if inner_name != name or part in dict(model.base_model.named_children()):
        return not OTHER_PARTS.match(part)
    # Heads may share a parent, as BERT's `cls.predictions` and `cls.seq_relationship` do. It holds no weights itself.
    owner = model
    for step in name.split("."):
        children = dict(owner.named_children())
        if step not in children:
            break
        owner = children[step]
    return owner is not model and bool(list(owner.parameters(recurse=False)))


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
