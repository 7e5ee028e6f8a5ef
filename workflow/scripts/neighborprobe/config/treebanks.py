"""The entries of `treebanks`: which words of a CoNLL-U file are probed, and what labels them."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from neighborprobe.config.fields import (
    MAX_LABELS,
    Count,
    Name,
    Section,
    Selection,
    Subset,
    TextEncoding,
    check_known,
)
from neighborprobe.config.tasks import EXPECTED_WORD_COLUMNS, Layout, Sizes, check_position_names, neighbours
from neighborprobe.storage.spelling import fold_case

Steps = Annotated[int, Field(strict=True)]
# The columns that are compared in lower case.
LOWER_CASE = ("lemma", "form")
# What may be the label besides a feature.
COLUMNS = ("upos", "xpos", "deprel", *LOWER_CASE)


def _refuse_boolean(word: Any) -> Any:
    if isinstance(word, bool):
        raise ValueError("YAML reads yes, no, on, off, true and false as truth values. Put the word in quotes")
    return word


def _yes_or_no(value: Any) -> Any:
    """Undo YAML's reading of the Yes in `Poss: Yes` as true."""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return value


Value = Annotated[str, BeforeValidator(_yes_or_no)]
Spelling = Annotated[str, BeforeValidator(_refuse_boolean)]


class Range(Section):
    """Both ends count. One may be left out."""

    min: Steps | None = None
    """The lowest value."""
    max: Steps | None = None
    """The highest value."""

    @model_validator(mode="before")
    @classmethod
    def refuse_other_forms(cls, value: Any) -> Any:
        if isinstance(value, str | list):
            raise ValueError(f"write one number, or a range as in {{min: 1, max: 3}}. Found {value!r}")
        return value

    @model_validator(mode="after")
    def check(self) -> "Range":
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self

    def __contains__(self, value: int) -> bool:
        return (self.min is None or self.min <= value) and (self.max is None or value <= self.max)


class Traits(Section):
    """What a word's own line says. All keys must hold, and of a key's values any one."""

    upos: Selection[str] | None = None
    """The universal part of speech."""
    xpos: Selection[str] | None = None
    """The treebank's own part of speech."""
    deprel: Selection[str] | None = None
    """The relation to its head. `nsubj` is just that, and `"nsubj:*"` includes subtypes such as `nsubj:pass`."""
    lemma: Selection[Spelling] | None = None
    """In any letter case."""
    form: Selection[Spelling] | None = None
    """In any letter case."""
    feats: dict[str, Selection[Value]] = {}
    """Features, as in `{Tense: Pres}`. A word with `Case=Acc,Dat` fits either value."""


class Word(Traits):
    """A word of the pattern. Offsets and distances count the treebank's words, punctuation included."""

    head: Name | None = None
    """The word of the pattern that is its head."""
    offset: dict[Name, Range | Steps] = {}
    """Its place from other words: `{verb: -1}` is just before the verb, and `{verb: {min: 1}}` anywhere after it."""
    distance: dict[Name, Range | Count] = {}
    """The same in either direction, as in `{verb: {min: 3}}`."""
    unless: Traits | None = None
    """Words to pass over, as in `{upos: PUNCT}`."""
    last: bool = False
    """Takes the sentence's last word with these traits, which may also be another word of the pattern."""
    optional: bool = False
    """Keeps a match that lacks this word. The position is then missing in that row."""

    @property
    def anchors(self) -> list[str]:
        """The other words that it refers to."""
        return [*filter(None, [self.head]), *self.offset, *self.distance]


