# In: sentences in matched pairs, and transformers.
# Out: routes/{task}/{encoder}/, routes.tsv, circuits.tsv and checks/routes.tsv.


rule trace_routes:
    """Measure the effects of messages, circuits and heads on all that is read, for one task and model."""
    input:
        weights=weights_receipt,
        sentences=OUT / "sentences/{task}.tsv",
        checks=passed_checks,
    output:
        receipt=OUT / "receipts/routes/{task}/{encoder}.json",
    log:
        OUT / "logs/routes/{task}/{encoder}.log",
    benchmark:
        OUT / "benchmarks/routes/{task}/{encoder}.tsv"
    conda:
        INTERVENTIONS
    threads: ROUTE_THREADS
    resources:
        gpu=encoder_gpus,
        torch_device=CONFIG.device,
    params:
        job=planned("trace_routes"),
    script:
        "../workflow/scripts/trace_routes.py"


rule tabulate_routes:
    """Tabulate the mean effect of each message, head and circuit, and the controls."""
    input:
        *PLAN.route_receipts.values(),
        sentences=PLAN.sentence_tables(PLAN.route_reads),
        config=CONFIG_FILE,
    output:
        routes=report(OUT / "routes.tsv", caption="captions/routes.rst", category="Tables"),
        circuits=OUT / "circuits.tsv",
        controls=OUT / "checks/routes.tsv",
    log:
        OUT / "logs/routes.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("tabulate_results"),
    script:
        "../workflow/scripts/tabulate_results.py"
