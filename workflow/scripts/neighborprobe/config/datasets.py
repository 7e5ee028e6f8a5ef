"""The entries of `datasets`: files of ready-made sentences."""

import os
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from neighborprobe.config.fields import (
    Count,
    Encoding,
    Index,
    Name,
    Section,
    Selection,
    Subset,
    one_whole_number,
    unknown,
)
from neighborprobe.config.tasks import Phrase, check_position_names
from neighborprobe.formats.causalgym import find_layout, read_examples
from neighborprobe.formats.layout import Layout, Reading, neighbours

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


class Dataset(Section):
    train: str | None = None
    """A file with the columns `sentence` and `label`, or with no header and just those two."""
    test: str | None = None
    """Another such file."""
    file: str | None = None
    """One file in place of `train` and `test`. It follows its `split` column, or else is split about 80:20 by target
    word. Near-duplicates, pairs and the rows of one sentence stay together."""
    format: Literal["table", "jsonl", "xlsx", "causalgym"] | None = None
    """By default `jsonl` or `xlsx` for a file with that suffix, and otherwise `table`. `causalgym` reads that
    benchmark's JSON files, and needs neither `positions` nor `target`."""
    encoding: Encoding = "utf-8"
    """The encoding of text files without a byte-order mark, such as `windows-1252` for Excel's plain CSV."""
    sheet: str | None = None
    """The sheet of a workbook, if several could be meant."""
    where: dict[str, Selection[str]] = {}
    """With `format: causalgym`, the rows to take, as in `{task: agr_gender}`."""
    positions: dict[Name, IndexOrColumn] = {}
    """A name for each probed word, and its index or the column that holds its index or span. -1 is the last word. For
    CausalGym, the index is a region's, and by default all are probed as `region0`, `region1` and so on. A single file
    with expected words needs none, and then serves behavior alone."""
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
    """The column to take as the condition."""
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
    quoted: bool | None = None
    """`true` if quotes only enclose cells, `false` if they belong to the text. By default, a file is read in the
    way that it shows, and refused if it could be either."""
    target: Name | None = None
    """The position whose word decides the label. The sanity check and most measures need it."""
    reveals_label: list[Name] = []
    """Other positions whose word may give the label away, such as an agreeing determiner."""
    real_text: bool = False
    """Says that the sentences are not matched, so that results are given as for a treebank."""
    feature: str | None = None
    """The legend's text."""
    figure: Name | None = None
    """A figure to share with tasks of the same positions."""

    @property
    def files(self) -> list[str]:
        return [path for path in (self.train, self.test, self.file) if path]

    @property
    def is_probed(self) -> bool:
        return bool(self.positions) or self.format == "causalgym"

    @property
    def reading(self) -> Reading:
        names = {key: name for key in COLUMN_KEYS if (name := getattr(self, key))}
        return Reading(self.format, self.columns, self.quoted, self.sheet, names, self.encoding)

    @property
    def source(self) -> dict[str, Any]:
        """The arguments of `load_dataset`."""
        paths = {key: os.path.expanduser(path) for key in ("train", "test", "file") if (path := getattr(self, key))}
        others = self.model_dump(exclude={"train", "test", "file", "real_text", "feature", "figure", *COLUMN_KEYS})
        return paths | others | {"names": self.reading.names}

    @property
    def layout(self) -> Layout:
        """The positions and the target. CausalGym's follow from its files."""
        given = Layout(self.positions, self.target, self.reveals_label, self.optional, self.reach)
        if self.format != "causalgym":
            return given
        paths = map(os.path.expanduser, self.files)
        examples = [example for path in paths for example in read_examples(path, self.where, self.encoding)]
        return find_layout(examples, given)

    @model_validator(mode="after")
    def check_files(self) -> "Dataset":
        if self.files not in ([self.train, self.test], [self.file], *[[self.test]] * (not self.is_probed)):
            raise ValueError("give both `train` and `test`, or one `file`")
        formats = {self.reading.format_of(path) for path in self.files}
        tables = ("table", "jsonl", "xlsx")
        suited = {"where": ["causalgym"], "sheet": ["xlsx"], "columns": ["table", "xlsx"], "quoted": ["table"]}
        for key, own in (suited | dict.fromkeys(("index_from", "optional", "reach", *COLUMN_KEYS), tables)).items():
            if getattr(self, key) != type(self).model_fields[key].default and formats.isdisjoint(own):
                raise ValueError(f"`{key}` needs `format: {' or '.join(own)}`, but the file is {min(formats)}")
        return self

    @model_validator(mode="after")
    def check_positions(self) -> "Dataset":
        if not self.is_probed and (self.train or self.target or self.reveals_label or self.optional):
            raise ValueError("positions: name at least 1 word to probe, as in `{subject: 1}`")
        if self.index_from and 0 in self.positions.values():
            raise ValueError("`positions` has the index 0, but `index_from` is 1")
        if self.format == "causalgym" and any(isinstance(i, int) and i < 0 for i in self.positions.values()):
            raise ValueError("`positions` counts CausalGym's regions from 0, and not from the end")
        for name in [self.target, *self.reveals_label, *self.optional] if self.positions else ():
            if name is not None and name not in self.positions:
                raise ValueError(unknown("position", name, self.positions))
        if self.target in self.optional or (self.optional and len(self.optional) == len(self.positions)):
            raise ValueError("`optional` can hold neither the target nor all positions")
        if self.reach and not self.target:
            raise ValueError("`reach` needs a `target`")
        for name in sorted(self.positions.keys() & neighbours(self.reach)):
            raise ValueError(f"`reach` adds the position '{name}', so give yours another name")
        check_position_names(list(self.positions))
        return self
