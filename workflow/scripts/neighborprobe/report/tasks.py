"""The report's opening question, and each task's question, examples and commonest errors."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from neighborprobe.analysis.audit import revealing_words
from neighborprobe.analysis.results import Cell, Results
from neighborprobe.analysis.suites import item_rows, predicted_regions, suites_of
from neighborprobe.analysis.task import Mask, Task
from neighborprobe.figures.words import (
    count_tested_words,
    encoders_without_mask,
    probe_name,
    rank_examples,
    words_before_blanks,
)
from neighborprobe.report.names import choice_name, definitions, encoder_name, label_name, position_name, scored_example
from neighborprobe.report.tables import TableFormatter
from neighborprobe.report.wording import counted, distinct, layers, listed, quoted
from neighborprobe.stimuli.sources import task_source
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.sentences import Sentences

# How many example sentences a task shows, and how many errors of each encoder.
EXAMPLES, HARDEST = 4, 3


class SentencePart(NamedTuple):
    """A part of a sentence. One that is not probed has no positions."""

    text: str
    positions: list[str]


class ShownSentence(NamedTuple):
    """A test sentence, and a line on its label and condition."""

    parts: list[SentencePart]
    about: str


class TaskSection:
    """What the page shows under a task's heading, besides its findings and figures."""

    def __init__(self, results: Results, name: str, title: str, formatter: TableFormatter) -> None:
        self.name, self.title, self.target = name, title, results.config.target(name)
        self.is_probed = name in results.config.probed_tasks
        self.question, self.notes = _question(results, name), list(_notes(results, name))
        self.is_suite = name in results.design.suite_tasks
        self.examples = examples(results.task(name), results.scored_rows(name))
        # The first sentence, pair or item.
        is_pair = results.task(name).sentences.scored == "sentences"
        self.opening_example = self.examples if self.is_suite else self.examples[: 2 if is_pair else 1]
        self.error_scope, self.errors = _probe_errors(results, name)
        of_models = _behavior_errors(results, name)
        self.behavior_errors = formatter.format("behavior_errors", of_models) if len(of_models) else None


# The questions


def describe_label(results: Results, name: str) -> str:
    """Say what a task's probes predict, as in "the subject's number (plural or singular)"."""
    labels = results.task(name).label_names.tolist()
    values = listed(labels, last="or") if len(labels) <= 6 else f"one of {len(labels):,}"
    return f"{label_name(results, name)} ({values})"


def describe_sizes(task: Task) -> str:
    """Say how many sentences a task has, and how they are split."""
    trained, tested = task.sentences.training_rows(0).sum(), task.tested.sum()
    if task.fold_count > 1:
        return f"{len(task.sentences):,} sentences in {task.fold_count} folds"
    if task.sentences.scored == "sentences":
        return f"{counted(int(tested), 'minimal pair')} of {counted(len(task.tested_conditions), 'paradigm')}"
    if task.sentences.scored == "regions":
        items, suites = len(np.unique(task.contexts)), len(suites_of(task.sentences))
        return f"{tested:,} sentences of {counted(items, 'item')} in {counted(suites, 'suite')}"
    if not trained:
        return f"{tested:,} test sentences"
    return f"{trained:,} training and {tested:,} test sentences"


def study_question(results: Results, lead_task: str) -> str:
    """Say what a study asks, on the task whose example sentence follows."""
    config, parts = results.config, []
    if lead_task in config.probed_tasks:
        parts.append(
            f"Which words of a sentence carry {describe_label(results, lead_task)}? A probe, a small classifier, "
            "is trained to predict it from a model's vector of just one underlined word."
        )
        parts.extend(_how_a_blank_is_read(results, lead_task))
    scored = results.task(lead_task).sentences.scored
    if scored == "sentences":
        parts.append("Of two sentences that differ in little, does the model give the good one the higher score?")
    elif scored == "regions":
        row = scored_example(results, lead_task)
        suite = results.task(lead_task).sentences.suite(row)
        parts.append(
            "Is the model surprised where a reader would be? Each item comes in several conditions, and a suite "
            f"predicts which are the more surprising. {quoted(suite.name)} predicts {suite.predictions[0].strip()}, "
            "where each term is a region's number and a condition, and stands for the surprisal there."
        )
    elif (lead_task, next(iter(results.design.language_models), "")) in results.design.behavior_receipts:
        choice = choice_name(results, lead_task)
        if "use" in results.tables and lead_task in config.probed_tasks:
            parts.append(f"Which of those vectors does the model use when it chooses {choice}?")
        else:
            parts.append(f"Does the model choose correctly {choice}?")
    if lead_task in results.design.route_reads:
        parts.append("Which attention heads carry the label from word to word?")
    parts += definitions(results)
    if static := [encoder_name(results, name) for name in config.encoders if results.contexts.get(name) == "none"]:
        parts.append(f"In {listed(static, at_most=3)}, a word has the same vector in every context.")
    if others := config.tasks[1:]:
        parts.append(f"The sections below cover this task and {len(others):,} more.")
    return " ".join(parts)


