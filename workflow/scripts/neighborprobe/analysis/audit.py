"""Faults of a dataset that can make a probe's accuracy mean something else."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Literal

import numpy as np
import pandas as pd

from neighborprobe.analysis.stats import chance_range, majority_share
from neighborprobe.analysis.units import Task, UndefinedError
from neighborprobe.formats.letter_case import fold_case
from neighborprobe.formats.sentences import BLANK, words_of
from neighborprobe.stimuli.families import codes
from neighborprobe.stimuli.forms import look_alikes

logger = logging.getLogger(__name__)

Severity = Literal["ok", "note", "serious"]
Finding = tuple[str, Severity, str]
# Shares of the sentences.
SERIOUS_IMBALANCE = 0.1
SERIOUS_SHARE = 0.05
FEW_TEST_WORDS, TOO_FEW_TEST_WORDS, TOO_FEW_FOR_A_LABEL = 21, 10, 3
UNMATCHED = (
    "the sentences are not matched pairs, since their contexts do not come equally with each label. "
    "So the task is judged by its gain over the context-free baseline"
)
USUAL_IF_UNMATCHED = {"other words": "that is usual without matched pairs, so go by the gain, not by the accuracy"}
USUAL_IN_REAL_TEXT = USUAL_IF_UNMATCHED | dict.fromkeys(("non-words", "unknown words"), "that is usual in real text")
# Where languages mark agreement. The ending wins a tie.
AFFIXES = {"ending": [slice(-n, None) for n in (1, 2, 3)], "beginning": [slice(n) for n in (1, 2, 3)]}


def audit(name: str, task: Task, pieces: Mapping[str, Mapping[str, int]]) -> pd.DataFrame:
    """A row for each check. `pieces` gives, for each encoder, the number of tokens of each word."""
    sentences = task.sentences
    words = [words_of(text) for text in sentences.texts]
    by_row = [sentences.probed_words(row) for row in range(len(sentences))]
    # A position's words are those of the sentences that have it.
    columns = zip(sentences.positions, zip(*by_row, strict=True), strict=True)
    probed = {position: list(compress(column, task.has(position))) for position, column in columns}
    findings = [
        *_balance(task),
        *_target_words(task, words),
        *_duplicates(task),
        _non_words(probed, task),
        *_missing_words(task),
        *_other_words(task, _neighbours(task, probed, words)),
    ]
    for encoder, counts in pieces.items():
        findings += _pieces(encoder, counts, words)
    if task.is_inferred:
        # They may still come from a template, in which a number or an unknown word is a fault.
        findings = [("matched pairs", "note", UNMATCHED), *(_excused(each, USUAL_IF_UNMATCHED) for each in findings)]
    elif task.real_text:
        findings = [_excused(each, USUAL_IN_REAL_TEXT) for each in findings]
    for _, severity, detail in findings:
        if severity == "serious":
            logger.warning(f"{name}: {detail}.")
    return pd.DataFrame([(name, *each) for each in findings], columns=["task", "check", "severity", "finding"])


def _excused(finding: Finding, usual: Mapping[str, str]) -> Finding:
    check, severity, detail = finding
    if severity != "serious" or check not in usual:
        return finding
    return check, "note", f"{detail}; {usual[check]}"


def _grade(share: float) -> Severity:
    return "serious" if share > SERIOUS_SHARE else "note" if share else "ok"


def _balance(task: Task) -> Iterator[Finding]:
    for split, rows in (("training", ~task.in_test), ("test", task.in_test)):
        counts = np.bincount(task.labels[rows], minlength=len(task.label_names))
        shares = counts / counts.sum()
        detail = f"the {split} set's labels have from {shares.min():.1%} to {shares.max():.1%} of its sentences"
        if np.count_nonzero(counts) == 1:
            yield "label balance", "serious", f"the {split} set has only one label"
        elif counts.min() == 0 or shares.max() - 1 / len(counts) > SERIOUS_IMBALANCE:
            yield "label balance", "serious", detail
        else:
            yield "label balance", "note" if np.ptp(counts) > 1 else "ok", detail


def _target_words(task: Task, words: list[list[str]]) -> Iterator[Finding]:
    try:
        if task.is_identity:
            # Identity tasks may number their words. With two labels, it is more likely a feature with too few words.
            rows = zip(task.sentences.columns["label"], task.sentences.columns["target_lemma"], words, strict=True)
            named = all(fold_case(label) in map(fold_case, [lemma, *sentence]) for label, lemma, sentence in rows)
            detail = f"each of the {len(task.label_names)} labels has one target word, so this tests word identity"
            yield "target words", "ok" if named else "note" if len(task.label_names) > 2 else "serious", detail
            return
    except UndefinedError as reason:
        yield "target words", "note", f"not checked: {reason}"
        return
    tested = len(set(task.words[task.in_test]))
    pairs = set(zip(task.labels[task.in_test], task.words[task.in_test], strict=True))
    fewest = min(Counter(label for label, _ in pairs).values())
    too_few = tested < TOO_FEW_TEST_WORDS or fewest < TOO_FEW_FOR_A_LABEL
    detail = f"the test set has {tested} target words, of {len(set(task.words))} in all, and at least {fewest} a label"
    yield "target words", "serious" if too_few else "note" if tested < FEW_TEST_WORDS else "ok", detail
    lemmas = task.sentences.column("target_lemma")
    if shared := sorted(set(lemmas[task.in_test]) & set(lemmas[~task.in_test])):
        share = np.isin(lemmas[task.in_test], shared).mean()
        yield "overlap", "serious", f"{share:.0%} of test sentences have a target seen in training ({_some(shared)})"
    alike = list(_look_alikes(task))
    yield from alike
    if not shared and not alike:
        yield "overlap", "ok", "no test target occurs as a target in training"


def _look_alikes(task: Task) -> Iterator[Finding]:
    """Test targets that are not in training themselves, but share their group with one that is."""
    lemmas, groups = task.sentences.column("target_lemma"), task.units
    train, test = ~task.in_test, task.in_test
    rows = test & np.isin(groups, groups[train]) & ~np.isin(lemmas, lemmas[train])
    if not rows.any():
        return
    trained = dict(zip(groups[train].tolist(), lemmas[train].tolist(), strict=True))
    examples = sorted({f"{lemma}/{trained[group]}" for lemma, group in zip(lemmas[rows], groups[rows], strict=True)})
    # Among many words some look alike by chance, so only regular forms raise an alarm.
    family = look_alikes(lemmas.tolist(), only_regular=True)
    families = np.array([family[lemma] for lemma in lemmas.tolist()])
    regular_share = np.isin(families[rows], families[train]).sum() / test.sum()
    yield (
        "overlap",
        "serious" if regular_share > SERIOUS_SHARE else "note",
        f"{rows.sum():,} of {test.sum():,} test sentences have a target that looks like another form of a training "
        f"target, or is in its group ({_some(examples)})",
    )


def _duplicates(task: Task) -> Iterator[Finding]:
    texts = np.array(list(map(fold_case, task.sentences.texts)))
    # A real sentence may give a row for each of several targets.
    # Without spaces, all its words have one index, and only their spans differ.
    spans = (task.sentences.column(name) for name in task.sentences.columns if name.endswith("_span"))
    keys = codes(texts, *task.sentences.indices.T, *spans) if task.real_text else texts
    for split, rows in (("training", keys[~task.in_test]), ("test", keys[task.in_test])):
        distinct = len(set(rows))
        yield (
            "duplicates",
            _grade(1 - distinct / len(rows)),
            f"{distinct:,} of {len(rows):,} {split} sentences are distinct",
        )
    trained = set(texts[~task.in_test])
    seen = sum(text in trained for text in texts[task.in_test])
    yield "duplicates", _grade(seen / task.in_test.sum()), f"{seen:,} test sentences also occur in training"


def _non_words(probed: Mapping[str, Sequence[str]], task: Task) -> Finding:
    """Real text has amounts and dates. The fault is a bare number at a probed position that is meant for words."""
    numbers: list[list[str]] = [[] for _ in task.sentences.texts]
    for position, words in probed.items():
        if not (all(map(str.isdecimal, words)) and len(set(words)) > 2):
            for own, word in zip(compress(numbers, task.has(position)), words, strict=True):
                own += [word] * word.isdecimal()
    share, examples = _spread(set().union(*numbers), numbers)
    return "non-words", _grade(share), f"{share:.0%} of sentences have a number in place of a word{examples}"


def _missing_words(task: Task) -> Iterator[Finding]:
    for position in task.sentences.positions:
        if (part := task.at(position)) is not task:
            counts = f"{(~part.in_test).sum():,} training and {part.in_test.sum():,} test sentences"
            detail = (
                f"only {counts} have a word at '{position}', where chance is {majority_share(part.test_labels):.1f}%"
            )
            has_all = all(
                len(set(part.labels[rows])) == len(task.label_names) for rows in (part.in_test, ~part.in_test)
            )
            yield (
                "missing words",
                "note" if has_all else "serious",
                detail + ", and a split lacks a label" * (not has_all),
            )


def _neighbours(task: Task, probed: Mapping[str, Sequence[str]], words: list[list[str]]) -> dict[str, list[str]]:
    """The word in each sentence, for every place that should say nothing of the label."""
    places, indices = dict(probed), task.sentences.indices
    has_spans = any(f"{position}_span" in task.sentences.columns for position in probed)
    # Where all sentences have one shape, the words that are not probed can be lined up too.
    if not has_spans and len(set(map(len, words))) == 1 and (indices == indices[0]).all():
        unnamed = set(range(len(words[0]))) - set(indices[0])
        places |= {f"word {i}": [sentence[i] for sentence in words] for i in sorted(unnamed)}
    return {place: [fold_case(word) for word in found] for place, found in places.items() if place not in task.telling}


def _other_words(task: Task, neighbours: Mapping[str, list[str]]) -> Iterator[Finding]:
    """A word that was never seen in training can still give the label away by its ending, as a verb's -s does."""
    if not task.telling:
        yield "other words", "note", "not checked: the task names no target word"
        return
    for place, words in neighbours.items():
        own = task.at(place) if place in task.sentences.positions else task
        if own.in_test.all() or not own.in_test.any():
            continue
        lowest, highest = chance_range(own.test_labels, len(own.label_names))
        chance = f"chance: {majority_share(own.test_labels):.1f}%; guessing gives {lowest:.1f} to {highest:.1f}%"
        train, test = (
            Counter(zip(compress(words, rows), own.labels[rows].tolist(), strict=True))
            for rows in (~own.in_test, own.in_test)
        )
        clue, accuracy = "the word", _guessed(train, test, slice(None))
        affixes = [(_guessed(train, test, part), name) for name, parts in AFFIXES.items() for part in parts]
        best, affix = max(affixes, key=lambda found: found[0])
        if best > max(accuracy, highest) + 1e-9:
            clue, accuracy = f"the {affix} of the word", best
        detail = f"{clue} at '{place}' alone predicts {accuracy:.1f}% of test labels ({chance})"
        yield "other words", "ok" if lowest - 1e-9 <= accuracy <= highest + 1e-9 else "serious", detail


