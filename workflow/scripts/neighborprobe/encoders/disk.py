"""Whether the disk has room for the weights and the stores."""

import logging
import shutil
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from neighborprobe.errors import InputError

logger = logging.getLogger(__name__)


def check_room_for_weights(
    models: Mapping[str, tuple[str, str | None]], dropped: Collection[str], outdir: Path, at_once: int
) -> dict[str, int]:
    """Before any is downloaded. Returns the bytes to come of the `dropped`, which go under `outdir` in their turn."""
    # ELMo's environment checks stores too, and has an older client.
    from neighborprobe.encoders.downloads import hub_cache, missing_files

    with TemporaryDirectory() as scratch:
        files = {
            name: missing_files(*model, Path(scratch) if name in dropped else None) for name, model in models.items()
        }
    passing = {name: sum(files[name].values()) for name in dropped}
    kept = {blob: size for name, own in files.items() if name not in dropped for blob, size in own.items()}
    remedy = "Free some space, set HF_HUB_CACHE to another disk, or give a series `keep_weights: false`."
    _require(sum(kept.values()), hub_cache(), "The weights to download take", remedy)
    _require(_largest(passing.values(), at_once), outdir, "The weights in use at once take", "Choose another `outdir`.")
    return passing


def check_disk(
    sizes: dict[str, int], outdir: Path, weights: Iterable[int] = (), at_once: int = 1, batch_share: float | None = None
) -> None:
    """Say how much room the encoders' stores take, with the `weights` that come and go, and stop if it is not there.

    If stores are not kept, a job holds at most the `batch_share` of its encoder's.
    """
    stored = sum(path.stat().st_size for name in sizes for path in outdir.glob(f"embeddings/{name}/*/*.h5"))
    needed, subject = sum(sizes.values()), "The stores of all selected tasks"
    if batch_share:
        needed, stored = min(needed, int(at_once * batch_share * max(sizes.values(), default=0))), 0
        subject = "The stores in use at once"
    if passing := _largest(weights, at_once):
        subject += ", and the weights in use,"
    remedy = "Choose another `outdir`, or fewer layers, tasks or sentences."
    remedy += " Or set `keep_embeddings: false`." * (not batch_share)
    print(_require(needed + passing, outdir, f"{subject} take", remedy, stored), file=sys.stderr)


def _largest(sizes: Iterable[int], count: int) -> int:
    return sum(sorted(sizes)[-count:])


def _require(needed: int, folder: Path, subject: str, remedy: str, present: int = 0) -> str:
    free = shutil.disk_usage(next(place for place in (folder, *folder.absolute().parents) if place.exists())).free
    message = f"{subject} {needed / 1e9:.2f} GB; {folder} has {free / 1e9:.1f} GB free."
    if needed - present > free:
        raise InputError(f"{message} {remedy}")
    logger.info(message)
    return message
