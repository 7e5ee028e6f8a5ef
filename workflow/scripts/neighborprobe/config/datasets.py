"""The entries of `datasets`: files of ready-made sentences.

CausalGym's files (Arora, Jurafsky and Potts 2024) are read here, since a task's positions follow from them.
"""

import glob
import json
import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, model_validator

from neighborprobe.config.fields import (
    Count,
    Index,
    Name,
    Phrase,
    Section,
    Selection,
    Subset,
    TextEncoding,
    check_known,
    one_whole_number,
)
from neighborprobe.config.tasks import Layout, check_position_names, neighbours
from neighborprobe.errors import InputError
from neighborprobe.registry import INPUT_FORMATS
from neighborprobe.storage.decoding import text_lines
from neighborprobe.storage.spelling import column_name

if TYPE_CHECKING:
    Format = str
else:
    Format = Literal[(*INPUT_FORMATS, "causalgym", "syntaxgym")]

IndexOrColumn = Annotated[
    Index
    | Annotated[int, Field(lt=0), BeforeValidator(one_whole_number)]
    | Annotated[str, Field(pattern=r"[^\d\s.+-]")],
    Field(union_mode="left_to_right"),
]
# The keys that give a file's own name for a column.
COLUMN_KEYS = (
    *("sentence", "label", "condition", "target_lemma", "word"),
    *("target_group", "split", "expected", "foil", "pair"),
)
# The keys that every registered format understands.
TABLE_KEYS = ("index_from", "optional", "reach", "good", "bad", *COLUMN_KEYS)
# The keys that mean nothing where whole sentences are scored.
WORD_KEYS = ("positions", "index_from", "reach", *(key for key in COLUMN_KEYS if key != "condition"))


def essential_columns(has_expected_words: bool) -> list[str]:
    """Return our names for the columns in which no cell may be empty."""
    return ["sentence", "expected", "foil"] if has_expected_words else ["sentence", "label"]


def matching_files(pattern: str) -> list[str]:
    """Return the files that a path such as blimp/*.jsonl stands for, in order. If there are none, return the path."""
    path = os.path.expanduser(pattern)
    # A file's own name may have brackets.
    if os.path.exists(path):
        return [path]
    return sorted(filter(os.path.isfile, glob.glob(path, recursive=True))) or [path]


