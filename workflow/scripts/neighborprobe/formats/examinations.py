"""The files of behavior and effects that a job's receipt lists."""

from collections.abc import Iterator
from pathlib import Path

from neighborprobe.formats.effects import Behavior, Controls, Effects, read_record
from neighborprobe.formats.receipts import receipt_files


def load_behavior(receipt: str | Path) -> Behavior:
    return read_record(receipt_files(receipt)[0], Behavior)


def load_effects(receipt: str | Path) -> Iterator[Effects]:
    """One at a time. The receipt lists the controls first."""
    return (read_record(path, Effects) for path in receipt_files(receipt)[1:])


def load_controls(receipt: str | Path) -> Iterator[Controls | Effects]:
    """Every record that may hold controls."""
    yield read_record(receipt_files(receipt)[0], Controls)
    yield from load_effects(receipt)
