"""Ready-made sentences from files or a notebook's DataFrame, checked and made into a sentence table."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral

import pandas as pd

from neighborprobe.config.datasets import CausalGymExample, CausalGymSentence, Dataset, read_examples
from neighborprobe.config.tasks import Folding
from neighborprobe.errors import InputError
from neighborprobe.stimuli.columns import TableReader
from neighborprobe.stimuli.folds import has_the_same_conditions
from neighborprobe.stimuli.minimal_pairs import load_pairs, pair_table, pairs_of
from neighborprobe.stimuli.readers import (
    check_suffix,
    has_expected_column,
    has_whole_sentences,
    read_dataset_file,
    text_table,
)
from neighborprobe.stimuli.splits import (
    assign_split,
    deal_rows,
    follow_own_folds,
    split_single_file,
    with_forms_grouped,
)
from neighborprobe.stimuli.syntaxgym import load_suites
from neighborprobe.stimuli.validation import (
    Row,
    check_positions_occur,
    check_splits,
    checked_rows,
    checked_sentences,
    with_distinct_pairs,
)
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.sentences import Sentences, Span, span_cell, word_index
from neighborprobe.storage.spelling import fold_case

FRAME_SOURCE = "The table (whose header is row 1)"
NO_WORD = "(nothing)"


def load_dataset(dataset: Dataset, seed: int = 0, folding: Folding | None = None) -> Sentences:
    """Load every row of `train` and `test`, or of a single `file`, in the files' order.

    A single file is split by its `split` column or, if it has none, by target word, with all of a word's forms.
    With `folding`, such a file gets folds in place of that split.
    Without positions, the rows serve behavior alone, and all are test rows.
    """
    if dataset.is_suite:
        return load_suites(dataset.files, dataset.encoding)
    if has_whole_sentences(dataset.files[0], dataset):
        return load_pairs(dataset)
    is_causalgym = dataset.format == "causalgym"
    if is_causalgym:
        dataset = dataset.with_regions()
        files = _causalgym_rows(dataset)
    else:
        files = [_file_rows(path, dataset) for path in dataset.files]
    rows: list[Row] = []
    for (_, split), own in zip(dataset.files_with_splits, files, strict=True):
        rows += assign_split(own, split) if split else own
    layout, path = dataset.layout, dataset.files[0]
    rows = checked_rows(rows, path, dataset.is_probed)
    # CausalGym's own split is not by word, and the benchmark's items are taken as they are.
    if dataset.group_forms and (dataset.file or not is_causalgym):
        rows = with_forms_grouped(rows, layout)
    if folding and dataset.is_probed and (folded := _with_folds(dataset, rows, folding, seed)):
        return folded
    if dataset.file:
        rows = split_single_file(path, rows, layout.target, seed) if dataset.is_probed else assign_split(rows, "test")
    sentences = checked_sentences(rows, layout.positions, path, dataset.is_probed)
    check_positions_occur(sentences, " and ".join(dataset.files))
    return sentences


def _with_folds(dataset: Dataset, rows: list[Row], folding: Folding, seed: int) -> Sentences | None:
    """Return the table with folds; None if it keeps the user's split, or can have only a single one."""
    layout, path, has_split = dataset.layout, dataset.files[0], rows[0].split is not None
    if has_split:
        check_splits(rows)
        splits, conditions = [row.split for row in rows], [row.condition for row in rows]
        if not folding.replaces_split or not has_the_same_conditions(splits, conditions):
            return None
    rows = [replace(row, split="train") for row in with_distinct_pairs(rows)]
    pooled = checked_sentences(rows, layout.positions, path, is_probed=True)
    if not has_split and (folded := follow_own_folds(path, rows, pooled, folding)):
        return folded
    return None if layout.target is None else deal_rows(path, rows, pooled, folding.folds, seed)


def read_frame(frame: pd.DataFrame, positions: Mapping[str, int | str], target: str | None) -> Sentences:
    """Read minimal pairs, or sentences with expected words, from a DataFrame.

    Without a column `split`, every row is a test row.
    """
    if "expected" not in frame and ("sentence_good" in frame or "sentence_bad" in frame):
        return _read_frame_of_pairs(frame, positions)
    for column in ("sentence", "expected", "foil"):
        if column not in frame:
            raise InputError(
                f"The table has no column '{column}'. It needs sentence, expected and foil, or else sentence_good and "
                "sentence_bad."
            )
    _check_frame_positions(positions, target)
    # A config's checks would ask for a file.
    places = {name: place if isinstance(place, str) else int(place) for name, place in positions.items()}
    dataset = Dataset.model_construct(positions=places, target=target)
    table = _frame_as_text(frame, dataset.required_columns(has_expected_words=True))
    rows = TableReader(FRAME_SOURCE, table, dataset, has_expected_words=True).read()
    rows = [replace(row, split=row.split or "test") for row in rows]
    check_splits(rows)
    # Labels count only where something is fitted on them.
    is_probed = bool(positions) and any(row.split == "train" for row in rows)
    rows = with_forms_grouped(checked_rows(rows, FRAME_SOURCE, is_probed), dataset.layout)
    return replace(checked_sentences(rows, list(positions), FRAME_SOURCE, is_probed), source=FRAME_SOURCE)


def _read_frame_of_pairs(frame: pd.DataFrame, positions: Mapping[str, int | str]) -> Sentences:
    if positions:
        raise InputError("Whole sentences have no positions. Give the columns sentence, expected and foil.")
    dataset = Dataset.model_construct()
    table = _frame_as_text(frame, dataset.required_pair_columns)
    return replace(pair_table(pairs_of(FRAME_SOURCE, table, dataset, default_condition="pairs")), source=FRAME_SOURCE)


