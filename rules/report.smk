# In: run files and tables. Out: the figures and report.html.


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
        sentences=PLAN.sentence_tables(CONFIG.probed_tasks),
        receipts=PLAN.probe_receipts(CONFIG.probed_tasks, encoders=PLAN.with_gain_baselines),
        config=RESULTS.config_file,
    output:
        page=OUT / "report.html",
    log:
        OUT / "logs/report.log",
    localrule: True
    conda:
        TABLES
    params:
        figures=fixed(DRAWINGS.in_report),
        tables=fixed({name: str(path) for name, path in PLAN.tables.items()}),
        telling=PLAN.telling(CONFIG.probed_tasks),
        real_text=PLAN.real_text,
        has_gains=bool(PLAN.gain_baselines),
        encoders=CONFIG.encoders,
        generated=CONFIG.generated_tasks,
        seed=CONFIG.seed,
        word_intervals=CONFIG.analysis.word_intervals,
        seal=sealed("write_report"),
    script:
        "../workflow/scripts/write_report.py"
