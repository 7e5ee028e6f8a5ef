"""A sheet of an .xlsx workbook as the lines of a CSV file, so that it is read like any table."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import openpyxl

from neighborprobe.errors import InputError
from neighborprobe.stimuli.tables import MAX_MEGABYTES, column_name, find_header

MAX_CELLS = 3_000_000


def sheet_lines(path: str | Path, required: Sequence[str], sheet: str | None) -> list[str]:
    """Of the named sheet; by default of the only one with cells, or else of the only one with the header."""
    values, formulas = _open(path, data_only=True), _open(path, data_only=False)
    offered = [each for each in values.worksheets if sheet is not None or each.sheet_state == "visible"]
    if sheet is not None and not (offered := [s for s in offered if column_name(s.title) == column_name(sheet)]):
        raise InputError(f"{path} has no sheet {sheet!r}. Set `sheet` to one of: {', '.join(values.sheetnames)}.")
    filled = {each.title: lines for each in offered if any(lines := _lines(path, each, formulas[each.title]))}
    if not filled:
        raise InputError(f"{path} is empty.")
    fitting = [title for title, lines in filled.items() if find_header(lines, list(required))] or list(filled)
    if len(fitting) > 1:
        raise InputError(f"{path} has several sheets. Set `sheet` to one of: {', '.join(fitting)}.")
    return filled[fitting[0]]


def _open(path: str | Path, data_only: bool) -> Any:
    try:
        # Given a path, openpyxl would judge by the suffix, which `format` overrides.
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > 2 * MAX_MEGABYTES * 10**6:
                raise InputError(f"{path} unpacks to more than {2 * MAX_MEGABYTES} MB. Save it as CSV.")
            return openpyxl.load_workbook(file, data_only=data_only)
    except InputError:
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged file
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
        raise InputError(
            f"{path} is not an .xlsx workbook, or has a password ({error}). Save it as one, or set `format`."
        ) from None


def _lines(path: str | Path, sheet: Any, formulas: Any) -> list[str]:
    """A line for each row up to the last with any text."""
    # A formatted empty cell may stretch a sheet to its last row or column, and openpyxl's public methods would create
    # every cell up to there. `_cells` has only those that the file holds.
    texts = {place: text for place, cell in sheet._cells.items() if (text := _text(path, cell, formulas)).strip()}
    height, width = max((row for row, _ in texts), default=0), max((column for _, column in texts), default=0)
    # A cell that is merged down a column holds for each of its rows.
    for merged in sheet.merged_cells.ranges:
        if value := texts.get((merged.min_row, merged.min_col)):
            texts |= {(row, merged.min_col): value for row in range(merged.min_row, min(merged.max_row, height) + 1)}
    filled_rows = {row for row, _ in texts}
    if len(filled_rows) * width > MAX_CELLS:
        raise InputError(f"{path}: the sheet {sheet.title!r} has over {MAX_CELLS:,} cells. Save it as CSV.")
    lines = [""] * height
    for row in filled_rows:
        cells = (texts.get((row, column), "") for column in range(1, width + 1))
        lines[row - 1] = ",".join('"' + cell.replace('"', '""') + '"' for cell in cells)
    return lines


def _text(path: str | Path, cell: Any, formulas: Any) -> str:
    value = cell.value
    if value is None:
        if cell.data_type == "n" and formulas.cell(cell.row, cell.column).data_type == "f":
            raise InputError(
                f"{path}, row {cell.row}: the formula in {cell.coordinate} has no saved result. "
                "Open the workbook and save it, or make the cell text."
            )
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    # One space for each character, so that spans still hold.
    return re.sub(r"[\t\r\n]|_x000[9AD]_", " ", str(value))
