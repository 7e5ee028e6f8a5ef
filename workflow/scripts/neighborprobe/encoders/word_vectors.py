"""Context-free word vectors from a GloVe, word2vec or fastText text file."""

import bz2
import codecs
import gzip
import lzma
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from neighborprobe.encoders.base import Batch, Context
from neighborprobe.encoders.prompts import blank_of, words_for_blanks
from neighborprobe.errors import InputError
from neighborprobe.storage.blanks import BLANK
from neighborprobe.storage.decoding import as_text
from neighborprobe.storage.sentences import Sentences, Span
from neighborprobe.storage.spelling import lower_cases

BATCH_SIZE = 1024
# Not str.split, which would also split tokens at non-breaking spaces.
FIELD = re.compile(r"[^ \t\n]+")
HEADER = re.compile(r"\s*([0-9]+)\s+([0-9]+)\s*")  # word2vec and fastText: rows, width
NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
LARGEST = float(np.finfo(np.float32).max)
NOT_ASCII = re.compile(r"[^\0-\x7f]+")
UNDECODED = "\N{REPLACEMENT CHARACTER}"
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Marks that stand between words, and are part of none. Brackets and quotes are found by their Unicode category.
SEPARATORS = ',;:"\N{HORIZONTAL ELLIPSIS}\N{EM DASH}\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}'
STOPS = ".!?\N{IDEOGRAPHIC FULL STOP}"
DOTTED = re.compile(r"([^\W\d]{1,2}\.)+[^\W\d]{1,2}")  # u.s, Ph.D
APOSTROPHE = "\N{RIGHT SINGLE QUOTATION MARK}"

Entries = tuple[str, ...]  # the ways to write one word, the best first
NumberedLine = tuple[int, str]  # its number in the file, and its text


class WordVectorEncoder:
    """Looks words up in a file that may be far larger than memory should hold.

    `member` names the file within a zip archive. With `lowercase` None, a word is tried as it is written and then in
    lower case. True and False try only one of those.
    """

    context: Context = "none"
    precision = "float32"

    def __init__(
        self, path: str, member: str | None = None, lowercase: bool | None = None, encoding: str = "utf-8"
    ) -> None:
        self.file = VectorFile(path, member, encoding)
        self.name, self.width = self.file.name, self.file.width
        self.lowercase = lowercase
        self.layers = [0]

    def look_ahead(self, tables: Iterable[Sentences], words: Iterable[str] = ()) -> None:
        probed = (each for table in tables for row in range(len(table)) for each in probed_entries(table, row))
        self._look_up({*probed, *((word,) for word in words)})

    def count_pieces(self, words: list[str]) -> list[int]:
        known = self._look_up([(word,) for word in words])
        return [int((word,) in known) for word in words]

    def merged_words(self, words: list[str]) -> list[list[str]]:
        return []

    def check(self, sentences: Sentences) -> None:
        self._probed_vectors(sentences)

    def embed(self, sentences: Sentences, layers: list[int]) -> Iterator[Batch]:
        vectors = self._probed_vectors(sentences)
        for start in range(0, len(sentences), BATCH_SIZE):
            batch = vectors[start : start + BATCH_SIZE]
            yield Batch(np.arange(start, start + len(batch)), {0: np.array(batch, dtype=np.float32)})

    def _probed_vectors(self, sentences: Sentences) -> list[list[NDArray[np.float32]]]:
        sentences = words_for_blanks(sentences, self.name)
        probed = [probed_entries(sentences, row) for row in range(len(sentences))]
        words = dict.fromkeys(chain.from_iterable(probed))
        known = self._look_up(words)
        if missing := [word for word in words if word not in known]:
            row = next(row for row, line in enumerate(probed) if missing[0] in line)
            first, *more = dict.fromkeys(word[-1] for word in missing)
            others = f" Nor for {len(more)} more: {', '.join(more[:10])}." if more else ""
            raise InputError(
                f'{sentences.place(row)}: {self.name} has no vector for "{first}".{others} '
                "Use other words or other vectors, or check the encoder's `lowercase` setting."
            )
        return [[known[word] for word in line] for line in probed]

    def _look_up(self, words: Iterable[Entries]) -> dict[Entries, NDArray[np.float32]]:
        """Return the vector of each word that has one, under the first of its spellings that the file holds."""
        spellings = {word: self._spellings(word) for word in words}
        self.file.load(set(chain.from_iterable(spellings.values())))
        known = {}
        for word, forms in spellings.items():
            for form in forms:
                if (vector := self.file.vector(form)) is not None:
                    known[word] = vector
                    break
        return known

    def _spellings(self, word: Entries) -> list[str]:
        forms = []
        for entry in word:
            for form in (entry, entry.replace(APOSTROPHE, "'")):
                # Many files were put in lower case by `str.lower`, whatever their language.
                lower = [*lower_cases(form), form.lower()]
                forms += {None: [form, *lower], True: lower, False: [form]}[self.lowercase]
        return [unicodedata.normalize("NFC", form) for form in dict.fromkeys(forms)]


