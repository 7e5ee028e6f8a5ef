"""Read users' text files, and say what to do about a wrong encoding.

The launcher imports this, so it needs only the standard library.
"""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from neighborprobe.errors import InputError


def as_text(file: Any, encoding: str, errors: str = "strict") -> io.TextIOWrapper:
    """Decode an open binary file as its first bytes declare, or as `encoding` if they declare nothing.

    A byte-order mark declares UTF-8, UTF-16 or UTF-32. So do the null bytes beside the letters of the last two.
    """
    declared = json.detect_encoding(file.peek(4))
    return io.TextIOWrapper(file, encoding if declared == "utf-8" else declared, errors)


def text_lines(file: Any, path: object, encoding: str, key: str = "encoding", unit: str = "row") -> Iterator[str]:
    """Yield the lines of an open binary file, with Unix line ends.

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


NO_SETTING = re.compile(r"\s*(---|\.\.\.)?\s*(#.*)?")
# In the indentation, or after a key or a dash, where text that is copied from a web page has it.
NO_BREAK_SPACE = re.compile(r"[ -]*([\w.+@-]+: *)?\xa0")


def read_config_text(path: Path) -> str:
    """Return the text of a config file, unless YAML would misread it or find nothing in it."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = None
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    # UTF-16 without its mark decodes, with a null beside each letter.
    if text is None or "\0" in text:
        raise InputError(f"The config {path} is not UTF-8 text. Save it as UTF-8.")
    if all(map(NO_SETTING.fullmatch, text.splitlines())):
        raise InputError(f"The config {path} has no settings. For the paper's whole experiment, write {{}} in it.")
    for number, line in enumerate(text.splitlines(), 1):
        if NO_BREAK_SPACE.match(line):
            raise InputError(f"{path}, line {number}: YAML takes a no-break space for a letter. Type plain spaces.")
    return text
