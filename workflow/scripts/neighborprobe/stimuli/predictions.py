"""The words that a generated task expects at its blank."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from neighborprobe.config import SentenceRecipe
from neighborprobe.formats.files import derive_seed


class MatchedSet(NamedTuple):
    """Adjacent sentences that share a context."""

    split: str
    targets: Hashable
    template: str
    labels: Sequence[str]


def expected_columns(recipe: SentenceRecipe, sets: Sequence[MatchedSet]) -> dict[str, list[str]]:
    """The columns expected, foil and pair."""
    following = dict(zip(recipe.labels, [*recipe.labels[1:], recipe.labels[0]], strict=True))
    columns: dict[str, list[str]] = {"expected": [], "foil": [], "pair": []}
    for number, (matched, choice) in enumerate(zip(sets, _spread_choices(recipe, sets), strict=True), 1):
        for label in matched.labels:
            columns["expected"].append(recipe.predicts[label][choice])
            columns["foil"].append(recipe.predicts[following[label]][choice])
            columns["pair"].append(str(number) if len(matched.labels) == len(recipe.labels) else "")
    return columns


def _spread_choices(recipe: SentenceRecipe, sets: Sequence[MatchedSet]) -> list[int]:
    """For each set, the place in the lists of words that its targets, its template and its split have used least."""
    # A generator of its own leaves the sentences as they are without `predicts`.
    rng = np.random.default_rng(derive_seed(recipe.seed, recipe.name, "predicts"))
    options = len(recipe.predicts[recipe.labels[0]])
    uses: Counter[Hashable] = Counter()
    choices = []
    for split, targets, template, _ in sets:
        strata = (targets, template), targets, (split, template), split
        loads = {option: [uses[stratum, option] for stratum in strata] for option in rng.permutation(options).tolist()}
        choices.append(min(loads, key=loads.__getitem__))
        uses.update((stratum, choices[-1]) for stratum in strata)
    return choices
