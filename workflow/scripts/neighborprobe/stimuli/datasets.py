"""Ready-made sentence files, checked and brought into the form of the generated tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from neighborprobe.errors import InputError
from neighborprobe.formats.causalgym import find_layout, read_examples
from neighborprobe.formats.layout import Layout, Reading
from neighborprobe.formats.sentences import Sentences
from neighborprobe.stimuli.causalgym import causalgym_rows
from neighborprobe.stimuli.forms import with_forms_grouped
from neighborprobe.stimuli.labels import check_label_count, check_labels, check_spelling
from neighborprobe.stimuli.pairs import check_expected_words, checked_pairs
from neighborprobe.stimuli.rows import Row, check_positions_occur, to_sentences
from neighborprobe.stimuli.splits import assign_split, split_single_file
from neighborprobe.stimuli.table_rows import TableReader


def load_dataset(
    *,
    positions: dict[str, int | str] | None = None,
    target: str | None = None,
    reveals_label: Sequence[str] = (),
    train: str | None = None,
    test: str | None = None,
    file: str | None = None,
    seed: int = 0,
    format: str | None = None,
    where: Mapping[str, Sequence[str]] | None = None,
    columns: Sequence[str] | None = None,
    index_from: int = 0,
    quoted: bool | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    names: Mapping[str, str] | None = None,
    optional: Sequence[str] = (),
    reach: int | None = None,
    group_forms: bool = True,
) -> Sentences:
    """Load every row of `train` and `test`, or of a single `file`, in the files' order.

    The arguments are those of a checked `Dataset` of the config.
    `positions` maps a name to a word's index, or to the column that holds an index or a span for each row.
    A single file is split by its `split` column or, if it has none, by target word, with all of a word's forms.
    Without `train` and `positions`, the rows serve behavior alone, and need no split.
    """
    layout = Layout(positions or {}, target, list(reveals_label), optional, reach)
    sides = {split: path for split, path in (("train", train), ("test", test), ("", file)) if path}
    paths = list(sides.values())
    if format == "causalgym":
        examples = [read_examples(path, where or {}, encoding) for path in paths]
        layout = find_layout([example for each in examples for example in each], layout)
        files = causalgym_rows(examples, layout)
    else:
        reading = Reading(format, columns, quoted, sheet, names or {}, encoding)
        files = [
            TableReader(path, layout, index_from, reading).read(needs_split=bool(file and layout.positions))
            for path in paths
        ]
    rows = [row for side, own in zip(sides, files, strict=True) for row in (assign_split(own, side) if side else own)]
    check_expected_words(rows)
    is_probed = bool(layout.positions or train)
    if is_probed:
        check_label_count(rows, paths[0])
    # A slip in a label would otherwise be reported as a label with too few words.
    for column in (*["label"] * is_probed, "condition", "target_group"):
        check_spelling(rows, column)
    rows = _settle_groups(rows)
    # CausalGym's own split is not by word, and the benchmark's items are taken as they are.
    if group_forms and (file or format != "causalgym"):
        rows = with_forms_grouped(rows, layout)
    if file:
        rows = split_single_file(file, rows, layout.target, seed) if is_probed else assign_split(rows, "test")
    rows = checked_pairs(rows)
    sentences = to_sentences(rows, layout.names)
    if is_probed:
        check_labels(rows, paths[0])
        check_positions_occur(sentences, " and ".join(paths))
    return sentences


def _settle_groups(rows: list[Row]) -> list[Row]:
    """Give a lemma its group in every row. One without a group is a group of its own."""
    if all(row.target_group is None for row in rows):
        return rows
    first: dict[str, Row] = {}
    for row in rows:
        if row.target_group and (other := first.setdefault(row.target_lemma, row)).target_group != row.target_group:
            raise InputError(
                f"{row.place}: the target {row.target_lemma!r} is in the group {row.target_group!r}, but also in "
                f"{other.target_group!r} ({other.place}). Give each target word one group."
            )
    return [
        replace(row, target_group=first.get(row.target_lemma, row).target_group or row.target_lemma) for row in rows
    ]
