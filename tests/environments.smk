# Names each CPU environment of the workflow, so that ./test can build all before two test files run at once.

import sys
from pathlib import Path

sys.path.insert(0, str(Path(workflow.basedir).parent / "workflow/scripts"))

from neighborprobe.scheduling.machine import conda_platform, environment_path
from neighborprobe.scheduling.snakemake_internals import take_turns_building
from neighborprobe.storage.files import ROOT

NAMES = {path.stem.partition("-")[0] for path in ROOT.glob("envs/*.yaml")} - {"test", "benchmarks"}
if conda_platform() == "osx-arm64":
    NAMES.remove("elmo")
take_turns_building()


rule all:
    input:
        expand("{name}.never-made", name=NAMES),


rule use_environment:
    output:
        "{name}.never-made",
    conda:
        lambda wildcards: str(environment_path(wildcards.name))
    shell:
        "false"
