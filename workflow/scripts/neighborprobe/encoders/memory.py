"""The most memory that a process can have. Swap does not count: each pass reads all weights."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

PROCESS = Path("/proc/self")
# By the type of file system: version 1 of cgroups, and version 2.
LIMIT_FILES = {"cgroup": "memory.limit_in_bytes", "cgroup2": "memory.max"}


class Memory(NamedTuple):
    size: float  # in bytes; infinite if it is unknown
    is_allowance: bool  # of a cluster's job or a container, on a machine that has more


def main_memory() -> Memory:
    machine = allowed = float("inf")
    with suppress(AttributeError, ValueError, OSError):
        if (pages := os.sysconf("SC_PHYS_PAGES")) > 0:
            machine = pages * os.sysconf("SC_PAGE_SIZE")
    with suppress(ValueError, OSError):
        allowed = min(_cgroup_limits(), default=allowed)
    return Memory(min(machine, allowed), allowed < machine)


def _cgroup_limits() -> Iterator[int]:
    """Of the process's own group and those above it: Slurm limits the job, and puts the process in a group below."""
    groups = {}
    for line in (PROCESS / "cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in (PROCESS / "mountinfo").read_text().splitlines():
        mount, _, system = line.partition(" - ")
        # A container sees only its own part of the tree, which starts at `root`.
        (root, folder), kind = mount.split()[3:5], system.partition(" ")[0]
        if kind in groups and groups[kind].is_relative_to(root) and ".." not in groups[kind].parts:
            own = groups[kind].relative_to(root)
            for group in (own, *own.parents):
                # A group may lack the file, or say "max".
                with suppress(ValueError, OSError):
                    yield int(Path(folder, group, LIMIT_FILES[kind]).read_text())
