"""In: the authors' release. Out: comparison.tsv and its figure, ablation.tsv and claims.tsv."""

RELEASE = release.release_folder(CONFIG.release, CONFIG.outdir)
PUBLISHED = [RELEASE / name for name in release.RESULT_TABLES if RELEASE / name in FETCHED or (RELEASE / name).exists()]


def rung_entry(rung, encoder, task, position):
    """Which runs stand for one cell on one rung of the ladder."""
    is_own = rung.encoder == encoder and not rung.training
    classifier = CONFIG.main_classifier if is_own else rung.classifier(CONFIG, position)
    receipt = str(probe_receipt(task, rung.encoder, classifier))
    return {"receipt": receipt, "encoder": encoder, "position": position, "run_filter": rung.run_filter}


def comparison_plan(wildcards):
    corrected = [
        {"receipt": str(probe_receipt(task, encoder, CONFIG.main_classifier)), "encoder": encoder}
        | {"run_filter": "none", "protocol": "corrected"}
        for task in CONFIG.tasks
        for encoder in CONFIG.encoders
    ]
    released = [rung_entry(LADDERS[cell[0]][-1], *cell) | {"protocol": "as_released"} for cell in released_cells(CONFIG)]
    return corrected + released


def ablation_plan(wildcards):
    return [
        rung_entry(rung, encoder, task, position) | {"setting": rung.setting}
        for task, encoder, position in read_json(checkpoints.compare_protocols.get().output.moving_most)
        for rung in LADDERS[encoder]
    ]


def receipts_of(plan):
    return lambda wildcards: sorted({entry["receipt"] for entry in plan(wildcards)})


if FETCHED:

    rule fetch_release:
        output:
            FETCHED,
        params:
            address=CONFIG.release,
            folder=lambda wildcards: str(RELEASE),
        log:
            OUT / "logs/fetch_release.log",
        priority: 3 * EARLY
        localrule: True
        conda:
            TABLES
        script:
            "../workflow/scripts/fetch_release.py"


checkpoint compare_protocols:
    input:
        receipts=receipts_of(comparison_plan),
        published=PUBLISHED,
        audit=OUT / "checks/audit.tsv",
        config=rules.save_config.output.config,
    output:
        table=OUT / "comparison.tsv",
        pdf=OUT / "comparison.pdf",
        png=OUT / "comparison.png",
        moving_most=OUT / "checks/moving_most.json",
    params:
        plan=comparison_plan,
        classifier=CONFIG.main_classifier,
        ablated_cells=CONFIG.replication.ablated_cells,
        encoder_names=CONFIG.encoder_titles,
    log:
        OUT / "logs/comparison.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/compare_protocols.py"


rule ablate_settings:
    input:
        receipts_of(ablation_plan),
        config=rules.save_config.output.config,
    output:
        table=OUT / "ablation.tsv",
    params:
        # Taking `input` makes Snakemake wait with this until the checkpoint has run.
        plan=lambda wildcards, input: ablation_plan(wildcards),
    log:
        OUT / "logs/ablation.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/ablate_settings.py"


rule judge_claims:
    input:
        published=PUBLISHED,
        corrected=OUT / "summary.tsv",
        own=CONFIG.replication.own_summaries,
        config=rules.save_config.output.config,
    output:
        table=OUT / "claims.tsv",
    log:
        OUT / "logs/claims.log",
    localrule: True
    conda:
        TABLES
    script:
        "../workflow/scripts/judge_claims.py"
