"""What profiles/slurm asks for. The rules are read from their files, so a new one is covered as soon as it exists."""

import re

import pytest
import yaml

from neighborprobe.scheduling.code_digests import job_modules
from neighborprobe.storage.files import PACKAGE, ROOT
from study import Study

PROFILE = yaml.safe_load((ROOT / "profiles/slurm/config.yaml").read_text())
# A script that can import one of these can load a model.
LOADERS = {PACKAGE / f"encoders/{name}.py" for name in ("loading", "embed", "input_checks")}


def scripts_of_rules():
    """The script of each rule, by the rule's name. A rule that `use rule` derives has its parent's."""
    text = "\n".join(path.read_text() for path in [ROOT / "Snakefile", *sorted(ROOT.glob("rules/*.smk"))])
    scripts, parents, name = {}, {}, None
    for line in text.splitlines():
        if derived := re.match(r"\s*use rule (\w+) as (\w+)", line):
            name = derived[2]
            parents[name] = derived[1]
        elif start := re.match(r"\s*(?:rule|checkpoint) ?(\w*):", line):
            name = start[1] or "a rule that is named in a loop"
        elif script := re.search(r'/(\w+)\.py"', line):
            assert name not in scripts
            scripts[name] = script[1]
    assert len(scripts) == len(re.findall(r"^\s*script:", text, re.MULTILINE))
    return {name: scripts[parent] for name, parent in parents.items()} | scripts


def test_every_rule_that_loads_a_model_has_the_same_request():
    loading = {rule for rule, script in scripts_of_rules().items() if LOADERS & set(job_modules(script))}
    assert {"screen_candidates", "embed_one_store", "intervene", "trace_routes"} <= loading
    assert "train_probes" not in loading
    requests = {
        rule: PROFILE["set-resources"].get(rule, {}) | {"cores": PROFILE["set-threads"].get(rule), "runtime": "its own"}
        for rule in loading
    }
    assert requests == {rule: {"mem_mb": 8000, "cores": 4, "runtime": "its own"} for rule in loading}


def test_the_profile_names_no_rule_that_has_gone():
    assert {*PROFILE["set-resources"], *PROFILE["set-threads"]} <= set(scripts_of_rules())


@pytest.mark.slow
def test_one_line_of_a_copy_raises_the_request_of_every_model(tmp_path):
    profile = (ROOT / "profiles/slurm/config.yaml").read_text()
    (tmp_path / "profile").mkdir()
    (tmp_path / "profile/config.yaml").write_text(profile.replace("{mem_mb: 8000,", "{mem_mb: 64000, gpu: 4,"))
    (tmp_path / "mine.tsv").write_text("sentence\tlabel\nThe dog barks.\tone\nThe cats purr.\tmany\n")
    datasets = {"mine": {"file": "mine.tsv", "positions": {"subject": 1}}}
    study = Study(tmp_path, tasks=["mine", "use_attractor"], datasets=datasets, encoders=["gpt"], device="cuda")
    output = study.run(
        "-n", "--workflow-profile", "profile", skip_unreadable=True, interventions={"methods": ["whole"]}
    )
    jobs = {job.split(":")[0]: job.split("\n\n")[0] for job in output.split("\nrule ")[1:]}
    raised = {rule for rule, job in jobs.items() if "mem_mb=64000" in job and "gpu=4" in job}
    assert raised == {"screen_candidates", "check_encoder", "embed_sentences", "score_behavior", "intervene"}
