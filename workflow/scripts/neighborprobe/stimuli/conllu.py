"""The sentences of a CoNLL-U file, one at a time, with each word's characters in the untokenized text.

The conllu library parses the fields. Lines are split here, since it gives no line numbers and accepts missing columns.
"""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_comment_line, parse_dict_value, parse_id_value, parse_int_value

from neighborprobe.errors import InputError
from neighborprobe.storage.decoding import text_lines
from neighborprobe.storage.sentences import Span
from neighborprobe.storage.spelling import same_word

_remembered = lru_cache(maxsize=2**16)
_parse_id, _parse_head = _remembered(parse_id_value), _remembered(parse_int_value)
_SPACE = re.compile(r"\s")

Lines = list[tuple[int, str]]


class Node(NamedTuple):
    """A word. `head` counts from 0, and is None for the root."""

    form: str
    lemma: str
    upos: str
    xpos: str
    feats: str
    head: int | None
    deprel: str

    def value(self, name: str) -> str:
        """Return a column or a feature, or "" if the word has none. The form stands in for a missing lemma."""
        if name == "lemma":
            return self.form if self.lemma == "_" else self.lemma
        if name == "form":
            return self.form
        found = getattr(self, name) if name in ("upos", "xpos", "deprel") else features(self.feats).get(name)
        return "" if found in (None, "_") else str(found)


class Tree(NamedTuple):
    place: str  # file and line, for messages
    sent_id: str
    text: str
    words: list[Node]
    spans: list[Span | None]  # None for a word without characters of its own, such as the "le" of French "du"
    is_withheld: bool  # whether underscores stand for its words, as in treebanks that may not pass their text on


class _Token(NamedTuple):
    """A stretch of the text, and the words that it stands for."""

    line: int
    form: str
    misc: str
    words: range


@_remembered
def features(cell: str) -> dict[str, str | None]:
    """Parse a cell such as Case=Acc|Number=Sing."""
    return parse_dict_value(cell) or {}


def read_trees(path: str, encoding: str = "utf-8") -> Iterator[Tree]:
    """Yield the sentences of a file, which may be gzipped."""
    count = 0
    for lines in _blocks(path, encoding):
        if tree := _tree(path, lines):
            count += 1
            yield tree
    if not count:
        raise InputError(f"{path} has no sentences.")


def _blocks(path: str, encoding: str) -> Iterator[Lines]:
    """Yield the numbered lines of each sentence."""
    block: Lines = []
    number = 0
    try:
        with (gzip.open if path.lower().endswith(".gz") else open)(path, "rb") as file:
            for number, written in enumerate(text_lines(file, path, encoding, unit="line"), 1):
                # Files that were joined with `cat` may each have brought a byte-order mark.
                if line := unicodedata.normalize("NFC", written).removeprefix("\ufeff").strip():
                    block.append((number, line))
                elif block:
                    yield block
                    block = []
    except InputError as error:
        raise InputError(f"{error} If it is gzipped, name it .gz.") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read after line {number}: {cause}. Check the file.") from None
    yield block


