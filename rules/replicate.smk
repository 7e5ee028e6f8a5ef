# In: the authors' release. Out: comparison.tsv, ablation.tsv and claims.tsv.


if release.fetched_files(CONFIG.release, CONFIG.outdir):

    rule fetch_release:
        """Download the authors' sentences and result tables."""
        output:
            release.fetched_files(CONFIG.release, CONFIG.outdir),
        log:
            OUT / "logs/fetch_release.log",
        priority: CHECKS_INPUTS
        localrule: True
        conda:
            TABLES
        params:
            job=planned("fetch_release"),
        script:
            "../workflow/scripts/fetch_release.py"


checkpoint compare_protocols:
    """Set the published accuracies beside ours, and name the cells in which the protocols differ most."""
    input:
        receipts=protocols.receipts_of(protocols.comparison_plan(PLAN)),
        published=usable_as_inputs(protocols.published_tables(CONFIG)),
        sentences=PLAN.sentence_tables(CONFIG.tasks),
        audit=PLAN.tables["audit"],
        config=CONFIG_FILE,
    output:
        table=OUT / "comparison.tsv",
        most_changed_cells=OUT / "checks/moving_most.json",
    log:
        OUT / "logs/comparison.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("compare_protocols"),
    script:
        "../workflow/scripts/compare_protocols.py"


rule ablate_settings:
    """Tabulate what each of the authors' settings changes in those cells."""
    input:
        ablation_receipts,
        most_changed_cells=OUT / "checks/moving_most.json",
        config=CONFIG_FILE,
    output:
        table=OUT / "ablation.tsv",
    log:
        OUT / "logs/ablation.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("ablate_settings"),
    script:
        "../workflow/scripts/ablate_settings.py"


rule judge_claims:
    """Say which of the paper's claims hold, on its numbers and on ours."""
    input:
        published=usable_as_inputs(protocols.published_tables(CONFIG)),
        corrected=PLAN.tables["summary"],
        config=CONFIG_FILE,
    output:
        table=OUT / "claims.tsv",
    log:
        OUT / "logs/claims.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("judge_claims"),
    script:
        "../workflow/scripts/judge_claims.py"