class Dataset(Section):
    train: str | None = None
    """A file with the columns `sentence` and `label`, or with no header and just those two."""
    test: str | None = None
    """Another such file."""
    file: str | None = None
    """One file in place of `train` and `test`. It follows its `split` column, or a column `fold` of numbers, or else
    is dealt to five folds by target word. Near-duplicates, pairs and the rows of one sentence stay together.
    A pattern such as `blimp/*.jsonl` pools all the files that match."""
    format: Format | None = None
    """By default `jsonl` or `xlsx` for a file with that suffix, and otherwise `table`. `causalgym` reads that
    benchmark's JSON files, and needs neither `positions` nor `target`. `syntaxgym` reads test suites, and is the
    default for a `.json` file without `positions`."""
    encoding: TextEncoding = "utf-8"
    """The encoding of text files without a byte-order mark, such as `windows-1252` for Excel's plain CSV."""
    sheet: str | None = None
    """The sheet of a workbook, if several could be meant."""
    where: dict[str, Selection[str]] = {}
    """With `format: causalgym`, the rows to take, as in `{task: agr_gender}`."""
    positions: dict[Name, IndexOrColumn] = {}
    """A name for each probed word, and its index or the column that holds its index or span. -1 is the last word. For
    CausalGym, the index is a region's, and by default all are probed as `region0`, `region1` and so on. A single file
    with expected words needs none, and then serves behavior alone, as minimal pairs and suites always do."""
    optional: Subset[Name] = []
    """Positions that a row may lack, by an empty cell or a sentence that is too short."""
    reach: Annotated[Count, Field(le=50)] | None = None
    """Also probes this many words on each side of the target, as `before1`, `after1` and so on."""
    index_from: Annotated[Index, Field(le=1)] = 0
    """The index of a sentence's first word, 0 or 1, in `positions` and in the columns that it names."""
    columns: Selection[str] | None = None
    """The names of the columns, for files without a header."""
    sentence: Phrase | None = None
    """The file's own name for the column `sentence`."""
    label: Phrase | None = None
    """The column to take as the label."""
    condition: Phrase | None = None
    """The column to take as the condition. Minimal pairs without a column `condition` take BLiMP's paradigm, or else
    the file's name."""
    target_lemma: Phrase | None = None
    """The column of the target's lemmas."""
    word: Phrase | None = None
    """The column of the target as written."""
    target_group: Phrase | None = None
    """The column that groups near-duplicate targets."""
    split: Phrase | None = None
    """The column that says train or test."""
    expected: Phrase | None = None
    """The column of expected words. A workbook that has one must name it here."""
    foil: Phrase | None = None
    """The column of their foils."""
    pair: Phrase | None = None
    """The column that names pairs."""
    good: Phrase | None = None
    """In minimal pairs of whole sentences, the column of the acceptable ones; by default `sentence_good`."""
    bad: Phrase | None = None
    """The column of the unacceptable ones; by default `sentence_bad`."""
    quoted: bool | None = None
    """`true` if quotes only enclose cells, `false` if they belong to the text. By default, a file is read in the
    way that it shows, and refused if it could be either."""
    target: Name | None = None
    """The position whose word decides the label. The sanity check and most measures need it."""
    reveals_label: list[Name] = []
    """Other positions whose word may give the label away, such as an agreeing determiner."""
    group_forms: bool = True
    """Target words that look like forms of one word, such as city and cities, count as one in the split, the intervals
    and the audit. `false` goes by `target_lemma` and `target_group` alone."""
    real_text: bool | None = None
    """By default the sentences show whether they are matched pairs; if not, they are judged by their gain, like a
    treebank. `true` always does that. `false` never does, and saves running the context-free baseline."""
    feature: str | None = None
    """The legend's text."""
    figure: Name | None = None
    """A figure to share with tasks of the same positions."""

    @property
    def files_with_splits(self) -> list[tuple[str, str | None]]:
        """Each file's path and split. Those of `file` have the split None."""
        paths = {"train": self.train, "test": self.test, None: self.file}
        return [(path, split) for split, pattern in paths.items() if pattern for path in matching_files(pattern)]

    @property
    def files(self) -> list[str]:
        return [path for path, _ in self.files_with_splits]

    def format_of(self, path: str) -> str:
        """Return the format that the config gives, or else the one that is registered for the file's suffix."""
        if self.is_suite:
            return "syntaxgym"
        suffix = Path(path).suffix.lower()
        return self.format or next((name for name, each in INPUT_FORMATS.items() if suffix in each.suffixes), "table")

    @property
    def is_suite(self) -> bool:
        """Whether the files are SyntaxGym's. No other .json file can do without `format`, or a key for its columns."""
        if self.format:
            return self.format == "syntaxgym"
        names_words = self.positions or self.own_names or self.good or self.bad
        return (self.file or self.test or "").lower().endswith(".json") and not names_words

    @property
    def is_probed(self) -> bool:
        return bool(self.positions) or self.format == "causalgym"

    @property
    def is_real_text(self) -> bool | None:
        if self.real_text is None and (self.format == "causalgym" or not self.is_probed):
            return False
        return self.real_text

    @property
    def own_names(self) -> dict[str, str]:
        """The file's own name, in plain form, for each column that the config names."""
        return {key: column_name(name) for key in COLUMN_KEYS if (name := getattr(self, key))}

    @property
    def index_columns(self) -> list[str]:
        """The columns that hold an index or a span, as `positions` says."""
        return list(dict.fromkeys(column_name(each) for each in self.positions.values() if isinstance(each, str)))

    def required_columns(self, has_expected_words: bool) -> list[str]:
        """Return the file's names for the columns that it must have. The first is the sentence."""
        essential = [self.own_names.get(name, name) for name in essential_columns(has_expected_words)]
        return list(dict.fromkeys([*essential, *self.own_names.values(), *self.index_columns]))

    @property
    def pair_columns(self) -> tuple[str, str]:
        """The file's names for the good and the bad sentence of a minimal pair."""
        return column_name(self.good or "sentence_good"), column_name(self.bad or "sentence_bad")

    @property
    def required_pair_columns(self) -> list[str]:
        """The file's names for the columns that it must have if it holds minimal pairs."""
        return list(dict.fromkeys([*self.pair_columns, *self.own_names.values()]))

    @property
    def word_keys(self) -> list[str]:
        """The keys that are set, of those that rule out scoring whole sentences."""
        return [key for key in WORD_KEYS if getattr(self, key)]

    @property
    def source(self) -> dict[str, Any]:
        """All the keys that decide the sentences, as plain values for a job."""
        return self.model_dump(exclude={"real_text", "feature", "figure"})

    @property
    def layout(self) -> Layout:
        """The positions and the target. CausalGym's follow from its files."""
        own = self.with_regions() if self.format == "causalgym" else self
        return Layout(list(own.positions), own.target, own.reveals_label, own.reach)

    def with_regions(self) -> "Dataset":
        """Return a CausalGym dataset with what the config leaves open filled in from its files.

        All regions are probed, the first that differs within pairs is the target, and any others reveal the label.
        """
        examples = [example for path in self.files for example in read_examples(path, self.where, self.encoding)]
        differing, place, count = _differing_regions(examples), examples[0].place, len(examples[0].base.regions)
        positions = self.positions or {f"region{i}": i for i in range(count)}
        for name, region in positions.items():
            if region not in range(count):
                raise InputError(f"{place}: position {name!r} must be a region from 0 to {count - 1}.")
        for name in filter(None, [self.target, *self.reveals_label]):
            if name not in positions:
                raise InputError(f"{place}: there is no position {name!r}. Choose from: {', '.join(positions)}.")
        if unnamed := set(differing) - set(positions.values()):
            raise InputError(f"{place}: region {min(unnamed)} differs within pairs. List it in `positions`.")
        revealing = [name for region in differing for name in positions if positions[name] == region]
        target = self.target or revealing[0]
        others = [name for name in dict.fromkeys(revealing + self.reveals_label) if name != target]
        return self.model_copy(update={"positions": positions, "target": target, "reveals_label": others})

    @model_validator(mode="after")
    def check_files(self) -> "Dataset":
        given = list(dict.fromkeys(split for _, split in self.files_with_splits))
        if given not in (["train", "test"], [None]) and (given != ["test"] or self.is_probed):
            raise ValueError("give both `train` and `test`, or one `file`")
        formats = {self.format_of(path) for path in self.files}
        understood = {name: (*each.keys, *TABLE_KEYS) for name, each in INPUT_FORMATS.items()}
        understood["causalgym"] = ("where",)
        for key, field in type(self).model_fields.items():
            suited = [name for name, keys in understood.items() if key in keys]
            if suited and getattr(self, key) != field.default and formats.isdisjoint(suited):
                raise ValueError(f"`{key}` needs `format: {' or '.join(suited)}`, but the file is {min(formats)}")
        return self

    @model_validator(mode="after")
    def check_whole_sentences(self) -> "Dataset":
        if (self.good or self.bad or self.is_suite) and self.word_keys:
            kind = "a suite is" if self.is_suite else "with `good` and `bad`, sentences are"
            raise ValueError(f"{kind} scored whole, and nothing is probed. Remove `{self.word_keys[0]}`")
        if len(set(self.pair_columns)) == 1:
            raise ValueError(f"`good` and `bad` are both the column '{self.pair_columns[0]}'. Name two columns")
        return self

    @model_validator(mode="after")
    def check_positions(self) -> "Dataset":
        if not self.is_probed and (self.train or self.target or self.reveals_label or self.optional):
            raise ValueError("positions: name at least 1 word to probe, as in `{subject: 1}`")
        if self.index_from and 0 in self.positions.values():
            raise ValueError("`positions` has the index 0, but `index_from` is 1")
        if self.format == "causalgym" and any(isinstance(i, int) and i < 0 for i in self.positions.values()):
            raise ValueError("`positions` counts CausalGym's regions from 0, and not from the end")
        if self.positions:
            check_known("position", filter(None, [self.target, *self.reveals_label, *self.optional]), self.positions)
        if self.target in self.optional or (self.optional and len(self.optional) == len(self.positions)):
            raise ValueError("`optional` can hold neither the target nor all positions")
        if self.reach and not self.target:
            raise ValueError("`reach` needs a `target`")
        if taken := self.positions.keys() & neighbours(self.reach):
            raise ValueError(f"`reach` adds the position '{min(taken)}', so give yours another name")
        check_position_names(list(self.positions))
        return self


