"""When two texts that users typed or pasted are the same. A dry run imports this, so it needs no pandas."""

import re
import unicodedata

from neighborprobe.formats.letter_case import fold_case

# Zero-width characters and marks of writing direction, which come along when text is pasted.
_INVISIBLE = "\ufeff\u200b\u2060\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_NUMBER = re.compile(r"(?:\+|(-))?0*(\d+?)(?:[.,](\d*?)0*)?")


def clean_text(text: str) -> str:
    """Compose accents, and reduce white space of every kind to single spaces between words."""
    # Inside a word, an invisible character may be meant.
    words = (word.strip(_INVISIBLE) for word in unicodedata.normalize("NFC", text).split())
    return " ".join(filter(None, words))


class _Cleaned(str):
    written: str


def cleaned(text: str) -> str:
    """`clean_text`, from which `as_written` gets the text back: a user's spans count its characters."""
    if (clean := clean_text(text)) == text:
        return text
    cell = _Cleaned(clean)
    cell.written = text
    return cell


def as_written(cell: str) -> str:
    return cell.written if isinstance(cell, _Cleaned) else cell


def plain(name: str) -> str:
    """The name of a column, class or group, in which case, width and invisible characters do not count."""
    if not (name.isascii() and name.isprintable()):
        name = unicodedata.normalize("NFKC", name)
        name = "".join(char for char in name if unicodedata.category(char) not in ("Cf", "Cc"))
    return fold_case(name)


def wording(sentence: str) -> str:
    """What a sentence shares with its tokenized or lower-case copy."""
    return "".join(fold_case(sentence).casefold().split())


def likeness(label: str) -> str:
    """What labels share if they are most likely one: "Plural" and "plural.", or "1", "01" and "1.0"."""
    label = re.sub("[\u2010-\u2015\u2212]", "-", re.sub("[\ufe00-\ufe0f]", "", plain(label)))
    if number := _NUMBER.fullmatch(label):
        return "{}{}.{}".format(*number.groups(""))
    return re.sub(r"(?<=\w)\.0*$", "", label)
