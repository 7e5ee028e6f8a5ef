"""Fill a task's templates with the lexicon's words, in matched sets, and name the words expected at their blanks."""

import bisect
import copy
import itertools
import logging
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from neighborprobe.config import SentenceRecipe, Template
from neighborprobe.config.tasks import PLACEHOLDER
from neighborprobe.errors import InputError
from neighborprobe.stimuli.families import context_of
from neighborprobe.stimuli.folds import ever_fewer
from neighborprobe.stimuli.lexicon import Lexicon
from neighborprobe.stimuli.tallies import progress
from neighborprobe.stimuli.word_choice import (
    ContextSearch,
    ContextWords,
    Fillers,
    Targets,
    TargetSet,
    candidates,
    choose_targets,
    deal_targets,
    free_candidates,
    split_targets,
)
from neighborprobe.storage.blanks import BLANK, blank_fault, normalize_blanks
from neighborprobe.storage.files import derive_seed
from neighborprobe.storage.sentences import Sentences, filler_column, span_cell, word_spans

logger = logging.getLogger(__name__)

# Where the targets would use up a slot's words, it keeps this share of them.
KEPT_FOR_CONTEXT = 1 / 3


class _Sentence(NamedTuple):
    fold: int
    label: str
    target_lemma: str
    target_group: str
    condition: str
    text: str
    words: list[range]  # the words of each position, of which the last is probed
    revealing: list[range]  # the words of each slot that may give the label away


class _MatchedSet(NamedTuple):
    """Adjacent sentences that share a context."""

    fold: int
    targets: Hashable
    template: str
    labels: Sequence[str]


_Written = tuple[list[_Sentence], list[_MatchedSet]]


class _ShortageError(InputError):
    """The words of a fold give fewer distinct sentences than it should have."""


def generate_sentences(recipe: SentenceRecipe, lexicon: Lexicon) -> Sentences:
    """Return the sentences fold by fold, with fold 0, the test split, last. Those that share a context are adjacent."""
    targets, groups, rng = _choose_leaving_context(recipe, lexicon)
    fillers = {name: Fillers(recipe, template, lexicon, groups) for name, template in recipe.templates.items()}
    if recipe.folds:
        rows, sets = _write_folds(recipe, recipe.folds, fillers, targets, rng)
    else:
        rows, sets = _write_split(recipe, fillers, targets, rng)
    names = ["label", "target_lemma", "target_group"]
    if len(recipe.templates) > 1:
        names.append("condition")
    columns = {"split": ["train" if row.fold else "test" for row in rows]}
    columns |= {name: [getattr(row, name) for row in rows] for name in names}
    if recipe.folds:
        columns["fold"] = [str(row.fold) for row in rows]
    if any(len(words) > 1 for row in rows for words in row.revealing):
        columns["shared_context"] = [context_of(row.text, set().union(*row.revealing)) for row in rows]
    if recipe.predicts:
        # The templates are checked already, but a word of the lexicon may bring a blank, or touch one.
        for row in rows:
            if fault := blank_fault(row.text):
                raise InputError(f"{recipe.name}: with the lexicon's words in {row.text!r}, {fault}.")
        columns |= _expected_columns(recipe, sets)
    for j, position in enumerate(recipe.positions):
        if any(len(row.words[j]) > 1 for row in rows):
            columns[filler_column(position)] = [_characters(row.text, row.words[j]) for row in rows]
    indices = np.array([[words[-1] for words in row.words] for row in rows], dtype=np.int64)
    return Sentences([row.text for row in rows], recipe.positions, indices, columns, recipe.name)


def _characters(text: str, words: range) -> str:
    spans = word_spans(text)
    return span_cell((spans[words[0]][0], spans[words[-1]][1]))


