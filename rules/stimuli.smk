"""In: the lexicon, or a dataset's files. Out: sentences/{task}.tsv."""

RECIPES = {task: CONFIG.recipe(task).model_dump() for task in CONFIG.generated_tasks}


rule check_lexicon:
    input:
        RESULTS.owner_file,
        sorted({path for task in RECIPES for path in TASK_FILES[task]}),
    output:
        forms=OUT / "checks/lexicon.tsv",
    params:
        lexicon=CONFIG.lexicon,
        recipes=list(RECIPES.values()),
        inputs=sorted({INPUT_DIGESTS[str(path)] for task in RECIPES for path in TASK_FILES[task]}),
        code=code_digest("generation"),
    log:
        OUT / "logs/check_lexicon.log",
    priority: 3 * EARLY
    threads: CORES
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/check_lexicon.py"


rule generate_sentences:
    input:
        RESULTS.owner_file,
        lambda wildcards: TASK_FILES[wildcards.task],
    output:
        sentences=OUT / "sentences/{task}.tsv",
    wildcard_constraints:
        task=one_of(RECIPES),
    params:
        lexicon=CONFIG.lexicon,
        recipe=lambda wildcards: RECIPES[wildcards.task],
        inputs=input_digests,
        code=code_digest("generation"),
    log:
        OUT / "logs/sentences/{task}.log",
    priority: 1
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/generate_sentences.py"


rule import_dataset:
    input:
        RESULTS.owner_file,
        lambda wildcards: TASK_FILES[wildcards.task],
    output:
        sentences=OUT / "sentences/{task}.tsv",
    wildcard_constraints:
        task=one_of(task for task in CONFIG.tasks if task not in RECIPES),
    params:
        dataset=lambda wildcards: CONFIG.datasets[wildcards.task].source,
        inputs=input_digests,
        seed=CONFIG.seed,
        code=code_digest("datasets"),
    log:
        OUT / "logs/sentences/{task}.log",
    priority: EARLY
    threads: CORES
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/import_dataset.py"
