"""Context-free word vectors from a GloVe, word2vec or fastText text file."""

import gzip
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, takewhile
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from neighborprobe.encoders.base import Batch, Context
from neighborprobe.encoders.blanks import refuse_probed_blanks
from neighborprobe.errors import InputError
from neighborprobe.formats.sentences import Sentences

BATCH_SIZE = 1024
# Not str.split, which would also split tokens at non-breaking spaces.
FIELD = re.compile(r"[^ \t\n]+")
HEADER = re.compile(r"\s*[0-9]+\s+([0-9]+)\s*")  # word2vec and fastText: rows, width
NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)

Row = tuple[int, str]  # its number in the file, and its text


class WordVectorEncoder:
    """Looks words up in a file that may be far larger than memory should hold.

    `lowercase` None tries a word as it is written and then in lower case; True and False try only one.
    """

    context: Context = "none"
    precision = "float32"

    def __init__(self, path: str, member: str | None = None, lowercase: bool | None = None) -> None:
        self.path, self.member, self.lowercase = Path(path), member, lowercase
        self.name = f"{path} ({member})" if member else str(path)
        self.layers = [0]
        self._vectors: dict[str, NDArray[np.float32]] = {}
        self._sought: set[str] = set()
        with self._open() as file:
            self.width, _ = self._read_start(file)

    def count_pieces(self, words: list[str]) -> list[int]:
        known = self._look_up(words)
        return [int(word in known) for word in words]

    def merged_words(self, words: list[str]) -> list[list[str]]:
        return []

    def check(self, sentences: Sentences) -> None:
        self._probed_vectors(sentences)

    def embed(self, sentences: Sentences, layers: list[int]) -> Iterator[Batch]:
        if set(layers) - {0}:
            raise InputError(f"{self.name} has only layer 0. Use `layers: [0]`.")
        vectors = self._probed_vectors(sentences)
        for start in range(0, len(sentences), BATCH_SIZE):
            batch = vectors[start : start + BATCH_SIZE]
            yield Batch(np.arange(start, start + len(batch)), {0: np.array(batch, dtype=np.float32)})

    def _probed_vectors(self, sentences: Sentences) -> list[list[NDArray[np.float32]]]:
        refuse_probed_blanks(sentences, self.name)
        probed = [sentences.probed_words(row) for row in range(len(sentences))]
        words = dict.fromkeys(chain.from_iterable(probed))
        known = self._look_up(words)
        if missing := [word for word in words if word not in known]:
            row = next(row for row, line in enumerate(probed) if missing[0] in line)
            others = f" Nor for {len(missing) - 1} more: {', '.join(missing[1:11])}." if missing[1:] else ""
            raise InputError(
                f'{sentences.place(row)}: {self.name} has no vector for "{missing[0]}".{others} '
                "Use other words or other vectors, or check the encoder's `lowercase` setting."
            )
        return [[known[word] for word in line] for line in probed]

    def _look_up(self, words: Iterable[str]) -> dict[str, NDArray[np.float32]]:
        """Vectors of those words that have one. Reads the file once, and only for words not sought before."""
        spellings = {word: self._spellings(word) for word in words}
        if wanted := set(chain.from_iterable(spellings.values())) - self._sought:
            self._vectors |= self._read(wanted)
            self._sought |= wanted
        # In reverse, so that the preferred spelling is the one that stays.
        return {
            word: self._vectors[form]
            for word, forms in spellings.items()
            for form in reversed(forms)
            if form in self._vectors
        }

    def _spellings(self, word: str) -> list[str]:
        forms = {None: [word, word.lower()], True: [word.lower()], False: [word]}[self.lowercase]
        return [unicodedata.normalize("NFC", form) for form in forms]

    def _read(self, wanted: set[str]) -> dict[str, NDArray[np.float32]]:
        found = {}
        with self._open() as file:
            for number, line in self._read_start(file)[1]:
                # Splitting every row of a gigabyte would take ten times as long as counting its spaces.
                if line.count(" ") == self.width and "\t" not in line:
                    token = line[: line.index(" ")]
                else:
                    token = self._split(number, line)[0]
                token = unicodedata.normalize("NFC", token)
                # Files list frequent words first, so the first of two equal tokens is the better trained.
                if token in wanted and token not in found:
                    found[token] = self._vector(number, line)
        return found

    def _read_start(self, file: IO[str]) -> tuple[int, Iterator[Row]]:
        """The width of the vectors, and the rows that hold them."""
        lines = ((number, line.rstrip(" \t\n")) for number, line in enumerate(file, 1))
        rows = (row for row in lines if row[1])
        first = next(rows, None)
        if first and (header := HEADER.fullmatch(first[1])):
            first = next(rows, None)
        if first is None:
            raise InputError(f"{self.name} holds no vectors. Download or save it again.")
        numbers = len(list(takewhile(NUMBER.fullmatch, FIELD.findall(first[1])[:0:-1])))
        if not numbers and re.search("[\0-\b\ufffd]", first[1]):
            raise InputError(
                f"{self.name} is binary, or text that is not UTF-8. Use the vectors' text version (.txt or "
                ".vec), or write one with gensim's `save_word2vec_format(path, binary=False)`."
            )
        if not numbers:
            raise self._bad_row(first[0], "expected a word and then its numbers, separated by spaces")
        return int(header[1]) if header else numbers, chain([first], rows)

    def _split(self, number: int, line: str) -> tuple[str, list[str]]:
        fields = FIELD.findall(line)
        token, values = fields[: -self.width], fields[-self.width :]
        # A token may hold spaces ("route 66"), but one that ends in a decimal is a row with numbers to spare.
        if not token or (token[1:] and NUMBER.fullmatch(token[-1]) and not token[-1].isdigit()):
            raise self._bad_row(number, f"expected a word and {self.width} numbers, not {len(fields) - 1}")
        return " ".join(token), values

    def _vector(self, number: int, line: str) -> NDArray[np.float32]:
        token, values = self._split(number, line)
        for value in values:
            if not NUMBER.fullmatch(value) or not abs(float(value)) <= float(np.finfo(np.float32).max):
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
            with ExitStack() as stack:
                raw: IO[bytes] | gzip.GzipFile
                if suffix == ".zip":
                    archive = stack.enter_context(zipfile.ZipFile(self.path))
                    raw = archive.open(self._choose_member(archive))
                else:
                    raw = gzip.open(self.path) if suffix == ".gz" else self.path.open("rb")  # noqa: SIM115
                # word2vec cuts long tokens in the middle of a character; they then match no word.
                yield stack.enter_context(io.TextIOWrapper(raw, encoding="utf-8-sig", errors="replace"))
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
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
