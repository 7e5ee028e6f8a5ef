"""A digest of a model's weights, by which two members of a series are seen to be the same. Runs on Python 3.10.

A revision does not show that: two commits may hold the same numbers, in files of any format, split in any way.
So the digest is of the model as it is loaded.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neighborprobe.encoders.model_files import folder_files
from neighborprobe.formats.files import file_digest, fingerprint


def weights_digest(encoder: Any, revision: str, seed: int | None, with_head: bool) -> str:
    """A digest of the weights that the study uses.

    `seed` is that of random weights. The output head counts only `with_head`, and if the model has one.
    """
    if not hasattr(encoder, "load_model"):
        # The revision of word vectors or of ELMo is the checksum of their files.
        return fingerprint(revision, seed)
    if tensors := _tensors_in_use(encoder, with_head):
        return _tensors_digest(tensors)
    files = [Path(encoder.folder, name) for name in folder_files(Path(encoder.folder))]
    return fingerprint([file_digest(file) for file in files if file.suffix in (".safetensors", ".bin")], seed)


def _tensors_in_use(encoder: Any, with_head: bool) -> dict[str, Any] | None:
    """The model's tensors by name, or None if this job cannot hold them all in memory."""
    # The checks of other kinds run without transformers.
    from neighborprobe.encoders.pretrained import NoHeadError
    from neighborprobe.encoders.room import NoRoomError

    if not encoder.uses_all_weights:
        return {"table": encoder.table}
    model = None
    if with_head and encoder.random_seed is None:
        head = "causal" if encoder.context == "left" else "masked"
        # There may be no room for the model twice.
        vars(encoder).pop("network", None)
        try:
            # Behavior and interventions always use float32.
            model = encoder.load_model("float32", head)
        except NoHeadError:
            pass
        except NoRoomError:
            return None
    if model is None:
        model = encoder.network.model
    # The pooler comes after the last layer, and is filled with random numbers if the files lack it.
    tensors = {name: tensor for name, tensor in model.state_dict().items() if "pooler" not in name}
    # `device_map` may have left some on the disk.
    return None if any(tensor.is_meta for tensor in tensors.values()) else tensors


def _tensors_digest(tensors: Mapping[str, Any]) -> str:
    import torch

    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {list(tensor.shape)}\n".encode())
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return fingerprint(digest.hexdigest())
