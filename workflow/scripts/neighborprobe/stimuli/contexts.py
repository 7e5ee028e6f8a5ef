"""Draw the words around a target, using each about equally often."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np
from numpy.typing import NDArray

from neighborprobe.stimuli.fillers import Fillers, Mask
from neighborprobe.stimuli.targets import TargetSet

# A word for each slot. The key's second part is the label whose sentence it is for, or None for all.
Key = tuple[str, int | None]
Context = dict[Key, int]


class ContextSearch:
    """A backtracking search that tries the least used words first."""

    def __init__(self, fillers: Fillers, rng: np.random.Generator) -> None:
        self.fillers, self.rng = fillers, rng
        self.slots = [name for name in fillers.words if name != fillers.recipe.target]
        self.uses: dict[Hashable, dict[str, NDArray[np.float64]]] = defaultdict(
            lambda: {name: np.zeros(len(fillers.usable[name])) for name in self.slots}
        )
        self.total_uses = self.uses["total"]

    def search(self, targets: TargetSet, stratum: Hashable) -> Iterator[Context]:
        """Every context that fits `targets`, starting with those that keep `stratum` balanced."""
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
        self, context: Context, choices: dict[Key, Mask], order: dict[str, NDArray[np.int64]]
    ) -> Iterator[Context]:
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

    def record(self, context: Context, stratum: Hashable) -> None:
        for (name, _), word in context.items():
            self.uses[stratum][name][word] += 1
            self.total_uses[name][word] += 1
