"""A model's behavior and the effects of interventions are saved as NumPy archives, whose checksums reveal damage."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from neighborprobe.errors import InputError
from neighborprobe.storage.files import check_format, whole_file, why_unreadable
from neighborprobe.storage.manifest import receipt_files

# Version 1 had no folds, and none of the fields of `Effects` after `about`. Version 2 lacked those of `Behavior`.
# Version 3 had no `site`, `together` or `words`.
EFFECTS_FORMAT = 4
Values = NDArray[np.float32]
Flags = NDArray[np.bool_]


class Control(NamedTuple):
    """The result of one check of a fact that holds by construction. If it could not be run, `note` says why."""

    control: str
    layer: int
    position: str
    expected: float | None = None
    found: float | None = None
    passed: bool | None = None
    note: str | None = None


@dataclass(frozen=True)
class Behavior:
    """A model's scores for every row of a sentence table.

    Attributes:
        log_odds: (rows,), of the expected word or the good sentence against its rival. NaN for an unscored row, and
            in a suite.
        notes: Sentences that count the unscored rows by their cause, and say what else casts doubt on the scores.
        log_probabilities: For whole sentences: (rows, 2), of the good and the bad one, in nats.
        surprisal: For a suite: (rows, regions), in bits. It is 0 in an empty region, and NaN in a row that is unscored
            or lacks the region.
        unscored: For each row, why it has no score, or "" if it has one. The list is empty in a file of version 1 or 2.
    """

    log_odds: Values
    notes: list[str] = field(default_factory=list)
    about: dict[str, Any] = field(default_factory=dict)
    log_probabilities: Values | None = None
    surprisal: Values | None = None
    unscored: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Effects:
    """One method at one layer and site, for the tested rows in the sentence table's order.

    Attributes:
        before: (rows,), the log-odds without the intervention.
        effect: (rows, positions), what they lose by it. Both are NaN where `notes` say why.
        fitted_by_fold: The directions or erasers, each of shape (folds, words, ...).
        folds: (rows,), the fold whose direction or eraser each row got.
        can_matter: (rows, positions), false where the effect is zero by construction.
        unaligned: (rows, positions), true where a swap was left out because the word has another place in the row's
            pair.
        same_as: For a position that has another's token in every row, that other position.
        site: Where the vectors were changed.
        together: If `positions` has just the name of a group, the positions that it changes at once.
        words: What each direction or eraser is for: the positions, and then the earlier words of their spans.
    """

    method: str
    layer: int
    positions: list[str]
    before: Values
    effect: Values
    fitted_by_fold: dict[str, Values] = field(default_factory=dict)
    controls: list[Control] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    about: dict[str, Any] = field(default_factory=dict)
    folds: NDArray[np.int64] | None = None
    can_matter: Flags | None = None
    unaligned: Flags | None = None
    same_as: dict[str, str] = field(default_factory=dict)
    site: str = "residual"
    together: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)

    @property
    def fitted(self) -> dict[str, Values]:
        """What was fitted to the rows whose `split` is train, which is fold 0's. Words are on the first axis."""
        return {name: by_fold[0] for name, by_fold in self.fitted_by_fold.items()}

    @property
    def flipped(self) -> Values:
        """1 where the model preferred the expected word and now prefers the foil, else 0; NaN where `effect` is."""
        before = self.before[:, None]
        return np.where(np.isnan(self.effect), np.nan, (before > 0) & (self.effect > before)).astype(np.float32)


@dataclass(frozen=True)
class Controls:
    """The controls of a task that do not depend on the methods or layers selected."""

    controls: list[Control]
    notes: list[str] = field(default_factory=list)
    about: dict[str, Any] = field(default_factory=dict)


class _Record(Protocol):
    """A dataclass such as those above, whose fields are arrays or can be written as JSON."""

    @property
    def about(self) -> dict[str, Any]: ...


Record = TypeVar("Record", bound=_Record)


def write_record(path: str | Path, record: _Record, fingerprint: str) -> None:
    """Save a record. Its arrays are members of the archive, and all else is JSON in the member `header`."""
    values = dict(vars(record))
    arrays = {f"fitted_by_fold/{name}": array for name, array in values.pop("fitted_by_fold", {}).items()}
    arrays |= {name: values.pop(name) for name in list(values) if isinstance(values[name], np.ndarray)}
    header = {"format_version": EFFECTS_FORMAT, "fingerprint": fingerprint, "values": values, "arrays": list(arrays)}
    with whole_file(path) as partial, open(partial, "wb") as file:
        np.savez(file, header=json.dumps(header), **arrays)


def read_record(path: str | Path, kind: type[Record]) -> Record:
    """Read a file as a record of this kind."""
    header, arrays = _read_archive(path)
    values = header["values"]
    for name, array in arrays.items():
        group, _, member = name.rpartition("/")
        (values.setdefault(group, {}) if group else values)[member] = array
    if "fitted" in values:  # version 1
        values["fitted_by_fold"] = {name: array[None] for name, array in values.pop("fitted").items()}
    if "controls" in values:
        values["controls"] = [Control(*row) for row in values["controls"]]
    return kind(**values)


def _read_archive(path: str | Path) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if damaged := zipfile.ZipFile(file).testzip():
                raise zipfile.BadZipFile(damaged)
            header = json.loads(str(archive["header"]))
            # An archive's own list of members has no checksum.
            arrays = {name: archive[name] for name in header.get("arrays", [])}
    except (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile) as error:
        damaged_file = InputError(f"{path} is missing or damaged. Delete it and run the workflow again.")
        raise why_unreadable(path, error, damaged_file) from error
    check_format(path, header.get("format_version"), EFFECTS_FORMAT)
    return header, arrays


def load_behavior(receipt: str | Path) -> Behavior:
    return read_record(receipt_files(receipt)[0], Behavior)


def load_effect_records(receipt: str | Path) -> Iterator[Effects]:
    """Read the effects that a receipt lists, one at a time. Its first file holds the controls."""
    return (read_record(path, Effects) for path in receipt_files(receipt)[1:])


def load_controls(receipt: str | Path) -> Iterator[Controls | Effects]:
    """Read every record of a receipt that may hold controls."""
    yield read_record(receipt_files(receipt)[0], Controls)
    yield from load_effect_records(receipt)
