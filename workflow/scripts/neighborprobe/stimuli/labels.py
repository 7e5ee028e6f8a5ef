"""Checks of a dataset's labels, and of its other columns of classes."""

from neighborprobe.config.fields import MAX_LABELS
from neighborprobe.errors import InputError
from neighborprobe.formats.letter_case import fold_case
from neighborprobe.stimuli.rows import Row
from neighborprobe.stimuli.spelling import likeness


def _first_rows(rows: list[Row], column: str) -> dict[str, Row]:
    first: dict[str, Row] = {}
    for row in rows:
        first.setdefault(getattr(row, column) or "", row)
    return first


def check_label_count(rows: list[Row], path: str) -> None:
    if (count := len(_first_rows(rows, "label"))) > MAX_LABELS:
        raise InputError(
            f"{path}: the dataset has {count:,} different labels, more than the limit of {MAX_LABELS:,}. "
            "Check that the right column is the label, or keep the most frequent ones."
        )


def check_spelling(rows: list[Row], column: str) -> None:
    """Two spellings would be two classes to a probe, or two groups to the split."""
    first: dict[str, tuple[str, str]] = {}
    values = _first_rows(rows, column)
    for value, row in values.items():
        other, place = first.setdefault(likeness(fold_case(value, values)), (value, row.place))
        if other != value:
            raise InputError(
                f"{row.place}: the {column} {value!r} differs only in case or form from {other!r} "
                f"({place}). Spell them alike, or rename one if they are two {column}s."
            )


def check_labels(rows: list[Row], training_file: str) -> None:
    trained = {row.label for row in rows if row.split == "train"}
    if len(trained) == 1:
        raise InputError(
            f"{training_file}: every training sentence has the label {min(trained)!r}. "
            "Add sentences with another label, so that a probe has something to tell apart."
        )
    for row in rows:
        if row.label not in trained:
            hint = " Without a column 'label', the expected word is the label." if row.label == row.expected else ""
            raise InputError(
                f"{row.place}: the test label {row.label!r} is not among the training labels "
                f"({', '.join(sorted(trained)[:10])}{', ...' if len(trained) > 10 else ''}). "
                f"Correct it, or add training sentences that have it.{hint}"
            )