def probed_entries(sentences: Sentences, row: int) -> list[Entries]:
    """Return the entries under which each position's word may stand in a file, the best first.

    A word is tried with the marks that belong to it, as in 's or u.s., and then without them.
    """
    text = sentences.texts[row]
    if blank_of(sentences, row):
        text = text.replace(BLANK, " " * len(BLANK))
    entries: list[Entries] = []
    for position, (start, end) in zip(sentences.positions, sentences.probed_spans(row), strict=True):
        word = text[start:end].strip()
        if f"{position}_span" not in sentences.columns:
            entries.append((_with_marks(text, (start, end)), word))
        else:
            # A span's last word stands for it, as a word's last piece does. An empty one takes the word before it.
            entries.append((word, *(word or text[:start]).split()[-1:]))
    return entries


def _with_marks(text: str, span: Span) -> str:
    start, end = span
    while start and _may_belong(text[start - 1]):
        start -= 1
    while end < len(text) and _may_belong(text[end]):
        end += 1
    word, marks = text[slice(*span)], text[span[1] : end]
    if (stop := next((i for i, mark in enumerate(marks) if mark in STOPS), None)) is not None:
        following = re.search(r"\w", text[end:])
        # Files hold entries such as "here.", which would tell a context-free encoder where the sentence ends.
        ends_sentence = not following or (following[0].isupper() and not word[0].isupper())
        if ends_sentence:
            end = span[1] + stop
            if marks[stop] == "." and DOTTED.fullmatch(word):
                end += 1
    return text[start:end]


def _may_belong(mark: str) -> bool:
    category = unicodedata.category(mark)
    return mark == APOSTROPHE or (category in ("Po", "Pd", "Pc") and mark not in SEPARATORS)


