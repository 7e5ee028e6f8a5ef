"""Checkpoints, sizes or seeds of a model as one definition, and the encoders that it stands for."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import model_validator

from neighborprobe.config.fields import Section, Subset

LABEL = re.compile(r"[\w.+-]+")
# Each key that names weights, and the key that pins them.
PINS = {"model": "revision", "options": "options_sha256", "weights": "weights_sha256", "path": "sha256"}


class Series(Section):
    """Give one of `members`, `revisions` and `checkpoints`."""

    axis: str | None = None
    """What the members differ in, for the figure. By default "training step", "revision" or "member"."""
    members: dict[str, dict[str, Any]] = {}
    """For each member, the keys of the definition that it changes. Its encoder is `NAME@MEMBER`."""
    revisions: Subset[str] = []
    """Branches, tags or commits of `model`. Each is a member."""
    checkpoints: str | None = None
    """A folder whose `checkpoint-N` folders are the members, each named N."""
    keep_weights: bool = True
    """`false` downloads each member in its turn, under `outdir`, and deletes it once it is done with."""

    @model_validator(mode="after")
    def check_members(self) -> "Series":
        if sum(map(bool, (self.members, self.revisions, self.checkpoints))) != 1:
            raise ValueError("give one of `members`, `revisions` and `checkpoints`")
        for label, changes in self.members.items():
            if not LABEL.fullmatch(label):
                raise ValueError(f"the member '{label}' becomes a file name, so use only letters, digits and _ . + -")
            if "series" in changes:
                raise ValueError(f"the member '{label}' cannot be a series itself")
        return self

    def spelled_out(self) -> "Series":
        """The same series, with an `axis` and `members`."""
        members, axis = self.members, "member"
        if self.checkpoints:
            members, axis = _checkpoints(Path(self.checkpoints).expanduser()), "training step"
        elif self.revisions:
            members = {"-".join(LABEL.findall(revision)): {"revision": revision} for revision in self.revisions}
            axis = "training step" if all("step" in revision for revision in self.revisions) else "revision"
            if len(members) < len(self.revisions):
                raise ValueError("two revisions would get one file name. Name them under `members`")
        return Series(axis=self.axis or axis, members=members, keep_weights=self.keep_weights)


def _checkpoints(folder: Path) -> dict[str, dict[str, Any]]:
    named = {path.name.removeprefix("checkpoint-"): path for path in folder.glob("checkpoint-*") if path.is_dir()}
    if not named:
        raise ValueError(f"there is no folder {folder.absolute() / 'checkpoint-*'}")
    # One such as checkpoint-final comes after the numbers.
    labels = sorted(named, key=lambda label: (not label.isdigit(), len(label), label))
    return {label: {"model": str(named[label])} for label in labels}


def member_name(series: str, label: str) -> str:
    return f"{series}@{label}"


def member_definitions(name: str, definition: Mapping[str, Any], series: Series) -> dict[str, dict[str, Any]]:
    """`series` is spelled out. All are plain values, and are checked later like any other definition."""
    shared = {key: value for key, value in definition.items() if key not in ("series", "title")}
    members: dict[str, dict[str, Any]] = {}
    for label, changes in series.members.items():
        # A pin belongs to the weights that it stands beside.
        stale = [pin for source, pin in PINS.items() if source in changes and changes[source] != shared.get(source)]
        own = {key: value for key, value in shared.items() if key not in stale} | changes
        for other, theirs in members.items():
            if own | {"title": None} == theirs | {"title": None}:
                raise ValueError(f"{other} and {member_name(name, label)} are the same model with the same settings")
        title = f"{definition['title']} {label}" if definition.get("title") else None
        members[member_name(name, label)] = {"title": title} | own
    return members
