"""Figures as the page holds them: inside the file, with their PDF and their data."""

import base64
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

# The entries of `Drawings.for_report`, or a PNG file for each caption.
Figures = Sequence[Mapping[str, Any]] | Mapping[str, str]
DOWNLOADS = {"pdf": ("Save the PDF", "application/pdf"), "data": ("Save the data", "text/tab-separated-values")}
# Screen pixels for each of a PNG's, which has 300 to the inch. Type of 7.5 points then is about as large as a table's.
SCALE = 0.42


class Download(NamedTuple):
    label: str
    type: str
    file: str
    content: str


class Picture(NamedTuple):
    number: int
    name: str
    tasks: list[str]
    caption: str
    png: str
    width: int
    height: int
    downloads: list[Download]


def pictures(figures: Figures, tasks: Sequence[str]) -> list[Picture]:
    """Numbered in the page's order: each under the first of its tasks, and those of no task last."""
    if isinstance(figures, Mapping):
        entries = [{"png": png, "text": caption, "tasks": []} for caption, png in figures.items()]
    else:
        entries = [
            {**entry, "text": Path(entry["caption"]).read_text(encoding="utf-8").strip()}
            | {"tasks": [task for task in tasks if task in entry["tasks"]]}
            for entry in figures
        ]
    entries.sort(key=lambda entry: tasks.index(entry["tasks"][0]) if entry["tasks"] else len(tasks))
    return [_picture(number, entry) for number, entry in enumerate(entries, 1)]


def _picture(number: int, entry: Mapping[str, Any]) -> Picture:
    png, name = Path(entry["png"]).read_bytes(), entry.get("name", "")
    width, height = (round(SCALE * pixels) for pixels in struct.unpack(">II", png[16:24]))
    stem = name.removeprefix("figures/").replace("/", "-")
    downloads = [
        Download(label, kind, stem + Path(entry[key]).suffix, _encoded(Path(entry[key]).read_bytes()))
        for key, (label, kind) in DOWNLOADS.items()
        if key in entry
    ]
    return Picture(number, name, entry["tasks"], entry["text"], _encoded(png), width, height, downloads)


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()
