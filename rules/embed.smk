"""In: sentences and encoder definitions. Out: embeddings/{encoder}/layer-{L}/{task}.h5."""

# Two jobs at once keep the cores busy while one of them loads its model.
EMBEDDING_THREADS = max(1, CORES // min(2, len(CONFIG.figures) * len(ENCODERS)))


def definition(wildcards):
    return DEFINITIONS[wildcards.encoder]


def encoder_settings(wildcards):
    return definition(wildcards).model_dump(exclude={"title"})


def encoder_code(wildcards):
    return code_digest(definition(wildcards).kind)


def encoder_environment(wildcards):
    return environment_file(definition(wildcards).kind, CUDA)


def base_encoder(name):
    """A baseline or variant, such as bert+random, uses the files and the checks of its encoder."""
    return name if name in CONFIG.encoders else base_encoder(name.rpartition("+")[0])


def weights_of(wildcards):
    return weights_receipt(base_encoder(wildcards.encoder))


def store_folder(wildcards):
    return str(OUT / "embeddings" / wildcards.encoder)


def gpus_for_embedding(wildcards):
    return int(CUDA and definition(wildcards).kind in ("transformers", "elmo"))


rule fetch_weights:
    input:
        RESULTS.owner_file,
    output:
        receipt=weights_receipt("{encoder}"),
    params:
        definition=encoder_settings,
        local_files=lambda wildcards: WEIGHT_STAMPS[wildcards.encoder],
        # A store that is named as a target has no other record of the code that made it.
        code=encoder_code,
        repair=repair_mark(weights_receipt),
    resources:
        # Only for the message on a failed download. As a param, a new encoder would rerun every other.
        selected_encoders=",".join(CONFIG.encoders),
    log:
        OUT / "logs/fetch/{encoder}.log",
    priority: 2 * EARLY
    threads: CORES
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/fetch_weights.py"


rule check_encoder:
    input:
        weights=weights_of,
        forms=rules.check_lexicon.output.forms,
        datasets=sentence_tables(task for task in CONFIG.tasks if task in CONFIG.datasets),
    output:
        record=OUT / "checks/lexicon/{encoder}.tsv",
        sizes=OUT / "checks/disk/{encoder}.json",
    params:
        definition=encoder_settings,
        layers=lambda wildcards: {
            name: each.layers for name, each in ENCODERS.items() if base_encoder(name) == wildcards.encoder
        },
        generated_words=sum(len(CONFIG.positions(task)) for task in RECIPES)
        * (CONFIG.sentences.train + CONFIG.sentences.test),
        code=encoder_code,
    log:
        OUT / "logs/check_encoder/{encoder}.log",
    priority: EARLY
    threads: CORES
    localrule: True
    conda:
        encoder_environment
    script:
        "../workflow/scripts/check_encoder.py"


# The checks, and all that needs the network.
rule prepare:
    input:
        [OUT / f"checks/disk/{encoder}.json" for encoder in CONFIG.encoders],
    output:
        sizes=OUT / "checks/disk.json",
    params:
        outdir=lambda wildcards: str(OUT),
    log:
        OUT / "logs/prepare.log",
    priority: EARLY
    threads: CORES
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/check_disk.py"


# One job serves the tasks of a figure: the model loads once for them, and a figure needs all of them.
rule embed_sentences:
    input:
        weights=weights_of,
        sentences=lambda wildcards: sentence_tables(BATCHES[wildcards.batch]),
    output:
        receipt=embedding_receipt("{encoder}", "{batch}"),
    params:
        definition=encoder_settings,
        folder=store_folder,
        code=encoder_code,
        repair=repair_mark(embedding_receipt),
    threads: EMBEDDING_THREADS
    resources:
        gpu=gpus_for_embedding,
        torch_device=CONFIG.device,
    log:
        OUT / "logs/embed/{encoder}/{batch}.log",
    benchmark:
        OUT / "benchmarks/embed/{encoder}/{batch}.tsv"
    conda:
        encoder_environment
    script:
        "../workflow/scripts/embed_sentences.py"


# For a user who names one store as the target.
use rule embed_sentences as embed_one_store with:
    input:
        weights=weights_of,
        sentences=sentence_tables(["{task}"]),
    output:
        store=OUT / "embeddings/{encoder}/layer-{layer}/{task}.h5",
    params:
        repair=None,
    log:
        OUT / "logs/embed/{encoder}/layer-{layer}/{task}.log",
    benchmark:
        OUT / "benchmarks/embed/{encoder}/layer-{layer}/{task}.tsv"
