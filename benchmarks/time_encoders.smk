# In: the plan that real_size.py writes. Out: each encoder's speed and memory, measured in its own environment.

from neighborprobe.registry import ENCODER_KINDS
from neighborprobe.scheduling.machine import environment_path


def definition(wildcards):
    return config["encoders"][wildcards.encoder]


rule all:
    input:
        expand(config["folder"] + "/{encoder}.json", encoder=config["encoders"]),


rule time_encoder:
    input:
        **config["tables"],
    output:
        config["folder"] + "/{encoder}.json",
    conda:
        lambda wildcards: str(environment_path(ENCODER_KINDS[definition(wildcards)["kind"]].environment))
    params:
        definition=definition,
        sentences=lambda wildcards: config["counts"][wildcards.encoder],
    script:
        "time_encoder.py"
