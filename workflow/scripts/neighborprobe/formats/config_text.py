"""The text of a user's config file. The launcher checks it too, so this imports only the standard library."""

import re
from pathlib import Path

from neighborprobe.errors import InputError

NO_SETTING = re.compile(r"\s*(---|\.\.\.)?\s*(#.*)?")
# In the indentation, or after a key or a dash, where text that is copied from a web page has it.
NO_BREAK_SPACE = re.compile(r"[ -]*([\w.+@-]+: *)?\xa0")


def read_config_text(path: Path) -> str:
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
