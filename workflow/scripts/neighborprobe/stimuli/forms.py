"""Which target words are most likely forms of one word, judged by their spelling alone and in any language.

Taking two words for one costs a little freedom in the split, while missing two forms lets a probe memorise a test word.
So the rules are generous. They cannot find an irregular form such as "mice": that needs a lemma.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from neighborprobe.formats.layout import Layout
from neighborprobe.formats.letter_case import fold_case
from neighborprobe.stimuli.families import join_linked, name_families
from neighborprobe.stimuli.rows import Row, to_sentences

# In letters.
LONGEST_AFFIX, SHORTEST_STEM = 6, 3
# A change of letters is regular if this many stems show it, and it links this many pairs for each word.
FEWEST_REGULAR, REGULAR_SHARE = 2, 0.015
# A family is a chain of different words if it has over this share of all words, and more words than this.
CHAIN_SHARE, SHORTEST_CHAIN = 0.25, 8
# Turkish has a dotless i, and Hebrew writes five letters differently at the end of a word.
_SAME_LETTERS = str.maketrans("\u0131ךםןףץ", "iכמנפצ")  # noqa: RUF001


class _Change(NamedTuple):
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


def with_forms_grouped(rows: list[Row], layout: Layout) -> list[Row]:
    """Give the forms of one target word one `target_group`, which the split, the intervals and the audit go by."""
    lemmas, labels = [row.target_lemma for row in rows], [row.label for row in rows]
    if layout.target is None or _is_one_to_one(lemmas, labels):
        return rows
    sentences, target = to_sentences(rows, layout.names), layout.names.index(layout.target)
    words = words_of_forms(lemmas, [fold_case(sentences.probed_words(row)[target]) for row in range(len(rows))])
    if words == lemmas:
        return rows
    if _is_one_to_one(words, labels):
        # The label says which word it is, so this is an identity task, whose words have several forms.
        return [replace(row, target_lemma=word) for row, word in zip(rows, words, strict=True)]
    groups = [row.target_group or row.target_lemma for row in rows]
    groups = name_families(join_linked(groups, words), groups, min)
    return [replace(row, target_group=group) for row, group in zip(rows, groups, strict=True)]


def _is_one_to_one(words: Sequence[str], labels: Sequence[str]) -> bool:
    return len(set(zip(words, labels, strict=True))) == len(set(words)) == len(set(labels))


def words_of_forms(lemmas: Sequence[str], forms: Sequence[str]) -> list[str]:
    """For each row, a lemma that stands for all forms of its word. Where a row has no lemma, give its form as one.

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
    """For each word, a name that it shares with those that look like forms of it.

    `only_regular` leaves out the changes that few of these words show, as in bear and beard, which may well be chance.
    """
    letters = {word: _letters(word) for word in set(words)}
    distinct = sorted(set(letters.values()))
    changes = list(_likely_changes(distinct, only_regular))
    largest = max(SHORTEST_CHAIN, CHAIN_SHARE * len(distinct))
    family: dict[str, str] = {}
    # The words of a chain are linked anew by the next, stricter rule.
    rules: list[Callable[[_Change], bool]] = [lambda _: True, _changes_ending, _adds_ending, lambda _: False]
    for rule in rules:
        pairs = [change.words for change in changes if rule(change)]
        for members in _connected([word for word in distinct if word not in family], pairs):
            if len(members) <= largest:
                family |= dict.fromkeys(members, members[0])
    return {word: family[own] for word, own in letters.items()}


def _letters(word: str) -> str:
    """Without case and accents, so that "Mütter" is "mutter". An ideograph weighs as much as a whole stem."""
    letters = unicodedata.normalize("NFKD", word).casefold().translate(_SAME_LETTERS)
    return "".join(
        letter * SHORTEST_STEM if unicodedata.name(letter, "").startswith("CJK") else letter
        for letter in letters
        if not unicodedata.combining(letter)
    )


def _likely_changes(words: Sequence[str], only_regular: bool) -> Iterator[_Change]:
    """Changes of the ending, and other changes that are regular among these words, such as Swahili's m- and wa-."""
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


def _changes(words: Sequence[str]) -> Iterator[_Change]:
    """Every two words that differ in one short stretch. Words that differ in a number are different words."""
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
                yield _Change(before, one, other, after)


def _changes_ending(change: _Change) -> bool:
    """As in goat and goats, or woman and women. The longer the stem, the longer the endings may be."""
    stem = change.before.rpartition(" ")[2]
    endings = change.one + change.after, change.other + change.after
    return len(stem) >= max(SHORTEST_STEM, sum(map(len, endings)) - 2)


def _adds_ending(change: _Change) -> bool:
    return _changes_ending(change) and not change.one and not change.after


def _may_be_regular(change: _Change) -> bool:
    """Short words that differ in one letter, such as cat and car or ball and call, are too common to mean anything."""
    shortest = SHORTEST_STEM if change.after else SHORTEST_STEM - 1
    if len(change.one) == len(change.other):
        shortest += 1
    return change.stem >= shortest


def _connected(words: list[str], pairs: list[tuple[str, str]]) -> list[list[str]]:
    """The sets into which the pairs link these words, each in the words' order."""
    if not words:
        return []
    known = set(words)
    linked = [(word, str(number)) for number, pair in enumerate(pairs) if known.issuperset(pair) for word in pair]
    families = join_linked(words + [word for word, _ in linked], [""] * len(words) + [link for _, link in linked])
    members = defaultdict(list)
    for word, family in zip(words, families[: len(words)].tolist(), strict=True):
        members[family].append(word)
    return list(members.values())
