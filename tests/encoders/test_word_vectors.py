import gzip
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest

from neighborprobe.encoders.word_vectors import WordVectorEncoder
from neighborprobe.errors import InputError
from neighborprobe.formats.sentences import Sentences

GLOVE = Path(__file__).parents[3] / "shared/data/glove-sample/glove.6B.300d.first100.txt.gz"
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
    assert embed(write(gzip.compress(CLEAN.encode()), "vectors.txt.gz")) == EXPECTED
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
    with pytest.raises(InputError, match="Cannot read"):
        embed(write(gzip.compress(CLEAN.encode())[:-12], "cut.gz"))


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
    ],
)
def test_other_formats_are_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        embed(write(content))


def test_every_row_comes_once_and_the_file_is_read_once(write):
    path = write(CLEAN)
    encoder, sentences = WordVectorEncoder(str(path)), sentences_of(*["the", "null", "nan"] * 700)
    encoder.check(sentences)
    path.unlink()
    batches = list(encoder.embed(sentences, [0]))
    assert np.concatenate([batch.rows for batch in batches]).tolist() == list(range(2100))
    assert np.concatenate([batch.vectors[0][:, 0] for batch in batches]).tolist() == EXPECTED[:3] * 700


@pytest.mark.skipif(not GLOVE.exists(), reason="needs the GloVe sample in ../shared/data")
def test_real_glove():
    with gzip.open(GLOVE, "rt", encoding="utf-8") as file:
        table = {line.split()[0]: np.array(line.split()[1:], np.float32).tolist() for line in file}
    assert len(table["the"]) == 300
    assert embed(GLOVE, "The president said.") == [table["the"], table["president"], table["said"]]


def test_a_zip_packed_with_deflate64_says_to_unzip_it(tmp_path):
    with zipfile.ZipFile(tmp_path / "vectors.zip", "w") as archive:
        archive.writestr("vectors.txt", "a 0.1 0.2\n")
        archive.filelist[0].compress_type = 9
    with pytest.raises(InputError, match="Unzip it"):
        WordVectorEncoder(str(tmp_path / "vectors.zip"))