def _write_split(
    recipe: SentenceRecipe, fillers: dict[str, Fillers], targets: Targets, rng: np.random.Generator
) -> _Written:
    """Write a single split, as two folds: 0 for testing and 1 for training."""
    writer = _SentenceWriter(recipe, fillers, [recipe.sizes.test, recipe.sizes.train], rng)
    return writer.write(split_targets(targets, recipe.sizes, rng))


def _write_folds(
    recipe: SentenceRecipe, wanted: int, fillers: dict[str, Fillers], targets: Targets, rng: np.random.Generator
) -> _Written:
    """Write the wanted number of folds, or as many as the words can fill. The last resort is the single split's two."""
    families = wanted if targets.families is None else int(targets.families.max()) + 1
    labels = len(recipe.labels) if recipe.by != "identity" else len(targets.sets)
    written = None
    for count in ever_fewer(min(wanted, families)):
        sizes, own_rng = _fold_sizes(recipe, count), copy.deepcopy(rng)
        if min(sizes) >= labels:
            with suppress(_ShortageError):
                written = _SentenceWriter(recipe, fillers, sizes, own_rng).write(deal_targets(targets, sizes, own_rng))
                break
            # If even this is short of sentences, it says so, and no further number of folds need be tried.
            written = written or _write_split(recipe, fillers, targets, copy.deepcopy(rng))
    rows, sets = written or _write_split(recipe, fillers, targets, rng)
    if (count := max(row.fold for row in rows) + 1) < wanted:
        if count == families:
            cause = f"its target words form only {families} unrelated sets. For more, add words or raise `target_words`"
        else:
            cause = "more could not be filled with distinct sentences of every label. Add words, or change `sentences`"
        logger.warning(f"{recipe.name}: it has {count} folds in place of {wanted}, since {cause}.")
    return rows, sets


def _fold_sizes(recipe: SentenceRecipe, count: int) -> list[int]:
    """Return how many sentences each fold has. Fold 0 has those for testing, and the others share the rest.

    Folds are all alike where the config asks for another number of them than `sentences` gives.
    """
    set_size = 1 if recipe.by == "identity" else len(recipe.labels)
    if recipe.folds == recipe.sizes.folds:
        return [recipe.sizes.test, *_shared_out(recipe.sizes.train, count - 1, set_size)]
    return _shared_out(recipe.sizes.train + recipe.sizes.test, count, set_size)


