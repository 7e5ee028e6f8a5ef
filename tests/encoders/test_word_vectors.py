import bz2
import gzip
import lzma
import unicodedata
import zipfile

import numpy as np
import pytest

from neighborprobe.encoders.base import look_ahead
from neighborprobe.encoders.word_vectors import WordVectorEncoder
from neighborprobe.errors import InputError
from neighborprobe.storage.sentences import Sentences

CLEAN = "the 0.5 -1.0\nnull 2.0 3.0\nnan 4.0 5e-1\ncafé 6.0 7.0\n"
EXPECTED = [[0.5, -1], [2, 3], [4, 0.5], [6, 7]]


def sentences_of(*texts):
    count = len(texts[0].split())
    return Sentences(list(texts), list(map(str, range(count))), np.tile(np.arange(count), (len(texts), 1)), {})


def embed(path, text="The null, nan café.", **settings):
    (batch,) = WordVectorEncoder(str(path), **settings).embed(sentences_of(text), [0])
    assert batch.vectors[0].dtype == np.float32
    return batch.vectors[0][0].tolist()


@pytest.fixture
def write(tmp_path):
    def write(content, name="vectors.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "4 2\n" + CLEAN.replace("\n", " \n"),
        "\ufeff4 2\r\n" + CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN.rstrip(),
        "\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "  "),
        unicodedata.normalize("NFD", CLEAN),
        ". . . 9.0 9.0\nthe end 9.0 9.0\nthe 66 9.0 9.0\nthe\u00a0end 9.0 9.0\n" + CLEAN,
        CLEAN + "the 9.0 9.0\n",
        CLEAN.encode() + b"cut\xc3 9.0 9.0\n",
    ],
)
def test_every_layout_gives_the_same_vectors(write, content):
    assert embed(write(content)) == EXPECTED


def test_accents_in_the_sentence_may_be_decomposed(write):
    assert embed(write(CLEAN), "cafe\u0301") == [[6, 7]]


def test_compressed_files(write, tmp_path):
    for packer, suffix in ((gzip, "gz"), (bz2, "bz2"), (lzma, "xz")):
        assert embed(write(packer.compress(CLEAN.encode()), f"vectors.txt.{suffix}")) == EXPECTED
        with pytest.raises(InputError, match="Cannot read"):
            embed(write(packer.compress(CLEAN.encode())[:-12], f"cut.{suffix}"))
    path = tmp_path / "vectors.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.txt", CLEAN)
        archive.writestr("__MACOSX/._a.txt", "\0")
    assert embed(path) == EXPECTED
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.txt", "the 8.0\n")
    assert embed(path, "the", member="b.txt") == [[8]]
    for member in (None, "c.txt"):
        with pytest.raises(InputError, match=r"`member`.*a\.txt, b\.txt"):
            embed(path, member=member)


@pytest.mark.parametrize(("lowercase", "expected"), [(None, 2), (False, 2), (True, 1)])
def test_the_exact_form_comes_first(write, lowercase, expected):
    assert embed(write("bill 1.0\nBill 2.0\n"), "Bill", lowercase=lowercase) == [[expected]]


def test_a_missing_word_is_reported_with_its_sentence(write):
    encoder = WordVectorEncoder(str(write(CLEAN)), lowercase=False)
    assert encoder.count_pieces(["the", "The", "wug"]) == [1, 0, 0]
    sentences = sentences_of("the café", "the wug", "The café")
    for attempt in (encoder.check, lambda sentences: list(encoder.embed(sentences, [0]))):
        with pytest.raises(InputError, match=r'row 3 .*vectors\.txt has no vector for "wug".*1 more: The'):
            attempt(sentences)


