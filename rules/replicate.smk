# In: the authors' release. Out: comparison.tsv, ablation.tsv and claims.tsv.


if fetched_files(CONFIG):

    rule fetch_release:
        output:
            fetched_files(CONFIG),
        log:
            OUT / "logs/fetch_release.log",
        priority: 3 * EARLY
        localrule: True
        conda:
            TABLES
        params:
            address=fixed(CONFIG.release),
            folder=fixed(str(release_folder(CONFIG.release, CONFIG.outdir))),
            seal=sealed("fetch_release"),
        script:
            "../workflow/scripts/fetch_release.py"


checkpoint compare_protocols:
    input:
        receipts=protocols.receipts_of(protocols.comparison_plan(PLAN)),
        published=PLAN.declarable(protocols.published_tables(PLAN)),
        sentences=PLAN.sentence_tables(CONFIG.tasks),
        audit=PLAN.tables["audit"],
        config=RESULTS.config_file,
    output:
        table=OUT / "comparison.tsv",
        moving_most=OUT / "checks/moving_most.json",
    log:
        OUT / "logs/comparison.log",
    localrule: True
    conda:
        TABLES
    params:
        plan=fixed(protocols.comparison_plan(PLAN)),
        published=fixed(list(map(str, protocols.published_tables(PLAN)))),
        classifier=CONFIG.main_classifier,
        ablated_cells=CONFIG.replication.ablated_cells,
        telling=PLAN.telling(CONFIG.tasks),
        word_intervals=CONFIG.analysis.word_intervals,
        seal=sealed("compare_protocols"),
    script:
        "../workflow/scripts/compare_protocols.py"


rule ablate_settings:
    input:
        lambda wildcards: protocols.receipts_of(ablation_plan(wildcards)),
        config=RESULTS.config_file,
    output:
        table=OUT / "ablation.tsv",
    log:
        OUT / "logs/ablation.log",
    localrule: True
    conda:
        TABLES
    params:
        # Taking `input` makes Snakemake wait with this until the checkpoint has run.
        plan=lambda wildcards, input: ablation_plan(wildcards),
        seal=sealed("ablate_settings"),
    script:
        "../workflow/scripts/ablate_settings.py"


rule judge_claims:
    input:
        published=PLAN.declarable(protocols.published_tables(PLAN)),
        corrected=PLAN.tables["summary"],
        config=RESULTS.config_file,
    output:
        table=OUT / "claims.tsv",
    log:
        OUT / "logs/claims.log",
    localrule: True
    conda:
        TABLES
    params:
        published=fixed(list(map(str, protocols.published_tables(PLAN)))),
        own=fixed(CONFIG.replication.own_summaries),
        seal=sealed("judge_claims"),
    script:
        "../workflow/scripts/judge_claims.py"
