"""A digest of an encoder's weights, which shows when two members of a series are one model.

Other kinds of encoder run this without transformers, so what only such a model needs is imported where it is used.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neighborprobe.encoders.base import head_of, is_transformers_model
from neighborprobe.encoders.model_files import folder_files
from neighborprobe.storage.files import file_digest, fingerprint
from neighborprobe.storage.tables import write_rows


def write_members(path: str | Path, digests: Mapping[str, str]) -> None:
    """Write each encoder's `weights_digest`, with a prefix so that no reader takes it for a number."""
    write_rows(path, ["encoder", "weights"], ([name, f"w-{digest}"] for name, digest in digests.items()))


def weights_digest(encoder: Any, revision: str, seed: int | None, with_head: bool) -> str:
    """Return a digest of the weights in use, by which two members of a series are seen to be the same.

    A revision does not show that: two commits may hold the same numbers, in files of any format, split in any way.
    `seed` is that of random weights. The output head counts only `with_head`, and if the model has one.
    """
    if not is_transformers_model(encoder):
        # The revision of word vectors or of ELMo is the checksum of their files.
        return fingerprint(revision, seed)
    import torch

    from neighborprobe.encoders.loading import WEIGHT_FILES

    tensors = _tensors_in_use(encoder, with_head)
    if not tensors:
        files = [Path(encoder.folder, name) for name in folder_files(Path(encoder.folder))]
        return fingerprint([file_digest(file) for file in files if file.suffix in WEIGHT_FILES], seed)
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {list(tensor.shape)}\n".encode())
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return fingerprint(digest.hexdigest())


def _tensors_in_use(encoder: Any, with_head: bool) -> dict[str, Any] | None:
    """Return the model's tensors by name, or None if this job cannot hold them all in memory."""
    from neighborprobe.encoders.loading import NoHeadError
    from neighborprobe.encoders.memory import ModelTooLargeError

    if not encoder.uses_all_weights:
        return {"table": encoder.table}
    model = None
    if with_head and encoder.random_seed is None:
        head = head_of(encoder)
        # The model may not fit in memory twice.
        encoder.unload()
        try:
            # Behavior and interventions always use float32.
            model = encoder.load_model("float32", head)
        except NoHeadError:
            pass
        except ModelTooLargeError:
            return None
    if model is None:
        model = encoder.hooked_model.model
    # The pooler comes after the last layer, and is filled with random numbers if the files lack it.
    tensors = {name: tensor for name, tensor in model.state_dict().items() if "pooler" not in name}
    # `device_map` may have left some on the disk.
    return None if any(tensor.is_meta for tensor in tensors.values()) else tensors
