"""What the rules need of the Snakemake that reads them. This imports only the standard library."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from neighborprobe.errors import InputError
from neighborprobe.scheduling.jobs import DISK_IS_FULL, is_disk_full

# rules/supervise.smk uses parts of Snakemake that another major version may change.
SUPPORTED_MAJOR = "9"


def check_snakemake(version: str) -> None:
    remedy = "Or use ./run, which installs what it needs."
    if version.partition(".")[0] != SUPPORTED_MAJOR:
        raise InputError(f"neighborprobe needs Snakemake {SUPPORTED_MAJOR}, and this is {version}. Change it. {remedy}")
    if not find_spec("pydantic"):
        command = f"{sys.executable} -m pip install 'pydantic>=2.7'"
        raise InputError(f"Snakemake {version} came without pydantic, which checks the config: {command}\n{remedy}")


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with the message alone. Snakemake would wrap any exception in a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"ERROR: {DISK_IS_FULL if is_disk_full(error) else error}", file=sys.stderr, flush=True)
        os._exit(1)