@pytest.mark.parametrize("row", ["null 2.0", "null 2.0 3.0 4.0", "null 2.0 nan", "null 1e99 1", "null 2,0 3,0"])
def test_a_bad_row_is_reported(write, row):
    with pytest.raises(InputError, match=r"vectors\.txt, row 2: "):
        embed(write(CLEAN.replace("null 2.0 3.0", row)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 2\nthe " + np.array([0.5, -1], np.float32).tobytes() + b"\n", "binary"),
        ("4 3\n" + CLEAN, "row 2: expected a word and 3 numbers"),
        ("the,0.5,1.0\n", "row 1: .*separated by spaces"),
        ("\n", "no vectors"),
        ("5000 2\n" + CLEAN, "cut off: its first row announces 5000 vectors, and it has 4"),
        (CLEAN[:-5], "row 4: expected a word and 2 numbers"),
        (CLEAN.encode("latin-1"), 'row 4: the word, perhaps "café", is not utf-8 text. Set the encoder.s `encoding`'),
    ],
)
def test_other_formats_are_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        embed(write(content))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_byte_order_mark_is_followed(write, encoding):
    assert embed(write(CLEAN.encode(encoding))) == EXPECTED


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "UTF8"])
def test_the_encoding_can_be_set(write, encoding):
    assert embed(write(CLEAN.encode(encoding)), encoding=encoding) == EXPECTED
    with pytest.raises(InputError, match="unknown encoding"):
        embed(write(CLEAN), encoding="latin-0815")


MARKED = [
    "s",
    "'s",
    "u.s",
    "u.s.",
    "here",
    "here.",
    "here,",
    "mr",
    "mr.",
    "etc",
    "etc.",
    "c",
    "c#",
    "of",
    "of us",
    "us",
]


def entries_found(write, sentences):
    encoder = WordVectorEncoder(str(write("".join(f"{entry} {i}\n" for i, entry in enumerate(MARKED)))))
    return [MARKED[int(number)] for (number,) in next(encoder.embed(sentences, [0])).vectors[0][0]]


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("'s s u.s. u.s here.", "'s s u.s. u.s here"),
        ("\u2019s here, (U.S.), 's.", "'s here u.s. 's"),
        ('Mr. C# etc. of "here."', "mr. c# etc. of here"),
        ("here. Of 'us' U.S.", "here of us u.s."),
    ],
)
def test_a_word_keeps_its_own_marks_and_not_the_sentences(write, text, entries):
    assert entries_found(write, sentences_of(text)) == entries.split()


def test_a_span_is_looked_up_as_given_or_by_its_last_word(write):
    spans = {"a_span": ["1:3"], "b_span": ["3:9"], "c_span": ["0:6"], "d_span": ["9:9"], "e_span": ["2:3"]}
    sentences = Sentences(["c's of us"], list("abcde"), np.zeros((1, 5), dtype=int), spans)
    assert entries_found(write, sentences) == ["'s", "of us", "of", "us", "s"]


def test_looking_ahead_reads_the_file_once_for_all_tables(write):
    path = write(CLEAN)
    encoder, tables = WordVectorEncoder(str(path)), [sentences_of("The."), sentences_of("null")]
    look_ahead(encoder, tables, ["nan", "wug"])
    path.unlink()
    assert [next(encoder.embed(each, [0])).vectors[0][0, 0].tolist() for each in tables] == EXPECTED[:2]
    assert encoder.count_pieces(["nan", "wug"]) == [1, 0]


def test_every_row_comes_once_and_the_file_is_read_once(write):
    path = write(CLEAN)
    encoder, sentences = WordVectorEncoder(str(path)), sentences_of(*["the", "null", "nan"] * 700)
    encoder.check(sentences)
    path.unlink()
    batches = list(encoder.embed(sentences, [0]))
    assert np.concatenate([batch.rows for batch in batches]).tolist() == list(range(2100))
    assert np.concatenate([batch.vectors[0][:, 0] for batch in batches]).tolist() == EXPECTED[:3] * 700


def test_real_glove(shared):
    sample = shared / "glove-sample/glove.6B.300d.first100.txt.gz"
    with gzip.open(sample, "rt", encoding="utf-8") as file:
        table = {line.split()[0]: np.array(line.split()[1:], np.float32).tolist() for line in file}
    assert len(table["the"]) == 300
    assert embed(sample, "The president said.") == [table["the"], table["president"], table["said"]]


def test_a_zip_packed_with_deflate64_says_to_unzip_it(tmp_path):
    with zipfile.ZipFile(tmp_path / "vectors.zip", "w") as archive:
        archive.writestr("vectors.txt", "a 0.1 0.2\n")
        archive.filelist[0].compress_type = 9
    with pytest.raises(InputError, match="Unzip it"):
        WordVectorEncoder(str(tmp_path / "vectors.zip"))
