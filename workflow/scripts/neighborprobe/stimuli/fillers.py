"""The words that may fill each slot of a template, and which of them fit together."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neighborprobe.config import SentenceRecipe, Template
from neighborprobe.errors import InputError
from neighborprobe.stimuli.lexicon import Lexicon, WordTable, form_columns
from neighborprobe.stimuli.spelling import plain

Mask = NDArray[np.bool_]
# This many words for a slot give a target word enough variety.
AMPLE_CHOICE = 12


def candidates(recipe: SentenceRecipe, template: Template, name: str, lexicon: Lexicon) -> WordTable:
    slot = template.slots[name]
    return lexicon[str(slot.table)].select(slot.where, form_columns(recipe, name, slot))


def free_candidates(
    recipe: SentenceRecipe, template: Template, name: str, lexicon: Lexicon, target_groups: Collection[str]
) -> WordTable:
    """A target word that also served as context would be seen in training, whichever table it came from."""
    words, slot = candidates(recipe, template, name, lexicon), template.slots[name]
    if name == recipe.target or slot.takes_targets or not target_groups:
        return words
    targets = lexicon[str(template.slots[recipe.target].table)]
    if slot.table == template.slots[recipe.target].table:
        return words.keep(~words.groups.isin(target_groups))
    targets = targets.keep(targets.groups.isin(target_groups))
    return words.keep(pd.Series(~_same_words(recipe, template, targets, name, words).any(axis=0), words.rows.index))


def _same_words(recipe: SentenceRecipe, template: Template, targets: WordTable, name: str, words: WordTable) -> Mask:
    """Which of `targets` are which of a slot's `words` from another table, with shape (targets, words).

    One lemma is not enough, since the noun "cook" is not the verb: one of its forms must be shared too.
    """

    def equal(target_column: str, column: str) -> Mask:
        own, other = (table.feature(each).to_numpy() for table, each in ((targets, target_column), (words, column)))
        return np.asarray(own[:, None] == other[None, :], dtype=bool)

    used = form_columns(recipe, recipe.target, template.slots[recipe.target])
    same, same_lemma = np.zeros((len(targets.rows), len(words.rows)), dtype=bool), equal("lemma", "lemma")
    for column in form_columns(recipe, name, template.slots[name]):
        for each in used:
            same |= equal(each, column)
        for each in targets.rows.columns.difference(["lemma", "group"]):
            same |= same_lemma & equal(each, column)
    return same


class Fillers:
    """A word is a row number among its slot's candidates.

    `fits[a][b]` has shape (candidates of a, candidates of b), and exists where the two restrict each other.
    """

    def __init__(
        self, recipe: SentenceRecipe, template: Template, lexicon: Lexicon, target_groups: Collection[str] = ()
    ) -> None:
        self.recipe, self.template = recipe, template
        self.words: dict[str, WordTable] = {}
        for name, slot in template.slots.items():
            if slot.table:
                words = free_candidates(recipe, template, name, lexicon, target_groups)
                if words.rows.empty:
                    raise InputError(
                        f"{recipe.name}: no word of {words.path} is left for the slot '{name}'. Check its "
                        "`where` and `form`, or add words: target words fill only slots with `takes_targets: true`."
                    )
                self.words[name] = words
        self.forms = {
            name: [words.column(column).tolist() for column in form_columns(recipe, name, template.slots[name])]
            for name, words in self.words.items()
        }
        self.fits: dict[str, dict[str, Mask]] = {name: {} for name in self.words}
        self._waived: dict[str, Mask] = {}
        self._keep_groups_apart()
        self._apply_matches()
        self.usable = self._find_usable()

    def form(self, name: str, word: int, label: int) -> str:
        forms = self.forms[name]
        return str(forms[label if len(forms) > 1 else 0][word])

    def fitting(self, name: str, targets: Sequence[int]) -> Mask:
        """The words of a slot that fit every one of `targets`; with `plausible: false`, the first if any do."""
        fitting = self.usable[name]
        if (fits := self.fits[self.recipe.target].get(name)) is not None:
            fitting = fitting & fits[list(targets)].all(axis=0)
        if name in self._waived and (preferred := fitting & self._waived[name][targets[0]]).sum() >= AMPLE_CHOICE:
            return preferred
        return fitting

    def fitting_label(self, name: str, label: str) -> Mask:
        mask = np.ones(len(self.usable[name]), dtype=bool)
        for column, other in self.template.slots[name].match.items():
            if other == "label":
                mask &= [plain(label) in values for values in self.words[name].values(column)]
        return mask

    def _restrict(self, first: str, second: str, fits: Mask) -> None:
        self.fits[first][second] = fits & self.fits[first].get(second, True)
        self.fits[second][first] = self.fits[first][second].T

    def _keep_groups_apart(self) -> None:
        for first, second in itertools.combinations(self.words, 2):
            slots = self.template.slots[first], self.template.slots[second]
            if slots[0].table == slots[1].table and not any(slot.repeats for slot in slots):
                groups = [self.words[name].groups.to_numpy(dtype=str) for name in (first, second)]
                self._restrict(first, second, groups[0][:, None] != groups[1][None, :])
            elif self.recipe.target in (first, second) and not any(slot.repeats for slot in slots):
                target, other = (first, second) if first == self.recipe.target else (second, first)
                if self.template.slots[other].takes_targets:
                    same = _same_words(self.recipe, self.template, self.words[target], other, self.words[other])
                    self._restrict(target, other, ~same)

    def _apply_matches(self) -> None:
        for name, words in self.words.items():
            for column, other in self.template.slots[name].match.items():
                other_slot, _, other_column = other.partition(".")
                if other == "label":
                    continue
                own, theirs = (
                    words.values(column).tolist(),
                    self.words[other_slot].values(other_column).tolist(),
                )
                fits = np.array([[bool(a & b) for b in theirs] for a in own])
                if self.recipe.plausible or self.recipe.target not in (name, other_slot):
                    self._restrict(name, other_slot, fits)
                elif name == self.recipe.target:
                    self._waived[other_slot] = fits
                else:
                    self._waived[name] = fits.T

    def _find_usable(self) -> dict[str, Mask]:
        """Drop each word that fits no word of some other slot."""
        usable = {name: np.ones(len(words.rows), dtype=bool) for name, words in self.words.items()}
        for _ in usable:
            for name, neighbours in self.fits.items():
                for other, fits in neighbours.items():
                    usable[name] &= fits[:, usable[other]].any(axis=1)
                    if not usable[name].any():
                        raise InputError(
                            f"{self.recipe.name}: no word for the slot '{name}' fits any word for '{other}'. "
                            "Check their `match` columns, or add words."
                        )
        return usable
