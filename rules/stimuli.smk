# In: the config, and the lexicon, a dataset's files or a treebank.
# Out: config.json, sentences/{task}.tsv and checks/matches/{task}.tsv.


rule save_config:
    """Record the whole config, with digests of the inputs and of the code."""
    output:
        config=CONFIG_FILE,
    log:
        OUT / "logs/save_config.log",
    priority: SAVES_CONFIG
    localrule: True
    conda:
        TABLES
    params:
        job=planned("save_config"),
    script:
        "../workflow/scripts/save_config.py"


rule check_lexicon:
    """Check the lexicon and the templates, and list the word forms that the tasks use."""
    input:
        PLAN.user_files(CONFIG.generated_tasks),
    output:
        forms=OUT / "checks/lexicon.tsv",
    log:
        OUT / "logs/check_lexicon.log",
    priority: CHECKS_INPUTS
    localrule: True
    conda:
        TABLES
    # With every core, it stops a run that has a mistake before anything is downloaded.
    threads: CORES
    params:
        job=planned("check_lexicon"),
    script:
        "../workflow/scripts/check_lexicon.py"


rule generate_sentences:
    """Make a task's sentence table from its templates and the lexicon."""
    input:
        lambda wildcards: PLAN.user_files([wildcards.task]),
    output:
        sentences=OUT / "sentences/{task}.tsv",
    log:
        OUT / "logs/sentences/{task}.log",
    wildcard_constraints:
        task=one_of(CONFIG.generated_tasks),
    priority: PREPARES_SENTENCES
    localrule: True
    conda:
        TABLES
    params:
        job=planned("generate_sentences"),
    script:
        "../workflow/scripts/generate_sentences.py"


if PLAN.small_tasks:

    # One job for all the tasks of a small study.
    use rule generate_sentences as generate_all_sentences with:
        input:
            PLAN.user_files(PLAN.small_tasks),
            rules.check_lexicon.output.forms,
        output:
            PLAN.sentence_tables(PLAN.small_tasks),
        log:
            OUT / f"logs/sentences/{ALL_GENERATED}.log",

    # scheduling/snakemake_internals.py reverses this order in a run that makes all of the study on one machine.
    ruleorder: generate_sentences > generate_all_sentences


rule import_dataset:
    """Make a task's sentence table from the user's files."""
    input:
        lambda wildcards: PLAN.user_files([wildcards.task]),
        unreadable=lambda wildcards: PLAN.unreadable_lists(wildcards.task),
    output:
        sentences=OUT / "sentences/{task}.tsv",
        tally=OUT / "checks/matches/{task}.tsv" if set(CONFIG.datasets) & set(PLAN.filtered_tasks) else [],
    log:
        OUT / "logs/sentences/{task}.log",
    wildcard_constraints:
        task=one_of(PLAN.tasks_of_stage("import_dataset")),
    priority: CHECKS_INPUTS
    localrule: True
    conda:
        TABLES
    params:
        job=planned("import_dataset"),
    script:
        "../workflow/scripts/import_dataset.py"


rule search_treebank:
    """Make a task's sentence table from the matches of a pattern in a treebank."""
    input:
        lambda wildcards: PLAN.user_files([wildcards.task]),
        unreadable=lambda wildcards: PLAN.unreadable_lists(wildcards.task),
    output:
        sentences=OUT / "sentences/{task}.tsv",
        tally=OUT / "checks/matches/{task}.tsv",
    log:
        OUT / "logs/sentences/{task}.log",
    wildcard_constraints:
        task=one_of(PLAN.tasks_of_stage("search_treebank")),
    priority: CHECKS_INPUTS
    localrule: True
    conda:
        TABLES
    params:
        job=planned("search_treebank"),
    script:
        "../workflow/scripts/search_treebank.py"


rule list_candidates:
    """List a task's rows before any is left out that an encoder cannot read."""
    input:
        lambda wildcards: PLAN.user_files([wildcards.task]),
    output:
        candidates=OUT / "checks/candidates/{task}.tsv",
    log:
        OUT / "logs/candidates/{task}.log",
    wildcard_constraints:
        task=one_of(PLAN.filtered_tasks),
    priority: CHECKS_INPUTS
    localrule: True
    conda:
        TABLES
    params:
        job=planned("list_candidates"),
    script:
        "../workflow/scripts/list_candidates.py"


rule screen_candidates:
    """Find those of a task's rows and words that one encoder cannot read."""
    input:
        weights=weights_receipt,
        candidates=rules.list_candidates.output.candidates,
    output:
        rows=OUT / "checks/unreadable/{task}/{encoder}.json",
    log:
        OUT / "logs/screen/{task}/{encoder}.log",
    priority: CHECKS_ENCODERS
    conda:
        encoder_environment
    threads: MODEL_THREADS
    resources:
        gpu=encoder_gpus,
        torch_device=CONFIG.device,
    params:
        job=planned("screen_candidates"),
    script:
        "../workflow/scripts/screen_candidates.py"
