"""Check the lexicon against an encoder before anything is embedded."""

import csv
import logging
from pathlib import Path

from neighborprobe.encoders import Encoder
from neighborprobe.errors import InputError
from neighborprobe.files import whole_file

logger = logging.getLogger(__name__)


def check_vocabulary(name: str, encoder: Encoder, forms_table: str | Path, record: str | Path) -> None:
    """Copy the table of forms to `record`, with the number of `pieces` that each takes."""
    with open(forms_table, encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, delimiter="\t")
    counts = encoder.count_pieces([form for _, _, form in rows]) if rows else []
    if unknown := [row for row, count in zip(rows, counts, strict=True) if count == 0]:
        table, line, form = unknown[0]
        more = f", nor for {len(unknown) - 1} more, such as '{unknown[-1][2]}'" if len(unknown) > 1 else ""
        raise InputError(
            f"{table}, row {line}: {name} has no vector for '{form}'{more}. "
            f"Correct the word or empty its cell, or take {name} out of `encoders`."
        )
    if split := [form for (_, _, form), count in zip(rows, counts, strict=True) if count > 1]:
        logger.warning(
            f"{name} splits {len(split)} of the lexicon's {len(rows)} forms, such as '{split[0]}'. "
            f"Their pieces are pooled; {record} lists them."
        )
    with whole_file(record) as partial, open(partial, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow([*header, "pieces"])
        writer.writerows([*row, count] for row, count in zip(rows, counts, strict=True))
