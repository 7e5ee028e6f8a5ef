"""What the report calls a task, its label and its words: the study's own words and titles, and no config keys."""

import pandas as pd

from neighborprobe.analysis.results import Results
from neighborprobe.analysis.task import Task
from neighborprobe.config.interventions import METHODS
from neighborprobe.encoders.base import Context
from neighborprobe.figures.words import FEATURE_NOUNS, example_row, has_vector_for_blank, role_name, words_before_blanks
from neighborprobe.report.wording import capitalized, layers_among, listed, quoted
from neighborprobe.storage.blanks import BLANK

# How many groups of words a sentence names with their own layers.
MOST_PATTERNS = 3


def position_name(results: Results, position: str) -> str:
    """Name a position apart from any one sentence or encoder."""
    return role_name(results.config.figure_settings, position) or f"the position {quoted(position)}"


def label_name(results: Results, task: str) -> str:
    """Name what a task's probes predict, as in "the subject's number"."""
    config = results.config
    feature, target = config.feature(task), config.target(task)
    owner = (role_name(config.figure_settings, target) or f"the {target}") if target else "the sentence"
    return f"{owner}'s {'label' if feature == task else FEATURE_NOUNS.get(feature, feature)}"


def task_titles(results: Results) -> dict[str, str]:
    """Give each task a title that no other has: its own, or else its label's name, with what sets it apart."""
    config = results.config
    titles: dict[str, str] = {}
    first_figures: dict[str, str] = {}
    for task in config.tasks:
        title = config.figure_titles.get(task)
        if not title:
            title = capitalized(label_name(results, task)) if task in config.probed_tasks else task
        figure = config.figure_titles.get(results.design.figure_of.get(task, task), "")
        # Of "The subject, with distance", only the end sets a task apart from one in the figure "The subject".
        difference = figure.removeprefix(f"{first_figures.setdefault(title, figure)}, ")
        choices = [title, *([f"{title} ({difference})"] if figure and figure != title else [])]
        titles[task] = next((each for each in choices if each not in titles.values()), f"{title} ({task})")
    return titles


def encoder_name(results: Results, encoder: str) -> str:
    definition = results.design.encoders.get(encoder)
    title = definition.title if definition else None
    return results.config.figure_settings.encoder_names.get(encoder) or title or encoder


def condition_name(results: Results, condition: str) -> str:
    return quoted(results.config.figure_settings.condition_names.get(condition, condition))


def scored_example(results: Results, task: str) -> int:
    """Return the row that stands for a task in the report. If models have scored any, it is one of those."""
    return example_row(results.task(task), results.scored_rows(task))


def choice_name(results: Results, task: str) -> str:
    """Name what a model chooses in a task, by the two words of its example sentence."""
    sentences, row = results.task(task).sentences, scored_example(results, task)
    words = listed(quoted(sentences.columns[name][row].strip()) for name in ("expected", "foil"))
    return f"between {words}" if len(set(sentences.columns["expected"])) <= 2 else f"between words such as {words}"


def definitions(results: Results) -> list[str]:
    """Explain the terms that a study's findings on patching use."""
    is_traced, sentences = bool(results.design.route_receipts), []
    if is_traced or any(METHODS[method].swaps for method in results.config.interventions.methods):
        sentences.append(
            "To patch, or swap, is to copy in an activation from the paired sentence, which has another label."
        )
    if is_traced:
        sentences.append("A message is what one attention head passes from one word to another.")
    return sentences


def answer_positions(task: Task, context: Context, row: int) -> set[str]:
    """Return where a row's answer is read: at the blank, and for a left-to-right model at the word before it."""
    sentences, positions = task.sentences, set()
    before_blank = sentences.texts[row].partition(BLANK)[0]
    for position, (start, end) in zip(sentences.positions, sentences.probed_spans(row), strict=True):
        is_blank = start <= len(before_blank) < end
        is_word_before = start < end == len(before_blank.rstrip())
        if is_blank or (context == "left" and is_word_before):
            positions.add(position)
    return positions


