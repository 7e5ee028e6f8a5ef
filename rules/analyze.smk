# In: sentences, stores and run files. Out: summary.tsv, checks/*.tsv and the tables of the `analysis` section.


rule audit_sentences:
    """Look for flaws in a batch of tasks, such as other words that reveal the label."""
    input:
        sentences=batch_sentences,
        pieces=[OUT / f"checks/lexicon/{encoder}.tsv" for encoder in CONFIG.encoders],
        config=CONFIG_FILE,
    output:
        audit=OUT / "checks/audit/{batch}.tsv",
    log:
        OUT / "logs/audit/{batch}.log",
    priority: PREPARES_SENTENCES
    localrule: True
    conda:
        TABLES
    params:
        job=planned("audit_sentences"),
    script:
        "../workflow/scripts/audit_sentences.py"


rule check_controls:
    """Check that probes are at chance wherever they cannot see the target."""
    input:
        sentences=batch_sentences,
        receipts=lambda wildcards: PLAN.probe_receipts(PLAN.batches[wildcards.batch], [wildcards.classifier]),
        config=CONFIG_FILE,
    output:
        controls=OUT / "checks/controls/{batch}/{classifier}.tsv",
    log:
        OUT / "logs/controls/{batch}/{classifier}.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("check_controls"),
    script:
        "../workflow/scripts/check_controls.py"


rule gather_checks:
    """Join the parts of one check into its table."""
    input:
        lambda wildcards: PLAN.check_parts(wildcards.check),
    output:
        table=report(OUT / "checks/{check}.tsv", caption="captions/checks.rst", category="Tables"),
    log:
        OUT / "logs/{check}.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("gather_checks"),
    script:
        "../workflow/scripts/gather_checks.py"


rule summarize_runs:
    """Tabulate the accuracy of every probe, with its intervals."""
    input:
        sentences=PLAN.sentence_tables(CONFIG.probed_tasks),
        receipts=PLAN.probe_receipts(CONFIG.probed_tasks, encoders=PLAN.with_gain_baselines),
        checks=[OUT / "checks/controls.tsv", OUT / "checks/audit.tsv"],
        config=CONFIG_FILE,
    output:
        summary=report(OUT / "summary.tsv", caption="captions/summary.rst", category="Tables"),
    log:
        OUT / "logs/summary.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("tabulate_results"),
    script:
        "../workflow/scripts/tabulate_results.py"


rule analyze_predictions:
    """Make one table of the `analysis` section from the probes' saved predictions."""
    input:
        sentences=PLAN.sentence_tables(CONFIG.probed_tasks),
        receipts=lambda wildcards: PLAN.probe_receipts(CONFIG.probed_tasks, encoders=PLAN.analyses[wildcards.analysis]),
        config=CONFIG_FILE,
    output:
        table=OUT / "{analysis}.tsv",
    log:
        OUT / "logs/{analysis}.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("tabulate_results"),
    script:
        "../workflow/scripts/tabulate_results.py"


rule take_measure:
    """Take one measure, such as selectivity, for a task, an encoder and a classifier."""
    input:
        sentences=OUT / "sentences/{task}.tsv",
        stores=embedding_receipt,
        weights=lambda wildcards: PLAN.weights_if_no_stores(wildcards.encoder),
    output:
        receipt=OUT / "receipts/{measure}/{task}/{encoder}/{classifier}.json",
    log:
        OUT / "logs/{measure}/{task}/{encoder}/{classifier}.log",
    priority: USES_STORES
    conda:
        TORCH
    resources:
        gpu=int(CUDA),
        torch_device=CONFIG.device,
    params:
        job=planned("take_measure"),
    script:
        "../workflow/scripts/take_measure.py"


rule tabulate_measure:
    """Join the results of one measure into its table."""
    input:
        receipts=lambda wildcards: PLAN.probe_receipts(CONFIG.probed_tasks, measure=wildcards.measure),
        config=CONFIG_FILE,
    output:
        table=OUT / "{measure}.tsv",
    log:
        OUT / "logs/{measure}.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("tabulate_results"),
    script:
        "../workflow/scripts/tabulate_results.py"
