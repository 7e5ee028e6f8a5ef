"""The replication of the authors' release: the config's `replication` section, and where their files lie."""

from pathlib import Path
from typing import Any, Literal

from neighborprobe.config.fields import Count, Index, Name, Precision, Section, Selection
from neighborprobe.errors import InputError

POSITIONS = ("det1", "subject", "verb", "det2", "object")
_FEATURES = {
    "subject": ("number", "gender", "animacy"),
    "object": ("number", "gender", "animacy"),
    "verb": ("tense", "dynamic", "causative"),
}
# Each task's folder, word indices and target.
TASKS = {
    f"{prefix}{target}_{feature}": (f"data/{folder}/{target}_{feature}", indices, target)
    for prefix, folder, indices in (
        ("", "targeted_tasks", (0, 1, 2, 3, 4)),
        ("distance_", "distance", (0, 1, 5, 6, 10)),
    )
    for target, features in _FEATURES.items()
    for feature in features
} | {f"identity_{target}": (f"data/kway/{target}", (0, 1, 2, 3, 4), target) for target in _FEATURES}
RESULT_TABLES = [f"results/acl/{name}.csv" for name in ("base_tasks", "distance_tasks", "word_identity")]
FILES = [f"{folder}/{split}.csv" for folder, _, _ in TASKS.values() for split in ("train", "test")] + RESULT_TABLES


def is_address(release: str) -> bool:
    return release.startswith(("http://", "https://"))


def release_folder(release: str, outdir: str) -> Path:
    """Return the folder with the authors' files. An archive is unpacked under `outdir`."""
    return Path(outdir, "release").expanduser() if is_address(release) else Path(release).expanduser()


def fetched_files(release: str | None, outdir: str) -> list[Path]:
    """Return the inputs that a rule brings, because the release is given by its address."""
    if release is None or not is_address(release):
        return []
    return [release_folder(release, outdir) / name for name in FILES]


def released_datasets(release: str, outdir: str) -> dict[str, dict[str, Any]]:
    """Return an entry of `datasets` for each task that the release has."""
    root = release_folder(release, outdir)
    datasets = {
        task: {split: str(root / folder / f"{split}.csv") for split in ("train", "test")}
        | {"positions": dict(zip(POSITIONS, indices, strict=True)), "target": target}
        # The replication takes the sentences as the paper does: by their accuracy, and with each form as a word.
        | {"real_text": False, "group_forms": False}
        for task, (folder, indices, target) in TASKS.items()
        if is_address(release) or (root / folder).is_dir()
    }
    if not datasets:
        raise InputError(f"Config: release: {root} has no task in the authors' layout, such as data/kway/subject.")
    return datasets


class Protocol(Section):
    """The settings of the authors' code. Each can be switched alone, and the ablation turns them in this order."""

    elmo_layer: Index | None = 1
    """The layer of ELMo: their code takes the first LSTM, and their paper names the second. Null keeps `layers`."""
    special_tokens: bool
    """Whether the tokenizer adds its special tokens."""
    alignment: Literal["offsets", "token_position"]
    """How a word's token is found."""
    schedule: Literal["adaptive", "minibatch", "authors"]
    """How probes are trained."""
    relu_on_logits: bool
    """Whether a ReLU follows the logits."""
    run_filter: Literal["none", "authors"]
    """`authors` drops runs that score 60% or less."""


class Replication(Section):
    as_released: Protocol
    """What the authors' code does. The config's own settings are the corrected protocol."""
    runs: Count
    """Runs as released; the corrected protocol has the top-level `runs`."""
    precision: Precision | None
    """Of the probes that leave our schedule; by default `training.precision`."""
    cells: Literal["all"] | list[tuple[Name, Name, Name]]
    """A list of `[encoder, task, position]` to run as released. The corrected protocol always runs all."""
    ablated_cells: Index
    """How many cells get an ablation: those in which the protocols differ most."""
    own_summaries: Selection[str]
    """Summaries of runs on our own sentences, on which the paper's claims are judged. A later one overrides."""


def variant_name(base: str, changes: dict[str, Any]) -> str:
    """Name a variant after its changes, so that equal settings share their files."""
    return "+".join([base, *(f"{key}-{str(value).lower()}" for key, value in changes.items())])
