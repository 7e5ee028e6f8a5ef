"""The foil for a word of a treebank: an attested form of its lemma that differs only in one feature."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from neighborprobe.stimuli.conllu import Tree, features
from neighborprobe.storage.blanks import is_unspaced
from neighborprobe.storage.sentences import Span
from neighborprobe.storage.spelling import fold_case, same_word


class Paradigm(NamedTuple):
    """What a word shares with its foil."""

    lemma: str
    upos: str
    other_features: tuple[tuple[str, str | None], ...]
    # Whether it is joined to the word before it, and to the one after. "les" cannot stand for the "l'" of "l'homme".
    joins: tuple[bool, bool]


class Form(NamedTuple):
    """A word as it is written in one sentence."""

    text: str
    paradigm: Paradigm
    values: tuple[str, ...]  # of the feature: two for Gender=Fem,Masc


class AttestedForms:
    """The words of some treebanks that have one feature, counted by paradigm."""

    def __init__(self, feature: str) -> None:
        self.feature = feature
        self._counts: defaultdict[Paradigm, Counter[tuple[str, tuple[str, ...]]]] = defaultdict(Counter)

    def form(self, tree: Tree, at: int) -> Form | None:
        """Describe a word of a sentence; None if it lacks the feature, a lemma or characters, or is misspelt."""
        node, span = tree.words[at], tree.spans[at]
        found = features(node.feats)
        if not (value := found.get(self.feature)) or not span or node.lemma == "_" or "Typo" in found:
            return None
        others = tuple(sorted(item for item in found.items() if item[0] != self.feature))
        paradigm = Paradigm(fold_case(node.lemma), node.upos, others, _joins(tree, at, span))
        return Form(tree.text[slice(*span)], paradigm, tuple(value.split(",")))

    def add(self, tree: Tree) -> None:
        for at in range(len(tree.words)):
            if form := self.form(tree, at):
                self._counts[form.paradigm][form.text, form.values] += 1

    def foil(self, word: Form, label: str, labels: Sequence[str]) -> str | None:
        """Return the commonest form for the next label that has one of its own, in the word's letter case.

        A form that serves the word's `label` as well is no foil. It may do so by a slip of annotation, though, so it
        is passed over only if it is the word itself, or has that label at least as often as the other.
        """
        attested = self._counts[word.paradigm]
        by_value: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for (text, values), count in attested.items():
            for value in values:
                by_value[value][fold_case(text)] += count
        place = labels.index(label)
        for other in [*labels[place + 1 :], *labels[:place]]:
            if not (counts := by_value[other]):
                continue
            foil = max(sorted(counts), key=counts.__getitem__)
            if not same_word(foil, word.text) and counts[foil] > by_value[label][foil]:
                return _in_case_of(word.text, foil, {text for text, _ in attested})
        return None


def _joins(tree: Tree, at: int, span: Span) -> tuple[bool, bool]:
    """Return whether a word is written as one with the word before it, and with the one after.

    Punctuation does not count, and neither does any neighbour in a script without spaces.
    """
    start, end = span
    if is_unspaced(tree.text[start]):
        return False, False

    def is_joined(neighbour: int, character: str) -> bool:
        is_word = 0 <= neighbour < len(tree.words) and tree.words[neighbour].upos != "PUNCT"
        return is_word and bool(character.strip())

    return is_joined(at - 1, tree.text[start - 1 : start]), is_joined(at + 1, tree.text[end : end + 1])


def _in_case_of(word: str, foil: str, attested: set[str]) -> str:
    """Give a lower-case foil the capitals of the word: "Are" for "Is", "ARE" for "IS", and "CDs" for "CD"."""
    shared = 0
    while shared < min(len(word), len(foil)) and same_word(word[shared], foil[shared]):
        shared += 1
    written = word[:shared] + foil[shared:]
    if len(word) > 1 and word.isupper() and not (shared > 1 and written in attested):
        return written.upper()
    return written[0].upper() + written[1:] if word[0].isupper() else written