def _how_a_blank_is_read(results: Results, name: str) -> Iterator[str]:
    """If a task probes its blank, say which encoders are probed at the word before it instead."""
    unmasked = [encoder_name(results, each) for each in encoders_without_mask(results.design, results.contexts)]
    if unmasked and words_before_blanks(results.task(name).sentences, scored_example(results, name)):
        yield f"In {listed(unmasked, at_most=3)}, the blank ({BLANK}) has no vector, so the word before it is probed."


def _question(results: Results, name: str) -> str:
    """Say what one task asks, and of which sentences."""
    task, parts = results.task(name), []
    if name in results.config.probed_tasks:
        parts.append(f"A probe gets the vector of one word, and predicts {describe_label(results, name)}.")
    match task.sentences.scored:
        case "answers":
            parts.append(f"The model chooses {choice_name(results, name)}.")
        case "sentences":
            parts.append("The model scores a good sentence and a bad one, and is right if it prefers the good one.")
        case "regions":
            parts.append("A case is one prediction for one item. The model is right if its surprisals meet it.")
    parts.append(f"The {describe_sizes(task)} were {task_source(results.config, name).description}.")
    if task.has_targets and name in results.config.probed_tasks:
        parts.append(f"The probes were tested on {counted(*count_tested_words(results.probed_task(name)))}.")
    return " ".join(parts)


def _notes(results: Results, name: str) -> Iterator[str]:
    """Say which rows were left out of a task and, without matched pairs, which words give its label away."""
    if name in results.design.filtered_tasks:
        matches = results.tables["matches"]
        if len(own := matches[matches.task == name]):
            yield _dropped_matches(own)
    if name in results.config.probed_tasks and results.task(name).real_text:
        audit = results.tables["audit"]
        noted = audit[(audit.task == name) & (audit.check == "other words") & (audit.severity == "note")]
        if clues := revealing_words(noted.finding):
            yield f"Without any context, {listed(clues, at_most=3)}."


def _dropped_matches(matches: pd.DataFrame) -> str:
    def reasons(rows: pd.DataFrame) -> str:
        return "; ".join(f"{row['count']:,} because {row.reason}" for _, row in rows.iterrows())

    kept, dropped, missing = (matches[matches.outcome == outcome] for outcome in ("kept", "dropped", "missing"))
    kept_count, dropped_count = kept["count"].sum(), dropped["count"].sum()
    text = f"Of {counted(kept_count + dropped_count, 'match')}, {kept_count:,} were kept"
    if dropped_count:
        most_first = dropped.sort_values("count", ascending=False, kind="stable")
        text += f" and {dropped_count:,} dropped: {reasons(most_first)}"
    if len(missing):
        text += f". Words are missing in the rest: {reasons(missing)}"
    return f"{text}."


# Example sentences


def examples(task: Task, among: Mask) -> list[ShownSentence]:
    """Return a task's example sentences, from the marked rows. A pair has both its sentences, and an item all."""
    sentences, rows = task.sentences, _example_rows(task, among)
    if sentences.scored == "regions":
        return [_with_regions(sentences, row) for row in item_rows(sentences, rows[0])]
    if sentences.scored == "sentences":
        return [
            ShownSentence([SentencePart(texts[row], [])], f"{side}; paradigm: {task.conditions[row]}")
            for row in rows
            for side, texts in (("good", sentences.texts), ("bad", sentences.columns["sentence_bad"]))
        ]
    return [ShownSentence(list(_parts(sentences, row, sentences.positions)), _about(sentences, row)) for row in rows]


def _with_regions(sentences: Sentences, row: int) -> ShownSentence:
    """Mark the regions of a suite's sentence that its predictions compare."""
    suite, text = sentences.suite(row), sentences.texts[row]
    parts, done = [], 0
    for number, (start, end) in zip(suite.regions, sentences.region_spans(row), strict=True):
        if number in predicted_regions(suite) and end > start:
            parts += [SentencePart(text[done:start], []), SentencePart(text[start:end], [f"region {number}"])]
            done = end
    return ShownSentence([*parts, SentencePart(text[done:], [])], f"condition: {sentences.columns['condition'][row]}")


def _example_rows(task: Task, among: Mask) -> list[int]:
    """Choose sentences of different labels and conditions, among those with the most probed words."""
    labels, conditions = task.labels, task.conditions
    first_of_each_kind: dict[tuple[int, str], int] = {}
    for row in rank_examples(task, among):
        first_of_each_kind.setdefault((labels[row], conditions[row]), row)
    candidates = list(first_of_each_kind.values())
    chosen: list[int] = []

    def likeness_to_chosen(row: int) -> int:
        return int((labels[chosen] == labels[row]).sum() + (conditions[chosen] == conditions[row]).sum())

    while candidates and len(chosen) < EXAMPLES:
        chosen.append(min(candidates, key=likeness_to_chosen))
        candidates.remove(chosen[-1])
    return chosen


def _about(sentences: Sentences, row: int) -> str:
    names = [name for name in ("label", "condition", "expected", "foil") if name in sentences.columns]
    return "; ".join(f"{name}: {cell.strip()}" for name in names if (cell := sentences.columns[name][row]))


