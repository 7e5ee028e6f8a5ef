"""What profiles/slurm asks for. The rules are read from their files, so a new one is covered as soon as it exists."""

import re

import yaml

from neighborprobe.formats.places import PACKAGE, ROOT
from neighborprobe.scheduling.fingerprints import job_modules

PROFILE = yaml.safe_load((ROOT / "profiles/slurm/config.yaml").read_text())
# A script that can import one of these can load a model.
LOADERS = {PACKAGE / "encoders/opening.py", PACKAGE / "encoders/pretrained.py"}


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
    assert {"screen_candidates", "embed_one_store", "intervene"} <= loading and "train_probes" not in loading
    requests = {
        rule: PROFILE["set-resources"].get(rule, {}) | {"cores": PROFILE["set-threads"].get(rule), "runtime": "its own"}
        for rule in loading
    }
    assert requests == dict.fromkeys(loading, {"mem_mb": 8000, "cores": 4, "runtime": "its own"})


def test_the_profile_names_no_rule_that_has_gone():
    assert {*PROFILE["set-resources"], *PROFILE["set-threads"]} <= set(scripts_of_rules())
