"""When two words differ only in letter case. Runs on Python 3.10, with the standard library alone.

Turkish and Azerbaijani pair İ with i and I with ı, and kir (dirt) is not kır (meadow). `str.lower` gets both wrong.
"""

# ruff: noqa: RUF001, RUF002

import re
from collections.abc import Container, Iterable

# A capital I may have its dot as a character of its own, and `str.lower` leaves that dot on the small letter.
_WORD = re.compile(r"[\w\u0307]+")


def fold_case(text: str, known: Container[str] = ()) -> str:
    """The text in lower case.

    A capital I becomes ı in a word that has İ or ı, as "Işık" has, or whose spelling with ı is among the `known`
    lower-case words, as "ırmak" may be for "Irmak". Anywhere else it becomes i.
    """
    if text.isascii() and not known:
        return text.lower()
    if "I" in text and (whole := _turkish(text)) in known:
        return whole
    return _WORD.sub(lambda word: _fold_word(word[0], known), text).lower()


def dotless_words(texts: Iterable[str]) -> set[str]:
    """The words with ı in these texts, in lower case, to be the `known` words of `fold_case`."""
    return {word for text in texts if "ı" in text for word in _WORD.findall(fold_case(text)) if "ı" in word}


def lower_cases(word: str) -> list[str]:
    """The ways to write a word in lower case, the likelier first. There are two if its capital I could be i or ı."""
    return list(dict.fromkeys([fold_case(word), _turkish(word)]))


def same_word(first: str, second: str) -> bool:
    """Whether the two differ in letter case at most."""
    return not set(lower_cases(first)).isdisjoint(lower_cases(second))


def _fold_word(word: str, known: Container[str]) -> str:
    turkish = _turkish(word)
    if turkish in known or any(letter in word for letter in "İı\u0307"):
        return turkish
    return word.lower()


def _turkish(text: str) -> str:
    return re.sub("İ|[Ii]\u0307", "i", text).replace("I", "ı").lower()
