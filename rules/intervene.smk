# In: sentences with expected words, minimal pairs or suites, and language models.
# Out: effects/{task}/{encoder}/, behavior.tsv, regions.tsv, interventions.tsv, use.tsv and checks/interventions.tsv.


rule score_behavior:
    """Score each of a task's answers, whole sentences or regions with one language model."""
    input:
        weights=weights_receipt,
        sentences=OUT / "sentences/{task}.tsv",
        checks=passed_checks,
    output:
        receipt=OUT / "receipts/behavior/{task}/{encoder}.json",
    log:
        OUT / "logs/behavior/{task}/{encoder}.log",
    benchmark:
        OUT / "benchmarks/behavior/{task}/{encoder}.tsv"
    conda:
        INTERVENTIONS
    threads: INTERVENTION_THREADS
    resources:
        gpu=encoder_gpus,
        torch_device=CONFIG.device,
    params:
        job=planned("score_behavior"),
    script:
        "../workflow/scripts/score_behavior.py"


rule intervene:
    """Measure the effects of all methods in all layers, for one task and language model."""
    input:
        weights=weights_receipt,
        sentences=OUT / "sentences/{task}.tsv",
        checks=passed_checks,
    output:
        receipt=OUT / "receipts/intervene/{task}/{encoder}.json",
    log:
        OUT / "logs/intervene/{task}/{encoder}.log",
    benchmark:
        OUT / "benchmarks/intervene/{task}/{encoder}.tsv"
    conda:
        INTERVENTIONS
    threads: INTERVENTION_THREADS
    resources:
        gpu=encoder_gpus,
        torch_device=CONFIG.device,
    params:
        job=planned("intervene"),
    script:
        "../workflow/scripts/intervene.py"


rule tabulate_behavior:
    """List each model's scores, and tabulate how often it is right, by task, by condition and by label."""
    input:
        *PLAN.behavior_receipts.values(),
        sentences=PLAN.sentence_tables(PLAN.predicting_tasks),
        config=CONFIG_FILE,
    output:
        *PLAN.behavior_lists.values(),
        *PLAN.region_lists.values(),
        *([PLAN.tables["regions"]] if PLAN.region_lists else []),
        table=report(OUT / "behavior.tsv", caption="captions/behavior.rst", category="Tables"),
        by_condition=OUT / "behavior_conditions.tsv",
        by_label=OUT / "behavior_labels.tsv",
    log:
        OUT / "logs/behavior.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("tabulate_results"),
    script:
        "../workflow/scripts/tabulate_results.py"


rule tabulate_effects:
    """Tabulate the mean effect of each intervention with its verdict, and the controls."""
    input:
        *(PLAN.behavior_receipts[cell] for cell in PLAN.effects_receipts),
        *PLAN.effects_receipts.values(),
        sentences=PLAN.sentence_tables(PLAN.intervened_tasks),
        config=CONFIG_FILE,
    output:
        table=report(OUT / "interventions.tsv", caption="captions/interventions.rst", category="Tables"),
        controls=OUT / "checks/interventions.tsv",
    log:
        OUT / "logs/interventions.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("tabulate_results"),
    script:
        "../workflow/scripts/tabulate_results.py"


rule judge_use:
    """Set what a probe can read beside what the model uses."""
    input:
        sentences=PLAN.sentence_tables(PLAN.intervened_tasks),
        receipts=PLAN.probe_receipts(PLAN.intervened_tasks, encoders=PLAN.language_models),
        effects=OUT / "interventions.tsv",
        config=CONFIG_FILE,
    output:
        table=OUT / "use.tsv",
    log:
        OUT / "logs/use.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("tabulate_results"),
    script:
        "../workflow/scripts/tabulate_results.py"


COMPARED = {"behavior": PLAN.behavior_receipts, "intervention": PLAN.effects_receipts}


rule compare_models:
    """Make the config's comparisons of behavior, or of effects."""
    input:
        lambda wildcards: list(COMPARED[wildcards.compared].values()),
        sentences=PLAN.sentence_tables(PLAN.predicting_tasks),
        config=CONFIG_FILE,
    output:
        table=OUT / "{compared}_comparisons.tsv",
    log:
        OUT / "logs/{compared}_comparisons.log",
    wildcard_constraints:
        compared=one_of(COMPARED),
    localrule: True
    conda:
        TABLES
    params:
        job=planned("tabulate_results"),
    script:
        "../workflow/scripts/tabulate_results.py"
