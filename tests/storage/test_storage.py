import errno
import fcntl
import json
import logging
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

from neighborprobe.encoders.disk import check_disk
from neighborprobe.errors import InputError
from neighborprobe.scheduling.job import logged_messages, running
from neighborprobe.storage.embeddings import create_store, read_attributes, read_vectors
from neighborprobe.storage.files import PACKAGE
from neighborprobe.storage.manifest import is_intact, write_receipt
from neighborprobe.storage.runs import pack_predictions, predicted_numbers, read_run, write_run

VECTORS = np.arange(24, dtype=np.float32).reshape(4, 2, 3)


def write_store(path, rows=(3, 0, 2, 1), vectors=VECTORS):
    with create_store(path, ["noun", "verb"], (4, 3), {"fingerprint": "abc"}) as write:
        write(np.array(rows), vectors[list(rows)])


def opens(path):
    try:
        return read_attributes(path)["fingerprint"] == "abc"
    except InputError:
        return False


def test_rows_land_in_the_tables_order(tmp_path):
    write_store(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert file.attrs["format_version"] == 1 and file["verb"].dtype == np.float32
        assert (file["verb"][:] == VECTORS[:, 1]).all()
    assert opens(tmp_path / "a.h5")


def test_a_store_appears_whole_or_not_at_all(tmp_path):
    with pytest.raises(RuntimeError, match="1 rows"):
        write_store(tmp_path / "a.h5", rows=(0, 1, 2))
    with pytest.raises(InputError, match="infinite"):
        write_store(tmp_path / "a.h5", vectors=VECTORS + np.inf)
    assert list(tmp_path.iterdir()) == []


def test_a_store_needs_no_file_lock(tmp_path):
    with create_store(tmp_path / "a.h5", ["verb"], (1, 1), {}) as write:
        write(np.array([0]), np.full((1, 1, 1), 7, dtype=np.float32))
    code = "import sys; from neighborprobe.storage.embeddings import *; print(read_vectors(sys.argv[1], 'verb').item())"
    with open(tmp_path / "a.h5") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        # HDF5 reads HDF5_USE_FILE_LOCKING as it starts, and ./test sets it.
        variables = {"PYTHONPATH": str(PACKAGE.parent)}
        assert subprocess.check_output([sys.executable, "-c", code, held.name], env=variables).strip() == b"7.0"


def test_a_store_opens_while_h5py_has_it_open(tmp_path):
    write_store(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5"):
        assert (read_vectors(tmp_path / "a.h5", "verb") == VECTORS[:, 1]).all()
    with h5py.File(tmp_path / "a.h5", "r+"), pytest.raises(InputError, match="Close it"):
        read_vectors(tmp_path / "a.h5", "verb")
    assert opens(tmp_path / "a.h5")


def test_a_truncated_store_is_noticed(tmp_path):
    path, receipt = tmp_path / "a.h5", tmp_path / "receipts/a.json"
    write_store(path)
    write_receipt(receipt, [path])
    assert is_intact(receipt)
    path.write_bytes(path.read_bytes()[:-8])
    assert not is_intact(receipt) and not opens(path)


def test_stores_that_fit_only_one_by_one_are_refused(tmp_path, capsys):
    size = int(0.6 * shutil.disk_usage(tmp_path).free)
    check_disk({"bert": size}, tmp_path)
    assert f"take {size / 1e9:.2f} GB" in capsys.readouterr().err
    with pytest.raises(InputError, match="fewer layers"):
        check_disk({"bert": size, "gpt": size}, tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run-0.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format 99, from a newer"):
        read_run(tmp_path / "run-0.json")


def test_predictions_round_trip():
    run = {"predictions": {"verb": pack_predictions(np.array([2, 0, 0, 1]))}}
    assert predicted_numbers(run, "verb").tolist() == [2, 0, 0, 1]


@pytest.mark.parametrize(
    ("error", "message"),
    [(InputError("Mend this.\nLike so."), "Mend this.\nLike so."), (OSError(errno.ENOSPC, "no"), "The disk is full.")],
)
def test_a_job_logs_a_plain_message(tmp_path, error, message):
    parameters = {"outdir": str(tmp_path), "settings": {}, "code": "", "outputs": [], "made_by": {}}
    with pytest.raises(SystemExit), running(parameters, str(tmp_path / "job.log")):
        logging.getLogger("neighborprobe.anything").warning("Mind this.")
        raise error
    assert "Traceback" not in (tmp_path / "job.log").read_text()
    assert logged_messages([tmp_path / "job.log"], "ERROR")[0].startswith(message)
    assert logged_messages([tmp_path / "job.log"], "WARNING") == ["Mind this."]


def test_no_damage_to_a_store_passes_unnoticed(tmp_path):
    write_store(tmp_path / "a.h5")
    sound = (tmp_path / "a.h5").read_bytes()
    for start in range(0, len(sound), 128):
        path = tmp_path / f"{start}.h5"
        path.write_bytes((sound[:start] + bytes(128) + sound[start + 128 :])[: len(sound)])
        assert opens(path) == (path.read_bytes() == sound)


def test_damaged_vectors_are_not_read(tmp_path):
    path = tmp_path / "a.h5"
    write_store(path)
    verb = VECTORS[:, 1].tobytes()
    path.write_bytes(path.read_bytes().replace(verb, bytes(len(verb))))
    with pytest.raises(InputError, match="damaged"):
        read_vectors(path, "verb")


def test_an_edited_run_file_is_noticed_but_a_reindented_one_is_not(tmp_path):
    path = tmp_path / "run-0.json"
    write_run(path, {"fingerprint": "abc", "accuracy": {"verb": 100 / 3}, "labels": ["größer"], "sizes": (1, 2)})
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4))
    assert read_run(path)["labels"] == ["größer"]
    path.write_text(path.read_text().replace("33.3", "93.3"))
    with pytest.raises(InputError, match="damaged"):
        read_run(path)
