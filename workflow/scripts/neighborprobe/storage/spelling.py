"""When two spellings are the same: letter case, white space and invisible characters.

ELMo's environment imports this, so it needs only the standard library.
"""

# ruff: noqa: RUF001, RUF002

import re
import unicodedata
from collections.abc import Container, Iterable

# A capital I may have its dot as a character of its own, and `str.lower` leaves that dot on the small letter.
_WORD = re.compile(r"[\w\u0307]+")


def fold_case(text: str, known: Container[str] = ()) -> str:
    """Return the text in lower case.

    Turkish pairs İ with i and I with ı, and kir (dirt) is not kır (meadow). `str.lower` gets both wrong.
    A capital I becomes ı in a word that has İ or ı, as "Işık" has, or whose spelling with ı is among the `known`
    lower-case words, as "ırmak" may be for "Irmak". Anywhere else it becomes i.
    """
    if text.isascii() and not known:
        return text.lower()
    if "I" in text and (whole := _turkish(text)) in known:
        return whole
    return _WORD.sub(lambda word: _fold_word(word[0], known), text).lower()


def dotless_words(texts: Iterable[str]) -> set[str]:
    """Return the words with ı in these texts, in lower case, to be the `known` words of `fold_case`."""
    return {word for text in texts if "ı" in text for word in _WORD.findall(fold_case(text)) if "ı" in word}


def lower_cases(word: str) -> list[str]:
    """Return the ways to write a word in lower case, the likelier first. A capital I could be i or ı."""
    return list(dict.fromkeys([fold_case(word), _turkish(word)]))


def same_word(first: str, second: str) -> bool:
    """Return whether the two differ in letter case at most."""
    return not set(lower_cases(first)).isdisjoint(lower_cases(second))


def _fold_word(word: str, known: Container[str]) -> str:
    turkish = _turkish(word)
    if turkish in known or any(letter in word for letter in "İı\u0307"):
        return turkish
    return word.lower()


def _turkish(text: str) -> str:
    return re.sub("İ|[Ii]\u0307", "i", text).replace("I", "ı").lower()


# Zero-width characters and marks of writing direction, which come along when text is pasted.
_INVISIBLE = "\ufeff\u200b\u2060\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_NUMBER = re.compile(r"(?:\+|(-))?0*(\d+?)(?:[.,](\d*?)0*)?")


def clean_text(text: str) -> str:
    """Compose accents, and reduce white space of every kind to single spaces between words."""
    # Inside a word, an invisible character may be meant.
    words = (word.strip(_INVISIBLE) for word in unicodedata.normalize("NFC", text).split())
    return " ".join(filter(None, words))


class _Cleaned(str):
    """A cleaned text that remembers how it was written."""

    written: str


def clean_reversibly(text: str) -> str:
    """Clean a text so that `before_cleaning` can get it back, since a user's spans count its characters."""
    if (clean := clean_text(text)) == text:
        return text
    cell = _Cleaned(clean)
    cell.written = text
    return cell


def before_cleaning(cell: str) -> str:
    return cell.written if isinstance(cell, _Cleaned) else cell


def name_key(name: str) -> str:
    """Return the name of a column, class or group without case, width and invisible characters."""
    if not (name.isascii() and name.isprintable()):
        name = unicodedata.normalize("NFKC", name)
        name = "".join(char for char in name if unicodedata.category(char) not in ("Cf", "Cc"))
    return fold_case(name)


def column_name(name: str) -> str:
    """Return the form in which the names of columns, keys and sheets are compared."""
    return name_key(clean_text(name))


def underscored(name: str) -> str:
    """Return a column's name with underscores between its words, as for "target lemma" or R's "target.lemma"."""
    return re.sub("[ .-]", "_", name)


def sentence_key(sentence: str) -> str:
    """Return what a sentence shares with its tokenized or lower-case copy."""
    return "".join(fold_case(sentence).casefold().split())


def label_key(label: str) -> str:
    """Return what labels share if they are most likely one: "Plural" and "plural.", or "1", "01" and "1.0"."""
    label = re.sub("[\u2010-\u2015\u2212]", "-", re.sub("[\ufe00-\ufe0f]", "", name_key(label)))
    if number := _NUMBER.fullmatch(label):
        return "{}{}.{}".format(*number.groups(""))
    return re.sub(r"(?<=\w)\.0*$", "", label)
