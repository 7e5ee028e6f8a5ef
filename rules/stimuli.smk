# In: the lexicon, a dataset's files or a treebank. Out: sentences/{task}.tsv and checks/matches/{task}.tsv.


rule check_lexicon:
    """This takes every core, so that a mistake stops the run before anything is downloaded."""
    input:
        RESULTS.owner_file,
        PLAN.user_files(PLAN.recipes),
    output:
        forms=OUT / "checks/lexicon.tsv",
    log:
        OUT / "logs/check_lexicon.log",
    priority: 3 * EARLY
    localrule: True
    conda:
        TABLES
    threads: CORES
    params:
        lexicon=fixed(CONFIG.lexicon),
        recipes=fixed(list(PLAN.recipes.values())),
        seal=sealed("check_lexicon"),
    script:
        "../workflow/scripts/check_lexicon.py"


rule generate_sentences:
    input:
        RESULTS.owner_file,
        lambda wildcards: PLAN.user_files([wildcards.task]),
    output:
        sentences=OUT / "sentences/{task}.tsv",
    log:
        OUT / "logs/sentences/{task}.log",
    wildcard_constraints:
        task=one_of(PLAN.recipes),
    priority: 1
    localrule: True
    conda:
        TABLES
    params:
        lexicon=fixed(CONFIG.lexicon),
        recipe=lambda wildcards: PLAN.recipes[wildcards.task],
        seal=sealed("generate_sentences"),
    script:
        "../workflow/scripts/generate_sentences.py"


rule import_dataset:
    input:
        RESULTS.owner_file,
        lambda wildcards: PLAN.user_files([wildcards.task]),
        unreadable=lambda wildcards: PLAN.unreadable_lists(wildcards.task),
    output:
        sentences=OUT / "sentences/{task}.tsv",
        tally=OUT / "checks/matches/{task}.tsv" if set(PLAN.datasets) & set(PLAN.counted_tasks) else [],
    log:
        OUT / "logs/sentences/{task}.log",
    wildcard_constraints:
        task=one_of(PLAN.datasets),
    priority: 3 * EARLY
    localrule: True
    conda:
        TABLES
    params:
        dataset=lambda wildcards: CONFIG.datasets[wildcards.task].source,
        seed=CONFIG.seed,
        seal=sealed("import_dataset"),
    script:
        "../workflow/scripts/import_dataset.py"


rule search_treebank:
    input:
        RESULTS.owner_file,
        lambda wildcards: PLAN.user_files([wildcards.task]),
        unreadable=lambda wildcards: PLAN.unreadable_lists(wildcards.task),
    output:
        sentences=OUT / "sentences/{task}.tsv",
        tally=OUT / "checks/matches/{task}.tsv",
    log:
        OUT / "logs/sentences/{task}.log",
    wildcard_constraints:
        task=one_of(PLAN.treebanks),
    priority: 3 * EARLY
    localrule: True
    conda:
        TABLES
    params:
        treebank=lambda wildcards: CONFIG.treebanks[wildcards.task].source,
        seed=CONFIG.seed,
        seal=sealed("search_treebank"),
    script:
        "../workflow/scripts/search_treebank.py"


rule list_candidates:
    """A task's rows before anything is left out that an encoder cannot read."""
    input:
        RESULTS.owner_file,
        lambda wildcards: PLAN.user_files([wildcards.task]),
    output:
        candidates=OUT / "checks/candidates/{task}.tsv",
    log:
        OUT / "logs/candidates/{task}.log",
    wildcard_constraints:
        task=one_of(PLAN.counted_tasks),
    priority: 3 * EARLY
    localrule: True
    conda:
        TABLES
    params:
        is_treebank=lambda wildcards: wildcards.task in CONFIG.treebanks,
        source=lambda wildcards: (CONFIG.datasets | CONFIG.treebanks)[wildcards.task].source,
        seed=CONFIG.seed,
        seal=sealed("list_candidates"),
    script:
        "../workflow/scripts/list_candidates.py"


rule screen_candidates:
    input:
        weights=weights_receipt,
        candidates=rules.list_candidates.output.candidates,
    output:
        rows=OUT / "checks/unreadable/{task}/{encoder}.json",
    log:
        OUT / "logs/screen/{task}/{encoder}.log",
    priority: EARLY
    conda:
        encoder_environment
    threads: MODEL_THREADS
    resources:
        gpu=encoder_gpus,
        torch_device=CONFIG.device,
    params:
        definition=encoder_settings,
        skip_unreadable=CONFIG.skip_unreadable,
        seal=sealed("screen_candidates"),
    script:
        "../workflow/scripts/screen_candidates.py"
