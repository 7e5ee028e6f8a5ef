"""The text of users' files. A dry run reads some of them, so this imports only the standard library."""

import io
import json
from collections.abc import Iterator
from typing import Any

from neighborprobe.errors import InputError


def as_text(file: Any, encoding: str, errors: str = "strict") -> io.TextIOWrapper:
    """Decode an open binary file as its first bytes declare, or as `encoding` if they declare nothing.

    A byte-order mark declares UTF-8, UTF-16 or UTF-32. So do the null bytes beside the letters of the last two.
    """
    declared = json.detect_encoding(file.peek(4))
    return io.TextIOWrapper(file, encoding if declared == "utf-8" else declared, errors)


def text_lines(file: Any, path: object, encoding: str, key: str = "encoding", unit: str = "row") -> Iterator[str]:
    """The lines of an open binary file, with Unix line ends.

    For messages, `key` is the config's key that gives the `encoding`, and `unit` is what a line of the file is called.
    """
    number = 0
    with as_text(file, encoding) as text:
        problem = (
            f"the file is not {text.encoding.upper().removesuffix('-SIG')} text. Save it as UTF-8, or name its "
            f"encoding in the config, as in `{key}: windows-1252` for Excel's plain CSV in Western languages."
        )
        try:
            for number, line in enumerate(text, 1):
                if "\0" in line:
                    raise InputError(f"{path}, {unit} {number}: {problem}")
                yield line
        except UnicodeError as error:
            # The decoder reads a block ahead of the last whole line.
            ahead = error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
            raise InputError(f"{path}, {unit} {number + ahead + 1}: {problem}") from None
