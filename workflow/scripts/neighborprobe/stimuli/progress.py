"""A progress bar for sentences, which small tasks never show."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

QUIET_SECONDS = 5


def progress(rows: Iterable[Any] | None, title: str, total: int | None) -> Any:
    return tqdm(rows, desc=title, total=total, unit="sentence", delay=QUIET_SECONDS, mininterval=1)
