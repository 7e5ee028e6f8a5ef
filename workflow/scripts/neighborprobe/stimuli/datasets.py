"""Ready-made sentence files, checked and brought into the form of the generated tasks."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from neighborprobe.errors import InputError
from neighborprobe.formats.blanks import blank_fault, even_blanks
from neighborprobe.formats.causalgym import Layout, find_layout, read_examples
from neighborprobe.formats.sentences import Sentences, words_of
from neighborprobe.stimuli.causalgym import causalgym_rows
from neighborprobe.stimuli.families import context_of
from neighborprobe.stimuli.files import expects_words, index_columns
from neighborprobe.stimuli.pairs import check_expected_words, checked_pairs
from neighborprobe.stimuli.rows import Row, to_sentences
from neighborprobe.stimuli.splits import assign_split, split_single_file
from neighborprobe.stimuli.tables import clean_text, read_lines, read_table

logger = logging.getLogger(__name__)

SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL|ERROR)!)")


def load_dataset(
    *,
    positions: dict[str, int | str] | None = None,
    target: str | None = None,
    reveals_label: Sequence[str] = (),
    train: str | None = None,
    test: str | None = None,
    file: str | None = None,
    seed: int = 0,
    format: str = "table",
    where: Mapping[str, Sequence[str]] | None = None,
) -> Sentences:
    """Load every row of `train` and `test`, or of a single `file`, in the files' order.

    The arguments are those of a checked `Dataset` of the config.
    `positions` maps a name to a zero-based word index, or to the column that holds one for each row.
    A single file is split by its `split` column or, if it has none, by target word.
    """
    layout = Layout(positions or {}, target, list(reveals_label))
    paths = [file] if file else [str(train), str(test)]
    if format == "causalgym":
        examples = [read_examples(path, where or {}) for path in paths]
        layout = find_layout([example for each in examples for example in each], layout)
        files = causalgym_rows(examples, layout)
    else:
        files = [_read_rows(path, layout) for path in paths]
    rows = files[0] if file else assign_split(files[0], "train") + assign_split(files[1], "test")
    check_expected_words(rows)
    # A slip in a label would otherwise be reported as a label with too few words.
    _check_spelling(rows, "label")
    _check_spelling(rows, "condition")
    rows = _settle_groups(rows)
    if file:
        rows = split_single_file(file, rows, layout.target, seed)
    rows = checked_pairs(rows)
    _check_labels(rows, paths[0])
    return to_sentences(rows, list(layout.positions))


def _read_rows(path: str, layout: Layout) -> list[Row]:
    positions = {name: clean_text(i).lower() if isinstance(i, str) else i for name, i in layout.positions.items()}
    indices = index_columns(positions)
    expects = expects_words(read_lines(path), indices)
    required = ["sentence", *(["expected", "foil"] if expects else ["label"]), *indices]
    table = read_table(path, required, headerless=not indices and not expects)
    # Overlooking "Target lemma", or R's "target.lemma", would put a lemma's forms on both sides.
    for name in {"target_lemma", "target_group"} - set(table):
        table = table.rename(columns={other: name for other in table if re.sub("[ .-]", "_", other) == name})
    if table.empty:
        raise InputError(f"{path} has a header but no sentences.")
    if not table.attrs["has_header"]:
        _check_first_row(f"{path}, row {table.index[0]}", list(table["sentence"]), list(table["label"]))
    if expects:
        for name in sorted({"expected", "foil", "pair"} & set(positions)):
            raise InputError(f"{path} has expected words, so no position can be called {name!r}. Rename the position.")
        table = table.assign(label=table.get("label", table["expected"]))
    known = ["label", "target_lemma", "target_group", "group", "split", "condition"] + ["pair"] * expects
    table = table[[name for name in table if name in required + known]]
    layout = layout._replace(positions=positions)
    records = [dict(zip(table.columns, cells, strict=True)) for cells in table.to_numpy().tolist()]
    rows = [
        _parse_row(f"{path}, row {line}", cells, layout, expects)
        for line, cells in zip(table.index, records, strict=True)
    ]
    if "group" in table and "target_group" not in table and "group" not in indices:
        return _with_groups(path, rows, list(table["group"]))
    return rows


def _with_groups(path: str, rows: list[Row], cells: list[str]) -> list[Row]:
    """A column called `group` may as well hold an experiment's groups, so it has to look like groups of words."""
    groups, of_lemma, of_label = [cell.lower() for cell in cells], defaultdict(set), defaultdict(set)
    for row, group in zip(rows, groups, strict=True):
        of_lemma[row.target_lemma].update([group] if group else [])
        of_label[row.label].add(group or row.target_lemma)
    if "" in of_lemma or "NA" in cells or max(map(len, of_lemma.values())) > 1 or min(map(len, of_label.values())) < 2:
        logger.warning(
            f"{path}: the column 'group' is not used, since it does not look like groups of near-duplicate target "
            "words. If it holds those, call it 'target_group'."
        )
        return rows
    return [replace(row, target_group=group) for row, group in zip(rows, groups, strict=True)]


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


