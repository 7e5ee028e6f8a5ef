"""A job's fingerprint changes with all that its results depend on, and with nothing else."""

import os

import pytest

from neighborprobe.config import load_config
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.stages import is_current, job_fingerprint, job_parameters

CELL = {"task": "verb_tense", "classifier": "mlp1024"}


def plan_of(**settings):
    return Plan(load_config({"tasks": ["verb_tense"], "analysis": {"baselines": ["random_weights"]}} | settings))


@pytest.mark.parametrize(
    ("stage", "wildcards"), [("train_probes", CELL), ("take_measure", CELL | {"measure": "selectivity"})]
)
def test_the_readers_of_stores_know_what_those_were_made_from(stage, wildcards):
    """With `keep_embeddings: false`, no newer store is left to tell Snakemake."""

    def digest(encoder, **changes):
        analysis = {"baselines": ["random_weights"], "selectivity": True}
        plan = plan_of(encoder_definitions={"bert": changes}, analysis=analysis)
        return job_fingerprint(plan, stage, encoder=encoder, **wildcards)

    for changes in ({"pooling": "mean"}, {"layers": [3]}, {"revision": "other"}):
        assert digest("bert", **changes) != digest("bert") and digest("bert+random", **changes) != digest("bert+random")
    assert digest("bert", title="Mine") == digest("bert") and digest("gpt", pooling="mean") == digest("gpt")


@pytest.mark.parametrize("size", [8, 1 << 25])
def test_weights_that_are_replaced_with_the_same_size_and_time_are_told_apart(tmp_path, size):
    path = tmp_path / "vectors.txt"

    def digest():
        plan = plan_of(encoders=["mine"], encoder_definitions={"mine": {"kind": "word_vectors", "path": str(path)}})
        return job_fingerprint(plan, "fetch_weights", encoder="mine")

    digests = []
    for byte in (b"a", b"b"):
        path.write_bytes(byte * size)
        os.utime(path, (1, 1))
        digests.append(digest())
    assert digests[0] != digests[1] == digest()


@pytest.mark.parametrize(
    ("changes", "still_current"),
    [
        ({}, {"generate_sentences", "embed_sentences", "train_probes", "tabulate_results"}),
        ({"figure_settings": {"titles": False}}, {"generate_sentences", "embed_sentences", "train_probes"}),
        ({"runs": 7}, {"generate_sentences", "embed_sentences"}),
        ({"encoders": ["gpt"]}, {"generate_sentences"}),
        ({"seed": 1}, set()),
    ],
)
def test_a_change_outdates_the_jobs_that_depend_on_it(changes, still_current):
    jobs = {
        "generate_sentences": {"task": "verb_tense"},
        "embed_sentences": {"encoder": "bert", "batch": "fig3"},
        "train_probes": CELL | {"encoder": "bert"},
        "tabulate_results": {},
    }
    before, after = plan_of(), plan_of(**changes)
    made_by = {stage: job_parameters(before, stage, wildcards, [])["made_by"] for stage, wildcards in jobs.items()}
    assert {stage for stage in jobs if is_current(after, made_by[stage])} == still_current


def test_a_moved_study_looks_for_its_weights_anew(tmp_path, monkeypatch):
    digests = []
    for name in ("here", "there"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "vectors.txt").write_text("the 1\n")
        monkeypatch.chdir(tmp_path / name)
        plan = plan_of(encoders=["mine"], encoder_definitions={"mine": {"kind": "word_vectors", "path": "vectors.txt"}})
        embedding = job_fingerprint(plan, "embed_sentences", encoder="mine", batch="fig3")
        digests.append((job_fingerprint(plan, "fetch_weights", encoder="mine"), embedding))
    assert digests[0][0] != digests[1][0] and digests[0][1] == digests[1][1]


def test_the_order_of_a_tasks_positions_counts(tmp_path):
    (tmp_path / "own.csv").write_text("sentence,label\nOwls slept.,many\n")
    digests = set()
    for positions in ({"noun": 0, "verb": 1}, {"verb": 1, "noun": 0}):
        plan = plan_of(tasks=["own"], datasets={"own": {"file": str(tmp_path / "own.csv"), "positions": positions}})
        digests.add(job_fingerprint(plan, "import_dataset", task="own"))
    assert len(digests) == 2
