import hashlib
import json
import os
import re
import socket
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from huggingface_hub import close_session, constants, get_session

from loopback import QuietHandler, RateLimit, serve, serve_with
from loopback_hub import commit_of, hub_handler
from neighborprobe.config import load_config
from neighborprobe.encoders.download import fetch_file, fetch_model, fetch_weights, missing_files
from neighborprobe.encoders.model_files import model_files
from neighborprobe.errors import InputError
from neighborprobe.scheduling.plan import local_weights

CONTENT = b"the 0.1 0.2\n" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()
BERT = ("google-bert/bert-base-uncased", "86b5e0934494bd15c9632b12f734a8a67f723594")


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/vectors.txt").write_bytes(CONTENT)
    return tmp_path / "site"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NEIGHBORPROBE_CACHE", str(tmp_path / "my cache"))
    return tmp_path / "my cache"


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def save_model(folder):
    folder.mkdir(parents=True)
    for name in ("config.json", "model.safetensors", "tokenizer.json"):
        (folder / name).write_text(name)
    return folder


@pytest.mark.parametrize("sha256", [SHA256, SHA256.upper(), None])
def test_a_download_keeps_its_name_and_needs_the_server_only_once(site, cache, sha256):
    with serve(site) as address:
        path = fetch_file(f"{address}/vectors.txt?download=true", sha256, cache)
    assert (path.name, path.read_bytes()) == ("vectors.txt", CONTENT)
    assert fetch_file(f"{address}/vectors.txt?download=true", sha256, cache) == path


def test_files_of_one_name_stay_apart(site, cache):
    (site / "other").mkdir()
    (site / "other/vectors.txt").write_bytes(b"other")
    with serve(site) as address:
        fetch_file(f"{address}/vectors.txt", None, cache)
        assert fetch_file(f"{address}/other/vectors.txt", None, cache).read_bytes() == b"other"


