"""A dataset without the rows that an encoder cannot read."""

from collections.abc import Mapping

from neighborprobe.errors import InputError
from neighborprobe.formats.sentences import Sentences
from neighborprobe.stimuli.rows import check_positions_occur
from neighborprobe.stimuli.tallies import UNREADABLE, Tally


def readable_part(task: str, sentences: Sentences, unreadable: Mapping[int, str]) -> tuple[Sentences, Tally]:
    """A pair goes as a whole, since each of its rows is another's source."""
    tally, kept = Tally(), []
    tally.add("matched", "rows", len(sentences))
    splits, labels = sentences.columns["split"], sentences.columns["label"]
    pairs = sentences.columns.get("pair", [""] * len(sentences))
    broken = {pairs[row] for row in unreadable} - {""}
    for row, text in enumerate(sentences.texts):
        if row in unreadable:
            tally.drop(UNREADABLE, f"{text[:80]!r}: {unreadable[row]}")
        elif pairs[row] in broken:
            tally.drop("an encoder cannot read another row of its pair", repr(text[:80]))
        else:
            tally.add("kept", splits[row])
            kept.append(row)
    # Behavior alone needs no labels.
    groups = list(zip(splits, labels if sentences.positions else splits, strict=True))
    for split, label in sorted(set(groups) - {groups[row] for row in kept}):
        which = f" with the label {label!r}" if sentences.positions else ""
        example = tally.examples["dropped", UNREADABLE]
        raise InputError(f"{task}: `skip_unreadable` leaves no {split} row{which}. An example: {example}")
    part = sentences.take(kept)
    check_positions_occur(part, task)
    return part, tally
