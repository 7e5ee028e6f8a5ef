"""In: run files and tables. Out: the figures and report.html."""

# The path under outdir, without a suffix, of each figure and classifier.
DRAWINGS = {
    CONFIG.figure_file(figure, classifier): (figure, classifier)
    for figure in CONFIG.figures
    for classifier in CONFIG.classifiers
}
MAPPED_ENCODERS = mapped_encoders(CONFIG)
TASK_DRAWINGS = {
    CONFIG.figure_file(task, classifier).removeprefix("figures/"): (task, classifier)
    for task in CONFIG.tasks
    for classifier in CONFIG.classifiers
}
LAYER_MAPS = {f"figures/layers/{name}": cell for name, cell in TASK_DRAWINGS.items() if MAPPED_ENCODERS}
BY_CONDITION = {f"figures/conditions/{name}": cell for name, cell in TASK_DRAWINGS.items() if ANALYSIS.conditions}
REPLICATION_TABLES = ["comparison", "ablation", "claims"] if CONFIG.release else []
TABLE_FILES = {
    "summary": OUT / "summary.tsv",
    **{name: OUT / f"{name}.tsv" for name in [*FROM_PREDICTIONS, *ANALYSIS.measures, *REPLICATION_TABLES]},
    **{name: OUT / f"checks/{name}.tsv" for name in ("controls", "audit")},
}


def figure_files():
    return [OUT / f"{drawing}.{suffix}" for drawing in DRAWINGS | LAYER_MAPS | BY_CONDITION for suffix in ("pdf", "png")]


def titled(title, classifier):
    return f"{title} ({classifier})" if len(CONFIG.classifiers) > 1 else title


def captions():
    bars = "{}.pdf: accuracy at each probed word for {}, with 95% intervals over runs."
    maps = "{}.pdf: accuracy by layer and probed word for {}."
    conditions = "{}.pdf: accuracy in each condition of {}, with 95% intervals over runs."
    return {
        **{bars.format(name, ", ".join(CONFIG.figures[figure])): name for name, (figure, _) in DRAWINGS.items()},
        **{maps.format(name, task): name for name, (task, _) in LAYER_MAPS.items()},
        **{conditions.format(name, task): name for name, (task, _) in BY_CONDITION.items()},
        **({"comparison.pdf: published accuracies against ours.": "comparison"} if CONFIG.release else {}),
    }


def figure_inputs(wildcards):
    if wildcards.drawing not in DRAWINGS:
        needed = [task for task, entry in CONFIG.task_definitions.items() if entry.figure == wildcards.drawing]
        with plain_errors():
            raise InputError(f"{wildcards.drawing} shows {', '.join(needed)}. Add one of them to `tasks`.")
    figure, classifier = DRAWINGS[wildcards.drawing]
    return {
        "sentences": sentence_tables(CONFIG.figures[figure]),
        "receipts": probe_receipts(CONFIG.figures[figure], [classifier]),
        "checks": [OUT / f"checks/controls/{figure}/{classifier}.tsv", OUT / f"checks/audit/{figure}.tsv"],
    }


def figure_settings(wildcards):
    figure, classifier = DRAWINGS[wildcards.drawing]
    return {
        "title": titled(CONFIG.figure_titles.get(figure, figure), classifier),
        "features": [CONFIG.feature(task) for task in CONFIG.figures[figure]],
        "targets": [CONFIG.target(task) for task in CONFIG.figures[figure]],
        "encoder_names": CONFIG.encoder_titles,
    }


rule draw_figure:
    input:
        unpack(figure_inputs),
        config=rules.save_config.output.config,
    output:
        pdf=OUT / "{drawing}.pdf",
        png=report(OUT / "{drawing}.png", caption="captions/bars.rst", category="Figures"),
    wildcard_constraints:
        drawing=one_of([*DRAWINGS, *PAPER_FIGURES]),
    params:
        settings=figure_settings,
    log:
        OUT / "logs/draw/{drawing}.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/draw_figure.py"


rule draw_layer_map:
    input:
        sentences=lambda wildcards: sentence_tables(LAYER_MAPS[wildcards.map][:1])[0],
        receipts=lambda wildcards: [
            probe_receipt(LAYER_MAPS[wildcards.map][0], encoder, LAYER_MAPS[wildcards.map][1])
            for encoder in MAPPED_ENCODERS
        ],
        prepared=rules.prepare.output,
        config=rules.save_config.output.config,
    output:
        pdf=OUT / "{map}.pdf",
        png=report(OUT / "{map}.png", caption="captions/layers.rst", category="Layer maps"),
    wildcard_constraints:
        map=one_of(LAYER_MAPS),
    params:
        title=lambda wildcards: titled(*LAYER_MAPS[wildcards.map]),
        target=lambda wildcards: CONFIG.target(LAYER_MAPS[wildcards.map][0]),
        encoder_names=MAPPED_ENCODERS,
    log:
        OUT / "logs/draw/{map}.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/draw_layer_map.py"


rule draw_conditions:
    input:
        sentences=lambda wildcards: sentence_tables(BY_CONDITION[wildcards.drawing][:1])[0],
        table=OUT / "conditions.tsv",
        prepared=rules.prepare.output,
    output:
        pdf=OUT / "{drawing}.pdf",
        png=report(OUT / "{drawing}.png", caption="captions/conditions.rst", category="Conditions"),
    wildcard_constraints:
        drawing=one_of(BY_CONDITION),
    params:
        cell=lambda wildcards: BY_CONDITION[wildcards.drawing],
        title=lambda wildcards: titled(*BY_CONDITION[wildcards.drawing]),
        target=lambda wildcards: CONFIG.target(BY_CONDITION[wildcards.drawing][0]),
        encoder_names=CONFIG.encoder_titles,
    log:
        OUT / "logs/draw/{drawing}.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/draw_conditions.py"


rule write_report:
    input:
        *TABLE_FILES.values(),
        *figure_files(),
        sentences=sentence_tables(CONFIG.tasks),
        receipts=probe_receipts(CONFIG.tasks),
        config=rules.save_config.output.config,
    output:
        page=OUT / "report.html",
    params:
        figures=lambda wildcards: {caption: str(OUT / f"{name}.png") for caption, name in captions().items()},
        tables=lambda wildcards: {name: str(path) for name, path in TABLE_FILES.items()},
        telling=telling_positions(CONFIG.tasks),
        generated=CONFIG.generated_tasks,
        seed=CONFIG.seed,
        word_intervals=ANALYSIS.word_intervals,
    log:
        OUT / "logs/report.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/write_report.py"
