"""A series through the workflow: a model that is trained here, served by a hub on loopback."""

import re
import shutil

import pytest
import torch
import transformers
from huggingface_hub import constants
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from loopback import serve_with
from loopback_hub import commit_of, hub_handler
from neighborprobe import api
from neighborprobe.config import load_config
from neighborprobe.encoders import disk
from neighborprobe.errors import InputError
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.stages import job_fingerprint
from neighborprobe.stimuli.sources import task_sentences
from neighborprobe.storage.files import file_digest
from neighborprobe.storage.manifest import Entry, Manifest
from neighborprobe.storage.runs import read_run
from study import Study, write_vectors

TASK, STEPS = "use_subject_number", (0, 8, 300)
SETTINGS = {"tasks": [TASK], "templates": {"subject_then_verb": {"positions": ["det1", "subject", "blank"]}}}


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """A small GPT-2 that learns to make the verb agree, on other sentences with the same words."""
    # Whether it learns in so few steps depends on the sentences. On those of the folds, it is at chance after 500.
    table = task_sentences(load_config(SETTINGS | {"seed": 1, "target_words": 400, "cross_validate": False}), TASK)
    texts = [
        text.replace("___", word.strip()) for text, word in zip(table.texts, table.columns["expected"], strict=True)
    ]
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(texts, trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend)
    rows = torch.tensor(tokenizer(texts).input_ids)
    torch.manual_seed(0)
    shape = {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 64, "bos_token_id": None, "eos_token_id": None}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=len(tokenizer), **shape)).eval()
    optimizer, folder = torch.optim.Adam(model.parameters(), 1.5e-3), tmp_path_factory.mktemp("training")
    for step in range(STEPS[-1] + 1):
        if step in STEPS:
            for part in (model, tokenizer):
                part.save_pretrained(folder / f"checkpoint-{step}")
        batch = rows[torch.randint(len(rows), (64,))]
        # The verb comes before "here" and the full stop.
        logits = model(batch[:, :-3], logits_to_keep=1).logits[:, 0]
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, batch[:, -3]).backward()
        optimizer.step()
    return {f"step{step}": folder / f"checkpoint-{step}" for step in STEPS}


@pytest.mark.slow
def test_the_curve_rises_and_only_the_results_stay_on_the_disk(tmp_path, checkpoints):
    study = Study(tmp_path, encoders=["tiny"], classifiers=["linear"], runs=1, keep_embeddings=False, **SETTINGS)
    study.settings |= {"interventions": {"methods": ["whole"]}, "sentences": {"train": 120, "test": 80}}
    fetched, present = [], []
    handler = hub_handler(
        "lab/tiny", checkpoints, fetched, lambda: present.append(set(study.out.glob("temporary/*/*/*")))
    )

    def run(*arguments, revisions):
        series = {"revisions": revisions, "keep_weights": False}
        definition = {"kind": "transformers", "model": "lab/tiny", "layers": "all", "series": series}
        variables = {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(tmp_path / "hub")}
        return study.run(*arguments, encoder_definitions={"tiny": definition}, variables=variables)

    with serve_with(handler) as address:
        run("--cores=1", revisions=["step0", "step300"])
        # A member's weights and stores have gone before the next arrives.
        assert [len({path.parent.name for path in paths}) for paths in present] == [1, 1]
        assert "Nothing to be done" in run(revisions=["step0", "step300"])
        planned = run("-n", revisions=list(checkpoints))
    # A further member brings no job for the others, although their weights and stores have gone.
    assert set(re.findall(r"encoder=([\w@]+)", planned)) == {"tiny@step8"} and "fetch_temporary_weights" in planned
    assert sorted(fetched) == ["step0", "step300"]
    assert [path for pattern in ("*.h5", "*.safetensors") for path in tmp_path.rglob(pattern)] == []
    for member in fetched:
        first = read_run(study.out / f"probes/{TASK}/tiny@{member}/layer-1/linear/run-0.json")
        assert first["embeddings"]["revision"] == commit_of(member)
    assert api.load_results(study.out, "checks/members").weights.nunique() == 2

    drawn = api.load_results(study.out, f"figures/series/{TASK}").set_index("member")
    behavior = drawn.query("measure == 'behavior'").value
    assert behavior["step0"] < 65 and behavior["step300"] > 90
    effect = drawn.query("measure == 'whole' and layer == 0 and position == 'subject'").value
    assert abs(effect["step0"]) < 0.5 and effect["step300"] > 4
    known = drawn.query("measure == 'accuracy' and layer == 2 and position == 'blank'").value
    assert known["step0"] < 80 < known["step300"]
    assert f"figures/series/{TASK}.pdf" in (study.out / "report.html").read_text()
    assert api.figure(study.out, f"series/{TASK}").data.shape == drawn.reset_index().shape


