"""Nothing stale and nothing lost. Each test changes a finished study, as a user would."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest

from neighborprobe import api
from study import Study, copy_checkout, write_vectors

pytestmark = pytest.mark.slow

STORE = "embeddings/mine/layer-0/subject_number.h5"
SUMMARY = "results/summary.tsv"
# A quicker target, for a test that looks only at stores and run files.
PROBES = "results/receipts/probe/subject_number/mine/mlp1024.json"


def run_files(task, encoder, numbers):
    return {f"probes/{task}/{encoder}/layer-0/mlp1024/run-{n}.json" for n in numbers}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("promises")
    definitions = {name: write_vectors(folder / f"{name}.txt") for name in ("mine", "more")}
    checkout = copy_checkout(folder / "a checkout")
    study = Study(folder, checkout, tasks=["subject_number"], encoders=["mine"], encoder_definitions=definitions)
    study.run(SUMMARY)
    return study, shutil.copytree(folder, tmp_path_factory.mktemp("backup"), dirs_exist_ok=True)


@pytest.fixture
def study(finished):
    """The finished study, back in its place with its files' times."""
    first, backup = finished
    shutil.rmtree(first.folder)
    shutil.copytree(backup, first.folder)
    return Study(first.folder, first.checkout, **first.settings)


def append(path, text):
    path.write_text(path.read_text() + text)


def test_damaged_files_come_back_the_same_with_a_warning(study):
    edited, lost = sorted(run_files("subject_number", "mine", [0, 1]))
    tables = ["sentences/subject_number.tsv", "summary.tsv"]
    sound = {name: (study.out / name).read_bytes() for name in [*tables, edited, lost, STORE]}
    for table in tables:
        (study.out / table).write_bytes(b"".join(sound[table].splitlines(keepends=True)[:-2]))
    (study.out / edited).write_bytes(sound[edited].replace(b'"subject": 100.0', b'"subject": 99.0'))
    (study.out / lost).unlink()
    subject = api.open_store(study.out / STORE).vectors["subject"].tobytes()
    (study.out / STORE).write_bytes(sound[STORE].replace(subject, bytes(len(subject))))

    before = study.snapshot()
    assert "embed_sentences" in study.run(SUMMARY, "-n") and study.snapshot() == before

    closing = study.run(SUMMARY).split("(100%) done")[-1]
    assert [name for name in sound if f"{name} differs from what was written" in closing] == [*tables, edited, STORE]
    assert {name: (study.out / name).read_bytes() for name in sound} == sound
    assert (study.out / "outdated/summary.tsv").read_text().count("\n") == 4
    assert "Nothing to be done" in study.run(SUMMARY)


def test_more_runs_tasks_and_encoders_leave_finished_files_untouched(study):
    assert "encoder=mine" not in study.run(SUMMARY, "-n", encoders=["mine", "more"])
    sentences = study.out / "sentences/subject_number.tsv"
    before, generated = study.stored(), sentences.stat().st_mtime_ns
    study.run(SUMMARY, runs=3, tasks=["subject_number", "subject_gender"])
    assert sentences.stat().st_mtime_ns == generated
    assert study.rewritten(before) == study.stored().keys() - before.keys()
    assert len(study.stored()) == 4 + 4 * 3 and set(study.summary().runs) == {3}
    before = study.stored()
    study.run(SUMMARY, runs=2, tasks=["subject_number"], encoders=["mine"])
    assert study.stored() == before and study.summary().runs.tolist() == [2] * 5
    assert (study.out / "sentences/subject_gender.tsv").exists()


def test_new_weights_redo_their_encoder(study):
    before = study.stored()
    write_vectors(study.folder / "mine.txt", seed=1)
    study.run(PROBES)
    assert study.rewritten(before) == {STORE} | run_files("subject_number", "mine", [0, 1])


def test_comments_redo_nothing_and_an_edit_to_the_probe_redoes_runs_but_no_store(study):
    for path in [*study.checkout.glob("workflow/**/*.py"), *study.checkout.glob("rules/*.smk")]:
        append(path, "\n# A comment.\n")
    assert "Nothing to be done" in study.run(SUMMARY)
    before = study.stored()
    append(study.checkout / "workflow/scripts/neighborprobe/probe/schedules.py", "EDITED = True\n")
    assert "other code or packages for: probing." in study.run(PROBES)
    assert study.rewritten(before) == run_files("subject_number", "mine", [0, 1])


def test_an_edit_to_the_lexicon_counts_only_if_it_changes_the_sentences(study):
    before = study.stored()
    verbs = study.checkout / "resources/lexicon/verbs.tsv"
    verbs.write_text(verbs.read_text().replace("\tstative\t", "\t\t", 1))
    study.run(PROBES)
    assert study.rewritten(before) == set()
    verb = (study.out / "sentences/subject_number.tsv").read_text().splitlines()[1].split(" ")[2]
    verbs.write_text(verbs.read_text().replace(f"\t{verb}\t", "\t\t"))
    os.utime(verbs, (0, 0))  # as when a backup is moved back
    study.run(PROBES)
    assert study.rewritten(before) == {STORE} | run_files("subject_number", "mine", [0, 1])


