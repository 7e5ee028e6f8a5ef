"""ELMo's tokens, and the real allennlp in the environment that the workflow builds for it."""

import json
import os
import pickle
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from neighborprobe.encoders.elmo import probed_tokens, tokenize
from neighborprobe.errors import InputError
from neighborprobe.scheduling.machine import environment_path
from neighborprobe.storage.sentences import Sentences

REPOSITORY = Path(__file__).resolve().parents[2]

SNAKEFILE = f"""
rule embed:
    output: "found.pickle"
    params: library={str(REPOSITORY / "workflow/scripts")!r}, fixture=config["fixture"]
    conda: {str(environment_path("elmo"))!r}
    script: "job.py"
"""

# One job answers every test, because importing allennlp takes longer than all of them.
JOB = """
import fcntl, json, pickle, sys
sys.path.insert(0, snakemake.params.library)
import numpy as np
import torch
from neighborprobe.encoders import elmo
from neighborprobe.encoders.elmo import ElmoEncoder
from neighborprobe.errors import InputError
from neighborprobe.storage.sentences import Sentences

fixture = snakemake.params.fixture
options, weights = fixture + "/options.json", fixture + "/lm_weights.hdf5"
# HDF5 can no more lock this file than one on a network drive.
lock = open(weights)
fcntl.flock(lock, fcntl.LOCK_EX)
encoder = ElmoEncoder(options, weights, "cpu")
tf32 = set()
encoder._model._token_embedder.register_forward_pre_hook(lambda *_: tf32.add(torch.backends.cudnn.allow_tf32))

def embed(texts, words, batch_size=64, **columns):
    encoder.batch_size = batch_size
    # The last word of a short sentence stands in for those that it lacks.
    indices = np.array([np.minimum(words, len(text.split()) - 1) for text in texts])
    batches = encoder.embed(Sentences(texts, list(map(str, words)), indices, columns), encoder.layers)
    rows = {}
    for batch in batches:
        rows |= zip(batch.rows, np.stack([batch.vectors[n] for n in encoder.layers], axis=1).tolist())
    return [rows[row] for row in range(len(texts))]

def complaint(call, *args):
    try:
        call(*args)
    except InputError as error:
        return str(error)

texts = [text for group in json.load(open(fixture + "/sentences.json")) for text in group]
found = {
    "shape": (encoder.layers, encoder.width),
    "alone": embed(texts, range(80), 1),
    "batched": embed(texts, range(80)),
    "reversed": embed(texts[::-1], range(80), 4)[::-1],
    "attached": embed(['"The lawyer, sadly, left."'], [0, 1, 3]),
    "spaced": embed(['" The lawyer , sadly , left . "'], [1, 2, 6]),
    "contexts": embed(["The lawyer left.", "The lawyer stayed."], [1]),
    "blank": embed(["The lawyer ___ here."], [1], expected=["is"]),
    "cut": embed(["The lawyer"], [1]),
    "pieces": encoder.count_pieces(["lawyer", "x" * 48, "x" * 49]),
    "long word": complaint(embed, ["The lawyer", "The " + "\\u00e9" * 25], [0]),
    "swapped files": complaint(ElmoEncoder, weights, options, "cpu"),
}
found["tf32"] = set(tf32)
elmo.TOKENS_AT_ONCE = 7
batch = [text.split() for text in texts]
ours = encoder._states(batch)
encoder._model._elmo_lstm.reset_states()
with torch.no_grad():
    plain = encoder._model(encoder._character_ids(batch))
found["from allennlp"] = [
    (own - theirs)[plain["mask"]].abs().max().item() for own, theirs in zip(ours, plain["activations"])
]
drawn = [ElmoEncoder(options, weights, "cpu", random_seed=seed)._model.state_dict() for seed in (1, 1, 2)]
trained = encoder._model.state_dict()
found["random"] = {
    "repeats": all(drawn[0][key].equal(drawn[1][key]) for key in trained),
    "kept": [key for key in trained if "weight" in key and drawn[0][key].equal(drawn[2][key])],
}
with open(snakemake.output[0], "wb") as file:
    pickle.dump(found, file)
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory, shared):
    assert shutil.which("snakemake"), "snakemake is not on PATH; ./test puts it there"
    folder = tmp_path_factory.mktemp("elmo")
    (folder / "Snakefile").write_text(SNAKEFILE)
    (folder / "job.py").write_text(JOB)
    # An own copy, because the job locks it.
    shutil.copytree(shared / "elmo-fixture", folder / "elmo")
    variables = {name: value for name, value in os.environ.items() if name != "HDF5_USE_FILE_LOCKING"}
    command = ["snakemake", "--cores", "1", "--use-conda", "--config", f"fixture={folder / 'elmo'}"]
    subprocess.run(command, cwd=folder, env=variables, check=True)
    return pickle.loads((folder / "found.pickle").read_bytes())


@pytest.mark.parametrize(
    ("text", "tokens", "places"),
    [
        ("The lawyer left.", "The lawyer left .", [0, 1, 2]),
        ('"Well..." she said, twice.', '" Well ... " she said , twice .', [1, 4, 5, 7]),
        ("Ms. Li left. So did I.", "Ms. Li left . So did I .", [0, 1, 2, 4, 5, 6]),
        ("The U.S. 's well-known -- cafe\u0301", "The U.S. 's well-known -- caf\u00e9", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_punctuation_is_a_token_of_its_own(text, tokens, places):
    words = range(len(text.split()))
    every_word = Sentences([text], list(map(str, words)), np.array([words]), {})
    assert tokenize(text) == tokens.split()
    assert probed_tokens(every_word, 0) == (tokens.split(), places)


@pytest.mark.slow
@pytest.mark.parametrize("order", ["alone", "batched", "reversed"])
def test_the_top_layer_matches_the_reference_in_any_order(found, shared, order):
    row = 0
    # Only the first sentence of each list was computed from a fresh state.
    for k, group in enumerate(json.loads((shared / "elmo-fixture/sentences.json").read_text())):
        with h5py.File(shared / f"elmo-fixture/lm_embeddings_{k}.hdf5", locking=False) as file:
            expected = np.concatenate(file["0"][...], axis=-1)
        assert len(expected) == len(group[0].split())
        np.testing.assert_allclose(found[order][row][2][: len(expected)], expected, atol=1e-5, rtol=0)
        row += len(group)
    np.testing.assert_allclose(found[order], found["alone"], atol=1e-5, rtol=0)


@pytest.mark.slow
def test_every_layer_equals_that_of_allennlps_own_pass(found):
    np.testing.assert_allclose(found["from allennlp"], [0, 0, 0], atol=1e-5)


@pytest.mark.slow
def test_a_word_keeps_its_vector_whether_or_not_punctuation_touches_it(found):
    np.testing.assert_allclose(found["attached"], found["spaced"], atol=1e-6)


@pytest.mark.slow
def test_only_the_lstm_layers_see_later_words(found):
    assert found["shape"] == ([0, 1, 2], 32)
    left, stayed = np.array(found["contexts"])
    assert [np.allclose(a, b, atol=1e-6) for a, b in zip(left, stayed, strict=True)] == [True, False, False]


@pytest.mark.slow
def test_what_elmo_cannot_read_is_reported(found):
    assert found["pieces"] == [1, 1, 0]
    assert "row 3" in found["long word"]
    assert "50 bytes" in found["long word"]
    assert "JSON and HDF5" in found["swapped files"]


@pytest.mark.slow
def test_random_weights_replace_every_trained_one(found):
    assert found["random"] == {"repeats": True, "kept": []}


@pytest.mark.slow
def test_a_blank_is_not_read_as_a_word(found):
    assert found["blank"] == found["cut"]


@pytest.mark.slow
def test_a_gpu_would_compute_in_full_float32(found):
    assert found["tf32"] == {False}


def probe(text, span):
    return probed_tokens(Sentences([text], ["word"], np.zeros((1, 1), dtype=int), {"word_span": [span]}), 0)


@pytest.mark.parametrize(
    ("text", "span", "tokens", "place"),
    [
        ('"Oh, the old dog.', "5:16", '" Oh , the old dog .', 5),
        ("We haven't left.", "3:7", "We have n't left .", 1),
        ("Thanks alot.", "8:11", "Thanks a lot .", 2),
        ("Ms. Li left.", "0:2", "Ms. Li left .", 0),
    ],
)
def test_a_span_gives_its_last_token_which_holds_no_other_word(text, span, tokens, place):
    assert probe(text, span) == (tokens.split(), [place])


def test_a_span_without_a_word_is_refused():
    with pytest.raises(InputError, match=r"row 2.*'word' holds no word"):
        probe("We left.", "2:3")
