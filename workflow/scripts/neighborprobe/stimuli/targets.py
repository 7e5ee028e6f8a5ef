"""Choose a task's target words, match them across labels, and split them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from neighborprobe.config import SentenceRecipe
from neighborprobe.errors import InputError
from neighborprobe.stimuli.fillers import AMPLE_CHOICE, Fillers
from neighborprobe.stimuli.spelling import plain


@dataclass(frozen=True)
class TargetSet:
    """Target words that always appear in the same contexts, one for each of `labels`."""

    words: tuple[int, ...]
    labels: tuple[str, ...]


def choose_targets(
    fillers: list[Fillers], rng: np.random.Generator, most_sets: int | None = None
) -> dict[str, list[TargetSet]]:
    """The target sets of each split. `fillers` has an entry for each of the task's templates."""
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
        sets = [TargetSet((word,), (fillers[0].form(recipe.target, word, 0),)) for word in words]
        return {"train": sets, "test": sets}
    if recipe.by == "form":
        matched = [(word,) * len(recipe.labels) for word in usable]
    else:
        values = table.feature(recipe.column).to_numpy(dtype=str)[usable]
        matched = _match_across_labels([usable[values == plain(label)] for label in recipe.labels], fillers, rng)
    chosen = rng.permutation(len(matched))[: most_sets or recipe.target_words // len(recipe.labels)]
    return _split([TargetSet(matched[i], tuple(recipe.labels)) for i in chosen], groups, recipe, rng)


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


def _split(
    sets: list[TargetSet], groups: NDArray[np.str_], recipe: SentenceRecipe, rng: np.random.Generator
) -> dict[str, list[TargetSet]]:
    """Sets that hold near-duplicates of each other stay on one side."""
    own_groups = [set(groups[list(each.words)]) for each in sets]
    linked = np.array([[bool(a & b) for b in own_groups] for a in own_groups]).reshape(len(sets), len(sets))
    count, family = connected_components(linked, directed=False)
    if count < 2:
        raise InputError(
            f"{recipe.name}: its target words form {count} unrelated sets of one word for each label, and "
            "training and testing need one each. Add words that fit the same contexts, or raise `target_words`."
        )
    share = recipe.sizes.test / (recipe.sizes.train + recipe.sizes.test)
    wanted = min(max(round(share * len(sets)), np.bincount(family).min()), len(sets) - 1)
    tested = np.zeros(len(sets), dtype=bool)
    for number in rng.permutation(count):
        if (tested | (family == number)).sum() <= wanted:
            tested |= family == number
    return {
        "train": [each for each, in_test in zip(sets, tested, strict=True) if not in_test],
        "test": [each for each, in_test in zip(sets, tested, strict=True) if in_test],
    }