class VectorFile:
    """A text file with a token and its numbers in each row, of which only the wanted rows are kept in memory."""

    def __init__(self, path: str, member: str | None, encoding: str) -> None:
        self.path, self.member, self.encoding = Path(path), member, encoding
        self.name = f"{path} ({member})" if member else str(path)
        self._vectors: dict[str, NDArray[np.float32]] = {}
        self._sought: set[str] = set()
        # The row of each token that could not be decoded, by what is left of it.
        self._garbled: dict[str, int] = {}
        with self._open() as file:
            self.width, self._announced_rows, _ = self._read_start(file)

    def load(self, tokens: set[str]) -> None:
        """Search the file for these tokens, unless all of them were sought before."""
        wanted, count = tokens - self._sought, 0
        if not wanted:
            return
        with self._open() as file:
            for number, line in self._read_start(file)[-1]:
                count += 1
                # Splitting every row of a gigabyte would take ten times as long as counting its spaces.
                if line.count(" ") == self.width and "\t" not in line:
                    token = line[: line.index(" ")]
                else:
                    token = self._split(number, line)[0]
                token = unicodedata.normalize("NFC", token)
                # Files list frequent words first, so the first of two equal tokens is the better trained.
                if token in wanted and token not in self._vectors:
                    self._vectors[token] = self._parse(number, line)
                elif UNDECODED in token and token.replace(UNDECODED, "").isascii():
                    self._garbled.setdefault(NOT_ASCII.sub(UNDECODED, token), number)
        if count < self._announced_rows:
            raise InputError(
                f"{self.name} is cut off: its first row announces {self._announced_rows} vectors, and it has {count}. "
                "Download it again or, if you shortened it, correct that row."
            )
        self._sought |= wanted

    def vector(self, token: str) -> NDArray[np.float32] | None:
        """Return the vector of a token that was loaded, or None if the file has none."""
        if token in self._vectors:
            return self._vectors[token]
        if number := self._garbled.get(NOT_ASCII.sub(UNDECODED, token)):
            raise InputError(
                f'{self.name}, row {number}: the word, perhaps "{token}", is not {self.encoding} text. '
                "Set the encoder's `encoding` to the file's, such as latin-1."
            )
        return None

    def _read_start(self, file: IO[str]) -> tuple[int, int, Iterator[NumberedLine]]:
        """Return the width of the vectors, their number if a header gives it or else 0, and their rows."""
        lines = ((number, line.rstrip(" \t\n")) for number, line in enumerate(file, 1))
        rows = (row for row in lines if row[1])
        first = next(rows, None)
        if first and (header := HEADER.fullmatch(first[1])):
            first = next(rows, None)
        if first is None:
            raise InputError(f"{self.name} holds no vectors. Download or save it again.")
        numbers = len(list(takewhile(NUMBER.fullmatch, FIELD.findall(first[1])[:0:-1])))
        if "\0" in first[1] or (not numbers and re.search("[\0-\b\ufffd]", first[1])):
            raise InputError(
                f"{self.name} is binary, packed otherwise than as {', '.join(OPENERS)} or .zip, or not {self.encoding} "
                "text. Unpack it, set the encoder's `encoding`, or use the vectors' text version (.txt or .vec), which "
                "gensim writes with `save_word2vec_format(path, binary=False)`."
            )
        if not numbers:
            raise self._bad_row(first[0], "expected a word and then its numbers, separated by spaces")
        width, count = (int(header[2]), int(header[1])) if header else (numbers, 0)
        return width, count, chain([first], rows)

    def _split(self, number: int, line: str) -> tuple[str, list[str]]:
        fields = FIELD.findall(line)
        token, values = fields[: -self.width], fields[-self.width :]
        # A token may hold spaces ("route 66"), but one that ends in a decimal is a row with numbers to spare.
        if not token or (token[1:] and NUMBER.fullmatch(token[-1]) and not token[-1].isdigit()):
            raise self._bad_row(number, f"expected a word and {self.width} numbers, not {len(fields) - 1}")
        return " ".join(token), values

    def _parse(self, number: int, line: str) -> NDArray[np.float32]:
        token, values = self._split(number, line)
        for value in values:
            if not NUMBER.fullmatch(value) or not abs(float(value)) <= LARGEST:
                raise self._bad_row(number, f'"{value}" in the vector of "{token}" is not a finite number')
        return np.array(values, dtype=np.float32)

    def _bad_row(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.name}, row {number}: {cause}. Mend the row, or download the file again.")

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        suffix = self.path.suffix.lower()
        if self.member and suffix != ".zip":
            raise InputError(f"{self.path} is not a .zip file. Remove `member` from the encoder's definition.")
        try:
            codecs.lookup(self.encoding)
        except LookupError as error:
            raise InputError(f"{self.name}: {error}. Set `encoding` to a name such as utf-8 or latin-1.") from error
        try:
            with ExitStack() as stack:
                if suffix == ".zip":
                    archive = stack.enter_context(zipfile.ZipFile(self.path))
                    raw = archive.open(self._choose_member(archive))
                else:
                    raw = OPENERS.get(suffix, open)(self.path, "rb")
                # word2vec cuts long tokens in the middle of a character; they then match no word.
                yield stack.enter_context(as_text(raw, self.encoding, errors="replace"))
        except (OSError, EOFError, UnicodeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"Cannot read {self.name}: {error}. Check the path, or download it again.") from error
        except NotImplementedError as error:
            # Windows packs large files with Deflate64, which zipfile lacks.
            raise InputError(f"Cannot read {self.name}: {error}. Unzip it, and give the text file.") from error

    def _choose_member(self, archive: zipfile.ZipFile) -> str:
        # macOS adds a hidden twin of every file that it zips.
        names = [n for n in archive.namelist() if not n.endswith("/") and not Path(n).name.startswith(".")]
        if self.member in names:
            return str(self.member)
        if self.member is None and len(names) == 1:
            return names[0]
        raise InputError(f"{self.path}: set the encoder's `member` to one of its files: {', '.join(names)}.")
