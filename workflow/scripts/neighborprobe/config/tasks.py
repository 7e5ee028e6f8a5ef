"""Generated tasks (`templates` and `task_definitions`), and what they share with datasets and treebanks."""

import re
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, model_validator

from neighborprobe.config.fields import (
    MAX_LABELS,
    Count,
    Name,
    Phrase,
    Section,
    Selection,
    Several,
    check_known,
)
from neighborprobe.storage.blanks import BLANK, blank_fault, normalize_blanks

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
# Positions are columns of the sentence table, beside these. Importing them would load numpy into every rule.
RESERVED_POSITIONS = ("split", "label", "sentence", "target_lemma", "condition", "shared_context", "target_group")
EXPECTED_WORD_COLUMNS = ("expected", "foil", "pair")
# The folds of a file or a treebank, and the most that the sizes of a generated task give it.
USUAL_FOLDS, MOST_FOLDS = 5, 50


class Folding(NamedTuple):
    """How a dataset or treebank is cross-validated."""

    folds: int = USUAL_FOLDS
    replaces_split: bool = False  # whether a split that the user gave is pooled and dealt anew


class Layout(NamedTuple):
    """Which words of a task's sentences are probed."""

    named: list[str]  # the positions that the config names
    target: str | None
    reveals_label: list[str]
    reach: int | None = None

    @property
    def positions(self) -> list[str]:
        return [*self.named, *neighbours(self.reach)]


def neighbours(reach: int | None) -> dict[str, int]:
    """Return the positions that `reach` adds, with their offsets from the target."""
    steps = range(1, (reach or 0) + 1)
    return {f"before{n}": -n for n in reversed(steps)} | {f"after{n}": n for n in steps}


def check_position_names(positions: list[str]) -> None:
    for name in positions:
        if name in RESERVED_POSITIONS:
            raise ValueError(f"a position cannot be called '{name}', which is a column of the sentence table")


class Sizes(Section):
    train: Annotated[Count, Field(ge=2, le=1_000_000)]
    """Sentences for training."""
    test: Annotated[Count, Field(ge=2, le=1_000_000)]
    """Sentences for testing."""

    @property
    def folds(self) -> int:
        """How many folds of about the test set's size all the sentences make."""
        return min(max(round((self.train + self.test) / self.test), 2), MOST_FOLDS)


class Slot(Section):
    """A gap in a template, filled by one fixed `word` or from a `table` of the lexicon."""

    word: str | None = None
    """The one word that always fills it."""
    table: Name | None = None
    """The word list to draw from. Of a filler with several words, the last is probed, with any letters that touch it in
    the text: `{noun}'s` probes "lawyer's"."""
    form: str | dict[str, str] = "lemma"
    """The column that holds the word, or a column for each label."""
    where: dict[str, Selection[str]] = {}
    """Allowed values for some columns; `""` is an empty cell. On the target, it can leave out values that are not among
    the `labels`."""
    match: dict[str, str] = {}
    """For each column: the `slot.column`, or `label`, with which it must share a value."""
    reveals_label: bool = False
    """Lets the word change with the label, and exempts it from the sanity check."""
    repeats: bool = False
    """Lets it be the same word as another slot's."""
    takes_targets: bool = False
    """Lets the task's target words fill it too. A probe then meets the test words in training, in this slot."""

    @model_validator(mode="after")
    def check(self) -> "Slot":
        if (self.word is None) == (self.table is None):
            raise ValueError("a slot needs either `word` or `table`")
        if self.word is not None and not self.word.strip():
            raise ValueError("`word` is empty. Give a word, or take the slot out of the template")
        return self


class Template(Section):
    text: str
    """The sentence, with each slot as `{name}`. In a task with `predicts`, `___` is the blank; without one, the next
    word is meant."""
    slots: dict[Name, Slot]
    """What fills each slot."""
    positions: Selection[Name]
    """The slots whose words are probed, and `blank` for the blank. They need a space between them, in Chinese too."""

    @property
    def drawn_slots(self) -> dict[str, Slot]:
        """The slots whose words come from the lexicon."""
        return {name: slot for name, slot in self.slots.items() if slot.table}

    @model_validator(mode="after")
    def check(self) -> "Template":
        gaps = PLACEHOLDER.findall(self.text)
        matched = [other for slot in self.slots.values() for other in slot.match.values() if other != "label"]
        probed_slots = [name for name in self.positions if name != "blank" or BLANK not in self.text]
        check_known("slot", gaps + probed_slots + [other.partition(".")[0] for other in matched], self.slots)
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
        check_position_names(self.positions)
        return self