def _shared_out(sentences: int, count: int, set_size: int) -> list[int]:
    """Divide sentences evenly among folds, in whole matched sets. Only the last fold may get an incomplete one."""
    each, spare = divmod(sentences // set_size, count)
    sizes = [set_size * (each + (fold < spare)) for fold in range(count - 1)]
    return [*sizes, sentences - sum(sizes)]


def _choose_leaving_context(recipe: SentenceRecipe, lexicon: Lexicon) -> tuple[Targets, set[str], np.random.Generator]:
    """Return the targets, their groups, and the generator that chose them. A slot in need makes them fewer."""
    fillers = [Fillers(recipe, template, lexicon) for template in recipe.templates.values()]
    slots = [(each.template, name) for each in fillers for name in each.words]
    needs, most_sets = None, None
    while True:
        rng = np.random.default_rng(derive_seed(recipe.seed, recipe.name))
        targets = choose_targets(fillers, rng, most_sets)
        sets = targets.sets
        groups = set(fillers[0].words[recipe.target].groups.iloc[[word for each in sets for word in each.words]])
        left = [len(free_candidates(recipe, *slot, lexicon, groups).rows) for slot in slots]
        needs = needs or [
            _words_to_keep(recipe, *slot, lexicon, count) for slot, count in zip(slots, left, strict=True)
        ]
        short = [name for (_, name), count, need in zip(slots, left, needs, strict=True) if count < need]
        if not short or recipe.by == "identity" or len(sets) <= 2:
            break
        most_sets, served = min(len(sets) - 1, round(0.95 * len(sets))), short[0]
    if most_sets:
        logger.warning(
            f"{recipe.name}: there are only {len(sets)} target words a label, so that others are left for the slot "
            f"'{served}'. For more, add words, or set `takes_targets: true` on that slot."
        )
    return targets, groups, rng


def _words_to_keep(recipe: SentenceRecipe, template: Template, name: str, lexicon: Lexicon, left: int) -> int:
    """Return how many words to keep for a slot. In the target's table, `target_words` decides if it leaves any."""
    if left and template.slots[name].table == template.slots[recipe.target].table:
        return 1
    share = int(KEPT_FOR_CONTEXT * len(candidates(recipe, template, name, lexicon).rows))
    return max(min(share, recipe.context_words), 1)


class _SentenceWriter:
    """Writes the sentences of one task, none of them twice. `sizes` says how many each fold has."""

    def __init__(
        self, recipe: SentenceRecipe, fillers: dict[str, Fillers], sizes: list[int], rng: np.random.Generator
    ) -> None:
        self.recipe, self.fillers, self.sizes = recipe, fillers, sizes
        self.ends = list(itertools.accumulate(sizes))
        self.searches = {name: ContextSearch(each, rng) for name, each in fillers.items()}
        targets = next(iter(fillers.values())).words[recipe.target]
        self.lemmas, self.groups = targets.column("lemma").tolist(), targets.groups.tolist()
        self.texts: set[str] = set()
        self.contexts: set[Hashable] = set()
        self.out_of_fresh_contexts: set[Hashable] = set()

    def write(self, targets: list[list[TargetSet]]) -> _Written:
        """Give each fold's target sets, with each template, a context in turn, until all folds are full."""
        recipe, folds = self.recipe, [*range(1, len(self.sizes)), 0]
        rows: dict[int, list[_Sentence]] = {fold: [] for fold in folds}
        sets: dict[int, list[_MatchedSet]] = {fold: [] for fold in folds}
        templates = {fold: recipe.train_templates if fold else recipe.test_templates for fold in folds}
        turns = deque((fold, *turn) for fold in folds for turn in itertools.product(targets[fold], templates[fold]))
        with progress(None, recipe.name, sum(self.sizes)) as bar:
            while turns:
                fold, target_set, template = turn = turns.popleft()
                if lacking := self.sizes[fold] - len(rows[fold]):
                    if written := self._write_set(fold, target_set, template):
                        rows[fold] += written[:lacking]
                        sets[fold].append(_MatchedSet(*turn, target_set.labels[:lacking]))
                        turns.append(turn)
                        bar.update(len(written[:lacking]))
                    elif recipe.by == "identity":
                        # Its other labels must not go on without this one.
                        turns = deque(other for other in turns if other[0] != fold)
        for fold in folds:
            if len(rows[fold]) < self.sizes[fold]:
                raise _ShortageError(self._shortage(fold, len(rows[fold]), targets[fold], templates[fold][0]))
        return list(itertools.chain(*rows.values())), list(itertools.chain(*sets.values()))

    def _write_set(self, fold: int, targets: TargetSet, template: str) -> list[_Sentence]:
        """Return the sentences of one new context, or none if there is none left."""
        search = self.searches[template]
        by_identity = self.recipe.by == "identity"
        stratum = (fold, targets) if by_identity else fold
        # A context serves a second target set only when the lexicon has no fresh one left.
        may_be_fresh = not by_identity and (targets, template) not in self.out_of_fresh_contexts
        for fresh_only in (True, False) if may_be_fresh else (False,):
            for context in search.search(targets, stratum):
                key = (template, *context.values())
                if (fresh_only and key in self.contexts) or (by_identity and self._fold_of(key) != fold):
                    continue
                rows = [self._row(fold, targets, i, template, context) for i in range(len(targets.words))]
                texts = {row.text for row in rows}
                if len(texts) == len(rows) and not texts & self.texts:
                    self.texts |= texts
                    self.contexts.add(key)
                    search.record(context, stratum)
                    return rows
            self.out_of_fresh_contexts.add((targets, template))
        return []

    def _fold_of(self, context: Hashable) -> int:
        """Return a context's fold. The folds of an identity task share its target words, so they deal the contexts."""
        return bisect.bisect_right(self.ends, derive_seed(self.recipe.seed, context) % self.ends[-1])

    def _row(self, fold: int, targets: TargetSet, label: int, template: str, context: ContextWords) -> _Sentence:
        """Fill a template with a context and the target word of one label."""
        fillers = self.fillers[template]
        words = {name: word for (name, own), word in context.items() if own in (None, label)}
        words[self.recipe.target] = targets.words[label]
        text, spans, slots = "", {}, fillers.template.slots
        for i, part in enumerate(PLACEHOLDER.split(fillers.template.text)):
            if i % 2:
                filler = slots[part].word or fillers.form(part, words[part], label)
                text += filler
                spans[part] = range(len(text.split()))[-len(filler.split()) :]
            else:
                text += part
        text = " ".join(text.split())
        if self.recipe.predicts:
            text = normalize_blanks(text)
        blank = len(text[: text.find(BLANK) + 1].split()) - 1
        probed = [spans[name] if name in slots else range(blank, blank + 1) for name in fillers.template.positions]
        revealing = [span for name, span in spans.items() if name == self.recipe.target or slots[name].reveals_label]
        word, text = targets.words[label], text[0].upper() + text[1:]
        return _Sentence(
            fold, targets.labels[label], self.lemmas[word], self.groups[word], template, text, probed, revealing
        )

    def _shortage(self, fold: int, written: int, targets: list[TargetSet], template: str) -> str:
        split, wanted = "train" if fold else "test", self.sizes[fold]
        counts = [f"{sum(len(each.words) for each in targets)} target words"] + [
            f"{min(int(usable.sum()), self.recipe.context_words)} for '{name}'"
            for name, usable in self.fillers[template].usable.items()
            if name != self.recipe.target
        ]
        return (
            f"{self.recipe.name}: the lexicon gives {written:,} distinct {split} sentences, {wanted - written:,} short "
            f"of {wanted:,} ({', '.join(counts)}). Add words, raise `context_words`, or lower `sentences.{split}`."
        )


def _expected_columns(recipe: SentenceRecipe, sets: Sequence[_MatchedSet]) -> dict[str, list[str]]:
    """Return the columns expected, foil and pair."""
    following = dict(zip(recipe.labels, [*recipe.labels[1:], recipe.labels[0]], strict=True))
    columns: dict[str, list[str]] = {"expected": [], "foil": [], "pair": []}
    for number, (matched, choice) in enumerate(zip(sets, _spread_choices(recipe, sets), strict=True), 1):
        for label in matched.labels:
            columns["expected"].append(recipe.predicts[label][choice])
            columns["foil"].append(recipe.predicts[following[label]][choice])
            columns["pair"].append(str(number) if len(matched.labels) == len(recipe.labels) else "")
    return columns


def _spread_choices(recipe: SentenceRecipe, sets: Sequence[_MatchedSet]) -> list[int]:
    """Choose for each set the place in the lists of words that its targets, template and fold have used least."""
    # A generator of its own leaves the sentences as they are without `predicts`.
    rng = np.random.default_rng(derive_seed(recipe.seed, recipe.name, "predicts"))
    options = len(recipe.predicts[recipe.labels[0]])
    uses: Counter[Hashable] = Counter()
    choices = []
    for fold, targets, template, _ in sets:
        strata = (targets, template), targets, (fold, template), fold
        loads = {option: [uses[stratum, option] for stratum in strata] for option in rng.permutation(options).tolist()}
        choices.append(min(loads, key=loads.__getitem__))
        uses.update((stratum, choices[-1]) for stratum in strata)
    return choices
