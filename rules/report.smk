# In: run files and tables. Out: the figures, report.html, findings.json and tables/*.tex.


rule draw_figure:
    """Draw one figure, and write its data and its caption beside it."""
    input:
        drawing_inputs,
        config=CONFIG_FILE,
    output:
        **figure_files(BARS),
    log:
        OUT / "logs/draw/{drawing}.log",
    wildcard_constraints:
        # The paper's figures always match, so that one whose tasks are not selected gets a clear error.
        drawing=one_of([*PAPER_FIGURES, *(each.path for each in PLAN.drawings if each.kind != COMPARISON)]),
    localrule: True
    conda:
        TABLES
    params:
        job=planned("draw_figure"),
    script:
        "../workflow/scripts/draw_figure.py"


# This figure writes no table: comparison.tsv is its input.
use rule draw_figure as draw_comparison with:
    output:
        **figure_files(COMPARISON),
    wildcard_constraints:
        drawing=one_of(PLAN.drawings.of_kind(COMPARISON)),


rule write_report:
    """Write the report's page, its findings as JSON, and the main tables as LaTeX."""
    input:
        *PLAN.tables.values(),
        *PLAN.drawings.files,
        *PLAN.behavior_lists.values(),
        sentences=PLAN.sentence_tables(CONFIG.tasks),
        receipts=PLAN.probe_receipts(CONFIG.probed_tasks, encoders=PLAN.with_gain_baselines),
        config=CONFIG_FILE,
    output:
        page=OUT / "report.html",
        findings=OUT / "findings.json",
        latex=list(PLAN.latex_tables.values()),
    log:
        OUT / "logs/report.log",
    localrule: True
    conda:
        TABLES
    params:
        job=planned("write_report"),
    script:
        "../workflow/scripts/write_report.py"