# CausalGym's files


_EXAMPLE_KEYS = {"base": list, "src": list} | dict.fromkeys(("base_type", "src_type", "base_label", "src_label"), str)


class CausalGymSentence(NamedTuple):
    """One sentence of an example, cut into regions, with its label and the word that is expected next."""

    regions: tuple[str, ...]
    label: str
    expected: str


class CausalGymExample(NamedTuple):
    place: str  # file and row, for messages
    base: CausalGymSentence
    source: CausalGymSentence


def read_examples(path: str, where: Mapping[str, Sequence[str]], encoding: str) -> list[CausalGymExample]:
    """Return the rows that meet `where`, which must be of one task."""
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
    return [_parse_example(f"{path}, row {number}", row) for number, row in rows.items()]


@lru_cache(maxsize=4)
def _read_json(path: str, encoding: str, version: tuple[int, ...]) -> list[dict[str, Any]]:
    """Cache a file's rows, since the config asks for them many times. `version` changes with the file."""
    with open(path, "rb") as file:
        text = "".join(text_lines(file, path, encoding, unit="line"))
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). Give a file as CausalGym publishes it.") from None
    if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) for row in rows):
        raise InputError(
            f"{path} is not a list of rows with the keys {', '.join(_EXAMPLE_KEYS)}, as CausalGym's files are."
        )
    return rows


