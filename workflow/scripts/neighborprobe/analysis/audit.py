"""Faults of a dataset that can make a probe's accuracy mean something else."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neighborprobe.analysis.chance import chance_range, majority_share
from neighborprobe.analysis.results import Results
from neighborprobe.analysis.task import Mask, Task
from neighborprobe.reasons import Reason
from neighborprobe.stimuli.families import codes, look_alikes
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.sentences import words_of
from neighborprobe.storage.spelling import fold_case

logger = logging.getLogger(__name__)

Severity = Literal["ok", "note", "serious"]
# The name of a check, how bad its result is, and that result in words.
AuditRow = tuple[str, Severity, str]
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


def audit_table(results: Results, tasks: Iterable[str]) -> pd.DataFrame:
    """Audit some tasks of a study, with what the check of each encoder found out about their words."""
    pieces = {}
    for encoder in results.config.encoders:
        words = results.table(f"checks/lexicon/{encoder}")
        pieces[encoder] = dict(zip(words.form, words.pieces, strict=True))
    return pd.concat([audit(name, results.task(name), pieces) for name in tasks])


def audit(name: str, task: Task, pieces: Mapping[str, Mapping[str, int]]) -> pd.DataFrame:
    """Return a row for each check, and warn of serious findings.

    `pieces` gives, for each encoder, the number of tokens of each word.
    """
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


def revealing_words(findings: Iterable[str]) -> list[str]:
    """Return, from those of these findings that are about one other word, how well that word predicts the label."""
    found = map(Reason.WORD_PREDICTS_LABEL.details, findings)
    return [details["prediction"] for details in found if details]


def _excused(finding: AuditRow, usual: Mapping[str, str]) -> AuditRow:
    """Turn a serious finding into a note, if `usual` has an excuse for its check."""
    check, severity, detail = finding
    if severity != "serious" or check not in usual:
        return finding
    return check, "note", f"{detail}; {usual[check]}"


def _grade(share: float) -> Severity:
    if share > SERIOUS_SHARE:
        return "serious"
    return "note" if share else "ok"


def _sides(task: Task) -> list[tuple[Mask, Mask]]:
    """Return the training rows and the test rows of each fold. A single split is one fold."""
    table = task.sentences
    return [(table.training_rows(fold), table.folds == fold) for fold in range(table.fold_count)]


def _seen(values: NDArray[Any], task: Task) -> Mask:
    """Mark the tested rows whose value is also among the training rows of their fold."""
    seen, numbers = np.zeros(len(values), dtype=bool), codes(values)
    for train, test in _sides(task):
        seen |= test & np.isin(numbers, numbers[train])
    return seen


def _balance(task: Task) -> Iterator[AuditRow]:
    has_folds = task.sentences.fold_count > 1
    for split, sets in zip(("training", "test"), zip(*_sides(task), strict=True), strict=True):
        counts = np.array([np.bincount(task.labels[rows], minlength=len(task.label_names)) for rows in sets])
        shares = counts / counts.sum(axis=1, keepdims=True)
        whose = f"in every fold, the {split} set's" if has_folds else f"the {split} set's"
        detail = f"{whose} labels have from {shares.min():.1%} to {shares.max():.1%} of its sentences"
        # The folds that make up a training set may each have a sentence to spare.
        spare = 2 if has_folds and split == "training" else 1
        if (lone := np.count_nonzero(counts, axis=1) == 1).any():
            where = f" of fold {lone.argmax()}" if has_folds else ""
            yield "label balance", "serious", f"the {split} set{where} has only one label"
        elif counts.min() == 0 or shares.max() - 1 / len(task.label_names) > SERIOUS_IMBALANCE:
            yield "label balance", "serious", detail
        else:
            yield "label balance", "note" if np.ptp(counts, axis=1).max() > spare else "ok", detail


def _target_words(task: Task, words: list[list[str]]) -> Iterator[AuditRow]:
    if not task.has_targets:
        yield "target words", "note", f"not checked: {Reason.NO_TARGET.note()}"
    elif task.is_identity:
        yield _identity(task, words)
    else:
        yield _number_of_words(task)
        yield from _overlap(task)


def _identity(task: Task, words: list[list[str]]) -> AuditRow:
    detail = f"each of the {len(task.label_names)} labels has one target word, so this tests word identity"
    rows = zip(task.sentences.columns["label"], task.sentences.columns["target_lemma"], words, strict=True)
    if all(fold_case(label) in map(fold_case, [lemma, *sentence]) for label, lemma, sentence in rows):
        return "target words", "ok", detail
    # Identity tasks may number their words. With two labels, it is more likely a feature with too few words.
    return "target words", "note" if len(task.label_names) > 2 else "serious", detail


def _number_of_words(task: Task) -> AuditRow:
    rows, folds = task.sentences.tested, task.sentences.fold_count
    lemmas = task.sentences.column("target_lemma")
    tested = len(set(lemmas[rows]))
    pairs = set(zip(task.labels[rows], lemmas[rows], strict=True))
    fewest = min(Counter(label for label, _ in pairs).values())
    if folds > 1:
        detail = f"the {folds} folds test {tested} target words"
    else:
        detail = f"the test set has {tested} target words, of {len(set(lemmas))} in all"
    detail += f", and each label has at least {fewest} of them"
    if tested < TOO_FEW_TEST_WORDS or fewest < TOO_FEW_FOR_A_LABEL:
        return "target words", "serious", detail
    return "target words", "note" if tested < FEW_TEST_WORDS else "ok", detail


def _overlap(task: Task) -> Iterator[AuditRow]:
    lemmas = task.sentences.column("target_lemma")
    seen = _seen(lemmas, task)
    if shared := sorted(set(lemmas[seen])):
        share = seen[task.sentences.tested].mean()
        yield "overlap", "serious", f"{share:.0%} of test sentences have a target seen in training ({_some(shared)})"
    alike = list(_look_alikes(task))
    yield from alike
    if not shared and not alike:
        yield "overlap", "ok", "no test target occurs as a target in training"


def _look_alikes(task: Task) -> Iterator[AuditRow]:
    """Find the test targets that are not in training themselves, but share their group with one that is."""
    lemmas, groups = task.sentences.column("target_lemma"), task.units
    rows, tested = _seen(groups, task) & ~_seen(lemmas, task), task.sentences.tested.sum()
    if not rows.any():
        return
    examples = set()
    for train, test in _sides(task):
        trained = dict(zip(groups[train].tolist(), lemmas[train].tolist(), strict=True))
        examples |= {f"{lemmas[row]}/{trained[groups[row]]}" for row in np.flatnonzero(rows & test)}
    # Among many words some look alike by chance, so only regular forms raise an alarm.
    family = look_alikes(lemmas.tolist(), only_regular=True)
    families = np.array([family[lemma] for lemma in lemmas.tolist()])
    regular_share = _seen(families, task)[rows].sum() / tested
    yield (
        "overlap",
        "serious" if regular_share > SERIOUS_SHARE else "note",
        f"{rows.sum():,} of {tested:,} test sentences have a target that looks like another form of a training "
        f"target, or is in its group ({_some(sorted(examples))})",
    )


def _duplicates(task: Task) -> Iterator[AuditRow]:
    texts = np.array(list(map(fold_case, task.sentences.texts)))
    # A real sentence may give a row for each of several targets.
    # Without spaces, all its words have one index, and only their spans differ.
    spans = (task.sentences.column(name) for name in task.sentences.columns if name.endswith("_span"))
    keys = codes(texts, *task.sentences.indices.T, *spans) if task.real_text else texts
    parts = {"training sentences": keys[~task.in_test], "test sentences": keys[task.in_test]}
    if task.sentences.fold_count > 1:
        parts = {"sentences": keys}
    for name, rows in parts.items():
        distinct = len(set(rows))
        yield "duplicates", _grade(1 - distinct / len(rows)), f"{distinct:,} of {len(rows):,} {name} are distinct"
    seen = _seen(texts, task).sum()
    yield "duplicates", _grade(seen / task.sentences.tested.sum()), f"{seen:,} test sentences also occur in training"


def _non_words(probed: Mapping[str, Sequence[str]], task: Task) -> AuditRow:
    """Find bare numbers at a probed position that is meant for words. Elsewhere, real text has amounts and dates."""
    numbers: list[list[str]] = [[] for _ in task.sentences.texts]
    for position, words in probed.items():
        if not (all(map(str.isdecimal, words)) and len(set(words)) > 2):
            for own, word in zip(compress(numbers, task.has(position)), words, strict=True):
                if word.isdecimal():
                    own.append(word)
    share, examples = _spread(set().union(*numbers), numbers)
    return "non-words", _grade(share), f"{share:.0%} of sentences have a number in place of a word{examples}"


def _missing_words(task: Task) -> Iterator[AuditRow]:
    sides = [rows for side in _sides(task) for rows in side]
    for position in task.sentences.positions:
        has = task.has(position)
        if has.all():
            continue
        if task.sentences.fold_count > 1:
            counts = f"{has.sum():,} sentences"
        else:
            counts = f"{(has & ~task.in_test).sum():,} training and {(has & task.in_test).sum():,} test sentences"
        chance = majority_share(task.at(position).test_labels)
        detail = f"only {counts} have a word at '{position}', where chance is {chance:.1f}%"
        if all(len(set(task.labels[has & rows])) == len(task.label_names) for rows in sides):
            yield "missing words", "note", detail
        else:
            yield "missing words", "serious", f"{detail}, and a split lacks a label"


def _neighbours(task: Task, probed: Mapping[str, Sequence[str]], words: list[list[str]]) -> dict[str, list[str]]:
    """Return the word in each sentence, for every place that should say nothing of the label."""
    places, indices = dict(probed), task.sentences.indices
    has_spans = any(f"{position}_span" in task.sentences.columns for position in probed)
    # Where all sentences have one shape, the words that are not probed can be lined up too.
    if not has_spans and len(set(map(len, words))) == 1 and (indices == indices[0]).all():
        unnamed = set(range(len(words[0]))) - set(indices[0])
        places |= {f"word {i}": [sentence[i] for sentence in words] for i in sorted(unnamed)}
    return {
        place: [fold_case(word) for word in found]
        for place, found in places.items()
        if place not in task.revealing_positions
    }


def _other_words(task: Task, neighbours: Mapping[str, list[str]]) -> Iterator[AuditRow]:
    """Check that no other word predicts the label. One that training lacks may do so by its ending, as -s does."""
    if not task.revealing_positions:
        yield "other words", "note", f"not checked: {Reason.NO_TARGET.note()}"
        return
    for place, words in neighbours.items():
        own = task.at(place) if place in task.sentences.positions else task
        sides = _sides(own)
        if not all(rows.any() for side in sides for rows in side):
            continue
        lowest, highest = chance_range(own.test_labels, len(own.label_names), own.test_folds)
        folds = [
            [Counter(zip(compress(words, rows), own.labels[rows].tolist(), strict=True)) for rows in side]
            for side in sides
        ]
        clue, accuracy = "the word", _guessed(folds, slice(None))
        affixes = [(_guessed(folds, part), name) for name, parts in AFFIXES.items() for part in parts]
        best, affix = max(affixes, key=lambda found: found[0])
        if best > max(accuracy, highest) + 1e-9:
            clue, accuracy = f"the {affix} of the word", best
        prediction = f"{clue} at '{place}' alone predicts {accuracy:.1f}% of test labels"
        chance = majority_share(own.test_labels)
        detail = Reason.WORD_PREDICTS_LABEL.note(prediction=prediction, chance=chance, low=lowest, high=highest)
        yield "other words", "ok" if lowest - 1e-9 <= accuracy <= highest + 1e-9 else "serious", detail


def _guessed(folds: list[list[Counter[tuple[str, int]]]], part: slice) -> float:
    """Return the accuracy over all folds. Each has the counts of words with labels in training, and in the test."""
    return 100 * sum(_guessed_right(train, test, part) for train, test in folds) / sum(t.total() for _, t in folds)


def _guessed_right(train: Counter[tuple[str, int]], test: Counter[tuple[str, int]], part: slice) -> int:
    """Count the test words that have the label which this part of them had most often in training."""
    pairs: Counter[tuple[str, int]] = Counter()
    labels: Counter[int] = Counter()
    for (word, label), count in train.items():
        pairs[word[part], label] += count
        labels[label] += count
    guesses = {piece: label for (piece, label), _ in reversed(pairs.most_common())}
    fallback = max(sorted(labels), key=labels.__getitem__)
    return sum(count for (word, label), count in test.items() if guesses.get(word[part], fallback) == label)


def _pieces(encoder: str, counts: Mapping[str, int], words: list[list[str]]) -> Iterator[AuditRow]:
    vocabulary = {word for word in set().union(*words) if BLANK not in word}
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
    """Return the share of the sentences that have one of the `odd` words, and a few of them in brackets."""
    share = float(np.mean([not odd.isdisjoint(sentence) for sentence in words]))
    return share, f" ({_some(sorted(odd))})" if odd else ""


def _some(words: list[str]) -> str:
    return ", ".join(f"'{word}'" for word in words[:3]) + (f" and {len(words) - 3} more" if len(words) > 3 else "")
