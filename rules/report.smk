"""In: run files. Out: summary.tsv, the sanity check and the figures."""

# The path under outdir, without a suffix, of each figure and classifier.
DRAWINGS = {
    CONFIG.figure_file(figure, classifier): (figure, classifier)
    for figure in CONFIG.figures
    for classifier in CONFIG.classifiers
}


def figure_files():
    return [OUT / f"{drawing}.{suffix}" for drawing in DRAWINGS for suffix in ("pdf", "png")]


def figure_inputs(wildcards):
    if wildcards.drawing not in DRAWINGS:
        needed = [task for task, entry in CONFIG.task_definitions.items() if entry.figure == wildcards.drawing]
        with plain_errors():
            raise InputError(f"{wildcards.drawing} shows {', '.join(needed)}. Add one of them to `tasks`.")
    figure, classifier = DRAWINGS[wildcards.drawing]
    return {
        "sentences": sentence_tables(CONFIG.figures[figure]),
        "receipts": probe_receipts(CONFIG.figures[figure], [classifier]),
        "checks": [OUT / f"checks/controls/{figure}/{classifier}.tsv", *rules.prepare.output],
    }


def figure_settings(wildcards):
    figure, classifier = DRAWINGS[wildcards.drawing]
    title = CONFIG.figure_titles.get(figure, figure)
    return {
        "title": f"{title} ({classifier})" if len(CONFIG.classifiers) > 1 else title,
        "features": [CONFIG.feature(task) for task in CONFIG.figures[figure]],
        "targets": [CONFIG.target(task) for task in CONFIG.figures[figure]],
        "encoder_names": CONFIG.encoder_titles,
    }


rule summarize_runs:
    input:
        receipts=probe_receipts(CONFIG.tasks),
        checks=[OUT / "checks/controls.tsv", *rules.prepare.output],
    output:
        summary=OUT / "summary.tsv",
    params:
        code=code_digest("summary"),
    log:
        OUT / "logs/summary.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/summarize_runs.py"


rule check_controls:
    input:
        sentences=lambda wildcards: sentence_tables(CONFIG.figures[wildcards.figure]),
        receipts=lambda wildcards: probe_receipts(CONFIG.figures[wildcards.figure], [wildcards.classifier]),
        config=rules.save_config.output.config,
    output:
        controls=OUT / "checks/controls/{figure}/{classifier}.tsv",
    params:
        telling=lambda wildcards: {task: CONFIG.telling_positions(task) for task in CONFIG.figures[wildcards.figure]},
        code=code_digest("summary"),
    log:
        OUT / "logs/controls/{figure}/{classifier}.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/check_controls.py"


rule gather_controls:
    input:
        [OUT / f"checks/controls/{figure}/{classifier}.tsv" for figure, classifier in DRAWINGS.values()],
    output:
        controls=OUT / "checks/controls.tsv",
    log:
        OUT / "logs/controls.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/gather_controls.py"


rule draw_figure:
    input:
        unpack(figure_inputs),
    output:
        pdf=OUT / "{drawing}.pdf",
        png=OUT / "{drawing}.png",
    wildcard_constraints:
        drawing=one_of([*DRAWINGS, *PAPER_FIGURES]),
    params:
        settings=figure_settings,
        code=code_digest("figures"),
    log:
        OUT / "logs/draw/{drawing}.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/draw_figure.py"