def _parse_example(place: str, row: dict[str, Any]) -> CausalGymExample:
    for key, kind in _EXAMPLE_KEYS.items():
        value = row.get(key)
        if not isinstance(value, kind) or not all(isinstance(part, str) for part in value):
            raise InputError(f"{place}: {key!r} must be {'text' if kind is str else 'a list of regions'}. Correct it.")
        if not "".join(row[key]).strip():
            raise InputError(f"{place}: {key!r} is empty. Fill it in or delete the row.")
    base, source = (
        CausalGymSentence(tuple(row[side]), row[f"{side}_type"], row[f"{side}_label"]) for side in ("base", "src")
    )
    if base.regions == source.regions:
        raise InputError(f"{place}: 'base' and 'src' are the same sentence. Correct one or delete the row.")
    return CausalGymExample(place, base, source)


def _differing_regions(examples: Sequence[CausalGymExample]) -> list[int]:
    """Return the regions in which some example's base and source differ. All must have equally many regions."""
    count = len(examples[0].base.regions)
    differing: set[int] = set()
    for place, base, source in examples:
        if not len(base.regions) == len(source.regions) == count:
            raise InputError(
                f"{place}: 'base' has {len(base.regions)} regions and 'src' {len(source.regions)}, but "
                f'{examples[0].place} has {count}. Give all the same number, with "" for an empty region.'
            )
        differing.update(i for i in range(count) if base.regions[i] != source.regions[i])
    return sorted(differing)