class WordNames:
    """Names the words that an encoder reads in a task.

    A word goes by its role where that is known, as in "the subject", and else by its place in the example sentence.

    Attributes:
        positions: The task's positions, less those that are another's word for this encoder.
        masks: The positions at which this encoder reads a mask.
    """

    def __init__(self, results: Results, task: str, encoder: str) -> None:
        config, own = results.config, results.task(task)
        row, context = scored_example(results, task), results.contexts[encoder]
        has_blank_vector = has_vector_for_blank(results.design, encoder, context)
        words = dict(zip(own.sentences.positions, own.sentences.probed_words(row), strict=True))
        blanks, repeated = words_before_blanks(own.sentences, row), results.same_as(task, encoder)
        self.positions = [position for position in words if position not in repeated]
        self.masks = list(blanks) if has_blank_vector else []
        self._target, self._offsets = config.target(task), config.offsets(task)
        # A left-to-right model predicts at the word before the blank, which says more of that word than its role does.
        predicting = answer_positions(own, context, row) - {*blanks, self._target} if own.sentences.scored else set()
        for each in own.tested.nonzero()[0].tolist() if predicting else []:
            predicting &= answer_positions(own, context, each)
        self._names: dict[str, str] = {}
        for position, word in words.items():
            if position in blanks or position in predicting:
                self._names[position] = "the blank" if has_blank_vector else "the word before the blank"
            elif role := role_name(config.figure_settings, position):
                self._names[position] = role
            elif position == self._target or own.real_text:
                self._names[position] = f"the {position}"
            elif [each.casefold() for each in words.values()].count(word.casefold()) > 1:
                self._names[position] = f"the position of {quoted(word)} ({position})"
            else:
                self._names[position] = f"the position of {quoted(word)}"

    def listed(self, positions: list[str], last: str = "and") -> str:
        """List some words. Neighbors by distance are put together, as in "1 to 3 words after the subject"."""
        if len(positions) > 2 and set(positions) == set(self.positions):
            return "every probed word" if last == "and" else "any probed word"
        positions = [position for position in self._names if position in positions]
        parts = [self._names[position] for position in positions if not self._offsets.get(position)]
        target = self._names.get(str(self._target))
        for side, sign in (("before", -1), ("after", 1)):
            if steps := sorted(step for each in positions if (step := sign * self._offsets.get(each, 0)) > 0):
                is_range = len(steps) > 2 and steps[-1] - steps[0] == len(steps) - 1
                amount = f"{steps[0]} to {steps[-1]}" if is_range else listed(map(str, steps), last=last)
                parts.append(f"{amount} {'word' if steps == [1] else 'words'} {side} {target}")
                target = "it"
        return listed(parts, at_most=6, last=last)

    def pattern(self, cells: pd.DataFrame, among: pd.DataFrame) -> str:
        """Say where some cells lie, as in "at the subject up to layer 5, and at the verb in layers 3 and 4".

        `among` has all cells that were measured. Words with the same layers are named together.
        """
        measured = sorted(set(among.layer))
        by_layers: dict[str, list[str]] = {}
        for position in self.positions:
            if own := set(cells.layer[cells.position == position]):
                by_layers.setdefault(layers_among(own, measured), []).append(position)
        if len(by_layers) > MOST_PATTERNS:
            # Those with the fewest layers are named together.
            ranked = sorted(by_layers, key=lambda layers: -(cells.position == by_layers[layers][0]).sum())
            rest = [position for layers in ranked[MOST_PATTERNS - 1 :] for position in by_layers.pop(layers)]
            by_layers["in some layers"] = [position for position in self.positions if position in rest]
        *others, last = (f"at {self.listed(own)} {layers}".strip() for layers, own in by_layers.items())
        return f"{', '.join(others)}, and {last}" if others else last