def test_no_table_outlasts_its_config(study):
    study.run(SUMMARY, "results/chance.tsv", analysis={"chance_test": True})
    (study.out / "my notes.tsv").write_text("mine")
    nouns, before = study.checkout / "resources/lexicon/nouns.tsv", study.stored()
    append(nouns, nouns.read_text().splitlines()[-1])
    for _ in range(2):
        assert "has a row already" in study.run(SUMMARY, succeeds=False, seed=1, analysis={})
    tables = {str(path.relative_to(study.out)) for path in study.out.rglob("*.tsv") if "benchmarks" not in path.parts}
    assert {name for name in tables if not name.startswith("outdated/")} == {"my notes.tsv"}
    assert {"outdated/summary.tsv", "outdated/chance.tsv", "outdated/sentences/subject_number.tsv"} <= tables
    assert study.stored() == before


def test_a_path_with_braces_is_watched_like_any_other(study):
    lexicon = shutil.copytree(study.checkout / "resources/lexicon", study.folder / "words{v2}")
    table = study.out / "sentences/subject_number.tsv"
    before = table.read_text()
    study.run("results/sentences/subject_number.tsv", lexicon=str(lexicon), seed=1)
    assert table.read_text() != before


def test_runs_from_two_folders_into_one_outdir_each_get_their_own_settings(study):
    minibatch = {"outdir": str(study.out), "training": {"schedule": "minibatch"}}
    other = Study(study.folder / "elsewhere", study.checkout, **study.settings | minibatch)
    (name,) = run_files("subject_number", "mine", [0])
    before = study.snapshot()
    assert "train_probes" in other.run(study.folder / PROBES, "-n") and study.snapshot() == before
    for each, target, schedule in ((other, study.folder / PROBES, "minibatch"), (study, PROBES, "adaptive")):
        each.run(target)
        assert json.loads((study.out / name).read_text())["settings"]["schedule"] == schedule
    assert "Nothing to be done" in study.run(PROBES)


def test_results_put_back_from_a_backup_are_looked_over(study, finished):
    (name,) = run_files("subject_number", "mine", [0])
    study.run(PROBES, training={"schedule": "minibatch"})
    shutil.rmtree(study.out)
    shutil.copytree(finished[1] / "results", study.out)
    study.run(PROBES)
    assert json.loads((study.out / name).read_text())["settings"]["schedule"] == "minibatch"


def test_after_a_kill_the_same_command_gives_the_same_numbers(study):
    folder = study.out / "probes/subject_number/mine/layer-0/mlp1024"
    process = study.start(PROBES, runs=200)
    # The folds train in turn. This run is of the first, and run 199 of a later one.
    while not (folder / "run-30.json").exists():
        assert process.poll() is None
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGSTOP)
    assert "Another run is using" in study.run(PROBES, succeeds=False)
    # Only Snakemake is killed. Its job must notice, and end.
    process.kill()
    process.wait()
    os.killpg(process.pid, signal.SIGCONT)
    process.communicate()
    before = study.stored()
    assert not (folder / "run-199.json").exists()
    study.run(PROBES)
    assert study.rewritten(before).isdisjoint(before)
    resumed = {path.name: path.read_text() for path in folder.glob("*.json")}
    shutil.rmtree(folder)
    study.run(PROBES)
    assert {path.name: path.read_text() for path in folder.glob("*.json")} == resumed and len(resumed) == 200


def test_a_full_disk_gets_a_message_and_costs_nothing_finished(study):
    stores = study.out / "embeddings/more"
    stores.mkdir(exist_ok=True)
    mount = 'mount -t tmpfs -o size=4k tmpfs "$0" && exec "$@"'
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, stores]
    if not shutil.which("unshare") or subprocess.call([*small_disk, "true"]):
        pytest.skip("needs a mount namespace")
    before = {name: time for name, time in study.stored().items() if "/mine/" in name}
    output = study.run(SUMMARY, wrapper=small_disk, succeeds=False, encoders=["mine", "more"])
    assert "The disk is full" in output and "Traceback" not in output, output
    study.run(SUMMARY)
    assert before.items() <= study.stored().items() and set(study.summary().encoder) == {"mine", "more"}


def test_a_single_file_can_be_the_target(study):
    before = study.stored()
    (more,), (new,) = run_files("subject_number", "mine", [4]), run_files("object_number", "mine", [0])
    study.run(f"results/{more}", f"results/{new}", tasks=["subject_number", "object_number", "object_gender"])
    assert study.stored().keys() - before.keys() == {more, new, "embeddings/mine/layer-0/object_number.h5"}
    assert "embedding 1 layers" not in "".join(log.read_text() for log in study.out.glob("logs/embed/*/*/subject*"))
    assert study.rewritten(before) & before.keys() <= {STORE}
