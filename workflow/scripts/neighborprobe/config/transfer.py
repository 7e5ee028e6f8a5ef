"""The pairs of tasks that `analysis.transfer` names."""

from typing import NamedTuple

from neighborprobe.config.experiment import Config
from neighborprobe.config.fields import unknown
from neighborprobe.errors import InputError


class Route(NamedTuple):
    source: str
    target: str
    labels: dict[str, str]  # the source's labels that the target calls otherwise
    positions: list[str]  # those that both have


def routes(config: Config) -> list[Route]:
    found: dict[tuple[str, str], Route] = {}
    for entry in config.analysis.transfer:
        for target in entry.test:
            shared = _shared_positions(config, entry.train, target)
            if (entry.train, target) in found:
                raise InputError(f"Config: analysis.transfer: {entry.train} to {target} is listed twice.")
            found[entry.train, target] = Route(entry.train, target, entry.labels, shared)
    return list(found.values())


def _shared_positions(config: Config, source: str, target: str) -> list[str]:
    for task in (source, target):
        if task not in config.probed_tasks:
            cause = unknown("task", task, config.probed_tasks)
            raise InputError(f"Config: analysis.transfer: both tasks must be listed under `tasks`, but {cause}")
    ours, theirs = config.positions(source), config.positions(target)
    if not (shared := [position for position in theirs if position in ours]):
        raise InputError(
            f"Config: analysis.transfer: {source} has the positions {', '.join(ours)}, and {target} has "
            f"{', '.join(theirs)}. Give the words that correspond one name."
        )
    return shared