@pytest.mark.slow
def test_members_with_the_same_weights_are_named_and_results_follow_new_ones_without_stores(tmp_path):
    members = {name: {"path": write_vectors(tmp_path / f"{name}.txt")["path"]} for name in ("1", "2")}
    definitions = {"mine": {"kind": "word_vectors", "series": {"axis": "seed", "members": members}}}
    tasks = ["verb_tense", "verb_dynamic"]
    study = Study(tmp_path, tasks=tasks, encoders=["mine"], classifiers=["linear"], keep_embeddings=False)
    study.run(encoder_definitions=definitions)
    texts = [study.out / "findings.json", study.out / "figures/series/verb_tense.txt"]
    assert all("'1' and '2' have the same weights." in path.read_text() for path in texts)

    before = study.stored()
    write_vectors(tmp_path / "2.txt", seed=3)
    # The stores of both tasks come and go for the sake of one.
    study.run("results/receipts/probe/verb_tense/mine@2/linear.json")
    left_by_a_failure = study.out / "temporary/embeddings/mine@3/fig3/verb_tense.h5"
    left_by_a_failure.parent.mkdir(parents=True)
    left_by_a_failure.touch()
    Manifest(study.out, print).add(Entry(str(left_by_a_failure.relative_to(study.out)), file_digest(left_by_a_failure)))
    study.run()
    assert study.rewritten(before) == {name for name in before if "/mine@2/" in name}
    assert not any("have the same weights" in path.read_text() for path in texts)

    before = study.stored()
    study.run("results/receipts/probe/verb_tense/mine@1/linear.json", runs=3)
    assert study.rewritten(before) == {"probes/verb_tense/mine@1/layer-0/linear/run-2.json"}
    assert not any(tmp_path.rglob("*.h5"))


def test_new_weights_in_one_checkpoint_outdate_the_jobs_of_that_member_alone(tmp_path, checkpoints):
    for step in (1, 2):
        shutil.copytree(checkpoints["step0"], tmp_path / f"checkpoint-{step}")
    definitions = {"tiny": {"kind": "transformers", "series": {"checkpoints": str(tmp_path)}}}
    config = load_config(SETTINGS | {"encoders": ["tiny"], "encoder_definitions": definitions})
    jobs = {
        "check_encoder": {},
        "embed_sentences": {"task": TASK},
        "train_probes": {"task": TASK, "classifier": "mlp1024"},
        "score_behavior": {"task": TASK},
    }

    def fingerprints():
        plan = Plan(config)
        return {
            (stage, member): job_fingerprint(plan, stage, encoder=member, **wildcards)
            for stage, wildcards in jobs.items()
            for member in ("tiny@1", "tiny@2")
        }

    before = fingerprints()
    shutil.copyfile(checkpoints["step300"] / "model.safetensors", tmp_path / "checkpoint-1/model.safetensors")
    assert {job for job, now in fingerprints().items() if now != before[job]} == {(stage, "tiny@1") for stage in jobs}


def test_weights_that_do_not_fit_are_refused_before_any_is_downloaded(tmp_path, checkpoints, monkeypatch):
    fetched, models = [], {revision: ("lab/tiny", revision) for revision in checkpoints}
    size = sum(path.stat().st_size for path in checkpoints["step0"].iterdir())
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: shutil._ntuple_diskusage(0, 0, 1.5 * size))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    with serve_with(hub_handler("lab/tiny", checkpoints, fetched)) as address:
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        with pytest.raises(InputError, match=r"The weights to download take .* `keep_weights: false`"):
            disk.check_space_for_weights(models, [], tmp_path, at_once=1)
        with pytest.raises(InputError, match="The weights in use at once take"):
            disk.check_space_for_weights(models, list(models), tmp_path, at_once=2)
        assert disk.check_space_for_weights(models, list(models), tmp_path, 1)["step8"] == pytest.approx(size, rel=0.01)
    assert fetched == []


def test_stores_that_are_not_kept_need_room_only_for_the_jobs_in_flight(tmp_path):
    sizes = dict.fromkeys("abcdef", shutil.disk_usage(tmp_path).free // 2)
    with pytest.raises(InputError, match="`keep_embeddings: false`"):
        disk.check_disk(sizes, tmp_path)
    disk.check_disk(sizes, tmp_path, at_once=2, batch_share=0.5)
    with pytest.raises(InputError, match="and the weights in use"):
        disk.check_disk(sizes, tmp_path, sizes.values(), at_once=2, batch_share=0.5)
