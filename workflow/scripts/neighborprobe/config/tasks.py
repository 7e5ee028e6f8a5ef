"""The entries of `templates`, `task_definitions` and `datasets`."""

import os
import re
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from neighborprobe.config.fields import Count, Index, Name, Section, Selection, unknown

IndexOrColumn = Annotated[Index | Annotated[str, Field(pattern=r"[^\d\s.+-]")], Field(union_mode="left_to_right")]
PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
# Positions are columns of the sentence table, beside these. Importing them would load numpy into every rule.
RESERVED_POSITIONS = ("split", "label", "sentence", "target_lemma", "condition", "shared_context")


def _check_positions(positions: list[str]) -> None:
    for name in set(positions) & set(RESERVED_POSITIONS):
        raise ValueError(f"a position cannot be called '{name}', which is a column of the sentence table")


class Sizes(Section):
    train: Annotated[Count, Field(ge=2, le=1_000_000)]
    test: Annotated[Count, Field(ge=2, le=1_000_000)]


class Slot(Section):
    """A gap in a template, filled by one fixed `word` or from a `table` of the lexicon."""

    word: str | None = None
    table: Name | None = None
    form: str | dict[str, str] = "lemma"
    where: dict[str, Selection[str]] = {}
    match: dict[str, str] = {}
    reveals_label: bool = False
    repeats: bool = False

    @model_validator(mode="after")
    def check(self) -> "Slot":
        if (self.word is None) == (self.table is None):
            raise ValueError("a slot needs either `word` or `table`")
        if self.word is not None and not self.word.strip():
            raise ValueError("`word` is empty. Give a word, or take the slot out of the template")
        return self


class Template(Section):
    text: str
    slots: dict[Name, Slot]
    positions: Selection[Name]

    @model_validator(mode="after")
    def check(self) -> "Template":
        gaps = PLACEHOLDER.findall(self.text)
        matched = [other for slot in self.slots.values() for other in slot.match.values() if other != "label"]
        for name in gaps + self.positions + [other.partition(".")[0] for other in matched]:
            if name not in self.slots:
                raise ValueError(unknown("slot", name, self.slots))
        for name in self.slots:
            if gaps.count(name) != 1:
                raise ValueError(f"the text must hold {{{name}}} exactly once")
        for word in self.text.split():
            if len(probed := [name for name in PLACEHOLDER.findall(word) if name in self.positions]) > 1:
                raise ValueError(f"put a space between {{{probed[0]}}} and {{{probed[1]}}}, or both probe one word")
        for other in matched:
            slot, _, column = other.partition(".")
            if not column or self.slots[slot].table is None:
                raise ValueError(f"`match` takes 'label' or 'slot.column' of a table, found '{other}'")
        _check_positions(self.positions)
        return self


class TaskDefinition(Section):
    template: Selection[Name]
    test_template: Selection[Name] | None = None
    target: Name
    feature: str
    by: Literal["column", "form", "identity"] = "column"
    column: str | None = None
    labels: Selection[str] | None = None
    identity_words: Annotated[Count, Field(ge=2)] | None = None
    slots: dict[Name, dict[str, Any]] = {}
    plausible: bool = True
    figure: Name | None = None

    @model_validator(mode="after")
    def check(self) -> "TaskDefinition":
        if self.by != "identity" and len(self.labels or ()) < 2:
            raise ValueError("`labels` must list at least two")
        if self.by != "identity" and self.identity_words:
            raise ValueError("`identity_words` needs `by: identity`")
        return self


class Dataset(Section):
    train: str | None = None
    test: str | None = None
    file: str | None = None
    positions: Annotated[dict[Name, IndexOrColumn], Field(min_length=1)]
    target: Name | None = None
    reveals_label: list[Name] = []
    feature: str | None = None
    figure: Name | None = None

    @property
    def files(self) -> list[str]:
        return [path for path in (self.train, self.test, self.file) if path]

    @property
    def source(self) -> dict[str, Any]:
        """The arguments of `load_dataset`."""
        paths = {key: os.path.expanduser(path) for key in ("train", "test", "file") if (path := getattr(self, key))}
        return paths | {"positions": self.positions, "target": self.target, "reveals_label": self.reveals_label}

    @model_validator(mode="after")
    def check(self) -> "Dataset":
        if self.files not in ([self.train, self.test], [self.file]):
            raise ValueError("give both `train` and `test`, or one `file`")
        for name in [self.target, *self.reveals_label]:
            if name is not None and name not in self.positions:
                raise ValueError(unknown("position", name, self.positions))
        _check_positions(list(self.positions))
        return self


class Recipe(Section):
    """All that decides the sentences of one task, apart from the lexicon's content."""

    name: str
    templates: dict[str, Template]
    train_templates: list[str]
    test_templates: list[str]
    target: str
    by: Literal["column", "form", "identity"]
    column: str
    labels: list[str]
    plausible: bool
    sizes: Sizes
    target_words: int
    context_words: int
    seed: int

    @property
    def positions(self) -> list[str]:
        return next(iter(self.templates.values())).positions

    @model_validator(mode="after")
    def check(self) -> "Recipe":
        label_count = self.target_words if self.by == "identity" else len(self.labels)
        if min(self.sizes.train, self.sizes.test) < label_count:
            raise ValueError(f"its {label_count} labels need at least {label_count} `sentences` in each split")
        target = next(iter(self.templates.values())).slots.get(self.target)
        for template in self.templates.values():
            if self.target not in template.positions:
                raise ValueError(unknown("target", self.target, template.positions))
            if template.positions != self.positions or template.slots[self.target] != target:
                raise ValueError("its templates must have the same `positions` and the same target slot")
            if template.slots[self.target].table is None:
                raise ValueError("the target slot needs a `table`")
            for name, slot in template.slots.items():
                by_label = isinstance(slot.form, dict)
                if name != self.target and not slot.reveals_label and (by_label or "label" in slot.match.values()):
                    raise ValueError(f"slot '{name}' changes with the label, so set `reveals_label: true` on it")
                if slot.reveals_label and name not in template.positions:
                    raise ValueError(f"slot '{name}' reveals the label, so the sanity check needs it in `positions`")
                if by_label and set(slot.form) != set(self.labels):
                    raise ValueError(f"the `form` of slot '{name}' must name a column for each label")
        return self
