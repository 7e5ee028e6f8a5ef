"""Ready-made sentence files, checked and brought into the form of the generated tasks."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from neighborprobe.errors import InputError
from neighborprobe.formats.files import derive_seed
from neighborprobe.formats.sentences import Sentences, words_of
from neighborprobe.stimuli.families import codes, context_of, join_partners
from neighborprobe.stimuli.tables import clean_text, read_table

SPLITS = ("train", "test")
TEST_SHARE = 0.2
SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL|ERROR)!)")
SPLIT_BY_HAND = "add a column 'split' that says train or test"


@dataclass(frozen=True)
class _Row:
    place: str  # file and row, for messages
    sentence: str
    label: str
    indices: list[int]
    target_lemma: str
    context: str  # the sentence without the words that may give the label away
    is_phrase: bool  # whether the target has several words
    split: str | None  # None if the file has no such column
    condition: str | None


def load_dataset(
    *,
    positions: dict[str, int | str],
    target: str | None,
    reveals_label: Sequence[str] = (),
    train: str | None = None,
    test: str | None = None,
    file: str | None = None,
    seed: int = 0,
) -> Sentences:
    """Load every row of `train` and `test`, or of a single `file`, in the files' order.

    The arguments are those of a checked `Dataset` of the config.
    `positions` maps a name to a zero-based word index, or to the column that holds one for each row.
    A single file is split by its `split` column or, if it has none, by target word.
    """
    read = partial(_read_rows, positions=positions, target=target, revealing=reveals_label)
    if file:
        rows = _split_single_file(file, read(file), target, seed)
    else:
        rows = _assign(read(str(train)), "train") + _assign(read(str(test)), "test")
    _check_spelling(rows, "condition")
    _check_labels(rows, file or train or "")

    columns = {
        "split": [row.split or "" for row in rows],
        "label": [row.label for row in rows],
        "target_lemma": [row.target_lemma for row in rows],
    }
    if any(row.condition is not None for row in rows):
        columns["condition"] = [row.condition or "" for row in rows]
    if any(row.is_phrase for row in rows):
        columns["shared_context"] = [row.context for row in rows]
    indices = np.array([row.indices for row in rows], dtype=np.int64)
    return Sentences([row.sentence for row in rows], list(positions), indices, columns)


def _read_rows(path: str, positions: dict[str, int | str], target: str | None, revealing: Sequence[str]) -> list[_Row]:
    positions = {name: clean_text(i).lower() if isinstance(i, str) else i for name, i in positions.items()}
    index_columns = [i for i in dict.fromkeys(positions.values()) if isinstance(i, str)]
    table = read_table(path, ["sentence", "label", *index_columns], headerless=not index_columns)
    if "target_lemma" not in table:
        # Overlooking "Target lemma", or R's "target.lemma", would put a lemma's forms on both sides.
        table = table.rename(columns=lambda name: re.sub(r"^target[ .-]lemma$", "target_lemma", name))
    if table.empty:
        raise InputError(f"{path} has a header but no sentences.")
    if not table.attrs["has_header"]:
        _check_first_row(f"{path}, row {table.index[0]}", list(table["sentence"]), list(table["label"]))
    return [
        _parse_row(f"{path}, row {line}", dict(zip(table.columns, cells, strict=True)), positions, target, revealing)
        for line, cells in zip(table.index, table.to_numpy().tolist(), strict=True)
    ]


def _check_first_row(place: str, sentences: list[str], labels: list[str]) -> None:
    """Keep a header in other words ("text,class") from becoming a sentence with a label of its own."""
    lengths = [len(sentence.split()) for sentence in sentences]
    if lengths[0] < min(lengths[1:], default=0) and labels[0] and labels[0] not in labels[1:]:
        raise InputError(
            f"{place}: {sentences[0]!r} and {labels[0]!r} look like a header. "
            "Make the first row a header that names the columns 'sentence' and 'label'."
        )


def _parse_row(
    place: str, cells: dict[str, str], positions: dict[str, int | str], target: str | None, revealing: Sequence[str]
) -> _Row:
    for column in ("sentence", "label"):
        if not cells[column]:
            raise InputError(f"{place}: the {column} is empty. Fill it in or delete the row.")
        if SPREADSHEET_ERROR.fullmatch(cells[column]):
            raise InputError(f"{place}: the {column} is {cells[column]}, a formula's error. Correct it.")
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
    lemma = cells.get("target_lemma", "").lower() or target_word
    phrase = range(0) if target is None else _target_span(words, indices[target], lemma)
    return _Row(
        place=place,
        sentence=cells["sentence"],
        label=cells["label"],
        indices=list(indices.values()),
        target_lemma=lemma,
        context=context_of(cells["sentence"], {*phrase, *(indices[name] for name in revealing)}),
        is_phrase=len(phrase) > 1,
        split=cells["split"].lower() if "split" in cells else None,
        condition=cells.get("condition"),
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


def _assign(rows: list[_Row], split: str) -> list[_Row]:
    # A file that says "dev" throughout may serve as either, but rows set apart from the rest may not.
    is_mixed = len({row.split for row in rows if row.split}) > 1
    for row in rows:
        if row.split and row.split != split and (is_mixed or row.split in SPLITS):
            raise InputError(
                f"{row.place}: the split is {row.split!r}, but the file is given as `{split}`. "
                "Give it as `file` to follow that column, or remove the column."
            )
    return [replace(row, split=split) for row in rows]


def _split_single_file(path: str, rows: list[_Row], target: str | None, seed: int) -> list[_Row]:
    if rows[0].split is None:
        if target is None:
            raise InputError(f"{path} cannot be split by target word. Set `target`, or {SPLIT_BY_HAND}.")
        # A slip in a label would otherwise be reported as a label with too few words.
        _check_spelling(rows, "label")
        return _split_by_target(rows, seed)
    for row in rows:
        if row.split not in SPLITS:
            raise InputError(f"{row.place}: the split is {row.split!r}. Write train or test.")
    for split in SPLITS:
        if not any(row.split == split for row in rows):
            raise InputError(f"{path}: no row has the split {split!r}. Mark some, or remove that column.")
    return rows


def _split_by_target(rows: list[_Row], seed: int) -> list[_Row]:
    labels = [row.label for row in rows]
    groups, unit = [row.target_lemma for row in rows], "target word"
    # Where each label is one word, train and test have to share the words.
    if len(set(zip(labels, groups, strict=True))) == len(set(labels)):
        groups, unit = [row.context for row in rows], "context"
    elif (families := join_partners(codes(groups), codes([row.context for row in rows]), codes(labels))) is not None:
        # Named after a member, so that the split does not depend on the order of the rows.
        names = dict(sorted(zip(families.tolist(), groups, strict=True)))
        groups = [names[family] for family in families.tolist()]
    held_out = _hold_out(groups, labels, seed)
    rows = [replace(r, split="test" if g in held_out else "train") for r, g in zip(rows, groups, strict=True)]
    tested = {row.label for row in rows if row.split == "test"}
    for row in rows:
        if row.label not in tested:
            raise InputError(
                f"{row.place}: the label {row.label!r} has too few {unit}s to be in both train and test, "
                f"which share no {unit}. Add sentences with other {unit}s, or {SPLIT_BY_HAND}."
            )
    return rows


def _hold_out(groups: list[str], labels: list[str], seed: int) -> set[str]:
    """Choose whole groups that make up about TEST_SHARE of each label, whatever the order of the rows.

    scikit-learn's StratifiedGroupKFold can leave a label with few words out of one side.
    """
    members: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for group, label in zip(groups, labels, strict=True):
        members[group][label] += 1
    total = Counter(labels)
    tested: Counter[str] = Counter()

    def cost(label: str, count: int) -> float:
        """The distance from the wanted share. No test rows is worse than any, and no training rows worst."""
        if count == total[label]:
            return float("inf")
        return abs(count / total[label] - TEST_SHARE) if count else 1.0

    held_out = set()
    shuffled = sorted(members, key=lambda group: derive_seed(seed, "split", group))
    # A very frequent word would fill the test set alone, so such words come last.
    for group in sorted(shuffled, key=lambda g: any(n > 1.5 * TEST_SHARE * total[x] for x, n in members[g].items())):
        counts = sorted(members[group].items())
        if sum(cost(label, tested[label] + n) - cost(label, tested[label]) for label, n in counts) < 0:
            held_out.add(group)
            tested.update(members[group])
    return held_out


def _check_spelling(rows: list[_Row], column: str) -> None:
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


def _check_labels(rows: list[_Row], training_file: str) -> None:
    _check_spelling(rows, "label")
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
