# In: sentences with expected words, and language models.
# Out: effects/{task}/{encoder}/, behavior.tsv, interventions.tsv, use.tsv and checks/interventions.tsv.


rule score_behavior:
    input:
        weights=weights_receipt,
        sentences=OUT / "sentences/{task}.tsv",
        clearances=lambda wildcards: clearances(wildcards.encoder, [wildcards.task]),
    output:
        receipt=OUT / "receipts/behavior/{task}/{encoder}.json",
    log:
        OUT / "logs/behavior/{task}/{encoder}.log",
    benchmark:
        OUT / "benchmarks/behavior/{task}/{encoder}.tsv"
    conda:
        str(environment_path("interventions", CUDA))
    threads: INTERVENTION_THREADS
    resources:
        gpu=encoder_gpus,
        torch_device=CONFIG.device,
    params:
        definition=encoder_settings,
        folder=lambda wildcards: str(OUT / "effects" / wildcards.task / wildcards.encoder),
        seal=sealed("score_behavior"),
    script:
        "../workflow/scripts/score_behavior.py"


rule intervene:
    """One job takes all methods and layers of a task and model, and keeps the files that are current."""
    input:
        weights=weights_receipt,
        sentences=OUT / "sentences/{task}.tsv",
        clearances=lambda wildcards: clearances(wildcards.encoder, [wildcards.task]),
    output:
        receipt=OUT / "receipts/intervene/{task}/{encoder}.json",
    log:
        OUT / "logs/intervene/{task}/{encoder}.log",
    benchmark:
        OUT / "benchmarks/intervene/{task}/{encoder}.tsv"
    conda:
        str(environment_path("interventions", CUDA))
    threads: INTERVENTION_THREADS
    resources:
        gpu=encoder_gpus,
        torch_device=CONFIG.device,
    params:
        definition=encoder_settings,
        settings=CONFIG.interventions.model_dump(),
        seed=CONFIG.seed,
        folder=lambda wildcards: str(OUT / "effects" / wildcards.task / wildcards.encoder),
        seal=sealed("intervene"),
    script:
        "../workflow/scripts/intervene.py"


rule list_behavior:
    input:
        sentences=OUT / "sentences/{task}.tsv",
        receipt=rules.score_behavior.output.receipt,
        config=RESULTS.config_file,
    output:
        table=OUT / "behavior/{task}/{encoder}.tsv",
    log:
        OUT / "logs/list_behavior/{task}/{encoder}.log",
    localrule: True
    conda:
        TABLES
    params:
        seal=sealed("list_behavior"),
    script:
        "../workflow/scripts/list_behavior.py"


rule tabulate_behavior:
    input:
        PLAN.examination_receipts("behavior"),
        sentences=PLAN.sentence_tables(PLAN.predicting_tasks),
        config=RESULTS.config_file,
    output:
        table=report(OUT / "behavior.tsv", caption="captions/behavior.rst", category="Tables"),
        by_condition=OUT / "behavior_conditions.tsv",
    log:
        OUT / "logs/behavior.log",
    localrule: True
    conda:
        TABLES
    params:
        cells=fixed(PLAN.examinations("behavior")),
        telling=PLAN.telling(PLAN.predicting_tasks),
        seal=sealed("tabulate_behavior"),
    script:
        "../workflow/scripts/tabulate_behavior.py"


rule tabulate_effects:
    input:
        PLAN.examination_receipts("intervene"),
        sentences=PLAN.sentence_tables(PLAN.intervened_tasks),
        config=RESULTS.config_file,
    output:
        table=report(OUT / "interventions.tsv", caption="captions/interventions.rst", category="Tables"),
        controls=OUT / "checks/interventions.tsv",
    log:
        OUT / "logs/interventions.log",
    localrule: True
    conda:
        TABLES
    params:
        cells=fixed(PLAN.examinations("intervene")),
        telling=PLAN.telling(PLAN.intervened_tasks),
        seal=sealed("tabulate_effects"),
    script:
        "../workflow/scripts/tabulate_effects.py"


rule judge_use:
    input:
        sentences=PLAN.sentence_tables(PLAN.intervened_tasks),
        receipts=PLAN.probe_receipts(PLAN.intervened_tasks, encoders=PLAN.language_models),
        effects=OUT / "interventions.tsv",
        controls=OUT / "checks/interventions.tsv",
    output:
        table=OUT / "use.tsv",
    log:
        OUT / "logs/use.log",
    localrule: True
    conda:
        TABLES
    params:
        telling=PLAN.telling(PLAN.intervened_tasks),
        seal=sealed("judge_use"),
    script:
        "../workflow/scripts/judge_use.py"


EXAMINED_BY = {"behavior": "behavior", "intervention": "intervene"}


rule compare_models:
    input:
        lambda wildcards: PLAN.examination_receipts(EXAMINED_BY[wildcards.compared]),
        sentences=PLAN.sentence_tables(PLAN.predicting_tasks),
        config=RESULTS.config_file,
    output:
        table=OUT / "{compared}_comparisons.tsv",
    log:
        OUT / "logs/{compared}_comparisons.log",
    wildcard_constraints:
        compared=one_of(EXAMINED_BY),
    localrule: True
    conda:
        TABLES
    params:
        cells=lambda wildcards: PLAN.examinations(EXAMINED_BY[wildcards.compared]),
        telling=PLAN.telling(PLAN.predicting_tasks),
        comparisons=lambda wildcards: PLAN.comparisons[f"{wildcards.compared}_comparisons"],
        seal=sealed("compare_models"),
    script:
        "../workflow/scripts/compare_models.py"
