"""In: sentences, stores and run files. Out: summary.tsv, checks/*.tsv and the tables of the `analysis` section."""

ANALYSIS = CONFIG.analysis
BASELINE_PLAN = plan_baselines(CONFIG)
# The tables that come from saved predictions, and the encoders whose runs each reads.
FROM_PREDICTIONS = {
    name: encoders
    for name, is_wanted, encoders in (
        ("comparisons", ANALYSIS.comparisons, list(ENCODERS)),
        ("chance", ANALYSIS.chance_test, CONFIG.encoders),
        ("conditions", ANALYSIS.conditions, CONFIG.encoders),
        ("baselines", ANALYSIS.baselines, list(ENCODERS)),
    )
    if is_wanted
}


def telling_positions(tasks):
    return {task: CONFIG.telling_positions(task) for task in tasks}


def measure_receipt(measure, task, encoder, classifier):
    return OUT / f"receipts/{measure}/{task}/{encoder}/{classifier}.json"


def checks_to_gather(wildcards):
    if wildcards.check == "audit":
        return [OUT / f"checks/audit/{figure}.tsv" for figure in CONFIG.figures]
    return [OUT / f"checks/controls/{figure}/{name}.tsv" for figure in CONFIG.figures for name in CONFIG.classifiers]


wildcard_constraints:
    measure=one_of(ANALYSIS.measures),
    analysis=one_of(FROM_PREDICTIONS),
    check="controls|audit",


rule audit_sentences:
    input:
        sentences=lambda wildcards: sentence_tables(CONFIG.figures[wildcards.figure]),
        pieces=[OUT / f"checks/lexicon/{encoder}.tsv" for encoder in CONFIG.encoders],
        prepared=rules.prepare.output,
    output:
        audit=OUT / "checks/audit/{figure}.tsv",
    params:
        telling=lambda wildcards: telling_positions(CONFIG.figures[wildcards.figure]),
        code=code_digest("summary"),
    log:
        OUT / "logs/audit/{figure}.log",
    priority: 1
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/audit_sentences.py"


rule check_controls:
    input:
        sentences=lambda wildcards: sentence_tables(CONFIG.figures[wildcards.figure]),
        receipts=lambda wildcards: probe_receipts(CONFIG.figures[wildcards.figure], [wildcards.classifier]),
        config=rules.save_config.output.config,
    output:
        controls=OUT / "checks/controls/{figure}/{classifier}.tsv",
    params:
        telling=lambda wildcards: telling_positions(CONFIG.figures[wildcards.figure]),
    log:
        OUT / "logs/controls/{figure}/{classifier}.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/check_controls.py"


rule gather_checks:
    input:
        checks_to_gather,
    output:
        table=report(OUT / "checks/{check}.tsv", caption="captions/checks.rst", category="Tables"),
    log:
        OUT / "logs/{check}.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/gather_checks.py"


rule summarize_runs:
    input:
        sentences=sentence_tables(CONFIG.tasks),
        receipts=probe_receipts(CONFIG.tasks),
        checks=[OUT / "checks/controls.tsv", OUT / "checks/audit.tsv"],
        config=rules.save_config.output.config,
    output:
        summary=report(OUT / "summary.tsv", caption="captions/summary.rst", category="Tables"),
    params:
        telling=telling_positions(CONFIG.tasks),
        word_intervals=ANALYSIS.word_intervals,
    log:
        OUT / "logs/summary.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/summarize_runs.py"


rule analyze_predictions:
    input:
        sentences=sentence_tables(CONFIG.tasks),
        receipts=lambda wildcards: probe_receipts(CONFIG.tasks, encoders=FROM_PREDICTIONS[wildcards.analysis]),
        config=rules.save_config.output.config,
    output:
        table=OUT / "{analysis}.tsv",
    params:
        telling=telling_positions(CONFIG.tasks),
        word_intervals=ANALYSIS.word_intervals,
        comparisons=[comparison.terms for comparison in ANALYSIS.comparisons],
        plan=BASELINE_PLAN,
    log:
        OUT / "logs/{analysis}.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/analyze_predictions.py"


rule take_measure:
    input:
        unpack(probe_inputs),
    output:
        receipt=measure_receipt("{measure}", "{task}", "{encoder}", "{classifier}"),
    params:
        settings=lambda wildcards: ANALYSIS.measures[wildcards.measure],
        training=lambda wildcards: CONFIG.probe_settings(wildcards.classifier),
        seed=CONFIG.seed,
        telling=lambda wildcards: CONFIG.telling_positions(wildcards.task),
        lexicon=CONFIG.lexicon,
        recipe=lambda wildcards: RECIPES.get(wildcards.task),
        folder=lambda wildcards: str(OUT / "measures" / wildcards.measure / wildcards.task / wildcards.encoder),
        code=code_digest("measures"),
        repair=repair_mark(measure_receipt),
    resources:
        gpu=int(CUDA),
        torch_device=CONFIG.device,
    log:
        OUT / "logs/{measure}/{task}/{encoder}/{classifier}.log",
    conda:
        environment_file("measures", CUDA)
    script:
        "../workflow/scripts/take_measure.py"


rule tabulate_measure:
    input:
        receipts=lambda wildcards: [
            measure_receipt(wildcards.measure, *cell)
            for cell in itertools.product(CONFIG.tasks, CONFIG.encoders, CONFIG.classifiers)
        ],
        config=rules.save_config.output.config,
    output:
        table=OUT / "{measure}.tsv",
    log:
        OUT / "logs/{measure}.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/tabulate_measure.py"