@pytest.mark.parametrize(
    ("name", "sha256", "broken", "cause"),
    [
        ("absent.txt", None, False, "404"),
        ("vectors.txt", "0" * 64, False, "SHA-256"),
        ("vectors.txt", None, True, "IncompleteRead"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_why(site, cache, name, sha256, broken, cause):
    with serve(site, broken) as address, pytest.raises(InputError, match=f"{name}: .*{cause}") as caught:
        fetch_file(f"{address}/{name}", sha256, cache)
    assert len(str(caught.value).splitlines()) == 2
    assert not files_in(cache)


def test_a_copy_put_where_the_message_says_is_checked_and_used(site, cache):
    with serve(site) as address:
        source = f"{address}/absent.txt"
        with pytest.raises(InputError) as caught:
            fetch_file(source, SHA256, cache)
        copy = Path(str(caught.value).split("goes at ")[1])
        copy.write_bytes(CONTENT[:-1])
        with pytest.raises(InputError, match="has SHA-256"):
            fetch_file(source, SHA256, cache)
        copy.write_bytes(CONTENT)
        assert fetch_file(source, SHA256, cache) == copy


def test_a_local_file_is_checked_in_place(site, cache):
    assert fetch_file(str(site / "vectors.txt"), SHA256, cache) == site / "vectors.txt"
    with pytest.raises(InputError, match=SHA256):
        fetch_file(str(site / "vectors.txt"), "0" * 64, cache)
    with pytest.raises(InputError, match=r"no file .*absent"):
        fetch_file(str(site / "absent.txt"), None, cache)


@pytest.mark.parametrize(
    ("wanted", "unwanted"),
    [
        (["model.safetensors"], ["pytorch_model.bin", "pytorch_model.bin.index.json"]),
        (["model.safetensors.index.json", "model-00001-of-00002.safetensors"], ["consolidated.safetensors"]),
        (["pytorch_model.bin"], ["training_args.bin"]),
    ],
)
def test_only_one_format_of_weights_is_fetched(wanted, unwanted):
    wanted = [*wanted, "config.json", "vocab.txt", "spiece.model", "modeling_x.py"]
    unwanted = [*unwanted, "tf_model.h5", "onnx/config.json", "README.md"]
    assert model_files(wanted + unwanted, "x") == sorted(wanted)


def test_a_local_model_is_known_by_its_content(tmp_path):
    folder = save_model(tmp_path / "my model")
    found, digest = fetch_model(str(folder), None)
    assert found == folder
    (folder / "README.md").write_text("notes")
    assert fetch_model(str(folder), None)[1] == digest
    (folder / "model.safetensors").write_text("trained further")
    assert fetch_model(str(folder), None)[1] != digest
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="not a transformers model"):
        fetch_model(str(folder), None)
    with pytest.raises(InputError, match="no model folder"):
        fetch_model(str(tmp_path / "absent"), None)


def replace_unseen(path):
    """Other content, with the same size and time."""
    status = path.stat()
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def watched_files(**definition):
    config = load_config({"encoder_definitions": {"mine": {"kind": "transformers", **definition}}})
    return local_weights(config.encoder_definitions["mine"])


def test_the_rules_watch_a_copy_of_a_hub_model(cache, monkeypatch):
    monkeypatch.setenv("NEIGHBORPROBE_CACHE", str(cache))
    assert watched_files(model="lab/model") == []
    copy = save_model(cache / "models/lab--model/main")
    assert copy / "model.safetensors" in watched_files(model="lab/model")


INDEX = {"weight_map": {"first": "shards/one.safetensors", "second": "two.safetensors"}}


@pytest.mark.parametrize(
    ("naming", "changed"),
    [
        ({}, "model.safetensors"),
        ({}, "adapter_model.safetensors"),
        ({"model.safetensors.index.json": INDEX}, "shards/one.safetensors"),
        ({"model.safetensors.index.json": INDEX}, "two.safetensors"),
        ({"config.json": {"transformers_weights": "ema/best.safetensors"}}, "ema/best.safetensors"),
        (
            {"config.json": {"transformers_weights": "ema.index.json"}, "ema.index.json": INDEX},
            "shards/one.safetensors",
        ),
        ({"config.json": {"auto_map": {"AutoModel": "mine.Model"}}}, "layers/attention.py"),
        ({"tokenizer_config.json": {"fast_tokenizer_files": ["new/tokenizer.4.json"]}}, "new/tokenizer.4.json"),
    ],
)
def test_a_local_models_revision_follows_the_content_of_what_it_loads_and_nothing_else(tmp_path, naming, changed):
    folder = save_model(tmp_path / "model")
    if "model.safetensors.index.json" in naming:
        (folder / "model.safetensors").unlink()
    for name, content in naming.items():
        (folder / name).write_text(json.dumps(content))
    (folder / changed).parent.mkdir(exist_ok=True)
    (folder / changed).write_text("first weights")
    fetch = partial(fetch_weights, "mine", {"kind": "transformers", "model": str(folder)})
    before = fetch()
    # The receipt lists the first, and the rules watch the second.
    assert folder / changed in before.files and folder / changed in watched_files(model=str(folder))
    save_model(folder / "checkpoint-500")
    os.utime(folder / changed, (0, 0))
    assert fetch() == before
    replace_unseen(folder / changed)
    assert fetch().revision != before.revision


def test_the_revision_of_local_vectors_follows_their_content(site):
    fetch = partial(fetch_weights, "mine", {"kind": "word_vectors", "path": str(site / "vectors.txt")})
    assert fetch().revision == SHA256
    replace_unseen(site / "vectors.txt")
    assert fetch().revision == hashlib.sha256(CONTENT[::-1]).hexdigest()


@pytest.fixture
def busy_hub(tmp_path, cache, monkeypatch):
    """Starts a hub with lab/model behind a rate limit."""
    handler = hub_handler("lab/model", {"step1": save_model(tmp_path / "published")}, [])

    with ExitStack() as stack:

        def start(limit):
            address = stack.enter_context(serve_with(limit.around(handler)))
            monkeypatch.setattr(time, "sleep", limit.sleep)
            monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache / "hub"))
            monkeypatch.setattr(constants, "ENDPOINT", address)
            template = address + "/{repo_id}/resolve/{revision}/{filename}"
            monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

        yield start


@pytest.mark.parametrize(
    "refused", ["GET .*/revision/", "GET .*/tree/", "HEAD .*config", "GET .*config", "HEAD .*safet", "GET .*safet"]
)
def test_at_any_request_a_busy_hub_is_waited_for(busy_hub, refused):
    busy_hub(limit := RateLimit(re.compile(refused).match))
    assert sorted(missing_files("lab/model", "step1").values()) == [len("tokenizer.json"), len("model.safetensors")]
    folder, commit = fetch_model("lab/model", "step1")
    assert (commit, (folder / "model.safetensors").read_text()) == (commit_of("step1"), "model.safetensors")
    assert limit.refusals and -2 <= limit.left <= 0
    assert "get" not in vars(get_session())