def _check_first_row(place: str, sentences: list[str], labels: list[str]) -> None:
    """Keep a header in other words ("text,class") from becoming a sentence with a label of its own."""
    lengths = [len(sentence.split()) for sentence in sentences]
    if lengths[0] < min(lengths[1:], default=0) and labels[0] and labels[0] not in labels[1:]:
        raise InputError(
            f"{place}: {sentences[0]!r} and {labels[0]!r} look like a header. "
            "Make the first row a header that names the columns 'sentence' and 'label'."
        )


def _parse_row(place: str, cells: dict[str, str], layout: Layout, expects: bool) -> Row:
    positions, target, revealing = layout
    for column in ("sentence", "expected", "foil", "label") if expects else ("sentence", "label"):
        if not cells[column]:
            raise InputError(f"{place}: the {column} is empty. Fill it in or delete the row.")
        if SPREADSHEET_ERROR.fullmatch(cells[column]):
            raise InputError(f"{place}: the {column} is {cells[column]}, a formula's error. Correct it.")
    if expects:
        cells["sentence"] = even_blanks(cells["sentence"])
        if fault := blank_fault(cells["sentence"]):
            raise InputError(f"{place}: {fault}.")
    words = words_of(cells["sentence"].lower())
    indices = {}
    for name, source in positions.items():
        indices[name] = source if isinstance(source, int) else _parse_index(place, source, cells[source])
        if indices[name] >= len(words):
            raise InputError(
                f"{place}: position {name!r} is word {indices[name]}, past the end of "
                f"{cells['sentence'][:80]!r}. Words count from 0, so its last is {len(words) - 1}. "
                "Correct the position or the sentence."
            )
    target_word = "" if target is None else words[indices[target]]
    if cells.get("target_lemma") == "NA" and target_word != "na":
        raise InputError(f"{place}: the target_lemma 'NA' may mean no value. Name the lemma, or leave the cell empty.")
    for column in ("target_group", "pair"):
        if cells.get(column) == "NA":
            raise InputError(f"{place}: the {column} 'NA' may mean no value. Leave the cell empty, or rename it.")
    lemma = cells.get("target_lemma", "").lower() or target_word
    phrase = range(0) if target is None else _target_span(words, indices[target], lemma)
    return Row(
        place=place,
        sentence=cells["sentence"],
        label=cells["label"],
        indices=list(indices.values()),
        target_lemma=lemma,
        context=context_of(cells["sentence"], {*phrase, *(indices[name] for name in revealing)}),
        is_phrase=len(phrase) > 1,
        split=cells["split"].lower() if "split" in cells else None,
        condition=cells.get("condition"),
        target_group=cells["target_group"].lower() if "target_group" in cells and lemma else None,
        expected=cells["expected"] if expects else None,
        foil=cells["foil"] if expects else None,
        pair=cells.get("pair") if expects else None,
    )


def _target_span(words: list[str], index: int, lemma: str) -> range:
    """The target's word, and before it those that its lemma has too: "police officers" for "police officer"."""
    leading = words_of(lemma)[:-1]
    start = index - len(leading)
    return range(start if start >= 0 and words[start:index] == leading else index, index + 1)


def _parse_index(place: str, column: str, cell: str) -> int:
    # Spreadsheets write 3 as 3.0, 3.00 or 3,00. With three zeros it might be three thousand.
    if match := re.fullmatch(r"(\d{1,9})([.,]00?)?", cell):
        return int(match[1])
    raise InputError(
        f"{place}: column {column!r} has {cell[:40]!r}. Give the word's index, a whole number counted from 0."
    )


def _check_spelling(rows: list[Row], column: str) -> None:
    first: dict[str, tuple[str, str]] = {}
    for row in rows:
        value = getattr(row, column) or ""
        # "Plural", "plural." and "plural" would be three classes to a probe, and "1.0" and "1" two.
        plain = re.sub(r"(?<=\w)\.0*$", "", unicodedata.normalize("NFKC", value).lower())
        other, place = first.setdefault(plain, (value, row.place))
        if other != value:
            raise InputError(
                f"{row.place}: the {column} {value!r} differs only in case or form from {other!r} "
                f"({place}). Spell them alike, or rename one if they are two {column}s."
            )


def _check_labels(rows: list[Row], training_file: str) -> None:
    trained = {row.label for row in rows if row.split == "train"}
    if len(trained) == 1:
        raise InputError(
            f"{training_file}: every training sentence has the label {min(trained)!r}. "
            "Add sentences with another label, so that a probe has something to tell apart."
        )
    for row in rows:
        if row.label not in trained:
            raise InputError(
                f"{row.place}: the test label {row.label!r} is not among the training labels "
                f"({', '.join(sorted(trained)[:10])}{', ...' if len(trained) > 10 else ''}). "
                "Correct it, or add training sentences that have it."
            )
