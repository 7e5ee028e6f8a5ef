"""Whether the disk has space for the weights and the stores."""

import logging
import shutil
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from neighborprobe.errors import InputError

logger = logging.getLogger(__name__)


def check_space_for_weights(
    models: Mapping[str, tuple[str, str | None]], temporary: Collection[str], outdir: Path, at_once: int
) -> dict[str, int]:
    """Stop before any download if the hub models do not fit, and return the bytes that each temporary one will take.

    `models` has each encoder's model and revision. The weights of the `temporary` encoders go under `outdir`,
    `at_once` of them at a time. The others stay in the hub's cache.
    """
    # ELMo's environment checks stores too, and has an older client of the hub.
    from neighborprobe.encoders.download import hub_cache, missing_files

    temporary_sizes, kept_files = {}, {}
    with TemporaryDirectory() as empty_cache:
        for name, (model, revision) in models.items():
            if name in temporary:
                temporary_sizes[name] = sum(missing_files(model, revision, Path(empty_cache)).values())
            else:
                kept_files.update(missing_files(model, revision))
    remedy = "Free some space, set HF_HUB_CACHE to another disk, or give a series `keep_weights: false`."
    _require_space(sum(kept_files.values()), hub_cache(), "The weights to download", remedy)
    in_use = _sum_of_largest(temporary_sizes.values(), at_once)
    _require_space(in_use, outdir, "The weights in use at once", "Choose another `outdir`.")
    return temporary_sizes


def check_disk(
    sizes: dict[str, int], outdir: Path, weights: Iterable[int] = (), at_once: int = 1, batch_share: float | None = None
) -> None:
    """Say how much space the stores take, and stop if it is not there.

    `sizes` has the bytes of each encoder's stores, and `weights` those of the temporary models. `at_once` jobs run at
    a time. If stores are not kept, a job holds at most the `batch_share` of its encoder's.
    """
    needed, remedy = sum(sizes.values()), "Choose another `outdir`, or fewer layers, tasks or sentences."
    if batch_share:
        subject, present = "The stores in use at once", 0
        needed = min(needed, int(at_once * batch_share * max(sizes.values(), default=0)))
    else:
        subject = "The stores of all selected tasks"
        present = sum(path.stat().st_size for name in sizes for path in outdir.glob(f"embeddings/{name}/*/*.h5"))
        remedy += " Or set `keep_embeddings: false`."
    if weights_in_use := _sum_of_largest(weights, at_once):
        subject += ", and the weights in use,"
    print(_require_space(needed + weights_in_use, outdir, subject, remedy, present), file=sys.stderr)


def _sum_of_largest(sizes: Iterable[int], count: int) -> int:
    return sum(sorted(sizes)[-count:])


def _require_space(needed: int, folder: Path, subject: str, remedy: str, present: int = 0) -> str:
    """Return a sentence on the space needed and free. Of the `needed` bytes, `present` are already written."""
    free = shutil.disk_usage(next(place for place in (folder, *folder.absolute().parents) if place.exists())).free
    message = f"{subject} take {needed / 1e9:.2f} GB; {folder} has {free / 1e9:.1f} GB free."
    if needed - present > free:
        raise InputError(f"{message} {remedy}")
    logger.info(message)
    return message
