"""Where things lie in the authors' repository."""

from pathlib import Path
from typing import Any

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
    """An archive is unpacked under `outdir`."""
    return Path(outdir, "release").expanduser() if is_address(release) else Path(release).expanduser()


def released_datasets(release: str, outdir: str) -> dict[str, dict[str, Any]]:
    """An entry of `datasets` for each task that the release has."""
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
