"""The manifest lets the workflow change only the files that it wrote."""

import json
import random

import pytest

from neighborprobe.errors import InputError
from neighborprobe.storage.files import whole_file
from neighborprobe.storage.manifest import Entry, Manifest


def write(outdir, name, text, warn=print):
    """Write a file as a job does, in a process that knows only what the journals say."""
    with Manifest(outdir, warn).recording(), whole_file(outdir / name) as partial:
        partial.write_text(text)


def texts(folder):
    return {path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("seed", range(20))
def test_nothing_that_the_user_wrote_is_ever_lost(tmp_path, seed):
    rng, users = random.Random(seed), {}
    names = [f"{folder}{name}" for folder in ("", "checks/") for name in ("a.tsv", "b.tsv", "a.2.tsv")]
    for step in range(60):
        name, action = rng.choice(names), rng.choice(["write", "write", "user", "set aside", "delete", "merge"])
        manifest = Manifest(tmp_path, print)
        if action == "user":
            path = tmp_path / rng.choice(["", "", "outdated"]) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                users.pop(path.read_text(), None)
            path.write_text(f"mine {step}")
            users[f"mine {step}"] = None if manifest.name(path) in manifest.entries else path
        elif action == "merge":
            manifest.merge_journals()
        elif manifest.foreign_files(tmp_path / name):
            with pytest.raises(InputError, match="Move it away"):
                write(tmp_path, name, "refused")
        elif action == "write":
            write(tmp_path, name, f"result {step}")
            assert (tmp_path / name).read_text() == f"result {step}"
        elif (tmp_path / name).exists():
            (manifest.delete if action == "delete" else manifest.set_aside)(tmp_path / name)
        assert users.keys() <= texts(tmp_path)
        # An edited result may be moved. A file that was never ours stays where it is.
        assert all(path.read_text() == text for text, path in users.items() if path)


def test_each_edit_is_kept_and_only_the_last_plain_version(tmp_path):
    warnings = []
    for edit in ("first edit", "second edit"):
        write(tmp_path, "summary.tsv", "result", warnings.append)
        (tmp_path / "summary.tsv").write_text(edit)
    for version in ("old", "older"):
        write(tmp_path, "summary.tsv", version, warnings.append)
        Manifest(tmp_path, warnings.append).set_aside(tmp_path / "summary.tsv")
    kept = {path.name: path.read_text() for path in (tmp_path / "outdated").iterdir()}
    assert kept == {"summary.tsv": "first edit", "summary.2.tsv": "second edit", "summary.3.tsv": "older"}
    assert len(warnings) == 2 and warnings[1].endswith("outdated/summary.2.tsv.")


def test_a_link_is_never_followed_to_delete(tmp_path):
    outdir, elsewhere = tmp_path / "results", tmp_path / "elsewhere"
    write(elsewhere, "weights.bin", "mine")
    manifest = Manifest(outdir, print)
    scratch = manifest.new_scratch_folder(outdir / "temporary")
    (scratch / "inner").symlink_to(elsewhere)
    replaced = manifest.new_scratch_folder(outdir / "temporary")
    replaced.rmdir()
    replaced.symlink_to(elsewhere)
    for folder in (scratch, replaced):
        manifest.delete(folder)
    assert list((outdir / "temporary").iterdir()) == [] and (elsewhere / "weights.bin").read_text() == "mine"


def test_a_file_where_a_folder_would_go_and_a_dangling_link_are_the_users(tmp_path):
    (tmp_path / "figures").write_text("mine")
    (tmp_path / "report.html").symlink_to("nowhere")
    for name, culprit in (("figures/use/a.pdf", "figures"), ("report.html", "report.html")):
        with pytest.raises(InputError, match=f"{culprit} was not written by neighborprobe"):
            write(tmp_path, name, "result")


def test_a_journal_that_was_cut_short_or_names_another_place_lists_only_its_sound_entries(tmp_path):
    manifest = Manifest(tmp_path, print)
    manifest.add(Entry("a.tsv"), Entry("../b.tsv", is_scratch=True), Entry("/c.tsv"), Entry("d.tsv"))
    (journal,) = tmp_path.rglob("*.jsonl")
    journal.write_bytes(journal.read_bytes()[:-9])
    manifest.add(Entry("e.tsv"))
    assert list(Manifest(tmp_path, print).entries) == ["a.tsv", "e.tsv"]
    journal.write_text(json.dumps({"manifest_version": 99}))
    with pytest.raises(InputError, match="format 99, from a newer"):
        assert Manifest(tmp_path, print).entries


def test_refresh_makes_only_what_is_missing_changed_or_made_from_something_else(tmp_path):
    paths = {name: tmp_path / f"{name}.npz" for name in ("kept", "lost", "edited", "outdated", "new")}
    made = []

    def make(stale):
        made.append([path.stem for path in stale])
        for path in stale:
            with whole_file(path) as partial:
                partial.write_text("made")

    wanted = {path: "first" for name, path in paths.items() if name != "new"}
    Manifest(tmp_path).refresh(wanted, make)
    paths["lost"].unlink()
    paths["edited"].write_text("mine")
    wanted |= {paths["outdated"]: "second", paths["new"]: "first"}
    for _ in range(2):
        assert Manifest(tmp_path).refresh(wanted, make) == list(paths.values())
    assert made[1:] == [["lost", "edited", "outdated", "new"]]
    assert [path.read_text() for path in tmp_path.glob("outdated/*")] == ["mine"]
