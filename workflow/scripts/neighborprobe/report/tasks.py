"""The report's first sentence (`study_questions`), and each task's question, examples and commonest errors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from neighborprobe.analysis.audit import revealing_words
from neighborprobe.analysis.results import Cell, Results
from neighborprobe.analysis.task import Task
from neighborprobe.config import Config
from neighborprobe.report.tables import TableFormatter
from neighborprobe.report.wording import counted, distinct, layers, listed, quoted
from neighborprobe.stimuli.sources import task_source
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

    def __init__(self, results: Results, name: str, formatter: TableFormatter) -> None:
        self.name, self.target = name, results.config.target(name)
        self.is_probed = name in results.config.probed_tasks
        self.question, self.notes = _question(results, name), list(_notes(results, name))
        self.examples = examples(results.task(name))
        self.error_scope, of_probes = _probe_errors(results, name)
        self.errors = formatter.format("probe_errors", of_probes) if len(of_probes) else None
        of_models = _behavior_errors(results, name)
        self.behavior_errors = formatter.format("behavior_errors", of_models) if len(of_models) else None


# The questions


def quoted_feature(config: Config, name: str) -> str | None:
    """Return a task's feature in quotes, or None if the config names none."""
    feature = config.feature(name)
    return None if feature == name else quoted(feature)


def describe_label(results: Results, name: str) -> str:
    """Say what a task's probes predict, as in "'number' (singular or plural) of the word at 'subject'"."""
    task, target = results.task(name), results.config.target(name)
    labels = task.label_names.tolist()
    if task.has_targets and task.is_identity and len(labels) > 2:
        return f"which of {len(labels):,} words stands at {quoted(target) if target else 'the target'}"
    values = listed(labels, last="or") if len(labels) <= 6 else f"one of {len(labels):,} values"
    whose = f"the word at {quoted(target)}" if target else "the sentence"
    return f"{quoted_feature(results.config, name) or 'the label'} ({values}) of {whose}"


def describe_sizes(task: Task) -> str:
    """Say how many training and test sentences a task has."""
    trained, tested = (~task.in_test).sum(), task.in_test.sum()
    if not trained:
        return f"{tested:,} test sentences"
    return f"{trained:,} training and {tested:,} test sentences"


def study_questions(results: Results) -> str:
    """Say what the whole study asks."""
    questions = [_probing_question(results)] if results.config.probed_tasks else []
    if "behavior" in results.tables:
        scored = listed(distinct(results.tables["behavior"].task), at_most=3)
        question = f"In {scored}, does the model itself predict the word that fits"
        if "interventions" in results.tables:
            question += ", and on which vectors does that depend"
        questions.append(f"{question}?")
    if "transfer" in results.tables:
        questions.append("Do the probes of one task work on the sentences of another?")
    if "comparison" in results.tables:
        questions.append("Do the results of Klafka and Ettinger (2020) replicate?")
    return " ".join(questions)


def _probing_question(results: Results) -> str:
    config, names = results.config, results.config.probed_tasks
    if len(names) <= 3:
        aims = "; or ".join(f"{describe_label(results, name)}, in {name}" for name in names)
    else:
        aims = f"the label in each of {len(names):,} tasks"
        if features := distinct(feature for name in names if (feature := quoted_feature(config, name))):
            aims += f", on {listed(features, at_most=8)}"
    encoders = []
    for encoder in results.contexts:
        probed = layers(cell.layer for cell in results.selected_probes.cells if cell.encoder == encoder)
        encoders.append(f"{config.encoder_titles[encoder]} ({probed})")
    return (
        f"Can a probe, a small classifier that gets the vector of one word, tell {aims}? "
        f"The vectors are those of {listed(encoders, at_most=6)}."
    )


def _question(results: Results, name: str) -> str:
    """Say what one task asks, and of which sentences."""
    task, parts = results.task(name), []
    if name in results.config.probed_tasks:
        positions = listed(map(quoted, task.sentences.positions), at_most=12, last="or")
        label = describe_label(results, name)
        parts.append(f"A probe gets the vector of one word, at {positions}, and predicts {label}.")
    if "expected" in task.sentences.columns:
        parts.append("The model is asked whether the expected word or its foil is the likelier.")
    parts.append(f"The {describe_sizes(task)} were {task_source(results.config, name).description}.")
    if task.has_targets:
        lemmas = set(task.sentences.column("target_lemma")[task.in_test])
        parts.append(f"The test set has {counted(len(lemmas), 'target lemma')}.")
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


