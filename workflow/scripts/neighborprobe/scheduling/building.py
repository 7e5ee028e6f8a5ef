"""Build each environment once, however many runs start together. Imports only the standard library."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from neighborprobe.errors import InputError
from neighborprobe.formats.files import fingerprint


def build_once(prefix: Path, recipe: str, build: Callable[[Path], None]) -> None:
    """Have `build` fill `prefix`, unless it has already done so there, to the end, for this recipe."""
    # Environments hold their own absolute path, so they cannot be built aside and renamed, nor moved.
    stamp, wanted = prefix / ".complete", fingerprint(recipe, str(prefix))

    def is_complete() -> bool:
        # A venv's Python is a link, which dangles once the Python that made it is gone.
        python = prefix / "bin/python"
        return stamp.exists() and stamp.read_text() == wanted and (python.exists() or not python.is_symlink())

    if is_complete():
        return
    with _turn_to_build(prefix, prefix.with_name(f"{prefix.name}.lock")):
        if is_complete():
            return
        # A folder of this name, such as venv, may be the user's.
        claim = prefix.with_name(f"{prefix.name}.by-neighborprobe")
        is_ours = claim.exists() or (stamp.is_file() and re.fullmatch("[0-9a-f]{16}", stamp.read_text()))
        if prefix.is_symlink() or (prefix.exists() and not is_ours):
            raise InputError(
                f"{prefix} was not made by neighborprobe, and stands where it would install. Move it away, or choose "
                "other folders with NEIGHBORPROBE_TOOLS and NEIGHBORPROBE_CACHE."
            )
        claim.touch()
        stamp.unlink(missing_ok=True)
        if prefix.exists():
            shutil.rmtree(prefix)
        build(prefix)
        stamp.write_text(wanted)
        claim.unlink()


@cache
def take_turns_building() -> None:
    """Make this Snakemake wait while another builds environments, instead of deleting a half-built one as broken.

    Snakemake has no setting for this, and no handler runs before it builds, so this wraps one of its methods.
    """
    from snakemake.deployment.conda import Env
    from snakemake.exceptions import WorkflowError

    create = Env.create

    def create_in_turn(environment: Any, dryrun: bool = False) -> Any:
        prefix = Path(environment.address)
        is_built = prefix.exists() and prefix.with_suffix(".env_setup_done").exists()
        if dryrun or is_built or environment.is_containerized:
            return create(environment, dryrun)
        try:
            # One lock serves all environments, because conda unpacks their packages into one cache.
            with _turn_to_build(prefix.parent, prefix.parent / ".lock"):
                return create(environment, dryrun)
        except InputError as error:
            raise WorkflowError(str(error)) from None

    Env.create = create_in_turn


@contextmanager
def _turn_to_build(folder: Path, lock_file: Path) -> Iterator[None]:
    import fcntl  # Windows has none, and must get as far as the message that refuses it.

    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        with open(lock_file, "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"Waiting for another run to finish setting up {folder} ...", file=sys.stderr)
                fcntl.flock(lock, fcntl.LOCK_EX)
            # Installers inherit the lock, so one that outlives a killed run still holds off the next.
            os.set_inheritable(lock.fileno(), True)
            yield
    except OSError as error:
        raise InputError(
            f"Cannot set up {folder}: {error}. NEIGHBORPROBE_TOOLS and NEIGHBORPROBE_CACHE choose other folders."
        ) from error
