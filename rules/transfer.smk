# In: the probes' weights of one task, and the stores of others. Out: transfer.tsv and checks/transfer.tsv.


rule check_transfer:
    input:
        sentences=PLAN.sentence_tables(PLAN.transfer_tasks),
    output:
        table=PLAN.tables["transfer_sentences"],
    log:
        OUT / "logs/check_transfer.log",
    priority: 3 * EARLY
    localrule: True
    conda:
        TABLES
    params:
        routes=fixed([route._asdict() for route in PLAN.routes]),
        telling=PLAN.telling(PLAN.transfer_tasks),
        seal=sealed("check_transfer"),
    script:
        "../workflow/scripts/check_transfer.py"


rule transfer_probes:
    input:
        rules.check_transfer.output.table,
        sentences=PLAN.sentence_tables(PLAN.transfer_tasks),
        receipts=PLAN.probe_receipts(PLAN.transfer_tasks, encoders=PLAN.with_gain_baselines),
        stores=PLAN.transfer_stores,
        config=RESULTS.config_file,
    output:
        table=report(PLAN.tables["transfer"], caption="captions/transfer.rst", category="Tables"),
    log:
        OUT / "logs/transfer.log",
    conda:
        TABLES
    params:
        routes=fixed([route._asdict() for route in PLAN.routes]),
        telling=PLAN.telling(PLAN.transfer_tasks),
        real_text=PLAN.real_text,
        baselines=PLAN.gain_baselines,
        undecided=PLAN.undecided,
        seal=sealed("transfer_probes"),
    script:
        "../workflow/scripts/transfer_probes.py"
