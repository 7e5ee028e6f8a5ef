# In: sentences and encoder definitions. Out: embeddings/{encoder}/layer-{L}/{task}.h5.


rule size_weights:
    """List the sizes of the models to download, and stop if the disk is too small for them."""
    output:
        sizes=OUT / "checks/weights.json",
    log:
        OUT / "logs/size_weights.log",
    priority: SIZES_DOWNLOADS
    localrule: True
    conda:
        TABLES
    # With every core, it runs before anything is downloaded.
    threads: CORES
    params:
        job=planned("size_weights"),
    script:
        "../workflow/scripts/size_weights.py"


rule fetch_weights:
    """Download an encoder's weights, and record which they are."""
    output:
        receipt=OUT / "receipts/weights/{encoder}.json",
    log:
        OUT / "logs/fetch/{encoder}.log",
    priority: DOWNLOADS
    localrule: True
    conda:
        TABLES
    threads: CORES
    params:
        job=planned("fetch_weights"),
    script:
        "../workflow/scripts/fetch_weights.py"


# With `keep_weights: false`. A download starts only when nothing else can, so few members are there at once.
use rule fetch_weights as fetch_temporary_weights with:
    input:
        lambda wildcards: stages.check_markers(PLAN, wildcards.encoder, CONFIG.tasks),
    output:
        folder=temp(directory(OUT / "temporary/weights/{encoder}")),
    priority: DOWNLOADS_WHEN_IDLE
    threads: 1


rule check_encoder:
    """Check that an encoder can read the study's words and sentences, and work out the size of its stores."""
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
    priority: CHECKS_ENCODERS
    conda:
        encoder_environment
    threads: MODEL_THREADS
    resources:
        gpu=encoder_gpus,
        torch_device=CONFIG.device,
    params:
        job=planned("check_encoder"),
    script:
        "../workflow/scripts/check_encoder.py"


rule prepare:
    """Do the checks and all that needs the network, and leave the check markers that long jobs wait for."""
    input:
        [PLAN.tables["transfer_sentences"]] if PLAN.transfers else [],
        sizes=[OUT / f"checks/disk/{encoder}.json" for encoder in PLAN.kept_encoders],
        weights=[rules.size_weights.output.sizes] if PLAN.hub_models else [],
    output:
        sizes=OUT / "checks/disk.json",
        check_markers=[touch(path) for path in CHECK_MARKERS if not path.exists()],
    log:
        OUT / "logs/prepare.log",
    priority: CHECKS_ENCODERS
    localrule: True
    conda:
        TABLES
    threads: CORES
    params:
        job=planned("check_disk"),
    script:
        "../workflow/scripts/check_disk.py"


rule embed_sentences:
    """Store an encoder's vectors for a batch of tasks: those of a figure, or all of a small study's."""
    input:
        weights=weights_receipt,
        sentences=batch_sentences,
        checks=passed_checks,
    output:
        receipt=OUT / "receipts/embed/{encoder}/{batch}.json",
    log:
        OUT / "logs/embed/{encoder}/{batch}.log",
    benchmark:
        OUT / "benchmarks/embed/{encoder}/{batch}.tsv"
    conda:
        encoder_environment
    threads: embedding_threads
    resources:
        gpu=encoder_gpus,
        torch_device=CONFIG.device,
    params:
        job=planned("embed_sentences"),
    script:
        "../workflow/scripts/embed_sentences.py"


# With `keep_embeddings: false`.
use rule embed_sentences as embed_temporary_stores with:
    output:
        folder=temp(directory(OUT / "temporary/embeddings/{encoder}/{batch}")),


# For a user who names one store as the target. With `update`, a store that is current stays.
use rule embed_sentences as embed_one_store with:
    input:
        weights=weights_receipt,
        sentences=[OUT / "sentences/{task}.tsv"],
        checks=passed_checks,
    output:
        store=update(OUT / "embeddings/{encoder}/layer-{layer}/{task}.h5"),
    log:
        OUT / "logs/embed/{encoder}/layer-{layer}/{task}.log",
    benchmark:
        OUT / "benchmarks/embed/{encoder}/layer-{layer}/{task}.tsv"
