"""A seal records what a job wrote and for which settings, so that a later run can tell a damaged or outdated file."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from neighborprobe.formats.files import check_format, file_digest, read_json, write_json

FORMAT_VERSION = 1
FOLDER = "receipts/seals"


class Seal(NamedTuple):
    path: Path
    file: Path
    script: str  # empty if the seal itself is damaged
    wildcards: dict[str, str]
    settings: str | None  # a digest; None for a file that carries its own fingerprint
    sha256: str

    @property
    def job(self) -> str:
        return job_name(self.script, self.wildcards)

    @property
    def is_unbroken(self) -> bool:
        return self.file.is_file() and file_digest(self.file) == self.sha256


def job_name(script: str, wildcards: dict[str, str]) -> str:
    return " ".join([script, *(f"{name}={value}" for name, value in sorted(wildcards.items()))])


def write_seals(files: Iterable[str], seal: dict[str, Any]) -> None:
    """`seal` comes from `Provenance.seal`. A folder is temporary, and would be missed once it has gone."""
    for file in filter(os.path.isfile, files):
        record = {key: seal[key] for key in ("script", "wildcards", "settings")} | {"sha256": file_digest(file)}
        path = Path(seal["outdir"], FOLDER, f"{Path(file).relative_to(seal['outdir'])}.seal")
        write_json(path, {"format_version": FORMAT_VERSION, **record})


def read_seals(outdir: Path) -> Iterator[Seal]:
    for path in sorted((outdir / FOLDER).rglob("*.seal")):
        file = outdir / path.relative_to(outdir / FOLDER).with_suffix("")
        try:
            record = read_json(path)
            check_format(path, record.pop("format_version"), FORMAT_VERSION)
            seal = Seal(path, file, **record)
        except FileNotFoundError:
            # A run that is going on in this folder has just set the file aside.
            continue
        except (ValueError, TypeError, KeyError, AttributeError):
            seal = Seal(path, file, script="", wildcards={}, settings="unknown", sha256="")
        yield seal
