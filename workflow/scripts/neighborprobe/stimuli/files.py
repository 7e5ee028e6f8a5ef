"""Find users' files. A dry run imports this, so it needs no pandas."""

from pathlib import Path

from neighborprobe.errors import InputError


def lexicon_file(folder: str | Path, table: str) -> Path:
    found = [path for suffix in ("tsv", "csv", "txt") if (path := Path(folder, f"{table}.{suffix}")).is_file()]
    if not found:
        raise InputError(f"The lexicon {folder} has no {table}.tsv or {table}.csv. Add it, or set `lexicon`.")
    if len(found) > 1:
        raise InputError(f"The lexicon has both {found[0]} and {found[1]}. Keep one.")
    return found[0]
