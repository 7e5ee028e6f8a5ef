"""Which of a transformers model's files decide its numbers. The rules import this, so it needs no hub client."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from neighborprobe.errors import InputError
from neighborprobe.storage.files import cache_folder, read_json

# Config, tokenizer and model code.
SUPPORT_FILES = ("*.json", "*.txt", "*.model", "*.spm", "*.codes", "*.tiktoken", "*.py")
# In order of preference: the file that transformers opens, and the shards that it names.
WEIGHT_FORMATS = (
    ("model.safetensors",),
    ("model.safetensors.index.json", "model*-of-*.safetensors"),
    ("pytorch_model.bin",),
    ("pytorch_model.bin.index.json", "pytorch_model*-of-*.bin"),
)
# Where peft is installed, transformers adds these to the model.
ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")


def model_files(names: Iterable[str], model: str) -> list[str]:
    """Return those of a model's files that transformers needs, with the weights in one format."""
    names = sorted(name for name in names if "/" not in name)
    weights = next((patterns for patterns in WEIGHT_FORMATS if patterns[0] in names), None)
    if weights is None or "config.json" not in names:
        raise InputError(
            f"{model} is not a transformers model: it needs config.json, and weights in "
            "model.safetensors or pytorch_model.bin, as `save_pretrained` writes them."
        )
    return [
        name
        for name in names
        if any(fnmatch(name, pattern) for pattern in weights)
        or (any(fnmatch(name, pattern) for pattern in SUPPORT_FILES) and not name.endswith(".index.json"))
    ]


def copy_folder(model: str, revision: str | None) -> Path:
    """Return where a user without a network puts a copy of a hub model."""
    return cache_folder() / "models" / model.replace("/", "--") / (revision or "main")


def folder_files(folder: Path) -> list[str]:
    """Return the files of a model's folder that loading can read, by their paths within it."""
    present = {path.name for path in folder.iterdir() if path.is_file()}
    return with_named_files(folder, [*model_files(present, str(folder)), *present.intersection(ADAPTER_FILES)])


def with_named_files(folder: Path, files: Iterable[str]) -> list[str]:
    """Return these files of a model's folder and those that they name, which may lie in a subfolder.

    The rest of a subfolder does not count: it may hold anything, such as other checkpoints.
    """
    names = list(files)
    # The list grows as it is read: a config may name an index, which names its shards.
    for name in names:
        if name.endswith(("config.json", ".index.json")):
            names += sorted({file for file in _named_files(folder / name) if (folder / file).is_file()} - set(names))
    return sorted(names)


def _named_files(path: Path) -> Iterator[str]:
    """Yield the shards of an index, and the weights, tokenizers and code that a config points to."""
    try:
        content: dict[str, Any] = dict(read_json(path))
    except (OSError, ValueError, TypeError):  # Loading the model will say what is wrong with the file.
        return
    yield from content.get("weight_map", {}).values()
    yield from content.get("fast_tokenizer_files", [])
    if weights := content.get("transformers_weights"):
        yield weights
    if "auto_map" in content:
        # The model's own code may import any other beside it.
        yield from (file.relative_to(path.parent).as_posix() for file in path.parent.rglob("*.py"))