class TaskDefinition(Section):
    template: Selection[Name]
    """One template or several. With several, the sentence table gets a `condition` column."""
    test_template: Selection[Name] | None = None
    """The templates of the test sentences, if they differ. The task then has a single split, and no folds."""
    target: Name
    """The slot whose word decides the label."""
    feature: str
    """The legend's text."""
    by: Literal["column", "form", "identity"] = "column"
    """`column`: the label is the target's value in `column`. `form`: each label names a column of forms. `identity`:
    the label is the word."""
    column: str | None = None
    """The word list's column of labels; by default the one named by `feature`."""
    labels: Selection[str] | None = None
    """Two or more."""
    predicts: dict[str, Several[Phrase]] = {}
    """For each label, the words that a model should prefer at the blank. The lists' n-th words belong together, and a
    matched set of sentences uses one n. The foil is the next label's word."""
    identity_words: Annotated[Count, Field(ge=2, le=MAX_LABELS)] | None = None
    """This task's k, in place of the top-level one."""
    slots: dict[Name, dict[str, Any]] = {}
    """Keys that replace those of the template's slots."""
    plausible: bool = True
    """`false` lets a context fit only the first label's word."""
    figure: Name | None = None
    """Tasks with the same value share a figure, whose heading is `figure_titles.{figure}`."""

    @model_validator(mode="after")
    def check(self) -> "TaskDefinition":
        if self.by != "identity" and len(self.labels or ()) < 2:
            raise ValueError("`labels` must list at least two")
        if len(self.labels or ()) > MAX_LABELS:
            raise ValueError(f"`labels` lists more than the limit of {MAX_LABELS:,}")
        if self.by != "identity" and self.identity_words:
            raise ValueError("`identity_words` needs `by: identity`")
        if self.predicts:
            self._check_predictions()
        return self

    def _check_predictions(self) -> None:
        if self.by == "identity" or not self.labels:
            raise ValueError("`predicts` needs `labels` and matched sentences, which `by: identity` does not give")
        check_known("label", self.predicts, self.labels, "`predicts` has an ")
        for label in self.labels:
            if label not in self.predicts:
                raise ValueError(f"`predicts` has no words for the label '{label}'. Add them")
        if len({len(words) for words in self.predicts.values()}) > 1:
            raise ValueError("the lists of `predicts` must be equally long, since their n-th words belong together")
        for words in zip(*self.predicts.values(), strict=True):
            if len(set(words)) < len(words):
                raise ValueError(
                    f"`predicts` sets {', '.join(words)} against each other, so a foil would be the expected word. "
                    "Give each label a word of its own"
                )


class SentenceRecipe(Section):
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
    predicts: dict[str, list[str]] = {}
    lexicon_encoding: str = "utf-8"
    folds: int | None = None  # None for a single split

    @property
    def positions(self) -> list[str]:
        return next(iter(self.templates.values())).positions

    @property
    def layout(self) -> Layout:
        slots = [slot for template in self.templates.values() for slot in template.slots.items()]
        return Layout(self.positions, self.target, sorted({name for name, slot in slots if slot.reveals_label}))

    @model_validator(mode="after")
    def check(self) -> "SentenceRecipe":
        label_count = self.target_words if self.by == "identity" else len(self.labels)
        if min(self.sizes.train, self.sizes.test) < label_count:
            raise ValueError(f"its {label_count} labels need at least {label_count} `sentences` in each split")
        target = next(iter(self.templates.values())).slots.get(self.target)
        for template in self.templates.values():
            check_known("target", [self.target], [name for name in template.positions if name in template.slots])
            if template.positions != self.positions or template.slots[self.target] != target:
                raise ValueError("its templates must have the same `positions` and the same target slot")
            if template.slots[self.target].table is None:
                raise ValueError("the target slot needs a `table`")
            self._check_blank(template)
            for name, slot in template.slots.items():
                by_label = isinstance(slot.form, dict)
                if name != self.target and not slot.reveals_label and (by_label or "label" in slot.match.values()):
                    raise ValueError(f"slot '{name}' changes with the label, so set `reveals_label: true` on it")
                if slot.reveals_label and name not in template.positions:
                    raise ValueError(f"slot '{name}' reveals the label, so the sanity check needs it in `positions`")
                if by_label and set(slot.form) != set(self.labels):
                    raise ValueError(f"the `form` of slot '{name}' must name a column for each label")
        return self

    def _check_blank(self, template: Template) -> None:
        if not self.predicts:
            if "blank" in template.positions and "blank" not in template.slots:
                raise ValueError("its template probes the blank, so it needs `predicts`")
            return
        if fault := blank_fault(normalize_blanks(PLACEHOLDER.sub("word", template.text))):
            raise ValueError(f"in {template.text!r}, {fault}")
        # A template finds its probed words by the spaces between them.
        touching = [slot for word in template.text.split() if BLANK in word for slot in PLACEHOLDER.findall(word)]
        if probed := [slot for slot in touching if slot in template.positions]:
            raise ValueError(f"in {template.text!r}, put a space between the blank and the probed slot '{probed[0]}'")
        if taken := [name for name in EXPECTED_WORD_COLUMNS if name in template.positions]:
            raise ValueError(
                f"with `predicts`, a position cannot be called '{taken[0]}', which is a column of the table"
            )
