"""Tables of whole sentences and of a suite, with planted scores."""

import numpy as np

from neighborprobe.analysis.task import Task
from neighborprobe.storage.effects import Behavior
from neighborprobe.storage.sentences import Sentences, Suite

BOTH = "[(2;%a%) < (2;%b%)] & [(2;%c%) < (2;%d%)]"


def _task(texts, columns):
    shared = {"split": "test", "label": "good", "target_lemma": "", "origin": "planted"}
    columns = {name: [cell] * len(texts) for name, cell in shared.items()} | columns
    return Task(Sentences(texts, [], np.zeros((len(texts), 0), dtype=int), columns), [])


def minimal_pairs(sizes):
    """So many pairs in each paradigm."""
    paradigms = [name for name, size in sizes.items() for _ in range(size)]
    good, bad = ([f"Dog {row} {verb}." for row in range(len(paradigms))] for verb in ("barks", "bark"))
    return _task(good, {"condition": paradigms, "sentence_bad": bad})


def two_by_two(items, predictions=(BOTH,)):
    """A suite with the conditions a to d, and the regions noun and verb."""
    rows = [(f"{item:02}", condition) for item in range(items) for condition in "abcd"]
    shared = Suite("agreement", {1: "noun", 2: "verb"}, list(predictions), "sum").cells()
    columns = {name: [cell] * len(rows) for name, cell in (shared | {"region_spans": "0:5 6:9"}).items()}
    columns |= {"item": [item for item, _ in rows], "condition": [condition for _, condition in rows]}
    return _task([f"Dog{item} is{condition}" for item, condition in rows], columns)


def surprisals(task, right_items):
    """The noun has its item's number of bits. The verb has 3 in a and c, and in b and d has 5 if right, or else 1."""
    items = task.sentences.column("item").astype(int)
    verb = np.where(np.isin(task.conditions, ["a", "c"]), 3, np.where(items < right_items, 5, 1))
    return Behavior(np.full(len(items), np.nan, dtype=np.float32), surprisal=np.c_[items, verb].astype(np.float32))
