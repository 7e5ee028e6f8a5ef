"""From CoNLL-U files and a pattern to a balanced sentence table whose folds share no sentence and no target lemma."""

import copy
import difflib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from neighborprobe.config.fields import MAX_LABELS
from neighborprobe.config.tasks import Folding, neighbours
from neighborprobe.config.treebanks import LOWER_CASE, Range, Traits, Treebank
from neighborprobe.errors import InputError
from neighborprobe.stimuli.conllu import Node, Tree, features, read_trees
from neighborprobe.stimuli.families import join_linked, name_families, words_of_forms
from neighborprobe.stimuli.foils import AttestedForms, Form
from neighborprobe.stimuli.folds import (
    has_the_same_conditions,
    incomplete_folds,
    possible_folds,
    warn_of_fewer_folds,
    with_folds,
)
from neighborprobe.stimuli.splits import TEST_SHARE
from neighborprobe.stimuli.tallies import Tally, lost_rows, progress
from neighborprobe.stimuli.treebank_splits import Candidate, choose_sides
from neighborprobe.stimuli.validation import SPLITS, check_positions_occur
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.files import derive_seed
from neighborprobe.storage.sentences import MISSING, Sentences, Span, Unreadable, span_cell, word_index
from neighborprobe.storage.spelling import dotless_words, fold_case, lower_cases, sentence_key

logger = logging.getLogger(__name__)

WITHHELD = "the words of its sentence are withheld"
# A family of rows is left whole up to this many times the size of a fold, since to cut it costs rows.
LARGEST_FAMILY = 1.25

# For each word of the pattern that was found, its place among the sentence's words.
Binding = dict[str, int]
# The allowed values of each column or feature.
Constraints = dict[str, list[str]]


class Match(NamedTuple):
    """One target word with the other words of the pattern."""

    place: str
    sent_id: str
    text: str
    split: str | None
    label: str
    lemma: str
    form: str
    condition: str
    disjoint: tuple[str, ...]  # the lemmas that may be on one side of the split only
    spans: tuple[Span | None, ...]  # of each position
    predicted: Form | None = None  # the word that becomes the blank
    foil: str = ""
    row: int = 0  # among the candidates


