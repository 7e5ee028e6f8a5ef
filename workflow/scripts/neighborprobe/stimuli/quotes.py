"""Whether the quotes in a table enclose its cells, or belong to their text.

Spreadsheets, pandas and R enclose cells. Treebank exports write a sentence's own quotes as they are.
"""

import logging
import re
from pathlib import Path

from neighborprobe.errors import InputError

logger = logging.getLogger(__name__)

SETTING = "Set `quoted: false` if the quotes belong to the text, or `quoted: true` if they only enclose cells."
_ENCLOSED = re.compile(r'"(?:[^"]|"")*"')
_ENCLOSED_CELL = re.compile(rf"(?<![^\t\n]) *{_ENCLOSED.pattern} *(?![^\t\n])")
_BACKSLASHED_CELL = re.compile(r'(?<![^\t])"(?:\\"|[^"\t])*(?<!\\)"(?![^\t])')
_NEVER_QUOTED = re.compile(r"[-+\d.,e]*|NA|TRUE|FALSE")


def doubled_quotes(line: str) -> str:
    """R's write.table puts a backslash before a quote in a cell, where others double it."""
    return _BACKSLASHED_CELL.sub(lambda cell: cell[0].replace('\\"', '""'), line) if '\\"' in line else line


def quotes_enclose_cells(path: str | Path, lines: list[str], first: int, has_header: bool) -> bool:
    """Judge the table that starts in line `first` by which of the two a program could have written."""
    numbered = {number: doubled_quotes(line) for number, line in enumerate(lines[first - 1 :], first) if line.strip()}
    cells = [(n, cell.strip()) for n, line in numbered.items() if '"' in line for cell in line.split("\t")]
    opening = [(number, cell) for number, cell in cells if cell.startswith('"')]
    if not opening or (has_header and opening[0][0] == first) or _encloses_separators(list(numbered.values())):
        return True
    enclosed = [(number, cell[1:-1]) for number, cell in opening if _ENCLOSED.fullmatch(cell)]
    texts = [cell.strip() for line in numbered.values() for cell in line.split("\t")]
    texts = [cell for cell in texts if not _NEVER_QUOTED.fullmatch(cell)]
    if len(numbered) < len(enclosed) == len(texts):
        return True
    # A program that encloses cells leaves no quote bare, and has no reason to put a space inside each of a pair.
    bare = [number for number, cell in cells if '"' in cell and not _ENCLOSED.fullmatch(cell)]
    spaced = [number for number, text in enclosed if text[:1] == text[-1:] == " " and '""' not in text]
    looks_enclosed = len(enclosed) > len(texts) / 2 or any('""' in text for _, text in enclosed)
    if (bare or spaced) and not looks_enclosed:
        # A cell that opens with a quote and does not close leaves no doubt.
        level = logging.INFO if len(enclosed) < len(opening) else logging.WARNING
        logger.log(level, f"{path}, row {opening[0][0]}: quotes are read as part of the text. {SETTING}")
        return False
    if not (bare or spaced) and (looks_enclosed or _encloses_marks([text for _, text in enclosed], texts)):
        return True
    raise InputError(
        f"{path}, row {min(bare or spaced or [opening[0][0]])}: this file's quotes can be read in two ways. {SETTING}"
    )


def refuse_loose_quotes(path: str | Path, lines: list[str], first: int, delimiter: str) -> None:
    """Between commas or semicolons, quotes enclose cells. But a pair that stands apart like two words may be text."""
    numbered = [(number, line) for number, line in enumerate(lines[first - 1 :], first) if line.strip()]
    loose = re.compile(rf'(^|{delimiter}) *" [^"{delimiter}]* "({delimiter}|$)')
    if not all(line.startswith('"') for _, line in numbered):
        for number in (number for number, line in numbered if '" ' in line and loose.search(line)):
            raise InputError(f"{path}, row {number}: this file's quotes can be read in two ways. {SETTING}")


def _encloses_separators(lines: list[str]) -> bool:
    """Whether the rows are equally wide only once quotes hide some tabs or line breaks."""

    def is_even(rows: list[str]) -> bool:
        return len({row.count("\t") for row in rows}) == 1

    return not is_even(lines) and is_even(_ENCLOSED_CELL.sub("", "\n".join(lines)).split("\n"))


def _encloses_marks(enclosed: list[str], texts: list[str]) -> bool:
    """Even between tabs, Excel encloses every cell with a comma or semicolon, and some programs an empty one."""
    marks = {mark for mark in ",;" if not any(mark in text and not text.startswith('"') for text in texts)}
    return all(not text or (marks & set(text) and not text.startswith(" ")) for text in enclosed)
