# In: sentences, stores and run files. Out: summary.tsv, checks/*.tsv and the tables of the `analysis` section.


rule audit_sentences:
    input:
        sentences=figure_sentences,
        pieces=[OUT / f"checks/lexicon/{encoder}.tsv" for encoder in CONFIG.encoders],
    output:
        audit=OUT / "checks/audit/{figure}.tsv",
    log:
        OUT / "logs/audit/{figure}.log",
    priority: 1
    localrule: True
    conda:
        TABLES
    params:
        telling=figure_telling,
        real_text=PLAN.real_text,
        seal=sealed("audit_sentences"),
    script:
        "../workflow/scripts/audit_sentences.py"


rule check_controls:
    input:
        sentences=figure_sentences,
        receipts=lambda wildcards: PLAN.probe_receipts(CONFIG.figures[wildcards.figure], [wildcards.classifier]),
        config=RESULTS.config_file,
    output:
        controls=OUT / "checks/controls/{figure}/{classifier}.tsv",
    log:
        OUT / "logs/controls/{figure}/{classifier}.log",
    localrule: True
    conda:
        TABLES
    params:
        telling=figure_telling,
        real_text=PLAN.real_text,
        seal=sealed("check_controls"),
    script:
        "../workflow/scripts/check_controls.py"


rule gather_checks:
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
        seal=sealed("gather_checks"),
    script:
        "../workflow/scripts/gather_checks.py"


rule summarize_runs:
    input:
        sentences=PLAN.sentence_tables(CONFIG.probed_tasks),
        receipts=PLAN.probe_receipts(CONFIG.probed_tasks, encoders=PLAN.with_gain_baselines),
        checks=[OUT / "checks/controls.tsv", OUT / "checks/audit.tsv"],
        config=RESULTS.config_file,
    output:
        summary=report(OUT / "summary.tsv", caption="captions/summary.rst", category="Tables"),
    log:
        OUT / "logs/summary.log",
    localrule: True
    conda:
        TABLES
    params:
        telling=PLAN.telling(CONFIG.probed_tasks),
        real_text=PLAN.real_text,
        baselines=PLAN.gain_baselines,
        undecided=PLAN.undecided,
        word_intervals=CONFIG.analysis.word_intervals,
        seal=sealed("summarize_runs"),
    script:
        "../workflow/scripts/summarize_runs.py"


rule analyze_predictions:
    input:
        sentences=PLAN.sentence_tables(CONFIG.probed_tasks),
        receipts=lambda wildcards: PLAN.probe_receipts(CONFIG.probed_tasks, encoders=PLAN.analyses[wildcards.analysis]),
        config=RESULTS.config_file,
    output:
        table=OUT / "{analysis}.tsv",
    log:
        OUT / "logs/{analysis}.log",
    localrule: True
    conda:
        TABLES
    params:
        telling=PLAN.telling(CONFIG.probed_tasks),
        real_text=PLAN.real_text,
        baselines=PLAN.gain_baselines,
        undecided=PLAN.undecided,
        word_intervals=CONFIG.analysis.word_intervals,
        comparisons=fixed(PLAN.comparisons.get("comparisons")),
        plan=PLAN.baselines,
        kept=lambda wildcards: [] if wildcards.analysis == "conditions" else PLAN.asked_encoders,
        seal=sealed("analyze_predictions"),
    script:
        "../workflow/scripts/analyze_predictions.py"


rule take_measure:
    input:
        sentences=OUT / "sentences/{task}.tsv",
        stores=embedding_receipt,
        weights=lambda wildcards: PLAN.lasting_weights(wildcards.encoder),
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
        settings=lambda wildcards: CONFIG.analysis.measures[wildcards.measure],
        training=lambda wildcards: CONFIG.probe_settings(wildcards.classifier),
        seed=CONFIG.seed,
        telling=lambda wildcards: CONFIG.telling_positions(wildcards.task),
        real_text=lambda wildcards: CONFIG.is_real_text(wildcards.task),
        folder=lambda wildcards: str(OUT / "measures" / wildcards.measure / wildcards.task / wildcards.encoder),
        seal=sealed("take_measure"),
    script:
        "../workflow/scripts/take_measure.py"


rule tabulate_measure:
    input:
        receipts=lambda wildcards: PLAN.probe_receipts(CONFIG.probed_tasks, stage=wildcards.measure),
        config=RESULTS.config_file,
    output:
        table=OUT / "{measure}.tsv",
    log:
        OUT / "logs/{measure}.log",
    localrule: True
    conda:
        TABLES
    params:
        seal=sealed("tabulate_measure"),
    script:
        "../workflow/scripts/tabulate_measure.py"
