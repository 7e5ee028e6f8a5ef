"""Nothing stale and nothing lost. One study lives through a series of changes, as a user's does."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest

from neighborprobe.formats.places import ROOT
from study import Study, write_vectors

STORE = "embeddings/mine/layer-0/subject_number.h5"
SUMMARY = "results/summary.tsv"


def run_files(task, encoder, numbers):
    return {f"probes/{task}/{encoder}/layer-0/mlp1024/run-{n}.json" for n in numbers}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("promises")
    checkout = folder / "a checkout"
    for part in ("rules", "envs", "profiles", "resources", "workflow"):
        shutil.copytree(ROOT / part, checkout / part)
    for part in ("Snakefile", "config.yaml"):
        shutil.copy(ROOT / part, checkout)
    definitions = {name: write_vectors(folder / f"{name}.txt") for name in ("mine", "more")}
    study = Study(folder, checkout, tasks=["subject_number"], encoders=["mine"], encoder_definitions=definitions)
    study.run(SUMMARY)
    return study


def test_a_lost_run_file_and_a_cut_store_come_back_the_same(study):
    (lost,) = run_files("subject_number", "mine", [1])
    before, content = study.stored(), (study.out / lost).read_text()
    (study.out / lost).unlink()
    os.truncate(study.out / STORE, 3000)
    study.run(SUMMARY)
    assert study.rewritten(before) == {lost, STORE}
    assert (study.out / lost).read_text() == content


def test_more_runs_tasks_and_encoders_leave_finished_files_untouched(study):
    sentences = study.out / "sentences/subject_number.tsv"
    before, generated = study.stored(), sentences.stat().st_mtime_ns
    study.run(SUMMARY, runs=3, tasks=["subject_number", "subject_gender"], encoders=["mine", "more"])
    assert sentences.stat().st_mtime_ns == generated
    assert study.rewritten(before) == study.stored().keys() - before.keys()
    assert len(study.stored()) == 4 + 4 * 3 and set(study.summary().runs) == {3}
    before = study.stored()
    study.run(SUMMARY, runs=2, tasks=["subject_number"], encoders=["mine"])
    assert study.stored() == before and study.summary().runs.tolist() == [2] * 5


def test_new_weights_redo_their_encoder_only(study):
    study.run(SUMMARY, encoders=["mine", "more"])
    before = study.stored()
    write_vectors(study.folder / "mine.txt", seed=1)
    study.run(SUMMARY)
    assert study.rewritten(before) == {STORE} | run_files("subject_number", "mine", [0, 1])


def test_an_edit_to_the_probe_redoes_runs_but_no_store(study):
    before = study.stored()
    with open(study.checkout / "workflow/scripts/neighborprobe/probe/training.py", "a") as module:
        module.write("\nEDITED = True\n")
    study.run(SUMMARY, encoders=["mine"])
    assert study.rewritten(before) == run_files("subject_number", "mine", [0, 1])


def test_an_edit_to_the_lexicon_counts_only_if_it_changes_the_sentences(study):
    before = study.stored()
    verbs = study.checkout / "resources/lexicon/verbs.tsv"
    verbs.write_text(verbs.read_text().replace("\tstative\t", "\t\t", 1))
    study.run(SUMMARY)
    assert study.rewritten(before) == set()
    verb = (study.out / "sentences/subject_number.tsv").read_text().splitlines()[1].split(" ")[2]
    verbs.write_text(verbs.read_text().replace(f"\t{verb}\t", "\t\t"))
    os.utime(verbs, (0, 0))  # as when a backup is moved back
    study.run(SUMMARY)
    assert study.rewritten(before) == {STORE} | run_files("subject_number", "mine", [0, 1])


def test_a_failure_does_not_bring_back_the_old_numbers(study):
    nouns = study.checkout / "resources/lexicon/nouns.tsv"
    sound = nouns.read_text()
    nouns.write_text(sound + sound.splitlines()[-1])
    for _ in range(2):
        assert "has a row already" in study.run(SUMMARY, succeeds=False)
    nouns.write_text(sound)


def test_runs_from_two_folders_into_one_outdir_each_get_their_own_settings(study):
    study.settings["outdir"] = str(study.out)
    other = Study(
        study.folder / "elsewhere", study.checkout, **study.settings | {"training": {"schedule": "minibatch"}}
    )
    for each, schedule in ((study, "adaptive"), (other, "minibatch"), (study, "adaptive")):
        each.run(study.out / "summary.tsv")
        (name,) = run_files("subject_number", "mine", [0])
        assert json.loads((study.out / name).read_text())["settings"]["schedule"] == schedule
    del study.settings["outdir"]


def test_after_a_kill_the_same_command_gives_the_same_numbers(study):
    folder = study.out / "probes/subject_number/mine/layer-0/mlp1024"
    process = study.start(SUMMARY, runs=400)
    while not (folder / "run-5.json").exists():
        assert process.poll() is None
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGSTOP)
    assert "Another run is using" in study.run(SUMMARY, succeeds=False)
    # Only Snakemake is killed. Its job must notice, and end.
    process.kill()
    process.wait()
    os.killpg(process.pid, signal.SIGCONT)
    process.communicate()
    before = study.stored()
    assert not (folder / "run-399.json").exists()
    study.run(SUMMARY)
    assert study.rewritten(before).isdisjoint(before)
    resumed = {path.name: path.read_text() for path in folder.glob("*.json")}
    shutil.rmtree(folder)
    study.run(SUMMARY)
    assert {path.name: path.read_text() for path in folder.glob("*.json")} == resumed and len(resumed) == 400


def test_a_full_disk_gets_a_message_and_costs_nothing_finished(study):
    stores = study.out / "embeddings/more"
    stores.mkdir(exist_ok=True)
    mount = 'mount -t tmpfs -o size=4k tmpfs "$0" && exec "$@"'
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, stores]
    if not shutil.which("unshare") or subprocess.call([*small_disk, "true"]):
        pytest.skip("needs a mount namespace")
    before = {name: time for name, time in study.stored().items() if "/mine/" in name}
    output = study.run(SUMMARY, wrapper=small_disk, succeeds=False, runs=2, encoders=["mine", "more"])
    assert "The disk is full" in output and "Traceback" not in output, output
    study.run(SUMMARY)
    assert before.items() <= study.stored().items() and set(study.summary().encoder) == {"mine", "more"}


def test_a_single_file_can_be_the_target(study):
    before = study.stored()
    (wanted,) = run_files("object_number", "mine", [4])
    study.run(f"results/{wanted}", tasks=["object_number", "object_gender"], encoders=["mine"])
    assert study.rewritten(before) == {wanted, "embeddings/mine/layer-0/object_number.h5"}
