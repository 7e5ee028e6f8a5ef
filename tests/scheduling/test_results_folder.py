"""What the Snakemake process decides about a results folder, without running any job."""

import pytest

from neighborprobe.config import load_config
from neighborprobe.errors import InputError
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.results_folder import PlannedJob, ResultsFolder
from neighborprobe.scheduling.stages import job_parameters
from neighborprobe.storage.files import whole_file
from neighborprobe.storage.manifest import Manifest

ANY_JOB = PlannedJob("save_config", {}, [], [], [])


def folder_of(out, **settings):
    return ResultsFolder(Plan(load_config({"outdir": str(out), "tasks": ["verb_tense"]} | settings)))


def write(folder, name, text, stage, **wildcards):
    """Leave a file as a finished job does."""
    manifest = Manifest(folder.path)
    with manifest.recording(), whole_file(folder.path / name) as partial:
        partial.write_text(text)
    made_by = job_parameters(folder.plan, stage, wildcards, [])["made_by"]
    manifest.add(manifest.entries[name]._replace(made_by=made_by))


def test_an_earlier_result_that_is_an_input_is_not_replaced(tmp_path):
    table, earlier = "sentences/verb_tense.tsv", tmp_path / "outdated/sentences/verb_tense.tsv"
    write(folder_of(tmp_path), table, "sentence,label\nfirst,a\n", "generate_sentences", task="verb_tense")
    folder_of(tmp_path, seed=1).make_way([ANY_JOB])
    write(folder_of(tmp_path, seed=1), table, "second", "generate_sentences", task="verb_tense")
    datasets = {"own": {"file": str(earlier), "positions": {"word": 0}}}
    folder_of(tmp_path, seed=2, tasks=["own"], datasets=datasets).make_way([ANY_JOB])
    assert "first" in earlier.read_text() and earlier.with_name("verb_tense.2.tsv").read_text() == "second"


def test_a_temporary_folder_without_its_receipt_is_made_again(tmp_path):
    begun = tmp_path / "temporary/embeddings/bert/fig3"
    begun.mkdir(parents=True)
    assert folder_of(tmp_path, keep_embeddings=False).stale_files() == [begun]


def test_a_plan_is_not_followed_once_another_run_has_changed_the_folder(tmp_path):
    folder = folder_of(tmp_path)
    write(folder_of(tmp_path, seed=1), "config.json", "{}", "save_config")
    with pytest.raises(InputError, match="Another run has changed"):
        folder.make_way([ANY_JOB])


def test_a_clusters_node_refuses_a_config_that_was_edited_during_the_run(tmp_path):
    write(folder_of(tmp_path), "config.json", "{}", "save_config")
    folder_of(tmp_path).check_config_is_the_same()
    with pytest.raises(InputError, match="has changed since this run began"):
        folder_of(tmp_path, runs=7).check_config_is_the_same()


def test_two_jobs_never_write_one_store(tmp_path):
    store = tmp_path / "embeddings/bert/layer-12/verb_tense.h5"
    single = PlannedJob("embed_sentences", {"encoder": "bert", "task": "verb_tense", "layer": "12"}, [], [], [store])
    batches = [
        PlannedJob("embed_sentences", {"encoder": name, "batch": "fig3"}, [], [], []) for name in ("gpt", "bert")
    ]
    folder_of(tmp_path).check_outputs([single, batches[0]])
    with pytest.raises(InputError, match="Ask for one at a time"):
        folder_of(tmp_path).check_outputs([single, *batches])
