"""A dataset with one JSON object a line, as a table. A dry run imports this, so it needs no pandas."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neighborprobe.errors import InputError
from neighborprobe.stimuli.spelling import cleaned
from neighborprobe.stimuli.tables import MAX_COLUMNS, column_name, read_lines, tabulate

if TYPE_CHECKING:
    import pandas as pd


class _Pairs(list[tuple[str, Any]]):
    """An object's keys and values. A dict would keep only the last of two equal keys."""


def read_json_lines(path: str | Path, required: Sequence[str], sentence: str, encoding: str) -> "pd.DataFrame":
    """Like `read_table`. A key that a line lacks is an empty cell, and the `sentence` may be a list of words."""
    records = {number: _record(path, number, line, sentence) for number, line in _filled_lines(path, encoding)}
    header = list(dict.fromkeys(key for record in records.values() for key in record if key))
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has more than the limit of {MAX_COLUMNS:,} keys. Remove some.")
    if missing := [name for name in required if name not in header]:
        raise InputError(
            f"{path}: no row has the key {', '.join(map(repr, missing))}. The keys are "
            f"{', '.join(map(repr, header[:20]))}. Say which is meant, as in `sentence: text`."
        )
    rows = {number: [record.get(key, "") for key in header] for number, record in records.items()}
    table = tabulate(path, header, rows, ",")
    table.attrs["has_header"] = True
    return table


def first_keys(path: str | Path, encoding: str) -> list[str]:
    return [key for number, line in _filled_lines(path, encoding)[:1] for key in _record(path, number, line, "")]


def _filled_lines(path: str | Path, encoding: str) -> list[tuple[int, str]]:
    return [(number, line) for number, line in enumerate(read_lines(path, encoding), 1) if line.strip()]


def _record(path: str | Path, number: int, line: str, sentence: str) -> dict[str, str]:
    place, remedy = f"{path}, row {number}", "Write each row as one JSON object, on a line of its own."
    try:
        pairs = json.loads(line, object_pairs_hook=_Pairs, parse_constant=lambda name: None if name == "NaN" else name)
        if not isinstance(pairs, _Pairs):
            raise InputError(f"{place}: this is not an object in braces. {remedy}")
        record: dict[str, str] = {}
        for key, value in pairs:
            if (name := column_name(key)) in record:
                raise InputError(f"{place}: the key {name!r} occurs twice, letter case aside. Keep or rename one.")
            record[name] = cleaned(_sentence(place, value) if name == sentence else _cell(value))
            if len(record[name]) > csv.field_size_limit():
                raise InputError(f"{place}: {name!r} is over the limit of {csv.field_size_limit():,} characters.")
            (name + record[name]).encode()
        return record
    except UnicodeEncodeError:
        raise InputError(f"{place}: an escape such as \\ud83d is only half of a character. Remove it.") from None
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else "too large"
        raise InputError(f"{place}: this is not valid JSON ({cause}). {remedy}") from None


def _sentence(place: str, value: Any) -> str:
    if not isinstance(value, list):
        return _cell(value)
    if not all(isinstance(word, str) and len(cleaned(word).split()) == 1 for word in value):
        raise InputError(f"{place}: the sentence is neither text nor a list of words without spaces. Give it as text.")
    return " ".join(value)


def _cell(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(_plain(value), ensure_ascii=False)


def _plain(value: Any) -> Any:
    if isinstance(value, _Pairs):
        return {key: _plain(each) for key, each in value}
    if isinstance(value, float) and value.is_integer():
        return int(value)  # pandas writes 3 as 3.0 in a column that has gaps
    return list(map(_plain, value)) if isinstance(value, list) else value
