"""Random weights in files of the size and format of ELMo's and GloVe's. They show what those cost, and nothing else."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from neighborprobe.storage.files import ROOT, whole_file

# 2x4096_512_2048cnn_2xhighway
ELMO_OPTIONS: dict[str, Any] = {
    "lstm": {
        "use_skip_connections": True,
        "projection_dim": 512,
        "cell_clip": 3,
        "proj_clip": 3,
        "dim": 4096,
        "n_layers": 2,
    },
    "char_cnn": {
        "activation": "relu",
        "filters": [[1, 32], [2, 32], [3, 64], [4, 128], [5, 256], [6, 512], [7, 1024]],
        "n_highway": 2,
        "embedding": {"dim": 16},
        "n_characters": 262,
        "max_characters_per_token": 50,
    },
}


def write_elmo_weights(path: Path, options: dict[str, Any] = ELMO_OPTIONS) -> None:
    random = np.random.default_rng(0)
    with whole_file(path) as partial, h5py.File(partial, "w", locking=False) as file:
        for name, shape in elmo_shapes(options):
            # Scaled by the number of inputs, so that the states neither vanish nor hit their clips.
            inputs = 1 if name == "char_embed" else np.prod(shape[:-1]) if shape[1:] else 100
            file[name] = random.standard_normal(shape, dtype=np.float32) / np.float32(np.sqrt(inputs))


def elmo_shapes(options: dict[str, Any]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The arrays of an ELMo file."""
    cnn, lstm = options["char_cnn"], options["lstm"]
    letter, width, cell = cnn["embedding"]["dim"], lstm["projection_dim"], lstm["dim"]
    filters = sum(count for _, count in cnn["filters"])
    yield "char_embed", (cnn["n_characters"] - 1, letter)
    for index, (length, count) in enumerate(cnn["filters"]):
        yield f"CNN/W_cnn_{index}", (1, length, letter, count)
        yield f"CNN/b_cnn_{index}", (count,)
    for index in range(cnn["n_highway"]):
        for gate in ("carry", "transform"):
            yield f"CNN_high_{index}/W_{gate}", (filters, filters)
            yield f"CNN_high_{index}/b_{gate}", (filters,)
    yield "CNN_proj/W_proj", (filters, width)
    yield "CNN_proj/b_proj", (width,)
    for direction in range(2):
        for layer in range(lstm["n_layers"]):
            group = f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"
            yield f"{group}/W_0", (2 * width, 4 * cell)
            yield f"{group}/B", (4 * cell,)
            yield f"{group}/W_P_0", (cell, width)


def write_word_vectors(path: Path, rows: int = 400_000, width: int = 300) -> None:
    """A zip of one text file, with the words of the paper's tasks anywhere among made-up ones."""
    random = np.random.default_rng(0)
    sources = [ROOT / "resources/tasks.yaml", *ROOT.glob("resources/lexicon/*.tsv")]
    words = sorted({word for source in sources for word in re.findall("[a-z]+", source.read_text(encoding="utf-8"))})
    words += [f"word{number}" for number in range(rows - len(words))]
    random.shuffle(words)
    # Drawing written numbers is far quicker than writing each.
    numbers = np.array([f"{value:.5g}" for value in random.normal(0, 0.4, 1 << 16)], dtype=object)
    with (
        whole_file(path) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("vectors.txt", "w") as file,
    ):
        for start in range(0, len(words), 1000):
            block = words[start : start + 1000]
            vectors = numbers[random.integers(len(numbers), size=(len(block), width))].tolist()
            file.write("".join(f"{w} {' '.join(vector)}\n" for w, vector in zip(block, vectors, strict=True)).encode())