class Treebank(Section):
    train: Selection[str] | None = None
    """One CoNLL-U file or several, plain or gzipped (`.gz`)."""
    test: Selection[str] | None = None
    """The same for the test sentences."""
    file: Selection[str] | None = None
    """In place of `train` and `test`: files that are pooled, and dealt to five folds."""
    encoding: TextEncoding = "utf-8"
    """The encoding of files without a byte-order mark, such as `windows-1252`."""
    words: Annotated[dict[Name, Word], Field(min_length=1)]
    """The pattern. Each word becomes a position."""
    target: Name
    """The word that decides the label. It gives one row at most."""
    label: str
    """A feature of the target, such as `Number`, or `upos`, `xpos`, `deprel` or `lemma`."""
    labels: Annotated[Selection[Value], Field(min_length=2, max_length=MAX_LABELS)] | None = None
    """The values to keep; by default all that occur."""
    predicts: Name | None = None
    """A word of the pattern that becomes the blank, for behavior and erasure. Its foil is a form of its lemma that the
    files attest, and that differs only in the `label`. A match without one is dropped."""
    reach: Annotated[Count, Field(le=50)] | None = None
    """Also probes this many words on each side of the target, as `before1`, `after1` and so on."""
    disjoint: Subset[Name] = []
    """Other words whose lemmas, like the target's, are in one fold, or on one side of the split, only."""
    balance: bool = True
    """Gives each label equally many rows in each fold, or on each side of the split."""
    at_most: Sizes | None = None
    """Limits the rows on which a probe is trained, and those on which it is tested."""
    condition: Annotated[str, Field(pattern=r"^.+\.[^.]+$")] | None = None
    """A word and one of its features or columns, as in `verb.Tense`."""
    reveals_label: Subset[Name] = []
    """Other positions whose word is expected to give the label away, such as an agreeing verb."""
    feature: str | None = None
    """The legend's text; by default `label`."""
    figure: Name | None = None
    """A figure to share with tasks of the same positions."""

    @property
    def files_with_splits(self) -> list[tuple[str, str | None]]:
        """Each file's path and split. A pooled `file` has the split None."""
        listed = {"train": self.train, "test": self.test, None: self.file}
        return [(os.path.expanduser(path), split) for split, paths in listed.items() for path in paths or ()]

    @property
    def files(self) -> list[str]:
        return [path for path, _ in self.files_with_splits]

    @property
    def source(self) -> dict[str, Any]:
        """All the keys that decide the sentences, as plain values for a job."""
        return self.model_dump(exclude={"feature", "figure", "reveals_label"})

    @property
    def layout(self) -> Layout:
        return Layout(list(self.words), self.target, self.reveals_label, self.reach)

    @field_validator("predicts", mode="before")
    @classmethod
    def refuse_lists_of_answers(cls, predicts: Any) -> Any:
        if isinstance(predicts, dict | list | bool):
            raise ValueError("name one of `words`, as in `predicts: verb`. The answers are found in the files")
        return predicts

    @field_validator("labels", mode="before")
    @classmethod
    def lower_words(cls, labels: Any, info: ValidationInfo) -> Any:
        if info.data.get("label") not in LOWER_CASE or not isinstance(labels, list):
            return labels
        return [fold_case(word) if isinstance(word, str) else _refuse_boolean(word) for word in labels]

    @model_validator(mode="after")
    def check(self) -> "Treebank":
        if bool(self.train) != bool(self.test) or bool(self.train) == bool(self.file):
            raise ValueError("give both `train` and `test`, or `file`")
        if len(set(self.files)) < len(self.files):
            raise ValueError("a file is named twice. To split one file, give it as `file`")
        named = [self.target, *self.disjoint]
        if self.condition:
            named.append(self.condition.rpartition(".")[0])
        check_known("word", named + [anchor for word in self.words.values() for anchor in word.anchors], self.words)
        check_known("position", self.reveals_label, self.layout.positions)
        for name, word in self.words.items():
            if name in word.anchors:
                raise ValueError(f"the word '{name}' refers to itself")
            earlier = list(self.words)[: list(self.words).index(name)] if word.optional else []
            for anchor in word.anchors:
                if self.words[anchor].optional and anchor not in earlier:
                    raise ValueError(
                        f"'{name}' refers to the optional '{anchor}', so it must be optional and follow it"
                    )
            if name in neighbours(self.reach) or name == "sent_id" or name.endswith("_span"):
                raise ValueError(f"a word cannot be called '{name}', which is a column of the sentence table")
        if self.words[self.target].optional:
            raise ValueError("the target cannot be `optional`")
        check_position_names(list(self.words))
        return self

    @model_validator(mode="after")
    def check_predicts(self) -> "Treebank":
        if self.predicts is None:
            return self
        check_known("word", [self.predicts], self.words, "predicts: ")
        if self.words[self.predicts].optional:
            raise ValueError(f"'{self.predicts}' becomes the blank, so it cannot be `optional`")
        if self.label in COLUMNS:
            raise ValueError(f"`predicts` finds foils by a feature, such as Number, but the `label` is {self.label}")
        if taken := [name for name in EXPECTED_WORD_COLUMNS if name in self.words]:
            raise ValueError(f"with `predicts`, a word cannot be called '{taken[0]}', which is a column of the table")
        return self
