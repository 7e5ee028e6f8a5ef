"""The files that a config points to."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from neighborprobe.config import release
from neighborprobe.config.encoders import PINS, EncoderDefinition
from neighborprobe.config.experiment import Config
from neighborprobe.config.loading import read_settings, refuse_repeated_keys
from neighborprobe.encoders.model_files import copy_folder, with_named_files
from neighborprobe.errors import InputError
from neighborprobe.stimuli.files import lexicon_file


def check_config_files(paths: Iterable[str | Path], settings: Mapping[str, Any]) -> None:
    """Snakemake has read `settings` from these files, and passes over an empty file and a repeated key."""
    for path in map(Path, paths):
        if not settings:
            read_settings(path)
        refuse_repeated_keys(path)


def fetched_files(config: Config) -> list[Path]:
    """The inputs that a rule brings."""
    if config.release is None or not release.is_address(config.release):
        return []
    return [release.release_folder(config.release, config.outdir) / name for name in release.FILES]


def task_files(config: Config, task: str) -> list[Path]:
    """The dataset files, treebanks or word lists from which a task's sentences come."""
    if entry := config.treebanks.get(task) or config.datasets.get(task):
        section = "treebanks" if task in config.treebanks else "datasets"
        paths = [Path(path).expanduser() for path in entry.files]
        for path in paths:
            if not path.is_file() and path not in fetched_files(config):
                raise InputError(f"Config: {section}.{task}: there is no file {path.absolute()}")
        return paths
    slots = [slot for template in config.recipe(task).templates.values() for slot in template.slots.values()]
    return sorted({lexicon_file(config.lexicon, slot.table) for slot in slots if slot.table})


def local_weights(definition: EncoderDefinition) -> list[Path]:
    """Those of an encoder's files that are on this machine and in the user's hands."""
    paths = [Path(getattr(definition, key)).expanduser() for key in PINS if hasattr(definition, key)]
    if hub := hub_model(definition):
        paths.append(copy_folder(*hub))
    files = []
    for path in paths:
        if path.is_dir():
            files += [path / name for name in with_named_files(path, (file.name for file in path.iterdir()))]
        else:
            files.append(path)
    return [file for file in files if file.is_file()]


def hub_model(definition: EncoderDefinition) -> tuple[str, str | None] | None:
    """The name and revision of a model that is no folder on this machine."""
    model = getattr(definition, "model", None)
    return (model, getattr(definition, "revision", None)) if model and not Path(model).expanduser().is_dir() else None
