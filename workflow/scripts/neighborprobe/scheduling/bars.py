"""A job's progress bars, passed to the terminal's status line through a file in Snakemake's own folder.

A file also reaches the terminal from a cluster's node. This imports only the standard library.
"""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO, cast

from neighborprobe.formats.files import fingerprint, read_json, write_json

# Set by the launcher to ask for the status line, and passed on to the jobs if there is one.
STATUS_LINE = "NEIGHBORPROBE_STATUS_LINE"
TQDM_BAR = re.compile(r"\r(?P<title>.*?):? *(?P<percent>\d+)%\|[^|]*\|( (?P<done>\d+)/(?P<total>[1-9]\d*) )?")
SECONDS_BETWEEN_WRITES = 0.5


class Bar(NamedTuple):
    share: float  # from 0 to 1
    seconds: float  # that this share took


def bars_file(log: str | Path) -> Path:
    return Path(".snakemake/neighborprobe-jobs", f"{fingerprint(str(log))}.progress")


def read_bars(log: str | Path) -> dict[str, Bar]:
    """By title, in the order in which they began."""
    try:
        return {title: Bar(*bar) for title, bar in read_json(bars_file(log)).items()}
    except (OSError, ValueError):
        return {}


@contextmanager
def recorded_bars(log: str) -> Iterator[None]:
    """Without a status line, bars go to stderr as they always do."""
    if not os.environ.get(STATUS_LINE):
        yield
        return
    try:
        with redirect_stderr(cast(TextIO, _Recorder(sys.stderr, bars_file(log)))):
            yield
    finally:
        bars_file(log).unlink(missing_ok=True)


class _Recorder:
    """Stands in for stderr, and lets through all but the bars."""

    def __init__(self, stream: TextIO, path: Path) -> None:
        self._stream, self._path = stream, path
        self._bars: dict[str, Bar] = {}
        self._begun: dict[str, float] = {}
        self._written = 0.0
        self._follows_bar = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if bar := TQDM_BAR.match(text):
            share = int(bar["done"]) / int(bar["total"]) if bar["total"] else int(bar["percent"]) / 100
            self._record(bar["title"], share)
        elif text.strip() or not self._follows_bar:
            self._follows_bar = False
            self._stream.write(text)
        return len(text)

    def _record(self, title: str, share: float) -> None:
        now, self._follows_bar = time.monotonic(), True
        self._bars[title] = Bar(share, now - self._begun.setdefault(title, now))
        if share in (0, 1) or now - self._written > SECONDS_BETWEEN_WRITES:
            self._written = now
            # The job's own files will tell of a full disk.
            with suppress(OSError):
                write_json(self._path, self._bars)
