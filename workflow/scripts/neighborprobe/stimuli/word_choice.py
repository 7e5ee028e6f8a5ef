"""Choose the words of a generated task: those that may fill each slot, the targets, and the contexts around them."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from neighborprobe.config import SentenceRecipe, Template
from neighborprobe.config.tasks import Sizes
from neighborprobe.errors import InputError
from neighborprobe.stimuli.folds import deal_folds
from neighborprobe.stimuli.lexicon import Lexicon, WordTable, form_columns
from neighborprobe.storage.spelling import name_key

Mask = NDArray[np.bool_]
# This many words for a slot give a target word enough variety.
AMPLE_CHOICE = 12


def candidates(recipe: SentenceRecipe, template: Template, name: str, lexicon: Lexicon) -> WordTable:
    """Return the words that meet a slot's `where` and have its forms."""
    slot = template.slots[name]
    return lexicon[str(slot.table)].select(slot.where, form_columns(recipe, name, slot))


def free_candidates(
    recipe: SentenceRecipe, template: Template, name: str, lexicon: Lexicon, target_groups: Collection[str]
) -> WordTable:
    """Return a slot's candidates without the target words, which as context would be seen in training."""
    words, slot = candidates(recipe, template, name, lexicon), template.slots[name]
    if name == recipe.target or slot.takes_targets or not target_groups:
        return words
    targets = lexicon[str(template.slots[recipe.target].table)]
    if slot.table == template.slots[recipe.target].table:
        return words.keep(~words.groups.isin(target_groups))
    targets = targets.keep(targets.groups.isin(target_groups))
    return words.keep(pd.Series(~_same_words(recipe, template, targets, name, words).any(axis=0), words.rows.index))


def _same_words(recipe: SentenceRecipe, template: Template, targets: WordTable, name: str, words: WordTable) -> Mask:
    """Return which of `targets` are which of a slot's `words` from another table, with shape (targets, words).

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
    """The words for each slot of a template, and which fit together. A word is a row number among its candidates.

    `fits[a][b]` has shape (candidates of a, candidates of b), and exists where the two restrict each other.
    """

    def __init__(
        self, recipe: SentenceRecipe, template: Template, lexicon: Lexicon, target_groups: Collection[str] = ()
    ) -> None:
        self.recipe, self.template = recipe, template
        self.words: dict[str, WordTable] = {}
        for name in template.drawn_slots:
            words = self.words[name] = free_candidates(recipe, template, name, lexicon, target_groups)
            if words.rows.empty:
                raise InputError(
                    f"{recipe.name}: no word of {words.path} is left for the slot '{name}'. Check its "
                    "`where` and `form`, or add words: target words fill only slots with `takes_targets: true`."
                )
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
        """Mark a slot's words that fit all of `targets`; with `plausible: false`, the first, if enough do."""
        fitting = self.usable[name]
        if (fits := self.fits[self.recipe.target].get(name)) is not None:
            fitting = fitting & fits[list(targets)].all(axis=0)
        if name in self._waived and (preferred := fitting & self._waived[name][targets[0]]).sum() >= AMPLE_CHOICE:
            return preferred
        return fitting

    def fitting_label(self, name: str, label: str) -> Mask:
        """Mark a slot's words that meet each `match` with this label."""
        mask = np.ones(len(self.usable[name]), dtype=bool)
        for column, other in self.template.slots[name].match.items():
            if other == "label":
                mask &= [name_key(label) in values for values in self.words[name].values(column)]
        return mask

    def _restrict(self, first: str, second: str, fits: Mask) -> None:
        self.fits[first][second] = fits & self.fits[first].get(second, True)
        self.fits[second][first] = self.fits[first][second].T

    def _keep_groups_apart(self) -> None:
        """Keep a word and its near-duplicates from filling two slots of one sentence."""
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
        """Apply each slot's `match`. With `plausible: false`, one with the target is only a preference."""
        for name, words in self.words.items():
            for column, other in self.template.slots[name].match.items():
                other_slot, _, other_column = other.partition(".")
                if other == "label":
                    continue
                own, theirs = (words.values(column).tolist(), self.words[other_slot].values(other_column).tolist())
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


# Targets