def test_a_hub_that_stays_busy_is_given_up_on(busy_hub):
    busy_hub(RateLimit(bool, waits_needed=1000))
    with pytest.raises(InputError, match=r"lab/model: .*429"):
        fetch_model("lab/model", "step1")


def test_a_busy_server_of_plain_files_is_waited_for_but_not_for_ever(site, cache, monkeypatch):
    def fetch(limit):
        monkeypatch.setattr(time, "sleep", limit.sleep)
        with serve_with(partial(limit.around(QuietHandler), directory=str(site))) as address:
            return fetch_file(f"{address}/vectors.txt", SHA256, cache)

    with pytest.raises(InputError, match=r"vectors\.txt: 429"):
        fetch(RateLimit(bool, waits_needed=1000))
    assert not files_in(cache)
    assert fetch(limit := RateLimit(bool)).read_bytes() == CONTENT
    assert (limit.refusals, limit.left) == (1, 0)


def test_a_copy_of_a_hub_model_is_used_but_does_not_claim_the_revision(site, cache, monkeypatch):
    with serve(site) as address:
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache / "hub"))
        with pytest.raises(InputError, match=r"lab/model: .*404") as caught:
            fetch_model("lab/model", "a" * 40)
        copy = save_model(Path(str(caught.value).split("in the folder ")[1]))
        assert fetch_model("lab/model", "a" * 40) == fetch_model(str(copy), None)


@pytest.mark.slow
def test_a_pinned_model_needs_the_network_only_once(cache, monkeypatch):
    folder, commit = fetch_model(*BERT)
    assert commit == BERT[1]
    assert (folder / "model.safetensors").is_file()

    def refuse(*args, **kwargs):
        pytest.fail("went online")

    close_session()
    monkeypatch.setattr(socket.socket, "connect", refuse)
    assert fetch_model(*BERT) == (folder, commit)


@pytest.fixture
def snapshot(cache, monkeypatch):
    """lab/model as transformers leaves it in the cache, with the hub switched off."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache / "hub"))
    folder = save_model(cache / "hub/models--lab--model/snapshots" / ("a" * 40))
    (folder.parents[1] / "refs").mkdir()
    (folder.parents[1] / "refs/main").write_text(folder.name)
    return folder


@pytest.mark.parametrize("revision", ["a" * 40, "main", None])
def test_offline_a_model_that_transformers_cached_is_used(snapshot, revision):
    assert fetch_model("lab/model", revision) == (snapshot, "a" * 40)
    with pytest.raises(InputError, match="Cannot download the model"):
        fetch_model("lab/model", "b" * 40)


@pytest.mark.parametrize("lost", ["config.json", "tokenizer.json", "model-2-of-2.safetensors"])
def test_offline_part_of_a_model_is_refused(snapshot, lost):
    shards = {"first": "model-1-of-2.safetensors", "second": "model-2-of-2.safetensors"}
    (snapshot / "model.safetensors").unlink()
    (snapshot / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    for shard in shards.values():
        (snapshot / shard).touch()
    assert fetch_model("lab/model", None)[0] == snapshot
    (snapshot / lost).unlink()
    with pytest.raises(InputError, match="Cannot download the model"):
        fetch_model("lab/model", None)


def test_every_encoder_that_cannot_be_had_is_named_with_one_way_on(site, cache):
    with serve(site) as address:
        here, gone = ({"kind": "word_vectors", "path": f"{address}/{name}.txt"} for name in ("vectors", "absent"))
        with pytest.raises(InputError, match=r"(?s)^elmo: .*404.*\nglove: .*404") as caught:
            fetch_weights("glove", gone, {"bert": here, "elmo": gone, "glove": gone, "gpt": here})
        assert str(caught.value).endswith("To run without elmo and glove, add: --config 'encoders=[bert,gpt]'")
        with pytest.raises(InputError) as caught:
            fetch_weights("glove", gone, {"glove": gone})
        assert "--config" not in str(caught.value)
    weights = fetch_weights("bert", here)
    assert (weights.files[0].read_bytes(), weights.revision) == (CONTENT, SHA256)
