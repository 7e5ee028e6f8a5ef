"""CausalGym's files (Arora, Jurafsky and Potts 2024). A dry run reads them, so this needs no pandas."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from neighborprobe.errors import InputError
from neighborprobe.formats.layout import Layout
from neighborprobe.formats.text import text_lines

_KEYS = {"base": list, "src": list} | dict.fromkeys(("base_type", "src_type", "base_label", "src_label"), str)


class Side(NamedTuple):
    regions: tuple[str, ...]
    label: str
    expected: str


class Example(NamedTuple):
    place: str  # file and row, for messages
    base: Side
    source: Side


def read_examples(path: str, where: Mapping[str, Sequence[str]], encoding: str = "utf-8") -> list[Example]:
    """The rows that meet `where`, which must be of one task."""
    try:
        status = Path(path).stat()
        rows = dict(enumerate(_read_json(path, encoding, (status.st_ino, status.st_size, status.st_mtime_ns)), 1))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    for key, allowed in where.items():
        present = sorted({str(row[key]) for row in rows.values() if key in row})
        if missing := [value for value in allowed if value not in present]:
            known = f"Choose from: {', '.join(present[:30])}" if present else "No row has that key"
            raise InputError(f"{path}: `where` asks for the {key} {missing[0]!r}, which is not there. {known}.")
        rows = {number: row for number, row in rows.items() if key in row and str(row[key]) in allowed}
    if len(tasks := sorted({str(row.get("task")) for row in rows.values()})) > 1:
        raise InputError(f"{path} holds {len(tasks)} tasks. Choose one, as in `where: {{task: {tasks[0]}}}`.")
    return [_parse(f"{path}, row {number}", row) for number, row in rows.items()]


@lru_cache(maxsize=4)
def _read_json(path: str, encoding: str, version: tuple[int, ...]) -> list[dict[str, Any]]:
    """The config asks for a task's positions many times. `version` tells a changed file from the one at hand."""
    with open(path, "rb") as file:
        text = "".join(text_lines(file, path, encoding, unit="line"))
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). Give a file as CausalGym publishes it.") from None
    if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{path} is not a list of rows with the keys {', '.join(_KEYS)}, as CausalGym's files are.")
    return rows


def _parse(place: str, row: dict[str, Any]) -> Example:
    for key, kind in _KEYS.items():
        value = row.get(key)
        if not isinstance(value, kind) or not all(isinstance(part, str) for part in value):
            raise InputError(f"{place}: {key!r} must be {'text' if kind is str else 'a list of regions'}. Correct it.")
        if not "".join(row[key]).strip():
            raise InputError(f"{place}: {key!r} is empty. Fill it in or delete the row.")
    base, source = (Side(tuple(row[side]), row[f"{side}_type"], row[f"{side}_label"]) for side in ("base", "src"))
    if base.regions == source.regions:
        raise InputError(f"{place}: 'base' and 'src' are the same sentence. Correct one or delete the row.")
    return Example(place, base, source)


def find_layout(examples: Sequence[Example], given: Layout) -> Layout:
    """What the config leaves open: all regions are probed, and the first that differs within pairs is the target."""
    count = len(examples[0].base.regions)
    differing: set[int] = set()
    for place, base, source in examples:
        if not len(base.regions) == len(source.regions) == count:
            raise InputError(
                f"{place}: 'base' has {len(base.regions)} regions and 'src' {len(source.regions)}, but "
                f'{examples[0].place} has {count}. Give all the same number, with "" for an empty region.'
            )
        differing.update(i for i in range(count) if base.regions[i] != source.regions[i])
    positions = given.positions or {f"region{i}": i for i in range(count)}
    for name, region in positions.items():
        if region not in range(count):
            raise InputError(f"{examples[0].place}: position {name!r} must be a region from 0 to {count - 1}.")
    for name in filter(None, [given.target, *given.reveals_label]):
        if name not in positions:
            raise InputError(
                f"{examples[0].place}: there is no position {name!r}. Choose from: {', '.join(positions)}."
            )
    if unnamed := differing - set(positions.values()):
        raise InputError(f"{examples[0].place}: region {min(unnamed)} differs within pairs. List it in `positions`.")
    telling = [name for region in sorted(differing) for name in positions if positions[name] == region]
    target = given.target or telling[0]
    return Layout(positions, target, [name for name in dict.fromkeys(telling + given.reveals_label) if name != target])
