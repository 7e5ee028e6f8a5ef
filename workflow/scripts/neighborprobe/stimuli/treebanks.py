"""From CoNLL-U files and a pattern to a balanced sentence table whose splits share no sentence and no target lemma."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neighborprobe.config.fields import MAX_LABELS
from neighborprobe.config.treebanks import LOWER_CASE, Treebank
from neighborprobe.errors import InputError
from neighborprobe.formats.files import derive_seed
from neighborprobe.formats.letter_case import dotless_words, fold_case
from neighborprobe.formats.sentences import MISSING, Sentences, Span, span_cell, word_index
from neighborprobe.formats.unreadable import Unreadable
from neighborprobe.stimuli.forms import words_of_forms
from neighborprobe.stimuli.patterns import Binding, Pattern, nearest
from neighborprobe.stimuli.progress import progress
from neighborprobe.stimuli.readable import lost_rows
from neighborprobe.stimuli.rows import check_positions_occur
from neighborprobe.stimuli.sides import Item, choose_sides
from neighborprobe.stimuli.spelling import wording
from neighborprobe.stimuli.splits import SPLITS
from neighborprobe.stimuli.tallies import Tally
from neighborprobe.stimuli.trees import Tree, features, read_trees

logger = logging.getLogger(__name__)

WITHHELD = "the words of its sentence are withheld"


class Match(NamedTuple):
    place: str
    sent_id: str
    text: str
    split: str | None
    label: str
    lemma: str
    form: str
    condition: str
    disjoint: tuple[str, ...]
    spans: tuple[Span | None, ...]
    row: int = 0  # among the candidates


class Search:
    """The matches of a treebank task that can be probed, and a tally of the others."""

    def __init__(self, treebank: Treebank) -> None:
        self.treebank, self.tally, self.files = treebank, Tally(), " and ".join(treebank.files)
        # Where the label is the lemma, both splits need each lemma.
        own = [] if treebank.label in LOWER_CASE else [treebank.target]
        self.disjoint = own + [name for name in treebank.disjoint if name != treebank.target]
        self._values: Counter[str] = Counter()
        self._features: set[str] = set()
        self._without_lemma: list[str] = []
        pattern = Pattern(treebank)
        self._withheld_sentences = 0
        self.matches = self._in_lower_case(list(self._without_repeats(self._find(pattern))))
        searched = self.tally.counts["searched", "sentences"]
        if not self.matches and (self.tally.counts["dropped", WITHHELD] or self._withheld_sentences > searched / 2):
            raise InputError(
                f"{self.files}: no match is left, and the words of {self._withheld_sentences:,} of the "
                f"{searched:,} sentences are withheld, with _ in their place. "
                "Restore them as the treebank's README says, or use other files."
            )
        if not self._values:
            raise InputError(f"{self.files}: the pattern has no match. {pattern.why_no_match()}")
        for finding in pattern.unseen_values():
            logger.warning(f"{self.files}: {finding}")
        self._check_labels()
        if self.disjoint and self._without_lemma:
            logger.warning(
                f"{self._without_lemma[0]}: a word to keep apart has no lemma, as in {len(self._without_lemma):,} "
                "matches. Its form stands in. Only the target's forms are then kept together, if they look alike."
            )
        self._words = self._group_forms()

    def _group_forms(self) -> dict[str, str]:
        """For each target lemma, one that stands for its word. Empty unless forms stand in for lemmas."""
        lemmas, forms = [match.lemma for match in self.matches], [match.form for match in self.matches]
        if self.treebank.target not in self.disjoint or not (self._without_lemma or lemmas == forms):
            return {}
        words = dict(zip(lemmas, words_of_forms(lemmas, forms), strict=True))
        self.matches = [match._replace(disjoint=(words[match.lemma], *match.disjoint[1:])) for match in self.matches]
        return words

    def _find(self, pattern: Pattern) -> Iterator[Match]:
        sides = {"train": self.treebank.train, "test": self.treebank.test, None: self.treebank.file}
        for split, path in ((split, path) for split, paths in sides.items() for path in paths or ()):
            for tree in progress(read_trees(os.path.expanduser(path), self.treebank.encoding), path, None):
                self.tally.add("searched", "sentences")
                self._withheld_sentences += tree.is_withheld
                for binding in pattern.matches(tree):
                    self.tally.add("matched", "target words")
                    if reason := self._fault(tree, binding):
                        self.tally.drop(reason, tree.place)
                    else:
                        yield self._match(tree, binding, split)

    def _fault(self, tree: Tree, binding: Binding) -> str | None:
        name, labels, target = self.treebank.label, self.treebank.labels, tree.words[binding[self.treebank.target]]
        value = fold_case(target.value(name), labels or ()) if name in LOWER_CASE else target.value(name)
        self._values[value] += 1
        if tree.is_withheld:
            return WITHHELD
        self._features.update(features(target.feats))
        if not value:
            return f"the target has no {name}"
        if "," in value and name in features(target.feats) and value not in (labels or ()):
            return f"the target has several values of {name}"
        if labels and value not in labels:
            return f"its {name} is not among the labels"
        if not all(tree.spans[at] for at in binding.values()):
            return "a word has no characters of its own"
        return None

    def _match(self, tree: Tree, binding: Binding, split: str | None) -> Match:
        def value(name: str, key: str) -> str:
            return tree.words[binding[name]].value(key) if name in binding else ""

        treebank, target = self.treebank, self.treebank.target
        places = [binding.get(name, MISSING) for name in treebank.words]
        places += [binding[target] + offset for offset in treebank.neighbours.values()]
        apart = [tree.words[binding[name]] for name in self.disjoint if name in binding]
        if any(node.lemma == "_" != node.form for node in apart):
            self._without_lemma.append(tree.place)
        word, _, key = (treebank.condition or "").rpartition(".")
        return Match(
            *(tree.place, tree.sent_id, tree.text, split),
            label=value(target, treebank.label),
            lemma=value(target, "lemma"),
            form=value(target, "form"),
            condition=value(word, key),
            # Rows that lack a word do not share it.
            disjoint=tuple(value(name, "lemma") or tree.place for name in self.disjoint),
            spans=tuple(tree.spans[at] if 0 <= at < len(tree.spans) else None for at in places),
        )

    def _in_lower_case(self, matches: list[Match]) -> list[Match]:
        """Put the lemmas and forms in lower case. This comes last, since the other matches may show what an I is."""
        treebank = self.treebank
        written = (word for match in matches for word in (match.lemma, match.form, match.condition, *match.disjoint))
        known = dotless_words(written)
        label_is_a_word = treebank.label in LOWER_CASE
        condition_is_a_word = (treebank.condition or "").rpartition(".")[2] in LOWER_CASE
        return [
            match._replace(
                label=fold_case(match.label, treebank.labels or known) if label_is_a_word else match.label,
                lemma=fold_case(match.lemma, known),
                form=fold_case(match.form, known),
                condition=fold_case(match.condition, known) if condition_is_a_word else match.condition,
                disjoint=tuple(fold_case(lemma, known) for lemma in match.disjoint),
            )
            for match in matches
        ]

    def _without_repeats(self, matches: Iterator[Match]) -> Iterator[Match]:
        seen, target = set(), list(self.treebank.words).index(self.treebank.target)
        for match in matches:
            start, _ = match.spans[target] or (0, 0)
            if (key := (match.split, wording(match.text), len(wording(match.text[:start])))) in seen:
                self.tally.drop("it repeats another row", match.place)
            else:
                seen.add(key)
                yield match

    def _check_labels(self) -> None:
        name, found = self.treebank.label, {value: count for value, count in self._values.most_common() if value}
        if not found:
            raise InputError(f"{self.files}: no target word has the `label` {name!r}. {nearest(name, self._features)}")
        for label in self.treebank.labels or ():
            if label not in found:
                raise InputError(f"{self.files}: no target word has the {name} {label!r}. {nearest(label, found)}")
        if len(self.labels) > MAX_LABELS:
            raise InputError(f"{self.files}: {name} has over {MAX_LABELS:,} values. Choose some under `labels`.")
        if len(self.labels) < 2 or not self.matches:
            raise InputError(f"{self.files}: fewer than two values of {name} remain. {self._account()} Loosen `words`.")
        if self.treebank.condition and not any(match.condition for match in self.matches):
            raise InputError(
                f"{self.files}: no match has a value for the `condition` {self.treebank.condition}. "
                "Spell a feature as the file does, as in verb.Tense."
            )

    @property
    def labels(self) -> list[str]:
        return self.treebank.labels or sorted({match.label for match in self.matches})

    def _account(self) -> str:
        dropped = [f"{count:,} because {reason}" for outcome, reason, count, _ in self.tally if outcome == "dropped"]
        matched = f"{self._values.total():,} words matched"
        return f"{matched}, and dropped were {'; '.join(dropped)}." if dropped else f"{matched}."

    def candidates(self) -> Sentences:
        """The matches before they are split, for the encoders to try."""
        return self._table(self.matches)

    def choose(self, seed: int, unreadable: Unreadable | None = None) -> Sentences:
        """The task's table. `unreadable` refers to the rows of `candidates`. Call it once: it adds to the tally."""
        unreadable = unreadable or Unreadable({}, {})
        lost = lost_rows(self.candidates(), self.treebank.target, unreadable) if any(unreadable) else {}
        for row, (reason, cause) in lost.items():
            self.tally.drop(reason, f"{self.matches[row].place}: {cause}")
        readable = [match._replace(row=row) for row, match in enumerate(self.matches) if row not in lost]
        separate = list(self._separated(readable, seed))
        self._check_sides(separate)
        order = np.random.default_rng(derive_seed(seed, "balance")).permutation(len(separate)).tolist()
        train, test = ([separate[row] for row in order if separate[row].split == split] for split in SPLITS)
        test = self._balanced("test", test)
        train = list(self._unlike(test, train))
        self._check_sides(train + test)
        chosen = {*self._balanced("train", train), *test}
        kept = [match for match in separate if match in chosen]
        for split in SPLITS:
            self.tally.add("kept", split, sum(match.split == split for match in kept))
        joined, positions = [], self.treebank.positions
        for row, match in enumerate(kept):
            for position in positions:
                if encoder := unreadable.joined.get((match.row, position)):
                    self.tally.miss(position, f"{match.place}: {encoder}")
                    joined.append((row, position))
        sentences = self._table(kept).without_words(joined)
        check_positions_occur(sentences, self.files)
        return sentences

    def _separated(self, matches: list[Match], seed: int) -> Iterator[Match]:
        items = [Item(match.label, match.disjoint, wording(match.text), match.split) for match in matches]
        chosen = choose_sides(items, self.treebank.balance, derive_seed(seed, "sides")) if items else []
        for match, sides in zip(matches, chosen, strict=True):
            split = match.split or (*sides.lemmas, sides.sentence)[0]
            if astray := [name for name, side in zip(self.disjoint, sides.lemmas, strict=True) if side != split]:
                self.tally.drop(f"the lemma of {astray[0]} is on the other side", match.place)
            elif sides.sentence != split:
                self.tally.drop("its sentence is on the other side", match.place)
            else:
                yield match._replace(split=split)

    def _unlike(self, tested: list[Match], matches: list[Match]) -> Iterator[Match]:
        """One written word may have two lemmas, as German "verheiratet" has, and a probe could memorise it."""
        forms = {match.form for match in tested if self.treebank.target in self.disjoint}
        for match in matches:
            if match.form in forms:
                self.tally.drop("its target is a test word, under another lemma", match.place)
            else:
                yield match

    def _check_sides(self, matches: list[Match]) -> None:
        occurring = {(match.split, match.label) for match in matches}
        for split, label in ((split, label) for split in SPLITS for label in self.labels):
            if (split, label) not in occurring:
                raise InputError(
                    f"{self.files}: no {split} row is left with the {self.treebank.label} {label!r}, which "
                    f"{self._values[label]:,} target words have. {self._account()} "
                    "Choose frequent values under `labels`, loosen `words`, or add files."
                )

    def _balanced(self, split: str, matches: list[Match]) -> list[Match]:
        """The first rows of each label."""
        by_label: defaultdict[str, list[Match]] = defaultdict(list)
        for match in matches:
            by_label[match.label].append(match)
        sizes = {label: len(rows) for label, rows in by_label.items()}
        even = dict.fromkeys(sizes, min(sizes.values())) if self.treebank.balance else sizes
        total = sum(even.values())
        limit = min(total, getattr(self.treebank.at_most, split, total))
        kept = []
        for label, rows in by_label.items():
            allowed = max(1, even[label] * limit // total)
            kept += rows[:allowed]
            for rank, match in enumerate(rows[allowed:], allowed):
                reason = "the labels are balanced" if rank >= even[label] else "`at_most` is reached"
                self.tally.drop(reason, match.place)
        if not self.treebank.labels and len(sizes) > 2 and total < len(matches) / 2:
            logger.warning(
                f"{self.files}: balancing drops most {split} rows, since {min(sizes, key=sizes.__getitem__)!r} "
                f"has only {min(sizes.values())}. Leave rare values out of `labels`."
            )
        return kept

    def _table(self, matches: list[Match]) -> Sentences:
        positions = self.treebank.positions
        columns = {
            "split": [match.split or "" for match in matches],
            "label": [match.label for match in matches],
            "target_lemma": [match.lemma for match in matches],
            **({"target_group": [self._words[match.lemma] for match in matches]} if self._words else {}),
            **({"condition": [match.condition or "none" for match in matches]} if self.treebank.condition else {}),
            "sent_id": [match.sent_id for match in matches],
            **{f"{name}_span": [span_cell(match.spans[i]) for match in matches] for i, name in enumerate(positions)},
        }
        indices = [[word_index(match.text, span) for span in match.spans] for match in matches]
        return Sentences([match.text for match in matches], positions, np.array(indices, dtype=np.int64), columns)
