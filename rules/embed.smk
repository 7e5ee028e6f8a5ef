# In: sentences and encoder definitions. Out: embeddings/{encoder}/layer-{L}/{task}.h5.


rule size_weights:
    """This takes every core, so that a disk that is too small stops the run before anything is downloaded."""
    input:
        RESULTS.owner_file,
    output:
        sizes=OUT / "checks/weights.json",
    log:
        OUT / "logs/size_weights.log",
    priority: 3 * EARLY - 1
    localrule: True
    conda:
        TABLES
    threads: CORES
    params:
        models=fixed(PLAN.hub_models),
        dropped=PLAN.passing_encoders,
        seal=sealed("size_weights"),
    script:
        "../workflow/scripts/size_weights.py"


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
        selected=lambda wildcards, output: {name: PLAN.encoder_settings(name) for name in PREPARED},
        seal=sealed("fetch_weights"),
    script:
        "../workflow/scripts/fetch_weights.py"


# With `keep_weights: false`. A download starts only when nothing else can, so few members are there at once.
use rule fetch_weights as fetch_passing_weights with:
    input:
        RESULTS.owner_file,
        lambda wildcards: PROVENANCE.clearances(wildcards.encoder, CONFIG.tasks),
    output:
        folder=temp(directory(OUT / "temporary/weights/{encoder}")),
    priority: -1
    threads: 1


rule check_encoder:
    input:
        weights=weights_receipt,
        forms=rules.check_lexicon.output.forms,
        datasets=PLAN.sentence_tables(PLAN.checked_tasks),
    output:
        record=OUT / "checks/lexicon/{encoder}.tsv",
        sizes=OUT / "checks/disk/{encoder}.json",
        member=OUT / "checks/members/{encoder}.tsv",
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
        is_examined=lambda wildcards: bool(PLAN.predicting_tasks) and wildcards.encoder in PLAN.language_models,
        is_in_series=lambda wildcards: wildcards.encoder in PLAN.series_members,
        # Taking `output` keeps it from rerunning the job.
        batch_share=lambda wildcards, output: PLAN.batch_share,
        seal=sealed("check_encoder"),
    script:
        "../workflow/scripts/check_encoder.py"


rule prepare:
    """The checks, and all that needs the network. Nothing is embedded without a clearance from here."""
    input:
        PLAN.transfer_checks,
        sizes=[OUT / f"checks/disk/{encoder}.json" for encoder in PREPARED],
        weights=[rules.size_weights.output.sizes] if PLAN.hub_models else [],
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
        at_once=lambda wildcards, output: CORES,
        batch_share=PLAN.batch_share,
        seal=sealed("check_disk"),
    script:
        "../workflow/scripts/check_disk.py"


rule embed_sentences:
    """One job serves the tasks of a figure: the model loads once for them, and a figure needs all of them."""
    input:
        weights=weights_receipt,
        sentences=lambda wildcards: PLAN.sentence_tables(PLAN.batches[wildcards.batch]),
        clearances=lambda wildcards: clearances(wildcards.encoder, PLAN.batches[wildcards.batch]),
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


# With `keep_embeddings: false`.
use rule embed_sentences as embed_passing_stores with:
    output:
        folder=temp(directory(OUT / "temporary/embeddings/{encoder}/{batch}")),


# For a user who names one store as the target. With `update`, a store that is current stays.
use rule embed_sentences as embed_one_store with:
    input:
        weights=weights_receipt,
        sentences=[OUT / "sentences/{task}.tsv"],
        clearances=lambda wildcards: clearances(wildcards.encoder, [wildcards.task]),
    output:
        store=update(OUT / "embeddings/{encoder}/layer-{layer}/{task}.h5"),
    log:
        OUT / "logs/embed/{encoder}/layer-{layer}/{task}.log",
    benchmark:
        OUT / "benchmarks/embed/{encoder}/layer-{layer}/{task}.tsv"