def _parts(sentences: Sentences, row: int, marked: Collection[str | None]) -> Iterator[SentencePart]:
    """Cut a sentence at the words that are `marked`. Two may share characters, as those of French "du" do."""
    marks: list[tuple[int, int, list[str]]] = []
    for (start, end), position in sorted(zip(sentences.probed_spans(row), sentences.positions, strict=True)):
        if position not in marked:
            continue
        if marks and start < marks[-1][1]:
            earlier_start, earlier_end, positions = marks.pop()
            marks.append((earlier_start, max(end, earlier_end), [*positions, position]))
        elif end > start:
            marks.append((start, end, [position]))
    text, done = sentences.texts[row], 0
    for start, end, positions in marks:
        yield SentencePart(text[done:start], [])
        yield SentencePart(text[start:end], positions)
        done = end
    yield SentencePart(text[done:], [])


# Errors


def _probe_errors(results: Results, name: str) -> tuple[str, list[ShownSentence]]:
    """Return a sentence that says which errors are counted, and examples of the commonest.

    They are those of each encoder's deepest layer, at the words that can see the target.
    """
    classifier = results.config.main_classifier
    own = [cell for cell in results.selected_probes.cells if cell.task == name and cell.classifier == classifier]
    if not own:
        return "", []
    scopes = []
    errors: list[ShownSentence] = []
    for encoder in distinct(cell.encoder for cell in own):
        layer = max(cell.layer for cell in own if cell.encoder == encoder)
        left_out = [*results.blind_positions(name, encoder), *results.same_as(name, encoder)]
        cells = [
            each for each in own if (each.encoder, each.layer) == (encoder, layer) and each.position not in left_out
        ]
        if cells:
            scopes.append(f"{layers([layer])} of {encoder_name(results, encoder)}")
            errors.extend(_hardest_words(results, cells))
    if not scopes:
        return "No probed word can see the target, so no errors are listed.", []
    text = (
        f"These are the {'target words' if results.task(name).has_targets else 'sentences'} that the "
        f"{probe_name(classifier)} gets wrong most often, in {listed(scopes, at_most=4)}."
    )
    if not errors:
        return f"{text} There are none.", []
    return f"{text} The counts cover all runs, at the positions that can see the target.", errors


def _hardest_words(results: Results, cells: list[Cell]) -> Iterator[ShownSentence]:
    """Yield the target words that some cells of one layer get wrong most often. Without targets, the sentences."""
    task, encoder = results.task(cells[0].task), cells[0].encoder
    # Both have the shape (cells, test sentences).
    wrong, answers = np.zeros((2, len(cells), task.tested.sum()), dtype=int)
    for i, cell in enumerate(cells):
        sample = results.selected_probes.sample(cell)
        wrong[i, sample.rows], answers[i, sample.rows] = (sample.values == 0).sum(axis=0), sample.answered.sum(axis=0)

    sentences = task.sentences
    table = pd.DataFrame({"word": sentences.columns["target_lemma"] if task.has_targets else sentences.texts})
    tested = table.assign(label=sentences.columns["label"], row=table.index)[task.tested]
    tested = tested.assign(wrong=wrong.sum(axis=0), answers=answers.sum(axis=0), cell=wrong.argmax(axis=0))
    most_missed_first = tested.sort_values("wrong", ascending=False, kind="stable")
    words = most_missed_first.groupby(["word", "label"], as_index=False).agg(
        wrong=("wrong", "sum"), answers=("answers", "sum"), row=("row", "first"), cell=("cell", "first")
    )
    words["error"] = words.wrong / words.answers
    for word in words[words.wrong > 0].nlargest(HARDEST, ["error", "wrong"]).itertuples():
        position = cells[word.cell].position
        parts = _parts(sentences, word.row, [position, results.config.target(cells[0].task)])
        label = "" if word.label == word.word else f" ({word.label})"
        scope = f"With the target lemma {quoted(word.word)}{label}" if task.has_targets else f"In this sentence{label}"
        about = (
            f"The probe misreads {label_name(results, cells[0].task)} here, from the vector of "
            f"{position_name(results, position)} in {encoder_name(results, encoder)}. "
            f"{scope}, {word.wrong:,} of {counted(word.answers, 'prediction')} failed, over all positions."
        )
        yield ShownSentence(list(parts), about)


def _behavior_errors(results: Results, name: str) -> pd.DataFrame:
    """Return the test sentences in which each model prefers the foil, or the bad sentence, most strongly."""
    if name in results.design.suite_tasks:
        return pd.DataFrame()
    tables = []
    for task, encoder in results.design.behavior_receipts:
        if task == name:
            scores = results.table(f"behavior/{task}/{encoder}")
            wrong = scores[results.task(name).tested & (scores.log_odds < 0)]
            tables.append(wrong.sort_values("log_odds", kind="stable").head(HARDEST).assign(encoder=encoder))
    if not tables:
        return pd.DataFrame()
    return pd.concat(tables, ignore_index=True).filter(
        ["encoder", "sentence", "expected", "foil", "sentence_good", "sentence_bad", "log_odds"]
    )
