"""Load the tokenizer that a model's files describe.

transformers takes only the vocabulary from those files. It builds the other steps anew, as the class that
`tokenizer_class` names has them, and so may split a text otherwise than the model saw it in training.
"""

from pathlib import Path
from typing import Any

import sentencepiece
import transformers
from tokenizers import models, pre_tokenizers

from neighborprobe.errors import InputError

# Some tokenizers put a text in lower case, or treat numbers, before their SentencePiece model sees it.
TRIAL_TEXT = "the doctors near the window didn't leave, and nobody knows why."


def load_tokenizer(folder: str, trust_remote_code: bool) -> Any:
    """A tokenizer that gives the tokens of the folder's tokenizer.json or, without one, of its SentencePiece model."""
    rebuilt = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
    if len(rebuilt) <= len(rebuilt.all_special_ids):
        raise InputError(f"{folder} has no tokenizer files. Save the tokenizer into the same folder.")
    if _has_steps_in_python(rebuilt):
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


def _has_steps_in_python(tokenizer: Any) -> bool:
    """No file describes such steps. RoFormer, for one, finds Chinese words with another package."""
    if not getattr(tokenizer, "is_fast", False):
        return True
    return type(tokenizer.backend_tokenizer.pre_tokenizer) is pre_tokenizers.PreTokenizer


def _name_special_tokens(published: Any, rebuilt: Any) -> None:
    """Older folders leave it to the class to say which token is the mask, the unknown one, and so on."""
    for role, token in rebuilt.special_tokens_map.items():
        is_in_vocabulary = isinstance(token, str) and published.backend_tokenizer.token_to_id(token) is not None
        if is_in_vocabulary and role not in published.special_tokens_map:
            setattr(published, role, token)
            if token not in published.get_added_vocab():
                published.add_tokens([token], special_tokens=True)


def _require_one_casing(published: Any, rebuilt: Any, folder: str) -> None:
    """Where the class obeys `do_lower_case` and tokenizer.json says the opposite, either may be the mistake."""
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
    """A plain list of tokens, such as vocab.txt, describes no steps, and so there is nothing to compare with."""
    path = Path(folder, rebuilt.vocab_files_names.get("vocab_file", ""))
    if path.suffix != ".model" or not path.is_file():
        return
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
