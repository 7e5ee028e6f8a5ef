"""The blank, which marks where in a sentence a model is to predict a word."""

import re
import unicodedata

# In a table with an `expected` column, this stands for the word that the model is to predict.
BLANK = "___"
# What a user may mean by a blank, though the model would be asked for the next word.
_LOOK_ALIKE = re.compile(
    r"(?<!\w)__?(?!\w)|\uff3f+|(?i:[\[<{*]+(mask|blank)[\]>}*]+)|\b(MASK|BLANK)\b"
    r"|\{ ?\w* ?\}|\[ ?\]|\[(\.{3}|\u2026)\]|(?<!\S)(\.{3,}|\u2026+)(?!\w)"
)
_FINISHED = re.compile(r"[.!?\u2026\u3002\uff01\uff1f][\s\"'\u2019\u201c\u201d\u00ab\u00bb)]*$")
# How the Unicode names of characters start in the scripts that put no spaces between words.
_UNSPACED_SCRIPTS = (
    *("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC", "FULLWIDTH", "HALFWIDTH"),
    *("THAI", "LAO ", "KHMER", "MYANMAR", "TIBETAN"),
)


def is_unspaced(character: str) -> bool:
    """Return whether a character belongs to a script in which a word touches its neighbours."""
    return unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)


def normalize_blanks(text: str) -> str:
    """Write every longer line of underscores as the usual blank."""
    return re.sub(r"_{4,}", BLANK, text)


def blank_fault(text: str) -> str | None:
    """Explain why a sentence with normalized blanks does not say where its expected word stands, or return None."""
    if (count := text.count(BLANK)) > 1:
        return f"the sentence has {count} blanks ({BLANK}). Keep one, and write the other words out"
    if not count and (found := _LOOK_ALIKE.search(text)):
        return f"{found[0]!r} looks like a blank. Write the blank as {BLANK}, at the end if the next word is meant"
    if not count and _FINISHED.search(text):
        return (
            f"the sentence has no blank, so the expected word would follow its end. Write {BLANK} where the word "
            "stands, or at the end if it starts the next sentence"
        )
    return None
