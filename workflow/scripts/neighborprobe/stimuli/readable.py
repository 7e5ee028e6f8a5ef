"""A dataset without the rows and words that an encoder cannot read."""

from neighborprobe.errors import InputError
from neighborprobe.formats.sentences import Sentences
from neighborprobe.formats.unreadable import Unreadable
from neighborprobe.stimuli.rows import check_positions_occur
from neighborprobe.stimuli.tallies import JOINED_TARGET, UNREADABLE, Tally


def lost_rows(candidates: Sentences, target: str | None, unreadable: Unreadable) -> dict[int, tuple[str, str]]:
    """The reason and the cause for each row that cannot stay. Without a target, a row stays while it has a word."""
    lost = {row: (UNREADABLE, cause) for row, cause in unreadable.rows.items()}
    has_a_word = candidates.without_words(unreadable.joined).present.any(axis=1)
    for (row, position), encoder in unreadable.joined.items():
        if position == target or not has_a_word[row]:
            lost[row] = JOINED_TARGET, encoder
    return dict(sorted(lost.items()))


def readable_part(
    task: str, sentences: Sentences, target: str | None, unreadable: Unreadable
) -> tuple[Sentences, Tally]:
    """A pair goes as a whole, since each of its rows is another's source."""
    tally, kept, lost = Tally(), [], lost_rows(sentences, target, unreadable)
    tally.add("matched", "rows", len(sentences))
    splits, labels = sentences.columns["split"], sentences.columns["label"]
    pairs = sentences.columns.get("pair", [""] * len(sentences))
    broken = {pairs[row] for row in lost} - {""}
    for row, text in enumerate(sentences.texts):
        if row in lost:
            reason, cause = lost[row]
            tally.drop(reason, f"{text[:80]!r}: {cause}")
        elif pairs[row] in broken:
            tally.drop("an encoder cannot read another row of its pair", repr(text[:80]))
        else:
            tally.add("kept", splits[row])
            kept.append(row)
            for position in sentences.positions:
                if encoder := unreadable.joined.get((row, position)):
                    tally.miss(position, f"{text[:80]!r}: {encoder}")
    # Behavior alone needs no labels.
    groups = list(zip(splits, labels if sentences.positions else splits, strict=True))
    for split, label in sorted(set(groups) - {groups[row] for row in kept}):
        which = f" with the label {label!r}" if sentences.positions else ""
        reason, _ = next(iter(lost.values()))
        example = tally.examples["dropped", reason]
        raise InputError(f"{task}: the encoders' limits leave no {split} row{which}. In one, {reason}: {example}")
    part = sentences.without_words(unreadable.joined).take(kept)
    check_positions_occur(part, task)
    return part, tally
