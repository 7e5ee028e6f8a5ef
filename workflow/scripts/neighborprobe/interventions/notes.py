"""Count the rows of a table that lack a number, in notes that name the first."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from neighborprobe.reasons import Reason
from neighborprobe.storage.sentences import Sentences


def note_rows(sentences: Sentences, fact: str, rows: Sequence[int] | NDArray[np.int64]) -> list[str]:
    """Return a note that counts the rows and names the first, or no note if there are no rows."""
    if len(rows) == 0:
        return []
    return [Reason.SOME_ROWS.note(count=len(rows), total=len(sentences), fact=fact, first=sentences.place(rows[0]))]


def note_unscored(sentences: Sentences, causes: Sequence[str]) -> list[str]:
    """Return a note for each cause. `causes` has one for each row, which is empty if the row is scored."""
    rows = defaultdict(list)
    for row, cause in enumerate(causes):
        if cause:
            rows[cause].append(row)
    score = "surprisal" if sentences.scored == "regions" else "log-odds"
    facts = {Reason.UNSCORED.note(score=score, cause=cause): own for cause, own in rows.items()}
    return [note for fact, own in facts.items() for note in note_rows(sentences, fact, own)]
