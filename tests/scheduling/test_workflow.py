"""The whole workflow under --use-conda."""

import gzip
import os
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pandas as pd
import pytest

from loopback import serve
from neighborprobe import api
from neighborprobe.storage.files import ROOT, file_digest
from study import Study, write_vectors

pytestmark = pytest.mark.slow


def planned_jobs(output):
    table = output.split("Job stats:")[1].split("\n\n")[0].strip().splitlines()[2:]
    return {line.split()[0]: int(line.split()[1]) for line in table}


def test_the_paper_is_planned_without_weights(tmp_path):
    study = Study(tmp_path, sentences={"train": 4000, "test": 1000})
    jobs = planned_jobs(study.run("-n"))
    assert (jobs["generate_sentences"], jobs["train_probes"], jobs["draw_figure"]) == (21, 84, 9)
    # Snakemake keeps a cache of its own.
    assert {path.name for path in tmp_path.iterdir()} <= {"study.yaml", ".snakemake"}
    assert not any(tmp_path.glob(".snakemake/neighborprobe*"))


def test_a_small_study_shares_its_jobs_unless_a_target_or_a_cluster_is_named(tmp_path):
    study = Study(tmp_path, tasks=["subject_number", "subject_gender", "verb_tense"], encoders=["bert", "gpt"])
    jobs = planned_jobs(study.run("-n"))
    assert [jobs[rule] for rule in ("generate_all_sentences", "embed_sentences", "train_all_probes")] == [1, 2, 2]
    for arguments, counts in ((["results/fig3.pdf"], [1, 2, 2]), (["--workflow-profile", "slurm"], [3, 4, 6])):
        jobs = planned_jobs(study.run(*arguments, "-n"))
        assert [jobs[rule] for rule in ("generate_sentences", "embed_sentences", "train_probes")] == counts


def test_shared_jobs_and_single_ones_take_up_each_others_work(tmp_path):
    definitions = {"mine": write_vectors(tmp_path / "mine.txt")}
    tasks = ["subject_number", "verb_tense"]
    study = Study(tmp_path, tasks=tasks, encoders=["mine"], encoder_definitions=definitions, classifiers=["linear"])
    study.run("results/fig3.pdf")
    before = study.stored()
    study.run()
    assert study.rewritten(before) == {name for name in study.stored() if "subject_number" in name}
    assert "Nothing to be done" in study.run("results/fig1.pdf")
    before = study.stored()
    study.run("results/fig1.pdf", runs=3)
    assert study.rewritten(before) == {"probes/subject_number/mine/layer-0/linear/run-2.json"}
    assert set(api.load_results(study.out, "fig1").runs) == {3}


def test_on_slurm_every_job_asks_for_memory_time_and_a_gpu(tmp_path):
    study = Study(tmp_path, tasks=["verb_tense"], encoders=["bert"], analysis={"selectivity": True}, device="cuda")
    jobs = {job.split(":")[0]: job for job in study.run("-n", "--workflow-profile", "slurm").split("\nrule ")[1:]}
    for rule, megabytes in {"embed_sentences": 8000, "train_probes": 3000, "take_measure": 3000}.items():
        assert all(request in jobs[rule] for request in (f"mem_mb={megabytes}", "runtime=120", "gpu=1"))


def test_a_figure_needs_only_its_own_tasks(tmp_path):
    jobs = planned_jobs(Study(tmp_path).run("results/fig4.pdf", "-n", classifiers=["mlp1024", "mlp20x3"]))
    assert [jobs[rule] for rule in ("generate_sentences", "embed_sentences", "train_probes")] == [3, 4, 12]


