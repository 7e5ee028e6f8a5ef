"""What the report calls a task, its label and its words: the study's own words and titles, and no config keys."""

import pandas as pd

from neighborprobe.analysis.results import Results
from neighborprobe.figures.words import example_row, has_vector_for_blank, words_before_blanks
from neighborprobe.report.wording import capitalized, layers_among, listed, quoted

# How many groups of words a sentence names with their own layers.
MOST_PATTERNS = 3


def label_name(results: Results, task: str) -> str:
    """Name what a task's probes predict, as in "the subject's number"."""
    config = results.config
    feature, target = config.feature(task), config.target(task)
    owner = config.figure_settings.position_names.get(target, target) if target else "sentence"
    return f"the {owner}'s {'label' if feature == task else feature}"


def task_titles(results: Results) -> dict[str, str]:
    """Give each task a title that no other has: its own, or else its label's name, with what sets it apart."""
    config = results.config
    titles: dict[str, str] = {}
    for task in config.tasks:
        title = config.figure_titles.get(task)
        if not title:
            title = capitalized(label_name(results, task)) if task in config.probed_tasks else task
        figure = config.figure_titles.get(results.design.figure_of.get(task, task))
        choices = [title, *([f"{title} ({figure})"] if figure and figure != title else [])]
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


class WordNames:
    """Names the words that an encoder reads in a task.

    The target goes by its role, as in "the subject". So do the words of real text, and others by the example sentence.

    Attributes:
        positions: The task's positions, less those that are another's word for this encoder.
        masks: The positions at which this encoder reads a mask.
    """

    def __init__(self, results: Results, task: str, encoder: str) -> None:
        config, own = results.config, results.task(task)
        row, given_names = scored_example(results, task), config.figure_settings.position_names
        has_blank_vector = has_vector_for_blank(results.design, encoder, results.contexts[encoder])
        words = dict(zip(own.sentences.positions, own.sentences.probed_words(row), strict=True))
        blanks, repeated = words_before_blanks(own.sentences, row), results.same_as(task, encoder)
        self.positions = [position for position in words if position not in repeated]
        self.masks = list(blanks) if has_blank_vector else []
        self._target, self._offsets = config.target(task), config.offsets(task)
        self._names: dict[str, str] = {}
        for position, word in words.items():
            if position in blanks:
                self._names[position] = "the blank" if has_blank_vector else "the word before the blank"
            elif position in given_names or position == self._target or own.real_text:
                self._names[position] = f"the {given_names.get(position, position)}"
            elif list(words.values()).count(word) > 1:
                self._names[position] = f"{quoted(word)} ({position})"
            else:
                self._names[position] = quoted(word)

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
        """Say where some cells lie, as in "at the subject up to layer 5, and at “near” in layers 3 and 4".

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
