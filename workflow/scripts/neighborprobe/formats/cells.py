"""The cells of the tables that we write, none of which a spreadsheet takes for a formula. Needs no pandas."""

import csv
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from neighborprobe.formats.files import whole_file

# Apostrophes before a formula count too, so that the one that we add can always be told from the user's.
_FORMULA = re.compile(r"'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_HARMLESS = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]")


def guarded(text: str) -> str:
    """Text that starts like a formula gets an apostrophe before it. A number or a lone sign does not."""
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and guarded(cell[1:]) == cell else cell


def write_rows(path: str | Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a tab-separated table, whole or not at all."""
    with whole_file(path) as partial, open(partial, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerows([guarded(str(cell)) for cell in row] for row in chain([header], rows))


def read_rows(path: str | Path) -> list[list[str]]:
    """The header and the rows of any table of the workflow, with each text as it was given."""
    with open(path, encoding="utf-8", newline="") as file:
        return [list(map(unguarded, row)) for row in csv.reader(file, delimiter="\t")]
