"""Which rows and words belong together, and so stay on one side of a split and count once in an interval.

Words belong together as partners in matched pairs, or as forms of one word. Forms are judged by their spelling alone,
in any language. Taking two words for one costs a little freedom in the split, while missing two forms lets a probe
memorise a test word. So the rules are generous. They cannot find an irregular form such as "mice": that needs a lemma.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from neighborprobe.storage.sentences import words_of
from neighborprobe.storage.spelling import fold_case

Codes = NDArray[np.int64]


def codes(*columns: Any) -> Codes:
    """Number the distinct combinations of values from zero."""
    return np.asarray(pd.MultiIndex.from_arrays(columns).factorize()[0], dtype=np.int64)


def context_of(text: str, gaps: Collection[int]) -> str:
    """Return what the sentences of a matched pair share: all but the words at `gaps`, which may reveal the label."""
    return " ".join(word for i, word in enumerate(words_of(fold_case(text))) if i not in gaps)


def join_partners(lemmas: Codes, contexts: Codes, labels: Codes) -> Codes | None:
    """Return a family for each sentence, or None if contexts join most words, as when all share all contexts.

    With a pair on both sides, a probe learns the context's label in training and meets the other in the test.
    """
    paired = (pd.Series(labels).groupby(contexts).transform("nunique") > 1).to_numpy()
    families = _join(lemmas, contexts, paired)
    return None if np.bincount(families).max() > len(families) / 2 else families


def join_linked(groups: Sequence[str], *links: Sequence[str]) -> Codes:
    """Return a family for each sentence. Groups join where they share a value of one of `links`, other than ""."""
    families = codes(groups)
    for link in links:
        families = _join(families, codes(link), np.array([bool(value) for value in link]))
    return families


def name_families(families: Codes, members: Sequence[str], choose: Callable[[list[str]], str]) -> list[str]:
    """Name each family after the member that `choose` picks, such as `min`, whatever the order of the rows."""
    own = defaultdict(list)
    for family, member in zip(families.tolist(), members, strict=True):
        own[family].append(member)
    names = {family: choose(found) for family, found in own.items()}
    return [names[family] for family in families.tolist()]


def _join(groups: Codes, links: Codes, counts: NDArray[np.bool_]) -> Codes:
    """Join the groups that share a link in the rows that `counts` marks."""
    size = groups.max() + links.max() + 2
    ends = groups[counts], groups.max() + 1 + links[counts]
    graph = coo_array((np.ones(counts.sum()), ends), shape=(size, size))
    return codes(connected_components(graph, directed=False)[1][groups])


# Forms of one word


# In letters.
LONGEST_AFFIX, SHORTEST_STEM = 6, 3
# A change of letters is regular if this many stems show it, and it links this many pairs for each word.
FEWEST_REGULAR, REGULAR_SHARE = 2, 0.015
# A family is a chain of different words if it has over this share of all words, and more words than this.
CHAIN_SHARE, SHORTEST_CHAIN = 0.25, 8
# Turkish has a dotless i, and Hebrew writes five letters differently at the end of a word.
_SAME_LETTERS = str.maketrans("\u0131ךםןףץ", "iכמנפצ")  # noqa: RUF001


class _SpellingChange(NamedTuple):
    """Two words that differ in one stretch: "cit" + "y" or "ies" + ""."""

    before: str
    one: str
    other: str
    after: str

    @property
    def words(self) -> tuple[str, str]:
        return self.before + self.one + self.after, self.before + self.other + self.after

    @property
    def stem(self) -> int:
        """How many letters the two share. The other words of a phrase do not count."""
        return len(self.before.rpartition(" ")[2]) + len(self.after.partition(" ")[0])

    @property
    def pattern(self) -> tuple[str, str, bool, bool]:
        """The change without its stem: the letters, and whether they are at the start and at the end."""
        return self.one, self.other, not self.before, not self.after


def words_of_forms(lemmas: Sequence[str], forms: Sequence[str]) -> list[str]:
    """Return for each row a lemma that stands for all forms of its word. A row without a lemma gives its form.

    A lemma that occurs with a form other than itself is a true one, and true lemmas are different words however alike
    they look. Any other may be just a form, so it joins the lemmas and forms that look like it.
    """
    written = set(zip(lemmas, forms, strict=True))
    # A phrase is given whole as the lemma of its last word.
    bare = set(lemmas) - {lemma for lemma, form in written if not _letters(f" {lemma}").endswith(_letters(f" {form}"))}
    if not bare:
        return list(lemmas)
    family = look_alikes([*lemmas, *forms])
    doubtful = {family[lemma] for lemma in bare}
    # Each row stands twice, to be linked by its lemma and by its form.
    links = [family[word] if family[word] in doubtful else "" for word in (*lemmas, *forms)]
    return name_families(join_linked([*lemmas, *lemmas], links)[: len(lemmas)], lemmas, min)


def look_alikes(words: Iterable[str], only_regular: bool = False) -> dict[str, str]:
    """Return for each word a name that it shares with those that look like forms of it.

    `only_regular` leaves out the changes that few of these words show, as in bear and beard, which may well be chance.
    """
    letters = {word: _letters(word) for word in set(words)}
    distinct = sorted(set(letters.values()))
    changes = list(_likely_changes(distinct, only_regular))
    largest = max(SHORTEST_CHAIN, CHAIN_SHARE * len(distinct))
    family: dict[str, str] = {}
    # The words of a chain are linked anew by the next, stricter rule.
    rules: list[Callable[[_SpellingChange], bool]] = [lambda _: True, _changes_ending, _adds_ending, lambda _: False]
    for rule in rules:
        pairs = [change.words for change in changes if rule(change)]
        for members in _connected([word for word in distinct if word not in family], pairs):
            if len(members) <= largest:
                family |= dict.fromkeys(members, members[0])
    return {word: family[own] for word, own in letters.items()}


def _letters(word: str) -> str:
    """Remove case and accents, so that "Mütter" is "mutter". An ideograph weighs as much as a whole stem."""
    letters = unicodedata.normalize("NFKD", word).casefold().translate(_SAME_LETTERS)
    return "".join(
        letter * SHORTEST_STEM if unicodedata.name(letter, "").startswith("CJK") else letter
        for letter in letters
        if not unicodedata.combining(letter)
    )


def _likely_changes(words: Sequence[str], only_regular: bool) -> Iterator[_SpellingChange]:
    """Yield changes of the ending, and others that are regular among these words, such as Swahili's m- and wa-."""
    by_pattern = defaultdict(list)
    for change in _changes(words):
        if _changes_ending(change) or _may_be_regular(change):
            by_pattern[change.pattern].append(change)
    for changes in by_pattern.values():
        # Stems count by their start, or actor and author would make a rule together with their plurals.
        stems = {(change.before + change.after)[:SHORTEST_STEM] for change in changes}
        if len(stems) >= FEWEST_REGULAR and len(changes) >= REGULAR_SHARE * len(words):
            yield from changes
        elif not only_regular:
            yield from filter(_changes_ending, changes)


