"""The stand-ins of `benchmarks/run --real-size` have the real files' form."""

import json
import math
import zipfile

import h5py

from benchmarks.stand_ins import ELMO_OPTIONS, elmo_shapes, write_elmo_weights, write_word_vectors
from neighborprobe.encoders.word_vectors import WordVectorEncoder

PUBLISHED_ELMO_BYTES = 374_434_792


def arrays(path):
    with h5py.File(path, locking=False) as file:
        names = []
        file.visit(names.append)
        return {name: (file[name].shape, file[name].dtype) for name in names if isinstance(file[name], h5py.Dataset)}


def test_elmo_has_the_arrays_of_a_real_file(shared, tmp_path):
    write_elmo_weights(tmp_path / "elmo.hdf5", json.loads((shared / "elmo-fixture/options.json").read_text()))
    assert arrays(tmp_path / "elmo.hdf5") == arrays(shared / "elmo-fixture/lm_weights.hdf5")


def test_elmo_has_the_published_size():
    hdf5_overhead = PUBLISHED_ELMO_BYTES - sum(4 * math.prod(shape) for _, shape in elmo_shapes(ELMO_OPTIONS))
    assert 0 < hdf5_overhead < 100_000


def test_the_word_vectors_hold_the_tasks_words(tmp_path):
    write_word_vectors(tmp_path / "vectors.zip", rows=3500, width=7)
    assert len(zipfile.Path(tmp_path / "vectors.zip", "vectors.txt").read_text().splitlines()) == 3500
    encoder = WordVectorEncoder(str(tmp_path / "vectors.zip"))
    assert (encoder.width, encoder.count_pieces(["The", "actresses", "admired", "Zugspitze"])) == (7, [1, 1, 1, 0])
