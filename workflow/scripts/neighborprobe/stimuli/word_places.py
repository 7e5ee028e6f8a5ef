"""Where a dataset's row has its probed words: by a fixed index, or by an index or a span in one of its cells."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import pandas as pd

from neighborprobe.errors import InputError
from neighborprobe.formats.layout import Layout
from neighborprobe.formats.sentences import Span, word_index
from neighborprobe.stimuli.columns import underscored
from neighborprobe.stimuli.spans import looks_like_spans, parse_span
from neighborprobe.stimuli.spelling import as_written
from neighborprobe.stimuli.tables import column_name

logger = logging.getLogger(__name__)

NO_VALUE = ("", "NA")


class Places(NamedTuple):
    """Of the positions that the row has."""

    indices: dict[str, int]  # from 0, and not yet known to lie within the sentence
    spans: dict[str, Span]


class Locator:
    """`indexing` has the columns that `positions` names, and `table` the file's others."""

    def __init__(self, layout: Layout, index_from: int, table: pd.DataFrame, indexing: pd.DataFrame) -> None:
        self.optional, self.index_from = layout.optional, index_from
        self.sources = {name: column_name(i) if isinstance(i, str) else i for name, i in layout.positions.items()}
        self.span_columns: dict[str, str] = {}
        self._doubts: list[str] = []
        spelt = {underscored(column): column for column in table}
        for name, source in list(self.sources.items()):
            beside = spelt.get(underscored(column_name(f"{name}_span")))
            if isinstance(source, str) and looks_like_spans(indexing[source]):
                self.span_columns[name] = str(self.sources.pop(name))
            elif beside and looks_like_spans(table[beside]):
                self.span_columns[name] = beside

    def locate(self, place: str, sentence: str, cells: Mapping[str, str], clean: Callable[[str], str]) -> Places:
        """`sentence` is the cell as it was read, and `clean` gives the text that is probed."""
        found, text = Places({}, {}), clean(sentence)
        count = len(text.split())
        for name, source in self.sources.items():
            if isinstance(source, int):
                index = count + source if source < 0 else source - self.index_from
                if source < -count and name not in self.optional:
                    raise InputError(f"{place}: position {name!r} is word {source}, but {text[:80]!r} has {count}.")
                if name not in self.optional or 0 <= index < count:
                    found.indices[name] = index
            elif name not in self.optional or cells[source] not in NO_VALUE:
                found.indices[name] = self._parse_index(place, source, cells[source]) - self.index_from
        if (written := as_written(sentence)) != sentence:
            self._doubts += _counted_otherwise(place, written, found.indices, self.sources, clean)[:1]
        for name, column in self.span_columns.items():
            if name in self.optional and cells[column] in NO_VALUE:
                continue
            span = found.spans[name] = parse_span(place, column, cells[column], as_written(sentence), clean)
            first, last = word_index(text, (span[0], span[0] + 1)), word_index(text, span)
            if not first <= found.indices.get(name, last) <= last:
                raise InputError(
                    f"{place}: position {name!r} is word {found.indices[name] + self.index_from}, but its {column} "
                    f"holds {text[slice(*span)][:40]!r}, word {last + self.index_from}. Correct one, or `index_from`."
                )
            found.indices[name] = last
        return found

    def warn_of_doubts(self) -> None:
        if self._doubts:
            logger.warning(f"{self._doubts[0]} Check the index in {len(self._doubts):,} such rows.")

    def _parse_index(self, place: str, column: str, cell: str) -> int:
        # Spreadsheets write 3 as 3.0, 3.00 or 3,00. With three zeros it might be three thousand.
        if match := re.fullmatch(r"(\d{1,9})([.,]00?)?", cell):
            return int(match[1])
        # numpy.savetxt writes 12 as 1.200e+01, but 1E+01 may have been rounded.
        match = re.fullmatch(r"(\d)(?:\.(\d+))?[eE]\+?0?(\d)", cell)
        if match and len(match[2] or "") >= int(match[3]) and float(match[0]).is_integer():
            return int(float(match[0]))
        lacking = cell in (*NO_VALUE, "-1")
        raise InputError(
            f"{place}: column {column!r} has {cell[:40]!r}. "
            f"Give the word's index, a whole number counted from {self.index_from}."
            + " If the row has no such word, leave the cell empty and list the position under `optional`."
            * lacking
        )

    def check_within(self, place: str, indices: Mapping[str, int], sentence: str) -> None:
        count, first = len(sentence.split()), self.index_from
        for name, index in indices.items():
            if index < 0:
                raise InputError(f"{place}: position {name!r} is word 0, but `index_from` is 1. Correct one of them.")
            if index >= count:
                hint = ", or set `index_from: 1` if the indices count from 1" if index == count and not first else ""
                raise InputError(
                    f"{place}: position {name!r} is word {index + first}, past the end of {sentence[:80]!r}. Words "
                    f"count from {first}, so its last is {count - 1 + first}. Correct the position or the "
                    f"sentence{hint}."
                )


def _counted_otherwise(
    place: str, written: str, indices: Mapping[str, int], sources: Mapping[str, int | str], clean: Callable[[str], str]
) -> list[str]:
    """A non-breaking space parts words and an invisible character is no word, but the user may have split at spaces."""
    ours, theirs = clean(written).split(), list(map(clean, re.findall(r"[^ \t\r\n]+", written)))
    doubts = []
    for name, index in indices.items():
        is_from_end = isinstance(source := sources[name], int) and source < 0
        at = index - len(ours) if is_from_end else index
        if 0 <= index < len(ours) and -len(theirs) <= at < len(theirs) and theirs[at] != ours[at]:
            doubts.append(
                f"{place}: position {name!r} is {ours[at][:40]!r}, but would be {theirs[at][:40]!r} if only plain "
                "spaces counted. The sentence has a non-breaking space or an invisible character."
            )
    return doubts