def _guessed(train: Counter[tuple[str, int]], test: Counter[tuple[str, int]], part: slice) -> float:
    """The accuracy of giving each word the label that this part of it had most often in training."""
    pairs: Counter[tuple[str, int]] = Counter()
    labels: Counter[int] = Counter()
    for (word, label), count in train.items():
        pairs[word[part], label] += count
        labels[label] += count
    guesses = {piece: label for (piece, label), _ in reversed(pairs.most_common())}
    fallback = max(sorted(labels), key=labels.__getitem__)
    return (
        100 * sum(n for (word, label), n in test.items() if guesses.get(word[part], fallback) == label) / test.total()
    )


def _pieces(encoder: str, counts: Mapping[str, int], words: list[list[str]]) -> Iterator[Finding]:
    vocabulary = set().union(*words) - {BLANK}
    split = {word for word in vocabulary if counts.get(word, 1) > 1}
    share, examples = _spread(split, words)
    # Only a note, since a word's pieces are found by their offsets.
    yield "split words", "note" if split else "ok", f"{encoder} splits a word in {share:.0%} of sentences{examples}"
    # A probed word of this kind has stopped the run already.
    if unread := {word for word in vocabulary if counts.get(word) == 0}:
        share, examples = _spread(unread, words)
        detail = f"{encoder} cannot read an unprobed word in {share:.0%} of sentences{examples}"
        yield "unknown words", _grade(share), detail


def _spread(odd: set[str], words: Sequence[Sequence[str]]) -> tuple[float, str]:
    """The share of the sentences that have one of the `odd` words, and a few of them in brackets."""
    share = float(np.mean([not odd.isdisjoint(sentence) for sentence in words]))
    return share, f" ({_some(sorted(odd))})" if odd else ""


def _some(words: list[str]) -> str:
    return ", ".join(f"'{word}'" for word in words[:3]) + (f" and {len(words) - 3} more" if len(words) > 3 else "")