def _tree(path: str, lines: Lines) -> Tree | None:
    """Parse the lines of one sentence. Comments alone give None."""
    comments: dict[str, tuple[int, str]] = {}
    words: list[Node] = []
    word_lines: list[int] = []
    tokens: list[_Token] = []
    for number, line in lines:
        if line.startswith("#"):
            if tokens:
                raise InputError(f"{path}, line {number}: a comment follows a word. End a sentence with an empty line.")
            comments |= {key: (number, str(value)) for key, value in parse_comment_line(line)}
            continue
        cells = line.split("\t")
        if len(cells) != len(DEFAULT_FIELDS) or "" in cells:
            found = "1 column" if len(cells) == 1 else f"{len(cells)} columns"
            if "" in cells:
                found = "an empty column"
            raise InputError(
                f"{path}, line {number}: found {found}. CoNLL-U has 10, with tabs between them and _ for no value."
            )
        identifier, form, lemma, upos, xpos, feats, head, deprel, _, misc = cells
        try:
            parsed, parent = _parse_id(identifier), _parse_head(head)
        except ParseException:
            raise InputError(
                f"{path}, line {number}: the ID {identifier[:20]!r} or the head {head[:20]!r} is not a word's number."
            ) from None
        first, kind, last = parsed if isinstance(parsed, tuple) else (parsed, "", parsed)
        if kind == ".":
            continue  # an empty node, which has no text
        is_covered = bool(tokens) and len(words) in tokens[-1].words
        if first != len(words) + 1 or last is None or (kind and is_covered):
            raise InputError(
                f"{path}, line {number}: expected word {len(words) + 1}, but the ID is {identifier}. "
                "Number the words from 1, and end a sentence with an empty line."
            )
        if not is_covered:
            tokens.append(_Token(number, form, misc, range(len(words), last)))
        if not kind:
            words.append(Node(form, lemma, upos, xpos, feats, parent - 1 if parent else None, deprel))
            word_lines.append(number)
    if not tokens:
        if "text" in comments:
            raise InputError(f"{path}, line {comments['text'][0]}: no words follow this `# text`. Add or delete them.")
        return None
    if tokens[-1].words.stop > len(words):
        raise InputError(f"{path}, line {tokens[-1].line}: the range runs past the last word, {len(words)}.")
    for index, (number, word) in enumerate(zip(word_lines, words, strict=True)):
        if word.head is not None and (word.head == index or not 0 <= word.head < len(words)):
            raise InputError(
                f"{path}, line {number}: the head {word.head + 1} is no other word of this sentence, which has "
                f"{len(words)}. Correct it; the root has 0."
            )
    start = lines[0][0]
    text_line, text = comments.get("text") or (start, _written_out(tokens))
    sent_id = comments["sent_id"][1] if "sent_id" in comments else f"line {start}"
    is_withheld = _is_withheld(tokens, words)
    spans: list[Span | None] = [None] * len(words) if is_withheld else _spans(path, text_line, text, tokens, words)
    return Tree(f"{path}, line {start}", sent_id, text, words, spans, is_withheld)


def _is_withheld(tokens: list[_Token], words: list[Node]) -> bool:
    """Return whether underscores stand for words. Real ones are tagged as signs, and a line of them is one token."""
    hidden = [token for token in tokens if not token.form.strip("_")]
    tags = {words[member].upos for token in hidden for member in token.words}
    return len(hidden) == len(tokens) > 1 or not tags <= {"PUNCT", "SYM", "X", "_"}


def _written_out(tokens: list[_Token]) -> str:
    """Return the text of a sentence that has no `# text`."""
    parts = [token.form if features(token.misc).get("SpaceAfter") == "No" else f"{token.form} " for token in tokens]
    return "".join(parts).strip()


def _spans(path: str, text_line: int, text: str, tokens: list[_Token], words: list[Node]) -> list[Span | None]:
    """Find each word's characters in the text."""
    spans: list[Span | None] = []
    # A form's space may be a non-breaking one in the text.
    even, at = _SPACE.sub(" ", text), 0
    for line, form, _, members in tokens:
        while even.startswith(" ", at):
            at += 1
        if not even.startswith(form, at) and not even.startswith(form := _SPACE.sub(" ", form.strip()), at):
            found = repr(text[at : at + len(form) + 10]) if at < len(text) else "ended"
            raise InputError(
                f"{path}, line {line}: the word is {form[:40]!r}, but there the `# text` of line {text_line} has "
                f"{found}. Make them agree."
            )
        if len(members) == 1:
            spans.append((at, at + len(form)) if form else None)
        else:
            spans += _parts(form, at, [words[member].form for member in members])
        at += len(form)
    if at < len(text):
        raise InputError(
            f"{path}, line {text_line}: the `# text` goes on with {text[at:].strip()[:40]!r} after the last word. "
            "Make them agree."
        )
    return spans


def _parts(token: str, start: int, forms: list[str]) -> list[Span | None]:
    """Find the characters of the words that start or end a multiword token letter for letter, one after the other.

    So "do" and "n't" have theirs, and of German "zum" only "zu" has. No letter goes to two words.
    """
    spans: list[Span | None] = [None] * len(forms)
    left, right = 0, len(token)
    for index in reversed(range(len(forms))):
        size = len(forms[index])
        if size > right or not same_word(token[right - size : right], forms[index]):
            break
        spans[index] = (start + right - size, start + right)
        right -= size
    for index, form in enumerate(forms):
        # Hebrew treebanks put an underscore after a word that takes a suffix.
        stem = form.rstrip("_")
        if spans[index] or not stem or left + len(stem) > right or not same_word(token[left : left + len(stem)], stem):
            break
        spans[index] = (start + left, start + left + len(stem))
        left += len(stem)
    return spans