class TreebankSearch:
    """The matches of a treebank task that can be probed, and a tally of the others."""

    def __init__(self, treebank: Treebank) -> None:
        self.treebank, self.tally, self.files = treebank, Tally(), " and ".join(treebank.files)
        # Where the label is the lemma, both splits need each lemma.
        own = [] if treebank.label in LOWER_CASE else [treebank.target]
        self.disjoint = own + [name for name in treebank.disjoint if name != treebank.target]
        self._label_counts: Counter[str] = Counter()
        self._features: set[str] = set()
        self._without_lemma: list[str] = []
        pattern = Pattern(treebank)
        self._withheld_sentences = 0
        self._forms = AttestedForms(treebank.label)
        self.matches = self._in_lower_case(list(self._without_repeats(self._find(pattern))))
        if treebank.predicts:
            self.matches = list(self._with_foils(self.matches, self.labels))
        self._check_matches(pattern)
        self._target_groups = self._group_forms()

    def _check_matches(self, pattern: "Pattern") -> None:
        """Explain why a search found nothing to probe, and warn of what may have gone wrong in one that did."""
        searched = self.tally.counts["searched", "sentences"]
        if not self.matches and (self.tally.counts["dropped", WITHHELD] or self._withheld_sentences > searched / 2):
            raise InputError(
                f"{self.files}: no match is left, and the words of {self._withheld_sentences:,} of the "
                f"{searched:,} sentences are withheld, with _ in their place. "
                "Restore them as the treebank's README says, or use other files."
            )
        if not self._label_counts:
            raise InputError(f"{self.files}: the pattern has no match. {pattern.why_no_match()}")
        for finding in pattern.unseen_values():
            logger.warning(f"{self.files}: {finding}")
        self._check_labels()
        if self.disjoint and self._without_lemma:
            logger.warning(
                f"{self._without_lemma[0]}: a word to keep apart has no lemma, as in {len(self._without_lemma):,} "
                "matches. Its form stands in. Only the target's forms are then kept together, if they look alike."
            )

    def _group_forms(self) -> dict[str, str]:
        """Return for each target lemma one that stands for its word, if forms stand in for lemmas."""
        lemmas, forms = [match.lemma for match in self.matches], [match.form for match in self.matches]
        if self.treebank.target not in self.disjoint or not (self._without_lemma or lemmas == forms):
            return {}
        words = dict(zip(lemmas, words_of_forms(lemmas, forms), strict=True))
        self.matches = [match._replace(disjoint=(words[match.lemma], *match.disjoint[1:])) for match in self.matches]
        return words

    def _find(self, pattern: "Pattern") -> Iterator[Match]:
        for path, split in self.treebank.files_with_splits:
            for tree in progress(read_trees(path, self.treebank.encoding), path, None):
                self.tally.add("searched", "sentences")
                self._withheld_sentences += tree.is_withheld
                if self.treebank.predicts:
                    self._forms.add(tree)
                for binding in pattern.matches(tree):
                    self.tally.add("matched", "target words")
                    if reason := self._fault(tree, binding):
                        self.tally.drop(reason, tree.place)
                    else:
                        yield self._match(tree, binding, split)

    def _fault(self, tree: Tree, binding: Binding) -> str | None:
        """Return the reason why a match cannot be probed, if there is one."""
        name, labels, target = self.treebank.label, self.treebank.labels, tree.words[binding[self.treebank.target]]
        value = fold_case(target.value(name), labels or ()) if name in LOWER_CASE else target.value(name)
        self._label_counts[value] += 1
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
        if predicts := self.treebank.predicts:
            return self._fault_of_blank(tree, binding[predicts], value)
        return None

    def _fault_of_blank(self, tree: Tree, at: int, label: str) -> str | None:
        """Return the reason why a word cannot become the blank, if there is one."""
        name, feature = self.treebank.predicts, self.treebank.label
        if not tree.words[at].value(feature):
            return f"{name} has no {feature}"
        if not (form := self._forms.form(tree, at)):
            return f"{name} has no lemma, or is misspelt"
        if label not in form.values:
            return f"{name} has another {feature} than the target"
        start, end = tree.spans[at] or (0, 0)
        if BLANK in tree.text or "_" in tree.text[max(start - 1, 0) : end + 1]:
            return "its own underscores would be taken for the blank"
        return None

    def _with_foils(self, matches: list[Match], labels: list[str]) -> Iterator[Match]:
        """Yield the matches that have a foil. This waits until all files are read, since any may attest one."""
        reason = f"no other form of {self.treebank.predicts} is attested that differs only in {self.treebank.label}"
        for match in matches:
            if match.predicted and (foil := self._forms.foil(match.predicted, match.label, labels)):
                yield match._replace(foil=foil)
            else:
                self.tally.drop(reason, match.place)

    def _match(self, tree: Tree, binding: Binding, split: str | None) -> Match:
        def value(name: str, key: str) -> str:
            return tree.words[binding[name]].value(key) if name in binding else ""

        treebank, target = self.treebank, self.treebank.target
        places = [binding.get(name, MISSING) for name in treebank.words]
        places += [binding[target] + offset for offset in neighbours(treebank.reach).values()]
        apart = [tree.words[binding[name]] for name in self.disjoint if name in binding]
        if any(node.lemma == "_" != node.form for node in apart):
            self._without_lemma.append(tree.place)
        word, _, key = (treebank.condition or "").rpartition(".")
        return Match(
            place=tree.place,
            sent_id=tree.sent_id,
            text=tree.text,
            split=split,
            label=value(target, treebank.label),
            lemma=value(target, "lemma"),
            form=value(target, "form"),
            condition=value(word, key),
            # Rows that lack a word do not share it.
            disjoint=tuple(value(name, "lemma") or tree.place for name in self.disjoint),
            spans=tuple(tree.spans[at] if 0 <= at < len(tree.spans) else None for at in places),
            predicted=self._forms.form(tree, binding[treebank.predicts]) if treebank.predicts else None,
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
            if (key := (match.split, sentence_key(match.text), len(sentence_key(match.text[:start])))) in seen:
                self.tally.drop("it repeats another row", match.place)
            else:
                seen.add(key)
                yield match

    def _check_labels(self) -> None:
        name, found = self.treebank.label, {value: count for value, count in self._label_counts.most_common() if value}
        if not found:
            raise InputError(f"{self.files}: no target word has the `label` {name!r}. {_nearest(name, self._features)}")
        for label in self.treebank.labels or ():
            if label not in found:
                raise InputError(f"{self.files}: no target word has the {name} {label!r}. {_nearest(label, found)}")
        if len(self.labels) > MAX_LABELS:
            raise InputError(f"{self.files}: {name} has over {MAX_LABELS:,} values. Choose some under `labels`.")
        if len(self.labels) < 2 or not self.matches:
            raise InputError(
                f"{self.files}: fewer than two values of {name} remain. {self._describe_losses()} Loosen `words`."
            )
        if self.treebank.condition and not any(match.condition for match in self.matches):
            raise InputError(
                f"{self.files}: no match has a value for the `condition` {self.treebank.condition}. "
                "Spell a feature as the file does, as in verb.Tense."
            )

    @property
    def labels(self) -> list[str]:
        return self.treebank.labels or sorted({match.label for match in self.matches})

    def _describe_losses(self) -> str:
        """Say how many words matched and why they were dropped, for messages."""
        dropped = [f"{count:,} because {reason}" for outcome, reason, count, _ in self.tally if outcome == "dropped"]
        matched = f"{self._label_counts.total():,} words matched"
        return f"{matched}, and dropped were {'; '.join(dropped)}." if dropped else f"{matched}."

    def candidates(self) -> Sentences:
        """Return the matches before they are split, for the encoders to try."""
        return self._table(self.matches)

    def choose(self, seed: int, unreadable: Unreadable | None = None, folding: Folding | None = None) -> Sentences:
        """Deal the matches to folds or split them, balance them, and add to the tally.

        `unreadable` refers to the rows of `candidates`.
        """
        unreadable = unreadable or Unreadable({}, {})
        lost = lost_rows(self.candidates(), self.treebank.target, unreadable) if any(unreadable) else {}
        for row, (reason, cause) in lost.items():
            self.tally.drop(reason, f"{self.matches[row].place}: {cause}")
        readable = [match._replace(row=row) for row, match in enumerate(self.matches) if row not in lost]
        chosen = None
        if folding and self._may_be_pooled(folding):
            chosen = self._in_folds(readable, folding.folds, seed, unreadable)
        kept, folds = chosen or (self._in_one_split(readable, seed), [])
        for match in kept:
            for position in self.treebank.layout.positions:
                self.tally.miss(unreadable, match.row, position, match.place)
        sentences = self._readable_table(kept, unreadable)
        if folds:
            sentences = with_folds(sentences, folds)
        check_positions_occur(sentences, self.files)
        self.tally.keep(sentences)
        return sentences

    def _may_be_pooled(self, folding: Folding) -> bool:
        splits, conditions = [match.split for match in self.matches], [match.condition for match in self.matches]
        return bool(self.treebank.file) or (folding.replaces_split and has_the_same_conditions(splits, conditions))

    def _in_one_split(self, matches: list[Match], seed: int) -> list[Match]:
        """Return the matches that a single split keeps, each with its side."""
        separate = list(self._separated(matches, seed))
        self._check_sides(separate)
        train, test = ([match for match in _shuffled(separate, seed) if match.split == split] for split in SPLITS)
        self._warn_of_rare_labels("test rows", test)
        test = self._balanced(test, getattr(self.treebank.at_most, "test", None))
        train = list(self._without_test_forms(test, train))
        self._check_sides(train + test)
        self._warn_of_rare_labels("train rows", train)
        chosen = {*self._balanced(train, getattr(self.treebank.at_most, "train", None)), *test}
        return [match for match in separate if match in chosen]

    def _in_folds(
        self, matches: list[Match], wanted: int, seed: int, unreadable: Unreadable
    ) -> tuple[list[Match], list[int]] | None:
        """Return the matches that are kept, and the fold of each; None if there cannot be two folds."""
        before, at_most = copy.deepcopy(self.tally), self.treebank.at_most
        count = min(wanted, 1 + at_most.train // len(self.labels)) if at_most else wanted
        shared = "sentence and no lemma" if self.disjoint else "sentence"
        matches = list(self._without_repeats(match._replace(split=None) for match in matches))
        if {match.label for match in matches} == set(self.labels):
            matches = self._cut_apart(matches, count, seed)
            after_cuts, table = self.tally, self._readable_table(matches, unreadable)
            for folds in possible_folds(table, self._families(matches), count, seed):
                self.tally = copy.deepcopy(after_cuts)
                rows = self._balanced_folds(matches, folds, seed)
                kept_folds = [folds[row] for row in rows]
                if not incomplete_folds(with_folds(table.take(rows), kept_folds)):
                    self._warn_of_rare_labels("rows", matches)
                    warn_of_fewer_folds(self.files, max(folds) + 1, wanted, shared)
                    return [matches[row] for row in rows], kept_folds
        self.tally = before
        warn_of_fewer_folds(self.files, 1, wanted, shared)
        return None

    def _families(self, matches: list[Match]) -> list[str]:
        """Name for each match the family of those that its sentence, its lemmas and its target's form link it to."""
        sentences = [sentence_key(match.text) for match in matches]
        links = [list(lemmas) for lemmas in zip(*(match.disjoint for match in matches), strict=True)]
        if self.treebank.target in self.disjoint:
            links.append([match.form for match in matches])
        return name_families(join_linked(sentences, *links), sentences, min)

    def _cut_apart(self, matches: list[Match], count: int, seed: int) -> list[Match]:
        """Drop as few matches as the search can, so that no family of the others is much larger than a fold.

        Sentences with several targets link most lemmas of a treebank. So a fold's worth of rows is split off at a time.
        """
        apart: list[Match] = []
        rest = matches
        for folds_left in range(count, 1, -1):
            if max(Counter(self._families(rest)).values()) <= LARGEST_FAMILY * (len(apart) + len(rest)) / count:
                break
            before = copy.deepcopy(self.tally)
            separate = list(self._separated(rest, seed, 1 / folds_left))
            train, test = ([match for match in separate if match.split == split] for split in SPLITS)
            train = list(self._without_test_forms(test, train))
            if any({match.label for match in side} != set(self.labels) for side in (train, test)):
                self.tally = before
                break
            apart, rest = apart + test, [match._replace(split=None) for match in train]
        return sorted(apart + rest, key=lambda match: match.row)

    def _balanced_folds(self, matches: list[Match], folds: list[int], seed: int) -> list[int]:
        """Return the places of the matches that remain once each fold is balanced, and no run exceeds `at_most`."""
        at_most, count = self.treebank.at_most, max(folds) + 1
        limit = min(at_most.test, at_most.train // (count - 1)) if at_most else None
        fold_of, shuffled = dict(zip(matches, folds, strict=True)), _shuffled(matches, seed)
        kept: set[Match] = set()
        for fold in range(count):
            kept.update(self._balanced([match for match in shuffled if fold_of[match] == fold], limit))
        return [place for place, match in enumerate(matches) if match in kept]

    def _separated(self, matches: list[Match], seed: int, test_share: float = TEST_SHARE) -> Iterator[Match]:
        """Yield the matches that remain once each lemma and sentence is on one side, with their split."""
        items = [Candidate(match.label, match.disjoint, sentence_key(match.text), match.split) for match in matches]
        chosen = choose_sides(items, self.treebank.balance, derive_seed(seed, "sides"), test_share) if items else []
        for match, sides in zip(matches, chosen, strict=True):
            split = match.split or (*sides.lemmas, sides.sentence)[0]
            if astray := [name for name, side in zip(self.disjoint, sides.lemmas, strict=True) if side != split]:
                self.tally.drop(f"the lemma of {astray[0]} is on the other side", match.place)
            elif sides.sentence != split:
                self.tally.drop("its sentence is on the other side", match.place)
            else:
                yield match._replace(split=split)

    def _without_test_forms(self, tested: list[Match], matches: list[Match]) -> Iterator[Match]:
        """Yield the matches whose form is no test word. One form may have two lemmas, as "verheiratet" has."""
        forms = {match.form for match in tested if self.treebank.target in self.disjoint}
        for match in matches:
            if match.form in forms:
                self.tally.drop("its target is a test word, under another lemma", match.place)
            else:
                yield match

    def _check_sides(self, matches: list[Match]) -> None:
        occurring = {(match.split, match.label) for match in matches}
        for split, label in product(SPLITS, self.labels):
            if (split, label) not in occurring:
                raise InputError(
                    f"{self.files}: no {split} row is left with the {self.treebank.label} {label!r}, which "
                    f"{self._label_counts[label]:,} target words have. {self._describe_losses()} "
                    "Choose frequent values under `labels`, loosen `words`, or add files."
                )

    def _balanced(self, matches: list[Match], at_most: int | None) -> list[Match]:
        """Return the first rows of each label, as many as `balance` and `at_most` allow."""
        by_label: defaultdict[str, list[Match]] = defaultdict(list)
        for match in matches:
            by_label[match.label].append(match)
        sizes = {label: len(rows) for label, rows in by_label.items()}
        even = dict.fromkeys(sizes, min(sizes.values())) if self.treebank.balance else sizes
        total = sum(even.values())
        limit = min(total, at_most or total)
        kept = []
        for label, rows in by_label.items():
            allowed = max(1, even[label] * limit // total)
            kept += rows[:allowed]
            for rank, match in enumerate(rows[allowed:], allowed):
                reason = "the labels are balanced" if rank >= even[label] else "`at_most` is reached"
                self.tally.drop(reason, match.place)
        return kept

    def _warn_of_rare_labels(self, rows: str, matches: list[Match]) -> None:
        sizes = Counter(match.label for match in matches)
        rarest = min(sizes, key=sizes.__getitem__)
        drops_most = self.treebank.balance and len(sizes) * sizes[rarest] < len(matches) / 2
        if drops_most and not self.treebank.labels and len(sizes) > 2:
            logger.warning(
                f"{self.files}: balancing drops most {rows}, since {rarest!r} has only {sizes[rarest]}. "
                "Leave rare values out of `labels`."
            )

    def _readable_table(self, matches: list[Match], unreadable: Unreadable) -> Sentences:
        """Return the table without the words that an encoder joins to a neighbour."""
        places = product(enumerate(matches), self.treebank.layout.positions)
        missing = [(row, position) for (row, match), position in places if (match.row, position) in unreadable.missing]
        return self._table(matches).without_words(missing)

    def _table(self, matches: list[Match]) -> Sentences:
        positions = self.treebank.layout.positions
        columns = {
            "split": [match.split or "" for match in matches],
            "label": [match.label for match in matches],
            "target_lemma": [match.lemma for match in matches],
        }
        if self._target_groups:
            columns["target_group"] = [self._target_groups[match.lemma] for match in matches]
        if self.treebank.condition:
            columns["condition"] = [match.condition or "none" for match in matches]
        if self.treebank.predicts:
            columns["expected"] = [match.predicted.text for match in matches if match.predicted]
            columns["foil"] = [match.foil for match in matches]
            # Real sentences have no partners to swap with.
            columns["pair"] = [""] * len(matches)
            matches = [_with_blank(match, positions.index(self.treebank.predicts)) for match in matches]
        columns["sent_id"] = [match.sent_id for match in matches]
        for i, name in enumerate(positions):
            columns[f"{name}_span"] = [span_cell(match.spans[i]) for match in matches]
        indices = [[word_index(match.text, span) for span in match.spans] for match in matches]
        return Sentences([match.text for match in matches], positions, np.array(indices, dtype=np.int64), columns)


def _with_blank(match: Match, position: int) -> Match:
    """Put the blank in place of the word at a position, and move the spans of the words after it."""
    start, end = match.spans[position] or (0, 0)
    shift = len(BLANK) - (end - start)
    spans = tuple(
        span and (span[0] + shift if span[0] >= end else span[0], span[1] + shift if span[1] >= end else span[1])
        for span in match.spans
    )
    return match._replace(text=match.text[:start] + BLANK + match.text[end:], spans=spans)


def _shuffled(matches: list[Match], seed: int) -> list[Match]:
    """Put the matches in the order in which balancing keeps them."""
    return [matches[row] for row in np.random.default_rng(derive_seed(seed, "balance")).permutation(len(matches))]


# Finding a pattern's words in a sentence


class Pattern:
    """A backtracking search for a task's `words`. It remembers what it saw, to explain a failure."""

    def __init__(self, treebank: Treebank) -> None:
        self.words, self.target = treebank.words, treebank.target
        self.constraints = {name: _constraints(word) for name, word in self.words.items()}
        self.exceptions = {name: _constraints(word.unless) for name, word in self.words.items() if word.unless}
        self.optional = [name for name, word in self.words.items() if word.optional]
        self.required = [self.target]
        # Words that are tied to those before them come first, which keeps the search small.
        while rest := [name for name in self.words if name not in self.required + self.optional]:
            self.required.append(max(rest, key=lambda name: sum(self._are_tied(name, b) for b in self.required)))
        self._tags: set[tuple[str, str, str, str]] = set()
        self._unfound = set(self.required)

    def _are_tied(self, first: str, second: str) -> bool:
        return first in self.words[second].anchors or second in self.words[first].anchors

    def matches(self, tree: Tree) -> Iterator[Binding]:
        """Yield one match for each target word: of several, one with characters for all, then the nearest words."""
        self._tags.update((node.upos, node.xpos, node.feats, node.deprel) for node in tree.words)
        fitting = {name: self._fitting(name, tree.words) for name in self.words}
        self._unfound = {name for name in self._unfound if not fitting[name]}
        if not all(fitting[name] for name in self.required):
            return
        for target in fitting[self.target]:
            near = {name: sorted(places, key=lambda at: abs(at - target)) for name, places in fitting.items()}
            written = {name: [at for at in places if tree.spans[at]] for name, places in near.items()}
            start = {self.target: target}
            if found := self._complete(tree, start, written) or self._complete(tree, start, near):
                for name in self.optional:
                    if found.keys() >= set(self.words[name].anchors):
                        found = next(self._extended(tree, found, name, written[name]), found)
                yield found

    def _fitting(self, name: str, nodes: list[Node]) -> list[int]:
        """Return the places of the words that have the traits of `name`."""
        places = list(range(len(nodes)))
        for key, allowed in self.constraints[name].items():
            places = [at for at in places if _has(nodes[at], key, allowed)]
        if unless := self.exceptions.get(name):
            places = [at for at in places if not all(_has(nodes[at], *constraint) for constraint in unless.items())]
        return places[-1:] if self.words[name].last else places

    def _complete(self, tree: Tree, bound: Binding, places: dict[str, list[int]]) -> Binding | None:
        """Return the first way to find all the other required words, or None."""
        if len(bound) == len(self.required):
            return bound
        name = self.required[len(bound)]
        options = self._extended(tree, bound, name, places[name])
        return next(filter(None, (self._complete(tree, each, places) for each in options)), None)

    def _extended(self, tree: Tree, bound: Binding, name: str, places: list[int]) -> Iterator[Binding]:
        """Yield each way to add one word that agrees with those found so far."""
        for at in places:
            if all(
                self._holds(tree, name, at, other, there) and self._holds(tree, other, there, name, at)
                for other, there in bound.items()
            ):
                yield bound | {name: at}

    def _holds(self, tree: Tree, name: str, at: int, other: str, there: int) -> bool:
        """Check what the word `name` asks of the word `other`."""
        word = self.words[name]
        return (
            (word.head != other or tree.words[at].head == there)
            and (at != there or word.last or self.words[other].last)
            and _within(at - there, word.offset.get(other))
            and _within(abs(at - there), word.distance.get(other))
        )

    def unseen_values(self) -> list[str]:
        """Return a sentence for each tag or feature of the pattern that no word so far had."""
        nodes = [Node("", "", upos, xpos, feats, None, deprel) for upos, xpos, feats, deprel in self._tags]
        names = {feature for node in nodes for feature in features(node.feats)}
        findings = []
        for name, constraints in [*self.constraints.items(), *self.exceptions.items()]:
            for key, allowed in constraints.items():
                if key in LOWER_CASE:
                    continue
                seen = {node.value(key) for node in nodes} - {""}
                for value in allowed:
                    if not any(_has(node, key, [value]) for node in nodes):
                        hint = _nearest(value, seen) if seen or key.islower() else _nearest(key, names)
                        if "," in value and key.islower():
                            hint = f"Write several in brackets, as in [{value}]."
                        findings.append(f"`words.{name}` asks for the {key} {value!r}, which no word has. {hint}")
        return findings

    def why_no_match(self) -> str:
        alone = [f"No word has all the traits of `words.{name}`. Loosen them." for name in sorted(self._unfound)]
        together = "Each of its words occurs, but never with the others as `head`, `offset` and `distance` ask."
        return [*self.unseen_values(), *alone, together][0]


def _nearest(value: str, known: Iterable[str]) -> str:
    """Suggest the known value that is most like this one, or else list them."""
    spellings = {fold_case(each): each for each in sorted(known)}
    if close := difflib.get_close_matches(fold_case(value), spellings, n=1):
        return f"Did you mean {spellings[close[0]]!r}?"
    return f"It has {', '.join(list(spellings.values())[:20]) or 'no such annotation'}."


def _constraints(traits: Traits) -> Constraints:
    tags = {key: values for key in ("upos", "deprel", "xpos") if (values := getattr(traits, key))}
    spellings = {
        key: [lower for value in values for lower in lower_cases(value)]
        for key in LOWER_CASE
        if (values := getattr(traits, key))
    }
    return tags | spellings | traits.feats


def _has(node: Node, key: str, allowed: list[str]) -> bool:
    value = node.value(key)
    if key in LOWER_CASE:
        return fold_case(value, allowed) in allowed
    if value in allowed:
        return True
    if key == "deprel":
        return f"{value.partition(':')[0]}:*" in allowed
    return "," in value and key in features(node.feats) and not set(value.split(",")).isdisjoint(allowed)


def _within(steps: int, wanted: Range | int | None) -> bool:
    return wanted is None or (steps == wanted if isinstance(wanted, int) else steps in wanted)
