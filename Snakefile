# What does the vector of a word know about the words around it?
#
# lexicon -> sentences/{task}.tsv -> embeddings/{encoder}/layer-{L}/{task}.h5
#         -> probes/.../run-{n}.json -> summary.tsv, fig1.pdf ... fig5.pdf, report.html
#   sentences with a blank -> effects/{task}/{encoder}/ -> behavior.tsv, interventions.tsv, figures/use/
#   minimal pairs or suites -> effects/{task}/{encoder}/ -> behavior.tsv, regions.tsv, figures/behavior/
#   matched pairs -> routes/{task}/{encoder}/ -> routes.tsv, circuits.tsv, figures/routes/
#
# config.yaml holds the defaults. A file given with --configfile holds only what differs.


include: "rules/requirements.smk"
include: "rules/common.smk"
include: "rules/stimuli.smk"
include: "rules/embed.smk"
include: "rules/probe.smk"
include: "rules/analyze.smk"
include: "rules/report.smk"


if PLAN.predicting_tasks:

    include: "rules/intervene.smk"


if PLAN.route_receipts:

    include: "rules/routes.smk"


if PLAN.transfers:

    include: "rules/transfer.smk"


if CONFIG.release:

    include: "rules/replicate.smk"


report: "rules/captions/workflow.rst"


rule all:
    """Make every table and figure of the study, and its report."""
    default_target: True
    input:
        OUT / "report.html",
        OUT / "findings.json",
        *PLAN.tables.values(),
        PLAN.drawings.files,
        *PLAN.behavior_lists.values(),
        *PLAN.region_lists.values(),
