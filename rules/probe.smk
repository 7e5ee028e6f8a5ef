# In: stores. Out: probes/{task}/{encoder}/layer-{L}/{classifier}/run-{n}.json.


rule train_probes:
    """Train the probes of one task, encoder and classifier, at every layer and position."""
    input:
        sentences=[OUT / "sentences/{task}.tsv"],
        stores=lambda wildcards: [embedding_receipt(wildcards)],
        weights=lambda wildcards: PLAN.weights_if_no_stores(wildcards.encoder),
    output:
        receipts=[OUT / "receipts/probe/{task}/{encoder}/{classifier}.json"],
    log:
        OUT / "logs/probe/{task}/{encoder}/{classifier}.log",
    benchmark:
        OUT / "benchmarks/probe/{task}/{encoder}/{classifier}.tsv"
    priority: USES_STORES
    conda:
        TORCH
    # One thread a layer: probes are too small to share among cores, and their numbers then never depend on --cores.
    threads: lambda wildcards: PLAN.probe_threads(wildcards.encoder, 1 if CUDA else CORES)
    resources:
        gpu=int(CUDA),
        torch_device=CONFIG.device,
    params:
        job=planned("train_probes"),
    script:
        "../workflow/scripts/train_probes.py"


if PLAN.small_tasks:

    # One job for all the tasks of a small study.
    use rule train_probes as train_all_probes with:
        input:
            sentences=PLAN.sentence_tables(PLAN.small_tasks),
            stores=[OUT / f"receipts/embed/{{encoder}}/{ALL_GENERATED}.json"],
        output:
            receipts=PLAN.probe_receipts(PLAN.small_tasks, ["{classifier}"], ["{encoder}"]),
        log:
            OUT / f"logs/probe/{ALL_GENERATED}/{{encoder}}/{{classifier}}.log",
        benchmark:
            OUT / f"benchmarks/probe/{ALL_GENERATED}/{{encoder}}/{{classifier}}.tsv"
        wildcard_constraints:
            encoder=one_of(name for name in PLAN.encoders if name not in PLAN.gain_only_baselines),
        threads: 1 if CUDA else CORES

    # scheduling/snakemake_internals.py reverses this order in a run that makes all of the study on one machine.
    ruleorder: train_probes > train_all_probes


# For a user who names one run file as the target.
use rule train_probes as train_one_run with:
    input:
        sentences=[OUT / "sentences/{task}.tsv"],
        store=OUT / "embeddings/{encoder}/layer-{layer}/{task}.h5",
    output:
        run=update(OUT / "probes/{task}/{encoder}/layer-{layer}/{classifier}/run-{run}.json"),
    log:
        OUT / "logs/probe/{task}/{encoder}/layer-{layer}/{classifier}/run-{run}.log",
    benchmark:
        OUT / "benchmarks/probe/{task}/{encoder}/layer-{layer}/{classifier}/run-{run}.tsv"