def examples(task: Task) -> list[ShownSentence]:
    """Choose test sentences of different labels and conditions, among those with the most probed words."""
    sentences, tested = task.sentences, np.flatnonzero(task.in_test)
    labels, conditions = task.labels, task.conditions
    first_of_each_kind: dict[tuple[int, str], int] = {}
    for row in tested[np.argsort(-sentences.present[tested].sum(axis=1), kind="stable")].tolist():
        first_of_each_kind.setdefault((labels[row], conditions[row]), row)
    candidates = list(first_of_each_kind.values())
    chosen: list[int] = []

    def likeness_to_chosen(row: int) -> int:
        return int((labels[chosen] == labels[row]).sum() + (conditions[chosen] == conditions[row]).sum())

    while candidates and len(chosen) < EXAMPLES:
        chosen.append(min(candidates, key=likeness_to_chosen))
        candidates.remove(chosen[-1])
    return [ShownSentence(list(_parts(sentences, row)), _about(sentences, row)) for row in chosen]


def _about(sentences: Sentences, row: int) -> str:
    names = [name for name in ("label", "condition", "expected", "foil") if name in sentences.columns]
    return "; ".join(f"{name}: {cell.strip()}" for name in names if (cell := sentences.columns[name][row]))


def _parts(sentences: Sentences, row: int) -> Iterator[SentencePart]:
    """Cut a sentence at its probed words. Positions may share characters, as the words of French "du" do."""
    marks: list[tuple[int, int, list[str]]] = []
    for (start, end), position in sorted(zip(sentences.probed_spans(row), sentences.positions, strict=True)):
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


def _probe_errors(results: Results, name: str) -> tuple[str, pd.DataFrame]:
    """Return a sentence that says which errors are counted, and a table of the commonest.

    They are those of each encoder's deepest layer, at the positions that can see the target.
    """
    classifier = results.config.main_classifier
    own = [cell for cell in results.selected_probes.cells if cell.task == name and cell.classifier == classifier]
    if not own:
        return "", pd.DataFrame()
    scopes, tables = [], []
    for encoder in distinct(cell.encoder for cell in own):
        layer = max(cell.layer for cell in own if cell.encoder == encoder)
        blind = results.blind_positions(name, encoder)
        cells = [cell for cell in own if (cell.encoder, cell.layer) == (encoder, layer) and cell.position not in blind]
        if cells:
            places = listed((quoted(cell.position) for cell in cells), at_most=5) if blind else "every position"
            scopes.append(f"{results.config.encoder_titles[encoder]} in layer {layer}, at {places}")
            tables.append(_hardest_words(results, cells))
    if not scopes:
        return "No probed word can see the target, so no errors are listed.", pd.DataFrame()
    errors = pd.concat(tables, ignore_index=True)
    text = (
        f"The {'target words' if results.task(name).has_targets else 'sentences'} that the {classifier} probe gets "
        f"wrong most often, in the deepest probed layer and where the target can be seen: {'; '.join(scopes)}."
    )
    return (f"{text} There are none." if errors.empty else text), errors


def _hardest_words(results: Results, cells: list[Cell]) -> pd.DataFrame:
    """Return the target words that some cells of one layer get wrong most often. Without targets, the sentences."""
    task = results.task(cells[0].task)
    wrong, answers = np.zeros((2, task.in_test.sum()), dtype=int)
    for cell in cells:
        correct, has_word = results.selected_probes.correct(cell), task.has(cell.position)[task.in_test]
        wrong[has_word] += (~correct).sum(axis=0)
        answers[has_word] += len(correct)

    columns = task.sentences.columns
    table = pd.DataFrame({"target_word": columns["target_lemma"], "label": columns["label"]})
    tested = table.assign(text=task.sentences.texts)[task.in_test].assign(wrong=wrong, answers=answers)
    most_missed_first = tested.sort_values("wrong", ascending=False, kind="stable")
    words = most_missed_first.groupby(["target_word" if task.has_targets else "text", "label"], as_index=False).agg(
        wrong=("wrong", "sum"), answers=("answers", "sum"), sentences=("wrong", "size"), most_missed=("text", "first")
    )
    words["error"] = 100 * words.wrong / words.answers
    words["wrong_answers"] = [f"{word.wrong:,} of {word.answers:,}" for word in words.itertuples()]
    hardest = words[words.wrong > 0].nlargest(HARDEST, ["error", "wrong"])
    shown = ["encoder", "layer", "target_word", "label", "wrong_answers", "error", "sentences", "most_missed"]
    return hardest.assign(encoder=cells[0].encoder, layer=cells[0].layer).reindex(columns=shown)


def _behavior_errors(results: Results, name: str) -> pd.DataFrame:
    """Return the test sentences in which each model prefers the foil most strongly."""
    tables = []
    for task, encoder in results.design.behavior_receipts:
        if task == name:
            scores = results.table(f"behavior/{task}/{encoder}")
            wrong = scores[(scores.split == "test") & (scores.log_odds < 0)]
            tables.append(wrong.sort_values("log_odds", kind="stable").head(HARDEST).assign(encoder=encoder))
    if not tables:
        return pd.DataFrame()
    return pd.concat(tables, ignore_index=True)[["encoder", "sentence", "expected", "foil", "log_odds"]]
