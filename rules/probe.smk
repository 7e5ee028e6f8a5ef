"""In: stores. Out: probes/{task}/{encoder}/layer-{L}/{classifier}/run-{n}.json."""


def probe_inputs(wildcards):
    batch = FIGURE_OF[wildcards.task] if wildcards.encoder in ENCODERS else f"only+{wildcards.task}"
    return {
        "sentences": OUT / f"sentences/{wildcards.task}.tsv",
        "stores": embedding_receipt(wildcards.encoder, batch),
    }


# One thread a job: probes are too small to share among cores, and their numbers then never depend on --cores.
rule train_probes:
    input:
        unpack(probe_inputs),
    output:
        receipt=probe_receipt("{task}", "{encoder}", "{classifier}"),
    params:
        runs=lambda wildcards: list(range(PROBES[wildcards.classifier].runs)),
        training=lambda wildcards: PROBES[wildcards.classifier].training,
        position=lambda wildcards: PROBES[wildcards.classifier].position,
        seed=CONFIG.seed,
        folder=lambda wildcards: str(OUT / "probes" / wildcards.task / wildcards.encoder),
        code=code_digest("probing"),
        repair=repair_mark(probe_receipt),
    resources:
        gpu=int(CUDA),
        torch_device=CONFIG.device,
    log:
        OUT / "logs/probe/{task}/{encoder}/{classifier}.log",
    benchmark:
        OUT / "benchmarks/probe/{task}/{encoder}/{classifier}.tsv"
    conda:
        environment_file("probing", CUDA)
    script:
        "../workflow/scripts/train_probes.py"


# For a user who names one run file as the target.
use rule train_probes as train_one_run with:
    input:
        sentences=OUT / "sentences/{task}.tsv",
        store=OUT / "embeddings/{encoder}/layer-{layer}/{task}.h5",
        config=rules.save_config.output.config,
    output:
        run=OUT / "probes/{task}/{encoder}/layer-{layer}/{classifier}/run-{run}.json",
    params:
        runs=lambda wildcards: [int(wildcards.run)],
        repair=None,
    log:
        OUT / "logs/probe/{task}/{encoder}/layer-{layer}/{classifier}/run-{run}.log",
    benchmark:
        OUT / "benchmarks/probe/{task}/{encoder}/layer-{layer}/{classifier}/run-{run}.tsv"