def test_real_bert_and_gpt_after_a_kill_during_embedding(tmp_path):
    study = Study(tmp_path / "my study", tasks=["subject_number"], encoders=["bert", "gpt"])
    process = study.start("--quiet", sentences={"train": 200, "test": 60})
    while not any(study.out.glob("embeddings/bert/*/.*.partial")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert not any(study.out.glob("embeddings/bert/*/*.h5"))
    # The README's command, with the real conda.
    study.run("--cores", "8", "--use-conda", variables={"PATH": os.environ["PATH"]})
    assert not any(study.out.glob("embeddings/**/.*.partial"))
    accuracy = study.summary().set_index(["encoder", "position"]).accuracy
    assert accuracy["gpt", "det1"] == 50
    assert min(accuracy["gpt", "subject"], accuracy["bert", "subject"], accuracy["bert", "verb"]) > 85
    assert (study.out / "fig1.pdf").read_bytes().startswith(b"%PDF") and (study.out / "fig1.png").exists()
    with h5py.File(study.out / "embeddings/bert/layer-12/subject_number.h5") as store:
        texts = api.load_results(study.out, "sentences/subject_number").sentence.tolist()
        np.testing.assert_allclose(store["verb"][::20], api.embed(texts[::20], {"verb": 2})[12]["verb"], atol=1e-4)
        assert store.attrs["revision"] == "86b5e0934494bd15c9632b12f734a8a67f723594"
        assert store.attrs["sentences_sha256"] == file_digest(study.out / "sentences/subject_number.tsv")
    assert set(pd.read_csv(study.out / "checks/lexicon/gpt.tsv", sep="\t").pieces) == {1}
    assert "Nothing to be done" in study.run("results/fig1.pdf")


def test_elmo_and_glove_from_a_download(tmp_path, shared):
    glove = "glove-sample/glove.6B.50d.subset.txt.gz"
    study = Study(tmp_path, tasks=["distance_subject_number"], encoders=["elmo", "glove"])
    with serve(shared) as address:
        definitions = {
            "elmo": {
                "options": f"{address}/elmo-fixture/options.json",
                "weights": f"{address}/elmo-fixture/lm_weights.hdf5",
            },
            "glove": {"path": f"{address}/{glove}", "sha256": file_digest(shared / glove)},
        }
        study.run("results/fig4.pdf", encoder_definitions=definitions)
    assert pd.read_csv(study.out / "checks/controls/fig4/mlp1024.tsv", sep="\t").accuracy.tolist() == [50] * 4
    with h5py.File(study.out / "embeddings/elmo/layer-2/distance_subject_number.h5") as store:
        assert store["object"].shape == (100, 32)
    with h5py.File(study.out / "embeddings/glove/layer-0/distance_subject_number.h5") as store:
        with gzip.open(shared / glove, "rt") as file:
            the = next(line for line in file if line.startswith("the ")).split()[1:]
        assert store["det1"][0].tolist() == pytest.approx(list(map(float, the)))


def test_failed_downloads_are_named_together_and_nothing_is_embedded(tmp_path):
    study = Study(tmp_path, tasks=["verb_tense"], encoders=["mine", "glove", "other"])
    with serve(tmp_path) as address:
        definitions = {
            "mine": write_vectors(tmp_path / "mine.txt"),
            "glove": {"path": f"{address}/gone.zip"},
            "other": {"kind": "word_vectors", "path": f"{address}/lost.txt"},
        }
        output = study.run("--keep-going", succeeds=False, encoder_definitions=definitions)
    closing = output.split("=" * 79)[-2]
    assert "gone.zip: 404" in closing and "lost.txt: 404" in closing
    assert f"A local copy goes at {tmp_path}/cache" in closing and "--config 'encoders=[mine]'" in closing
    assert (study.out / "checks/lexicon/mine.tsv").exists() and study.stored() == {}


def test_mistakes_get_a_message_and_no_traceback(tmp_path):
    study = Study(tmp_path, encoders=["mine"], encoder_definitions={"mine": write_vectors(tmp_path / "mine.txt")})
    output = study.run("results/fig1.pdf", succeeds=False, tasks=["verb_tense"])
    assert "fig1 shows subject_number" in output and "Traceback" not in output
    output = study.run(succeeds=False, tasks=["verb_tens"])
    assert "Did you mean 'verb_tense'?" in output and len(output.splitlines()) <= 2
    for text, message in (("runs: 1\nruns: 2\n", "also in line 1"), ("", "keys at top level")):
        (tmp_path / "typed.yaml").write_text(text)
        command = ["snakemake", "-n", "--snakefile", ROOT / "Snakefile", "--configfile", "typed.yaml"]
        refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert refused.returncode and message in refused.stdout + refused.stderr
    lexicon = shutil.copytree(ROOT / "resources/lexicon", tmp_path / "words")
    (lexicon / "nouns.tsv").write_text((lexicon / "nouns.tsv").read_text().replace("\tfeminine", "\tfem", 1))
    output = study.run(succeeds=False, tasks=["subject_gender", "object_gender"], lexicon="words")
    assert output.count("Error in rule") <= 2 and "gender 'fem' is not one of" in output and "Traceback" not in output
    assert not (study.out / "sentences/subject_gender.tsv").exists()


def test_a_dataset_that_leaks_its_label_is_reported_loudly(tmp_path):
    for split, nouns in (("train", ["lawyer", "judge", "doctor"]), ("test", ["nurse", "pilot"])):
        rows = [f"The {n} met the king.,singular\nThe {n}s met the kings.,plural\n" for n in nouns * 20]
        (tmp_path / f"{split}.csv").write_text("".join(rows))
    dataset = {"train": "train.csv", "test": "test.csv", "target": "noun", "positions": {"noun": 1, "last": 4}}
    dataset["real_text"] = False
    study = Study(tmp_path, tasks=["leaky"], datasets={"leaky": dataset}, classifiers=["mlp20x3", "mlp1024x3"])
    output = study.run(encoders=["mine"], encoder_definitions={"mine": write_vectors(tmp_path / "mine.txt")})
    assert "SANITY CHECK FAILED for leaky" in output.split("steps (100%) done")[-1]
    assert sorted(path.name for path in study.out.glob("figures/*.pdf")) == ["leaky-mlp1024x3.pdf", "leaky.pdf"]
    assert len(study.summary()) == 4


def test_every_analysis_reaches_the_report(tmp_path):
    analysis = {
        "folds": 2,
        "comparisons": [{"position": ["subject", "verb"]}],
        "chance_test": True,
        "conditions": True,
        "baselines": ["majority", "random_weights"],
        "selectivity": True,
        "description_length": True,
        "runs": 1,
    }
    study = Study(tmp_path, tasks=["subject_number"], classifiers=["linear"], sentences={"train": 400, "test": 160})
    study.run(encoders=["mine"], encoder_definitions={"mine": write_vectors(tmp_path / "mine.txt")}, analysis=analysis)

    def table(name):
        # The page leaves out a task's only condition, whose rows repeat the summary's.
        assert (f'<table id="{name}">' in (study.out / "report.html").read_text()) == (name != "conditions")
        return pd.read_csv(study.out / f"{name}.tsv", sep="\t")

    assert table("summary").word_ci_high.tolist() == table("folds").accuracy.tolist() == [50, 100, 50, 50, 50]
    assert table("conditions").accuracy.tolist() == [50, 100, 50, 50, 50]
    assert (study.out / "tables/summary.tex").read_text().count(r"\textbf{100") == 1
    assert (study.out / "figures/conditions/subject_number.pdf").exists()
    assert table("comparisons").difference.tolist() == [50]
    assert (table("chance").p_holm < 0.05).tolist() == [False, True, False, False, False]
    assert table("baselines").accuracy[0] == 50 and "no architecture" in table("baselines").note[1]
    assert table("selectivity").selectivity[1] > 30
    assert table("description_length").compression[0] == 1 and table("description_length").compression[1] > 3
    study.run("--report", "snakemake.html")
    assert "accuracy at each probed word for subject_number" in (tmp_path / "snakemake.html").read_text()
