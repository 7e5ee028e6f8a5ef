"""Where the members of a series stand on its axis, and which of them are one model.

The figure and the report's findings both use this, so it imports no matplotlib. `members` maps each encoder to its
label within the series, as in `Config.series`.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

# Each matches what comes before the number, the number, and its multiple. Only a step may have more after it.
STEP = re.compile(r"(.*)steps?[_-]?(\d+(?:\.\d+)?)([kmb]?)(?:[_+-].*)?")
AMOUNT = re.compile(r"([a-z_-]*)(\d+(?:\.\d+)?)([kmb]?)")
MULTIPLES = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9}
# Members that span this factor stand on a logarithmic scale.
WIDE_SPAN = 30


class MemberPlaces(NamedTuple):
    places: dict[str, float]  # of each label, from 0 to 1 and from left to right
    scale: str  # in words, such as "on a linear scale"


def place_members(members: Mapping[str, str]) -> MemberPlaces:
    """Place members by their amounts if every label is one, such as step1000 or 70m, and otherwise in their order."""
    labels = list(members.values())
    amounts = _amounts(labels)
    if amounts is None:
        places, scale = np.arange(len(labels), dtype=float), "in the order given"
    elif (positive := amounts[amounts > 0]).max() < WIDE_SPAN * positive.min():
        places, scale = amounts, "on a linear scale"
    else:
        # Zero has no place on it, and stands one mean step before the next member.
        before = np.log(positive.min()) - np.log(positive.max() / positive.min()) / (len(positive) - 1)
        places, scale = np.log(amounts, where=amounts > 0, out=np.full(len(amounts), before)), "on a logarithmic scale"
        if len(positive) < len(amounts):
            scale += ", with 0 before it"
    shares = (places - places.min()) / np.ptp(places) if len(labels) > 1 else [0.5]
    return MemberPlaces(dict(sorted(zip(labels, shares, strict=True), key=lambda each: each[1])), scale)


def _amounts(labels: list[str]) -> np.ndarray | None:
    """Return the number in each label, if there are several and they can be compared."""
    found = [match for label in map(str.lower, labels) if (match := STEP.fullmatch(label) or AMOUNT.fullmatch(label))]
    amounts = np.array([float(match[2]) * MULTIPLES[match[3]] for match in found])
    # Steps may be counted anew in each stage of training.
    are_comparable = len({match[1] for match in found}) == 1 or (np.diff(amounts) > 0).all()
    return amounts if are_comparable and len(set(amounts)) == len(labels) > 1 else None


def same_weights(members: Mapping[str, str], weights: Mapping[str, str]) -> list[list[str]]:
    """Return the groups of labels that have the same weights, along the axis. `weights` has each encoder's digest."""
    digests = {label: weights[encoder] for encoder, label in members.items() if encoder in weights}
    groups: dict[str, list[str]] = {}
    for label in place_members(members).places:
        if label in digests:
            groups.setdefault(digests[label], []).append(label)
    return [group for group in groups.values() if len(group) > 1]


def name_same_weights(groups: list[list[str]]) -> str:
    """Return a sentence for each group of `same_weights`."""
    first, *others = (f"{', '.join(map(repr, group[:-1]))} and {group[-1]!r}" for group in groups)
    return " ".join([f"{first} have the same weights.", *(f"So have {names}." for names in others)])
