# In: run files and tables. Out: the figures, report.html and findings.json.


for kind, figure in FIGURE_KINDS.items():

    rule:
        name:
            figure.rule or f"draw_{kind}"
        input:
            drawing_inputs,
            config=RESULTS.config_file,
        output:
            **{name: file for name, file in DRAWINGS.outputs(kind).items() if name != "png"},
            png=report(OUT / "{drawing}.png", caption="captions/figure.rst", category="Figures", subcategory=kind),
        log:
            OUT / "logs/draw/{drawing}.log",
        wildcard_constraints:
            drawing=one_of([*DRAWINGS.of_kind(kind), *(PAPER_FIGURES if kind == BARS else ())]),
        localrule: True
        conda:
            TABLES
        params:
            kind=kind,
            subject=lambda wildcards: DRAWINGS.subject(wildcards.drawing),
            caption=lambda wildcards: DRAWINGS.caption(wildcards.drawing),
            seal=sealed("draw_figure"),
        script:
            "../workflow/scripts/draw_figure.py"


rule write_report:
    input:
        *PLAN.tables.values(),
        *DRAWINGS.files,
        *PLAN.behavior_lists,
        sentences=PLAN.sentence_tables(CONFIG.tasks),
        receipts=PLAN.probe_receipts(CONFIG.probed_tasks, encoders=PLAN.with_gain_baselines),
        config=RESULTS.config_file,
    output:
        page=OUT / "report.html",
        findings=OUT / "findings.json",
    log:
        OUT / "logs/report.log",
    localrule: True
    conda:
        TABLES
    params:
        figures=fixed(DRAWINGS.for_report),
        tables=fixed({name: str(path) for name, path in PLAN.tables.items()}),
        telling=PLAN.telling(CONFIG.tasks),
        real_text=PLAN.real_text,
        baselines=PLAN.gain_baselines,
        undecided=PLAN.undecided,
        design=fixed(report_design(PLAN)),
        generated=CONFIG.generated_tasks,
        seed=CONFIG.seed,
        word_intervals=CONFIG.analysis.word_intervals,
        seal=sealed("write_report"),
    script:
        "../workflow/scripts/write_report.py"