@dataclass(frozen=True)
class TargetSet:
    """Target words that always appear in the same contexts, one for each of `labels`."""

    words: tuple[int, ...]
    labels: tuple[str, ...]


class Targets(NamedTuple):
    """A task's target sets, and the family of each: sets that hold near-duplicates of each other share one.

    An identity task has no families, since all its words are both trained and tested on.
    """

    sets: list[TargetSet]
    families: NDArray[np.int64] | None = None


def choose_targets(fillers: list[Fillers], rng: np.random.Generator, most_sets: int | None = None) -> Targets:
    """Return the target sets. `fillers` has an entry for each of the task's templates."""
    recipe = fillers[0].recipe
    table = fillers[0].words[recipe.target]
    usable = rng.permutation(np.flatnonzero(np.all([each.usable[recipe.target] for each in fillers], axis=0)))
    groups = table.groups.to_numpy(dtype=str)
    if recipe.by == "identity":
        unrelated = usable[np.sort(np.unique(groups[usable], return_index=True)[1])]
        if (short := recipe.target_words - len(unrelated)) > 0:
            raise InputError(
                f"{recipe.name}: `identity_words` is {recipe.target_words}, but {table.path} has "
                f"{len(unrelated)} unrelated words for '{recipe.target}'. Add {short}, or ask for fewer."
            )
        words = unrelated[: recipe.target_words]
        return Targets([TargetSet((word,), (fillers[0].form(recipe.target, word, 0),)) for word in words])
    if recipe.by == "form":
        matched = [(word,) * len(recipe.labels) for word in usable]
    else:
        values = table.feature(recipe.column).to_numpy(dtype=str)[usable]
        matched = _match_across_labels([usable[values == name_key(label)] for label in recipe.labels], fillers, rng)
    chosen = rng.permutation(len(matched))[: most_sets or recipe.target_words // len(recipe.labels)]
    sets = [TargetSet(matched[i], tuple(recipe.labels)) for i in chosen]
    return Targets(sets, _families(sets, groups, recipe))


def _match_across_labels(
    words_by_label: list[NDArray[np.int64]], fillers: list[Fillers], rng: np.random.Generator
) -> list[tuple[int, ...]]:
    """Give each word a partner of every other label that shares its contexts, and its group if one does."""
    recipe = fillers[0].recipe
    table = fillers[0].words[recipe.target]
    groups = table.groups.to_numpy(dtype=str)
    for label, words in zip(recipe.labels, words_by_label, strict=True):
        if len(words) < 2:
            raise InputError(
                f"{recipe.name}: {table.path} has {len(words)} usable words whose {recipe.column} is {label}. "
                f"Training and testing need different words, so add at least {2 - len(words)}."
            )
    matched: list[tuple[int, ...]] = [(word,) for word in words_by_label[0]]
    for words in words_by_label[1:]:
        choice = np.full((len(matched), len(words)), float(AMPLE_CHOICE))
        for each in fillers:
            for name, fits in each.fits[recipe.target].items():
                if matched and not each.template.slots[name].reveals_label:
                    shared = np.array([each.fitting(name, partners) for partners in matched], dtype=float)
                    choice = np.minimum(choice, shared @ fits[words].T)
        related = groups[[partners[0] for partners in matched]][:, None] == groups[words][None, :]
        merit = (choice > 0) * (1000 + 100 * related + choice + rng.random(choice.shape))
        pairs = zip(*linear_sum_assignment(merit, maximize=True), strict=True)
        matched = [(*matched[i], words[j]) for i, j in pairs if choice[i, j] > 0]
    return matched


def _families(sets: list[TargetSet], groups: NDArray[np.str_], recipe: SentenceRecipe) -> NDArray[np.int64]:
    """Number the sets, so that those that hold near-duplicates of each other share a number."""
    own_groups = [set(groups[list(each.words)]) for each in sets]
    linked = np.array([[bool(a & b) for b in own_groups] for a in own_groups]).reshape(len(sets), len(sets))
    count, family = connected_components(linked, directed=False)
    if count < 2:
        raise InputError(
            f"{recipe.name}: its target words form {count} unrelated sets of one word for each label, and "
            "training and testing need one each. Add words that fit the same contexts, or raise `target_words`."
        )
    return np.asarray(family, dtype=np.int64)


def split_targets(targets: Targets, sizes: Sizes, rng: np.random.Generator) -> list[list[TargetSet]]:
    """Return the sets for testing and those for training, in a single split. No family is divided."""
    sets, families = targets
    if families is None:
        return [sets, sets]
    share = sizes.test / (sizes.train + sizes.test)
    wanted = min(max(round(share * len(sets)), np.bincount(families).min()), len(sets) - 1)
    tested = np.zeros(len(sets), dtype=bool)
    for number in rng.permutation(families.max() + 1):
        if (tested | (families == number)).sum() <= wanted:
            tested |= families == number
    return [list(itertools.compress(sets, side)) for side in (tested, ~tested)]


def deal_targets(targets: Targets, sizes: Sequence[int], rng: np.random.Generator) -> list[list[TargetSet]]:
    """Return the sets of each fold, in proportion to the folds' numbers of sentences. No family is divided."""
    sets, families = targets
    if families is None:
        # Each fold starts with the word after the last of the fold before, so that all words occur equally often.
        starts = [start % len(sets) for start in itertools.accumulate(sizes[:-1], initial=0)]
        return [sets[start:] + sets[:start] for start in starts]
    folds = deal_folds(list(map(str, families)), [["set"]] * len(sets), sizes, int(rng.integers(2**32)))
    return [[each for each, own in zip(sets, folds, strict=True) if own == fold] for fold in range(len(sizes))]


# Contexts


# A word for each slot. The key's second part is the label whose sentence it is for, or None for all.
Key = tuple[str, int | None]
ContextWords = dict[Key, int]


class ContextSearch:
    """A backtracking search for the words around a target, which tries the least used first."""

    def __init__(self, fillers: Fillers, rng: np.random.Generator) -> None:
        self.fillers, self.rng = fillers, rng
        self.slots = [name for name in fillers.words if name != fillers.recipe.target]
        self.uses: dict[Hashable, dict[str, NDArray[np.float64]]] = defaultdict(
            lambda: {name: np.zeros(len(fillers.usable[name])) for name in self.slots}
        )
        self.total_uses = self.uses["total"]

    def search(self, targets: TargetSet, stratum: Hashable) -> Iterator[ContextWords]:
        """Yield every context that fits `targets`, starting with those that keep `stratum` balanced."""
        choices: dict[Key, Mask] = {}
        for name in self.slots:
            slot = self.fillers.template.slots[name]
            used = self.total_uses[name] > 0
            allowed = used if used.sum() >= self.fillers.recipe.context_words else np.ones_like(used)
            if slot.reveals_label and not isinstance(slot.form, dict):
                for i, (word, label) in enumerate(zip(targets.words, targets.labels, strict=True)):
                    choices[name, i] = self.fillers.fitting(name, [word]) & self.fillers.fitting_label(name, label)
            else:
                choices[name, None] = self.fillers.fitting(name, targets.words)
            for key in choices:
                if key[0] == name and (choices[key] & allowed).any():
                    choices[key] = choices[key] & allowed
        order = {
            name: np.lexsort((self.rng.random(len(uses)), self.total_uses[name], uses))
            for name, uses in self.uses[stratum].items()
        }
        return self._extend({}, choices, order)

    def _extend(
        self, context: ContextWords, choices: dict[Key, Mask], order: dict[str, NDArray[np.int64]]
    ) -> Iterator[ContextWords]:
        """Fill the next slot in each way that is left, and narrow the choices for the later ones."""
        if not choices:
            yield context
        elif all(mask.any() for mask in choices.values()):
            key, *later = choices
            name, label = key
            fits = self.fillers.fits[name]
            for word in order[name][choices[key][order[name]]].tolist():
                narrowed = {other: choices[other] for other in later}
                for other_name, other_label in later:
                    if other_name in fits and (None in (label, other_label) or label == other_label):
                        narrowed[other_name, other_label] = choices[other_name, other_label] & fits[other_name][word]
                yield from self._extend(context | {key: word}, narrowed, order)

    def record(self, context: ContextWords, stratum: Hashable) -> None:
        """Count the words of a context as used."""
        for (name, _), word in context.items():
            self.uses[stratum][name][word] += 1
            self.total_uses[name][word] += 1
