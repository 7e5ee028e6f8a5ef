# In: sentences and encoder definitions. Out: embeddings/{encoder}/layer-{L}/{task}.h5.


rule fetch_weights:
    input:
        RESULTS.owner_file,
    output:
        receipt=OUT / "receipts/weights/{encoder}.json",
    log:
        OUT / "logs/fetch/{encoder}.log",
    priority: 2 * EARLY
    localrule: True
    conda:
        TABLES
    threads: CORES
    params:
        definition=encoder_settings,
        local_files=lambda wildcards: PROVENANCE.weight_stamps[wildcards.encoder],
        # For the message on a failed download. Taking `output` keeps a new encoder from rerunning the others.
        selected=lambda wildcards, output: {name: PLAN.encoder_settings(name) for name in CONFIG.encoders},
        seal=sealed("fetch_weights"),
    script:
        "../workflow/scripts/fetch_weights.py"


rule check_encoder:
    input:
        weights=weights_receipt,
        forms=rules.check_lexicon.output.forms,
        datasets=PLAN.sentence_tables(PLAN.checked_tasks),
    output:
        record=OUT / "checks/lexicon/{encoder}.tsv",
        sizes=OUT / "checks/disk/{encoder}.json",
    log:
        OUT / "logs/check_encoder/{encoder}.log",
    priority: EARLY
    conda:
        encoder_environment
    threads: MODEL_THREADS
    resources:
        gpu=encoder_gpus,
        torch_device=CONFIG.device,
    params:
        definition=encoder_settings,
        layers=lambda wildcards: PLAN.stored_layers(wildcards.encoder),
        generated_words=lambda wildcards: PLAN.unchecked_words(wildcards.encoder),
        context_free=lambda wildcards: PLAN.context_free_stores(wildcards.encoder),
        seal=sealed("check_encoder"),
    script:
        "../workflow/scripts/check_encoder.py"


rule prepare:
    """The checks, and all that needs the network. Nothing is embedded without a clearance from here."""
    input:
        PLAN.transfer_checks,
        sizes=[OUT / f"checks/disk/{encoder}.json" for encoder in CONFIG.encoders],
    output:
        sizes=OUT / "checks/disk.json",
        clearances=[touch(path) for path in PROVENANCE.all_clearances if not path.exists()],
    log:
        OUT / "logs/prepare.log",
    priority: EARLY
    localrule: True
    conda:
        TABLES
    params:
        seal=sealed("check_disk"),
    script:
        "../workflow/scripts/check_disk.py"


rule embed_sentences:
    """One job serves the tasks of a figure: the model loads once for them, and a figure needs all of them."""
    input:
        weights=weights_receipt,
        sentences=lambda wildcards: PLAN.sentence_tables(PLAN.batches[wildcards.batch]),
        clearances=lambda wildcards: PROVENANCE.clearances(wildcards.encoder, PLAN.batches[wildcards.batch]),
    output:
        receipt=OUT / "receipts/embed/{encoder}/{batch}.json",
    log:
        OUT / "logs/embed/{encoder}/{batch}.log",
    benchmark:
        OUT / "benchmarks/embed/{encoder}/{batch}.tsv"
    conda:
        encoder_environment
    threads: MODEL_THREADS
    resources:
        gpu=encoder_gpus,
        torch_device=CONFIG.device,
    params:
        definition=encoder_settings,
        folder=lambda wildcards: str(OUT / "embeddings" / wildcards.encoder),
        seal=sealed("embed_sentences"),
    script:
        "../workflow/scripts/embed_sentences.py"


# For a user who names one store as the target. With `update`, a store that is current stays.
use rule embed_sentences as embed_one_store with:
    input:
        weights=weights_receipt,
        sentences=[OUT / "sentences/{task}.tsv"],
        clearances=lambda wildcards: PROVENANCE.clearances(wildcards.encoder, [wildcards.task]),
    output:
        store=update(OUT / "embeddings/{encoder}/layer-{layer}/{task}.h5"),
    log:
        OUT / "logs/embed/{encoder}/layer-{layer}/{task}.log",
    benchmark:
        OUT / "benchmarks/embed/{encoder}/layer-{layer}/{task}.tsv"
