# In: the probes' weights of one task, and the stores of others. Out: transfer.tsv and checks/transfer.tsv.


rule check_transfer:
    """Count the test sentences that each transfer keeps, and refuse one that cannot work."""
    input:
        sentences=PLAN.sentence_tables(PLAN.transfer_tasks),
        config=CONFIG_FILE,
    output:
        table=PLAN.tables["transfer_sentences"],
    log:
        OUT / "logs/check_transfer.log",
    priority: CHECKS_INPUTS
    localrule: True
    conda:
        TABLES
    params:
        job=planned("check_transfer"),
    script:
        "../workflow/scripts/check_transfer.py"


rule transfer_probes:
    """Score the probes of one task on the test sentences of others."""
    input:
        rules.check_transfer.output.table,
        sentences=PLAN.sentence_tables(PLAN.transfer_tasks),
        receipts=PLAN.probe_receipts(PLAN.transfer_tasks, encoders=PLAN.with_gain_baselines),
        stores=lambda wildcards: PLAN.transfer_stores,
        config=CONFIG_FILE,
    output:
        table=report(PLAN.tables["transfer"], caption="captions/transfer.rst", category="Tables"),
    log:
        OUT / "logs/transfer.log",
    conda:
        TABLES
    params:
        job=planned("transfer_probes"),
    script:
        "../workflow/scripts/transfer_probes.py"