def _frame_as_text(frame: pd.DataFrame, required: list[str]) -> pd.DataFrame:
    """Number a DataFrame's rows as a file's would be, and leave out the empty ones."""
    table = text_table(FRAME_SOURCE, frame.set_axis(range(2, len(frame) + 2)), required)
    table = table[(table != "").any(axis=1)]
    if table.empty:
        raise InputError(f"{FRAME_SOURCE} has a header but no sentences.")
    return table


def _check_frame_positions(positions: Mapping[str, int | str], target: str | None) -> None:
    if not isinstance(positions, Mapping):
        raise InputError(f"`positions` is {positions!r}. Name each word, as in {{'subject': 1, 'verb': 2}}.")
    for name, place in positions.items():
        if isinstance(place, bool) or not isinstance(place, Integral | str):
            raise InputError(
                f"The position {name!r} is {place!r}, but a position is one word: give its index, or the name of a "
                "column of indices. Give several words a name each, as in {'first': 0, 'second': 1}."
            )
    if target is not None and target not in positions:
        raise InputError(f"The target '{target}' is not among the positions: {', '.join(positions)}.")


def _file_rows(path: str, dataset: Dataset) -> list[Row]:
    check_suffix(path, dataset)
    # The plan of jobs has asked the same question, and must get the same answer.
    has_expected_words = has_expected_column(path, dataset)
    if not has_expected_words and not dataset.is_probed:
        raise InputError(
            f"{path}: found nothing to probe or to score. Give `positions` to probe words. To score a model, give the "
            "file the columns sentence_good and sentence_bad, or sentence, expected and foil. Or name its own columns "
            "in the config, as in `good: grammatical` and `bad: ungrammatical`, or `sentence: text`."
        )
    table = read_dataset_file(path, dataset, dataset.required_columns(has_expected_words))
    return TableReader(path, table, dataset, has_expected_words).read()


# CausalGym's examples, with their text as it is


def _causalgym_rows(dataset: Dataset) -> list[list[Row]]:
    """Return a row for each example of each file. The dataset comes from `Dataset.with_regions`."""
    files = [read_examples(path, dataset.where, dataset.encoding) for path in dataset.files]
    regions = {name: int(region) for name, region in dataset.positions.items()}
    target = regions[str(dataset.target)]
    revealing = {target, *(regions[name] for name in dataset.reveals_label)}
    lemmas = _region_lemmas([example.base for examples in files for example in examples], target)

    def row(example: CausalGymExample, pair: int) -> Row:
        place, base, source = example
        text = "".join(base.regions)
        if BLANK in text:
            raise InputError(f"{place}: {BLANK} would be taken for a blank, but the next word is meant. Remove it.")
        spans = {name: _region_span(base.regions, region) for name, region in regions.items()}
        context = "".join(part for i, part in enumerate(base.regions) if i not in revealing)
        return Row(
            place=place,
            sentence=text,
            label=base.label,
            indices=[max(word_index(text, span), 0) for span in spans.values()],
            target_lemma=lemmas[base.label, base.regions[target]],
            context=" ".join(fold_case(context).split()),
            is_phrase=True,
            expected=base.expected,
            foil=source.expected,
            pair=str(pair + 1),
            further={"verbatim": "true"} | {f"{name}_span": span_cell(span) for name, span in spans.items()},
        )

    rows, earlier_pairs = [], 0
    for examples in files:
        pairs = zip(examples, _mirrored_pairs(examples), strict=True)
        rows.append([row(example, earlier_pairs + pair) for example, pair in pairs])
        earlier_pairs += len(examples) // 2
    return rows


def _mirrored_pairs(examples: Sequence[CausalGymExample]) -> list[int]:
    """Number the pairs: an example goes with the first free one that has its base and source the other way round."""
    waiting: defaultdict[tuple[CausalGymSentence, CausalGymSentence], deque[tuple[int, str]]] = defaultdict(deque)
    pairs, count = [], 0
    for place, base, source in examples:
        if waiting[source, base]:
            pairs.append(waiting[source, base].popleft()[0])
        else:
            waiting[base, source].append((count, place))
            pairs.append(count)
            count += 1
    if alone := [each for queue in waiting.values() for each in queue]:
        raise InputError(
            f"{min(alone)[1]}: no other row has this 'src' as its 'base' and this 'base' as its 'src', so it would "
            "have no source. Add the mirrored row, or delete this one."
        )
    return pairs


def _region_span(regions: Sequence[str], region: int) -> Span:
    """Return a region's characters, without the spaces around them."""
    end = len("".join(regions[:region]) + regions[region].rstrip())
    return end - len(regions[region].strip()), end


def _region_lemmas(bases: Sequence[CausalGymSentence], target: int) -> dict[tuple[str, str], str]:
    """Return the lemma of each label's target regions.

    A label with one word leaves no words to resample. Then each label's words count as one, which makes the contexts
    the units, as in an identity task.
    """
    lemmas = {(base.label, base.regions[target]): fold_case(base.regions[target].strip()) or NO_WORD for base in bases}
    words = defaultdict(set)
    for (label, _), lemma in lemmas.items():
        words[label].add(lemma)
    if min(map(len, words.values())) > 1:
        return lemmas
    return {(label, region): "/".join(sorted(words[label])) for label, region in lemmas}
