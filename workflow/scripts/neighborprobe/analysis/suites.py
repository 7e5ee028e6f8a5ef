"""The results of SyntaxGym suites: a verdict for each item and prediction, and the surprisal of each region."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from itertools import permutations

import numpy as np
import pandas as pd

from neighborprobe.analysis.intervals import effect_sample, estimate
from neighborprobe.analysis.task import Task
from neighborprobe.stimuli.formulas import Formula, verdicts
from neighborprobe.storage.effects import Behavior, Values
from neighborprobe.storage.files import derive_seed
from neighborprobe.storage.sentences import Sentences, Suite

REGION_COLUMNS = ["suite", "condition", "region", "region_name", "items", "unscored", "surprisal", "ci_low", "ci_high"]
# For a prediction's chance: random surprisals lie between 0 and so many bits, and about so many sets of them are tried.
RANDOM_BITS, GUESSES = 20, 240
# With more conditions than this in one prediction, not every order of them is tried.
MOST_PERMUTED = 6


def suites_of(sentences: Sentences) -> dict[str, Suite]:
    """Return each suite of a table, by its name."""
    rows = {name: row for row, name in enumerate(sentences.columns["suite"])}
    return {name: sentences.suite(row) for name, row in rows.items()}


def prediction_name(suite: Suite, number: int) -> str:
    """Name a prediction as the tables' `condition` does: by its suite, and by its number if the suite has several."""
    return suite.name if len(suite.predictions) == 1 else f"{suite.name}/{number}"


def predicted_regions(suite: Suite) -> list[int]:
    """Return the numbers of the regions that a suite's predictions name."""
    named = {region.number for text in suite.predictions for region in Formula(text).regions}
    return [number for number in suite.regions if number in named or None in named]


def item_rows(sentences: Sentences, row: int) -> list[int]:
    """Return the rows of all conditions of one row's item."""
    items = list(zip(sentences.columns["suite"], sentences.columns["item"], strict=True))
    return [other for other, item in enumerate(items) if item == items[row]]


def surprisal_of(sentences: Sentences, behavior: Behavior) -> Values:
    """Return a record's surprisals. An encoder that is no language model has none, and gets NaN."""
    if behavior.surprisal is not None:
        return behavior.surprisal
    width = max(len(suite.regions) for suite in suites_of(sentences).values())
    return np.full((len(sentences), width), np.nan, dtype=np.float32)


def list_verdicts(sentences: Sentences, behavior: Behavior) -> pd.DataFrame:
    """Return a row for each item and prediction. `correct` is empty where a region that it needs has no surprisal."""
    table, suites = pd.DataFrame(verdicts(sentences, surprisal_of(sentences, behavior))), suites_of(sentences)
    table["condition"] = [prediction_name(suites[row.suite], row.prediction) for row in table.itertuples()]
    table["formula"] = [suites[row.suite].predictions[row.prediction - 1] for row in table.itertuples()]
    return table.astype({"correct": "boolean"})


def list_regions(sentences: Sentences, behavior: Behavior) -> pd.DataFrame:
    """Return a row for each item, condition and region, with its surprisal in bits."""
    rows, columns, suites = [], sentences.columns, suites_of(sentences)
    for row, by_region in enumerate(surprisal_of(sentences, behavior).tolist()):
        suite, text = suites[columns["suite"][row]], sentences.texts[row]
        place = suite.name, columns["item"][row], columns["condition"][row]
        # A table is as wide as its suite with the most regions.
        regions = zip(suite.regions.items(), sentences.region_spans(row), by_region, strict=False)
        rows += [(*place, number, name, text[start:end], bits) for (number, name), (start, end), bits in regions]
    return pd.DataFrame(rows, columns=["suite", "item", "condition", "region", "region_name", "text", "surprisal"])


def tabulate_regions(tasks: Mapping[str, Task], records: Mapping[tuple[str, str], Behavior]) -> pd.DataFrame:
    """Tabulate the mean surprisal of each region in each condition, with its interval over items."""
    rows = []
    for (name, encoder), record in records.items():
        task, suites = tasks[name], suites_of(tasks[name].sentences)
        surprisal, columns = surprisal_of(task.sentences, record), task.sentences.columns
        suite_names = task.sentences.column("suite")
        for suite, condition in dict.fromkeys(zip(columns["suite"], columns["condition"], strict=True)):
            asked = (suite_names == suite) & task.tested_conditions[condition]
            for bits, region in zip(surprisal.T, suites[suite].regions.items(), strict=False):
                sample = effect_sample(task, np.where(asked, bits, np.nan), derive_seed(name))
                items, found = int(sample.rows.sum()), estimate(sample)
                counts = items, int(asked.sum()) - items
                rows.append((name, encoder, suite, condition, *region, *counts, found.value, found.low, found.high))
    table = pd.DataFrame(rows, columns=["task", "encoder", *REGION_COLUMNS])
    return table.assign(ci_low=table.ci_low.clip(lower=0))


# Comparisons pair two models' answers only if they are to one and the same task.
@lru_cache(maxsize=8)
def task_of_predictions(task: Task) -> Task:
    """Return a task with the rows of `list_verdicts`. Its conditions are the predictions, and its units the items.

    The column `chance` has each row's `chance_of`.
    """
    sentences, suites = task.sentences, suites_of(task.sentences)
    table = list_verdicts(sentences, Behavior(np.full(len(sentences), np.nan, dtype=np.float32)))
    items = zip(sentences.columns["suite"], sentences.columns["item"], strict=True)
    row_of_item = {item: row for row, item in enumerate(items)}
    taken = sentences.take([row_of_item[row.suite, row.item] for row in table.itertuples()])
    columns = {
        "condition": table.condition.tolist(),
        "label": ["holds"] * len(table),
        "chance": [str(chance_of(row.formula, tuple(suites[row.suite].regions))) for row in table.itertuples()],
    }
    return replace(task, sentences=replace(taken, columns=taken.columns | columns))


@cache
def chance_of(prediction: str, regions: tuple[int, ...]) -> float:
    """Return how often, in percent, a prediction holds for random surprisals: 50 for `a < b`, 25 for two of those.

    Each set of surprisals is dealt to the conditions in every order, and is also turned upside down. So a prediction
    that only asks which conditions are more surprising gets its exact chance.
    """
    formula, rng = Formula(prediction), np.random.default_rng(0)
    conditions = list(dict.fromkeys(region.condition for region in formula.regions))
    orders = list(permutations(conditions)) if len(conditions) <= MOST_PERMUTED else [tuple(conditions)]
    named = {region.number for region in formula.regions}
    numbers = [number for number in regions if number in named or None in named]
    holds = []
    for drawn in rng.uniform(0, RANDOM_BITS, (math.ceil(GUESSES / len(orders)), len(conditions) * len(numbers))):
        for order in orders:
            places = [(number, condition) for condition in order for number in numbers]
            for bits in (drawn, RANDOM_BITS - drawn):
                holds.append(bool(formula.holds(dict(zip(places, bits.tolist(), strict=True)))))
    return 100 * sum(holds) / len(holds)
