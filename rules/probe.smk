# In: stores. Out: probes/{task}/{encoder}/layer-{L}/{classifier}/run-{n}.json.


rule train_probes:
    """One thread a layer: probes are too small to share among cores, and their numbers then never depend on --cores."""
    input:
        sentences=OUT / "sentences/{task}.tsv",
        stores=embedding_receipt,
        weights=lambda wildcards: PLAN.lasting_weights(wildcards.encoder),
    output:
        receipt=OUT / "receipts/probe/{task}/{encoder}/{classifier}.json",
    log:
        OUT / "logs/probe/{task}/{encoder}/{classifier}.log",
    benchmark:
        OUT / "benchmarks/probe/{task}/{encoder}/{classifier}.tsv"
    priority: USES_STORES
    conda:
        TORCH
    threads: lambda wildcards: PLAN.probe_threads(wildcards.encoder, 1 if CUDA else CORES)
    resources:
        gpu=int(CUDA),
        torch_device=CONFIG.device,
    params:
        probe=lambda wildcards: PLAN.probes[wildcards.classifier]._asdict(),
        kept_positions=lambda wildcards: PLAN.kept_positions(wildcards.task, wildcards.encoder, wildcards.classifier),
        seed=CONFIG.seed,
        folder=lambda wildcards: str(OUT / "probes" / wildcards.task / wildcards.encoder),
        seal=sealed("train_probes"),
    script:
        "../workflow/scripts/train_probes.py"


# For a user who names one run file as the target.
use rule train_probes as train_one_run with:
    input:
        sentences=OUT / "sentences/{task}.tsv",
        store=OUT / "embeddings/{encoder}/layer-{layer}/{task}.h5",
        config=RESULTS.config_file,
    output:
        run=update(OUT / "probes/{task}/{encoder}/layer-{layer}/{classifier}/run-{run}.json"),
    log:
        OUT / "logs/probe/{task}/{encoder}/layer-{layer}/{classifier}/run-{run}.log",
    benchmark:
        OUT / "benchmarks/probe/{task}/{encoder}/layer-{layer}/{classifier}/run-{run}.tsv"
