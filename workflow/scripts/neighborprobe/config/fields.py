"""Kinds of value that the config's models share."""

import difflib
import re
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

# A probe's output layer and the statistics grow with the labels.
MAX_LABELS = 2_000
NAME_PATTERN = r"\w[\w.+@-]*"
_WHOLE_NUMBER = re.compile(r"\s*[+-]?\d[\d_]*(\.0*)?\s*")


def unknown_name_message(kind: str, name: object, known: Iterable[str]) -> str:
    """Return a message that names the nearest known word, or else all of them."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), known, n=1, cutoff=0.5)
    remedy = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."
    return f"unknown {kind} '{name}'. {remedy}"


def check_known(kind: str, names: Iterable[Any], known: Collection[str], prefix: str = "") -> None:
    """Refuse the first of `names` that is not `known`, with a message that starts with `prefix`."""
    for name in names:
        if name not in known:
            raise ValueError(prefix + unknown_name_message(kind, name, known))


def _check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError(f"'{name}' becomes a file name, so use only letters, digits and _ . + -")
    return name


def one_whole_number(value: Any) -> Any:
    """Refuse what pydantic would take for a number, though it is none: true for 1, or "0-12" for -12."""
    if isinstance(value, bool):
        raise ValueError(f"expected a whole number, found {str(value).lower()}")
    if isinstance(value, list | tuple | range) or (isinstance(value, str) and not _WHOLE_NUMBER.fullmatch(value)):
        raise ValueError(f"expected one whole number, such as 3, found {value!r}")
    return value


def listed_layers(layers: Any) -> Any:
    """Refuse layers that are typed as a range, or without brackets, and show the list that was probably meant."""
    if isinstance(layers, str) and layers in ("all", "last"):
        return layers
    for each in layers if isinstance(layers, list | tuple) else [layers]:
        if isinstance(each, str | float | dict | list) and not _WHOLE_NUMBER.fullmatch(str(each)):
            raise ValueError(f"write a list, as in {_meant_list(str(each))}, or `all` or `last`. Found {layers!r}")
    return layers


def _meant_list(text: str) -> str:
    numbers = [int(number) for number in re.findall(r"\d{1,3}", text)]
    is_range = len(numbers) == 2 and re.search(r"\d\s*([-:\u2013\u2026]|\.\.+|to)\s*\d", text)
    if is_range:
        numbers = list(range(numbers[0], numbers[1] + 1))
    return str(numbers if len(numbers) > 1 else [0, 6, 12])


def _refuse_repeats(values: list[Any]) -> list[Any]:
    for value in values:
        if values.count(value) > 1:
            raise ValueError(f"'{value}' is listed twice")
    return values


def _check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError(f"unknown encoding '{name}'. Give a name such as utf-8, windows-1252 or mac-roman") from None
    return name


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Name = Annotated[str, AfterValidator(_check_name)]
Index = Annotated[int, Field(ge=0), BeforeValidator(one_whole_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(one_whole_number)]
TextEncoding = Annotated[str, AfterValidator(_check_encoding)]
Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Precision = Literal["float32", "bfloat16", "auto"]
Item = TypeVar("Item")
# A list for which one bare value may stand.
Several = Annotated[list[Item], Field(min_length=1), BeforeValidator(_as_list)]
# In a comparison: the first side's value and the second's, or one for both.
OneOrTwo = Annotated[tuple[Item, ...], Field(min_length=1, max_length=2), BeforeValidator(_as_list)]
# Lists without repeats, for which one bare value may stand. Only a subset may be empty.
Subset = Annotated[list[Item], BeforeValidator(_as_list), AfterValidator(_refuse_repeats)]
Selection = Annotated[list[Item], Field(min_length=1), BeforeValidator(_as_list), AfterValidator(_refuse_repeats)]


class Section(BaseModel):
    """A mapping of the config. An unknown key is an error, and the text below a field is its description."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown_name_message("key", key, cls.model_fields))
        return values
