"""The workflow changes only the files that it wrote."""

import os
import random
import shutil
import subprocess
import tempfile

import pytest

from neighborprobe.storage.files import ROOT
from quick_conda import path_with_quick_conda
from study import Study, write_vectors

pytestmark = pytest.mark.slow

SUMMARY = "results/summary.tsv"
# None of these is an output of the studies below, but each looks like one of some study.
LOOK_ALIKES = [
    *("chance.tsv", "fig5.pdf", "figures/mine.pdf", "checks/mine.tsv", "sentences/mine.tsv", ".lock"),
    *("outdated/summary.tsv", "outdated/config.json", "logs/mine.log", "logs/summary.progress", "logs/summary.usage"),
    *("sentences/.mine.tsv.0123abcd.partial", "receipts/seals/summary.tsv.seal", "receipts/manifest/mine.jsonl"),
    *("probes/verb_tense/mine/layer-0/linear/run-9.json", "embeddings/mine/layer-0 copy/verb_tense.h5"),
    *("temporary/weights/llama/model.bin", "temporary/embeddings/other/fig3/verb_tense.h5"),
]


def small_study(folder, **settings):
    definitions = {"mine": write_vectors(folder / "mine.txt")}
    usual = {"tasks": ["verb_tense"], "encoders": ["mine"], "classifiers": ["linear"], "runs": 1}
    return Study(folder, encoder_definitions=definitions, **usual | settings)


def put(path, content=b"mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def refusal(study, *arguments, **changes):
    """The message of a run that must stop before it writes anything."""
    before = study.snapshot()
    output = study.run(*arguments, succeeds=False, **changes)
    assert study.snapshot() == before and "Traceback" not in output
    return output[output.index("ERROR: ") :]


def test_foreign_files_scattered_through_the_results_stay_as_they_are(tmp_path):
    rng, study, foreign = random.Random(18), small_study(tmp_path), {}

    def scatter(names):
        for name in names:
            content = rng.randbytes(rng.randrange(1, 50))
            path = put(study.out / name, content)
            foreign[path] = content, path.stat().st_mtime_ns

    # One folder is a link to a scratch disk, and one to another file system, if this machine has one.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as other_disk:
        (tmp_path / "scratch").mkdir()
        study.out.mkdir()
        (study.out / "temporary").symlink_to(tmp_path / "scratch")
        (study.out / "checks").symlink_to(other_disk)
        # Another is left empty once its stores have gone.
        (tmp_path / "empty").mkdir()
        (study.out / "temporary/embeddings").mkdir()
        (study.out / "temporary/embeddings/mine").symlink_to(tmp_path / "empty")
        scatter(LOOK_ALIKES)
        for changes in ({}, {"seed": 1, "runs": 2, "keep_embeddings": False}):
            study.run(SUMMARY, **changes)
            assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in foreign} == foreign
            for path in sorted(study.out.rglob("*")):
                if path.is_file() and rng.random() < 0.5:
                    form = rng.choice(["{}.bak", "old-{}", ".{}.89abcdef.partial", "{}.seal", "my notes on {}.tsv"])
                    scatter([path.with_name(form.format(path.name))])
        assert set(study.summary().runs) == {2} and (study.out / "outdated/checks/audit.tsv").exists()
    assert [path.name for path in (tmp_path / "scratch").rglob("*.h5")] == ["verb_tense.h5"]


@pytest.mark.parametrize(
    "name",
    ["config.json", "logs/summary.log", "probes/verb_tense/mine/layer-0/linear/run-0.json", "embeddings"],
)
def test_a_file_in_an_outputs_place_stops_the_run_before_it_writes(tmp_path, name):
    study = small_study(tmp_path)
    put(study.out / name)
    message = refusal(study, SUMMARY)
    assert f"results/{name} was not written by neighborprobe" in message and "set another `outdir`" in message


def test_the_working_folder_as_outdir_names_all_that_is_in_the_way(tmp_path):
    study = small_study(tmp_path, outdir=".")
    files = [put(tmp_path / name) for name in ("summary.tsv", "report.html", "figures/mine.pdf")]
    output = study.run(succeeds=False)
    assert "report.html was not written" in output and "holds for summary.tsv." in output
    assert {path.read_bytes() for path in files} == {b"mine"} and not (tmp_path / "logs").exists()


@pytest.mark.parametrize("is_absolute", [True, False])
def test_an_input_that_is_an_output_is_refused(tmp_path, is_absolute):
    dataset = put(tmp_path / "results/sentences/mine.tsv", b"sentence\tlabel\nOne dog.\tone\nTwo dogs.\tmany\n")
    file = dataset if is_absolute else dataset.relative_to(tmp_path)
    study = small_study(tmp_path, tasks=["mine"], datasets={"mine": {"file": str(file), "positions": {"noun": 1}}})
    assert "results/sentences/mine.tsv is an input of this study" in refusal(study)


def test_as_a_module_it_refuses_and_keeps_every_edit(tmp_path):
    table = tmp_path / "results/sentences/verb_tense.tsv"

    def run(seed, *arguments):
        settings = {"tasks": ["verb_tense"], "encoders": ["bert"], "sentences": {"train": 8, "test": 2}, "seed": seed}
        (tmp_path / "Snakefile").write_text(
            f"module probing:\n    snakefile: {str(ROOT / 'Snakefile')!r}\n    config: {settings}\n"
            "use rule * from probing as probe_*\n"
            "rule parents:\n    output: 'results/parents.txt'\n    shell: 'echo new > {output}'\n"
        )
        command = ["snakemake", "results/sentences/verb_tense.tsv", *arguments, "-c1", "--use-conda"]
        variables = os.environ | {"PATH": path_with_quick_conda()}
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    put(table)
    assert "verb_tense.tsv was not written by neighborprobe" in run(0).stderr and table.read_bytes() == b"mine"
    table.unlink()
    parents = put(tmp_path / "results/parents.txt")
    assert run(0, "results/parents.txt", "--force").returncode == 0 and parents.read_text() == "new\n"
    table.write_text("my edit")
    assert "Your version is now results/outdated/sentences/verb_tense.tsv" in run(0).stderr
    assert run(1).returncode == 0 and len(table.read_text().splitlines()) == 11
    assert (tmp_path / "results/outdated/sentences/verb_tense.tsv").read_text() == "my edit"


def test_a_module_with_a_prefix_is_refused_before_it_touches_a_file(tmp_path):
    table = put(tmp_path / "mine/results/sentences/verb_tense.tsv")
    (tmp_path / "Snakefile").write_text(
        f"module probing:\n    snakefile: {str(ROOT / 'Snakefile')!r}\n    config: {{'tasks': ['verb_tense']}}\n"
        "    prefix: 'mine'\nuse rule * from probing as probe_*\n"
    )
    command = ["snakemake", table.relative_to(tmp_path), "--force", "-c1"]
    assert "no `prefix`" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert table.read_bytes() == b"mine"


def test_a_full_disk_is_the_last_line(tmp_path):
    study = small_study(tmp_path)
    study.out.mkdir()
    mount = 'mount -t tmpfs -o size=48k tmpfs "$0" && exec "$@"'
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, study.out]
    if not shutil.which("unshare") or subprocess.call([*small_disk, "true"]):
        pytest.skip("needs a mount namespace")
    output = study.run(SUMMARY, wrapper=small_disk, succeeds=False)
    assert "The disk is full" in output.splitlines()[-1] and "Traceback" not in output, output
