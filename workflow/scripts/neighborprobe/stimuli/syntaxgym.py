"""From the JSON files of SyntaxGym's test suites (Gauthier et al. 2020) to a sentence table."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from neighborprobe.config.fields import check_known
from neighborprobe.errors import InputError
from neighborprobe.stimuli.delimited import read_lines
from neighborprobe.stimuli.formulas import Formula
from neighborprobe.storage.sentences import METRICS, Sentences, Span, Suite, span_cell
from neighborprobe.storage.spelling import clean_text, column_name

OTHER_JSON = "Set `format: jsonl` if it has one object a line, or `format: causalgym` if it is that benchmark's."

Text = Annotated[str, AfterValidator(clean_text)]
Name = Annotated[Text, Field(min_length=1)]


def _one_metric(metric: Any) -> Any:
    """Take the sum where a suite asks for several metrics, since SyntaxGym judges such a suite by that one."""
    if metric == "all" or (isinstance(metric, list) and "sum" in metric):
        return "sum"
    return metric[0] if isinstance(metric, list) and len(metric) == 1 else metric


def _whole_number(number: Any) -> Any:
    """Return 3 for 3.0, as pandas may write it."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


class _Part(BaseModel):
    """A part of a suite's file. Keys that we have no use for, such as comments and results, are passed over."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Meta(_Part):
    name: Text | None = None
    metric: Annotated[str, BeforeValidator(_one_metric), AfterValidator(column_name)] = "sum"


class _Prediction(_Part):
    formula: str

    @model_validator(mode="before")
    @classmethod
    def accept_bare_text(cls, value: Any) -> Any:
        return {"formula": value} if isinstance(value, str) else value


class _Region(_Part):
    region_number: int
    content: Text


class _Condition(_Part):
    condition_name: Name
    regions: list[_Region]


class _Item(_Part):
    item_number: Annotated[Name, BeforeValidator(_whole_number)]
    conditions: Annotated[list[_Condition], Field(min_length=1)]


class _SuiteFile(_Part):
    meta: _Meta = _Meta()
    region_meta: Annotated[dict[int, Text], Field(min_length=1)]
    predictions: Annotated[list[_Prediction], Field(min_length=1)]
    items: Annotated[list[_Item], Field(min_length=1)]


class _Sentence(NamedTuple):
    """One item in one condition."""

    item: str
    condition: str
    contents: dict[int, str]  # of each region that the file gives


def load_suites(paths: Sequence[str], encoding: str) -> Sentences:
    """Return a table with a row for each item and condition of each suite."""
    texts: list[str] = []
    rows: list[dict[str, str]] = []
    files: dict[str, str] = {}
    for path in paths:
        suite, sentences = _read_suite(path, encoding)
        if (other := files.setdefault(suite.name, path)) != path:
            raise InputError(f"{path}: the suite is called {suite.name!r}, like that of {other}. Change `meta.name`.")
        for item, condition, contents in sentences:
            text, spans = _joined([contents.get(number, "") for number in suite.regions])
            texts.append(text)
            rows.append(
                {"split": "test", "label": condition, "target_lemma": "", "condition": condition, "item": item}
                | {"region_spans": " ".join(map(span_cell, spans))}
                | suite.cells()
                | {"origin": f"{Path(path).name}, item {item}, condition {condition}"}
            )
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    return Sentences(texts, [], np.empty((len(texts), 0), dtype=np.int64), columns)


def _joined(contents: Sequence[str]) -> tuple[str, list[Span]]:
    """Join the regions that are not empty with one space, and return the characters of each region."""
    text, spans = "", []
    for content in contents:
        if text and content:
            text += " "
        spans.append((len(text), len(text) + len(content)))
        text += content
    return text, spans


def _read_suite(path: str, encoding: str) -> tuple[Suite, list[_Sentence]]:
    file = _parse(path, encoding)
    suite = Suite(
        name=file.meta.name or Path(path).stem,
        regions=dict(sorted(file.region_meta.items())),
        predictions=[prediction.formula.strip() for prediction in file.predictions],
        metric=file.meta.metric,
    )
    try:
        check_known("metric", [suite.metric], METRICS)
    except ValueError as error:
        raise InputError(f"{path}, meta: {error}") from None
    sentences = list(_sentences(path, file))
    for number, text in enumerate(suite.predictions, 1):
        try:
            _check_references(Formula(text), suite, sentences)
        except ValueError as error:
            shown = text if len(text) <= 200 else text[:197] + "..."
            message = f"{path}, prediction {number} ({shown!r}): {error}"
            raise InputError(message if message.endswith((".", "?")) else f"{message}.") from None
    return suite, sentences


def _parse(path: str, encoding: str) -> _SuiteFile:
    text = "\n".join(read_lines(path, encoding))
    try:
        parsed = json.loads(text, object_pairs_hook=lambda pairs: _without_repeats(path, pairs))
    except json.JSONDecodeError as error:
        remedy = OTHER_JSON if error.msg == "Extra data" else "Correct it."
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}). {remedy}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a SyntaxGym suite.") from None
    if not isinstance(parsed, dict) or not parsed.keys() & _SuiteFile.model_fields.keys():
        raise InputError(f"{path} is not a SyntaxGym suite, which has region_meta, predictions and items. {OTHER_JSON}")
    try:
        return _SuiteFile.model_validate(parsed)
    except ValidationError as errors:
        first = errors.errors()[0]
        keys = "".join(f" entry {key + 1}" if isinstance(key, int) else f", {key}" for key in first["loc"])
        cause = "it must be an object in braces" if first["type"] == "model_type" else first["msg"]
        raise InputError(f"{path}{keys}: {cause}. Write it as SyntaxGym's suites do.") from None


def _without_repeats(path: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, of which JSON would keep the last in silence."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"{path}: an object has the key {key!r} twice. Keep one.")
        found[key] = value
    return found


def _sentences(path: str, file: _SuiteFile) -> Iterator[_Sentence]:
    items: set[str] = set()
    for item in file.items:
        if item.item_number in items:
            raise InputError(f"{path}: two items have the number {item.item_number}. Give each its own.")
        items.add(item.item_number)
        names = [condition.condition_name for condition in item.conditions]
        for condition in item.conditions:
            place = f"{path}, item {item.item_number}, condition {condition.condition_name!r}"
            contents = {region.region_number: region.content for region in condition.regions}
            if names.count(condition.condition_name) > 1:
                raise InputError(f"{place}: the item has this condition twice. Keep or rename one.")
            if len(contents) < len(condition.regions):
                raise InputError(f"{place}: two regions have one number. Give each its own.")
            if unknown := contents.keys() - file.region_meta.keys():
                raise InputError(f"{place}: region {min(unknown)} is not in `region_meta`. Add it there.")
            if not any(contents.values()):
                raise InputError(f"{place}: the sentence is empty. Fill it in or delete the item.")
            yield _Sentence(item.item_number, condition.condition_name, contents)


def _check_references(formula: Formula, suite: Suite, sentences: Sequence[_Sentence]) -> None:
    """Raise a `ValueError` unless every item has each condition and region that a formula names."""
    contents = {(sentence.item, sentence.condition): sentence.contents for sentence in sentences}
    for number, condition in formula.regions:
        check_known("condition", [condition], dict.fromkeys(sentence.condition for sentence in sentences))
        if number is not None and number not in suite.regions:
            known = ", ".join(f"{each} ({name})" for each, name in suite.regions.items())
            raise ValueError(f"unknown region {number}. Choose from: {known}")
        for item, _ in contents:
            if (item, condition) not in contents:
                raise ValueError(f"item {item} lacks the condition {condition!r}. Add it, or delete the item")
            if number is not None and number not in contents[item, condition]:
                raise ValueError(f'item {item} lacks region {number} in {condition!r}. Add it, with "" if it is empty')