def _changes(words: Sequence[str]) -> Iterator[_SpellingChange]:
    """Yield every two words that differ in one short stretch. Words that differ in a number are different words."""
    stretches = defaultdict(list)
    for word in words:
        for start in range(len(word) + 1):
            for end in range(start, min(start + LONGEST_AFFIX, len(word)) + 1):
                if end > start and (word[end - 1].isdigit() or word[end - 1] == " "):
                    break
                shortest = SHORTEST_STEM - 1 if end == len(word) else SHORTEST_STEM
                if len(word) - (end - start) >= shortest:
                    stretches[word[:start], word[end:]].append(word[start:end])
    for (before, after), found in stretches.items():
        for one, other in combinations(sorted(found), 2):
            # Otherwise the same two words differ in a shorter stretch, too.
            if one[:1] != other[:1] and one[-1:] != other[-1:]:
                yield _SpellingChange(before, one, other, after)


def _changes_ending(change: _SpellingChange) -> bool:
    """Recognize goat and goats, or woman and women. The longer the stem, the longer the endings may be."""
    stem = change.before.rpartition(" ")[2]
    endings = change.one + change.after, change.other + change.after
    return len(stem) >= max(SHORTEST_STEM, sum(map(len, endings)) - 2)


def _adds_ending(change: _SpellingChange) -> bool:
    return _changes_ending(change) and not change.one and not change.after


def _may_be_regular(change: _SpellingChange) -> bool:
    """Rule out short words that differ in one letter, such as cat and car, which are too common to count."""
    shortest = SHORTEST_STEM if change.after else SHORTEST_STEM - 1
    if len(change.one) == len(change.other):
        shortest += 1
    return change.stem >= shortest


def _connected(words: list[str], pairs: list[tuple[str, str]]) -> list[list[str]]:
    """Return the sets into which the pairs link these words, each in the words' order."""
    if not words:
        return []
    known = set(words)
    linked = [(word, str(number)) for number, pair in enumerate(pairs) if known.issuperset(pair) for word in pair]
    families = join_linked(words + [word for word, _ in linked], [""] * len(words) + [link for _, link in linked])
    members = defaultdict(list)
    for word, family in zip(words, families[: len(words)].tolist(), strict=True):
        members[family].append(word)
    return list(members.values())
